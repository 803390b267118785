import imagecodecs
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from mrfkit import files
from mrfkit.cli import main
from tests.helpers import blobs, error, noisy, rmse

TRUTH = blobs()[:, :56]
CLEAN = 80 + 100 * TRUTH
NOISY = noisy(CLEAN, 20).clip(0, 255).astype(np.uint8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def mrfkit(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize("suffix", [".png", ".JPG", ".tif"])
def test_restore_and_segment(suffix):
    Image.fromarray(NOISY).save(f"é in{suffix}", **({"quality": 98} if suffix == ".JPG" else {}))
    assert "scale=19." in mrfkit("restore", f"é in{suffix}", f"out{suffix}")
    assert rmse(np.asarray(Image.open(f"out{suffix}")), CLEAN) < 11
    assert "levels: [" in mrfkit("segment", f"é in{suffix}", "labels.png")
    assert error(np.asarray(Image.open("labels.png")), 255 * TRUTH) < 0.005


def test_a_stack_keeps_its_shape_and_type():
    tifffile.imwrite("in.tif", np.stack([NOISY] * 5).astype(np.uint16) * 200)
    mrfkit("restore", "in.tif", "out.tif")
    result = tifffile.imread("out.tif")
    assert result.dtype == np.uint16 and rmse(result / 200, CLEAN) < 11
    mrfkit("segment", "in.tif", "labels.tif", "--axes", "zyx", "--beta", "0.3")
    assert error(tifffile.imread("labels.tif"), TRUTH) < 0.01


@pytest.mark.parametrize("target", ["out.png", "out.tif"])
def test_sixteen_bit_colour_and_alpha_survive(folder, target):
    alpha = np.full(TRUTH.shape, 65535)
    alpha[:5] = 0
    rgba = np.dstack([noisy(200 * CLEAN, 4000, seed) for seed in range(3)] + [alpha]).astype(
        np.uint16
    )
    (folder / "in.png").write_bytes(imagecodecs.png_encode(rgba))
    mrfkit("restore", "in.png", target)
    result = files.read(folder / target)
    assert_array_equal(result.alpha, alpha)
    assert_array_equal(result.values[:5], rgba[:5, :, :3])
    assert rmse(result.values[5:] / 200, CLEAN[5:, :, None]) < 11


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(folder, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(NOISY).save("in.jpg", exif=exif)
    assert_array_equal(
        files.read(folder / "in.jpg").values, ImageOps.exif_transpose(Image.open("in.jpg"))
    )


@pytest.mark.parametrize("name", ["in.png", "in.tif"])
def test_palettes_are_resolved(folder, name):
    picture = Image.fromarray(np.dstack([NOISY, 255 - NOISY, NOISY // 2])).quantize(16)
    picture.save(name)
    assert_array_equal(files.read(folder / name).values, picture.convert("RGB"))


def test_refusals_name_the_cause_and_write_nothing(folder):
    Image.fromarray(NOISY).save("in.png")
    tifffile.imwrite("float.tif", NOISY / 255)
    (folder / "cut.png").write_bytes((folder / "in.png").read_bytes()[:900])
    (folder / "text.tif").write_text("not an image")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for arguments, cause in [
        ("restore cut.png out.png", "Cannot read cut.png"),
        ("restore text.tif out.png", "Cannot read text.tif"),
        ("restore in.png in.png", "--overwrite"),
        ("restore in.png out.bmp", "must end in"),
        ("restore in.png nowhere/out.png", "does not exist"),
        ("restore float.tif out.png", "float64"),
        ("restore in.png out.png --sigma -1", "scale must be"),
        ("segment in.png out.jpg", "cannot hold these labels"),
    ]:
        assert cause in mrfkit(*arguments.split(), status=1)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_demo_reports_and_never_overwrites():
    assert "PSNR" in mrfkit("demo")
    assert "mrfkit-demo-2.png" in mrfkit("demo")
    assert Image.open("mrfkit-demo.png").size == (640, 640)


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "1"])
def test_other_colour_models_are_read_as_they_show(folder, mode):
    Image.fromarray(np.dstack([NOISY, 255 - NOISY, NOISY // 2])).convert(mode).save(
        "in.tif", dpi=(300, 300)
    )
    picture = files.read(folder / "in.tif")
    assert_array_equal(picture.values, Image.open("in.tif").convert("L" if mode == "1" else "RGB"))
    files.write(folder / "out.tif", picture)
    assert Image.open("out.tif").info["dpi"] == (300, 300)
