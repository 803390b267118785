"""Arrays that stay on disk: read a chunk at a time, and written a slab at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from sys import modules
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mrfkit.component import Array
from mrfkit.containers.scene import is_lazy
from mrfkit.image import Window

#: An array of more values than this is lazy, in chunks of about as many.
CHUNK = 2**20


@contextmanager
def reading(path: Path, kind: str = "an image") -> Iterator[None]:
    """Name the file in whatever goes wrong. Decoders raise all manner of things."""
    try:
        yield
    except (ModuleNotFoundError, Unreadable):
        raise
    except Exception as error:
        cause = "it is truncated or damaged." if isinstance(error, LookupError) else error
        raise Unreadable(f"Cannot read {path} as {kind}: {cause}") from error


class Unreadable(ValueError):
    """A file is damaged, of another format, or too large."""


def check_size(shape: tuple[int, ...], limit: int) -> None:
    if math.prod(shape) > limit:
        raise ValueError(f"its size {shape} is over the limit of {limit}; see --max-size.")


def load(
    path: Path,
    fetch: Callable[[Window], Array],
    shape: tuple[int, ...],
    dtype: DTypeLike,
    stored: tuple[int, ...] | None = None,
) -> Any:
    """Read a small array now, or give a large one lazily, in multiples of its `stored` chunks."""
    native = np.dtype(dtype).newbyteorder("=")
    if native.kind not in "biuf":
        raise ValueError(f"it holds values of type {native}, not real numbers.")
    if math.prod(shape) <= CHUNK:
        return np.array(fetch(tuple(slice(0, n) for n in shape)), native)
    import dask.array as da

    def chunk(block_info: Any) -> Array:
        with reading(path):
            window = tuple(slice(*span) for span in block_info[None]["array-location"])
            return np.array(fetch(window), native)

    chunks = da.core.normalize_chunks("auto", shape, CHUNK * native.itemsize, native, stored)
    if stored and any(
        sizes[0] < min(side, n) for sizes, side, n in zip(chunks, stored, shape, strict=True)
    ):
        # Each piece of a stored chunk would decode all of it.
        chunks = da.core.normalize_chunks(stored, shape)
    return da.map_blocks(
        chunk, chunks=chunks, meta=np.empty((0,) * len(shape), native), dtype=native
    )


def held(path: Path, array: Array) -> Any:
    """Give an array that had to be decoded whole. A large one is still worked on in chunks."""
    return load(path, array.__getitem__, array.shape, array.dtype)


def looked_up(table: Array, indices: Any) -> Any:
    """Replace each index by its entry in a table, lazily if the indices are."""
    if is_lazy(indices):
        return indices.map_blocks(table.take, meta=np.empty((0,) * indices.ndim, table.dtype))
    return table.take(indices)


def serially() -> AbstractContextManager[Any]:
    """Compute lazy arrays here and in order, whatever cluster is in use."""
    return (
        modules["dask"].config.set(scheduler="synchronous") if "dask" in modules else nullcontext()
    )


def slabs(array: Any, rows: int = 1) -> Iterator[Array]:
    """Yield an array in C order, in pieces of bounded size whose first axis comes in `rows`."""
    each = math.prod(array.shape[1:])
    if each > 16 * CHUNK and array.ndim > 2 and rows == 1:
        for part in array:
            yield from slabs(part)
        return
    step = max(4 * CHUNK // (each * rows), 1) * rows
    for start in range(0, len(array), step):
        yield np.ascontiguousarray(array[start : start + step])


def whole(array: Any) -> Array:
    """Compute an array, with no second copy of it in memory."""
    if not is_lazy(array):
        return np.asarray(array)
    result = np.empty(array.shape, array.dtype)
    array.store(result, lock=False)
    return result
