"""Plain TIFF and ImageJ's, checked with tifffile and Pillow."""

from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from mrfkit import files
from tests.files.samples import (
    CLEAN,
    HOLE,
    NOISY,
    STACK,
    TRUTH,
    both,
    halved,
    packed_tiff,
)
from tests.helpers import error, mrfkit, noisy, rmse

pytestmark = pytest.mark.usefixtures("chunking")


@pytest.mark.parametrize(
    "options",
    [
        {"byteorder": ">"},
        {"bigtiff": True, "compression": "lzw"},
        {"tile": (16, 16), "compression": "zlib"},
    ],
)
def test_tiff_stacks(options):
    tifffile.imwrite("in.tif", STACK * np.uint16(200), photometric="minisblack", **options)
    both("in.tif", ".tif", "--axes", "zyx")
    with tifffile.TiffFile("out.tif") as file:
        assert file.is_bigtiff == options.get("bigtiff", False)
        assert file.asarray().dtype == np.uint16 and rmse(file.asarray() / 200, CLEAN) < 6
    assert error(tifffile.imread("labels.tif"), TRUTH) < 0.005


@pytest.mark.parametrize(
    "layout", [{"tile": (16, 32)}, {"rowsperstrip": 7}, {"tile": (32, 16), "compression": "jpeg"}]
)
@pytest.mark.parametrize("planar", [False, True])
def test_windows_of_a_tiff_are_what_tifffile_reads(folder, layout, planar):
    values = np.random.default_rng(0).integers(255, size=(2, 3, 70, 90), dtype=np.uint8)
    options = {"compression": "zlib", "photometric": "rgb", "planarconfig": 1 + planar} | layout
    tifffile.imwrite("in.tif", values if planar else np.moveaxis(values, 1, -1), **options)
    assert_array_equal(files.read(folder / "in.tif")[0].values, tifffile.imread("in.tif"))


def test_pages_of_unlike_size_keep_their_order():
    pages = [NOISY, NOISY[:40], NOISY[::-1]]
    first, *others = map(Image.fromarray, pages)
    first.save("in.tif", save_all=True, append_images=others)
    mrfkit("segment", "in.tif", "labels.tif")
    with tifffile.TiffFile("labels.tif") as file:
        for page, truth in zip(file.pages, [TRUTH, TRUTH[:40], TRUTH[::-1]], strict=True):
            assert error(page.asarray(), truth) < 0.005
    assert "3 separate images" in mrfkit("restore", "in.tif", "out.png", status=1)


def test_imagej_metadata(folder):
    metadata = {"axes": "ZYX", "spacing": 2.0, "unit": "um", "min": 3.0, "max": 200.0}
    tifffile.imwrite("in.tif", STACK, imagej=True, resolution=(2, 2), metadata=metadata)
    assert files.read(folder / "in.tif")[0].spacing == (4, 1, 1)
    both("in.tif", ".tif")
    for name in ("out.tif", "labels.tif"):
        with tifffile.TiffFile(name) as file:
            found = file.imagej_metadata
            assert (found["slices"], found["spacing"], found["unit"]) == (4, 2, "um")
            assert file.pages[0].resolution == (2, 2) and ("max" in found) == (name == "out.tif")
    assert error(tifffile.imread("labels.tif"), TRUTH) < 0.005


def test_arrays_that_tifffile_laid_out_by_guessing():
    tifffile.imwrite("four.tif", STACK, photometric="rgb", planarconfig="separate")
    with tifffile.TiffWriter("loop.tif") as file:
        for page in STACK:
            file.write(page)
    for name in ("four.tif", "loop.tif"):
        both(name, ".tif", "--axes", "zyx", "--overwrite")
        assert tifffile.imread("labels.tif").shape == STACK.shape
        assert rmse(tifffile.imread("out.tif"), CLEAN) < 6
    tifffile.imwrite("bands.tif", np.dstack([*STACK, NOISY]))
    assert "--axes" in mrfkit("segment", "bands.tif", "a.tif", status=1)
    both("bands.tif", ".tif", "--axes", "yxc", "--overwrite")
    assert tifffile.imread("out.tif").shape == (64, 56, 5)
    assert error(tifffile.imread("labels.tif"), TRUTH) < 0.005


