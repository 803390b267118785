"""What NetCDF and Zarr have in common: named arrays with attributes, in a tree of groups."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mrfkit.component import Array
from mrfkit.containers import labelled

#: What the dimensions of an array are called if it does not name them.
UNNAMED = "phony_dim_"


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
        values, (scale, offset) = (
            np.asarray(self.data[(slice(None),)]).astype(self.dtype),
            self.packing,
        )
        return values if (scale, offset) == (1, 0) else values * scale + offset


@dataclass(frozen=True)
class Dataset:
    """The attributes of each group, and the variables, by their paths. The root's path is empty."""

    groups: dict[str, dict[str, Any]]
    variables: dict[str, Variable] = field(default_factory=dict)

    def near(self, name: str, start: str) -> Iterator[str]:
        """Yield the paths that a name can mean in the attributes of a variable, nearest first."""
        while start:
            start = posixpath.dirname(start)
            path = posixpath.normpath(posixpath.join("/", start, name)).lstrip("/")
            if path in self.variables:
                yield path

    def coordinates(self, name: str) -> dict[str, Variable]:
        """Find the coordinate of each dimension of a variable, in its group or in one above."""
        variable, found = self.variables[name], {}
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
