"""Small pictures, and files of them written by each format's own library."""

import netCDF4
import numpy as np
import rasterio
import tifffile
import zarr

from tests.helpers import blobs, mrfkit, noisy

TRUTH = blobs()[:, :56]
CLEAN = 80 + 100 * TRUTH
NOISY = noisy(CLEAN, 20).clip(1, 254).astype(np.uint8)
STACK = noisy(np.stack([CLEAN] * 4), 20).clip(1, 254).astype(np.uint8)
HOLE = np.zeros(TRUTH.shape, bool)
HOLE[5:15, 40:] = True
GRID = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
#: GeoTIFF's own keys cannot state this system.
EQUAL_EARTH = "+proj=eqearth +lon_0=151 +datum=WGS84"
LAT, LON = 50 - 0.1 * np.arange(64), 10 + 0.1 * np.arange(56)
BOUNDS = (9.95, 43.65, 15.55, 50.05)


def both(source, suffix, *options):
    mrfkit("restore", source, f"out{suffix}", *options)
    mrfkit("segment", source, f"labels{suffix}", *options)


def contents(folder):
    """Give every path under a folder, with the bytes of the files."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def geotiff(name, values, driver="GTiff", **profile):
    count, height, width = values.shape
    shape = {"count": count, "height": height, "width": width, "dtype": values.dtype}
    file = rasterio.open(name, "w", driver=driver, **shape, **GRID | profile)
    file.write(values)
    return file


def packed_tiff(name, values, depth, **options):
    """Write a depth that does not fill a byte, which tifffile does only with a new imagecodecs."""
    bits = (values[..., None] >> np.arange(depth)[::-1]) & 1
    tifffile.imwrite(
        name, np.packbits(bits.reshape(len(values), -1), axis=1), metadata=None, **options
    )
    with tifffile.TiffFile(name, mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(values.shape[1])
        file.pages[0].tags["BitsPerSample"].overwrite(depth)


def netcdf(
    name,
    dims=("lat", "lon"),
    places=(LAT, LON),
    units=("degrees_north", "degrees_east"),
    version="NETCDF4",
):
    """Start a file with two coordinates."""
    file = netCDF4.Dataset(name, "w", format=version)
    for dim, values, unit in zip(dims, places, units, strict=True):
        file.createDimension(dim, len(values))
        add(file, dim, np.asarray(values), (dim,), units=unit)
    return file


def add(group, name, values, dims=("lat", "lon"), fill=None, **attrs):
    """Store numbers as they are, whatever the attributes say of them."""
    variable = group.createVariable(name, values.dtype, dims, fill_value=fill)
    variable[:] = values
    variable.setncatts(attrs)
    return variable


def ome_zarr(group, values=STACK, levels=1, scale=(2, 0.5, 0.5), **more):
    """Fill a group with a volume: in version 0.4 if it has Zarr's format 2, and else in 0.5."""
    names, is_new = "tczyx"[-values.ndim :], group.metadata.zarr_format == 3
    kinds = {"t": {"type": "time"}, "c": {"type": "channel"}}
    axes = [{"name": a} | kinds.get(a, {"type": "space", "unit": "micrometer"}) for a in names]
    lead, datasets = (1,) * (values.ndim - 3), []
    for level in range(levels):
        shards = {"shards": (*lead, 2, 32, 32), "dimension_names": tuple(names)} if is_new else {}
        part = values[..., :: 2**level, :: 2**level]
        array = group.create_array(
            str(level), shape=part.shape, dtype=part.dtype, chunks=(*lead, 1, 16, 16), **shards
        )
        array[:] = part
        sizes = [*lead, scale[0], *(size * 2**level for size in scale[1:])]
        datasets.append(
            {"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": sizes}]}
        )
    image = {"axes": axes, "datasets": datasets} | more
    attrs = (
        {"ome": {"version": "0.5", "multiscales": [image]}}
        if is_new
        else {"multiscales": [{"version": "0.4"} | image]}
    )
    group.attrs.update(attrs)
    return group


def store(name, version=3):
    return zarr.open_group(name, mode="w", zarr_format=version)


def array(group, name, values, **options):
    found = group.create_array(name, shape=values.shape, dtype=values.dtype, **options)
    found[:] = values
    return found


def halved(values):
    """Give the means of blocks of 2 × 2 in the last two axes."""
    *lead, rows, columns = values.shape
    return values.reshape(*lead, rows // 2, 2, columns // 2, 2).mean(axis=(-3, -1))
