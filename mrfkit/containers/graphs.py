"""Work on lazy data as Dask graphs: large scenes in overlapping tiles, small ones whole."""

import math
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import ndimage

from mrfkit.containers.lazy import ready
from mrfkit.containers.operation import TILE, Operation, at_once, settings_of
from mrfkit.containers.scene import Scene
from mrfkit.core.component import Array
from mrfkit.core.filters import Coarse
from mrfkit.core.image import Image
from mrfkit.core.threads import thread_count, threads
from mrfkit.core.tiling import Tiling, with_halo

# Tiles start on multiples of this, so that a solver's own grids line up across them.
_ALIGNED = 8
# A tile is at least this many halos across, or the halos would be most of the work.
_HALOS = 16
# In a plane, larger tiles than this gain little, and leave threads idle at the end.
_USUAL = 1024


def in_tiles(scene: Scene, operation: Operation) -> Any:
    """Apply an operation to overlapping tiles of a lazy scene."""
    halo, ndim = -(-operation.halo // _ALIGNED) * _ALIGNED, len(scene.shape)
    length, dtype = operation.output.layout(scene)
    tiling = _tiling(scene, halo, operation.margin, max(scene.n_channels, length))
    depth = {axis: halo for axis, count in enumerate(tiling.counts) if count > 1}
    settings, backdrop = settings_of(scene, operation, is_tiled=bool(depth)), None
    if operation.fills and depth:
        backdrop = scene.later(Coarse.of, scene.overview(), scene.shape)
    if not scene.is_small:
        # Dask would hold every chunk that the settings depend on until the tiles have used it.
        settings, backdrop = ready([settings, backdrop])
    read = scene.reader
    share = _threads_each(len(tiling) * math.prod(scene.stack.shape[: len(scene.index)]))
    arrays = (da.asarray(array).rechunk((*tiling.chunks, -1)) for array in scene.arrays)
    padded = [da.overlap.overlap(array, depth, "none") for array in arrays]

    def tile(shared: list[Any], *parts: Array, block_id: tuple[int, ...]) -> Array:
        operation, settings, backdrop = shared
        outer, inside = with_halo(tiling.at(block_id[:-1]), halo)
        image = read(tuple(span.start for span in outer), *parts)
        if backdrop is not None:
            image = _propped(image, backdrop, halo // 2)
        with threads(share):
            return np.ascontiguousarray(operation.solve(image, settings)[inside])

    shared = dask.delayed(list)([_opaque(item) for item in (operation, settings, backdrop)])
    chunks, meta = (*tiling.chunks, (length,)), np.empty((0,) * (ndim + 1), dtype)
    return da.map_blocks(tile, shared, *padded, chunks=chunks, meta=meta)


def in_blocks(first: Scene, operation: Operation) -> Any:
    """Apply an operation to each whole image of the lazy stack that `first` is in."""
    lead, scenes = len(first.index), [first, *first.extras.values()]
    length, dtype = operation.output.layout(first)
    each = max(TILE // (first.size * max(first.n_channels, length)), 1)
    chunks = [1] * (lead - 1) + [min(each, max(first.stack.chunks[lead - 1]))] * (lead > 0)
    whole = (*chunks, *[-1] * (len(first.shape) + 1))
    stacks = [da.asarray(scene.stack).rechunk(whole) for scene in scenes]
    blanks = [Scene(None, (), s.spacing, s.no_data, s.name) for s in scenes]
    names, share = list(first.extras), _threads_each(stacks[0].npartitions)

    def block(operation: Operation, *parts: Array) -> Array:
        def solved(index: tuple[int, ...]) -> Array:
            pairs = zip(blanks, parts, strict=True)
            own, *others = (replace(blank, stack=part, index=index) for blank, part in pairs)
            return at_once(replace(own, extras=dict(zip(names, others, strict=True))), operation)

        with threads(share):
            done = np.stack([solved(index) for index in np.ndindex(parts[0].shape[:lead])])
        return done.reshape(*parts[0].shape[:-1], length)

    shape, meta = (*stacks[0].chunks[:-1], (length,)), np.empty((0,) * first.stack.ndim, dtype)
    return da.map_blocks(block, _opaque(operation), *stacks, chunks=shape, meta=meta)


def _threads_each(n_tasks: int) -> int:
    """Dask runs tasks side by side, so one gets threads of its own only if there are few."""
    return max(thread_count() // n_tasks, 1)


def _opaque(item: Any) -> Any:
    """Put an object into a graph once, as it is."""
    return item if dask.is_dask_collection(item) else dask.delayed(lambda: item, pure=False)()


def _tiling(scene: Scene, halo: int, margin: int, planes: int) -> Tiling:
    """Cut each axis evenly, into about the user's chunks as far as the bounds on a tile allow."""
    room, counts = TILE / planes, [1] * len(scene.shape)
    by_length = np.argsort(scene.shape, kind="stable")
    for left, axis in zip(range(len(by_length), 0, -1), by_length, strict=True):
        n, chunk = scene.shape[axis], max(scene.arrays[0].chunks[axis])
        wanted = max(min(chunk, _USUAL ** (2 / len(by_length)) * 1.001), _HALOS * halo)
        most = max(n // (halo + 2 * _ALIGNED), 1)
        # A margin lies on both sides, and has widened the halo.
        side = max((side := room ** (1 / left)) - 3 * margin, side / 2)
        counts[axis] = min(math.ceil(n / min(wanted, side)), most)
        room /= n / counts[axis]
    return Tiling.even(scene.shape, counts, _ALIGNED)


def _propped(image: Image, backdrop: Coarse, reach: int) -> Image:
    """Take the backdrop for data deep inside holes, where a tile has nothing else to go by."""
    deep = ~ndimage.maximum_filter(image.valid, 2 * reach + 1)
    if not deep.any():
        return image
    values = np.where(deep[..., None], backdrop.over(image.origin, image.shape), image.values)
    return replace(image, values=values.astype(image.values.dtype), valid=image.valid | deep)
