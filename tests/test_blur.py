"""A known blur under both estimators, soft edges of an unknown width, and kernels from beads."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, ndimage, optimize

from mrfkit import Restorer, Segmenter, psf_from_bead
from mrfkit.core.blur import Blur, Psf
from mrfkit.estimators.classes.softness import width_of
from mrfkit.likelihoods import Cauchy, Gaussian, Poisson, Probabilities, Speckle
from mrfkit.priors import NSHP, Outlines, Pairwise, Potts, Shapes
from mrfkit.solvers import GraphCut
from mrfkit.solvers.deconvolution import nearest
from tests.helpers import Logistic, Smooth, blobs, error, mrfkit, noisy, rmse, seeds

#: It is lopsided, and has an even side.
SHAKE = np.array([[0, 0, 0, 1, 3, 1], [0, 1, 2, 1, 0, 0], [4, 1, 0, 0, 0, 0]]) / 14


def patches(shape, width=3, seed=0):
    return 1 * (ndimage.gaussian_filter(noisy(np.zeros(shape), 1, seed), width) > 0)


def photographed(scene, kernel=1.5):
    """Blur a scene, and cut off the margins to which light from beyond it would have come."""
    blur = ndimage.convolve if np.ndim(kernel) else ndimage.gaussian_filter
    return blur(np.asarray(scene, float), kernel)[8:-8, 8:-8], scene[8:-8, 8:-8]


BLURRED, SHARP = photographed(40 + 120.0 * patches((80, 88)))
SOFT, LABELS = photographed(patches((112, 112), 2.5))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(2, 5), st.integers(1, 6)), min_size=1, max_size=3), seeds)
def test_the_blur_is_that_of_ndimage_and_its_adjoint_matches(sides, seed):
    (sizes, shape), rng = zip(*sides, strict=True), np.random.default_rng(seed)
    kernel = 0.1 + rng.random(sizes)
    blur = Blur(Psf.of(3 * kernel, "zyx"[-len(shape) :]), shape)
    scene, frame = (rng.random((*n, 1), np.float32) for n in (blur.scene, shape))
    expected = ndimage.convolve(scene[..., 0], kernel / kernel.sum(), mode="constant", cval=1e3)
    assert_allclose(blur(scene)[..., 0], expected[blur.frame], atol=1e-5)
    assert_allclose(np.vdot(blur(scene), frame), np.vdot(scene, blur.adjoint(frame)), 1e-4)


def test_deviations_and_kernels_follow_the_order_of_the_axes():
    point = np.pad([[1.0]], 12)
    expected = Psf.of(ndimage.gaussian_filter(point, (2, 0.7))).kernel
    assert_allclose(Psf.of((2, 0.7)).kernel, expected, atol=1e-12)
    assert_allclose(Psf.of((0.7, 2), "cxy").kernel, expected, atol=1e-12)
    assert_array_equal(Psf.of(SHAKE.T, "xy").kernel, Psf.of(SHAKE).kernel)


def test_the_step_towards_the_data_is_the_bounded_least_squares(monkeypatch):
    monkeypatch.setattr("mrfkit.solvers.deconvolution._TOLERANCE", 1e-9)
    monkeypatch.setattr("mrfkit.solvers.deconvolution._STEPS", 200)
    blur, rng = Blur(Psf.of(SHAKE), (5, 6)), np.random.default_rng(0)
    y, variance = 3 * rng.random((2, 5, 6, 1), np.float32) + np.float32(0.1)
    guess, spread = 4 * rng.random((2, *blur.scene, 1), np.float32) + np.float32(0.2)
    variance[2, 3], y = np.inf, y - 1
    units = np.eye(guess.size, dtype=np.float32).reshape(-1, *guess.shape)
    matrix = np.vstack([np.transpose([blur(u).ravel() for u in units]), np.eye(guess.size)])
    weights, wanted = np.r_[variance.ravel(), spread.ravel()] ** -0.5, np.append(y, guess)
    expected = optimize.nnls(matrix * weights[:, None], wanted * weights)[0]
    assert 0 < np.mean(expected == 0) < 1
    assert_allclose(nearest(blur, y, variance, guess, spread, 0, 1).ravel(), expected, atol=2e-3)


def test_pairwise_finds_the_minimum_of_a_quadratic_energy():
    y = noisy(BLURRED[20, :40], 3)
    blur = np.array([np.pad([0.5, 0.3, 0.2], (i, 39 - i)) for i in range(40)])
    steps = np.diff(np.eye(42), axis=0)
    expected = linalg.solve(blur.T @ blur + 0.2 * steps.T @ steps, blur.T @ y)[1:-1]
    model = Restorer(Pairwise(Gaussian(3), 0.2), Gaussian(3), psf=np.array([2, 3, 5]), axes="x")
    assert rmse(model.fit_transform(y), expected) < 0.05 * rmse(y, expected)


@pytest.mark.parametrize("kernel", [1.5, SHAKE])
@pytest.mark.parametrize("prior", [None, Pairwise()])
def test_a_blur_is_undone_up_to_the_borders(kernel, prior):
    blurred, sharp = photographed(40 + 120.0 * patches((80, 88)), kernel)
    y = noisy(blurred, 2)
    x = Restorer(prior, psf=kernel).fit_transform(y)
    rim = np.pad(np.zeros(np.subtract(y.shape, 6), bool), 3, constant_values=True)
    assert rmse(x, sharp) < 0.65 * rmse(y, sharp)
    assert rmse(x[rim], sharp[rim]) < 0.85 * rmse(y[rim], sharp[rim])


@pytest.mark.parametrize(
    ("noise", "draw"),
    [
        (None, lambda rng: rng.poisson(BLURRED)),
        (Poisson(), lambda rng: rng.poisson(BLURRED)),
        (Speckle(), lambda rng: rng.gamma(64, BLURRED / 64)),
        (Cauchy(), lambda rng: BLURRED + 2 * rng.standard_cauchy(BLURRED.shape)),
        (Logistic(), lambda rng: rng.logistic(BLURRED, 3)),
    ],
)
def test_any_noise_gains_from_the_psf(noise, draw):
    y = draw(np.random.default_rng(0))
    plain, sharp = (Restorer(likelihood=noise, psf=psf).fit_transform(y) for psf in (None, 1.5))
    assert rmse(sharp, SHARP) < 0.9 * rmse(plain, SHARP)


def test_a_users_denoiser_deblurs():
    y = noisy(BLURRED, 1)
    assert rmse(Restorer(Smooth(0.5), psf=1.5).fit_transform(y), SHARP) < 0.85 * rmse(y, SHARP)


@pytest.mark.parametrize("peak", [1, 300])
def test_counts_stay_positive_and_keep_their_total(peak):
    y = np.random.default_rng(0).poisson(
        peak * ndimage.gaussian_filter(np.pad(blobs(), 8), 2.0, output=float)
    )
    x = Restorer(likelihood=Poisson(), psf=2).fit_transform(y)
    assert x.min() >= 0
    assert x.sum() == pytest.approx(y.sum(), rel=0.01)


def test_a_kernel_of_one_pixel_changes_nothing():
    y = noisy(SHARP, 9)
    for psf in (0, np.pad([[7.0]], 2)):
        assert_array_equal(Restorer(psf=psf).fit_transform(y), Restorer().fit_transform(y))


@pytest.mark.parametrize(("unit", "zero"), [(1e-30, 0), (1e30, 0), (-1, 1e7)])
def test_results_follow_the_units(unit, zero):
    y, model = noisy(BLURRED, 3), Restorer(likelihood=Gaussian(), psf=1.5)
    other = (model.fit_transform(unit * y + zero) - zero) / unit
    assert rmse(other, SHARP) == pytest.approx(rmse(model.fit_transform(y), SHARP), rel=0.05)


def test_holes_and_clipped_highlights_do_not_ring():
    scene = np.full((96, 96), 100.0)
    scene[30:36, 30:36] = 3000
    y = noisy(photographed(scene, SHAKE)[0], 2).clip(0, 255)
    y[50:60, 40:70] = np.nan
    x = Restorer(psf=SHAKE).fit_transform(y)
    assert_array_equal(np.isnan(x), np.isnan(y))
    assert x[23:27, 23:27].min() >= 254
    x[19:31, 18:32] = 100
    assert np.nanmax(np.abs(x - 100)) < 8


@pytest.mark.parametrize(("gain", "zero"), [(2, 0), (1, -70)])
def test_large_clipped_areas_leave_the_rest_sharp(gain, zero):
    y, truth = (a.clip(0, 255) for a in (noisy(gain * BLURRED + zero, 3), gain * SHARP + zero))
    x = Restorer(psf=1.5).fit_transform(y.round())
    assert rmse(x.clip(0, 255), truth) < 0.9 * rmse(y, truth)


def test_noise_that_a_tiny_image_hides_from_the_sensor_is_not_amplified():
    assert Restorer(psf=1.5).fit_transform(noisy(np.full((8, 8), 50), 3)).std() < 3


def test_each_channel_has_its_own_kernel_even_beside_a_dead_one():
    kernels = np.stack([SHAKE, SHAKE, SHAKE[::-1]], axis=-1)
    scene = 40 + 120.0 * patches((64, 64))
    y = noisy(np.stack([photographed(scene, kernels[..., c])[0] for c in range(3)]), 2)
    y[1] = np.nan
    x = Restorer(psf=kernels, axes="cyx").fit_transform(y)
    for c in (0, 2):
        assert rmse(x[c], scene[8:-8, 8:-8]) < 0.4 * rmse(y[c], scene[8:-8, 8:-8])


def test_a_volume_is_deblurred():
    sharp = 20 + 200.0 * patches((16, 32, 32), 2)
    y = np.random.default_rng(0).poisson(ndimage.gaussian_filter(sharp, (1.5, 1, 1)))
    x = Restorer(psf=(1.5, 1, 1), axes="zyx").fit_transform(y)
    assert rmse(x, sharp) < 0.8 * rmse(y, sharp)


def test_tiles_agree_with_the_whole():
    soft, labels = photographed(patches((48, 1400)), SHAKE)
    y = noisy(soft, 0.05)
    for model, most in ((Restorer(psf=SHAKE), 0.01), (Segmenter(psf=SHAKE), 1e-3)):
        whole = model.fit(y[:, :200]).transform(y)
        tiled = model.transform(da.from_array(y, (32, 100))).compute()
        assert rmse(whole, labels) < 0.5 * rmse(y, labels)
        assert np.abs(tiled - whole).mean(axis=0).max() < 4 * most


def test_the_score_judges_the_result_once_it_is_blurred_again():
    y = noisy(BLURRED, 6)
    model = Restorer(psf=1.5).fit(y)
    again = ndimage.gaussian_filter(model.transform(y), 1.5, mode="nearest")
    assert model.score(y) == pytest.approx(20 * np.log10(np.ptp(y) / rmse(again, BLURRED)), abs=1.5)


# Labels.


@pytest.mark.parametrize("prior", [None, Potts()])
def test_labels_beat_any_threshold_after_any_blur(prior):
    y = noisy(SOFT, 0.1)
    least = min(error(ndimage.gaussian_filter(y, w) > 0.5, LABELS) for w in (0, 0.5, 0.8, 1.2))
    model = Segmenter(prior, psf=1.5)
    assert error(model.fit_transform(y), LABELS) < 0.85 * least
    assert_allclose(model.levels_, (0, 1), atol=0.05)


def test_no_middle_class_lines_the_edge_between_two_others():
    soft, truth = photographed(np.where(patches((96, 96), 5, 1), 2 * patches((96, 96), 4), 1))
    labels = Segmenter(n_classes=3, psf=1.5).fit_transform(noisy(soft, 0.1))
    assert error(labels, truth) < 0.4 * error(np.rint(soft), truth)


@pytest.mark.parametrize("noise", [None, Poisson()])
def test_blurred_counts_are_labelled_in_their_own_units(noise):
    model = Segmenter(likelihood=noise, psf=1.5)
    labels = model.fit_transform(np.random.default_rng(0).poisson(2 + 100 * SOFT))
    assert error(labels, LABELS) < 0.6 * error(SOFT > 0.5, LABELS)
    assert_allclose(model.levels_, (2, 102), atol=4)


def test_strong_noise_under_a_slight_blur_leaves_the_levels_in_place():
    y = noisy(ndimage.gaussian_filter(1.0 * blobs(96), 0.5), 0.7)
    assert_allclose(Segmenter(psf=0.5).fit(y).levels_, (0, 1), atol=0.15)


@pytest.mark.parametrize("psf", [None, 1.5])
def test_dim_objects_are_not_lost_to_a_model_of_flat_classes(psf):
    truth = np.kron(np.ones((4, 4)), np.hypot(*np.mgrid[-15:15, -15:15]) < 7)
    scene = truth * np.kron(np.geomspace(20, 400, 16).reshape(4, 4), np.ones((30, 30)))
    labels = Segmenter(psf=psf).fit_transform(noisy(ndimage.gaussian_filter(scene, 1.5), 2))
    assert error(labels, truth) < 0.02


def test_pins_holes_probabilities_and_energy_under_a_blur():
    y, pinned = noisy(SOFT, 0.1), np.full(SOFT.shape, -1)
    y[40:43, 10:60], pinned[5, 5] = np.nan, 1 - LABELS[5, 5]
    model = Segmenter(psf=1.5).fit(y)
    labels = model.predict(y, pinned=pinned)
    assert labels[5, 5] == pinned[5, 5]
    assert_array_equal(labels < 0, np.isnan(y))
    assert error(model.predict_proba(y).argmax(axis=-1)[:40], model.predict(y)[:40]) == 0
    assert model.energy(y, LABELS) < model.energy(y, 1 * (SOFT > 0.5))
    assert model.score(y) > Segmenter(psf=4.0).fit(y).score(y)
    filled = model.set_params(fill_missing=True).predict(y)
    assert error(filled[40:43, 10:60], LABELS[40:43, 10:60]) < 0.15


@pytest.mark.parametrize("width", [0, 1, 2])
def test_the_width_of_soft_edges_is_found(width):
    soft, truth = photographed(patches((144, 144)), width)
    model, y = Segmenter(), noisy(soft, 0.15)
    labels = model.fit_transform(y)
    assert (width_of(model.psf_) if model.psf_ else 0) == pytest.approx(width, rel=0.15)
    assert isinstance(model.prior_, Outlines) == (width > 0)
    assert error(labels, truth) <= 0.85 * error(Segmenter(Shapes()).fit_transform(y), truth) + 1e-3


# Refusals.


@pytest.mark.parametrize(
    ("psf", "cause"),
    [
        (np.array([[1, np.nan]]), "NaN"),
        (np.ma.masked_equal([[1, 2]], 2), "NaN"),
        (np.array([[1.0, -1.0]]), "positive sum"),
        (np.zeros((3, 3)), "positive sum"),
        (np.ones((3, 3, 3)), "2 axes of space"),
        (np.ones(2), "2 axes of space"),
        ((1, 2, 3), "each of the image's 2 axes"),
        (-1, "at least 0"),
        (1e5, "over the limit"),
        ("wide", "psf must be"),
        (True, "psf must be"),
        ([[1, 2], [3]], "psf must be"),
    ],
)
def test_a_bad_kernel_is_refused(psf, cause):
    for kind in (Restorer, Segmenter):
        with pytest.raises(ValueError, match=cause):
            kind(psf=psf).fit(SOFT)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Restorer(NSHP(), psf=1), "RecursiveFilter cannot serve a psf"),
        (Segmenter(solver=GraphCut(), psf=1), "GraphCut cannot serve a psf.*DampedICE"),
        (Segmenter(Shapes(), psf=1), "OverlappingWindows cannot serve a psf"),
        (Segmenter(likelihood=Probabilities(), psf=1), "Probabilities takes no psf"),
        (Segmenter(exempt=[1], psf=1), "exempt cannot"),
    ],
)
def test_a_part_that_cannot_serve_a_blur_is_refused_by_name(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(SOFT)


# Beads and the command line.


def widefield(shape, centre):
    """Give two cones of light, with the same total in each plane."""
    z, y, x = (
        np.arange(n).reshape(-1, *[1] * (2 - i)) - c
        for i, (n, c) in enumerate(zip(shape, centre, strict=True))
    )
    variance = 1.5**2 + (0.5 * z) ** 2
    return np.exp(-(y**2 + x**2) / (2 * variance) - z**2 / 50) / variance


def test_a_bead_off_centre_on_a_noisy_ground_gives_its_kernel():
    image = np.random.default_rng(0).poisson(
        100 + 4000 * widefield((36, 48, 48), (16.4, 26.3, 21.6))
    )
    image += np.arange(48)
    image[2, 3, 4] = 30000
    kernel = psf_from_bead(image)
    expected = widefield(kernel.shape, np.array(kernel.shape) // 2)
    expected /= widefield((61,) * 3, (30,) * 3).sum()
    assert kernel.sum() == pytest.approx(1)
    assert np.abs(kernel - expected).max() < 0.08 * expected.max()


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (noisy(np.zeros((64, 64)), 1), "No bead"),
        (-widefield((1, 21, 21), (0, 9, 9))[0], "No bead"),
        (np.ones((9, 9, 3)), "one channel"),
        ([[1, np.nan, 2]], "NaN"),
        (5, "three axes"),
    ],
)
def test_an_image_without_a_bead_is_refused(image, cause):
    with pytest.raises(ValueError, match=cause):
        psf_from_bead(image)


@pytest.mark.usefixtures("folder")
def test_the_command_line_takes_numbers_a_kernel_or_a_bead():
    y = noisy(BLURRED, 2)[:40, :48]
    bead = noisy(50 + 9e3 * ndimage.gaussian_filter(np.pad([[1.0]], [(14, 17), (20, 19)]), 1.5), 2)
    np.save("in.npy", y)
    tifffile.imwrite("kernel.tif", SHAKE)
    tifffile.imwrite("bead.tif", bead)
    for option, text, psf in (
        ("--psf", "1.5,1", (1.5, 1)),
        ("--psf", "kernel.tif", SHAKE),
        ("--psf-bead", "bead.tif", psf_from_bead(bead)),
    ):
        mrfkit("restore", "in.npy", "out.npy", "--overwrite", option, text)
        assert_allclose(np.load("out.npy"), Restorer(psf=psf).fit_transform(y), atol=1e-3)
    said = mrfkit("segment", "in.npy", "kernel.tif", "--psf", "kernel.tif", "--overwrite", status=1)
    assert "which is read" in said
    assert "takes a file" in mrfkit("restore", "in.npy", "new.npy", "--psf", "1;2", status=1)


@pytest.mark.usefixtures("folder")
def test_the_bead_of_a_stack_needs_a_volume():
    tifffile.imwrite("in.tif", noisy(np.zeros((6, 16, 16)), 1), photometric="minisblack")
    np.save("bead.npy", 1e3 * widefield((15, 21, 21), (7, 10, 10)))
    arguments = "restore", "in.tif", "out.tif", "--psf-bead", "bead.npy", "--axes"
    assert "--axes zyx" in mrfkit(*arguments, "nyx", status=1)
    assert "wrote" in mrfkit(*arguments, "zyx")
