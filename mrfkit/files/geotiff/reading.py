"""From what GDAL says of a file to a picture."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from mrfkit.component import Array
from mrfkit.files import ifd
from mrfkit.files.lazy import Request, load
from mrfkit.files.picture import Picture, Place
from mrfkit.files.tiff.opening import GEO_TAGS

# GDAL derives these kinds of metadata from the file's structure, its side files or its other tags.
_DERIVED = ("IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "RPC", "IMD", "COLOR_PROFILE", "EXIF", "xml:")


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
    with settings, rasterio.open(path, *mode, **profile) as file:
        yield file


def read(path: Path, request: Request) -> list[Picture]:
    def fetch(window: tuple[slice, ...], masks: bool = False) -> Array:
        with opened(path) as file:
            method, indexes = file.read_masks if masks else file.read, file.indexes[window[0]]
            return np.asarray(method(indexes, window=Window.from_slices(*window[1:])))

    with opened(path) as file:
        shape, (rows, columns) = (file.count, *file.shape), file.block_shapes[0]
        request.check_size(shape)
        if file.subdatasets:
            raise ValueError("mrfkit reads a GeoTIFF of one raster; save each on its own.")
        if file.dtypes[0].startswith("complex"):
            raise ValueError("it holds complex values; take their magnitude first.")
        values = load(path, fetch, shape, file.dtypes[0], (file.count, rows, columns))
        native, has_alpha = (
            _native(path, file),
            file.count > 1 and file.colorinterp[-1] == ColorInterp.alpha,
        )
        tags, bits = {tag.code: tag.value for tag in native.tags[0]}, native.profile.get("nbits")
        picture = replace(
            _described(Picture(values, "cyx"), file, file.count - has_alpha),
            alpha=load(path, lambda w: fetch(w, True), (1, *file.shape), np.uint8)
            if native.has_mask
            else None,
            ceiling=2**bits - 1 if bits and values.dtype.kind == "u" else None,
            exif=ifd.as_exif(native.tags[0]),
            xmp=tags[ifd.XMP].tobytes() if ifd.XMP in tags else b"",
            is_spacing_fixed=True,
            native=native,
        )
    if native.is_cloud_optimised and tags.keys() - {*range(269, 317), 33432, ifd.XMP, 34675}:
        picture = replace(picture, left_out=("the tags that GDAL does not know",))
    picture = picture.with_alpha_apart() if has_alpha else picture
    if native.colormap and not request.is_mask and _is_picture(picture, native.colormap):
        picture = _coloured(picture, native)
    return [picture if picture.size("c") > 1 else picture.arranged("yx")]


def annotated(picture: Picture, path: Path) -> Picture:
    """Add to a PNG, a JPEG or a stack of pages what its side files say."""
    with opened(path) as file:
        told = _described(picture, file, 1)
    # What GDAL takes from the file itself has been read already, and perhaps in other terms.
    is_plain = picture.is_as_stored and picture.alpha is None and not picture.is_packed
    names = ("place", "is_located", *("nodata", "scale", "offset") * is_plain)
    steps = {**picture.steps, **told.steps}
    return replace(picture, steps=steps, **{name: getattr(told, name) for name in names})


def _described(picture: Picture, file: Any, count: int) -> Picture:
    unit = "" if not file.crs else "degree" if file.crs.is_geographic else file.crs.linear_units
    scale, offset = (
        np.reshape(each[:count], (-1, 1, 1)) if len(set(each[:count])) > 1 else each[0]
        for each in (file.scales, file.offsets)
    )
    is_placed = not file.transform.is_identity
    return replace(
        picture,
        nodata=picture.nodata if file.nodata is None else (file.nodata,),
        scale=scale,
        offset=offset,
        unit=file.units[0] or "" if len(set(file.units[:count])) == 1 else "",
        channels=tuple(name or "" for name in file.descriptions[:count]),
        steps={a: (size, unit) for a, size in zip("xy", file.res, strict=True) if is_placed},
        place=Place(file.crs and file.crs.to_wkt(), file.transform.to_gdal())
        if is_placed
        else None,
        is_located=bool(file.gcps[0] or file.rpcs),
    )


def _native(path: Path, file: Any) -> Native:
    structure = file.tags(ns="IMAGE_STRUCTURE") | file.tags(1, ns="IMAGE_STRUCTURE")
    with path.open("rb") as content:
        tiff = ifd.Directories(content)
        tags = tiff.read(next(tiff.offsets()), (ifd.LAYOUT - {34675}) | ifd.IMMOVABLE | {*GEO_TAGS})
    profile = dict(file.profile) | {"endianness": "little" if tiff.order == "<" else "big"}
    profile |= {"gcps": file.gcps[0], "crs": file.gcps[1] or rasterio.CRS()} if file.gcps[0] else {}
    profile |= {"rpcs": file.rpcs} if file.rpcs else {}
    profile |= {
        key.lower(): int(structure[key]) for key in ("PREDICTOR", "NBITS") if key in structure
    }
    profile |= {"photometric": "miniswhite"} if "MINISWHITE" in structure else {}
    profile |= {"bigtiff": "yes"} if tiff.is_big else {}
    if profile["transform"].is_identity:
        del profile["transform"]
    return Native(
        profile,
        {
            (band, domain): file.tags(band, domain)
            for band in range(file.count + 1)
            for domain in (None, *file.tag_namespaces(band))
            if domain is None or not domain.startswith(_DERIVED)
        },
        {name: getattr(file, name) for name in ("colorinterp", "descriptions", "units")},
        file.colormap(1) if file.colorinterp[0] == ColorInterp.palette else None,
        file.overviews(1),
        file.mask_flag_enums[0] == [MaskFlags.per_dataset],
        structure.get("LAYOUT") == "COG",
        [tags],
    )


def _is_picture(picture: Picture, colormap: dict[int, tuple[int, ...]]) -> bool:
    """Tell a scanned map, whose numbers only name colours, from a quantity under a colour table.

    A quantity has a scale or a unit, or more than 8 bits, or its table is a ramp.
    """
    if (
        picture.is_packed
        or picture.unit
        or picture.values.dtype != np.uint8
        or picture.size("c") > 1
    ):
        return False
    colours = np.array(
        [colour[:3] for i, colour in colormap.items() if i not in picture.nodata], float
    )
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
    return replace(picture, native=native, left_out=(*picture.left_out, "its colour table"))
