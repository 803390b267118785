"""Undoing a known blur. Half the kernel is cut off each side, and all the rest is scored."""

import time
from functools import partial
from itertools import product

import numpy as np
import tifffile
from common import binary, grey, main, noisy, report, seconds
from scipy import fft, ndimage, signal, stats
from shapes import tuned_blur

from mrfkit import Restorer, Segmenter
from mrfkit.likelihoods import Poisson, Speckle


def gaussian(width):
    return ndimage.gaussian_filter(np.pad([[1.0]], round(4 * width)), width)


def blurred(scene, kernel):
    """Give an image and its truth."""
    inside = tuple(slice(n // 2, -(n // 2)) for n in kernel.shape)
    return ndimage.convolve(1.0 * scene, kernel / kernel.sum())[inside], scene[inside]


def psnr(x, truth, peak=255):
    return 10 * np.log10(peak**2 / np.mean((x - truth) ** 2))


def seven(data):
    return [grey(path) for path in sorted(data.glob("set12/*.png"))[:7]]


def photographs(data):
    """Set12 01 to 07: PSNR in dB"""
    levin = np.load(data / "blur/levin.npz")
    for name, kernel, psf, sigma, target in (
        ("k2", levin["k2"], levin["k2"], 2.55, 31.6),
        ("k4", levin["k4"], levin["k4"], 7.65, 27.0),
        ("Gaussian 1.6", gaussian(1.6), 1.6, 2.55, 29.4),
        ("the same, told 1.92", gaussian(1.6), 1.92, 2.55, None),
    ):
        rows = []
        for seed, (image, truth) in enumerate(blurred(scene, kernel) for scene in seven(data)):
            y = noisy(image, sigma, seed)
            rows.append([psnr(x, truth) for x in (Restorer(psf=psf).fit_transform(y), y)])
        ours, before = np.mean(rows, axis=0)
        report(f"{name}, σ = {sigma}", f"{ours:.2f}, input {before:.2f}", target and ours >= target)


def lucy(y, kernel, is_open):
    """Yield Richardson–Lucy's estimates, with the scene beyond the frame open or mirrored."""
    half = len(kernel) // 2
    x = np.full(np.add(y.shape, 2 * half), y.mean())
    seen = signal.fftconvolve(np.ones(y.shape), kernel).clip(1e-3)
    for _ in range(100):
        ratio = y / signal.fftconvolve(x, kernel, "valid").clip(1e-6)
        x = x * signal.fftconvolve(ratio, kernel).clip(0) / seen
        yield (inside := x[half:-half, half:-half])
        x = x if is_open else np.pad(inside, half, "symmetric")


def photons(data):
    """The same under a Gaussian of 2: dB over Richardson–Lucy at its best iteration"""
    kernel, rng = gaussian(2), np.random.default_rng(0)
    for peak in (30, 300):
        gains = []
        for image, truth in (blurred(peak * s / s.max(), kernel) for s in seven(data)):
            y = rng.poisson(image)
            ours = psnr(Restorer(likelihood=Poisson(), psf=2).fit_transform(y), truth)
            gains.append([ours - max(psnr(x, truth) for x in lucy(y, kernel, o)) for o in (1, 0)])
        fair, mirrored = np.mean(gains, axis=0)
        report(f"peak {peak}", f"{fair:.2f} (mirrored borders: {mirrored:.2f})", fair >= 2)


def speckle(data):
    """The same under a Gaussian of 1.6 and 16 looks: dB over the call without psf"""
    gains, rng = [], np.random.default_rng(0)
    for image, truth in (blurred(scene, gaussian(1.6)) for scene in seven(data)):
        y = rng.gamma(16, image / 16)
        results = (Restorer(likelihood=Speckle(), psf=p).fit_transform(y) for p in (None, 1.6))
        gains.append(np.diff([psnr(x, truth) for x in results]))
    report("mean", f"{np.mean(gains):.2f}", np.mean(gains) >= 0.5)


def bars(data):
    """A widefield volume: correlation with the truth"""
    y, psf, truth = (
        tifffile.imread(data / f"blur/bars.{n}.tif") for n in ("input", "psf", "truth")
    )
    start, x = time.perf_counter(), np.full(y.shape, y.mean(), float)
    transfer = fft.rfftn(fft.ifftshift(psf / psf.sum(dtype=float)).astype(float))
    for _ in range(1000):
        x *= fft.irfftn(fft.rfftn(y / fft.irfftn(fft.rfftn(x) * transfer)) * transfer.conj())
    results = {"1,000 periodic Richardson–Lucy": (x, time.perf_counter() - start)}
    moved = ndimage.shift(psf, (0.25, 0.25, 0), order=1)
    for name, kernel in (("mrfkit", psf), ("with the kernel moved by 1/4 voxel", moved)):
        start, x = time.perf_counter(), Restorer(psf=kernel, axes="zyx").fit_transform(y)
        results[name] = x, time.perf_counter() - start
    for name, (x, spent) in results.items():
        likeness = np.corrcoef(x.ravel(), truth.ravel())[0, 1]
        report(
            name, f"{likeness:.3f} in {spent:.1f} s", likeness >= 0.78 if name == "mrfkit" else None
        )


def labels(data):
    """Real shapes, blurred by 1 and 2 pixels at σ = 0.1, 0.3 and 0.6: error ÷ a tuned blur's"""
    ratios = []
    for path, width, sigma in product(data.glob("shapes/*.png"), (1, 2), (0.1, 0.3, 0.6)):
        image, truth = blurred(binary(path), gaussian(width))
        y, models = noisy(image, sigma), (Segmenter(psf=width, levels=v) for v in (None, (0, 1)))
        ratios.append(
            [100 * np.mean(m.fit_transform(y) != truth) / tuned_blur(y, truth) for m in models]
        )
    ours, told = stats.gmean(ratios)
    report("geometric mean", f"{ours:.2f}; with the levels given {told:.2f}", ours <= 0.75)


def speed(data):
    """Time ÷ that of the same call without psf"""
    scene, shake = grey(sorted(data.glob("set12/*.png"))[9]), np.load(data / "blur/levin.npz")["k4"]
    volume = 200.0 * (ndimage.gaussian_filter(noisy(np.zeros((32, 96, 96)), 1), 2) > 0)
    shapes = ndimage.gaussian_filter(1.0 * np.tile(binary(data / "shapes/pores.png"), (4, 4)), 1.5)
    for name, kind, y, psf, axes in (
        ("230², k4", Restorer, noisy(blurred(scene[:256, :256], shake)[0], 8), shake, "yx"),
        ("512², Gaussian", Restorer, noisy(ndimage.gaussian_filter(scene, 2), 3), 2, "yx"),
        ("32×96×96", Restorer, noisy(ndimage.gaussian_filter(volume, 1.5), 9), 1.5, "zyx"),
        ("labels, 1024²", Segmenter, noisy(shapes, 0.6), 1.5, "yx"),
    ):
        models = (kind(psf=each, axes=axes) for each in (None, psf))
        plain, ours = seconds(*(partial(model.fit_transform, y) for model in models), repeats=2)
        report(name, f"{ours / plain:.1f}", ours <= 4 * plain)


if __name__ == "__main__":
    main(__doc__, [photographs, photons, speckle, bars, labels, speed])
