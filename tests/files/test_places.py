"""Where a picture lies, between formats. GDAL and pyproj are the judges."""

import netCDF4
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import tifffile
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from tests.files.samples import (
    BOUNDS,
    CLEAN,
    GRID,
    HOLE,
    LAT,
    LON,
    NOISY,
    STACK,
    TRUTH,
    add,
    geotiff,
    netcdf,
)
from tests.helpers import mrfkit, rmse


@pytest.mark.usefixtures("chunking")
def test_place_packing_and_gaps_cross_between_formats():
    with geotiff("in.tif", np.where(HOLE, 0, NOISY)[None], nodata=0) as file:
        file.scales = (0.5,)
    mrfkit("restore", "in.tif", "a.nc")
    mrfkit("restore", "a.nc", "b.zarr", "--sigma", "0.01")
    mrfkit("restore", "b.zarr", "c.tif", "--sigma", "0.01")
    with rasterio.open("c.tif") as file:
        assert {"crs": file.crs, "transform": file.transform} == GRID
        assert (file.scales, file.nodata, file.dtypes) == ((0.5,), 0, ("uint8",))
        assert rmse(file.read(1, masked=True), CLEAN) < 8
    assert "will lack what places" in mrfkit("restore", "in.tif", "d.npy")
    assert_array_equal(np.isnan(np.load("d.npy")), HOLE)
    assert rmse(np.load("d.npy")[~HOLE], CLEAN[~HOLE] / 2) < 4


def place_of(source):
    assert "Note" not in mrfkit("restore", source, "out.tif", "--overwrite")
    with rasterio.open("out.tif") as file:
        assert rmse(file.read(1), CLEAN) < 8
        return file.crs and pyproj.CRS(file.crs), file.bounds


@pytest.mark.parametrize(
    "kind", ["packed", "by units", "in a parent", "south up", "turned", "past 180"]
)
@pytest.mark.usefixtures("chunking")
def test_latitude_and_longitude(kind):
    dims = ("p", "q") if kind == "by units" else ("lat", "lon")
    places = {
        "packed": [np.int16(np.rint(100 * each)) for each in (LAT, LON)],
        "south up": (LAT[::-1], LON),
        "past 180": (LAT, LON + 200),
    }
    with netcdf("in.nc", dims, places.get(kind, (LAT, LON))) as file:
        for dim in dims * (kind == "packed"):
            file[dim].scale_factor = 0.01
        values = {"south up": NOISY[::-1], "turned": NOISY.T}.get(kind, NOISY)
        add(
            file.createGroup("inner") if kind == "in a parent" else file,
            "t",
            values,
            dims[:: -1 if kind == "turned" else 1],
        )
    crs, bounds = place_of("in.nc")
    assert crs.to_epsg() == 4326
    assert_allclose(bounds, np.add(BOUNDS, np.array([-160, 0] * 2) * (kind == "past 180")))


HEIGHT = 35786023.0
POLE = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 39.25,
    "grid_north_pole_longitude": -162.0,
}


@pytest.mark.parametrize(
    ("crs", "unit", "size"),
    [
        (pyproj.CRS(32633), "m", 1),
        (pyproj.CRS(32633), "km", 1000),
        (pyproj.CRS(2263), "feet", 1),
        (pyproj.CRS(f"+proj=geos +h={HEIGHT} +lon_0=-75 +sweep=x +ellps=GRS80"), "rad", HEIGHT),
        (pyproj.CRS.from_cf(POLE), "degrees", 1),
    ],
)
@pytest.mark.parametrize("has_wkt", [False, True])
def test_grid_mappings(crs, unit, size, has_wkt):
    mapping = {key: value for key, value in crs.to_cf().items() if has_wkt or key != "crs_wkt"}
    size *= 1 if has_wkt or unit != "feet" else 0.3048  # Without WKT a system is in metres.
    with netcdf("in.nc", places=(LAT / 1000, LON / 1000), units=(unit, unit)) as file:
        file.createVariable("crs", "i4").setncatts(mapping)
        add(file, "t", NOISY, grid_mapping="crs" if has_wkt else "crs: lon lat")
    found, bounds = place_of("in.nc")
    assert_allclose(bounds, np.multiply(BOUNDS, size / 1000))
    expected = pyproj.CRS.from_cf(mapping)
    ours, theirs = (pyproj.Transformer.from_crs(c, 4326, always_xy=True) for c in (found, expected))
    assert_allclose(ours.transform(*bounds[:2]), theirs.transform(*bounds[:2]))


def test_an_uneven_grid_is_not_made_even():
    with netcdf("in.nc", places=(LAT**2 / 50, LON)) as file:
        add(file, "t", NOISY)
    assert "will lack what places" in mrfkit("restore", "in.nc", "out.tif")
    assert not tifffile.TiffFile("out.tif").is_geotiff


@pytest.mark.usefixtures("chunking")
def test_four_dates_are_no_colours():
    with netcdf("in.nc") as file:
        file.createDimension("time", 4)
        add(file, "t", STACK * np.uint8([~HOLE]), ("time", "lat", "lon"), units="K")
    mrfkit("restore", "in.nc", "out.tif")
    with rasterio.open("out.tif") as file:
        assert [band.name for band in file.colorinterp] == ["gray", *["undefined"] * 3]
        assert file.read_masks().all() and file.units == ("K",) * 4


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32618"])
def test_gdal_finds_the_place_of_a_new_netcdf_file(crs):
    transform = rasterio.Affine(0.1, 0, 10, 0, -0.1, 50)
    with geotiff("in.tif", STACK[:2], crs=crs, transform=transform) as file:
        file.units, file.descriptions = ("K", "K"), ("day", "night")
    mrfkit("restore", "in.tif", "out.nc")
    with rasterio.open("netcdf:out.nc:restored") as file:
        assert (
            file.crs == crs and file.transform.almost_equals(transform) and file.units == ("K", "K")
        )
    assert xr.load_dataset("out.nc").restored.band_name.values.tolist() == ["day", "night"]
    mrfkit("restore", "out.nc", "back.tif")
    assert rasterio.open("back.tif").descriptions == ("day", "night")
    assert "would move y or x" in mrfkit("restore", "in.tif", "a.tif", "--axes", "cxy", status=1)


@pytest.mark.usefixtures("chunking")
def test_gaps_are_gaps_to_the_next_reader_and_nothing_else_is():
    values = np.where(TRUTH, 65535, NOISY.astype(np.uint16))[None]
    geotiff("bright.tif", values).close()
    with geotiff("masked.tif", values) as file:
        file.write_mask(~HOLE)
    with netcdf("nan.nc") as file:
        add(file, "t", np.where(HOLE, np.nan, NOISY), fill=-9999.0)
    for source, target in (("bright.tif", "a.nc"), ("masked.tif", "b.nc"), ("nan.nc", "c.tif")):
        mrfkit("restore", source, target, "--sigma", "20")
    assert not np.ma.is_masked(netCDF4.Dataset("a.nc")["restored"][:])
    assert_array_equal(netCDF4.Dataset("b.nc")["restored"][:].mask, HOLE)
    assert_array_equal(rasterio.open("c.tif").read_masks(1) == 0, HOLE)


def test_a_store_as_gdal_writes_it():
    geotiff("a.tif", NOISY[None]).close()
    rasterio.shutil.copy("a.tif", "in.zarr", "Zarr")
    mrfkit("restore", "in.zarr", "out.nc")
    with rasterio.open("out.nc") as file:
        assert {"crs": file.crs, "transform": file.transform} == GRID
