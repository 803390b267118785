"""What NetCDF and Zarr have in common: named arrays with attributes, in a tree of groups."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfkit.containers import labelled
from mrfkit.core.component import Array

#: What the dimensions of an array are called if it does not name them.
UNNAMED = "phony_dim_"
_NO_UNIT = ("", "1", "-", "none", "n/a", "unitless", "dimensionless")


@dataclass(frozen=True)
class Variable:
    """An array as it is stored. Nothing is decoded."""

    dims: tuple[str, ...]
    #: It has a shape and a dtype, and gives any window of itself.
    data: Any
    attrs: dict[str, Any]
    chunks: tuple[int, ...] | None = None
    #: What the format leaves in values that were never written, if that means no data.
    unwritten: float | None = None

    @property
    def is_numeric(self) -> bool:
        return self.data.dtype.kind in "biuf" and 0 not in self.data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return labelled.meant_type(self.data.dtype, self.attrs).newbyteorder("=")

    @property
    def packing(self) -> tuple[float, float]:
        """The scale and the offset."""
        scale, offset = (
            labelled.numbers(self.attrs.get(key), np.dtype(float), {})
            for key in ("scale_factor", "add_offset")
        )
        return (*scale, 1.0)[0], (*offset, 0.0)[0]

    def numbers(self, key: str) -> list[float]:
        """Read an attribute that speaks of stored numbers."""
        return labelled.numbers(self.attrs.get(key), self.data.dtype, self.attrs)

    def unpacked(self) -> Array:
        scale, offset = self.packing
        values = np.asarray(self.data[(slice(None),)]).astype(self.dtype)
        return values if (scale, offset) == (1, 0) else values * scale + offset

    @property
    def limits(self) -> tuple[float, float] | None:
        """The valid range, if it excludes anything."""
        keys = ("valid_range", "valid_min", "valid_max")
        both, low, high = map(self.numbers, keys)
        ends = (both[0], both[1]) if len(both) == 2 else ((*low, -np.inf)[0], (*high, np.inf)[0])
        if self.dtype.kind not in "iu":
            return None if ends == (-np.inf, np.inf) else ends
        # CF asks for stored numbers. A range in floats over packed integers is in other units.
        is_float = any(np.asarray(self.attrs.get(key)).dtype.kind == "f" for key in keys)
        is_whole = ends[0] <= np.iinfo(self.dtype).min and ends[1] >= np.iinfo(self.dtype).max
        return None if is_whole or (is_float and self.packing != (1, 0)) else ends

    @property
    def is_flag(self) -> bool:
        """Whether it is all codes. A quantity with a few has a scale, a unit or a range apart."""
        codes, (low, high) = self.numbers("flag_values"), self.limits or (-np.inf, np.inf)
        has_unit = str(self.attrs.get("units", "")).lower() not in _NO_UNIT
        is_apart = codes and not any(low <= code <= high for code in codes)
        is_quantity = self.packing != (1, 0) or has_unit or is_apart
        return not is_quantity and bool(self.attrs.keys() & {"flag_values", "flag_masks"})

    @property
    def gaps(self) -> tuple[float, ...]:
        """The stored numbers that mean no data, the declared ones first."""
        found = list(labelled.no_data(self.attrs, self.data.dtype))
        if "_FillValue" not in self.attrs:
            found += labelled.numbers(self.unwritten, self.data.dtype, self.attrs)
        # The flags of a quantity say why it is missing.
        return tuple(dict.fromkeys(found + ([] if self.is_flag else self.numbers("flag_values"))))


@dataclass(frozen=True)
class Dataset:
    """The attributes of each group, and the variables, by their paths. The root's path is empty."""

    groups: dict[str, dict[str, Any]]
    variables: dict[str, Variable]
    #: Whether the library could open all the variables.
    is_complete: bool = True

    def near(self, name: str, start: str) -> Iterator[str]:
        """Yield the paths that a name can mean in the attributes of a variable, nearest first."""
        while start:
            start = posixpath.dirname(start)
            path = posixpath.normpath(posixpath.join("/", start, name)).lstrip("/")
            if path in self.variables:
                yield path

    def linked(self, name: str, keys: tuple[str, ...]) -> Iterator[str]:
        """Yield the variables that some attributes of a variable name."""
        for key in keys:
            for word in str(self.variables[name].attrs.get(key, "")).split():
                yield from self.near(word.removesuffix(":"), name)

    def coordinates(self, name: str) -> dict[str, Variable]:
        """Find the coordinate of each dimension of a variable, in its group or in one above."""
        variable, found = self.variables[name], dict[str, Variable]()
        for dim, size in zip(variable.dims, variable.data.shape, strict=True):
            for each in (self.variables[path] for path in self.near(dim, name)):
                if each.is_numeric and each.dims == (dim,) and each.data.shape == (size,):
                    found.setdefault(dim, each)
        return found


@dataclass(frozen=True)
class Native:
    """The dataset that a picture came from, and its path there."""

    dataset: Dataset
    name: str
