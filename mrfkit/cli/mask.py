"""The image of `--mask`, laid along the axes of the image that it masks."""

from dataclasses import replace
from typing import Any

from mrfkit.files import Picture


def inside(mask: Picture, picture: Picture) -> Any:
    """Give True where the mask is not zero, in a shape that broadcasts against the picture."""
    space = "".join(axis for axis in picture.axes if axis in "zyx")
    if "?" in mask.axes or ("n" in mask.axes and "n" not in picture.axes):
        # A bare array or a stack of pages is laid out as the image is.
        mask = replace(mask, axes=space if len(space) == len(mask.axes) else picture.axes)
    if len(mask.axes) != mask.values.ndim or not all(
        mask.size(axis) in (picture.size(axis), axis not in "yx") for axis in "ntzyx"
    ):
        shapes = mask.values.shape, picture.values.shape
        raise ValueError("The mask's shape {} does not fit {}.".format(*shapes))
    axes = picture.axes.replace("c", "")
    values = mask.arranged(axes + "c").data()
    return (
        Picture(((values != 0) & (values == values)).any(axis=-1), axes)
        .arranged(picture.axes)
        .values
    )
