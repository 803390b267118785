"""The XML of an OME-TIFF: what it says, and the same XML for a new file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from mrfkit.files.picture import Picture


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


def described(picture: Picture, image: Element) -> Picture:
    """Add the voxel size, the channels' names and the depth of the sensor."""
    (pixels,) = image.findall("{*}Pixels")
    keys = {axis: f"PhysicalSize{axis.upper()}" for axis in "zyx"}
    steps = {
        axis: (float(pixels.attrib[key]), pixels.get(f"{key}Unit", "µm"))
        for axis, key in keys.items()
        if key in pixels.attrib
    }
    names = tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))
    bits, dtype = int(pixels.get("SignificantBits", 0)), picture.values.dtype
    # Some programs state a depth that their numbers exceed.
    is_shallow = (
        dtype.kind == "u" and 0 < bits < 8 * dtype.itemsize and picture.values.max() < 2**bits
    )
    return replace(
        picture, steps=steps, channels=names, ceiling=2**bits - 1 if is_shallow else None
    )


def completed(
    written: str, original: str | None, pictures: Sequence[Picture], notes: Sequence[str]
) -> bytes:
    """Keep all that the original says, but take the layout of the data from the new file."""
    new = ElementTree.fromstring(written)
    root = new if original is None else ElementTree.fromstring(original)
    namespace = root.tag.partition("}")[0] + "}"
    for image, layout, picture, note in zip(
        images(root), images(new), pictures, notes, strict=True
    ):
        (pixels,) = image.findall("{*}Pixels")
        if original is not None:
            _lay_out(pixels, layout.findall("{*}Pixels")[0], bool(picture.n_classes), namespace)
        else:
            image.set("Name", _legal(picture.name) or image.get("Name", ""))
            for channel, name in zip(pixels.iterfind("{*}Channel"), picture.channels, strict=False):
                channel.attrib |= {"Name": _legal(name)} if name and "C" in picture.dims else {}
            if note:
                image.insert(0, description := Element(f"{namespace}Description"))
                description.text = _legal(note)
        for axis, (size, _) in (
            picture.steps.items() if original is None or picture.is_respaced else ()
        ):
            key, microns = f"PhysicalSize{axis.upper()}", picture.step(axis, "µm")
            if axis in "zyx" and (microns or picture.is_respaced):
                pixels.set(key, str(microns or size))
                pixels.set(f"{key}Unit", "µm" if microns else "reference frame")
    root.set("UUID", new.get("UUID", ""))
    return _serialised(root)


def _lay_out(pixels: Element, layout: Element, is_labels: bool, namespace: str) -> None:
    is_reshaped = any(pixels.get(f"Size{a}") != layout.get(f"Size{a}") for a in "CZT")
    stale = ["TiffData", *["Channel"] * (is_labels or is_reshaped), *["Plane"] * is_reshaped]
    for child in [child for tag in stale for child in pixels.findall(f"{{*}}{tag}")]:
        pixels.remove(child)
    for key in ("Interleaved", *["SignificantBits"] * is_labels):
        pixels.attrib.pop(key, None)
    pixels.attrib |= {key: value for key, value in layout.items() if key != "ID"}
    fresh = [child for child in layout if child.tag.partition("}")[2] in stale]
    for element in (inner for child in fresh for inner in child.iter()):
        element.tag = namespace + element.tag.partition("}")[2]
    place = len(pixels.findall("{*}Channel"))
    pixels[place:place] = fresh


def _legal(text: str) -> str:
    return re.sub("[\0-\x08\x0b\x0c\x0e-\x1f]", " ", text)


def _serialised(root: Element) -> bytes:
    # Readers look for a root element that has no prefix.
    ElementTree.register_namespace("", root.tag[1:].partition("}")[0])
    body: bytes = ElementTree.tostring(root, "us-ascii", xml_declaration=False)
    return b'<?xml version="1.0" encoding="UTF-8"?>' + body
