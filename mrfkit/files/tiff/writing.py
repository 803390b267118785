"""From pictures to a TIFF of the kind that they came from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from mrfkit.component import Array
from mrfkit.containers.scene import is_lazy
from mrfkit.files.lazy import CHUNK, slabs
from mrfkit.files.picture import Picture
from mrfkit.files.tiff import ome
from mrfkit.files.tiff.reading import NODATA_TAG, Native, inverted

_SIDE = 256
_OME_TYPES = ("int8", "int16", "int32", "uint8", "uint16", "uint32", "float32", "float64")
# tifffile works these out again, or they describe the display of grey levels.
_LAYOUT = ("shape", "axes", "ImageJ", "images", "channels", "slices", "frames", "truncated")
_DISPLAY = ("min", "max", "Ranges", "LUTs", "Labels", "mode", "cf", "c0", "c1", "vunit")


def check(picture: Picture) -> None:
    if picture.values.dtype.itemsize > 8:
        raise ValueError(f"TIFF cannot hold values of type {picture.values.dtype}; use .npy.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    wants_ome = ".ome." in path.name.lower()
    pictures = [_laid_out(picture, wants_ome) for picture in pictures]
    first = pictures[0].native
    is_big = (
        sum(picture.values.nbytes for picture in pictures) > 2**31 or path.suffix.lower() == ".btf"
    )
    kind = first.file | ({"bigtiff": True} if is_big and not first.file["imagej"] else {})
    with tifffile.TiffWriter(path, **kind) as writer:
        for picture in pictures:
            _write_series(writer, _for_labels(picture) if picture.n_classes else picture)
    if first.ome_xml:
        indices, written = [p.native.index for p in pictures], str(tifffile.tiffcomment(path))
        xml = ome.grafted(first.ome_xml, written, indices, bool(pictures[0].n_classes))
        tifffile.tiffcomment(path, xml)


def _laid_out(picture: Picture, wants_ome: bool) -> Picture:
    native = picture.native
    if not isinstance(native, Native) or (wants_ome and not native.file["ome"]):
        return _adopted(picture, wants_ome)
    # The user may have named the axes anew.
    pairs = list(zip(native.letters, picture.axes, strict=False))
    letters = "".join(
        a.upper().replace("N", "I") if old in "SQI" and a != "c" else old for old, a in pairs
    )
    if len(set(letters)) < len(letters):
        return picture
    is_unmixed = "S" in letters or "S" not in native.letters[: len(pairs)]
    page = native.page if is_unmixed else native.page | {"photometric": None}
    return replace(picture, native=replace(native, letters=letters, page=page))


def _adopted(picture: Picture, wants_ome: bool) -> Picture:
    """Lay out a picture from another format. A voxel size calls for OME."""
    is_rgb = picture.size("c") == 3 and picture.axes.endswith("c")
    order = "ntzyxc" if is_rgb or picture.alpha is not None else "ntzcyx"
    picture = picture.arranged("".join(a for a in order if a in "yx" or picture.size(a) > 1))
    letters = picture.axes.upper().replace("N", "I").replace("XC", "XS")
    sizes = {axis: size for axis in "zyx" if (size := picture.metres(axis))}
    fits_ome = picture.values.dtype.name in _OME_TYPES and "I" not in letters
    is_ome = fits_ome and (wants_ome or "z" in sizes)
    page: dict[str, Any] = {"compression": "zlib", "metadata": {}}
    if is_ome:
        page["metadata"] = {f"PhysicalSize{a.upper()}": size * 1e6 for a, size in sizes.items()}
    if "x" in sizes and "y" in sizes:
        page |= {"resolution": (0.0254 / sizes["x"], 0.0254 / sizes["y"]), "resolutionunit": "inch"}
    return replace(picture, native=Native(letters, {"ome": is_ome, "imagej": False}, page))


def _for_labels(picture: Picture) -> Picture:
    """Drop the channel axis, and all that describes grey levels."""
    native, axes = picture.native, picture.axes
    letters = "".join(letter for letter, a in zip(native.letters, axes, strict=False) if a != "c")
    letters = letters if "YX" in letters else "Q" * (len(letters) - 2) + "YX"
    stale = ("photometric", "extrasamples", "colormap")
    page = {key: value for key, value in native.page.items() if key not in stale}
    page["metadata"] = {k: v for k, v in page.get("metadata", {}).items() if k not in _DISPLAY}
    picture = picture.arranged(axes.replace("c", ""))
    if native.file["imagej"]:  # It has neither signed bytes nor much of a decoder.
        picture = replace(picture, values=picture.values.astype(np.int16))
    else:
        page["compression"] = "zlib"
    return replace(picture, native=replace(native, letters=letters, page=page))


def _write_series(writer: Any, picture: Picture) -> None:
    options = dict(picture.native.page)
    # Grey lost its axis of samples to alpha.
    letters = picture.native.letters[: len(picture.axes)]
    photometric, has_alpha = options.pop("photometric", None), picture.alpha is not None
    if photometric == PHOTOMETRIC.MINISWHITE:
        picture = inverted(picture)
    joined = picture.with_alpha_joined()
    values, letters = joined.values, letters + "S" * (len(joined.axes) > len(letters))
    options |= _samples(photometric, values.shape, letters, has_alpha, options)
    if picture.bits and picture.bits < 8:
        values = joined.quantised().astype(bool if picture.bits == 1 else np.uint8)
    if picture.bits and picture.bits > 1:
        options |= {"bitspersample": picture.bits, "compression": None}
    metadata = {k: v for k, v in options.get("metadata", {}).items() if k not in _LAYOUT}
    is_described = "description" in options and not metadata
    options["metadata"] = None if is_described else metadata | {"axes": letters}
    marks = [(NODATA_TAG, "s", 0, f"{v:.17g}", True) for v in sorted(picture.nodata, key=np.isnan)]
    options["extratags"] = [*options.get("extratags", []), *marks[:1]]
    data = values
    if is_lazy(values):
        planes = _planes(values, letters.index("Y"))
        is_large = (
            values[(0,) * letters.index("Y")].size > 16 * CHUNK
            and not picture.native.file["imagej"]
        )
        options["tile"] = (_SIDE, _SIDE) if is_large else None
        data = _tiles(planes) if is_large else _pages(values, letters)
    writer.write(
        data, shape=values.shape, dtype=values.dtype, iccprofile=picture.icc_profile, **options
    )


def _samples(
    photometric: Any, shape: tuple[int, ...], letters: str, has_alpha: bool, options: dict[str, Any]
) -> dict[str, Any]:
    """Say how the samples of a pixel are to be shown."""
    count = shape[letters.index("S")] if "S" in letters else 1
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


def _planes(values: Any, lead: int) -> Iterator[Any]:
    return (values[index] for index in np.ndindex(values.shape[:lead]))


def _pages(values: Any, letters: str) -> Iterator[Array]:
    lead = letters.index("Y") - ("SY" in letters)
    return map(np.asarray, _planes(values, lead))


def _tiles(planes: Iterator[Any]) -> Iterator[Array]:
    for slab in (slab for plane in planes for slab in slabs(plane, _SIDE)):
        for top in range(0, len(slab), _SIDE):
            for left in range(0, slab.shape[1], _SIDE):
                yield slab[top : top + _SIDE, left : left + _SIDE]
