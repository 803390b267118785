"""Plain `Restorer()`, not told the noise, against published figures and BM3D."""

import numpy as np
import tifffile
from common import grey, main, noisy, report, seconds
from PIL import Image
from scipy import ndimage, stats
from segmentation import megabytes

from mrfkit import Restorer
from mrfkit.criteria import psnr, snr_improvement
from mrfkit.likelihoods import Cauchy, Gaussian, Poisson, Rician, Speckle
from mrfkit.priors import Pairwise


def restore(y, **params):
    return Restorer(**params).fit_transform(y)


def standard_sets(data):
    """Mean PSNR in dB (BM3D's published figure in brackets)"""
    for folder, sigma, bm3d, target in [
        ("set12", 25, 29.97, 29.97),
        ("bsd68", 15, 31.07, 31.2),
        ("bsd68", 25, 28.57, 28.7),
        ("bsd68", 50, 25.62, 25.7),
    ]:
        images = map(grey, sorted(data.glob(f"{folder}/*.png")))
        ours = np.mean([psnr(x, restore(noisy(x, sigma, seed))) for seed, x in enumerate(images)])
        report(f"{folder}, σ = {sigma}", f"{ours:.2f} ({bm3d})", ours >= target)


def macaws(data):
    """The macaws: dB"""
    x = grey(data / "figures/macaws.png")
    y = noisy(x, 26.2)
    gain = snr_improvement(x, y, restore(y))
    report("gain at σ = 26.2", f"{gain:.2f}", gain >= 13.5)
    for scale in (5, 15):
        y = x + stats.cauchy.rvs(scale=scale, size=x.shape, random_state=0)
        ours = psnr(x, restore(y, likelihood=Cauchy()))
        median = max(psnr(x, ndimage.median_filter(y, size)) for size in (3, 5, 7, 9))
        report(
            f"Cauchy noise, scale {scale}",
            f"{ours:.2f}, best median {median:.2f}",
            ours >= median + 1.5,
        )
    x = np.asarray(Image.open(data / "figures/macaws_colour.png").convert("RGB"), dtype=float)
    y = noisy(x, 25)
    ours, alone = psnr(x, restore(y, axes="yxc")), psnr(x, restore(y, axes="yxn"))
    report("colour at σ = 25", f"{ours:.2f}, each channel alone {alone:.2f}", ours >= alone + 1.5)


def clean(data):
    """Clean photographs: the least and the median PSNR"""
    for folder in ("set12", "bsd68"):
        scores = [psnr(x, restore(x)) for x in map(grey, sorted(data.glob(f"{folder}/*.png")))]
        figures = (
            f"{min(scores):.1f}, {np.median(scores):.1f}; {np.sum(np.less(scores, 40))} below 40"
        )
        report(folder, figures, min(scores) > 40)


def pairs(folder):
    for path in sorted(folder.glob("*.input.*")):
        (truth,) = folder.glob(path.name.split(".input.")[0] + ".truth.*")
        yield tuple(np.asarray(Image.open(p), dtype=float) for p in (truth, path))


def real(data):
    """Real noise: mean PSNR in dB, a blur's, and how often that is half a decibel better"""
    for name, axes, width, target in (
        ("camera", "yxc", 0.7, 38.8),
        ("fluorescence", "yx", 1.4, 34.9),
    ):
        ours, blur = np.transpose(
            [
                [
                    psnr(x, restore(y, axes=axes)),
                    psnr(x, ndimage.gaussian_filter(y, width, axes=(0, 1))),
                ]
                for x, y in pairs(data / "real" / name)
            ]
        )
        figures = (
            f"{ours.mean():.2f}, {blur.mean():.2f}; {np.sum(ours < blur - 0.5)} of {len(ours)}"
        )
        report(name, figures, ours.mean() >= target)


def textures(data):
    """Dense textures: dB against `Gaussian(σ)` at σ = 10 and 25, and the PSNR without noise"""
    from skimage.data import brick, grass, gravel

    def field(*shape):
        values = ndimage.gaussian_filter(noisy(np.zeros(shape), 1, 1), 2)
        return values / values.std()

    rock = tifffile.imread(data / "sandstone/berea.tif")[100] > 0
    cases = {each.__name__: each() / 1.0 for each in (brick, grass, gravel)} | {
        "sandstone": 60 + ndimage.gaussian_filter(120.0 * rock, 0.7),
        "a Gaussian field": 128 + 35 * field(256, 256),
        "a volume of three tissues": 60 + 65.0 * np.digitize(field(48, 64, 64), [-0.6, 0.4]),
    }
    for name, x in cases.items():
        axes, gaps = "zyx"[-x.ndim :], []
        for sigma in (10, 25):
            laws = (None, Gaussian(sigma))
            found, told = (psnr(x, restore(noisy(x, sigma), axes=axes, likelihood=n)) for n in laws)
            gaps.append(found - told)
        kept = psnr(x, restore(x, axes=axes))
        report(name, f"{gaps[0]:+.2f}, {gaps[1]:+.2f}; {kept:.1f}", min(gaps) > -0.5 and kept > 40)


def volume(data):
    """Volumes blurred by half a voxel, σ = 20: PSNR in dB as a volume, and slice by slice"""
    import nibabel

    labels = nibabel.load(data / "brain/labels.nii.gz").get_fdata().astype(int)
    for name, sharp in [
        ("the brain's tissue means", np.array([0.0, 47, 95, 128])[labels[30:62]]),
        (
            "sandstone, 64³",
            100.0 * (tifffile.imread(data / "sandstone/berea.tif")[:64, :64, :64] > 0),
        ),
    ]:
        x = ndimage.gaussian_filter(sharp, 0.5)
        ours, alone = (psnr(x, restore(noisy(x, 20), axes=axes)) for axes in ("zyx", "nyx"))
        report(name, f"{ours:.2f}, {alone:.2f}", ours >= alone + 1)


