"""Reading and writing PNG, JPEG and TIFF."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageSequence

from mrfkit.atomic import draft_of
from mrfkit.component import Array

#: Files that declare more pixels than this are refused.
MAX_PIXELS = 2**29
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
_TIFF_AXES = {"X": "x", "Y": "y", "Z": "z", "T": "t", "S": "c", "C": "c"}
_NODATA_TAG = 42113


@dataclass(frozen=True)
class Picture:
    """A file's pixels. Those that are wholly transparent or equal to `nodata` are no data."""

    values: Array
    axes: str
    alpha: Array | None = None
    nodata: float | None = None
    #: Resolution and colour profile, in Pillow's terms.
    info: dict[str, Any] = field(default_factory=dict)

    def masked(self) -> Array:
        missing = np.zeros(self.values.shape, bool)
        if self.nodata is not None:
            # A zero in one band alone is a dark pixel, not a gap.
            bands = tuple(i for i, axis in enumerate(self.axes) if axis == "c")
            missing |= (self.values == self.nodata).all(axis=bands, keepdims=True)
        if self.alpha is not None:
            missing |= (self.alpha == 0)[..., None] if "c" in self.axes else self.alpha == 0
        return np.ma.masked_array(self.values, missing)

    def restored(self, result: Array) -> "Picture":
        """Hold restored values in this picture's type, leaving no data as it was."""
        values = np.where(np.ma.getmaskarray(result), self.values, np.ma.getdata(result))
        if self.values.dtype.kind in "iu":
            limits = np.iinfo(self.values.dtype)
            values = np.clip(np.rint(values), limits.min, limits.max)
        return replace(self, values=values.astype(self.values.dtype))

    def labelled(self, labels: Array, n_classes: int, path: Path) -> "Picture":
        """Hold labels: as they are in a TIFF, and spread from black to white in a PNG."""
        labels, axes = np.ma.filled(labels, -1), self.axes.replace("c", "")
        info = {key: value for key, value in self.info.items() if key == "dpi"}
        if _format(path) == "TIFF":
            return Picture(labels.astype(np.min_scalar_type(-n_classes)), axes, None, -1, info)
        if _format(path) == "JPEG" or n_classes > 256:
            raise ValueError(f"{_format(path)} cannot hold these labels exactly; use .png or .tif.")
        greys = np.linspace(0, 255, n_classes).round().astype(np.uint8)
        alpha = np.where(labels < 0, 0, 255).astype(np.uint8) if (labels < 0).any() else None
        return Picture(greys[labels], axes, alpha, None, info)


def _format(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"{path} must end in one of {', '.join(_FORMATS)}.")
    return _FORMATS[path.suffix.lower()]


def read(path: Path) -> Picture:
    """Read a file, upright and with palettes resolved."""
    Image.MAX_IMAGE_PIXELS = None  # Our own limit applies instead.
    reader = _read_tiff if _format(path) == "TIFF" else _read_photo
    try:
        return reader(path)
    except Exception as error:  # Decoders raise all manner of things at damaged files.
        raise ValueError(f"Cannot read {path} as {_format(path)}: {error}") from error


def _check_size(shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) > MAX_PIXELS:
        raise ValueError(f"its size {shape} is over the limit of {MAX_PIXELS} pixels.")


def _read_photo(path: Path) -> Picture:
    with Image.open(path, formats=["PNG", "JPEG"]) as file:
        _check_size(file.size)
        if file.format == "PNG" and getattr(file, "n_frames", 1) > 1:
            raise ValueError("it is animated; save the frames as a TIFF stack.")
        info: dict[str, Any] = {
            key: file.info[key] for key in ("dpi", "icc_profile") if key in file.info
        }
        if file.format == "PNG":  # Pillow would cut 16-bit colour to 8 bits.
            values = imagecodecs.png_decode(path.read_bytes())
        elif file.mode == "CMYK":
            values, info = np.asarray(file.convert("RGB")), {}
        else:
            values = np.asarray(file)
        orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
    values = _upright(values, "yxc", orientation)
    picture = Picture(values, "yxc"[: values.ndim], info=info)
    return _split_alpha(picture) if values.shape[2:] in ((2,), (4,)) else picture


