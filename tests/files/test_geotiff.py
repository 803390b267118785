"""GeoTIFF and its side files, checked with GDAL."""

import sys

import netCDF4
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
import xarray as xr
from numpy.testing import assert_array_equal
from PIL import Image

from tests.files.samples import (
    CLEAN,
    EQUAL_EARTH,
    GRID,
    HOLE,
    NOISY,
    STACK,
    TRUTH,
    both,
    geotiff,
    halved,
)
from tests.helpers import error, mrfkit, rmse

pytestmark = pytest.mark.usefixtures("chunking")


def test_geotiff():
    values = np.where(HOLE, -9999, STACK[:2].astype(np.int16))
    values[0, 30, 30] = -9999
    with geotiff("in.tif", values, nodata=-9999, compress="lzw") as file:
        file.scales, file.offsets, file.descriptions = (-0.5, -0.25), (7, 0), ("red", "nir")
        file.update_tags(SITE="Åre")
        file.update_tags(1, STATISTICS_MEAN="1", WAVELENGTH="660")
    both("in.tif", ".tif")
    with rasterio.open("out.tif") as out, rasterio.open("labels.tif") as labels:
        for file in (out, labels):
            assert {"crs": file.crs, "transform": file.transform} == GRID
            assert file.tags()["SITE"] == "Åre"
        assert (out.scales, out.offsets, out.nodata) == ((-0.5, -0.25), (7, 0), -9999)
        assert out.descriptions == ("red", "nir") and out.tags(1) == {"WAVELENGTH": "660"}
        result = out.read(masked=True)
        assert_array_equal(result.mask, values == -9999)
        assert result.dtype == np.int16 and rmse(result, CLEAN) < 7
        assert result[1, 30, 30] == values[1, 30, 30]
        assert_array_equal(labels.read(1, masked=True).mask, (values == -9999).any(axis=0))
        # The scale is negative, so the larger stored numbers are the darker class.
        assert error(labels.read(1, masked=True), 1 - TRUTH) < 0.005 and labels.scales == (1,)


def test_restored_values_never_become_no_data():
    values = np.where(HOLE, 80, NOISY + (NOISY == 80)).astype(np.uint8)
    geotiff("in.tif", values[None], nodata=80).close()
    mrfkit("restore", "in.tif", "out.tif")
    assert_array_equal(tifffile.imread("out.tif") == 80, HOLE)


def test_geotiff_palette_and_mask():
    shuffled = np.random.default_rng(0).permutation(255).astype(np.uint8) + 1
    with geotiff("in.tif", np.where(HOLE, 0, shuffled[NOISY])[None], nodata=0) as file:
        file.write_colormap(1, {k: (i, i, 255 - i, 255) for i, k in enumerate(shuffled.tolist())})
    with geotiff("masked.tif", STACK[:3]) as file:
        file.write_mask(~HOLE)
    for name in ("in.tif", "masked.tif"):
        mrfkit("restore", name, "out.tif", "--overwrite")
        with rasterio.open("out.tif") as out:
            assert_array_equal(out.dataset_mask() == 0, HOLE)
            assert out.count == 3 and rmse(out.read(1, masked=True), CLEAN) < 8


def test_a_further_no_data_value_joins_the_declared_one():
    values = np.where(HOLE, -9999, NOISY.astype(np.int16))
    values[-1] = 0
    geotiff("in.tif", values[None], nodata=-9999).close()
    xr.DataArray(values.clip(0), dims=("y", "x"), name="v").to_netcdf("in.nc")
    mrfkit("restore", "in.tif", "out.tif", "--nodata", "0")
    mrfkit("restore", "in.nc", "out.nc", "--nodata", "0")
    with rasterio.open("out.tif") as tiff, netCDF4.Dataset("out.nc") as netcdf:
        assert_array_equal(tiff.read_masks(1) == 0, values <= 0)
        assert_array_equal(netcdf["v"][:].mask, values <= 0)


