"""From what GDAL says of a file to a picture."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from mrfkit.core.component import Array
from mrfkit.files import ifd
from mrfkit.files.geometry import Place
from mrfkit.files.lazy import Request, load
from mrfkit.files.picture import Picture, opaque
from mrfkit.files.tiff.opening import GEO_TAGS

# GDAL derives these kinds of metadata from the file's structure, its side files or its other tags.
_DERIVED = ("IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "RPC", "IMD", "COLOR_PROFILE", "EXIF", "xml:")
_ICC = 34675
_OWN_TAGS = (ifd.LAYOUT - {_ICC}) | ifd.IMMOVABLE | {*GEO_TAGS}
# What GDAL's copy takes along: the baseline's texts, the copyright, XMP and the colour profile.
_COPIED = (*range(269, 317), 33432, ifd.XMP, _ICC)


@dataclass(frozen=True)
class Native:
    """What makes a GeoTIFF's result the same kind of GeoTIFF."""

    profile: dict[str, Any]
    #: The metadata of each band and domain. Band 0 is the dataset.
    metadata: dict[tuple[int, str | None], dict[str, str]] = field(default_factory=dict)
    #: Properties of a dataset that have a value for each band.
    bands: dict[str, Any] = field(default_factory=dict)
    colormap: dict[int, tuple[int, ...]] | None = None
    overviews: list[int] = field(default_factory=list)
    #: Whether alpha is GDAL's mask, and not a band.
    has_mask: bool = False
    is_cloud_optimised: bool = False
    #: The TIFF tags that are not GDAL's.
    tags: list[list[ifd.Tag]] = field(default_factory=list)


@contextmanager
def opened(path: Path, *mode: str, **profile: Any) -> Iterator[Any]:
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    # GDAL's cache would otherwise grow to a share of all memory.
    settings = rasterio.Env(GDAL_CACHEMAX=2**26, GDAL_TIFF_INTERNAL_MASK=True)
    try:
        with settings, rasterio.open(path, *mode, **profile) as file:
            yield file
    except rasterio.errors.RasterioIOError as error:  # What GDAL said is in the cause.
        raise OSError(str(error.__cause__ or error)) from error


def read(path: Path, request: Request) -> list[Picture]:
    with opened(path) as file:
        shape, block = (file.count, *file.shape), (file.count, *file.block_shapes[0])
        request.check_size(shape)
        if file.subdatasets:
            raise ValueError("mrfkit reads a GeoTIFF of one raster; save each on its own.")
        if file.dtypes[0].startswith("complex"):
            raise ValueError("it holds complex values; take their magnitude first.")
        values = load(path, partial(_fetch, path, "read"), shape, file.dtypes[0], block)
        has_alpha = file.count > 1 and file.colorinterp[-1] == ColorInterp.alpha
        picture = _described(
            Picture(values, "cyx", alpha=_mask(path, file)), file, file.count - has_alpha
        )
        native = _native(path, file)
    (tags,), bits = native.tags, native.profile.get("nbits")
    is_lost = native.is_cloud_optimised and any(tag.code not in _COPIED for tag in tags)
    picture = replace(
        picture.with_alpha_apart() if has_alpha else picture,
        geometry=replace(picture.geometry, is_spacing_fixed=True),
        ceiling=2**bits - 1 if bits else None,
        exif=ifd.as_exif(tags),
        xmp=ifd.text(tags, ifd.XMP),
        native=native,
        unread=("the tags that GDAL does not know",) * is_lost,
    )
    table = native.colormap if picture.size("c") == 1 and not request.is_mask else None
    if table and _is_picture(picture, table):
        picture = _coloured(picture, native)
    return [picture if picture.size("c") > 1 else picture.arranged("yx")]


def annotated(picture: Picture, path: Path) -> Picture:
    """Add to a PNG, a JPEG or a stack of pages what its side files say."""
    with opened(path) as file:
        told, mask = _described(picture, file, 1), _mask(path, file)
    if mask is not None and picture.alpha is None and set(picture.axes) <= set("yxc"):
        inside = Picture(mask > 0, "cyx").arranged(picture.axes).values
        picture = replace(picture, alpha=inside * opaque(picture.values.dtype))
    # GDAL speaks of the stored numbers.
    if picture.is_as_stored and not (picture.is_packed or picture.bits):
        nodata = told.nodata if picture.alpha is None else picture.nodata
        picture = replace(
            picture, scale=told.scale, offset=told.offset, unit=told.unit, nodata=nodata
        )
    return replace(picture, geometry=told.geometry).placed(steps={**picture.steps, **told.steps})


def _fetch(path: Path, method: str, window: tuple[slice, ...]) -> Array:
    with opened(path) as file:
        bands, area = file.indexes[window[0]], Window.from_slices(*window[1:])
        return np.asarray(getattr(file, method)(bands, window=area))


