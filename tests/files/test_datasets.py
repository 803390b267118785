"""NetCDF and Zarr under the CF conventions, checked with netCDF4 and xarray."""

import json

import netCDF4
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from tests.files.samples import (
    BOUNDS,
    CLEAN,
    HOLE,
    LAT,
    LON,
    NOISY,
    STACK,
    TRUTH,
    add,
    array,
    both,
    netcdf,
    store,
)
from tests.helpers import error, mrfkit, rmse

pytestmark = pytest.mark.usefixtures("chunking")
# mrfkit reads stores without xarray, which here only writes and checks them.
xarray_has_zarr = pytest.mark.skipif(xr.__version__ < "2025", reason="xarray is older than zarr 3")


@pytest.mark.parametrize(
    "version",
    ["NETCDF4", "NETCDF3_CLASSIC", *(pytest.param(n, marks=xarray_has_zarr) for n in (2, 3))],
)
def test_datasets(version):
    kelvin = np.where(HOLE, np.nan, 200 + STACK[:2] / 2)
    attrs = {"units": "K", "actual_range": [200.0, 330.0], "source": "probe"}
    dataset = xr.Dataset(
        {"sst": (("time", "lat", "lon"), kelvin, attrs), "note": ("time", [3, 4])},
        {
            "time": np.array(["2020", "2021"], "M8[ns]"),
            "lat": -np.arange(64.0),
            "lon": np.arange(56.0),
        },
        {"title": "Test"},
    )
    dataset.sst.encoding = {
        "dtype": "int16",
        "scale_factor": 0.01,
        "add_offset": 250,
        "_FillValue": -32768,
    }
    suffix = ".nc" if isinstance(version, str) else ".zarr"
    engine = {"engine": "zarr", "consolidated": False} if suffix == ".zarr" else {}
    if suffix == ".nc":
        dataset.to_netcdf("in.nc", format=version)
    else:
        dataset.to_zarr("in.zarr", zarr_format=version, consolidated=False)
    both(f"in{suffix}", suffix)
    out, labels = (xr.load_dataset(name + suffix, **engine) for name in ("out", "labels"))
    for result in (out, labels):
        xr.testing.assert_identical(result.drop_vars("sst"), dataset.drop_vars("sst"))
        assert_array_equal(result.sst.isnull(), np.isnan(kelvin))
    assert out.sst.encoding["dtype"] == np.int16 and out.sst.attrs == {
        "units": "K",
        "source": "probe",
    }
    assert rmse(out.sst.values[:, ~HOLE], 200 + CLEAN[~HOLE] / 2) < 4
    assert labels.sst.attrs == {"source": "probe"}
    assert error(labels.sst.values[:, ~HOLE], TRUTH[~HOLE]) < 0.005


def test_netcdf_groups_unsigned_bytes_and_valid_range():
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("y", 64), file.createDimension("x", 56)
        for name in ("first/a", "b"):
            variable = file.createVariable(name, "i1", ("y", "x"), fill_value=0)
            variable[:] = np.where(HOLE, 255, NOISY).astype(np.uint8).view(np.int8)
            variable.setncatts({"_Unsigned": "true", "valid_range": np.int8([0, -2])})
    mrfkit("restore", "in.nc", "out.nc", "--variable", "first/a")
    with netCDF4.Dataset("out.nc") as file:
        assert_array_equal(file["first/a"][:].mask, HOLE)
        assert rmse(file["first/a"][:], CLEAN) < 8
        assert_array_equal(file["b"][:][~HOLE], NOISY[~HOLE])
    assert "--variable" in mrfkit("restore", "in.nc", "out.npy", status=1)


def test_netcdf_gaps_that_are_not_declared_as_a_value():
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("j", 64), file.createDimension("i", 56)
        unwritten, ranged, flags = (file.createVariable(n, "i2", ("j", "i")) for n in "urf")
        unwritten[:], ranged[:] = (
            np.ma.masked_array(NOISY, HOLE, np.int16),
            np.where(HOLE, -99, 1 * NOISY.astype(int)),
        )
        flags[:] = NOISY
        ranged.setncatts({"valid_range": np.int16([0, 300]), "ancillary_variables": "f"})
    mrfkit("segment", "in.nc", "labels.nc")
    with netCDF4.Dataset("labels.nc") as file:
        assert_array_equal(file["f"][:], NOISY)
        for name in "ur":
            assert_array_equal(file[name][:].mask, HOLE)
    mrfkit("restore", "in.nc", "r.npy", "--variable", "r")
    assert_array_equal(np.isnan(np.load("r.npy")), HOLE)


def described(group):
    """Give all that netCDF4 shows of a group, but for the variable `t`."""
    return repr(
        [
            group.data_model,
            group.__dict__,
            list(group.dimensions.values()),
            [
                (v, v.chunking(), v.filters(), v[:].tolist())
                for v in group.variables.values()
                if v.name != "t"
            ],
            {name: described(child) for name, child in group.groups.items()},
        ]
    )


