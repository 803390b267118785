"""The default tuning method."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.problem import Evidence, Problem
from mrfkit.core.state import State
from mrfkit.criteria.base import Tuning
from mrfkit.criteria.residuals import Residuals
from mrfkit.criteria.risk import blurred_risk, grey_risk, label_risk
from mrfkit.priors import Prior
from mrfkit.solvers import Solver
from mrfkit.solvers.loop import Plan, Stage, run


class LeastRisk(Tuning):
    """Choose the strength whose estimated error is least.

    Under white noise, the estimate is how badly hidden pixels are predicted from the others.
    Correlated noise would be predicted too, so there it is Stein's, for the noise's own spectrum.
    For grey levels it is Stein's too, unless the noise has heavy tails. Under a blur it is
    how badly hidden pixels are predicted.

    Examples
    --------
    >>> import numpy as np
    >>> from mrfkit import Segmenter
    >>> from mrfkit.priors import Potts
    >>> noisy = np.tri(64) + np.random.default_rng(0).normal(0, 1, (64, 64))
    >>> Segmenter(Potts(), tuning=LeastRisk()).fit(noisy).prior_.beta > 0.25
    True
    """

    def search(self, stage: Stage, solver: Solver, problem: Any) -> Plan:
        if problem.blurred:
            return self._along_row(stage, solver, problem, blurred_risk)
        if stage.prior.models == "labels":
            return self._for_labels(stage, solver, problem)
        return self._along_row(stage, solver, problem, grey_risk)

    def _along_row(
        self, stage: Stage, solver: Solver, problem: Problem, judge: Callable[..., float]
    ) -> Plan:
        stages = [Stage(prior, stage.stopping) for prior in stage.prior.candidates(problem)[0]]

        @cache
        def risk(i: int) -> float:
            return judge(lambda seen: run([stages[i]], solver, seen).state, problem)

        edge = middle = len(stages) // 2
        best = _downhill(risk, len(stages), middle)
        # Far too strong a prior may do all that it can, so that the risk is level. Look beyond.
        while best == middle and edge >= 3 and np.isclose(risk(edge - 3), risk(best), 1e-4, 0):
            edge -= 3
        if edge < middle:
            best = min(best, _downhill(risk, len(stages), edge), key=risk)
        return Plan([stages[best]])

    def _for_labels(self, stage: Stage, solver: Solver, problem: Evidence) -> Plan:
        residuals = Residuals(problem)
        judge = label_risk(residuals)
        is_noisy = np.ptp(problem.log_likelihood, axis=0)[problem.active].mean() < 0.5

        def best_of(row: list[Prior]) -> tuple[float, Stage]:
            stages = [Stage(prior, stage.stopping) for prior in row]

            def solve(i: int, evidence: Evidence) -> State:
                return run([stages[i]], solver, evidence).state

            @cache
            def losses(i: int) -> Array:
                return judge(partial(solve, i))

            def risk(i: int) -> float:
                return float(losses(i).sum(dtype=float))

            best = _downhill(risk, len(row), len(row) // 2)
            # Under strong noise, too weak a prior costs far more than too strong a one. So take
            # the next if it is within a standard error.
            if is_noisy and 0 < best < len(row) - 1:
                rise = losses(best + 1) - losses(best)
                best += int(0 < rise.sum(dtype=float) < np.linalg.norm(rise))
            while best > 0 and residuals.erases(partial(solve, best, problem)):
                best -= 1
            return risk(best), stages[best]

        rows = stage.prior.candidates(problem)
        return Plan([min(map(best_of, rows), key=lambda found: found[0])[1]])


def _downhill(risk: Callable[[int], float], count: int, best: int) -> int:
    """Find the floor of a valley by strides from a first guess, and then by steps."""
    for step in (3, 1):
        for way in (-step, step):
            start = best
            while 0 <= best + way < count and risk(best + way) < risk(best):
                best += way
            if best != start:
                break
    return best
