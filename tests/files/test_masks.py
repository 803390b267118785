"""A mask is read by index, and laid over the image by what both say of their grids."""

import nibabel
import numpy as np
import pytest
import rasterio.shutil
import tifffile
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

from mrfkit import files
from mrfkit.files import masks
from tests.files.samples import (
    GRID,
    HOLE,
    LAT,
    LON,
    NOISY,
    STACK,
    add,
    geotiff,
    netcdf,
)
from tests.helpers import mrfkit


def test_a_georeferenced_mask_follows_the_grid():
    geotiff("mask.tif", np.uint8(~HOLE)[None]).close()
    coords = {"y": 4e6 - 30 * np.arange(63.5, 0, -1), "x": 5e5 + 30 * np.arange(0.5, 56)}
    image = xr.DataArray(NOISY[::-1], coords, attrs={"crs": GRID["crs"]})
    image.to_netcdf("in.nc")
    mrfkit("segment", "in.nc", "labels.npy", "--mask", "mask.tif")
    assert_array_equal(np.load("labels.npy")[::-1] == -1, HOLE)
    image.assign_coords(x=image.x + 90).to_netcdf("far.nc")
    assert "another grid" in mrfkit("segment", "far.nc", "a.npy", "--mask", "mask.tif", status=1)


def left_out(source, mask, *options):
    mrfkit("segment", source, "labels.npy", "--mask", mask, "--overwrite", *options)
    return np.load("labels.npy") == -1


@pytest.mark.parametrize("name", ["mask.png", "mask.tif", "geo.tif", "bool.tif", "flags.nc"])
def test_a_mask_is_read_by_index(name):
    Image.fromarray(NOISY).save("in.png")
    mask = Image.fromarray(np.uint8(~HOLE))
    mask.putpalette([255, 255, 255, 0, 0, 0, 9, 99, 9])
    mask.save("mask.png"), mask.save("mask.tif")
    with geotiff("geo.tif", np.uint8([~HOLE])) as file:
        file.write_colormap(1, {0: (255, 255, 255), 1: (0, 0, 0), 2: (9, 99, 9), 3: (200, 0, 9)})
    tifffile.imwrite("bool.tif", ~HOLE, photometric="miniswhite")
    with netcdf("flags.nc") as file:
        add(file, "land", np.int8(~HOLE), flag_values=np.int8([0, 1]))
    assert_array_equal(left_out("in.png", name), HOLE)


SOLID = np.ones((56, 64, 4), bool)
SOLID[40:, 5:15, 1:] = False
AFFINE = nibabel.affines.from_matvec(
    nibabel.eulerangles.euler2mat(0.3, 0.1) * [-1, 1, 3], [7, 8, 9]
)


@given(st.permutations(range(3)), st.lists(st.sampled_from([-1, 1]), min_size=3, max_size=3))
def test_a_nifti_mask_may_lie_any_way(tmp_path_factory, order, signs):
    folder = tmp_path_factory.mktemp("masks")
    nibabel.Nifti1Image(STACK.T, AFFINE).to_filename(folder / "in.nii")
    nibabel.Nifti1Image(np.uint8(SOLID), AFFINE).as_reoriented(np.c_[order, signs]).to_filename(
        folder / "mask.nii"
    )
    (picture,), (mask,) = (
        files.read(folder / "in.nii"),
        files.read(folder / "mask.nii", is_mask=True),
    )
    assert_array_equal(masks.inside(mask, picture), SOLID)


def test_nifti_masks_on_other_grids():
    nibabel.Nifti1Image(STACK.T, AFFINE).to_filename("in.nii")
    shifted, finer = (
        AFFINE @ nibabel.affines.from_matvec(np.eye(3), [0, 0, 0.5]),
        AFFINE * [1, 0.99, 1, 1],
    )
    for affine in (shifted, finer):
        nibabel.Nifti1Image(np.uint8(SOLID), affine).to_filename("mask.nii")
        assert "another grid" in mrfkit(
            "segment", "in.nii", "a.nii", "--mask", "mask.nii", status=1
        )
    nibabel.Nifti1Image(np.uint8(SOLID), None).to_filename("unplaced.nii")
    assert_array_equal(left_out("in.nii", "unplaced.nii", "--axes", "zyx"), ~SOLID)
    nibabel.Nifti1Image(np.uint8(SOLID[..., 1]), AFFINE).to_filename("plane.nii")
    assert_array_equal(left_out("in.nii", "plane.nii"), ~SOLID[..., [1] * 4])


def test_reference_systems_are_compared_by_what_they_mean():
    geotiff("in.tif", NOISY[None]).close()
    geotiff("same.tif", np.uint8([~HOLE]), crs="+proj=utm +zone=18 +ellps=WGS84").close()
    geotiff("other.tif", np.uint8([~HOLE]), crs="EPSG:32619").close()
    assert_array_equal(left_out("in.tif", "same.tif"), HOLE)
    assert "another reference system" in mrfkit(
        "segment", "in.tif", "a.tif", "--mask", "other.tif", status=1
    )


def test_coordinates_that_are_no_map_align_too():
    coords = {"a": np.arange(64.0) ** 1.1, "b": np.arange(56.0)}
    xr.DataArray(NOISY, coords).to_netcdf("in.nc")
    mask = xr.DataArray(np.int8(~HOLE), coords)
    mask[::-1].T.to_netcdf("mask.nc")
    assert_array_equal(left_out("in.nc", "mask.nc"), HOLE)
    mask.assign_coords(b=mask.b + 1).to_netcdf("far.nc")
    xr.Dataset({"one": mask, "two": mask}).to_netcdf("two.nc")
    assert "another grid" in mrfkit("segment", "in.nc", "a.nc", "--mask", "far.nc", status=1)
    assert "holds 2 images" in mrfkit("segment", "in.nc", "a.nc", "--mask", "two.nc", status=1)


def test_pages_of_a_mask_go_with_those_of_the_image():
    inside = SOLID.T
    tifffile.imwrite("in.tif", STACK, photometric="minisblack")
    with tifffile.TiffWriter("pages.tif") as file:
        for page in inside:
            file.write(np.uint8(page))
    tifffile.imwrite("guessed.tif", np.uint8(inside), imagej=True)
    for name in ("pages.tif", "guessed.tif"):
        assert_array_equal(left_out("in.tif", name, "--axes", "zyx"), ~inside)


def test_the_pages_of_a_mask_are_the_slices_of_a_nifti():
    nibabel.Nifti1Image(STACK.T, AFFINE).to_filename("in.nii")
    tifffile.imwrite("mask.tif", np.uint8(SOLID.T), photometric="minisblack")
    assert_array_equal(left_out("in.nii", "mask.tif"), ~SOLID)
    nibabel.Nifti1Image(SOLID * 0.7, AFFINE, dtype="i2").to_filename("packed.nii")
    assert_array_equal(left_out("in.nii", "packed.nii"), ~SOLID)


def test_longitudes_past_180_are_those_below_0():
    with netcdf("in.nc", places=(LAT, LON + 200)) as file:
        add(file, "t", NOISY)
    for left in (209.95, -150.05):
        transform = rasterio.Affine(0.1, 0, left, 0, -0.1, 50.05)
        geotiff("mask.tif", np.uint8([~HOLE]), crs="EPSG:4326", transform=transform).close()
        assert_array_equal(left_out("in.nc", "mask.tif"), HOLE)
