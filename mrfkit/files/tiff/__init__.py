"""TIFF, through tifffile: plain, multi-page, BigTIFF, ImageJ and OME."""

from mrfkit.files.tiff.reading import is_georeferenced, read
from mrfkit.files.tiff.writing import check, write

__all__ = ["check", "is_georeferenced", "read", "write"]
