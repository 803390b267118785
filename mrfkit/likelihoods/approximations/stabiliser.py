"""Transforms after which noise has unit variance."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import DTypeLike

from mrfkit.core.component import Array
from mrfkit.core.threads import each

_CHUNK = 2**16
#: In deviations. A wilder value, such as a fill value, would overflow the arithmetic around it.
FAR = 1e6


class PrincipalNoise(NamedTuple):
    """The `principal_axes` of evened channels, and the noise's autocorrelation along each."""

    basis: Array
    kinship: Array
    correlations: list[Array]


@dataclass(frozen=True)
class Stabiliser:
    """The transform ∫ dy / deviation(y) of each channel, and its unbiased inverse.

    Attributes
    ----------
    knots, deviations : ndarray of shape (n_channels, n)
        The noise's deviation at rising true values. It stays constant beyond them. One row may
        serve all channels.
    correlation : ndarray
        The noise's autocorrelation in a plane, with lag zero at the centre.
    shared : ndarray of shape (n_channels, n_channels), optional
        Its correlation between channels.
    limits : tuple of float
        Where observations are clipped.
    is_biased : bool
        False if the noise was added after the transform, so that the plain inverse is right.
    inverse : two ndarrays, optional
        The transform's mean at some true values, and those values, if the noise is not Gaussian.
    components : PrincipalNoise, optional
        The noise in the principal components of the transformed channels, if it is known.
    is_noiseless : bool
        True if no noise was found at all, so that the deviations only avoid a division by zero.
    """

    knots: Array
    deviations: Array
    correlation: Array = field(default_factory=lambda: np.ones((1, 1)))
    shared: Array | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)
    is_biased: bool = True
    inverse: tuple[Array, Array] | None = None
    components: PrincipalNoise | None = None
    is_noiseless: bool = False

    @classmethod
    def even(cls, y: Array, deviation: float) -> Stabiliser:
        """Make the transform for one deviation at all values."""
        centres = np.median(y.reshape(-1, y.shape[-1])[:: 1 + y.size // 4096], axis=0).astype(float)
        return cls(
            centres[:, None] + [-deviation, deviation], np.full((len(centres), 2), deviation)
        )

    def exact(self) -> Stabiliser:
        """Give the same transform for true values, which are neither noisy nor clipped."""
        return replace(self, inverse=None, is_biased=False, limits=(-np.inf, np.inf))

    def deviation_at(self, levels: Array) -> float:
        """Give the noise's deviation at a value in each channel, as a mean over the channels."""
        return float(self.deviations_at(levels).mean())

    def deviations_at(self, values: Array) -> Array:
        """Give the noise's deviation at true values with channels last."""
        rows = np.minimum(np.arange(values.shape[-1]), len(self.knots) - 1)
        if not np.ptp(self.deviations, axis=1).any():
            return np.broadcast_to(self.deviations[rows, 0], values.shape)
        curves = zip(
            np.moveaxis(values, -1, 0), self.knots[rows], self.deviations[rows], strict=True
        )
        return np.stack([np.interp(*channel) for channel in curves], axis=-1)

    def _table(self, channel: int) -> tuple[Array, Array]:
        row = min(channel, len(self.knots) - 1)
        knots, deviations = self.knots[row], self.deviations[row]
        steps = np.diff(knots) * 2 / (deviations[1:] + deviations[:-1])
        return knots, np.r_[0, np.cumsum(steps)] - steps.sum() / 2

    def at(self, y: Array) -> Array:
        """Transform values of the first channel that lie between the knots, in full precision."""
        return np.asarray(np.interp(y, *self._table(0)))

    def forward(self, y: Array) -> Array:
        """Transform (..., n_channels) into float32 of shape (n_channels, ...)."""
        result = np.empty((y.shape[-1], *y.shape[:-1]), np.float32)
        for c, channel in enumerate(result):
            _map(y.reshape(-1, len(result))[:, c], channel.reshape(-1), *self._table(c), FAR)
        return result

    def backward(self, channels: Array, dtype: DTypeLike) -> Array:
        """Find the true values at which the transform has these means."""
        result = np.empty((*channels.shape[1:], len(channels)), dtype)
        for c, channel in enumerate(channels):
            source, target = channel.reshape(-1), result.reshape(-1, len(channels))[:, c]
            if self.inverse is not None:
                _map(np.maximum(source, self.inverse[0][0]), target, *self.inverse)
                continue
            knots, table = self._table(c)
            _map(source, target, self._means(c) if self.is_biased else table, knots)
        return np.clip(result, *self.limits, out=result)

    def _means(self, channel: int) -> Array:
        """Give the transform's mean under Gaussian noise, at each knot."""
        (knots, table), (nodes, weights) = self._table(channel), hermegauss(41)
        draws = np.clip(knots[:, None] + self.deviations[channel, :, None] * nodes, *self.limits)
        if self.limits[0] == -np.inf:
            # Low counts are skewed: they never fall below the least value, yet keep their mean.
            above = np.maximum(draws - knots[0], 0)
            gains = (knots - knots[0]) * weights.sum() / (above @ weights + 1e-300)
            draws = knots[0] + above * gains[:, None]
        _map(draws.reshape(-1), draws.reshape(-1), knots, table)
        return np.asarray(draws @ weights / weights.sum())


def _map(source: Array, target: Array, old: Array, new: Array, limit: float = np.inf) -> None:
    """Interpolate linearly, and go on in a line beyond both ends."""
    slopes = np.diff(new)[[0, -1]] / np.diff(old)[[0, -1]]

    def fill(start: int) -> None:
        x = source[start : start + _CHUNK].astype(float)
        beyond = slopes[0] * np.minimum(x - old[0], 0) + slopes[1] * np.maximum(x - old[-1], 0)
        target[start : start + _CHUNK] = np.clip(np.interp(x, old, new) + beyond, -limit, limit)

    each(fill, range(0, len(source), _CHUNK))
