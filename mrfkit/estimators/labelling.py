"""A fitted `Segmenter` as plain functions of images."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrfkit.containers import View
from mrfkit.containers.labels import class_indices, label_array
from mrfkit.core.component import Array
from mrfkit.core.filters import nearest_valid
from mrfkit.core.image import Image
from mrfkit.core.problem import Evidence
from mrfkit.core.sampling import sample_of
from mrfkit.core.state import State
from mrfkit.criteria.risk import temperature
from mrfkit.estimators.application import Application, Settings
from mrfkit.likelihoods.base import DataTerm
from mrfkit.likelihoods.blur.blurred import Camera
from mrfkit.likelihoods.blur.classes import BlurredClasses
from mrfkit.likelihoods.evidence import evidence_of
from mrfkit.solvers.loop import run


@dataclass(frozen=True)
class Classes:
    """What was learned of the classes, which poses the problem of any image."""

    labels: Array
    levels: Array
    likelihood: DataTerm
    exempt: Any
    seed: int
    camera: Camera | None = None

    def indices(self, labels: Image | Array, name: str) -> Array:
        """Find the class of each label in an argument of this name, keeping −1."""
        return class_indices(label_array(labels, name), self.labels, name)

    def evidence(self, image: Image) -> Evidence:
        evidence = evidence_of(image, self.likelihood, self.levels, self.seed)
        if self.camera:
            blurred = BlurredClasses(image, self.camera, self.levels)
            evidence = replace(evidence, scores=np.zeros_like(evidence.scores), blurred=blurred)
        if self.exempt is not None:
            evidence = evidence.exempting(
                class_indices(np.ravel(self.exempt), self.labels, "exempt")
            )
        if "pinned" in image.extras:
            evidence = evidence.pinned(self.indices(image.extras["pinned"], "pinned"))
        return evidence


class Labelling(Application):
    """Gives each pixel's label."""

    def replay(self, evidence: Evidence) -> State:
        """Solve a trial problem in silence."""
        return run(self.plan.stages, self.solver, evidence).state

    def filled(self, image: Image, problem: Evidence, state: State, settings: Settings) -> State:
        if not self.fills or image.valid.all() or not image.valid.any():
            return state
        if problem.blurred:
            return run(settings.plan.stages, self.solver, problem.filling()).state
        # Holes start from the nearest label, since belief spreads only a pixel a sweep.
        start = State(state.estimate[nearest_valid(image.valid)])
        return run(settings.plan.stages[-1:], self.solver, problem.filling(), (), start).state

    def result(self, image: Image, state: State) -> Array:
        """Give each class's own label in place of its index."""
        names = np.append(np.asarray(self.output.classes), np.int8(-1))
        is_plain = np.array_equal(names[:-1], np.arange(len(names) - 1))
        labels = state.estimate.astype(names.dtype) if is_plain else names[state.estimate]
        return labels[..., None]


@dataclass(frozen=True, kw_only=True)
class Posterior(Labelling):
    """Gives each class's probability, calibrated on a `budget` of pixels unless that is None."""

    budget: int | None

    def needs(self, view: View) -> tuple[bool, bool]:
        needs_overview, needs_windows = super().needs(view)
        return needs_overview, needs_windows or self._is_sampled(view)

    def _is_sampled(self, view: View) -> bool:
        return self.budget is not None and (view.is_tiled or view.size > self.budget)

    def _judged(self, settings: Settings, view: View, sample: Image) -> Settings:
        settings = super()._judged(settings, view, sample)
        if self.budget is None or not self._is_sampled(view):
            return settings
        evidence = self.pose(sample_of([sample], self.budget))
        return replace(
            settings, temperature=temperature(self.replay, evidence, self.replay(evidence))
        )

    def solve(self, image: Image, settings: Settings) -> Array:
        image = settings.correct(image)
        problem = self.pose(image)
        state, heat = self.run(problem, settings).state, settings.temperature
        if heat is None:  # The image is its own sample.
            is_due = self.budget is not None and image.valid.any()
            heat = temperature(self.replay, problem, state) if is_due else 1.0
        state, count = self.filled(image, problem, state, settings), problem.n_classes
        del problem  # It is as large as the result.
        chances = np.moveaxis(state.probabilities(count), 0, -1)
        if heat != 1:
            chances = chances ** (1 / heat)
            chances /= np.maximum(chances.sum(axis=-1, keepdims=True), 1e-30)
        return np.where(state.estimate[..., None] < 0, np.nan, chances).astype(np.float32)
