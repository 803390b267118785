"""OME-TIFF. One that comes from another keeps all its images, and all its XML."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import tifffile

from mrfkit.files import ifd
from mrfkit.files.formats import OME_TIFF, OME_TYPES
from mrfkit.files.lazy import Request
from mrfkit.files.picture import Picture
from mrfkit.files.tiff import layout, omexml, reading, writing


def check(picture: Picture) -> None:
    if picture.values.dtype.name not in OME_TYPES:
        raise ValueError(f"OME-TIFF cannot hold values of type {picture.values.dtype}; use .tif.")
    if picture.format != OME_TIFF.name and all(picture.size(axis) > 1 for axis in "ntz"):
        raise ValueError(f"OME-TIFF cannot hold axes {picture.axes}; use .tif.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    first, original = pictures[0], None
    if first.format == OME_TIFF.name and first.source:
        original, done = (
            first.native.ome_xml,
            {picture.native.index: picture for picture in pictures},
        )
        others = (
            reading.read(first.source, Request(sys.maxsize))
            if first.native.count > len(done)
            else pictures
        )
        pictures = [done.get(picture.native.index, picture) for picture in others]
    notes = [_note(picture) for picture in pictures]
    pictures = [layout.laid_out(picture, is_ome=True) for picture in pictures]
    grafts = writing.write_pages(path, pictures)
    tifffile.tiffcomment(
        path, omexml.completed(str(tifffile.tiffcomment(path)), original, pictures, notes)
    )
    ifd.graft(path, *grafts)


def _note(picture: Picture) -> str:
    """Give the description of a plain TIFF, whose place the XML takes."""
    page = picture.native.page if picture.format == "TIFF" else {}
    texts = [page.get("description", b"").decode(errors="replace")]
    return "\n".join(filter(None, [*texts, page.get("metadata") and json.dumps(page["metadata"])]))
