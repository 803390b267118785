"""The local update that ICM and ICE share: add up the neighbours' beliefs, then decide."""

from functools import partial
from typing import Any

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.kernels import fast_exp, half_tanh, index, kernel
from mrfkit.core.lattice import Couplings, Padded
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.core.threads import in_bands

#: Row starts, steps, weights, gains, and how far each class supports each other one.
Neighbourhood = tuple[Array, Array, Array, Array | None, Array | None]


class Field:
    """Labels and beliefs, laid out for the kernels and updated in raster order.

    Beliefs are zero in the margin and at inactive pixels, which is all it takes to ignore those.
    """

    def __init__(
        self, evidence: Evidence, couplings: Couplings, start: State | None, hard: bool
    ) -> None:
        self.evidence, self._hard, offsets = evidence, hard, couplings.offsets
        self.scores = evidence.biased(couplings.bias)
        self.layout = Padded(evidence.shape, offsets)
        self.belief = np.zeros((len(evidence.scores), self.layout.size), np.float32)
        self.labels = evidence.active.astype(np.min_scalar_type(-evidence.n_classes))
        self.labels -= 1
        self.occupied = evidence.active.any(axis=-1).ravel()
        self._behind = np.flatnonzero(~offsets[:, :-1].any(axis=1) & (offsets[:, -1] < 0))
        if start is not None:
            self.labels[:] = np.where(evidence.active, np.maximum(start.estimate, 0), -1)
            known = (State(self.labels) if hard else start).beliefs(evidence.n_classes)
            np.multiply(known, evidence.active, out=self.layout.inside(self.belief))

    def state(self, change: float = np.inf) -> State:
        return State(self.labels, change, self.layout.inside(self.belief))

    def rows(self, array: Array) -> Array:
        """View an array of shape (n, *shape) as (n, rows, width)."""
        return array.reshape(len(array), len(self.layout.starts), self.evidence.shape[-1])

    def reach(self, couplings: Couplings) -> int:
        """Count how many of those rows away a neighbour can be."""
        strides = np.cumprod((1, *self.evidence.shape[-2:0:-1]))[::-1]
        return int((np.abs(couplings.offsets[:, :-1]) * strides).sum(axis=1).max(initial=0))

    def neighbourhood(self, couplings: Couplings) -> Neighbourhood:
        """Put couplings in the form that `gather` takes."""
        starts, steps = self.layout.starts, self.layout.steps
        weights = couplings.weights.astype(np.float32)
        support = None if couplings.costs is None else (1 - couplings.costs).astype(np.float32)
        if support is not None and len(support) == 2:
            weights, support = weights * (1 - support[0, 1]), None
        if couplings.gains is not None:
            return starts, steps, weights, self.rows(couplings.gains), support
        # Neighbours of no weight fill up the last group.
        middle = [len(steps) // 2] * (-len(steps) % 8 if len(steps) else 8)
        return starts, np.insert(steps, middle, 0), np.insert(weights, middle, 0), None, support

    def totals(self, couplings: Couplings) -> Array:
        """Give each pixel's scores, with what the beliefs of its neighbours add."""
        totals, near = np.empty_like(self.scores), self.neighbourhood(couplings)
        fill = partial(_totals, self.rows(totals), self.rows(self.scores), self.belief, *near)
        in_bands(fill, len(self.layout.starts), totals.size * len(couplings.weights))
        return totals

    def sweep(self, couplings: Couplings) -> State:
        """Update the pixels one by one."""
        scores, labels = self.rows(self.scores), self.rows(self.labels[None])[0]
        near = self.neighbourhood(couplings)
        change = _in_raster_order(self.belief, scores, labels, *near, self._behind, self._hard)
        return self.state(change / max(self.evidence.n_active, 1))


@kernel
def group(start: int, steps: Array, weights: Array, j: int) -> tuple[Any, Any, Any]:
    """Take four neighbours from `j` on, with their opposites: as many as fit in registers."""
    a, b, c, d = steps[j], steps[j + 1], steps[j + 2], steps[j + 3]
    before = index(start + a), index(start + b), index(start + c), index(start + d)
    after = index(start - a), index(start - b), index(start - c), index(start - d)
    return before, after, (weights[j], weights[j + 1], weights[j + 2], weights[j + 3])


@kernel
def weighted_sum(belief: Array, k: int, x: int, neighbours: tuple[Any, Any, Any]) -> Any:
    """Add up the weighted beliefs in class `k` of a `group` of the neighbours of pixel `x`."""
    before, after, weights = neighbours
    total = np.float32(0)
    for j in range(4):
        total += weights[j] * (belief[k, before[j] + x] + belief[k, after[j] + x])
    return total


@kernel
def gather(
    total: Array,
    scores: Array,
    belief: Array,
    row: int,
    start: int,
    steps: Array,
    weights: Array,
    gains: Array | None,
    support: Array | None,
) -> None:
    """Add to the scores of a row the weighted beliefs of its neighbours."""
    along = range(index(total.shape[1]))
    for k in range(len(total)):
        for x in along:
            total[k, x] = scores[k, row, x] if support is None else 0
        if gains is None:
            for j in range(0, len(steps) // 2, 4):
                neighbours = group(start, steps, weights, j)
                for x in along:
                    total[k, x] += weighted_sum(belief, k, x, neighbours)
        else:
            for j in range(len(steps)):
                there, weight = index(start + steps[j]), weights[j]
                for x in along:
                    total[k, x] += weight * gains[j, row, x] * belief[k, there + x]
    if support is not None:
        sums = total.copy()
        total[:] = scores[:, row]
        for k in range(len(total)):
            for other in range(len(total)):
                for x in along:
                    total[k, x] += support[k, other] * sums[other, x]


@kernel
def _totals(
    totals: Array,
    scores: Array,
    belief: Array,
    starts: Array,
    steps: Array,
    weights: Array,
    gains: Array | None,
    support: Array | None,
    first: int,
    last: int,
) -> None:
    total = np.empty((len(scores), scores.shape[2]), np.float32)
    for row in range(first, last):
        gather(total, scores, belief, row, starts[row], steps, weights, gains, support)
        for k in range(len(total)):
            for x in range(index(total.shape[1])):
                totals[k, row, x] = total[k, x]


@kernel
def _in_raster_order(
    belief: Array,
    scores: Array,
    labels: Array,
    starts: Array,
    steps: Array,
    weights: Array,
    gains: Array | None,
    support: Array | None,
    behind: Array,
    hard: bool,
) -> float:
    planes, n_rows, width = scores.shape
    total, value = np.empty((planes, width), np.float32), np.empty(planes, np.float32)
    change = 0.0
    for row in range(n_rows):
        gather(total, scores, belief, row, starts[row], steps, weights, gains, support)
        for x in range(width):
            if labels[row, x] < 0:
                continue
            label = 0
            for k in range(planes):
                value[k] = total[k, x]
                label = k if value[k] > value[label] else label
            if planes == 1:
                label = int(value[0] > 0)
                value[0] = 2 * label - 1 if hard else half_tanh(value[0])
            else:
                best, norm = value[label], 0.0
                for k in range(planes):
                    value[k] = (k == label) if hard else fast_exp(value[k] - best)
                    norm += value[k]
                for k in range(planes):
                    value[k] /= norm
            labels[row, x] = label
            for k in range(planes):
                step = value[k] - belief[k, starts[row] + x]
                if step == 0:
                    continue
                belief[k, starts[row] + x] = value[k]
                change += abs(step)
                # The rest of the row was added up before this pixel changed.
                for j in behind:
                    ahead = x - steps[j]
                    if ahead < width:
                        gain = 1.0 if gains is None else gains[j, row, ahead]
                        if support is None:
                            total[k, ahead] += weights[j] * gain * step
                        else:
                            for other in range(planes):
                                total[other, ahead] += support[other, k] * weights[j] * gain * step
    return change / 2


@kernel
def exponentiate(total: Array, work: Array, labels: Array, active: Array) -> None:
    """Find each pixel's best class, turn `total` into odds against it, and sum those in work[1]."""
    along = range(index(total.shape[1]))
    for x in along:
        work[0, x], work[1, x], labels[x] = total[0, x], 0, 0 if active[x] else -1
    for k in range(1, len(total)):
        for x in along:
            labels[x] = k if (total[k, x] > work[0, x]) & active[x] else labels[x]
            work[0, x] = max(work[0, x], total[k, x])
    for k in range(len(total)):
        for x in along:
            total[k, x] = fast_exp(total[k, x] - work[0, x])
            work[1, x] += total[k, x]
