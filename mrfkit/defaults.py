"""Which components go together, and which to take where the user gives none."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import clone

from mrfkit.component import check_types
from mrfkit.criteria import Convergence, LeastRisk, StoppingRule, Tuning
from mrfkit.criteria.residuals import favours_shapes
from mrfkit.criteria.stopping import Never
from mrfkit.likelihoods import Clusters, Gaussian, Likelihood, Sensor
from mrfkit.priors import NSHP, Experts, Pairwise, Potts, Prior, Shapes
from mrfkit.solvers import (
    ICE,
    Gibbs,
    HalfQuadratic,
    OverlappingWindows,
    RecursiveFilter,
    Reweighted,
    Solver,
)

KINDS = {
    "prior": Prior,
    "likelihood": Likelihood,
    "solver": Solver,
    "stopping": StoppingRule,
    "tuning": Tuning,
}
#: What draws labels from a posterior.
SAMPLER = Gibbs()
#: The noise model by which `score` judges every labelling alike.
JUDGE = Clusters()


@dataclass(frozen=True)
class Parts:
    """The components of a model."""

    prior: Prior
    likelihood: Likelihood
    solver: Solver
    stopping: StoppingRule = Convergence()  # noqa: RUF009
    tuning: Tuning = LeastRisk()  # noqa: RUF009


@dataclass(frozen=True)
class Defaults:
    """The choices for one estimator.

    Attributes
    ----------
    models : str
        What its priors describe.
    recipes : callable
        Lists components that go together, best first, given the user's prior or None.
    preferred : callable
        Names a better prior than the first for a problem, if there is one.
    adjustable : Prior, optional
        What a nested parameter such as `prior__beta` refers to, if not a recipe's prior.
    """

    models: str
    recipes: Callable[[Prior | None], list[Parts]]
    preferred: Callable[[Any], Prior | None] = lambda problem: None
    adjustable: Prior | None = None

    def compose(self, given: dict[str, Any]) -> Parts:
        """Validate copies of the given components, and choose the others to suit them."""
        copies = {name: _checked(name, part) for name, part in given.items() if part is not None}
        parts = replace(self._recipe(copies), **copies)
        if parts.prior.models != self.models:
            raise ValueError(
                f"This estimator needs a prior on {self.models}, but "
                f"{type(parts.prior).__name__} is a prior on {parts.prior.models}."
            )
        if self.models not in parts.likelihood.describes:
            raise ValueError(
                f"{type(parts.likelihood).__name__} describes {parts.likelihood.describes[0]}, not "
                f"{self.models}: Segmenter is for labels, and Restorer for grey levels."
            )
        parts.solver.require(parts.prior)
        tolerance = parts.solver.tolerance
        usual = Never() if tolerance is None else Convergence(tolerance)
        return replace(parts, stopping=copies.get("stopping", usual))

    def owner(self, name: str, parameter: str, given: dict[str, Any]) -> Any:
        """Make the component that a nested parameter refers to, where none is given."""
        if name == "prior" and self.adjustable is not None:
            return clone(self.adjustable)
        known = {key: part for key, part in given.items() if isinstance(part, KINDS[key])}
        choices = [getattr(parts, name) for parts in (self._recipe(known), *self.recipes(None))]
        return clone(next((c for c in choices if parameter in c.get_params()), choices[0]))

    def _recipe(self, given: dict[str, Any]) -> Parts:
        recipes = self.recipes(given.get("prior"))
        for recipe in recipes:
            prior, solver = given.get("prior", recipe.prior), given.get("solver", recipe.solver)
            if solver.serves(recipe.prior) and recipe.solver.serves(prior):
                return recipe
        return replace(recipes[0], likelihood=recipes[-1].likelihood)


def _checked(name: str, component: Any) -> Any:
    if not isinstance(component, KINDS[name]):
        raise TypeError(f"{name} must be an instance of {KINDS[name].__name__}, got {component!r}.")
    copy = clone(component)
    check_types(copy)
    copy.check()
    return copy


def _for_labels(prior: Prior | None) -> list[Parts]:
    # Steep costs between some classes make synchronous sweeps oscillate.
    ice = ICE() if getattr(prior, "compatibility", None) is None else ICE("in-place")
    return [
        Parts(Potts(order=None), Clusters(), ice),
        Parts(Shapes(), Clusters(), OverlappingWindows()),
    ]


def _for_grey_levels(prior: Prior | None) -> list[Parts]:
    return [
        Parts(Experts(), Sensor(), HalfQuadratic()),
        Parts(NSHP(), Gaussian(), RecursiveFilter(scans=8)),
        Parts(Pairwise(), Gaussian(), Reweighted()),
    ]


LABELS = Defaults(
    "labels", _for_labels, lambda evidence: Shapes() if favours_shapes(evidence) else None, Potts()
)
GREY_LEVELS = Defaults("grey levels", _for_grey_levels)