def imagej(name, values=STACK, resolution=None, **metadata):
    axes = "ZYX"[-values.ndim :]
    tifffile.imwrite(
        name, values, imagej=True, resolution=resolution, metadata={"axes": axes} | metadata
    )


# What ImageJ 1.53t shows for stored numbers of 10 and 100, under the terms 2, 0.03, 40 and 300.
@pytest.mark.parametrize(
    ("function", "count", "shown"),
    [
        (0, 2, (2.3, 5)),
        (1, 3, (4002.3, 400005)),
        (2, 4, (304002.3, 3.00400005e8)),
        (4, 2, (2.6997176, 40.171074)),
        (5, 2, (2.1430386, 2.2963072)),
        (6, 2, (-2.4079456, 2.1972246)),
        (7, 4, (147.90208, 153.04778)),
        (9, 3, (np.nan, 2.1228303)),
        (10, 4, (0, 1.8847887e-9)),
        (11, 3, (41.481636, 40.099574)),
        (12, 4, (0.039825416, 0.069008614)),
        (13, 3, (40.518364, 41.900426)),
    ],
)
def test_imagej_calibrations(folder, function, count, shown):
    terms = {f"c{i}": term for i, term in enumerate([2, 0.03, 40, 300][:count])}
    imagej("in.tif", np.uint8([[10, 100]]), cf=function, vunit="HU", **terms)
    assert_allclose(files.read(folder / "in.tif")[0].data(), [shown], 1e-6, 1e-30)


def test_imagej_values_stay_calibrated(folder):
    imagej("ct.tif", STACK + np.uint16(32000), cf=0, c0=-32768.0, c1=1.0, vunit="HU")
    imagej("film.tif", np.uint8([[0, 10, 100, 255]] * 8), cf=21, vunit="OD")
    imagej("odd.tif", cf=99, c0=1.0)
    both("ct.tif", ".tif")
    mrfkit("restore", "ct.tif", "out.nii")
    assert tifffile.TiffFile("out.tif").imagej_metadata["c0"] == -32768
    assert rmse(tifffile.imread("out.tif") - 32000.0, CLEAN) < 6
    assert rmse(nibabel.load("out.nii").get_fdata().T, CLEAN - 768) < 6
    assert not {"cf", "vunit"} & tifffile.TiffFile("labels.tif").imagej_metadata.keys()
    mrfkit("restore", "film.tif", "density.tif", "--sigma", "1e-5")
    assert "cf" not in tifffile.TiffFile("density.tif").imagej_metadata
    assert_allclose(tifffile.imread("density.tif")[0], [2.70757, 1.40654, 0.40654, 0], atol=1e-4)
    assert "calibration function, number 99" in mrfkit("restore", "odd.tif", "a.tif", status=1)


def test_an_inverting_table_of_imagej_only_tints(folder):
    imagej("in.tif", NOISY * np.uint16(10))
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(0)
    both("in.tif", ".tif")
    assert tifffile.TiffFile("out.tif").pages[0].photometric == 0
    assert rmse(tifffile.imread("out.tif") / 10, CLEAN) < 8
    assert error(tifffile.imread("labels.tif"), TRUTH) < 0.005


@pytest.mark.parametrize(
    ("metadata", "resolution", "microns"),
    [
        ({"unit": "micron"}, (5, 5), (0.2, 0.2, 1)),
        ({"unit": "nm", "zunit": "\\u00B5m", "spacing": 2}, (0.005, 0.005), (0.2, 0.2, 2)),
        ({"unit": "nm", "yunit": "um", "spacing": 500}, (0.01, 2), (0.1, 0.5, 0.5)),
    ],
)
def test_imagej_voxel_size(metadata, resolution, microns):
    imagej("in.tif", resolution=resolution, **metadata)
    mrfkit("segment", "in.tif", "labels.nii")
    assert_allclose(nibabel.load("labels.nii").header.get_zooms(), np.divide(microns, 1000), 1e-6)


