"""From a picture to a GeoTIFF, which is then read back: GDAL does not raise when a write fails."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp, Resampling
from rasterio.windows import Window

from mrfkit.containers.labelled import still_true
from mrfkit.core.component import Array
from mrfkit.files import ifd
from mrfkit.files.geotiff.reading import Native, opened
from mrfkit.files.lazy import slabs
from mrfkit.files.picture import Picture
from mrfkit.files.sidecars import AUX
from mrfkit.files.tiff.layout import tags_of
from mrfkit.files.tiff.opening import alone

_LOSSLESS = (None, "deflate", "lzw", "zstd", "packbits", "lzma")
_COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


def check(picture: Picture) -> None:
    if sum(picture.size(axis) > 1 for axis in "ntzc") > 1:
        shape = picture.values.shape
        raise ValueError(f"GeoTIFF cannot hold axes {picture.axes} {shape}; use .nc or .zarr.")
    if not rasterio.dtypes.check_dtype(picture.values.dtype.name):
        raise ValueError(f"GeoTIFF cannot hold values of type {picture.values.dtype}; use .zarr.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    (picture,) = pictures
    picture = _amended(picture) if isinstance(picture.native, Native) else _adopted(picture)
    picture, native = picture.arranged(max("cntz", key=picture.size) + "yx"), picture.native
    # A cloud-optimised file has its overviews before its pixels, so GDAL makes it only as a copy.
    plain = path.with_name("plain") if native.is_cloud_optimised else path
    _write_pixels(plain, picture, native)
    # GDAL would crash if it built overviews on a file that is not whole.
    _verify(plain, picture, replace(native, overviews=[]))
    if native.overviews:
        with opened(plain, "r+") as file:
            method = Resampling.nearest if picture.n_classes else Resampling.average
            file.build_overviews(native.overviews, method)
        _verify(plain, picture, native)
    ifd.graft(plain, tags_of(picture)[:1])
    if native.is_cloud_optimised:
        with opened(plain) as file:
            rasterio.shutil.copy(file, path, "COG", **_cloud_options(native))
        _verify(path, picture, native)


def _cloud_options(native: Native) -> dict[str, Any]:
    profile: dict[str, Any] = {"compress": "none"} | native.profile
    return {key: profile[key] for key in ("compress", "bigtiff", "nbits") if key in profile} | {
        "blocksize": profile.get("blockxsize", 512),
        "predictor": "yes" if profile.get("predictor", 1) > 1 else "no",
        "overviews": "force_use_existing" if native.overviews else "none",
        "copy_src_mdd": "yes",
    }


def _amended(picture: Picture) -> Picture:
    """Drop what no longer holds of the input's description, and any lossy compression."""
    native = picture.native
    is_colour = native.bands.get("colorinterp", ())[:3] == _COLOURS
    profile = {"photometric": "minisblack"} | native.profile
    profile |= {"photometric": "rgb"} if is_colour else {}
    if profile.get("compress") not in _LOSSLESS or picture.n_classes:
        profile["compress"] = "deflate"
    if not picture.n_classes:
        return replace(picture, native=replace(native, profile=profile))
    labels = Native(
        {k: v for k, v in profile.items() if k not in ("nbits", "predictor", "photometric")},
        {key: items for key, items in native.metadata.items() if not key[0]},
        overviews=native.overviews,
        is_cloud_optimised=native.is_cloud_optimised,
        tags=native.tags,
    )
    labels.profile["photometric"] = "minisblack"
    return replace(picture, native=labels)


