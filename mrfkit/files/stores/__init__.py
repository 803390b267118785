"""Zarr: a dataset, OME-Zarr, or a bare array. A result is a copy with the arrays replaced."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mrfkit.files import cf
from mrfkit.files.lazy import Request
from mrfkit.files.picture import Picture
from mrfkit.files.stores import ngff, nodes
from mrfkit.files.stores.nodes import check, is_store

__all__ = ["check", "is_store", "parts", "read", "write"]


def read(path: Path, request: Request) -> list[Picture]:
    if not is_store(path):
        told = "a folder without a Zarr group or array" if path.is_dir() else "not a folder"
        raise ValueError(f"it is {told}. Name the files to work on, and unpack a zipped store.")
    groups, parent = nodes.groups(path), path.resolve().parent
    if any(map(ngff.is_image, groups.values())):
        pictures = ngff.read(path, groups, request)
    elif groups:
        pictures = cf.read(path, nodes.dataset(path, groups), request)
    else:  # An array's coordinates are in the groups around it.
        root = next(p for p in (path.resolve(), *path.resolve().parents) if not is_store(p.parent))
        name = path.resolve().relative_to(root).as_posix().removeprefix(".")
        dataset = nodes.dataset(root, [p.as_posix() for p in Path(name).parents])
        dataset.variables[name] = nodes.variable(path)
        pictures = [replace(cf.picture_of(path, dataset, name, request), is_spacing_fixed=True)]
    left_out = ("the rest of the store that it lies in",) * is_store(parent)
    return [replace(picture, left_out=left_out) for picture in pictures]


def parts(path: Path) -> list[Path]:
    """List the nodes that are links, and so may lie anywhere."""
    return [
        child
        for name in nodes.groups(path)
        for child in (path / name).iterdir()
        if child.is_symlink()
    ]


def write(path: Path, pictures: Sequence[Picture]) -> None:
    first = pictures[0]
    with nodes.writing():
        if first.format != "Zarr" or first.source is None:
            nodes.create(path, cf.converted(pictures))
        else:
            new = cf.replacements(pictures)
            nodes.copy(first.source, path, new if first.name else {"": new[first.native.name]})
