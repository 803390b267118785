"""Restoring stacks of planes of any size, under noise of unit variance."""

import math
from itertools import product

import numpy as np
from scipy import fft

from mrfkit.core.component import Array
from mrfkit.core.image import Window
from mrfkit.core.threads import each, single_blas
from mrfkit.core.tiling import Tiling, with_halo
from mrfkit.priors.experts.steps import Weights, descend, hints_from

# A tile's arrays stay in the cache, and what lies beyond its halo has next to no influence.
_TILE, _HALO, _DEPTH = 256, 20, 4
# So many lags span any clique.
_WIDEST = 71
# The share of the residual that a second round gets back, and the noise that it then has in all.
_FED_BACK, _LEFT = np.float32(0.3), np.float32(0.38)


def restore_planes(
    weights: Weights, planes: Array, sensitivities: Array, stride: int, guides: Array | None = None
) -> Array:
    """Restore each of a stack of planes (n, height, width)."""
    result = np.empty_like(planes)

    def restore(task: tuple[int, Window]) -> None:
        n, tile = task
        outer, inside = with_halo(tile, _HALO)
        y = planes[n][outer][None]
        if y.min() == y.max():  # A blank background stays as it is.
            result[n][tile] = y.flat[0]
            return
        guide = None if guides is None else np.ascontiguousarray(guides[n][outer][None])
        hints = None if guide is None else hints_from(guide, stride)
        centre = np.median(y[0, ::8, ::8])
        x = descend(weights, np.ascontiguousarray(y - centre), sensitivities, None, hints, stride)
        result[n][tile] = x[0][inside] + centre

    count, height, width = planes.shape
    rows, columns = math.ceil(height / _TILE), math.ceil(width / _TILE)
    # A lone tile would leave all other threads idle.
    if count * rows * columns == 1 and height > 8 * _HALO:
        rows = 2
    # Tiles start on multiples of the stride, so that all share one grid of cliques.
    tiling = Tiling.even((height, width), (rows, columns), stride)
    with single_blas:
        each(restore, product(range(count), tiling))
    return result


def restore_volume(
    weights: Weights, volume: Array, correlation: Array, is_solid: bool, stride: int
) -> Array:
    """Restore (depth, height, width), under noise of this autocorrelation within a plane."""
    for axis in np.flatnonzero(np.array(volume.shape[1:]) == 1):
        # A signal is mirrored into a plane, across which its noise repeats.
        correlation = np.take(correlation, [correlation.shape[axis] // 2] * _WIDEST, axis)
    sensitivities = weights.sensitivities(correlation)
    if len(volume) == 1:
        return restore_planes(weights, volume, sensitivities, stride)
    if correlation.size > 1 or not is_solid or min(volume.shape) < 8:
        return _in_slabs(weights, volume, sensitivities, stride)

    def three_ways(y: Array) -> Array:
        ways = (
            restore_planes(weights, np.moveaxis(y, axis, 0), sensitivities, stride)
            for axis in range(3)
        )
        return np.asarray(sum(np.moveaxis(way, 0, axis) for axis, way in enumerate(ways)) / 3)

    # A second round lets each family of planes build on what the other two found.
    first = three_ways(volume)
    return _LEFT * three_ways((first + _FED_BACK * (volume - first)) / _LEFT)


def is_solid(volume: Array, valid: Array) -> bool:
    """Tell whether a volume looks much the same across its planes as within them."""

    def detail(axis: int) -> float:
        both = np.delete(valid, 0, axis) & np.delete(valid, -1, axis)
        steps = np.diff(volume, axis=axis)[both]
        return float(np.minimum(steps**2, 400).sum() / max(len(steps), 1) - 2)

    return volume.ndim == 3 and detail(0) < 4 * max(detail(2), 0.05)


def _in_slabs(weights: Weights, volume: Array, sensitivities: Array, stride: int) -> Array:
    """Restore the cosine transforms of overlapping slabs, whose means hold most of the image."""
    depth = min(_DEPTH, len(volume))
    total, count = np.zeros_like(volume), np.zeros(len(volume), np.float32)
    for top in {*range(0, len(volume) - depth, max(depth // 2, 1)), len(volume) - depth}:
        slab = slice(top, top + depth)
        waves = restore_planes(
            weights, fft.dct(volume[slab], axis=0, norm="ortho"), sensitivities, stride
        )
        total[slab] += fft.idct(waves, axis=0, norm="ortho")
        count[slab] += 1
    total /= count[:, None, None]
    return total
