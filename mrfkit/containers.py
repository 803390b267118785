"""The two ends of the data flow: from users' containers to images, and back."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array

from mrfkit.component import Array, check_positive
from mrfkit.image import Image

_ORDER = "ntzyxc"
_DIMENSIONS = {
    name: letter
    for letter, names in {
        "n": "n image sample batch",
        "t": "t time frame",
        "z": "z depth slice plane",
        "y": "y lat latitude row",
        "x": "x lon longitude col column",
        "c": "c band channel class wavelength",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class _Source:
    """One array as the user gave it."""

    original: Any
    axes: str
    shape: tuple[int, ...]

    def count(self, letters: str) -> tuple[int, ...]:
        return tuple(self.shape[self.axes.index(a)] for a in letters if a in self.axes)

    def pack(self, results: Sequence[Array], extra: str, missing: float) -> Any:
        """Undo `_split`. `extra` is "c" for channels, "k" for a class axis, or empty."""
        stack = results[0][None] if len(results) == 1 else np.stack(results)
        axes = self.axes if extra == "c" else self.axes.replace("c", "") + extra
        order = [a for a in _ORDER + "k" if a in axes]
        tail = stack.shape[-1:] if order[-1] in "ck" else ()
        array = stack.reshape(self.count("ntzyx") + tail).transpose([order.index(a) for a in axes])
        if isinstance(self.original, np.ma.MaskedArray):
            return np.ma.masked_array(array, (array != array) | (array == missing))
        if not _is_labelled(self.original):
            return array
        if extra == "c":
            return self.original.copy(data=array)
        dims = dict(zip(self.axes, self.original.dims, strict=True)) | {"k": "class"}
        coords = {k: v for k, v in self.original.coords.items() if dims.get("c") not in v.dims}
        return type(self.original)(array, coords, [dims[a] for a in axes])


class Batch:
    """The images in X, and the way back to X's container."""

    def __init__(
        self, X: Any, axes: str | None, spacing: Sequence[float] | None = None, name: str = "X"
    ) -> None:
        self._is_collection = isinstance(X, list | tuple) and any(
            getattr(item, "ndim", 0) > 0 for item in X
        )
        self._sources: list[_Source] = []
        self.images: list[Image] = []
        for item in X if self._is_collection else [X]:
            values = _numbers(item, name)
            source = _Source(item, _axes(item, values.ndim, axes, name), values.shape)
            self._sources.append(source)
            self.images += _split(values, source, spacing)
        if len({(image.valid.ndim, image.n_channels) for image in self.images}) > 1:
            raise ValueError("The images of a collection must agree in dimensions and channels.")

    @property
    def axes(self) -> str:
        return self._sources[0].axes

    @property
    def table_width(self) -> int | None:
        """The number of columns, if X is a table of signals."""
        first = self._sources[0]
        return first.shape[1] if first.axes == "nx" else None

    def pack(self, results: Sequence[Array], extra: str = "", missing: float = np.nan) -> Any:
        """Put one result an image into the container that X came in."""
        packed, start = [], 0
        for source in self._sources:
            stop = start + int(np.prod(source.count("nt")))
            packed.append(source.pack(results[start:stop], extra, missing))
            start = stop
        return packed if self._is_collection else packed[0]

    def align(self, other: Any, name: str, channels: bool | None = False) -> list[Image]:
        """Split an array that goes with X pixel for pixel, such as labels.

        It has X's channels if `channels` is True, and any number of them, last, if it is None.
        """
        items = other if self._is_collection and isinstance(other, list | tuple) else [other]
        if len(items) != len(self._sources):
            raise ValueError(f"{name} holds {len(items)} arrays but X holds {len(self._sources)}.")
        images = []
        for item, source in zip(items, self._sources, strict=True):
            values = _numbers(item, name)
            axes = source.axes if channels else source.axes.replace("c", "")
            shape = source.count(axes)
            if channels is None and values.ndim > len(axes):
                axes, shape = axes + "c", shape + values.shape[-1:]
            if values.shape != shape:
                raise ValueError(f"{name} must have shape {shape} to match X, got {values.shape}.")
            images += _split(values, _Source(item, axes, shape), None)
        return images


