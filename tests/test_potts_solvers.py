"""Cuts against brute force, and samplers against enumeration, on tiny lattices."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from scipy.sparse.csgraph import maximum_flow

from mrfkit.core.lattice import Padded, neighbours
from mrfkit.priors import Ising, Potts
from mrfkit.solvers import ICE, ICM, Annealing, CoarseToFine, Gibbs, GraphCut
from mrfkit.solvers.kernels import maxflow
from tests.helpers import blobs, error, known, noisy, seeds

ORDINAL = np.abs(np.subtract.outer(range(3), range(3)))
tiny = st.sampled_from([(9,), (2, 4), (3, 3), (1, 5), (2, 2, 2)])


def energies(y, n_classes, beta, order=2, costs=None, bias=None, guide=None):
    """List every labelling and its energy, for unit noise and a guide's contrast of 1."""
    x = np.array(list(product(range(n_classes), repeat=y.size)))
    costs = 1 - np.eye(n_classes) if costs is None else costs
    present = ~np.isnan(y.ravel())
    total = np.nansum((y.ravel() - x) ** 2 / 2 + np.log(2 * np.pi) / 2, axis=1)
    if bias is not None:
        total -= (np.array(bias)[x] * present).sum(axis=1)
    for (i, s), (j, t) in product(enumerate(np.ndindex(y.shape)), repeat=2):
        if (
            i < j
            and present[i]
            and present[j]
            and np.sum(np.subtract(s, t) ** 2) <= 2 ** (order - 1)
        ):
            gain = 1 if guide is None else np.exp(-((guide[s] - guide[t]) ** 2) / 2)
            total += beta * gain * costs[x[:, i], x[:, j]]
    return x.reshape(-1, *y.shape), total


@settings(max_examples=60)
@given(tiny, st.floats(0, 1.5), st.integers(1, 3), st.booleans(), seeds)
def test_the_cut_is_the_least_energy(shape, beta, order, guided, seed):
    y = noisy(np.full(shape, 0.5), 2, seed)
    y.flat[3] = np.nan
    guide, bias = noisy(np.zeros(shape), 1, seed + 1) if guided else None, (0.2, -0.1)
    prior = Potts(beta, order, bias=bias, contrast=1)
    model = known(prior, solver=GraphCut(), axes="zyx"[-len(shape) :])
    labels = model.fit_transform(y, guide=guide)
    least = energies(y, 2, beta, order, bias=bias, guide=guide)[1].min()
    assert model.energy(y, labels, guide=guide) == pytest.approx(least, abs=1e-5)


