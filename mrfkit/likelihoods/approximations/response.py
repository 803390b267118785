"""The mean and spread of an observation at each true value, found from `logpdf` alone.

With these, noise of light tails is made Gaussian by a transform of each pixel, as Anscombe's does
for counts. That needs no estimate of the image, and so cannot be misled by one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from mrfkit.core.component import Array
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser
from mrfkit.likelihoods.base import IMPOSSIBLE

LogPdf = Callable[[Array, Array], Array]

#: A Gaussian has a kurtosis of 3, a Laplacian 6, and an exponential 9.
_HEAVY, _PEAKED = 10, 4.5


@dataclass(frozen=True)
class Response:
    """At rising `truths`, the observations' `means` and `deviations`.

    Attributes
    ----------
    is_peaked : bool
        Whether the noise is symmetric, and far enough from Gaussian to gain from Fisher scoring.
    """

    truths: Array
    means: Array
    deviations: Array
    stabiliser: Stabiliser
    is_peaked: bool

    @classmethod
    def of(cls, logpdf: LogPdf, y: Array) -> Response | None:
        """Integrate over the range of observations `y` and beyond. None if the tails are heavy."""
        truths, span = _truths(y), float(np.ptp(y)) or 1.0
        grid = truths[:, None] + 1e-5 * span * np.sinh(np.linspace(-17, 17, 700))
        step = np.diff(np.unique(y)).min(initial=span)
        if _is_of_counts(logpdf, y[:64], step, grid[::8], truths[::8, None]):
            grid = y.min() + step * np.rint((grid - y.min()) / step)
        log_density = logpdf(grid, truths[:, None])
        masses = special.softmax(log_density + np.log(np.gradient(grid, axis=1) + 1e-300), axis=1)
        means = (masses * grid).sum(axis=1)
        deviations = np.sqrt((masses * (grid - means[:, None]) ** 2).sum(axis=1))
        usable = (log_density.max(axis=1) > IMPOSSIBLE) & (deviations > 0)
        # A density that is held constant outside its range, as by max(x, 0), says nothing there.
        nudged = logpdf(grid[:, ::25], truths[:, None] - 1e-3 * span)
        usable &= (nudged != log_density[:, ::25]).any(axis=1)
        # Only where the mean rises can it be turned back into a true value.
        highest = np.maximum.accumulate(np.where(usable, means, -np.inf))
        usable &= means > np.r_[-np.inf, highest[:-1]] + 1e-4 * deviations
        if usable.sum() < 8:
            return None
        truths, means, deviations, grid, masses = (
            a[usable] for a in (truths, means, deviations, grid, masses)
        )
        # Half a count is as fine as a transform of counts can usefully be.
        gaps = np.where(np.diff(grid, axis=1) > 0, np.diff(grid, axis=1), np.inf).min(axis=1)
        stabiliser = Stabiliser(means[None], np.hypot(deviations, 0.6 * gaps)[None])
        evened = stabiliser.forward(grid[..., None])[0].astype(float)
        centres = (masses * evened).sum(axis=1)
        second, third, fourth = (
            (masses * (evened - centres[:, None]) ** k).sum(axis=1) for k in (2, 3, 4)
        )
        skew, kurtosis = np.median(third / second**1.5), np.median(fourth / second**2)
        if kurtosis > _HEAVY or not (np.diff(centres) > 0).all():
            return None
        is_peaked = bool(kurtosis > _PEAKED and abs(skew) < 0.1)
        return cls(
            truths, means, deviations, replace(stabiliser, inverse=(centres, truths)), is_peaked
        )

    def linearised(self, y: Array, pilot: Array) -> tuple[Array, Array]:
        """Restate observations as unbiased ones around a blurred copy, with their variance."""
        slopes = np.gradient(self.means, self.truths)
        slopes = np.maximum(slopes, 0.4 * np.median(slopes))
        near = np.clip(pilot, self.means[0], self.means[-1])
        x, slope, deviation = (
            np.interp(near, self.means, a) for a in (self.truths, slopes, self.deviations)
        )
        # A blur that shows nothing is no proof that there is no noise.
        least = 0.1 * np.median(self.deviations)
        return x + (y - near) / slope, np.square(np.maximum(deviation, least) / slope)


def _is_of_counts(logpdf: LogPdf, y: Array, step: float, grid: Array, truths: Array) -> bool:
    """Tell whether a law forbids the values between counts, or rounds them."""
    x = np.full(1, np.quantile(y, 0.75) + step)
    is_rounded = step == 1 and (logpdf(y + 0.25, x) == logpdf(y, x)).all()
    return bool(is_rounded or (logpdf(grid, truths) > IMPOSSIBLE).mean() < 0.02)


def _truths(y: Array) -> Array:
    """Spread true values over the data's range and well beyond it, and down to zero."""
    low, high = y.min(), y.max()
    span = (high - low) or 1.0
    inside = np.r_[np.quantile(y, np.linspace(0, 1, 24)), np.linspace(low, high, 24)]
    beyond = span * np.geomspace(0.05, 8, 6)
    below = np.median(y) * np.geomspace(0.004, 0.9, 16) if low >= 0 else low - beyond
    return np.unique(np.r_[below, low - beyond, inside, high + beyond])
