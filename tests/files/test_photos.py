"""PNG and JPEG, checked with Pillow and pypng."""

import itertools

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps, JpegImagePlugin, PngImagePlugin

from mrfkit import files
from tests.files.samples import (
    CLEAN,
    HOLE,
    NOISY,
    STACK,
    TRUTH,
    both,
    geotiff,
    packed_tiff,
)
from tests.helpers import error, mrfkit, rmse

pytestmark = pytest.mark.usefixtures("chunking")


@pytest.mark.parametrize("suffix", [".png", ".JPG", ".tif"])
def test_photographs(suffix):
    Image.fromarray(NOISY).save(
        f"é in{suffix}", dpi=(300, 300), **({"quality": 98} if suffix == ".JPG" else {})
    )
    told = mrfkit("restore", f"é in{suffix}", f"out{suffix}")
    assert float(told.split("scale=")[1].split(")")[0]) == pytest.approx(20, rel=0.05)
    assert rmse(np.asarray(Image.open(f"out{suffix}")), CLEAN) < 8
    assert "levels: [" in mrfkit("segment", f"é in{suffix}", "labels.png")
    assert error(np.asarray(Image.open("labels.png")), 255 * TRUTH) < 0.005
    for name in (f"out{suffix}", "labels.png"):
        assert_allclose(np.float64(Image.open(name).info["dpi"]), 300, atol=0.01)


@pytest.mark.parametrize("target", ["out.png", "out.tif"])
def test_sixteen_bit_colour_and_alpha(folder, target):
    alpha = np.where(HOLE, 0, 40000)
    rgba = np.dstack([*(200 * STACK[:3].astype(int)), alpha]).astype(np.uint16)
    (folder / "in.png").write_bytes(imagecodecs.png_encode(rgba))
    mrfkit("restore", "in.png", target)
    result = (imagecodecs.png_decode if target == "out.png" else imagecodecs.tiff_decode)(
        (folder / target).read_bytes()
    )
    assert_array_equal(result[..., 3], alpha)
    assert_array_equal(result[HOLE], rgba[HOLE])
    assert rmse(result[~HOLE, :3] / 200, CLEAN[~HOLE, None]) < 8


@pytest.mark.parametrize("name", ["in.jpg", "in.png", "in.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(folder, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(NOISY).convert("RGB").save(name, exif=exif)
    shown = ImageOps.exif_transpose(Image.open(name))
    (picture,) = files.read(folder / name)
    assert_array_equal(picture.values, shown)
    files.write(folder / f"out-{name}", [picture])
    assert ImageOps.exif_transpose(Image.open(f"out-{name}")).size == shown.size


@pytest.mark.parametrize(
    ("name", "mode"), [("in.png", "P"), ("in.tif", "P"), ("in.tif", "CMYK"), ("in.tif", "YCbCr")]
)
def test_other_colour_models_are_read_as_they_show(folder, name, mode):
    (picture := Image.fromarray(np.dstack(STACK[:3])).convert(mode)).save(name)
    # libtiff rounds YCbCr in its own way.
    assert_allclose(
        files.read(folder / name)[0].values / 1, picture.convert("RGB"), atol=mode == "YCbCr"
    )


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_shallow_greys_keep_their_depth(bits):
    values = (TRUTH * (2**bits - 1)).astype(np.uint8)
    png.from_array(values, f"L;{bits}").save("in.png")
    packed_tiff("in.tif", values, bits, photometric="miniswhite")
    both("in.tif", ".tif")
    mrfkit("restore", "in.png", "out.png")
    *_, rows, info = png.Reader("out.png").read()
    assert info["bitdepth"] == bits and np.array_equal(list(rows), values)
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].bitspersample, file.pages[0].photometric) == (bits, 0)
        assert_array_equal(file.asarray(), values)
    assert_array_equal(tifffile.imread("labels.tif"), 1 - TRUTH)


