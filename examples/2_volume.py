"""
A volume
========

Three materials in a ball, with thick slices and no data outside. The third axis helps.
"""

import numpy as np
from matplotlib import pyplot as plt
from scipy import ndimage

from mrfkit import Segmenter
from mrfkit.plots import ComparisonDisplay, UncertaintyDisplay

rng = np.random.default_rng(0)
truth = np.digitize(
    ndimage.gaussian_filter(rng.normal(size=(48, 96, 96)), (2, 4, 4)), [-0.008, 0.008]
)
z, y, x = np.indices(truth.shape)
inside = (2 * z - 48) ** 2 + (y - 48) ** 2 + (x - 48) ** 2 < 46**2
volume = np.where(inside, rng.normal(100 + 40 * truth, 25), np.nan)

model = Segmenter(n_classes=3, axes="zyx", spacing=(2, 1, 1))
for name, estimator in (
    ("As a volume", model),
    ("Slice by slice", Segmenter(n_classes=3, axes="nyx")),
):
    print(f"{name}: {np.mean((estimator.fit_transform(volume) != truth)[inside]):.1%} wrong")
print("Levels:", model.levels_.round())

figure, (left, right) = plt.subplots(
    1, 2, figsize=(11, 3.6), width_ratios=(2, 1), layout="constrained"
)
ComparisonDisplay.from_estimator(model, volume, ax=left)
UncertaintyDisplay.from_estimator(model, volume, ax=right)
plt.show()
