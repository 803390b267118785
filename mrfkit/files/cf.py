"""Datasets under the CF conventions, as NetCDF and Zarr hold them, through xarray."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mrfkit.containers import labelled
from mrfkit.files.lazy import CHUNK, check_size, load
from mrfkit.files.picture import Picture, Place

#: Nothing is decoded, so that whatever is not restored goes back exactly as it was.
RAW: dict[str, Any] = {
    "mask_and_scale": False,
    "decode_times": False,
    "decode_timedelta": False,
    "cache": False,
}
_DIMENSIONS = {"n": "image", "t": "time", "z": "z", "y": "y", "x": "x", "c": "band"}
# What NetCDF leaves in values that were never written. Bytes are exempt.
_UNWRITTEN = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 2**32 - 1} | dict.fromkeys(
    ("f4", "f8"), 9.969209968386869e36
)


@dataclass(frozen=True)
class Native:
    """All the groups of a file, where a variable is among them, and the format's version."""

    groups: dict[str, xr.Dataset]
    group: str
    name: str
    version: Any


def read(path: Path, groups: dict[str, xr.Dataset], limit: int, version: Any) -> list[Picture]:
    """Make a picture of each variable that has the dimensions y and x, or failing that, any two."""
    found = [
        (array, Native(groups, group, str(name), version))
        for group, dataset in groups.items()
        for name, array in dataset.data_vars.items()
        if _is_image(array, dataset)
    ]
    found = [one for one in found if {"y", "x"} <= {*labelled.letters(one[0])}] or found
    if not found:
        raise ValueError("it has no variable of numbers in two or more dimensions.")
    return [_picture(path, array, native, limit) for array, native in found]


def _is_image(array: xr.DataArray, dataset: xr.Dataset) -> bool:
    links = ("bounds", "ancillary_variables", "cell_measures", "formula_terms")
    attrs = [variable.attrs for variable in dataset.variables.values()]
    linked = " ".join(str(each.get(key, "")) for each in attrs for key in links).split()
    role = str(array.attrs.get("standard_name", array.name)).lower()
    is_place = array.name in linked or role in ("lat", "lon", "latitude", "longitude")
    is_flag = "flag_values" in array.attrs or "flag_masks" in array.attrs
    return (
        array.ndim > 1
        and array.size > 0
        and array.dtype.kind in "biuf"
        and not (is_place or is_flag)
    )


def _picture(path: Path, array: xr.DataArray, native: Native, limit: int) -> Picture:
    check_size(array.shape, limit)
    attrs, variable, axes = dict(array.attrs), array.variable, _axes(array)
    stored = array.encoding.get("chunksizes") or array.encoding.get("chunks")
    values = load(path, lambda window: variable[window].values, array.shape, array.dtype, stored)
    if str(attrs.get("_Unsigned")).lower() == "true" and values.dtype.kind == "i":
        signed, unsigned = values.dtype, np.dtype(f"u{values.dtype.itemsize}")
        values = values.astype(unsigned)
        attrs |= {
            k: np.asarray(v).astype(unsigned)
            for k, v in attrs.items()
            if np.asarray(v).dtype == signed
        }
    scale, offset = (
        float(np.ravel(attrs.get(k, v))[0]) for k, v in (("scale_factor", 1), ("add_offset", 0))
    )
    unwritten = _UNWRITTEN.get(values.dtype.str[1:]) if isinstance(native.version, str) else None
    is_unmarked = "_FillValue" not in attrs and unwritten is not None
    return Picture(
        values,
        axes,
        nodata=labelled.no_data(attrs)
        or labelled.no_data({"_FillValue": unwritten} if is_unmarked else {}),
        limits=_limits(attrs, values.dtype, scale, offset),
        scale=scale,
        offset=offset,
        steps=labelled.steps(array, axes),
        place=_place(array, axes, native.groups[native.group]),
        is_located="grid_mapping" in attrs
        or any(c.ndim > 1 or str(c.name).startswith("lat") for c in array.coords.values()),
        name=f"{native.group}/{native.name}".lstrip("/"),
        native=native,
    )


def _axes(array: xr.DataArray) -> str:
    """Take the dimensions that are not understood, or that repeat a letter, for separate images."""
    letters = labelled.letters(array)
    if not {"y", "x"} <= set(letters):
        return "yx" if letters == "??" else "?" * len(letters)
    spare = iter(axis for axis in "nt" if axis not in letters)
    return "".join(
        next(spare, "?") if letter == "?" or letter in letters[i + 1 :] else letter
        for i, letter in enumerate(letters)
    )


def _limits(attrs: dict[Any, Any], dtype: Any, scale: float, offset: float) -> Any:
    ends = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
    given = [end for end in np.ravel(ends) if end is not None]
    # CF asks for stored numbers. A range in floats over packed integers is in other units.
    is_unpacked = (
        dtype.kind != "f" and (scale, offset) != (1, 0) and np.asarray(given).dtype.kind == "f"
    )
    if not given or is_unpacked or np.size(ends) != 2:
        return None
    return tuple(
        sign * np.inf if end is None else float(end)
        for sign, end in zip((-1, 1), ends, strict=True)
    )


