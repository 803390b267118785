"""What PNG and JPEG share: one plane of grey or colour, described through Pillow."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from PIL import Image

from mrfkit.core.component import Array
from mrfkit.files import ifd, sidecars
from mrfkit.files.geometry import Geometry
from mrfkit.files.lazy import Request, held
from mrfkit.files.picture import Picture

_MODULES = {"PNG": "png", "JPEG": "jpeg", "MPO": "jpeg"}


@contextmanager
def opened(path: Path, request: Request) -> Iterator[Any]:
    Image.MAX_IMAGE_PIXELS = None  # Our own limit applies instead.
    with Image.open(path) as file:
        request.check_size(file.size[::-1])
        yield file


def read(path: Path, request: Request) -> list[Picture]:
    """Read either format under either suffix, since downloads are often misnamed."""
    with opened(path, request) as file:
        if file.format not in _MODULES:
            raise ValueError(f"it is a {file.format} file with the wrong suffix.")
        return [import_module(f"mrfkit.files.{_MODULES[file.format]}").decoded(path, file, request)]


def described(path: Path, file: Any, values: Array) -> Picture:
    """Make an upright picture of decoded values, with what the file says of them."""
    exif, info = file.getexif(), file.info
    dots, unit = (info["dpi"], "inch") if "dpi" in info else (info.get("aspect", ()), "")
    steps = {axis: (1 / float(n), unit) for axis, n in zip("xy", dots, strict=False) if n > 0}
    picture = Picture(
        values,
        "yxc"[: values.ndim],
        geometry=Geometry(steps),
        icc_profile=None if file.mode == "CMYK" else info.get("icc_profile"),
        exif=(info.get("exif") or (exif.tobytes() if exif else b"")).removeprefix(b"Exif\0\0"),
        xmp=info.get("xmp", b""),
    )
    # Side files speak of the pixels as they are stored.
    picture = upright(picture, 1 if sidecars.beside(path) else exif.get(ifd.ORIENTATION, 1))
    picture = replace(picture, values=held(path, picture.values))
    return picture.with_alpha_apart() if picture.size("c") in (2, 4) else picture


def upright(picture: Picture, orientation: int) -> Picture:
    """Undo an orientation, and take it out of the metadata."""
    if orientation not in range(2, 9):
        return picture
    xmp = re.sub(rb"""(tiff:Orientation(=["']|>))\d""", rb"\g<1>1", picture.xmp)
    exif = picture.exif and ifd.upright(picture.exif)
    return replace(picture.upright(orientation), exif=exif, xmp=xmp)


def check_fits(kind: str, picture: Picture, dtypes: list[DTypeLike], side: int) -> None:
    values, planes = picture.values, np.prod([picture.size(axis) for axis in "ntz"])
    if planes > 1 or picture.size("c") not in (1, 3) or max(values.shape) > side:
        raise ValueError(f"{kind} cannot hold axes {picture.axes} {values.shape}; use .tif.")
    if values.dtype not in dtypes:
        raise ValueError(f"{kind} cannot hold values of type {values.dtype}; use .tif.")


def plane(picture: Picture) -> Picture:
    return picture.arranged("yxc" if picture.size("c") > 1 else "yx")
