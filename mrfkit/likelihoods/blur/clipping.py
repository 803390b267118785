"""Clipped highlights and shadows, which a blur cannot have made as they look."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, special

from mrfkit.core.blur import Blur
from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.likelihoods.sensor.level import clipping

#: A pixel of the scene is beyond a limit if this share of its light is clipped.
_NEARLY_ALL = 0.9
#: It may be beyond it by so many times the range of the image.
_BLINDING = np.float32(3)


def unclipped(image: Image) -> Image:
    """Mask clipped areas, whose lack of noise would make all the noise seem weaker."""
    low, high = clipping(image, even_black=True)
    is_clipped = ((image.values <= low) | (image.values >= high)).any(axis=-1)
    # Lone zeros are just low counts.
    areas = ndimage.minimum_filter(is_clipped, 3, axes=range(is_clipped.ndim)[-2:])
    valid = image.valid & ~ndimage.maximum_filter(areas, 5, axes=range(areas.ndim)[-2:])
    return replace(image, valid=valid) if valid.sum() > image.valid.sum() / 4 else image


@dataclass(frozen=True)
class Clipped:
    """The pixels of a frame that are `at` a limit, on its lower or upper `side`, −1 or 1.

    Attributes
    ----------
    beyond : ndarray of bool
        The pixels of the scene that must be beyond the limit.
    """

    limit: Array
    side: int
    at: Array
    beyond: Array

    @classmethod
    def of(cls, blur: Blur, limit: Array, side: int, at: Array) -> Clipped:
        return cls(limit, side, at, blur.adjoint(at.astype(np.float32)) > _NEARLY_ALL)

    def restate(self, y: Array, variance: Array, expected: Array) -> None:
        """Fit a parabola to the log-probability that noise takes a value past the limit."""
        deviation, side = np.sqrt(variance[self.at]), self.side
        lead = np.clip(side * (expected[self.at] - self.limit) / deviation, -30, 5).astype(float)
        slope = np.exp(-(lead**2) / 2 - special.log_ndtr(lead)) / np.sqrt(2 * np.pi)
        y[self.at] = self.limit + side * deviation * (lead + 1 / (slope + lead))
        variance[self.at] /= slope * (slope + lead)

    def glare(self, blur: Blur, x: Array, span: float, doubt: float) -> Array:
        """Give the variance that is added by what lies beyond, in `doubt` by a share of a span.

        The pixels beside it get their light from it, and would otherwise ring to explain that.
        """
        excess = blur(np.maximum(self.side * (x - self.limit), 0))
        # However far beyond it is, the clipped pixels that it reaches cannot deny that.
        doubts = np.where(self.at, _BLINDING, np.float32(doubt)) * np.float32(span)
        return np.asarray(np.square(doubts * blur(self.beyond.astype(np.float32)) + excess / 2))

    def hold(self, x: Array) -> None:
        """Bring back to the limit whatever must be beyond it."""
        x[self.beyond & (self.side * x < self.side * self.limit)] = self.limit
