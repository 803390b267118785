"""Zarr: an xarray dataset, an OME-Zarr image, or a bare array."""

import copy
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import xarray as xr
import zarr

from mrfkit.containers import labelled
from mrfkit.containers.axes import letter_of
from mrfkit.containers.scene import is_lazy
from mrfkit.files import cf
from mrfkit.files.lazy import check_size, load
from mrfkit.files.picture import Picture


@dataclass(frozen=True)
class _Native:
    array: Any
    #: The attributes of an OME-Zarr image's group.
    ome: dict[str, Any] | None = None
    #: The folder of the segmentations that go with that image.
    labels: Path | None = None


def is_store(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def read(path: Path, limit: int) -> list[Picture]:
    if not is_store(path):
        raise ValueError("it is not a folder that holds a Zarr group or array.")
    node: Any = zarr.open(path.absolute(), mode="r")
    if isinstance(node, zarr.Array):
        return [_picture(path, node, limit)]
    attrs = node.attrs.asdict()
    if "multiscales" not in attrs.get("ome", attrs):
        if bare := [name for name, array in node.arrays() if array.ndim and not _names(array)]:
            raise ValueError(f"its arrays name no dimensions. Give one, such as {path / bare[0]}.")
        groups = xr.open_groups(path, engine="zarr", consolidated=False, **cf.RAW)
        return cf.read(path, groups, limit, node.metadata.zarr_format)
    image = attrs.get("ome", attrs)["multiscales"][0]
    finest = image["datasets"][0]
    picture = _picture(path, node[finest["path"]], limit)
    axes = "".join(letter_of(axis["name"], {}) for axis in image["axes"])
    sizes = zip(axes, finest["coordinateTransformations"][0]["scale"], image["axes"], strict=True)
    steps = {a: (size, axis.get("unit", "")) for a, size, axis in sizes if a in "zyx"}
    return [
        replace(
            picture,
            axes=axes,
            steps=steps,
            native=_Native(
                picture.native.array, attrs, path / "labels" if "labels" in node else None
            ),
        )
    ]


def _picture(path: Path, array: Any, limit: int) -> Picture:
    check_size(array.shape, limit)
    axes = "".join(letter_of(name, {}) for name in _names(array) or "?" * array.ndim)
    values = load(path, array.__getitem__, array.shape, array.dtype, array.chunks)
    # A fill value of zero is only the default, and zero is ordinary data.
    nodata = labelled.no_data({"fill_value": array.fill_value or None} | array.attrs.asdict())
    return Picture(values, "yx" if axes == "??" else axes, nodata=nodata, native=_Native(array))


def _names(array: Any) -> Any:
    return getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")


def check(picture: Picture) -> None:
    if picture.values.dtype.itemsize > 8:
        raise ValueError(f"Zarr cannot hold values of type {picture.values.dtype}; use .npy.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    native = pictures[0].native
    if isinstance(native, _Native):
        _write_array(path, pictures[0], native)
        return
    version = native.version if pictures[0].format == "Zarr" else 3
    for group, dataset in cf.datasets(pictures, "Zarr").items():
        for variable in dataset.variables.values():
            if variable.chunks and "chunks" not in variable.encoding:
                variable.encoding["chunks"] = tuple(map(max, variable.chunks))
        # One chunk is written at a time, so chunks need not line up.
        options: Any = {"zarr_format": version, "consolidated": version == 2, "safe_chunks": False}
        dataset.to_zarr(path, mode="a", group=None if group == "/" else group, **options)


def _write_array(path: Path, picture: Picture, native: _Native) -> None:
    original, is_labels = native.array, bool(picture.n_classes)
    version, names = original.metadata.zarr_format, _names(original)
    # OME-Zarr declares its axes elsewhere, so there labels keep one channel.
    kept = [i for i, a in enumerate(picture.axes) if a != "c" or native.ome or not is_labels]
    values = picture.arranged("".join(picture.axes[i] for i in kept)).values
    attrs = labelled.still_true(original.attrs.asdict(), not is_labels, -1 if is_labels else None)
    options = {"zarr_format": version, "attributes": attrs}
    options["fill_value"] = -1 if is_labels else original.fill_value
    if names:
        owner, key = (attrs, "_ARRAY_DIMENSIONS") if version == 2 else (options, "dimension_names")
        owner[key] = [names[i] for i in kept]
    if native.ome:
        group = copy.deepcopy(native.ome)
        described = group.get("ome", group)
        del described["multiscales"][1:], described["multiscales"][0]["datasets"][1:]
        if is_labels:
            described.pop("omero", None)
        zarr.create_group(path, zarr_format=version, attributes=group)
        if not is_labels and native.labels:
            shutil.copytree(native.labels, path / "labels")
        name = described["multiscales"][0]["datasets"][0]["path"]
        encoding = {"name": "v2" if version == 2 else "default", "separator": "/"}
        options |= {"name": name, "chunk_key_encoding": encoding}
    chunks = tuple(min(original.chunks[i], n) for i, n in zip(kept, values.shape, strict=True))
    array = zarr.create_array(
        path, shape=values.shape, dtype=values.dtype, chunks=chunks, **options
    )
    if is_lazy(values):
        values.store(array)
    else:
        array[...] = values
