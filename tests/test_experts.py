"""The default restorer: its steps, its channels and volumes, and its saved form."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special, stats

from mrfkit import Restorer
from mrfkit.likelihoods import Cauchy, Gaussian, Laplacian, Likelihood
from mrfkit.priors import Experts
from mrfkit.priors.experts import planes, steps
from tests.helpers import Logistic, Poisson, blobs, noisy, rmse

Y, X = np.indices((192, 192))
CLEAN = 30 + 90 * blobs(192) + 0.5 * X + 8 * np.sin(Y / 7)
SHIPPED = Experts().experts()
TWO_STEPS = steps.Weights(*(part[1:3] for part in vars(SHIPPED).values()))
WHITE = np.ones((2, 64), np.float32)


def test_steps_are_the_documented_formulas():
    y = noisy(3.0 * blobs(12)[:, :9], 1)
    x, state = y, np.zeros((35, 64))
    for (A, W, U, V, B), (c, b), pull, d in zip(*vars(TWO_STEPS).values(), strict=True):
        z, margin = x + pull * (y - x), (7 * d + 1) // 2
        index = np.pad(np.arange(y.size).reshape(y.shape), (margin, 30), "symmetric")
        cliques = np.array(
            [
                index[i : i + 8 * d : d, j : j + 8 * d : d].ravel()
                for i in range(0, 13, 2)
                for j in range(0, 10, 2)
            ]
        )
        r = z.ravel()[cliques] @ A
        state = np.maximum(2 * abs(r) / (abs(r) + 3) @ W + state @ U + c, 0)
        pushes = special.expit(4 * (state @ V + b)) * r / (1 + (r / 12) ** 2) @ B
        x = z - np.bincount(cliques.ravel(), pushes.ravel()).reshape(y.shape) / 16
    assert_allclose(steps.descend(TWO_STEPS, np.float32(y[None]), WHITE)[0], x, atol=1e-4)


@pytest.mark.parametrize("part", ["matrices", "vectors", "step_sizes"])
def test_gradient_matches_finite_differences(part):
    y, slope, tape = (
        *np.float32(noisy(np.stack([3.0 * blobs(24), np.zeros((24, 24))])[:, None], 1)),
        [],
    )
    steps.descend(TWO_STEPS, y, WHITE, tape)
    found = steps.gradient(TWO_STEPS, y, WHITE, tape, slope)[list(vars(TWO_STEPS)).index(part)]
    nudge = 2e-3 * found / np.linalg.norm(found)
    above, below = (
        np.sum(
            slope
            * steps.descend(
                replace(TWO_STEPS, **{part: getattr(TWO_STEPS, part) + k * nudge}), y, WHITE
            ),
            dtype=float,
        )
        for k in (1, -1)
    )
    assert (above - below) / 2 == pytest.approx(np.sum(found * nudge), rel=0.03)


def test_tiles_leave_no_seam(monkeypatch):
    y, model = noisy(CLEAN, 25), Restorer(likelihood=Gaussian(25))
    whole = model.fit_transform(y)
    monkeypatch.setattr(planes, "_TILE", 70)
    assert np.abs(model.transform(y) - whole).max() < 0.1 * 25


def test_weights_for_coloured_noise_beat_those_for_white_noise():
    y, white_only = CLEAN + ndimage.gaussian_filter(noisy(0 * CLEAN, 50), 1), replace(SHIPPED)
    errors = [rmse(Restorer(Experts(w)).fit_transform(y), CLEAN) for w in (None, white_only)]
    assert errors[0] < errors[1] < 0.6 * rmse(y, CLEAN)


def test_channels_help_each_other_whatever_their_units():
    clean = CLEAN[..., None] * [1, 0.8, 0.6]
    y, units = noisy(clean, 25), np.array([1, 100, 0.01])
    together = Restorer(axes="yxc").fit_transform(y)
    assert rmse(together, clean) < 0.85 * rmse(Restorer(axes="yxn").fit_transform(y), clean)
    assert rmse(Restorer(axes="yxc").fit_transform(y * units) / units, together) < 0.1


def tissue(depth, grain):
    field = ndimage.gaussian_filter(noisy(np.zeros((depth, 40, 40)), 1), grain)
    return 100 * np.tanh(field / field.std())


def gain_as_a_volume(clean, **params):
    """Give the decibels by which a volume is restored better than its slices alone."""
    y, noise = noisy(clean, 30, 1), Gaussian(30)
    whole = Restorer(likelihood=noise, axes="zyx", **params).fit_transform(y)
    alone = Restorer(likelihood=noise, axes="nyx").fit_transform(y)
    return 20 * np.log10(rmse(alone, clean) / rmse(whole, clean))


@pytest.mark.parametrize("depth", [3, 24])
def test_volumes_use_the_third_axis(depth):
    clean = tissue(24, 2.5)[:depth]
    assert gain_as_a_volume(clean) > (1 if depth > 8 else 0.5)


@pytest.mark.parametrize("step", [2, 4, 9])
def test_thick_slices_do_no_worse_than_each_alone(step):
    assert gain_as_a_volume(tissue(12 * step, 2.5)[::step]) > -0.05


@pytest.mark.parametrize("spacing", [None, (0.1, 1, 1)])
def test_a_steady_movie_gains_a_lot(spacing):
    assert gain_as_a_volume(np.repeat(tissue(1, 1.5), 24, axis=0), spacing=spacing) > 7


def test_spacing_says_which_axis_is_thick():
    y = noisy(tissue(72, 2.5)[::6], 30, 1)
    upright = Restorer(likelihood=Gaussian(30), axes="zyx", spacing=(6, 1, 1)).fit_transform(y)
    lying = Restorer(likelihood=Gaussian(30), axes="zyx", spacing=(1, 1, 6)).fit_transform(
        np.moveaxis(y, 0, 2)
    )
    assert rmse(np.moveaxis(lying, 2, 0), upright) < 0.5


@pytest.mark.parametrize(
    ("likelihood", "law"),
    [(Cauchy(), stats.cauchy), (Laplacian(), stats.laplace), (Logistic(), stats.logistic)],
)
def test_other_densities_beat_every_median_filter(likelihood, law):
    y = CLEAN + law.rvs(scale=10, size=CLEAN.shape, random_state=0)
    median = min(rmse(ndimage.median_filter(y, size), CLEAN) for size in (3, 5, 7))
    assert rmse(Restorer(likelihood=likelihood).fit_transform(y), CLEAN) < 0.85 * median


def test_a_users_likelihood():
    class Speckle(Likelihood):
        def logpdf(self, y, x):
            return stats.gamma.logpdf(y, 10, scale=x / 10)

    y = CLEAN * np.random.default_rng(0).gamma(10, 0.1, CLEAN.shape)
    restored = Restorer(likelihood=Speckle()).fit_transform(y)
    assert rmse(restored, CLEAN) < 0.25 * rmse(y, CLEAN)
    assert abs(np.mean(restored / CLEAN) - 1) < 0.02


@pytest.mark.parametrize(
    "hole", [np.random.default_rng(0).random(CLEAN.shape) < 0.5, Y % 2 == 0, abs(X - 140) < 4]
)
def test_inpainting(hole):
    model = Restorer(likelihood=Gaussian(5), fill_missing=True)
    assert rmse(model.fit_transform(np.where(hole, np.nan, noisy(CLEAN, 5)))[hole], CLEAN[hole]) < 7


def test_adapting_helps_and_survives_saving(tmp_path):
    tile = np.random.default_rng(0).uniform(0, 100, (5, 5))
    clean, shipped = np.tile(tile, (10, 10)), SHIPPED.matrices.copy()
    y, model = noisy(clean, 25), Restorer(Experts(n_adapt=100), Gaussian(25))
    before = rmse(model.fit_transform(y), clean)
    adapted = model.fit_transform(y, clean=[np.tile(tile, (7, 7))])
    assert rmse(adapted, clean) < 0.8 * before
    assert_array_equal(SHIPPED.matrices, shipped)
    model.prior_.save(tmp_path / "mine")
    assert_array_equal(
        Restorer(Experts.load(tmp_path / "mine"), Gaussian(25)).fit_transform(y), adapted
    )


def test_format_1_opens_and_other_files_are_refused(tmp_path):
    path = tmp_path / "prior.npz"
    arrays = {
        "mrfkit_experts_version": 1,
        "matrices": np.ones((1, 5, 64, 64)),
        "vectors": np.ones((1, 2, 64)),
        "pulls": [0.5],
        "dilations": [3],
    }
    np.savez(path, **arrays)
    assert Experts.load(path).weights.dilations.tolist() == [3]
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(ValueError, match="damaged"):
        Experts.load(path)
    for change, cause in [
        ({"mrfkit_experts_version": 2}, "version 2.*Upgrade"),
        ({"pulls": [np.nan]}, "out of range"),
        ({"pulls": [1, 2]}, "wrong shapes"),
        ({"pulls": np.array([print], dtype=object)}, "pickle"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(ValueError, match=cause):
            Experts.load(path)


@pytest.mark.parametrize("likelihood", [None, Poisson()], ids=repr)
@pytest.mark.parametrize("peak", [2, 6])
def test_low_counts(likelihood, peak):
    clean = CLEAN * peak / CLEAN.max()
    y = np.random.default_rng(0).poisson(clean)
    restored = Restorer(likelihood=likelihood).fit_transform(y)
    assert restored.mean() == pytest.approx(y.mean(), rel=0.08 if likelihood else 0.01)
    assert rmse(restored, clean) < 0.35 * rmse(y, clean)


def test_score_holds_under_poisson_and_correlated_noise():
    counts = 8.0 * np.random.default_rng(0).poisson(CLEAN / 8)
    for y in (counts, CLEAN + ndimage.gaussian_filter(noisy(0 * CLEAN, 50), 1)):
        assert Restorer().fit(y).score(y) > Restorer(likelihood=Gaussian(3)).fit(y).score(y) + 2
