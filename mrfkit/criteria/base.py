"""The bases of criteria, stopping rules and tuning methods, and the loop that they watch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tqdm.auto import tqdm

from mrfkit.component import Component
from mrfkit.priors import Prior
from mrfkit.problems import Problem, State
from mrfkit.solvers import Solver

#: One list for each recorded quantity. Entry 0 is the starting state.
History = dict[str, list[Any]]


class Record:
    """A solver's state, and the criteria measured on it. `record[criterion]` measures once."""

    def __init__(self, state: State, problem: Any) -> None:
        self.state, self.problem = state, problem
        self.values = {"change": state.change}

    def __getitem__(self, criterion: "Criterion") -> float:
        if criterion.name not in self.values:
            self.values[criterion.name] = criterion.measure(self)
        return self.values[criterion.name]

    def measured(self, criteria: Sequence["Criterion"]) -> dict[str, float]:
        """Give these criteria by name, along with the change and whatever they called on."""
        for criterion in criteria:
            self.values[criterion.name] = self[criterion]
        return self.values


class Criterion(Component, ABC):
    """A number to record at each iteration. A subclass sets `name` and overrides `measure`.

    Examples
    --------
    >>> import numpy as np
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
        """Say why to stop now, or return None to go on."""


@dataclass(frozen=True)
class Stage:
    """A run of the solver under one prior."""

    prior: Prior
    stopping: StoppingRule


@dataclass(frozen=True)
class Plan:
    """Stages that each start where the last one ended, and why a search chose to end there."""

    stages: Sequence[Stage]
    reason: str | None = None


class Tuning(Component, ABC):
    """A way to choose the prior's strength without the truth. A subclass overrides `search`."""

    @abstractmethod
    def search(self, stage: Stage, solver: Solver, problem: Any) -> Plan:
        """Turn a stage whose prior has no strength yet into a plan that `transform` can replay."""


@dataclass
class Run:
    """The outcome of following a plan."""

    state: State
    reason: str
    history: History = field(repr=False)

    @property
    def n_iter(self) -> int:
        return len(self.history["change"]) - 1


def run(
    stages: Sequence[Stage],
    solver: Solver,
    problem: Problem,
    criteria: Sequence[Criterion] = (),
    start: State | None = None,
    verbose: bool = False,
) -> Run:
    """Iterate a solver through stages. This is the only loop that stops, records and reports."""
    history: History = {}
    progress = tqdm(unit=" iterations") if verbose else None
    for stage in stages:
        watched = (*criteria, *stage.stopping.criteria())
        own: History = {}
        reason = None
        for state in solver.iterate(stage.prior, problem, start):
            for name, value in Record(state, problem).measured(watched).items():
                own.setdefault(name, []).append(value)
            if progress is not None and len(own["change"]) > 1:
                progress.update()
            if reason := stage.stopping.reason(own, problem):
                break
        start = state
        for name, values in own.items():
            history[name] = history[name] + values[1:] if name in history else values
    if progress is not None:
        progress.close()
    return Run(state, reason or "the solver finished", history)
