"""From a TIFF's series or pages to pictures."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import TiffImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from mrfkit.component import Array
from mrfkit.containers.labelled import numbers
from mrfkit.files import formats, ifd, lazy, photo
from mrfkit.files.lazy import Request, held, load
from mrfkit.files.picture import Picture
from mrfkit.files.tiff import imagej, omexml, opening, segments
from mrfkit.image import Window

NODATA_TAG = 42113
_LETTERS = {"X": "x", "Y": "y", "Z": "z", "T": "t", "S": "c", "C": "c"}
_FLAVOURS = {"ome": formats.OME_TIFF.name, "imagej": formats.IMAGEJ.name}
_BARE = ("generic", "uniform")
# Any other compression is lossy, or one that tifffile only reads. Deflate takes its place.
_KEPT = ("NONE", "LZW", "PACKBITS", "ZSTD", "LZMA")
# Descriptions that say how the pages are laid out, and keys in those that tifffile works out again.
_STRUCTURE = re.compile(rb'ImageJ=.*|SCIFIO=.*|\{.*"shape":.*|shape=.*|.*OME>\W*', re.DOTALL)
_DERIVED = ("shape", "axes", "ImageJ", "images", "channels", "slices", "frames", "truncated")


@dataclass(frozen=True)
class Native:
    """What makes a TIFF's result the same kind of TIFF."""

    #: For `TiffWriter`, and for its `write`.
    file: dict[str, Any]
    page: dict[str, Any]
    #: The other tags of each page.
    tags: list[list[ifd.Tag]]
    #: The heights and widths of the coarser levels, and whether they lie in SubIFDs.
    levels: list[tuple[int, int]] = field(default_factory=list)
    is_nested: bool = False
    #: The bits of a sample, if they do not fill its type.
    depth: int | None = None
    is_inverted: bool = False
    #: The XML, the number of images in it, and this one's place among them.
    ome_xml: str | None = None
    count: int = 1
    index: int = 0


def read(path: Path, request: Request) -> list[Picture]:
    with opening.opened(path) as file:
        series, page, kind = file.series, file.series[0].keyframe, file.series[0].kind
        request.check_size((sum(s.size for s in series),) if len(series) > 1 else series[0].shape)
        is_uneven = len(series) > 1 or len(series[0].levels) > 1
        group, indices = "series", list(range(len(series)))
        if kind != "ome" and (
            _needs_pillow(page) or (kind in _BARE and (is_uneven or page.colormap is not None))
        ):
            # Pages may differ in size or palette. Those marked as previews are no images.
            file.pages.useframes = False
            group = "pages"
            indices = [i for i, one in enumerate(file.pages) if not (i and one.keyframe.is_reduced)]
        names = (
            [(s.name or f"Image{i}") * (len(series) > 1) for i, s in enumerate(series)]
            if kind == "ome"
            else None
        )
        chosen = request.chosen(dict.fromkeys(names or [""], True))
        images = omexml.images(file.ome_metadata) if names else []
        pictures = []
        for i in (i for i in indices if not names or names[i] in chosen):
            picture = _picture(path, file, group, i, request)
            pictures.append(
                replace(omexml.described(picture, images[i]), name=names[i]) if names else picture
            )
        left_out = tuple(_left_out(path, file, [_part(file, group, i) for i in indices]))
    return [replace(p, format=_FLAVOURS.get(kind, ""), left_out=left_out) for p in pictures]


def _part(file: Any, group: str, number: int) -> Any:
    return getattr(file, group)[number]


def _pages(part: Any) -> list[Any]:
    return list(part.pages) if hasattr(part, "levels") else [part]