@pytest.mark.parametrize("options", [{}, {"byteorder": ">", "bigtiff": True}])
def test_every_page_keeps_its_tags(options):
    scan = "[Scan]\r\nPixelWidth=2e-9\r\n"
    with tifffile.TiffWriter("in.tif", **options) as file:
        for i, page in enumerate(STACK):
            tags = [(34682, "s", 0, scan), (700, "B", 8, b"<x:xmp/>"), (65000, "d", 2, (i, 0.5))]
            file.write(
                page,
                description=f"frame {i}",
                software="Scope",
                extratags=tags,
                metadata=None,
                compression="lzw",
            )
    both("in.tif", ".tif")
    for name in ("out.tif", "labels.tif"):
        with tifffile.TiffFile(name) as file:
            assert file.fei_metadata == {"Scan": {"PixelWidth": 2e-9}} and len(file.pages) == 4
            for i, page in enumerate(file.pages):
                assert (page.description, page.software) == (f"frame {i}", "Scope")
                assert (page.tags[65000].value, page.tags[700].value) == ((i, 0.5), b"<x:xmp/>")
    assert tifffile.TiffFile("out.tif").pages[0].compression.name == "LZW"
    assert rmse(imagecodecs.tiff_decode(Path("out.tif").read_bytes(), index=3), CLEAN) < 8


def test_previews_are_built_anew():
    with tifffile.TiffWriter("in.tif") as file:
        file.write(NOISY, metadata=None, tile=(32, 32))
        file.write(NOISY[::2, ::2], metadata=None, subfiletype=1)
    mrfkit("restore", "in.tif", "in.tif", "--overwrite")
    with tifffile.TiffFile("in.tif") as file:
        full, preview = file.pages
        assert preview.is_reduced and full.tile == (32, 32) and rmse(full.asarray(), CLEAN) < 8
        assert_allclose(preview.asarray(), halved(full.asarray()), atol=0.5)


def test_deep_inks_stay_deep():
    inks = np.dstack([*STACK[:3], 0 * NOISY + 51]).astype(np.uint16) * 257
    tifffile.imwrite("in.tif", inks, photometric="separated")
    assert "CMYK" in mrfkit("restore", "in.tif", "out.tif")
    result = tifffile.imread("out.tif")
    assert result.dtype == np.uint16 and rmse(result / 257, 0.8 * (255 - CLEAN[..., None])) < 6


def test_twelve_bits_stay_twelve(folder):
    values = noisy(1000 + 3090 * TRUTH, 60).clip(0, 4095).astype(np.uint16)
    packed_tiff("in.tif", values, 12)
    mrfkit("restore", "in.tif", "out.tif")
    assert tifffile.TiffFile("out.tif").pages[0].bitspersample == 12
    assert rmse(np.float64(Image.open("out.tif")), 1000 + 3090 * TRUTH) < 35


def test_a_no_data_value_that_the_type_lacks_marks_nothing():
    tifffile.imwrite("in.tif", NOISY * ~HOLE, extratags=[(42113, "s", 0, "-9999")])
    mrfkit("segment", "in.tif", "labels.npy")
    assert np.load("labels.npy").min() == 0


@pytest.mark.parametrize("odd", ["taller", "turned", "colour", "finer"])
def test_one_odd_page_among_many(odd):
    values = {
        "taller": np.vstack([NOISY, NOISY]),
        "turned": NOISY.T,
        "colour": np.dstack(STACK[:3]),
    }
    with tifffile.TiffWriter("in.tif") as file:
        for i in range(10):
            dots = 600 if i == 4 and odd == "finer" else 300
            file.write(
                values.get(odd, NOISY) if i == 4 else NOISY, metadata=None, resolution=(dots, dots)
            )
    mrfkit("restore", "in.tif", "out.tif", "--sigma", "0.01")
    with tifffile.TiffFile("in.tif") as old, tifffile.TiffFile("out.tif") as new:
        for before, after in zip(old.pages, new.pages, strict=True):
            assert_array_equal(after.asarray(), before.asarray())
            assert after.resolution == before.resolution


def test_a_thumbnail_that_comes_first_is_no_image():
    with tifffile.TiffWriter("in.tif") as file:
        file.write(NOISY[::4, ::4], metadata=None, subfiletype=1)
        file.write(NOISY, metadata=None)
    mrfkit("restore", "in.tif", "out.png")
    assert rmse(np.asarray(Image.open("out.png")), CLEAN) < 8
