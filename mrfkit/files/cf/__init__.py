"""Datasets under the CF conventions, as NetCDF and Zarr hold them."""

from mrfkit.files.cf.dataset import Dataset, Native, Variable
from mrfkit.files.cf.reading import picture_of, read
from mrfkit.files.cf.writing import converted, left_behind, like, replacements

__all__ = [
    "Dataset",
    "Native",
    "Variable",
    "converted",
    "left_behind",
    "like",
    "picture_of",
    "read",
    "replacements",
]
