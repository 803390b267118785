"""The one form of an image that everything between the containers works on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy import ndimage

from mrfkit.component import Array

Window = tuple[slice, ...]
_GAP = 4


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
        Arrays that go with the image pixel for pixel, by name.
    """

    values: Array
    valid: Array
    spacing: tuple[float, ...]
    extras: dict[str, Array] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.valid.shape

    @property
    def n_channels(self) -> int:
        return int(self.values.shape[-1])

    def pixels(self) -> Array:
        """List the valid pixels, as an array of shape (n, n_channels)."""
        flat = self.values.reshape(-1, self.n_channels)
        return flat if self.valid.all() else np.compress(self.valid.ravel(), flat, axis=0)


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


def block_sums(array: Array, side: int) -> Array:
    """Add up blocks of `side` pixels along every axis. The last blocks may be smaller."""
    for axis, n in enumerate(array.shape):
        array = np.add.reduceat(
            array, np.arange(0, n, side), axis, np.result_type(array, np.float32)
        )
    return array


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
    def of(cls, images: Sequence[Image], budget: int, side: int, rare: bool = False) -> "Sample":
        """Take whole images if they fit the budget, or else tiles of about `side` pixels across.

        With `rare`, look through all tiles for values that the chosen ones lack.
        """
        widest = np.max([image.shape for image in images], axis=0)[:-1].prod()
        if sum(image.shape[-1] for image in images) * widest <= budget:
            return cls([(i, (slice(None),) * image.valid.ndim) for i, image in enumerate(images)])
        tiles = [
            (i, window) for i, image in enumerate(images) for window in _tiles(image.shape, side)
        ]
        tiles = [tiles[i] for i in thin(np.arange(len(tiles)), 2**12)]
        counts = np.array([np.count_nonzero(images[i].valid[window]) for i, window in tiles])
        # Nearly empty tiles cost as much as full ones.
        usable = np.flatnonzero(counts >= counts.max() / 8)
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

    def mosaic(self, arrays: Sequence[Array], fill: float = 0) -> Array:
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
        ordinary = images[first].values[window].flat[0]
        values = self.mosaic([image.values for image in images], ordinary)
        extras = {
            name: self.mosaic([i.extras[name] for i in images], -1) for name in images[0].extras
        }
        return Image(
            values, self.mosaic([image.valid for image in images]), images[0].spacing, extras
        )


def _extremes(image: Image, window: Window) -> Array:
    """Return a tile's darkest and brightest values, short of a few outliers."""
    values = np.sort(image.values[window][image.valid[window]][::3].sum(axis=-1))
    return values[[len(values) // 20, -1 - len(values) // 20]]


def _tiles(shape: tuple[int, ...], side: int) -> list[Window]:
    # A tile holds about side² pixels in any dimension.
    side = round(side ** (2 / max(sum(n > 1 for n in shape), 1)))
    edges = [np.linspace(0, n, math.ceil(n / side) + 1).astype(int) for n in shape]
    return list(product(*(list(map(slice, edge[:-1], edge[1:])) for edge in edges)))
