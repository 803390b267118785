"""The default noise model: what it finds, what it removes, and what it leaves alone."""

import io

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage, stats

from mrfkit import Restorer
from mrfkit.likelihoods import Gaussian, Sensor
from mrfkit.likelihoods.sensor import bands
from tests.helpers import blobs, noisy, rmse

Y, X = np.indices((128, 128))
CLEAN = 30 + 90 * blobs(128) + 0.75 * X + 8 * np.sin(Y / 7)
COLOUR = np.dstack([CLEAN, 0.8 * CLEAN + 0.2 * Y, 0.6 * CLEAN])


def field(width, seed=1, shape=CLEAN.shape):
    values = ndimage.gaussian_filter(noisy(np.zeros(shape), 1, seed), width, mode="wrap")
    return values / values.std()


TEXTURES = {
    "pores": 100.0 * (field(2) > 0),
    "folds": 60 * np.abs(field(2)),
    "clouds": 35 * field(2),
    "bars": 60.0 * (Y % 4 < 2) + 0.3 * X,
}


def restored(y, **params):
    model = Restorer(axes="yxc"[: y.ndim], **params)
    return model.fit_transform(y), model.likelihood_


def test_bands_give_back_the_autocovariance():
    blocks = field(0.8, shape=(4096, 64)).reshape(-1, 16, 4, 16).swapaxes(1, 2).reshape(-1, 16, 16)
    lags = bands.autocovariance(bands.powers(bands.transform(blocks)).mean(axis=0))
    assert_allclose(lags[15, 15:19], np.exp(-(np.arange(4) ** 2) / 4 / 0.8**2), atol=0.06)


def test_logpdf_is_a_normal_law_mixed_with_that_of_the_impulses():
    y = np.where(np.random.default_rng(1).random(CLEAN.shape) < 0.1, 500, noisy(CLEAN, 10))
    noise = Restorer(likelihood=Sensor(10, gain=0, impulses=0.1)).fit(y).likelihood_
    values = np.arange(-100, 600, 0.01)
    density = np.exp(noise.logpdf(values[:, None], np.array([70.0])))[:, 0]
    near = abs(values - 70) < 20
    assert_allclose(density[near], 0.9 * stats.norm.pdf(values[near], 70, 10), rtol=0.03)
    assert 0.01 * density[values > 495].sum() == pytest.approx(0.1, rel=0.15)


def test_white_noise_is_the_simple_case():
    result, noise = restored(noisy(CLEAN, 20))
    assert rmse(result, CLEAN) < 4
    assert noise.scale == pytest.approx(20, rel=0.05)
    assert (noise.correlation.size, noise.limits) == (1, (-np.inf, np.inf))
    assert not np.any([noise.gain, noise.curvature, noise.impulses, *noise.stripes.T])


@pytest.mark.parametrize(("read", "shot", "factor"), [(3, 4, 0), (0, 1, 0), (5, 0, 0.2)])
def test_variance_follows_the_signal(read, shot, factor):
    def deviation(x):
        return np.sqrt(read**2 + shot * x + (factor * x) ** 2)

    result, noise = restored(noisy(CLEAN, deviation(CLEAN)))
    levels = np.array([[50.0], [110], [180]])
    assert_allclose(noise.deviations(levels), deviation(levels), rtol=0.12)
    assert abs(np.mean(result - CLEAN)) < 0.5


def test_results_change_smoothly_as_noise_becomes_correlated():
    errors = []
    for width in np.linspace(0.2, 1.1, 7):
        result, noise = restored(CLEAN + 15 * field(width))
        errors.append(rmse(result, CLEAN))
        assert noise.scale == pytest.approx(15, rel=0.15)
    assert noise.correlation[15, 16] == pytest.approx(np.exp(-1 / 4 / 1.1**2), abs=0.05)
    assert errors[-1] < 8
    assert_allclose(np.diff(np.log(errors)), 0.15, atol=0.2)


def test_results_change_smoothly_as_noise_fades():
    sigmas = np.geomspace(16, 0.125, 8)
    errors = np.array([rmse(restored(noisy(CLEAN, sigma))[0], CLEAN) for sigma in sigmas])
    assert (errors <= 1.01 * sigmas).all() and (errors[:4] < 0.4 * sigmas[:4]).all()
    assert (errors[1:] < 1.2 * errors[:-1]).all()


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.floats(-20, 20), st.floats(-1e3, 1e3))
def test_results_follow_the_units(power, shift):
    y = (CLEAN + np.sqrt(CLEAN) * field(0.7) + noisy(0 * Y[:, :1], 8))[:64]
    y[::13, ::17] = 500
    assert rmse(restored(10**power * (y + shift))[0] / 10**power - shift, restored(y)[0]) < 0.02


@pytest.mark.parametrize("name", TEXTURES)
def test_texture_is_not_noise(name):
    clean = TEXTURES[name]
    assert rmse(restored(clean)[0], clean) < 2.55
    y = noisy(clean, 15)
    told = restored(y, likelihood=Gaussian(15))[0]
    assert rmse(restored(y)[0], clean) < 1.06 * rmse(told, clean)


def test_noise_survives_no_jpeg():
    Image.fromarray(np.uint8(noisy(COLOUR, 15).clip(0, 255))).save(file := io.BytesIO(), "JPEG")
    y = np.asarray(Image.open(file), float)
    blurs = (ndimage.gaussian_filter(y, width, axes=(0, 1)) for width in (0.7, 1, 1.4))
    assert rmse(restored(y)[0], COLOUR) < 0.8 * min(rmse(blur, COLOUR) for blur in blurs)


