"""Each format, written and checked with its own library, through the command line."""

import imagecodecs
import netCDF4
import nibabel
import numpy as np
import png
import pytest
import rasterio
import tifffile
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps, PngImagePlugin

from mrfkit import files
from tests.helpers import blobs, error, mrfkit, noisy, rmse

pytestmark = pytest.mark.usefixtures("folder", "chunking")

TRUTH = blobs()[:, :56]
CLEAN = 80 + 100 * TRUTH
NOISY = noisy(CLEAN, 20).clip(1, 254).astype(np.uint8)
STACK = noisy(np.stack([CLEAN] * 4), 20).clip(1, 254).astype(np.uint8)
HOLE = np.zeros(TRUTH.shape, bool)
HOLE[5:15, 40:] = True
GRID = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}


@pytest.fixture(params=["in memory", "lazy"])
def chunking(request, monkeypatch):
    if request.param == "lazy":
        monkeypatch.setattr("mrfkit.files.tiff.writing.CHUNK", 2**7)
        for module in ("files.lazy", "files.cf", "files.tiff.reading"):
            monkeypatch.setattr(f"mrfkit.{module}.CHUNK", 2**11)


def both(source, suffix, *options):
    mrfkit("restore", source, f"out{suffix}", *options)
    mrfkit("segment", source, f"labels{suffix}", *options)


def geotiff(name, values, **profile):
    count, height, width = values.shape
    shape = {"count": count, "height": height, "width": width, "dtype": values.dtype}
    file = rasterio.open(name, "w", driver="GTiff", **shape, **GRID, **profile)
    file.write(values)
    return file


@pytest.mark.parametrize("suffix", [".png", ".JPG", ".tif"])
def test_photographs(suffix):
    Image.fromarray(NOISY).save(
        f"é in{suffix}", dpi=(300, 300), **({"quality": 98} if suffix == ".JPG" else {})
    )
    assert "scale=19." in mrfkit("restore", f"é in{suffix}", f"out{suffix}")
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
    Image.fromarray(np.dstack(STACK[:3])).convert(mode).save(name)
    assert_array_equal(files.read(folder / name)[0].values, Image.open(name).convert("RGB"))


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_shallow_greys_keep_their_depth(bits):
    values = (TRUTH * (2**bits - 1)).astype(np.uint8)
    png.from_array(values, f"L;{bits}").save("in.png")
    stored = values.astype(bool) if bits == 1 else values
    tifffile.imwrite("in.tif", stored, bitspersample=bits, photometric="miniswhite")
    both("in.tif", ".tif")
    mrfkit("restore", "in.png", "out.png")
    *_, rows, info = png.Reader("out.png").read()
    assert info["bitdepth"] == bits and np.array_equal(list(rows), values)
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].bitspersample, file.pages[0].photometric) == (bits, 0)
        assert_array_equal(file.asarray(), stored)
    assert_array_equal(tifffile.imread("labels.tif"), 1 - TRUTH)


def test_png_text_survives():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("Title", "Zoë")
    Image.fromarray(NOISY).save("in.png", pnginfo=text)
    mrfkit("restore", "in.png", "out.png")
    assert Image.open("out.png").text == {"Title": "Zoë"}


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


def test_ome_metadata(folder):
    sizes = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.1, "PhysicalSizeZ": 300.0}
    metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "µ<é"]}, "PhysicalSizeZUnit": "nm"}
    values = noisy(np.broadcast_to(CLEAN, (2, *STACK.shape)), 20).astype(np.float32)
    tifffile.imwrite("in.ome.tif", values, photometric="minisblack", metadata=metadata | sizes)
    assert files.read(folder / "in.ome.tif")[0].spacing == (3, 1, 1)
    both("in.ome.tif", ".ome.tif")
    for name, axes, truth in (("out", "CZYX", CLEAN), ("labels", "ZYX", TRUTH)):
        with tifffile.TiffFile(f"{name}.ome.tif") as file:
            pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
            assert file.series[0].axes == axes and sizes.items() <= pixels.items()
            assert rmse(file.asarray(), truth) < 0.06 * np.ptp(truth)
            assert name == "labels" or [c["Name"] for c in pixels["Channel"]] == ["DAPI", "µ<é"]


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
    with geotiff("in.tif", np.where(HOLE, 0, NOISY)[None], nodata=0) as file:
        file.write_colormap(1, {i: (i, i, 255 - i, 255) for i in range(256)})
    with geotiff("masked.tif", STACK[:3]) as file:
        file.write_mask(~HOLE)
    for name in ("in.tif", "masked.tif"):
        mrfkit("restore", name, "out.tif", "--overwrite")
        with rasterio.open("out.tif") as out:
            assert_array_equal(out.dataset_mask() == 0, HOLE)
            assert out.count == 3 and rmse(out.read(1, masked=True), CLEAN) < 8


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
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


