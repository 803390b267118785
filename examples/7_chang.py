"""
Chang et al. 2001: Cauchy innovations
=====================================

Figure 1. What a pixel's earlier neighbours fail to predict has heavy tails, and a filter that
expects them keeps edges. The last panel is mrfkit's default, which is told nothing.

The photograph comes with scikit-learn: `flower.jpg` by vultilion, under CC BY 2.0.
"""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.datasets import load_sample_image

from mrfkit import Restorer
from mrfkit.criteria import snr_improvement
from mrfkit.likelihoods import Cauchy, Gaussian, Laplacian
from mrfkit.plots import ResidualDisplay
from mrfkit.priors import NSHP
from mrfkit.solvers import RecursiveFilter

truth = load_sample_image("flower.jpg") @ [0.299, 0.587, 0.114]
sigma = truth.std() / 10 ** (5 / 20)  # An SNR of 5 dB.
noisy = np.random.default_rng(0).normal(truth, sigma)

results = {}
for innovation in (Cauchy(), Gaussian(), Laplacian()):
    model = Restorer(NSHP(innovation=innovation), Gaussian(sigma), RecursiveFilter())
    results[type(innovation).__name__] = model.fit(noisy, clean=truth).transform(noisy)
results["Restorer()"] = Restorer().fit_transform(noisy)

# %%
# The residuals of the true image.
_ = ResidualDisplay.from_estimator(model, truth)

# %%
# A part of each image. The gains are those of the whole.
gains = {f"{name}: {snr_improvement(truth, noisy, x):.2f} dB": x for name, x in results.items()}
figure, axes = plt.subplots(2, 3, figsize=(10, 7), layout="constrained")
for ax, (title, image) in zip(
    axes.flat, ({"True": truth, "Noisy": noisy} | gains).items(), strict=True
):
    ax.imshow(image[80:280, 160:360], "gray", vmin=0, vmax=255)
    ax.set(title=title, xticks=[], yticks=[])
plt.show()
