"""From pictures to a NetCDF file."""

import json
import posixpath
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from mrfkit.files import cf
from mrfkit.files.formats import NETCDF
from mrfkit.files.lazy import slabs
from mrfkit.files.netcdf.reading import chunks_of, groups, opened, path_of, raw
from mrfkit.files.picture import Picture

Variables = Mapping[str, cf.Variable]


def check(picture: Picture) -> None:
    if picture.values.dtype in (np.float16, np.longdouble):
        raise ValueError(f"NetCDF cannot hold values of type {picture.values.dtype}; use .npy.")


def left_out(picture: Picture, is_in_place: bool) -> list[str]:
    if picture.format != NETCDF.name:
        return cf.left_behind(picture)
    is_lost = picture.n_classes and not picture.native.dataset.is_complete
    return ["its variables of types that netCDF4 does not know"] if is_lost else []


def write(path: Path, pictures: Sequence[Picture]) -> None:
    first = pictures[0]
    if first.format != NETCDF.name or first.source is None:
        dataset = cf.converted([_clear_of_default_fill(picture) for picture in pictures])
        with opened(path, "w") as file:
            for name, attrs in dataset.groups.items():
                (file.createGroup(name) if name else file).setncatts(_plain(attrs))
            _add(file, dataset.variables)
        return
    replaced = cf.replacements(pictures)
    added = {name: replaced.pop(name) for name in replaced.keys() - first.native.dataset.variables}
    if first.n_classes or first.unread:
        # A variable can neither change its type nor be deleted, so the rest is copied around it.
        with opened(first.source) as old, opened(path, "w", format=old.data_model) as file:
            _rebuild(old, file, replaced)
            _add(file, added)
        return
    shutil.copyfile(first.source, path)
    with opened(path, "r+") as file:
        for name, given in replaced.items():
            _replace(file[name], given)
        _add(file, added)


def _clear_of_default_fill(picture: Picture) -> Picture:
    """Where no fill value is declared, readers would take saturated integers for no data."""
    values, dtype = picture.values, picture.values.dtype
    if picture.nodata or dtype.kind not in "iu" or dtype.itemsize == 1:
        return picture
    fill = dtype.type(netCDF4.default_fillvals[dtype.str[1:]])
    return replace(picture, values=np.where(values == fill, fill - 1, values))


def _replace(variable: Any, given: cf.Variable) -> None:
    for key in set(variable.ncattrs()) - given.attrs.keys():
        variable.delncattr(key)
    if "missing_value" in given.attrs:
        variable.setncattr("missing_value", given.attrs["missing_value"])
    _fill(variable, given.data)


def _rebuild(old: Any, file: Any, replaced: Variables) -> None:
    types: dict[str, Any] = {}
    contents = []
    for source in groups(old):
        group = file.createGroup(source.path) if source.parent else file
        group.setncatts(source.__dict__)
        for name, dim in source.dimensions.items():
            group.createDimension(name, None if dim.isunlimited() else len(dim))
        for name, each in source.cmptypes.items():
            types[name] = group.createCompoundType(each.dtype, name)
        for name, each in source.vltypes.items():
            types[name] = group.createVLType(each.dtype, name)
        for name, each in source.enumtypes.items():
            types[name] = group.createEnumType(each.dtype, name, each.enum_dict)
        for name, each in source.variables.items():
            given = replaced.get(path_of(each)) or cf.Variable(each.dimensions, each, each.__dict__)
            own_type = types.get(each.datatype.name) if given.data is each else None
            variable = _define(
                group, name, given, own_type or given.data.dtype, _storage(each, given)
            )
            contents.append((variable, given.data))
    # A classic file moves all its data whenever its header grows.
    for variable, data in contents:
        _fill(variable, data)


def _storage(old: Any, given: cf.Variable) -> dict[str, Any]:
    """Give a variable's chunks and filters. Of the compressions, only zlib is always at hand."""
    filters = old.filters() or {}
    options = {key: filters[key] for key in ("shuffle", "fletcher32") if key in filters}
    if any(filters.get(name) for name in ("zlib", "szip", "zstd", "bzip2", "blosc")):
        options |= {"zlib": True, "complevel": min(filters["complevel"], 9) or 4}
    if chunks := chunks_of(old):
        options["chunksizes"] = [chunks[old.dimensions.index(dim)] for dim in given.dims]
    return options | ({"endian": "big"} if given.data is old and old.endian() == "big" else {})


def _add(file: Any, variables: Variables) -> None:
    for path, given in variables.items():
        parent, name = posixpath.split(path)
        group, dtype = file[parent] if parent else file, given.data.dtype
        for dim, size in zip(given.dims, given.data.shape, strict=True):
            if _length(group, dim) != size:
                group.createDimension(dim, size)
        options = {}
        if given.chunks and given.is_numeric:
            options = {"zlib": True, "chunksizes": np.minimum(given.chunks, given.data.shape)}
        is_plain = dtype.kind in "iuf" or dtype == "S1"
        kind = dtype.str[1:] if is_plain else "i1" if dtype.kind == "b" else str
        described = replace(given, attrs=_plain(given.attrs))
        _fill(_define(group, name, described, kind, options), given.data)


def _length(group: Any, dim: str) -> int | None:
    """Give the length of a dimension of a group, or of one above it."""
    while group is not None and dim not in group.dimensions:
        group = group.parent
    return None if group is None else len(group.dimensions[dim])


def _define(group: Any, name: str, given: cf.Variable, kind: Any, options: dict[str, Any]) -> Any:
    attrs = dict(given.attrs)
    fill = attrs.pop("_FillValue", None)
    variable = raw(group.createVariable(name, kind, given.dims, fill_value=fill, **options))
    variable.setncatts(attrs)
    return variable


def _fill(variable: Any, data: Any) -> None:
    as_text = np.vectorize(lambda x: x.decode() if isinstance(x, bytes) else str(x), [object])
    for window, slab in slabs(data, chunks_of(variable)):
        variable[window or ...] = as_text(slab) if variable.dtype is str else slab


def _plain(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """NetCDF has numbers, text and lists of either. What else JSON has is kept as JSON."""

    def plain(value: Any) -> Any:
        items = value if isinstance(value, list) else [value]
        is_rich = any(isinstance(item, dict | list | bool | None) for item in items)
        return json.dumps(value) if is_rich else value

    return {key: plain(value) for key, value in attrs.items() if key != "_NCProperties"}
