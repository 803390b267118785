"""Inference under `Shapes`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.contracts import methods_of
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.priors.protocols import Windowed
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

    needs = methods_of(Windowed)
    tolerance = None

    def context(self, prior: Windowed, problem: Evidence) -> Array:
        problem.contexts.append((prior, context := prior.context(problem)))
        return context

    def iterate(
        self, prior: Windowed, problem: Evidence, start: State | None = None
    ) -> Iterator[State]:
        yield State(State.of(problem.scores, problem.active).estimate)
        if start is not None:
            # Far inside a hole no window has data, and the start is all there is to go by.
            hint = 0.05 * start.beliefs(problem.n_classes) * ~problem.scores.any(axis=0)
            problem = replace(problem, scores=problem.scores + hint.astype(np.float32))
        # `fit` may have asked for the context already. It is used up here.
        is_known = problem.contexts and problem.contexts[-1][0] is prior
        scores = problem.contexts.pop()[1] if is_known else prior.context(problem)
        scores += problem.scores
        yield State.of_scores(scores, problem.active, 0.0)
