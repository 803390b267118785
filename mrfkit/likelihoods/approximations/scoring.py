"""Fisher scoring: observations under any noise, restated as Gaussian ones around an estimate."""

from typing import Any

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import thin
from mrfkit.core.statistics import robust_spread
from mrfkit.core.threads import in_pieces
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser
from mrfkit.likelihoods.base import IMPOSSIBLE


def scored(likelihood: Any, y: Array, estimate: Array) -> tuple[Array, Array]:
    """Return Gaussian observations, unbiased if the estimate of x is right, and their variance."""
    x, flat = estimate.astype(float).ravel(), y.ravel()
    chosen = thin(np.arange(x.size), 2**14)
    step = 1e-3 * (robust_spread(flat[chosen] - x[chosen]) or 1.0)
    x += 100 * step * (likelihood.finite_logpdf(flat[chosen], x[chosen] - step) <= IMPOSSIBLE).any()

    def slopes(where: Any) -> Array:
        below, above = (likelihood.finite_logpdf(flat[where], x[where] + k * step) for k in (-1, 1))
        return np.where(np.minimum(below, above) > IMPOSSIBLE, (above - below) / (2 * step), 0)

    below, at, above = (
        likelihood.finite_logpdf(flat[chosen], x[chosen] + k * step) for k in (-1, 0, 1)
    )
    defined = np.flatnonzero(np.minimum(below, above) > IMPOSSIBLE)
    if len(defined) < len(chosen) / 2:
        raise ValueError(f"Most pixels are impossible under {likelihood!r}.")
    slope, bend = (above - below) / (2 * step), (2 * at - above - below) / step**2
    # The information is the mean bend among pixels of about the same x.
    groups = np.array_split(
        defined[np.argsort(x[chosen][defined])], 1 + min(len(defined) // 200, 31)
    )
    information = np.array([bend[g].mean() for g in groups])
    least = 0.5 * np.array([np.median(slope[g] ** 2) for g in groups]) + 1e-8 / step**2
    curve = [x[chosen[g]].mean() for g in groups], 1 / np.maximum(information, least)
    variance = in_pieces(lambda piece: np.interp(x[piece], *curve), x.size)
    values = x + np.clip(in_pieces(slopes, x.size) * np.sqrt(variance), -8, 8) * np.sqrt(variance)
    return values.reshape(y.shape), variance.reshape(y.shape)


def gaussianised(likelihood: Any, y: Array, x: Array) -> tuple[Array, Stabiliser]:
    """Return Gaussian observations around an estimate x, and what evens out their noise."""
    values, variance = scored(likelihood, y, x)
    chosen = thin(np.arange(x.size), 2**14)
    some = np.c_[x.flat[chosen], np.sqrt(variance.flat[chosen])]
    knots = np.unique(np.quantile(some[:, 0], np.linspace(0, 1, 32)))
    deviations = np.interp(knots, *some[np.argsort(some[:, 0])].T)
    if len(knots) < 2 or np.diff(knots).min() < 1e-9 * deviations.max():
        return values, Stabiliser.even(x, float(deviations.mean()))
    copies = y.shape[-1], 1
    stabiliser = Stabiliser(np.tile(knots, copies), np.tile(deviations, copies), is_biased=False)
    # The noise passes through the transform's tangent, so that its skew cannot bias the mean.
    noise = np.moveaxis((values - x) / np.sqrt(variance), -1, 0)
    return stabiliser.backward(stabiliser.forward(x) + noise, float), stabiliser


def gaussianised_additive(density: Any, y: Array, x: Array) -> tuple[Array, Stabiliser]:
    """The same for additive noise, whose information is one number."""

    def score(r: Array) -> Array:
        below, above = (density.finite_logpdf(r + k * width, np.zeros(1)) for k in (-0.05, 0.05))
        return np.asarray(np.clip((below - above) / 0.1, -30, 30))

    width, (r, mass) = density.width, density.standard_grid()
    information = float(mass @ score(r * width) ** 2)
    residuals = (y - x).ravel()
    steps = in_pieces(lambda piece: score(residuals[piece]) * (width / information), y.size)
    return x + steps.reshape(y.shape), Stabiliser.even(x, width / information**0.5)
