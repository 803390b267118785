"""From an image and a data term to the evidence of its labels."""

from collections.abc import Callable

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.contracts import offers
from mrfkit.core.filters import nearest_valid
from mrfkit.core.image import Image
from mrfkit.core.problem import CERTAIN, Evidence, Intensities
from mrfkit.core.threads import each
from mrfkit.likelihoods.base import IMPOSSIBLE, DataTerm
from mrfkit.likelihoods.forms import ClassScores, relative
from mrfkit.likelihoods.table import Table

# So many pixels stay in the cache.
_CHUNK = 2**16
_WORTH_A_TABLE = 2**15

#: Fills an array (planes, n) with the scores of pixels (n, channels).
Scorer = Callable[[Array, Array], None]


def evidence_of(image: Image, likelihood: DataTerm, levels: Array, seed: int = 0) -> Evidence:
    """Pose the problem of labelling an image.

    Parameters
    ----------
    image : Image
    likelihood : Likelihood or Discriminative
        With no parameter unset.
    levels : ndarray of shape (n_classes, n_channels)
    seed : int, default=0
        For a solver that draws random numbers.

    Returns
    -------
    Evidence

    Examples
    --------
    >>> from mrfkit.likelihoods import Gaussian
    >>> image = Image.of(np.array([[0.0], [1.0]]), spacing=(1,))
    >>> evidence_of(image, Gaussian(1), np.array([[0.0], [1.0]])).scores.tolist()
    [[-0.5, 0.5]]
    """
    pixels, present = image.values.reshape(-1, image.n_channels), image.valid.reshape(-1)
    scores = np.zeros((1 if len(levels) == 2 else len(levels), len(pixels)), np.float32)

    def fill(start: int) -> None:
        piece = slice(start, start + _CHUNK)
        if present[piece].any():
            score(scores[:, piece], pixels[piece])

    if present.any():
        score = _scorer(image, likelihood, levels)
        each(fill, range(0, len(pixels), _CHUNK))
    scores = scores.reshape(-1, *image.shape)
    if not image.valid.all():
        scores *= image.valid
    return Evidence(
        scores,
        np.ascontiguousarray(image.valid),
        image.spacing,
        seed,
        _without_holes(image.extras["guide"]) if "guide" in image.extras else None,
        likelihood.shares_,
        lambda: Intensities.of(levels, *likelihood.mean_and_variance(image.pixels(), levels)),
        image.origin,
    )


def _scorer(image: Image, likelihood: DataTerm, levels: Array) -> Scorer:
    def exact(y: Array) -> Array:
        if offers(likelihood, ClassScores):
            return np.asarray(np.clip(likelihood.class_scores(y, levels), -CERTAIN, CERTAIN))
        return np.asarray(np.clip(relative(likelihood.class_logpdf(y, levels)), -CERTAIN, CERTAIN))

    if not offers(likelihood, ClassScores):
        some = image.some_pixels(2048)
        if (likelihood.class_logpdf(some, levels).max(axis=0) <= IMPOSSIBLE).mean() > 0.5:
            raise ValueError(f"Most pixels are impossible under {likelihood!r} at every level.")
        if image.n_channels == 1 and image.valid.size >= _WORTH_A_TABLE:
            return Table.of(exact, some).fill
    return lambda out, y: np.copyto(out, exact(y), "same_kind")


def _without_holes(guide: Array) -> Array:
    known = np.asarray(~np.isnan(guide).any(axis=-1))
    return guide if known.all() else np.nan_to_num(guide[nearest_valid(known)])
