"""A bounded, regular sample of an image, on which smooth fields are cheap to fit."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np
from scipy import fft, ndimage

from mrfkit.core.component import Array
from mrfkit.core.filters import block_sums
from mrfkit.core.image import Image
from mrfkit.core.sampling import sample_of
from mrfkit.estimators.classes.seeding import WILD, despiked

_BUDGET = 2**17
_CELL = 4


class Points:
    """Means over blocks of `width` pixels, without values outside `limits`.

    Attributes
    ----------
    y : ndarray of shape (n, n_channels)
        The points, less `centre` and divided by `unit`.
    cells : tuple of int
        The shape of the grid on which fields live. A cell is `cell` pixels across.
    """

    def __init__(self, image: Image, width: int, limits: tuple[Array, Array]) -> None:
        stride = max(int(np.ceil((image.values.size / _BUDGET) ** (1 / _ndim(image)))), width)
        side = max(round(_CELL / stride), 1)
        grid = [np.arange(0, n, stride) + (stride - width) // 2 for n in image.shape]
        middle = (limits[0] + limits[1]) / 2
        total = np.zeros((*map(len, grid), image.n_channels))
        count = np.zeros(total.shape[:-1], np.float32)
        for shift in product(*(range(min(width, n)) for n in image.shape)):
            at = np.ix_(
                *(
                    np.minimum(g + s, n - 1)
                    for g, s, n in zip(grid, shift, image.shape, strict=True)
                )
            )
            values = image.values[at]
            usable = image.valid[at] & ((values >= limits[0]) & (values <= limits[1])).all(axis=-1)
            total += (values - middle) * usable[..., None]
            count += usable
        self.valid = valid = count > 0
        y = total[valid] / count[valid][:, None]
        mean = y.sum(axis=0) / max(len(y), 1)
        self.centre, self.unit = (
            middle + mean,
            float(np.linalg.norm(y - mean) / max(y.size, 1) ** 0.5) or 1.0,
        )
        self.y = ((y - mean) / self.unit).astype(np.float32)
        self.cell, self.cells = stride * side, block_sums(valid, side).shape
        self._cell_of = np.ravel_multi_index(
            tuple(i // side for i in np.nonzero(valid)), self.cells
        )
        self._frequency = np.sqrt(sum(np.ix_(*((np.arange(n) / (2 * n)) ** 2 for n in self.cells))))

    def at(self, field: Array) -> Array:
        """Read a field (*cells, n_channels) at the points."""
        return field.reshape(-1, field.shape[-1]).take(self._cell_of, axis=0)

    def sums(self, values: Array) -> Array:
        """Add up values (n, n_channels) in each cell, giving (n_channels, *cells)."""
        sums = [np.bincount(self._cell_of, column, self._frequency.size) for column in values.T]
        return np.reshape(sums, (-1, *self.cells)).astype(np.float32)

    def powers(self, values: Array, wavelengths: Sequence[float]) -> list[Array]:
        """List the power of each wave, in the bands between these wavelengths in cells."""
        spectrum = fft.dctn(self.sums(values), axes=range(-len(self.cells), 0), norm="ortho")
        power, frequency = np.square(spectrum).sum(axis=0), self._frequency
        return [power[(frequency <= 1 / a) & (frequency > 1 / b)] for a, b in pairwise(wavelengths)]

    def smooth(
        self, values: Array, wavelength: float, slope: Array | None = None, doubt: float = 0.01
    ) -> Array:
        """Fit `values` by `slope` times a field with detail down to about this wavelength.

        The field shrinks to zero where it has less than `doubt` times the most data.
        """
        slope = np.ones_like(values) if slope is None else slope
        keep = np.exp(-0.5 * np.minimum(1.5 * wavelength * self._frequency, 8) ** 2).astype(
            np.float32
        )
        axes = range(-len(self.cells), 0)

        def blur(sums: Array) -> Array:
            return np.asarray(fft.idctn(keep * fft.dctn(sums, axes=axes), axes=axes))

        target, weight = self.sums(slope * values), self.sums(slope**2)
        support = blur(weight)
        support = np.abs(support) + doubt * support.max() + 1e-30
        field = blur(target) / support
        # Smoothing what is left restores the slopes that an average flattens.
        field += blur(target - weight * field) / support
        return np.asarray(np.moveaxis(field, 0, -1))


def without_edges(points: Points) -> Array:
    """Integrate the local median of the gradient, in which shading survives and edges do not."""
    valid = points.valid[..., None]
    grid = np.zeros((*points.valid.shape, points.y.shape[1]), np.float32)
    grid[points.valid] = points.y
    space, divergence, zero = range(grid.ndim - 1), np.zeros_like(grid), np.float32(0)
    for axis in np.flatnonzero(np.array(points.valid.shape) > 1):
        known = np.delete(valid, 0, axis) & np.delete(valid, -1, axis)
        slope = ndimage.median_filter(np.diff(grid, axis=axis) * known, 5, axes=[axis])
        divergence += np.diff(slope, axis=axis, prepend=zero, append=zero)
    laplacian = sum(np.ix_(*(2 * np.cos(np.pi * np.arange(n) / n) - 2 for n in points.valid.shape)))
    spectrum = fft.dctn(divergence, axes=space) / np.where(laplacian, laplacian, np.inf)[..., None]
    surface = fft.idctn(spectrum.astype(np.float32), axes=space)[points.valid]
    return points.smooth(surface - surface.mean(axis=0), max(points.cells) / 4)


def _ndim(image: Image) -> int:
    return max(sum(n > 1 for n in image.shape), 1)


def ever_smoother(image: Image) -> Iterator[Points]:
    """Yield points that average ever more pixels, from as few as the noise calls for."""
    part = sample_of([image], 2**15, 32, rare=True)
    planes, unit = despiked(part)
    usual = unit * planes[:, part.valid].T.astype(float) + part.pixels()[0]
    low, high = np.quantile(usual, [0.03, 0.97], axis=0)
    reach = WILD / 2 * np.where(high > low, high - low, np.inf)
    low, high = (
        np.maximum(usual.min(axis=0), low - reach),
        np.minimum(usual.max(axis=0), high + reach),
    )
    steps = np.diff(np.clip(part.values, low, high), axis=-2)[
        part.valid[..., 1:] & part.valid[..., :-1]
    ]
    noise = np.sqrt(np.pi) / 2 * np.abs(steps).sum(dtype=float) / max(steps.size, 1)
    contrast = np.sqrt(max(usual.var(axis=0).mean() - noise**2, 0.02 * noise**2, 1e-300))
    width = int(np.clip(np.ceil((noise / (0.4 * contrast)) ** (2 / _ndim(image)) - 0.2), 1, 4))
    while width ** _ndim(image) <= 64:
        yield Points(image, width, (low - (high - low) / 2, high + (high - low) / 2))
        width *= 2
