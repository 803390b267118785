"""What the axes of an array mean."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from mrfkit.core.component import check_positive

ORDER = "ntzyxc"
_NAMES = {
    name: letter
    for letter, names in {
        "n": "n image sample batch page member realization",
        "t": "t time frame date valid_time",
        "z": "z nz depth slice plane level lev plev altitude height bottom_top",
        "y": "y j ny nj yc ydim eta nlat lat latitude rlat row line northing south_north",
        "x": "x i nx ni xc xdim xi nlon lon long longitude rlon col column width easting west_east",
        "c": "c ch band channel class wavelength rgb color colour variable feature",
    }.items()
    for name in names.split()
}
_SIGNS = {
    "x": r"(grid_)?longitude|projection_x_\w+|degrees?_?e(ast)?",
    "y": r"(grid_)?latitude|projection_y_\w+|degrees?_?n(orth)?",
    "z": r"depth|altitude",
    "t": r"time|\w+ since .*",
}


def letter_of(name: Hashable, attrs: Mapping[Any, Any]) -> str:
    """Give the letter for a dimension, by its name or its CF attributes; "?" if neither tells."""
    word = str(name).lower()
    # Models name a staggered dimension after the plain one: west_east_stag, x_u, eta_rho.
    plain = re.sub(r"_(stag|rho|psi|[uvw])$", "", word)
    return _NAMES.get(plain) or _NAMES.get(word.removesuffix("s")) or declared_letter(attrs)


def declared_letter(attrs: Mapping[Any, Any]) -> str:
    """Say along which axis a coordinate runs, by chapter 4 of the CF conventions."""
    told = [str(attrs.get(key)).lower() for key in ("standard_name", "units")]
    if (axis := str(attrs.get("axis")).lower()) in _SIGNS:
        return axis
    found = (letter for letter, sign in _SIGNS.items() if any(re.fullmatch(sign, w) for w in told))
    return next(found, "z" if "positive" in attrs else "?")


def checked_axes(axes: Any, ndim: int, name: str) -> str:
    """Return `axes` in lower case, or those of a plain image."""
    if axes is None and ndim > 2:
        raise ValueError(
            f"{name} has {ndim} dimensions, which could mean several things. Pass axes='zyx' for a "
            "volume, axes='yxc' for channels, or axes='nyx' (or a list) for separate images."
        )
    if axes is None and ndim < 2:
        raise ValueError(
            f"{name} is not an image. Reshape your data, or pass axes='x' for a signal."
        )
    letters = "yx" if axes is None else axes.lower() if isinstance(axes, str) else "?"
    if set(letters) - set(ORDER) or len(set(letters)) < len(letters) or not {*letters} & {*"zyx"}:
        raise ValueError(
            f"axes={axes!r} must use each of z, y, x (space), c (channels) and n, t (separate "
            "images) at most once, with at least one axis of space."
        )
    if len(letters) != ndim:
        raise ValueError(
            f"axes={axes!r} names {len(letters)} axes but the array has {ndim}. "
            "Reshape your data or change axes."
        )
    return letters


def ordered_spacing(spacing: Sequence[float] | None, axes: str) -> tuple[float, ...]:
    """Put pixel sizes, which come in the order of `axes`, in the order z, y, x."""
    space = [a for a in axes if a in "zyx"]
    steps = [1.0] * len(space) if spacing is None else np.ravel(spacing).tolist()
    if len(steps) != len(space):
        raise ValueError(f"spacing needs one number for each of the axes {space}, got {spacing}.")
    for step in steps:
        check_positive("spacing", step, optional=False)
    return tuple(float(steps[space.index(a)]) for a in "zyx" if a in space)
