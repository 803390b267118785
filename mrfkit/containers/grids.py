"""Whether two arrays lie on one grid."""

import numpy as np

from mrfkit.core import extras
from mrfkit.core.component import Array

#: Pixels coincide if they are within this share of a pixel. Coordinates are often rounded.
TOLERANCE = 0.1


def direction(ours: Array, theirs: Array) -> int:
    """Give 1 if two coordinates of one length agree, −1 if one is reversed, and else 0."""
    is_measured = ours.dtype.kind in "iuf" and theirs.dtype.kind in "iuf"
    for step in (1, -1):
        if not is_measured:
            if np.array_equal(ours, theirs[::step]):
                return step
            continue
        gaps = np.abs(np.diff(ours.astype(float)))
        slack = TOLERANCE * gaps.min() if len(gaps) else np.inf
        rounding = np.finfo(np.float32).eps if np.float32 in (ours.dtype, theirs.dtype) else 0
        if np.allclose(ours.astype(float), theirs[::step], rounding, slack):
            return step
    return 0


def is_same_system(ours: str | None, theirs: str | None, point: Array, pixel: float) -> bool:
    """Tell whether two reference systems agree at a point, however they are spelled."""
    if not (ours and theirs) or ours == theirs:
        return True
    extras.require("projections", "Comparing reference systems")
    import pyproj

    try:
        moved = pyproj.Transformer.from_crs(ours, theirs, always_xy=True).transform(*point)
    except pyproj.exceptions.ProjError:
        return False
    return bool(np.allclose(moved, point, 0, TOLERANCE * pixel))


def another_grid(name: str, cause: str) -> ValueError:
    return ValueError(f"{name} lies on another grid: {cause}. Resample it to the image's first.")
