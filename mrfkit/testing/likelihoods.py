"""Checks of likelihoods, on noise that is drawn from the likelihood itself."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from mrfkit.core.component import Array
from mrfkit.core.contracts import offers
from mrfkit.likelihoods import Discriminative, Likelihood
from mrfkit.likelihoods.base import IMPOSSIBLE
from mrfkit.likelihoods.forms import ClassScores
from mrfkit.priors import Potts
from mrfkit.testing.common import ESTIMATORS, HOLE, TRUTH, check_parameters, check_result, expect

Sampler = Callable[[Array, np.random.Generator], Array]
_OR = ", or else pass levels or a sample that suit it"


def check_likelihood(
    likelihood: Likelihood, levels: Sequence[float] = (6, 12), sample: Sampler | None = None
) -> None:
    """Check a likelihood.

    Its `logpdf` must work element by element, and be a density in y whose total depends neither on
    x nor on the parameters to estimate. Any shortcuts must agree with it. On a picture with its own
    noise, each estimator that takes it must lower the error.

    Parameters
    ----------
    likelihood : Likelihood
    levels : two floats, default=(6, 12)
        True values that the noise makes hard to tell apart, but not hopeless.
    sample : callable, optional
        `sample(x, rng)` draws observations of the true values x. By default they are drawn from
        `logpdf`; where that cannot be done, give this, and `logpdf` is not checked by itself.
        Only a sampler of your own can show that a sound density is the wrong law.

    Examples
    --------
    >>> from mrfkit.likelihoods import Laplacian
    >>> check_likelihood(Laplacian())
    """
    is_direct = isinstance(likelihood, Discriminative)
    check_parameters(likelihood, Discriminative if is_direct else Likelihood)
    values, rng = np.asarray(levels, dtype=float), np.random.default_rng(0)
    if sample is None:
        expect(not is_direct, likelihood, "has no density of y to draw from: pass a sample")
        known = likelihood.replace(**likelihood.guess(np.ptp(values) / 2))
        _check_elementwise(known, values)
        grid, shares = _checked_density(likelihood, values)
        _check_shortcuts(known, rng.choice(grid, (50, 1), p=shares[0]), values[:, None])
        draws = [rng.choice(grid, TRUTH.shape, p=row) for row in shares]
        y = np.where(TRUTH, draws[1], draws[0])
    else:
        y = sample(values[TRUTH], rng)
    y = np.where(HOLE, np.nan, y)
    for models in likelihood.describes:
        model: Any = ESTIMATORS[models](likelihood=likelihood)
        if models == "grey levels":
            check_result(model, y, values[TRUTH], y, likelihood)
            continue
        model.set_params(levels=None if is_direct else values)
        pointwise = model.set_params(prior=Potts(0)).fit_transform(y)
        check_result(model.set_params(prior=Potts(0.7)), y, TRUTH, pointwise, likelihood)


def _check_elementwise(likelihood: Likelihood, levels: Array) -> None:
    y = np.rint(np.linspace(levels[0], levels[1], 5))[:, None]
    given = y.copy(), levels.copy()
    with np.errstate(all="ignore"):
        together = np.asarray(likelihood.logpdf(*given))
        apart = [[likelihood.logpdf(a.copy(), np.array([b])) for b in levels] for a in y]
    is_kept = (given[0] == y).all() and (given[1] == levels).all()
    expect(is_kept, likelihood, "must not write to y or x")
    is_same = together.shape == (5, 2) and np.allclose(together.ravel(), np.ravel(apart))
    expect(is_same, likelihood, "must have a logpdf that broadcasts y against x, and gives no NaN")


def _checked_density(likelihood: Likelihood, levels: Array) -> tuple[Array, Array]:
    """Return values of y, and their probabilities at each level."""
    step = np.ptp(levels)
    grid = levels.mean() + step * np.sinh(np.linspace(-7, 7, 400_000))

    def densities(spread: float, grid: Array) -> Array:
        known = likelihood.replace(**likelihood.guess(spread))
        return known.finite_logpdf(grid, levels[:, None])

    if (densities(step / 2, grid) <= IMPOSSIBLE).all():  # It is a law of counts.
        grid = np.unique(np.rint(grid))
    weights = np.log(np.gradient(grid))
    usual, wider = (densities(spread, grid) + weights for spread in (step / 2, 0.7 * step))
    shares = special.softmax(usual, axis=1)
    is_held = shares[:, np.abs(grid - levels.mean()) > 100 * step].sum() < 0.05
    expect(
        is_held, likelihood, f"must have a density that falls off far from x: check its sign{_OR}"
    )
    totals = special.logsumexp([usual, wider], axis=-1)
    expect(
        np.ptp(totals[0]) < 0.02,
        likelihood,
        f"must keep each term of logpdf that depends on x{_OR}",
    )
    complaint = f"must keep each term of logpdf that depends on {likelihood.unset()}"
    expect(np.ptp(totals) < 0.04, likelihood, complaint)
    return grid, shares


def _check_shortcuts(likelihood: Likelihood, y: Array, levels: Array) -> None:
    expected = likelihood.finite_logpdf(y.T, levels)
    is_same = np.allclose(likelihood.class_logpdf(y, levels), expected, 1e-4, 1e-4)
    if offers(likelihood, ClassScores):
        scores = likelihood.class_scores(y, levels)
        is_same &= np.allclose(scores, expected[1] - expected[0], 1e-4, 1e-4)
    expect(is_same, likelihood, "must have a class_logpdf and class_scores that agree with logpdf")
