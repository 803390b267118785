import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB

from mrfkit import Segmenter
from mrfkit.likelihoods import Classifier, Probabilities
from mrfkit.priors import Potts
from tests.helpers import blobs, error, noisy

TRUTH = blobs() + blobs().T
LOGITS = 2 * noisy(np.eye(3)[TRUTH], 0.6)
CHANCES = special.softmax(LOGITS, axis=-1)


def segmenter(prior=None, kind="probabilities"):
    return Segmenter(prior, Probabilities(kind), axes="yxc")


@pytest.mark.parametrize(
    "X",
    [
        CHANCES,
        CHANCES.astype(np.float16),
        CHANCES.round(1),
        (4 * CHANCES).round() / 4,
        np.eye(3)[CHANCES.argmax(axis=-1)],
    ],
)
def test_maps_are_cleaned_whatever_their_precision(X):
    assert (
        error(segmenter().fit_transform(X), TRUTH) < 0.03 < 0.15 < error(X.argmax(axis=-1), TRUTH)
    )


def test_logits_and_single_channels_mean_the_same():
    expected = segmenter(Potts(0)).fit(CHANCES).predict_proba(CHANCES)
    assert_allclose(expected, CHANCES, atol=2e-3)
    assert_allclose(
        segmenter(Potts(0), "logits").fit(LOGITS).predict_proba(LOGITS), expected, atol=1e-5
    )
    one = CHANCES[..., 0]
    labels = Segmenter(likelihood=Probabilities()).fit_transform(one)
    assert_array_equal(labels, segmenter().fit_transform(np.dstack([1 - one, one])))
    assert_array_equal(
        labels, Segmenter(likelihood=Probabilities("logits")).fit_transform(special.logit(one))
    )


@pytest.mark.parametrize("sigma", [0, 0.5])
def test_a_good_map_keeps_its_thin_class(sigma):
    truth = TRUTH.copy()
    truth[60] = 3
    patches = ndimage.gaussian_filter(noisy(np.zeros((64, 64, 4)), 5 * sigma), (1.5, 1.5, 0))
    assert_array_equal(
        segmenter().fit_transform(special.softmax(5 * np.eye(4)[truth] + patches, -1)), truth
    )


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianNB(),
        RidgeClassifier(),
        OutputCodeClassifier(GaussianNB(), code_size=4, random_state=0),
    ],
    ids=repr,
)
def test_any_classifier_trained_on_sparse_labels_or_fitted_already(estimator):
    truth, sparse = np.array([0, 4, 9])[TRUTH], np.full(TRUTH.shape, -1)
    sparse[::4, ::4] = truth[::4, ::4]
    labels = (
        Segmenter(likelihood=Classifier(estimator), axes="yxc").fit(LOGITS, sparse).predict(LOGITS)
    )
    assert error(labels, truth) < 0.04
    assert not hasattr(estimator, "classes_")
    fitted = clone(estimator).fit(LOGITS[sparse >= 0], sparse[sparse >= 0])
    model = clone(Segmenter(likelihood=Classifier(fitted), axes="yxc"))
    assert_array_equal(model.fit_transform(LOGITS), labels)


@pytest.mark.parametrize(
    ("likelihood", "X", "y", "cause"),
    [
        (Probabilities(), LOGITS, None, "kind='logits'"),
        (Probabilities(), CHANCES * 0.9, None, "sum to 1"),
        (Probabilities("odds"), CHANCES, None, "kind must be"),
        (Classifier(GaussianNB()), LOGITS, None, "needs labels"),
        (Classifier(GaussianNB()), LOGITS, 0 * TRUTH, "two classes"),
        (Classifier(GaussianNB()), LOGITS, TRUTH - 2, "stray label -2"),
        (Classifier(GaussianNB()), LOGITS, TRUTH[1:], "must have shape"),
    ],
)
def test_refusals(likelihood, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        Segmenter(likelihood=likelihood, axes="yxc").fit(X, y)


def test_a_perfect_but_soft_map_keeps_its_roads():
    truth = TRUTH.copy()
    truth[::16] = truth[:, 5::24] = 3
    soft = ndimage.gaussian_filter(np.eye(4)[truth], (0.5, 0.5, 0))
    assert error(segmenter().fit_transform(soft), truth) < 0.002
    speckled = special.softmax(noisy(4 * np.eye(4)[truth], 1), axis=-1)
    assert error(segmenter().fit_transform(speckled), truth) <= error(
        speckled.argmax(axis=-1), truth
    )
