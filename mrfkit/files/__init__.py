"""Files, each through its field's own library.

A format is a module with `read`, `check` and `write`. It has `parts` if it can span several files,
and `left_out` if what it cannot keep depends on the result.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrfkit.core import extras
from mrfkit.core.atomic import Drafts, real
from mrfkit.files import formats, sidecars
from mrfkit.files.formats import Format
from mrfkit.files.lazy import Request, reading, serially
from mrfkit.files.picture import Picture

__all__ = [
    "Picture",
    "check_writable",
    "keeps_spacing",
    "losses",
    "parts",
    "read",
    "side_files",
    "stacked",
    "suited",
    "write",
]


def read(
    path: Path, limit: int | None = None, names: Sequence[str] = (), is_mask: bool = False
) -> list[Picture]:
    """Read a file's images, or those with certain names. Large ones are lazy."""
    kind = formats.of_input(path)
    with reading(path, kind.name):
        if not path.stat().st_size and path.is_file():
            raise ValueError("it is empty.")
        # A worker of a cluster has a working folder of its own.
        source = (sidecars.home(path) if "side files" in kind.holds else path).absolute()
        if kind is formats.TIFF and kind.load().is_georeferenced(source):
            kind = formats.GEOTIFF
        _check_name(source, kind)
        request = Request(limit or kind.limit, tuple(names), is_mask)
        found = kind.load().read(source, request)
        request.check_names(picture.name for picture in found)
        if "side files" in kind.holds and kind is not formats.GEOTIFF and sidecars.beside(source):
            found = [_annotated(picture, source) for picture in found]
    return [replace(p, format=p.format or kind.name, source=source) for p in found]


def stacked(pictures: list[Picture]) -> list[Picture]:
    """Join the pages of a TIFF along a new first axis, if they are alike."""
    first = pictures[0]
    kinds = {(p.values.shape, p.values.dtype, p.alpha is None) for p in pictures}
    if len(pictures) == 1 or len(kinds) > 1 or first.name or first.alpha is not None:
        return pictures
    native = replace(first.native, tags=[tags for p in pictures for tags in p.native.tags])
    values, dims = np.stack([picture.values for picture in pictures]), ("Q", *first.dims)
    return [replace(first, values=values, axes=f"?{first.axes}", dims=dims, native=native)]


def parts(path: Path) -> list[Path]:
    """List the other files that are read with one. A bad file is left for `read` to report."""
    found: list[Path] = []
    with suppress(Exception):
        kind = formats.of_input(path)
        found += sidecars.beside(sidecars.home(path)) if "side files" in kind.holds else []
        found += kind.load().parts(path) if hasattr(kind.load(), "parts") else []
    return found


def side_files(source: Path, target: Path) -> list[Path]:
    """List the other files that writing `target` may add, replace or remove."""
    kinds = formats.named(source), formats.named(target)
    gives, takes = (kind is not None and "side files" in kind.holds for kind in kinds)
    return list(sidecars.changes(source if gives else None, target)) if takes else []


def suited(picture: Picture, target: Path) -> Picture:
    """Restate the gaps and the packing in a way that the target can declare."""
    kind = formats.of_output(target, picture)
    if "its container" in kind.holds and _is_akin(picture, kind):
        return picture
    if picture.alpha is not None and "alpha" not in kind.holds:
        opaque = picture.alpha == picture.opaque
        if opaque.all():
            picture = replace(picture, alpha=None)
        elif "NaN" in kind.holds and (opaque | (picture.alpha == 0)).all():
            picture = replace(picture.unpacked(), values=picture.data(), alpha=None)
    if picture.format == kind.name:
        return picture.marked_alike() if len(picture.nodata) > 1 else picture
    picture = picture.marked_alike()
    is_gap_lost = np.isfinite(picture.nodata).any() and "no data" not in kind.holds
    if is_gap_lost or (picture.is_packed and "packing" not in kind.holds):
        picture = picture.unpacked()
    # GDAL and netCDF4 take NaN for no data only if they are told.
    is_untold = "georeferencing" in kind.holds and not picture.nodata
    return replace(picture, nodata=(np.nan,)) if is_untold else picture