def test_png_text_survives():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("Title", "Zoë")
    Image.fromarray(NOISY).save("in.png", pnginfo=text)
    mrfkit("restore", "in.png", "out.png")
    assert Image.open("out.png").text == {"Title": "Zoë"}


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif[271], exif[274] = "Maker", orientation
    exif[0x8825] = {1: "N", 2: (1.0, 2.0, 3.0)}
    exif[0x8769] = {36867: "2020:01:01 00:00:00", 37500: b"a maker's note"}
    return exif


XMP = '<x:xmpmeta><d tiff:Orientation="%d" yaw="-12.5" by="Zoë"/></x:xmpmeta>'


@pytest.mark.parametrize("orientation", [1, 6])
def test_what_a_camera_recorded_crosses_between_formats(orientation):
    xmp = (XMP % orientation).encode()
    Image.fromarray(np.dstack(STACK[:3])).save("0.jpg", exif=camera_exif(orientation), xmp=xmp)
    names = ["0.jpg", "1.jpg", "2.png", "3.png", "4.tif", "5.tif", "6.jpg"]
    for source, target in itertools.pairwise(names):
        mrfkit("restore", source, target, "--sigma", "1")
    mrfkit("segment", "0.jpg", "labels.png")
    for name in (*names[1:], "labels.png"):
        with Image.open(name) as file:
            exif = file.getexif()
            assert (exif[271], exif.get(274, 1), exif.get_ifd(0x8825)[2]) == ("Maker", 1, (1, 2, 3))
            assert exif.get_ifd(0x8769)[37500] == b"a maker's note"
            assert file.info["xmp"] == (XMP % 1).encode()
            assert file.size == ((56, 64) if orientation == 1 else (64, 56))


def test_a_jpeg_is_no_worse_than_it_was(folder):
    stripes = np.zeros((64, 56, 3), np.uint8)
    stripes[:, ::2, 0] = stripes[:, 1::2, 2] = 200
    iptc = b"\xff\xed\x00\x12Photoshop 3.0\0ab"
    Image.fromarray(stripes).save(
        "in.jpg", quality=99, subsampling=0, comment=b"hello", extra=iptc, progressive=True
    )
    mrfkit("restore", "in.jpg", "out.jpg", "--sigma", "0.1")
    before, after = Image.open("in.jpg"), Image.open("out.jpg")
    assert JpegImagePlugin.get_sampling(after) == 0 and after.quantization == before.quantization
    assert after.info["comment"] == b"hello" and after.info["progressive"]
    assert iptc in (folder / "out.jpg").read_bytes() and rmse(np.float64(after), stripes) < 2


def test_png_chunks_follow_the_rules_of_png(folder):
    header, *rest = png.Reader(bytes=bytes(imagecodecs.png_encode(NOISY * np.uint16(256)))).chunks()
    extra = [(b"cICP", bytes([9, 16, 0, 1])), (b"sBIT", b"\x0c"), (b"myOk", b"safe to copy")]
    for name, more in (("in.png", []), ("odd.png", [(b"myNO", b"depends on the pixels")])):
        with (folder / name).open("wb") as file:
            png.write_chunks(file, [header, *extra, *more, *rest])
    both("in.png", ".png")
    assert set(extra) <= set(png.Reader("out.png").chunks())
    assert set(extra) & set(png.Reader("labels.png").chunks()) == set(extra[2:])
    assert "lose its chunk myNO" in mrfkit("restore", "odd.png", "odd.png", "--overwrite", status=1)


@pytest.mark.parametrize("count", [1, 3])
def test_a_png_declares_no_data(count):
    geotiff("in.tif", np.where(HOLE, 255, STACK[:count]), nodata=255).close()
    mrfkit("restore", "in.tif", "out.png")
    assert_array_equal(np.asarray(Image.open("out.png").convert("RGBA"))[..., 3] == 0, HOLE)


def test_a_palette_with_transparency(folder):
    picture = Image.fromarray(np.dstack(STACK[:3])).quantize(16)
    picture.save("in.png", transparency=bytes(range(0, 256, 16)))
    (found,) = files.read(folder / "in.png")
    assert_array_equal(found.with_alpha_joined().values, Image.open("in.png").convert("RGBA"))
