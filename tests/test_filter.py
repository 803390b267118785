"""NSHP, the conditional moments and the recursive filter."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, ndimage, signal, stats

from mrfkit import Restorer
from mrfkit.likelihoods import (
    BernoulliLaplacian,
    Cauchy,
    Density,
    Gaussian,
    GeneralizedCauchy,
    Laplacian,
    PearsonVII,
    StudentT,
)
from mrfkit.priors import NSHP
from mrfkit.solvers import RecursiveFilter
from mrfkit.solvers.kernels import moments
from tests.helpers import Logistic, Poisson, blobs, noisy, rmse, seeds

DENSITIES = [
    Gaussian(),
    Laplacian(),
    Cauchy(),
    StudentT(df=3),
    GeneralizedCauchy(power=1.5),
    PearsonVII(power=2.5),
    BernoulliLaplacian(),
    Logistic(),
]
CLEAN = 100.0 * blobs()


def adaptive_moments(density, y, w):
    def integral(power):
        def f(d):
            return d**power * np.exp(density.logpdf(d, 0.0) - (y - d) ** 2 / (2 * w))

        cuts = np.unique([-60, 60, y, *(density.scale * np.array([-9, -1, -0.01, 0, 0.01, 1, 9]))])
        return sum(integrate.quad(f, a, b, epsabs=0, epsrel=1e-7)[0] for a, b in pairwise(cuts))

    total, first, second = map(integral, range(3))
    return first / total, second / total - (first / total) ** 2


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize("density", DENSITIES, ids=repr)
@settings(max_examples=12)
@given(st.floats(0.02, 3), st.floats(-9, 9), st.floats(0.5, 4))
def test_moments_agree_with_adaptive_quadrature(density, scale, y, w):
    density = density.replace(scale=scale)
    found = np.ravel(moments.quadrature(density, np.array([y]), w))
    assert_allclose(found, adaptive_moments(density, y, w), rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("rule", [moments.simpson, moments.hermite])
def test_the_papers_rules_hold_for_small_errors(rule):
    y = np.array([-1.0, 0.2, 0.8])
    expected = np.transpose([adaptive_moments(Cauchy(0.3), value, 1.0) for value in y])
    assert_allclose(rule(Cauchy(0.3), y, 1.0), expected, rtol=5e-3)


def test_joint_moments_of_gaussians_are_linear():
    y, (g, d, v) = np.linspace(-6, 6, 7), (2.0, 0.25, 1.0)
    total = g + d + v
    expected = [y * g / total, g - g * g / total, y * d / total, d - d * d / total, -g * d / total]
    found = moments.joint(Gaussian(0.5), Gaussian(1.0), y[None], np.array([g]), np.inf)[0]
    assert_allclose(found.T, np.broadcast_arrays(*expected), atol=2e-3)


@settings(max_examples=10)
@given(st.floats(-0.6, 0.9), st.floats(-0.3, 0.05), st.floats(0.3, 3), seeds)
def test_gaussian_filter_of_a_signal_is_a_kalman_filter(a1, a2, scale, seed):
    y = noisy(signal.lfilter([scale], [1, -a1, -a2], noisy(np.zeros(120), 1, seed)), 1, seed + 1)
    move = np.eye(5, k=-1)
    move[0, :2] = a1, a2
    mean, cov, expected = np.zeros(5), np.eye(5), []
    for value in y:
        mean, cov = move @ mean, move @ cov @ move.T + np.diag([scale**2, 0, 0, 0, 0])
        gain = cov[0] / (cov[0, 0] + 1)
        mean, cov = mean + gain * (value - mean[0]), cov - np.outer(gain, cov[0])
        expected.append(mean[4])
    prior = NSHP(2, Gaussian(scale), theta=[0] * 10 + [a2, a1], mean=0)
    found = Restorer(prior, Gaussian(1), RecursiveFilter(), axes="x").fit_transform(y)
    # The two forget their different starts.
    assert_allclose(found[50:-4], expected[54:], atol=0.01)


def test_filter_of_an_image_follows_the_plain_recursion():
    theta, density, y = (
        np.array([-0.4, 0.6, 0.1, 0.65]),
        Cauchy(0.2),
        noisy(5.0 * blobs(140)[:, 50:75], 1),
    )
    model = Restorer(NSHP(1, density, theta, 0.0), Gaussian(1), RecursiveFilter()).fit(y)
    padded = np.pad(y, 8, "reflect")
    means, variances = np.zeros((2, len(padded) + 1, padded.shape[1] + 12))
    variances += model.solver_.vague_
    # The state is five pixels of this row, then five of the row above from one ahead.
    move = np.eye(10, k=-1)
    move[5], move[0, [6, 5, 0]] = 0, theta[[0, 1, 3]]
    for i, row in enumerate(padded, 1):
        s, p = np.zeros(10), np.eye(10) * model.solver_.vague_
        for j in range(-1, len(row) + 5):
            means[i, j - 5], variances[i, j - 5] = s[4], p[4, 4]
            means[i - 1, j - 4] = s[9]
            enters = np.eye(10)[5] + theta[2] * np.eye(10)[0]
            s = move @ s + enters * means[i - 1, j + 1]
            p = move @ p @ move.T + np.outer(enters, enters) * variances[i - 1, j + 1]
            if 0 <= j < len(row):
                w = p[0, 0] + 1
                (m,), (v,) = moments.quadrature(density, np.array([row[j] - s[0]]), w)
                k, e = p[0] / w, np.eye(10)[0]
                s = s + k * (row[j] - s[0] - m) + e * m
                p = p - w * np.outer(k, k) + v * np.outer(e - k, e - k)
    assert_allclose(model.transform(y)[:, 3:], means[9:-8, 11 : 8 + y.shape[1]], atol=0.03)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("sigma", "tolerance"), [(0, 0.02), (0.7, 0.06)])
def test_identification_recovers_the_model(order, sigma, tolerance):
    d, x = noisy(np.zeros((300, 300)), 1), np.zeros((300, 300))
    for i in range(1, 300):
        x[i] = signal.lfilter([1], [1, -0.5], d[i] + 0.3 * x[i - 1] + 0.1 * np.roll(x[i - 1], -1))
    model = Restorer(NSHP(order, Gaussian()), Gaussian(sigma or 1), RecursiveFilter())
    prior = model.fit(noisy(x + 7, sigma, 1), clean=None if sigma else x + 7).prior_
    true = [{(0, -1): 0.5, (-1, 0): 0.3, (-1, 1): 0.1}.get(tuple(s), 0) for s in prior.offsets]
    assert_allclose([*prior.theta, prior.innovation.scale], [*true, 1], atol=tolerance)
    assert prior.mean == pytest.approx(7, abs=0.2)


def test_cauchy_scale_solves_the_truncated_moment_equation():
    alpha = Cauchy().scale_for(5.0)
    angle = np.arctan(30 / alpha)
    assert (30 - alpha * angle) * alpha / angle == pytest.approx(25, rel=1e-3)


@pytest.mark.parametrize("density", DENSITIES[:-1], ids=repr)
def test_densities_integrate_to_one(density):
    def f(y):
        return np.exp(density.replace(scale=2.0).logpdf(y, 0.0))

    halves = [integrate.quad(f, a, b)[0] for a, b in [(0, 0.1), (0.1, np.inf)]]
    assert 2 * sum(halves) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("innovation", DENSITIES, ids=repr)
def test_every_innovation_removes_noise(innovation):
    y = noisy(CLEAN, 25)
    one, eight = (
        rmse(Restorer(NSHP(1, innovation), solver=RecursiveFilter(scans)).fit_transform(y), CLEAN)
        for scans in (1, 8)
    )
    assert eight < one < 17


@pytest.mark.parametrize("params", [{"moments": "simpson"}, {"moments": "hermite"}, {"memory": 3}])
def test_every_setting_removes_noise(params):
    assert (
        rmse(Restorer(solver=RecursiveFilter(**params)).fit_transform(noisy(CLEAN, 40)), CLEAN) < 30
    )


@pytest.mark.parametrize(
    ("likelihood", "law"),
    [(Cauchy(), stats.cauchy), (Laplacian(), stats.laplace), (Logistic(), stats.logistic)],
)
def test_other_noise_is_measured_and_removed(likelihood, law):
    clean = 100.0 * blobs(128)
    model = Restorer(NSHP(), likelihood)
    restored = model.fit_transform(clean + law.rvs(scale=10, size=clean.shape, random_state=0))
    assert model.likelihood_.scale == pytest.approx(10, rel=0.2)
    assert rmse(restored, clean) < 9


def test_a_likelihood_that_is_not_additive():
    clean = 20 + 30.0 * blobs()
    y = np.random.default_rng(0).poisson(clean)
    assert rmse(Restorer(NSHP(), Poisson()).fit_transform(y), clean) < 0.6 * rmse(y, clean)


@pytest.mark.parametrize("innovation", [Gaussian(), Cauchy(), BernoulliLaplacian()], ids=repr)
@pytest.mark.parametrize("sigma", [1e-5, 1e-3, 0.1, 1])
def test_faint_noise_on_a_textured_image_is_harmless(innovation, sigma):
    clean = CLEAN + ndimage.gaussian_filter(noisy(0 * CLEAN, 60), 1.5)
    restored = Restorer(NSHP(1, innovation), Gaussian(sigma)).fit_transform(noisy(clean, sigma, 1))
    assert rmse(restored, clean) < 1.2 * sigma


def test_low_counts_are_restored_without_bias():
    restored = Restorer(NSHP(), Poisson()).fit_transform(
        np.random.default_rng(0).poisson(1, (64, 64))
    )
    assert restored.mean() == pytest.approx(1, abs=0.1)


def test_a_skewed_innovation_adds_no_bias():
    class Gumbel(Density):
        def standard_logpdf(self, r):
            return stats.gumbel_r.logpdf(r)

    restored = Restorer(NSHP(1, Gumbel()), solver=RecursiveFilter()).fit_transform(noisy(CLEAN, 25))
    assert np.mean(restored - CLEAN) == pytest.approx(0, abs=1.5)


def test_a_hot_pixel_does_not_set_the_model():
    y = noisy(CLEAN, 25)
    y[2, 2] = 1e6
    assert rmse(Restorer(NSHP()).fit_transform(y)[20:, 20:], CLEAN[20:, 20:]) < 15
