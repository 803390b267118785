"""From pictures to the variables that hold them."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mrfkit.containers import labelled
from mrfkit.files.cf.dataset import UNNAMED, Dataset, Native, Variable
from mrfkit.files.cf.place import described
from mrfkit.files.picture import Picture

_DIMENSIONS = {"n": "image", "t": "time", "z": "z", "y": "y", "x": "x", "c": "band"}


def replacements(pictures: Sequence[Picture]) -> dict[str, Variable]:
    """Give the variables that take the place of those the pictures came from, or join them."""
    found = {}
    for picture in pictures:
        name = picture.native.name
        found[name] = _like(picture.native.dataset.variables[name], picture)
        if picture.is_respaced and not picture.is_spacing_fixed:
            rulers = _rulers(picture, dict(zip(picture.axes, picture.dims, strict=True)))
            paths = {
                posixpath.join(posixpath.dirname(name), dim): each for dim, each in rulers.items()
            }
            found |= {
                path: each
                for path, each in paths.items()
                if path not in picture.native.dataset.variables
            }
    return found


def converted(pictures: Sequence[Picture]) -> Dataset:
    """Give all that a new file is to hold: the pictures, and the rest of their dataset."""
    native = pictures[0].native
    is_named = (
        isinstance(native, Native)
        and pictures[0].name
        and not pictures[0].dims[0].startswith(UNNAMED)
    )
    if not is_named or pictures[0].format == "OME-Zarr":
        parts = [_new(picture, f"_{i}" * (len(pictures) > 1)) for i, picture in enumerate(pictures)]
        return Dataset(
            {"": {"Conventions": "CF-1.8"}}, {k: v for part in parts for k, v in part.items()}
        )
    variables = native.dataset.variables | replacements(pictures)
    for name in (picture.native.name for picture in pictures):
        # Another format does not know what this one leaves in values that were never written.
        if (each := variables[name]).unwritten is not None:
            variables[name] = replace(each, attrs={"_FillValue": each.unwritten} | each.attrs)
    return replace(native.dataset, variables=variables)


def _like(original: Variable, picture: Picture) -> Variable:
    if picture.n_classes:
        picture = picture.arranged(picture.axes.replace("c", ""))
        missing = picture.values.dtype.type(-1)
        attrs = labelled.still_true(original.attrs, False, missing) | {"_FillValue": missing}
        return Variable(picture.dims, picture.values, attrs)
    attrs = {
        k: v
        for k, v in original.attrs.items()
        if not re.match("actual_range|statistics_", k.lower())
    }
    values, dtype = picture.values, original.data.dtype
    declared = labelled.no_data(attrs, dtype)
    known = (
        *declared,
        *labelled.numbers(original.unwritten, dtype, attrs),
        *original.numbers("flag_values"),
    )
    for mark in (mark for mark in picture.nodata if np.isfinite(mark) and mark not in known):
        if (own := replace(picture, nodata=declared).mark) is not None:
            values = np.where(values == mark, own, values)
        else:
            attrs["missing_value"] = np.array(mark, values.dtype).astype(dtype)[()]
    return replace(original, data=values.astype(dtype.newbyteorder("=")), attrs=attrs)


def _new(picture: Picture, suffix: str) -> dict[str, Variable]:
    """Describe a picture from another format. With a `suffix`, it shares no dimension."""
    picture = (
        picture.unpacked()
        if np.ndim(picture.scale) or np.ndim(picture.offset)
        else picture.marked_alike()
    )
    order = "".join(
        a for a in "ntczyx" if a in picture.axes and (a != "c" or not picture.n_classes)
    )
    picture, dims = picture.arranged(order), {axis: _DIMENSIONS[axis] + suffix for axis in order}
    attrs: dict[str, Any] = {"units": picture.unit} if picture.unit else {}
    attrs |= (
        {"scale_factor": picture.scale, "add_offset": picture.offset} if picture.is_packed else {}
    )
    attrs |= {} if picture.mark is None else {"_FillValue": picture.mark}
    variables, others = _rulers(picture, dims), []
    if any(picture.channels) and "c" in dims and len(picture.channels) == picture.size("c"):
        others.append(f"band_name{suffix}")
        variables[others[-1]] = Variable((dims["c"],), np.array(picture.channels, object), {})
    if picture.place:
        mapping, described_axes = described(picture.place)
        for axis, each in described_axes.items():
            variables.pop(dims[axis], None)
            if (centres := picture.place.centres(axis, picture.size(axis))) is not None:
                variables[dims[axis]] = Variable((dims[axis],), centres, each)
        others.append(f"spatial_ref{suffix}")
        variables[others[-1]], attrs["grid_mapping"] = (
            Variable((), np.array(0, np.int32), mapping),
            others[-1],
        )
    attrs |= {"coordinates": " ".join(others)} if others else {}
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
