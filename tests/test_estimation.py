"""What is left unset is estimated, in any units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from mrfkit import Restorer, Segmenter
from mrfkit.likelihoods import BinaryChannel, Cauchy, Gaussian, Laplacian, Likelihood, StudentT
from mrfkit.priors import Ising
from mrfkit.solvers import ICE, ICM
from tests.helpers import Logistic, blobs, error, noisy, rmse

TRUTH = blobs(96)
UNITS = [(1, 0), (3700, 300), (1e-9, 0), (1, 1e7), (1e12, -5e12)]


@pytest.mark.parametrize(("gain", "offset"), UNITS)
def test_segmenter_in_any_units(gain, offset):
    model = Segmenter()
    assert error(model.fit_transform(offset + gain * noisy(TRUTH, 1)), TRUTH) < 0.02
    assert_allclose((model.levels_ - offset) / gain, [0, 1], atol=0.08)
    assert model.likelihood_.scale / gain == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize(("gain", "offset"), UNITS)
def test_restorer_in_any_units(gain, offset):
    y, model = noisy(TRUTH, 0.3), Restorer()
    restored = (model.fit_transform(offset + gain * y) - offset) / gain
    assert_allclose(restored, Restorer().fit_transform(y), atol=2e-3)
    assert rmse(restored, TRUTH) < 0.15
    assert model.likelihood_.scale / gain == pytest.approx(0.3, rel=0.1)


@pytest.mark.parametrize(("solver", "bound"), [(ICE(), 0.02), (ICM(), 0.05)], ids=repr)
@pytest.mark.parametrize(
    ("likelihood", "law"),
    [
        (Gaussian(), stats.norm),
        (Laplacian(), stats.laplace),
        (Cauchy(), stats.cauchy),
        (StudentT(), stats.t(3)),
        (Logistic(), stats.logistic),
    ],
)
def test_every_density_serves_as_the_noise(solver, bound, likelihood, law):
    y = 50 + 20 * TRUTH + 8 * law.rvs(size=TRUTH.shape, random_state=0)
    model = Segmenter(Ising(), likelihood, solver)
    assert error(model.fit_transform(y), TRUTH) < bound
    assert_allclose([*model.levels_, model.likelihood_.scale], [50, 70, 8], atol=1.2)


@pytest.mark.parametrize("rate", [None, 0.2])
def test_binary_channel(rate):
    y = 255 * (TRUTH ^ (np.random.default_rng(0).random(TRUTH.shape) < 0.2))
    model = Segmenter(Ising(), BinaryChannel(rate))
    assert error(model.fit_transform(y), TRUTH) < 0.02
    assert_allclose([*model.levels_, model.likelihood_.flip_rate], [0, 255, 0.2], atol=0.025)


def test_parameters_of_a_users_likelihood_are_estimated():
    class Rician(Likelihood):
        def __init__(self, sigma=None):
            self.sigma = sigma

        def logpdf(self, y, x):
            return stats.rice.logpdf(y, x / self.sigma, scale=self.sigma)

    y = np.hypot(noisy(15 + 20 * TRUTH, 10), noisy(0 * TRUTH, 10, 1))
    model = Segmenter(Ising(), Rician())
    assert error(model.fit_transform(y), TRUTH) < 0.01
    assert_allclose([*model.levels_, model.likelihood_.sigma], [15, 35, 10], atol=1.2)


def test_given_parameters_are_kept():
    prior, likelihood = Ising(0.7), Gaussian(2.5)
    model = Segmenter(prior, likelihood, levels=(-1, 3)).fit(noisy(TRUTH, 1))
    assert (model.prior_.beta, model.likelihood_.scale, *model.levels_) == (0.7, 2.5, -1, 3)
    assert model.prior_ is not prior


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32, ">i4"])
def test_a_clean_picture_comes_back_unchanged(dtype):
    assert_array_equal(Segmenter().fit_transform(TRUTH.astype(dtype)), TRUTH)
    assert rmse(Restorer().fit_transform(TRUTH.astype(dtype)), TRUTH) < 0.01


def test_hot_pixels_do_not_capture_a_class():
    y = noisy(TRUTH, 0.5)
    y[np.random.default_rng(0).random(y.shape) < 0.02] = 1e4
    assert error(Segmenter().fit_transform(y), TRUTH) < 0.01
