"""Impulses: pixels whose value has been replaced by one that says nothing of the scene.

A true pixel is close to one of its true neighbours, or to the surface through all of them. An
impulse follows a law of its own. Which pixels are which is found by sweeps of mean field.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.filters import median_of_nine, smooth_fill
from mrfkit.core.image import Image, Window
from mrfkit.core.kernels import kernel
from mrfkit.core.threads import each
from mrfkit.core.tiling import Tiling, with_halo

BINS, SWEEPS = 256, 3
# A neighbour's place, its weight, and its share in the surface.
_RING = np.array(
    [
        (i, j, *((0.5, -0.2) if i * j else (1, 0.45)))
        for i, j in product((-1, 0, 1), repeat=2)
        if i or j
    ]
)
_ROW = np.array([(0, j, 1 / abs(j), (2 / 3, -1 / 6, 0)[abs(j) - 1]) for j in (-3, -2, -1, 1, 2, 3)])
# These, and the ring's weights, were fitted to simulated scenes and Kodak pictures.
#: How close a pixel is to a neighbour, in deviations of the noise and in the neighbours' spread.
_OF_NOISE, _OF_SPREAD = 0.8, 0.15
#: The share of pixels that follow the surface instead, as the peaks of stars do.
_CURVED = 0.15


@dataclass(frozen=True)
class Impulses:
    """The impulses of one channel.

    Attributes
    ----------
    share : float
    low, span : float
        The range of their values.
    law, seen : ndarray of shape (BINS,)
        How many of the impulses, and how many of all pixels, lie in each part of that range. Salt
        and pepper lie in two.
    """

    share: float
    low: float
    span: float
    law: Array
    seen: Array

    @classmethod
    def of(cls, image: Image, share: float, deviation: Callable[[Array], Array]) -> Self:
        """Learn the law in an image of one channel, by two steps of EM from an even one."""
        pixels, even = image.pixels()[:, 0].astype(float), np.full(BINS, 1 / BINS)
        span = max(np.ptp(pixels), deviation(pixels[:1])[0])
        found = cls(share, pixels.min(), span, even, even)
        bins = found._bins(pixels)
        found = replace(found, seen=np.bincount(bins, minlength=BINS) / len(bins) + 1e-9)
        for _ in range(2):
            trust = found.mended(smooth_fill(image)[..., 0], deviation)[1][image.valid]
            wild = np.bincount(bins, 1 - trust, BINS) + 1e-9
            # A sample need not show every value that an impulse can have.
            found = replace(found, law=0.97 * wild / wild.sum() + 0.03 * even)
        return found

    def density(self, y: Array) -> Array:
        """Give the density of impulses at these values. All of it adds up to their share."""
        return np.asarray(self.share * BINS / self.span * self.law[self._bins(y)])

    def _bins(self, y: Array) -> Array:
        return np.clip((y - self.low) / self.span * BINS, 0, BINS - 1).astype(int)

    def mended(self, values: Array, deviation: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Give each pixel's value without impulses, and the probability that it is true."""
        planes = values.reshape(-1, *(1, *values.shape)[-2:])
        height, width = planes.shape[1:]
        around = _ROW if height == 1 else _ROW[:, [1, 0, 2, 3]] if width == 1 else _RING
        results = np.empty(planes.shape, planes.dtype), np.empty(planes.shape, np.float32)

        def mend(task: tuple[int, Window]) -> None:
            n, tile = task
            outer, inside = with_halo(tile, 3 * SWEEPS + 1)
            y = np.array(planes[n][outer], float, order="C")
            wild = self.density(y) / (1 - self.share)
            trust = np.maximum(1 - self.share * self.law / self.seen, 0.01)[self._bins(y)]
            # The wildest values would spoil their neighbours in the first sweep.
            x = np.where(trust < 0.5, median_of_nine(y[..., None])[..., 0], y)
            for _ in range(SWEEPS):
                x, trust = _sweep(y, x, trust, deviation(x), wild, np.ascontiguousarray(around))
            results[0][n][tile], results[1][n][tile] = x[inside], trust[inside]

        each(mend, product(range(len(planes)), Tiling.of((height, width), 2**16)))
        return results[0].reshape(values.shape), results[1].reshape(values.shape)


@kernel
def _student(gap: float, scale: float) -> float:
    """Give the density of Student's t with three degrees of freedom, and deviation `scale`."""
    far = min(abs(gap) / scale, 1e20)
    return 2 / np.pi / scale / ((1 + far * far) * (1 + far * far))


@kernel
def _sweep(
    y: Array, x: Array, trust: Array, noise: Array, wild: Array, around: Array
) -> tuple[Array, Array]:
    (height, width), count, full = y.shape, len(around), around[:, 2].sum()
    mended, trusted = np.empty_like(y), np.empty_like(y)
    values, weights = np.empty(count), np.empty(count)
    for i in range(height):
        for j in range(width):
            total = mean = surface = spread = likeness = best = 0.0
            for k in range(count):
                a, b = abs(i + int(around[k, 0])), abs(j + int(around[k, 1]))
                a, b = max(min(a, 2 * height - 2 - a), 0), max(min(b, 2 * width - 2 - b), 0)
                values[k], weights[k] = x[a, b], around[k, 2] * trust[a, b] + 1e-4
                total += weights[k]
                mean += weights[k] * values[k]
                surface += around[k, 3] * values[k]
            mean /= total
            for k in range(count):
                spread += weights[k] / total * abs(values[k] - mean)
            near = _OF_NOISE * noise[i, j] + _OF_SPREAD * spread
            for k in range(count):
                term = weights[k] / total * _student(y[i, j] - values[k], near)
                likeness, best = likeness + term, max(best, term)
            # Two impulses side by side must not vouch for each other.
            likeness -= 0.95 * best
            likeness += _CURVED * (_student(y[i, j] - surface, near + spread) - likeness)
            trusted[i, j] = likeness / (likeness + wild[i, j])
            # The surface is only as good as the neighbours are.
            guess = min(max(surface, values.min()), values.max())
            guess = mean + (guess - mean) * (total / full) ** 4
            mended[i, j] = guess + trusted[i, j] * (y[i, j] - guess)
    return mended, trusted
