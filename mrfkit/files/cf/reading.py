"""From a dataset's variables to pictures."""

import posixpath
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrfkit.containers import labelled
from mrfkit.containers.axes import declared_letter
from mrfkit.files.cf.dataset import UNNAMED, Dataset, Native, Variable
from mrfkit.files.cf.place import place_of
from mrfkit.files.lazy import Request, load
from mrfkit.files.picture import Picture

# Attributes that name the variables which describe another.
_LINKS = ("coordinates", "bounds", "ancillary_variables", "cell_measures", "formula_terms")


def read(path: Path, dataset: Dataset, request: Request) -> list[Picture]:
    """Make a picture of each quantity that has the dimensions y and x, or failing that, any two."""
    arrays = {n: v for n, v in dataset.variables.items() if len(v.dims) > 1 and v.is_numeric}
    if not arrays:
        raise ValueError("it has no variable of numbers in two or more dimensions.")
    linked = {
        found
        for name, variable in dataset.variables.items()
        for key in _LINKS
        for word in str(variable.attrs.get(key, "")).split()
        for found in dataset.near(word, name)
    }
    usual = [
        name
        for name, variable in arrays.items()
        if name not in linked
        and not _is_position(name, variable)
        and (request.is_mask or not _is_flag(variable))
    ]
    planes = [
        n
        for n in usual
        if {"y", "x"} <= {*labelled.letters(arrays[n].dims, dataset.coordinates(n))}
    ]
    names = request.chosen({name: name in (planes or usual) for name in arrays})
    if not names:
        raise ValueError(f"{list(arrays)} are flags or coordinates. To take one, pass --variable.")
    return [
        replace(picture_of(path, dataset, name, request, len(names)), name=name) for name in names
    ]


def picture_of(
    path: Path, dataset: Dataset, name: str, request: Request, n_images: int = 1
) -> Picture:
    variable, coordinates = dataset.variables[name], dataset.coordinates(name)
    data, dims, attrs = variable.data, variable.dims, variable.attrs
    request.check_size(data.shape)
    values = load(path, data.__getitem__, data.shape, data.dtype, variable.chunks, n_images)
    axes = _axes(labelled.letters(dims, coordinates))
    known = {
        axis: dim
        for axis, dim in zip(axes, dims, strict=True)
        if dim in coordinates and axis != "?"
    }
    positions = {axis: coordinates[dim].unpacked() for axis, dim in known.items()}
    steps = {
        a: labelled.step(dim, positions[a], coordinates[dim].attrs)
        for a, dim in known.items()
        if a in "zyx"
    }
    nodata = list(labelled.no_data(attrs, data.dtype))
    if "_FillValue" not in attrs:
        nodata += labelled.numbers(variable.unwritten, data.dtype, attrs)
    # The flags of a quantity say why it is missing.
    nodata += [] if _is_flag(variable) or request.is_mask else variable.numbers("flag_values")
    is_swath = any(
        _is_position(n, v) and {*v.dims} <= {*dims} for n, v in dataset.variables.items()
    )
    return Picture(
        values.astype(variable.dtype, copy=False),
        axes,
        dims,
        nodata=tuple(dict.fromkeys(nodata)),
        limits=_limits(variable),
        scale=variable.packing[0],
        offset=variable.packing[1],
        unit=str(attrs.get("units", "")),
        steps={axis: step for axis, step in steps.items() if step},
        is_spacing_fixed=any(a in "zyx" for a in known) or dims[0].startswith(UNNAMED),
        place=place_of(dataset, name, {a: coordinates[dim] for a, dim in known.items()}),
        coordinates=positions,
        is_located="grid_mapping" in attrs or is_swath,
        native=Native(dataset, name),
    )


def _is_position(name: str, variable: Variable) -> bool:
    is_named = posixpath.basename(name).lower() in ("lat", "lon", "latitude", "longitude")
    return is_named or declared_letter(variable.attrs) in "yx"


def _is_flag(variable: Variable) -> bool:
    """Tell codes from a quantity that has a few, which is packed, or has a unit or a range apart."""
    codes, limits = variable.numbers("flag_values"), _limits(variable)
    has_unit = str(variable.attrs.get("units", "")).lower() not in (
        "",
        "1",
        "-",
        "none",
        "n/a",
        "unitless",
        "dimensionless",
    )
    is_apart = codes and limits and not any(limits[0] <= code <= limits[1] for code in codes)
    is_quantity = variable.packing != (1, 0) or has_unit or is_apart
    return not is_quantity and ("flag_values" in variable.attrs or "flag_masks" in variable.attrs)


def _axes(letters: str) -> str:
    """Take the dimensions that are not understood, or that repeat a letter, for separate images."""
    if not {"y", "x"} <= set(letters):
        return "yx" if len(letters) == 2 else "?" * len(letters)
    spare = iter(axis for axis in "nt" if axis not in letters)
    return "".join(
        next(spare, "?") if letter == "?" or letter in letters[i + 1 :] else letter
        for i, letter in enumerate(letters)
    )


def _limits(variable: Variable) -> tuple[float, float] | None:
    keys = ("valid_range", "valid_min", "valid_max")
    both, low, high = map(variable.numbers, keys)
    low, high = (both[:1], both[1:]) if len(both) == 2 else (low or [-np.inf], high or [np.inf])
    if variable.dtype.kind not in "iu":
        return None if (low[0], high[0]) == (-np.inf, np.inf) else (low[0], high[0])
    # CF asks for stored numbers. A range in floats over packed integers is in other units.
    is_float = any(
        np.asarray(variable.attrs[k]).dtype.kind == "f" for k in keys if k in variable.attrs
    )
    info = np.iinfo(variable.dtype)
    is_whole = low[0] <= info.min and high[0] >= info.max
    return None if is_whole or (is_float and variable.packing != (1, 0)) else (low[0], high[0])