def _place(array: xr.DataArray, axes: str, dataset: xr.Dataset) -> Place | None:
    """Read the reference system and an even grid, if the variable has both."""
    name = array.attrs.get("grid_mapping", "spatial_ref")
    mapping = dataset[name].attrs if name in dataset.variables else {}
    crs = mapping.get("crs_wkt") or mapping.get("spatial_ref") or array.attrs.get("crs")
    dims = [array.dims[axes.index(axis)] for axis in "xy" if axis in axes]
    if len(dims) < 2 or not all(dim in array.coords and array[dim].size > 1 for dim in dims):
        text = mapping.get("GeoTransform")
        return Place(crs, tuple(map(float, text.split()))) if text else None
    crs = crs or ("EPSG:4326" if str(dims[0]).lower().startswith("lon") else None)
    if not crs and "GeoTransform" not in mapping:
        return None
    is_km = str(array[dims[0]].attrs.get("units")).lower() in ("km", "kilometer", "kilometre")
    factor = 1e3 if is_km and "kilomet" not in str(crs).lower() else 1
    x, y = (factor * array[dim].to_numpy().astype(float) for dim in dims)
    dx, dy = np.diff(x).mean(), np.diff(y).mean()
    if not (np.allclose(np.diff(x), dx, 0.05, 0) and np.allclose(np.diff(y), dy, 0.05, 0)):
        return None
    return Place(crs and str(crs), (x[0] - dx / 2, dx, 0, y[0] - dy / 2, 0, dy))


def datasets(pictures: Sequence[Picture], kind: str) -> dict[str, xr.Dataset]:
    """Give the groups to write as a `kind`: the input's, with the results in place of its own."""
    if not isinstance(pictures[0].native, Native):
        parts = [_new(picture, f"_{i}" * (len(pictures) > 1)) for i, picture in enumerate(pictures)]
        return {"/": xr.merge(parts, compat="override", combine_attrs="override")}
    groups = {path: dataset.copy() for path, dataset in pictures[0].native.groups.items()}
    for picture in pictures:
        dataset, name = groups[picture.native.group], picture.native.name
        dataset[name] = _like(dataset[name].variable, picture)
    for path, dataset in groups.items():
        groups[path] = dataset = dataset if pictures[0].format == kind else dataset.drop_encoding()
        for name, variable in dataset.variables.items():
            if "_FillValue" not in variable.attrs:
                variable.encoding["_FillValue"] = None
            if variable.size > CHUNK and variable.chunks is None and variable.dtype.kind != "O":
                dataset[name] = variable.chunk("auto")
    return groups


def _like(original: xr.Variable, picture: Picture) -> xr.Variable:
    attrs = original.attrs
    if not picture.n_classes:
        stale = ("actual_range", "statistics_")
        kept = {k: v for k, v in attrs.items() if not str(k).lower().startswith(stale)}
        is_new = picture.nodata and not labelled.no_data(attrs)
        if is_new and picture.nodata[0] not in _UNWRITTEN.values():
            kept["_FillValue"] = np.array(picture.nodata[0], picture.values.dtype).astype(
                original.dtype
            )[()]
        if picture.values.dtype.kind == "f" and original.dtype.kind != "f":  # It was unpacked.
            kept = labelled.still_true(attrs, True, np.nan)
            kept = {k: v for k, v in kept.items() if k not in ("scale_factor", "add_offset")}
            encoding = {k: v for k, v in original.encoding.items() if k != "dtype"}
            return xr.Variable(original.dims, picture.values, kept, encoding)
        return xr.Variable(
            original.dims, picture.values.astype(original.dtype), kept, original.encoding
        )
    dims = [dim for dim, axis in zip(original.dims, picture.axes, strict=True) if axis != "c"]
    values = picture.arranged(picture.axes.replace("c", "")).values
    missing = values.dtype.type(-1)
    attrs = labelled.still_true(attrs, False, missing) | {"_FillValue": missing}
    encoding = {k: v for k, v in original.encoding.items() if k in ("zlib", "complevel")}
    return xr.Variable(dims, values, attrs, encoding)


def _packing(picture: Picture) -> dict[str, Any]:
    return (
        {"scale_factor": picture.scale, "add_offset": picture.offset} if picture.is_packed else {}
    )


def _new(picture: Picture, suffix: str) -> xr.Dataset:
    """Describe a picture from another format. With a `suffix`, it shares no dimension."""
    if np.ndim(picture.scale) or np.ndim(picture.offset):
        picture = picture.unpacked()
    order = "".join(
        a for a in "ntczyx" if a in picture.axes and (a != "c" or not picture.n_classes)
    )
    picture, attrs = picture.arranged(order), _packing(picture)
    values, dims = picture.values, [_DIMENSIONS[axis] + suffix for axis in order]
    if picture.nodata:
        attrs["_FillValue"] = values.dtype.type(min(picture.nodata, key=np.isnan))
    coords: dict[str, Any] = {
        axis + suffix: (axis + suffix, step * np.arange(picture.size(axis)), {"units": unit})
        for axis, (step, unit) in picture.steps.items()
        if axis in order
    }
    if place := picture.place:
        left, dx, skew_x, top, skew_y, dy = place.transform
        for axis, start, step in (("x", left, dx), ("y", top, dy)):
            centres = start + step * (np.arange(picture.size(axis)) + 0.5)
            coords[axis] = (axis, centres, {"units": picture.steps[axis][1], "axis": axis.upper()})
        coords = {} if skew_x or skew_y else coords
        mapping = {"GeoTransform": " ".join(map(str, place.transform))}
        mapping |= dict.fromkeys(["crs_wkt", "spatial_ref"] * bool(place.crs), str(place.crs))
        coords["spatial_ref"], attrs["grid_mapping"] = ((), 0, mapping), "spatial_ref"
    name = ("labels" if picture.n_classes else "restored") + suffix
    return xr.Dataset({name: (dims, values, attrs)}, coords)
