"""Counts, speckle and magnitudes: unbiased, never negative, and sound where the noise is strong."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage, stats

from mrfkit import Restorer, Segmenter
from mrfkit.likelihoods import Poisson, Rician, Speckle
from mrfkit.priors import NSHP, Pairwise
from tests.helpers import Smooth, blobs, error, rmse, seeds

TRUTH = blobs(128)
both = pytest.mark.parametrize("kind", [Segmenter, Restorer])


def counts(x, seed=0):
    return np.random.default_rng(seed).poisson(x)


def speckled(x, looks=1, width=0, seed=0):
    parts = np.random.default_rng(seed).normal(size=(2 * looks, *np.shape(x)))
    parts = ndimage.gaussian_filter(parts, width, mode="wrap", axes=range(1, parts.ndim))
    return x * np.square(parts / parts.std()).mean(axis=0)


def magnitudes(x, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *np.shape(x)))
    return np.hypot(x + real, imaginary)


def best_blur(y, clean):
    return min(rmse(ndimage.gaussian_filter(y / 1.0, w), clean) for w in np.geomspace(0.5, 8, 9))


@given(st.integers(0, 300), st.floats(0.01, 300), st.floats(0.5, 30))
def test_the_densities_are_scipys(count, x, parameter):
    y = np.array(count + 0.5)
    assert_allclose(
        Poisson().logpdf(np.array(count), x), stats.poisson.logpmf(count, x), 1e-9, 1e-9
    )
    expected = stats.gamma.logpdf(y, parameter, scale=x / parameter)
    assert_allclose(Speckle(parameter).logpdf(y, x), expected, 1e-9, 1e-9)
    if (expected := stats.rice.logpdf(y, x / parameter, scale=parameter)) > -600:
        assert_allclose(Rician(parameter).logpdf(y, x), expected, 1e-9, 1e-9)


@pytest.mark.parametrize("rate", [0.1, 1, 30])
def test_counts_keep_their_total_and_beat_any_blur(rate):
    clean = rate * (0.3 + 2 * TRUTH)
    y = counts(clean)
    result = Restorer(likelihood=Poisson()).fit_transform(y)
    assert result.min() >= 0 and result.sum() == pytest.approx(y.sum(), rel=0.005)
    assert rmse(result, clean) < best_blur(y, clean)


@pytest.mark.parametrize("background", [0, 0.1, 5])
def test_stars_keep_their_flux(background):
    points = np.zeros((128, 128))
    points[16::32, 16::32] = 300
    y = counts(background + ndimage.gaussian_filter(points, 1))
    near = ndimage.maximum_filter(points, 7) > 0
    result = Restorer(likelihood=Poisson()).fit_transform(y)
    assert (result - background)[near].sum() == pytest.approx(points.sum(), rel=0.05)


@pytest.mark.parametrize(("looks", "width"), [(1, 0), (1, 0.7), (4, 0), (4, 1)])
def test_speckle_is_measured_and_removed(looks, width):
    clean = 1e-3 * (1 + 9 * TRUTH)
    y, model = speckled(clean, looks, width), Restorer(likelihood=Speckle())
    result = model.fit_transform(y)
    assert model.likelihood_.looks == pytest.approx(looks, rel=0.12)
    assert (model.likelihood_.correlation_.sum() > 1.3) == bool(width)
    assert result.min() > 0 and rmse(result, clean) < 0.8 * best_blur(y, clean)
    for label in (0, 1):
        inside = ndimage.binary_erosion(label == TRUTH, iterations=4)
        assert result[inside].mean() == pytest.approx(y[inside].mean(), rel=0.03)


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_speckle_is_removed_far_outside_the_range_of_the_fit(factor):
    y = speckled(1 + 3 * blobs(), looks=20)
    model = Restorer(likelihood=Speckle()).fit(y)
    assert_allclose(model.transform(factor * y) / factor, model.transform(y), rtol=0.01)


@pytest.mark.parametrize("signal", [0 * TRUTH, 5 * TRUTH, 1 + 0 * TRUTH, 1 + 20 * TRUTH])
def test_the_scale_of_magnitudes_is_found_with_or_without_air(signal):
    fitted = Restorer(likelihood=Rician()).fit(magnitudes(signal)).likelihood_
    assert fitted.scale == pytest.approx(1, abs=0.025)


@pytest.mark.parametrize("scale", [1, None])
def test_magnitudes_are_unbiased_at_a_ratio_of_one(scale):
    y = magnitudes(1 + 3 * TRUTH)
    result = Restorer(likelihood=Rician(scale)).fit_transform(y)
    dark = ndimage.binary_erosion(TRUTH == 0, iterations=3)
    assert y[dark].mean() > 1.5 and result[dark].mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("prior", [None, NSHP(), Pairwise(beta=0.3), Smooth(1)], ids=repr)
@pytest.mark.parametrize(
    ("likelihood", "draw"), [(Poisson(), counts), (Speckle(), speckled), (Rician(), magnitudes)]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_no_result_is_negative(prior, likelihood, draw):
    y = draw(40 * blobs(48)) / 1.0
    y[5:12, 30:] = np.nan
    assert Restorer(prior, likelihood, fill_missing=True).fit_transform(y).min() >= 0


@given(st.sampled_from([(1,), (5,), (90,), (1, 7), (3, 2), (31, 9), (3, 9, 8)]), seeds)
def test_any_shape_gives_finite_values(shape, seed):
    cases = (Poisson(), counts(np.full(shape, 0.3), seed)), (Speckle(1), speckled(np.ones(shape)))
    for likelihood, y in cases:
        result = Restorer(likelihood=likelihood, axes="zyx"[-len(shape) :]).fit_transform(y)
        assert result.shape == shape and np.isfinite(result).all() and result.min() >= 0


@pytest.mark.parametrize(("likelihood", "draw"), [(Poisson(), counts), (Speckle(), speckled)])
def test_tiles_agree_at_every_scale(likelihood, draw, monkeypatch):
    monkeypatch.setattr("mrfkit.containers.graphs.TILE", 2**13)
    clean = 0.1 + 0.3 * np.tile(blobs(40), (20, 1))
    model = Restorer(likelihood=likelihood).fit(y := draw(clean))
    whole, tiled = model.transform(y), model.transform(da.from_array(y, 100)).compute()
    assert 0 < rmse(tiled, whole) < 0.1 * rmse(whole, clean)


@pytest.mark.parametrize(
    ("likelihood", "draw", "levels", "bound"),
    [
        (Poisson(), counts, (0.05, 0.4), 0.04),
        (Poisson(), counts, (0, 0.3), 0.04),
        (Speckle(), speckled, (1, 3), 0.025),
        (Speckle(), speckled, (1, 100), 0.003),
        (Rician(), magnitudes, (1, 2), 0.04),
    ],
)
def test_classes_are_found_under_strong_noise(likelihood, draw, levels, bound):
    model = Segmenter(likelihood=likelihood)
    assert error(model.fit_transform(draw(np.array(levels)[TRUTH])), TRUTH) < bound
    assert_allclose(model.levels_, levels, rtol=0.12, atol=0.02)


@pytest.mark.parametrize(("likelihood", "draw"), [(Poisson(), counts), (Speckle(), speckled)])
def test_a_point_target_takes_no_class(likelihood, draw):
    y = draw(1 + 4 * TRUTH)
    y[5, 100] = 10**7
    assert error(Segmenter(likelihood=likelihood).fit_transform(y), TRUTH) < 0.02


def test_holes_in_magnitudes_are_filled_without_bias():
    y = magnitudes(np.full((96, 96), 1.5))
    y[np.random.default_rng(1).random(y.shape) < 0.5] = np.nan
    result = Restorer(likelihood=Rician(1), fill_missing=True).fit_transform(y)
    assert result.mean() == pytest.approx(1.5, abs=0.08)


@pytest.mark.parametrize("likelihood", [Poisson(), Speckle(), Rician()], ids=repr)
@pytest.mark.parametrize("level", [0, 7])
def test_a_blank_image_stays_as_it_is(likelihood, level):
    result = Restorer(likelihood=likelihood).fit_transform(np.full((40, 40), level))
    assert_allclose(result, level, atol=0.02)


@both
def test_the_value_of_a_count_is_read_from_the_data(kind):
    y = counts(1 + 3 * blobs())
    for gain in (1, 16, 1 / 255):
        assert kind(likelihood=Poisson()).fit(gain * y).likelihood_.gain == pytest.approx(gain)


@both
@pytest.mark.parametrize(
    ("likelihood", "y", "cause"),
    [
        (Poisson(), counts(5 + TRUTH) - 3, "negative"),
        (Poisson(), speckled(5 + TRUTH), "whole counts"),
        (Rician(), magnitudes(TRUTH) - 1, "negative"),
        (Speckle(), 10 * np.log10(speckled(0.1 + TRUTH)), "decibels"),
        (Speckle(4), 60 + 10 * np.log10(speckled(0.1 + TRUTH, 4)), "decibels"),
    ],
)
def test_data_that_the_law_cannot_describe_are_refused(kind, likelihood, y, cause):
    with pytest.raises(ValueError, match=cause):
        kind(likelihood=likelihood).fit(y)


@both
@pytest.mark.parametrize("likelihood", [Poisson(), Speckle(), Rician()], ids=repr)
def test_a_fitted_model_refuses_them_too(kind, likelihood):
    y = counts(20 + 20 * blobs(48))
    with pytest.raises(ValueError, match="negative"):
        kind(likelihood=likelihood).fit(y).transform(y - 30)
