"""Data terms whose pixels speak of classes directly: a classifier's output, or a classifier."""

import copy
from abc import abstractmethod
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from mrfkit.core.component import Array, check_choice
from mrfkit.core.contracts import closed_form_of
from mrfkit.core.image import Image, thin
from mrfkit.core.lattice import pairs
from mrfkit.core.statistics import lone_share
from mrfkit.likelihoods.base import DataTerm
from mrfkit.likelihoods.forms import relative

# A probability of zero is a rounded or overconfident one, which neighbours may still overrule.
_LEAST = 1e-3


class Discriminative(DataTerm):
    """A data term whose pixels speak of classes directly, so that there are no levels to find.

    A subclass overrides `logpdf`, in which x is a class's index, and `learn`.

    Attributes
    ----------
    classes_ : ndarray
        The label of each class.
    shares_ : ndarray
        How common each is.
    """

    describes = ("labels",)
    #: Whether `learn` wants the labels that were passed to `fit`.
    is_supervised: ClassVar[bool] = False

    def class_logpdf(self, y: Array, levels: Array) -> Array:
        return np.stack([self.finite_logpdf(y, np.asarray(k)) for k in range(len(levels))])

    def class_scores(self, y: Array, levels: Array) -> Array:
        return relative(self.class_logpdf(y, levels))

    def mean_and_variance(self, y: Array, levels: Array) -> tuple[Array, float]:
        return super().mean_and_variance(thin(y, 2**12), levels)

    @abstractmethod
    def learn(self, image: Image, labelled: tuple[Array, Array] | None) -> Self:
        """Return a copy with `classes_` and `shares_`, from an image and labelled pixels."""


class Probabilities(Discriminative):
    """The image holds a classifier's output: a channel for each class, or one for class 1 of two.

    Parameters
    ----------
    kind : {"probabilities", "logits"}, default="probabilities"
        Probabilities may be rounded.

    Attributes
    ----------
    classes_ : ndarray
        The label of each class.
    floor_ : float
        What a smaller probability counts as: 0.001, or more if the map is speckled with errors
        that it claims to be sure of.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> from mrfkit.priors import Potts
    >>> Segmenter(Potts(1), Probabilities()).fit_transform([[0.9, 0.4, 1.0, 0.1, 0.0]]).tolist()
    [[1, 1, 1, 0, 0]]
    """

    floor_ = _LEAST

    def __init__(self, kind: str = "probabilities") -> None:
        self.kind = kind

    def check(self) -> None:
        check_choice("kind", self.kind, ("probabilities", "logits"))

    def logpdf(self, y: Array, x: Array) -> Array:
        """Return the log-probability of class `x` at pixels `y`, whose channels are last."""
        probabilities = self.probabilities(y.reshape(-1, y.shape[-1])).reshape(*y.shape[:-1], -1)
        chosen = np.broadcast_to(x, y.shape[:-1]).astype(int)[..., None]
        return np.asarray(
            np.log(np.take_along_axis(probabilities, chosen, -1)[..., 0].clip(self.floor_))
        )

    def probabilities(self, y: Array) -> Array:
        """Turn pixels (n, channels) into probabilities (n, classes)."""
        if self.kind == "logits":
            return _from_logits(y)
        if y.min() < -0.01 or y.max() > 1.01:
            raise ValueError(
                f"Probabilities must lie in [0, 1], but range from {y.min():.4g} to "
                f"{y.max():.4g}. Rescale them, or pass kind='logits'."
            )
        if y.shape[1] == 1:
            return np.hstack([1 - y, y])
        # Rounding to a step moves a sum by up to half a step for each class.
        sums, values = y.sum(axis=1), np.unique(thin(y, 512))
        step = np.diff(values).min(initial=0.25) if len(values) <= 101 else 0
        worst = sums[np.abs(sums - 1).argmax()]
        if (
            abs(worst - 1) > min(max(0.51 * step, 0.01) * y.shape[1], 0.9)
            or abs(sums.mean() - 1) > 0.03 + 3 * step
        ):
            raise ValueError(
                f"A pixel's probabilities must sum to 1, but one sums to {worst:.4g}. Check that "
                "axes puts c on the class axis, and mark pixels without data by NaN."
            )
        return np.asarray(y / sums[:, None])

    @closed_form_of("logpdf")
    def class_logpdf(self, y: Array, levels: Array) -> Array:
        return np.asarray(np.log(np.maximum(self.probabilities(y), self.floor_)).T)

    def learn(self, image: Image, labelled: tuple[Array, Array] | None) -> Self:
        chances = self.probabilities(image.pixels())
        labels, shares = np.full(image.shape, -1), chances.mean(axis=0, dtype=float)
        labels[image.valid] = chances.argmax(axis=1)
        # Hard labels, or a classifier as sure of itself, deny errors that are plain to see.
        seen, admitted = _speckle(labels), 1 - chances.max(axis=1).mean()
        floor = (
            seen / max(len(shares) - 1 - seen, 0.5)
            if len(chances) > 1000 and seen > 3 * admitted
            else 0
        )
        return self.replace(
            classes_=self._classes(len(shares)),
            shares_=np.maximum(shares, _LEAST),
            floor_=max(floor, _LEAST),
        )

    def _classes(self, count: int) -> Array:
        return np.arange(count)


