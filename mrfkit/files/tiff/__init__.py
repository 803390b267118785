"""TIFF, through tifffile: plain, multi-page, BigTIFF, ImageJ and OME."""

from mrfkit.files.tiff.opening import is_georeferenced, parts
from mrfkit.files.tiff.reading import read
from mrfkit.files.tiff.writing import check, write

__all__ = ["check", "is_georeferenced", "parts", "read", "write"]
