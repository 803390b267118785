"""The formats, what each can hold, and which one a file is to have."""

from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from mrfkit.core import extras
from mrfkit.files.picture import Picture

#: Files that declare more values than this are refused, or pixels if they are decoded whole.
MAX_VALUES, MAX_PIXELS = 2**32, 2**29


@dataclass(frozen=True)
class Format:
    """A format's module and suffixes, and which of a picture's traits it `holds`.

    The formats of one `family` understand each other's metadata.
    """

    name: str
    module: str
    family: str
    suffixes: tuple[str, ...]
    holds: tuple[str, ...]
    limit: int = MAX_VALUES
    extra: str | None = None
    #: Whether its library opens a path that is not UTF-8.
    takes_any_path: bool = True

    def load(self) -> Any:
        if self.extra:
            extras.require(self.extra, self.name)
        return import_module(f"mrfkit.files.{self.module}")


_PHOTO = ("no data", "side files")
_VOLUME = ("NaN", "pixel size", "slice depth")
_PAGES = (*_PHOTO, "NaN", "alpha", "pixel size", "several images")
_STACK = (*_PAGES, *_VOLUME)
_STORE = (*_VOLUME, "several images", "its container")
_CF = (*_STORE, "no data", "packing", "georeferencing")
_GEO = (*_PHOTO, "NaN", "alpha", "packing", "georeferencing")
_TIFF_ENDS = (".tif", ".tiff", ".btf", ".tf8")

PNG = Format("PNG", "png", "png", (".png",), (*_PHOTO, "alpha", "pixel size"), MAX_PIXELS)
JPEG = Format("JPEG", "jpeg", "jpeg", (".jpg", ".jpeg", ".jfif"), _PHOTO, MAX_PIXELS)
TIFF = Format("TIFF", "tiff", "tiff", _TIFF_ENDS, _PAGES)
IMAGEJ = Format("ImageJ TIFF", "tiff", "imagej", (), _STACK)
OME_TIFF = Format("OME-TIFF", "tiff.ome", "tiff", tuple(f".ome{s}" for s in _TIFF_ENDS), _STACK)
GEOTIFF = Format("GeoTIFF", "geotiff", "geotiff", (), _GEO, extra="geotiff", takes_any_path=False)
NIFTI = Format("NIfTI", "nifti", "nifti", (".nii",), (*_VOLUME, "packing"), extra="nifti")
NETCDF = Format(
    "NetCDF", "netcdf", "cf", (".nc", ".nc4"), _CF, extra="netcdf", takes_any_path=False
)
ZARR = Format("Zarr", "stores", "cf", (".zarr",), _CF, extra="zarr")
OME_ZARR = Format("OME-Zarr", "stores.ngff", "ngff", (".ome.zarr",), _STORE, extra="zarr")
NUMPY = Format("NumPy", "npy", "npy", (".npy",), ("NaN", "numbers alone"))
#: Longer suffixes come before those that they end in.
FORMATS = (
    *(PNG, JPEG, OME_TIFF, TIFF, IMAGEJ, GEOTIFF, NIFTI),
    replace(NIFTI, suffixes=(".nii.gz",), limit=MAX_PIXELS),
    *(NETCDF, OME_ZARR, ZARR, NUMPY),
)
SUFFIXES = tuple(suffix for kind in FORMATS for suffix in kind.suffixes)
#: An OME-TIFF's metadata in a file of their own, which stands for the whole set.
COMPANION = ".companion.ome"
#: How a note speaks of georeferencing or an affine.
PLACE = "what places it in the world"
OME_TYPES = ("bool", "int8", "int16", "int32", "uint8", "uint16", "uint32", "float32", "float64")


def suffix_of(path: Path) -> str | None:
    return next((s for s in (*SUFFIXES, COMPANION) if path.name.lower().endswith(s)), None)


def named(path: Path) -> Format | None:
    """Give the format that a suffix stands for."""
    suffix = suffix_of(path)
    return next((kind for kind in FORMATS if suffix in kind.suffixes), None)


def is_store(path: Path) -> bool:
    """Tell whether a folder is a Zarr group or array."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def of_input(path: Path) -> Format:
    """Give the format whose reader opens a file. It may find a more particular one."""
    kind = ZARR if path.is_dir() else TIFF if suffix_of(path) == COMPANION else named(path)
    if kind is None:
        told = f"{path.suffix} files" if path.suffix else "files without a suffix"
        raise ValueError(f"mrfkit does not read {told}. {path} must end in one of {_listed()}.")
    return {OME_TIFF: TIFF, OME_ZARR: ZARR}.get(kind, kind)


def of_output(path: Path, picture: Picture) -> Format:
    """Choose by the suffix. Under .tif and .zarr, take the kind that says most of the picture."""
    kind, own = named(path) or (ZARR if is_store(path) else None), of_picture(picture)
    if kind is None:
        raise ValueError(f"{path} must end in one of {_listed()}.")
    if (kind, own) in ((ZARR, OME_ZARR), (TIFF, GEOTIFF), (TIFF, OME_TIFF), (TIFF, IMAGEJ)):
        return own or kind
    geometry = picture.geometry
    if kind is TIFF and geometry.place and own is not TIFF:
        return GEOTIFF
    has_depth = "z" in picture.axes and (geometry.step("z", "m") or geometry.is_respaced)
    fits_ome = picture.values.dtype.name in OME_TYPES and picture.size("n") == 1
    return OME_TIFF if kind is TIFF and has_depth and fits_ome else kind


def of_picture(picture: Picture) -> Format | None:
    return next((kind for kind in FORMATS if kind.name == picture.format), None)


def _listed() -> str:
    return ", ".join(suffix for suffix in SUFFIXES if not suffix.startswith(".ome."))
