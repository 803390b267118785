"""From a TIFF's series or pages to pictures."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from mrfkit.component import Array
from mrfkit.containers.units import Steps
from mrfkit.files import photo
from mrfkit.files.lazy import CHUNK, check_size, held, load, looked_up
from mrfkit.files.picture import Picture
from mrfkit.files.tiff import ome, segments
from mrfkit.image import Window

NODATA_TAG = 42113
# Pixel scale, tie points, transformation, keys, GDAL's metadata, rational polynomials.
_GEO_TAGS = (33550, 33922, 34264, 34735, 42112, 50844)
# Document, make, model, page name, date, artist, copyright.
_TEXT_TAGS = (269, 271, 272, 285, 306, 315, 33432)
_LETTERS = {"X": "x", "Y": "y", "Z": "z", "T": "t", "S": "c", "C": "c"}


@dataclass(frozen=True)
class Native:
    """What makes a TIFF's result the same kind of TIFF."""

    #: tifffile's letter for each axis.
    letters: str
    #: For `TiffWriter`, and for its `write`.
    file: dict[str, Any]
    page: dict[str, Any]
    ome_xml: str | None = None
    #: Its place among the images of that XML.
    index: int = 0


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    """Open a file, and refuse one of which tifffile could find only a part."""
    complaints: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        text = record.getMessage()
        is_lost = any(w in text for w in ("page offset", "missing", "corrupted", "failed to re"))
        complaints.extend([text] * (is_lost and "TiffTag" not in text))
        return False

    tifffile.logger().addFilter(note)
    try:
        with tifffile.TiffFile(path) as file:
            yield file
    finally:
        tifffile.logger().removeFilter(note)
    if complaints:
        raise ValueError(f"it is truncated or damaged ({complaints[0]}).")


def is_georeferenced(path: Path) -> bool:
    with _open(path) as file:
        is_tagged = any(code in file.pages.first.tags for code in _GEO_TAGS)
        has_mask = any(page.keyframe.is_mask for page in islice(file.pages, 2))
        is_plain = not (file.is_ome or file.is_imagej)
    sidecars = path.with_suffix(".tfw"), path.with_name(f"{path.name}.aux.xml")
    return is_tagged or has_mask or (is_plain and any(sidecar.exists() for sidecar in sidecars))


def read(path: Path, limit: int) -> list[Picture]:
    with _open(path) as file:
        series, page = file.series, file.series[0].keyframe
        check_size(
            (sum(one.size for one in series),) if len(series) > 1 else series[0].shape, limit
        )
        is_bare = series[0].kind in ("generic", "uniform")
        is_uneven = len(series) > 1 or len(series[0].levels) > 1
        if _needs_pillow(page) or (is_bare and (is_uneven or page.colormap is not None)):
            # Pages may differ in size or palette. Only those marked as previews are left out.
            file.pages.useframes = False
            numbers = [i for i, one in enumerate(file.pages) if not (i and one.keyframe.is_reduced)]
            return [_picture(path, file, "pages", number) for number in numbers]
        return [_picture(path, file, "series", number) for number in range(len(series))]


def _picture(path: Path, file: Any, group: str, number: int) -> Picture:
    part = getattr(file, group)[number]
    page, letters = part.keyframe, part.axes
    native = _native(file, page, letters, number)
    if _needs_pillow(page):
        picture = _rendered(path, number)
        native = replace(native, letters="YXS"[: len(picture.axes)])
        return replace(picture, native=native, steps=_steps(file, page, number))
    picture = Picture(
        _values(path, file, group, number),
        "?" * len(letters) if _is_unclear(file, part) else _axes(letters),
        nodata=(float(page.nodata),) if NODATA_TAG in page.tags else (),
        steps=_steps(file, page, number),
        icc_profile=page.tags.valueof("InterColorProfile"),
        name=part.name if file.is_ome and len(file.series) > 1 else "",
        native=native,
    )
    picture = _as_shown(picture, page, is_measured=file.is_ome or file.is_imagej)
    if "?" in picture.axes:
        return picture
    picture = picture.upright(page.tags.valueof("Orientation", 1))
    # tifffile saves any stack of four planes as RGBA, unless it is told otherwise.
    is_stack = file.is_shaped and letters[-1] != "S"
    has_alpha = page.extrasamples[-1:] == (EXTRASAMPLE.UNASSALPHA,) and not is_stack
    return picture.with_alpha_apart() if has_alpha else picture


def _is_unclear(file: Any, part: Any) -> bool:
    """tifffile saves an array whose channels are last as many narrow pages, and names no axis."""
    return bool(
        file.is_shaped and part.axes[-3:] == "QYX" and 4 * part.shape[-1] <= min(part.shape[-3:-1])
    )


def _axes(letters: str) -> str:
    # Channels that each have colour samples count as separate images.
    named = _LETTERS | ({"C": ""} if "S" in letters else {})
    spare = iter(axis for axis in "ntz" if axis.upper() not in letters)
    return "".join(named.get(letter) or next(spare, "?") for letter in letters)


