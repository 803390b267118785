"""Neighbourhoods, and a memory layout in which a neighbour is a fixed step away."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Window

#: The largest squared distance to a neighbour, for each order (Zhang 1993, section 2.1).
SQUARED_RADIUS = {1: 1, 2: 2, 3: 4}


@dataclass(frozen=True)
class Couplings:
    """What it costs a pixel to disagree with each of its neighbours.

    Attributes
    ----------
    offsets : ndarray of int, of shape (n, ndim)
        Where the neighbours are, in raster order. With each comes its opposite, of equal weight.
    weights : ndarray of shape (n,)
        The cost of disagreeing with each.
    gains : ndarray of shape (n, ...), optional
        A factor on each weight at each pixel.
    costs : ndarray of shape (n_classes, n_classes), optional
        A factor on the weight for each pair of classes; 1 for all unlike pairs by default.
    bias : ndarray of shape (n_classes,), optional
        What each class gains at every pixel.

    Examples
    --------
    >>> Couplings.of({(0, 1): 2.0, (1, 0): 0.5}).energy(np.array([[0, 1], [0, 0]]))
    2.5
    """

    offsets: Array
    weights: Array
    gains: Array | None = None
    costs: Array | None = None
    bias: Array | None = None

    def __post_init__(self) -> None:
        is_sorted = self.offsets.tolist() == sorted(self.offsets.tolist())
        if not (is_sorted and np.array_equal(self.offsets, -self.offsets[::-1])):
            raise ValueError("offsets must be in raster order, and hold the opposite of each.")
        if not np.isfinite(self.weights).all():
            raise ValueError(
                "Weights must be finite. Of parameters left as None, only beta is tuned."
            )
        if not np.allclose(self.weights, self.weights[::-1]):
            raise ValueError("Opposite offsets must have equal weights.")
        if not self.offsets.any(axis=1).all():
            raise ValueError("A pixel cannot be its own neighbour: leave out the offset of zero.")

    @classmethod
    def of(cls, weights: Mapping[tuple[int, ...], float]) -> Couplings:
        """Take a weight for each offset, such as (0, 1). Its opposite gets the same."""
        opposites = {tuple(-step for step in offset): w for offset, w in weights.items()}
        offsets, values = zip(*sorted((opposites | dict(weights)).items()), strict=True)
        return cls(np.array(offsets), np.array(values, dtype=float))

    def check_fits(self, shape: tuple[int, ...]) -> None:
        """Refuse an image of other dimensions than the offsets."""
        _check_dimensions(self.offsets, shape)

    def switched_off(self) -> Couplings:
        """Return couplings under which a sweep is the pointwise rule."""
        return replace(self, weights=np.zeros_like(self.weights))

    def energy(self, labels: Array) -> float:
        """Add up the cost of a labelling, in which negative labels are no data."""
        total = 0.0 if self.bias is None else -self.bias[labels[labels >= 0]].sum()
        for j, offset in enumerate(self.offsets[: len(self.offsets) // 2]):
            here, there = pairs(offset, labels.shape)
            a, b = labels[here], labels[there]
            cost = (a != b if self.costs is None else self.costs[a, b]) * ((a >= 0) & (b >= 0))
            total += self.weights[j] * (
                cost if self.gains is None else cost * self.gains[j][here]
            ).sum(dtype=float)
        return float(total)


def _check_dimensions(offsets: Array, shape: tuple[int, ...]) -> None:
    if offsets.shape[1] != len(shape):
        raise ValueError(
            f"The prior is for {offsets.shape[1]} dimensions, and the image has {len(shape)}."
        )


def neighbours(order: int, ndim: int) -> tuple[Array, Array]:
    """List the offsets of a neighbourhood, and the lowest order that holds each."""
    offsets = np.array(list(product(range(-2, 3), repeat=ndim)))
    squared = (offsets**2).sum(axis=1)
    keep = (squared > 0) & (squared <= SQUARED_RADIUS[order])
    return offsets[keep], 1 + np.searchsorted(list(SQUARED_RADIUS.values()), squared[keep])


def closeness(offsets: Array, spacing: tuple[float, ...]) -> Array:
    """Weaken neighbours as far as unequal pixel sizes move them away; 1 for square pixels."""
    stretched = offsets * np.divide(spacing, min(spacing))
    return np.asarray(np.linalg.norm(offsets, axis=1) / np.linalg.norm(stretched, axis=1))


def pairs(offset: Array, shape: tuple[int, ...]) -> tuple[Window, Window]:
    """Select the pixels that have a neighbour at `offset`, and those neighbours."""

    def inside(steps: Array) -> Window:
        return tuple(
            slice(max(0, -step), max(0, n - max(0, step)))
            for step, n in zip(steps, shape, strict=True)
        )

    return inside(offset), inside(-offset)


class Padded:
    """A flat layout with a margin, so that kernels need neither bounds checks nor dimensions."""

    def __init__(self, shape: tuple[int, ...], offsets: Array) -> None:
        _check_dimensions(offsets, shape)
        margin = np.abs(offsets).max(axis=0, initial=0)
        self._padded = tuple(np.add(shape, 2 * margin).tolist())
        self._inside = tuple(slice(m, m + n) for m, n in zip(margin, shape, strict=True))
        strides = np.cumprod((1, *self._padded[:0:-1]))[::-1]
        rows = np.indices((*shape[:-1], 1)).reshape(len(shape), -1).T
        self.size = int(np.prod(self._padded))
        #: The flat step to each neighbour, and the flat index at which each row starts.
        self.steps: Array = offsets @ strides
        self.starts: Array = (rows + margin) @ strides

    def inside(self, flat: Array) -> Array:
        """View the image within a flat array of shape (..., size)."""
        leading = (slice(None),) * (flat.ndim - 1)
        return flat.reshape(*flat.shape[:-1], *self._padded)[leading + self._inside]
