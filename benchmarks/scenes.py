"""Scenes larger than memory: file to file, and in tiles against whole."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask.array as da
import netCDF4
import numpy as np
import rasterio
import tifffile
import zarr
from common import binary, grey, main, noisy, report
from scipy import ndimage

from mrfkit import Restorer, Segmenter
from mrfkit.criteria import psnr

SIDE = 16384


def write_scene(path, picture, sigma):
    """Repeat a picture with fresh noise, a band at a time, as float32."""
    band = np.tile(picture, (1, -(-SIDE // picture.shape[1])))[:256, :SIDE]
    bands = (noisy(band, sigma, top).astype(np.float32) for top in range(0, SIDE, 256))
    if path.name == "geo.tif":
        grid = {"crs": "EPSG:32618", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0)}
        with (
            rasterio.Env(GDAL_CACHEMAX=2**26),
            rasterio.open(path, "w", "GTiff", SIDE, SIDE, 1, dtype="float32", **grid) as file,
        ):
            for i, values in enumerate(bands):
                file.write(values, 1, window=rasterio.windows.Window(0, 256 * i, SIDE, 256))
    elif path.suffix == ".nc":
        with netCDF4.Dataset(path, "w") as file:
            dims = [file.createDimension(dim, SIDE) for dim in "yx"]
            variable = file.createVariable("scene", "f4", dims, chunksizes=(512, 512))
            for i, values in enumerate(bands):
                variable[256 * i : 256 * (i + 1)] = values
    elif path.suffix == ".zarr":
        write_pyramid(path, bands)
    else:
        tiles = (values[:, left : left + 256] for values in bands for left in range(0, SIDE, 256))
        tifffile.imwrite(path, tiles, shape=(SIDE, SIDE), dtype="float32", tile=(256, 256))


def write_pyramid(path, bands, count=4):
    """Write OME-Zarr in shards. The coarser levels stay empty, since they are not read."""
    axes = [{"name": axis, "type": "space"} for axis in "yx"]
    scales = [[{"type": "scale", "scale": [2**k] * 2}] for k in range(count)]
    levels = [{"path": str(k), "coordinateTransformations": s} for k, s in enumerate(scales)]
    described = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": levels}]}
    group = zarr.create_group(path, attributes={"ome": described})
    storage = {"dtype": "f4", "chunks": (512, 512), "shards": (2048, 2048)}
    for k in range(count):
        group.create_array(str(k), shape=(SIDE >> k,) * 2, dimension_names=("y", "x"), **storage)
    for i, values in enumerate(bands):
        group["0"][256 * i : 256 * (i + 1)] = values


def large(data):
    """A 16,384² scene of float32 (1 GB), file to file."""
    labels = 100 * binary(data / "figures/scotland.png")
    jobs = [("segment", name, labels, 100) for name in ("plain.tif", "geo.tif", "a.nc", "a.zarr")]
    jobs.append(("restore", "geo.tif", grey(data / "figures/macaws.png"), 25))
    for command, name, picture, sigma in jobs:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder) / name, Path(folder) / f"out-{name}"
            write_scene(source, picture, sigma)
            start, call = time.perf_counter(), [sys.executable, "-m", "mrfkit", command]
            process = subprocess.Popen([*call, source, target], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            peak, taken = usage.ru_maxrss / 1e6, time.perf_counter() - start
            report(f"{command} {name}", f"{peak:.2f} GB, {taken:.0f} s", not status and peak < 1)


def tiles(data):
    """Uneven chunks against the whole image, with default estimators."""
    chunks = (701, 77, 850, 420), (13, 1100, 935)
    truth = np.tile(binary(data / "figures/scotland.png"), (8, 8))
    blurred = ndimage.gaussian_filter(noisy(0 * truth, 1), 1)
    cases = {
        "white noise": noisy(truth, 1),
        "strong noise": noisy(truth, 3),
        "correlated noise": truth + 0.6 * blurred / blurred.std(),
        "shading": noisy(truth + np.linspace(0, 2, 2048), 0.5),
    }
    for name, y in cases.items():
        lazy = da.from_array(y, chunks)
        whole, tiled = Segmenter().fit(y), Segmenter().fit(lazy)
        differ = 100 * np.mean(whole.predict(y) != tiled.predict(lazy).compute())
        gap = np.abs(whole.predict_proba(y) - tiled.predict_proba(lazy).compute()).max()
        report(name, f"{differ:.4f}% of labels differ, probabilities by {gap:.4f}", differ <= 0.01)
    clean = np.tile(grey(data / "figures/macaws.png"), (4, 3))[:2048, :2048]
    y = noisy(clean, 25)
    results = (np.asarray(Restorer().fit_transform(x)) for x in (y, da.from_array(y, chunks)))
    gap = abs(np.subtract(*(psnr(clean, result) for result in results)))
    report("grey levels", f"{gap:.4f} dB apart", gap <= 0.02)


if __name__ == "__main__":
    # A child starts from its parent's peak memory, so the large scenes come first.
    main(__doc__, [large, tiles])
