"""Estimates of a result's error that need no truth."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import fft

from mrfkit.component import Array
from mrfkit.compute import each
from mrfkit.criteria.base import Stage, run
from mrfkit.criteria.stopping import Convergence
from mrfkit.image import Image
from mrfkit.likelihoods import Likelihood
from mrfkit.noise import neighbour_correlation
from mrfkit.priors import Potts
from mrfkit.problems import CERTAIN, Evidence, State
from mrfkit.solvers import ICE

Solve = Callable[[Evidence], State]
_FOLDS = 8
_WHITE = 0.12
_PROBE = 0.4
# A pilot fits some of the noise, so the residuals are weaker than the noise by about this much.
_UNSEEN = 1.1


def label_risk(evidence: Evidence) -> Callable[[Solve], float]:
    """Make a judge of solvers that suits the noise in this evidence."""
    observed = np.abs(evidence.scores).max(axis=0) < CERTAIN
    observed = evidence.active & (observed | (observed.mean() < 0.5))
    scores = evidence.scores - (len(evidence.scores) > 1) * evidence.scores.mean(axis=0)

    def pilot(pull: float) -> tuple[Array, Array, Array]:
        stage = Stage(Potts(order=None).suited(pull, evidence, pull > 5 and evidence.shares is not None), Convergence(1e-3, int(3 * pull)))
        labels = np.where(observed, run([stage], ICE(), evidence).state.estimate, -1)
        means = _class_means(scores, labels, evidence.n_classes)
        return labels, means, (scores - means.T.take(labels, axis=1)) * observed

    # A light pilot keeps the detail that would pass for correlation, and a firm one loses the noise.
    labels, _, residuals = pilot(3)
    if neighbour_correlation(np.moveaxis(residuals, 0, -1), labels) > _WHITE:
        return _stein(evidence, scores, *pilot(12)[1:], observed)
    log_likelihood = evidence.log_likelihood.reshape(evidence.n_classes, -1)

    def held_out(solve: Solve) -> float:
        where, predicted = predict_hidden(solve, evidence)
        return float(surprise(predicted, log_likelihood.take(where, axis=1)).sum(dtype=float))

    return held_out


def own_risk(
    image: Image, likelihood: Likelihood, levels: Array, evidence: Evidence, solve: Solve
) -> float:
    """Judge a solver's work on `evidence` by another likelihood, in units that any can share."""
    where, predicted = predict_hidden(solve, evidence)
    hidden = image.values.reshape(-1, image.n_channels)[where]
    return (
        float(surprise(predicted, likelihood.class_logpdf(hidden, levels)).mean())
        if len(where)
        else 0.0
    )


def _class_means(scores: Array, labels: Array, n_classes: int) -> Array:
    """Average the scores (planes, *shape) over each class, giving (classes, planes)."""
    members = np.equal.outer(np.arange(n_classes), labels.ravel()).astype(np.float32)
    flat, counts = scores.reshape(len(scores), -1), members.sum(axis=1, keepdims=True)
    # A class that the pilot lost is known by the pixels that speak for it.
    own = np.concatenate([-flat, flat]) if len(flat) == 1 else flat
    members = np.where(counts > 0, members, (own == own.max(axis=0)) & (labels.ravel() >= 0))
    return np.asarray(members @ flat.T / np.maximum(members.sum(axis=1, keepdims=True), 1))


def _stein(
    evidence: Evidence, scores: Array, means: Array, residuals: Array, observed: Array
) -> Callable[[Solve], float]:
    """Judge by the distance from each pixel's scores to its class's mean, in an independent copy.

    With n a second draw of the noise, scores + αn and scores − n / α have independent errors. So
    one can be solved and the other can judge, however the noise is correlated.
    """
    axes = tuple(range(1, scores.ndim))
    white = np.random.default_rng(evidence.seed).standard_normal((1, *evidence.shape), np.float32)
    phases = fft.rfftn(white, axes=axes)
    spectrum = fft.rfftn(residuals, axes=axes) * phases / np.maximum(np.abs(phases), 1e-20)
    noise = (
        fft.irfftn(spectrum, evidence.shape, axes=axes)
        * observed * np.float32(_UNSEEN / np.sqrt(observed.mean()))
    )
    where = np.flatnonzero(observed)
    copies = []
    for alpha in (_PROBE, -_PROBE):
        other = (scores - noise / alpha).reshape(len(scores), -1).take(where, axis=1)
        costs = (means**2).sum(axis=1, keepdims=True) - 2 * means @ other
        copies.append((replace(evidence, scores=evidence.scores + alpha * noise), costs))

    def judge(solve: Solve) -> float:
        def cost(copy: tuple[Evidence, Array]) -> float:
            labels = solve(copy[0]).estimate.ravel().take(where)
            return float(copy[1][labels, np.arange(len(where))].sum(dtype=float))

        return sum(each(cost, copies))

    return judge


def predict_hidden(solve: Solve, evidence: Evidence) -> tuple[Array, Array]:
    """Hide the observations of scattered pixels, and infer their classes from the rest.

    Returns the flat indices of the hidden pixels and their probabilities, (classes, n). On a small
    image every pixel takes its turn.
    """
    fold = np.random.default_rng(evidence.seed).integers(_FOLDS, size=evidence.shape, dtype=np.int8)

    def hide(which: int) -> tuple[Array, Array]:
        hidden = (fold == which) & evidence.active
        state = solve(replace(evidence, scores=evidence.scores * ~hidden))
        where = np.flatnonzero(hidden)
        return where, state.probabilities(evidence.n_classes).reshape(-1, hidden.size)[:, where]

    turns = int(np.clip(2**19 // evidence.scores.size, 2, _FOLDS))
    places, probabilities = zip(*each(hide, range(turns)), strict=True)
    return np.concatenate(places), np.concatenate(probabilities, axis=1)


def surprise(probabilities: Array, log_likelihood: Array) -> Array:
    """Return −log of each observation's density, under predicted class probabilities."""
    # A solver that is sure and wrong pays a finite price.
    best = log_likelihood.max(axis=0)
    hedged = 0.998 * probabilities + 0.002 / len(probabilities)
    return np.asarray(-np.log((hedged * np.exp(log_likelihood - best)).sum(axis=0)) - best)


def squared_error(restore: Callable[[Array], Array], y: Array, sigma: float) -> float:
    """Estimate the mean squared error of `restore(y)` under white noise, by Monte-Carlo SURE."""
    probe = np.random.default_rng(0).choice([-1.0, 1.0], y.shape)
    restored, step = restore(y), 0.1 * sigma
    response = np.nanmean(probe * (restore(y + step * probe) - restored)) / step if step else 0.0
    return float(np.nanmean((restored - y) ** 2) + sigma**2 * (2 * response - 1))
