"""The one form of an image that everything between the containers works on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mrfkit.core.component import Array

Window = tuple[slice, ...]


@dataclass(frozen=True)
class Image:
    """Values on a lattice of one to three dimensions.

    Attributes
    ----------
    values : ndarray of shape (..., n_channels)
        Finite floats in the user's units. They may be the user's own memory: never write to them.
    valid : ndarray of bool, with the axes of space
        False where there is no data. The values there mean nothing.
    spacing : tuple of float
        The size of a pixel along each axis.
    extras : dict of ndarray
        Floats of shape (..., n) that go with the image, by name, with NaN for no data.
    origin : tuple of int
        Where its first pixel lies, if it is a window of a larger image.
    partial : ndarray, optional
        The values with NaN for no data, if some pixel lacks only some channels. It is not `valid`.
    """

    values: Array
    valid: Array
    spacing: tuple[float, ...]
    extras: dict[str, Array] = field(default_factory=dict)
    origin: tuple[int, ...] = ()
    partial: Array | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, values: Array, spacing: tuple[float, ...], *rest: Any) -> Image:
        """Take floats in which NaN is no data."""
        missing = np.isnan(values)
        if not missing.any():
            return cls(values, np.ones(values.shape[:-1], bool), spacing, *rest)
        valid = np.asarray(~missing.any(axis=-1))
        # An ordinary pixel stands in for the missing ones, so that any likelihood can take them.
        ordinary = np.nan_to_num(values[np.unravel_index(valid.argmax(), valid.shape)])
        partial = None if missing[~valid].all() else values
        filled = np.where(valid[..., None], values, ordinary)
        return cls(filled, valid, spacing, *rest, partial=partial)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.valid.shape

    @property
    def n_channels(self) -> int:
        return int(self.values.shape[-1])

    def with_nan(self) -> Array:
        """Give the values, with NaN for no data."""
        return np.where(self.valid[..., None], self.values, np.nan)

    def pixels(self) -> Array:
        """List the valid pixels, as an array of shape (n, n_channels)."""
        flat = self.values.reshape(-1, self.n_channels)
        return flat if self.valid.all() else np.compress(self.valid.ravel(), flat, axis=0)

    def some_pixels(self, limit: int) -> Array:
        """List up to `limit` valid pixels from all over, without a copy of the rest."""
        valid, flat = self.valid.reshape(-1), self.values.reshape(-1, self.n_channels)
        return thin(flat, limit) if valid.all() else flat[thin(np.flatnonzero(valid), limit)]


def thin(rows: Array, limit: int) -> Array:
    """Keep at most `limit` rows, always the same, with no period that a texture could share."""
    if len(rows) <= limit:
        return rows
    bounds = np.arange(limit + 1) * len(rows) // limit
    return rows[np.random.default_rng(0).integers(bounds[:-1], bounds[1:])]
