"""
A microscope stack
==================

Filaments and puncta, as a confocal microscope would show them: blurred most along z, with photon
noise. The blur is measured on the image of a bead, and nothing else is told.
"""

import numpy as np
from matplotlib import pyplot as plt
from scipy import ndimage

from mrfkit import Restorer, psf_from_bead

rng = np.random.default_rng(0)
specimen = np.zeros((24, 72, 72))
for _ in range(12):
    steps = ndimage.gaussian_filter1d(rng.normal(size=(3, 300)), 30) * [[1], [5], [5]]
    path = steps.cumsum(axis=1) + rng.uniform(0.2, 0.8, (3, 1)) * np.c_[[24, 72, 72]]
    specimen += np.histogramdd(path.T, [np.arange(n + 1) for n in specimen.shape])[0] > 0
specimen.flat[rng.integers(specimen.size, size=40)] = 4
specimen = 3000 * ndimage.gaussian_filter(specimen, 0.7) + 5


def photographed(scene):
    return rng.poisson(ndimage.gaussian_filter(scene, (2.5, 1.4, 1.4)))


stack = photographed(specimen)
bead = photographed(5 + np.pad([[[2e5]]], [(13, 10), (12, 15), (16, 11)]))
sharp = Restorer(psf=psf_from_bead(bead), axes="zyx").fit_transform(stack)

figure, axes = plt.subplots(2, 3, figsize=(9, 4.4), height_ratios=(3, 1), layout="constrained")
volumes = {"The stack": stack, "Restored": sharp, "The specimen": specimen}
for (above, below), (name, volume) in zip(axes.T, volumes.items(), strict=True):
    print(f"{name}: correlation {np.corrcoef(volume.ravel(), specimen.ravel())[0, 1]:.2f}")
    above.set_title(name)
    for ax, axis in ((above, 0), (below, 1)):
        ax.imshow(volume.max(axis), "magma", vmin=0, vmax=np.quantile(volume.max(axis), 0.995))
        ax.set_axis_off()
plt.show()