class Classifier(Probabilities):
    """A scikit-learn classifier scores each pixel from its channels.

    If `Segmenter.fit` is given labels, a copy of the classifier is trained on the pixels that are
    not −1. Otherwise it must be fitted already.

    Parameters
    ----------
    estimator : classifier
        Its `predict_proba` is used, or failing that its `decision_function` or `predict`.

    Attributes
    ----------
    estimator_ : classifier
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from mrfkit import Segmenter
    >>> truth = 5 * np.tri(32, dtype=int)
    >>> noisy, sparse = np.random.default_rng(0).normal(truth, 2), np.full((32, 32), -1)
    >>> sparse[::4, ::4] = truth[::4, ::4]
    >>> model = Segmenter(likelihood=Classifier(GaussianNB())).fit(noisy, sparse)
    >>> model.predict(noisy)[16, [2, 29]].tolist()
    [5, 0]
    """

    is_supervised = True

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __sklearn_clone__(self) -> Self:
        # A classifier that came fitted has to stay so, in a search too.
        return type(self)(copy.deepcopy(self.estimator))

    def check(self) -> None:
        if not (hasattr(self.estimator, "predict") and is_classifier(self.estimator)):
            raise ValueError(f"estimator must be a classifier, got {self.estimator!r}.")

    def learn(self, image: Image, labelled: tuple[Array, Array] | None) -> Self:
        if labelled is None:
            try:
                check_is_fitted(self.estimator)
            except NotFittedError:
                raise ValueError(
                    "Classifier needs labels as y, or an estimator that is fitted."
                ) from None
            estimator = self.estimator
        elif len(np.unique(labelled[1])) < 2:
            raise ValueError("y must label pixels of at least two classes; -1 is unlabelled.")
        else:
            estimator = clone(self.estimator).fit(*labelled)
        return Probabilities.learn(self.replace(estimator_=estimator), image, None)

    def _classes(self, count: int) -> Array:
        classes = np.asarray(self.estimator_.classes_)
        if len(classes) != count:
            raise ValueError(f"The classifier gives {count} scores for {len(classes)} classes.")
        if -1 in classes.tolist():
            raise ValueError("The classifier has a class -1, which here means no data.")
        return classes

    def probabilities(self, y: Array) -> Array:
        if hasattr(self.estimator_, "predict_proba"):
            return np.asarray(self.estimator_.predict_proba(y))
        if hasattr(self.estimator_, "decision_function"):
            return _from_logits(self.estimator_.decision_function(y).reshape(len(y), -1))
        return np.asarray(
            np.equal.outer(self.estimator_.predict(y), self.estimator_.classes_), float
        )


def _speckle(labels: Array) -> float:
    """Estimate the share of labels that are wrong independently of their neighbours."""
    differences = []
    for axis, (distance, factor) in product(np.eye(labels.ndim, dtype=int), ((1, 2), (2, -1))):
        here, there = (labels[window] for window in pairs(distance * axis, labels.shape))
        if (both := (here >= 0) & (there >= 0)).any():
            # Edges part twice as many pairs at twice the distance; noise parts as many.
            differences.append(factor * (here != there)[both].mean())
    parted = 2 * float(np.sum(differences)) / max(len(differences), 1)
    # Thin lines look like noise to that measure, but unlike noise they leave no pixel alone.
    return min(1 - max(1 - parted, 0.25) ** 0.5, 8 * lone_share(labels))


def _from_logits(logits: Array) -> Array:
    return np.asarray(
        special.softmax(np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits, 1)
    )
