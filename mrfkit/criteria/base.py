"""The bases of criteria, stopping rules and tuning methods."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from mrfkit.core.component import Component
from mrfkit.solvers import Solver
from mrfkit.solvers.loop import History, Plan, Record, Stage


class Criterion(Component, ABC):
    """A number to record at each iteration. A subclass sets `name` and overrides `measure`.

    Examples
    --------
    >>> import numpy as np
    >>> from mrfkit.solvers import State
    >>> class BlackShare(Criterion):
    ...     name = "black_share"
    ...     def measure(self, record):
    ...         labels = record.state.estimate
    ...         return float(labels[labels >= 0].mean())
    >>> Record(State(np.eye(2)), None)[BlackShare()]
    0.5
    """

    name = "criterion"

    @abstractmethod
    def measure(self, record: Record) -> float:
        """Measure `record.state`, given `record.problem`."""


class StoppingRule(Component, ABC):
    """When to stop iterating. A subclass overrides `reason`.

    Examples
    --------
    >>> from mrfkit.criteria import BoundaryRatio
    >>> class Smooth(StoppingRule):
    ...     def criteria(self):
    ...         return [BoundaryRatio()]
    ...     def reason(self, history, problem):
    ...         return "smooth enough" if history["boundary_ratio"][-1] < 0.1 else None
    >>> Smooth().reason({"boundary_ratio": [0.5, 0.05]}, None)
    'smooth enough'
    """

    def criteria(self) -> Sequence[Criterion]:
        """List what must be recorded for this rule."""
        return ()

    @abstractmethod
    def reason(self, history: History, problem: Any) -> str | None:
        """Say why to stop now, or return None to go on. A mere limit is an `Exhausted` reason."""

    def for_solver(self, solver: Solver) -> Self:
        """Return a copy in which whatever was left to the solver is filled in."""
        return self

    def suits_tiles(self) -> bool:
        """Tell whether tiles that each follow the rule agree with the whole image."""
        return False


class Tuning(Component, ABC):
    """A way to choose the prior's strength without the truth. A subclass overrides `search`."""

    #: Whether its stages end by the estimator's stopping rule, and not by one of its own.
    uses_stopping: ClassVar[bool] = True

    @abstractmethod
    def search(self, stage: Stage, solver: Solver, problem: Any) -> Plan:
        """Turn a stage whose prior has no strength yet into a plan that `transform` can replay."""
