"""What a user passes or overrides has the effect that they expect, and no other."""

import warnings
from collections import Counter

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats
from sklearn.exceptions import ConvergenceWarning

from mrfkit import Restorer, Segmenter, likelihoods
from mrfkit.core.bounds import Bounds
from mrfkit.criteria import (
    BetaLadder,
    Convergence,
    FixedIterations,
    LeastRisk,
    LevelError,
    Slowdown,
)
from mrfkit.likelihoods import Density, Gaussian, Likelihood, Probabilities
from mrfkit.priors import NSHP, Couplings, Experts, Ising, Pairwise, Potts, Shapes
from mrfkit.solvers import ICE, ICM, Gibbs, HalfQuadratic
from tests.helpers import blobs, built_in, error, mrfkit, noisy

TRUTH = blobs()
NOISY = noisy(TRUTH, 0.8)
silent = pytest.mark.filterwarnings("error")


@silent
@pytest.mark.parametrize(
    ("kind", "prior", "part"),
    [
        (Segmenter, None, {"stopping": Convergence()}),
        (Segmenter, None, {"stopping": Convergence(1e-4, 100), "tuning": LeastRisk()}),
        (Segmenter, None, {"likelihood": likelihoods.Clusters()}),
        (Segmenter, Potts(0.6), {"solver": ICE(), "stopping": Convergence()}),
        (Segmenter, Potts(0.6), {"tuning": LeastRisk()}),
        (Restorer, None, {"solver": HalfQuadratic(), "stopping": Convergence()}),
        (Restorer, Pairwise(beta=1), {"stopping": Convergence(), "tuning": LeastRisk()}),
    ],
    ids=repr,
)
def test_a_part_equal_to_the_default_changes_nothing(kind, prior, part):
    method = "predict_proba" if kind is Segmenter else "transform"
    plain, told = kind(prior).fit(NOISY), kind(prior, **part).fit(NOISY)
    assert_array_equal(getattr(told, method)(NOISY), getattr(plain, method)(NOISY))


@pytest.mark.parametrize(
    "part",
    [{"stopping": Convergence(1e-3)}, {"tuning": BetaLadder()}, {"solver": ICE()}],
    ids=repr,
)
def test_a_part_that_shapes_cannot_use_selects_potts(part):
    assert type(Segmenter().fit(NOISY).prior_) is Shapes
    assert type(Segmenter(**part).fit(NOISY).prior_) is Potts


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (Segmenter(Ising(0.5), tuning=BetaLadder()), "tuning=BetaLadder"),
        (Segmenter(Shapes(), tuning=BetaLadder()), "tuning=BetaLadder"),
        (Restorer(tuning=BetaLadder()), "tuning=BetaLadder"),
        (Segmenter(stopping=FixedIterations(3), tuning=BetaLadder()), "stopping=FixedIterations"),
        (Segmenter(Ising(1), solver=Gibbs(5), stopping=FixedIterations(9)), "stopping=Fixed"),
    ],
    ids=repr,
)
def test_a_part_without_effect_is_named(model, named):
    with pytest.warns(UserWarning, match=f"{named}.* has no effect") as caught:
        model.fit(NOISY)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "model",
    [
        Segmenter(stopping=Convergence(max_iter=2)),
        Segmenter(Ising(0.5), stopping=Slowdown(max_iter=2)),
        Restorer(Pairwise(beta=1), stopping=Convergence(max_iter=2)),
    ],
    ids=repr,
)
def test_a_run_that_hits_its_limit_warns_once(model, monkeypatch):
    monkeypatch.setattr("mrfkit.containers.graphs.TILE", 2**12)
    lazy = da.from_array(np.tile(NOISY, (3, 3)), 64)
    calls = model.fit, model.transform, lambda _: model.transform(lazy).compute()
    for call in calls:
        with pytest.warns(ConvergenceWarning, match="ran 2 iterations") as caught:
            call(NOISY)
        assert len(caught) == 1 and not model.converged_


def test_a_guide_that_the_prior_ignores_is_named():
    model = Segmenter().fit(NOISY)
    with pytest.warns(UserWarning, match="guide has no effect, since Shapes"):
        model.predict(NOISY, guide=TRUTH)


@silent
def test_a_run_that_is_complete_has_hit_no_limit():
    assert Restorer(stopping=Convergence(max_iter=1)).fit(NOISY).converged_
    assert Segmenter(stopping=FixedIterations(2)).fit(NOISY).converged_


