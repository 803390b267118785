"""What holds for every valid combination of a prior, a solver and a likelihood.

The properties of a fitted model are tried on each combination in turn. Those of `fit` itself cost
more, so Hypothesis draws the combination too.
"""

import copy
from dataclasses import dataclass
from functools import cache
from itertools import product

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse, special
from sklearn.naive_bayes import GaussianNB

from mrfkit import Restorer, Segmenter, likelihoods, priors, solvers
from mrfkit.core.tiling import Tiling, with_halo
from mrfkit.likelihoods import (
    BinaryChannel,
    Classifier,
    Gaussian,
    Poisson,
    Probabilities,
    Rician,
    Speckle,
)
from mrfkit.likelihoods.base import DataTerm
from mrfkit.priors import Pairwise, Potts, Prior
from mrfkit.solvers import ICM, Annealing, Gibbs, GraphCut, RecursiveFilter, Solver
from tests.helpers import Smooth, built_in, seeds

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LOW, HIGH = 20.0, 40.0
# Arguments that a class needs, or that keep it quick.
ARGUMENTS = {
    Gibbs: (20, 5),
    Annealing: (20,),
    RecursiveFilter: (8,),
    Classifier: (GaussianNB().fit([[15], [25], [35], [45]], [0, 0, 1, 1]),),
    likelihoods.BernoulliLaplacian: (None, 0.9),
}


def made(kind):
    return kind(*ARGUMENTS.get(kind, ()))


@dataclass(frozen=True)
class Combination:
    prior: type
    solver: type
    likelihood: type

    def __repr__(self):
        return "-".join(kind.__name__ for kind in (self.prior, self.solver, self.likelihood))

    @property
    def is_labels(self):
        return self.prior.models == "labels"

    @property
    def has_levels(self):
        return issubclass(self.likelihood, likelihoods.Likelihood)

    def model(self, **params):
        kind = Segmenter if self.is_labels else Restorer
        return kind(made(self.prior), made(self.likelihood), made(self.solver), n_jobs=1, **params)

    def observe(self, truth, seed):
        """Add noise of a kind that the likelihood can describe."""
        rng, clean = np.random.default_rng(seed), np.where(truth, HIGH, LOW)
        if self.likelihood is BinaryChannel:
            return np.where(rng.random(truth.shape) < 0.03, LOW + HIGH - clean, clean)
        if self.likelihood is likelihoods.BernoulliLaplacian:
            return clean + rng.laplace(0, 3, truth.shape) * (rng.random(truth.shape) < 0.9)
        if self.likelihood is Speckle:
            return rng.gamma(25, clean / 25)
        if self.likelihood is Rician:
            return np.hypot(rng.normal(clean, 5), rng.normal(0, 5, truth.shape))
        y = rng.poisson(clean).astype(float) if self.likelihood is Poisson else rng.normal(clean, 5)
        return special.expit((y - 30) / 3) if self.likelihood is Probabilities else y

    def gap(self, a, b):
        """Give the share of labels that differ, or the distance in units of the classes' step."""
        assert_array_equal(np.isnan(a) | (a == -1), np.isnan(b) | (b == -1))
        return np.mean(a != b) if self.is_labels else np.nanmean(np.abs(a - b)) / (HIGH - LOW)


EVERY_NOISE = solvers.ICE, solvers.OverlappingWindows
SOME_NOISES = Gaussian, likelihoods.Clusters, Poisson, BinaryChannel, Probabilities
COMBINATIONS = [
    Combination(prior, solver, likelihood)
    for prior, solver, likelihood in product(
        [*(kind for kind in built_in(priors, Prior) if kind is not priors.Ising), Smooth],
        built_in(solvers, Solver),
        built_in(likelihoods, DataTerm),
    )
    if made(solver).serves(made(prior))
    and prior.models in likelihood.describes
    # These two are made for each other, and share the rest of their code with Potts and ICE.
    and (prior is priors.Outlines) == (solver is solvers.DampedICE)
    # A solver of labels sees only scores, so one of them is enough to meet every likelihood.
    and (prior.models != "labels" or solver in EVERY_NOISE or likelihood in SOME_NOISES)
]
each_combination = pytest.mark.parametrize("parts", COMBINATIONS, ids=repr)
CHAOTIC = Combination(priors.Experts, solvers.HalfQuadratic, likelihoods.BernoulliLaplacian)
unsettled = pytest.mark.xfail(reason="Fisher scoring does not settle under a point mass", run=False)
each_stable_combination = pytest.mark.parametrize(
    "parts", [pytest.param(c, marks=[unsettled] * (c == CHAOTIC)) for c in COMBINATIONS], ids=repr
)
any_combination = st.sampled_from(COMBINATIONS)
# The simplest example, and one other. Shrinking a failure would take minutes.
few = settings(max_examples=2, phases=[Phase.generate])
shapes = st.tuples(st.integers(28, 40), st.integers(28, 40))


