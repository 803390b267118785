"""GeoTIFF, through rasterio."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from mrfkit.component import Array
from mrfkit.containers.labelled import still_true
from mrfkit.files.lazy import check_size, load, looked_up, slabs
from mrfkit.files.picture import Picture, Place

_LOSSLESS = (None, "deflate", "lzw", "zstd", "packbits", "lzma")


@dataclass(frozen=True)
class _Native:
    profile: dict[str, Any]
    #: The dataset's tags, then each band's.
    tags: list[dict[str, str]]
    #: Properties of a dataset that have a value for each band.
    bands: dict[str, Any]
    overviews: list[int]
    #: Whether alpha is GDAL's mask, and not a band.
    has_mask: bool


@contextmanager
def _open(path: Path, *mode: str, **profile: Any) -> Iterator[Any]:
    # GDAL's cache would otherwise grow to a share of all memory.
    settings = rasterio.Env(GDAL_CACHEMAX=2**26, GDAL_TIFF_INTERNAL_MASK=True)
    with settings, rasterio.open(path.absolute(), *mode, **profile) as file:
        yield file


def read(path: Path, limit: int) -> list[Picture]:
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)

    def fetch(window: tuple[slice, ...], masks: bool = False) -> Array:
        with _open(path) as file:
            method, indexes = file.read_masks if masks else file.read, file.indexes[window[0]]
            return np.asarray(method(indexes, window=Window.from_slices(*window[1:])))

    with _open(path) as file:
        shape, (rows, columns) = (file.count, *file.shape), file.block_shapes[0]
        check_size(shape, limit)
        if file.subdatasets:
            raise ValueError("it holds several rasters; save each on its own.")
        values = load(path, fetch, shape, file.dtypes[0], (file.count, rows, columns))
        picture = _described(file, values)
        if picture.native.has_mask:
            mask = load(path, lambda w: fetch(w, True), (1, *file.shape), np.uint8)
            picture = replace(picture, alpha=mask)
        if file.colorinterp[0] == ColorInterp.palette:
            picture = _coloured(picture, file.colormap(1))
        elif file.count > 1 and file.colorinterp[-1] == ColorInterp.alpha:
            return [picture.with_alpha_apart()]
    return [picture if picture.size("c") > 1 else picture.arranged("yx")]


def _described(file: Any, values: Any) -> Picture:
    profile, transform = dict(file.profile), file.transform
    profile |= {"gcps": file.gcps[0], "crs": file.gcps[1]} if file.gcps[0] else {}
    profile |= {"rpcs": file.rpcs} if file.rpcs else {}
    predictor = file.tags(ns="IMAGE_STRUCTURE").get("PREDICTOR")
    profile |= {"predictor": int(predictor)} if predictor else {}
    bits = int(file.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 0))
    profile |= {"nbits": bits} if bits else {}
    native = _Native(
        profile,
        [file.tags(band) for band in range(file.count + 1)],
        {name: getattr(file, name) for name in ("colorinterp", "descriptions", "units")},
        file.overviews(1),
        file.mask_flag_enums[0] == [MaskFlags.per_dataset],
    )
    unit = "" if not file.crs else "degree" if file.crs.is_geographic else file.crs.linear_units
    count = file.count - (file.count > 1 and file.colorinterp[-1] == ColorInterp.alpha)
    scale, offset = (
        np.reshape(each[:count], (-1, 1, 1)) if len(set(each[:count])) > 1 else each[0]
        for each in (file.scales, file.offsets)
    )
    return Picture(
        values,
        "cyx",
        nodata=() if file.nodata is None else (file.nodata,),
        limits=(0, 2**bits - 1) if bits and values.dtype.kind == "u" else None,
        scale=scale,
        offset=offset,
        steps={}
        if transform.is_identity
        else {axis: (size, unit) for axis, size in zip("xy", file.res, strict=True)},
        place=None
        if transform.is_identity
        else Place(file.crs and file.crs.to_wkt(), transform.to_gdal()),
        is_located=bool(file.gcps[0] or file.rpcs),
        native=native,
    )


def _coloured(picture: Picture, colormap: dict[int, tuple[int, ...]]) -> Picture:
    """Look up a palette. No data, which was one of its entries, becomes GDAL's mask."""
    table, indices = np.array(list(colormap.values()), np.uint8).T, picture.values[0]
    values = np.stack([looked_up(row, indices) for row in table[:3]])
    has_mask = bool(picture.nodata) or picture.alpha is not None
    alpha = (picture.data() == picture.data()) * np.uint8(255) if has_mask else None
    native = picture.native
    profile = {k: v for k, v in native.profile.items() if k not in ("nbits", "photometric")}
    bands = {"colorinterp": [ColorInterp.red, ColorInterp.green, ColorInterp.blue]}
    native = _Native(profile, native.tags[:1], bands, native.overviews, has_mask)
    return replace(picture, values=values, alpha=alpha, nodata=(), limits=None, native=native)


