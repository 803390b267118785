"""A file's images as the options amend them: variables, axes, spacing, no-data and the mask."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfkit import files
from mrfkit.cli.parameters import parsed
from mrfkit.containers.axes import checked_axes, ordered_spacing
from mrfkit.files import Picture


def read(source: Path, options: dict[str, Any]) -> list[Picture]:
    """Read the images to work on."""
    pictures, wanted = files.read(source, options["max_size"]), options["variables"]
    names = [picture.name for picture in pictures if picture.name]
    if unknown := [name for name in wanted if name not in names]:
        raise ValueError(f"It has no image {unknown[0]!r}, only {names}.")
    first, kinds = (
        pictures[0],
        {(p.values.shape, p.values.dtype, p.alpha is None) for p in pictures},
    )
    is_stack = len(options["axes"] or "") == first.values.ndim + 1 and first.alpha is None
    if is_stack and len(pictures) > 1 and len(kinds) == 1 and not names:
        values = np.stack([picture.values for picture in pictures])
        pictures = [replace(first, values=values, native=None)]
    return [_amended(p, options) for p in pictures if p.name in wanted or not wanted]


def data(picture: Picture, options: dict[str, Any]) -> Any:
    """Give the values for an estimator, with NaN outside the mask."""
    if options["mask"] is None:
        return picture.data()
    mask, *_ = files.read(options["mask"], options["max_size"])
    return picture.data(_inside(_on_grid(mask, picture), picture))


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
    if picture.alpha is not None and axes.find("c") != picture.axes.find("c"):
        picture = (
            replace(picture.with_alpha_joined(), axes=axes) if "c" in picture.axes else picture
        )
    picture = replace(picture, axes=axes)
    if options["spacing"] and not picture.place:
        sizes = ordered_spacing(parsed(options["spacing"]), axes)
        space = (axis for axis in "zyx" if axis in axes)
        picture = replace(picture, steps={a: (n, "") for a, n in zip(space, sizes, strict=True)})
    if (mark := options["nodata"]) is None:
        return picture
    dtype = picture.values.dtype
    if dtype.kind in "iu" and not (
        np.iinfo(dtype).min <= mark <= np.iinfo(dtype).max and mark % 1 == 0
    ):
        raise ValueError(f"--nodata {mark:g} is not a value of its type, {dtype}.")
    return replace(picture, nodata=(*picture.nodata, mark)).marked_alike()


def _on_grid(mask: Picture, picture: Picture) -> Picture:
    """Turn a georeferenced mask over if its rows run the other way, and refuse another grid."""
    if not (mask.place and picture.place):
        return mask
    left, dx, skew_x, top, skew_y, dy = mask.place.transform
    turned = left, dx, skew_x, top + dy * mask.size("y"), skew_y, -dy
    for transform, orientation in ((mask.place.transform, 1), (turned, 4)):
        if np.allclose(transform, picture.place.transform, 0, abs(dx) / 10):
            return mask.upright(orientation)
    raise ValueError("The mask lies on another grid. Resample it to the image's first.")


def _inside(mask: Picture, picture: Picture) -> Any:
    """Give True where the mask is not zero, in a shape that broadcasts against the picture."""
    space = "".join(axis for axis in picture.axes if axis in "zyx")
    if "?" in mask.axes or ("n" in mask.axes and "n" not in picture.axes):
        # A bare array or a stack of pages is laid out as the image is.
        mask = replace(mask, axes=space if len(space) == len(mask.axes) else picture.axes)
    if len(mask.axes) != mask.values.ndim or not all(
        mask.size(a) == picture.size(a) or (mask.size(a) == 1 and a not in "yx") for a in "ntzyx"
    ):
        raise ValueError(
            f"The mask's shape {mask.axes} {mask.values.shape} does not fit "
            f"{picture.axes} {picture.values.shape}."
        )
    axes = picture.axes.replace("c", "")
    values = mask.arranged(axes + "c").data()
    inside = ((values != 0) & (values == values)).any(axis=-1)
    return Picture(inside, axes).arranged(picture.axes).values
