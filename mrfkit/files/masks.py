"""Laying a mask over an image: axes are swapped and flipped to match, but nothing is resampled."""

from dataclasses import replace
from typing import Any

import numpy as np

from mrfkit.containers.grids import TOLERANCE, another_grid, direction, is_same_system
from mrfkit.core.component import Array
from mrfkit.files.picture import Picture


def inside(mask: Picture, picture: Picture) -> Any:
    """Give True where the mask is not zero, in a shape that broadcasts against the picture."""
    mask, settled = _named_like(mask, picture), ""
    both = mask.geometry, picture.geometry
    if all(each.place for each in both) or all(each.affine is not None for each in both):
        mask, settled = _in_frame(mask, picture), _frame(picture)[0]
    if len(mask.axes) != mask.values.ndim or not all(
        mask.size(a) == picture.size(a) or (mask.size(a) == 1 and a not in "yx") for a in "ntzyx"
    ):
        raise ValueError(
            f"The mask's shape {mask.axes} {mask.values.shape} does not fit "
            f"{picture.axes} {picture.values.shape}."
        )
    for axis in (a for a in mask.axes if a not in settled + "c" and mask.size(a) > 1):
        ours, theirs = (p.geometry.positions(axis, p.size(axis)) for p in (picture, mask))
        way = 1 if ours is None or theirs is None else direction(ours, theirs)
        if not way and axis in "zyx":
            raise another_grid("The mask", f"its {axis} coordinates differ")
        mask = mask.flipped(axis) if way < 0 else mask
    axes = picture.axes.replace("c", "")
    mask = mask.arranged(axes + "c")
    # Packing can leave a zero up to half a step off.
    zero = np.abs(mask.scale) / 2 if mask.is_packed and mask.values.dtype.kind != "f" else 0
    values = mask.data()
    found = ((values > zero) | (values < -zero)).any(axis=-1)
    return Picture(found, axes).arranged(picture.axes).values


def _named_like(mask: Picture, picture: Picture) -> Picture:
    """Give the mask's axes the letters of the image's, by their names or else by their order."""
    letters = {dim: axis for dim, axis in zip(picture.dims, picture.axes, strict=False) if dim}
    axes = "".join(letters.get(dim, axis) for dim, axis in zip(mask.dims, mask.axes, strict=False))
    if axes and "?" not in axes and len(set(axes)) == len(axes):
        mask = mask.renamed(axes)
    # Bare pages, which tifffile also saves as channels, are slices or times.
    pages = next((a for a in "nc" if a in mask.axes[:-2] and a not in picture.axes), "")
    spare = [a for a in "ztn" if a not in mask.axes and picture.size(a) == mask.size(pages)]
    if pages and spare and all(mask.size(a) == picture.size(a) for a in "yx"):
        return mask.renamed(mask.axes.replace(pages, spare[0]))
    if "?" in mask.axes or pages == "n":
        choices = ("".join(a for a in picture.axes if a in kept) for kept in ("zyx", "ntzyx"))
        axes = next((each for each in choices if len(each) == len(mask.axes)), picture.axes)
        return replace(mask, axes=axes)
    return mask


def _frame(picture: Picture) -> tuple[str, Array]:
    """Give some axes, and the affine map from their indices to the world."""
    if picture.geometry.place is None:
        axes = picture.axes + "".join(axis for axis in "xyz" if axis not in picture.axes)
        return axes[:3], np.array(picture.geometry.affine)
    left, dx, skew_x, top, skew_y, dy = picture.geometry.place.transform
    corner = np.array([[dx, skew_x, left], [skew_y, dy, top], [0, 0, 1]])
    return "xy", corner @ [[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]


def _in_frame(mask: Picture, picture: Picture) -> Picture:
    """Turn the mask so that its pixels are the image's, or refuse it."""
    (theirs, source), (ours, target) = _frame(mask), _frame(picture)
    if (place := picture.geometry.place) and (other := mask.geometry.place):
        pixel = np.hypot(*target[:2, 0])
        if not is_same_system(place.crs, other.crs, target[:2, 2], pixel):
            raise another_grid("The mask", "it has another reference system")
        if picture.steps.get("x", (1, ""))[1].lower().startswith("deg"):  # Longitude wraps.
            middles = [
                m[0] @ [p.size("x") / 2, 0, 1] for m, p in ((target, picture), (source, mask))
            ]
            source[0, 2] += 360 * round((middles[0] - middles[1]) / 360)
    to_image = (np.linalg.pinv(target) @ source)[:-1]
    along = np.abs(to_image[:, :-1]).argmax(axis=0)
    letters = {axis: ours[i] for axis, i in zip(theirs, along, strict=True)}
    # Where each axis of the mask starts and ends among the image's pixels, and where it should.
    spans = np.array([mask.size(axis) - 1 for axis in theirs])
    found = np.c_[to_image[:, :-1] * spans, to_image[:, -1]]
    wanted, flips = np.zeros_like(found), ""
    for j, i in enumerate(along):
        if to_image[i, j] < 0:
            wanted[i, -1], flips = spans[j], flips + theirs[j]
        wanted[i, j] = np.sign(to_image[i, j]) * spans[j]
        if not spans[j] and picture.size(ours[i]) > 1:  # One plane masks all.
            wanted[i, -1] = found[i, -1]
    if len(set(along)) < len(along) or np.abs(found - wanted).max() > TOLERANCE:
        raise another_grid("The mask", "its pixels are not the image's")
    for axis in (axis for axis in flips if axis in mask.axes):
        mask = mask.flipped(axis)
    return mask.renamed("".join(letters.get(axis, axis) for axis in mask.axes))
