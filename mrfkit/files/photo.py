"""What PNG and JPEG share: one plane of grey or colour, described through Pillow."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import png
from numpy.typing import DTypeLike
from PIL import ExifTags, Image

from mrfkit.component import Array
from mrfkit.files.lazy import check_size, held
from mrfkit.files.picture import Picture

_CARRIED = (b"gAMA", b"cHRM", b"sRGB", b"tEXt", b"zTXt", b"iTXt")


@dataclass(frozen=True)
class Photo:
    """What is carried from one photograph to the next."""

    exif: bytes = b""
    #: A PNG's text and colour chunks.
    chunks: tuple[tuple[bytes, bytes], ...] = ()


@contextmanager
def opened(path: Path, kinds: tuple[str, ...], limit: int) -> Iterator[Any]:
    Image.MAX_IMAGE_PIXELS = None  # Our own limit applies instead.
    with Image.open(path) as file:
        if file.format not in kinds:
            raise ValueError(f"it is a {file.format} file with the wrong suffix.")
        check_size(file.size[::-1], limit)
        yield file


def read(path: Path, limit: int) -> list[Picture]:
    """Read either format under either suffix, since downloads are often misnamed."""
    with opened(path, ("PNG", "JPEG", "MPO"), limit) as file:
        if file.format != "PNG":
            values = np.asarray(file.convert("RGB") if file.mode == "CMYK" else file)
            return [_described(path, file, values)]
        if getattr(file, "n_frames", 1) > 1:
            raise ValueError("it is animated; save the frames as a TIFF stack.")
        content = path.read_bytes()
        # Pillow would cut 16-bit colour to 8 bits.
        picture = _described(path, file, imagecodecs.png_decode(content))
    header = png.Reader(bytes=content)
    header.preamble()
    is_shallow = header.bitdepth < 8 and header.greyscale and picture.alpha is None
    native = replace(picture.native, chunks=chunks(content, _CARRIED))
    return [replace(picture, bits=header.bitdepth if is_shallow else None, native=native)]


def chunks(content: bytes, kinds: tuple[bytes, ...]) -> tuple[tuple[bytes, bytes], ...]:
    """Pick chunks from a PNG, short of XMP with an orientation that no longer applies."""
    found = png.Reader(bytes=content).chunks()
    return tuple(c for c in found if c[0] in kinds and b"tiff:Orientation" not in c[1])


def _described(path: Path, file: Any, values: Array) -> Picture:
    """Make an upright picture of decoded values, with what the file says of them."""
    exif = file.getexif()
    orientation = exif.pop(ExifTags.Base.Orientation, 1)
    dots = zip("xy", map(float, file.info.get("dpi", ())), strict=False)
    picture = Picture(
        values,
        "yxc"[: values.ndim],
        steps={axis: (1 / n, "inch") for axis, n in dots if n > 0},
        icc_profile=None if file.mode == "CMYK" else file.info.get("icc_profile"),
        native=Photo(exif.tobytes() if exif else b""),
    ).upright(orientation)
    picture = replace(picture, values=held(path, picture.values))
    return picture.with_alpha_apart() if picture.size("c") in (2, 4) else picture


def check_fits(kind: str, picture: Picture, dtypes: list[DTypeLike], side: int) -> None:
    values, planes = picture.values, np.prod([picture.size(axis) for axis in "ntz"])
    if planes > 1 or picture.size("c") not in (1, 3) or max(values.shape) > side:
        raise ValueError(f"{kind} cannot hold axes {picture.axes} {values.shape}; use .tif.")
    if values.dtype not in dtypes:
        raise ValueError(f"{kind} cannot hold values of type {values.dtype}; use .tif.")


def plane(picture: Picture) -> Picture:
    return picture.arranged("yxc" if picture.size("c") > 1 else "yx")


def options(picture: Picture) -> dict[str, Any]:
    """Give the metadata in the terms of Pillow's `save`."""
    sizes = [picture.metres(axis) for axis in "xy"]
    dpi = tuple(0.0254 / size for size in sizes if size and 1 <= 0.0254 / size < 2**16)
    is_own = isinstance(picture.native, Photo) and not picture.n_classes
    found = {
        "dpi": dpi if len(dpi) == 2 else None,
        "icc_profile": picture.icc_profile,
        "exif": picture.native.exif if is_own else None,
    }
    return {key: value for key, value in found.items() if value}