@pytest.mark.parametrize("version", ["NETCDF4", "NETCDF3_CLASSIC", 2, 3])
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


def test_bare_and_ome_zarr():
    zarr.create_array("bare.zarr", data=NOISY, chunks=(20, 20), attributes={"site": "A"})
    both("bare.zarr", ".zarr")
    assert zarr.open("out.zarr").attrs["site"] == "A" and rmse(zarr.open("out.zarr")[:], CLEAN) < 8
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    scale = [{"type": "scale", "scale": [2, 1, 1]}]
    levels = [{"path": name, "coordinateTransformations": scale} for name in "01"]
    multiscales = [{"version": "0.4", "axes": axes, "datasets": levels}]
    group = zarr.create_group("ome.zarr", zarr_format=2, attributes={"multiscales": multiscales})
    group.create_array("0", data=STACK)
    mrfkit("segment", "ome.zarr", "labels.zarr", "--overwrite")
    labels = zarr.open_group("labels.zarr")
    assert labels.attrs["multiscales"] == [multiscales[0] | {"datasets": levels[:1]}]
    assert error(labels["0"][:], TRUTH) < 0.005


def test_npy():
    np.save("in.npy", np.asfortranarray(np.where(HOLE, np.nan, STACK).astype(">f4")))
    assert "--axes" in mrfkit("restore", "in.npy", "out.npy", status=1)
    both("in.npy", ".npy", "--axes", "cyx")
    assert rmse(np.load("out.npy")[:, ~HOLE], CLEAN[~HOLE]) < 8
    assert error(np.load("labels.npy"), np.where(HOLE, -1, TRUTH)) < 0.005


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


def test_voxel_size_crosses_between_formats():
    nibabel.Nifti1Image(STACK.T, np.diag([1, 2, 3, 1])).to_filename("in.nii")
    mrfkit("restore", "in.nii", "a.tif")
    mrfkit("segment", "a.tif", "b.nii.gz")
    labels = nibabel.load("b.nii.gz")
    assert_allclose(labels.header.get_zooms(), (1, 2, 3))
    assert error(labels.get_fdata().T, TRUTH) < 0.005


WRITERS = {
    "a.png": lambda name: Image.fromarray(NOISY).save(name),
    "a.jpg": lambda name: Image.fromarray(NOISY).save(name),
    "a.tif": lambda name: tifffile.imwrite(name, STACK, photometric="minisblack"),
    "pages.tif": lambda name: tifffile.imwrite(
        name, STACK, photometric="minisblack", compression="zlib", metadata=None
    ),
    "a.ome.tif": lambda name: tifffile.imwrite(name, STACK, photometric="minisblack"),
    "geo.tif": lambda name: geotiff(name, STACK).close(),
    "a.nii": lambda name: nibabel.Nifti1Image(STACK, None).to_filename(name),
    "a.nii.gz": lambda name: nibabel.Nifti1Image(STACK, None).to_filename(name),
    "a.nc": lambda name: xr.DataArray(NOISY / 2, dims=("y", "x")).to_netcdf(name),
    "old.nc": lambda name: xr.DataArray(NOISY / 2, dims=("y", "x")).to_netcdf(name, engine="scipy"),
    "a.npy": lambda name: np.save(name, NOISY),
}


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_and_oversized_files_are_refused(folder, name):
    WRITERS[name](name)
    assert "over the limit of 99" in mrfkit(
        "restore", name, f"out-{name}", "--max-size", "99", status=1
    )
    content = (folder / name).read_bytes()
    for share in (0, 0.01, 0.3, 0.6, 0.9):
        (folder / f"{share}-{name}").write_bytes(content[: int(share * len(content))])
        assert "Cannot read" in mrfkit("restore", f"{share}-{name}", f"out-{name}", status=1)
    assert not list(folder.glob("out*")) and not list(folder.glob(".*"))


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


def test_a_georeferenced_mask_follows_the_grid():
    geotiff("mask.tif", np.uint8(~HOLE)[None]).close()
    coords = {"y": 4e6 - 30 * np.arange(63.5, 0, -1), "x": 5e5 + 30 * np.arange(0.5, 56)}
    image = xr.DataArray(NOISY[::-1], coords, attrs={"crs": GRID["crs"]})
    image.to_netcdf("in.nc")
    mrfkit("segment", "in.nc", "labels.npy", "--mask", "mask.tif")
    assert_array_equal(np.load("labels.npy")[::-1] == -1, HOLE)
    image.assign_coords(x=image.x + 90).to_netcdf("far.nc")
    assert "another grid" in mrfkit("segment", "far.nc", "a.npy", "--mask", "mask.tif", status=1)
