"""Estimates of a result's error that need no truth."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import fft, optimize, special

from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.core.problem import Evidence, Observation, Problem
from mrfkit.core.sampling import sample_of
from mrfkit.core.state import State
from mrfkit.core.threads import each
from mrfkit.criteria.residuals import Residuals
from mrfkit.likelihoods.base import DataTerm
from mrfkit.likelihoods.blur.blurred import Blurred

Solve = Callable[[Evidence], State]
_FOLDS = 8
_WHITE = 0.18
_PROBE = 0.4


def label_risk(left: Residuals) -> Callable[[Solve], Array]:
    """Make a judge that suits the evidence's noise, and gives a solver a loss at each pixel."""
    evidence = left.evidence
    if left.correlation() > _WHITE:
        return _stein(evidence, left.scores, *left.of_strong_pilot(), left.observed)
    log_likelihood = evidence.log_likelihood.reshape(evidence.n_classes, -1)

    def held_out(solve: Solve) -> Array:
        where, predicted = predict_hidden(solve, evidence)
        return surprise(predicted, log_likelihood.take(where, axis=1))

    return held_out


def temperature(solve: Solve, evidence: Evidence, solved: State) -> float:
    """Find what to divide a solver's log-probabilities by, to be as often right as sure.

    Mean field is too sure of what neighbours say. Hidden pixels tell by how much, and so how
    often its labels are right. Dividing whole log-probabilities to match leaves the labels alone.
    """
    where, predicted = predict_hidden(solve, evidence)
    if len(where) < 1000:
        return 1.0
    own = evidence.log_likelihood.reshape(evidence.n_classes, -1).take(where, axis=1)
    context = np.log(predicted + 1e-9)
    trust = optimize.minimize_scalar(
        lambda t: surprise(special.softmax(t * context, axis=0), own).sum(dtype=float),
        bounds=(0, 1),
        options={"xatol": 0.01},
    ).x
    joint = np.log(solved.probabilities(len(own)).reshape(len(own), -1).take(where, axis=1) + 1e-9)
    fair = special.softmax(own + trust * (joint - own), axis=0)
    right = np.take_along_axis(fair, joint.argmax(axis=0)[None], axis=0).mean()
    sharpness = optimize.minimize_scalar(
        lambda t: abs(special.softmax(t * joint, axis=0).max(axis=0).mean() - right),
        bounds=(0.1, 1),
        options={"xatol": 0.01},
    ).x
    return float(1 / sharpness) if trust < 0.95 else 1.0


def own_risk(
    image: Image, likelihood: DataTerm, levels: Array, evidence: Evidence, solve: Solve
) -> float:
    """Judge a solver's work on `evidence` by another likelihood, in units that any can share."""
    if evidence.blurred:
        where, expected = predict_blurred(solve, evidence.blurred, evidence)
        return _gaussian_surprise(image.values[where] - evidence.blurred.plain(expected))
    where, predicted = predict_hidden(solve, evidence)
    hidden = image.values.reshape(-1, image.n_channels)[where]
    return (
        float(surprise(predicted, likelihood.class_logpdf(hidden, levels)).mean())
        if len(where)
        else 0.0
    )


