"""Which components go together, and which to take where the user gives none."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.base import clone

from mrfkit.core.component import check_types, is_same
from mrfkit.core.problem import Evidence
from mrfkit.core.statistics import repetition
from mrfkit.criteria import Convergence, LeastRisk, StoppingRule, Tuning
from mrfkit.criteria.residuals import Residuals, doubt
from mrfkit.criteria.stopping import Never
from mrfkit.likelihoods import Clusters, Gaussian, Sensor
from mrfkit.likelihoods.base import DataTerm
from mrfkit.priors import NSHP, Experts, Outlines, Pairwise, Potts, Prior, Shapes
from mrfkit.solvers import (
    ICE,
    DampedICE,
    Gibbs,
    HalfQuadratic,
    OverlappingWindows,
    RecursiveFilter,
    Reweighted,
    Solver,
)

KINDS = {
    "prior": Prior,
    "likelihood": DataTerm,
    "solver": Solver,
    "stopping": StoppingRule,
    "tuning": Tuning,
}
#: What draws labels from a posterior.
SAMPLER = Gibbs()
#: The noise model by which `score` judges every labelling alike.
JUDGE = Clusters()
# Shapes takes a pass for each class, and has nothing to add where the pixels alone are sure.
_MAX_CLASSES, _LEAST_DOUBT = 10, 2e-3
#: Beyond this correlation, Potts does better on volumes, many classes and a classifier's errors.
_WHITE = 0.06


@dataclass(frozen=True)
class Parts:
    """The components of a model."""

    prior: Prior
    likelihood: DataTerm
    solver: Solver
    stopping: StoppingRule = field(default_factory=Convergence)
    tuning: Tuning = field(default_factory=LeastRisk)
    #: The parts that were given, and differ from what the default would be.
    custom: frozenset[str] = frozenset()
    #: Whether the data may still call for another prior and solver.
    is_open: bool = False


@dataclass(frozen=True)
class Defaults:
    """The choices for one estimator.

    Attributes
    ----------
    models : str
        What its priors describe.
    recipes : callable
        Lists components that go together, best first, given the user's prior or None.
    adjustable : Prior, optional
        What a nested parameter such as `prior__beta` refers to, if not a recipe's prior.
    """

    models: str
    recipes: Callable[[Prior | None], list[Parts]]
    adjustable: Prior | None = None

    def compose(self, given: dict[str, Any], is_blurred: bool = False) -> Parts:
        """Validate copies of the given components, and choose the others to suit them."""
        copies = {name: _checked(name, part) for name, part in given.items() if part is not None}
        recipe = self._recipe(copies, is_blurred)
        parts = replace(recipe, **copies)
        if parts.prior.models != self.models:
            raise ValueError(
                f"This estimator needs a prior on {self.models}, but "
                f"{type(parts.prior).__name__} is a prior on {parts.prior.models}. A prior of "
                f"your own says which in its class, as models = {self.models!r}."
            )
        if self.models not in parts.likelihood.describes:
            raise ValueError(
                f"{type(parts.likelihood).__name__} describes {parts.likelihood.describes[0]}, not "
                f"{self.models}: Segmenter is for labels, and Restorer for grey levels."
            )
        parts.solver.require(parts.prior, is_blurred)
        stopping = parts.stopping.for_solver(parts.solver)
        custom = {
            name for name in KINDS if not is_same(getattr(parts, name), getattr(recipe, name))
        }
        if is_usual(stopping, parts.solver):
            custom.discard("stopping")
            stopping = Never() if parts.solver.tolerance is None else stopping
        is_chosen = copies.keys() & {"prior", "solver"} or custom & {"stopping", "tuning"}
        is_open = not (is_chosen or is_blurred)
        return replace(parts, stopping=stopping, custom=frozenset(custom), is_open=is_open)

    def owner(self, name: str, parameter: str, given: dict[str, Any]) -> Any:
        """Make the component that a nested parameter refers to, where none is given."""
        if name == "prior" and self.adjustable is not None:
            return clone(self.adjustable)
        known = {key: part for key, part in given.items() if isinstance(part, KINDS[key])}
        choices = [getattr(parts, name) for parts in (self._recipe(known), *self.recipes(None))]
        return clone(next((c for c in choices if parameter in c.get_params()), choices[0]))

    def _recipe(self, given: dict[str, Any], is_blurred: bool = False) -> Parts:
        recipes = self.recipes(given.get("prior"))
        if is_blurred:
            recipes.sort(key=lambda parts: not parts.solver.serves_blur)
        for recipe in recipes:
            prior, solver = given.get("prior", recipe.prior), given.get("solver", recipe.solver)
            if solver.serves(recipe.prior) and recipe.solver.serves(prior):
                return recipe
        return replace(recipes[0], likelihood=recipes[-1].likelihood)


def is_usual(stopping: Any, solver: Solver) -> bool:
    """Tell whether a rule is what the default comes to for a solver."""
    return is_same(stopping, Convergence().for_solver(solver))


def for_evidence(parts: Parts, evidence: Evidence) -> tuple[Parts, Evidence]:
    """Take `Shapes` where it will beat `Potts`: on a picture whose noise matters.

    Take `Outlines` if a blur was found. The evidence comes back with what was measured of it.
    """
    if evidence.blurred and parts.is_open:
        parts = replace(parts, prior=Outlines(), solver=DampedICE(), stopping=Never())
    if evidence.blurred:
        return parts, evidence
    is_picture = sum(n >= 16 for n in evidence.shape) >= 2 and evidence.n_active >= 1000
    is_served = is_picture and evidence.guide is None and evidence.n_classes <= _MAX_CLASSES
    if not ((parts.is_open and is_served) or isinstance(parts.prior, Shapes)):
        return parts, evidence
    # NaN means that the scores take a few values, and that a pilot leaves no noise at all.
    evidence = replace(evidence, correlation=(correlation := Residuals(evidence).correlation()))
    is_binary = len(evidence.shape) < 3 and evidence.n_classes == 2 and evidence.shares is None
    most = 1 if is_binary else _WHITE
    is_noisy = correlation < most and doubt(evidence, repetition(correlation)) > _LEAST_DOUBT
    if parts.is_open and is_noisy:
        parts = replace(parts, prior=Shapes(), solver=OverlappingWindows(), stopping=Never())
    return parts, evidence


def _checked(name: str, component: Any) -> Any:
    if not isinstance(component, KINDS[name]):
        kind = "Likelihood" if name == "likelihood" else KINDS[name].__name__
        raise TypeError(f"{name} must be an instance of {kind}, got {component!r}.")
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
        Parts(Outlines(), Clusters(), DampedICE()),
    ]


def _for_grey_levels(prior: Prior | None) -> list[Parts]:
    return [
        Parts(Experts(), Sensor(), HalfQuadratic()),
        Parts(NSHP(), Gaussian(), RecursiveFilter(scans=8)),
        Parts(Pairwise(), Gaussian(), Reweighted()),
    ]


LABELS = Defaults("labels", _for_labels, Potts())
GREY_LEVELS = Defaults("grey levels", _for_grey_levels)