def picture(shape, seed):
    """Draw two classes of equal shares, in smooth patches."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 4)
    return field > np.median(field)


def with_holes(y, seed):
    """Mask scattered pixels and a block."""
    rng = np.random.default_rng(seed)
    mask = rng.random(y.shape) < 0.05
    top, left = rng.integers(y.shape)
    mask[top : top + 6, left : left + 9] = True
    return np.ma.masked_array(y, mask)


@cache
def fitted(parts):
    return parts.model().fit(parts.observe(picture((40, 44), 0), 0))


def test_every_exported_class_is_in_some_combination():
    used = {kind for parts in COMBINATIONS for kind in vars(parts).values()} | {priors.Ising}
    packages = (priors, Prior), (solvers, Solver), (likelihoods, DataTerm)
    assert used >= {kind for package in packages for kind in built_in(*package)}


@each_stable_combination
@few
@given(shapes, seeds, st.sampled_from([np.flipud, np.fliplr, np.transpose]))
def test_flips_and_transposes(parts, shape, seed, turn):
    model, y = fitted(parts), parts.observe(picture(shape, seed), seed)
    result = model.transform(y)
    assert_array_equal(copy.copy(model).set_params(axes="xy").transform(y.T).T, result)
    # The other solvers have an order of updates, random numbers, or a grid of their own.
    is_symmetric = parts.solver in (solvers.ICE, GraphCut, solvers.Reweighted, RecursiveFilter)
    is_tied = parts.likelihood in (BinaryChannel, Poisson) and parts.solver is GraphCut
    limit = 2e-3 if is_symmetric and not is_tied else 0.05
    assert parts.gap(turn(model.transform(turn(y))), result) <= limit


@each_combination
@few
@given(shapes, seeds, st.floats(-1e9, 1e9))
def test_no_data_has_no_influence(parts, shape, seed, junk):
    model, y = fitted(parts), with_holes(parts.observe(picture(shape, seed), seed), seed)
    result = model.transform(y.filled(np.nan))
    assert_array_equal(np.isnan(result) | (result == -1), y.mask)
    assert_array_equal(model.transform(np.ma.masked_array(y.filled(junk), y.mask)).data, result)


@each_stable_combination
@few
@given(st.integers(130, 150), st.sampled_from([200, 70, 33]), seeds)
def test_tiles_agree_with_the_whole(parts, length, chunk, seed):
    model, y = fitted(parts), parts.observe(picture((length, 24), seed), seed)
    y = with_holes(y, seed).filled(np.nan)
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="synchronous"):
        patch.setattr("mrfkit.containers.graphs.TILE", 2**11)
        patch.setattr("mrfkit.containers.source.TILE", 2**11)
        tiled = model.transform(da.from_array(y, (chunk, 24))).compute()
    is_random = parts.solver in (Gibbs, Annealing)
    assert parts.gap(tiled, model.transform(y)) <= (0.04 if is_random else 5e-3)


@settings(max_examples=15)
@given(any_combination, shapes, seeds, st.integers(-140, 140), st.floats(-50, 50))
def test_a_change_of_units(parts, shape, seed, power, offset):
    # A classifier has units of its own, and a power has a zero.
    power, offset = power * parts.has_levels, offset * parts.has_levels
    offset *= parts.likelihood.least == -np.inf
    y, unit = parts.observe(picture(shape, seed), seed), 10.0**power
    plain, moved = parts.model().fit_transform(y), parts.model().fit_transform((y + offset) * unit)
    assert parts.gap(plain, moved if parts.is_labels else moved / unit - offset) <= 5e-3


@settings(max_examples=15)
@given(any_combination.filter(lambda parts: parts.is_labels and parts.has_levels), shapes, seeds)
def test_relabelled_classes(parts, shape, seed):
    y = parts.observe(picture(shape, seed), seed)
    rising, falling = (parts.model(levels=levels) for levels in ((LOW, HIGH), (HIGH, LOW)))
    is_random = parts.solver in (Gibbs, Annealing, solvers.OverlappingWindows)
    gap = parts.gap(1 - falling.fit_transform(y), rising.fit_transform(y))
    assert gap <= (0.04 if is_random or parts.likelihood is BinaryChannel else 2e-3)


@given(st.permutations(range(3)), st.sampled_from([solvers.ICE, ICM, GraphCut]), shapes, seeds)
def test_relabelled_classes_among_three(order, solver, shape, seed):
    truth = picture(shape, seed).astype(int) + picture(shape, seed + 1)
    y, order = np.random.default_rng(seed).normal(truth, 0.3), np.array(order)
    model = Segmenter(Potts(0.5), Gaussian(0.3), solver())
    plain = model.set_params(levels=(0, 1, 2)).fit_transform(y)
    # Expansion moves try the classes in their order.
    limit = 0.01 if solver is GraphCut else 0
    assert np.mean(order[model.set_params(levels=order).fit_transform(y)] != plain) <= limit


@given(any_combination, shapes, seeds, st.floats(-1e9, 1e9))
def test_no_data_has_no_influence_on_fit(parts, shape, seed, junk):
    y = with_holes(parts.observe(picture(shape, seed), seed), seed)
    spoiled = np.ma.masked_array(y.filled(junk), y.mask)
    model = parts.model().fit(spoiled)
    assert_array_equal(model.transform(y).data, parts.model().fit_transform(y.filled(np.nan)))


@pytest.mark.parametrize("parts", [c for c in COMBINATIONS if c.solver is GraphCut], ids=repr)
@settings(max_examples=5)
@given(st.sampled_from([(3, 4), (2, 5), (1, 9)]), seeds)
def test_the_cut_beats_every_labelling(parts, shape, seed):
    model = fitted(parts)
    y = parts.observe(np.random.default_rng(seed).random(shape) < 0.5, seed)
    labellings = np.array(list(product((0, 1), repeat=y.size)))
    logpdf = model.likelihood_.class_logpdf(y.reshape(-1, 1), model.levels_[:, None])
    energies = -logpdf[labellings, np.arange(y.size)].sum(axis=1)
    if model.prior_.bias is not None:
        energies -= model.prior_.bias[labellings].sum(axis=1)
    for (i, s), (j, t) in product(enumerate(np.ndindex(shape)), repeat=2):
        if i < j and np.abs(np.subtract(s, t)).max() == 1:
            energies += model.prior_.beta * (labellings[:, i] != labellings[:, j])
    (found,) = energies[(labellings == model.predict(y).ravel()).all(axis=1)]
    assert found == pytest.approx(energies.min(), abs=1e-3)


@given(st.tuples(st.integers(1, 6), st.integers(2, 6)), st.floats(0.05, 5), seeds)
def test_a_quadratic_energy_is_solved_exactly(shape, beta, seed):
    y = np.random.default_rng(seed).normal(size=shape)
    steps = [np.diff(np.eye(n), axis=0) for n in shape]
    laplacian = sparse.kronsum(steps[1].T @ steps[1], steps[0].T @ steps[0]).toarray()
    exact = np.linalg.solve(np.eye(y.size) + beta * laplacian, y.ravel())
    result = Restorer(Pairwise(Gaussian(1), beta), Gaussian(1)).fit_transform(y)
    assert_allclose(result.ravel(), exact, atol=5e-3)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=3), st.integers(1, 500), st.integers(0, 9))
def test_tiles_cover_each_pixel_once(shape, size, halo):
    numbers, count = np.arange(np.prod(shape)).reshape(shape), np.zeros(shape, int)
    for tile in Tiling.of(shape, max(size, numbers.size // 200)):
        outer, inside = with_halo(tile, halo)
        assert_array_equal(numbers[outer][inside], numbers[tile])
        count[tile] += 1
    assert (count == 1).all()
