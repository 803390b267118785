"""Observations of a blurred scene, under any noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from mrfkit.core.blur import Blur, Psf
from mrfkit.core.component import Array
from mrfkit.core.filters import median_of_nine, smooth_fill
from mrfkit.core.image import Image
from mrfkit.core.state import State
from mrfkit.core.statistics import robust_spread
from mrfkit.likelihoods.approximations.kinds import Approximation, blurred
from mrfkit.likelihoods.approximations.stabiliser import FAR, Stabiliser
from mrfkit.likelihoods.blur.clipping import Clipped
from mrfkit.likelihoods.sensor.level import clipping

#: Noise takes the first idea of a black ground this far below zero, in deviations.
_DARK = 1.0
#: Data that do go below zero may go so many times further once they are sharp.
_DEEPER = 16
#: Totals are matched over windows of this side, in which few counts are still a fair sample.
_TOTALS = 25
#: A frequency is stopped if a blur passes less than this of its power. Such frequencies show the
#: noise if they are at least this share of all.
_STOPPED, _WIDE_ENOUGH = 1e-4, 0.1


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
        # Whatever the noise, values may be clipped. But few counts are zero by their nature.
        low, high = clipping(sample, even_black=True)
        stated = getattr(noise.likelihood, "limits", None) or (low, high)
        low, high = -np.inf if noise.keeps_totals else max(low, stated[0]), min(high, stated[1])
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
        # Where whole areas are cut off, the zero may have been moved, and the scene may go lower.
        is_cut = any(each.side < 0 and each.beyond.any() for each in self.clipped)
        return zero + _DEEPER * min(below, 0) - is_cut * float(np.ptp(self.pilot))

    def around(self, expected: Array) -> tuple[Array, Array]:
        """Restate the observations as Gaussian ones, near a blurred scene. Give their variance too.

        It is infinite where there is no data.
        """
        camera, given = self.camera, self.image.values
        y, variance = camera.noise.linear(given, self.plain(np.maximum(expected, self.floor)))
        y = self.scaled(y)
        variance = np.where(self.image.valid[..., None], variance / camera.unit**2, np.inf)
        variance = np.broadcast_to(variance, y.shape).astype(np.float32)
        for clipped in self.clipped:
            clipped.restate(y, variance, expected)
        return y, variance

    @cached_property
    def clipped(self) -> list[Clipped]:
        """The shadows and the highlights, if there are any."""
        values, valid = self.image.values, self.image.valid[..., None]
        return [
            Clipped.of(self.blur, self.scaled(np.array(limit)), side, at)
            for side, limit in zip((-1, 1), self.camera.limits, strict=True)
            if (at := (side * values >= side * limit) & valid).any()
        ]

    def glare(self, x: Array, doubt: float) -> Array | float:
        """Give the variance that clipped areas add, each in `doubt` by a share of the range."""
        return sum(each.glare(self.blur, x, np.ptp(self.pilot), doubt) for each in self.clipped)

    def excess(self) -> float:
        """Measure the noise at frequencies that the blur stops, relative to its model."""
        y, variance = self.around(self.pilot)
        stopped = (self.blur.power < _STOPPED).astype(np.float32)
        left = self.blur.filtered((y - self.pilot) / np.sqrt(variance), stopped, self.blur.shape)
        spread = robust_spread(left[self.image.valid])
        return spread / float(stopped.mean()) ** 0.5 if stopped.mean() > _WIDE_ENOUGH else 0.0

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
        values = self.plain(x[self.blur.frame])
        return State(np.maximum(values, self.camera.limits[0], out=values), scene=lambda: x)
