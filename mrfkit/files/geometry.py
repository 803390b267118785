"""Where a picture's pixels lie, and how large they are."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mrfkit.containers.units import Steps, metres
from mrfkit.core.component import Array


@dataclass(frozen=True)
class Place:
    """A coordinate reference system, and the affine map from a pixel's corner in GDAL's order."""

    crs: str | None
    transform: tuple[float, ...]

    def centres(self, axis: str, count: int) -> Array | None:
        """Give the coordinates of the pixels along x or y, unless the grid is rotated."""
        left, dx, skew_x, top, skew_y, dy = self.transform
        start, step = (left, dx) if axis == "x" else (top, dy)
        return None if skew_x or skew_y else start + step * (np.arange(count) + 0.5)


@dataclass(frozen=True)
class Geometry:
    """What a file says of its grid. Axes go by their letters."""

    steps: Steps = field(default_factory=dict)
    coordinates: Mapping[str, Array] = field(default_factory=dict)
    place: Place | None = None
    #: From the indices of the first three axes to millimetres in a scanner.
    affine: Array | None = None
    #: Whether it is located in a way that only its own format knows, as by control points.
    has_anchors: bool = False
    #: Whether the steps are the user's, and whether the file's own format could not record such.
    is_respaced: bool = False
    is_spacing_fixed: bool = False

    @property
    def is_located(self) -> bool:
        return self.has_anchors or self.place is not None or self.affine is not None

    def step(self, axis: str, unit: str) -> float | None:
        """Give a pixel's size along an axis in a unit of length, if it is known as a length."""
        size, own = self.steps.get(axis, (0, ""))
        ours, theirs = metres(own), metres(unit)
        # Rounding keeps 0.5 µm from becoming 0.49999999999999994 µm.
        return float(f"{size * ours / theirs:.14g}") if ours and theirs and size > 0 else None

    def positions(self, axis: str, count: int) -> Array | None:
        """Give the coordinates of the pixels along an axis, if they are known."""
        if axis in "xy" and axis not in self.coordinates and self.place:
            return self.place.centres(axis, count)
        return self.coordinates.get(axis)

    def renamed(self, letters: Mapping[str, str]) -> Geometry:
        """Follow axes to their new letters. The step of one that a picture lacks is kept."""
        lacking = {a: step for a, step in self.steps.items() if a not in letters}
        steps = {a: step for a, step in lacking.items() if a not in letters.values()}
        steps |= {letters[a]: step for a, step in self.steps.items() if a in letters}
        coordinates = {letters[a]: each for a, each in self.coordinates.items() if a in letters}
        return replace(self, steps=steps, coordinates=coordinates)
