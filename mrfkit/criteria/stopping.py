"""Stopping rules."""

from collections.abc import Sequence
from typing import Any, Self

from mrfkit.core.component import check_count, check_positive
from mrfkit.core.contracts import closed_form_of
from mrfkit.core.problem import Problem
from mrfkit.criteria.base import Criterion, StoppingRule
from mrfkit.criteria.recorded import LevelError
from mrfkit.solvers import Solver
from mrfkit.solvers.loop import Exhausted, History, Plan, Run, Stage, run

_USUAL_TOLERANCE = 1e-4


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
        super().check()
        check_count("n_iter", self.n_iter, 0)

    def reason(self, history: History, problem: Any) -> str | None:
        return f"ran {self.n_iter} iterations" if len(history["change"]) > self.n_iter else None

    @closed_form_of("reason")
    def suits_tiles(self) -> bool:
        return True


class Never(StoppingRule):
    """Leave it to a solver that ends by itself."""

    def reason(self, history: History, problem: Any) -> None:
        return None

    def suits_tiles(self) -> bool:
        return True


class Convergence(StoppingRule):
    """Stop once an iteration changes next to nothing.

    Parameters
    ----------
    tol : float, optional
        For labels, the mean change in a pixel's probabilities. By default the solver's own
        `tolerance`, which is 1e-4 for `ICE`.
    max_iter : int, default=100
        A run that ends here gives a `ConvergenceWarning`.

    Examples
    --------
    >>> Convergence().reason({"change": [1.0, 0.0]}, None)
    'converged'
    """

    def __init__(self, tol: float | None = None, max_iter: int = 100) -> None:
        self.tol = tol
        self.max_iter = max_iter

    def check(self) -> None:
        super().check()
        check_positive("tol", self.tol, zero=True)
        check_count("max_iter", self.max_iter)

    def reason(self, history: History, problem: Any) -> str | None:
        if history["change"][-1] <= (_USUAL_TOLERANCE if self.tol is None else self.tol):
            return "converged"
        return _exhausted(len(history["change"]) - 1, self.max_iter)

    def for_solver(self, solver: Solver) -> Self:
        choices = self.tol, solver.tolerance, _USUAL_TOLERANCE
        return self.replace(tol=next(tol for tol in choices if tol is not None))

    @closed_form_of("reason")
    def suits_tiles(self) -> bool:
        # A tile that stops at a fixed point would have stayed there.
        return self.tol == 0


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
        A run that ends here gives a `ConvergenceWarning`.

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
        super().check()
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
        return _exhausted(done, self.max_iter)


def _exhausted(done: int, limit: int) -> str | None:
    return Exhausted(f"ran {done} iterations") if done >= limit else None


def settled(plan: Plan, solver: Solver, problem: Problem) -> tuple[Plan, Run]:
    """Follow a plan. Give one that takes as many iterations on any problem, and the last run."""
    stages, state = [], None
    for stage in plan.stages:
        outcome = run([stage], solver, problem, start=state)
        stages.append(Stage(stage.prior, FixedIterations(outcome.n_iter)))
        state = outcome.state
    return Plan(stages, plan.reason or outcome.reason), outcome
