"""Small filters, and ways to fill holes."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from mrfkit.core.component import Array
from mrfkit.core.image import Image

_CELL = 8


def nearest_valid(valid: Array) -> tuple[Array, ...]:
    """Index, for each pixel, the nearest valid one."""
    index = ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True)
    return tuple(index)


def smooth_fill(image: Image) -> Array:
    """Return the values, with holes filled by ever wider averages of what surrounds them."""
    if image.valid.all() or not image.valid.any():
        return image.values
    weight, space = image.valid[..., None].astype(image.values.dtype), range(image.valid.ndim)
    centre = image.values[np.unravel_index(image.valid.argmax(), image.shape)]
    total, support = (
        ndimage.gaussian_filter(a, 0.8, axes=space)
        for a in ((image.values - centre) * weight, weight)
    )
    half = (slice(None, None, 2),) * len(space)
    means = total / np.maximum(support, 1e-6)
    coarse = smooth_fill(Image(means[half], support[half][..., 0] > 1e-6, image.spacing))
    wide = ndimage.uniform_filter(
        coarse[np.ix_(*(np.arange(n) // 2 for n in image.shape))], 3, axes=space
    )
    return np.where(
        image.valid[..., None], image.values, centre + (total + 0.01 * wide) / (support + 0.01)
    )


def median_of_nine(values: Array) -> Array:
    """Take each 3×3 median in the planes of (..., n_channels), far faster than ndimage does."""

    def middle(a: Array, b: Array, c: Array) -> Array:
        return np.asarray(np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)))

    def threes(array: Array, axis: int) -> Array:
        return np.moveaxis(sliding_window_view(array, 3, axis), -1, 0)

    planes = values.reshape(-1, *(1, *values.shape)[-3:])
    a, b, c = threes(np.pad(planes, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge"), 1)
    # With each column sorted, the median is the middle of three candidates.
    low = reduce(np.maximum, threes(reduce(np.minimum, (a, b, c)), 2))
    high = reduce(np.minimum, threes(reduce(np.maximum, (a, b, c)), 2))
    return middle(low, middle(*threes(middle(a, b, c), 2)), high).reshape(values.shape)


def block_sums(array: Array, side: int) -> Array:
    """Add up blocks of `side` pixels along every axis. The last blocks may be smaller."""
    for axis, n in enumerate(array.shape):
        array = np.add.reduceat(
            array, np.arange(0, n, side), axis, np.result_type(array, np.float32)
        )
    return array


@dataclass(frozen=True)
class Coarse:
    """A smooth field over an image, known on cells that are `sizes` pixels across."""

    cells: Array
    sizes: tuple[float, ...]

    @classmethod
    def of(cls, overview: Image, shape: tuple[int, ...]) -> Coarse:
        """Average an overview of an image of this shape, and fill its holes."""
        counts, planes = block_sums(overview.valid, _CELL), np.moveaxis(overview.values, -1, 0)
        sums = np.stack([block_sums(plane * overview.valid, _CELL) for plane in planes], axis=-1)
        means = Image(sums / np.maximum(counts, 1)[..., None], counts > 0, overview.spacing)
        return cls(smooth_fill(means), tuple(_CELL * np.divide(shape, overview.shape)))

    def over(self, origin: tuple[int, ...], shape: tuple[int, ...]) -> Array:
        """Interpolate linearly over a window."""
        cells = self.cells
        for axis, (start, n, size) in enumerate(zip(origin, shape, self.sizes, strict=True)):
            position = np.clip((start + np.arange(n) + 0.5) / size - 0.5, 0, cells.shape[axis] - 1)
            low = position.astype(int)
            left, right = cells.take(low, axis), cells.take(low + 1, axis, mode="clip")
            share = (position - low).astype(cells.dtype).reshape(-1, *[1] * (cells.ndim - axis - 1))
            cells = left + share * (right - left)
        return cells
