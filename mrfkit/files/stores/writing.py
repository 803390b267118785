"""Writing a Zarr store: a new one, or a copy of another with some arrays replaced."""

import asyncio
import base64
import json
import re
import shutil
import struct
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import zarr
from zarr.core.sync import sync

from mrfkit.files import cf
from mrfkit.files.cf.dataset import UNNAMED
from mrfkit.files.formats import is_store
from mrfkit.files.lazy import slabs
from mrfkit.files.picture import Picture
from mrfkit.files.stores import nodes

_CHUNK_KEY = re.compile(r"c|(c\.)?\d+(\.\d+)*")


def check(picture: Picture) -> None:
    if picture.values.dtype.itemsize > 8:
        raise ValueError(f"Zarr cannot hold values of type {picture.values.dtype}; use .npy.")


def left_out(picture: Picture, is_in_place: bool) -> list[str]:
    """A member of a store cannot change its type on its own, nor differ from its pyramid."""
    around = picture.source.resolve().parent if picture.source and is_in_place else None
    if around is None or not is_store(around):
        return []
    attrs = nodes.attributes(around)
    is_level = "multiscales" in attrs.get("ome", attrs)
    return ["its agreement with the rest of its store"] if is_level or picture.n_classes else []


@contextmanager
def _to_the_end() -> Iterator[None]:
    """Wait for zarr's threads. After an error they would go on, and make the folder again."""

    async def others() -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.gather(*tasks, return_exceptions=True)

    try:
        # zarr warns of whatever the specification has not settled, such as consolidated metadata.
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        sync(others())


@_to_the_end()
def create(root: Path, content: cf.Dataset) -> None:
    """Write a new store of format 3."""
    for name, attrs in content.groups.items():
        zarr.create_group(root / name, attributes=_as_json(attrs))
    for name, given in content.variables.items():
        _create(root / name, given, 3, chunks=given.chunks or "auto")


@_to_the_end()
def copy(source: Path, root: Path, arrays: Mapping[str, cf.Variable], groups: nodes.Groups) -> None:
    """Copy a store byte for byte, but for some arrays and the attributes of some groups.

    An array that comes with chunks keeps all its storage. One without is of a new type.
    """
    _copy_files(source, root, emptied={source / name for name in arrays})
    version = nodes.metadata(source)["zarr_format"]
    for name, given in arrays.items():
        if not (source / name).exists():
            _create(root / name, given, version)
        elif given.chunks is None:
            _create(root / name, given, version, **_storage(nodes.variable(source / name), given))
        else:
            _replace(root / name, given)
    for name, attrs in groups.items():
        zarr.open_group(root / name, mode="r+", use_consolidated=False).attrs.put(attrs)
    for name in reversed(nodes.groups(source)):
        is_listed = nodes.metadata(source / name).get("consolidated_metadata")
        if is_listed or (source / name / ".zmetadata").exists():
            zarr.consolidate_metadata(root / name)


def _copy_files(source: Path, target: Path, emptied: set[Path]) -> None:
    """Copy what a link points to, since writing through it would change the original."""
    target.mkdir()
    for member in source.iterdir():
        if source in emptied and _CHUNK_KEY.fullmatch(member.name):
            continue
        if member.is_dir():
            _copy_files(member, target / member.name, emptied)
        else:
            shutil.copyfile(member, target / member.name)


def _replace(path: Path, given: cf.Variable) -> None:
    # Without a fill value, a chunk that is left out would be undefined.
    is_dense = nodes.metadata(path)["fill_value"] is None
    with zarr.config.set({"array.write_empty_chunks": is_dense}):
        array = zarr.open_array(path, mode="r+")
        kept = {k: v for k, v in array.attrs.items() if k in given.attrs or k == nodes.NAMES}
        array.attrs.put(
            _as_json({k: v for k, v in given.attrs.items() if k != "_FillValue"}) | kept
        )
        _fill(array, given)


def _storage(old: cf.Variable, given: cf.Variable) -> dict[str, Any]:
    """Give an array's chunks, shards and compression, for one of another type."""
    array, options = old.data, {"compressors": old.data.compressors or None, "overwrite": True}
    axes = [(old.dims.index(dim), n) for dim, n in zip(given.dims, given.data.shape, strict=True)]
    for key, sides in (("chunks", array.chunks), ("shards", array.shards)):
        options |= {key: tuple(sides[i] if n > 1 else 1 for i, n in axes)} if sides else {}
    if array.metadata.zarr_format == 3:
        return options | {"chunk_key_encoding": array.metadata.chunk_key_encoding}
    keys = {"name": "v2", "separator": array.metadata.dimension_separator}
    return options | {"chunk_key_encoding": keys}


def _create(path: Path, given: cf.Variable, version: Any, **options: Any) -> None:
    """Write an array, with its dimensions and its fill value where xarray looks for them."""
    attrs, dtype = _as_json(given.attrs), given.data.dtype
    fill = attrs.pop("_FillValue", None) if dtype.kind in "iuf" else None
    if not any(dim.startswith(UNNAMED) for dim in given.dims):
        owner, key = (attrs, nodes.NAMES) if version == 2 else (options, "dimension_names")
        owner[key] = list(given.dims)
    if version == 3 and fill is not None:
        packed = base64.b64encode(struct.pack("<d", fill)).decode()
        attrs["_FillValue"] = packed if dtype.kind == "f" else int(fill)
    options |= {"fill_value": fill, "attributes": attrs, "zarr_format": version}
    dtype = str if dtype.kind == "O" else dtype.newbyteorder("=")
    _fill(zarr.create_array(path, shape=given.data.shape, dtype=dtype, **options), given)


def _fill(array: Any, given: cf.Variable) -> None:
    for window, slab in slabs(given.data, array.shards or array.chunks):
        array[window] = slab


def _as_json(attrs: Mapping[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.decode(errors="replace") if isinstance(value, bytes) else value.tolist()

    return dict(json.loads(json.dumps(attrs, default=plain)))
