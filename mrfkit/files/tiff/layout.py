"""How a picture is to lie in a TIFF: the order and the letters of its axes, and its tags."""

from dataclasses import replace
from typing import Any

import numpy as np

from mrfkit.files import ifd
from mrfkit.files.formats import IMAGEJ, OME_TIFF
from mrfkit.files.picture import Picture
from mrfkit.files.tiff import imagej
from mrfkit.files.tiff.reading import Native

# The least and the greatest value, the response to grey, and the meaning of colours.
_OF_GREY_LEVELS = (280, 281, 290, 291, 301, 318, 319, 34675, 42112)


def laid_out(picture: Picture, is_ome: bool) -> Picture:
    """Give a picture whose `dims` are tifffile's letters, and whose `native` says how to write it."""
    is_own = isinstance(picture.native, Native) and is_ome == (picture.format == OME_TIFF.name)
    picture = _relettered(picture) if is_own else _adopted(picture, is_ome)
    native, page = picture.native, picture.native.page
    if picture.n_classes:
        picture = picture.arranged(picture.axes.replace("c", ""))
        page = {
            k: v
            for k, v in page.items()
            if k not in ("photometric", "extrasamples", "colormap", "predictor")
        }
        native = replace(native, depth=None, is_inverted=False)
        if native.file["imagej"]:  # It has neither signed bytes nor much of a decoder.
            picture = replace(picture, values=picture.values.astype(np.int16))
        else:
            page["compression"] = "zlib"
    if picture.dims[-2:] != ("Y", "X") and picture.dims[-3:] != ("Y", "X", "S"):
        picture = replace(picture, dims=(*"Q" * (len(picture.dims) - 2), "Y", "X"))
    if picture.is_respaced or not is_own:
        page = page | _resolution(picture)
    if is_own and picture.format == IMAGEJ.name:
        page = imagej.options(picture, page)
    return replace(picture, native=replace(native, file=native.file | {"ome": is_ome}, page=page))


def tags_of(picture: Picture) -> list[list[ifd.Tag]]:
    """Give each page's further tags, whichever format they came from."""
    first, *rest = getattr(picture.native, "tags", None) or [ifd.from_exif(picture.exif)]
    if picture.xmp:
        first = [*(tag for tag in first if tag.code != ifd.XMP), ifd.Tag.of(ifd.XMP, picture.xmp)]
    stale = _OF_GREY_LEVELS if picture.n_classes else ()
    return [[tag for tag in tags if tag.code not in stale] for tags in (first, *rest)]


def _relettered(picture: Picture) -> Picture:
    """Take the user's letters for the axes that the file did not name, or that have a new spacing."""
    letters = []
    for i, (old, axis) in enumerate(zip(picture.dims, picture.axes, strict=True)):
        if axis == "c":
            letters.append(
                "S"
                if not old
                else old
                if old not in "QI"
                else "C"
                if i < len(picture.axes) - 1
                else old
            )
        else:
            is_open = old in "SQI" or (picture.is_respaced and old in "TZC" and axis in "tz")
            letters.append(axis.upper().replace("N", "I") if is_open else old)
    order = iter("TZCYXS")
    is_fixed = picture.format in (IMAGEJ.name, OME_TIFF.name)
    is_valid = len(set(letters)) == len(letters) and not (is_fixed and "I" in letters)
    if not is_valid or (picture.format == IMAGEJ.name and not all(a in order for a in letters)):
        return replace(picture, dims=tuple(old or "Q" for old in picture.dims))
    page = picture.native.page | (
        {"photometric": None} if "S" in picture.dims and "S" not in letters else {}
    )
    return replace(picture, dims=tuple(letters), native=replace(picture.native, page=page))


def _adopted(picture: Picture, is_ome: bool) -> Picture:
    """Lay out a picture from another format."""
    is_rgb = picture.size("c") == 3 and picture.axes.endswith("c")
    order = "ntzyxc" if is_rgb or picture.alpha is not None else "ntzcyx"
    picture = picture.arranged("".join(a for a in order if a in "yx" or picture.size(a) > 1))
    # OME has no axis that merely counts images.
    counter = "I" if not is_ome else "Z" if "t" in picture.axes else "T"
    letters = picture.axes.upper().replace("N", counter).replace("XC", "XS")
    own = (
        picture.native
        if isinstance(picture.native, Native)
        else Native({}, {}, getattr(picture.native, "tags", []))
    )
    native = Native(
        own.file | {"imagej": False}, {"compression": "zlib"}, own.tags, own.levels, True
    )
    return replace(picture, dims=tuple(letters), native=native)


def _resolution(picture: Picture) -> dict[str, Any]:
    inches = [picture.step(axis, "inch") for axis in "xy"]
    if inches[0] and inches[1]:
        return {"resolution": (1 / inches[0], 1 / inches[1]), "resolutionunit": "inch"}
    if picture.is_respaced and {"x", "y"} <= picture.steps.keys():
        return {"resolution": [1 / picture.steps[a][0] for a in "xy"], "resolutionunit": "none"}
    return {}
