"""Estimates of a result's error that need no truth."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mrfkit.component import Array
from mrfkit.compute import each
from mrfkit.problems import Evidence, State

_FOLDS = 8


def predict_hidden(solve: Callable[[Evidence], State], evidence: Evidence) -> tuple[Array, Array]:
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