def _stein(
    evidence: Evidence, scores: Array, means: Array, residuals: Array, observed: Array
) -> Callable[[Solve], Array]:
    """Judge by the distance from each pixel's scores to its class's mean, in an independent copy.

    With n a second draw of the noise, scores + αn and scores − n / α have independent errors. So
    one can be solved and the other can judge, however the noise is correlated.
    """
    # The pilot has fitted some of the noise, and the more of it the closer the classes are.
    deviation = np.sqrt(np.square(residuals).sum() / (len(residuals) * observed.sum()))
    unseen = np.clip(
        1 + deviation / (4 * np.linalg.norm(np.ptp(means, axis=0)) + 1e-9),
        1.0 if evidence.shares is None else 1.08,
        1.3,
    )
    axes = tuple(range(1, scores.ndim))
    white = np.random.default_rng(evidence.seed).standard_normal((1, *evidence.shape), np.float32)
    phases = fft.rfftn(white, axes=axes)
    spectrum = fft.rfftn(residuals, axes=axes) * phases / np.maximum(np.abs(phases), 1e-20)
    noise = (
        fft.irfftn(spectrum, evidence.shape, axes=axes)
        * observed
        * np.float32(unseen / np.sqrt(observed.mean()))
    )
    where = np.flatnonzero(observed)
    copies = []
    for alpha in (_PROBE, -_PROBE):
        other = (scores - noise / alpha).reshape(len(scores), -1).take(where, axis=1)
        costs = (means**2).sum(axis=1, keepdims=True) - 2 * means @ other
        copies.append((replace(evidence, scores=evidence.scores + alpha * noise), costs))

    def judge(solve: Solve) -> Array:
        def cost(copy: tuple[Evidence, Array]) -> Array:
            labels = solve(copy[0]).estimate.ravel().take(where)
            return np.asarray(copy[1][labels, np.arange(len(where))])

        return np.asarray(np.add(*each(cost, copies)))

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


def squared_error(restore: Callable[[Array], Array], y: Array, noise: Array) -> float:
    """Estimate the mean squared error of `restore(y)` by Monte-Carlo SURE, from a draw of noise."""
    restored = restore(y)
    response = (restore(y + 0.1 * noise) - restored) / 0.1
    return float(np.nanmean((restored - y) ** 2 + noise * (2 * response - noise)))


def grey_risk(solve: Callable[[Observation], State], problem: Observation) -> float:
    """Estimate a solver's error on grey levels, from a part of the image."""
    image = sample_of([problem.image], 2**16, 64)
    y = image.with_nan()
    if problem.approximation.is_exact:

        def restore(y: Array) -> Array:
            seen = replace(image, values=np.where(np.isnan(y), image.values, y))
            return np.asarray(solve(replace(problem, image=seen)).estimate + 0 * y)

        signs = np.random.default_rng(problem.seed).choice([-1.0, 1.0], y.shape)
        return squared_error(restore, y, problem.deviation * signs)
    hidden = image.valid & (np.random.default_rng(problem.seed).random(image.shape) < 1 / _FOLDS)
    estimate = solve(
        replace(problem, image=replace(image, valid=image.valid & ~hidden), fills=True)
    ).estimate
    return -float(problem.likelihood.finite_logpdf(y[hidden], estimate[hidden]).clip(-1e3).sum())


def predict_blurred(
    solve: Callable[[Any], State], data: Blurred, problem: Problem
) -> tuple[Array, Array]:
    """Hide scattered pixels of a blurred image. Give them, and their scaled means from the rest."""
    image = data.image
    hidden = image.valid & (np.random.default_rng(problem.seed).random(image.shape) < 1 / _FOLDS)
    rest = replace(data, image=replace(image, valid=image.valid & ~hidden))
    scene = solve(replace(problem, blurred=rest)).scene
    if scene is None:
        raise ValueError("Under a psf, a solver must give its State a scene to be judged by.")
    return hidden, data.blur(scene())[hidden]


def blurred_risk(solve: Callable[[Any], State], problem: Problem) -> float:
    """Say how badly hidden pixels of a blurred image are predicted, in units of their noise."""
    data = problem.blurred
    if isinstance(problem, Observation):
        some = sample_of([data.image], 2**15, 90, gap=data.blur.psf.reach, varied=True)
        data = replace(data, image=some)
    hidden, expected = predict_blurred(solve, data, problem)
    # The weights must not depend on what is judged.
    y, variance = data.around(data.pilot)
    return float((np.square(y[hidden] - expected) / variance[hidden]).sum(dtype=float))


def _gaussian_surprise(errors: Array) -> float:
    """Give the mean of −log f over errors (n, channels), for the normal f that fits them best."""
    if not errors.size:
        return 0.0
    variances = np.square(errors, dtype=float).mean(axis=0) + 1e-300
    return float(np.log(2 * np.pi * np.e * variances).sum() / 2)
