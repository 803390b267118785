"""Observations of a blurred scene, under any noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage, special

from mrfkit.core.blur import Blur, Psf
from mrfkit.core.component import Array
from mrfkit.core.filters import median_of_nine, smooth_fill
from mrfkit.core.image import Image
from mrfkit.core.state import State
from mrfkit.likelihoods.approximations.kinds import Approximation, blurred
from mrfkit.likelihoods.approximations.stabiliser import FAR, Stabiliser
from mrfkit.likelihoods.sensor.level import clipping

#: Noise takes the first idea of a black ground this far below zero, in deviations.
_DARK = 1.0
#: Data that do go below zero may go so many times further once they are sharp.
_DEEPER = 16
#: Totals are matched over windows of this side, in which few counts are still a fair sample.
_TOTALS = 25
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Camera:
    """What takes a scene to an image: a blur, then noise, then clipping.

    Attributes
    ----------
    zero, unit : float
        A typical value and the noise's deviation there. Scenes are measured from the one in the
        other, so that float32 holds them in any units.
    limits : tuple of float
        Where observations are clipped.
    """

    psf: Psf
    noise: Approximation
    zero: float
    unit: float
    limits: tuple[float, float]

    @classmethod
    def of(cls, psf: Psf, noise: Approximation, sample: Image) -> Camera:
        """Describe the camera of a sample, whose noise has been fitted."""
        some = sample.some_pixels(2**12).astype(float)
        # Most of a sparse image is black, where counts have no noise.
        typical = np.maximum(np.median(some, axis=0), some.mean(axis=0))
        flat = np.broadcast_to(typical, some.shape)
        variance = noise.linear(flat if noise.likelihood.is_additive else some, flat)[1]
        # Whatever the noise, highlights may be clipped.
        low, high = getattr(noise.likelihood, "limits", None) or (-np.inf, clipping(sample)[1])
        low = -np.inf if noise.keeps_totals else low
        return cls(
            psf, noise, float(typical.mean()), float(np.median(variance)) ** 0.5, (low, high)
        )


@dataclass(frozen=True)
class Blurred:
    """The likelihood of a scene, given its image. Values are `scaled`, unless they are `plain`."""

    image: Image
    camera: Camera

    @cached_property
    def blur(self) -> Blur:
        return Blur(self.camera.psf, self.image.shape)

    def scaled(self, values: Array) -> Array:
        """Convert from the image's units."""
        with np.errstate(over="ignore"):
            scaled = (values - self.camera.zero) / self.camera.unit
        return np.asarray(scaled.clip(-FAR, FAR), np.float32)

    def plain(self, values: Array) -> Array:
        """Convert to the image's units."""
        kind = self.image.values.dtype.type
        return np.asarray(values * kind(self.camera.unit) + kind(self.camera.zero))

    def seen(self, frame: Array) -> Array:
        """Blur plain values, of which only those in the frame are known."""
        return self.plain(self.blur(self.blur.extended(self.scaled(frame))))

    def deviations(self, noise: Stabiliser, x: Array) -> Array:
        """Give the deviation that noise would have at these true values."""
        return np.asarray(noise.deviations_at(self.plain(x)) / self.camera.unit, np.float32)

    @cached_property
    def pilot(self) -> Array:
        """The observations, smoothed and without holes."""
        image, noise = self.image, self.camera.noise
        if noise.gains_from_scoring and not noise.keeps_totals:  # The tails are heavy.
            image = replace(image, values=median_of_nine(median_of_nine(smooth_fill(image))))
        return self.scaled(blurred(image))

    def start(self) -> Array:
        """Give a smooth scene without holes, to start from."""
        return self.blur.extended(np.maximum(self.pilot, self.floor))

    @cached_property
    def floor(self) -> float:
        """The least that the scene can be. Light is not negative, unless the data clearly are."""
        zero = -self.camera.zero / self.camera.unit
        if self.camera.noise.likelihood.least == 0:
            return zero
        below = float(np.quantile(self.pilot, 1e-3)) - zero + _DARK
        return zero + _DEEPER * min(below, 0)

    def around(self, expected: Array) -> tuple[Array, Array]:
        """Restate the observations as Gaussian ones, near a blurred scene. Give their variance too.

        It is infinite where there is no data.
        """
        camera, given = self.camera, self.image.values
        y, variance = camera.noise.linear(given, self.plain(np.maximum(expected, self.floor)))
        y = self.scaled(y)
        variance = np.where(self.image.valid[..., None], variance / camera.unit**2, np.inf)
        variance = np.broadcast_to(variance, y.shape).astype(np.float32)
        for side, limit in zip((-1, 1), camera.limits, strict=True):
            if (at := side * given >= side * limit).any():
                at &= self.image.valid[..., None]
                y[at], variance[at] = _beyond(y[at], variance[at], expected[at], side)
        return y, variance

    @cached_property
    def _highlights(self) -> Array | None:
        """The pixels of the scene whose light falls nearly all on clipped ones, if any are."""
        is_clipped = (self.image.values >= self.camera.limits[1]) & self.image.valid[..., None]
        if not is_clipped.any():
            return None
        return self.blur.adjoint(is_clipped.astype(np.float32)) > _NEARLY_ALL

    def glare(self, x: Array, doubt: float) -> Array | float:
        """Give the variance that clipped highlights add, each in `doubt` by a share of the range.

        The pixels beside one get their light from it, and would otherwise ring to explain that.
        """
        if self._highlights is None:
            return 0.0
        top = self.scaled(np.array(self.camera.limits[1]))
        error = np.float32(doubt * (top - self.pilot.min())) * self._highlights
        return np.square(self.blur(error + np.maximum(x - top, 0) / 2))

    def with_highlights(self, x: Array) -> Array:
        """Raise to the limit whatever is clipped, of which the data say no more."""
        if self._highlights is None:
            return x
        top = self.scaled(np.array(self.camera.limits[1]))
        return np.where(self._highlights, np.maximum(x, top), x)

    def with_totals(self, x: Array) -> Array:
        """Scale a scene of counts or powers, so that its image has the data's local means."""
        if not self.camera.noise.keeps_totals:
            return x
        y, variance = self.around(expected := self.blur(x))
        is_known, space = np.isfinite(variance), range(x.ndim - 1)

        def mean(frame: Array) -> Array:
            return np.asarray(ndimage.uniform_filter(frame, _TOTALS, axes=space))

        wanted, found = (mean(is_known * np.maximum(a - self.floor, 0)) for a in (y, expected))
        # Where there is no light to scale, rounding must not decide.
        trace = 1e-3 * wanted.mean() + 1e-20
        # A step of Richardson–Lucy on the local means keeps the total.
        gains = 1 + self.blur.adjoint(mean((wanted + trace) / (found + trace) - 1))
        return np.asarray(self.floor + (x - self.floor) * np.maximum(gains, 0))

    def state(self, x: Array) -> State:
        """Give the part of a scene that is in the frame."""
        return State(self.plain(x[self.blur.frame]), scene=lambda: x)


def _beyond(limit: Array, variance: Array, expected: Array, side: int) -> tuple[Array, Array]:
    """Fit a parabola to the log-probability that noise takes an expected value past a limit."""
    deviation = np.sqrt(variance)
    lead = np.clip(side * (expected - limit) / deviation, -30, 5).astype(float)
    slope = np.exp(-(lead**2) / 2 - special.log_ndtr(lead)) / np.sqrt(2 * np.pi)
    start = np.where(lead > -30, expected, limit - 30 * side * deviation)
    return start + side * deviation / (slope + lead), variance / (slope * (slope + lead))
