"""Cutting an image into tiles: for samples, for the cache, and for Dask."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from mrfkit.core.image import Window


@dataclass(frozen=True)
class Tiling:
    """Windows that cover an image, each between two of the `edges` along each axis."""

    edges: list[list[int]]

    @classmethod
    def even(cls, shape: Sequence[int], counts: Sequence[int], multiple: int = 1) -> Tiling:
        """Cut each axis into so many even parts, which start on a `multiple`."""
        cuts = zip(shape, counts, strict=True)
        return cls([[*(n * i // k // multiple * multiple for i in range(k)), n] for n, k in cuts])

    @classmethod
    def of(cls, shape: Sequence[int], size: int) -> Tiling:
        """Cut windows of at most about `size` pixels, as nearly cubes as the shape allows."""
        counts, room = [1] * len(shape), float(size)
        for done, axis in enumerate(np.argsort(shape, kind="stable")):
            side = max(round(room ** (1 / (len(shape) - done))), 1)
            counts[axis] = math.ceil(shape[axis] / side) if size < math.prod(shape) else 1
            room /= min(side, shape[axis])
        return cls.even(shape, counts)

    @property
    def counts(self) -> list[int]:
        return [len(edge) - 1 for edge in self.edges]

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        """The lengths of the parts of each axis."""
        return tuple(tuple(b - a for a, b in pairwise(edge)) for edge in self.edges)

    def __len__(self) -> int:
        return math.prod(self.counts)

    def __iter__(self) -> Iterator[Window]:
        return map(self.at, product(*map(range, self.counts)))

    def __getitem__(self, number: int) -> Window:
        return self.at([int(i) for i in np.unravel_index(number, self.counts)])

    def at(self, place: Sequence[int]) -> Window:
        """Give the tile in a row and column."""
        return tuple(slice(edge[i], edge[i + 1]) for edge, i in zip(self.edges, place, strict=True))


def with_halo(tile: Window, halo: int) -> tuple[Window, Window]:
    """Give a tile with the pixels around it, and where the tile lies within that."""
    starts = [max(span.start - halo, 0) for span in tile]
    pairs = list(zip(tile, starts, strict=True))
    outer = tuple(slice(start, span.stop + halo) for span, start in pairs)
    return outer, tuple(slice(span.start - start, span.stop - start) for span, start in pairs)