def _adopted(picture: Picture) -> Picture:
    """Describe a picture from another format. Its rows run from north to south, as tools expect."""
    place = picture.geometry.place
    assert place is not None
    transform = rasterio.Affine.from_gdal(*place.transform)
    if transform.e > 0 and transform.is_rectilinear and picture.geometry.coordinates:
        picture = picture.flipped("y")
        a, b, c, d, e, f = transform[:6]
        transform = rasterio.Affine(a, b, c, d, -e, f + e * picture.size("y"))
    # GDAL would take any three or four bands of bytes for colour.
    is_colour = picture.axes.endswith("c") and picture.size("c") == 3 and picture.is_colour
    profile = {
        "crs": place.crs,
        "transform": transform,
        "compress": "deflate",
        "bigtiff": "if_safer",
    }
    profile |= {"tiled": True, "blockysize": 256, "blockxsize": 256}
    profile |= {"photometric": "rgb" if is_colour else "minisblack"}
    profile |= {"alpha": "yes"} if picture.alpha is not None else {}
    count, spare = max(picture.size(axis) for axis in "cntz"), [""] * (picture.alpha is not None)
    bands = {"units": [picture.unit] * count + spare}
    if len(picture.channels) == count:
        bands["descriptions"] = [*picture.channels, *spare]
    return replace(picture, native=Native(profile, bands=bands))


def _bands(picture: Picture, native: Native) -> Any:
    return picture.values if native.has_mask else picture.with_alpha_joined().values


def _slabs(picture: Picture, native: Native) -> Iterator[tuple[Window, Array, Array | None]]:
    """Yield whole tiles or strips of all the bands, and of the mask."""
    values, profile = _bands(picture, native), native.profile
    rows, columns = profile.get("blockysize", 1), profile.get("blockxsize", 1)
    block = (rows, columns) if profile.get("tiled") else (min(rows, 512), values.shape[2])
    for (_, *window), slab in slabs(values, (len(values), *block)):
        mask = np.asarray(picture.alpha[0][tuple(window)] > 0) if native.has_mask else None
        yield Window.from_slices(*window), slab, mask


def _write_pixels(path: Path, picture: Picture, native: Native) -> None:
    values, mark = _bands(picture, native), picture.mark
    profile = native.profile | dict(zip(("count", "height", "width"), values.shape, strict=True))
    profile |= {
        "driver": "GTiff",
        "dtype": values.dtype.name,
        "nodata": None if mark is None else mark.item(),
    }
    with opened(path, "w", **profile) as file:
        for (band, domain), items in native.metadata.items():
            kept = still_true(items, not picture.n_classes, -1 if picture.n_classes else None)
            file.update_tags(
                band, domain, **{k: v for k, v in kept.items() if k not in ("bidx", "ns")}
            )
        if native.colormap and profile["photometric"] != "miniswhite":
            file.write_colormap(1, native.colormap)
        for name, each in native.bands.items():
            if not (name == "colorinterp" and native.colormap):
                setattr(file, name, each)
        if picture.is_packed:
            count, spare = len(picture.values), file.count - len(picture.values)
            file.scales = [*np.broadcast_to(np.ravel(picture.scale), count), *[1] * spare]
            file.offsets = [*np.broadcast_to(np.ravel(picture.offset), count), *[0] * spare]
        for window, slab, mask in _slabs(picture, native):
            file.write(slab, window=window)
            if mask is not None:
                file.write_mask(mask, window=window)


def _verify(path: Path, picture: Picture, native: Native) -> None:
    try:
        is_whole = all(_checks(path, picture, native))
    except OSError, RuntimeError, ValueError:
        is_whole = False
    if not is_whole:
        raise OSError("the file was not written whole. Is the disk full?")


def _checks(path: Path, picture: Picture, native: Native) -> Iterator[bool]:
    side = path.with_name(path.name + AUX)
    yield not side.exists() or side.read_bytes().rstrip().endswith(b"</PAMDataset>")
    with opened(path) as file:
        yield bool(file.crs or file.gcps[1] or not native.profile.get("crs"))
        for window, slab, mask in _slabs(picture, native):
            yield np.array_equal(file.read(window=window), slab, equal_nan=True)
            yield mask is None or np.array_equal(file.read_masks(1, window=window) > 0, mask)
    # GDAL reads zeros where a block of an overview is missing.
    with alone(path) as tiff:
        yield len(tiff.pages) == (1 + len(native.overviews)) * (1 + native.has_mask)
        for page in (page.aspage() for page in tiff.pages[1:]):
            yield max(np.add(page.dataoffsets, page.databytecounts)) <= tiff.filehandle.size
            blocks = page.segments(maxworkers=1, buffersize=2**24)
            yield all(block is not None for block, *_ in blocks)