def test_clipping_leaves_no_bias():
    clean = CLEAN - 25
    result, noise = restored(noisy(clean, 30).clip(0, 255))
    assert noise.limits[0] == 0
    assert abs(np.mean((result - clean)[(clean > 8) & (clean < 20)])) < 2


@pytest.mark.parametrize("share", [0.003, 0.08])
def test_impulses(share):
    rng, y = np.random.default_rng(2), noisy(CLEAN, 8)
    hit = np.where(rng.random(y.shape) < share, rng.choice([-100, 400], y.shape), y)
    result, noise = restored(hit)
    assert share / 2 < noise.impulses[0] < 2 * share
    assert rmse(result, CLEAN) < 0.85 * rmse(ndimage.median_filter(hit, 3), CLEAN)


def test_values_far_beyond_the_noise_are_kept():
    y = 1e4 * CLEAN
    assert_allclose(restored(y, likelihood=Gaussian(1e-3))[0], y, rtol=1e-6)


@pytest.mark.parametrize("rate", [0.1, 1])
def test_faint_counts_on_black_keep_their_total(rate):
    y = np.random.default_rng(0).poisson(rate * blobs(128) * CLEAN / 40)
    result = restored(y)[0]
    assert result.sum() == pytest.approx(y.sum(), rel=0.01) and result.min() >= 0


def test_columns_of_print_are_no_stripes():
    strokes = np.random.default_rng(0).random(128) < 0.3
    assert not restored(noisy(200.0 * strokes * (Y % 12 < 8), 8))[1].stripes[0, 1] > 2


@pytest.mark.parametrize("limits", [(0, 1), (0, None), 5])
def test_impossible_limits_are_refused(limits):
    with pytest.raises(ValueError, match="limits"):
        restored(CLEAN, likelihood=Sensor(limits=limits))


def test_stars_keep_their_flux():
    stars = np.zeros(CLEAN.shape)
    stars[8::16, 8::16] = np.geomspace(500, 5e4, 64).reshape(8, 8)
    stars = ndimage.gaussian_filter(stars, 0.85)
    left = restored(noisy(100 + stars, 5))[0] - 100
    fluxes = [a.reshape(8, 16, 8, 16)[:, 5:12, :, 5:12].sum((1, 3)) for a in (left, stars)]
    assert_allclose(*fluxes, rtol=0.1)


@pytest.mark.parametrize("axis", [0, 1])
def test_stripes_go_in_tiles_as_in_the_whole(axis):
    clean = np.tile(CLEAN, (1, 3))
    y = np.moveaxis(noisy(clean, 8) + noisy(0 * Y[:, :1], 10, 1), 0, axis)
    model = Restorer()
    result = model.fit_transform(y)
    assert_allclose(model.likelihood_.stripes[0], np.roll([10, 0], axis), atol=2.5)
    assert rmse(np.moveaxis(result, axis, 0), clean) < 5
    assert rmse(model.transform(da.from_array(y, 200)).compute(), result) < 0.05


@pytest.mark.parametrize("where", [np.s_[::2], np.s_[:, :30], np.s_[5, 5]], ids=str)
def test_the_noise_level_ignores_what_is_not_image(where):
    y = noisy(CLEAN, 20)
    y[where] = np.nan if where == np.s_[::2] else np.finfo("f4").min if where == (5, 5) else 0
    result, noise = restored(y)
    assert noise.scale == pytest.approx(20, rel=0.1)
    assert rmse(result[41::2, 60:], CLEAN[41::2, 60:]) < 9


def test_grey_saved_as_colour_gives_the_grey_result():
    y = noisy(CLEAN, 20)
    assert_allclose(restored(np.dstack([y] * 3))[0], np.dstack([restored(y)[0]] * 3), atol=0.1)


@pytest.mark.parametrize(
    "clean",
    [COLOUR, np.dstack([CLEAN, 30 * field(6), TEXTURES["pores"]])],
    ids=["related", "unrelated"],
)
def test_bands_with_unequal_noise_do_as_well_as_each_alone(clean):
    y = noisy(clean, np.array([3, 12, 50]))
    together = restored(y)[0]
    for c in range(3):
        assert rmse(together[..., c], clean[..., c]) < 1.02 * rmse(
            restored(y[..., c])[0], clean[..., c]
        )


@pytest.mark.parametrize("gap", [np.s_[20:100, 30:], np.s_[::5], np.s_[:]], ids=str)
def test_a_gap_in_one_band_leaves_the_others_restored(gap):
    y = noisy(COLOUR, 15)
    y[..., 0][gap] = np.nan
    result, alone, clean = restored(y)[0], restored(y[..., 1:])[0], COLOUR[..., 1:]
    assert_array_equal(np.isnan(result), np.isnan(y))
    assert rmse(result[..., 1:][gap], clean[gap]) < 1.35 * rmse(alone[gap], clean[gap])


def test_a_band_that_fit_never_saw_is_passed_through():
    y = noisy(COLOUR[:32], 15)
    model = Restorer(axes="yxc").fit(y * [np.nan, 1, 1])
    assert_array_equal(model.transform(y)[..., 0], y[..., 0])


def test_bands_that_never_meet_are_refused():
    y = np.where(np.dstack([X < 64, X >= 64]), np.nan, COLOUR[..., :2])
    with pytest.raises(ValueError, match="all its bands"):
        restored(y)
