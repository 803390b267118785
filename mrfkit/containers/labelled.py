"""What a `DataArray` says of itself, and what of that still holds for a result."""

import re
import sys
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from mrfkit.containers.axes import letter_of
from mrfkit.containers.units import Steps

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


def letters(array: Any) -> str:
    """Give each dimension's letter, or "?" for one that is not understood."""
    found = [letter_of(dim, array[dim].attrs if dim in array.coords else {}) for dim in array.dims]
    if "height" in array.dims and "y" not in found:
        found[array.dims.index("height")] = "y"
    return "".join(found)


def understood_letters(array: Any) -> str:
    found = letters(array)
    pairs = zip(array.dims, found, strict=True)
    if unclear := [dim for dim, letter in pairs if letter == "?" or found.count(letter) > 1]:
        raise ValueError(f"The dimensions {unclear} are not understood; name them with axes=.")
    return found


def steps(array: Any, axes: str) -> Steps:
    """Measure the usual step of each coordinate of space."""
    found = {}
    for dim, letter in zip(array.dims, axes, strict=True):
        if letter in "zyx" and dim in array.coords and array[dim].dtype.kind in "iuf":
            places, is_angle = array[dim].to_numpy(), str(dim).lower().startswith(("lat", "lon"))
            unit = str(array[dim].attrs.get("units", "degree" if is_angle else ""))
            # A coordinate that merely counts the pixels is no measure of them.
            if len(places) > 1 and (
                unit or places.dtype.kind == "f" or np.ptp(places) >= len(places)
            ):
                gaps = np.abs(np.diff(places.astype(float)))
                found[letter] = float(gaps[gaps <= 2 * np.median(gaps)].mean()), unit
    return found


def no_data(attrs: Attributes) -> tuple[float, ...]:
    """List the values that are declared to stand for no data."""
    declared = [value for key in NO_DATA if key in attrs for value in np.ravel(attrs[key]).tolist()]
    try:
        return tuple(dict.fromkeys(float(value) for value in declared if value is not None))
    except ValueError:
        raise ValueError(f"The declared no-data values {declared} must be numbers.") from None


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
    if missing == -1 and not attrs.keys() & NO_DATA:
        # NaN speaks for itself, but a file of labels has to be told.
        (result.attrs if "_FillValue" in original.encoding else result.encoding)["_FillValue"] = -1
    return result
