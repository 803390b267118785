"""Estimating the classes' levels and the noise, by EM under a Potts prior."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, special

from mrfkit.core.component import Array, check_count
from mrfkit.core.contracts import offers
from mrfkit.core.image import Image, thin
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.core.statistics import lone_share, neighbour_correlation, repetition, robust_spread
from mrfkit.criteria import FixedIterations
from mrfkit.estimators.classes.mixture import by_brightness, least_gap
from mrfkit.estimators.classes.support import CLEAR, SPLIT
from mrfkit.likelihoods import Clusters, Likelihood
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
#: Noise that flips one label in a hundred leaves about so many pixels alone.
_SPECKLED = 0.01
#: One look is so many deviations above its mean once in 10¹⁰ pixels.
_BRIGHTEST = 22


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


def with_unused(levels: Array, count: int, sample: Image, is_bright: bool) -> tuple[Array, slice]:
    """Add levels that no pixel is near, up to so many in all. Also give where the others are."""
    some = sample.some_pixels(2**14).astype(float)
    # A pixel would have to be a whole range beyond all that were seen.
    step = 3 * np.ptp(np.vstack([some, levels]), axis=0).max() or np.abs(levels).max() / 256 or 1
    steps = step * np.arange(1, count - len(levels) + 1)[:, None]
    if is_bright and len(levels) == 1:
        return np.vstack([levels - steps[::-1], levels]), slice(count - 1, count)
    return np.vstack([levels, levels[-1] + steps]), slice(0, len(levels))


def fit_classes(
    image: Image, likelihood: Likelihood, levels: Array, moves: Array
) -> tuple[Likelihood, Array]:
    """Estimate the likelihood's unset parameters, and each level for which `moves` is true.

    EM runs on `Clusters`, which is robust and has a closed M-step. Any other likelihood is then
    fitted once, by maximum likelihood, given what each pixel's neighbours say of it. Counts
    and speckle are too far from `Clusters` for that, and their levels are the classes' means.
    """
    y, count, move = image.pixels().astype(float), len(levels), bool(moves.any())
    template: Any = likelihood if offers(likelihood, ClosedMStep) else Clusters()
    model, powers = _first_noise(template, image, levels), None
    if offers(likelihood, Approximable):
        law = cast(Likelihood, likelihood).fit_noise(image)
        if (noise := cast(Approximable, law).approximation(image)).keeps_totals:
            model, powers = law, noise
            if not move:
                return law, levels
            levels = np.where(moves[:, None], np.maximum(levels, 1e-3 * noise.mean), levels)

    evidence = replace(evidence_of(image, model, levels), guide=None)
    state, is_hidden = _sweep(evidence, _WEAK, None, 5), bool(powers)
    if not powers:
        alone = State(State.of(evidence.scores, evidence.active).estimate)
        spread, means = template.step(y, _weights(alone, image, count), levels, move, model, 0.0)
        separation = _mean_gap(np.where(moves[:, None], means, levels) @ _whitening(spread))
        # Clipped noise, impulses and low counts have a histogram with valleys, but speckled labels.
        is_speckled = SPLIT < separation < CLEAR and lone_share(alone.estimate) > _SPECKLED
        is_hidden = separation < SPLIT or is_speckled
        state = _majority(alone, image, count) if is_speckled else state
        model, moved = template.step(
            y, _weights(state, image, count), levels, move and is_speckled, model, 0.0
        )
        levels = np.where(moves[:, None], moved, levels)
    strength, n_sweeps = (_MODERATE, 10) if is_hidden else (_WEAK, 5)
    # Correlated noise repeats itself, so each pixel's word counts for less. This is measured once:
    # smoothing too much would raise it, and so lead to more smoothing.
    rho = neighbour_correlation(image.values - levels[state.estimate], state.estimate)
    trust = np.float32(1 / repetition(rho) if is_hidden else 1)
    for _ in range(_ROUNDS):
        evidence = replace(evidence, scores=trust * evidence_of(image, model, levels).scores)
        state = _sweep(evidence, strength, state, n_sweeps)
        posterior = _sweep(evidence, _STRONG, state, 1) if is_hidden else state
        weights = _weights(posterior, image, count)
        last, before = model, levels
        if powers:
            levels = _means_of_powers(y, weights, levels, powers)
        else:
            rho = neighbour_correlation(image.values - levels[state.estimate], state.estimate)
            model, levels = template.step(y, weights, levels, move, model, whiteness(rho))
        levels = np.where(moves[:, None], levels, before)
        is_still = np.abs(levels - before).max() < 0.01 * least_gap(levels)
        if is_still and (powers or abs(model.width / last.width - 1) < 0.02):
            break

    fitted: Likelihood = model
    if template is not likelihood and not powers:
        blank = replace(evidence, scores=np.zeros_like(evidence.scores))
        context = _weights(_sweep(blank, _STRONG, state, 1), image, count)
        fitted, moved = likelihood.fit_classes(y, np.log(context + 1e-9), levels, move)
        levels = np.where(moves[:, None], moved, levels)
    order = by_brightness(levels) if move else np.arange(count)
    if template is likelihood and template.shapes is None:
        fitted = model.replace(shapes=np.asarray(model.shapes)[order])
    return fitted, levels[order]


def whiteness(correlation: float) -> float:
    """Say from 0 to 1 how far residuals of this correlation between neighbours are noise."""
    return max(1 - correlation / _WHITE, 0)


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
    # The commonest class was measured well. Under strong noise it would drag the others along.
    common = np.exp(scores).sum(axis=1).argmax()
    moved[common] = levels[common]
    is_ordered = (by_brightness(moved) == np.arange(len(moved))).all()
    return moved if is_ordered and np.abs(moved - levels).max() > 0.05 * least_gap(levels) else None


def first_labels(image: Image, levels: Array) -> Array:
    """Label an image quickly and with little smoothing, knowing only the levels."""
    evidence = evidence_of(image, _first_noise(Clusters(), image, levels), levels)
    return _sweep(replace(evidence, guide=None), _WEAK, None, 5).estimate


def _sweep(evidence: Evidence, strength: float, start: State | None, count: int) -> State:
    stage = Stage(Potts(order=None).suited(strength, evidence), FixedIterations(count))
    return run([stage], ICE(), evidence, start=start).state


def _weights(state: State, image: Image, count: int) -> Array:
    flat = state.probabilities(count).reshape(count, -1)
    return flat if image.valid.all() else np.compress(image.valid.ravel(), flat, axis=1)


def _majority(state: State, image: Image, count: int) -> State:
    votes = ndimage.gaussian_filter(state.beliefs(count), 1, axes=range(1, 1 + image.valid.ndim))
    return State(State.of(votes, image.valid).estimate)


def _first_noise(template: Clusters, image: Image, levels: Array) -> Any:
    """Take the steps between neighbours for noise, but for the few across edges."""
    y = image.pixels()
    steps = thin(np.diff(y, axis=0, prepend=y[:1]), 2**14).astype(float) / np.sqrt(2)
    limit = 3 * np.array([robust_spread(step) for step in steps.T])
    residuals = steps.clip(-limit, limit)
    weights = np.full((len(levels), len(steps)), 1 / len(levels))
    # With a floor, since the levels may be far from a clean image's values.
    floor = 0.05 * least_gap(levels) * np.resize([1, -1], (len(steps), 1)) / np.sqrt(y.shape[1])
    return template.step(residuals + floor, weights, 0 * levels, False, None, 0.0)[0]


def _mean_gap(levels: Array) -> float:
    return float(np.linalg.norm(np.ptp(levels, axis=0)) / (len(levels) - 1))


def _whitening(noise: Clusters) -> Array:
    shape = np.mean(np.asarray(noise.shapes, dtype=float), axis=0)
    return np.asarray(np.linalg.inv(np.linalg.cholesky(shape)).T / noise.width)


def _means_of_powers(y: Array, weights: Array, levels: Array, noise: Any) -> Array:
    """Average each class, without letting a point target count for more than noise could."""
    limits = levels + _BRIGHTEST * np.sqrt(noise.variance(np.maximum(levels, noise.mean)))
    sums = np.array([w @ np.minimum(y, limit) for w, limit in zip(weights, limits, strict=True)])
    # A class that has lost its pixels stays where it was.
    return np.asarray((sums + 1e-3 * levels) / (weights.sum(axis=1, keepdims=True) + 1e-3))
