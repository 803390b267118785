"""NetCDF, through netCDF4. A result is a copy of its input, with the arrays replaced."""

import json
import posixpath
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import RLock
from typing import Any

import netCDF4
import numpy as np

from mrfkit.component import Array
from mrfkit.files import cf
from mrfkit.files.lazy import Request, slabs
from mrfkit.files.picture import Picture

# The C library serves one thread at a time.
_LOCK = RLock()


@contextmanager
def _opened(path: Path, *mode: str, **options: Any) -> Iterator[Any]:
    # netCDF4 warns of each type that it does not know, whenever it opens the file.
    with _LOCK, warnings.catch_warnings(action="ignore", category=UserWarning):
        file = netCDF4.Dataset(path, *mode, **options)
        try:
            with file:
                file.set_auto_maskandscale(False)
                file.set_auto_chartostring(False)
                yield file
        finally:
            # If closing fails, as on a full disk, netCDF4 would close again later, and crash.
            if file.data_model.startswith("NETCDF3"):
                netCDF4.Dataset._isopen.__set__(file, 0)


@dataclass(frozen=True)
class _Stored:
    """A variable's values. Whoever asks for some opens the file, so any process can."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, window: Any) -> Array:
        with _opened(self.path) as file:
            return np.asarray(file[self.name][window], self.dtype)


def read(path: Path, request: Request) -> list[Picture]:
    with _LOCK, warnings.catch_warnings(record=True, action="always") as skipped:
        netCDF4.Dataset(path).close()
    with _opened(path) as file:
        if file.data_model.startswith("NETCDF3") and _is_truncated(path, file):
            raise ValueError("it is truncated.")
        dataset = cf.Dataset({group.path[1:]: group.__dict__ for group in _groups(file)})
        for variable in (each for group in _groups(file) for each in group.variables.values()):
            dataset.variables[_name(variable)] = _variable(path, variable)
        is_foreign = not _is_netcdf(file)
    unknown = ("whatever netCDF4 does not understand of it",) * (is_foreign or bool(skipped))
    return [
        replace(p, left_out=unknown * is_foreign, left_out_of_labels=unknown)
        for p in cf.read(path, dataset, request)
    ]


def _groups(group: Any) -> Iterator[Any]:
    yield group
    for child in group.groups.values():
        yield from _groups(child)


def _name(variable: Any) -> str:
    return posixpath.join(variable.group().path, variable.name)[1:]


def _variable(path: Path, variable: Any) -> cf.Variable:
    is_ragged = isinstance(variable.datatype, netCDF4.VLType)
    dtype, chunks, attrs = (
        np.dtype(object if is_ragged else variable.dtype),
        variable.chunking(),
        variable.__dict__,
    )
    if isinstance(variable.datatype, netCDF4.EnumType):
        attrs = {"flag_values": list(variable.datatype.enum_dict.values())} | attrs
    # Bytes are too few to spare one for values that were never written.
    unwritten = (
        netCDF4.default_fillvals.get(dtype.str[1:])
        if dtype.kind in "iuf" and dtype.itemsize > 1
        else None
    )
    data = _Stored(path, _name(variable), variable.shape, dtype)
    return cf.Variable(
        variable.dimensions,
        data,
        attrs,
        tuple(chunks) if isinstance(chunks, list) else None,
        unwritten,
    )


def _is_netcdf(file: Any) -> bool:
    """The library reads other HDF5 files too, but cannot change them."""
    return bool(file.data_model.startswith("NETCDF3") or file.getncattr("_IsNetcdf4"))


def _is_truncated(path: Path, file: Any) -> bool:
    """On disk the library reads zeros past the end of a classic file. In memory it refuses."""
    if (
        sum(each.size * each.dtype.itemsize for each in file.variables.values())
        > path.stat().st_size
    ):
        return True
    # It does not open a sound file from memory if that ends right after its header.
    with suppress(PermissionError), _opened(path, memory=np.memmap(path, mode="r")) as mapped:
        try:
            for each in (each for each in mapped.variables.values() if each.size):
                each[(-1,) * each.ndim]
        except RuntimeError:
            return True
    return False


def check(picture: Picture) -> None:
    if picture.values.dtype in (np.float16, np.longdouble):
        raise ValueError(f"NetCDF cannot hold values of type {picture.values.dtype}; use .npy.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    first = pictures[0]
    if first.format != "NetCDF" or first.source is None:
        dataset = cf.converted(pictures)
        with _opened(path, "w") as file:
            for name, attrs in dataset.groups.items():
                (file.createGroup(name) if name else file).setncatts(_plain(attrs))
            _add_all(file, dataset.variables)
        return
    new = cf.replacements(pictures)
    if first.n_classes or first.left_out:
        # A variable can neither change its type nor be deleted, so the rest is copied around it.
        with _opened(first.source) as old, _opened(path, "w", format=old.data_model) as file:
            _copy(old, file, new)
            _add_all(
                file, {k: v for k, v in new.items() if k not in first.native.dataset.variables}
            )
        return
    shutil.copyfile(first.source, path)
    with _opened(path, "r+") as file:
        for name in [name for name in new if name in first.native.dataset.variables]:
            variable, given = file[name], new.pop(name)
            for key in set(variable.ncattrs()) - given.attrs.keys():
                variable.delncattr(key)
            variable.setncatts({k: v for k, v in given.attrs.items() if k == "missing_value"})
            _fill(variable, given.data)
        _add_all(file, new)


def _copy(old: Any, file: Any, replaced: Mapping[str, cf.Variable]) -> None:
    types, contents = {}, []
    for source in _groups(old):
        group = file.createGroup(source.path) if source.parent else file
        group.setncatts(source.__dict__)
        for name, dim in source.dimensions.items():
            group.createDimension(name, None if dim.isunlimited() else len(dim))
        types |= {
            name: group.createCompoundType(t.dtype, name) for name, t in source.cmptypes.items()
        }
        types |= {name: group.createVLType(t.dtype, name) for name, t in source.vltypes.items()}
        types |= {
            name: group.createEnumType(t.dtype, name, t.enum_dict)
            for name, t in source.enumtypes.items()
        }
        for name, each in source.variables.items():
            kind = types.get(getattr(each.datatype, "name", None), each.dtype)
            given = replaced.get(_name(each), cf.Variable(each.dimensions, each, each.__dict__))
            kind = kind if given.data is each else given.data.dtype
            contents.append(
                (_define(group, name, given, kind, _storage(each, given.dims)), given.data)
            )
    # A classic file moves all its data whenever its header grows.
    for variable, data in contents:
        _fill(variable, data)


def _storage(variable: Any, dims: tuple[str, ...]) -> dict[str, Any]:
    filters, chunks = variable.filters() or {}, variable.chunking()
    is_compressed = any(filters.get(name) for name in ("zlib", "szip", "zstd", "bzip2", "blosc"))
    options = {key: filters[key] for key in ("shuffle", "fletcher32") if key in filters}
    options |= (
        {"zlib": True, "complevel": min(filters["complevel"], 9) or 4} if is_compressed else {}
    )
    if isinstance(chunks, list):
        options["chunksizes"] = [chunks[variable.dimensions.index(dim)] for dim in dims]
    return options


def _add_all(file: Any, variables: Mapping[str, cf.Variable]) -> None:
    for path, given in variables.items():
        parent, name = posixpath.split(path)
        group, dtype = file[parent] if parent else file, given.data.dtype
        for dim, size in zip(given.dims, given.data.shape, strict=True):
            if _length(group, dim) != size:
                group.createDimension(dim, size)
        is_text = dtype.kind in "OUTSMm" and dtype != "S1"
        kind = str if is_text else np.int8 if dtype.kind == "b" else dtype.newbyteorder("=")
        chunks = (
            given.chunks
            and kind is not str
            and np.minimum(given.chunks, given.data.shape).clip(1).tolist()
        )
        options = {"zlib": True, "chunksizes": chunks} if chunks else {}
        _fill(
            _define(group, name, replace(given, attrs=_plain(given.attrs)), kind, options),
            given.data,
        )


def _length(group: Any, dim: str) -> int | None:
    return (
        None
        if group is None
        else len(group.dimensions[dim])
        if dim in group.dimensions
        else _length(group.parent, dim)
    )


def _define(group: Any, name: str, given: cf.Variable, kind: Any, options: dict[str, Any]) -> Any:
    attrs = dict(given.attrs)
    if isinstance(kind, np.dtype) and kind.byteorder == ">":
        options = options | {"endian": "big"}
    variable = group.createVariable(
        name, kind, given.dims, fill_value=attrs.pop("_FillValue", None), **options
    )
    variable.set_auto_maskandscale(False)
    variable.set_auto_chartostring(False)
    variable.setncatts(attrs)
    return variable


def _fill(variable: Any, data: Any) -> None:
    chunks = variable.chunking()
    for window, slab in slabs(data, tuple(chunks) if isinstance(chunks, list) else None):
        variable[window or ...] = (
            np.vectorize(_text, [object])(slab) if variable.dtype is str else slab
        )


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _plain(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """NetCDF has numbers, text and lists of either. What else JSON has is kept as JSON."""

    def is_plain(value: Any) -> bool:
        items = value if isinstance(value, list) else [value]
        return not any(isinstance(item, dict | list | bool | None) for item in items)

    return {
        key: value if is_plain(value) else json.dumps(value)
        for key, value in attrs.items()
        if key != "_NCProperties"
    }
