"""Going between the scales of an image of powers. Only the last two axes of space are binned."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from mrfkit.core.component import Array
from mrfkit.core.filters import Coarse
from mrfkit.core.image import Image


def block_of(shape: tuple[int, ...]) -> tuple[int, int]:
    """Give the height and width of the blocks that make the next scale."""
    height, width = (1, *shape)[-2:]
    return min(height, 2), min(width, 2)


def binned(image: Image, estimate: Array) -> Image:
    """Average blocks of an image, with an estimate in its holes."""
    values = np.where(image.valid[..., None], image.values, estimate)
    return replace(image, values=_halved(values), valid=_halved(image.valid[..., None])[..., 0] > 0)


def with_means_of(estimate: Array, coarse: Array, width: float, zero: Array | float) -> Array:
    """Scale what lies above `zero`, so that means over this width agree with the next scale's."""
    # Another image may go lower than the one in which that was found.
    zero = np.minimum(zero, coarse.min(axis=tuple(range(coarse.ndim - 1)))).astype(estimate.dtype)
    estimate, coarse = np.maximum(estimate - zero, 0), coarse - zero
    axes = range(estimate.ndim - 1)[-2:]
    wanted, found = (
        ndimage.gaussian_filter(a.astype(float), width, axes=axes)
        for a in (coarse, _halved(estimate))
    )
    # Where the estimate is zero there is nothing to scale, so a trace is added to both.
    trace = 1e-6 * wanted
    gains = np.divide(wanted, found + trace, out=np.ones_like(found), where=found + trace > 0)
    sizes = tuple(2.0 if axis in axes else 1.0 for axis in range(estimate.ndim - 1))
    gain, added = (
        Coarse(a.astype(estimate.dtype), sizes).over((0,) * len(sizes), estimate.shape[:-1])
        for a in (gains, gains * trace)
    )
    return np.asarray(estimate * gain + (added + zero))


def _halved(values: Array) -> Array:
    values = values.astype(np.result_type(values, np.float32), copy=False)
    for axis in range(values.ndim - 1)[-2:]:
        # An odd row at the end is left out, since its mean would be noisier than the others.
        first = np.arange(0, max(values.shape[axis] - 1, 1), 2)
        values = (values.take(first, axis) + values.take(first + 1, axis, mode="clip")) / 2
    return values
