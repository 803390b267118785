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

__all__ = ["Picture", "check_writable", "format_of", "losses", "read", "suited", "write"]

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


_CF = ("no data", "packing", "georeferencing", "several images")
_TIFF = Format("TIFF", "tiff", (".tif", ".tiff", ".btf"), ("no data", "alpha", "several images"))
_GEOTIFF = Format("GeoTIFF", "geotiff", (), (*_CF[:3], "alpha"), extra="geotiff")
_ZARR = Format("Zarr", "stores", (".zarr",), _CF)
_NIFTI = Format("NIfTI", "nifti", (".nii",), ("packing", "affine"), extra="nifti")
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
    """Unpack to floats with NaN, if the target cannot say what the stored numbers mean."""
    kind = format_of(target, [picture])
    marks = np.count_nonzero(np.isfinite(picture.nodata))
    room = np.inf if kind.name == picture.format else "no data" in kind.holds
    is_lost = marks > room or (picture.is_packed and "packing" not in kind.holds)
    return picture.unpacked() if is_lost else picture


def losses(picture: Picture, target: Path) -> list[str]:
    """Name what places the picture in the world, and will not be in the target."""
    traits = {"georeferencing": picture.place, "affine": picture.format == _NIFTI.name}
    holds = format_of(target, [picture]).holds
    return [trait for trait, has in traits.items() if has and trait not in holds]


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
    with draft_of(path, overwrite) as draft, serially():
        format_of(path, pictures).load().write(draft, pictures)
