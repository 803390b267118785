"""From pictures to a TIFF of the kind that they came from."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from mrfkit.atomic import Checked
from mrfkit.component import Array
from mrfkit.containers.scene import is_lazy
from mrfkit.files import ifd, lazy
from mrfkit.files.picture import Picture
from mrfkit.files.pyramid import shrunk
from mrfkit.files.tiff import layout
from mrfkit.files.tiff.reading import NODATA_TAG, inverted

_TILE = (256, 256)
_WIDTH, _BITS, _PHOTOMETRIC = 256, 258, 262

Tags = list[list[ifd.Tag]]


def check(picture: Picture) -> None:
    if picture.values.dtype.itemsize > 8:
        raise ValueError(f"TIFF cannot hold values of type {picture.values.dtype}; use .npy.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    ifd.graft(path, *write_pages(path, [layout.laid_out(p, is_ome=False) for p in pictures]))


def write_pages(path: Path, pictures: Sequence[Picture]) -> tuple[Tags, Tags]:
    """Write pictures that are laid out. Return the tags that each page is yet to get and change."""
    kind, size = pictures[0].native.file, sum(picture.values.nbytes for picture in pictures)
    is_big = size > 2**31 or path.suffix.lower() in (".btf", ".tf8")
    extras: Tags = []
    changes: Tags = []
    with (
        Checked(path) as file,
        tifffile.TiffWriter(
            file, **kind | ({"bigtiff": True} if is_big and not kind["imagej"] else {})
        ) as writer,
    ):
        for picture in pictures:
            count, tags = _count(picture), layout.tags_of(picture)
            total = count * (1 + len(picture.native.levels) * (not picture.native.is_nested))
            tags = tags if len(tags) == count else tags[:1]
            extras += tags + [[]] * (total - len(tags))
            changes += [_write_series(writer, picture)] * count + [[]] * (total - count)
    return extras, changes


def _count(picture: Picture) -> int:
    return math.prod(
        n for n, dim in zip(picture.values.shape, picture.dims, strict=True) if dim not in "YXS"
    )


def _write_series(writer: Any, picture: Picture) -> list[ifd.Tag]:
    native, options = picture.native, dict(picture.native.page)
    has_alpha, picture = (
        picture.alpha is not None,
        inverted(picture) if native.is_inverted else picture,
    )
    picture = picture.with_alpha_joined()
    letters, shape = "".join(dim or "S" for dim in picture.dims), picture.values.shape
    # ImageJ's inverting look-up table is a photometric interpretation that tifffile will not write.
    is_negative = options.get("photometric") == PHOTOMETRIC.MINISWHITE and native.file["imagej"]
    changes = [ifd.Tag.of(_PHOTOMETRIC, 0)] * is_negative
    options |= _samples(options, shape, letters, has_alpha) | {"software": False}
    is_described = "description" in options and "metadata" not in options
    options["metadata"] = None if is_described else options.get("metadata", {}) | {"axes": letters}
    if (mark := picture.mark) is not None:
        options["extratags"] = [(NODATA_TAG, "s", 0, f"{float(mark):.17g}", False)]
    is_large = math.prod(shape[letters.index("Y") :]) > 16 * lazy.CHUNK
    if is_large and options["compression"] != COMPRESSION.NONE and not native.file["imagej"]:
        options["tile"] = options.get("tile") or _TILE
    is_plain = not (native.file["ome"] or native.file["imagej"] or native.levels or "S" in letters)
    values = picture.values
    if picture.bits == 1 and "S" not in letters and not native.levels:
        values, options["predictor"] = picture.quantised().astype(bool), False
    elif is_plain and (depth := picture.bits or native.depth):
        values = _packed(picture.quantised() if picture.bits else values, depth)
        changes += [ifd.Tag.of(_WIDTH, shape[-1]), ifd.Tag.of(_BITS, depth)]
        description = options.get("description") or json.dumps(
            {"shape": shape} | options["metadata"]
        )
        options |= {"description": description, "metadata": None, "predictor": False, "tile": None}
    nested = len(native.levels) if native.is_nested and native.levels else None
    _write(
        writer, values, letters, options | {"iccprofile": picture.icc_profile, "subifds": nested}
    )
    for rows, columns in native.levels:
        sides = tuple(
            {"Y": rows, "X": columns}.get(a, n) for a, n in zip(letters, shape, strict=True)
        )
        level = {
            k: v
            for k, v in options.items()
            if k not in ("description", "resolution", "resolutionunit")
        }
        _write(
            writer, shrunk(picture, sides), letters, level | {"subfiletype": 1, "metadata": None}
        )
    return changes


def _samples(
    options: dict[str, Any], shape: tuple[int, ...], letters: str, has_alpha: bool
) -> dict[str, Any]:
    """Say how the samples of a pixel are to be shown."""
    count, photometric = (
        shape[letters.index("S")] if "S" in letters else 1,
        options.get("photometric"),
    )
    is_grey = photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
    colours = 3 if count - has_alpha >= 3 and not is_grey else 1
    extra = list(options.get("extrasamples", ()))
    if len(extra) != count - colours:
        extra = [EXTRASAMPLE.UNSPECIFIED] * (count - colours)
    extra[-1:] = [EXTRASAMPLE.UNASSALPHA] if has_alpha else extra[-1:]
    grey = photometric if is_grey else "minisblack" if options.get("colormap") is None else None
    return {
        "photometric": "rgb" if colours == 3 else grey,
        "planarconfig": None if count == 1 else "contig" if letters[-1] == "S" else "separate",
        "extrasamples": extra or None,
    }


def _packed(values: Any, depth: int) -> Array:
    """Give each row as bytes, at `depth` bits a sample. Only the newest imagecodecs does so."""
    packed = np.empty((*values.shape[:-1], -(-values.shape[-1] * depth // 8)), np.uint8)
    for window, slab in lazy.slabs(values, (*[1] * (values.ndim - 1), values.shape[-1])):
        bits = np.stack([(slab >> k) & 1 > 0 for k in reversed(range(depth))], axis=-1)
        packed[window[:-1]] = np.packbits(bits.reshape(*slab.shape[:-1], -1), axis=-1)
    return packed


def _write(writer: Any, values: Any, letters: str, options: dict[str, Any]) -> None:
    """Write an array. A lazy one goes a tile, a slab or a page at a time, as its coding allows."""
    lead, data = letters.index("Y"), values
    if is_lazy(values):
        is_raw = options["compression"] == COMPRESSION.NONE and values.dtype != bool
        if tile := options.get("tile"):
            data = _tiles(values, lead, tile)
        elif is_raw:
            data = (slab for _, slab in lazy.slabs(values))
        else:
            pages = np.ndindex(values.shape[: lead - ("SY" in letters)])
            data = (np.asarray(values[index]) for index in pages)
        options = options | {"shape": values.shape, "dtype": values.dtype}
    writer.write(data, **options)


def _tiles(values: Any, lead: int, tile: tuple[int, int]) -> Iterator[Array]:
    for _, slab in lazy.slabs(values, (*[1] * lead, tile[0], *values.shape[lead + 1 :])):
        for plane in slab.reshape(-1, *slab.shape[lead:]):
            for top in range(0, len(plane), tile[0]):
                for left in range(0, plane.shape[1], tile[1]):
                    yield plane[top : top + tile[0], left : left + tile[1]]
