"""An image as a file holds it, and the way between its stored numbers and what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from mrfkit.containers.scene import is_marked
from mrfkit.containers.units import Steps, relative_spacing
from mrfkit.core.component import Array
from mrfkit.files.geometry import Geometry
from mrfkit.files.lazy import by_chunk


@dataclass(frozen=True)
class Picture:
    """Stored numbers, in memory or lazy, and what a file says of them."""

    values: Any
    #: A letter for each axis, or "?" where the file does not tell.
    axes: str
    #: The file's own name for each axis, or "" for one that it lacks.
    dims: tuple[str, ...] = ()

    # What the numbers mean.
    #: It has the same axes, and one channel. Where it is zero there is no data.
    alpha: Any = None
    #: These stored numbers mean no data, as do those outside `limits`, NaN and infinity.
    nodata: tuple[float, ...] = ()
    limits: tuple[float, float] | None = None
    #: Whether several bands of bytes could be colours, and not separate measurements.
    is_colour: bool = True
    #: A value is `offset` + `scale` × the stored number. Either may differ between bands.
    scale: Any = 1.0
    offset: Any = 0.0
    #: The depth of a picture of under 8 bits, whose values are spread from 0 to 255.
    bits: int | None = None
    #: The greatest number that may be stored, if the type could hold more.
    ceiling: int | None = None
    unit: str = ""
    channels: tuple[str, ...] = ()
    icc_profile: bytes | None = None
    #: Zero, unless the values are labels.
    n_classes: int = 0
    #: Whether the bands are still those that the file describes.
    is_as_stored: bool = True

    geometry: Geometry = field(default_factory=Geometry)

    # What else the file holds.
    name: str = ""
    exif: bytes = b""
    xmp: bytes = b""
    source: Path | None = None
    format: str = ""
    #: Whatever else the format's own writer needs to give back the same kind of file.
    native: Any = None
    #: What the reader had to pass over, in words.
    unread: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        marks = tuple(value for value in self.nodata if can_hold(self.values.dtype, value))
        object.__setattr__(self, "nodata", marks)

    @property
    def is_packed(self) -> bool:
        return bool(np.any(self.scale != 1) or np.any(self.offset != 0))

    @property
    def steps(self) -> Steps:
        return self.geometry.steps

    @property
    def spacing(self) -> tuple[float, ...]:
        return relative_spacing(self.steps, self.axes)

    @property
    def opaque(self) -> Any:
        return opaque(self.alpha.dtype)

    @property
    def mark(self) -> Any:
        """The one number by which to declare no data, if there is any."""
        dtype = self.values.dtype
        mark = min(self.nodata, key=lambda v: not np.isfinite(v), default=None)
        if mark is None:
            return None
        return dtype.type(min(int(mark), np.iinfo(dtype).max) if dtype.kind in "iu" else mark)

    @property
    def greys(self) -> Array:
        """A grey for each label, from black to white."""
        return np.linspace(0, 255, self.n_classes).round().astype(np.uint8)

    def size(self, axis: str) -> int:
        return int(self.values.shape[self.axes.index(axis)]) if axis in self.axes else 1

    def placed(self, **geometry: Any) -> Picture:
        """Change a part of its geometry."""
        return replace(self, geometry=replace(self.geometry, **geometry))

    # From stored numbers to values, and back.

    def data(self, mask: Any = None) -> Any:
        """Give the values, with NaN for no data and where `mask` is False."""
        values, gaps = self.values, [] if mask is None else [~mask]
        if values.dtype.kind == "f":
            values = by_chunk(_finite, values, values.dtype)
        if self.is_packed:
            values = values.astype(float) * self.scale + self.offset
        if self.alpha is not None:
            gaps.append(self.alpha == 0)
        if self.nodata or self.limits:
            absent = self.absent()
            gaps.append(absent.all(self._bands, keepdims=True) if self._is_dark_ok else absent)
        for gap in gaps:
            values = np.where(gap, np.float32(np.nan), values)
        return values

    def absent(self) -> Any:
        """Tell which stored numbers mean no data."""
        absent = ~np.isfinite(self.values)
        for value in self.nodata:
            absent = absent | is_marked(self.values, value)
        if self.limits:
            absent = absent | (self.values < self.limits[0]) | (self.values > self.limits[1])
        return absent

    def unpacked(self) -> Picture:
        values = replace(self, alpha=None).data()
        # More programs open single precision, which tells 2²⁴ steps apart.
        if self.values.dtype.itemsize <= 2 and np.all(abs(self.offset) < 2**20 * abs(self.scale)):
            values = values.astype(np.float32) if self.is_packed else values
        return replace(self, values=values, **_PLAIN)

    def marked_alike(self) -> Picture:
        """Give every gap the same number, since most formats declare only one."""
        if self.mark is None or not np.isfinite(self.mark):
            return self.unpacked() if self.limits else self
        if len(self.nodata) == 1 and not self.limits and self.values.dtype.kind != "f":
            return self
        values = np.where(self.absent(), self.mark, self.values)
        return replace(self, values=values, nodata=(float(self.mark),))

    def restored(self, result: Any) -> Picture:
        """Store a result as the input was stored. Pixels that it lacks stay as they were."""
        kept = lacking = np.isnan(result)
        if self._bands:
            absent = self.absent()
            is_partial = absent.any(self._bands, keepdims=True) & ~absent.all(
                self._bands, keepdims=True
            )
            kept = lacking | (is_partial & (absent if self._is_dark_ok else ~absent))
        exact = (result - self.offset) / self.scale if self.is_packed else result
        stored = self.stored(np.where(lacking, np.float32(0), exact))
        alpha = self.alpha
        if alpha is not None:
            is_filled = (alpha == 0) & ~lacking.any(self._bands, keepdims=True)
            alpha = np.where(is_filled, self.opaque, alpha)
        return replace(self, values=np.where(kept, self.values, stored), alpha=alpha)

    def stored(self, exact: Any) -> Any:
        """Round and clip to what can be stored, short of the numbers that mean no data."""
        dtype = self.values.dtype
        if dtype.kind == "b":
            return exact > 0.5
        info: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        low, high = self.limits or (-np.inf, np.inf)
        low, high = max(low, float(info.min)), min(high, float(self.ceiling or info.max))
        if dtype.kind == "f":
            return np.clip(exact, low, high).astype(dtype)
        # The greatest 64-bit integers round up as floats.
        high -= 2048 * (high >= 2**63)
        rounded = stored = np.clip(np.rint(exact), low, high)
        for value in self.nodata:
            below, above = (_next_free(value, way, self.nodata) for way in (-1, 1))
            is_up = ((exact - below > above - exact) | (below < low)) & (above <= high)
            stored = np.where(rounded == value, np.where(is_up, above, below), stored)
        return stored.astype(dtype)

    def labelled(self, labels: Any, n_classes: int) -> Picture:
        """Hold labels, with −1 for no data, along the same axes and in the same place."""
        values = labels.astype(np.min_scalar_type(-n_classes), copy=False)
        values = np.expand_dims(values, self._bands) if self._bands else values
        bare = replace(self, alpha=None, unit="", channels=(), icc_profile=None, **_PLAIN)
        return replace(bare, values=values, nodata=(-1,), n_classes=n_classes)

    def coloured(self, palette: Array) -> Picture:
        """Look the values up in rows of red, green, blue and perhaps alpha."""
        is_grey = (palette[:, :3] == palette[:, :1]).all() and self.icc_profile is None
        wide = self if is_grey or "c" in self.axes else self.arranged(self.axes + "c")
        planes = [
            by_chunk(lambda i, row=row: row.take(i, mode="clip"), wide.values, np.uint8)
            for row in palette.T
        ]
        alpha = planes[3] if (palette[:, 3:] < 255).any() else wide.alpha
        if self.nodata:
            alpha = np.where(wide.absent(), np.uint8(0), np.uint8(255) if alpha is None else alpha)
        values = planes[0] if is_grey else np.concatenate(planes[:3], wide.axes.index("c"))
        return replace(wide, values=values, alpha=alpha, channels=(), **_PLAIN)

    def quantised(self) -> Any:
        """Give the values of a picture of under 8 bits in its own few levels."""
        assert self.bits is not None
        return np.rint(self.values * np.float32((2**self.bits - 1) / 255)).astype(np.uint8)

    # Axes.

    def renamed(self, axes: str) -> Picture:
        """Give the axes other letters. What is known of an axis stays with it."""
        letters = dict(zip(self.axes, axes, strict=True))
        channels = self.channels if letters.get("c") == "c" else ()
        return replace(self, axes=axes, geometry=self.geometry.renamed(letters), channels=channels)

    def arranged(self, order: str) -> Picture:
        """Transpose to `order`, adding and dropping axes of length 1."""
        others = "".join(axis for axis in self.axes if axis not in order)
        if any(self.size(axis) > 1 for axis in others):
            raise ValueError(f"Axes {self.axes} {self.values.shape} do not fit the axes {order}.")

        def arrange(array: Any) -> Any:
            array = array.transpose([self.axes.index(a) for a in others + order if a in self.axes])
            shown = (slice(None) if axis in self.axes else None for axis in order)
            return array[(*[0] * len(others), *shown)]

        names = dict(zip(self.axes, self.dims, strict=False))
        dims = tuple(names.get(axis, "") for axis in order)
        return replace(self._mapped(arrange), axes=order, dims=dims)

    def flipped(self, axis: str) -> Picture:
        return self._mapped(lambda array: np.flip(array, self.axes.index(axis)))

    def upright(self, orientation: int) -> Picture:
        """Undo an EXIF orientation."""
        picture = self
        if orientation in (5, 6, 7, 8):
            swapped = self.axes.translate(str.maketrans("xy", "yx"))
            picture = replace(self.renamed(swapped).arranged(self.axes), dims=self.dims)
        for axis in "y" * (orientation in (3, 4, 7, 8)) + "x" * (orientation in (2, 3, 6, 7)):
            picture = picture.flipped(axis)
        return picture

    def bands(self, kept: Sequence[int]) -> Picture:
        """Keep only some channels."""
        if len(kept) == self.size("c"):
            return self
        axis = self.axes.index("c")
        return self._mapped(lambda a: np.take(a, kept, axis) if a.shape[axis] > 1 else a)

    def with_bands(self, kept: Sequence[int], part: Picture) -> Picture:
        """Put back the channels that `bands` gave, which have since been restored."""
        if part.n_classes or len(kept) == self.size("c"):
            return part
        axis = self.axes.index("c")
        planes = [
            np.take(part.values, [kept.index(i)], axis)
            if i in kept
            else np.take(self.values, [i], axis)
            for i in range(self.size("c"))
        ]
        return replace(self, values=np.concatenate(planes, axis), alpha=part.alpha)

    def with_alpha_apart(self) -> Picture:
        """Take the last channel for alpha. Grey is left without an axis of channels."""
        before = (slice(None),) * self.axes.index("c")
        values, alpha = (self.values[(*before, part)] for part in (slice(-1), slice(-1, None)))
        apart = replace(self, values=values, alpha=alpha)
        return apart if apart.size("c") > 1 else apart.arranged(self.axes.replace("c", ""))

    def with_alpha_joined(self) -> Picture:
        """Put alpha back as the last channel."""
        if self.alpha is None:
            return self
        wide = self if "c" in self.axes else self.arranged(self.axes + "c")
        values = np.concatenate([wide.values, wide.alpha], wide.axes.index("c"))
        return replace(wide, values=values, alpha=None)

    def _mapped(self, function: Any) -> Picture:
        arrays = {key: getattr(self, key) for key in ("values", "alpha", "scale", "offset")}
        return replace(self, **{k: function(a) for k, a in arrays.items() if np.ndim(a)})

    @property
    def _bands(self) -> tuple[int, ...]:
        return (self.axes.index("c"),) if "c" in self.axes else ()

    @property
    def _is_dark_ok(self) -> bool:
        """In 8-bit colour, a zero in one band alone is a dark pixel and not a gap."""
        return bool(self._bands) and self.values.dtype == np.uint8 and self.is_colour


# Numbers that mean just what they say.
_PLAIN: dict[str, Any] = {
    "nodata": (),
    "limits": None,
    "scale": 1.0,
    "offset": 0.0,
    "bits": None,
    "ceiling": None,
    "is_as_stored": False,
}


def _finite(values: Array) -> Array:
    infinite = np.isinf(values)
    return np.where(infinite, values.dtype.type(np.nan), values) if infinite.any() else values


def _next_free(value: float, way: int, taken: tuple[float, ...]) -> float:
    return float(next(n for n in count(int(value), way) if n not in taken))


def opaque(dtype: np.dtype[Any]) -> Any:
    return dtype.type(np.iinfo(dtype).max if dtype.kind in "iu" else 1)


def can_hold(dtype: np.dtype[Any], value: float) -> bool:
    """Tell whether a type has a number. A no-data value that it lacks marks nothing."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return bool(np.isinf(dtype.type(value)) == np.isinf(value))
    if dtype.kind == "b":
        return value in (0, 1)
    return bool(np.iinfo(dtype).min <= value <= float(np.iinfo(dtype).max) and value % 1 == 0)
