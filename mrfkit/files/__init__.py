"""Files, each through its field's own library. A format is a module with `read` and `write`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from mrfkit import extras
from mrfkit.atomic import check_free, draft_of
from mrfkit.files.lazy import reading, serially
from mrfkit.files.picture import Picture

__all__ = ["Picture", "check_writable", "format_of", "loses_place", "read", "suited", "write"]

#: Files that declare more values than this are refused, or pixels if they are decoded whole.
MAX_VALUES, MAX_PIXELS = 2**32, 2**29


@dataclass(frozen=True)
class Format:
    """A format's module and suffixes, and which of a picture's traits it `holds`."""

    name: str
    module: str
    suffixes: tuple[str, ...]
    holds: tuple[str, ...]
    limit: int = MAX_VALUES
    extra: str | None = None

    def load(self) -> Any:
        if self.extra:
            extras.require(self.extra, self.name)
        return import_module(f"mrfkit.files.{self.module}")


_CF = ("no data", "packing", "georeferencing", "several images", "range")
_TIFF = Format("TIFF", "tiff", (".tif", ".tiff", ".btf"), ("no data", "alpha", "several images"))
_GEOTIFF = Format("GeoTIFF", "geotiff", (), (*_CF[:3], "alpha"), extra="geotiff")
_ZARR = Format("Zarr", "stores", (".zarr",), _CF, extra="zarr")
_NIFTI = Format("NIfTI", "nifti", (".nii",), ("packing",), extra="nifti")
FORMATS = (
    Format("PNG", "png", (".png",), ("no data", "alpha"), MAX_PIXELS),
    Format("JPEG", "jpeg", (".jpg", ".jpeg"), ("no data",), MAX_PIXELS),
    _TIFF,
    _NIFTI,
    replace(_NIFTI, suffixes=(".nii.gz",), limit=MAX_PIXELS),
    Format("NetCDF", "netcdf", (".nc", ".nc4"), _CF, extra="netcdf"),
    _ZARR,
    Format("NumPy", "npy", (".npy",), ()),
)
SUFFIXES = tuple(suffix for kind in FORMATS for suffix in kind.suffixes)


def format_of(path: Path, pictures: Sequence[Picture] = ()) -> Format:
    """Name the format by the suffix. A TIFF that is to hold georeferencing is a GeoTIFF."""
    kind = next((kind for kind in FORMATS if path.name.lower().endswith(kind.suffixes)), None)
    if kind is None:
        raise ValueError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    is_placed = any(picture.place or picture.format == _GEOTIFF.name for picture in pictures)
    return _GEOTIFF if kind is _TIFF and is_placed else kind


def read(path: Path, limit: int | None = None) -> list[Picture]:
    """Read a file's images, upright and with palettes resolved. Large ones are lazy."""
    kind = _ZARR if path.is_dir() else format_of(path)
    with reading(path, kind.name):
        path.stat()
        kind = _GEOTIFF if kind is _TIFF and _TIFF.load().is_georeferenced(path) else kind
        found = kind.load().read(path, limit or kind.limit)
    return [replace(picture, format=kind.name) for picture in found]


def suited(picture: Picture, target: Path) -> Picture:
    """Restate the gaps and the packing in a way that the target can declare."""
    kind = format_of(target, [picture])
    if picture.alpha is not None and "alpha" not in kind.holds:
        opaque = picture.alpha == picture.opaque
        if opaque.all():
            picture = replace(picture, alpha=None)
        elif kind.name != "JPEG" and (opaque | (picture.alpha == 0)).all():
            return replace(picture.unpacked(), values=picture.data(), alpha=None)
    is_marked = np.isfinite(picture.nodata).any()
    is_ranged = picture.limits is not None and picture.format != _GEOTIFF.name
    if is_ranged and "range" not in kind.holds:
        picture = picture.marked_alike() if is_marked else picture.unpacked()
    elif kind.name != picture.format:
        picture = picture.marked_alike()
    is_lost = (is_marked and "no data" not in kind.holds) or (
        picture.is_packed and "packing" not in kind.holds
    )
    return picture.unpacked() if is_lost else picture


def loses_place(source: Path, picture: Picture, target: Path) -> bool:
    """Tell whether georeferencing or an affine will be left behind."""
    kind = format_of(target, [picture])
    if picture.place:
        return "georeferencing" not in kind.holds
    is_same = kind.name == picture.format or (
        "range" in kind.holds and picture.format in ("NetCDF", "Zarr")
    )
    sidecars = (source.with_suffix(suffix) for suffix in (".pgw", ".jgw", ".wld"))
    return (picture.is_located and not is_same) or any(path.exists() for path in sidecars)


def check_writable(path: Path, pictures: Sequence[Picture], overwrite: bool) -> None:
    """Refuse a destination that is taken, or whose format cannot hold pictures like these."""
    kind = format_of(path, pictures)
    check_free(path, overwrite)
    if path.is_dir() and not (kind is _ZARR and kind.load().is_store(path)):
        raise ValueError(f"{path} is a folder, and will not be replaced.")
    if len(pictures) > 1 and "several images" not in kind.holds:
        names = [picture.name for picture in pictures if picture.name]
        hint = f"choose one of {names} with --variable" if names else "use .tif"
        raise ValueError(f"{kind.name} cannot hold {len(pictures)} separate images; {hint}.")
    for picture in pictures:
        if picture.alpha is not None and "alpha" not in kind.holds:
            raise ValueError(f"{kind.name} cannot hold transparency; use .png or .tif.")
        kind.load().check(picture)


def write(path: Path, pictures: Sequence[Picture], overwrite: bool = False) -> None:
    """Write a file whole or not at all."""
    check_writable(path, pictures, overwrite)
    is_replaced = path.exists()
    with draft_of(path, overwrite) as draft, serially():
        format_of(path, pictures).load().write(draft, pictures)
    if is_replaced and format_of(path) is _TIFF:
        # GDAL would go on showing the old file's overviews and statistics.
        for suffix in (".ovr", ".msk", ".aux.xml"):
            path.with_name(path.name + suffix).unlink(missing_ok=True)
