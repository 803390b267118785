"""From a TIFF's samples to the greys and colours that they show."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import TiffImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from mrfkit.files import formats, photo
from mrfkit.files.lazy import Request, held
from mrfkit.files.picture import Picture


def as_shown(picture: Picture, page: Any, is_measured: bool) -> Picture:
    """Resolve palettes, inks, shallow depths and inverted greys.

    Over a measurement, as over more than 8 bits, a palette only tints.
    """
    values, bits = picture.values, int(np.max(page.bitspersample))
    if page.photometric == PHOTOMETRIC.PALETTE and bits <= 8 and not is_measured:
        palette = (page.colormap >> 8 * (page.colormap.max() > 255)).astype(np.uint8).T
        return replace(picture, values=values.astype(np.uint8)).coloured(palette)
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return _inks_as_colours(picture)
    if values.dtype.kind in "bu" and bits < 8:
        values = np.rint(values * np.float32(255 / (2**bits - 1))).astype(np.uint8)
        picture = replace(picture, values=values, bits=bits)
    elif values.dtype.kind == "u" and bits < 8 * values.dtype.itemsize:
        picture = replace(picture, ceiling=2**bits - 1)
    if page.photometric != PHOTOMETRIC.MINISWHITE or is_measured:
        return picture
    return replace(inverted(picture), native=replace(picture.native, is_inverted=True))


def inverted(picture: Picture) -> Picture:
    """Swap black and white. Only unsigned integers have a white."""
    dtype = picture.values.dtype
    if dtype.kind != "u":
        return picture
    white = picture.ceiling or np.iinfo(dtype).max
    nodata = tuple(white - value for value in picture.nodata)
    return replace(picture, values=dtype.type(white) - picture.values, nodata=nodata)


def needs_pillow(page: Any) -> bool:
    if page.photometric == PHOTOMETRIC.YCBCR:
        return bool(page.compression != COMPRESSION.JPEG or page.planarconfig != 1)
    is_rgba = (page.samplesperpixel, page.bitspersample) == (4, 8)
    is_premultiplied = is_rgba and EXTRASAMPLE.ASSOCALPHA in page.extrasamples
    return bool(is_premultiplied or page.photometric == PHOTOMETRIC.CIELAB)


def rendered(path: Path, number: int, request: Request) -> Any:
    """Let Pillow turn a page of Lab, YCbCr or premultiplied colour into upright RGB or RGBA."""
    TiffImagePlugin.READ_LIBTIFF = True  # Older releases of Pillow decode YCbCr in no other way.
    with photo.opened(path, replace(request, limit=min(request.limit, formats.MAX_PIXELS))) as file:
        file.seek(number)
        return held(path, np.asarray(file.convert("RGBA" if file.has_transparency_data else "RGB")))


def _inks_as_colours(picture: Picture) -> Picture:
    """Each ink lets through what it does not cover. Any further samples stay as they are."""
    if picture.size("c") < 4 or picture.values.dtype.kind != "u":
        raise ValueError("mrfkit knows no other inks than cyan, magenta, yellow and black.")
    clear, axis = inverted(picture).values, picture.axes.index("c")
    through = np.take(clear, [3], axis) / np.iinfo(clear.dtype).max
    colours = np.rint(np.take(clear, [0, 1, 2], axis) * through).astype(clear.dtype)
    values = np.concatenate(
        [colours, picture.values[(*[slice(None)] * axis, slice(4, None))]], axis
    )
    return replace(picture, values=values, is_as_stored=False)
