"""What makes a TIFF's result the same kind of TIFF, and what of it cannot be given back."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC

from mrfkit.files import ifd
from mrfkit.files.tiff.images import BARE, Image

NODATA_TAG = 42113
#: Colour models that are turned into RGB, from which there is no way back.
CONVERTED = {PHOTOMETRIC.SEPARATED: "its CMYK inks", PHOTOMETRIC.CIELAB: "its Lab colours"}
# Any other compression is lossy, or one that tifffile only reads. Deflate takes its place.
_KEPT = ("NONE", "LZW", "PACKBITS", "ZSTD", "LZMA")
_SKIPPED = ifd.LAYOUT | ifd.IMMOVABLE | {ifd.ORIENTATION}
# Descriptions that say how the pages are laid out, and keys in those that tifffile works out again.
_STRUCTURE = re.compile(rb'ImageJ=.*|SCIFIO=.*|\{.*"shape":.*|shape=.*|.*OME>\W*', re.DOTALL)
_DERIVED = ("shape", "axes", "ImageJ", "images", "channels", "slices", "frames", "truncated")


@dataclass(frozen=True)
class Native:
    """How an image lies in its file."""

    #: For `TiffWriter`, and for its `write`.
    file: dict[str, Any]
    page: dict[str, Any]
    #: The other tags of each page.
    tags: list[list[ifd.Tag]]
    #: The heights and widths of the coarser levels, and whether they lie in SubIFDs.
    levels: list[tuple[int, int]] = field(default_factory=list)
    is_nested: bool = True
    #: The bits of a sample, if they are over 8 and do not fill its type.
    depth: int | None = None
    is_inverted: bool = False
    #: OME's XML, and this image's place in it.
    ome_xml: str | None = None
    index: int = 0

    @classmethod
    def of(cls, image: Image) -> Native:
        file, page, tags = image.file, image.part.keyframe, list(_tags(image))
        bits = int(np.max(page.bitspersample))
        is_turned = page.tags.valueof("Orientation", 1) > 4
        options = _coding(page) | _description(image, tags[0])
        if "XResolution" in page.tags and min(page.resolution) > 0:
            options |= {
                "resolution": page.resolution[:: -1 if is_turned else 1],
                "resolutionunit": page.resolutionunit,
            }
        if page.colormap is not None and (image.kind in ("ome", "imagej") or bits > 8):
            options["colormap"] = page.colormap
        return cls(
            {
                "bigtiff": file.is_bigtiff,
                "byteorder": file.byteorder,
                "imagej": image.kind == "imagej",
            },
            options,
            tags,
            [(x, y) if is_turned else (y, x) for y, x in image.levels],
            is_nested=bool(page.subifds),
            depth=bits if page.dtype.kind == "u" and 8 < bits < 8 * page.dtype.itemsize else None,
            ome_xml=file.ome_metadata if image.kind == "ome" else None,
            index=image.index,
        )


def unread(images: Sequence[Image], is_one_of_a_set: bool) -> Iterator[str]:
    file, kind = images[0].file, images[0].kind
    # Each page brings its levels, either after it or within it.
    n_pages, n_nested = 0, 0
    for image in images:
        nested = len(image.part.keyframe.subifds or ())
        n_pages += len(image.pages) * (1 if nested else 1 + len(image.levels))
        n_nested += max(nested - len(image.levels), 0)
    if is_one_of_a_set:
        yield "its division into several files"
    elif n_nested or len(file.pages) > n_pages:
        yield "its pages that are not part of an image"
    tags = file.pages.first.tags
    has_offsets = "MakerNote" in tags.valueof("ExifTag", {}) or any(
        c in tags for c in ifd.IMMOVABLE
    )
    if has_offsets or file.is_micromanager or kind not in (BARE, "ome", "imagej", "shaped"):
        yield "a part of its maker's metadata"
    models = {image.part.keyframe.photometric for image in images}
    yield from (told for model, told in CONVERTED.items() if model in models)


def _coding(page: Any) -> dict[str, Any]:
    compression = COMPRESSION(page.compression)
    return {
        "photometric": page.photometric,
        "extrasamples": page.extrasamples,
        "compression": compression if compression.name in _KEPT else COMPRESSION.ADOBE_DEFLATE,
        "predictor": page.predictor > 1 and compression != COMPRESSION.NONE,
        "tile": page.tile[-2:] if page.is_tiled else None,
    }


def _description(image: Image, tags: list[ifd.Tag]) -> dict[str, Any]:
    """Give what ImageJ or tifffile keeps in the description, and any text of the user's own."""
    found: dict[str, Any] = {}
    if image.kind in ("imagej", "shaped"):
        each = (
            image.file.shaped_metadata if image.kind == "shaped" else [image.file.imagej_metadata]
        )
        items = each[min(image.index, len(each) - 1)].items()
        found["metadata"] = {key: value for key, value in items if key not in _DERIVED}
    if image.kind not in ("ome", "imagej") and (text := ifd.text(tags, ifd.DESCRIPTION)):
        found["description"] = text.rstrip(b"\0")
    return found


def _tags(image: Image) -> Iterator[list[ifd.Tag]]:
    """Read what each page says besides its layout. ImageJ says all on its first."""
    pages = [image.part.keyframe] if image.kind == "imagej" else image.pages
    for name, run in groupby(pages, lambda page: page.parent.filehandle.path):
        with Path(name).open("rb") as file:
            directories = ifd.Directories(file)
            for page in run:
                tags = directories.read(page.offset, _SKIPPED) if page.offset else []
                yield [t for t in tags if not _STRUCTURE.fullmatch(ifd.text([t], ifd.DESCRIPTION))]
