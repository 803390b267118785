"""The figures of Zhang (1993) and Chang et al. (2001), and the speed of their methods."""

import cv2
import numpy as np
from common import binary, grey, main, noisy, report, seconds
from scipy import ndimage
from sklearn.model_selection import GridSearchCV

from mrfkit import Restorer, Segmenter
from mrfkit.criteria import (
    BetaLadder,
    FixedIterations,
    SameImage,
    boundary_ratio,
    misclassification_rate,
    snr_improvement,
)
from mrfkit.likelihoods import Cauchy, Gaussian, Laplacian, StudentT
from mrfkit.priors import NSHP, Ising
from mrfkit.solvers import ICE, RecursiveFilter

# Order, β, and the paper's BR and black share. Past the five marked rows the result depends on the
# order of updates, which the paper does not give.
TABLE_1 = [
    (1, 0.00, 0.9313, 0.4779, False),
    (1, 0.25, 0.8463, 0.4601, True),
    (1, 0.50, 0.3927, 0.3681, True),
    (1, 0.75, 0.0714, 0.2752, False),
    (1, 1.00, 0.0607, 0.2708, False),
    (1, 1.25, 0.0542, 0.2503, False),
    (1, 1.50, 0.0601, 0.2696, False),
    (2, 0.20, 0.6858, 0.4234, True),
    (2, 0.30, 0.0746, 0.2708, True),
    (2, 0.40, 0.0538, 0.2587, True),
    (2, 0.50, 0.0452, 0.2275, False),
    (2, 0.70, 0.0303, 0.1611, False),
    (2, 1.00, 0.0378, 0.2606, False),
]
# Picture, σ, the paper's error in %, and whether our picture is like enough to hold it to that.
TABLE_2 = [
    ("character", 0.5, 0.5325, True),
    ("character", 4, 9.6527, True),
    ("scotland", 4, 6.0392, False),
    ("markov", 2, 14.436, False),
    ("chess", 1, 2.6245, True),
    ("chess", 3, 10.6232, True),
]


def known(sigma):
    return {"levels": (0, 1), "likelihood": Gaussian(sigma), "solver": ICE()}


def table_1(data):
    """Zhang's Table 1: BR and black share, mean of 8 seeds (paper in brackets)"""
    clean = binary(data / "figures/character.png")
    for order, beta, ratio, share, held in TABLE_1:
        model = Segmenter(Ising(beta, order), stopping=FixedIterations(500), **known(4))
        results = [model.fit_transform(noisy(clean, 4, seed)) for seed in range(8)]
        ours = np.mean([[boundary_ratio(labels), labels.mean()] for labels in results], axis=0)
        met = np.abs(ours - [ratio, share]).max() <= 0.03 if held else None
        figures = f"{ours[0]:.3f} ({ratio:.3f})  {ours[1]:.3f} ({share:.3f})"
        report(f"order {order}, β = {beta}", figures, met)


def table_2(data):
    """Zhang's Table 2: error in % with BetaLadder, mean of 4 seeds (paper in brackets)"""
    for name, sigma, paper, held in TABLE_2:
        clean = binary(data / f"figures/{name}.png")
        model = Segmenter(Ising(), tuning=BetaLadder(), **known(sigma))
        results = [model.fit_transform(noisy(clean, sigma, seed)) for seed in range(4)]
        error = 100 * np.mean([misclassification_rate(clean, labels) for labels in results])
        met = error <= 1.1 * paper if held else None
        report(f"{name}, σ = {sigma}", f"{error:.2f} ({paper:.2f})", met)


