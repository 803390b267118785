"""Checks of criteria and stopping rules, on a run of a built-in solver."""

from collections.abc import Iterator
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from mrfkit.core.component import Array
from mrfkit.criteria import Criterion, Record, StoppingRule
from mrfkit.likelihoods import Gaussian
from mrfkit.priors import Ising, Pairwise
from mrfkit.problems import Image, State, evidence_of, observation_of
from mrfkit.solvers import ICE, Reweighted
from mrfkit.testing.common import TRUTH, check_parameters, expect, noisy, unchanged

_PATIENCE = 2000


def check_criterion(criterion: Criterion, models: str = "labels") -> None:
    """Check a criterion on labels, or with `models="grey levels"` on those.

    It must have a name of its own, give one finite number, the same each time, change nothing, and
    take no notice of pixels without data. The picture is 48 by 56 pixels, so a parameter that
    holds a truth must be an array of that shape.

    Examples
    --------
    >>> from mrfkit.criteria import Quality
    >>> check_criterion(Quality())
    """
    check_parameters(criterion, Criterion)
    expect(
        criterion.name not in ("change", Criterion.name), criterion, "must set a name of its own"
    )

    def measured(margin: int) -> Any:
        problem = _problem(np.pad(noisy(TRUTH, 0.6), margin, constant_values=np.nan), models)
        state = next(_states(problem, models))
        given = (problem.scores, problem.active) if models == "labels" else problem.image
        with unchanged((state, given), criterion, "what it measures"):
            try:
                return Record(state, problem)[_padded(criterion, margin)]
            except ValueError as error:
                complaint = f"must measure an image of shape {state.estimate.shape} with holes"
                raise AssertionError(f"{type(criterion).__name__} {complaint}: {error}") from error

    value = measured(0)
    expect(
        isinstance(value, Real) and np.isfinite(float(value)),
        criterion,
        "must give a finite number",
    )
    expect(measured(0) == value, criterion, "must give the same number for the same state")
    expect(np.isclose(measured(9), value, 1e-3), criterion, "must ignore pixels without data")


def _padded(criterion: Criterion, margin: int) -> Criterion:
    """Widen the parameters that go with the image pixel for pixel, such as a truth."""
    arrays = {
        name: np.pad(value, [(margin, margin)] * 2 + [(0, 0)] * (value.ndim - 2), "edge")
        for name, value in criterion.get_params(deep=False).items()
        if isinstance(value, np.ndarray) and value.shape[:2] == TRUTH.shape
    }
    return criterion.replace(**arrays) if arrays and margin else criterion


def check_stopping_rule(rule: StoppingRule, models: str = "labels") -> None:
    """Check a stopping rule on labels, or with `models="grey levels"` on those.

    It must answer with text or None from the first state on, read only the criteria that it lists,
    change nothing, remember nothing between runs, and stop within 2000 iterations.

    Examples
    --------
    >>> from mrfkit.criteria import Slowdown
    >>> check_stopping_rule(Slowdown())
    """
    check_parameters(rule, StoppingRule)
    for criterion in rule.criteria():
        check_criterion(criterion, models)
    expect(
        _stop(rule, models) == _stop(rule, models),
        rule,
        "must keep no state: all it needs is in the history",
    )


def _problem(y: Array, models: str) -> Any:
    image, noise = Image.of(y[..., None], (1.0, 1.0)), Gaussian(0.6)
    return (
        evidence_of(image, noise, np.array([[0.0], [1.0]]))
        if models == "labels"
        else observation_of(image, noise)
    )


def _states(problem: Any, models: str) -> Iterator[State]:
    if models == "labels":
        return ICE().iterate(Ising(0.6), problem)
    return Reweighted().iterate(Pairwise(Gaussian(0.6), 1), problem)


def _stop(rule: StoppingRule, models: str) -> int:
    problem, history = _problem(noisy(TRUTH, 0.6), models), dict[str, list[float]]()
    for done, state in enumerate(islice(_states(problem, models), _PATIENCE)):
        record = Record(state, problem)
        for name, value in record.measured(rule.criteria()).items():
            history.setdefault(name, []).append(value)
        given = {name: list(values) for name, values in history.items()}
        try:
            reason = rule.reason(given, problem)
        except LookupError as error:
            complaint = "must read only its criteria(), and only the entries that there are"
            raise AssertionError(f"{type(rule).__name__} {complaint}: {error!r}.") from error
        expect(given == history, rule, "must not change the history")
        expect(isinstance(reason, str | None), rule, "must answer with a reason as text, or None")
        if reason:
            return done
    raise AssertionError(f"{type(rule).__name__} must stop within {_PATIENCE} iterations.")
