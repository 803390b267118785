"""JPEG, through Pillow."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mrfkit.files import photo
from mrfkit.files.lazy import Request, whole
from mrfkit.files.picture import Picture

_QUALITY = 95
# Pillow writes these anew, or they describe the old file's coding and its further pictures.
_RENEWED = re.compile(rb"JF(IF|XX)\0|Exif\0|http://ns.adobe.com/xap/|ICC_PROFILE|Adobe|MPF\0")
# A segment counts its length in 16 bits, and starts with a name.
_ROOM = 65500


@dataclass(frozen=True)
class _Native:
    #: Comments, and the segments of other programs.
    segments: bytes
    #: The steps of quantisation, for brightness and for colour.
    tables: list[list[int]]
    is_progressive: bool


read = photo.read


def decoded(path: Path, file: Any, request: Request) -> Picture:
    segments = b""
    for name, data in file.applist:
        if name == "COM" or not _RENEWED.match(data):
            marker = 0xFFFE if name == "COM" else 0xFFE0 + int(name.removeprefix("APP"))
            segments += marker.to_bytes(2) + (len(data) + 2).to_bytes(2) + data
    native = _Native(segments, list(file.quantization.values()), "progressive" in file.info)
    is_print = file.mode == "CMYK"
    has_more = "mp" in file.info or not path.read_bytes().rstrip(b"\0").endswith(b"\xff\xd9")
    lost = ("its CMYK inks",) * is_print + ("the pictures or data after the first",) * has_more
    picture = photo.described(path, file, np.asarray(file.convert("RGB") if is_print else file))
    return replace(picture, format="JPEG", native=native, unread=lost)


def check(picture: Picture) -> None:
    if picture.n_classes:
        raise ValueError("JPEG cannot hold these labels exactly; use .png or .tif.")
    photo.check_fits("JPEG", picture, [np.uint8], 65500)
    if picture.format != "JPEG" and max(len(picture.exif), len(picture.xmp)) > _ROOM:
        raise ValueError("JPEG cannot hold so much EXIF or XMP; use .png or .tif.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    """Write at quality 95, or finer where the input was. Colour is never subsampled."""
    picture = photo.plane(*pictures)
    native = picture.native if isinstance(picture.native, _Native) else _Native(b"", [], False)
    usual = Image.open(io.BytesIO(_encoded(Image.new("RGB", (1, 1)), quality=_QUALITY)))
    tables = np.array(list(usual.quantization.values()))  # type: ignore[attr-defined]
    for i, table in enumerate(native.tables):
        np.minimum(tables[min(i, 1)], table, out=tables[min(i, 1)])
    dpi = [1 / (picture.geometry.step(axis, "inch") or np.inf) for axis in "xy"]
    content = _encoded(
        Image.fromarray(whole(picture.values)),
        qtables=tables.tolist(),
        subsampling=0,
        progressive=native.is_progressive,
        dpi=dpi if min(dpi) >= 1 and max(dpi) < 2**16 else (0, 0),
        icc_profile=picture.icc_profile,
        exif=picture.exif and b"Exif\0\0" + picture.exif,
        xmp=picture.xmp,
    )
    end = 2
    while 0xE0 <= content[end + 1] <= 0xEF:  # JFIF and EXIF have to come first.
        end += 2 + int.from_bytes(content[end + 2 : end + 4])
    path.write_bytes(content[:end] + native.segments + content[end:])


def _encoded(image: Image.Image, **options: Any) -> bytes:
    image.save(content := io.BytesIO(), "JPEG", **options)
    return content.getvalue()
