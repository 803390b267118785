"""The bases of all data terms."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from mrfkit.core.component import Array, Component
from mrfkit.core.image import Image, thin
from mrfkit.likelihoods import fitting, overlap

#: The log-density of the impossible. It is finite so that sums and differences stay defined.
IMPOSSIBLE = -1e30


class DataTerm(Component, ABC):
    """What an estimator takes as its `likelihood`: a `Likelihood` or a `Discriminative`."""

    #: What it can be the noise of, and so which estimators take it.
    describes: ClassVar[tuple[str, ...]] = ("labels", "grey levels")
    #: Whether y − x is alike at every x, so that it still holds once shading is taken out.
    is_additive = False
    #: The least true value that there can be.
    least = -np.inf
    #: The classes' frequencies, if its scores already hold them.
    shares_: Array | None = None

    @abstractmethod
    def logpdf(self, y: Array, x: Array) -> Array:
        """Return log f(y | x), broadcasting observations `y` against true values `x`."""

    def finite_logpdf(self, y: Array, x: Array) -> Array:
        """Return `logpdf`, with a finite floor where it is undefined or minus infinity."""
        with np.errstate(all="ignore"):
            return np.asarray(np.fmax(self.logpdf(y, x), IMPOSSIBLE))

    @abstractmethod
    def class_logpdf(self, y: Array, levels: Array) -> Array:
        """Score pixels (n, channels) under levels (classes, channels), giving (classes, n)."""

    def mean_and_variance(self, y: Array, levels: Array) -> tuple[Array, float]:
        """Give what stands for equation (9) and for σ² in Zhang's criteria."""
        some = thin(y, 2**17 // len(levels))
        return overlap.mean_and_variance(self.class_logpdf(some, levels), levels)


class Likelihood(DataTerm):
    """How an observation arises from a pixel's true value.

    A subclass overrides `logpdf`. Parameters left as None are estimated by maximum likelihood,
    within their `parameter_bounds`. The other methods are there to be replaced by closed forms.

    Examples
    --------
    >>> from scipy import stats
    >>> class Poisson(Likelihood):
    ...     def logpdf(self, y, x):
    ...         return stats.poisson.logpmf(y, x)
    >>> Poisson().class_logpdf(np.array([[0], [9]]), np.array([[1.0], [8.0]])).argmax(axis=0)
    array([0, 1])
    """

    def class_logpdf(self, y: Array, levels: Array) -> Array:
        """Score pixels (n, channels) under levels (classes, channels), giving (classes, n)."""
        scores = self.finite_logpdf(y.T[:, None], levels.T[..., None])
        return np.asarray(scores[0] if len(scores) == 1 else scores.sum(axis=0))

    def guess(self, spread: float) -> dict[str, float]:
        """Give starting values for the unset parameters, for noise of about this spread."""
        return {name: self.bounds_of(name).usual(spread) for name in self.unset()}

    def fit_classes(
        self, y: Array, context: Array, levels: Array, move_levels: bool
    ) -> tuple[Self, Array]:
        """Estimate the unset parameters, and the levels too if `move_levels`.

        `context` (classes, n) holds each pixel's log-probabilities given its neighbours alone.
        """
        return fitting.fit_to_classes(self, y, context, levels, move_levels)

    def fit_noise(self, image: Image) -> Self:
        """Estimate the unset parameters from an image of grey levels."""
        return fitting.fit_to_plain_blocks(self, image) if self.guess(1.0) else self
