"""NIfTI and NumPy, and the voxel size in every format."""

import nibabel
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from tests.files.samples import (
    CLEAN,
    GRID,
    HOLE,
    NOISY,
    STACK,
    TRUTH,
    both,
    geotiff,
    ome_zarr,
    store,
)
from tests.helpers import error, mrfkit, rmse


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
@pytest.mark.usefixtures("chunking")
def test_nifti(suffix):
    affine = np.array([[0, 1, 0, -7], [-1, 0, 0, 8], [0, 0, 3, 9], [0, 0, 0, 1.0]])
    header = nibabel.Nifti1Header(endianness=">")
    image = nibabel.Nifti1Image(STACK.T.astype(">i2"), affine, header, dtype=">i2")
    image.header.set_slope_inter(0.01, -5)
    image.to_filename(f"in{suffix}")
    both(f"in{suffix}", suffix)
    out, labels = nibabel.load(f"out{suffix}"), nibabel.load(f"labels{suffix}")
    for image in (out, labels):
        assert_array_equal(image.affine, affine)
        assert image.header.get_zooms() == (1, 1, 3)
    assert out.get_data_dtype().name == "int16" and rmse(out.get_fdata().T, CLEAN / 100 - 5) < 0.06
    assert error(labels.get_fdata().T, TRUTH) < 0.005


@pytest.mark.usefixtures("chunking")
def test_npy():
    np.save("in.npy", np.asfortranarray(np.where(HOLE, np.nan, STACK).astype(">f4")))
    assert "--axes" in mrfkit("restore", "in.npy", "out.npy", status=1)
    both("in.npy", ".npy", "--axes", "cyx")
    assert rmse(np.load("out.npy")[:, ~HOLE], CLEAN[~HOLE]) < 8
    assert error(np.load("labels.npy"), np.where(HOLE, -1, TRUTH)) < 0.005


@pytest.mark.usefixtures("chunking")
def test_voxel_size_crosses_between_formats():
    nibabel.Nifti1Image(STACK.T, np.diag([1, 2, 3, 1])).to_filename("in.nii")
    mrfkit("restore", "in.nii", "a.tif")
    mrfkit("segment", "a.tif", "b.nii.gz")
    labels = nibabel.load("b.nii.gz")
    assert_allclose(labels.header.get_zooms(), (1, 2, 3))
    assert error(labels.get_fdata().T, TRUTH) < 0.005


def test_nifti_with_a_code_for_units_that_is_not_known():
    image = nibabel.Nifti1Image(STACK.T, np.eye(4))
    image.header["xyzt_units"] = 4 + 56
    image.to_filename("in.nii")
    mrfkit("restore", "in.nii", "out.nii")
    assert nibabel.load("out.nii").header["xyzt_units"] == 4 + 56


def test_a_voxel_size_stays_with_its_axis_under_another_letter(folder):
    nibabel.Nifti1Image(STACK, np.diag([3, 2, 1, 1])).to_filename("in.nii")
    mrfkit("segment", "in.nii", "labels.tif", "--axes", "zyx")
    assert voxel_size("labels.tif") == (3000, 2000, 1000)


def voxel_size(name):
    """Read z, y and x in microns with the format's own library."""
    if name.endswith(".nii"):
        image = nibabel.load(name)
        assert_allclose(nibabel.affines.voxel_sizes(image.affine), image.header.get_zooms(), 1e-6)
        unit = {"micron": 1, "mm": 1000}[image.header.get_xyzt_units()[0]]
        return tuple(round(unit * float(size), 3) for size in image.header.get_zooms()[::-1])
    if name.endswith(".nc"):
        coords = xr.load_dataset(name).coords
        assert {coords[axis].units for axis in "zyx"} == {"um"}
        return tuple(float(coords[axis][1] - coords[axis][0]) for axis in "zyx")
    if name.endswith(".zarr"):
        (image,) = zarr.open(name).attrs["ome"]["multiscales"]
        assert {axis["unit"] for axis in image["axes"]} == {"micrometer"}
        return tuple(image["datasets"][0]["coordinateTransformations"][0]["scale"])
    with tifffile.TiffFile(name) as file:
        if file.is_imagej:
            assert file.imagej_metadata["unit"] == "um" and "zunit" not in file.imagej_metadata
            return file.imagej_metadata["spacing"], *(1 / n for n in file.pages[0].resolution[::-1])
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert {pixels[f"PhysicalSize{axis}Unit"] for axis in "ZYX"} == {"µm"}
        return tuple(pixels[f"PhysicalSize{axis}"] for axis in "ZYX")


VOLUMES = {
    "imagej.tif": lambda name: tifffile.imwrite(
        name, STACK, imagej=True, metadata={"axes": "CYX", "zunit": "nm"}
    ),
    "a.ome.tif": lambda name: tifffile.imwrite(
        name, STACK, photometric="minisblack", metadata={"axes": "TYX"}
    ),
    "plain.tif": lambda name: tifffile.imwrite(name, STACK, photometric="minisblack"),
    "a.nc": lambda name: xr.DataArray(STACK, dims=list("zyx"), name="t").to_netcdf(name),
    "a.zarr": lambda name: ome_zarr(store(name), levels=2),
    "a.nii": lambda name: nibabel.Nifti1Image(STACK.T, np.diag([-1, 1, 1, 1])).to_filename(name),
    "a.npy": lambda name: np.save(name, STACK),
}


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *((name, f"out-{name}") for name in VOLUMES if name != "a.npy"),
        *(("a.npy", name) for name in ("b.tif", "b.nii", "b.nc", "b.ome.zarr")),
    ],
)
def test_a_given_spacing_is_written(source, target):
    VOLUMES[source](source)
    axes, sizes = ("xyz", "0.25,0.5,4um") if source == "a.nii" else ("zyx", "4,0.5,0.25um")
    assert "Note" not in mrfkit("segment", source, target, "--axes", axes, "--spacing", sizes)
    assert voxel_size(target) == (4, 0.5, 0.25)


def test_a_spacing_without_a_unit_takes_that_of_the_file_or_none(folder):
    ome_zarr(store("in.zarr"))
    mrfkit("segment", "in.zarr", "out.zarr", "--set", "spacing=4,1,1")
    assert voxel_size("out.zarr") == (4, 1, 1)
    Image.fromarray(NOISY).save("in.png", dpi=(72, 72))
    for name in ("out.png", "out.tif", "out.nii"):
        mrfkit("segment", "in.png", name, "--spacing", "3,2")
    assert Image.open("out.png").info["aspect"] == (1500, 1000)
    assert_allclose(tifffile.TiffFile("out.tif").pages[0].resolution, (1 / 2, 1 / 3))
    assert nibabel.load("out.nii").header.get_zooms() == (2, 3)
    geotiff("geo.tif", NOISY[None]).close()
    assert "cannot record" in mrfkit("segment", "geo.tif", "labels.tif", "--spacing", "3,2")
    assert rasterio.open("labels.tif").transform == GRID["transform"]


def test_a_background_stays_as_it_was_stored():
    nibabel.Nifti1Image(np.int16(STACK * ~HOLE).T, np.eye(4)).to_filename("in.nii")
    mrfkit("restore", "in.nii", "in.nii", "--overwrite", "--nodata", "0")
    result = np.asarray(nibabel.load("in.nii").dataobj).T
    assert result.dtype == np.int16 and not result[:, HOLE].any()
    assert rmse(result[:, ~HOLE], CLEAN[~HOLE]) < 6