def losses(picture: Picture, target: Path, is_in_place: bool) -> list[str]:
    """Name what a picture's file holds and the target will not, short of foreign metadata."""
    kind = formats.of_output(target, picture)
    if _is_akin(picture, kind):
        more = getattr(kind.load(), "left_out", None)
        return [*picture.unread, *(more(picture, is_in_place) if more else ())]
    if is_in_place:
        return [f"its format, which is {picture.format}"]
    is_kept = _takes_side_files(picture, kind) or _takes_place(picture, kind)
    return [formats.PLACE] if picture.geometry.is_located and not is_kept else []


def keeps_spacing(picture: Picture, target: Path) -> bool:
    """Tell whether the target records a spacing that the user gave, if anybody would look there."""
    kind = formats.of_output(target, picture)
    is_fixed = picture.geometry.is_spacing_fixed and _is_akin(picture, kind)
    needed = "slice depth" if picture.size("z") > 1 else "pixel size"
    has_room = needed in kind.holds or "numbers alone" in kind.holds
    return has_room and not (is_fixed or _takes_place(picture, kind))


def check_writable(path: Path, pictures: Sequence[Picture]) -> None:
    """Refuse a destination whose format cannot hold pictures like these."""
    kind = formats.of_output(path, pictures[0])
    module = kind.load()
    _check_name(real(path).with_name(path.name), kind)
    if path.is_dir() and not (kind.extra == formats.ZARR.extra and formats.is_store(path)):
        raise ValueError(f"{path} is a folder, and will not be replaced.")
    end, usual = formats.named(real(path)), formats.of_input(path)
    if end and path.is_symlink() and formats.of_input(real(path)) is not usual:
        raise ValueError(f"{path} is a link to {real(path)}, whose suffix is not {usual.name}'s.")
    if len(pictures) > 1 and "several images" not in kind.holds:
        names = [picture.name for picture in pictures if picture.name]
        hint = f"choose one of {names} with --variable" if names else "use .tif"
        raise ValueError(f"{kind.name} cannot hold {len(pictures)} separate images; {hint}.")
    for picture in pictures:
        if picture.alpha is not None and "alpha" not in kind.holds:
            raise ValueError(f"{kind.name} cannot hold transparency; use .png or .tif.")
        module.check(picture)


def write(path: Path, pictures: Sequence[Picture], drafts: Drafts | None = None) -> None:
    """Write a file and its side files, whole or not at all: now, or along with other `drafts`."""
    if drafts is None:
        with Drafts() as drafts:
            return write(path, pictures, drafts)
    first = pictures[0]
    kind = formats.of_output(path, first)
    with serially():
        kind.load().write(drafts.of(path), pictures)
    if "side files" in kind.holds:
        source = first.source if _takes_side_files(first, kind) else None
        sidecars.write(drafts, path, source, _is_akin(first, kind) and first.is_as_stored)


def _is_akin(picture: Picture, kind: Format) -> bool:
    own = formats.of_picture(picture)
    return own is not None and own.family == kind.family


def _takes_place(picture: Picture, kind: Format) -> bool:
    return picture.geometry.place is not None and "georeferencing" in kind.holds


def _takes_side_files(picture: Picture, kind: Format) -> bool:
    """Those of a GeoTIFF tell only a part, which is of no use without the rest."""
    own = formats.of_picture(picture)
    is_whole = own is not formats.GEOTIFF or kind is own
    return own is not None and is_whole and all("side files" in k.holds for k in (own, kind))


def _annotated(picture: Picture, path: Path) -> Picture:
    """Add what side files say. They are carried along even where GDAL is not there to read them."""
    has_mask = any(side.suffix == ".msk" for side in sidecars.beside(path))
    if not (has_mask or extras.has("geotiff")):
        return picture.placed(has_anchors=True)
    _check_name(path, formats.GEOTIFF)
    annotated: Picture = formats.GEOTIFF.load().annotated(picture, path)
    return annotated


def _check_name(path: Path, kind: Format) -> None:
    is_utf8 = os.fsencode(path) == str(path).encode(errors="replace")
    if not (is_utf8 or kind.takes_any_path):
        raise ValueError(f"{kind.name}'s library takes only paths in UTF-8. Rename {path}.")
