"""NetCDF, through netCDF4. A result is a copy of its input, with the arrays replaced."""

from mrfkit.files.netcdf.reading import read
from mrfkit.files.netcdf.writing import check, left_out, write

__all__ = ["check", "left_out", "read", "write"]
