"""The XML of an OME-TIFF: what it says, and the same XML for a new file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from mrfkit.files.picture import Picture

_SIZE = "PhysicalSize"


def text_of(path: Path) -> str:
    return _serialised(ElementTree.parse(path).getroot()).decode()


def master(xml: str | None) -> str | None:
    """Name the file that has the metadata, if this one has only pixels."""
    pointer = (
        ElementTree.fromstring(xml).find("{*}BinaryOnly") if xml and "BinaryOnly" in xml else None
    )
    return None if pointer is None else pointer.get("MetadataFile")


def members(xml: str | None) -> list[str]:
    """Name the other files that hold pixels. A file knows itself by its UUID, even if renamed."""
    if not xml or "FileName" not in xml:
        return []
    root = ElementTree.fromstring(xml)
    files = root.iterfind(".//{*}TiffData/{*}UUID[@FileName]")
    return [file.attrib["FileName"] for file in files if file.text != root.get("UUID")]


def images(xml: str | Element) -> list[Element]:
    """List the images that have pixels, which are tifffile's series."""
    root = ElementTree.fromstring(xml) if isinstance(xml, str) else xml
    return root.findall("{*}Image/{*}Pixels/{*}TiffData/../..")


def described(pictures: Sequence[Picture], xml: str) -> list[Picture]:
    """Add the voxel size, the channels' names and the depth of the sensor."""
    found, each = [], images(xml)
    for picture in pictures:
        pixels, dtype = _pixels(each[picture.native.index]), picture.values.dtype
        steps = {
            axis: (float(size), pixels.get(f"{_SIZE}{axis.upper()}Unit", "µm"))
            for axis in "zyx"
            if (size := pixels.get(_SIZE + axis.upper()))
        }
        names = tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))
        ceiling = 2 ** int(pixels.get("SignificantBits", 0)) - 1
        # Some programs state a depth that their numbers exceed.
        if (
            dtype.kind == "u"
            and 0 < ceiling < np.iinfo(dtype).max
            and picture.values.max() <= ceiling
        ):
            picture = replace(picture, ceiling=ceiling)
        found.append(replace(picture.placed(steps=steps), channels=names))
    return found


def named(written: str, pictures: Sequence[Picture], notes: Sequence[str]) -> bytes:
    """Put names and sizes into the XML of a new file. tifffile would not escape their quotes."""
    root = ElementTree.fromstring(written)
    for image, picture, note in zip(images(root), pictures, notes, strict=True):
        image.attrib |= {"Name": _legal(picture.name)} if picture.name else {}
        channels = image.findall("{*}Pixels/{*}Channel")
        for channel, name in zip(channels, picture.channels, strict=False):
            if name and len(channels) == len(picture.channels):
                channel.set("Name", _legal(name))
        if note:
            image.insert(0, Element(f"{_namespace(root)}Description"))
            image[0].text = _legal(note)
        _set_sizes(_pixels(image), picture)
    return _serialised(root)


def grafted(original: str, written: str, pictures: Sequence[Picture]) -> bytes:
    """Keep all that the original says, but take the layout of the data from the new file."""
    old, new = ElementTree.fromstring(original), ElementTree.fromstring(written)
    for image, fresh, picture in zip(images(old), images(new), pictures, strict=True):
        pixels, layout = _pixels(image), _pixels(fresh)
        is_reshaped = any(pixels.get(f"Size{a}") != layout.get(f"Size{a}") for a in "CZT")
        stale = ("TiffData", "Channel", "Plane") if is_reshaped else ("TiffData",)
        pixels[:] = [child for child in pixels if _name(child) not in stale]
        place = len(pixels.findall("{*}Channel"))
        pixels[place:place] = [child for child in layout if _name(child) in stale]
        for element in layout.iter():
            element.tag = _namespace(old) + _name(element)
        for key in ("Interleaved", *["SignificantBits"] * bool(picture.n_classes)):
            pixels.attrib.pop(key, None)
        pixels.attrib |= {key: value for key, value in layout.items() if key != "ID"}
        if picture.geometry.is_respaced:
            _set_sizes(pixels, picture)
    old.set("UUID", new.get("UUID", ""))
    return _serialised(old)


def amended(xml: str, pictures: Mapping[int, Picture]) -> bytes:
    """Say of some images, whose pixels lie elsewhere, that they are labels or have new sizes."""
    root = ElementTree.fromstring(xml)
    for index, image in enumerate(root.findall("{*}Image")):
        picture, pixels = pictures.get(index), _pixels(image)
        if picture and picture.geometry.is_respaced:
            _set_sizes(pixels, picture)
        if picture and picture.n_classes:
            pixels.attrib.pop("SignificantBits", None)
            pixels.attrib |= {"Type": picture.values.dtype.name, "SizeC": "1"}
            pixels[:] = [child for child in pixels if _name(child) not in ("Channel", "Plane")]
    return _serialised(root)


def _set_sizes(pixels: Element, picture: Picture) -> None:
    for axis, (size, _) in picture.steps.items():
        key, microns = _SIZE + axis.upper(), picture.geometry.step(axis, "µm")
        if axis in "zyx" and (microns or picture.geometry.is_respaced):
            pixels.set(key, str(microns or size))
            pixels.set(f"{key}Unit", "µm" if microns else "reference frame")


def _pixels(image: Element) -> Element:
    return image.findall("{*}Pixels")[0]


def _namespace(element: Element) -> str:
    return element.tag[: element.tag.find("}") + 1]


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _legal(text: str) -> str:
    return re.sub("[\0-\x08\x0b\x0c\x0e-\x1f]", " ", text)


def _serialised(root: Element) -> bytes:
    # Readers look for a root element that has no prefix.
    ElementTree.register_namespace("", _namespace(root)[1:-1])
    body: bytes = ElementTree.tostring(root, "us-ascii", xml_declaration=False)
    return b'<?xml version="1.0" encoding="UTF-8"?>' + body
