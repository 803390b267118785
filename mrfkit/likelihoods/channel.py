"""Noise that swaps labels instead of adding to them."""

from typing import ClassVar, Self

import numpy as np
from scipy import optimize

from mrfkit.core.component import Array, check_positive
from mrfkit.core.contracts import closed_form_of
from mrfkit.likelihoods.base import Likelihood
from mrfkit.likelihoods.forms import relative


class BinaryChannel(Likelihood):
    """Each pixel shows its true level, or with some probability another (Zhang 1993, 4.4).

    Parameters
    ----------
    flip_rate : float, optional
        The probability of a wrong level, below 1/2. Estimated if unset.

    Examples
    --------
    >>> np.exp(BinaryChannel(flip_rate=0.1).logpdf(np.array([0, 1]), 1))
    array([0.1, 0.9])
    """

    describes = ("labels",)

    parameter_bounds: ClassVar = {"flip_rate": (0, 0.5)}

    def __init__(self, flip_rate: float | None = None) -> None:
        self.flip_rate = flip_rate

    def check(self) -> None:
        # An estimate lies inside the bounds, but a rate of zero may be given.
        check_positive("flip_rate", self.flip_rate, zero=True)
        if self.flip_rate is not None and self.flip_rate >= 0.5:
            raise ValueError(f"flip_rate must be below 0.5, got {self.flip_rate}.")

    @property
    def _rate(self) -> float:
        if self.flip_rate is None:
            raise ValueError("flip_rate is unset: give it, or fit an estimator.")
        return self.flip_rate

    def logpdf(self, y: Array, x: Array) -> Array:
        return np.asarray(np.log(self._rate + (y == x) * (1 - 2 * self._rate)))

    @closed_form_of("logpdf")
    def class_logpdf(self, y: Array, levels: Array) -> Array:
        distance = np.abs(y - levels[:, None]).max(axis=-1)
        shown = distance <= 1e-3 * np.ptp(levels)
        if not shown.any(axis=0).all():
            raise ValueError(
                f"BinaryChannel needs every pixel to be one of the levels {levels.tolist()}, but "
                f"found {y[~shown.any(axis=0)][0].tolist()}. Use Gaussian for additive noise."
            )
        wrong = max(self._rate / (len(levels) - 1), 1e-300)
        return np.asarray(np.where(shown, np.log1p(-self._rate), np.log(wrong)))

    def class_scores(self, y: Array, levels: Array) -> Array:
        return relative(self.class_logpdf(y, levels))

    def fit_classes(
        self, y: Array, context: Array, levels: Array, move_levels: bool
    ) -> tuple[Self, Array]:
        if move_levels:
            values = np.unique(y, axis=0).astype(float)
            if len(values) != len(levels):
                raise ValueError(
                    f"BinaryChannel needs an image of {len(levels)} values, found {len(values)}."
                )
            levels = values[np.argsort(values.sum(axis=1))]
        if self.flip_rate is not None:
            return self, levels

        def cost(rate: float) -> float:
            scores = self.replace(flip_rate=rate).class_logpdf(y, levels)
            return -float(np.logaddexp.reduce(context + scores).mean())

        best = optimize.minimize_scalar(cost, bounds=(1e-6, 0.49), options={"xatol": 1e-4})
        return self.replace(flip_rate=float(best.x)), levels

    @closed_form_of("logpdf")
    def mean_and_variance(self, y: Array, levels: Array) -> tuple[Array, float]:
        # Flips move the mean towards the middle of the levels. The paper puts the rate for σ².
        drift = self._rate * len(levels) / (len(levels) - 1)
        mean = (y.mean(axis=0, dtype=float) - drift * levels.mean(axis=0)) / (1 - drift)
        return mean, self._rate * float((np.diff(levels, axis=0) ** 2).sum(axis=1).mean())
