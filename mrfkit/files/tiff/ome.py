"""The XML of an OME-TIFF: its voxel size, and the same XML for a new file."""

from collections.abc import Sequence
from xml.etree import ElementTree

from mrfkit.containers.units import Steps


def steps(xml: str, index: int) -> Steps:
    pixels = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")[index].attrib
    keys = {axis: f"PhysicalSize{axis.upper()}" for axis in "zyx"}
    return {
        axis: (float(pixels[key]), pixels.get(f"{key}Unit", "µm"))
        for axis, key in keys.items()
        if key in pixels
    }


def grafted(original: str, written: str, indices: Sequence[int], is_labels: bool) -> bytes:
    """Keep all that the original says, but take the layout of the data from the new file."""
    old, new = ElementTree.fromstring(original), ElementTree.fromstring(written)
    namespace = old.tag.partition("}")[0] + "}"
    images = old.findall("{*}Image")
    for index, layout in zip(indices, new.findall("{*}Image/{*}Pixels"), strict=True):
        (pixels,) = images[index].findall("{*}Pixels")
        is_reshaped = any(pixels.get(f"Size{a}") != layout.get(f"Size{a}") for a in "CZT")
        stale = ["TiffData", "BinData", "MetadataOnly"]
        stale += ["Channel", "Plane"] * (is_labels or is_reshaped)
        for child in [child for tag in stale for child in pixels.findall(f"{{*}}{tag}")]:
            pixels.remove(child)
        for key in ("BigEndian", "Interleaved", *["SignificantBits"] * is_labels):
            pixels.attrib.pop(key, None)
        pixels.attrib |= {key: value for key, value in layout.items() if key != "ID"}
        fresh = [child for child in layout if child.tag.partition("}")[2] in stale]
        for element in (inner for child in fresh for inner in child.iter()):
            element.tag = namespace + element.tag.partition("}")[2]
        place = len(pixels.findall("{*}Channel"))
        pixels[place:place] = fresh
    for image in [image for index, image in enumerate(images) if index not in indices]:
        old.remove(image)
    old.set("UUID", new.get("UUID", ""))
    # Readers look for a root element that has no prefix.
    ElementTree.register_namespace("", namespace[1:-1])
    body: bytes = ElementTree.tostring(old, "us-ascii", xml_declaration=False)
    return b'<?xml version="1.0" encoding="UTF-8"?>' + body
