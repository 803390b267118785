"""A splitter and scorers for scikit-learn's searches."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from mrfkit.containers import Batch, Scene
from mrfkit.containers.batch import steps_of
from mrfkit.containers.scene import read_all
from mrfkit.core.blur import Blur, Psf
from mrfkit.core.component import Array
from mrfkit.core.filters import smooth_fill
from mrfkit.core.image import Image
from mrfkit.criteria.measures import misclassification_rate
from mrfkit.criteria.risk import squared_error
from mrfkit.likelihoods import Sensor


class SameImage(BaseCrossValidator):  # type: ignore[misc]
    """One split that trains and scores on all of X, a list of images or a bare array.

    The estimators' `score` guards against overfitting by itself, so nothing has to be set aside.

    Examples
    --------
    >>> [(train.tolist(), test.tolist()) for train, test in SameImage().split(np.zeros((2, 5)))]
    [([0, 1], [0, 1])]
    """

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        yield np.arange(len(X)), np.arange(len(X))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 1


def psnr_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score a restorer, or a pipeline of them, by PSNR in dB. The peak is the range of X.

    Given the clean image as `y`, this is measured. Otherwise it is estimated from X, the
    pipeline's original input, by Monte-Carlo SURE. That judges a result under a `psf` once it is
    blurred again.

    Examples
    --------
    >>> from mrfkit import Restorer
    >>> noisy = np.tri(64) + np.random.default_rng(0).normal(0, 0.2, (64, 64))
    >>> psnr_scorer(Restorer().fit(noisy), noisy) > 25
    True
    """
    batch = Batch.as_read_by(estimator, X)
    blurs = [step.psf_ for step in steps_of(estimator) if getattr(step, "psf_", None)]

    def restore(data: Any) -> Array:
        return _flat(batch.align(estimator.transform(data), "the result", channels=True))

    def restore_and_blur(data: Any) -> Array:
        scenes = batch.align(estimator.transform(data), "the result", channels=True)
        return _joined([reduce(_blurred, blurs, i) for i in read_all(scenes)])

    values = _flat(batch.scenes)
    if y is None:
        error = _blind_error(batch, restore_and_blur)
    else:
        error = float(np.nanmean((restore(X) - _flat(batch.align(y, "y", channels=True))) ** 2))
    peak = float(np.nanmax(values) - np.nanmin(values)) or 1.0
    # SURE can dip below zero by chance. Below 80 dB go on in a line, which keeps the ranking.
    relative = error / peak**2
    return float(-10 * np.log10(max(relative, 1e-8)) + 1e3 * max(1e-8 - relative, 0))


def accuracy_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score a segmenter, or a pipeline that ends in one.

    Given true labels as `y` (−1 is unlabelled), this is the accuracy. Otherwise it is a stand-in
    from X, the pipeline's original input: the share of the clean image's variance that the labels
    explain, estimated by Monte-Carlo SURE.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> noisy = np.tri(64) + np.random.default_rng(0).normal(0, 0.5, (64, 64))
    >>> accuracy_scorer(Segmenter().fit(noisy), noisy, np.tri(64)) > 0.98
    True
    """
    batch = Batch.as_read_by(estimator, X)

    def segment(data: Any) -> Array:
        return _flat(batch.align(estimator.predict(data), "labels"))[:, 0]

    labels = segment(X)
    if y is not None:
        return 1 - misclassification_rate(_flat(batch.align(y, "y"))[:, 0], labels)
    values = _flat(batch.scenes)
    observed = ~np.isnan(values[:, 0])
    classes = np.unique(labels[observed])
    means = np.array([values[observed & (labels == k)].mean(axis=0) for k in classes])

    def paint(data: Any) -> Array:
        return np.asarray(means[np.searchsorted(classes[:-1], segment(data))])

    flat_error = _blind_error(batch, lambda _: values[observed].mean(axis=0))
    return 1 - _blind_error(batch, paint) / (abs(flat_error) or 1.0)


def _blurred(image: Image, psf: Psf) -> Image:
    blur, values = Blur(psf, image.shape), smooth_fill(image).astype(float)
    return replace(image, values=values.mean() + blur(blur.extended(values - values.mean())))


def _flat(scenes: list[Scene]) -> Array:
    """List all pixels of all images, with NaN for no data."""
    return _joined(read_all(scenes))


def _joined(images: list[Image]) -> Array:
    return np.concatenate([i.with_nan().reshape(-1, i.n_channels) for i in images], dtype=float)


def _blind_error(batch: Batch, apply: Callable[[Any], Array]) -> float:
    images = read_all(batch.scenes)
    sizes = [image.valid.size for image in images]
    noise = [
        (
            Sensor().fit_noise(image).draw(image.values) if image.valid.any() else image.values
        ).reshape(-1, image.n_channels)
        for image in images
    ]

    def on_pixels(pixels: Array) -> Array:
        parts = zip(np.split(pixels, np.cumsum(sizes)[:-1]), images, strict=True)
        return apply(batch.like([part.reshape(image.values.shape) for part, image in parts]))

    return squared_error(on_pixels, _flat(batch.scenes), np.concatenate(noise))
