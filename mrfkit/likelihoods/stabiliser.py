"""Transforms after which noise has unit variance."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from mrfkit.component import Array
from mrfkit.compute import each

_CHUNK = 2**16


@dataclass(frozen=True)
class Stabiliser:
    """The transform ∫ dy / deviation(y) of each channel, and its unbiased inverse.

    Attributes
    ----------
    knots, deviations : ndarray of shape (n_channels, n)
        The noise's deviation at rising true values. It stays constant beyond them.
    correlation : ndarray
        The noise's autocorrelation in a plane, with lag zero at the centre.
    shared : ndarray of shape (n_channels, n_channels), optional
        Its correlation between channels.
    limits : tuple of float
        Where observations are clipped.
    """

    knots: Array
    deviations: Array
    correlation: Array = field(default_factory=lambda: np.ones((1, 1)))
    shared: Array | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def even(cls, y: Array, deviation: float) -> "Stabiliser":
        """Make the transform for one deviation at all values."""
        centres = np.median(y.reshape(-1, y.shape[-1])[:: 1 + y.size // 4096], axis=0).astype(float)
        return cls(
            centres[:, None] + [-deviation, deviation], np.full((len(centres), 2), deviation)
        )

    def _table(self, channel: int) -> tuple[Array, Array]:
        knots, deviations = self.knots[channel], self.deviations[channel]
        steps = np.diff(knots) * 2 / (deviations[1:] + deviations[:-1])
        return knots, np.r_[0, np.cumsum(steps)] - steps.sum() / 2

    def forward(self, y: Array) -> Array:
        """Transform (..., n_channels) into float32 of shape (n_channels, ...)."""
        result = np.empty((y.shape[-1], *y.shape[:-1]), np.float32)
        for c, channel in enumerate(result):
            _map(y.reshape(-1, len(result))[:, c], channel.reshape(-1), *self._table(c))
        return result

    def backward(self, channels: Array, dtype: DTypeLike) -> Array:
        """Find the true values at which the transform has these means."""
        result = np.empty((*channels.shape[1:], len(channels)), dtype)
        nodes, weights = np.polynomial.hermite_e.hermegauss(41)
        for c, channel in enumerate(channels):
            knots, table = self._table(c)
            draws = np.clip(knots[:, None] + self.deviations[c, :, None] * nodes, *self.limits)
            _map(draws.reshape(-1), draws.reshape(-1), knots, table)
            means = draws @ weights / weights.sum()
            _map(channel.reshape(-1), result.reshape(-1, len(channels))[:, c], means, knots)
        return np.clip(result, *self.limits, out=result)


def _map(source: Array, target: Array, old: Array, new: Array) -> None:
    """Interpolate linearly, and go on in a line beyond both ends."""
    slopes = np.diff(new)[[0, -1]] / np.diff(old)[[0, -1]]

    def fill(start: int) -> None:
        x = source[start : start + _CHUNK].astype(float)
        beyond = slopes[0] * np.minimum(x - old[0], 0) + slopes[1] * np.maximum(x - old[-1], 0)
        target[start : start + _CHUNK] = np.interp(x, old, new) + beyond

    each(fill, range(0, len(source), _CHUNK))