@given(st.integers(1, 2), seeds)
def test_joined_bands_reach_the_maximum_flow(order, seed):
    rng, offsets = np.random.default_rng(seed), neighbours(order, 2)[0]
    layout = Padded((60, 9), offsets)
    inside = np.zeros(layout.size, bool)
    layout.inside(inside)[:] = True
    nodes = np.flatnonzero(inside)
    tails, heads = np.repeat(nodes, len(offsets)), (nodes[:, None] + layout.steps).ravel()
    arcs, excess = (
        rng.integers(0, 4, len(heads)) * inside[heads],
        rng.integers(-6, 7, layout.size) * inside,
    )
    graph = np.zeros((layout.size + 2,) * 2, np.int32)
    graph[tails, heads], graph[-2, :-2], graph[:-2, -1] = arcs, excess.clip(0), (-excess).clip(0)
    capacity = np.zeros((layout.size, len(offsets)), np.float32)
    capacity[nodes] = arcs.reshape(len(nodes), -1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(maxflow, "_BAND", 1)
        side = np.r_[
            maxflow.source_side(excess.astype(np.float32), capacity, layout.steps), True, False
        ]
    flow = maximum_flow(sparse.csr_array(graph), layout.size, layout.size + 1).flow_value
    assert graph[np.ix_(side, ~side)].sum() == flow


@pytest.mark.parametrize("costs", [None, ORDINAL])
@given(st.floats(0.05, 1.5), seeds)
def test_expansion_descends_until_no_move_helps(costs, beta, seed):
    y, prior = noisy(np.ones((2, 4)), 1.5, seed), Potts(beta, compatibility=costs)
    models = [known(prior, n, levels=range(3), solver=GraphCut()).fit(y) for n in (0, 1, 2, None)]
    path = [model.energy(y, model.predict(y)) for model in models]
    assert all(after <= before + 1e-5 for before, after in pairwise(path))
    (x, total), labels = energies(y, 3, beta, costs=costs), models[-1].predict(y)
    assert total[(x == labels).all(axis=(1, 2))] == pytest.approx(path[-1])
    for alpha in range(3):
        assert total[((x == labels) | (x == alpha)).all(axis=(1, 2))].min() >= path[-1] - 1e-5


@pytest.mark.parametrize(("n_classes", "costs"), [(2, None), (3, None), (3, ORDINAL**2)])
def test_sampled_marginals_match_enumeration(n_classes, costs):
    y, guide = noisy(np.ones((2, 3)), 1), noisy(np.zeros((2, 3)), 0.5, 1)
    x, total = energies(y, n_classes, 0.5, costs=costs, guide=guide)
    exact = np.tensordot(special.softmax(-total), np.eye(n_classes)[x], 1)
    prior = Potts(0.5, compatibility=costs, contrast=1)
    model = known(prior, levels=range(n_classes), solver=Gibbs(5000)).fit(y, guide=guide)
    assert_allclose(model.predict_proba(y, guide=guide), exact, atol=0.04)
    draws = model.sample(y, 2000, thinning=2, guide=guide)
    assert_allclose(np.eye(n_classes)[draws].mean(axis=0), exact, atol=0.05)


@pytest.mark.parametrize("update", ["synchronous", "in-place"])
def test_ice_reaches_the_mean_field_fixed_point_of_the_same_energy(update):
    y, guide, bias = noisy(np.ones((2, 3)), 1), noisy(np.zeros((2, 3)), 0.5, 1), (0.3, 0, -0.2)
    prior = Potts(0.3, compatibility=ORDINAL**2, bias=bias, contrast=1)
    model = known(prior, 60, levels=range(3), solver=ICE(update)).fit(y, guide=guide)
    p = model.predict_proba(y, guide=guide).reshape(6, 3)
    x, total = energies(y, 3, 0.3, costs=ORDINAL**2, bias=bias, guide=guide)
    x = x.reshape(-1, 6)
    chance = p[np.arange(6), x].prod(axis=1)
    expected = [
        [np.average(total, weights=chance * (x[:, i] == k)) for k in range(3)] for i in range(6)
    ]
    assert_allclose(p, special.softmax(-np.array(expected), axis=1), atol=1e-4)


@pytest.mark.parametrize(
    "solver",
    [Annealing(), Annealing(cooling="logarithmic"), CoarseToFine(ICM()), CoarseToFine()],
    ids=repr,
)
def test_solvers_close_most_of_the_gap_from_icm_to_the_cut(solver):
    y = noisy(blobs(61), 2)
    models = [known(Ising(0.4), sigma=2, solver=s).fit(y) for s in (GraphCut(), solver, ICM())]
    least, found, greedy = (model.energy(y, model.predict(y)) for model in models)
    assert least - 1e-3 <= found < least + 0.5 * (greedy - least)


@pytest.mark.parametrize(
    "inner", [ICE(), ICM(), GraphCut(), Annealing(30), Gibbs(20, 10)], ids=repr
)
def test_coarse_to_fine_wraps_any_solver(inner):
    truth = np.stack([blobs(30) + blobs(30).T] * 5)
    y = noisy(truth, 0.5)
    y[2, :3] = np.nan
    model = known(
        Potts(0.25), sigma=0.5, levels=range(3), solver=CoarseToFine(inner, 1), axes="zyx"
    )
    labels = model.fit_transform(y)
    assert_array_equal(labels < 0, np.isnan(y))
    assert error(labels[labels >= 0], truth[labels >= 0]) < 0.06


@pytest.mark.parametrize(
    ("costs", "cause"),
    [
        (ORDINAL**2, "triangle.*0 and 2.*through 1"),
        (np.eye(3), "0 on the diagonal"),
        (1 - np.eye(2), "3 classes"),
    ],
)
def test_unservable_compatibility_is_refused(costs, cause):
    with pytest.raises(ValueError, match=cause):
        known(Potts(1, compatibility=costs), levels=range(3), solver=GraphCut()).fit(np.eye(4))
