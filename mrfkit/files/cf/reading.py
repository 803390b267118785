"""From a dataset's variables to pictures."""

import posixpath
from dataclasses import replace
from pathlib import Path

from mrfkit.containers import labelled
from mrfkit.containers.axes import declared_letter
from mrfkit.files.cf.dataset import UNNAMED, Dataset, Native, Variable
from mrfkit.files.cf.place import place_of
from mrfkit.files.geometry import Geometry
from mrfkit.files.lazy import Request, load
from mrfkit.files.picture import Picture

# Attributes that name the variables which describe another.
_LINKS = ("coordinates", "bounds", "ancillary_variables", "cell_measures", "formula_terms")


def read(path: Path, dataset: Dataset, request: Request) -> list[Picture]:
    """Make a picture of each quantity that has the dimensions y and x, or failing that, any two."""
    arrays = {n: v for n, v in dataset.variables.items() if len(v.dims) > 1 and v.is_numeric}
    if not arrays:
        raise ValueError("it has no variable of numbers in two or more dimensions.")
    linked = {found for name in dataset.variables for found in dataset.linked(name, _LINKS)}
    usual = {
        name: labelled.letters(variable.dims, dataset.coordinates(name))
        for name, variable in arrays.items()
        if not (name in linked or _is_position(name, variable))
        and (request.is_mask or not variable.is_flag)
    }
    planes = [name for name, letters in usual.items() if "y" in letters and "x" in letters]
    names = request.chosen({name: name in (planes or usual) for name in arrays})
    if not names:
        raise ValueError(f"{list(arrays)} are flags or coordinates. To take one, pass --variable.")
    return [replace(picture_of(path, dataset, n, request, len(names)), name=n) for n in names]


def picture_of(
    path: Path, dataset: Dataset, name: str, request: Request, n_images: int = 1
) -> Picture:
    variable, found = dataset.variables[name], dataset.coordinates(name)
    data, dims = variable.data, variable.dims
    request.check_size(data.shape)
    values = load(path, data.__getitem__, data.shape, data.dtype, variable.chunks, n_images)
    axes = _axes(labelled.letters(dims, found))
    rulers = {a: found[dim] for a, dim in zip(axes, dims, strict=True) if dim in found and a != "?"}
    positions = {axis: ruler.unpacked() for axis, ruler in rulers.items()}
    steps = {
        a: labelled.step(r.dims[0], positions[a], r.attrs) for a, r in rulers.items() if a in "zyx"
    }
    is_swath = any(
        _is_position(n, v) and {*v.dims} <= {*dims} for n, v in dataset.variables.items()
    )
    geometry = Geometry(
        {axis: step for axis, step in steps.items() if step},
        positions,
        place_of(dataset, name, rulers),
        has_anchors="grid_mapping" in variable.attrs or is_swath,
        is_spacing_fixed=bool(steps) or dims[0].startswith(UNNAMED),
    )
    # Every code of a mask counts, even if it has a unit.
    codes = set(variable.numbers("flag_values") if request.is_mask else ())
    codes -= set(labelled.no_data(variable.attrs, data.dtype))
    return Picture(
        values.astype(variable.dtype, copy=False),
        axes,
        dims,
        nodata=tuple(gap for gap in variable.gaps if gap not in codes),
        limits=variable.limits,
        is_colour=not variable.gaps,
        scale=variable.packing[0],
        offset=variable.packing[1],
        unit=str(variable.attrs.get("units", "")),
        channels=_channels(dataset, name, dims[axes.index("c")]) if "c" in axes else (),
        geometry=geometry,
        native=Native(dataset, name),
    )


def _channels(dataset: Dataset, name: str, dim: str) -> tuple[str, ...]:
    """Find a coordinate of text along the channels."""
    for path in (*dataset.near(dim, name), *dataset.linked(name, ("coordinates",))):
        labels = dataset.variables[path]
        if labels.dims == (dim,) and labels.data.dtype.kind in "OUT":
            return tuple(map(str, labels.data[(slice(None),)]))
    return ()


def _is_position(name: str, variable: Variable) -> bool:
    is_named = posixpath.basename(name).lower() in ("lat", "lon", "latitude", "longitude")
    return is_named or declared_letter(variable.attrs) in "yx"


def _axes(letters: str) -> str:
    """Take the dimensions that are not understood, or that repeat a letter, for separate images."""
    if not {"y", "x"} <= set(letters):
        return "yx" if len(letters) == 2 else "?" * len(letters)
    spare = iter(axis for axis in "nt" if axis not in letters)
    return "".join(
        next(spare, "?") if letter == "?" or letter in letters[i + 1 :] else letter
        for i, letter in enumerate(letters)
    )
