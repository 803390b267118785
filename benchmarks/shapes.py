"""The default segmenter against a graph cut that is tuned with the truth."""

from itertools import product

import numpy as np
import tifffile
from common import binary, main, noisy, report, seconds
from PIL import Image, ImageDraw
from scipy import ndimage, stats
from segmentation import megabytes, peer_cut

from mrfkit import Segmenter
from mrfkit.likelihoods import Gaussian
from mrfkit.priors import Potts

BETAS = np.array([0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.65, 0.8, 1.1, 1.5, 2])


def told(sigma, n_classes=2, **params):
    return Segmenter(likelihood=Gaussian(sigma), levels=range(n_classes), **params)


def error(model, y, truth):
    return 100 * np.mean(model.fit_transform(y) != truth)


def tuned_cut(y, sigma, truth):
    """Return the least error of PyMaxflow, and the β and order that give it."""
    settings = [(beta * (3 - order), order) for order in (1, 2) for beta in BETAS]
    return min((100 * np.mean(peer_cut(y, sigma, *s) != truth), s) for s in settings)


def figures(data):
    """Zhang's pictures: error in %, mean of 4 seeds"""
    for name, sigma, target in [
        ("character", 0.5, 0.27),
        ("character", 4, 8.3),
        ("chess", 1, 0.5),
        ("chess", 3, 5.3),
        ("markov", 2, 14.4),
        ("scotland", 4, 8.0),
    ]:
        truth = binary(data / f"figures/{name}.png")
        ours = np.mean([error(told(sigma), noisy(truth, sigma, seed), truth) for seed in range(4)])
        report(f"{name}, σ = {sigma}", f"{ours:.3f} (target {target})", ours <= target)


def real_shapes(data):
    """Real shapes: error in % of the tuned cut, of ours, and of ours with nothing given"""
    rows = []
    for path in sorted(data.glob("shapes/*.png")):
        for sigma in (0.5, 1, 2):
            truth = binary(path)
            y = noisy(truth, sigma)
            rows.append(
                [
                    tuned_cut(y, sigma, truth)[0],
                    error(told(sigma), y, truth),
                    error(Segmenter(), y, truth),
                ]
            )
            report(f"{path.stem}, σ = {sigma}", "{:.2f} {:.2f} {:.2f}".format(*rows[-1]))
    cut, ours, blind = np.exp(np.log(rows).mean(axis=0))
    report("geometric mean ÷ the cut's", f"{ours / cut:.3f}", ours <= 0.78 * cut)
    report("with nothing given", f"{blind / cut:.3f}", blind <= 1.1 * ours)


def tuned_blur(y, truth):
    """Return the least error of any blur and threshold."""
    errors = []
    for width in (0, 0.5, 0.7, 1, 1.3, 1.6, 2, 2.5, 3, 4):
        ranked = truth.ravel()[ndimage.gaussian_filter(y, width).argsort(None)]
        errors.append(np.min(np.cumsum(2 * ranked - 1) + np.sum(1 - ranked)))
    return 100 * min(errors) / truth.size


def soft_edges(data):
    """Real shapes, blurred by 1 and 2 pixels at σ = 0.1, 0.3 and 0.6: error ÷ a tuned blur's"""
    ratios = []
    for path, width, sigma in product(data.glob("shapes/*.png"), (1, 2), (0.1, 0.3, 0.6)):
        truth = binary(path)
        y = noisy(ndimage.gaussian_filter(1.0 * truth, width), sigma)
        ratios.append(error(Segmenter(), y, truth) / tuned_blur(y, truth))
    report("geometric mean", f"{stats.gmean(ratios):.2f}", stats.gmean(ratios) <= 0.9)


def correlated_noise(data):
    """Real shapes under blurred noise, σ = 0.5 and 1: error ÷ that with the levels given"""
    for width in (0.5, 1, 2):
        rows = []
        for path, sigma in product(data.glob("shapes/*.png"), (0.5, 1)):
            truth = binary(path)
            noise = ndimage.gaussian_filter(noisy(0.0 * truth, 1), width)
            y = truth + sigma * noise / noise.std()
            rows.append([error(Segmenter(levels=given), y, truth) for given in (None, (0, 1))])
        ratios = np.divide(*np.transpose(rows))
        figures = f"geometric mean {stats.gmean(ratios):.2f}, worst {ratios.max():.2f}"
        report(f"blurred by {width}", figures, ratios.max() <= 1.2)


def thin_lines(data):
    """Lines 1 and 2 pixels wide at 16 angles, σ = 0.5: error in %"""
    canvas, rng = Image.new("1", (256, 256)), np.random.default_rng(0)
    for i, angle in enumerate(np.arange(16) * np.pi / 16 + 0.05):
        centre, reach = rng.uniform(50, 206, 2), 150 * np.array([np.cos(angle), np.sin(angle)])
        ImageDraw.Draw(canvas).line((*(centre - reach), *(centre + reach)), 1, 1 + i % 2)
    truth = np.asarray(canvas).astype(int)
    y = noisy(truth, 0.5)
    ours, cut = error(told(0.5), y, truth), tuned_cut(y, 0.5, truth)[0]
    report("ours, the tuned cut", f"{ours:.2f}, {cut:.2f}: {ours / cut:.2f}", ours <= cut / 2)


def beyond_binary_planes(data):
    """σ = 1: error in % of ours and of the best Potts of any order and β"""
    rock = tifffile.imread(data / "sandstone/berea.tif")[:96, :96, :96] > 0
    four = binary(data / "figures/character.png") + 2 * binary(data / "shapes/pores.png")
    for name, truth, axes in (("sandstone, 96³", rock, "zyx"), ("four classes", four, "yx")):
        y, model = noisy(truth, 1), told(1, int(truth.max()) + 1, axes=axes)
        ours = error(model, y, truth)
        priors = [Potts(beta, order) for order in (1, 2, 3) for beta in BETAS]
        potts = min(error(model.set_params(prior=prior), y, truth) for prior in priors)
        report(name, f"{ours:.2f}, {potts:.2f}: {ours / potts:.2f}", ours <= 0.85 * potts)


def large(path, sigma):
    return noisy(np.tile(binary(path), (8, 8)), sigma)


def speed(data):
    """2048² through fit_transform, against one cut at its tuned setting; peak memory in all"""
    for name, sigma in [
        ("figures/chess", 0.5),
        ("figures/character", 1),
        ("shapes/pores", 1),
        ("shapes/print", 2),
    ]:
        path = (data / f"{name}.png").resolve()
        y, setting = (
            large(path, sigma),
            tuned_cut(noisy(binary(path), sigma), sigma, binary(path))[1],
        )
        ours, peer = seconds(
            lambda y=y, sigma=sigma: told(sigma).fit_transform(y),
            lambda y=y, sigma=sigma, setting=setting: peer_cut(y, sigma, *setting),
            repeats=2,
        )
        setup = f"from shapes import *; y = large({str(path)!r}, {sigma})"
        peak = megabytes(setup, f"told({sigma}).fit_transform(y)")[0]
        figures = f"{ours:.2f} s, peer {peer:.2f} s; {peak:.0f} MB"
        report(f"{path.stem}, σ = {sigma}", figures, ours <= peer and peak < 500)


if __name__ == "__main__":
    main(
        __doc__,
        [
            figures,
            real_shapes,
            soft_edges,
            correlated_noise,
            thin_lines,
            beyond_binary_planes,
            speed,
        ],
    )
