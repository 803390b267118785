"""A prior on grey levels in one method."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from mrfkit import Restorer, testing
from mrfkit.likelihoods import Cauchy, Gaussian
from mrfkit.priors import Experts, Prior
from tests.helpers import Poisson, Smooth, blobs, noisy, rmse, seeds

CLEAN = 20 + 60 * ndimage.gaussian_filter(blobs(96) / 1.0, 2)


class Spy(Prior):
    """Changes nothing, and lists what it is given."""

    models = "grey levels"

    def fit(self, problem, clean=None):
        return self.replace(calls_=[])

    def denoise(self, values, deviation):
        self.calls_.append((values.copy(), deviation))
        return values


@given(st.sampled_from(["x", "yx", "cyx", "zyxc"]), st.floats(1e-3, 1e3), st.floats(-9, 9), seeds)
def test_gaussian_noise_reaches_the_denoiser_as_it_is(axes, sigma, offset, seed):
    y = sigma * noisy(np.full((3, 9, 11, 2)[-len(axes) :], offset), 1, seed)
    model = Restorer(Spy(), Gaussian(sigma), axes=axes)
    assert_allclose(model.fit_transform(y), y, atol=1e-5 * sigma)
    ((values, deviation),) = model.prior_.calls_
    expected = np.moveaxis(y, axes.index("c"), -1) if "c" in axes else y[..., None]
    assert_allclose(values, expected, atol=1e-5 * sigma)
    assert deviation == pytest.approx(sigma)


@pytest.mark.parametrize("likelihood", [None, Poisson()], ids=repr)
def test_photon_noise_reaches_it_even(likelihood):
    clean = np.tile(np.repeat([10, 60, 200, 400], 64), (128, 1))
    model = Restorer(Spy(), likelihood).fit(np.random.default_rng(0).poisson(clean))
    ((values, deviation),) = model.prior_.calls_
    assert_allclose([values[clean == x].std() for x in np.unique(clean)], deviation, rtol=0.15)


@pytest.mark.parametrize(
    ("likelihood", "draw"),
    [
        (None, lambda rng: rng.normal(CLEAN, 10)),
        (Poisson(), lambda rng: rng.poisson(CLEAN)),
        (Cauchy(), lambda rng: CLEAN + 4 * rng.standard_cauchy(CLEAN.shape)),
    ],
    ids=["Sensor", "Poisson", "Cauchy"],
)
def test_every_likelihood_and_holes(likelihood, draw):
    y = draw(np.random.default_rng(0)) / 1.0
    y[20:30, 20:36] = np.nan
    errors = Restorer(Smooth(1.2), likelihood, fill_missing=True).fit_transform(y) - CLEAN
    assert errors.std() < 3.2 and abs(errors.mean()) < 0.4


def test_an_unset_beta_is_near_the_best():
    y = noisy(CLEAN, 15)
    best = min(rmse(ndimage.gaussian_filter(y, width), CLEAN) for width in np.geomspace(0.3, 6, 20))
    assert rmse(Restorer(Smooth()).fit_transform(y), CLEAN) < 1.1 * best


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_beta_may_be_in_the_images_units(unit):
    class Shrink(Smooth):
        def denoise(self, values, deviation):
            smooth = ndimage.gaussian_filter(values, (2, 2, 0))
            return values - np.clip(values - smooth, -self.beta, self.beta)

    clean = unit * (CLEAN + 200 * np.eye(96))
    assert 15 < Restorer(Shrink()).fit(noisy(clean, 15 * unit)).prior_.beta / unit < 90


def test_beta_is_sought_within_its_bounds():
    bounded = type("Bounded", (Smooth,), {"parameter_bounds": {"beta": (0.2, 0.8)}})
    assert 0.75 < Restorer(bounded()).fit(noisy(CLEAN, 15)).prior_.beta < 0.8


def test_tiles_overlap_by_the_halo_that_it_names(monkeypatch):
    class Wide(Smooth):
        def halo(self, ndim):
            return 160

    monkeypatch.setattr("mrfkit.containers.graphs.TILE", 2**11)
    y = noisy(np.repeat([0, 100, 0, 100], 150)[:, None] * np.ones(8), 1)
    model = Restorer(Wide(40), Gaussian(1)).fit(y)
    assert_allclose(model.transform(da.from_array(y, 100)), model.transform(y), atol=1e-3)


@pytest.mark.parametrize(
    ("spoil", "cause"), [(np.squeeze, "must return the shape"), (lambda v: v * np.nan, "NaN")]
)
def test_a_wrong_result_is_refused_by_name(spoil, cause):
    class Wrong(Spy):
        def denoise(self, values, deviation):
            return spoil(values)

    with pytest.raises(ValueError, match=f"Wrong.denoise .*{cause}"):
        Restorer(Wrong()).fit(noisy(CLEAN, 10))


@pytest.mark.parametrize("n_channels", [1, 3])
def test_experts_is_such_a_denoiser(n_channels):
    y = noisy(CLEAN[..., None] * np.ones(n_channels), 10)
    expected = Restorer(likelihood=Gaussian(10), axes="yxc").fit_transform(y)
    assert_allclose(Experts().denoise(y, 10), expected, atol=1e-3)


def test_the_check_passes_a_denoiser():
    testing.check_prior(Smooth())
