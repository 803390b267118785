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
# So many cliques make a task that is worth its calls.
_CLIQUES = 2**12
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

    def restore(task: tuple[slice, Window]) -> None:
        some, tile = task
        outer, inside = with_halo(tile, _HALO)
        y, target = planes[some, *outer], result[some, *tile]
        # A blank background stays as it is.
        is_varied = y.min(axis=(1, 2)) < y.max(axis=(1, 2))
        target[~is_varied] = y[~is_varied, :1, :1]
        if not len(y := y[is_varied]):
            return
        plan = plans[some.start % len(plans)]
        centres = np.median(y[:, ::8, ::8], axis=(1, 2), keepdims=True)
        hints = None
        if guide is not None:
            hints = hints_from(guide[outer][None].repeat(len(y), axis=0), stride)
        y = np.ascontiguousarray((y - centres) / plan.unit)
        x = descend(plan.weights, y, plan.sensitivities, None, hints, stride)
        target[is_varied] = x[:, *inside] * plan.unit + centres

    count, height, width = planes.shape
    # A plane that is a little larger is not worth another row of halos.
    rows, columns = (math.ceil(n / (_TILE + 2 * _HALO)) for n in (height, width))
    # A lone tile would leave all other threads idle.
    if count * rows * columns == 1 and height > 8 * _HALO:
        rows = 2
    # Tiles start on multiples of the stride, so that all share one grid of cliques.
    tiling = Tiling.even((height, width), (rows, columns), stride)
    # Small planes that share a plan go together, or calls would take longer than the work.
    size = max(_CLIQUES * stride**2 // (height * width), 1) if len(plans) == 1 else 1
    with single_blas:
        each(restore, product((slice(n, n + size) for n in range(0, count, size)), tiling))
    return result
