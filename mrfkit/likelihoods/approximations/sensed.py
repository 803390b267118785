"""The noise of a `Sensor`, which is Gaussian once stripes and impulses are taken out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.filters import smooth_fill
from mrfkit.core.image import Image
from mrfkit.core.problem import Additive
from mrfkit.likelihoods.approximations.kinds import Approximation, Gaussianised, blurred
from mrfkit.likelihoods.approximations.pooled import ENOUGH, of_block_means
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser


@dataclass(frozen=True, kw_only=True)
class Sensed(Approximation):
    """The approximation of a `Sensor`, at one scale."""

    noise: Stabiliser
    #: The variance at this scale, relative to that of single pixels.
    share: float = 1.0
    is_exact = stays_in_range = True

    @property
    def _is_faint(self) -> bool:
        """Whether a typical pixel has so few counts or looks that its noise is not Gaussian."""
        sensor = self.likelihood
        gain, enough = np.asarray(sensor.gain), ENOUGH * self.share**0.5 * sensor.scale
        is_uneven = (gain != 0) | (np.asarray(sensor.curvature) != 0)
        # The signal starts where the variance would, or at the least value if that is no limit.
        is_low = (sensor.means_ - self.zero < enough * sensor.relative_) & np.isinf(
            sensor.limits[0]
        )
        return bool(((sensor.relative_ < enough * gain) | (is_uneven & is_low)).any())

    @property
    def keeps_totals(self) -> bool:
        return self.share < 1 or self._is_faint

    @property
    def zero(self) -> Array:
        return np.asarray(self.noise.knots[:, 0])

    def coarser(self, block: tuple[int, int]) -> Self | None:
        if not self._is_faint:
            return None
        sensor, noise = self.likelihood, self.noise
        assert noise.components is not None
        share, lags = of_block_means(noise.correlation, block)
        each = [of_block_means(own, block)[1] for own in noise.components.correlations]
        share *= self.share
        # Anscombe's offset is a share of one count, whose value falls as the variance does.
        offset = 3 / 8 * (sensor.count_ / sensor.scale) ** 2
        averaged = sensor.replace(least_=np.maximum(share * offset, sensor.least_ - offset))
        noise = replace(
            noise,
            deviations=np.sqrt(share) * averaged.deviations(noise.knots.T).T,
            correlation=lags,
            components=noise.components._replace(correlations=each),
            limits=(-np.inf, np.inf),
        )
        return replace(self, noise=noise, share=share)

    def cleaned(self, image: Image) -> Image:
        cleaned: Image = self.likelihood.cleaned(image) if self.share == 1 else image
        return cleaned

    def additive(self, image: Image) -> Additive:
        return Additive(image.values, self.likelihood.noise_variance(lambda: blurred(image)))

    def gaussian(self, image: Image) -> Gaussianised:
        # Faint values pile up at zero by their nature, and not because they were clipped.
        limits = (-np.inf, self.noise.limits[1]) if self._is_faint else self.noise.limits
        return Gaussianised(image.values, replace(self.noise, limits=limits), smooth_fill(image))