@pytest.mark.usefixtures("folder")
def test_the_command_line_names_the_file_of_a_warning():
    np.save("in.npy", NOISY)
    with warnings.catch_warnings(action="default"):
        told = mrfkit("segment", "in.npy", "out.npy", "--stopping", "Convergence(max_iter=2)")
    assert "Warning: in.npy: ICE had not converged" in told


class Offset:
    """A mixin under which observations lie 3 above the truth."""

    def logpdf(self, y, x):
        return stats.norm.logpdf(y, x + 3, 0.5)


@pytest.mark.parametrize("kind", built_in(likelihoods, Likelihood))
def test_an_override_of_logpdf_wins(kind):
    shifted, y = type("Shifted", (Offset, kind), {})(), noisy(TRUTH + 3, 0.5)
    if "labels" in kind.describes:
        assert error(Segmenter(Ising(0.6), shifted, levels=(0, 1)).fit_transform(y), TRUTH) < 0.02
    for prior in (Experts(), NSHP()) if "grey levels" in kind.describes else ():
        assert abs(np.mean(Restorer(prior, shifted).fit_transform(y + 5) - TRUTH) - 5) < 0.1


def test_an_override_of_a_sensor_serves_all_channels():
    shifted, y = type("Shifted", (Offset, likelihoods.Sensor), {})(), noisy([TRUTH + 3] * 2, 0.5)
    assert abs(np.mean(Restorer(likelihood=shifted, axes="cyx").fit_transform(y) - TRUTH)) < 0.1


@pytest.mark.parametrize("kind", [Gaussian, likelihoods.Laplacian, likelihoods.BernoulliLaplacian])
def test_an_override_of_standard_logpdf_wins(kind):
    cauchy = likelihoods.Cauchy(0.3)
    heavy = type("Heavy", (kind,), {"standard_logpdf": type(cauchy).standard_logpdf})(0.3)
    y = TRUTH + 0.3 * np.random.default_rng(0).standard_cauchy(TRUTH.shape)
    assert heavy.scale_for(1.0) == cauchy.scale_for(1.0)
    for model in (Segmenter(Ising(0.6), levels=(0, 1)), Restorer()):
        ours, theirs = (model.set_params(likelihood=f).fit_transform(y) for f in (heavy, cauchy))
        assert_array_equal(ours, theirs)


def test_an_override_wins_in_other_parts_too():
    class Inverted(Probabilities):
        def logpdf(self, y, x):
            return super().logpdf(y, 1 - x)

    class Blank(Experts):
        def denoise(self, values, deviation):
            return 0 * values + 7

    class Rows(Potts):
        def couplings(self, evidence):
            return Couplings.of({(0, 1): 2.0})

    class Constant(LevelError):
        def measure(self, record):
            return 5.0

    assert_array_equal(Segmenter(Ising(0), Inverted()).fit_transform([[0.9, 0.1]]), [[0, 1]])
    assert_allclose(Restorer(Blank(), Gaussian(1)).fit_transform(NOISY), 7, atol=1e-4)
    assert Rows(1).energy([[0, 1], [1, 1]]) == 2
    assert set(Segmenter(stopping=Slowdown(Constant())).fit(NOISY).history_["d_bw"]) == {5}


@pytest.mark.parametrize("kind", [Segmenter, Restorer])
def test_an_estimators_own_transform_wins(kind):
    class Negated(kind):
        def transform(self, X):
            return -super().transform(X)

    assert_array_equal(Negated().fit_transform(NOISY), -kind().fit_transform(NOISY))


class Biased(Likelihood):
    parameter_bounds = {"bias": (-np.inf, np.inf), "share": (0, 1)}  # noqa: RUF012

    def __init__(self, bias=None, share=None):
        self.bias = bias
        self.share = share

    def logpdf(self, y, x):
        narrow, wide = (stats.norm.pdf(y, x + self.bias, scale) for scale in (0.2, 1))
        return np.log(self.share * wide + (1 - self.share) * narrow)


@pytest.mark.parametrize("bias", [-0.3, 0, 0.2])
def test_parameters_are_estimated_within_their_bounds(bias):
    rng = np.random.default_rng(0)
    y = rng.normal(4 * TRUTH + bias, np.where(rng.random(TRUTH.shape) < 0.7, 1, 0.2))
    found = Segmenter(likelihood=Biased(), levels=(0, 4)).fit(y).likelihood_
    assert (found.bias, found.share) == pytest.approx((bias, 0.7), abs=0.04)