def _has_mask(file: Any) -> bool:
    """Tell GDAL's own mask from one that it derives from alpha or a no-data value."""
    return bool(file.mask_flag_enums[0] == [MaskFlags.per_dataset])


def _mask(path: Path, file: Any) -> Any:
    fetch = partial(_fetch, path, "read_masks")
    return load(path, fetch, (1, *file.shape), np.uint8) if _has_mask(file) else None


def _described(picture: Picture, file: Any, count: int) -> Picture:
    scale, offset = (
        np.reshape(each[:count], (-1, 1, 1)) if len(set(each[:count])) > 1 else each[0]
        for each in (file.scales, file.offsets)
    )
    picture = replace(
        picture,
        nodata=picture.nodata if file.nodata is None else (file.nodata,),
        is_colour=ColorInterp.red in file.colorinterp,
        scale=scale,
        offset=offset,
        unit=(file.units[0] or "") if len(set(file.units[:count])) == 1 else "",
        channels=tuple(name or "" for name in file.descriptions[:count]),
    ).placed(has_anchors=bool(file.gcps[0] or file.rpcs))
    if file.transform.is_identity:
        return picture
    unit = "" if not file.crs else "degree" if file.crs.is_geographic else file.crs.linear_units
    place = Place(file.crs.to_wkt() if file.crs else None, file.transform.to_gdal())
    return picture.placed(steps={"x": (file.res[0], unit), "y": (file.res[1], unit)}, place=place)


def _native(path: Path, file: Any) -> Native:
    structure = file.tags(ns="IMAGE_STRUCTURE") | file.tags(1, ns="IMAGE_STRUCTURE")
    with path.open("rb") as content:
        tiff = ifd.Directories(content)
        tags = tiff.read(next(tiff.offsets()), _OWN_TAGS)
    options = {
        "endianness": "little" if tiff.order == "<" else "big",
        "bigtiff": "yes" if tiff.is_big else "if_safer",
        "predictor": int(structure.get("PREDICTOR", 0)),
        "nbits": int(structure.get("NBITS", 0)) if file.dtypes[0].startswith("uint") else None,
        "photometric": "MINISWHITE" in structure and "miniswhite",
        "gcps": file.gcps[0],
        "rpcs": file.rpcs,
    }
    profile = dict(file.profile) | {key: value for key, value in options.items() if value}
    if file.gcps[0]:
        profile["crs"] = file.gcps[1] or rasterio.CRS()
    if file.transform.is_identity:
        del profile["transform"]
    metadata = {
        (band, domain): file.tags(band, domain)
        for band in range(file.count + 1)
        for domain in (None, *file.tag_namespaces(band))
        if domain is None or not domain.startswith(_DERIVED)
    }
    return Native(
        profile,
        metadata,
        bands={name: getattr(file, name) for name in ("colorinterp", "descriptions", "units")},
        colormap=file.colormap(1) if file.colorinterp[0] == ColorInterp.palette else None,
        overviews=file.overviews(1),
        has_mask=_has_mask(file),
        is_cloud_optimised=structure.get("LAYOUT") == "COG",
        tags=[tags],
    )


def _is_picture(picture: Picture, colormap: dict[int, tuple[int, ...]]) -> bool:
    """Tell a scanned map, whose numbers only name colours, from a quantity under a colour table.

    A quantity has a scale or a unit, or more than 8 bits, or its table is a ramp.
    """
    if picture.is_packed or picture.unit or picture.values.dtype != np.uint8:
        return False
    colours = np.array([rgba[:3] for i, rgba in colormap.items() if i not in picture.nodata], float)
    # GDAL fills a short table up with black.
    colours = colours[: max(np.flatnonzero(colours.any(axis=1)), default=0) + 1]
    if len(colours) <= 2:
        return False
    steps, bends = (np.abs(np.diff(colours, n, axis=0)).max(axis=1) for n in (1, 2))
    # Rounding alone bends a straight line by up to 2.
    is_straight = bends <= np.minimum(steps[1:], steps[:-1]).clip(2)
    # Of 256 entries, that holds for 70% or more in Matplotlib's tables, and at most 36% in the
    # palettes that Pillow finds for photographs.
    return bool(is_straight.mean() < 2 / 3)


def _coloured(picture: Picture, native: Native) -> Picture:
    """Look up a palette. No data, which was one of its entries, becomes GDAL's mask."""
    picture = picture.coloured(np.array(list((native.colormap or {}).values()), np.uint8))
    native = replace(
        native,
        profile={k: v for k, v in native.profile.items() if k not in ("nbits", "photometric")},
        metadata={key: items for key, items in native.metadata.items() if not key[0]},
        bands={},
        colormap=None,
        has_mask=picture.alpha is not None,
    )
    native.profile["photometric"] = "rgb" if picture.size("c") == 3 else "minisblack"
    return replace(picture, native=native, unread=(*picture.unread, "its colour table"))