def _picture(path: Path, file: Any, group: str, number: int, request: Request) -> Picture:
    part, kind = _part(file, group, number), file.series[0].kind
    page, letters = part.keyframe, part.axes
    native = _native(file, part, number)
    dots = zip("xy", page.resolution, strict=True) if "XResolution" in page.tags else ()
    unit = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm"}.get(page.resolutionunit, "")
    is_rendered = group == "pages" and _needs_pillow(page)
    values = _rendered(path, number, request) if is_rendered else _values(path, file, group, number)
    letters = "YXS" if is_rendered else letters
    is_print = page.photometric == PHOTOMETRIC.SEPARATED
    picture = Picture(
        values,
        "?" * len(letters) if _is_unclear(file, part) else _axes(letters),
        tuple(letters),
        nodata=tuple(numbers(page.tags.valueof(NODATA_TAG), values.dtype, {})),
        steps={axis: (1 / n, unit) for axis, n in dots if n > 0},
        icc_profile=None if is_print else page.tags.valueof("InterColorProfile"),
        exif=ifd.as_exif(native.tags[0]),
        xmp=next((tag.value.tobytes() for tag in native.tags[0] if tag.code == ifd.XMP), b""),
        native=native,
    )
    if kind == "imagej":
        picture = imagej.described(picture, file.imagej_metadata)
    # A microscope's palette only tints, as does one over more than 8 bits.
    is_measured = kind in _FLAVOURS or request.is_mask
    picture = picture if is_rendered else _as_shown(picture, page, is_measured)
    if "?" in picture.axes:
        return picture
    orientation = page.tags.valueof("Orientation", 1)
    picture = (
        replace(photo.upright(picture, orientation), values=picture.values)
        if is_rendered
        else photo.upright(picture, orientation)
    )
    # tifffile saves any stack of four planes as RGBA, unless it is told otherwise.
    is_stack = file.is_shaped and letters[-1] != "S"
    has_alpha = page.extrasamples[-1:] == (EXTRASAMPLE.UNASSALPHA,) and not is_stack
    return (
        picture.with_alpha_apart()
        if (picture.size("c") == 4 if is_rendered else has_alpha)
        else picture
    )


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
    part = _part(file, group, number)
    page, shape, count = part.keyframe, part.shape, len(getattr(file, group))
    ends = np.add(page.dataoffsets, page.databytecounts, dtype=float)
    if not len(ends) or ends.max() > page.parent.filehandle.size:
        raise ValueError("it is truncated.")
    offset = (
        part.dataoffset if group == "series" else page.dataoffsets[0] if page.is_final else None
    )
    if offset is not None and page.parent is file:
        dtype = part.dtype.newbyteorder(file.byteorder)
        return load(
            path, lambda w: np.memmap(path, dtype, "r", offset, shape)[w], shape, dtype, None, count
        )
    if part.size <= lazy.CHUNK or not segments.is_windowed(part):
        return held(path, part.asarray().reshape(shape))
    fetch = partial(_decoded, path, group, number)
    return load(path, fetch, shape, part.dtype, segments.stored_shape(part))


def _decoded(path: Path, group: str, number: int, window: Window) -> Array:
    with opening.opened(path) as file:
        part = _part(file, group, number)
        return segments.window_of(part, part if group == "series" else [part], window)


def _as_shown(picture: Picture, page: Any, is_measured: bool) -> Picture:
    """Resolve palettes, inks, shallow depths and inverted greys."""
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


def _inks_as_colours(picture: Picture) -> Picture:
    """Each ink lets through what it does not cover. Samples after the fourth are left as they are."""
    if picture.size("c") < 4 or picture.values.dtype.kind != "u":
        raise ValueError("mrfkit knows no other inks than cyan, magenta, yellow and black.")
    clear, axis = inverted(picture).values, picture.axes.index("c")
    through = np.take(clear, [3], axis) / np.iinfo(clear.dtype).max
    colours = np.rint(np.take(clear, [0, 1, 2], axis) * through).astype(clear.dtype)
    rest = picture.values[(*[slice(None)] * axis, slice(4, None))]
    return replace(picture, values=np.concatenate([colours, rest], axis), is_as_stored=False)


def _needs_pillow(page: Any) -> bool:
    if page.photometric == PHOTOMETRIC.YCBCR:
        return bool(page.compression != COMPRESSION.JPEG or page.planarconfig != 1)
    is_premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples and page.samplesperpixel == 4
    return bool(
        page.photometric == PHOTOMETRIC.CIELAB or (is_premultiplied and page.bitspersample == 8)
    )


def _rendered(path: Path, number: int, request: Request) -> Any:
    """Let Pillow turn Lab, YCbCr and premultiplied colour into what they show, upright."""
    TiffImagePlugin.READ_LIBTIFF = True  # Older releases of Pillow decode YCbCr in no other way.
    with photo.opened(path, replace(request, limit=min(request.limit, formats.MAX_PIXELS))) as file:
        file.seek(number)
        return held(path, np.asarray(file.convert("RGBA" if file.has_transparency_data else "RGB")))


