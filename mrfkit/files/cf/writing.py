"""From pictures to the variables that hold them."""

import posixpath
import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrfkit.containers import labelled
from mrfkit.files.cf.dataset import UNNAMED, Dataset, Native, Variable
from mrfkit.files.cf.place import described
from mrfkit.files.geometry import Place
from mrfkit.files.picture import Picture

_DIMENSIONS = {"n": "image", "t": "time", "c": "band", "z": "z", "y": "y", "x": "x"}
_STATISTICS = re.compile("actual_range|statistics_", re.IGNORECASE)


def replacements(pictures: Sequence[Picture]) -> dict[str, Variable]:
    """Give the variables that take the place of those the pictures came from, or join them."""
    found = {}
    for picture in pictures:
        name, variables = picture.native.name, picture.native.dataset.variables
        found[name] = like(variables[name], picture)
        if picture.geometry.is_respaced and not picture.geometry.is_spacing_fixed:
            rulers = _rulers(picture, dict(zip(picture.axes, picture.dims, strict=True)))
            for dim, ruler in rulers.items():
                if (path := posixpath.join(posixpath.dirname(name), dim)) not in variables:
                    found[path] = ruler
    return found


def converted(pictures: Sequence[Picture]) -> Dataset:
    """Give all that a file of another format is to hold: the pictures, and their dataset."""
    if not _has_dataset(pictures[0]):
        parts = [_new(picture, f"_{i}" * (len(pictures) > 1)) for i, picture in enumerate(pictures)]
        return Dataset({"": {"Conventions": "CF-1.8"}}, dict(ChainMap(*parts[::-1])))
    dataset = pictures[0].native.dataset
    variables = {name: each for name, each in dataset.variables.items() if _is_portable(each)}
    for name, each in replacements(pictures).items():
        # Another format does not know what this one leaves in values that were never written.
        marked = {} if each.unwritten is None else {"_FillValue": each.unwritten}
        variables[name] = replace(each, attrs=marked | each.attrs)
    for picture in pictures:
        if picture.geometry.place and "_CRS" in variables[picture.name].attrs:
            _restate_place(variables, picture, picture.geometry.place)
    return Dataset(dataset.groups, variables)


def _restate_place(variables: dict[str, Variable], picture: Picture, place: Place) -> None:
    """Put into CF's terms the system that GDAL keeps in an attribute of a Zarr array."""
    mapping, axes = described(place)
    group, image = posixpath.dirname(picture.name), variables[picture.name]
    variables[posixpath.join(group, "spatial_ref")] = Variable((), np.array(0, np.int32), mapping)
    attrs = {key: value for key, value in image.attrs.items() if key != "_CRS"}
    variables[picture.name] = replace(image, attrs=attrs | {"grid_mapping": "spatial_ref"})
    for axis, attrs in axes.items():
        for path in picture.native.dataset.near(
            picture.dims[picture.axes.index(axis)], picture.name
        ):
            variables[path] = replace(variables[path], attrs=attrs | variables[path].attrs)


def left_behind(picture: Picture) -> list[str]:
    """Name what `converted` cannot take along."""
    if not _has_dataset(picture):
        return []
    dataset = picture.native.dataset
    names = [f"the variable {n}" for n, each in dataset.variables.items() if not _is_portable(each)]
    return names + ["its variables of unknown types"] * (not dataset.is_complete)


def like(original: Variable, picture: Picture) -> Variable:
    """Put a result into the variable that it came from."""
    if picture.n_classes:
        picture = picture.arranged(picture.axes.replace("c", ""))
        missing = picture.values.dtype.type(-1)
        attrs = labelled.still_true(original.attrs, False, missing) | {"_FillValue": missing}
        return Variable(picture.dims, picture.values, attrs)
    attrs = {key: value for key, value in original.attrs.items() if not _STATISTICS.match(key)}
    values, dtype = picture.values, original.data.dtype
    declared = replace(picture, nodata=labelled.no_data(attrs, dtype)).mark
    # A further no-data value, which the user gave, joins the declared one or becomes it.
    for mark in (m for m in picture.nodata if np.isfinite(m) and m not in original.gaps):
        if declared is None:
            attrs["missing_value"] = np.array(mark, values.dtype).astype(dtype)[()]
        else:
            values = np.where(values == mark, declared, values)
    return replace(original, data=values.astype(dtype.newbyteorder("=")), attrs=attrs)


def _has_dataset(picture: Picture) -> bool:
    """Tell a variable of a dataset from an array on its own, or one that names no dimension."""
    is_variable = type(picture.native) is Native and bool(picture.name)
    return is_variable and not picture.dims[0].startswith(UNNAMED)


def _is_portable(variable: Variable) -> bool:
    return variable.data.dtype.kind not in "Vc" and variable.data.dtype != np.float16


def _new(picture: Picture, suffix: str) -> dict[str, Variable]:
    """Describe a picture from another format. With a `suffix`, it shares no dimension."""
    is_banded = np.ndim(picture.scale) or np.ndim(picture.offset)
    picture = picture.unpacked() if is_banded else picture.marked_alike()
    kept = picture.axes.replace("c", "") if picture.n_classes else picture.axes
    dims = {axis: dim + suffix for axis, dim in _DIMENSIONS.items() if axis in kept}
    picture = picture.arranged("".join(dims))
    attrs = {"units": picture.unit or None, "_FillValue": picture.mark}
    if picture.is_packed:
        attrs |= {"scale_factor": picture.scale, "add_offset": picture.offset}
    variables = _rulers(picture, dims)
    if any(picture.channels) and "c" not in dims:
        attrs["long_name"] = picture.channels[0]
    elif any(picture.channels) and len(picture.channels) == picture.size("c"):
        variables[f"band_name{suffix}"] = Variable(
            (dims["c"],), np.array(picture.channels, object), {}
        )
    if picture.geometry.place:
        mapping, axes = described(picture.geometry.place)
        for axis, each in axes.items():
            variables.pop(dims[axis], None)
            if (centres := picture.geometry.place.centres(axis, picture.size(axis))) is not None:
                variables[dims[axis]] = Variable((dims[axis],), centres, each)
        attrs["grid_mapping"] = f"spatial_ref{suffix}"
        variables[f"spatial_ref{suffix}"] = Variable((), np.array(0, np.int32), mapping)
    attrs["coordinates"] = " ".join(name for name in variables if name not in dims.values()) or None
    attrs = {key: value for key, value in attrs.items() if value is not None}
    name = ("labels" if picture.n_classes else "restored") + suffix
    return variables | {name: Variable(tuple(dims.values()), picture.values, attrs)}


def _rulers(picture: Picture, dims: dict[str, str]) -> dict[str, Variable]:
    """Make a coordinate for each axis whose step is known."""
    return {
        dims[axis]: Variable(
            (dims[axis],),
            float(step) * np.arange(picture.size(axis)),
            {"units": unit} if unit else {},
        )
        for axis, (step, unit) in picture.steps.items()
        if axis in dims
    }
