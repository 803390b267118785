"""PNG. Pillow has no 16-bit colour and no 2-bit or 4-bit grey, so others code the pixels."""

import io
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import png
from PIL import Image

from mrfkit.files import photo
from mrfkit.files.lazy import Request, whole
from mrfkit.files.picture import Picture

Chunk = tuple[bytes, bytes]

_RENEWED = (
    b"IHDR",
    b"PLTE",
    b"IDAT",
    b"IEND",
    b"tRNS",
    b"hIST",
    b"pHYs",
    b"iCCP",
    b"eXIf",
    b"iDOT",
)
# These say what the values mean. The last three also depend on how they are coded.
_MEANING = (
    b"gAMA",
    b"cHRM",
    b"sRGB",
    b"cICP",
    b"mDCV",
    b"cLLI",
    b"sPLT",
    b"sBIT",
    b"bKGD",
    b"pCAL",
)
_XMP = b"XML:com.adobe.xmp\0"


@dataclass(frozen=True)
class _Native:
    #: The depth and the colour type.
    coding: bytes
    chunks: list[Chunk]


read = photo.read


def decoded(path: Path, file: Any, request: Request) -> Picture:
    if getattr(file, "n_frames", 1) > 1:
        raise ValueError("it is animated; save the frames as a TIFF stack.")
    content = path.read_bytes()
    (_, header), *chunks = png.Reader(bytes=content).chunks()
    if file.mode != "P":
        picture = photo.described(path, file, imagecodecs.png_decode(content))
        # A transparent grey is a no-data value. A colour is one if a gap needs all its bands.
        key = set(np.frombuffer(dict(chunks).get(b"tRNS", b""), ">u2").tolist())
        if len(key) == 1 and (header[8] == 8 or (header[8] == 16 and picture.size("c") == 1)):
            picture = replace(picture, alpha=None, nodata=tuple(key))
        elif header[8] < 8 and picture.alpha is None:
            picture = replace(picture, bits=header[8])
    else:
        picture = photo.described(path, file, np.asarray(file))
        file.apply_transparency()
        palette = np.reshape(np.uint8(file.getpalette("RGBA")), (-1, 4))
        clear = tuple(np.flatnonzero(palette[:, 3] == 0).tolist())
        picture = replace(picture, nodata=clear) if request.is_mask else picture.coloured(palette)
    others = [c for c in chunks if c[0] not in _RENEWED and not c[1].startswith(_XMP)]
    # A chunk whose name ends in a capital must not outlive the pixels, unless it is understood.
    kept = [
        c for c in others if c[0][3:].islower() or c[0] in (*_MEANING, b"tIME", b"sCAL", b"sTER")
    ]
    unread = tuple(f"its chunk {c[0].decode()}" for c in others if c not in kept)
    return replace(picture, format="PNG", native=_Native(header[8:10], kept), unread=unread)


def check(picture: Picture) -> None:
    if picture.n_classes > 256:
        raise ValueError("PNG cannot hold these labels exactly; use .tif.")
    dtypes = [picture.values.dtype] if picture.n_classes else [np.bool_, np.uint8, np.uint16]
    photo.check_fits("PNG", picture, dtypes, 2**31 - 1)


def write(path: Path, pictures: Sequence[Picture]) -> None:
    picture = photo.plane(*pictures)
    picture = _as_greys(picture) if picture.n_classes else picture
    header, *pixels = png.Reader(bytes=_encoded(picture.with_alpha_joined())).chunks()
    chunks = _metadata(picture, depth=header[1][8])
    if isinstance(native := picture.native, _Native):
        is_recoded = native.coding != header[1][8:10]
        stale = _MEANING if picture.n_classes else _MEANING[-3:] if is_recoded else ()
        chunks += [chunk for chunk in native.chunks if chunk[0] not in stale]
    with path.open("wb") as file:
        png.write_chunks(file, [header, *chunks, *pixels])


def _metadata(picture: Picture, depth: int) -> list[Chunk]:
    chunks = []
    if picture.icc_profile:
        chunks.append((b"iCCP", b"ICC Profile\0\0" + zlib.compress(picture.icc_profile)))
    if picture.exif:
        chunks.append((b"eXIf", picture.exif))
    if picture.xmp:
        chunks.append((b"iTXt", _XMP + bytes(4) + picture.xmp))
    per_metre = [round(1 / (picture.geometry.step(axis, "m") or np.inf)) for axis in "xy"]
    if min(per_metre) > 0 and max(per_metre) < 2**31 and not picture.geometry.place:
        chunks.append((b"pHYs", struct.pack(">IIB", *per_metre, 1)))
    elif picture.spacing != (1, 1):  # Only the shape of a pixel is known.
        chunks.append(
            (b"pHYs", struct.pack(">IIB", *(round(1000 * n) for n in picture.spacing), 0))
        )
    if picture.mark is not None and picture.alpha is None:
        key = int(picture.mark) >> max(8 - depth, 0)
        chunks.append((b"tRNS", key.to_bytes(2) * picture.size("c")))
    return chunks


def _as_greys(picture: Picture) -> Picture:
    """Spread labels from black to white, and make no data transparent."""
    labels = whole(picture.values)
    alpha = (labels >= 0) * np.uint8(255) if labels.min() < 0 else None
    return replace(picture, values=picture.greys[labels], alpha=alpha, nodata=())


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
