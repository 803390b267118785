"""The picture that the checks work on, and what they ask of every component."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from pickle import PicklingError
from typing import Any

import cloudpickle
import joblib
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from mrfkit import Restorer, Segmenter
from mrfkit.core.component import Array

_Y, _X = np.indices((48, 56))
#: Two classes: a disc and a bar, and a hole that has no data.
TRUTH = ((np.hypot(_Y - 17, _X - 16) < 11) | ((abs(_Y - 38) < 6) & (_X > 12))).astype(int)
HOLE = (_Y > 3) & (_Y < 12) & (_X > 40)
ESTIMATORS = {"labels": Segmenter, "grey levels": Restorer}


def noisy(clean: Array, sigma: float) -> Array:
    """Add Gaussian noise, and cut the hole."""
    return np.where(HOLE, np.nan, np.random.default_rng(0).normal(clean, sigma))


def expect(condition: Any, component: Any, complaint: str) -> None:
    if not condition:
        raise AssertionError(f"{type(component).__name__} {complaint}.")


@contextmanager
def unchanged(thing: Any, component: Any, what: str) -> Iterator[None]:
    """Expect the block to leave a thing as it found it."""
    before = joblib.hash(thing)
    yield
    expect(joblib.hash(thing) == before, component, f"must not change {what}")


def check_parameters(component: Any, base: type) -> None:
    """Searches need `clone` and `set_params`, and clusters need copies."""
    if isinstance(component, type):
        raise AssertionError(f"Pass an instance, {component.__name__}(), and not the class.")
    expect(isinstance(component, base), component, f"must be an instance of {base.__name__}")
    for name in signature(type(component)).parameters:
        expect(hasattr(component, name), component, f"must store its parameter {name} by that name")
    inherited = {name for kind in type(component).__bases__ for name in _bounded(kind)}
    stray = _bounded(type(component)) - inherited - component.get_params().keys()
    expect(not stray, component, f"must declare bounds only for its parameters, not for {stray}")
    try:
        twin = clone(component)
    except RuntimeError as error:
        raise AssertionError(
            f"{type(component).__name__} must store its parameters as given."
        ) from error
    twin.check()
    try:
        cloudpickle.loads(cloudpickle.dumps(twin))
    except (TypeError, PicklingError) as error:
        raise AssertionError(f"{type(component).__name__} must survive pickling.") from error


def _bounded(kind: type) -> set[str]:
    return set(getattr(kind, "parameter_bounds", ()))


def check_result(model: Any, y: Array, truth: Array, baseline: Array, component: Any) -> None:
    """Fit twice, and expect one result that keeps the hole and is better than the baseline."""
    # A pair that is slow to converge may still be right.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = model.set_params(n_jobs=1).fit_transform(y)
        again = model.set_params(n_jobs=2).fit(y).transform(y)
    for role in ("prior", "likelihood", "solver"):
        fitted = getattr(model, f"{role}_").get_params()
        for name, value in (
            {} if (given := getattr(model, role)) is None else given.get_params()
        ).items():
            is_kept = (
                value is None or hasattr(value, "get_params") or np.array_equal(value, fitted[name])
            )
            expect(
                is_kept, given, f"must leave alone what is set, but {name} was given and changed"
            )
    is_same = np.allclose(result, again, 0, 1e-4 * np.ptp(truth), equal_nan=True)
    expect(is_same, component, "must give the same result each time; seed any random numbers")
    is_missing = (result == -1) if isinstance(model, Segmenter) else ~np.isfinite(result)
    expect((is_missing == HOLE).all(), component, "must give a value to just the pixels with data")
    before, after = (np.square(x - truth)[~HOLE].mean() for x in (baseline, result))
    complaint = f"must lower the error of a simple picture, but {before:.3g} became {after:.3g}"
    expect(after <= 0.8 * before, component, f"{complaint} in {model!r}")
    for label in np.unique(truth) if isinstance(model, Segmenter) else ():
        is_found = np.mean(result[(truth == label) & ~HOLE] == label) > 0.5
        expect(is_found, component, f"must find every class, but lost class {label}")
