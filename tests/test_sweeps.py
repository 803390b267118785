"""ICM and ICE against the paper's equations, written plainly."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special, stats

from mrfkit.priors import FlexibleIsing, Ising, Potts
from mrfkit.solvers import ICE, ICM
from tests.helpers import blobs, known, noisy, seeds, small_shapes

betas, orders = st.floats(0, 2), st.sampled_from([1, 2, 3])
lattices = st.one_of(
    small_shapes, st.tuples(*[st.integers(1, 4)] * 3), st.tuples(st.integers(1, 9))
)


def around(site, shape, order):
    limit = {1: 1, 2: 2, 3: 4}[order]
    return [s for s in np.ndindex(shape) if 0 < np.sum(np.subtract(s, site) ** 2) <= limit]


def plain_sweep(y, n_classes, choose, in_place, hard=False):
    """Equation (8), or with `hard` equation (6). `choose(p)` gives a pixel's order and β."""

    def decide(odds):
        return (
            np.eye(n_classes)[odds.argmax(axis=-1)] if hard else odds / odds.sum(-1, keepdims=True)
        )

    f = stats.norm.pdf(y[..., None], np.arange(n_classes))
    old = np.nan_to_num(decide(f)) * ~np.isnan(f)
    new = old if in_place else old.copy()
    for site in np.ndindex(y.shape):
        if not np.isnan(y[site]):
            order, beta = choose(old[site])
            counts = sum(old[s] for s in around(site, y.shape, order))
            new[site] = decide(f[site] * np.exp(beta * counts))
    return new


@pytest.mark.parametrize("solver", [ICE(), ICE("in-place"), ICM()], ids=repr)
@given(lattices, st.integers(2, 4), betas, orders, seeds)
def test_one_sweep_is_the_papers_equation(solver, shape, n_classes, beta, order, seed):
    y = noisy(np.ones(shape), 1, seed)
    y.flat[1::5] = np.nan
    axes = "zyx"[-len(shape) :]
    model = known(Potts(beta, order), 1, levels=range(n_classes), solver=solver, axes=axes).fit(y)
    is_icm = isinstance(solver, ICM)
    in_place = is_icm or solver.update == "in-place"
    expected = plain_sweep(y, n_classes, lambda p: (order, beta), in_place, is_icm)
    found = np.equal.outer(model.predict(y), range(n_classes)) if is_icm else model.predict_proba(y)
    assert_allclose(np.nan_to_num(found), expected, atol=1e-5)


@pytest.mark.parametrize("update", ["synchronous", "in-place"])
@given(small_shapes, seeds)
def test_flexible_neighbourhoods_follow_algorithm_1(update, shape, seed):
    def choose(p):
        return (3, 0.5) if 0.49 < p[1] < 0.51 else (2, 0.7) if 0.35 < p[1] < 0.65 else (1, 1.0)

    y = noisy(np.full(shape, 0.5), 0.5, seed)
    model = known(FlexibleIsing(), 1, solver=ICE(update)).fit(y)
    assert_allclose(
        model.predict_proba(y), plain_sweep(y, 2, choose, update == "in-place"), atol=1e-5
    )


@pytest.mark.parametrize(
    ("shape", "n_iter"), [((301, 517), 7), ((500, 400), 10), ((40, 70, 60), 8)]
)
@pytest.mark.parametrize("n_jobs", [1, 2, 3])
def test_batches_and_bands_equal_plain_sweeps(shape, n_iter, n_jobs):
    y = noisy(np.full(shape, 0.5), 1)
    stencil = np.random.default_rng(0).random((3,) * (len(shape) - 1) + (5,))
    stencil = stencil + np.flip(stencil)
    stencil.flat[stencil.size // 2] = 0
    beta, m = 3 / stencil.sum(), np.tanh((y - 0.5) / 2)
    for _ in range(n_iter):
        m = np.tanh((y - 0.5 + beta * ndimage.correlate(m, stencil, mode="constant")) / 2)
    model = known(Ising(beta, stencil=stencil), n_iter, axes="zyx"[-len(shape) :], n_jobs=n_jobs)
    assert_allclose(model.fit(y).predict_proba(y)[..., 1], (1 + m) / 2, atol=2e-5)


@pytest.mark.parametrize("solver", [ICE(), ICE("in-place"), ICM()], ids=repr)
@given(small_shapes, seeds)
def test_beta_zero_is_the_pointwise_rule(solver, shape, seed):
    y = noisy(np.zeros(shape), 3, seed)
    assert_array_equal(known(Ising(0), solver=solver).fit_transform(y), y > 0.5)


def test_probabilities_are_exact_over_the_whole_range():
    y = np.linspace(-40, 40, 4001)[None]
    found = known(Ising(0)).fit(y).predict_proba(y)[..., 1]
    assert_allclose(found, special.expit(y - 0.5), atol=3e-7)


@given(small_shapes, betas, orders, seeds)
def test_symmetries_commute_with_synchronous_ice(shape, beta, order, seed):
    def black(y, **params):
        return known(Ising(beta, order), 3, **params).fit(y).predict_proba(y)[..., 1]

    y = noisy(np.full(shape, 0.5), 1, seed)
    expected = black(y)
    for turn in (np.flipud, np.fliplr, np.transpose):
        assert_allclose(turn(black(turn(y))), expected, atol=1e-4)
    assert_allclose(1 - black(1 - y), expected, atol=1e-4)
    assert_allclose(1 - black(y, levels=(1, 0)), expected, atol=1e-4)
    assert_allclose(black(300 + 3700 * y, sigma=3700, levels=(300, 4000)), expected, atol=1e-4)


@given(st.integers(2, 4), betas, orders, seeds)
def test_icm_never_lowers_the_posterior(n_classes, beta, order, seed):
    y = noisy(np.ones((9, 9)), 1.5, seed)

    def log_posterior(n_iter):
        x = known(Potts(beta, order), n_iter, levels=range(n_classes), solver=ICM()).fit_transform(
            y
        )
        unlike = sum(x[t] != x[s] for t in product(range(9), repeat=2) for s in near[t]) / 2
        return -np.sum((y - x) ** 2) / 2 - beta * unlike

    near = {t: around(t, y.shape, order) for t in np.ndindex(y.shape)}
    assert np.all(np.diff([log_posterior(n) for n in range(5)]) >= -1e-5)


def test_unequal_spacing_weakens_the_far_axis():
    y = noisy(blobs(16), 1)
    stretched = known(Ising(0.6, 1), 4, spacing=(4, 2)).fit(y).predict_proba(y)
    stencil = [[0, 0.5, 0], [1, 0, 1], [0, 0.5, 0]]
    assert_allclose(stretched, known(Ising(0.6, stencil=stencil), 4).fit(y).predict_proba(y))
