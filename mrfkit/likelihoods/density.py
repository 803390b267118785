"""The base of additive noise."""

import math
from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np
from scipy import special

from mrfkit.core.component import Array
from mrfkit.core.contracts import closed_form_of
from mrfkit.core.image import Image, thin
from mrfkit.core.statistics import robust_spread
from mrfkit.likelihoods.base import Likelihood
from mrfkit.likelihoods.fitting import fit_to_plain_blocks
from mrfkit.likelihoods.sensor.level import noise_level

#: Marks a method that holds for one density only.
closed_form = closed_form_of("logpdf", "standard_logpdf")


class Density(Likelihood):
    """Additive noise, which also serves as the innovation of an `NSHP` prior.

    A subclass overrides `standard_logpdf`, which need not be normalised.

    Parameters
    ----------
    scale : float, optional
        In the image's units, as in `scipy.stats`. Estimated if unset.

    Examples
    --------
    >>> class Logistic(Density):
    ...     def standard_logpdf(self, r):
    ...         return -2 * np.logaddexp(r / 2, -r / 2)
    >>> round(Logistic().scale_for(np.pi / 3**0.5), 1)
    1.0
    """

    parameter_bounds: ClassVar = {"scale": (0, math.inf)}

    def __init__(self, scale: float | None = None) -> None:
        self.scale = scale

    @abstractmethod
    def standard_logpdf(self, r: Array) -> Array:
        """Return the log-density of r = (y − x) / scale."""

    @property
    def width(self) -> float:
        """The scale, which by now must be known."""
        if self.scale is None:
            raise ValueError(f"The scale of {self!r} is unset: give it, or fit an estimator.")
        return float(self.scale)

    @property
    def is_additive(self) -> bool:  # type: ignore[override]
        """True, unless a subclass has a `logpdf` of its own, which could be anything."""
        return type(self).logpdf is Density.logpdf

    def logpdf(self, y: Array, x: Array) -> Array:
        return self.standard_logpdf((y - x) / self.width) - float(np.log(self.width))

    def guess(self, spread: float) -> dict[str, float]:
        # Parameters other than the scale have no units.
        sizes = {name: spread if name == "scale" else 4.0 for name in self.unset()}
        return {name: self.bounds_of(name).usual(size) for name, size in sizes.items()}

    def curvature(self, r: Array) -> Array:
        """Fit a parabola about zero to −log f, tangent at each r. A cusp at zero is rounded off."""
        far, zero = np.copysign(np.maximum(np.abs(r), 0.01 * self.width), r), np.zeros(1)
        rise = self.finite_logpdf(0.995 * far, zero) - self.finite_logpdf(1.005 * far, zero)
        return np.asarray(np.clip(rise / (0.01 * far * far), 0, 1e4 / self.width**2))

    def standard_grid(self) -> tuple[Array, Array]:
        """Discretise the standard density into points and their masses."""
        r, log_masses = self._log_masses(8001)
        return r, special.softmax(log_masses)

    def log_total(self) -> float:
        """Give the log of the density's integral, since it may leave out its constant."""
        return float(special.logsumexp(self._log_masses(2001)[1]))

    def _log_masses(self, count: int) -> tuple[Array, Array]:
        r = 1e-3 * np.sinh(np.linspace(-22, 22, count))
        return r, self.replace(scale=1.0).finite_logpdf(r, np.zeros(1)) + np.log(np.gradient(r))

    def scale_for(self, deviation: float) -> float:
        """Find the scale at which residuals would have this standard deviation.

        Heavy tails have no variance, so the density is first cut at six deviations (Chang et al.
        2001, section II). For the Cauchy density the result is 0.2732 `deviation`.
        """
        r, mass = self.standard_grid()
        distance, mass = r[len(r) // 2 + 1 :], (mass + mass[::-1])[len(r) // 2 + 1 :]
        below = np.cumsum(mass) - mass / 2 + 1e-300
        spread = np.sqrt((np.cumsum(mass * distance**2) - mass * distance**2 / 2) / below)
        ratio = distance / np.maximum(spread, 1e-300)
        last = np.flatnonzero(ratio[:-1] < 6)[-1]
        return float(
            6 * deviation / np.interp(6, ratio[last : last + 2], distance[last : last + 2])
        )

    @closed_form_of("logpdf")
    def fit_noise(self, image: Image) -> Self:
        is_shaped = self.guess(1.0).keys() <= {"scale"}
        shaped = self if is_shaped else fit_to_plain_blocks(self, image)
        if self.scale is not None:
            return shaped
        # Calibrate the measurement on simulated noise of this kind, at unit scale.
        r, mass = shaped.standard_grid()
        draws = np.random.default_rng(0).choice(r, (384, 384, 1), p=mass)
        unit = noise_level(Image(draws, np.ones((384, 384), bool), (1.0, 1.0)))
        # A noise-free image still needs a positive scale to divide by.
        level = max(noise_level(image), 1e-4 * robust_spread(thin(image.pixels(), 2**16))) or 1e-4
        return shaped.replace(scale=level / unit)
