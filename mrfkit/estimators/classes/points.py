"""A bounded, regular sample of an image, on which classes and their drift are cheap to fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np
from scipy import fft, interpolate, ndimage

from mrfkit.core.component import Array
from mrfkit.core.image import Image, thin
from mrfkit.core.lattice import pairs

#: One pixel in 16 is taken, but no fewer and no more values than these.
_LEAST, _MOST = 2**15, 2**17
#: This share of the pixels at either end may be wild, and so does not set the usual range.
RARE = 0.03

Limits = tuple[Array, Array]


@dataclass(frozen=True)
class Points:
    """Means over blocks of pixels, in channels whose noise is independent and even.

    Attributes
    ----------
    values : ndarray of shape (*shape, n)
        Zero where they are not `valid`. In the image's units they are `centre + values @ axes`.
    steps : ndarray
        The distance between points along each axis, in pixels of the finest one.
    """

    values: Array
    valid: Array
    centre: Array
    axes: Array
    steps: Array

    @classmethod
    def of(cls, image: Image, width: int, limits: Limits, most_channels: int) -> Points:
        """Average blocks of this width, without the pixels that are outside the limits."""
        stride = max(_stride(image), width)
        origin = np.clip(image.some_pixels(1)[0], *limits).astype(float)
        total: Any = 0
        count: Any = 0
        for shift in product(*(range(min(width, n)) for n in image.shape)):
            values, valid = _gathered(image, stride, np.add(shift, (stride - width) // 2))
            valid &= ((values >= limits[0]) & (values <= limits[1])).all(axis=-1)
            total, count = total + (values - origin) * valid[..., None], count + valid
        # A block that is mostly missing would be much noisier than the others.
        valid = count > (count.max() - 1) // 2
        means = total / np.maximum(count, 1)[..., None]
        means += _dither(means[valid], most_channels, means.shape)
        centre = means[valid].mean(axis=0)
        means = (means - centre) * valid[..., None]
        values = means @ _basis(means, valid, most_channels)
        # The axes that were dropped follow from the others as well as they can.
        axes = np.linalg.lstsq(thin(values[valid], 2**13), thin(means[valid], 2**13))[0]
        steps = stride * np.divide(image.spacing, min(image.spacing))
        return cls(values.astype(np.float32), valid, origin + centre, axes, steps)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.valid))

    @property
    def extent(self) -> float:
        """The longest side, in pixels."""
        return float(max(self.steps * self.valid.shape))

    def listed(self, array: Array) -> Array:
        """List the entries of an array that belong to valid points."""
        flat = array.reshape(self.valid.size, *array.shape[self.valid.ndim :])
        return flat if self.count == len(flat) else np.compress(self.valid.ravel(), flat, axis=0)

    def offsets(self, distance: float) -> Array:
        """Give the offset, along each axis that is long enough, to a point about so far away."""
        lags = np.maximum(np.rint(distance / self.steps), 1).astype(int)
        return np.diag(lags)[lags < self.valid.shape]

    def correlation(self, residuals: Array, distance: float = 0) -> tuple[float, int]:
        """Correlate residuals about so many pixels apart. Also count the pairs."""
        total, power, count = 0.0, 0.0, 0
        for offset in self.offsets(distance):
            here, there = pairs(offset, self.valid.shape)
            both = self.valid[here] & self.valid[there]
            a, b = ((residuals[window] * both[..., None]).ravel() for window in (here, there))
            total, power = total + float(a @ b), power + float(a @ a + b @ b) / 2
            count += int(both.sum())
        return total / (power or 1), count

    def smooth(self, values: Array, pitch: float, weights: Array | None = None) -> Array:
        """Average values around knots that are so many pixels apart, and interpolate between."""
        weights = (self.valid if weights is None else weights)[..., None].astype(np.float32)
        counts = np.maximum(np.rint(self.steps * self.valid.shape / pitch), 1).astype(int)
        hats = list(map(_hats, self.valid.shape, counts.tolist(), strict=True))
        total, support = (_along(a, [h[1] for h in hats]) for a in (values * weights, weights))
        # Knots with next to no data stay near zero.
        return _along(total / (support + 0.01 * support.max()), [h[0] for h in hats])

    def without_edges(self) -> Array:
        """Integrate the local median of the gradient, in which drift survives and edges do not."""
        valid, shape = self.valid[..., None], self.valid.shape
        space, divergence, zero = range(len(shape)), np.zeros_like(self.values), np.float32(0)
        for axis in np.flatnonzero(np.array(shape) > 1):
            known = np.delete(valid, 0, axis) & np.delete(valid, -1, axis)
            slope = ndimage.median_filter(np.diff(self.values, axis=axis) * known, 5, axes=[axis])
            divergence += np.diff(slope, axis=axis, prepend=zero, append=zero)
        laplacian = sum(np.ix_(*(2 * np.cos(np.pi * np.arange(n) / n) - 2 for n in shape)))
        waves = fft.dctn(divergence, axes=space) / np.where(laplacian, laplacian, np.inf)[..., None]
        return np.asarray(fft.idctn(waves.astype(np.float32), axes=space))


def widths(image: Image) -> list[int]:
    """List the sides of blocks to try: up to 64 pixels in a block, while enough blocks are left."""
    ndim, most = _ndim(image), max(min(np.count_nonzero(image.valid) // 128, 64), 1)
    return [2**n for n in range(7) if 2 ** (n * ndim) <= most]


def ranges(image: Image) -> Iterator[tuple[Limits, bool]]:
    """Yield ever wider limits: of the usual values, of those in company, and of all.

    Each comes with whether what it adds are patches, and not lone pixels.
    """
    stride, unit = _stride(image), np.eye(image.valid.ndim, dtype=int)
    own, valid = _gathered(image, stride, stride // 2 + 0 * unit[0])
    around = [_gathered(image, stride, stride // 2 + step) for step in (*unit, *-unit)]
    cross = np.array([own[valid], *(np.where(ok[..., None], a, own)[valid] for a, ok in around)])
    if not cross.size:
        cross = image.some_pixels(_MOST)[None]
    own, medians = cross[0].astype(float), np.sort(cross, axis=0)[len(cross) // 2].astype(float)
    low, high = np.quantile(thin(medians, 2**13), [RARE, 1 - RARE], axis=0)
    # Twice the range of the scene, or of strong noise, is beyond what either would reach.
    reach = 2 * np.maximum(high - low, np.ptp(np.quantile(thin(own, 2**13), [0.1, 0.9], 0), 0))
    usual, everything = (low - reach, high + reach), np.full(len(low), np.inf)

    def count_beyond(values: Array, limits: Limits) -> int:
        return int(((values < limits[0]) | (values > limits[1])).any(axis=1).sum())

    if (left := count_beyond(own, usual)) < len(own):
        yield usual, True
    # Lone pixels meet by chance too, but far less often than one time in ten.
    if left and 10 * count_beyond(medians, usual) >= left:
        company = medians.min(axis=0) - reach, medians.max(axis=0) + reach
        left = count_beyond(own, company)
        yield company, True
    if left:
        yield (-everything, everything), False


def _ndim(image: Image) -> int:
    return max(sum(n > 1 for n in image.shape), 1)


def _stride(image: Image) -> int:
    count = int(np.count_nonzero(image.valid))
    budget = max(min(max(count / 16, _LEAST), _MOST) / image.n_channels**0.5, 2**13)
    # Holes cost time too, though less than data.
    return max(round((max(count, image.valid.size / 8) / budget) ** (1 / _ndim(image))), 1)


def _gathered(image: Image, stride: int, shift: Array) -> tuple[Array, Array]:
    """Take every so many pixels from a corner. Those beyond the image repeat its border."""
    spots = (np.arange(0, n, stride) + s for n, s in zip(image.shape, shift, strict=True))
    values, valid = image.values, image.valid
    for axis, spot in enumerate(spots):
        values, valid = (a.take(spot, axis, mode="clip") for a in (values, valid))
    return values, valid


def _dither(values: Array, n_classes: int, shape: tuple[int, ...]) -> Array:
    """Give noise as large as the rounding of the values, which must not pass for classes."""
    steps = []
    for channel in thin(values, 2**13).T:
        distinct = np.unique(channel)
        middle = np.searchsorted(distinct, np.median(channel))
        gaps = np.diff(distinct[max(middle - 1, 0) : middle + 2])
        steps.append(gaps.min() if len(distinct) > n_classes else 0)
    # The same in all channels, so that copies stay copies.
    return np.asarray(steps * (np.random.default_rng(0).random((*shape[:-1], 1), np.float32) - 0.5))


def _basis(values: Array, valid: Array, most: int) -> Array:
    """Even out the steps between neighbours, which are mostly noise. Keep the strongest axes."""
    sizes = np.abs(values).max(axis=tuple(range(valid.ndim)))
    sizes = np.where(sizes > 0, sizes, np.inf)
    points = thin(values[valid], 2**13) / sizes
    steps = thin(np.diff(values[valid], axis=0), 2**13) / sizes
    if len(steps):
        # Long steps are edges, and would pass for noise along the very axis that matters.
        lengths = np.linalg.norm(steps, axis=1, keepdims=True) + 1e-30
        steps *= np.minimum(2 * np.median(lengths) / lengths, 1)
    spread = points.T @ points / len(points)
    noise = steps.T @ steps / max(len(steps), 1) + 1e-6 * spread
    unit = np.sqrt(np.where(noise.diagonal() > 0, noise.diagonal(), 1))
    strengths, directions = np.linalg.eigh(noise / np.outer(unit, unit))
    # Channels that repeat others, or are constant, are dropped.
    is_real = strengths >= 1e-6 * strengths[-1]
    basis = directions[:, is_real] / np.sqrt(strengths[is_real] + 1e-3) / unit[:, None]
    variances, axes = np.linalg.eigh(basis.T @ spread @ basis)
    return np.asarray(basis @ axes[:, -most:] / sizes[:, None] / (variances[-1] ** 0.5 or 1))


@lru_cache(64)
def _hats(length: int, count: int) -> tuple[Any, Any]:
    """Give the matrix that interpolates linearly over so many intervals, and its transpose."""
    places, knots = (np.arange(length) + 0.5) * count / length, np.arange(-1.0, count + 2)
    hats = interpolate.BSpline.design_matrix(places, knots, 1).astype(np.float32)
    return hats, hats.T.tocsr()


def _along(array: Array, matrices: list[Any]) -> Array:
    """Multiply each axis of space by its own matrix."""
    for matrix in matrices:
        array = (matrix @ array.reshape(len(array), -1)).T.reshape(*array.shape[1:], -1)
    return np.ascontiguousarray(np.moveaxis(array, 0, -1))
