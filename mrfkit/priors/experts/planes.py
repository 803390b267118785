"""Restoring stacks of planes of any size, under noise of unit variance."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Window
from mrfkit.core.threads import each, single_blas
from mrfkit.core.tiling import Tiling, with_halo
from mrfkit.priors.experts.steps import Weights, descend, hints_from

# A tile's arrays stay in the cache, and what lies beyond its halo has next to no influence.
_TILE, _HALO = 256, 20
# So many lags span any clique.
_WIDEST = 71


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


def restorer_for(
    weights: Weights, shape: tuple[int, ...], correlation: Array, stride: int
) -> Callable[[Array], Array]:
    """Give what restores stacks of planes of this shape, under noise of this autocorrelation."""
    for axis in np.flatnonzero(np.array(shape) == 1):
        # A signal is mirrored into a plane, across which its noise repeats.
        correlation = np.take(correlation, [correlation.shape[axis] // 2] * _WIDEST, axis)
    sensitivities = weights.sensitivities(correlation)
    return lambda planes: restore_planes(weights, planes, sensitivities, stride)
