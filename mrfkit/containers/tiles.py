"""Work on lazy data as Dask graphs: large scenes in overlapping tiles, small ones whole."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import DTypeLike
from scipy import ndimage

from mrfkit.component import Array
from mrfkit.compute import thread_count, threads
from mrfkit.containers.scene import TILE, WHOLE, Scene, ready
from mrfkit.filters import Coarse
from mrfkit.image import Image

# Tiles start on multiples of this, so that a solver's own grids line up across them.
_ALIGNED = 8
# A tile is at least this many halos across, or the halos would be most of the work.
_HALOS = 16
# In a plane, larger tiles than this gain little, and leave threads idle at the end.
_USUAL = 1024


def in_tiles(
    scene: Scene,
    function: Callable[..., Array],
    settings: Sequence[Any],
    halo: int,
    result: tuple[int, DTypeLike],
    fills: bool,
) -> Any:
    """Build the graph of `Scene.map`."""
    halo, ndim = -(-halo // _ALIGNED) * _ALIGNED, len(scene.shape)
    edges = _edges(scene, halo, max(scene.n_channels, result[0]))
    chunks = tuple(tuple(np.diff(edge).tolist()) for edge in edges)
    depth = {axis: halo for axis, edge in enumerate(edges) if len(edge) > 2}
    backdrop = scene.later(Coarse.of, scene.overview(), scene.shape) if fills and depth else None
    arrays, read = scene.arrays, scene.reader
    share = _threads_each(
        math.prod(map(len, chunks)) * math.prod(scene.stack.shape[: len(scene.index)])
    )
    if scene.size * scene.n_channels > WHOLE:
        # Dask would hold every chunk that the settings depend on until the tiles have used it.
        backdrop, *settings = ready([backdrop, *settings])
    padded = [
        da.overlap.overlap(da.asarray(a).rechunk((*chunks, -1)), depth, "none") for a in arrays
    ]

    def tile(shared: list[Any], *parts: Array, block_id: tuple[int, ...]) -> Array:
        function, backdrop, *settings = shared
        spans = [edge[i : i + 2] for edge, i in zip(edges, block_id, strict=False)]
        origin = tuple(max(start - halo, 0) for start, _ in spans)
        image = read(origin, *parts)
        if backdrop is not None:
            image = _propped(image, backdrop, halo // 2)
        inside = tuple(slice(a - o, b - o) for (a, b), o in zip(spans, origin, strict=True))
        with threads(share):
            return np.ascontiguousarray(function(image, *settings)[inside])

    shared = dask.delayed(list)([_opaque(item) for item in (function, backdrop, *settings)])
    meta = np.empty((0,) * (ndim + 1), result[1])
    return da.map_blocks(
        tile, shared, *padded, chunks=(*chunks, result[:1]), meta=meta, token="mrfkit"
    )


def in_blocks(
    first: Scene, function: Callable[[Scene], Array], result: tuple[int, DTypeLike]
) -> Any:
    """Apply a function to each whole image of the lazy stack that `first` is in."""
    lead, scenes = len(first.index), [first, *first.extras.values()]
    each = max(TILE // (first.size * max(first.n_channels, result[0])), 1)
    chunks = [1] * (lead - 1) + [min(each, max(first.stack.chunks[lead - 1]))] * (lead > 0)
    whole = (*chunks, *[-1] * (len(first.shape) + 1))
    stacks = [da.asarray(scene.stack).rechunk(whole) for scene in scenes]
    blanks = [Scene(None, (), s.spacing, s.no_data, s.name) for s in scenes]
    names, share = list(first.extras), _threads_each(stacks[0].npartitions)

    def block(function: Callable[[Scene], Array], *parts: Array) -> Array:
        def scene(index: tuple[int, ...]) -> Scene:
            own, *others = (
                replace(blank, stack=part, index=index, notes={})
                for blank, part in zip(blanks, parts, strict=True)
            )
            return replace(own, extras=dict(zip(names, others, strict=True)))

        with threads(share):
            done = np.stack([function(scene(i)) for i in np.ndindex(parts[0].shape[:lead])])
        return done.reshape(*parts[0].shape[:-1], result[0])

    meta = np.empty((0,) * first.stack.ndim, result[1])
    shape = (*stacks[0].chunks[:-1], result[:1])
    return da.map_blocks(block, _opaque(function), *stacks, chunks=shape, meta=meta, token="mrfkit")


def _threads_each(n_tasks: int) -> int:
    """Dask runs tasks side by side, so one gets threads of its own only if there are few."""
    return max(thread_count() // n_tasks, 1)


def _opaque(item: Any) -> Any:
    """Put an object into a graph once, as it is."""
    return item if dask.is_dask_collection(item) else dask.delayed(lambda: item, pure=False)()


def _edges(scene: Scene, halo: int, planes: int) -> list[list[int]]:
    """Cut each axis evenly, into about the user's chunks as far as the bounds on a tile allow."""
    room, edges = TILE / planes, [[0, n] for n in scene.shape]
    by_length = np.argsort(scene.shape, kind="stable")
    for left, axis in zip(range(len(by_length), 0, -1), by_length, strict=True):
        n, chunk = scene.shape[axis], max(scene.arrays[0].chunks[axis])
        wanted = max(min(chunk, _USUAL ** (2 / len(by_length)) * 1.001), _HALOS * halo)
        count = min(
            math.ceil(n / min(wanted, room ** (1 / left))), max(n // (halo + 2 * _ALIGNED), 1)
        )
        edges[axis] = [*(n * i // count // _ALIGNED * _ALIGNED for i in range(count)), n]
        room /= n / count
    return edges


def _propped(image: Image, backdrop: Coarse, reach: int) -> Image:
    """Take the backdrop for data deep inside holes, where a tile has nothing else to go by."""
    deep = ~ndimage.maximum_filter(image.valid, 2 * reach + 1)
    if not deep.any():
        return image
    values = np.where(deep[..., None], backdrop.over(image.origin, image.shape), image.values)
    return replace(image, values=values.astype(image.values.dtype), valid=image.valid | deep)