def _values(path: Path, file: Any, group: str, number: int) -> Any:
    part = getattr(file, group)[number]
    page, shape = part.keyframe, part.shape
    ends = np.add(page.dataoffsets, page.databytecounts, dtype=float)
    if not len(ends) or ends.max() > page.parent.filehandle.size:
        raise ValueError("it is truncated.")
    offset = (
        part.dataoffset if group == "series" else page.dataoffsets[0] if page.is_final else None
    )
    if offset is not None and page.parent is file:
        dtype = part.dtype.newbyteorder(file.byteorder)
        return load(path, lambda w: np.memmap(path, dtype, "r", offset, shape)[w], shape, dtype)
    if part.size <= CHUNK or not segments.is_windowed(part):
        return held(path, part.asarray().reshape(shape))
    fetch = partial(_decoded, path, group, number)
    return load(path, fetch, shape, part.dtype, segments.stored_shape(part))


def _decoded(path: Path, group: str, number: int, window: Window) -> Array:
    with _open(path) as file:
        part = getattr(file, group)[number]
        return segments.window_of(part, part if group == "series" else [part], window)


def _as_shown(picture: Picture, page: Any, is_measured: bool) -> Picture:
    """Resolve palettes, shallow depths and inverted greys. A microscope's palette only tints."""
    values, bits = picture.values, np.max(page.bitspersample)
    if page.photometric == PHOTOMETRIC.PALETTE and not is_measured:
        table = (page.colormap >> 8 * (page.colormap.max() > 255)).astype(np.uint8)
        if (table == table[0]).all():
            return replace(picture, values=looked_up(table[0], values), nodata=())
        values = np.stack([looked_up(row, values) for row in table], axis=-1)
        native = replace(picture.native, letters=picture.native.letters + "S")
        return replace(picture, values=values, axes=picture.axes + "c", nodata=(), native=native)
    if values.dtype.kind in "bu" and bits < 8:
        values = np.rint(values * np.float32(255 / (2**bits - 1))).astype(np.uint8)
    is_shallow = values.dtype.kind == "u" and bits < 8 * values.dtype.itemsize
    picture = replace(picture, values=values, bits=int(bits) if is_shallow else None)
    return inverted(picture) if page.photometric == PHOTOMETRIC.MINISWHITE else picture


def inverted(picture: Picture) -> Picture:
    """Swap black and white. Only unsigned integers have a white."""
    dtype = picture.values.dtype
    if dtype.kind != "u":
        return picture
    white = 2 ** max(picture.bits or 8 * dtype.itemsize, 8) - 1
    nodata = tuple(white - value for value in picture.nodata)
    return replace(picture, values=dtype.type(white) - picture.values, nodata=nodata)


def _needs_pillow(page: Any) -> bool:
    if page.photometric == PHOTOMETRIC.YCBCR:
        return bool(page.compression != COMPRESSION.JPEG or page.planarconfig != 1)
    is_print = page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB)
    return is_print or (
        EXTRASAMPLE.ASSOCALPHA in page.extrasamples
        and page.bitspersample == 8
        and page.samplesperpixel == 4
    )


def _rendered(path: Path, number: int) -> Picture:
    """Let Pillow turn CMYK, YCbCr and premultiplied colour into what they show."""
    with photo.opened(path, ("TIFF",), 2**29) as file:
        file.seek(number)
        values = np.asarray(file.convert("RGBA" if file.has_transparency_data else "RGB"))
    picture = Picture(held(path, values), "yxc")
    return picture.with_alpha_apart() if picture.size("c") == 4 else picture


def _steps(file: Any, page: Any, number: int) -> Steps:
    if file.is_ome:
        return ome.steps(file.ome_metadata, number)
    imagej = file.imagej_metadata or {}
    units = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm"}
    unit = str(imagej.get("unit", units.get(page.resolutionunit, ""))).replace("\\u00B5", "µ")
    dots = zip("xy", page.resolution, strict=True) if "XResolution" in page.tags else ()
    steps = {axis: (1 / n, unit) for axis, n in dots if n > 0}
    return steps | ({"z": (abs(imagej["spacing"]), unit)} if "spacing" in imagej else {})


def _native(file: Any, page: Any, letters: str, number: int) -> Native:
    texts = {code: page.tags.valueof(code) for code in _TEXT_TAGS}
    options = {
        "photometric": page.photometric,
        "extrasamples": page.extrasamples,
        "compression": None if page.compression == COMPRESSION.NONE else "zlib",
        "extratags": [
            (c, "s", 0, t.encode(), True) for c, t in texts.items() if isinstance(t, str)
        ],
    }
    if "XResolution" in page.tags and min(page.resolution) > 0:
        is_turned = page.tags.valueof("Orientation", 1) > 4
        resolution = page.resolution[:: -1 if is_turned else 1]
        options |= {"resolution": resolution, "resolutionunit": page.resolutionunit}
    if file.is_imagej:
        options |= {"metadata": file.imagej_metadata, "colormap": page.colormap}
    elif file.is_shaped:
        options["metadata"] = file.shaped_metadata[min(number, len(file.shaped_metadata) - 1)]
    elif not file.is_ome and page.description:
        options["description"] = page.description.encode()
    is_imagej = file.is_imagej and not file.is_ome
    kind = {"bigtiff": file.is_bigtiff, "imagej": is_imagej, "ome": file.is_ome}
    return Native(letters, kind, options, file.ome_metadata if file.is_ome else None, number)