def _read_tiff(path: Path) -> Picture:
    with tifffile.TiffFile(path) as file:
        if len(file.series) != 1:
            raise ValueError(f"it holds {len(file.series)} unlike images; save each on its own.")
        series, page = file.series[0], file.series[0].keyframe
        _check_size(series.shape)
        nodata = page.nodata if _NODATA_TAG in page.tags else None
        is_plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        if not is_plain or page.bitspersample < 8 or 1 in page.extrasamples:
            return _read_rendered(path)
        values, names = series.asarray(), series.axes
        if "S" in names:
            values, names = np.moveaxis(values, names.index("S"), -1), names.replace("S", "") + "S"
        unnamed = iter("nt" if "T" not in names else "n")
        axes = "".join(_TIFF_AXES.get(name) or next(unnamed, "z") for name in names)
        values = _upright(values, axes, page.tags.valueof("Orientation", 1))
        is_measured = page.resolutionunit in (tifffile.RESUNIT.INCH, tifffile.RESUNIT.CENTIMETER)
        info = {"dpi": page.get_resolution(tifffile.RESUNIT.INCH)} if is_measured else {}
        picture, has_alpha = (
            Picture(values, axes, None, nodata, info),
            page.extrasamples[-1:] == (2,),
        )
    return _split_alpha(picture) if has_alpha else picture


def _read_rendered(path: Path) -> Picture:
    """Let Pillow turn palettes, CMYK, YCbCr, bilevel and inverted greys into what they show."""
    with Image.open(path) as file:
        mode = "L" if file.mode in ("1", "L") else "LA" if file.mode == "LA" else "RGB"
        if file.mode.startswith(("I", "F")):
            raise ValueError(
                "its greys are inverted and deeper than 8 bits; save them as min-is-black."
            )
        mode = "RGBA" if mode == "RGB" and file.has_transparency_data else mode
        pages = [np.asarray(page.convert(mode)) for page in ImageSequence.Iterator(file)]
        info = {"dpi": file.info["dpi"]} if "dpi" in file.info else {}
    axes = "n" * (len(pages) > 1) + "yxc"[: pages[0].ndim]
    picture = Picture(np.stack(pages) if len(pages) > 1 else pages[0], axes, info=info)
    return _split_alpha(picture) if mode.endswith("A") else picture


def _upright(values: Array, axes: str, orientation: int) -> Array:
    """Undo an EXIF orientation."""
    y, x = axes.index("y"), axes.index("x")
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(y, x)
    return np.flip(
        values, (y,) * (orientation in (3, 4, 7, 8)) + (x,) * (orientation in (2, 3, 6, 7))
    )


def _split_alpha(picture: Picture) -> Picture:
    colour, alpha = picture.values[..., :-1], picture.values[..., -1]
    if colour.shape[-1] == 1:
        return replace(picture, values=colour[..., 0], axes=picture.axes[:-1], alpha=alpha)
    return replace(picture, values=colour, alpha=alpha)


def check_writable(path: Path, picture: Picture, overwrite: bool) -> None:
    """Refuse a destination that is taken, or whose format cannot hold the picture."""
    if path.exists() and not overwrite:
        raise ValueError(f"{path} exists. Pass --overwrite to replace it.")
    if not path.parent.is_dir():
        raise ValueError(f"The folder {path.parent} does not exist.")
    if (kind := _format(path)) == "TIFF":
        return
    values = picture.values
    if picture.axes != "yx" and (picture.axes, values.shape[-1]) != ("yxc", 3):
        raise ValueError(f"{kind} cannot hold axes {picture.axes} {values.shape}; use .tif.")
    if values.dtype != np.uint8 and (kind == "JPEG" or values.dtype != np.uint16):
        raise ValueError(f"{kind} cannot hold values of type {values.dtype}; use .tif.")
    if kind == "JPEG" and picture.alpha is not None:
        raise ValueError("JPEG cannot hold transparency; use .png or .tif.")


def write(path: Path, picture: Picture) -> None:
    """Write a file whole or not at all."""
    values, axes = picture.values, picture.axes
    is_rgb = axes.endswith("c") and values.shape[-1] == 3
    if picture.alpha is not None:
        colour = values if axes.endswith("c") else values[..., None]
        values = np.concatenate([colour, picture.alpha[..., None]], axis=-1)
        axes = axes.removesuffix("c") + "c"
    with draft_of(path) as draft:
        if _format(path) == "TIFF":
            nodata = [(_NODATA_TAG, "s", 0, str(picture.nodata), True)]
            extra = values.shape[-1] - (3 if is_rgb else 1) if axes.endswith("c") else 0
            tifffile.imwrite(
                draft,
                values,
                photometric="rgb" if is_rgb else "minisblack",
                planarconfig="contig" if axes.endswith("c") else None,
                extrasamples=[0] * (extra - 1) + [2] if picture.alpha is not None else None,
                compression="zlib",
                resolution=picture.info.get("dpi"),
                metadata={"axes": axes.upper().replace("N", "I").replace("XC", "XS")},
                extratags=nodata if picture.nodata is not None else None,
            )
        elif values.dtype == np.uint16:
            draft.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
        else:
            Image.fromarray(values).save(draft, quality=95, **picture.info)
