"""Clean and noisy planes, as `Experts` meets them: a strong one, and one that it guides."""

import numpy as np
from scipy import fft

from mrfkit.likelihoods.sensor import bands
from mrfkit.priors.experts import networks, steps
from simulation import scenes, sensors
from simulation.scenes import between

DILATIONS = (1, 1, 3, 1, 3, 1, 1, 1)
KINDS = scenes.KINDS | {scenes.photograph: 220, scenes.specimen: 55}
_WHITE = np.ones((1, 1))


def _opponents(rng, pictures):
    """Give brightness and one colour difference, as the first axis."""
    return np.moveaxis(fft.dct(np.float32(pictures), norm="ortho"), -1, 0)[[0, rng.integers(1, 3)]]


def _white(rng, picture):
    clean = _opponents(rng, picture) * np.float32([1, between(rng, 1, 3)])[:, None, None]
    clean = clean[:: -1 if rng.random() < 0.06 else 1] * 255 / np.exp(rng.triangular(1.2, 3.7, 4.9))
    return np.stack([clean, rng.normal(clean)], axis=1), [_WHITE] * 2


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


def white(rng, photographs):
    while True:
        picture = scenes.scene(rng, photographs, KINDS)
        for _ in range(2):
            yield _example(*_white(rng, scenes.varied(rng, picture)))


def coloured(rng, photographs):
    while True:
        picture = scenes.scene(rng, photographs, KINDS)
        for sensor in (sensors.coloured, rng.choice([sensors.camera, sensors.compressed])):
            yield _example(*_coloured(rng, scenes.varied(rng, picture), sensor))
        picture = scenes.scene(rng, photographs, scenes.CLOSE_KINDS)
        for sensor in (sensors.camera, rng.choice([sensors.camera, sensors.coloured])):
            yield _example(*_coloured(rng, scenes.varied(rng, picture), sensor))
