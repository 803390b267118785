"""From pictures to a TIFF of the kind that they came from."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from mrfkit.containers.lazy import is_lazy
from mrfkit.core.atomic import Checked
from mrfkit.core.component import Array
from mrfkit.files import ifd, lazy
from mrfkit.files.picture import Picture
from mrfkit.files.pyramid import shrunk
from mrfkit.files.tiff import layout
from mrfkit.files.tiff.colours import inverted
from mrfkit.files.tiff.native import NODATA_TAG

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
    kind, size = dict(pictures[0].native.file), sum(picture.values.nbytes for picture in pictures)
    if (size > 2**31 or path.suffix.lower() in (".btf", ".tf8")) and not kind["imagej"]:
        kind["bigtiff"] = True
    extras: Tags = []
    changes: Tags = []
    with Checked(path) as file, tifffile.TiffWriter(file, **kind) as writer:
        for picture in pictures:
            sides = zip(picture.values.shape, picture.dims, strict=True)
            count, tags = (
                math.prod(n for n, dim in sides if dim not in "YXS"),
                layout.tags_of(picture),
            )
            levels = 0 if picture.native.is_nested else len(picture.native.levels)
            previews: Tags = [[] for _ in range(count * levels)]
            extras += (tags if len(tags) == count else tags[:1] + [[]] * (count - 1)) + previews
            changes += [_write_image(writer, picture)] * count + previews
    return extras, changes


def _write_image(writer: Any, picture: Picture) -> list[ifd.Tag]:
    """Write an image and its levels. Return the tags that tifffile could not set."""
    native, has_alpha = picture.native, picture.alpha is not None
    picture = (inverted(picture) if native.is_inverted else picture).with_alpha_joined()
    letters, shape = "".join(dim or "S" for dim in picture.dims), picture.values.shape
    values, options, changes = picture.values, _options(picture, letters, has_alpha), []
    if native.file["imagej"] and options["photometric"] == PHOTOMETRIC.MINISWHITE:
        changes.append(ifd.Tag.of(_PHOTOMETRIC, 0))  # An inverting look-up table.
    depth = None if "S" in letters or native.levels else picture.bits or native.depth
    if depth == 1:
        values, options["predictor"] = picture.quantised().astype(bool), False
    elif depth and not (native.file["ome"] or native.file["imagej"]):
        values = _packed(picture.quantised() if picture.bits else values, depth)
        changes += [ifd.Tag.of(_WIDTH, shape[-1]), ifd.Tag.of(_BITS, depth)]
        options.setdefault(
            "description", json.dumps({"shape": shape} | (options["metadata"] or {}))
        )
        options |= {"metadata": None, "predictor": False, "tile": None}
    nested = len(native.levels) if native.is_nested and native.levels else None
    _write(writer, values, letters, options | {"subifds": nested})
    options |= {"subfiletype": 1, "metadata": None, "description": None}
    options |= {"resolution": None, "resolutionunit": None}
    for rows, columns in native.levels:
        level = (*shape[: letters.index("Y")], rows, columns, *shape[letters.index("X") + 1 :])
        _write(writer, shrunk(picture, level), letters, options)
    return changes


def _options(picture: Picture, letters: str, has_alpha: bool) -> dict[str, Any]:
    page, shape = picture.native.page, picture.values.shape
    options = page | _samples(page, shape, letters, has_alpha)
    options |= {"software": False, "iccprofile": picture.icc_profile}
    is_described = "description" in page and "metadata" not in page
    options["metadata"] = None if is_described else page.get("metadata", {}) | {"axes": letters}
    if picture.mark is not None:
        options["extratags"] = [(NODATA_TAG, "s", 0, f"{float(picture.mark):.17g}", False)]
    # Strips are compressed a whole page at a time, which would not fit in memory.
    is_large = math.prod(shape[letters.index("Y") :]) > 16 * lazy.CHUNK
    if is_large and page["compression"] != COMPRESSION.NONE and not picture.native.file["imagej"]:
        options["tile"] = page.get("tile") or _TILE
    return dict(options)


def _samples(
    page: dict[str, Any], shape: tuple[int, ...], letters: str, has_alpha: bool
) -> dict[str, Any]:
    """Say how the samples of a pixel are to be shown."""
    count = shape[letters.index("S")] if "S" in letters else 1
    is_grey = page.get("photometric") in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
    colours = 3 if count - has_alpha >= 3 and not is_grey else 1
    extra = list(page.get("extrasamples", ()))
    if len(extra) != count - colours:
        extra = [EXTRASAMPLE.UNSPECIFIED] * (count - colours)
    extra[-1:] = [EXTRASAMPLE.UNASSALPHA] if has_alpha else extra[-1:]
    grey = page["photometric"] if is_grey else None if "colormap" in page else "minisblack"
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
