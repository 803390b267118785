"""NumPy's own files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from mrfkit.files.lazy import Request, load, slabs
from mrfkit.files.picture import Picture


def read(path: Path, request: Request) -> list[Picture]:
    array = npy.open_memmap(path, "r")
    request.check_size(array.shape)
    # A map that stayed open would keep in memory every page that was read.
    values = load(path, lambda w: npy.open_memmap(path, "r")[w], array.shape, array.dtype)
    return [Picture(values, "yx" if array.ndim == 2 else "?" * array.ndim)]


def check(picture: Picture) -> None:
    """Any array fits."""


def write(path: Path, pictures: Sequence[Picture]) -> None:
    (picture,) = pictures
    values = (
        picture.arranged(picture.axes.replace("c", "")) if picture.n_classes else picture
    ).values
    header = {"descr": np.dtype(values.dtype).str, "fortran_order": False, "shape": values.shape}
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, header)
        for _, slab in slabs(values):
            file.write(slab.data)
