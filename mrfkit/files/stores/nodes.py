"""The groups and arrays of a Zarr store: read as variables, created, and copied."""

import asyncio
import base64
import json
import os
import re
import shutil
import struct
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import zarr
from zarr.core.sync import sync

from mrfkit.files import cf
from mrfkit.files.cf.dataset import UNNAMED
from mrfkit.files.lazy import slabs
from mrfkit.files.picture import Picture

# Format 2 has no place for the names of dimensions, so xarray keeps them in an attribute.
_NAMES = "_ARRAY_DIMENSIONS"
_CHUNK_KEY = re.compile(r"c|(c\.)?\d+(\.\d+)*")


def is_store(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def groups(root: Path, name: str = "") -> dict[str, dict[str, Any]]:
    """Give the attributes of each group, by its path. No array is opened, so none can fail to."""
    folder = root / name
    is_new = (folder / "zarr.json").is_file()
    if not (
        json.loads((folder / "zarr.json").read_bytes())["node_type"] == "group"
        if is_new
        else (folder / ".zgroup").is_file()
    ):
        return {}
    found = {name: zarr.open_group(folder, mode="r", use_consolidated=False).attrs.asdict()}
    for child in _children(root, name):
        found |= groups(root, child)
    return found


def dataset(root: Path, names: Iterable[str]) -> cf.Dataset:
    """Open the arrays of some groups. One that zarr cannot decode is no image, and is only copied."""
    found = cf.Dataset(names if isinstance(names, dict) else {})
    for child in (
        child for name in names for child in _children(root, name) if child not in found.groups
    ):
        with suppress(ValueError, TypeError, KeyError):
            found.variables[child] = variable(root / child)
    return found


def variable(path: Path, is_ome: bool = False) -> cf.Variable:
    """Open an array, and state its fill value as CF does, if that means no data."""
    array = _opened(path)
    attrs: dict[str, Any] = array.attrs.asdict()
    names = attrs.pop(_NAMES, None) or getattr(array.metadata, "dimension_names", None)
    fill = array.metadata.fill_value
    if isinstance(attrs.get("_FillValue"), str) and array.dtype.kind == "f":
        with suppress(ValueError, struct.error):
            (attrs["_FillValue"],) = struct.unpack("<d", base64.b64decode(attrs["_FillValue"]))
    # In a dataset xarray heeds it in format 2 only. Elsewhere zero is just the default.
    if fill is not None and (array.metadata.zarr_format == 2 if names and not is_ome else fill):
        attrs.setdefault("_FillValue", fill)
    dims = [name or f"{UNNAMED}{i}" for i, name in enumerate(names or [None] * array.ndim)]
    return cf.Variable(tuple(dims), array, attrs, array.chunks)


def check(picture: Picture) -> None:
    if picture.values.dtype.itemsize > 8:
        raise ValueError(f"Zarr cannot hold values of type {picture.values.dtype}; use .npy.")


@contextmanager
def writing() -> Iterator[None]:
    """Wait for zarr's threads. After an error they would go on, and make the folder again."""

    async def others() -> None:
        await asyncio.gather(
            *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
        )  # type: ignore[arg-type]

    try:
        # zarr warns of whatever the specification has not settled, such as consolidated metadata.
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        sync(others())


def create(root: Path, content: cf.Dataset) -> None:
    """Write a new store of format 3."""
    for name, attrs in content.groups.items():
        zarr.create_group(root / name, attributes=_as_json(attrs))
    for name, given in content.variables.items():
        _fill(_created(root / name, given, 3, chunks=given.chunks or "auto"), given)


def copy(
    source: Path,
    root: Path,
    replaced: Mapping[str, cf.Variable],
    attrs: Mapping[str, dict[str, Any]] = {},
) -> None:
    """Copy a store byte for byte, but for some arrays and the attributes of some groups.

    A variable that still has its chunks keeps all its storage. The others are of a new type.
    """
    skipped = {source / name for name in replaced}
    # What a link points to is copied, since writing through it would change the original.
    for top, folders, files in os.walk(source, onerror=_raise, followlinks=True):
        if Path(top) in skipped:
            folders[:], files = (
                [n for n in each if not _CHUNK_KEY.fullmatch(n)] for each in (folders, files)
            )
        (folder := root / Path(top).relative_to(source)).mkdir()
        for name in files:
            shutil.copyfile(Path(top, name), folder / name)
    version = 3 if (source / "zarr.json").exists() else 2
    for name, given in replaced.items():
        if not (source / name).exists():
            array = _created(root / name, given, version)
        elif given.chunks is None:
            array = _created(
                root / name, given, version, **_storage(variable(source / name), given)
            )
        else:
            array = zarr.open_array(root / name, mode="r+")
            own = {k: v for k, v in array.attrs.items() if k in given.attrs or k == _NAMES}
            array.attrs.put(
                _as_json({k: v for k, v in given.attrs.items() if k != "_FillValue"}) | own
            )
        _fill(array, given)
    for name, each in attrs.items():
        zarr.open_group(root / name, mode="r+", use_consolidated=False).attrs.put(each)
    for folder in (source / name for name in reversed(groups(source))):
        if (folder / ".zmetadata").exists() or (
            version == 3
            and json.loads((folder / "zarr.json").read_bytes()).get("consolidated_metadata")
        ):
            zarr.consolidate_metadata(root / folder.relative_to(source))


def _opened(path: Path) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return zarr.open_array(path, mode="r")


def _children(root: Path, name: str) -> list[str]:
    """List a group's members, with numbers in their natural order."""
    found = sorted(
        (root / name).iterdir(),
        key=lambda child: (len(child.name) * child.name.isdigit(), child.name),
    )
    return [child.relative_to(root).as_posix() for child in found if is_store(child)]


def _storage(old: cf.Variable, given: cf.Variable) -> dict[str, Any]:
    """Give an array's chunks, shards and compression, for one of another type."""
    array, kept = old.data, [old.dims.index(dim) for dim in given.dims]
    options = {
        key: tuple(sides[i] if given.data.shape[j] > 1 else 1 for j, i in enumerate(kept))
        for key, sides in (("chunks", array.chunks), ("shards", array.shards))
        if sides
    }
    is_old = array.metadata.zarr_format == 2
    keys = (
        {"name": "v2", "separator": array.metadata.dimension_separator}
        if is_old
        else array.metadata.chunk_key_encoding
    )
    return options | {
        "compressors": array.compressors or None,
        "chunk_key_encoding": keys,
        "overwrite": True,
    }


def _created(path: Path, given: cf.Variable, version: Any, **options: Any) -> Any:
    attrs, dtype = _as_json(given.attrs), given.data.dtype
    fill, is_named = (
        attrs.pop("_FillValue", None),
        not any(dim.startswith(UNNAMED) for dim in given.dims),
    )
    if version == 2:
        attrs |= {_NAMES: list(given.dims)} if is_named else {}
    else:
        options["dimension_names"] = given.dims if is_named else None
        if fill is not None and dtype.kind in "iuf":
            attrs["_FillValue"] = (
                base64.b64encode(struct.pack("<d", fill)).decode()
                if dtype.kind == "f"
                else int(fill)
            )
    return zarr.create_array(
        path,
        shape=given.data.shape,
        dtype=str if dtype.kind == "O" else dtype.newbyteorder("="),
        fill_value=fill if dtype.kind in "iuf" else None,
        attributes=attrs,
        zarr_format=version,
        **options,
    )


def _fill(array: Any, given: cf.Variable) -> None:
    for window, slab in slabs(given.data, array.shards or array.chunks):
        array[window] = slab


def _as_json(attrs: Mapping[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.decode(errors="replace") if isinstance(value, bytes) else value.tolist()

    return dict(json.loads(json.dumps(attrs, default=plain)))


def _raise(error: OSError) -> None:
    raise error