@pytest.mark.parametrize("sign", ["ramp", "scale", "depth"])
def test_a_colour_table_on_a_quantity_only_tints(sign):
    colours = np.random.default_rng(0).integers(256, size=(256, 3)).tolist()
    table = {
        i: (255 - i, 0, i // 2, 255) if sign == "ramp" else (*colours[i], 255) for i in range(256)
    }
    with geotiff("in.tif", NOISY[None].astype("u2" if sign == "depth" else "u1")) as file:
        file.write_colormap(1, table)
        file.scales = [0.01 if sign == "scale" else 1]
    both("in.tif", ".tif")
    with rasterio.open("out.tif") as out, rasterio.open("labels.tif") as labels:
        assert out.count == 1 and rmse(out.read(), CLEAN) < 8
        assert table.items() <= out.colormap(1).items() and out.colorinterp[0].name == "palette"
        assert error(labels.read(), TRUTH) < 0.005 and labels.colorinterp[0].name == "gray"


def test_a_cloud_optimised_file_stays_one():
    with geotiff("plain.tif", np.tile(STACK[:3], (1, 4, 4))) as file:
        file.write_mask(np.tile(~HOLE, (4, 4)))
        file.update_tags(ns="IMAGERY", CLOUDCOVER="3")
    rasterio.shutil.copy(
        "plain.tif",
        "in.tif",
        "COG",
        blocksize=128,
        compress="zstd",
        resampling="average",
        copy_src_mdd="yes",
    )
    mrfkit("restore", "in.tif", "out.tif", "--prior", "NSHP")
    with rasterio.open("in.tif") as before, rasterio.open("out.tif") as after:
        for domain in ("IMAGE_STRUCTURE", "IMAGERY"):
            assert after.tags(ns=domain) == before.tags(ns=domain) != {}
        assert after.profile == before.profile and after.overviews(1) == [2]
        assert_array_equal(after.read_masks(), before.read_masks())
        means = halved(after.read(masked=True))
        assert np.abs(after.read(out_shape=(3, 128, 112), masked=True) - means).max() <= 0.5


def test_metadata_of_every_domain_and_foreign_tags_survive():
    keys = (1, 1, 0, 1, 3072, 0, 1, 32618)
    grid = [
        (33550, "d", 3, (30, 30, 0)),
        (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)),
        (34735, "H", 8, keys),
    ]
    tifffile.imwrite(
        "in.tif",
        NOISY,
        extratags=[*grid, (700, "B", 8, b"<x:xmp/>"), (65000, "s", 0, "mine")],
        metadata=None,
    )
    with rasterio.open("in.tif", "r+") as file:
        file.update_tags(1, ns="IMAGERY", CENTRAL_WAVELENGTH_UM="0.8")
    mrfkit("restore", "in.tif", "out.tif")
    assert rasterio.open("out.tif").tags(1, ns="IMAGERY") == {"CENTRAL_WAVELENGTH_UM": "0.8"}
    tags = tifffile.TiffFile("out.tif").pages[0].tags
    assert (tags[700].value, tags[65000].value) == (b"<x:xmp/>", "mine")


@pytest.mark.parametrize("target", ["in.tif", "out.tif"])
def test_what_gdal_keeps_beside_a_file(folder, target):
    geotiff("in.tif", NOISY[None], crs=EQUAL_EARTH).close()
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open("in.tif", "r+") as file:
        file.build_overviews([2])
    with rasterio.open("in.tif") as file:
        crs, _ = file.crs, file.stats()
    side = folder / "in.tif.aux.xml"
    side.write_text(side.read_text().replace("</PAMDataset>", "<Mine>kept</Mine></PAMDataset>"))
    assert "STATISTICS_MEAN" in side.read_text() and (folder / "in.tif.ovr").exists()
    mrfkit("restore", "in.tif", target, "--overwrite")
    with rasterio.open(target) as file:
        assert file.crs == crs and file.tags(1) == {} and len(file.files) == 2
        assert rmse(file.read(out_shape=(1, 32, 28)), halved(CLEAN)) < 7 and file.overviews(1) == [
            2
        ]
    assert "<Mine>kept</Mine>" in (folder / f"{target}.aux.xml").read_text()


@pytest.mark.parametrize(
    ("source", "side", "target"),
    [
        ("a.tif", "a.TFW", "b.tif"),
        ("a.tif", "a.tifw", "b.tif"),
        ("a.png", "a.pgw", "b.png"),
        ("a.png", "a.wld", "a.tif"),
        ("a.jpg", "a.jgw", "b.png"),
        ("a.jpg", "a.jgw", "a.jpg"),
        ("a.png", "a.pgw", "b.nc"),
    ],
)
def test_world_files(folder, source, side, target):
    Image.fromarray(NOISY).save(source)
    (folder / side).write_text("30\n0\n0\n-30\n500015\n3999985\n")
    assert "Note" not in mrfkit("restore", source, target, "--overwrite")
    assert rasterio.open(target).transform == GRID["transform"] and (folder / side).exists()


