"""What priors, likelihoods, solvers and criteria have in common."""

import copy
import math
from collections.abc import Mapping
from numbers import Integral, Real
from types import NoneType
from typing import Any, ClassVar, Self, get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from mrfkit.core.bounds import Bounds
from mrfkit.core.contracts import withdraw_stale_forms

Array = NDArray[Any]


class Component(BaseEstimator):  # type: ignore[misc]
    """A set of parameters, of which those left as None are to be estimated.

    Attributes
    ----------
    parameter_bounds : dict
        For any parameter, the open interval (low, high) that it lies in. A value that is given
        must lie there, and one that is estimated will. Without bounds, an estimate is positive.
        A subclass adds to the bounds of its bases.
    """

    parameter_bounds: ClassVar[Mapping[str, tuple[float, float]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        declared = (vars(kind).get("parameter_bounds", {}) for kind in reversed(cls.__mro__))
        cls.parameter_bounds = {name: pair for each in declared for name, pair in each.items()}
        withdraw_stale_forms(cls)

    def check(self) -> None:
        """Raise ValueError if a parameter is invalid. An override should call this too."""
        for name, value in self.get_params(deep=False).items():
            if value is not None and name in self.parameter_bounds:
                self.bounds_of(name).check(name, value)

    def bounds_of(self, name: str) -> Bounds:
        """Give the interval in which to estimate a parameter."""
        ends = self.parameter_bounds.get(name, (0, math.inf))
        is_pair = np.shape(ends) == (2,) and all(isinstance(end, Real) for end in ends)
        if not (is_pair and ends[0] < ends[1]):
            raise ValueError(
                f"The bounds of {name} must be a low and a high number, of which either may be "
                f"infinite, got {ends!r}."
            )
        return Bounds(*ends)

    def unset(self) -> list[str]:
        """Name the parameters left as None."""
        return [name for name, value in self.get_params(deep=False).items() if value is None]

    def replace(self, **params: Any) -> Self:
        """Return a copy with some parameters changed."""
        other = copy.copy(self)
        for name, value in params.items():
            setattr(other, name, value)
        return other


def is_same(one: Component, other: Component) -> bool:
    """Tell whether two components are of one class, with equal parameters."""
    if type(one) is not type(other):
        return False
    theirs = other.get_params(deep=False)
    return all(np.array_equal(v, theirs[name]) for name, v in one.get_params(deep=False).items())


def check_types(owner: Any) -> None:
    """Refuse a word, a switch or a fraction for a built-in parameter that takes none.

    Python would take any word for True, and True for 1.
    """
    declared = type(owner).__init__
    hints = getattr(declared, "__annotations__", {})
    is_built_in = getattr(declared, "__module__", "").startswith("mrfkit.")
    for name, hint in hints.items() if is_built_in else ():
        kinds, value = set(get_args(hint) or [hint]) - {NoneType}, getattr(owner, name, None)
        if isinstance(value, Component):
            check_types(value)
        elif kinds == {bool} and not isinstance(value, Integral | np.bool_ | None):
            raise ValueError(f"{name} must be True or False, got {value!r}.")
        elif isinstance(value, str) and kinds not in ({str}, {Any}):
            raise ValueError(f"{name} cannot be text, got {value!r}.")
        elif isinstance(value, bool) and kinds not in ({bool}, {Any}):
            raise ValueError(f"{name} is not a switch, got {value!r}.")
        elif kinds == {int} and isinstance(value, float) and not value.is_integer():
            raise ValueError(f"{name} must be an integer, got {value!r}.")


def check_positive(name: str, value: Any, *, zero: bool = False, optional: bool = True) -> None:
    """Refuse anything but a finite number above zero, or from zero if `zero`."""
    if value is None and optional:
        return
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf and (zero or value != 0)):
        kind = "non-negative" if zero else "positive"
        raise ValueError(f"{name} must be a finite {kind} number, got {value!r}.")


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    """Refuse anything but an integer from `minimum` up."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    """Refuse anything that is not among `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}.")
