"""Measuring noise that may be correlated over a few pixels, from the variogram of plain blocks.

Half the mean squared difference at a lag h is v (1 − ρ(h)) for noise of variance v, and the scene
adds a part that grows about in a line. Beyond the noise's reach, that line starts from v.
"""

import numpy as np
from scipy import stats

from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.likelihoods.sensor.level import noise_level, whole_blocks

_SIDE, _REACH, _LAGS = 24, 3, 7


def variance_and_correlation(image: Image) -> tuple[float, Array]:
    """Give the noise's variance, and its autocorrelation in a plane."""
    blocks = whole_blocks(image, _SIDE)
    blocks = blocks.reshape(len(blocks), *(1, *blocks.shape[1:])[-2:])
    axes = [axis for axis in (1, 2) if blocks.shape[axis] == _SIDE]
    blocks = blocks[np.ptp(blocks, axis=(1, 2)) > 0] if blocks.size else blocks
    if not (len(blocks) and axes):
        return noise_level(image) ** 2, np.ones((1, 1))
    variograms = np.stack([_variogram(blocks, axis) for axis in axes], axis=1)
    # A scene shows as a rise of the variogram, and as variance beyond its last lag. Neither says
    # much of how strong a block's noise is, so choosing by them biases little.
    rise = (variograms[..., -1] - variograms[..., 0]).mean(axis=1)
    beyond = blocks.var(axis=(1, 2)) / (variograms[..., _REACH:].mean(axis=(1, 2)) + 1e-300)
    plain = np.argsort(stats.rankdata(rise) + stats.rankdata(beyond))[: max(len(blocks) // 8, 16)]
    mean, lags = variograms[plain].mean(axis=0), np.arange(1, _LAGS + 1)
    slope = max(np.polyfit(lags[_REACH - 1 :], mean.mean(axis=0)[_REACH - 1 :], 1)[0], 0)
    noise = mean - slope * lags
    # Where the scene is all there is, the line may start from zero.
    variance = max(float(noise[:, _REACH - 1 :].mean()), 1e-6 * float(mean.max()))
    # Take off what chance alone would show.
    chance = 2 / np.sqrt(blocks[plain].size)
    rho = np.minimum.accumulate(np.clip(1 - noise[:, :_REACH] / variance - chance, 0, 1), axis=1)
    lines = dict(zip(axes, np.c_[rho[:, ::-1], np.ones(len(rho)), rho], strict=True))
    correlation = np.outer(*(np.trim_zeros(lines.get(axis, np.ones(1))) for axis in (1, 2)))
    return min(variance, _ceiling(blocks, variance, correlation)), correlation


def _ceiling(blocks: Array, variance: float, correlation: Array) -> float:
    """Bound the variance by the calmest small blocks, since noise is in all of them."""
    height, width = (8 if side == _SIDE else 1 for side in blocks.shape[1:])
    small = blocks.reshape(len(blocks), -1, height, blocks.shape[2] // width, width).var((2, 4))
    count = height * width
    # The logarithm of strong speckle has long tails, which make a block's variance less sure.
    dof = (count - 1) / np.square(correlation).sum() / (1 + min(variance, 1.6))
    # A block's own mean takes some of the noise with it.
    kept = max(1 - correlation.sum() / count, 0.1)
    calm = np.quantile(small[small > 0], 0.02) if small.any() else 0.0
    return float(calm / (kept * stats.chi2.ppf(0.02, dof) / dof))


def _variogram(blocks: Array, axis: int) -> Array:
    along = np.moveaxis(blocks, axis, -1)
    steps = (along[..., lag:] - along[..., :-lag] for lag in range(1, _LAGS + 1))
    return np.stack([np.square(step).mean(axis=(1, 2)) / 2 for step in steps], axis=-1)
