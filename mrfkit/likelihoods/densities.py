"""The built-in kinds of additive noise."""

import math
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from scipy import special

from mrfkit.core.component import Array, check_positive
from mrfkit.core.contracts import closed_form_of
from mrfkit.core.image import Image
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser
from mrfkit.likelihoods.density import Density, closed_form
from mrfkit.likelihoods.forms import relative


class Gaussian(Density):
    """Normal noise, f(r) ∝ exp(−r² / 2).

    Parameters
    ----------
    scale : float, optional
        The standard deviation. Estimated if unset.

    Examples
    --------
    >>> print(Gaussian(scale=2).logpdf(5.0, 3.0).round(3))
    -2.112
    """

    def standard_logpdf(self, r: Array) -> Array:
        return np.asarray(-0.5 * np.square(r) - 0.5 * math.log(2 * math.pi))

    @closed_form_of("logpdf", "standard_logpdf", "class_logpdf")
    def class_scores(self, y: Array, levels: Array) -> Array:
        if levels.shape != (2, 1):
            return relative(self.class_logpdf(y, levels))
        return np.asarray((y.T - levels.mean()) * (np.diff(levels[:, 0]) / self.width**2))

    @closed_form
    def scale_for(self, deviation: float) -> float:
        return deviation

    @closed_form
    def mean_and_variance(self, y: Array, levels: Array) -> tuple[Array, float]:
        return y.mean(axis=0, dtype=float), self.width**2

    @closed_form
    def noise_variance(self, pilot: Callable[[], Array]) -> float:
        return self.width**2

    @closed_form
    def stabiliser(self, y: Array) -> Stabiliser:
        return Stabiliser.even(y, self.width)


class Laplacian(Density):
    """Double exponential noise, f(r) ∝ exp(−|r|).

    Parameters
    ----------
    scale : float, optional
        The mean absolute value. Estimated if unset.

    Examples
    --------
    >>> print(Laplacian(scale=0.5).logpdf(1.0, 0.0))
    -2.0
    """

    def standard_logpdf(self, r: Array) -> Array:
        return np.asarray(-np.abs(r) - math.log(2))

    @closed_form
    def scale_for(self, deviation: float) -> float:
        return deviation / math.sqrt(2)


class Cauchy(Density):
    """Noise with tails so heavy that it has no mean, f(r) ∝ 1 / (1 + r²).

    Parameters
    ----------
    scale : float, optional
        The median absolute value, α in Chang et al. (2001). Estimated if unset.

    Examples
    --------
    >>> round(Cauchy().scale_for(1.0), 4)
    0.2732
    """

    def standard_logpdf(self, r: Array) -> Array:
        return np.asarray(-np.log1p(np.square(r)) - math.log(math.pi))


class StudentT(Density):
    """Student's noise, f(r) ∝ (1 + r² / df)^(−(df + 1) / 2).

    Parameters
    ----------
    scale : float, optional
        Estimated if unset.
    df : float, optional
        Degrees of freedom: 1 is `Cauchy`, and many approach `Gaussian`. If unset, `Segmenter`
        estimates it and `Restorer` takes 4.

    Examples
    --------
    >>> bool(np.isclose(StudentT(scale=1, df=1).logpdf(2, 0), Cauchy(scale=1).logpdf(2, 0)))
    True
    """

    parameter_bounds: ClassVar = {"df": (0, math.inf)}

    def __init__(self, scale: float | None = None, df: float | None = None) -> None:
        self.scale = scale
        self.df = df

    @closed_form_of("logpdf")
    def fit_noise(self, image: Image) -> Self:
        # Texture passes for heavy tails, so grey levels tell little of df.
        return Density.fit_noise(self.replace(df=self.df or 4.0), image)

    def standard_logpdf(self, r: Array) -> Array:
        if self.df is None:
            raise ValueError(f"The df of {self!r} is unset: give it, or fit an estimator.")
        norm = float(special.betaln(0.5, self.df / 2)) + math.log(self.df) / 2
        return np.asarray(-(self.df + 1) / 2 * np.log1p(np.square(r) / self.df) - norm)


class _PowerLaw(Density):
    _least_power: float

    def __init__(self, scale: float | None = None, power: float = 2.0) -> None:
        self.scale = scale
        self.power = power

    def check(self) -> None:
        super().check()
        check_positive("power", self.power, optional=False)
        if self.power <= self._least_power:
            raise ValueError(f"power must exceed {self._least_power} for {self!r} to be a density.")


class GeneralizedCauchy(_PowerLaw):
    """The first family of Chang et al. (2001), f(r) ∝ 1 / (1 + abs(r)^power).

    Parameters
    ----------
    scale : float, optional
        Estimated if unset.
    power : float, default=2
        Above 1; 2 is `Cauchy`.

    Examples
    --------
    >>> print(np.exp(GeneralizedCauchy(power=3).standard_logpdf(np.array([0, 1]))).round(3))
    [0.413 0.207]
    """

    _least_power = 1.0

    def standard_logpdf(self, r: Array) -> Array:
        angle = math.pi / self.power
        return np.asarray(
            -np.log1p(np.abs(r) ** self.power) - math.log(2 * angle / math.sin(angle))
        )


class PearsonVII(_PowerLaw):
    """The second family of Chang et al. (2001), f(r) ∝ 1 / (1 + r²)^power.

    Parameters
    ----------
    scale : float, optional
        Estimated if unset.
    power : float, default=2
        Above 1/2. With scale² = n and power = (n + 1) / 2 it is Student's density.

    Examples
    --------
    >>> print(np.exp(PearsonVII(power=1).standard_logpdf(0) + np.log(np.pi)).round(6))
    1.0
    """

    _least_power = 0.5

    def standard_logpdf(self, r: Array) -> Array:
        norm = float(special.betaln(0.5, self.power - 0.5))
        return np.asarray(-self.power * np.log1p(np.square(r)) - norm)


class BernoulliLaplacian(Density):
    """A residual that is zero in flat regions and Laplacian elsewhere.

    The point mass at zero is a second Laplacian, 1000 times narrower, so that this is a density
    like any other.

    Parameters
    ----------
    scale : float, optional
        The scale of the non-zero part. Estimated if unset.
    rate : float, default=0.3
        The probability that the residual is not zero.

    Examples
    --------
    >>> round(BernoulliLaplacian(rate=0.5).scale_for(1.0), 3)
    1.0
    """

    def __init__(self, scale: float | None = None, rate: float = 0.3) -> None:
        self.scale = scale
        self.rate = rate

    def check(self) -> None:
        super().check()
        check_positive("rate", self.rate, optional=False)
        if self.rate >= 1:
            raise ValueError(f"rate must be below 1, got {self.rate}.")

    def standard_logpdf(self, r: Array) -> Array:
        spike = math.log(500 * (1 - self.rate)) - 1000 * np.abs(r)
        return np.asarray(np.logaddexp(spike, math.log(self.rate / 2) - np.abs(r)))

    @closed_form
    def scale_for(self, deviation: float) -> float:
        return deviation / math.sqrt(2 * self.rate)
