import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.model_selection import GridSearchCV

from mrfkit import Restorer
from mrfkit.criteria import Convergence, SameImage
from mrfkit.likelihoods import Cauchy, Gaussian, Laplacian
from mrfkit.priors import Pairwise
from tests.helpers import Logistic, blobs, noisy, rmse, seeds

CLEAN = 100.0 * blobs()


@pytest.mark.parametrize("potential", [Gaussian(2), Logistic(0.5), Laplacian(1)], ids=repr)
@settings(max_examples=5)
@given(st.floats(0.1, 3), seeds)
def test_a_convex_energy_is_minimised(potential, beta, seed):
    y, prior = noisy(np.zeros((3, 4)), 3, seed), Pairwise(potential, beta)
    y[1, 1] = np.nan

    def energy(x):
        x = x.reshape(y.shape)
        steps = np.r_[np.diff(x, axis=0).ravel(), np.diff(x, axis=1).ravel()]
        return np.nansum((x - y) ** 2) / 2 - beta * potential.logpdf(steps, 0).sum()

    x = Restorer(
        prior, Gaussian(1), stopping=Convergence(1e-5, 500), fill_missing=True
    ).fit_transform(y)
    assert energy(x) == pytest.approx(prior.energy(x) + np.nansum((x - y) ** 2) / 2)
    assert energy(x) < optimize.minimize(energy, np.nan_to_num(y).ravel()).fun + 0.05 * beta


def test_missing_pixels_cut_the_links_unless_they_are_filled():
    model = Restorer(Pairwise(Gaussian(1), 1), Gaussian(1))
    assert_allclose(model.fit_transform([[0, np.nan, 4]]), [[0, np.nan, 4]], atol=1e-3)
    assert_allclose(
        model.set_params(fill_missing=True).fit_transform([[0, np.nan, 4]]), [[1, 2, 3]], atol=0.01
    )


@pytest.mark.parametrize("potential", [Gaussian, Laplacian, Cauchy])
def test_beta_is_tuned(potential):
    y, model = noisy(CLEAN, 20), Restorer(Pairwise(potential()))
    tuned = rmse(model.fit_transform(y), CLEAN)
    others = [model.prior_.replace(beta=model.prior_.beta * k) for k in (0.25, 0.5, 2, 4)]
    assert tuned < 1.1 * min(rmse(Restorer(prior).fit_transform(y), CLEAN) for prior in others)


def test_heavy_tailed_noise():
    y = CLEAN + stats.cauchy.rvs(scale=5, size=CLEAN.shape, random_state=0)
    assert rmse(Restorer(Pairwise(), Cauchy()).fit_transform(y), CLEAN) < 10


def test_grid_search_over_beta():
    search = GridSearchCV(
        Restorer(), {"prior__beta": [0.01, 1, 100]}, cv=SameImage(), error_score="raise"
    )
    assert search.fit([noisy(CLEAN, 20)]).best_params_ == {"prior__beta": 1}
