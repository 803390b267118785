"""The invariant suite passes every built-in component, and catches wrong ones."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats
from sklearn.naive_bayes import GaussianNB

from mrfkit import Restorer, Segmenter, criteria, likelihoods, priors, solvers, testing
from mrfkit.criteria import Criterion, StoppingRule
from mrfkit.likelihoods import Density, Likelihood
from mrfkit.likelihoods.base import DataTerm
from mrfkit.priors import Couplings, Prior
from mrfkit.solvers import ICE, Solver, State
from mrfkit.testing.common import TRUTH
from tests.helpers import Poisson, blobs, built_in, noisy


def gaussian(x, rng):
    return rng.normal(x, 4)


SPECIAL = {
    likelihoods.BinaryChannel: ((), lambda x, rng: np.where(rng.random(x.shape) < 0.2, 18 - x, x)),
    likelihoods.Probabilities: ((), lambda x, rng: special.expit(rng.normal(x - 9, 4) / 3)),
    likelihoods.Classifier: ((GaussianNB().fit([[2], [10], [8], [16]], [0, 0, 1, 1]),), gaussian),
    likelihoods.Sensor: ((), gaussian),
    # Its spike leaves most pixels exact, and a picture of those needs no estimate of the scale.
    likelihoods.BernoulliLaplacian: ((4.0, 0.9), None),
}


@pytest.mark.parametrize("kind", [*built_in(likelihoods, DataTerm), Poisson])
def test_likelihoods(kind):
    arguments, sample = SPECIAL.get(kind, ((), None))
    testing.check_likelihood(kind(*arguments), sample=sample)


@pytest.mark.parametrize("kind", built_in(priors, Prior))
def test_priors(kind):
    # Ising is Potts, which is checked with its beta tuned.
    testing.check_prior(kind(0.6) if kind is priors.Ising else kind())


@pytest.mark.parametrize("kind", built_in(solvers, Solver))
def test_solvers(kind):
    testing.check_solver(kind(60) if kind in (solvers.Gibbs, solvers.Annealing) else kind())


@pytest.mark.parametrize("kind", built_in(criteria, Criterion))
def test_criteria(kind):
    testing.check_criterion(kind(TRUTH) if kind is criteria.Misclassification else kind())


@pytest.mark.parametrize("kind", built_in(criteria, StoppingRule))
def test_stopping_rules(kind):
    testing.check_stopping_rule(kind())
    if kind is not criteria.Slowdown:
        testing.check_stopping_rule(kind(), "grey levels")


@pytest.mark.parametrize(
    ("prior", "solver"), list(product(built_in(priors, Prior), built_in(solvers, Solver)))
)
def test_a_pair_that_cannot_work_names_the_solvers_that_can(prior, solver):
    # test_priors runs the pairs that can.
    able = [kind.__name__ for kind in built_in(solvers, Solver) if kind().serves(prior())]
    model = (Segmenter if prior.models == "labels" else Restorer)(prior(), solver=solver())
    if solver.__name__ in able:
        assert type(model.components().solver) is solver
    else:
        with pytest.raises(ValueError, match=f"Solvers that can: {', '.join(sorted(able))}.$"):
            model.fit(noisy(blobs(), 1))


def wrong(base, **members):
    return type("Wrong", (base,), members)()


def with_scale(self, scale=None):
    self.scale = scale


def renamed(self, scale=None):
    self.sigma = scale


def writes_to_y(self, y, x):
    y -= 1
    return -np.abs(y - x)


def altered(change):
    """Make an `iterate` that spoils each state of ICE."""

    def iterate(self, prior, problem, start=None):
        return (change(state, problem) for state in ICE().iterate(prior, problem, start))

    return {"iterate": iterate, "needs": ("couplings",)}


def with_holes_as_class_0(self, prior, problem, start=None):
    pinned = problem.pinned(np.where(problem.active, -1, 0))
    for state in ICE().iterate(prior, pinned, start):
        yield State(np.where(problem.active, state.estimate, -1), state.change)


def erasing(state, problem):
    problem.scores[0, 0, 0] += 1
    return state


def flickering(state, problem, rng=np.random.default_rng(0)):  # noqa: B008
    labels = state.estimate.copy()
    if np.isinf(state.change) or not problem.active[-1].all():
        return state
    labels[-1] = rng.integers(2, size=labels.shape[1])
    return State(labels, state.change)


def rows(weight):
    return lambda self, evidence: Couplings.of({(0, 1): weight, (1, 0): weight})


def denoiser(function):
    return wrong(Prior, models="grey levels", denoise=lambda self, values, _: function(values))


def of_no_holes(self, record):
    return np.bincount(record.state.estimate.ravel()).max()


def of_one_shape(self, record):
    return np.mean(record.state.estimate - TRUTH)


WRONG = {
    testing.check_likelihood: [
        (wrong(Density, standard_logpdf=lambda self, r: np.abs(r)), "sign"),
        (wrong(Density, standard_logpdf=lambda self, r: -np.abs(r - r.mean())), "broadcasts"),
        (wrong(Likelihood, logpdf=writes_to_y), "write to y"),
        (wrong(Likelihood, logpdf=lambda self, y, x: -((y - x) ** 2) / x), "depends on x"),
        (
            wrong(Likelihood, __init__=with_scale, logpdf=lambda s, y, x: -abs(y - x) / s.scale),
            "depends on .'scale'",
        ),
        (wrong(Likelihood, __init__=renamed, logpdf=stats.norm.logpdf), "parameter scale"),
        (wrong(likelihoods.Gaussian, class_scores=lambda self, y, levels: y.T), "agree"),
        (wrong(likelihoods.Gaussian, parameter_bounds={"sacle": (0, 1)}), "sacle"),
        (likelihoods.Gaussian, "instance"),
    ],
    testing.check_prior: [
        (wrong(Prior), "what some solver needs"),
        (wrong(Prior, couplings=rows(-1)), "lower the error"),
        (wrong(Prior, couplings=rows(0)), "lower the error"),
        (wrong(priors.Potts, fit=lambda self, *_: self.replace(order=1)), "order was given"),
        (wrong(priors.Potts, couplings=rows(1)), "proportion to beta"),
        (wrong(Prior, couplings=rows(1), models="pixels"), "models"),
        (wrong(Prior, couplings=rows(1), candidates=lambda self, problem: [[self]]), "candidates"),
        (wrong(Prior, denoise=lambda self, values, deviation: values), "must set models"),
        (denoiser(lambda values: values), "lower the error"),
        (denoiser(lambda values: values[..., 0]), "shape"),
        (denoiser(lambda values: values * np.nan), "finite"),
        (denoiser(lambda values: values / 255), "units"),
    ],
    testing.check_solver: [
        (wrong(Solver, **altered(lambda s, p: State(np.maximum(s.estimate, 0)))), "inactive"),
        (wrong(Solver, **altered(lambda s, p: s.estimate)), "yield a State"),
        (
            wrong(Solver, **altered(lambda s, p: State(s.estimate, 1, 2 * s.beliefs(p.n_classes)))),
            "sum to 1",
        ),
        (wrong(Solver, **altered(lambda s, p: p.pointwise())), "the start"),
        (wrong(Solver, **altered(lambda s, p: State(np.minimum(s.estimate, 1)))), "every class"),
        (wrong(Solver, **altered(lambda s, p: State(s.estimate, 0))), "report the change"),
        (wrong(ICE, iterate=lambda self, a, b, start=None: ICE().iterate(a, b)), "the start"),
        (wrong(ICE, iterate=with_holes_as_class_0), "sway their neighbours"),
        (wrong(Solver, **altered(erasing)), "not change the problem"),
        (wrong(Solver, **altered(flickering)), "same result"),
        (wrong(Solver, **altered(lambda s, p: s), tolerance=None), "end by itself"),
    ],
    testing.check_criterion: [
        (wrong(Criterion, measure=lambda self, record: 0.0), "name"),
        (wrong(Criterion, name="a", measure=lambda self, r: r.state.estimate.mean()), "ignore"),
        (wrong(Criterion, name="a", measure=lambda self, r: r.state.estimate), "finite number"),
        (wrong(Criterion, name="a", measure=of_no_holes), "must measure"),
        (wrong(Criterion, name="a", measure=of_one_shape), "must measure"),
        (
            wrong(Criterion, name="a", measure=lambda self, r: r.state.estimate.fill(0)),
            "not change",
        ),
    ],
    testing.check_stopping_rule: [
        (wrong(StoppingRule, reason=lambda self, history, problem: None), "must stop"),
        (wrong(StoppingRule, reason=lambda self, history, problem: True), "as text"),
        (wrong(StoppingRule, reason=lambda self, history, problem: history["q"]), "criteria"),
        (wrong(StoppingRule, reason=lambda self, h, p: str(h["change"][-2])), "entries"),
        (
            wrong(StoppingRule, reason=lambda s, h, p, n=iter(range(999)): "x" * (next(n) > 3)),  # noqa: B008
            "no state",
        ),
    ],
}


@pytest.mark.parametrize(
    ("check", "component", "complaint"),
    [(check, *case) for check, cases in WRONG.items() for case in cases],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_components_are_caught(check, component, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check(component)
