"""A likelihood of which only `logpdf` is known."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from mrfkit import Restorer, Segmenter
from mrfkit.core.filters import median_of_nine
from mrfkit.likelihoods import Density, Laplacian, Likelihood
from mrfkit.likelihoods.table import Table
from mrfkit.priors import NSHP
from tests.helpers import Logistic, Poisson, blobs, error, rmse, seeds, small_shapes

TRUTH = blobs(96)


class Speckle(Likelihood):
    def __init__(self, looks=None):
        self.looks = looks

    def logpdf(self, y, x):
        return stats.gamma.logpdf(y, self.looks, scale=x / self.looks)


class Power(Density):
    def __init__(self, scale=None, power=None):
        self.scale, self.power = scale, power

    def standard_logpdf(self, r):
        return -(np.abs(r) ** self.power)


class Exponential(Density):
    def standard_logpdf(self, r):
        return np.where(r >= 0, -r, -np.inf)


class Outliers(Likelihood):
    def logpdf(self, y, x):
        return stats.cauchy.logpdf(y, x, 3)


@pytest.mark.parametrize("prior", [None, NSHP()])
def test_dark_regions_and_bright_spots_keep_their_level(prior):
    clean = 5 + 495 * TRUTH
    clean[4:8, 80:84] = 300
    y = np.random.default_rng(0).poisson(clean)
    result = Restorer(prior, Poisson()).fit_transform(y)
    assert result[clean == 5].mean() == pytest.approx(5, abs=0.3)
    assert result[clean == 300].mean() == pytest.approx(300, rel=0.05)
    assert rmse(result, clean) < (0.4 if prior is None else 1) * rmse(y, clean)


@pytest.mark.parametrize(
    ("likelihood", "draw"), [(Logistic(), "logistic"), (Laplacian(), "laplace")]
)
def test_a_strong_thin_line_is_no_outlier_under_light_tails(likelihood, draw):
    clean = 200 * np.eye(96)
    y = getattr(np.random.default_rng(0), draw)(clean, 3)
    assert rmse(Restorer(likelihood=likelihood).fit_transform(y), clean) < 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rounded", [np.round, np.asarray])
def test_a_density_that_is_guarded_outside_its_range(rounded, seed):
    class Guarded(Likelihood):
        def logpdf(self, y, x):
            return stats.poisson.logpmf(rounded(y), np.maximum(x, 1e-9))

    clean = 0.5 + 20 * ndimage.gaussian_filter(TRUTH / 1.0, 6)
    result = Restorer(likelihood=Guarded()).fit_transform(
        np.random.default_rng(seed).poisson(clean)
    )
    assert result.min() >= 0 and rmse(result, clean) < 0.6


def test_one_sided_and_heavy_noise_leave_no_bias():
    rng, clean = np.random.default_rng(0), 10 + 15 * TRUTH
    for likelihood, y in (
        (Exponential(3), clean + rng.exponential(3, clean.shape)),
        (Outliers(), clean + 3 * rng.standard_cauchy(clean.shape)),
    ):
        errors = Restorer(likelihood=likelihood).fit_transform(y) - clean
        assert abs(errors.mean()) < 0.15 and errors.std() < 1.8


def test_tiles_share_one_model_of_the_noise(monkeypatch):
    monkeypatch.setattr("mrfkit.containers.graphs.TILE", 2**13)
    y = np.random.default_rng(0).poisson(np.repeat([5, 500], 150), (60, 300))
    model = Restorer(likelihood=Poisson()).fit(y)
    assert_allclose(model.transform(da.from_array(y, 100)), model.transform(y), rtol=0.02)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e6])
@pytest.mark.parametrize("kind", [Segmenter, Restorer])
def test_a_parameter_without_units_is_found_in_any_units(kind, unit):
    y = unit * (1 + 2 * TRUTH) * np.random.default_rng(0).gamma(4, 0.25, TRUTH.shape)
    assert kind(likelihood=Speckle()).fit(y).likelihood_.looks == pytest.approx(4, rel=0.15)


def test_the_shape_of_a_density_that_is_not_normalised():
    y = np.random.default_rng(0).laplace(TRUTH, 0.5)
    model = Segmenter(likelihood=Power())
    assert error(model.fit_transform(y), TRUTH) < 0.01
    for fitted in (model, Restorer(likelihood=Power()).fit(y)):
        assert fitted.likelihood_.power == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("draw", ["poisson", "normal"])
def test_a_table_agrees_with_its_function_everywhere(draw):
    def jagged(y):
        return np.vstack([np.abs(y.T - 19.3), np.sin(y.T), y.T > 22.1])

    y = getattr(np.random.default_rng(0), draw)(20, size=(9000, 1)) / 1.0
    y[-3:, 0] = -50, 20.5, 1e4
    out = np.empty((3, len(y)), np.float32)
    Table.of(jagged, y[:1000]).fill(out, y)
    assert_allclose(out, jagged(y), rtol=1e-6, atol=4e-4)


@given(small_shapes, seeds)
def test_the_quick_median_is_exact(shape, seed):
    values = np.random.default_rng(seed).normal(size=(2, *shape, 2))
    assert_array_equal(median_of_nine(values), ndimage.median_filter(values, 3, axes=(1, 2)))
