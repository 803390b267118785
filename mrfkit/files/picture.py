"""An image as a file holds it, and the way between its stored numbers and what they mean."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mrfkit.containers.units import Steps, in_base_unit, relative_spacing


@dataclass(frozen=True)
class Place:
    """A coordinate reference system, and the affine map from a pixel's corner in GDAL's order."""

    crs: str | None
    transform: tuple[float, ...]


@dataclass(frozen=True)
class Picture:
    """Stored numbers, in memory or lazy, and what a file says of them.

    Attributes
    ----------
    axes : str
        A letter for each axis, or "?" where the file does not tell.
    alpha : array, optional
        With the same axes, and one channel. Where it is zero there is no data.
    nodata : tuple of float
        Stored numbers that mean no data, as do those outside `limits`.
    scale, offset : float or ndarray
        A value is `offset` + `scale` × the stored number.
    bits : int, optional
        The depth, if less than the type's. Under 8 bits, values are spread from 0 to 255.
    is_located : bool
        Whether its own format says where it lies, even if not as a `place`.
    n_classes : int
        Zero, unless the values are labels.
    native : object
        Whatever else the format's own writer needs to give back the same kind of file.
    """

    values: Any
    axes: str
    alpha: Any = None
    nodata: tuple[float, ...] = ()
    limits: tuple[float, float] | None = None
    scale: Any = 1.0
    offset: Any = 0.0
    bits: int | None = None
    steps: Steps = field(default_factory=dict)
    place: Place | None = None
    is_located: bool = False
    icc_profile: bytes | None = None
    name: str = ""
    n_classes: int = 0
    format: str = ""
    native: Any = None

    @property
    def is_packed(self) -> bool:
        return bool(np.any(self.scale != 1) or np.any(self.offset != 0))

    @property
    def spacing(self) -> tuple[float, ...]:
        return relative_spacing(self.steps, self.axes)

    @property
    def opaque(self) -> Any:
        dtype = self.alpha.dtype
        return dtype.type(np.iinfo(dtype).max if dtype.kind in "iu" else 1)

    def size(self, axis: str) -> int:
        return int(self.values.shape[self.axes.index(axis)]) if axis in self.axes else 1

    def metres(self, axis: str) -> float | None:
        """Give a pixel's size along an axis, if it is known as a length."""
        length, unit = in_base_unit(*self.steps.get(axis, (0, "")))
        return length if unit == "m" and length > 0 else None

    def data(self, mask: Any = None) -> Any:
        """Give the values, with NaN for no data and where `mask` is False."""
        values, gaps = self.values, [] if mask is None else [~mask]
        if self.is_packed:
            values = values.astype(float) * self.scale + self.offset
        if self.alpha is not None:
            gaps.append(self.alpha == 0)
        if self.nodata or self.limits:
            absent = self._absent()
            gaps.append(absent.all(self._bands, keepdims=True) if self._is_dark_ok else absent)
        for gap in gaps:
            values = np.where(gap, np.float32(np.nan), values)
        return values

    def unpacked(self) -> "Picture":
        values = replace(self, alpha=None).data()
        return replace(
            self, values=values, nodata=(), limits=None, scale=1.0, offset=0.0, bits=None
        )

    def marked_alike(self) -> "Picture":
        """Give every gap the first number that means no data, since most formats declare one."""
        marks = [value for value in self.nodata if np.isfinite(value)]
        if not marks or (len(self.nodata) == 1 and not self.limits):
            return self
        values = np.where(self._absent(), self.values.dtype.type(marks[0]), self.values)
        return replace(self, values=values, nodata=(marks[0],))

    def restored(self, result: Any) -> "Picture":
        """Store a result as the input was stored. Pixels that it lacks stay as they were."""
        absent, dtype = self._absent(), self.values.dtype.newbyteorder("=")
        kept = lacking = np.isnan(result)
        if self._bands:
            is_partial = absent.any(self._bands, keepdims=True) & ~absent.all(
                self._bands, keepdims=True
            )
            kept = lacking | (is_partial & (absent if self._is_dark_ok else ~absent))
        exact = (result - self.offset) / self.scale if self.is_packed else result
        stored = self._stored(np.where(lacking, np.float32(0), exact), dtype)
        alpha = self.alpha
        if alpha is not None:
            is_filled = (alpha == 0) & ~lacking.any(self._bands, keepdims=True)
            alpha = np.where(is_filled, self.opaque, alpha)
        return replace(self, values=np.where(kept, self.values, stored).astype(dtype), alpha=alpha)

    def labelled(self, labels: Any, n_classes: int) -> "Picture":
        """Hold labels, with −1 for no data, along the same axes and in the same place."""
        values = labels.astype(np.min_scalar_type(-n_classes), copy=False)
        same = {
            key: getattr(self, key)
            for key in ("steps", "place", "is_located", "name", "format", "native")
        }
        values = np.expand_dims(values, self._bands) if self._bands else values
        return Picture(values, self.axes, nodata=(-1,), n_classes=n_classes, **same)

    def arranged(self, order: str) -> "Picture":
        """Transpose to `order`, adding and dropping axes of length 1."""
        others = "".join(axis for axis in self.axes if axis not in order)
        if any(self.size(axis) > 1 for axis in others):
            raise ValueError(f"Axes {self.axes} {self.values.shape} do not fit the axes {order}.")

        def arrange(array: Any) -> Any:
            array = array.transpose([self.axes.index(a) for a in others + order if a in self.axes])
            shown = (slice(None) if axis in self.axes else None for axis in order)
            return array[(*[0] * len(others), *shown)]

        arrays = {key: getattr(self, key) for key in ("values", "alpha", "scale", "offset")}
        moved = {key: arrange(a) for key, a in arrays.items() if getattr(a, "ndim", 0)}
        return replace(self, axes=order, **moved)

    def upright(self, orientation: int) -> "Picture":
        """Undo an EXIF orientation."""
        y, x, values, steps = self.axes.index("y"), self.axes.index("x"), self.values, self.steps
        if orientation in (5, 6, 7, 8):
            turned = {"x": "y", "y": "x"}
            values, steps = values.swapaxes(y, x), {turned.get(a, a): s for a, s in steps.items()}
        for axis in (y,) * (orientation in (3, 4, 7, 8)) + (x,) * (orientation in (2, 3, 6, 7)):
            values = np.flip(values, axis)
        return replace(self, values=values, steps=steps)

    def with_alpha_apart(self, channel: int = -1) -> "Picture":
        """Take one channel for alpha. Grey is left without an axis of channels."""
        axis, order = self.axes.index("c"), list(range(self.size("c")))
        alpha = np.take(self.values, [order.pop(channel)], axis)
        apart = replace(self, values=np.take(self.values, order, axis), alpha=alpha)
        return apart if len(order) > 1 else apart.arranged(self.axes.replace("c", ""))

    def with_alpha_joined(self) -> "Picture":
        """Put alpha back as the last channel."""
        if self.alpha is None:
            return self
        wide = self if "c" in self.axes else self.arranged(self.axes + "c")
        values = np.concatenate([wide.values, wide.alpha], wide.axes.index("c"))
        return replace(wide, values=values, alpha=None)

    def quantised(self) -> Any:
        """Give the values of a picture of under 8 bits in its own few levels."""
        assert self.bits is not None
        return np.rint(self.values * np.float32((2**self.bits - 1) / 255)).astype(np.uint8)

    @property
    def _bands(self) -> tuple[int, ...]:
        return (self.axes.index("c"),) if "c" in self.axes else ()

    @property
    def _is_dark_ok(self) -> bool:
        """In 8-bit colour, a zero in one band alone is a dark pixel and not a gap."""
        return bool(self._bands) and self.values.dtype == np.uint8

    def _absent(self) -> Any:
        absent = self.values != self.values
        with np.errstate(over="ignore"):
            for value in self.nodata:
                absent = absent | (self.values == value)
        if self.limits:
            absent = absent | (self.values < self.limits[0]) | (self.values > self.limits[1])
        return absent

    def _stored(self, exact: Any, dtype: np.dtype[Any]) -> Any:
        """Round and clip to what can be stored, short of the numbers that mean no data."""
        if dtype.kind == "b":
            return exact > 0.5
        info: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        low, high = self.limits or (-np.inf, np.inf)
        low, high = max(low, float(info.min)), min(high, float(info.max))
        if dtype.kind == "f":
            return np.clip(exact, low, high).astype(dtype)
        # The greatest 64-bit integers round up as floats.
        high = min(high, 2 ** max(self.bits or 64, 8) - 1) - 2048 * (dtype.itemsize == 8)
        stored = np.clip(np.rint(exact), low, high)
        for value in self.nodata:
            is_up = ((exact > value) | (value == low)) & (value != high)
            stored = np.where(stored == value, stored + 2 * is_up.astype(np.int8) - 1, stored)
        return stored.astype(dtype)
