"""Clean and noisy planes, as `Experts` meets them: a strong one, and one that it guides."""

import numpy as np
from scipy import fft, stats

from mrfkit.likelihoods.sensor import bands
from mrfkit.priors.experts import networks, steps
from simulation import scenes, sensors
from simulation.scenes import between

DILATIONS = (1, 1, 3, 1, 3, 1, 1, 1)
KINDS = scenes.KINDS | {scenes.photograph: 130, scenes.close_up: 20, scenes.specimen: 30}
_WHITE = np.ones((1, 1))


def _opponents(rng, pictures):
    """Give brightness and one colour difference, as the first axis."""
    return np.moveaxis(fft.dct(np.float32(pictures), norm="ortho"), -1, 0)[[0, rng.integers(1, 3)]]


def _white(rng, picture):
    clean = _opponents(rng, picture) * np.float32([1, between(rng, 1, 3)])[:, None, None]
    clean = clean[:: -1 if rng.random() < 0.06 else 1] * 255 / np.exp(rng.triangular(1.6, 3.7, 4.9))
    return np.stack([clean, rng.normal(clean)], axis=1), [_WHITE] * 2


def _counts(rng, picture):
    """Count photons in two channels, and even out the noise as Anscombe did."""
    means = picture[..., :2] * between(rng, 2, 200) / (picture[..., :2].mean() + 1e-3) + 0.5
    grid, counts = np.geomspace(0.5, 30, 40), np.arange(100)[:, None]
    shortfall = (stats.poisson.pmf(counts, grid) * np.sqrt((counts + 3 / 8) / (grid + 1 / 8))).sum(
        0
    )
    clean = 2 * np.sqrt(means + 1 / 8) * np.interp(means, grid, shortfall)
    pair = np.array([clean, 2 * np.sqrt(rng.poisson(means) + 3 / 8)])
    return np.moveaxis(fft.dct(pair, norm="ortho"), -1, 0), [_WHITE] * 2


def _coloured(rng, picture, sensor):
    """Observe a picture. The spectrum is known only as well as an estimate would tell."""
    planes, lags = _opponents(rng, sensor(rng, picture)[::-1]), []
    for clean, noisy in planes:
        blocks = (noisy - clean).reshape(-1, bands.SIDE, scenes.SIDE // bands.SIDE, bands.SIDE)
        waves = bands.transform(blocks.swapaxes(1, 2).reshape(-1, bands.SIDE, bands.SIDE))
        error = rng.normal(rng.normal(0, 0.12), 0.12, len(bands.SIZES))
        lags.append(bands.autocovariance((bands.powers(waves).mean(axis=0) + 1e-7) * np.exp(error)))
    return planes, lags


def _example(planes, lags):
    correlations = [each / each.max() for each in lags]
    peaks = np.array([networks.peak_of(each) for each in correlations])
    units = np.sqrt(peaks * [each.max() for each in lags])[:, None, None, None]
    return {
        "planes": np.float16((planes - planes.mean(axis=(1, 2, 3), keepdims=True)) / units),
        "peaks": np.float32(peaks),
        "covariances": np.float32(
            [
                [steps.covariance(networks.told(each), d) for d in sorted(set(DILATIONS))]
                for each in correlations
            ]
        ),
    }


def examples(rng, photographs):
    while True:
        picture = scenes.scene(rng, photographs, KINDS)
        close = scenes.scene(rng, photographs, scenes.CLOSE_KINDS)
        other = rng.choice(
            [sensors.camera, sensors.coloured, sensors.compressed], p=[0.2, 0.6, 0.2]
        )
        for _ in range(2):
            yield _example(*_white(rng, scenes.varied(rng, picture)))
        if rng.random() < 0.4:
            yield _example(*_counts(rng, scenes.varied(rng, rng.choice([picture, close]))))
        yield _example(*_coloured(rng, scenes.varied(rng, picture), other))
        yield _example(*_coloured(rng, scenes.varied(rng, close), sensors.camera))
