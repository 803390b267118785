import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special

from mrfkit import Segmenter
from mrfkit.likelihoods import BinaryChannel, Cauchy, Gaussian, Probabilities
from mrfkit.priors import Potts, Shapes
from mrfkit.priors.shapes.templates import Templates, snake, stock
from mrfkit.priors.shapes.windows import Windows
from mrfkit.solvers import ICE
from tests.helpers import blobs, error, known, noisy, seeds

Y, X = np.indices((128, 128))
BOARD = (Y // 20 + X // 20) % 2


def both_errors(y, truth, **params):
    return [error(known(prior, **params).fit_transform(y), truth) for prior in (None, Potts())]


def masks_of(templates):
    masks = np.zeros((len(templates.first) - 1, templates.size**2))
    for mask, a, b in zip(masks, templates.first, templates.first[1:], strict=False):
        for start, stop in templates.runs[a:b]:
            mask[snake(templates.size)[start:stop]] = 1
    return masks


def test_runs_encode_the_masks():
    masks = np.vstack([np.zeros(25, bool), np.random.default_rng(0).random((30, 25)) < 0.5])
    assert_array_equal(masks_of(Templates.of(5, [(masks[:1], 0), (masks[1:], 0)])), masks)


@settings(max_examples=10)
@given(st.tuples(st.integers(1, 9), st.integers(1, 9)), st.integers(1, 3), seeds)
def test_context_is_the_blended_leave_one_out_posterior(shape, stride, seed):
    h, templates = noisy(np.zeros(shape), 1.5, seed).astype(np.float32), stock(5)
    masks = masks_of(templates)
    log_shares = noisy(np.zeros((len(masks), 2)), 1, seed).astype(np.float32)
    masks, taper = np.vstack([masks, 1 - masks]), np.sin(np.pi * (np.arange(5) + 0.5) / 5) ** 2
    padded = np.pad(h, (2, 6))
    total, weight = np.zeros((2, *padded.shape))
    for i in range(0, shape[0] + stride // 2, stride):
        for j in range(0, shape[1] + stride // 2, stride):
            window = padded[i : i + 5, j : j + 5].ravel()
            without = (masks @ window + log_shares.T.ravel())[:, None] - masks * window
            chance = (special.softmax(without, axis=0) * masks).sum(axis=0)
            total[i : i + 5, j : j + 5] += np.outer(taper, taper) * chance.reshape(5, 5)
            weight[i : i + 5, j : j + 5] += np.outer(taper, taper)
    inside = np.s_[2 : 2 + shape[0], 2 : 2 + shape[1]]
    found = Windows.over(h[None], 5, stride).context(templates, log_shares)[0]
    assert_allclose(found, total[inside] / weight[inside], atol=2e-3)


def test_corners_and_thin_lines_are_kept():
    shapes, potts = both_errors(noisy(BOARD, 1), BOARD)
    assert shapes < 0.4 * potts
    lines = ((np.abs((Y + 0.4 * X) % 23) < 1.1) | (np.abs((X - 0.15 * Y) % 31) < 2)).astype(int)
    shapes, potts = both_errors(noisy(lines, 0.5), lines, sigma=0.5)
    assert shapes < 0.5 * potts


def test_where_an_edge_falls_on_the_grid_does_not_matter():
    truth = np.pad(BOARD, 8)
    y = noisy(truth, 1)
    model = known(Shapes()).fit(y)
    inner = [model.predict(y[k:, k:])[8 - k : 136 - k, 8 - k : 136 - k] for k in range(8)]
    errors = [error(labels, BOARD) for labels in inner]
    assert max(errors) - min(errors) < 0.003
    assert max(error(labels, inner[0]) for labels in inner) < 0.008


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("sigma", [0.5, 1, 3])
def test_no_structure_is_invented_in_pure_noise(level, sigma):
    y = noisy(np.full((128, 128), level), sigma)
    assert error(known(Shapes(), sigma=sigma).fit_transform(y), level) < 1e-3
    trained = known(Shapes(), sigma=sigma).fit(noisy(blobs(128), sigma, 1))
    assert error(trained.predict(y), level) < 0.02


def test_many_classes_and_volumes():
    truth = blobs(128) + 2 * blobs(128)[::-1, ::-1].T
    shapes, potts = both_errors(noisy(truth, 1), truth, levels=range(4))
    assert shapes < 0.85 * potts
    ball = (np.linalg.norm(np.indices((40, 40, 40)).T % 20 - 9.5, axis=-1) < 8).astype(int)
    shapes, potts = both_errors(noisy(ball, 1), ball, axes="zyx")
    assert shapes < 0.85 * potts


def test_every_kind_of_likelihood():
    rng = np.random.default_rng(0)
    for likelihood, y in [
        (Cauchy(), BOARD + 0.5 * rng.standard_cauchy(BOARD.shape)),
        (BinaryChannel(), BOARD ^ (rng.random(BOARD.shape) < 0.2)),
        (Probabilities(), special.expit(noisy(BOARD, 1) - 0.5)),
    ]:
        assert error(Segmenter(Shapes(), likelihood).fit_transform(y), BOARD) < 0.015


def test_masks_pins_and_probabilities():
    y, pinned = noisy(blobs(128), 1), np.full((128, 128), -1)
    y[36:52, 30:50], pinned[5, 100] = np.nan, 1
    model = known(Shapes()).fit(y)
    labels, chances = model.predict(y, pinned=pinned), model.predict_proba(y, pinned=pinned)
    assert_array_equal(labels, np.where(np.isnan(y), -1, np.nan_to_num(chances).argmax(axis=-1)))
    assert labels[5, 100] == 1
    assert np.nanmean(chances.max(axis=-1)) == pytest.approx(
        np.mean((labels == blobs(128))[labels >= 0]), abs=0.01
    )
    assert error(model.set_params(fill_missing=True).predict(y), blobs(128)) < 0.015


def test_clean_examples_teach_their_own_shapes():
    glyph = ndimage.zoom(np.random.default_rng(1).random((6, 6)) < 0.5, 2, order=0)
    truth, example = np.tile(glyph, (10, 10)).astype(int), np.tile(glyph, (5, 7))
    y = noisy(truth, 1)
    taught = known(Shapes()).fit_transform(y, clean=[example])
    assert error(taught, truth) < 0.2 * error(known(Shapes()).fit_transform(y), truth)


def test_the_error_does_not_jump_as_noise_becomes_correlated():
    white, errors = noisy(0.0 * BOARD, 0.6), []
    for width in (0, 0.35, 0.45):
        noise, model = ndimage.gaussian_filter(white, width), Segmenter()
        errors.append(error(model.fit_transform(BOARD + 0.6 * noise / noise.std()), BOARD))
        assert isinstance(model.prior_, Shapes)
    assert max(errors) < 0.01 and model.prior_.trust_ < 0.7
    assert isinstance(Segmenter(solver=ICE()).fit(BOARD + white).prior_, Potts)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 4), (40,)])
def test_tiny_images_and_signals(shape):
    truth = (np.arange(np.prod(shape)) >= 20).reshape(shape)
    model = known(Shapes(), sigma=0.1, axes="yx"[-len(shape) :])
    assert_array_equal(model.fit_transform(noisy(truth, 0.1)), truth)


def test_given_sizes_are_kept_and_bad_ones_refused():
    assert Segmenter(Shapes((3, 7)), Gaussian(1)).fit(noisy(BOARD, 1)).prior_.sizes == (3, 7)
    for model, cause in [
        (Segmenter(Shapes((4,))), "odd"),
        (Segmenter(Shapes(), solver=ICE()), "OverlappingWindows"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(BOARD)


@pytest.mark.parametrize("model", [Segmenter(), known(None)], ids=["blind", "told"])
@pytest.mark.parametrize("seed", range(3))
def test_noise_between_the_levels_comes_back_flat(model, seed):
    assert model.fit_transform(noisy(np.full((96, 96), 0.5), 1, seed)).var() < 0.002
