"""Estimating the classes' levels and the noise, by EM under a Potts prior."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from mrfkit.core.component import Array, check_count
from mrfkit.core.contracts import offers
from mrfkit.core.image import Image
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.core.statistics import neighbour_correlation
from mrfkit.criteria import FixedIterations
from mrfkit.estimators.classes.powers import fit_power_classes
from mrfkit.estimators.classes.seeding import by_brightness, first_classes, least_gap
from mrfkit.likelihoods import Clusters, Gaussian, Likelihood
from mrfkit.likelihoods.evidence import evidence_of
from mrfkit.likelihoods.forms import Approximable, ClosedMStep
from mrfkit.priors import Potts
from mrfkit.solvers import ICE
from mrfkit.solvers.loop import Stage, run

# A coupling that keeps detail also believes in lone pixels of the wrong class, which drives the
# levels apart. So the last sweep of an E-step is under a stronger one.
_MODERATE, _STRONG = 5.0, 8.0
# Classes that stand out of the histogram need no more than this, and may be thin.
_WEAK = 4.0
_ROUNDS = 12
#: One for each value of a byte. The time to find classes grows with the square of their number.
MAX_CLASSES = 256
# Residuals this correlated are not noise.
_WHITE = 0.25


class Featureless(ValueError):
    """The data have one value, `level`, and so no classes to find."""

    def __init__(self, message: str, level: Any = None, n_classes: int = 2) -> None:
        super().__init__(message)
        self.level, self.n_classes = level, n_classes

    def settings(self, is_bright: bool) -> dict[str, Any]:
        """Give a `Segmenter`'s parameters under which the value is the last class, or the first."""
        step = max(np.abs(self.level).max() / 256, 1)
        places = np.arange(self.n_classes) - is_bright * (self.n_classes - 1)
        return {"levels": self.level + step * places[:, None], "likelihood": Gaussian(step / 8)}


def checked_count(n_classes: int | None, levels: Any) -> int:
    """Return the number of classes that a user asks for."""
    count = max(len(np.atleast_1d(levels)), 2) if n_classes is None else n_classes
    check_count("n_classes", count, 2)
    if count > MAX_CLASSES:
        raise ValueError(
            f"{count} classes are over the limit of {MAX_CLASSES}. For an image of so many values, "
            "use Restorer."
        )
    return count


def checked_levels(given: ArrayLike | None, n_classes: int | None, n_channels: int) -> Array | None:
    """Return the user's levels, if there are any, with a row for each class."""
    if given is None:
        return None
    levels = np.array(given, dtype=float, ndmin=1)
    levels = levels.reshape(len(levels), -1)
    if levels.shape != (n_classes or len(levels), n_channels) or len(levels) < 2:
        raise ValueError(
            f"levels needs a row for each of {n_classes or 'two or more'} classes and a "
            f"column for each of {n_channels} channel(s), got shape {np.shape(given)}."
        )
    if not np.isfinite(levels).all() or len(np.unique(levels, axis=0)) < len(levels):
        raise ValueError(f"levels must be finite and distinct, got {given}.")
    return levels


