"""The coarser levels of an image."""

from dataclasses import replace
from typing import Any

import numpy as np

from mrfkit.core.component import Array
from mrfkit.files.picture import Picture


def shrunk(picture: Picture, shape: tuple[int, ...]) -> Any:
    """Give the values at a smaller shape, lazily: the means of blocks, or one label of each."""
    import dask.array as da

    values = da.asarray(picture.values)
    edges = [_edges(n, m) for n, m in zip(values.shape, shape, strict=True)]
    # Each chunk is made of whole blocks.
    groups = [
        [edge[i : i + count + 1] for i in range(0, len(edge) - 1, count)]
        for edge, side in zip(edges, values.chunksize, strict=True)
        for count in [max(side // edge[1], 1)]
    ]
    values = values[tuple(slice(edge[-1]) for edge in edges)]
    values = values.rechunk([tuple(int(e[-1] - e[0]) for e in group) for group in groups])

    def shrink(chunk: Array, block_id: tuple[int, ...]) -> Array:
        own = [group[i] - group[i][0] for group, i in zip(groups, block_id, strict=True)]
        return np.asarray(_reduced(replace(picture, values=chunk), own))

    chunks = [tuple(len(edge) - 1 for edge in group) for group in groups]
    return values.map_blocks(shrink, chunks=chunks, meta=values._meta, name=f"level-{id(shrink)}")


def _edges(n: int, m: int) -> Array:
    """Cut n pixels into m blocks. Most pyramids have a whole factor, and round the last block."""
    factor = round(n / m)
    length = m * factor if abs(n - m * factor) < factor else n
    return np.asarray(np.minimum(np.arange(m + 1) * length // m, n))


def _reduced(picture: Picture, edges: list[Array]) -> Any:
    middles = picture.values[np.ix_(*((edge[:-1] + edge[1:] - 1) // 2 for edge in edges))]
    if picture.n_classes:
        return middles
    counts = ~picture.absent()
    sums = np.where(counts, picture.values, 0)
    for axis, edge in enumerate(edges):
        if len(edge) <= edge[-1]:
            sums, counts = (np.add.reduceat(a, edge[:-1], axis, float) for a in (sums, counts))
    return np.where(counts > 0, picture.stored(sums / np.maximum(counts, 1)), middles)