def _is_labelled(item: Any) -> bool:
    # Whoever holds a DataArray has imported xarray; nobody else should wait for it.
    return "xarray" in sys.modules and isinstance(item, sys.modules["xarray"].DataArray)


def _numbers(item: Any, name: str) -> Array:
    """Convert to floats, with NaN for no data, copying only where the type demands it."""
    is_masked = isinstance(item, np.ma.MaskedArray)
    raw = item.data if is_masked else item
    if 0 in getattr(raw, "shape", ()) or (isinstance(raw, list | tuple) and not raw):
        shape = np.shape(raw)
        raise ValueError(
            f"{name} is empty: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
    if getattr(getattr(raw, "dtype", None), "kind", "") == "c":
        raise ValueError(f"Complex data not supported: take the magnitude of {name} first.")
    values: Array = check_array(
        raw, ensure_2d=False, allow_nd=True, ensure_all_finite=False, input_name=name
    )
    is_small = values.dtype.itemsize <= (4 if values.dtype.kind == "f" else 2)
    values = values.astype(np.float32 if is_small else np.float64, copy=False)
    if is_masked:
        values = np.where(np.ma.getmaskarray(item), np.nan, values)
    if np.isinf(values).any():
        raise ValueError(f"{name} contains infinity. Use NaN to mark pixels that have no data.")
    return values


def _axes(item: Any, ndim: int, axes: str | None, name: str) -> str:
    if axes is None and _is_labelled(item):
        if unknown := [d for d in item.dims if str(d).lower() not in _DIMENSIONS]:
            raise ValueError(f"The dimensions {unknown} are not understood; name them with axes=.")
        axes = "".join(_DIMENSIONS[str(d).lower()] for d in item.dims)
    if axes is None and ndim > 2:
        raise ValueError(
            f"{name} has {ndim} dimensions, which could mean several things. Pass axes='zyx' for a "
            "volume, axes='yxc' for channels, or axes='nyx' (or a list) for separate images."
        )
    if axes is None and ndim < 2:
        raise ValueError(
            f"{name} is not an image. Reshape your data, or pass axes='x' for a signal."
        )
    letters = "yx" if axes is None else axes.lower() if isinstance(axes, str) else "?"
    if set(letters) - set(_ORDER) or len(set(letters)) < len(letters) or not {*letters} & {*"zyx"}:
        raise ValueError(
            f"axes={axes!r} must use each of z, y, x (space), c (channels) and n, t (separate "
            "images) at most once, with at least one axis of space."
        )
    if len(letters) != ndim:
        raise ValueError(
            f"axes={axes!r} names {len(letters)} axes but the array has {ndim}. "
            "Reshape your data or change axes."
        )
    return letters


def _split(values: Array, source: _Source, spacing: Sequence[float] | None) -> list[Image]:
    space = [a for a in source.axes if a in "zyx"]
    steps = [1.0] * len(space) if spacing is None else np.ravel(spacing).tolist()
    if len(steps) != len(space):
        raise ValueError(f"spacing needs one number for each of the axes {space}, got {spacing}.")
    for step in steps:
        check_positive("spacing", step, optional=False)
    sizes = tuple(float(steps[space.index(a)]) for a in "zyx" if a in space)
    ordered = values.transpose([source.axes.index(a) for a in _ORDER if a in source.axes])
    stack = ordered.reshape(-1, *source.count("zyx"), *(source.count("c") or (1,)))
    return [_image(one, sizes) for one in stack]


def _image(values: Array, spacing: tuple[float, ...]) -> Image:
    missing = np.isnan(values)
    if not missing.any():
        return Image(values, np.ones(values.shape[:-1], bool), spacing)
    valid = np.asarray(~missing.any(axis=-1))
    # An ordinary pixel stands in for the missing ones, so that any likelihood can evaluate them.
    ordinary = np.nan_to_num(values[np.unravel_index(valid.argmax(), valid.shape)])
    return Image(np.where(valid[..., None], values, ordinary), valid, spacing)
