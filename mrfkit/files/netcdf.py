"""NetCDF, through xarray and netCDF4."""

import gc
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from scipy.io import netcdf_file

from mrfkit.files import cf
from mrfkit.files.picture import Picture


def read(path: Path, limit: int) -> list[Picture]:
    with netCDF4.Dataset(path.absolute()) as file:
        version = file.data_model.replace("_OFFSET", "")
    if version in ("NETCDF3_CLASSIC", "NETCDF3_64BIT") and _is_truncated(path):
        raise ValueError("it is truncated.")
    return cf.read(path, xr.open_groups(path, engine="netcdf4", **cf.RAW), limit, version)


def _is_truncated(path: Path) -> bool:
    """netCDF4 reads zeros past the end of a classic file, where SciPy refuses."""
    with warnings.catch_warnings(action="ignore"):
        with suppress(ValueError, IndexError, TypeError):
            netcdf_file(path, mmap=True).close()
            return False
        gc.collect()  # What SciPy half opened complains when it is collected.
    return True


def check(picture: Picture) -> None:
    if picture.values.dtype in (np.float16, np.longdouble):
        raise ValueError(f"NetCDF cannot hold values of type {picture.values.dtype}; use .npy.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    version: Any = pictures[0].native.version if pictures[0].format == "NetCDF" else "NETCDF4"
    for group, dataset in cf.datasets(pictures, "NetCDF").items():
        is_root = group == "/"
        dataset.to_netcdf(
            path, "w" if is_root else "a", version, None if is_root else group, "netcdf4"
        )