def slices(data):
    """Stacks of 32 slices, σ = 20: dB over each slice alone, and over the best Gaussian blur"""
    rock = tifffile.imread(data / "sandstone/berea.tif")[:256, :96, :96] > 0
    rock, frame = ndimage.gaussian_filter(100.0 * rock, 0.5), grey(data / "set12/01.png")[32:128]
    stacks = {f"sandstone, every {step}": rock[::step][:32] for step in (2, 4, 8)}
    for name, speed in [("a steady movie", 0), ("a movie that pans 0.2 pixels", 0.2)]:
        stacks[name] = np.stack(
            [ndimage.shift(frame, (0, -speed * t))[:, 64:160] for t in range(32)]
        )
    widths = [(t, s, s) for t in (0, 0.5, 1, 2, 4, 8, 30) for s in (0, 0.3, 0.5, 0.7, 1, 1.4)]
    for name, x in stacks.items():
        y = noisy(x, 20)
        ours, alone = (psnr(x, restore(y, axes=axes)) for axes in ("zyx", "nyx"))
        blur = max(psnr(x, ndimage.gaussian_filter(y, width)) for width in widths)
        report(name, f"{ours - alone:.2f}, {ours - blur:.2f}", ours >= max(alone - 0.01, blur + 1))


def lee_and_box(y):
    """Yield box filters of one-look power, and Lee's filters, of several sizes."""
    for size in (3, 5, 7, 9, 11, 15):
        mean = ndimage.uniform_filter(y, size)
        variance = np.maximum(ndimage.uniform_filter(y**2, size) - mean**2, 1e-30)
        yield from (mean, mean + np.clip((1 - mean**2 / variance) / 2, 0, 1) * (y - mean))


def positive(data):
    """Set12 01 to 07 under each law, told only the law: mean dB over the best filter, and bias"""
    pictures = [grey(data / f"set12/0{i}.png") + 1 for i in range(1, 8)]
    rng, widths = np.random.default_rng(0), (0.5, 0.7, 1, 1.4, 2, 2.8, 4, 5.6, 8)

    def row(name, law, cases, filters, shown=np.asarray, target=0):
        gains, totals = [], []
        for x, y in cases:
            result = restore(y, likelihood=law)
            best = max(psnr(shown(x), shown(each)) for each in filters(y))
            gains.append(psnr(shown(x), shown(result)) - best)
            totals.append(result.sum() / x.sum() - 1)
        report(name, f"{np.mean(gains):.2f}, {np.mean(totals):+.1%}", np.mean(gains) >= target)

    def blurs(y):
        return (ndimage.gaussian_filter(y / 1.0, width) for width in widths)

    for rate in (0.1, 1, 10):
        cases = [(x, rng.poisson(x)) for x in (rate * p / p.mean() for p in pictures)]
        row(f"Poisson, {rate} a pixel", Poisson(), cases, blurs)
    cases = [(p**2, rng.exponential(p**2)) for p in pictures]
    row("one look, as amplitude", Speckle(), cases, lee_and_box, lambda v: np.sqrt(abs(v)), 1.5)
    row("one look, as power", Speckle(), cases, lee_and_box, target=1.5)
    signals = [p / p.mean() for p in pictures]
    cases = [(x, np.hypot(rng.normal(x), rng.normal(0 * x))) for x in signals]
    row("Rician, SNR 1", Rician(), cases, lambda y: (np.sqrt((b - 2).clip(0)) for b in blurs(y**2)))


def middlebury(data):
    """The house of Szeliski et al. (2008): energy of the rounded result"""
    y, known = (
        grey(data / "middlebury/house-input.png"),
        grey(data / "middlebury/house-mask.png") > 0,
    )
    params = {
        "prior": Pairwise(Gaussian(1), beta=5),
        "likelihood": Gaussian(1),
        "fill_missing": True,
    }
    x = restore(np.where(known, y, np.nan), **params).round()
    energy = np.sum((x - y)[known] ** 2) + 5 * sum(np.sum(np.diff(x, axis=a) ** 2) for a in (0, 1))
    excess = energy / 37_580_724 - 1
    report("against the best published", f"{energy:,.0f}: {excess:+.2%}", excess <= 0.005)


def cost(data):
    """Time against the bm3d package, and peak memory"""
    import bm3d

    for name in ("set12/01.png", "bsd68/test001.png", "figures/macaws.png"):
        y = noisy(grey(data / name), 25)
        ours, peer = seconds(
            lambda y=y: restore(y), lambda y=y: bm3d.bm3d(y / 255, 25 / 255), repeats=2
        )
        report(name, f"{ours:.2f} s, peer {peer:.2f} s: {peer / ours:.1f}×", peer >= 10 * ours)
    _, y = next(pairs(data / "real/camera"))
    ours, peer = seconds(
        lambda: restore(y, axes="yxc"), lambda: bm3d.bm3d_rgb(y / 255, 11 / 255), repeats=2
    )
    report("camera", f"{ours:.2f} s, peer {peer:.2f} s: {peer / ours:.1f}×", peer >= 10 * ours)
    setup = f"""from mrfkit import Restorer
x = grey({str(data.resolve() / "figures/macaws.png")!r})
y = noisy(np.tile(x, (8, 8))[:4000, :6000], 25)"""
    peak = megabytes(setup, "Restorer().fit_transform(y)")[0]
    report("24 megapixels in float64", f"{peak:.0f} MB", peak < 1000)


if __name__ == "__main__":
    main(
        __doc__,
        [standard_sets, macaws, clean, real, textures, volume, slices, positive, middlebury, cost],
    )
