"""Checks of priors and solvers, each with the built-in ones that it goes with."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from mrfkit.core.contracts import offers
from mrfkit.estimators.defaults import GREY_LEVELS, LABELS
from mrfkit.likelihoods import Gaussian
from mrfkit.priors import FlexibleIsing, Prior
from mrfkit.priors.protocols import Denoiser
from mrfkit.problems import Evidence, Image, State, evidence_of, observation_of
from mrfkit.solvers import Solver
from mrfkit.solvers.base import built_in
from mrfkit.testing.common import (
    ESTIMATORS,
    HOLE,
    TRUTH,
    check_parameters,
    check_result,
    expect,
    noisy,
    unchanged,
)

_SIGMA, _PATIENCE = 0.6, 5000
_THREE = TRUTH * (1 + (np.indices(TRUTH.shape)[0] > 30))


def check_prior(prior: Prior, solver: Solver | None = None) -> None:
    """Check a prior on images in a plane.

    It must leave itself as it is, and lower the error with every solver that serves it. If it has
    an energy, a clean picture must cost less than speckle, and pixels without data nothing. If it
    is a denoiser, it must return finite values of the shape that it is given, and keep their mean.

    Parameters
    ----------
    prior : Prior
    solver : Solver, optional
        By default, each built-in one that serves the prior.

    Examples
    --------
    >>> from mrfkit.priors import Ising
    >>> check_prior(Ising(0.6))
    """
    check_parameters(prior, Prior)
    expect(prior.models in ESTIMATORS, prior, f"must set models to one of {list(ESTIMATORS)}")
    solvers = [solver] if solver else [one for one in built_in() if one.serves(prior)]
    expect(solvers, prior, "must offer what some solver needs, such as couplings or denoise")
    if offers(prior, Denoiser):
        _check_denoiser(prior)
    problem = _problem(prior.models)
    if "beta" in prior.unset() and prior.has_energy:
        untuned = prior.fit(problem)
        weak, strong = (untuned.replace(beta=beta).couplings(problem).weights for beta in (1, 2))
        expect(np.allclose(2 * weak, strong), prior, "must have weights in proportion to beta")
    for one in solvers:
        fitted = _check_pair(prior, one, prior).prior_
    expect(not fitted.candidates(problem), prior, "must have no candidates once it is tuned")
    if fitted.has_energy:
        labels = TRUTH, np.random.default_rng(0).permuted(TRUTH), np.full(TRUTH.shape, -1)
        clean, speckled, empty = (fitted.cost(x, problem) for x in labels)
        expect(clean < speckled and empty == 0, prior, "must prefer a clean picture to speckle")


def check_solver(solver: Solver, prior: Prior | None = None) -> None:
    """Check a solver.

    It must yield well-formed states, write to nothing that it is given, ignore pixels without data,
    end if it says that it does, give the same result each time, and lower the error.

    Parameters
    ----------
    solver : Solver
    prior : Prior, optional
        By default, each built-in one that it serves, and of labels if it serves any such.
        A solver for grey levels that `needs` nothing has to be given one.

    Examples
    --------
    >>> from mrfkit.solvers import ICM
    >>> check_solver(ICM())
    """
    check_parameters(solver, Solver)
    usual = [p.prior for defaults in (LABELS, GREY_LEVELS) for p in defaults.recipes(None)]
    priors = [prior] if prior else [one for one in (*usual, FlexibleIsing()) if solver.serves(one)]
    expect(priors, solver, f"needs {solver.needs}, which no built-in prior has: pass a prior")
    for one in (one for one in priors if one.models == priors[0].models):
        # The states come first, since faults in them would surface less clearly in a fit.
        reference = _model(one, None if prior is None else solver).fit(noisy(TRUTH, _SIGMA))
        _check_states(solver, reference.prior_)
        if one.has_energy:
            _check_holes(solver, reference.prior_)
        _check_pair(one, solver, solver)


def _check_denoiser(prior: Any) -> None:
    expect(prior.models == "grey levels", prior, 'must set models = "grey levels"')
    problem = _problem(prior.models)
    fitted = prior.fit(problem)
    rows = fitted.candidates(problem)
    fitted = rows[0][len(rows[0]) // 2] if rows else fitted
    values = np.random.default_rng(0).normal(TRUTH + 50, _SIGMA)[..., None]
    result = fitted.denoise(values.copy(), _SIGMA)
    complaint = f"must return the shape that it is given, {values.shape} with channels last"
    expect(getattr(result, "shape", None) == values.shape, prior, complaint)
    expect(np.isfinite(result).all(), prior, "must return finite values")
    is_kept = abs(result.mean() - values.mean()) < _SIGMA / 2
    expect(is_kept, prior, "must return values in the units that it is given")


def _model(prior: Prior, solver: Solver | None) -> Any:
    model = ESTIMATORS[prior.models](prior, Gaussian(_SIGMA), solver)
    return model.set_params(levels=(0, 1)) if prior.models == "labels" else model


def _check_pair(prior: Prior, solver: Solver, suspect: Any) -> Any:
    model, is_labels = _model(prior, solver), prior.models == "labels"
    # Grey levels lie far from zero, so that a hole which is taken for zeros shows.
    for truth in (_THREE, TRUTH) if is_labels else (TRUTH + 50,):
        y = noisy(truth, _SIGMA)
        model.set_params(**{"levels": np.unique(truth)} if is_labels else {})
        check_result(model, y, truth, np.rint(y).clip(0, truth.max()) if is_labels else y, suspect)
    return model


def _problem(models: str, n_classes: int = 2) -> Any:
    truth = _THREE if n_classes > 2 else TRUTH
    image = Image.of(noisy(truth, _SIGMA)[..., None], (1.0, 1.0))
    if models == "labels":
        return evidence_of(image, Gaussian(_SIGMA), np.arange(n_classes, dtype=float)[:, None])
    return observation_of(image, Gaussian(_SIGMA))


def _states(solver: Solver, prior: Prior, problem: Any, start: State | None) -> Iterator[State]:
    limit = _PATIENCE if solver.tolerance is None else 4
    return islice(solver.fit(prior, problem).iterate(prior, problem, start), limit)


def _check_states(solver: Solver, prior: Prior) -> None:
    is_labels = prior.models == "labels"
    for n_classes in (2, 3) if is_labels else (2,):
        problem = _problem(prior.models, n_classes)
        fitted = prior.fit(problem) if n_classes > 2 else prior
        given = (problem.scores, problem.active) if is_labels else problem.image
        start = State(np.where(HOLE, -1, TRUTH) if is_labels else TRUTH[..., None] / 1.0)
        for first in (None, start):
            count, last = 0, None
            with unchanged((given, start), solver, "the problem or the start"):
                for state in _states(solver, fitted, problem, first):
                    _check_state(solver, state, n_classes if is_labels else None)
                    is_moved = last is not None and (last != state.estimate).any()
                    is_told = state.change > 0 or not (is_moved and solver.tolerance)
                    expect(is_told, solver, "must report the change that it makes")
                    if first and not count and solver.tolerance is not None:
                        is_taken = np.array_equal(state.estimate, first.estimate)
                        expect(
                            is_taken, solver, "must begin by yielding the start that it is given"
                        )
                    count, last = count + 1, state.estimate.copy()
            expect(count, solver, "must yield at least its starting state")
            expect(count < _PATIENCE, solver, "must end by itself, or else have a tolerance")


def _check_holes(solver: Solver, prior: Prior) -> None:
    """A pixel among holes has only its own word to go by."""
    alone = (np.indices((40, 40)) % 8 == 4).all(axis=0)
    for label in (0, 1):
        problem = Evidence(alone[None] * np.float32(2 * label - 1), alone, (1.0, 1.0))
        *_, last = _states(solver, prior, problem, None)
        is_right = np.mean(last.estimate[alone] == label) > 0.9
        expect(is_right, solver, "must not let inactive pixels sway their neighbours")


def _check_state(solver: Solver, state: State, n_classes: int | None) -> None:
    shape = TRUTH.shape if n_classes else (*TRUTH.shape, 1)
    is_formed = isinstance(state, State) and state.estimate.shape == shape
    expect(is_formed, solver, f"must yield a State whose estimate has the shape {shape}")
    expect(state.change >= 0, solver, "must report a change that is not negative or NaN")
    if not n_classes:
        expect(np.isfinite(state.estimate[~HOLE]).all(), solver, "must give finite grey levels")
        return
    labels, chances = state.estimate, state.probabilities(n_classes)
    expect((labels[HOLE] == -1).all(), solver, "must label inactive pixels -1")
    is_class = labels.dtype.kind == "i" and np.isin(labels[~HOLE], range(n_classes)).all()
    expect(is_class, solver, f"must give integer labels below {n_classes}")
    is_proper = chances.shape == (n_classes, *shape) and np.allclose(chances.sum(0)[~HOLE], 1, 1e-3)
    expect(is_proper and chances.min() >= 0, solver, "must give probabilities that sum to 1")
