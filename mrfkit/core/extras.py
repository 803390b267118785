"""Libraries that are installed only on request."""

from importlib.util import find_spec

_LIBRARIES = {
    "cluster": "distributed",
    "geotiff": "rasterio",
    "netcdf": "netCDF4",
    "nifti": "nibabel",
    "plot": "matplotlib",
    "projections": "pyproj",
    "zarr": "zarr",
}


def has(extra: str) -> bool:
    return find_spec(_LIBRARIES[extra]) is not None


def require(extra: str, purpose: str) -> None:
    """Refuse to go on without an extra's library, and say how to install it."""
    if not has(extra):
        library = _LIBRARIES[extra]
        raise ModuleNotFoundError(
            f"{purpose} needs {library}. Install it with `pip install {library}`, or from mrfkit's "
            f'folder with `pip install ".[{extra}]"`.',
            name=library,
        )
