"""The closed forms that a likelihood may offer, beyond the methods of its base."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser


class ClassScores(Protocol):
    """A likelihood that scores pixels itself, where a table would be no faster, or wrong."""

    def class_scores(self, y: Array, levels: Array) -> Array:
        """Give `relative(class_logpdf(y, levels))`."""


class GaussianNoise(Protocol):
    """A likelihood that is Gaussian at every true value.

    Some solvers use one method and some the other, so the two must agree with `logpdf`.
    """

    def noise_variance(self, pilot: Callable[[], Array]) -> Array | float:
        """Give the variance at each pixel. `pilot()` is a blurred copy of the image."""

    def stabiliser(self, y: Array) -> Stabiliser:
        """Give the transform after which the noise has unit variance."""


class Approximable(Protocol):
    """A likelihood that knows better than numerical integration how to make its noise Gaussian."""

    def approximation(self, sample: Image) -> Any:
        """Give an `Approximation` for values like those in a sample."""


class Restricted(Protocol):
    """A likelihood under which some observations cannot occur."""

    def check_values(self, y: Array) -> None:
        """Raise ValueError if there is such a one."""


class ClosedMStep(Protocol):
    """A likelihood that EM can fit directly, as it does `Clusters`."""

    def step(
        self,
        y: Array,
        weights: Array,
        levels: Array,
        move_levels: bool,
        last: Any,
        whiteness: float,
    ) -> tuple[Any, Array]:
        """Give a fitted copy and the levels, from class `weights` of shape (classes, n)."""


class Unnormalised(Protocol):
    """A likelihood whose `logpdf` may leave out a term that depends on its parameters."""

    def log_total(self) -> float:
        """Give the log of its integral over y."""


def relative(class_logpdf: Array) -> Array:
    """Reduce log-densities to the log-odds of two classes, or to scores whose best is 0."""
    if len(class_logpdf) == 2:
        return np.asarray(class_logpdf[1:] - class_logpdf[0])
    return np.asarray(class_logpdf - class_logpdf.max(axis=0))
