"""What a `DataArray` says of itself, and what of that still holds for a result."""

import re
import sys
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mrfkit.containers import grids
from mrfkit.containers.axes import letter_of
from mrfkit.containers.units import Steps
from mrfkit.core.component import Array

Attributes = Mapping[Any, Any]

NO_DATA = ("_FillValue", "missing_value", "nodata", "nodatavals", "fill_value")
# Attributes that describe the very numbers, and those that describe the quantity they measure.
_NUMBERS = r"statistics_.*|(actual_|valid_|data_)?(range|min|max)|_unsigned"
_QUANTITY = (
    r"(.*_)?units?|(long|standard)_name|cell_methods|flag_(values|masks|meanings)|descriptions"
    r"|scale_factor|add_offset|scales|offsets|ancillary_variables"
)


def is_labelled(item: Any) -> bool:
    # Whoever holds a DataArray has imported xarray; nobody else should wait for it.
    return "xarray" in sys.modules and isinstance(item, sys.modules["xarray"].DataArray)


def letters(dims: Sequence[Hashable], coords: Mapping[Any, Any]) -> str:
    """Give each dimension's letter, or "?" for one that is not understood."""
    found = [letter_of(dim, coords[dim].attrs if dim in coords else {}) for dim in dims]
    if "height" in dims and "y" not in found:
        found[dims.index("height")] = "y"
    return "".join(found)


def understood_letters(array: Any) -> str:
    found = letters(array.dims, array.coords)
    pairs = zip(array.dims, found, strict=True)
    if unclear := [dim for dim, letter in pairs if letter == "?" or found.count(letter) > 1]:
        raise ValueError(f"The dimensions {unclear} are not understood; name them with axes=.")
    return found


def steps(array: Any, axes: str) -> Steps:
    """Measure the usual step of each coordinate of space."""
    found = {
        letter: step(dim, array[dim].to_numpy(), array[dim].attrs)
        for dim, letter in zip(array.dims, axes, strict=True)
        if letter in "zyx" and dim in array.coords and array[dim].dtype.kind in "iuf"
    }
    return {letter: size for letter, size in found.items() if size}


def step(dim: Hashable, places: Array, attrs: Attributes) -> tuple[float, str] | None:
    """Give a coordinate's usual step, and its unit."""
    unit = str(attrs.get("units", "degree" if str(dim).lower().startswith(("lat", "lon")) else ""))
    # A coordinate that merely counts the pixels is no measure of them.
    if len(places) < 2 or not (unit or places.dtype.kind == "f" or np.ptp(places) >= len(places)):
        return None
    gaps = np.abs(np.diff(places.astype(float)))
    gaps = gaps[np.isfinite(gaps)]
    return (float(gaps[gaps <= 2 * np.median(gaps)].mean()), unit) if len(gaps) else None


def aligned(item: Any, image: Any, axes: Mapping[str, Hashable], name: str) -> Any:
    """Turn and flip an array to lie as an image does, whose dimensions are `axes`."""
    own = dict(zip(letters(item.dims, item.coords), item.dims, strict=True))
    theirs = dict(zip(image.dims, letters(image.dims, image.coords), strict=True))
    own.pop("?", None)
    dims = [dim if dim in item.dims else own.get(theirs[dim]) for dim in axes.values()]
    if None in dims or len(set(dims)) < len(dims):
        return item
    item = item.transpose(*dims, ...)
    for (letter, ours), dim in zip(axes.items(), dims, strict=True):
        if ours in image.coords and dim in item.coords and image[ours].size == item[dim].size:
            way = grids.direction(image[ours].to_numpy(), item[dim].to_numpy())
            if not way and letter in "zyx":
                raise grids.another_grid(name, f"its coordinate {dim!r} differs")
            item = item.isel({dim: slice(None, None, way or 1)})
    plane = [image[axes[a]].to_numpy() for a in "xy" if axes.get(a) in image.coords]
    if len(plane) == 2 and (ours := _system(image)):
        point, pixel = np.array([p[0] for p in plane]), np.ptp(plane[0]) / len(plane[0])
        if not grids.is_same_system(ours, _system(item), point, pixel):
            raise grids.another_grid(name, "it has another reference system")
    return item


def _system(array: Any) -> str | None:
    return next((c.attrs["crs_wkt"] for c in array.coords.values() if "crs_wkt" in c.attrs), None)


def meant_type(dtype: np.dtype[Any], attrs: Attributes) -> np.dtype[Any]:
    """Give the type that stored integers stand for. Classic NetCDF has only signed ones."""
    kind = {"true": "u", "false": "i"}.get(str(attrs.get("_Unsigned")).lower())
    return np.dtype(f"{kind}{dtype.itemsize}") if kind and dtype.kind in "iu" else dtype


def numbers(declared: Any, dtype: np.dtype[Any], attrs: Attributes) -> list[float]:
    """Read an attribute that speaks of stored numbers. Text such as "N/A" matches none."""
    found = []
    for value in np.ravel(declared).tolist():
        with suppress(TypeError, ValueError):
            found.append(float(value))
    if (meant := meant_type(dtype, attrs)) == dtype:
        return found
    low, span = np.iinfo(meant).min, 2 ** (8 * meant.itemsize)
    return [(value - low) % span + low for value in found]


def no_data(attrs: Attributes, dtype: np.dtype[Any]) -> tuple[float, ...]:
    """List the values that are declared to stand for no data."""
    declared = (numbers(attrs[key], dtype, attrs) for key in NO_DATA if key in attrs)
    return tuple(dict.fromkeys(value for values in declared for value in values))


def still_true(attrs: Attributes, is_same_quantity: bool, missing: Any = None) -> dict[Any, Any]:
    """Keep the attributes that hold for a result. No data there is `missing`, if given."""
    stale = _NUMBERS if is_same_quantity else f"{_NUMBERS}|{_QUANTITY}"
    kept = {key: value for key, value in attrs.items() if not re.fullmatch(stale, str(key).lower())}
    return kept | {key: missing for key in NO_DATA if key in attrs and missing is not None}


def with_data(
    original: Any, data: Any, dims: list[Hashable], is_same_quantity: bool, missing: float
) -> Any:
    """Label a result like the original, along the dimensions that they share."""
    attrs = still_true(original.attrs, is_same_quantity, missing)
    coords = {name: c for name, c in original.coords.items() if set(c.dims) <= set(dims)}
    result = type(original)(data, coords, dims, attrs=attrs)
    result.name = original.name
    # The rest of an encoding would pack the result into the input's integers.
    result.encoding = {k: v for k, v in original.encoding.items() if k == "grid_mapping"}
    # A file has to be told what means no data. xarray says so of NaN by itself, but GDAL does not.
    was_declared = "_FillValue" in original.encoding
    if (missing == -1 or was_declared) and not attrs.keys() & NO_DATA:
        is_stated = missing == -1 and was_declared
        (result.attrs if is_stated else result.encoding)["_FillValue"] = missing
    return result
