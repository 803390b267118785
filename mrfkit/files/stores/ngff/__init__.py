"""OME-Zarr, of any version: an image, a series from bioformats2raw, or a plate."""

from mrfkit.files.stores.ngff.multiscales import is_image
from mrfkit.files.stores.ngff.reading import read
from mrfkit.files.stores.ngff.writing import check, write
from mrfkit.files.stores.writing import left_out

__all__ = ["check", "is_image", "left_out", "read", "write"]
