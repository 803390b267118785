"""PNG. Pillow has no 16-bit colour and no 2-bit or 4-bit grey, so others code the pixels."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import png
from PIL import Image

from mrfkit.files import photo
from mrfkit.files.lazy import whole
from mrfkit.files.picture import Picture

_FROM_PILLOW = (b"pHYs", b"iCCP", b"eXIf")


read = photo.read


def check(picture: Picture) -> None:
    if picture.n_classes > 256:
        raise ValueError("PNG cannot hold these labels exactly; use .tif.")
    dtypes = [picture.values.dtype] if picture.n_classes else [np.bool_, np.uint8, np.uint16]
    photo.check_fits("PNG", picture, dtypes, 2**31 - 1)


def write(path: Path, pictures: Sequence[Picture]) -> None:
    picture, carrier = photo.plane(*pictures), io.BytesIO()
    Image.new("L", (1, 1)).save(carrier, "PNG", **photo.options(picture))
    metadata = photo.chunks(carrier.getvalue(), _FROM_PILLOW)
    if picture.n_classes:
        picture = _as_greys(picture)
    elif isinstance(picture.native, photo.Photo):
        metadata += picture.native.chunks
    header, *rest = png.Reader(bytes=_encoded(picture.with_alpha_joined())).chunks()
    with path.open("wb") as file:
        png.write_chunks(file, [header, *metadata, *rest])


def _as_greys(picture: Picture) -> Picture:
    """Spread labels from black to white, and make no data transparent."""
    labels = whole(picture.values)
    greys = np.linspace(0, 255, picture.n_classes).round().astype(np.uint8)
    alpha = (labels >= 0) * np.uint8(255) if labels.min() < 0 else None
    return replace(picture, values=greys[labels], alpha=alpha)


def _encoded(picture: Picture) -> bytes:
    if picture.values.dtype == bool:
        picture = replace(picture, values=picture.values * np.uint8(255), bits=1)
    if picture.bits not in (1, 2, 4) or picture.axes != "yx":
        return bytes(imagecodecs.png_encode(np.ascontiguousarray(whole(picture.values))))
    rows, content = np.ascontiguousarray(whole(picture.quantised())), io.BytesIO()
    if picture.bits == 1:
        Image.fromarray(rows.view(bool)).save(content, "PNG")
    else:
        png.from_array(rows, f"L;{picture.bits}").write(content)
    return content.getvalue()
