"""The approximations, from the closest to the most general, and which one a likelihood gets."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import ndimage

from mrfkit.core.component import Array
from mrfkit.core.contracts import offers
from mrfkit.core.filters import median_of_nine, smooth_fill
from mrfkit.core.image import Image
from mrfkit.core.problem import Additive, Observation
from mrfkit.likelihoods.approximations import scoring
from mrfkit.likelihoods.approximations.response import Response
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser
from mrfkit.likelihoods.base import Likelihood
from mrfkit.likelihoods.density import Density
from mrfkit.likelihoods.forms import Approximable, GaussianNoise, Restricted


class Gaussianised(NamedTuple):
    """Observations with Gaussian noise, what evens that out, and an estimate without holes."""

    values: Array
    stabiliser: Stabiliser
    estimate: Array


@dataclass(frozen=True)
class Approximation:
    """What solvers of grey levels make of a likelihood of which only `logpdf` is known.

    Under light tails, its mean and variance at each true value will do: the `response`. Otherwise
    observations are restated around an estimate, by Fisher scoring.
    """

    likelihood: Any
    response: Response | None = None
    #: How far around a pixel `cleaned` looks, beyond what any prior does.
    halo: int = 0
    #: Whether the noise is Gaussian as it is.
    is_exact: ClassVar[bool] = False
    #: For each round of `around`, whether a rough result will do.
    rounds: ClassVar[tuple[bool, ...]] = (True, True, False, False)

    @property
    def gains_from_scoring(self) -> bool:
        """Whether rounds of `around` do better than `gaussian` alone."""
        return not self.is_exact and (self.response is None or self.response.is_peaked)

    @property
    def stays_in_range(self) -> bool:
        """Whether a result is to be kept between the least and the greatest observation."""
        return self.gains_from_scoring

    @property
    def keeps_totals(self) -> bool:
        """Whether a result is to be scaled to the observations' means, which are the true ones."""
        return False

    @property
    def zero(self) -> Array | float:
        """The value, in each channel, above which it is scaled."""
        return 0.0

    def cleaned(self, image: Image) -> Image:
        """Take out of an image whatever noise is best removed before any prior is applied."""
        return image

    def coarser(self, block: tuple[int, int]) -> Self | None:
        """Give the approximation for the means of such blocks, if those are worth restoring too."""
        return None

    def additive(self, image: Image) -> Additive:
        """Restate the observations as the true image plus noise."""
        return Additive(*self.linear(image.values, blurred(image)))

    def linear(self, y: Array, pilot: Array) -> tuple[Array, Array | float]:
        """Restate observations as the truth plus Gaussian noise near a pilot. Give its variance."""
        if self.is_exact:
            return y, self.likelihood.noise_variance(lambda: pilot)
        if self.response is None:
            return scoring.scored(self.likelihood, y, pilot)
        return self.response.linearised(y, pilot)

    def gaussian(self, image: Image) -> Gaussianised:
        """Restate the observations with Gaussian noise, given no estimate."""
        if self.response is not None:
            return Gaussianised(image.values, self.response.stabiliser, smooth_fill(image))
        return self.around(image.values, median_of_nine(median_of_nine(smooth_fill(image))))

    def around(self, y: Array, estimate: Array) -> Gaussianised:
        """Restate the observations with Gaussian noise, around an estimate."""
        return Gaussianised(*scoring.gaussianised(self.likelihood, y, estimate), estimate)


class _OfDensity(Approximation):
    def additive(self, image: Image) -> Additive:
        return Additive(image.values, 0.0, self.likelihood)

    def linear(self, y: Array, pilot: Array) -> tuple[Array, Array | float]:
        if not self.gains_from_scoring:
            return super().linear(y, pilot)
        # A far value counts for less, but still pulls: it may be the pilot that is wrong.
        density, width = self.likelihood, np.array([self.likelihood.width])
        usual = self.around(np.zeros((1, 1)), np.zeros((1, 1))).stabiliser.deviations[0, 0] ** 2
        trust = density.curvature(np.maximum(np.abs(y - pilot), width)) / density.curvature(width)
        return y, usual / np.clip(trust, 1e-12, 1)

    def around(self, y: Array, estimate: Array) -> Gaussianised:
        return Gaussianised(*scoring.gaussianised_additive(self.likelihood, y, estimate), estimate)


class _Exact(Approximation):
    is_exact = True

    def additive(self, image: Image) -> Additive:
        return Additive(image.values, self.likelihood.noise_variance(lambda: blurred(image)))

    def gaussian(self, image: Image) -> Gaussianised:
        stabiliser = self.likelihood.stabiliser(image.values)
        return Gaussianised(image.values, stabiliser, smooth_fill(image))


def approximate(likelihood: Likelihood, sample: Image) -> Approximation:
    """Give the approximation of a fitted likelihood, for values like those in a sample."""
    if offers(likelihood, Approximable):
        own: Approximation = likelihood.approximation(sample)
        return own
    if offers(likelihood, GaussianNoise):
        return _Exact(likelihood)
    some = sample.some_pixels(2**12).ravel().astype(float)
    some = some[some <= some.min() + 1e3 * (np.quantile(some, 0.99) - some.min() + 1e-300)]
    is_density = isinstance(likelihood, Density) and likelihood.is_additive
    kind = _OfDensity if is_density else Approximation
    return kind(likelihood, Response.of(likelihood.finite_logpdf, some))


def observe(image: Image, approximation: Approximation, **options: Any) -> Observation:
    """Pose the problem of an image, unless its likelihood cannot have made it."""
    if offers(approximation.likelihood, Restricted):
        approximation.likelihood.check_values(image.values)
    return Observation(approximation.cleaned(image), approximation, **options)


def blurred(image: Image) -> Array:
    """Give a first idea of the true image, at which to look up the noise's variance."""
    filled = smooth_fill(image)
    return np.asarray(ndimage.gaussian_filter(filled, 1.5, axes=range(filled.ndim - 1)))
