"""From a NetCDF file to a dataset."""

import posixpath
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import RLock
from typing import Any

import netCDF4
import numpy as np

from mrfkit.core.component import Array
from mrfkit.files import cf
from mrfkit.files.lazy import Request
from mrfkit.files.picture import Picture

# The C library serves one thread at a time.
_LOCK = RLock()


@contextmanager
def opened(path: Path, mode: Any = "r", heard: Any = None, **options: Any) -> Iterator[Any]:
    """Open a file. netCDF4's warnings of types that it does not know go to the list `heard`."""
    with _LOCK, warnings.catch_warnings(record=True, action="always") as remarks:
        try:
            file = netCDF4.Dataset(path, mode, **options)
        except OSError as error:
            if mode != "r" or "HDF error" not in str(error):
                raise
            raise ValueError("it is truncated or damaged, or is being written.") from error
        if heard is not None:
            heard += remarks
        try:
            with file:
                yield raw(file)
        finally:
            # If closing fails, as on a full disk, the garbage collector would close again: in any
            # thread, without the lock, and so with a crash.
            vars(netCDF4.Dataset)["_isopen"].__set__(file, 0)


def raw(node: Any) -> Any:
    """Switch off the decoding of a group or a variable."""
    node.set_auto_maskandscale(False)
    node.set_auto_chartostring(False)
    return node


def groups(group: Any) -> Iterator[Any]:
    yield group
    for child in group.groups.values():
        yield from groups(child)


def path_of(variable: Any) -> str:
    return str(posixpath.join(variable.group().path, variable.name)[1:])


def chunks_of(variable: Any) -> tuple[int, ...] | None:
    return tuple(chunks) if isinstance(chunks := variable.chunking(), list) else None


def read(path: Path, request: Request) -> list[Picture]:
    unknown_types: list[Any] = []
    with opened(path, heard=unknown_types) as file:
        if _is_classic(file) and _is_truncated(path, file):
            raise ValueError("it is truncated.")
        dataset = cf.Dataset(
            {group.path[1:]: group.__dict__ for group in groups(file)},
            {path_of(v): _variable(path, v) for g in groups(file) for v in g.variables.values()},
            is_complete=not unknown_types,
        )
        # The library reads other HDF5 files too, but cannot change them.
        is_netcdf = _is_classic(file) or file.getncattr("_IsNetcdf4")
    unread = () if is_netcdf else ("what HDF5 holds beyond NetCDF",)
    return [replace(picture, unread=unread) for picture in cf.read(path, dataset, request)]


@dataclass(frozen=True)
class _Stored:
    """A variable's values. Whoever asks for some opens the file, so any process can."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, window: Any) -> Array:
        with opened(self.path) as file:
            return np.asarray(file[self.name][window], self.dtype)


def _variable(path: Path, variable: Any) -> cf.Variable:
    kind, attrs = variable.datatype, variable.__dict__
    if isinstance(kind, netCDF4.VLType):  # Text, or rows of any length.
        dtype = np.dtype(object if variable.dtype is str else [("row", object)])
    else:
        dtype = variable.dtype
    if isinstance(kind, netCDF4.EnumType):
        codes, meanings = list(kind.enum_dict.values()), " ".join(kind.enum_dict)
        attrs = {"flag_values": codes, "flag_meanings": meanings} | attrs
    # Bytes are too few to spare one for values that were never written.
    is_marked = dtype.kind in "iuf" and dtype.itemsize > 1
    unwritten: Any = netCDF4.default_fillvals[dtype.str[1:]] if is_marked else None
    data = _Stored(path, path_of(variable), variable.shape, dtype)
    return cf.Variable(variable.dimensions, data, attrs, chunks_of(variable), unwritten)


def _is_classic(file: Any) -> bool:
    return bool(file.data_model.startswith("NETCDF3"))


def _is_truncated(path: Path, file: Any) -> bool:
    """On disk the library reads zeros past the end of a classic file. In memory it refuses."""
    if sum(v.size * v.dtype.itemsize for v in file.variables.values()) > path.stat().st_size:
        return True
    # It does not open a sound file from memory if that ends right after its header.
    with suppress(PermissionError), opened(path, memory=np.memmap(path, mode="r")) as mapped:
        try:
            for variable in (each for each in mapped.variables.values() if each.size):
                variable[(-1,) * variable.ndim]
        except RuntimeError:
            return True
    return False