def check(picture: Picture) -> None:
    if sum(picture.size(axis) > 1 for axis in "ntzc") > 1:
        shape = picture.values.shape
        raise ValueError(f"GeoTIFF cannot hold axes {picture.axes} {shape}; use .nc or .zarr.")
    if not rasterio.dtypes.check_dtype(picture.values.dtype.name):
        raise ValueError(f"GeoTIFF cannot hold values of type {picture.values.dtype}; use .zarr.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    (picture,) = pictures
    native = _native_for(picture)
    picture = picture.arranged(max("cntz", key=picture.size) + "yx")
    mask = picture.alpha if native.has_mask else None
    values = picture.values if native.has_mask else picture.with_alpha_joined().values
    count, height, width = values.shape
    # A no-data value that the type cannot hold marks nothing.
    marks = [v for v in picture.nodata if rasterio.dtypes.in_dtype_range(v, values.dtype.name)]
    profile: dict[str, Any] = native.profile | {
        "driver": "GTiff",
        "bigtiff": "if_safer",
        "dtype": values.dtype.name,
        "count": count,
        "height": height,
        "width": width,
        "nodata": min(marks, key=np.isnan, default=None),
    }

    def bands() -> Iterator[tuple[Window, Array]]:
        top = 0
        for slab in slabs(values.transpose(1, 0, 2), min(profile.get("blockysize", 1), 512)):
            yield Window(0, top, width, len(slab)), slab.transpose(1, 0, 2)
            top += len(slab)

    with _open(path, "w", **profile) as file:
        _describe(file, picture, native)
        for window, slab in bands():
            file.write(slab, window=window)
            if mask is not None:
                file.write_mask(np.asarray(mask[0][window.toslices()] > 0), window=window)
        if native.overviews:
            resampling = rasterio.enums.Resampling["nearest" if picture.n_classes else "average"]
            file.build_overviews(native.overviews, resampling)
    # GDAL does not raise when the disk fills up as it closes a file.
    with _open(path) as file:
        if not all(
            np.array_equal(file.read(window=w), slab, equal_nan=True) for w, slab in bands()
        ):
            raise OSError("the file was not written whole. Is the disk full?")


def _native_for(picture: Picture) -> _Native:
    native = picture.native
    if not isinstance(native, _Native):
        assert picture.place is not None
        transform = rasterio.Affine.from_gdal(*picture.place.transform)
        profile = {"crs": picture.place.crs, "transform": transform, "compress": "deflate"}
        return _Native(
            profile | {"tiled": True, "blockysize": 256, "blockxsize": 256}, [], {}, [], False
        )
    profile = dict(native.profile)
    if profile["transform"].is_identity:
        del profile["transform"]
    if profile.get("compress") not in _LOSSLESS or picture.n_classes:
        profile["compress"] = "deflate"
        profile.pop("photometric", None)
    if not picture.n_classes:
        return replace(native, profile=profile)
    profile = {key: value for key, value in profile.items() if key not in ("nbits", "predictor")}
    return _Native(profile, native.tags[:1], {}, native.overviews, False)


def _describe(file: Any, picture: Picture, native: _Native) -> None:
    for band, tags in enumerate(native.tags):
        kept = still_true(tags, not picture.n_classes, -1 if picture.n_classes else None)
        file.update_tags(band, **{k: v for k, v in kept.items() if k not in ("bidx", "ns")})
    for name, values in native.bands.items():
        setattr(file, name, values)
    if picture.is_packed:
        count, spare = len(picture.values), file.count - len(picture.values)
        file.scales = [*np.broadcast_to(np.ravel(picture.scale), count), *[1] * spare]
        file.offsets = [*np.broadcast_to(np.ravel(picture.offset), count), *[0] * spare]
