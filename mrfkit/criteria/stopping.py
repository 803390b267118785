"""Stopping rules."""

from collections.abc import Sequence
from typing import Any

from mrfkit.component import check_count, check_positive
from mrfkit.criteria.base import Criterion, History, Plan, Stage, StoppingRule, run
from mrfkit.criteria.recorded import LevelError
from mrfkit.problems import Problem
from mrfkit.solvers import Solver


class FixedIterations(StoppingRule):
    """Stop after a given number of iterations.

    Parameters
    ----------
    n_iter : int, default=100
        With 0, the result is the solver's starting state.

    Examples
    --------
    >>> FixedIterations(1).reason({"change": [1.0, 0.5]}, None)
    'ran 1 iterations'
    """

    def __init__(self, n_iter: int = 100) -> None:
        self.n_iter = n_iter

    def check(self) -> None:
        check_count("n_iter", self.n_iter, 0)

    def reason(self, history: History, problem: Any) -> str | None:
        return f"ran {self.n_iter} iterations" if len(history["change"]) > self.n_iter else None


class Never(StoppingRule):
    """Leave it to a solver that ends by itself."""

    def reason(self, history: History, problem: Any) -> None:
        return None


class Convergence(StoppingRule):
    """Stop once an iteration changes next to nothing.

    Parameters
    ----------
    tol : float, default=1e-4
        For labels, the mean change in a pixel's probabilities.
    max_iter : int, default=100

    Examples
    --------
    >>> Convergence().reason({"change": [1.0, 0.0]}, None)
    'converged'
    """

    def __init__(self, tol: float = 1e-4, max_iter: int = 100) -> None:
        self.tol = tol
        self.max_iter = max_iter

    def check(self) -> None:
        check_positive("tol", self.tol, zero=True, optional=False)
        check_count("max_iter", self.max_iter)

    def reason(self, history: History, problem: Any) -> str | None:
        if history["change"][-1] <= self.tol:
            return "converged"
        return FixedIterations(self.max_iter).reason(history, problem)


class Slowdown(StoppingRule):
    """Stop when a criterion falls much more slowly than at first: Zhang's Algorithm 2.

    The criterion is read at the start and after iterations j + 1, 2j + 1, and so on. The run ends
    when its latest fall is below `constant` times its first.

    Parameters
    ----------
    criterion : Criterion, optional
        d_bw by default, as in the paper.
    constant : float, default=0.02
    jump : int, optional
        j. By default ⌊σ⌋ + 1, with σ in units of the step between levels.
    max_iter : int, default=1000

    Examples
    --------
    >>> Slowdown(jump=1).reason({"d_bw": [0.3, 0.2, 0.1, 0.099]}, None)
    'd_bw stopped falling'
    """

    def __init__(
        self,
        criterion: Criterion | None = None,
        constant: float = 0.02,
        jump: int | None = None,
        max_iter: int = 1000,
    ) -> None:
        self.criterion = criterion
        self.constant = constant
        self.jump = jump
        self.max_iter = max_iter

    def check(self) -> None:
        if not isinstance(self.criterion, Criterion | None):
            raise ValueError(f"criterion must be a Criterion, got {self.criterion!r}.")
        check_positive("constant", self.constant, zero=True, optional=False)
        check_count("jump", 1 if self.jump is None else self.jump)
        check_count("max_iter", self.max_iter)

    def criteria(self) -> Sequence[Criterion]:
        return [self.criterion or LevelError()]

    def reason(self, history: History, problem: Any) -> str | None:
        name = self.criteria()[0].name
        values, done = history[name], len(history[name]) - 1
        jump = self.jump or int(problem.intensities.deviation) + 1
        if done > jump + 1 and (done - 1) % jump == 0:
            first, latest = values[0] - values[jump + 1], values[done - jump] - values[done]
            if latest <= self.constant * abs(first):
                return f"{name} stopped falling"
        return f"ran {done} iterations" if done >= self.max_iter else None


def settled(plan: Plan, solver: Solver, problem: Problem) -> Plan:
    """Follow a plan, and return one that takes just as many iterations on any problem."""
    stages, state = [], None
    for stage in plan.stages:
        outcome = run([stage], solver, problem, start=state)
        stages.append(Stage(stage.prior, FixedIterations(outcome.n_iter)))
        state = outcome.state
    return Plan(stages, plan.reason or outcome.reason)
