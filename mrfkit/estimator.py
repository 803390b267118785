"""What `Segmenter` and `Restorer` share: validate, compose, fit, apply."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mrfkit.component import Array, check_types
from mrfkit.compute import threads
from mrfkit.containers import Batch, Output, Scene, pieces, ready, survey
from mrfkit.containers.scene import WHOLE
from mrfkit.containers.survey import scattered
from mrfkit.criteria import Criterion, StoppingRule, Tuning
from mrfkit.criteria.base import Plan, Run, Stage, run
from mrfkit.criteria.stopping import settled
from mrfkit.defaults import KINDS, Defaults, Parts
from mrfkit.image import Image
from mrfkit.likelihoods import Likelihood
from mrfkit.priors import Prior
from mrfkit.problems import Problem, State
from mrfkit.sampling import Sample
from mrfkit.solvers import Solver

#: What takes out of any window of a scene whatever belongs to that scene and not to the model.
Correction = Callable[[Image], Image]
#: What must be the same all over a scene is judged on all of it, up to this many pixels.
_GLIMPSE = 2**20
#: So many pixels stand in for an image that is too large to watch a run on.
_WATCHED = 2**16


def unchanged(image: Image) -> Image:
    return image


class FieldEstimator(TransformerMixin, BaseEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[misc,call-arg]
    """The template of both estimators, which fill in what labels and grey levels do differently."""

    _defaults: ClassVar[Defaults]
    #: `fit` learns from about this many pixels at most.
    _budget: ClassVar[int] = 2**19
    #: The arrays that may go with X, and whether each has channels (None: any number).
    _extras: ClassVar[dict[str, bool | None]] = {}

    def __init__(
        self,
        prior: Prior | None = None,
        likelihood: Likelihood | None = None,
        solver: Solver | None = None,
        stopping: StoppingRule | None = None,
        tuning: Tuning | None = None,
        *,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        fill_missing: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.prior = prior
        self.likelihood = likelihood
        self.solver = solver
        self.stopping = stopping
        self.tuning = tuning
        self.axes = axes
        self.spacing = spacing
        self.fill_missing = fill_missing
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, *, clean: Any = None, **extras: Any) -> Self:
        """Estimate whatever was left unset, from a bounded sample.

        Parameters
        ----------
        X : array-like, Dask array, DataArray, or a list of them
            Noisy images. NaN and masked pixels are no data.
        y : array-like, optional
            Labels for a supervised likelihood, with −1 for unlabelled. Otherwise ignored.
        clean : array-like, optional
            The truth. A prior that can learn from examples does so, and a `Segmenter` records its
            misclassification rate in `history_`.
        **extras : array-like
            For a `Segmenter`, `pinned` and `guide`.
        """
        self._fit(self._read(X, extras), y, clean)
        return self

    def transform(self, X: Any, **extras: Any) -> Any:
        """Apply the fitted model to images of any size. The result has X's container."""
        return self._apply(self._accept(X, extras), type(self)._transformed, self._output)

    def fit_transform(self, X: Any, y: Any = None, *, clean: Any = None, **extras: Any) -> Any:
        """Return `fit(X).transform(X)`, without solving the first image twice."""
        batch = self._read(X, extras)
        self._fit(batch, y, clean)
        return self._apply(batch, type(self)._transformed, self._output)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A nested one, such as `prior__beta`, creates its default component."""
        for key in list(params):
            name, _, inner = key.partition("__")
            given = {kind: params.get(kind, part) for kind, part in self._given.items()}
            if inner and name in KINDS and given[name] is None:
                params[name] = self._defaults.owner(name, inner, given)
        super().set_params(**params)
        return self

    def components(self) -> Parts:
        """Validate the components, and give copies with a default for each one that is None.

        Without any but a likelihood, `fit` may still prefer another prior for its data.
        """
        parts = self._defaults.compose(self._given)
        check_types(self)
        return parts

    @property
    def schedule_(self) -> list[tuple[Any, int | None]]:
        """The β of each stage, and its sweeps where their number is fixed."""
        stages = self.plan_.stages
        return [
            (getattr(s.prior, "beta", None), getattr(s.stopping, "n_iter", None)) for s in stages
        ]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "plan_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    # What a subclass fills in.

    @abstractmethod
    def _learn(self, likelihood: Likelihood, batch: Batch, y: Any) -> Image:
        """Set `likelihood_` and its like. Return a corrected sample to fit the rest on."""

    @abstractmethod
    def _problem(self, image: Image) -> Problem:
        """Pose the problem of one image."""

    @property
    @abstractmethod
    def _output(self) -> Output:
        """What `transform` gives."""

    @abstractmethod
    def _result(self, image: Image, state: State) -> Array:
        """Turn the final state into that output."""

    def _correction(self, scene: Scene) -> Any:
        """Find a scene's `Correction`, later if it is lazy."""
        return unchanged

    def _examples(self, batch: Batch, clean: Any) -> Batch:
        """Read the `clean` argument of `fit`."""
        return Batch(clean, self.axes, self.spacing, "clean")

    def _fit_prior(
        self, parts: Parts, sample: Image, examples: list[Image] | None
    ) -> tuple[Prior, Problem]:
        """Return the fitted prior, and the problem to tune it on."""
        problem = self._problem(sample)
        return parts.prior.fit(problem, examples), problem

    def _criteria(self, image: Image, clean: Image | None) -> list[Criterion]:
        """List what `history_` records."""
        return []

    # Validating.

    @property
    def _given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in KINDS}

    def _read(self, X: Any, extras: dict[str, Any]) -> Batch:
        """Read X, along with the arrays that go with it."""
        if unknown := sorted(extras.keys() - self._extras.keys()):
            raise TypeError(f"{type(self).__name__} got unexpected arguments {unknown}.")
        batch = Batch(X, self.axes, self.spacing)
        for name, array in extras.items():
            if array is not None:
                batch.attach(array, name, self._extras[name])
        return batch

    def _accept(self, X: Any, extras: dict[str, Any] | None = None) -> Batch:
        """Read X for a fitted estimator."""
        check_is_fitted(self, "plan_")
        batch = self._read(X, extras or {})
        ndim, channels = batch.layout
        if batch.table_width not in (None, self.n_features_in_):
            raise ValueError(
                f"X has {batch.table_width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if ndim != self._layout[0]:
            raise ValueError(f"X has {ndim} axes of space, but fit saw {self._layout[0]}.")
        if channels != self._layout[1]:
            raise ValueError(
                f"X has {channels} channels, but fit saw {self._layout[1]}. In a search, the usual "
                "splits cut the first axis: with channels first, pass cv=SameImage()."
            )
        return batch

    # Fitting.

    def _fit(self, batch: Batch, y: Any, clean: Any) -> None:
        parts = self.components()
        truths = [] if clean is None else self._examples(batch, clean).scenes
        examples = pieces(survey(truths), "clean") if truths else None
        self.__dict__.pop("plan_", None)
        self.seed_ = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.n_features_in_ = batch.table_width or batch.layout[1]
        self._layout = batch.layout
        with threads(self.n_jobs):
            sample = self._learn(parts.likelihood, batch, y)
            if all(part is None for name, part in self._given.items() if name != "likelihood"):
                prior = self._defaults.preferred(self._problem(sample))
                parts = self._defaults.compose({"prior": prior})
            prior, problem = self._fit_prior(parts, sample, examples)
            stage, self.solver_ = Stage(prior, parts.stopping), parts.solver.fit(prior, problem)
            is_open = bool(prior.candidates(problem))
            plan = parts.tuning.search(stage, self.solver_, problem) if is_open else Plan([stage])
            self.prior_ = plan.stages[-1].prior
            self._record(batch.scenes[0], truths[0] if truths else None, sample, plan)
        self.plan_: Plan = plan

    def _record(self, scene: Scene, truth: Scene | None, sample: Image, plan: Plan) -> None:
        """Watch a run on the first image, or on a part of the sample if that would be long."""
        is_known = truth is not None and truth.shape == scene.shape
        if not is_known and (scene.is_lazy or scene.size > WHOLE):
            part = Sample.of([sample], _WATCHED, 181).image([sample])
            outcome = self._solve(part, plan, self._criteria(part, None))
        else:
            correct = self._correction(scene)
            correct, own = ready([correct, self._plan(scene, correct, plan)])
            image, plan = correct(scene.read()), own
            criteria = self._criteria(image, truth.read() if truth and is_known else None)
            outcome = self._solve(image, plan, criteria)
            if not scene.is_lazy:
                scene.notes["solved"] = image, outcome.state
        self.history_ = {name: np.array(values) for name, values in outcome.history.items()}
        self.n_iter_, self.stop_reason_ = outcome.n_iter, plan.reason or outcome.reason

    def _sample(self, images: Sequence[Image], tile: int = 181, **wishes: bool) -> Image:
        # A voxel has more neighbours than a pixel, and so costs and tells more.
        budget = self._budget // (4 if images[0].valid.ndim == 3 else 1)
        return Sample.of(images, budget, tile, **wishes).image(images)

    # Applying.

    def _solve(self, image: Image, plan: Plan, criteria: Sequence[Criterion] = ()) -> Run:
        problem = self._problem(image)
        return run(plan.stages, self.solver_, problem, criteria, verbose=bool(self.verbose))

    def _glimpse(self, scene: Scene, correct: Any) -> Any:
        """Give the corrected scene, or a mosaic of windows of a large one, later if it is lazy."""

        def join(correct: Correction, *windows: Image) -> Image:
            images = [correct(image) for image in windows if image.valid.any()] or windows[:1]
            return Sample.whole(images).image(images)

        return scene.later(join, correct, *map(scene.window, next(scattered(scene, _GLIMPSE, 64))))

    def _plan(self, scene: Scene, correct: Any, plan: Plan) -> Any:
        """Fix the number of iterations for a scene that may be solved in tiles, so that they agree.

        In memory, a rule that the user gave is still judged on the whole image.
        """
        is_cut = scene.is_lazy or (scene.size > _GLIMPSE and self.stopping is None)
        if not (is_cut and self.solver_.tolerance):
            return plan

        def settle(image: Image) -> Plan:
            return settled(plan, self.solver_, self._problem(image)) if image.valid.any() else plan

        return scene.later(settle, self._glimpse(scene, correct))

    def _apply(self, batch: Batch, method: Callable[[Any, Scene], Any], output: Output) -> Any:
        """Give `method(self, scene)` for each scene, in X's container."""
        # A lazy result must not change if the estimator does.
        with threads(self.n_jobs):
            return batch.apply(partial(method, copy.copy(self)), output)

    def _transformed(self, scene: Scene) -> Any:
        if "solved" in scene.notes:
            return self._result(*scene.notes.pop("solved"))
        return self._solved(scene, self._correction(scene), self._result, self._output)

    def _solved(
        self, scene: Scene, correct: Any, finish: Callable[..., Array], output: Output, *more: Any
    ) -> Any:
        """Give `finish(image, state, *more)` for a whole scene, or lazily for each of its tiles."""

        def solve(image: Image, correct: Correction, plan: Plan, *more: Any) -> Array:
            image = correct(image)
            return finish(image, self._solve(image, plan).state, *more)

        settings = correct, self._plan(scene, correct, self.plan_), *more
        halo = self.solver_.halo(self.prior_, len(scene.shape))
        return scene.map(solve, settings, halo, output.layout(scene), self.fill_missing)
