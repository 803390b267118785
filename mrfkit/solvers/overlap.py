"""Inference under `Shapes`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mrfkit.component import Array
from mrfkit.problems import Evidence, State
from mrfkit.solvers.base import Solver


class OverlappingWindows(Solver):
    """Find the exact posterior in each window, and blend the windows that overlap. One pass.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> noisy = np.tri(64) + np.random.default_rng(0).normal(0, 1, (64, 64))
    >>> Segmenter(solver=OverlappingWindows()).fit(noisy).n_iter_
    1
    """

    needs = ("context",)
    tolerance = None

    def halo(self, prior: Any, ndim: int) -> int:
        return int(getattr(prior, "reach", super().halo(prior, ndim)))

    def context(self, prior: Any, problem: Evidence) -> Array:
        return np.asarray(prior.context(problem))

    def iterate(self, prior: Any, problem: Evidence, start: State | None = None) -> Iterator[State]:
        yield State(State.of(problem.scores, problem.active).estimate)
        if start is not None:
            # Far inside a hole no window has data, and the start is all there is to go by.
            hint = 0.05 * start.beliefs(problem.n_classes) * ~problem.scores.any(axis=0)
            problem = replace(problem, scores=problem.scores + hint.astype(np.float32))
        scores = self.context(prior, problem)
        scores += problem.scores
        yield State.of_scores(scores, problem.active, 0.0)
