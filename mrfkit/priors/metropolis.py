"""Metropolis sampling of a pairwise prior, by single changes or by Cross and Jain's exchanges."""

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.kernels import kernel
from mrfkit.core.lattice import Couplings, Padded


def metropolis(
    labels: Array,
    couplings: Couplings,
    n_classes: int | None,
    n_sweeps: int,
    rng: np.random.Generator,
) -> Array:
    """Evolve `labels`. With `n_classes` None, pixels exchange labels and the shares stay."""
    layout = Padded(labels.shape, couplings.offsets)
    flat = np.full(layout.size, -1, np.int32)
    layout.inside(flat)[:] = labels
    sites = np.flatnonzero(flat >= 0)
    for _ in range(n_sweeps):
        first, second = rng.choice(sites, (2, len(sites)))
        proposals = rng.integers(n_classes, size=len(sites)) if n_classes else None
        allowance = rng.standard_exponential(len(sites))
        _propose(flat, first, second, proposals, allowance, layout.steps, couplings.weights)
    return layout.inside(flat).copy()


@kernel
def _relabel(flat: Array, site: int, label: int, steps: Array, weights: Array) -> float:
    """Change one label, and return the rise in energy."""
    rise = 0.0
    for j in range(len(steps)):
        other = flat[site + steps[j]]
        rise += weights[j] * (int(other == flat[site]) - int(other == label))
    flat[site] = label
    return rise


@kernel
def _propose(
    flat: Array,
    first: Array,
    second: Array,
    proposals: Array | None,
    allowance: Array,
    steps: Array,
    weights: Array,
) -> None:
    for i in range(len(first)):
        a, b = flat[first[i]], flat[second[i]]
        if proposals is None:
            rise = _relabel(flat, first[i], b, steps, weights)
            rise += _relabel(flat, second[i], a, steps, weights)
        else:
            rise = _relabel(flat, first[i], proposals[i], steps, weights)
        # An exponential allowance accepts a rise with probability exp(−rise).
        if rise > allowance[i]:
            flat[first[i]], flat[second[i]] = a, b
