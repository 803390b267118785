"""Files that cannot be read, and the names given to the cause."""

import nibabel
import numpy as np
import pytest
import tifffile
import xarray as xr
from PIL import Image

from tests.files.samples import NOISY, STACK, add, geotiff, netcdf, store
from tests.helpers import mrfkit

pytestmark = pytest.mark.usefixtures("chunking")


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
    "cdf5.nc": lambda name: (
        add(netcdf(name, version="NETCDF3_64BIT_DATA"), "t", NOISY).group().close()
    ),
    "a.npy": lambda name: np.save(name, NOISY),
}


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_and_oversized_files_are_refused(folder, name):
    WRITERS[name](name)
    assert "over the limit of 99" in mrfkit(
        "restore", name, f"out-{name}", "--max-size", "99", status=1
    )
    content = (folder / name).read_bytes()
    for share in (0, 0.01, 0.3, 0.6, 0.9, *[0.98] * name.endswith((".nc", ".ome.tif"))):
        (folder / f"{share}-{name}").write_bytes(content[: int(share * len(content))])
        assert "Cannot read" in mrfkit("restore", f"{share}-{name}", f"out-{name}", status=1)
    assert not list(folder.glob("out*")) and not list(folder.glob(".*"))


def test_what_is_not_supported_is_named_and_not_called_damaged(folder):
    Image.fromarray(NOISY).save("a.bmp")
    Image.fromarray(NOISY).save(
        "moving.png", save_all=True, append_images=[Image.fromarray(STACK[1])]
    )
    (folder / "slices").mkdir()
    np.save("complex.npy", NOISY * 1j)
    geotiff("complex.tif", np.complex64([NOISY])).close()
    with netcdf("flags.nc") as file:
        add(file, "quality", NOISY, flag_masks=np.uint8([1, 2]))
    store("odd.zarr").attrs["multiscales"] = [{"datasets": [{}]}]
    for name, cause in {
        "a.bmp": "does not read .bmp files",
        "moving.png": "animated",
        "slices": "a folder without a Zarr group",
        "complex.npy": "complex128",
        "complex.tif": "complex",
        "flags.nc": "pass --variable",
        "odd.zarr": "not one that mrfkit knows",
    }.items():
        told = mrfkit("restore", name, "out.tif", status=1)
        assert cause in told and "damaged" not in told
