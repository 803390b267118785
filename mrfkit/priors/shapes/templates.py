"""Binary templates on a square window: edges, bars, corners, crossings and curves."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from mrfkit.core.component import Array

_ANGLES = 24
_BAR_WIDTHS = (1, 1.5, 2, 3, 4, 6, 8, 11, 16, 22, 30)


def snake(size: int) -> Array:
    """Order a window's pixels row by row, back and forth, so that a shape makes few runs."""
    order = np.arange(size * size).reshape(size, size)
    order[1::2] = order[1::2, ::-1].copy()
    return order.ravel()


@dataclass(frozen=True)
class Templates:
    """Templates as runs of ones along `snake`. Each stands for its negative as well.

    Attributes
    ----------
    runs : ndarray of shape (n_runs, 2)
        Where runs start and stop. Template t has `runs[first[t]:first[t + 1]]`, an even number.
    groups : ndarray
        Templates of a group differ by a shift, and are equally likely.
    kinds : ndarray
        For each group, its kind. Groups of a kind differ by a rotation.
    """

    size: int
    runs: Array
    first: Array
    groups: Array
    kinds: Array

    @classmethod
    def of(cls, size: int, families: list[tuple[Array, Array | int]]) -> Templates:
        """Encode families of one kind each: masks (n, size²), and an angle for each."""
        masks = np.concatenate([masks for masks, _ in families])
        keys = np.concatenate(
            [
                np.broadcast_to(_ANGLES * kind + angle, len(masks))
                for kind, (masks, angle) in enumerate(families)
            ]
        )
        # The first family is the flat template. Of the others, drop repeats and mere slivers.
        share, canonical = masks.mean(axis=1), np.packbits(masks ^ masks[:, :1], axis=1)
        unique = np.sort(np.unique(canonical.view(f"V{canonical.shape[1]}"), return_index=True)[1])
        keep = unique[(unique == 0) | (np.abs(share[unique] - 0.5) < 0.47)]
        padded = np.pad(masks[keep][:, snake(size)], [(0, 0), (1, 1)])
        owner, place = np.nonzero(padded[:, 1:] != padded[:, :-1])
        counts = np.bincount(owner, minlength=len(keep)) // 2
        runs = np.insert(place.reshape(-1, 2), np.cumsum(counts)[counts % 2 == 1], 0, axis=0)
        keys, groups = np.unique(keys[keep], return_inverse=True)
        return cls(
            size,
            runs.astype(np.uint16),
            np.r_[0, np.cumsum(counts + counts % 2)],
            groups,
            keys // _ANGLES,
        )

    def subset(self, chosen: Array) -> Templates:
        """Keep the templates that a boolean mask selects."""
        counts = np.diff(self.first)
        first = np.r_[0, np.cumsum(counts[chosen])]
        return Templates(
            self.size, self.runs[np.repeat(chosen, counts)], first, self.groups[chosen], self.kinds
        )


@cache
def stock(size: int) -> Templates:
    """Draw the built-in templates."""
    return Templates.of(size, list(_families(size)))


def with_examples(size: int, windows: Array) -> Templates:
    """Draw the built-in templates, after one kind of the user's own: masks (n, size²)."""
    flat, *others = _families(size)
    return Templates.of(size, [flat, (windows, 0), *others])


def _families(size: int) -> Iterator[tuple[Array, Array | int]]:
    radius, rng = (size - 1) / 2, np.random.default_rng(size)
    y, x = (np.indices((size, size), np.float32) - np.float32(radius)).reshape(2, -1)

    def along(angle: Array, origin_y: Array | float = 0, origin_x: Array | float = 0) -> Array:
        """Measure each pixel along each direction, from each origin."""
        cos, sin = np.cos(angle), np.sin(angle)
        shift = (cos * origin_x + sin * origin_y).astype(np.float32)[:, None]
        return np.asarray(np.float32(cos[:, None]) * x + np.float32(sin[:, None]) * y - shift)

    def every(*axes: Array) -> list[Array]:
        return [grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")]

    def steps(reach: float, step: float) -> Array:
        return np.arange(-(reach // step), reach // step + 1) * step

    yield np.zeros((1, size * size), bool), 0
    fine = 0.5 if size < 10 else 1.0
    turn, shift = every(np.arange(_ANGLES), steps(1.4 * radius, fine) + 0.25)
    yield along(turn * np.pi / _ANGLES) > shift[:, None], turn
    for width in _BAR_WIDTHS:
        if size / 14 < width <= 0.7 * size:
            centre = 0.51 if width % 2 == 0 else 0.01
            turn, shift = every(
                np.arange(_ANGLES), steps(1.2 * radius, max(fine, width // 4)) + centre
            )
            yield (
                np.abs(along(turn * np.pi / _ANGLES) - np.float32(shift[:, None])) < width / 2,
                turn,
            )
    places = steps(radius - 0.5, max(1, size // 8)) + 0.5
    for turns, combine in ((12, np.logical_and), (3, np.logical_xor)):
        turn, *apex = every(np.arange(turns), places, places)
        yield (
            combine(along(turn * np.pi / 6, *apex) > 0, along((turn + 3) * np.pi / 6, *apex) > 0),
            turn % 3,
        )
    for curve, count in ((0.15, 100), (0.3, 250), (0.6, 400), (1.2, 400)):
        angle = rng.uniform(0, 2 * np.pi, count)
        distance = np.float32(np.abs(curve * size + rng.uniform(-radius, radius, (count, 1))))
        yield x * x + y * y - 2 * distance * along(angle) + distance**2 < (curve * size) ** 2, 0
    # Level sets of smooth noise stand for the shapes that have no name.
    for grain in (0.12, 0.2):
        blur = ndimage.gaussian_filter1d(np.eye(2 * size), grain * size, mode="wrap")[:size]
        fields = (blur @ rng.standard_normal((300, 2 * size, 2 * size)) @ blur.T).reshape(300, -1)
        yield fields > fields.std() * rng.random((300, 1)), 0
