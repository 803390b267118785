"""The base of all kinds of noise."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import optimize, special

from mrfkit.component import Array, Component
from mrfkit.image import Image, thin
from mrfkit.likelihoods import scoring
from mrfkit.likelihoods.fitting import fit_to_classes, fit_to_plain_blocks
from mrfkit.likelihoods.response import Response
from mrfkit.likelihoods.scoring import IMPOSSIBLE
from mrfkit.likelihoods.stabiliser import Stabiliser
from mrfkit.likelihoods.table import Table

#: The log-odds of a certainty. No neighbourhood outweighs it, and sums of it stay finite.
CERTAIN = 1e6
_WORTH_A_TABLE = 2**15


@dataclass(frozen=True)
class Additive:
    """Observations rewritten as `values` = x + N(0, `variance`) + a draw from a `Density`."""

    values: Array
    variance: Array | float
    density: Any = None


class Likelihood(Component, ABC):
    """How an observation arises from a pixel's true value.

    A subclass overrides `logpdf`. Parameters left as None are taken to be positive, and are
    estimated by maximum likelihood. Every other method is an optional shortcut.

    Examples
    --------
    >>> from scipy import stats
    >>> class Poisson(Likelihood):
    ...     def logpdf(self, y, x):
    ...         return stats.poisson.logpmf(y, x)
    >>> Poisson().class_logpdf(np.array([[0], [9]]), np.array([[1.0], [8.0]])).argmax(axis=0)
    array([0, 1])
    """

    #: What it can be the noise of, and so which estimators take it.
    describes: ClassVar[tuple[str, ...]] = ("labels", "grey levels")
    #: False if a table would be no faster than `class_scores`, or cannot stand in for it.
    is_tabulated: ClassVar[bool] = True
    #: False if pixels speak of classes directly, and `learn` takes the place of EM.
    has_levels: ClassVar[bool] = True
    #: True if it still holds for an image whose shading has been removed.
    allows_shading: ClassVar[bool] = False
    #: True if the noise is Gaussian at every value.
    is_gaussian: ClassVar[bool] = False
    #: True if `learn` wants the labels that were passed to `fit`.
    is_supervised: ClassVar[bool] = False
    #: Set by `fit_noise` if it found no noise at all, so that there is nothing to remove.
    is_exact_ = False
    #: Set by `fit_noise` unless the tails are heavy.
    response_: Response | None = None

    @abstractmethod
    def logpdf(self, y: Array, x: Array) -> Array:
        """Return log f(y | x), broadcasting observations `y` against true values `x`."""

    def finite_logpdf(self, y: Array, x: Array) -> Array:
        """Return `logpdf`, with a finite floor where it is undefined or minus infinity."""
        with np.errstate(all="ignore"):
            return np.asarray(np.fmax(self.logpdf(y, x), IMPOSSIBLE))

    def class_logpdf(self, y: Array, levels: Array) -> Array:
        """Score pixels (n, channels) under levels (classes, channels), giving (classes, n)."""
        scores = self.finite_logpdf(y.T[:, None], levels.T[..., None])
        return np.asarray(scores[0] if len(scores) == 1 else scores.sum(axis=0))

    def class_scores(self, y: Array, levels: Array) -> Array:
        """Reduce `class_logpdf` to the log-odds of two classes, or to scores whose best is 0."""
        logpdf = self.class_logpdf(y, levels)
        return np.asarray(
            logpdf[1:] - logpdf[0] if len(levels) == 2 else logpdf - logpdf.max(axis=0)
        )

    def scorer(self, some: Array, levels: Array, count: int) -> Callable[[Array, Array], None]:
        """Give what fills an array with the `class_scores` of `count` pixels like `some`."""

        def exact(y: Array) -> Array:
            return np.asarray(np.clip(self.class_scores(y, levels), -CERTAIN, CERTAIN))

        if (
            self.has_levels
            and (self.class_logpdf(some, levels).max(axis=0) <= IMPOSSIBLE).mean() > 0.5
        ):
            raise ValueError(f"Most pixels are impossible under {self!r} at every level.")
        if self.is_tabulated and some.shape[1] == 1 and count >= _WORTH_A_TABLE:
            return Table.of(exact, some).fill
        return lambda out, y: np.copyto(out, exact(y), "same_kind")

    def guess(self, spread: float) -> dict[str, float]:
        """Give starting values for the unset parameters, for noise of about this spread."""
        return dict.fromkeys(self.unset(), spread)

    def fit_classes(
        self, y: Array, context: Array, levels: Array, move_levels: bool
    ) -> tuple[Self, Array]:
        """Estimate the unset parameters, and the levels too if `move_levels`.

        `context` (classes, n) holds each pixel's log-probabilities given its neighbours alone.
        """
        return fit_to_classes(self, y, context, levels, move_levels)

    def learn(self, image: Image, labelled: tuple[Array, Array] | None) -> Self:
        """Without levels: set `classes_` and their `shares_`, from an image and labelled pixels."""
        raise NotImplementedError

    def fit_noise(self, image: Image) -> Self:
        """Estimate the unset parameters from an image of grey levels."""
        return (fit_to_plain_blocks(self, image) if self.unset() else self)._responding(image)

    def _responding(self, image: Image) -> Self:
        if self.is_gaussian:
            return self
        some = image.some_pixels(2**12).ravel().astype(float)
        some = some[some <= some.min() + 1e3 * (np.quantile(some, 0.99) - some.min() + 1e-300)]
        return self.replace(response_=Response.of(self.finite_logpdf, some))

    def log_total(self) -> float:
        """Give the log of the integral of the density, if `logpdf` may leave out its constant."""
        return 0.0

    def mean_and_variance(self, y: Array, levels: Array) -> tuple[Array, float]:
        """Estimate the true image's mean, and the variance of Gaussian noise as harmful as this.

        These stand for equation (9) and σ² in Zhang's criteria. The mean comes from the most
        likely class shares, which are consistent under any noise. The variance gives successive
        classes the same overlap (Bhattacharyya coefficient) as this likelihood does.
        """
        density = special.softmax(
            self.class_logpdf(thin(y, 2**17 // len(levels)), levels).astype(float), axis=0
        )
        count = len(levels)

        def cost(shares: Array) -> tuple[float, Array]:
            mixture = shares @ density
            return -np.log(mixture).mean(), -(density / mixture).mean(axis=1)

        # SciPy before 1.16 warns when rounding takes a share just past its bound.
        warnings.filterwarnings("ignore", "Values in x were outside bounds", RuntimeWarning)
        shares = optimize.minimize(
            cost,
            np.full(count, 1 / count),
            jac=True,
            method="SLSQP",
            bounds=[(1e-9, 1)] * count,
            constraints=optimize.LinearConstraint(np.ones(count), 1, 1),
            tol=1e-12,
        ).x
        overlap = (np.sqrt(density[1:] * density[:-1]) / (shares @ density)).mean()
        squared_step = (np.diff(levels, axis=0) ** 2).sum(axis=1).mean()
        variance = -squared_step / (8 * np.log(np.clip(overlap, 1e-300, 1 - 1e-4)))
        return shares @ levels / shares.sum(), float(variance)

    def as_additive(self, y: Array, pilot: Callable[[], Array]) -> Additive:
        """Restate the observations as x plus noise, around `pilot()`, a blurred copy of them."""
        if self.response_ is None:
            return Additive(*scoring.scored(self, y, pilot()))
        return Additive(*self.response_.linearised(y, pilot()))

    def stabiliser(self, y: Array) -> Stabiliser | None:
        """Give a transform after which the noise is about Gaussian and even, if there is one."""
        return None if self.response_ is None else self.response_.stabiliser

    @property
    def gains_from_scoring(self) -> bool:
        """Whether rounds of `gaussianised` do better than `stabiliser` alone."""
        return not self.is_gaussian and (self.response_ is None or self.response_.is_peaked)

    def gaussianised(self, y: Array, x: Array) -> tuple[Array, Stabiliser]:
        """Return Gaussian observations around an estimate x, and what evens out their noise."""
        return scoring.gaussianised(self, y, x)
