"""The one loop that runs a solver, records its criteria, and stops it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from tqdm.auto import tqdm

from mrfkit.core.problem import Problem
from mrfkit.core.state import State
from mrfkit.priors import Prior
from mrfkit.solvers.base import Solver

#: One list for each recorded quantity. Entry 0 is the starting state.
History = dict[str, list[Any]]
#: Why a run ends that no rule has stopped.
FINISHED = "the solver finished"


class Measure(Protocol):
    """What the loop needs of a `Criterion`."""

    name: str

    def measure(self, record: Record) -> float: ...


class Rule(Protocol):
    """What the loop needs of a `StoppingRule`."""

    def criteria(self) -> Sequence[Measure]: ...

    def reason(self, history: History, problem: Any) -> str | None: ...

    def suits_tiles(self) -> bool: ...


class Exhausted(str):
    """A reason to stop that is only a limit. An estimator warns of a run that ends by one."""


class Record:
    """A solver's state, and the criteria measured on it. `record[criterion]` measures once."""

    def __init__(self, state: State, problem: Any) -> None:
        self.state, self.problem = state, problem
        self.values = {"change": state.change}

    def __getitem__(self, criterion: Measure) -> float:
        if criterion.name not in self.values:
            self.values[criterion.name] = criterion.measure(self)
        return self.values[criterion.name]

    def measured(self, criteria: Sequence[Measure]) -> dict[str, float]:
        """Give these criteria by name, along with the change and whatever they called on."""
        for criterion in criteria:
            self.values[criterion.name] = self[criterion]
        return self.values


@dataclass(frozen=True)
class Stage:
    """A run of the solver under one prior."""

    prior: Prior
    stopping: Rule


@dataclass(frozen=True)
class Plan:
    """Stages that each start where the last one ended, and why a search chose to end there."""

    stages: Sequence[Stage]
    reason: str | None = None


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
    criteria: Sequence[Measure] = (),
    start: State | None = None,
    verbose: bool = False,
) -> Run:
    """Iterate a solver through stages. This is the only loop that stops, records and reports."""
    history: History = {}
    progress = tqdm(unit=" iterations") if verbose else None
    for stage in stages:
        # A name is measured once, and the rule's own criterion may override a built-in one.
        watched = (*stage.stopping.criteria(), *criteria)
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
    return Run(state, reason or FINISHED, history)
