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
    source, original = pictures[0].source, getattr(pictures[0].native, "ome_xml", None)
    if source and original and len(pictures) < len(omexml.images(original)):
        done = {picture.native.index: picture for picture in pictures}
        pictures = [done.get(p.native.index, p) for p in reading.read(source, Request(sys.maxsize))]
    notes = [_note(picture) for picture in pictures]
    pictures = [layout.laid_out(picture, is_ome=True) for picture in pictures]
    grafts = writing.write_pages(path, pictures)
    written = str(tifffile.tiffcomment(path))
    xml = (
        omexml.grafted(original, written, pictures)
        if original
        else omexml.named(written, pictures, notes)
    )
    tifffile.tiffcomment(path, xml)
    ifd.graft(path, *grafts)


def _note(picture: Picture) -> str:
    """Give the description of a plain TIFF, whose place the XML takes."""
    page = picture.native.page if picture.format == "TIFF" else {}
    texts = [page.get("description", b"").decode(errors="replace")]
    return "\n".join(filter(None, [*texts, page.get("metadata") and json.dumps(page["metadata"])]))