def _native(file: Any, part: Any, number: int) -> Native:
    page, kind, tags = part.keyframe, file.series[0].kind, list(_tags(part))
    is_turned, compression = page.tags.valueof("Orientation", 1) > 4, COMPRESSION(page.compression)
    options = {
        "photometric": page.photometric,
        "extrasamples": page.extrasamples,
        "compression": compression if compression.name in _KEPT else COMPRESSION.ADOBE_DEFLATE,
        "predictor": page.predictor > 1 and compression.name != "NONE",
        "tile": page.tile[-2:] if page.is_tiled else None,
    }
    if "XResolution" in page.tags and min(page.resolution) > 0:
        resolution = page.resolution[:: -1 if is_turned else 1]
        options |= {"resolution": resolution, "resolutionunit": page.resolutionunit}
    if kind in ("imagej", "shaped"):
        metadata = (
            file.imagej_metadata
            if kind == "imagej"
            else file.shaped_metadata[min(number, len(file.shaped_metadata) - 1)]
        )
        options["metadata"] = {key: v for key, v in metadata.items() if key not in _DERIVED}
    if page.colormap is not None and (kind in _FLAVOURS or np.max(page.bitspersample) > 8):
        options["colormap"] = page.colormap
    if kind not in _FLAVOURS and (texts := [t for t in tags[0] if t.code == ifd.DESCRIPTION]):
        options["description"] = texts[0].value.tobytes().rstrip(b"\0")
    bits = int(np.max(page.bitspersample))
    return Native(
        {"bigtiff": file.is_bigtiff, "byteorder": file.byteorder, "imagej": kind == "imagej"},
        options,
        tags,
        [
            (level.imagelength, level.imagewidth)[:: -1 if is_turned else 1]
            for level in _levels(file, part)
        ],
        bool(page.subifds),
        bits if page.dtype.kind == "u" and 8 < bits < 8 * page.dtype.itemsize else None,
        ome_xml=file.ome_metadata if kind == "ome" else None,
        count=len(file.series),
        index=number,
    )


def _tags(part: Any) -> Iterator[list[ifd.Tag]]:
    """Read what each page says besides its layout. ImageJ says all on its first."""
    pages = [part.keyframe] if getattr(part, "kind", "") == "imagej" else _pages(part)
    with ExitStack() as stack:
        files: dict[str, ifd.Directories] = {}
        for page in pages:
            if (name := page.parent.filehandle.path) not in files:
                files[name] = ifd.Directories(stack.enter_context(Path(name).open("rb")))
            found = (
                files[name].read(page.offset, {*ifd.LAYOUT, *ifd.IMMOVABLE, ifd.ORIENTATION})
                if page.offset
                else []
            )
            yield [
                t
                for t in found
                if t.code != ifd.DESCRIPTION or not _STRUCTURE.fullmatch(t.value.tobytes())
            ]


def _levels(file: Any, part: Any) -> list[Any]:
    """List the smaller copies of an image. A slide's label has other proportions, and is none."""
    if hasattr(part, "levels"):
        return [level.keyframe for level in part.levels[1:]]
    later = (file.pages[i] for i in range(part.index + 1, len(file.pages)))
    return [
        page
        for page in (*(part.pages or ()), *takewhile(lambda page: page.is_reduced, later))
        if page.imagewidth < part.imagewidth
        and abs(page.imagelength - page.imagewidth * part.imagelength / part.imagewidth)
        <= 1 + part.imagelength / part.imagewidth
    ]


def _left_out(path: Path, file: Any, parts: list[Any]) -> Iterator[str]:
    page, kind = file.pages.first, file.series[0].kind
    counts = [(len(_pages(p)), len(_levels(file, p)), len(p.keyframe.subifds or ())) for p in parts]
    if opening.parts(path):
        yield "its division into several files"
    elif len(file.pages) > sum(
        n * (1 + levels * (not nested)) for n, levels, nested in counts
    ) or any(nested > levels for _, levels, nested in counts):
        yield "its pages that are not part of an image"
    exif = page.tags.valueof("ExifTag") or {}
    is_proprietary = kind not in (*_BARE, *_FLAVOURS, "shaped") or file.is_micromanager
    if is_proprietary or "MakerNote" in exif or any(code in page.tags for code in ifd.IMMOVABLE):
        yield "a part of its maker's metadata"
    if any(part.keyframe.photometric == PHOTOMETRIC.SEPARATED for part in parts):
        yield "its CMYK inks"
