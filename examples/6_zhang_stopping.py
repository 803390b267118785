"""
Zhang 1993: when to stop
========================

Figures 6 to 11 and Table 2: criteria that follow the error without the truth.
"""

import numpy as np
from matplotlib import pyplot as plt

from mrfkit import Segmenter, pictures
from mrfkit.criteria import BetaLadder, FixedIterations, Slowdown, boundary_ratio
from mrfkit.likelihoods import Gaussian
from mrfkit.priors import Ising

truths = {name: getattr(pictures, name)() for name in ("chess", "character", "coast", "markov")}


def ice(name, sigma, beta=None, **control):
    noisy = np.random.default_rng(0).normal(truths[name], sigma)
    model = Segmenter(Ising(beta), Gaussian(sigma), levels=(0, 1), **control)
    labels = model.fit_transform(noisy, clean=truths[name])
    history = {key: 100 * values for key, values in model.history_.items()}
    return labels, history["misclassification_rate"], history


def grid(rows, columns):
    return plt.subplots(rows, columns, figsize=(9, 9 * rows / columns * 0.9), layout="constrained")[
        1
    ].flat


def show(ax, image, title):
    ax.imshow(image, "gray_r")
    ax.set(title=title, xticks=[], yticks=[])


def follow(criterion, cases):
    axes, runs = grid(2, len(cases) // 2), []
    for ax, case in zip(axes, cases, strict=True):
        _, errors, history = ice(*case, stopping=FixedIterations(150))
        ax.plot(errors, label="wrong labels, %")
        ax.plot(history[criterion], ":", label=f"100 {criterion}")
        ax.set(title="{}, σ = {}, β = {}".format(*case), xlabel="Iteration")
        runs.append((ax.get_title(), errors, history[criterion]))
    axes[0].legend()
    return runs


# %%
# Figure 6: d_bw falls as the error does.
_ = follow("d_bw", [("character", *case) for case in ((1, 0.5), (1, 1.5), (4, 0.5), (4, 1.5))])

# %%
# Figures 7 and 8: Algorithm 2 stops before the field is smoothed away.
images, (_, curve) = grid(2, 3), plt.subplots(figsize=(7, 4), layout="constrained")
for beta in (0.5, 1.0):
    early, first, _ = ice("markov", 2, beta, stopping=Slowdown())
    late, errors, _ = ice("markov", 2, beta, stopping=FixedIterations(100))
    show(next(images), truths["markov"], "True")
    show(next(images), early, f"β = {beta}, stopped")
    show(next(images), late, f"β = {beta}, 100 sweeps")
    curve.plot(errors, "-*", markevery=[len(first) - 1], markersize=12, label=f"β = {beta}")
curve.set(xlabel="Iteration", ylabel="Wrong labels, %")
_ = curve.legend()

# %%
# Figures 9 and 10: q rises and falls with the error, until both are small.
cases = [("character", 0.5, 0.5), ("character", 4, 0.15), ("character", 4, 0.75)]
runs = follow("q", [*cases, ("markov", 2, 0.4), ("coast", 3, 0.3), ("coast", 4, 1.0)])
for ax, (title, errors, q) in zip(grid(2, 3), runs, strict=True):
    ax.plot(errors, q, ".")
    ax.set(title=title, xlabel="Wrong labels, %", ylabel="100 q")

# %%
# Figure 11 and Table 2: Algorithm 3 chooses β and the sweeps. The table is in %.
images = grid(4, 3)
print("picture      σ   black: true, found   boundary: true, found   wrong")
for name, sigmas in {"chess": (1, 3), "character": (0.5, 4), "coast": (4,), "markov": (2,)}.items():
    truth = truths[name]
    show(next(images), truth, name)
    for sigma in sigmas:
        labels, errors, _ = ice(name, sigma, tuning=BetaLadder())
        show(next(images), labels, f"σ = {sigma}")
        shares = [100 * f(x) for f in (np.mean, boundary_ratio) for x in (truth, labels)]
        print(
            "{:10} {:3} {:13.2f} {:6.2f} {:16.2f} {:6.2f} {:7.2f}".format(
                name, sigma, *shares, errors[-1]
            )
        )
    if len(sigmas) == 1:
        show(next(images), labels != truth, "Wrong labels")
plt.show()
