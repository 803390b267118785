"""Restoring stacks of planes of any size, under noise of unit variance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Window
from mrfkit.core.threads import each, single_blas
from mrfkit.core.tiling import Tiling, with_halo
from mrfkit.priors.experts.networks import Network, peak_of
from mrfkit.priors.experts.steps import Weights, descend, hints_from

# A tile's arrays stay in the cache, and what lies beyond its halo has next to no influence.
_TILE, _HALO = 256, 20
# So many lags span any clique.
_WIDEST = 71
#: Coloured noise is measured with caution. This much more is best for simulated cameras.
_MARGIN = 0.25


@dataclass(frozen=True)
class Plan:
    """How to restore a plane: its weights, their sensitivities, and the unit of its values."""

    weights: Weights
    sensitivities: Array
    unit: float

    @classmethod
    def of(cls, network: Network, shape: tuple[int, ...], correlation: Array) -> Plan:
        """Plan for planes of this shape, under noise of unit variance and this autocorrelation."""
        signals = np.flatnonzero(np.array(shape) == 1)
        for axis in signals:
            correlation = np.take(correlation, [correlation.shape[axis] // 2], axis)
        weights, lags = network.suited_to(correlation)
        for axis in signals:
            # A signal is mirrored into a plane, across which its noise repeats.
            lags = lags.repeat(_WIDEST, axis)
        peak = peak_of(correlation)
        return cls(weights, weights.sensitivities(lags), peak**0.5 * (1 + _MARGIN * (1 - 1 / peak)))


def restore_planes(
    plans: Sequence[Plan], planes: Array, stride: int, guide: Array | None = None
) -> Array:
    """Restore a stack of planes (n, height, width), by a plan for each or one for all."""
    result = np.empty_like(planes)

    def restore(task: tuple[int, Window]) -> None:
        n, tile = task
        outer, inside = with_halo(tile, _HALO)
        y = planes[n][outer][None]
        if y.min() == y.max():  # A blank background stays as it is.
            result[n][tile] = y.flat[0]
            return
        plan, centre = plans[n % len(plans)], np.median(y[0, ::8, ::8])
        hints = None
        if guide is not None:
            hints = hints_from(np.ascontiguousarray(guide[outer][None]), stride)
        y = np.ascontiguousarray((y - centre) / plan.unit)
        x = descend(plan.weights, y, plan.sensitivities, None, hints, stride)
        result[n][tile] = x[0][inside] * plan.unit + centre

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
