"""From a TIFF's images to pictures."""

from dataclasses import replace
from pathlib import Path

from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from mrfkit.containers.labelled import numbers
from mrfkit.files import formats, ifd, photo
from mrfkit.files.geometry import Geometry
from mrfkit.files.lazy import Request
from mrfkit.files.picture import Picture
from mrfkit.files.tiff import colours, imagej, omexml, opening
from mrfkit.files.tiff.images import Image
from mrfkit.files.tiff.native import CONVERTED, NODATA_TAG, Native, unread

_LETTERS = {"X": "x", "Y": "y", "Z": "z", "T": "t", "S": "c", "C": "c"}
_UNITS = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm"}
_MICROSCOPES = {"ome": formats.OME_TIFF.name, "imagej": formats.IMAGEJ.name}


def read(path: Path, request: Request) -> list[Picture]:
    # tifffile would look at a few pages, and take the rest to be alike.
    with opening.opened(path, is_uniform=False) as file:
        images = Image.all_of(file)
        is_ome, is_many = images[0].kind == "ome", len(images) > 1
        request.check_size((sum(i.part.size for i in images),) if is_many else images[0].part.shape)
        names = [(i.part.name or f"Image{i.index}") if is_ome and is_many else "" for i in images]
        chosen = request.chosen(dict.fromkeys(names, True))
        lost = tuple(unread(images, is_ome and bool(opening.parts(path))))
        pictures = [
            replace(_picture(path, image, request, len(images)), name=name, unread=lost)
            for image, name in zip(images, names, strict=True)
            if name in chosen
        ]
        return omexml.described(pictures, file.ome_metadata) if is_ome else pictures


def _picture(path: Path, image: Image, request: Request, n_images: int) -> Picture:
    page, native = image.part.keyframe, Native.of(image)
    is_rendered = not image.is_series and colours.needs_pillow(page)
    letters = "YXS" if is_rendered else image.part.axes
    values = (
        colours.rendered(path, image.index, request)
        if is_rendered
        else image.values(path, n_images)
    )
    dots = zip("xy", page.resolution, strict=True) if "XResolution" in page.tags else ()
    unit = _UNITS.get(page.resolutionunit, "")
    picture = Picture(
        values,
        "?" * len(letters) if _is_unclear(image) else _axes(letters),
        tuple(letters),
        nodata=tuple(numbers(page.tags.valueof(NODATA_TAG), values.dtype, {})),
        icc_profile=None
        if page.photometric in CONVERTED
        else page.tags.valueof("InterColorProfile"),
        geometry=Geometry({axis: (1 / n, unit) for axis, n in dots if n > 0}),
        exif=ifd.as_exif(native.tags[0]),
        xmp=ifd.text(native.tags[0], ifd.XMP),
        format=_MICROSCOPES.get(image.kind, ""),
        native=native,
    )
    orientation = page.tags.valueof("Orientation", 1)
    if is_rendered:
        picture = replace(photo.upright(picture, orientation), values=values)
        return picture.with_alpha_apart() if picture.size("c") == 4 else picture
    if image.kind == "imagej":
        picture = imagej.described(
            picture, image.file.imagej_metadata, page.photometric == PHOTOMETRIC.MINISWHITE
        )
    picture = colours.as_shown(picture, page, image.kind in _MICROSCOPES or request.is_mask)
    if "?" in picture.axes:
        return picture
    picture = photo.upright(picture, orientation)
    # tifffile saves any stack of four planes as RGBA, unless it is told otherwise.
    is_stack = image.file.is_shaped and letters[-1] != "S"
    has_alpha = page.extrasamples[-1:] == (EXTRASAMPLE.UNASSALPHA,) and not is_stack
    return picture.with_alpha_apart() if has_alpha else picture


def _is_unclear(image: Image) -> bool:
    """tifffile saves an array whose channels are last as many narrow pages, and names no axis."""
    axes, shape = image.part.axes, image.part.shape
    return bool(image.file.is_shaped and axes[-3:] == "QYX" and 4 * shape[-1] <= min(shape[-3:-1]))


def _axes(letters: str) -> str:
    # Channels that each have colour samples count as separate images.
    named = _LETTERS | ({"C": ""} if "S" in letters else {})
    spare = iter(axis for axis in "ntz" if axis.upper() not in letters)
    return "".join(named.get(letter) or next(spare, "?") for letter in letters)
