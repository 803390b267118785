"""The groups and arrays of a Zarr store, as a dataset."""

import base64
import json
import struct
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import zarr

from mrfkit.files import cf
from mrfkit.files.cf.dataset import UNNAMED
from mrfkit.files.formats import is_store

#: Format 2 has no place for the names of dimensions, so xarray keeps them in this attribute.
NAMES = "_ARRAY_DIMENSIONS"

Groups = dict[str, dict[str, Any]]


def metadata(path: Path) -> dict[str, Any]:
    """Give what a node says of itself, even if zarr cannot open it."""
    name = next(name for name in ("zarr.json", ".zarray", ".zgroup") if (path / name).is_file())
    return dict(json.loads((path / name).read_bytes()))


def attributes(group: Path) -> dict[str, Any]:
    return zarr.open_group(group, mode="r", use_consolidated=False).attrs.asdict()


def groups(root: Path, name: str = "") -> Groups:
    """Give the attributes of each group, by its path."""
    if "shape" in metadata(root / name):
        return {}
    found = {name: attributes(root / name)}
    for member in _members(root, name):
        found |= groups(root, member)
    return found


def dataset(root: Path, within: Groups, is_strict: bool) -> cf.Dataset:
    """Open the arrays of some groups. One that zarr cannot open matters only if it is an image."""
    variables, is_complete = {}, True
    members = (member for group in within for member in _members(root, group))
    for name in (member for member in members if "shape" in metadata(root / member)):
        try:
            variables[name] = variable(root / name)
        except ValueError as error:
            is_complete = False
            if is_strict and len(metadata(root / name)["shape"]) > 1:
                raise ValueError(f"{error} Choose others with --variable.") from error
    return cf.Dataset(within, variables, is_complete)


def variable(path: Path, is_ome: bool = False) -> cf.Variable:
    """Open an array, and state its fill value as CF does, if that means no data."""
    with warnings.catch_warnings(action="ignore"):  # Of codecs that are not yet standard.
        try:
            array: Any = zarr.open_array(path, mode="r")
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"zarr cannot open {path.name}: {error!r}.") from error
    attrs, fill = array.attrs.asdict(), array.metadata.fill_value
    names = attrs.pop(NAMES, None) or getattr(array.metadata, "dimension_names", None)
    if isinstance(attrs.get("_FillValue"), str) and array.dtype.kind == "f":
        with suppress(ValueError, struct.error):
            (attrs["_FillValue"],) = struct.unpack("<d", base64.b64decode(attrs["_FillValue"]))
    # In a dataset xarray heeds it in format 2 only. Elsewhere zero is just the default.
    if fill is not None and (array.metadata.zarr_format == 2 if names and not is_ome else fill):
        attrs.setdefault("_FillValue", fill)
    dims = [name or f"{UNNAMED}{i}" for i, name in enumerate(names or [None] * array.ndim)]
    return cf.Variable(tuple(dims), array, attrs, array.chunks)


def _members(root: Path, name: str) -> list[str]:
    """List a group's members, with numbers in their natural order."""
    found = [member for member in (root / name).iterdir() if is_store(member)]
    found.sort(key=lambda member: (len(member.name) * member.name.isdigit(), member.name))
    return [member.relative_to(root).as_posix() for member in found]
