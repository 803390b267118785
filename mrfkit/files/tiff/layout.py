"""How a picture is to lie in a TIFF: the order and the letters of its axes, and its tags."""

from dataclasses import replace
from typing import Any

import numpy as np

from mrfkit.files import ifd
from mrfkit.files.formats import IMAGEJ, OME_TIFF
from mrfkit.files.picture import Picture
from mrfkit.files.tiff import imagej
from mrfkit.files.tiff.native import Native

# The least and the greatest value, the response to grey, and the meaning of colours.
_TAGS_OF_GREY_LEVELS = (280, 281, 290, 291, 301, 318, 319, 34675, 42112)
_OPTIONS_OF_GREY_LEVELS = ("photometric", "extrasamples", "colormap", "predictor")


def laid_out(picture: Picture, is_ome: bool) -> Picture:
    """Make the picture's `dims` tifffile's letters, and have its `native` say how to write it."""
    is_own = isinstance(picture.native, Native) and is_ome == (picture.format == OME_TIFF.name)
    picture = _relettered(picture) if is_own else _adopted(picture, is_ome)
    picture = _for_labels(picture) if picture.n_classes else picture
    native, page = picture.native, picture.native.page
    if picture.geometry.is_respaced or not is_own:
        page = page | _resolution(picture)
    if native.file["imagej"]:
        page = imagej.options(picture, page)
    return replace(picture, native=replace(native, file=native.file | {"ome": is_ome}, page=page))


def tags_of(picture: Picture) -> list[list[ifd.Tag]]:
    """Give each page's further tags, whichever format they came from."""
    first, *rest = getattr(picture.native, "tags", None) or [ifd.from_exif(picture.exif)]
    if picture.xmp:
        first = [*(tag for tag in first if tag.code != ifd.XMP), ifd.Tag.of(ifd.XMP, picture.xmp)]
    stale = _TAGS_OF_GREY_LEVELS if picture.n_classes else ()
    return [[tag for tag in tags if tag.code not in stale] for tags in (first, *rest)]


def _relettered(picture: Picture) -> Picture:
    """Take the user's letters for the axes that the file left open, if its kind allows them."""
    # A spacing along z says what the axis is, whatever the file called it.
    is_open = ("", "S", "Q", "I", *"TZC" * picture.geometry.is_respaced)
    letters = []
    for old, axis in zip(picture.dims, picture.axes, strict=True):
        if axis == "c":
            is_plane = old in ("Q", "I") and axis != picture.axes[-1]
            letters.append("C" if is_plane else old or "S")
        else:
            letters.append(axis.upper().replace("N", "I") if old in is_open else old)
    order = iter("TZCYXS")
    is_allowed = {
        IMAGEJ.name: all(letter in order for letter in letters),
        OME_TIFF.name: "I" not in letters,
    }.get(picture.format, True)
    if not is_allowed or len(set(letters)) < len(letters):
        return picture
    page = dict(picture.native.page)
    if "S" in picture.dims and "S" not in letters:
        page["photometric"] = None
    return replace(picture, dims=tuple(letters), native=replace(picture.native, page=page))


def _adopted(picture: Picture, is_ome: bool) -> Picture:
    """Lay out a picture from another format, or from another kind of TIFF."""
    is_rgb = picture.size("c") == 3 and picture.axes.endswith("c")
    order = "ntzyxc" if is_rgb or picture.alpha is not None else "ntzcyx"
    picture = picture.arranged("".join(a for a in order if a in "yx" or picture.size(a) > 1))
    # OME has no axis that merely counts images.
    counter = "I" if not is_ome else "Z" if "t" in picture.axes else "T"
    letters = picture.axes.upper().replace("N", counter).replace("XC", "XS")
    old = picture.native if isinstance(picture.native, Native) else Native({}, {}, [])
    tags = getattr(picture.native, "tags", [])
    native = Native(old.file | {"imagej": False}, {"compression": "zlib"}, tags, old.levels)
    return replace(picture, dims=tuple(letters), native=native)


def _for_labels(picture: Picture) -> Picture:
    """Drop the axis of channels, and all that describes grey levels."""
    picture, native = picture.arranged(picture.axes.replace("c", "")), picture.native
    if picture.dims[-2:] != ("Y", "X"):
        picture = replace(picture, dims=(*"Q" * (len(picture.dims) - 2), "Y", "X"))
    page = {key: value for key, value in native.page.items() if key not in _OPTIONS_OF_GREY_LEVELS}
    if native.file["imagej"]:  # It has neither signed bytes nor much of a decoder.
        picture = replace(picture, values=picture.values.astype(np.int16))
    else:
        page["compression"] = "zlib"
    return replace(picture, native=replace(native, page=page, depth=None, is_inverted=False))


def _resolution(picture: Picture) -> dict[str, Any]:
    width, height = (picture.geometry.step(axis, "inch") for axis in "xy")
    if width and height:
        return {"resolution": (1 / width, 1 / height), "resolutionunit": "inch"}
    if picture.geometry.is_respaced and {"x", "y"} <= picture.steps.keys():
        return {"resolution": [1 / picture.steps[a][0] for a in "xy"], "resolutionunit": "none"}
    return {}
