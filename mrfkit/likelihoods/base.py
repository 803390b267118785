"""The two bases of a noise type: `Likelihood` in general, `Density` for additive noise."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import optimize, special

from mrfkit.component import Array, Component, check_positive
from mrfkit.compute import in_pieces
from mrfkit.image import Image, thin
from mrfkit.likelihoods.fitting import fit_to_classes, fit_to_plain_blocks
from mrfkit.likelihoods.response import Response
from mrfkit.likelihoods.stabiliser import Stabiliser
from mrfkit.likelihoods.table import Table
from mrfkit.noise import noise_level, robust_spread

#: The log-density of the impossible. It is finite so that sums and differences stay defined.
IMPOSSIBLE = -1e30
#: The log-odds of a certainty. No neighbourhood outweighs it, and sums of it stay finite.
CERTAIN = 1e6
_WORTH_A_TABLE = 2**15


@dataclass(frozen=True)
class Additive:
    """Observations rewritten as `values` = x + N(0, `variance`) + a draw from `density`."""

    values: Array
    variance: Array | float
    density: "Density | None" = None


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
            return self._scored(y, pilot())
        return Additive(*self.response_.linearised(y, pilot()))

    def stabiliser(self, y: Array) -> Stabiliser | None:
        """Give a transform after which the noise is about Gaussian and even, if there is one."""
        return None if self.response_ is None else self.response_.stabiliser

    @property
    def gains_from_scoring(self) -> bool:
        """Whether rounds of `gaussianised` do better than `stabiliser` alone."""
        return not self.is_gaussian and (self.response_ is None or self.response_.is_peaked)

    def _scored(self, y: Array, estimate: Array) -> Additive:
        """Take a step of Fisher scoring, which is unbiased if the estimate of x is right."""
        x, flat = estimate.astype(float).ravel(), y.ravel()
        chosen = thin(np.arange(x.size), 2**14)
        step = 1e-3 * (robust_spread(flat[chosen] - x[chosen]) or 1.0)
        x += 100 * step * (self.finite_logpdf(flat[chosen], x[chosen] - step) <= IMPOSSIBLE).any()

        def slopes(where: Any) -> Array:
            below, above = (self.finite_logpdf(flat[where], x[where] + k * step) for k in (-1, 1))
            return np.where(np.minimum(below, above) > IMPOSSIBLE, (above - below) / (2 * step), 0)

        below, at, above = (
            self.finite_logpdf(flat[chosen], x[chosen] + k * step) for k in (-1, 0, 1)
        )
        defined = np.flatnonzero(np.minimum(below, above) > IMPOSSIBLE)
        if len(defined) < len(chosen) / 2:
            raise ValueError(f"Most pixels are impossible under {self!r}.")
        slope, bend = (above - below) / (2 * step), (2 * at - above - below) / step**2
        # The information is the mean bend among pixels of about the same x.
        groups = np.array_split(
            defined[np.argsort(x[chosen][defined])], 1 + min(len(defined) // 200, 31)
        )
        information = np.array([bend[g].mean() for g in groups])
        least = 0.5 * np.array([np.median(slope[g] ** 2) for g in groups]) + 1e-8 / step**2
        curve = [x[chosen[g]].mean() for g in groups], 1 / np.maximum(information, least)
        variance = in_pieces(lambda piece: np.interp(x[piece], *curve), x.size)
        values = x + np.clip(in_pieces(slopes, x.size) * np.sqrt(variance), -8, 8) * np.sqrt(
            variance
        )
        return Additive(values.reshape(y.shape), variance.reshape(y.shape))

    def gaussianised(self, y: Array, x: Array) -> tuple[Array, Stabiliser]:
        """Return Gaussian observations around an estimate x, and what evens out their noise."""
        additive = self._scored(y, x)
        variance = np.broadcast_to(additive.variance, x.shape)
        chosen = thin(np.arange(x.size), 2**14)
        some = np.c_[x.flat[chosen], np.sqrt(variance.flat[chosen])]
        knots = np.unique(np.quantile(some[:, 0], np.linspace(0, 1, 32)))
        deviations = np.interp(knots, *some[np.argsort(some[:, 0])].T)
        if len(knots) < 2 or np.diff(knots).min() < 1e-9 * deviations.max():
            return additive.values, Stabiliser.even(x, float(deviations.mean()))
        copies = y.shape[-1], 1
        stabiliser = Stabiliser(
            np.tile(knots, copies), np.tile(deviations, copies), is_biased=False
        )
        # The noise passes through the transform's tangent, so that its skew cannot bias the mean.
        noise = np.moveaxis((additive.values - x) / np.sqrt(variance), -1, 0)
        return stabiliser.backward(stabiliser.forward(x) + noise, float), stabiliser


class Density(Likelihood):
    """Additive noise, which also serves as the innovation of an `NSHP` prior.

    A subclass overrides `standard_logpdf`, which need not be normalised.

    Parameters
    ----------
    scale : float, optional
        In the image's units, as in `scipy.stats`. Estimated if unset.

    Examples
    --------
    >>> class Logistic(Density):
    ...     def standard_logpdf(self, r):
    ...         return -2 * np.logaddexp(r / 2, -r / 2)
    >>> round(Logistic().scale_for(np.pi / 3**0.5), 1)
    1.0
    """

    allows_shading = True

    def __init__(self, scale: float | None = None) -> None:
        self.scale = scale

    @abstractmethod
    def standard_logpdf(self, r: Array) -> Array:
        """Return the log-density of r = (y − x) / scale."""

    @property
    def width(self) -> float:
        """The scale, which by now must be known."""
        if self.scale is None:
            raise ValueError(f"The scale of {self!r} is unset: give it, or fit an estimator.")
        return float(self.scale)

    def check(self) -> None:
        for name, value in self.get_params(deep=False).items():
            if name in ("scale", "df"):
                check_positive(name, value)

    def logpdf(self, y: Array, x: Array) -> Array:
        return self.standard_logpdf((y - x) / self.width) - float(np.log(self.width))

    def guess(self, spread: float) -> dict[str, float]:
        # Parameters other than the scale have no units.
        return {name: spread if name == "scale" else 4.0 for name in self.unset()}

    def standard_grid(self) -> tuple[Array, Array]:
        """Discretise the standard density into points and their masses."""
        r = 1e-3 * np.sinh(np.linspace(-22, 22, 8001))
        log_density = self.replace(scale=1.0).finite_logpdf(r, np.zeros(1))
        return r, special.softmax(log_density + np.log(np.gradient(r)))

    def log_total(self) -> float:
        r = 1e-3 * np.sinh(np.linspace(-22, 22, 2001))
        log_density = self.replace(scale=1.0).finite_logpdf(r, np.zeros(1))
        return float(special.logsumexp(log_density + np.log(np.gradient(r))))

    def scale_for(self, deviation: float) -> float:
        """Find the scale at which residuals would have this standard deviation.

        Heavy tails have no variance, so the density is first cut at six deviations (Chang et al.
        2001, section II). For the Cauchy density the result is 0.2732 `deviation`.
        """
        r, mass = self.standard_grid()
        distance, mass = r[len(r) // 2 + 1 :], (mass + mass[::-1])[len(r) // 2 + 1 :]
        below = np.cumsum(mass) - mass / 2 + 1e-300
        spread = np.sqrt((np.cumsum(mass * distance**2) - mass * distance**2 / 2) / below)
        ratio = distance / np.maximum(spread, 1e-300)
        last = np.flatnonzero(ratio[:-1] < 6)[-1]
        return float(
            6 * deviation / np.interp(6, ratio[last : last + 2], distance[last : last + 2])
        )

    def fit_noise(self, image: Image) -> Self:
        is_shaped = self.guess(1.0).keys() <= {"scale"}
        shaped = self if is_shaped else fit_to_plain_blocks(self, image)
        if self.scale is not None:
            return shaped._responding(image)
        # Calibrate the measurement on simulated noise of this kind, at unit scale.
        r, mass = shaped.standard_grid()
        draws = np.random.default_rng(0).choice(r, (384, 384, 1), p=mass)
        unit = noise_level(Image(draws, np.ones((384, 384), bool), (1.0, 1.0)))
        # A noise-free image still needs a positive scale to divide by.
        level = max(noise_level(image), 1e-4 * robust_spread(thin(image.pixels(), 2**16))) or 1e-4
        return shaped.replace(scale=level / unit)._responding(image)

    def as_additive(self, y: Array, pilot: Any) -> Additive:
        return Additive(y, 0.0, self)

    def gaussianised(self, y: Array, x: Array) -> tuple[Array, Stabiliser]:
        def score(r: Array) -> Array:
            below, above = (
                self.finite_logpdf(r + k * self.width, np.zeros(1)) for k in (-0.05, 0.05)
            )
            return np.asarray(np.clip((below - above) / 0.1, -30, 30))

        # One step of Fisher scoring, which is as informative as the observation itself.
        r, mass = self.standard_grid()
        information = float(mass @ score(r * self.width) ** 2)
        residuals = (y - x).ravel()
        steps = in_pieces(
            lambda piece: score(residuals[piece]) * (self.width / information), y.size
        )
        return x + steps.reshape(y.shape), Stabiliser.even(x, self.width / information**0.5)
