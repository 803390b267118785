"""Zarr: a dataset, OME-Zarr, or a bare array. A result is a copy with the arrays replaced."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mrfkit.files import cf
from mrfkit.files.formats import PLACE, ZARR, is_store
from mrfkit.files.lazy import Request
from mrfkit.files.picture import Picture
from mrfkit.files.stores import ngff, nodes, writing
from mrfkit.files.stores.ngff.multiscales import Multiscale
from mrfkit.files.stores.writing import check

__all__ = ["check", "left_out", "parts", "read", "write"]


def read(path: Path, request: Request) -> list[Picture]:
    if not is_store(path):
        told = "a folder without a Zarr group or array" if path.is_dir() else "not a folder"
        raise ValueError(f"it is {told}. Name the files to work on, and unpack a zipped store.")
    groups = nodes.groups(path)
    if any(map(ngff.is_image, groups.values())):
        return ngff.read(path, groups, request)
    if groups:
        return cf.read(path, nodes.dataset(path, groups, is_strict=not request.names), request)
    return [_array(path.resolve(), request)]


def parts(path: Path) -> list[Path]:
    """List the members that are links, and so may lie anywhere."""
    members = (member for name in nodes.groups(path) for member in (path / name).iterdir())
    return [member for member in members if member.is_symlink()]


def left_out(picture: Picture, is_in_place: bool) -> list[str]:
    if picture.format != ZARR.name:
        return cf.left_behind(picture)
    is_uprooted = not (picture.name or is_in_place) and picture.geometry.is_located
    return [PLACE] if is_uprooted else writing.left_out(picture, is_in_place)


def write(path: Path, pictures: Sequence[Picture]) -> None:
    first = pictures[0]
    if first.format != ZARR.name or first.source is None:
        writing.create(path, cf.converted(pictures))
    else:
        new = cf.replacements(pictures)
        writing.copy(first.source, path, new if first.name else {"": new[first.native.name]}, {})


def _array(path: Path, request: Request) -> Picture:
    """Read one array. Its coordinates are in the groups around it."""
    root = next(each for each in (path, *path.parents) if not is_store(each.parent))
    name = path.relative_to(root)
    dataset = nodes.dataset(root, {above.as_posix(): {} for above in name.parents}, is_strict=False)
    dataset.variables[name.as_posix()] = nodes.variable(path)
    picture = cf.picture_of(path, dataset, name.as_posix(), request).placed(is_spacing_fixed=True)
    around = nodes.attributes(path.parent) if name.parents else {}
    is_level = "?" in picture.axes and ngff.is_image(around)
    return replace(picture, axes=Multiscale.all_of(around)[0].letters) if is_level else picture
