"""Finding classes, shading and a strength in harder images."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from mrfkit import Segmenter
from mrfkit.core.image import Image
from mrfkit.likelihoods import Gaussian
from mrfkit.priors import Potts
from mrfkit.solvers import ICE, ICM, Annealing, GraphCut
from tests.helpers import blobs, error, known, noisy

TRUTH = blobs(128)
FOUR = TRUTH + 2 * TRUTH[::-1, ::-1].T
RAMP = np.add.outer(np.linspace(-0.6, 0.6, 128), 0.4 * np.cos(np.linspace(0, 5, 128)))


def test_many_classes_come_back_in_order():
    levels = np.array([-5, 0, 4, 12])
    model = Segmenter(n_classes=4)
    assert error(model.fit_transform(noisy(levels[FOUR], 2.5)), FOUR) < 0.02
    assert_allclose(model.levels_, levels, atol=0.4)


def test_correlated_channels():
    shared = noisy(np.zeros(TRUTH.shape), 3)[..., None]
    y = shared + noisy(TRUTH[..., None] * [1.0, 0.0, 0.5], 0.3, 1)
    assert error(Segmenter(axes="yxc").fit_transform(y), TRUTH) < 0.01


def test_classes_may_differ_in_spread():
    model = Segmenter().fit(noisy(3 * TRUTH, np.where(TRUTH, 0.5, 2)))
    assert_allclose(
        model.likelihood_.scale * np.ravel(model.likelihood_.shapes) ** 0.5, [2, 0.5], rtol=0.25
    )


def test_noise_that_grows_with_the_signal_is_evened_out():
    model = Segmenter()
    assert error(model.fit_transform(np.random.default_rng(0).gamma(4, 1 + TRUTH)), TRUTH) < 0.005
    assert_allclose(model.levels_, [4, 8], rtol=0.15)


@pytest.mark.parametrize("size", [128, 700])
def test_a_rare_class_survives_and_outliers_get_none(size):
    truth = blobs(size)
    truth[3 : 3 + size // 16, -size // 16 :] = 2
    y = noisy(truth, 0.25)
    y[np.random.default_rng(1).random(y.shape) < 0.005] = 500
    labels = Segmenter(n_classes=3).fit_transform(y)
    assert error(labels, truth) < 0.01 and np.mean(labels[truth == 2] == 2) > 0.9


@pytest.mark.parametrize(
    "truth",
    [
        np.eye(64),
        np.random.default_rng(0).random((96, 96)) < 0.02,
        np.indices((64, 64)).sum(axis=0) % 2,
    ],
    ids=["line", "dots", "checks"],
)
@pytest.mark.parametrize("sigma", [0, 0.08])
def test_fine_detail_in_a_clean_image_is_left_alone(truth, sigma):
    assert_array_equal(Segmenter().fit_transform(noisy(truth, sigma)), truth)


@pytest.mark.parametrize("shade", [lambda x, s: x + s, lambda x, s: (x + 1) * (1 + s / 2)])
def test_shading_is_estimated_for_each_image(shade):
    y = noisy(shade(TRUTH, RAMP), 0.15)
    model = Segmenter()
    labels = model.fit_transform(y)
    assert (
        error(labels, TRUTH)
        < 0.003
        < 0.01
        < error(Segmenter(shading=False).fit_transform(y), TRUTH)
    )
    assert_array_equal(model.transform(y), labels)
    assert error(model.transform(noisy(shade(TRUTH, -RAMP.T), 0.15, 1)), TRUTH) < 0.003


@pytest.mark.parametrize("sigma", [0.2, 1, 2])
def test_shading_does_no_harm_where_there_is_none(sigma):
    y = noisy(TRUTH, sigma)
    image = Image.of(y[..., None], (1, 1))
    assert Segmenter().fit(y).appearance_.classes_of(image, y.shape).shading is None


@pytest.mark.parametrize("blur", [0, 1.2])
def test_tuning_is_near_the_best_beta(blur):
    noise = ndimage.gaussian_filter(noisy(0.0 * TRUTH, 1), blur)
    y = TRUTH + 0.6 * noise / noise.std()
    best = min(
        error(known(Potts(b), sigma=0.6).fit_transform(y), TRUTH) for b in (0.3, 0.6, 1, 2, 4)
    )
    assert error(known(Potts(), sigma=0.6).fit_transform(y), TRUTH) <= 1.1 * best + 0.002


@pytest.mark.parametrize("beta", [None, 0.35])
def test_probabilities_are_calibrated(beta):
    truth = Potts(0.35).sample((128, 128), random_state=0)
    y = noisy(truth, 1.5, 1)
    model = Segmenter(Potts(beta), Gaussian(1.5), levels=(0, 1)).fit(y)
    chances = model.predict_proba(y)
    assert_array_equal(chances.argmax(axis=-1), model.predict(y))
    assert chances.max(axis=-1).mean() == pytest.approx(
        1 - error(model.predict(y), truth), abs=0.03
    )


@pytest.mark.parametrize("solver", [ICE(), ICM(), GraphCut(), Annealing(20)], ids=repr)
def test_pinned_pixels_hold_and_exempt_classes_stay(solver):
    truth = blobs(48)
    truth[:, 40] = 2
    y, pinned = noisy(truth, 0.1), np.full(truth.shape, -1)
    pinned[2, 2], pinned[16, 15] = 1, 0
    model = known(Potts(30), sigma=0.3, levels=range(3), solver=solver)
    assert 2 not in model.fit_transform(y)[:25]
    labels = model.set_params(exempt=[2]).fit_transform(y, pinned=pinned)
    assert_array_equal(labels == 2, truth == 2)
    assert (labels[2, 2], labels[16, 15]) == (1, 0)
    with pytest.raises(ValueError, match="stray label 7"):
        model.predict(y, pinned=7 + 0 * pinned)


def test_a_guide_puts_the_edges_in_place():
    y, model = noisy(TRUTH, 2), Segmenter(levels=(0, 1))
    guide = noisy(TRUTH[..., None] * [1, 2], 0.1, 1)
    assert (
        error(model.fit_transform(y, guide=guide), TRUTH) < error(model.fit_transform(y), TRUTH) / 3
    )


def patches(n_classes, size=96, grain=5, seed=0):
    fields = noisy(np.zeros((n_classes, size, size)), 1, seed)
    return ndimage.gaussian_filter(fields, (0, grain, grain)).argmax(axis=0)


@pytest.mark.parametrize("seed", [2, 4, 5])
def test_many_large_classes_are_not_taken_for_shading(seed):
    truth = patches(5, 128, 16, seed)
    assert error(Segmenter(n_classes=5).fit_transform(noisy(truth, 0.4, 1)), truth) < 0.01


@pytest.mark.parametrize("n_classes", [3, 5])
@pytest.mark.parametrize("sigma", [0, 0.05, 0.2])
def test_a_ramp_of_two_steps(n_classes, sigma):
    truth = patches(n_classes)
    y = noisy(truth + np.linspace(-1, 1, 96), sigma, 1)
    assert error(Segmenter(n_classes=n_classes).fit_transform(y), truth) < 0.01


def test_a_shaded_image_may_lack_a_class():
    ramp = np.linspace(-0.5, 0.5, 96)
    model = Segmenter(n_classes=3).fit(noisy(patches(3) + ramp, 0.2))
    assert error(model.predict(noisy(patches(2) + ramp, 0.2)), patches(2)) < 0.02


@pytest.mark.parametrize(
    "where",
    [np.random.default_rng(2).random((96, 96)) < 0.05, np.s_[10:12, 10:12], np.s_[40]],
    ids=["salt", "spot", "row"],
)
def test_saturated_pixels_get_no_class(where):
    y = noisy(patches(3), 0.3, 1)
    y[where] = 50
    assert_allclose(Segmenter(n_classes=3).fit(y).levels_, [0, 1, 2], atol=0.1)


def test_equally_bright_colours_keep_their_order():
    for seed in range(4):
        y = noisy(np.eye(3)[patches(3, 64, seed=seed)], 0.3, seed)
        assert_allclose(
            Segmenter(n_classes=3, axes="yxc").fit(y).levels_, np.eye(3)[::-1], atol=0.1
        )


def test_grey_saved_as_colour_is_as_good_as_grey():
    y = noisy(patches(3), 0.5, 1)
    colour = Segmenter(n_classes=3, axes="yxc").fit_transform(np.dstack([y, y, y, 1 + 0 * y]))
    assert error(colour, patches(3)) < 1.3 * error(
        Segmenter(n_classes=3).fit_transform(y), patches(3)
    )
