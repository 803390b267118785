"""The default tuning method."""

from functools import cache

from mrfkit.criteria.base import Plan, Stage, Tuning, run
from mrfkit.criteria.risk import predict_hidden, surprise
from mrfkit.problems import Evidence
from mrfkit.solvers import Solver


class LeastRisk(Tuning):
    """Choose the strength under which hidden pixels are best predicted from the others.

    Examples
    --------
    >>> import numpy as np
    >>> from mrfkit import Segmenter
    >>> noisy = np.tri(64) + np.random.default_rng(0).normal(0, 1, (64, 64))
    >>> Segmenter(tuning=LeastRisk()).fit(noisy).prior_.beta > 0.25
    True
    """

    def search(self, stage: Stage, solver: Solver, problem: Evidence) -> Plan:
        stages = [Stage(prior, stage.stopping) for prior in stage.prior.candidates(problem)]
        log_likelihood = problem.log_likelihood.reshape(problem.n_classes, -1)

        @cache
        def risk(i: int) -> float:
            where, predicted = predict_hidden(lambda e: run([stages[i]], solver, e).state, problem)
            return float(surprise(predicted, log_likelihood[:, where]).sum(dtype=float))

        # The risk has one valley, so a coarse look and a walk downhill find its floor.
        best = min(range(min(2, len(stages) - 1), len(stages), 4), key=risk)
        while best != (near := min(range(max(best - 1, 0), min(best + 2, len(stages))), key=risk)):
            best = near
        return Plan([stages[best]])
