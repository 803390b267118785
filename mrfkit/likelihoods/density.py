"""The base of additive noise."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from scipy import special

from mrfkit.component import Array, check_positive
from mrfkit.compute import in_pieces
from mrfkit.image import Image, thin
from mrfkit.likelihoods.base import Additive, Likelihood
from mrfkit.likelihoods.fitting import fit_to_plain_blocks
from mrfkit.likelihoods.stabiliser import Stabiliser
from mrfkit.noise import noise_level, robust_spread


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

    allows_shading = True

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

    def check(self) -> None:
        for name, value in self.get_params(deep=False).items():
            if name in ("scale", "df"):
                check_positive(name, value)

    def logpdf(self, y: Array, x: Array) -> Array:
        return self.standard_logpdf((y - x) / self.width) - float(np.log(self.width))

    def guess(self, spread: float) -> dict[str, float]:
        # Parameters other than the scale have no units.
        return {name: spread if name == "scale" else 4.0 for name in self.unset()}

    def standard_grid(self) -> tuple[Array, Array]:
        """Discretise the standard density into points and their masses."""
        r, log_masses = self._log_masses(8001)
        return r, special.softmax(log_masses)

    def log_total(self) -> float:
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

    def fit_noise(self, image: Image) -> Self:
        is_shaped = self.guess(1.0).keys() <= {"scale"}
        shaped = self if is_shaped else fit_to_plain_blocks(self, image)
        if self.scale is not None:
            return shaped._responding(image)
        # Calibrate the measurement on simulated noise of this kind, at unit scale.
        r, mass = shaped.standard_grid()
        draws = np.random.default_rng(0).choice(r, (384, 384, 1), p=mass)
        unit = noise_level(Image(draws, np.ones((384, 384), bool), (1.0, 1.0)))
        # A noise-free image still needs a positive scale to divide by.
        level = max(noise_level(image), 1e-4 * robust_spread(thin(image.pixels(), 2**16))) or 1e-4
        return shaped.replace(scale=level / unit)._responding(image)

    def as_additive(self, y: Array, pilot: Any) -> Additive:
        return Additive(y, 0.0, self)

    def gaussianised(self, y: Array, x: Array) -> tuple[Array, Stabiliser]:
        def score(r: Array) -> Array:
            below, above = (
                self.finite_logpdf(r + k * self.width, np.zeros(1)) for k in (-0.05, 0.05)
            )
            return np.asarray(np.clip((below - above) / 0.1, -30, 30))

        # One step of Fisher scoring, which is as informative as the observation itself.
        r, mass = self.standard_grid()
        information = float(mass @ score(r * self.width) ** 2)
        residuals = (y - x).ravel()
        steps = in_pieces(
            lambda piece: score(residuals[piece]) * (self.width / information), y.size
        )
        return x + steps.reshape(y.shape), Stabiliser.even(x, self.width / information**0.5)
