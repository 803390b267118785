"""
Zhang 1993: the neighbourhood and β
===================================

Figures 1 to 5 and Table 1: ICE on a character under noise four times as strong as the ink.
"""

import numpy as np
from matplotlib import pyplot as plt

from mrfkit import Segmenter, pictures
from mrfkit.criteria import FixedIterations, boundary_ratio
from mrfkit.likelihoods import Gaussian
from mrfkit.priors import FlexibleIsing, Ising

truth = pictures.character()
noisy = np.random.default_rng(0).normal(truth, 4)


def ice(prior, sweeps):
    model = Segmenter(prior, Gaussian(4), stopping=FixedIterations(sweeps), levels=(0, 1))
    return model.fit_transform(noisy, clean=truth), 100 * model.history_["misclassification_rate"]


def show(images, columns):
    rows = len(images) // columns
    _, axes = plt.subplots(rows, columns, figsize=(2.9 * columns, 3 * rows), layout="constrained")
    for ax, (title, image) in zip(axes.flat, images.items(), strict=True):
        ax.imshow(image, "gray_r")
        ax.set(title=title, xticks=[], yticks=[])


def curves(runs):
    _, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    for name, (_, errors) in runs.items():
        ax.plot(errors, label=name)
    ax.set(xlabel="Iteration", ylabel="Wrong labels, %")
    ax.legend()


# %%
# Figure 1: the picture, and each pixel on its own.
show({"True": truth, "Thresholded": noisy > 0.5}, 2)

# %%
# Figures 2 and 3: three neighbourhoods. Each smooths on and on.
priors = {"Order 1": Ising(1.0, 1), "Order 2": Ising(0.7, 2), "Flexible": FlexibleIsing()}
runs = {n: {name: ice(prior, n) for name, prior in priors.items()} for n in (100, 500, 1000)}
show({f"{name}, {n} sweeps": runs[n][name][0] for n in runs for name in priors}, 3)
curves(runs[1000])

# %%
# Figures 4 and 5: below a critical β the picture stays noisy, and above it detail goes.
runs = {f"β = {beta}": ice(Ising(beta), 500) for beta in (0.2, 0.3, 0.4, 0.5, 0.7, 1.0)}
curves(runs)
show({name: labels for name, (labels, _) in runs.items()}, 3)

# %%
# Table 1: the share of boundary pixels and of black ones after 500 sweeps.
print(f"order     β      BR   black\n truth        {boundary_ratio(truth):.4f}  {truth.mean():.4f}")
for order, betas in ((1, np.arange(7) / 4), (2, (0.2, 0.3, 0.4, 0.5, 0.7, 1.0))):
    for beta in betas:
        labels, _ = ice(Ising(beta, order), 500)
        print(f"{order:6}  {beta:4.2f}  {boundary_ratio(labels):.4f}  {labels.mean():.4f}")
plt.show()