@pytest.mark.parametrize("kind", [Segmenter, Restorer])
@pytest.mark.parametrize("ends", [(-9, 9), (-np.inf, np.inf)])
def test_a_negative_parameter_is_found_past_a_saddle(kind, ends):
    class Skewed(Density):
        parameter_bounds = {"skew": ends}  # noqa: RUF012

        def __init__(self, scale=None, skew=None):
            self.scale = scale
            self.skew = skew

        def standard_logpdf(self, r):
            return stats.skewnorm.logpdf(r, self.skew)

    y = TRUTH + stats.skewnorm.rvs(-3, scale=0.5, size=TRUTH.shape, random_state=0)
    assert -5 < kind(likelihood=Skewed()).fit(y).likelihood_.skew < -1.5
    with pytest.raises(ValueError, match=r"skew must be a number between .*, got inf"):
        Restorer(likelihood=Skewed(skew=np.inf)).fit(y)
    with pytest.raises(ValueError, match="scale must be a finite positive"):
        Restorer(likelihood=Skewed(scale=-1)).fit(y)


@given(
    st.sampled_from([(0, np.inf), (-np.inf, -2), (-3, 5), (-np.inf, np.inf)]),
    st.floats(-20, 20),
    st.floats(0.01, 1),
)
def test_a_step_rises_and_stays_within_bounds(ends, step, more):
    bounds = Bounds(*ends)
    start = bounds.usual(1.0)
    assert bounds.moved(start, 0) == pytest.approx(start)
    assert ends[0] < bounds.moved(start, step) < bounds.moved(start, step + more) < ends[1]


@pytest.mark.parametrize("params", [{"n_classes": 257}, {"levels": range(10**5)}])
def test_too_many_classes_are_refused_before_any_work(params):
    with pytest.raises(ValueError, match="over the limit of 256"):
        Segmenter(**params).components()


@pytest.mark.parametrize("kind", [Segmenter, Restorer])
@pytest.mark.parametrize(("unit", "side"), [(1e160, "over"), (1e-160, "under"), (1e-320, "under")])
def test_values_past_the_limit_are_refused(kind, unit, side):
    with pytest.raises(ValueError, match=f"{side} the limit of 1e.150"):
        kind().fit(unit * NOISY)


@pytest.mark.parametrize("unit", [1e-149, 1e-44, 1e44, 1e149])
def test_shading_and_a_guide_work_in_any_units(unit):
    truth = blobs(128)
    y, guide = noisy(truth + np.linspace(0, 1.5, 128), 0.3), noisy(truth, 0.2, 1)
    expected = Segmenter().fit_transform(y, guide=guide)
    assert error(expected, truth) < 0.01
    assert error(Segmenter().fit_transform(unit * y, guide=unit * guide), expected) < 1e-3


def counting(monkeypatch, **targets):
    """Count the calls of some functions, each given as its owner and its name."""
    calls = Counter()

    def watch(key, function):
        return lambda *arguments: calls.update([key]) or function(*arguments)

    for key, (owner, name) in targets.items():
        monkeypatch.setattr(owner, name, watch(key, getattr(owner, name)))
    return calls


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Segmenter(), NOISY),
        (Segmenter(), TRUTH + 2 * ndimage.gaussian_filter(noisy(0 * TRUTH, 1), 1)),
        (Segmenter(Ising(0.5), solver=ICM()), noisy(TRUTH + np.linspace(0, 2, 64), 0.3)),
    ],
    ids=["Shapes", "Potts", "shaded"],
)
def test_nothing_is_done_twice(model, y, monkeypatch):
    from mrfkit.containers import scene
    from mrfkit.criteria import residuals
    from mrfkit.estimators import defaults, labelling

    calls = counting(
        monkeypatch,
        read=(scene, "_floats"),
        composed=(defaults.Defaults, "compose"),
        posed=(labelling, "evidence_of"),
        correlated=(residuals, "neighbour_correlation"),
        windows=(Shapes, "context"),
        swept=(ICM, "iterate"),
    )
    model.fit_transform(y)
    assert len(calls) >= 4 and set(calls.values()) == {1}
