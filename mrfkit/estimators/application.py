"""A fitted model as plain functions of images, for the containers to call."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mrfkit.containers import Output, View
from mrfkit.containers.operation import VIEWED
from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.core.sampling import Sample
from mrfkit.core.state import State
from mrfkit.criteria import Criterion
from mrfkit.criteria.stopping import settled
from mrfkit.estimators.defaults import is_usual
from mrfkit.solvers import Solver
from mrfkit.solvers.loop import Exhausted, Plan, Run, run

#: Takes out of any window of an image whatever belongs to that image, and not to the model.
Correction = Callable[[Image], Image]


def unchanged(image: Image) -> Image:
    return image


@dataclass(frozen=True)
class Settings:
    """What belongs to one image, and so must be the same in all its tiles."""

    correct: Correction
    plan: Plan
    #: What to divide log-probabilities by, if a sample was needed to find it.
    temperature: float | None = None


@dataclass(frozen=True, kw_only=True)
class Application:
    """Restores grey levels, as an `Operation`. It does not change if its estimator does."""

    #: From a corrected image to its `Evidence` or `Observation`.
    pose: Callable[[Image], Any]
    solver: Solver
    plan: Plan
    output: Output
    halo: int
    margin: int
    fills: bool
    verbose: bool
    #: From an overview and the shape of an image to its correction, unless that is known.
    find_correction: Callable[[Image, tuple[int, ...]], Correction] | None = None
    correct: Correction = unchanged
    #: The least grey level that there can be.
    least: float = -np.inf

    def knowing(self, correct: Correction) -> Self:
        """Return a copy for one image, whose correction has been found already."""
        return replace(self, find_correction=None, correct=correct)

    def needs(self, view: View) -> tuple[bool, bool]:
        return self.find_correction is not None, self._is_counted(view)

    def settle(self, view: View) -> Settings:
        """Find an image's settings."""
        settings = Settings(self.correct, self.plan)
        if self.find_correction and view.overview:
            settings = Settings(self.find_correction(view.overview, view.shape), self.plan)
        images = [settings.correct(image) for image in view.windows if image.valid.any()]
        return (
            self._judged(settings, view, Sample.whole(images).image(images)) if images else settings
        )

    def _judged(self, settings: Settings, view: View, sample: Image) -> Settings:
        """Add to the settings what a corrected sample of the image tells."""
        if not self._is_counted(view):
            return settings
        plan, last = settled(self.plan, self.solver, self.pose(sample))
        _warn_if_exhausted(last, self.solver)
        return replace(settings, plan=plan)

    def _is_counted(self, view: View) -> bool:
        """Tell whether to fix the number of iterations on a sample, so that tiles agree.

        Under the default rule a large image in memory does so too, to agree with its tiles.
        """
        rules = [stage.stopping for stage in self.plan.stages if not stage.stopping.suits_tiles()]
        is_large = view.size > VIEWED and all(is_usual(rule, self.solver) for rule in rules)
        return bool(rules) and (view.is_tiled or is_large)

    def solve(self, image: Image, settings: Settings) -> Array:
        image = settings.correct(image)
        problem = self.pose(image)
        state = self.filled(image, problem, self.run(problem, settings).state, settings)
        del problem  # It is as large as the result.
        return self.result(image, state)

    def run(self, problem: Any, settings: Settings, criteria: Sequence[Criterion] = ()) -> Run:
        outcome = run(settings.plan.stages, self.solver, problem, criteria, verbose=self.verbose)
        _warn_if_exhausted(outcome, self.solver)
        return outcome

    def filled(self, image: Image, problem: Any, state: State, settings: Settings) -> State:
        """Go on into the holes, if that is wanted and the run has not done so."""
        return state

    def result(self, image: Image, state: State) -> Array:
        """Turn the last state of a run into the output."""
        is_input = np.may_share_memory(state.estimate, image.values)
        result = state.estimate.astype(image.values.dtype, copy=is_input)
        if self.least > -np.inf:
            np.maximum(result, self.least, out=result)
        if not (self.fills and image.valid.any()):
            result[~image.valid] = np.nan
        return result


def _warn_if_exhausted(outcome: Run, solver: Solver) -> None:
    if isinstance(outcome.reason, Exhausted):
        change = float(outcome.state.change)
        size = f" The last changed the estimate by {change:.1g} on average." * (change < np.inf)
        message = (
            f"{type(solver).__name__} had not converged when it stopped: {outcome.reason}.{size} "
            "To go on, raise the limit of the stopping rule, such as Convergence's max_iter."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
