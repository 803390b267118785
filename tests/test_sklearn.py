import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import ndimage
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from mrfkit import Restorer, Segmenter
from mrfkit.criteria import BetaLadder, SameImage, accuracy_scorer, psnr, psnr_scorer
from mrfkit.likelihoods import Gaussian
from mrfkit.priors import NSHP, Ising, Potts
from tests.helpers import Logistic, blobs, error, noisy

TRUTH = blobs(96)
NOISY = noisy(TRUTH, 1)


def expected_failures(estimator):
    checks = ["methods_sample_order_invariance", "methods_subset_invariance"]
    checks += ["n_features_in", "n_features_in_after_fitting", "transformer_general"]
    reason = "a 2-D array is one image, of any size, and its rows depend on each other"
    return {} if estimator.axes else {f"check_{name}": reason for name in checks}


@estimator_checks.parametrize_with_checks(
    [Segmenter(axes="nx"), Restorer(axes="nx"), Segmenter(), Restorer()],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "model",
    [
        Segmenter(),
        Segmenter(tuning=BetaLadder()),
        Restorer(),
        Restorer(NSHP(innovation=Logistic())),
    ],
    ids=repr,
)
def test_clone_pickle_and_threads_change_nothing(model):
    y = NOISY.copy()
    y.flags.writeable = False
    expected = clone(model).set_params(n_jobs=1).fit_transform(y)
    fitted = pickle.loads(pickle.dumps(clone(model).set_params(n_jobs=2).fit(y)))
    assert_array_equal(fitted.transform(y), expected)
    assert fitted.transform(y[:20, :31]).shape == (20, 31)


def test_pipeline():
    pipeline = make_pipeline(Restorer(), Segmenter())
    assert error(pipeline.fit_transform(noisy(TRUTH, 0.5)), TRUTH) < 0.02


def test_a_nested_parameter_creates_its_component():
    model = Segmenter().set_params(prior__beta=0.3)
    assert type(model.prior) is Potts and model.prior.beta == 0.3
    assert Segmenter().prior is None


@pytest.mark.parametrize(("cv", "X"), [(SameImage(), [NOISY]), (SameImage(), NOISY), (None, NOISY)])
def test_grid_search_finds_beta_without_truth(cv, X):
    grid = {"prior__beta": [0.02, 0.15, 0.6, 30]}
    search = GridSearchCV(Segmenter(Ising()), grid, cv=cv, n_jobs=2, error_score="raise").fit(X)
    assert search.best_params_ == {"prior__beta": 0.6}


@pytest.mark.parametrize(
    "model", [Segmenter(Ising(0.5), Gaussian(), levels=(0, 1)), Restorer()], ids=repr
)
def test_score_ranks_the_noise_scale(model):
    search = GridSearchCV(model, {"likelihood__scale": [0.1, 0.5, 4]}, cv=SameImage())
    assert search.fit(noisy(TRUTH, 0.5)).best_params_ == {"likelihood__scale": 0.5}


def test_psnr_scorer_estimates_what_it_would_measure():
    # The error must be well above what a 1% doubt about the noise's level is worth.
    truth = blobs(256) + np.sin(np.arange(256) ** 2 / 300)
    truth = truth + ndimage.gaussian_filter(noisy(0 * truth, 2, 1), 2)
    y = noisy(truth, 0.3)
    pipeline = make_pipeline(Restorer()).fit(y)
    measured = psnr_scorer(pipeline, y, truth)
    assert measured == pytest.approx(psnr(truth, pipeline.transform(y), np.ptp(y)))
    assert psnr_scorer(pipeline, y) == pytest.approx(measured, abs=1.5)


@pytest.mark.parametrize("truth", [None, [TRUTH]])
def test_accuracy_scorer_judges_a_whole_pipeline(truth):
    pipeline = make_pipeline(Restorer(likelihood=Gaussian()), Segmenter(Ising(0)))
    grid = {"restorer__likelihood__scale": [0.05, 1.0]}
    search = GridSearchCV(
        pipeline, grid, cv=SameImage(), scoring=accuracy_scorer, error_score="raise"
    )
    assert search.fit([NOISY], truth).best_params_ == {"restorer__likelihood__scale": 1.0}


@pytest.mark.parametrize("kind", [Segmenter, Restorer])
@pytest.mark.parametrize(
    "check",
    [
        "dataframe_column_names_consistency",
        "transformer_get_feature_names_out_pandas",
        "set_output_transform_pandas",
        "global_output_transform_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_a_table_of_signals_keeps_its_names(kind, check):
    getattr(estimator_checks, f"check_{check}")(kind.__name__, kind(axes="nx"))


@pytest.mark.filterwarnings("error")
def test_a_table_is_scored_under_its_names():
    table = pd.DataFrame(noisy(TRUTH[:40], 0.3)).add_prefix("t")
    model = Restorer(axes="nx").set_output(transform="pandas").fit(table)
    plain = Restorer(axes="nx").fit(table.to_numpy())
    assert psnr_scorer(model, table) == pytest.approx(psnr_scorer(plain, table.to_numpy()))
    assert model.score(table) == pytest.approx(plain.score(table.to_numpy()))


def test_an_image_keeps_its_container_under_set_output():
    pipeline = make_pipeline(Restorer(axes="yxc"), Segmenter(Ising(0.5), axes="yxc"))
    expected = pipeline.fit_transform(NOISY[..., None])
    with sklearn.config_context(transform_output="pandas"):
        result = pipeline.set_output(transform="pandas").fit_transform(NOISY[..., None])
    assert type(result) is np.ndarray and (result == expected).all()


def test_pinned_and_guide_are_routed():
    extras = {"pinned": np.where(np.eye(96), 1 - TRUTH, -1), "guide": noisy(TRUTH, 0.1, 1)}
    model, wanted = Segmenter(Potts(0.6)), dict.fromkeys(extras, True)
    expected = model.fit_transform(NOISY, **extras)
    with sklearn.config_context(enable_metadata_routing=True):
        for method in ("fit", "transform", "predict", "predict_proba", "score"):
            getattr(model, f"set_{method}_request")(**wanted)
        pipeline = make_pipeline("passthrough", model)
        assert_array_equal(pipeline.fit_transform(NOISY, **extras), expected)
        assert_array_equal(pipeline.predict(NOISY, **extras), expected)
        assert_array_equal(pipeline.predict_proba(NOISY, **extras).argmax(axis=-1), expected)
        assert pipeline.score(NOISY, **extras) == model.score(NOISY, **extras)
        search = GridSearchCV(model, {"prior__beta": [0.6]}, cv=SameImage()).fit(NOISY, **extras)
    assert search.best_score_ == model.score(NOISY, **extras) != model.score(NOISY)


@pytest.mark.parametrize(
    ("kind", "scoring"), [(Segmenter, None), (Segmenter, accuracy_scorer), (Restorer, None)]
)
def test_a_search_that_splits_the_channels_raises(kind, scoring):
    search = GridSearchCV(kind(axes="cyx"), {"random_state": [0, 1]}, cv=3, scoring=scoring)
    with warnings.catch_warnings(action="ignore"), pytest.raises(Exception, match="SameImage"):
        search.fit(noisy([blobs(32)] * 3, 0.5))
