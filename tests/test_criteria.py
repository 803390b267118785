import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from mrfkit.criteria import (
    BetaLadder,
    Convergence,
    Criterion,
    Quality,
    Slowdown,
    boundary_ratio,
    d_bw,
    misclassification_rate,
    psnr,
    q,
    snr_improvement,
)
from mrfkit.likelihoods import BinaryChannel, Cauchy, Gaussian, Laplacian
from mrfkit.priors import Ising
from mrfkit.solvers import ICE, ICM
from tests.helpers import blobs, error, known, noisy, seeds

TRUTH = blobs()


@given(st.lists(st.sampled_from([1, 2, 5, 70]), min_size=1, max_size=3), st.integers(-1, 0), seeds)
def test_boundary_ratio_against_shifted_copies(shape, lowest, seed):
    labels = np.random.default_rng(seed).integers(lowest, 2, shape)
    padded, boundary = np.pad(labels, 1, constant_values=-1), np.zeros(shape, bool)
    for axis in range(len(shape)):
        for shift in (1, -1):
            other = np.roll(padded, shift, axis)[(slice(1, -1),) * len(shape)]
            boundary |= (other != labels) & (other >= 0) & (labels >= 0)
    assert boundary_ratio(labels) == boundary.sum() / max((labels >= 0).sum(), 1)


def test_history_holds_the_papers_formulas():
    y = noisy(TRUTH, 2)
    model = known(Ising(0.4), 7, sigma=2).fit(y, clean=TRUTH)
    for labels, i in ((y > 0.5, 0), (model.transform(y), 7)):
        difference = abs(labels.mean() - y.mean())
        expected = [difference, boundary_ratio(labels) / 5 + difference, error(labels, TRUTH)]
        assert_allclose(
            [model.history_[k][i] for k in ("d_bw", "q", "misclassification_rate")], expected
        )
        found = d_bw(labels, y), q(labels, y, 2), misclassification_rate(TRUTH, labels)
        assert_allclose(found, expected)


@pytest.mark.parametrize("kind", [Gaussian, Laplacian, Cauchy])
def test_criteria_have_no_units(kind):
    y = noisy(TRUTH, 2)
    plain = known(Ising(), likelihood=kind(2), tuning=BetaLadder()).fit(y)
    scaled = known(Ising(), likelihood=kind(7400), levels=(300, 4000), tuning=BetaLadder())
    assert scaled.fit(300 + 3700 * y).schedule_ == plain.schedule_
    for name in ("d_bw", "boundary_ratio", "q"):
        assert_allclose(scaled.history_[name], plain.history_[name], atol=1e-5)


def test_q_for_many_colours_uses_the_mean_intensity():
    labels, y = np.array([[0, 1, 2, 2]]), np.array([[10.0, 20, 20, 30]])
    assert q(labels, y, 10.0, levels=(10, 20, 30)) == pytest.approx(0.75 / 2 + 0.25)


def test_q_for_a_binary_channel_uses_the_flip_rate():
    truth = blobs(256)
    y = truth ^ (np.random.default_rng(0).random(truth.shape) < 0.3)
    channel = BinaryChannel(0.3)
    difference = d_bw(truth, y, likelihood=channel)
    assert difference < 0.01 < d_bw(truth, y)
    assert q(truth, y, channel) == pytest.approx(boundary_ratio(truth) / 1.3 + difference)


def test_class_share_is_consistent_under_cauchy_noise():
    truth = blobs(256)
    y = truth + stats.cauchy.rvs(size=truth.shape, random_state=0)
    assert d_bw(truth, y, likelihood=Cauchy(1)) < 0.02


def test_psnr_and_snr_improvement():
    zero = np.zeros((2, 2), np.uint8)
    assert psnr(zero + 51, zero) == pytest.approx(20 * np.log10(5))
    assert snr_improvement(zero + 9, zero + 1, zero + 7) == pytest.approx(20 * np.log10(4))


@pytest.mark.parametrize("solver", [ICE(), ICM()], ids=repr)
@pytest.mark.parametrize("criterion", [None, Quality()], ids=repr)
def test_slowdown_is_algorithm_2(solver, criterion):
    y = noisy(TRUTH, 2)
    values = known(Ising(0.5), 99, 2, solver=solver).fit(y).history_["q" if criterion else "d_bw"]
    falls = -np.diff(values[[0, *range(4, 99, 3)]])
    k = next(k for k, fall in enumerate(falls[1:], 2) if fall < 0.02 * falls[0])
    model = known(Ising(0.5), sigma=2, solver=solver, stopping=Slowdown(criterion)).fit(y)
    assert model.n_iter_ == 3 * k + 1
    assert "stopped falling" in model.stop_reason_


def test_a_users_criterion_drives_the_stopping_rule():
    class Doubt(Criterion):
        name = "doubt"

        def measure(self, record):
            return record.state.probabilities(2).min(axis=0).mean()

    model = known(Ising(0.5), stopping=Slowdown(Doubt())).fit(noisy(TRUTH, 1))
    assert model.stop_reason_ == "doubt stopped falling"
    assert model.history_["doubt"][-1] < model.history_["doubt"][0] / 3


def test_convergence_ends_icm_at_a_fixed_point():
    y = noisy(TRUTH, 1)
    model = known(Ising(0.8), solver=ICM(), stopping=Convergence()).fit(y)
    assert model.stop_reason_ == "converged"
    assert_array_equal(model.transform(y), known(Ising(0.8), 60, solver=ICM()).fit_transform(y))


@pytest.mark.parametrize(("solver", "bound"), [(ICE(), 0.02), (ICM(), 0.06)], ids=repr)
def test_ladder_climbs_to_its_cap_and_is_replayed(solver, bound):
    y = noisy(TRUTH, 0.8)
    model = known(Ising(), sigma=0.8, solver=solver, tuning=BetaLadder())
    labels = model.fit_transform(y)
    betas, sweeps = zip(*model.schedule_, strict=True)
    assert_allclose(betas, np.arange(0.1, 1.11, 0.05))
    assert (model.prior_.beta, model.n_iter_) == (1.1, sum(sweeps))
    assert model.stop_reason_ == "beta reached its cap"
    assert_array_equal(model.transform(y), labels)
    assert error(labels, TRUTH) < bound


def test_ladder_stops_at_its_threshold_and_yields_to_a_given_beta():
    y = noisy(TRUTH, 1)
    model = known(Ising(), tuning=BetaLadder(threshold=0.2)).fit(y)
    assert model.history_["q"][-1] < 0.2 and model.prior_.beta < 0.4
    with pytest.warns(UserWarning, match="no effect"):
        assert known(Ising(0.77), tuning=BetaLadder()).fit(y).prior_.beta == 0.77
