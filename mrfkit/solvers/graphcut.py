"""Exact minimisation for two classes, and α-expansion for more."""

from collections.abc import Iterator

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.contracts import methods_of
from mrfkit.core.kernels import argmax, index, kernel
from mrfkit.core.lattice import Couplings, Padded
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.core.threads import in_bands
from mrfkit.priors import Prior
from mrfkit.priors.protocols import Coupled
from mrfkit.solvers.base import Solver
from mrfkit.solvers.conditionals import conditional
from mrfkit.solvers.kernels.maxflow import MAX_NEIGHBOURS, source_side


class GraphCut(Solver):
    """Minimise the energy by minimum cuts.

    For two classes one cut gives the exact MAP labelling (Greig et al. 1989). For more, an
    iteration offers each class in turn to all pixels at once (α-expansion; Boykov et al. 2001),
    which never raises the energy. A compatibility matrix must then obey the triangle inequality.
    Its probabilities are each pixel's given the labels of its neighbours.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> from mrfkit.likelihoods import Gaussian
    >>> from mrfkit.priors import Ising
    >>> model = Segmenter(Ising(1), Gaussian(1), GraphCut(), levels=(0, 1))
    >>> model.fit_transform([[-1, 0, 1, 1, 0, -1]]).tolist()
    [[0, 0, 0, 0, 0, 0]]
    """

    needs = methods_of(Coupled)
    tolerance = 0.0

    def _lacking(self, prior: Prior) -> list[str]:
        return super()._lacking(prior) or ["couplings that only attract"] * prior.repels

    def iterate(
        self, prior: Coupled, problem: Evidence, start: State | None = None
    ) -> Iterator[State]:
        couplings = prior.couplings(problem)
        costs = _metric(couplings, problem.n_classes)
        scores = problem.biased(couplings.bias)
        pointwise = scores[0] > 0 if len(scores) == 1 else argmax(scores)
        first = pointwise if start is None else np.maximum(start.estimate, 0)
        labels = np.where(problem.active, first.astype(np.min_scalar_type(-len(costs))), -1)
        yield conditional(problem, couplings, State(labels))
        if problem.n_classes == 2:
            labels = _expand(np.minimum(labels, 0), 1, scores[0], couplings, costs)
            yield conditional(problem, couplings, State(labels, 0.0))
            return
        while True:
            before = labels
            for alpha in range(problem.n_classes):
                gain = scores[alpha] - np.take_along_axis(scores, labels[None], axis=0)[0]
                labels = _expand(labels, alpha, gain, couplings, costs)
            change = np.count_nonzero(labels != before) / max(problem.n_active, 1)
            yield conditional(problem, couplings, State(labels, float(change)))


def _metric(couplings: Couplings, n_classes: int) -> Array:
    if len(couplings.offsets) > MAX_NEIGHBOURS or (couplings.weights < 0).any():
        raise ValueError(
            f"GraphCut takes up to {MAX_NEIGHBOURS} neighbours, of no negative weight."
        )
    costs = 1 - np.eye(n_classes) if couplings.costs is None else couplings.costs
    shortcuts = np.argwhere(costs[:, None] > (costs[:, :, None] + costs) * (1 + 1e-9))
    if len(shortcuts):
        a, b, c = shortcuts[0]
        raise ValueError(
            "GraphCut needs a compatibility matrix that obeys the triangle inequality, but classes "
            f"{a} and {c} cost more than the way through {b}. ICM, ICE and Annealing take any."
        )
    return costs.astype(np.float32)


def _expand(labels: Array, alpha: int, gain: Array, couplings: Couplings, costs: Array) -> Array:
    """Move to class `alpha` the set of pixels that lowers the energy most."""
    layout = Padded(labels.shape, couplings.offsets)
    flat, excess = np.full(layout.size, -1, labels.dtype), np.zeros(layout.size, np.float32)
    layout.inside(flat)[:], layout.inside(excess)[:] = labels, gain
    capacity = np.zeros((layout.size, len(layout.steps)), np.float32)
    rows = len(layout.starts), labels.shape[-1]
    gains = None if couplings.gains is None else couplings.gains.reshape(len(layout.steps), *rows)
    near = layout.starts, layout.steps, couplings.weights.astype(np.float32), gains

    def build(first: int, last: int) -> None:
        _build(excess, capacity, flat, alpha, costs, *near, rows[1], first, last)

    in_bands(build, rows[0], capacity.size)
    return np.where(layout.inside(source_side(excess, capacity, layout.steps)), alpha, labels)


@kernel
def _build(
    excess: Array,
    capacity: Array,
    labels: Array,
    alpha: int,
    costs: Array,
    starts: Array,
    steps: Array,
    weights: Array,
    gains: Array | None,
    width: int,
    first: int,
    last: int,
) -> None:
    """Split each pair's costs into an arc, paid if one end alone moves, and a term for each end."""
    for row in range(first, last):
        for x in range(width):
            p = starts[row] + x
            own = labels[index(p)]
            total = np.float64(excess[index(p)])
            for j in range(len(steps) if own >= 0 and own != alpha else 0):
                other = labels[index(p + steps[j])]
                if other >= 0:
                    weight = weights[j] if gains is None else weights[j] * gains[j, row, x]
                    stay, move = costs[index(own), index(other)], costs[alpha, index(other)]
                    # A neighbour that has this class already is not in the graph.
                    arc = 0 if other == alpha else (costs[index(own), alpha] + move - stay) / 2
                    capacity[index(p), j] = weight * arc
                    total -= weight * (move - stay - arc)
            excess[index(p)] = total if own >= 0 and own != alpha else 0
