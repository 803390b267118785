"""Noise on a power, whose mean over a block of pixels is noise of the same law, but weaker.

Such noise is far from Gaussian where it is strong. So a solver also restores the image at coarser
scales, where it is not, and takes the low frequencies from those.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import signal, special, stats

from mrfkit.core.component import Array
from mrfkit.core.filters import median_of_nine, smooth_fill
from mrfkit.core.image import Image
from mrfkit.core.problem import Additive
from mrfkit.likelihoods.approximations.kinds import Approximation, Gaussianised, blurred
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser

#: At this ratio of a typical mean to its deviation, coarser scales have nothing more to add.
ENOUGH = 4
#: Other tiles and images may go beyond a sample's range, by up to this factor.
BEYOND = 1e6
#: The ratio between a stabiliser's knots. A line between two is within 0.1% of a logarithm.
_RATIO = 1.07


@dataclass(frozen=True, kw_only=True)
class Pooled(Approximation, ABC):
    """The approximation of a power, at one scale."""

    #: The mean of a sample, and a value well above any in it.
    mean: float
    top: float
    correlation: Array = field(default_factory=lambda: np.ones((1, 1)))

    @property
    def keeps_totals(self) -> bool:
        return True

    @property
    def repetition(self) -> float:
        """How many pixels it takes to tell as much as one independent pixel does."""
        return float(self.correlation.sum())

    @abstractmethod
    def variance(self, x: Array) -> Array:
        """Give the noise's variance at these true values."""

    @property
    @abstractmethod
    def stabiliser(self) -> Stabiliser: ...

    @abstractmethod
    def binned(self, block: tuple[int, int]) -> Self:
        """Give the approximation for the means of blocks of this height and width."""

    def coarser(self, block: tuple[int, int]) -> Self | None:
        is_noisy = ENOUGH**2 * self.variance(np.asarray(self.mean)) > self.mean**2
        return self.binned(block) if is_noisy else None

    def additive(self, image: Image) -> Additive:
        # A blur that shows nothing is no proof that there is no noise.
        pilot = np.maximum(blurred(image), 0.1 * self.mean)
        return Additive(image.values, self.variance(pilot.astype(float)))

    def linear(self, y: Array, pilot: Array) -> tuple[Array, Array]:
        return y, self.stabiliser.deviations_at(pilot) ** 2

    def gaussian(self, image: Image) -> Gaussianised:
        return Gaussianised(image.values, self.stabiliser, smooth_fill(image))


@dataclass(frozen=True, kw_only=True)
class Counts(Pooled):
    """Poisson noise, through Anscombe's transform and the exact inverse of its mean."""

    #: The value of one count.
    gain: float
    gains_from_scoring = False

    def variance(self, x: Array) -> Array:
        return self.gain * x

    def binned(self, block: tuple[int, int]) -> Self:
        return replace(self, gain=self.gain / (block[0] * block[1]))

    @cached_property
    def stabiliser(self) -> Stabiliser:
        counts = np.r_[np.arange(16), _geometric(16, max(self.top / self.gain, 1e6))]
        noise = Stabiliser(self.gain * counts[None], self.gain * np.sqrt(counts + 3 / 8)[None])
        low, high, outcomes = np.r_[0, _geometric(1e-3, 90)], counts[counts > 100], np.arange(200)
        means = np.r_[
            stats.poisson.pmf(outcomes, low[:, None]) @ noise.at(self.gain * outcomes),
            # The mean of √(y + 3/8) tends to √(x + 1/8).
            noise.at(self.gain * (high - 1 / 4)),
        ]
        return replace(noise, inverse=(means, self.gain * np.r_[low, high]))


@dataclass(frozen=True, kw_only=True)
class Looks(Pooled):
    """Gamma noise, through the logarithm. A second round makes it exactly Gaussian."""

    looks: float
    #: What zero counts as, since it has no logarithm.
    floor: float
    rounds = (True, False)
    gains_from_scoring = True

    def variance(self, x: Array) -> Array:
        return np.asarray(x**2 / self.looks)

    def binned(self, block: tuple[int, int]) -> Self:
        share, correlation = of_block_means(self.correlation, block)
        return replace(self, looks=self.looks / share, correlation=correlation)

    def _logarithm(self, deviation: float, mean: float) -> Stabiliser:
        """Give the transform for noise of this deviation and mean in the logarithm."""
        # A denoiser takes what is left of the skew for detail, unless it is told of a little more
        # noise. A tenth more is best for one look, in simulations on the Kodak pictures.
        deviation *= 1 + 0.1 / max(self.looks, 1)
        knots = _geometric(self.floor / BEYOND, self.top)
        noise = Stabiliser(knots[None], deviation * knots[None], self.correlation)
        return replace(noise, inverse=(noise.at(knots) + mean / deviation, knots))

    @cached_property
    def stabiliser(self) -> Stabiliser:
        deviation = np.sqrt(special.polygamma(1, self.looks))
        return self._logarithm(deviation, special.digamma(self.looks) - np.log(self.looks))

    def _positive(self, y: Array) -> Array:
        return np.where(y > 0, y, self.floor)

    def gaussian(self, image: Image) -> Gaussianised:
        return super().gaussian(replace(image, values=self._positive(image.values)))

    def around(self, y: Array, estimate: Array) -> Gaussianised:
        """Replace each ratio to the estimate by its normal score, which tells more than its log."""
        scores = np.linspace(-6, 6, 241)
        ratios = stats.gamma.ppf(special.ndtr(scores), self.looks, scale=1 / self.looks)
        # How fast the mean score rises with the logarithm of the truth.
        slope = special.softmax(-(scores**2) / 2) @ (scores * self.looks * (ratios - 1))
        # The logarithm's long tail leaves lone dark pixels in a first estimate.
        estimate = self._positive(np.maximum(estimate, median_of_nine(estimate)))
        log_ratio = np.log(self._positive(y) / estimate)
        # Where the estimate is far off, a pixel must not be carried far past its own value.
        logs, margin = np.log(ratios + 1e-300), 1.5 / np.sqrt(self.looks)
        added = np.minimum(scores / slope - logs, np.maximum(-logs, 0) + margin)
        extra = np.interp(log_ratio, logs, added)
        values = (estimate * np.exp(log_ratio + extra)).astype(y.dtype)
        return Gaussianised(values, self._logarithm(1 / slope, 0), estimate)


def of_block_means(correlation: Array, block: tuple[int, int]) -> tuple[float, Array]:
    """Give the share of a noise's variance that the means of blocks keep, and their correlation."""
    box = np.ones(block)
    covariance = signal.convolve2d(correlation, signal.convolve2d(box, box)) / box.size**2
    centre = np.array(covariance.shape) // 2
    covariance = covariance[centre[0] % block[0] :: block[0], centre[1] % block[1] :: block[1]]
    share = float(covariance.flat[covariance.size // 2])
    return share, covariance / share


def _geometric(low: float, high: float) -> Array:
    return np.geomspace(low, high, int(np.log(high / low) / np.log(_RATIO)) + 2)
