"""One image as the user holds it: in memory or lazy, and read a window at a time."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mrfkit.containers.lazy import is_lazy, ready
from mrfkit.core.component import Array
from mrfkit.core.image import Image, Window

#: A scene of up to this many values may be read whole to learn from.
WHOLE = 2**24
#: Values up to this size, and down to its inverse, have squares that a float64 can add up.
LARGEST = 1e150
# An overview touches every chunk of a scene up to this size, and a bounded number beyond it.
_DENSE = 2**27
_CELLS, _SPARSE_CELLS, _OVERVIEW = 2**17, 2**7, 2**23


def is_marked(values: Any, mark: float) -> Any:
    """Tell which values are a no-data value.

    One near the end of the floats is often stated to only six digits, as -3.40282e+38 is.
    """
    if values.dtype.kind != "f" or not abs(mark) > 1e30:
        return values == mark
    top = float(np.finfo(values.dtype).max)
    size, signed = min(abs(mark), top), values if mark > 0 else -values
    return (signed >= size * (1 - 1e-5)) & (signed <= min(size * (1 + 1e-5), top))


@dataclass(frozen=True, eq=False)
class Scene:
    """An image that may be too large to hold.

    Attributes
    ----------
    stack, index
        `stack[index]` is the image, of shape (*shape, n_channels) and of any type of number.
    no_data : tuple of float
        Values that mean the same as NaN.
    extras : dict of Scene
        What goes with it pixel for pixel.
    """

    stack: Any
    index: tuple[int, ...]
    spacing: tuple[float, ...]
    no_data: tuple[float, ...] = ()
    name: str = "X"
    extras: dict[str, Scene] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stack.shape[len(self.index) : -1])

    @property
    def n_channels(self) -> int:
        return int(self.stack.shape[-1])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_lazy(self) -> bool:
        return is_lazy(self.stack)

    @property
    def dtype(self) -> DTypeLike:
        """The narrowest float that holds the values."""
        given = self.stack.dtype
        return np.float32 if given.itemsize <= (4 if given.kind == "f" else 2) else np.float64

    @cached_property
    def arrays(self) -> list[Any]:
        """The image's own array, and then those of the extras."""
        return [scene.stack[scene.index] for scene in (self, *self.extras.values())]

    @cached_property
    def reader(self) -> Callable[..., Image]:
        """A function from an origin and parts of `arrays` to an `Image`. It holds no data."""
        spacing, names = self.spacing, list(self.extras)
        kinds = [(s.dtype, s.no_data, s.name) for s in (self, *self.extras.values())]

        def read(origin: tuple[int, ...], *parts: Array) -> Image:
            own, *others = (_floats(p, *kind) for p, kind in zip(parts, kinds, strict=True))
            return Image.of(own, spacing, dict(zip(names, others, strict=True)), origin)

        return read

    def later(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function now, or for a lazy scene when its result is needed."""
        if self.is_lazy:
            function = sys.modules["dask"].delayed(function, pure=False)
        return function(*arguments)

    def window(self, window: Window | None = None) -> Any:
        """Give an `Image` of a window or of all, `later`."""
        window = window or tuple(slice(0, n) for n in self.shape)
        origin = tuple(part.start for part in window)
        return self.later(self.reader, origin, *(array[window] for array in self.arrays))

    def read(self, window: Window | None = None) -> Image:
        """Give an `Image` of a window or of all, now."""
        image: Image = ready([self.window(window)])[0]
        return image

    @property
    def is_small(self) -> bool:
        """Whether it may be read whole to learn from."""
        return self.size * self.n_channels <= WHOLE

    def overview(self) -> Any:
        """Give the image `later`; of a large one, evenly spread blocks joined into a miniature."""
        if self.is_small:
            return self.window()
        root = 1 / sum(n > 1 for n in self.shape)
        cells = _CELLS / self.n_channels if self.size <= _DENSE else _SPARSE_CELLS
        pitch = (self.size / cells) ** root
        side = max(round((_OVERVIEW / self.n_channels / cells) ** root), 1)
        arrays = self.arrays
        for axis, n in enumerate(self.shape):
            if (count := math.ceil(n / pitch)) * side < n:
                starts = ((np.arange(count) + 0.5) * n / count - side / 2).astype(int)
                kept = np.add.outer(starts, np.arange(side)).ravel()
                arrays = [array[(slice(None),) * axis + (kept,)] for array in arrays]
        return self.later(self.reader, (0,) * len(self.shape), *arrays)


def read_all(scenes: Sequence[Scene]) -> list[Image]:
    """Read whole scenes into memory."""
    return ready([scene.window() for scene in scenes])


def _floats(raw: Array, dtype: DTypeLike, no_data: tuple[float, ...], name: str) -> Array:
    """Convert to floats, with NaN for no data, copying only where that demands it."""
    data, missing = np.ma.getdata(raw), np.ma.getmask(raw)
    with np.errstate(over="ignore"):
        values = np.asarray(data, dtype)
        for value in no_data:
            missing = missing | is_marked(values, value)
    if np.any(missing):
        values = np.where(missing, np.nan, values)
    if data.dtype.kind == "f":
        _check_size(max(-np.fmin.reduce(values, None), np.fmax.reduce(values, None)), name)
    return values


def _check_size(largest: float, name: str) -> None:
    if np.isinf(largest):
        raise ValueError(f"{name} contains infinity. Use NaN to mark pixels that have no data.")
    if float(largest) > LARGEST:
        raise ValueError(
            f"{name} has a value of size {largest:.3g}, over the limit of {LARGEST:g}. Rescale it, "
            "or if that value means no data, use NaN."
        )
