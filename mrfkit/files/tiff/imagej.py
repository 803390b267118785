"""What ImageJ makes of the description in its TIFFs."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mrfkit.files.lazy import by_chunk
from mrfkit.files.picture import Picture

# The functions of Analyze > Calibrate that are no straight line, by their number in a file.
_CURVES: dict[int, Callable[..., Any]] = {
    **dict.fromkeys((1, 2, 3), lambda x, *c: np.polyval(c[::-1], x)),
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: a * x**b,
    6: lambda x, a, b: a * np.log(b * x),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),
    8: lambda x, a, b, c, d: b * np.maximum(x - a, 0) ** c * np.exp((a - x) / d),
    9: lambda x, a, b, c: a + b * np.log(x - c),
    10: lambda x, a, b, c, d: np.where((a < x) & (x < d), c * ((x - a) / (d - x)) ** (1 / b), 0),
    11: lambda x, a, b, c: a * np.exp(-b * x) + c,
    12: lambda x, a, b, c, d: a + (b - a) * np.exp(-((x - c) ** 2) / (2 * d**2)),
    13: lambda x, a, b, c: a * (1 - np.exp(-b * x)) + c,
    21: lambda x: np.log10(255 / np.maximum(x, 0.5)),
}
_OPTICAL_DENSITY = 21
_CALIBRATION = r"cf|c\d|min|max|Ranges"
_DISPLAY = r"vunit|LUTs|Labels|mode"


def described(picture: Picture, metadata: dict[str, Any], is_inverted: bool) -> Picture:
    """Add the voxel size, and apply the calibration."""
    unit, dtype = metadata.get("unit", ""), picture.values.dtype
    picture = replace(picture, unit=_unescaped(metadata.get("vunit", "")))
    if unit or "spacing" in metadata or "z" in picture.axes:
        # ImageJ does not write a size of 1, nor a unit that is that of x.
        sizes = {"x": 1, "y": 1, "z": abs(metadata.get("spacing", 1))}
        sizes |= {axis: size for axis, (size, _) in picture.steps.items()}
        steps = {a: (n, _unescaped(metadata.get(f"{a}unit", unit))) for a, n in sizes.items()}
        picture = picture.placed(steps=steps)
    if "cf" not in metadata or dtype.kind not in "iu" or dtype.itemsize > 2 or "S" in picture.dims:
        return picture
    function, least = metadata["cf"], int(np.iinfo(dtype).min)
    terms = [float(metadata[f"c{i}"]) for i in range(5) if f"c{i}" in metadata]
    if function == 0:  # ImageJ shifts signed numbers up before it calibrates them.
        return replace(picture, scale=terms[1], offset=terms[0] - least * terms[1])
    if function not in _CURVES:
        raise ValueError(f"mrfkit does not know its calibration function, number {function}.")
    stored = np.arange(256.0**dtype.itemsize)
    # A density is that of the grey which is shown.
    stored = stored[::-1] if function == _OPTICAL_DENSITY and is_inverted else stored
    with np.errstate(all="ignore"):
        table = _CURVES[function](stored, *terms).astype(np.float32)
    values = by_chunk(lambda part: table[part.astype(int) - least], picture.values, np.float32)
    return replace(picture, values=values, is_as_stored=False)


def options(picture: Picture, page: dict[str, Any]) -> dict[str, Any]:
    """Amend what is to be written of a page, where it no longer holds."""
    stale = [_CALIBRATION] * (not picture.is_as_stored) + [_DISPLAY] * bool(picture.n_classes)
    stale += ["[yz]?unit|spacing"] * picture.geometry.is_respaced
    metadata = {k: v for k, v in page["metadata"].items() if not re.fullmatch("|".join(stale), k)}
    if picture.geometry.is_respaced:
        size = {axis: step for axis, (step, _) in picture.steps.items()}
        metadata |= {"unit": picture.steps["x"][1] or "pixel", "spacing": size.get("z", 1)}
        page = page | {"resolution": (1 / size["x"], 1 / size["y"]), "resolutionunit": "none"}
    # Its description is ASCII. Keys that start with a capital are kept elsewhere.
    texts = {
        k: _escaped(v) for k, v in metadata.items() if isinstance(v, str) and not k[0].isupper()
    }
    return page | {"metadata": metadata | texts}


def _unescaped(text: Any) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(text))


def _escaped(text: str) -> str:
    return re.sub(r"[^\0-\x7f]", lambda letter: f"\\u{ord(letter[0]):04X}", text)
