"""Opening a TIFF, with the other files of its set."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from mrfkit.files import sidecars
from mrfkit.files.formats import COMPANION
from mrfkit.files.tiff import omexml

#: Pixel scale, tie points, transformation, keys, GDAL's metadata, rational polynomials.
GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 50844)


@contextmanager
def opened(path: Path, **options: Any) -> Iterator[Any]:
    """Open a file, under the metadata of its set if it is part of one."""
    is_companion = path.name.lower().endswith(COMPANION)
    if not is_companion:
        with alone(path, **options) as file:
            if not omexml.master(file.ome_metadata):
                _check_present(_members(path, file.ome_metadata))
                yield file
                return
    _check_present(others := parts(path))
    pixels, metadata = (others[0], path) if is_companion else (path, others[0])
    with alone(pixels, omexml=_xml(metadata), **options) as file:
        yield file


def parts(path: Path) -> list[Path]:
    """List the other files of an OME-TIFF's set. One that holds its metadata comes first."""
    xml = _xml(path)
    if not (name := omexml.master(xml)):
        return _members(path, xml)
    master = path.parent / name
    others = _members(path, _xml(master)) if master.exists() else []
    return list(dict.fromkeys([master, *others]))


def _members(path: Path, xml: str | None) -> list[Path]:
    named = dict.fromkeys(path.parent / name for name in omexml.members(xml))
    return [member for member in named if member != path]


def _check_present(members: list[Path]) -> None:
    if missing := [member.name for member in members if not member.exists()]:
        raise ValueError(f"it is one of a set of files, of which {missing[0]} is missing.")


def is_georeferenced(path: Path) -> bool:
    """Tell whether a file is for GDAL to read, which knows nothing of stacks."""
    if path.name.lower().endswith(COMPANION):
        return False
    with alone(path) as file:
        is_tagged = any(code in file.pages.first.tags for code in GEO_TAGS)
        others = [page.keyframe for page in islice(file.pages, 1, 2)]
        is_plane = not (file.is_ome or file.is_imagej) and all(p.is_reduced for p in others)
    return is_tagged or any(p.is_mask for p in others) or (is_plane and bool(sidecars.beside(path)))


def _xml(path: Path) -> str | None:
    if path.suffix.lower() in (".ome", ".xml"):
        return omexml.text_of(path)
    with alone(path) as file:
        xml: str | None = file.ome_metadata
    return xml


@contextmanager
def alone(path: Path, **options: Any) -> Iterator[Any]:
    """Open one file, and refuse it if tifffile could find only a part."""
    complaints: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        text = record.getMessage()
        is_lost = any(w in text for w in ("page offset", "missing", "corrupted", "failed to re"))
        # Old programs leave stray tags, but the description says what the pages are.
        is_cut = "TiffTag 270 " in text and "value offset" in text
        complaints.extend([text] * (is_cut or (is_lost and "TiffTag" not in text)))
        return False

    tifffile.logger().addFilter(note)
    try:
        # Micro-Manager's stacks are OME-TIFF too, and are read as such.
        with tifffile.TiffFile(path, is_mmstack=False, **options) as file:
            if not file.pages:
                raise ValueError("it is truncated, or has no pages.")
            first = file.pages.first
            if (
                max(np.add(first.dataoffsets, first.databytecounts), default=0)
                > file.filehandle.size
            ):
                raise ValueError("it is truncated.")
            yield file
    finally:
        tifffile.logger().removeFilter(note)
    if complaints:
        raise ValueError(f"it is truncated or damaged ({complaints[0]}).")
