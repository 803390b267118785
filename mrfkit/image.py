"""The one form of an image that everything between the containers works on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from mrfkit.component import Array

Window = tuple[slice, ...]
_GAP, _CELL = 4, 8


@dataclass(frozen=True)
class Image:
    """Values on a lattice of one to three dimensions.

    Attributes
    ----------
    values : ndarray of shape (*shape, n_channels)
        Finite floats in the user's units. They may be the user's own memory: never write to them.
    valid : ndarray of bool, of shape `shape`
        False where there is no data. The values there mean nothing.
    spacing : tuple of float
        The size of a pixel along each axis.
    extras : dict of ndarray
        Floats of shape (*shape, n) that go with the image, by name, with NaN for no data.
    origin : tuple of int
        Where its first pixel lies, if it is a window of a larger image.
    """

    values: Array
    valid: Array
    spacing: tuple[float, ...]
    extras: dict[str, Array] = field(default_factory=dict)
    origin: tuple[int, ...] = ()

    @classmethod
    def of(cls, values: Array, spacing: tuple[float, ...], *rest: Any) -> "Image":
        """Take floats in which NaN is no data."""
        missing = np.isnan(values)
        if not missing.any():
            return cls(values, np.ones(values.shape[:-1], bool), spacing, *rest)
        valid = np.asarray(~missing.any(axis=-1))
        # An ordinary pixel stands in for the missing ones, so that any likelihood can take them.
        ordinary = np.nan_to_num(values[np.unravel_index(valid.argmax(), valid.shape)])
        return cls(np.where(valid[..., None], values, ordinary), valid, spacing, *rest)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.valid.shape

    @property
    def n_channels(self) -> int:
        return int(self.values.shape[-1])

    def with_nan(self) -> Array:
        """Give the values, with NaN for no data."""
        return np.where(self.valid[..., None], self.values, np.nan)

    def pixels(self) -> Array:
        """List the valid pixels, as an array of shape (n, n_channels)."""
        flat = self.values.reshape(-1, self.n_channels)
        return flat if self.valid.all() else np.compress(self.valid.ravel(), flat, axis=0)

    def some_pixels(self, limit: int) -> Array:
        """List up to `limit` valid pixels from all over, without a copy of the rest."""
        valid, flat = self.valid.reshape(-1), self.values.reshape(-1, self.n_channels)
        return thin(flat, limit) if valid.all() else flat[thin(np.flatnonzero(valid), limit)]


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
    def of(cls, overview: Image, shape: tuple[int, ...]) -> "Coarse":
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


@dataclass(frozen=True)
class Tiling:
    """Windows that cover an image, each between two of the `edges` along each axis."""

    edges: list[list[int]]

    @classmethod
    def of(cls, shape: tuple[int, ...], size: int) -> "Tiling":
        """Cut windows of at most about `size` pixels, as nearly cubes as the shape allows."""
        counts, room = [1] * len(shape), float(size)
        for done, axis in enumerate(np.argsort(shape, kind="stable")):
            side = max(round(room ** (1 / (len(shape) - done))), 1)
            counts[axis] = math.ceil(shape[axis] / side) if size < math.prod(shape) else 1
            room /= min(side, shape[axis])
        return cls([[n * i // k for i in range(k + 1)] for n, k in zip(shape, counts, strict=True)])

    def __len__(self) -> int:
        return math.prod(len(edge) - 1 for edge in self.edges)

    def __getitem__(self, number: int) -> Window:
        place = np.unravel_index(range(len(self))[number], [len(edge) - 1 for edge in self.edges])
        return tuple(slice(edge[i], edge[i + 1]) for edge, i in zip(self.edges, place, strict=True))


def thin(rows: Array, limit: int) -> Array:
    """Keep at most `limit` rows, always the same, with no period that a texture could share."""
    if len(rows) <= limit:
        return rows
    bounds = np.arange(limit + 1) * len(rows) // limit
    return rows[np.random.default_rng(0).integers(bounds[:-1], bounds[1:])]


@dataclass(frozen=True)
class Sample:
    """Windows of a collection that hold a bounded number of pixels.

    `mosaic` lays them end to end with gaps of no data between. Those have no influence on their
    neighbours, so whatever learns from one image can learn from a collection.
    """

    windows: list[tuple[int, Window]]

    @classmethod
    def of(
        cls,
        images: Sequence[Image],
        budget: int,
        side: int,
        rare: bool = False,
        varied: bool = False,
    ) -> "Sample":
        """Take whole images if they fit the budget, or else tiles of about `side` pixels across.

        With `rare`, look through all tiles for values that the chosen ones lack. With `varied`,
        pass over flat ones, such as a masked background.
        """
        widest = np.max([image.shape for image in images], axis=0)[:-1].prod()
        if sum(image.shape[-1] for image in images) * widest <= budget:
            return cls.whole(images)
        tilings = [Tiling.of(image.shape, side**2) for image in images]
        places = [(i, number) for i, tiling in enumerate(tilings) for number in range(len(tiling))]
        tiles = [(i, tilings[i][number]) for i, number in thin(np.array(places), 2**12).tolist()]
        counts = np.array([_content(images[i], window, varied) for i, window in tiles])
        # Nearly empty tiles cost as much as full ones.
        usable = np.flatnonzero(counts >= counts.max() / (3 if varied else 8))
        size = max(images[i].valid[window].size for i, window in tiles)
        chosen = set(thin(usable, int(np.clip(budget // size, 1, 1024))))
        if rare and len(chosen) < len(usable):
            # A tile much darker or brighter than the chosen ones holds a rare class.
            lows, highs = np.transpose(
                [_extremes(images[tiles[t][0]], tiles[t][1]) for t in usable]
            )
            inside = np.isin(usable, list(chosen))
            low, high = lows[inside].min(), highs[inside].max()
            for beyond in (low - lows, highs - high):
                chosen |= {usable[beyond.argmax()]} if beyond.max() > (high - low) / 4 else set()
        return cls([tiles[i] for i in sorted(chosen)])

    @classmethod
    def whole(cls, images: Sequence[Image]) -> "Sample":
        return cls([(i, (slice(None),) * image.valid.ndim) for i, image in enumerate(images)])

    def mosaic(self, arrays: Sequence[Array], fill: Array | float = 0) -> Array:
        """Cut the windows from one array an image, and join them side by side."""
        pieces = [arrays[i][window] for i, window in self.windows]
        if len(pieces) == 1:
            return pieces[0]
        axis = len(self.windows[0][1]) - 1
        lefts = np.cumsum([0, *(piece.shape[axis] + _GAP for piece in pieces)])
        shape = np.max([piece.shape for piece in pieces], axis=0)
        shape[axis] = lefts[-1] - _GAP
        joined = np.full(shape, fill, np.result_type(*pieces))
        for left, piece in zip(lefts, pieces, strict=False):
            joined[(slice(None),) * axis + (slice(left, None),)][tuple(map(slice, piece.shape))] = (
                piece
            )
        return joined

    def image(self, images: Sequence[Image]) -> Image:
        first, window = self.windows[0]
        ordinary = images[first].values[window][(0,) * len(window)]
        values = self.mosaic([image.values for image in images], ordinary)
        extras = {
            name: self.mosaic([i.extras[name] for i in images], np.nan) for name in images[0].extras
        }
        return Image(
            values, self.mosaic([image.valid for image in images]), images[0].spacing, extras
        )


def _content(image: Image, window: Window, varied: bool) -> float:
    """Count a tile's pixels with data. With `varied`, one that repeats the last barely counts."""
    valid, values = image.valid[window], image.values[window][..., 0]
    if not varied:
        return float(np.count_nonzero(valid))
    changes = np.count_nonzero((values[..., 1:] != values[..., :-1]) & valid[..., 1:])
    return changes + 1e-3 * np.count_nonzero(valid)


def _extremes(image: Image, window: Window) -> Array:
    """Return a tile's darkest and brightest values, short of a few outliers."""
    values = np.sort(image.values[window][image.valid[window]][::3].sum(axis=-1))
    return values[[len(values) // 20, -1 - len(values) // 20]]