@pytest.mark.parametrize(
    "version", ["NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]
)
def test_all_else_in_a_netcdf_file_survives(version):
    with netcdf("in.nc", version=version) as file:
        (
            file.createDimension("time", None),
            file.createDimension("k", 3),
            file.createDimension("unused", 2),
        )
        dtype = "u2" if "DATA" in version else "i2"
        file.createVariable("t", dtype, ("time", "lat", "lon"), zlib=True, chunksizes=(1, 16, 28))[
            :
        ] = STACK[:2]
        file["t"].setncatts({"actual_range": [1, 254], "units": "K"})
        file.createVariable("mapping", "S1").title = "a scalar character"
        add(file, "letters", np.array([list("abc")] * 2, "S1"), ("time", "k"))
        add(file, "square", np.eye(3), ("k", "k"), scale_factor=2.0, fill=-1.0)
        if version == "NETCDF4":
            group, pair = file.createGroup("more"), np.dtype([("a", "f4"), ("b", "i4")])
            group.createVariable("text", str, ("k",))[:] = np.array(["a", "bb", "é"], object)
            group.createVariable("pairs", file.createCompoundType(pair, "pair"), ("k",))[:] = (
                np.ones(3, pair)
            )
            group.createVariable("ragged", group.createVLType("i4", "row"), ("k",))[0] = np.int32(
                [1, 2]
            )
            group.createVariable(
                "kind", file.createEnumType("u1", "e", {"a": 0, "b": 1}), ("lat", "lon")
            )[:] = np.uint8(TRUTH)
    both("in.nc", ".nc")
    with (
        netCDF4.Dataset("in.nc") as old,
        netCDF4.Dataset("out.nc") as out,
        netCDF4.Dataset("labels.nc") as labels,
    ):
        for result in (out, labels):
            assert described(result) == described(old)
            assert (result["t"].chunking(), result["t"].filters()) == (
                old["t"].chunking(),
                old["t"].filters(),
            )
        assert out["t"].dtype == dtype and out["t"].__dict__ == {"units": "K"}
        assert rmse(out["t"][:], CLEAN) < 8 and error(labels["t"][:], TRUTH) < 0.005


def test_flags_on_a_quantity_are_gaps_and_flags_alone_are_no_image():
    with netcdf("in.nc") as file:
        codes = {"flag_values": np.uint8([252, 253]), "flag_meanings": "snow water"}
        add(
            file,
            "ndvi",
            np.where(HOLE, 253, NOISY.clip(0, 250)),
            fill=255,
            scale_factor=0.004,
            **codes,
        )
        add(
            file,
            "cover",
            np.where(HOLE, 252, NOISY.clip(0, 250)),
            valid_range=np.uint8([0, 250]),
            **codes,
        )
        add(file, "quality", np.uint8(TRUTH + 252), **codes)
    both("in.nc", ".nc")
    out, labels = (xr.load_dataset(name, mask_and_scale=False) for name in ("out.nc", "labels.nc"))
    for name, code in (("ndvi", 253), ("cover", 252)):
        assert (out[name].values[HOLE] == code).all() and rmse(
            out[name].values[~HOLE], CLEAN[~HOLE]
        ) < 8
        assert error(labels[name].values, np.where(HOLE, -1, TRUTH)) < 0.005
    assert_array_equal(labels.quality, TRUTH + 252)
    mrfkit("segment", "in.nc", "quality.npy", "--variable", "quality")
    assert_array_equal(np.load("quality.npy"), TRUTH)


def test_which_variables_are_images():
    with netCDF4.Dataset("in.nc", "w") as file:
        for dim, size in (
            ("south_north", 64),
            ("west_east", 55),
            ("west_east_stag", 56),
            ("a", 64),
            ("b", 56),
        ):
            file.createDimension(dim, size)
        plain = "south_north", "west_east"
        add(file, "T", NOISY[:, :55], plain, missing_value="N/A", coordinates="across")
        add(file, "U", NOISY, ("south_north", "west_east_stag"))
        add(file, "empty", np.full((64, 55), np.nan), plain)
        add(file, "table", NOISY, ("a", "b"))
        add(file, "across", NOISY[:, :55], plain)
        add(file, "nav_lat", NOISY[:, :55] / 4, plain, units="degrees_north")
    found = json.loads(mrfkit("segment", "in.nc", "labels.nc", "--json"))
    assert [fit["variable"] for fit in found["fits"]] == ["T", "U"]
    labels = xr.load_dataset("labels.nc", mask_and_scale=False)
    assert error(labels.U.values, TRUTH) < 0.005 and (labels["empty"] == -1).all()
    assert_array_equal(labels.nav_lat, NOISY[:, :55] / 4)
    mrfkit("restore", "in.nc", "out.nc", "--variable", "T")
    assert netCDF4.Dataset("out.nc")["T"].missing_value == "N/A"
    assert "what places" in mrfkit("restore", "in.nc", "T.tif", "--variable", "T")
    mrfkit("restore", "in.nc", "table.npy", "--variable", "table")
    assert rmse(np.load("table.npy"), CLEAN) < 8


def test_unwritten_values_of_an_unsigned_variable():
    with netcdf("in.nc", version="NETCDF4_CLASSIC") as file:
        file.createVariable("t", "i2", ("lat", "lon"))[8:] = (NOISY[8:] * np.uint16(200)).view("i2")
        file["t"]._Unsigned = "true"
    mrfkit("restore", "in.nc", "out.npy")
    assert (
        np.isnan(np.load("out.npy")[:8]).all() and rmse(np.load("out.npy")[8:] / 200, CLEAN[8:]) < 8
    )


@pytest.mark.parametrize("version", [2, 3])
@xarray_has_zarr
def test_an_array_of_a_dataset_is_read_as_in_the_whole(version):
    values = np.where(HOLE, np.nan, NOISY / 100)
    dataset = xr.Dataset(dict.fromkeys("fp", (("lat", "lon"), values)), {"lat": LAT, "lon": LON})
    encoding = {
        "p": {"dtype": "i2", "scale_factor": 0.001, "_FillValue": -1},
        "f": {"_FillValue": -9.0},
    }
    dataset.to_zarr("in.zarr", zarr_format=version, encoding=encoding, consolidated=False)
    for name in "fp":
        mrfkit("restore", f"in.zarr/{name}", f"{name}.npy")
        mrfkit("restore", f"in.zarr/{name}", f"{name}.tif")
        result = np.load(f"{name}.npy")
        assert np.isnan(result[HOLE]).all() and rmse(result[~HOLE], CLEAN[~HOLE] / 100) < 0.08
        assert_allclose(rasterio.open(f"{name}.tif").bounds, BOUNDS)


@pytest.mark.filterwarnings("ignore:Consolidated")
@pytest.mark.parametrize("version", [2, 3])
@xarray_has_zarr
def test_a_store_keeps_its_storage_and_its_consolidated_metadata(folder, version):
    storage = {"chunks": (16, 28)} | ({"shards": (32, 56)} if version == 3 else {})
    dataset = xr.Dataset(
        {"t": (("y", "x"), NOISY / 2), "sites": ("k", np.array(["a", "é"], object))}
    )
    dataset.to_zarr("in.zarr", zarr_format=version, encoding={"t": storage}, consolidated=True)
    both("in.zarr", ".zarr")
    for name, truth in (("out.zarr", CLEAN / 2), ("labels.zarr", TRUTH)):
        result = xr.open_zarr(name, consolidated=True)
        assert storage.items() <= result.t.encoding.items() and result.sites.equals(dataset.sites)
        assert rmse(result.t.values, truth) < 0.08 * np.ptp(truth)


@xarray_has_zarr
def test_a_dataset_crosses_between_netcdf_and_zarr():
    with netcdf("in.nc") as file:
        file.createDimension("k", 2)
        file.createVariable("sites", str, ("k",))[:] = np.array(["a", "é"], object)
        add(file, "when", np.int32([1, 2]), ("k",), units="days since 2000-01-01")
        add(
            file.createGroup("inner"),
            "t",
            np.where(HOLE, -9, NOISY.astype("f4")),
            fill=-9,
            units="K",
        )
        file.title, file.limits = "Zoë", np.float32([1, 2])
    mrfkit("restore", "in.nc", "a.zarr")
    mrfkit("restore", "a.zarr", "b.nc", "--sigma", "0.01")
    for name, options in (("a.zarr", {"engine": "zarr", "consolidated": False}), ("b.nc", {})):
        xr.testing.assert_identical(xr.load_dataset(name, **options), xr.load_dataset("in.nc"))
        result = xr.load_dataset(name, group="inner", **options).t
        assert_array_equal(result.isnull(), HOLE)
        assert result.units == "K" and rmse(result.values[~HOLE], CLEAN[~HOLE]) < 8


def test_what_cannot_be_opened_or_converted_is_named(folder):
    root = store("in.zarr")
    for name in ("good", "odd"):
        array(root, name, NOISY, dimension_names=("y", "x"))
    metadata = folder / "in.zarr/odd/zarr.json"
    metadata.write_text(metadata.read_text().replace("zstd", "unheard-of"))
    assert "zarr cannot open odd" in mrfkit("restore", "in.zarr", "out.zarr", status=1)
    assert "Note" not in mrfkit("restore", "in.zarr", "out.zarr", "--variable", "good")
    assert (folder / "out.zarr/odd/zarr.json").read_text() == metadata.read_text()
    assert "unknown types" in mrfkit("restore", "in.zarr", "out.nc", "--variable", "good")
    with netcdf("in.nc") as file:
        add(file, "t", NOISY)
        file.createVariable("rows", file.createVLType("i4", "row"), ("lat",))
    assert "lack the variable rows" in mrfkit("restore", "in.nc", "new.zarr")