def macaws(data):
    """Chang's Figure 1: gain in dB at σ = 26.2, prior from the clean / the noisy image"""
    clean = grey(data / "figures/macaws.png")
    y = noisy(clean, 26.2)

    def gain(model, **truth):
        return snr_improvement(clean, y, model.fit_transform(y, **truth))

    for innovation, solver, paper, target in [
        (Gaussian(), RecursiveFilter(), 8.78, None),
        (Laplacian(), RecursiveFilter(), 8.73, None),
        (Cauchy(), RecursiveFilter(), 9.20, 9.15),
        (Cauchy(), RecursiveFilter(moments="simpson"), 9.20, None),
        (Cauchy(), RecursiveFilter(moments="hermite"), None, None),
        (Cauchy(), RecursiveFilter(scans=8), None, 9.9),
    ]:
        model = Restorer(NSHP(innovation=innovation), Gaussian(26.2), solver)
        told, blind = gain(model, clean=clean), gain(model)
        met = told >= target and blind >= told - 0.3 if target else None
        what = f"{type(innovation).__name__}, {solver.moments}, {solver.scans} scan(s)"
        report(what, f"{told:.2f} / {blind:.2f}" + (f" (paper {paper:.2f})" if paper else ""), met)
    report("NSHP(), σ estimated too", f"{gain(Restorer(NSHP())):.2f}")


def ice_speed(data):
    """200 ICE sweeps on 1024² float32, against ndimage.convolve with np.tanh"""
    y = noisy(np.tile(binary(data / "figures/character.png"), (4, 4)), 2).astype(np.float32)
    model = Segmenter(Ising(0.4), stopping=FixedIterations(200), **known(2))

    def plainly():
        weights = np.float32([[1, 1, 1], [1, 0, 1], [1, 1, 1]]) * np.float32(0.4)
        h = (y - 0.5) / 4
        m = np.tanh(h / 2)
        for _ in range(200):
            m = np.tanh((h + ndimage.convolve(m, weights, mode="constant")) / 2)
        return m > 0

    assert np.mean(model.fit_transform(y) != plainly()) < 1e-4
    ours, peer = seconds(lambda: model.fit_transform(y), plainly)
    report(
        "fit_transform", f"{ours:.3f} s, peer {peer:.2f} s: {peer / ours:.1f}×", peer > 15 * ours
    )


def filter_speed(data):
    """One scan of the filter on the macaws, against OpenCV's fastNlMeansDenoising"""
    y = noisy(grey(data / "figures/macaws.png"), 26.2)
    eight_bit = y.clip(0, 255).astype(np.uint8)
    for innovation in (Gaussian(), Laplacian(), Cauchy(), StudentT()):
        model = Restorer(NSHP(innovation=innovation), Gaussian(26.2), RecursiveFilter()).fit(y)
        ours, peer = seconds(
            lambda model=model: model.transform(y),
            lambda: cv2.fastNlMeansDenoising(eight_bit, h=26.2),
        )
        figures = f"{ours:.3f} s, peer {peer:.3f} s: {peer / ours:.1f}×"
        report(type(innovation).__name__, figures, peer > 5 * ours)


def grid_search(data):
    """GridSearchCV over β without truth: error ÷ the grid's best, SameImage / default split"""
    grid = {"prior__beta": [0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.2, 2.0]}
    for name, sigma, *_ in TABLE_2:
        clean = binary(data / f"figures/{name}.png")
        y = noisy(clean, sigma)
        for told, settings in (("given", known(sigma)), ("blind", {})):
            errors = {
                beta: misclassification_rate(
                    clean, Segmenter(Ising(beta), **settings).fit_transform(y)
                )
                for beta in grid["prior__beta"]
            }
            searches = [
                GridSearchCV(Segmenter(Ising(), **settings), grid, cv=cv, refit=False).fit(y)
                for cv in (SameImage(), None)
            ]
            same, bands = (
                errors[search.best_params_["prior__beta"]] / min(errors.values())
                for search in searches
            )
            figures = f"{same:.2f} / {bands:.2f}  (best {100 * min(errors.values()):.2f}%)"
            report(f"{name}, σ = {sigma}, {told}", figures, same <= 1.25 and bands <= 1.5)


if __name__ == "__main__":
    main(__doc__, [table_1, table_2, macaws, ice_speed, filter_speed, grid_search])