def test_side_files_move_even_without_gdal(folder, monkeypatch):
    geotiff("in.png", NOISY[None], "PNG").close()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "rasterio", None)
        mrfkit("segment", "in.png", "out.png")
        assert "what places" in mrfkit("segment", "in.png", "out.npy")
    with rasterio.open("out.png") as file:
        assert {"crs": file.crs, "transform": file.transform} == GRID


def test_rational_polynomials_beside_a_file(folder):
    one, rest = [1.0] + [0.0] * 19, [0.0] * 17
    rpcs = rasterio.rpc.RPC(
        0, 100, 45, 1, one, [0, 0, -1.0, *rest], 32, 32, 10, 1, one, [0, 1.0, 0, *rest], 28, 28
    )
    geotiff(
        "in.tif", NOISY[None], crs=None, transform=None, rpcs=rpcs, profile="baseline", rpb="yes"
    ).close()
    (folder / "in.tif.aux.xml").unlink(missing_ok=True)
    mrfkit("segment", "in.tif", "out.tif")
    assert rasterio.open("out.tif").rpcs == rasterio.open("in.tif").rpcs is not None


def test_a_dead_band_passes_through():
    values = STACK.astype(np.float32)
    values[2] = -9999
    with geotiff("in.tif", values, nodata=-9999) as file:
        file.scales = (1, 2, 3, 4)
    both("in.tif", ".tif")
    result = rasterio.open("out.tif").read()
    assert (result[2] == -9999).all() and rmse(result[[0, 1, 3]], CLEAN) < 8
    assert error(rasterio.open("labels.tif").read(), TRUTH) < 0.005


def test_infinite_decibels_are_no_data():
    geotiff("in.tif", np.where(HOLE, -np.inf, NOISY / 10 - 30)[None]).close()
    both("in.tif", ".tif")
    result = rasterio.open("out.tif").read(1)
    assert np.isneginf(result[HOLE]).all() and rmse(result[~HOLE], CLEAN[~HOLE] / 10 - 30) < 0.8
    assert error(rasterio.open("labels.tif").read(1), np.where(HOLE, -1, TRUTH)) < 0.005


@pytest.mark.parametrize("stated", ["-3.40282e+38", "-3.4028234663852886e+38"])
def test_a_no_data_value_that_is_stated_to_six_digits(stated):
    values = np.where(HOLE, np.finfo("f4").min, NOISY.astype("f4"))
    tifffile.imwrite(
        "in.tif", values, extratags=[(42113, "s", 0, stated), (33550, "d", 3, (30, 30, 0))]
    )
    both("in.tif", ".tif")
    result = rasterio.open("out.tif").read(1)
    assert np.array_equal(result[HOLE], values[HOLE]) and rmse(result[~HOLE], CLEAN[~HOLE]) < 8
    assert error(tifffile.imread("labels.tif"), np.where(HOLE, -1, TRUTH)) < 0.005


def test_half_floats():
    geotiff("in.tif", np.float32([NOISY]), nbits=16).close()
    mrfkit("restore", "in.tif", "out.tif")
    assert rmse(rasterio.open("out.tif").read(), CLEAN) < 8


@pytest.mark.parametrize("gaps", ["value", "mask"])
def test_a_png_as_gdal_writes_it(gaps):
    with geotiff("a.tif", np.uint8([NOISY * ~HOLE]), nodata=0 if gaps == "value" else None) as file:
        file.scales, file.offsets, file.units = [0.5], [200], ["K"]
        gaps == "value" or file.write_mask(~HOLE)
    rasterio.shutil.copy("a.tif", "in.png", "PNG")
    mrfkit("restore", "in.png", "out.nc")
    mrfkit("restore", "in.png", "in.png", "--overwrite")
    result = xr.load_dataset("out.nc").restored
    assert result.units == "K" and rmse(result.values[~HOLE], 200 + CLEAN[~HOLE] / 2) < 4
    with rasterio.open("in.png") as file:
        assert (file.scales[0], file.offsets[0], file.nodata) == (
            0.5,
            200,
            0 if gaps == "value" else None,
        )
        assert np.array_equal(file.read_masks(1) == 0, HOLE) and np.array_equal(
            result.isnull(), HOLE
        )


@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])
def test_no_data_in_one_band_of_bytes_is_a_gap_unless_they_are_colours(photometric):
    values = STACK[:3].copy()
    values[1, 30, 3] = 0
    geotiff("in.tif", values, nodata=0, photometric=photometric).close()
    mrfkit("segment", "in.tif", "labels.npy")
    assert np.load("labels.npy")[30, 3] == (0 if photometric == "rgb" else -1)
