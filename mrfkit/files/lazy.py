"""Arrays that stay on disk: read a chunk at a time, and written a slab at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from sys import modules
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mrfkit.containers.lazy import is_lazy
from mrfkit.core.component import Array
from mrfkit.core.image import Window

#: An array of more values than this is lazy, in chunks of about as many.
CHUNK = 2**20


@dataclass(frozen=True)
class Request:
    """What to read of a file."""

    #: The most values that an image may have.
    limit: int
    names: tuple[str, ...] = ()
    #: A mask is read by its stored numbers, and not by the colours that show them.
    is_mask: bool = False

    def check_size(self, shape: tuple[int, ...]) -> None:
        if math.prod(shape) > self.limit:
            raise ValueError(f"its size {shape} is over the limit of {self.limit}; see --max-size.")

    def check_names(self, present: Iterable[str]) -> None:
        names = [name for name in present if name]
        if unknown := [name for name in self.names if name not in names]:
            others = f"only {names}" if names else "and no use for --variable"
            raise Unreadable(f"It has no image {unknown[0]!r}, {others}.")

    def chosen(self, offered: Mapping[str, bool]) -> list[str]:
        """Choose among the names of a file's images, of which some are offered by default."""
        self.check_names(offered)
        return [n for n, usual in offered.items() if (n in self.names if self.names else usual)]


@contextmanager
def reading(path: Path, kind: str = "an image") -> Iterator[None]:
    """Name the file in whatever goes wrong. Decoders raise all manner of things."""
    try:
        yield
    except ModuleNotFoundError, Unreadable:
        raise
    except Exception as error:
        is_obscure = isinstance(error, LookupError | TypeError | AttributeError)
        cause = f"its layout is not one that mrfkit knows ({error!r})." if is_obscure else error
        raise Unreadable(f"Cannot read {path} as {kind}: {cause}") from error


class Unreadable(ValueError):
    """A file is damaged, of another format, or too large."""


def load(
    path: Path,
    fetch: Callable[[Window], Array],
    shape: tuple[int, ...],
    dtype: DTypeLike,
    stored: tuple[int, ...] | None = None,
    n_images: int = 1,
) -> Any:
    """Read a small array now, or give a large one lazily, in multiples of its `stored` chunks.

    It counts as large, too, among so many images that they would fill the memory together.
    """
    native = np.dtype(dtype).newbyteorder("=")
    if native.kind not in "biuf":
        raise ValueError(f"it holds values of type {native}, and mrfkit needs real numbers.")
    if math.prod(shape) * max(n_images / 32, 1) <= CHUNK:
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


def by_chunk(function: Callable[..., Array], array: Any, dtype: DTypeLike) -> Any:
    """Apply a function of single values to an array, lazily if that is lazy."""
    if is_lazy(array):
        return array.map_blocks(function, meta=np.empty((0,) * array.ndim, dtype))
    return function(array)


def serially() -> AbstractContextManager[Any]:
    """Compute lazy arrays here and in order, whatever cluster is in use."""
    return (
        modules["dask"].config.set(scheduler="synchronous") if "dask" in modules else nullcontext()
    )


def slabs(array: Any, unit: tuple[int, ...] | None = None) -> Iterator[tuple[Window, Array]]:
    """Yield windows of bounded size, and their values. They are whole `unit`s, in C order."""
    sides = [
        min(side, n) or 1
        for side, n in zip(unit or [1] * len(array.shape), array.shape, strict=True)
    ]
    for axis, n in reversed(list(enumerate(array.shape))):
        sides[axis] = min(sides[axis] * max(4 * CHUNK // math.prod(sides), 1), n) or 1
        if sides[axis] < n:
            break
    spans = (
        [slice(start, min(start + side, n)) for start in range(0, n, side)]
        for side, n in zip(sides, array.shape, strict=True)
    )
    for window in product(*spans):
        yield window, np.asarray(array[window], order="C")


def whole(array: Any) -> Array:
    """Compute an array, with no second copy of it in memory."""
    if not is_lazy(array):
        return np.asarray(array)
    result = np.empty(array.shape, array.dtype)
    array.store(result, lock=False)
    return result
