"""Pixel sizes that come with units."""

from collections.abc import Mapping

#: A length and the name of its unit, for each axis of space that has one.
Steps = Mapping[str, tuple[float, str]]

_METRES = {
    name: size
    for size, names in {
        1e3: "km kilometer kilometre",
        1.0: "m meter metre",
        0.3048: "ft foot feet",
        0.0254: "in inch inche",
        1e-2: "cm centimeter centimetre",
        1e-3: "mm millimeter millimetre",
        1e-6: "um µm μm micron micrometer micrometre",
        1e-9: "nm nanometer nanometre",
        1e-10: "å angstrom",
        1e-12: "pm picometer picometre",
    }.items()
    for name in names.split()
}


def in_base_unit(length: float, unit: str) -> tuple[float, str]:
    """Convert a length to metres. Any other unit is only named in one way."""
    word = unit.strip().lower()
    if size := _METRES.get(word.removesuffix("s")):
        return length * size, "m"
    return length, "degree" if word.startswith("deg") else word


def metres(unit: str) -> float | None:
    """Give the size of a unit, if it is a length."""
    size, base = in_base_unit(1, unit)
    return size if base == "m" else None


def relative_spacing(steps: Steps, axes: str) -> tuple[float, ...]:
    """Compare the steps whose units agree. Any other axis counts as fine as the finest."""
    known = {a: in_base_unit(*steps[a]) for a in "xyz" if a in steps and a in axes}
    known = {a: step for a, step in known.items() if 0 < step[0] < float("inf")}
    units = [unit for _, unit in known.values()]
    common = max(units, key=units.count, default="")
    lengths = {a: length for a, (length, unit) in known.items() if unit == common}
    finest = min(lengths.values(), default=1.0)
    # Coordinates in single precision must not make square pixels oblong.
    return tuple(round(lengths.get(a, finest) / finest, 3) for a in axes if a in "zyx")