def fit_classes(
    image: Image, likelihood: Likelihood, n_classes: int, levels: Array | None
) -> tuple[Likelihood, Array]:
    """Estimate the likelihood's unset parameters, and the levels unless they are given.

    EM runs on `Clusters`, which is robust and has a closed M-step. Any other likelihood is then
    fitted once, by maximum likelihood, given what each pixel's neighbours say of it. Counts
    and speckle are too far from `Clusters` for that, and have an EM of their own.
    """
    y, move = image.pixels().astype(float), levels is None
    if move:
        _require_distinct(y, n_classes)
    if offers(likelihood, Approximable):
        law = cast(Likelihood, likelihood).fit_noise(image)
        if cast(Approximable, law).approximation(image).keeps_totals:
            return law, fit_power_classes(image, law, n_classes) if levels is None else levels
    levels, nearest, is_hidden = first_classes(image, n_classes, levels)
    if move:  # The first guess saw outliers clipped and values blurred.
        levels = np.array(
            [
                np.median(y[nearest == k], axis=0) if k in nearest else level
                for k, level in enumerate(levels)
            ]
        )
    weights = np.equal.outer(np.arange(n_classes), nearest).astype(float)

    template: Any = likelihood if offers(likelihood, ClosedMStep) else Clusters()
    model, levels = _robust_start(template, y, weights, levels, move)
    labels = np.full(image.shape, -1)
    labels[image.valid] = nearest
    state = State(labels)
    # Correlated noise repeats itself, so each pixel's word counts for less. This is measured once:
    # smoothing too much would raise it, and so lead to more smoothing.
    rho = neighbour_correlation(image.values - levels[labels], labels)
    repetition = np.float32(1 + 4 * rho / (1.3 - rho) if is_hidden else 1)
    strength, n_sweeps = (_MODERATE, 10) if is_hidden else (_WEAK, 5)
    for _ in range(_ROUNDS):
        evidence = evidence_of(image, model, levels)
        evidence = replace(evidence, scores=evidence.scores / repetition, guide=None)
        state = _sweep(evidence, strength, state, n_sweeps)
        posterior = _sweep(evidence, _STRONG, state, 1) if is_hidden else state
        rho = neighbour_correlation(image.values - levels[state.estimate], state.estimate)
        whiteness = max(1 - rho / _WHITE, 0)
        weights = posterior.probabilities(n_classes)[:, image.valid]
        before, scale = levels, model.width
        model, levels = template.step(y, weights, levels, move, model, whiteness)
        if (
            np.abs(levels - before).max() < 0.01 * least_gap(levels)
            and abs(model.width / scale - 1) < 0.02
        ):
            break

    fitted: Likelihood = model
    if template is not likelihood:
        blank = replace(evidence, scores=np.zeros_like(evidence.scores))
        context = _sweep(blank, _STRONG, state, 1).probabilities(n_classes)[:, image.valid]
        fitted, levels = likelihood.fit_classes(y, np.log(context + 1e-9), levels, move)
    order = by_brightness(levels) if move else np.arange(n_classes)
    if fitted is model and template.shapes is None:
        fitted = model.replace(shapes=np.asarray(model.shapes)[order])
    return fitted, levels[order]


def refine_levels(
    image: Image, likelihood: Likelihood, levels: Array, context: Array | None
) -> Array | None:
    """Return the likeliest levels given a `context` of scores, or None if they barely move."""
    if context is None:
        return None
    scores = context[:, image.valid].astype(float)
    scores = special.log_softmax(
        np.vstack([0 * scores, scores]) if len(scores) == 1 else scores, axis=0
    )
    moved = likelihood.fit_classes(image.pixels().astype(float), scores, levels, True)[1]
    is_ordered = (by_brightness(moved) == np.arange(len(moved))).all()
    return moved if is_ordered and np.abs(moved - levels).max() > 0.05 * least_gap(levels) else None


def _sweep(evidence: Evidence, strength: float, start: State, count: int) -> State:
    stage = Stage(Potts(order=None).suited(strength, evidence), FixedIterations(count))
    return run([stage], ICE(), evidence, start=start).state


def _robust_start(
    template: Clusters, y: Array, weights: Array, levels: Array, move: bool
) -> tuple[Clusters, Array]:
    """Take a first M-step on residuals that are clipped, so that outliers do not set the scale."""
    expected = weights.T @ levels
    limit = 3 * np.quantile(np.abs(y - expected), 0.8, axis=0) + np.ptp(levels, axis=0)
    return template.step(
        expected + np.clip(y - expected, -limit, limit), weights, levels, move, None, 0.0
    )


def _require_distinct(y: Array, n_classes: int) -> None:
    rest = y
    for found in range(n_classes):
        if not len(rest):
            message = (
                f"Cannot find {n_classes} classes in data with only {found} distinct value(s). "
                "Lower n_classes, or give levels."
            )
            raise Featureless(message, y[0], n_classes) if found == 1 else ValueError(message)
        rest = rest[(rest != rest[0]).any(axis=1)]
