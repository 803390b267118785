"""A file's images as the options amend them: variables, axes, spacing, no-data and the mask."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfkit import files
from mrfkit.containers.axes import checked_axes, ordered_spacing
from mrfkit.containers.units import metres
from mrfkit.files import Picture, masks
from mrfkit.files.lazy import slabs
from mrfkit.files.picture import can_hold


def read(source: Path, options: dict[str, Any]) -> list[Picture]:
    """Read the images to work on."""
    pictures = files.read(source, options["max_size"], options["variables"])
    if len(options["axes"] or "") == pictures[0].values.ndim + 1:
        pictures = files.stacked(pictures)
    return [_amended(picture, options) for picture in pictures]


def insides(pictures: list[Picture], options: dict[str, Any]) -> list[Any]:
    """Give the mask of each image, if there is one."""
    if options["mask"] is None:
        return [None] * len(pictures)
    found = files.read(options["mask"], options["max_size"], is_mask=True)
    named = {mask.name: mask for mask in found if mask.name}
    if all(picture.name in named for picture in pictures):
        found = [named[picture.name] for picture in pictures]
    elif named or len(found) != len(pictures):
        found = files.stacked(found)
        if len(found) > 1:
            raise ValueError(f"The mask holds {len(found)} images. Save the one to use on its own.")
        found *= len(pictures)
    return [masks.inside(mask, picture) for mask, picture in zip(found, pictures, strict=True)]


def live_bands(picture: Picture, inside: Any) -> list[int]:
    """List the bands that have any data. Most images show it in their first slab."""
    data, count = picture.data(inside), picture.size("c")
    if data.dtype.kind != "f":
        return list(range(count))
    data = np.moveaxis(data, picture.axes.index("c"), 0) if "c" in picture.axes else data[None]
    found, chunk = np.zeros(count, bool), getattr(data, "chunksize", data.shape)
    for bands in (slice(first, first + chunk[0]) for first in range(0, count, chunk[0])):
        for _, slab in slabs(data[bands], chunk):
            found[bands] |= ~np.isnan(slab).reshape(len(slab), -1).all(axis=1)
            if found[bands].all():
                break
    return [band for band in range(count) if found[band]]


def _amended(picture: Picture, options: dict[str, Any]) -> Picture:
    axes, shape = options["axes"], picture.values.shape
    if axes is not None and len(axes) != len(shape):
        raise ValueError(f"--axes {axes} does not fit its shape, {shape}.")
    if axes is None and "?" in picture.axes:
        raise ValueError(
            f"It does not say what its axes {shape} are. Name them with --axes: z, y, x are space, "
            "c is channels, n and t count separate images."
        )
    axes = checked_axes(axes or picture.axes, len(shape), "It")
    if picture.geometry.place and any(axes.find(axis) != picture.axes.find(axis) for axis in "yx"):
        raise ValueError(f"--axes {axes} would move y or x, which place it in the world.")
    if (
        picture.alpha is not None
        and "c" in picture.axes
        and axes.find("c") != picture.axes.find("c")
    ):
        picture = picture.with_alpha_joined()
    picture = picture.renamed(axes)
    if options["spacing"] is not None:
        picture = _respaced(picture, options["spacing"], options["unit"])
    if (mark := options["nodata"]) is None:
        return picture
    if not can_hold(picture.values.dtype, mark):
        raise ValueError(f"--nodata {mark:g} is not a value of its type, {picture.values.dtype}.")
    return replace(picture, nodata=tuple(dict.fromkeys((*picture.nodata, mark))))


def _respaced(picture: Picture, spacing: Any, unit: str) -> Picture:
    """Set the pixel size, by default in the file's unit, unless that is only a printer's."""
    own = picture.steps.get("x", (1, ""))[1]
    unit = unit or (own if metres(own) and own not in ("inch", "cm") else "")
    sizes = zip(
        (a for a in "zyx" if a in picture.axes), ordered_spacing(spacing, picture.axes), strict=True
    )
    return picture.placed(steps={axis: (size, unit) for axis, size in sizes}, is_respaced=True)
