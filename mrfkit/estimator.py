"""What `Segmenter` and `Restorer` share: validate, compose, fit, apply."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mrfkit.component import Component
from mrfkit.compute import threads
from mrfkit.containers import Batch
from mrfkit.criteria import Convergence, Criterion, FixedIterations, LeastRisk, StoppingRule, Tuning
from mrfkit.criteria.base import Plan, Run, Stage, run
from mrfkit.image import Image, Sample
from mrfkit.likelihoods import Likelihood
from mrfkit.priors import Prior
from mrfkit.problems import Problem, State
from mrfkit.solvers import Solver

_KINDS: dict[str, type[Component]] = {
    "prior": Prior,
    "likelihood": Likelihood,
    "solver": Solver,
    "stopping": StoppingRule,
    "tuning": Tuning,
}


class FieldEstimator(TransformerMixin, BaseEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[misc,call-arg]
    """The template of both estimators, which fill in what labels and grey levels do differently."""

    _models: ClassVar[str]
    #: `fit` learns from about this many pixels at most.
    _budget: ClassVar[int] = 2**19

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

    @abstractmethod
    def _defaults(self) -> dict[str, list[Any]]:
        """List the priors, likelihoods and solvers to use where none is given, best first."""

    @abstractmethod
    def _learn(self, likelihood: Likelihood, batch: Batch, y: Any) -> list[Image]:
        """Set `likelihood_` and its like. Return the images, `_prepared`."""

    @abstractmethod
    def _problem(self, image: Image) -> Problem:
        """Pose the problem of one image."""

    @abstractmethod
    def _output(self, batch: Batch, states: Sequence[State]) -> Any:
        """Turn the final states into the user's container."""

    def _adjustable_priors(self) -> list[Any]:
        """List the priors that a nested parameter such as `prior__beta` may refer to."""
        return self._defaults()["prior"]

    def _examples(self, batch: Batch, clean: Any) -> list[Image]:
        """Read the `clean` argument of `fit`."""
        return Batch(clean, self.axes, self.spacing, "clean").images

    def _prepared(self, image: Image) -> Image:
        """Take out whatever belongs to one image and not to the model."""
        return image

    def _fit_prior(
        self, parts: dict[str, Any], sample: Image, examples: list[Image] | None
    ) -> tuple[dict[str, Any], Problem]:
        """Return the components with the prior fitted, and the problem to tune it on."""
        problem = self._problem(sample)
        return parts | {"prior": parts["prior"].fit(problem, examples)}, problem

    def _sample(self, images: Sequence[Image], tile: int = 181, rare: bool = False) -> Image:
        images = [image for image in images if image.valid.any()]
        # A voxel has more neighbours than a pixel, and so costs and tells more.
        budget = self._budget // (4 if images[0].valid.ndim == 3 else 1)
        return Sample.of(images, budget, tile, rare).image(images)

    def _criteria(self, image: Image, clean: Image | None) -> list[Criterion]:
        """List what `history_` records."""
        return []

    def _components(self, prior: Prior | None = None) -> dict[str, Any]:
        """Validate copies of the given components, and choose the others to suit them."""
        parts = {}
        for name, kind in _KINDS.items():
            if (given := getattr(self, name)) is None:
                continue
            if not isinstance(given, kind):
                raise TypeError(f"{name} must be an instance of {kind.__name__}, got {given!r}.")
            parts[name] = clone(given)
            parts[name].check()
        defaults = self._defaults()
        priors = [parts["prior"]] if "prior" in parts else [prior] if prior else defaults["prior"]
        solvers = [parts["solver"]] if "solver" in parts else defaults["solver"]
        if priors[0].models != self._models:
            raise ValueError(
                f"{type(self).__name__} needs a prior on {self._models}, but "
                f"{type(priors[0]).__name__} is a prior on {priors[0].models}."
            )
        suited = ((prior, solver) for prior in priors for solver in solvers if solver.serves(prior))
        prior, solver = next(suited, (priors[0], solvers[0]))
        solver.require(prior)
        tolerance = solver.tolerance
        stopping = FixedIterations(10**9) if tolerance is None else Convergence(tolerance)
        usual = {"likelihood": defaults["likelihood"][0], "stopping": stopping}
        return usual | {"tuning": LeastRisk()} | parts | {"prior": prior, "solver": solver}

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A nested one, such as `prior__beta`, creates its default component."""
        defaults = self._defaults() | {"stopping": [Convergence()], "tuning": [LeastRisk()]}
        defaults["prior"] = self._adjustable_priors()
        for key in list(params):
            name, _, inner = key.partition("__")
            if inner and name in defaults and params.get(name, getattr(self, name)) is None:
                suited = (c for c in defaults[name] if inner in c.get_params())
                params[name] = next(suited, defaults[name][0])
        super().set_params(**params)
        return self

    def _fit(self, batch: Batch, y: Any, clean: Any) -> tuple[State, list[Image]]:
        """Fit, and return the first image's result along with the other images, prepared."""
        parts = self._components()
        examples = None if clean is None else self._examples(batch, clean)
        for name, given in (("X", batch.images), ("clean", examples or batch.images)):
            if not any(image.valid.any() for image in given):
                raise ValueError(f"{name} has no data: every pixel is NaN or masked.")
        self.__dict__.pop("plan_", None)
        self.seed_ = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.n_features_in_ = batch.table_width or batch.images[0].n_channels
        self._layout = batch.images[0].valid.ndim, batch.images[0].n_channels

        images = self._learn(parts["likelihood"], batch, y)
        first, *others = images
        parts, problem = self._fit_prior(parts, self._sample(images), examples)
        stage = Stage(parts["prior"], parts["stopping"])
        self.solver_ = parts["solver"].fit(stage.prior, problem)
        is_open = bool(stage.prior.candidates(problem))
        plan = parts["tuning"].search(stage, self.solver_, problem) if is_open else Plan([stage])
        self.prior_ = plan.stages[-1].prior

        outcome = self._solve(first, plan, self._criteria(first, examples[0] if examples else None))
        self.history_ = {name: np.array(values) for name, values in outcome.history.items()}
        self.n_iter_, self.stop_reason_ = outcome.n_iter, plan.reason or outcome.reason
        self.plan_ = plan
        return outcome.state, others

    def _solve(self, image: Image, plan: Plan, criteria: Sequence[Criterion] = ()) -> Run:
        problem = self._problem(image)
        return run(plan.stages, self.solver_, problem, criteria, verbose=bool(self.verbose))

    def _read(self, X: Any, extras: dict[str, Any]) -> Batch:
        """Read X, along with the arrays that go with it."""
        if extras:
            raise TypeError(f"{type(self).__name__} got unexpected arguments {sorted(extras)}.")
        return Batch(X, self.axes, self.spacing)

    def _accept(self, X: Any, extras: dict[str, Any] | None = None) -> Batch:
        """Read X for a fitted estimator."""
        check_is_fitted(self, "plan_")
        batch = self._read(X, extras or {})
        ndim, channels = batch.images[0].valid.ndim, batch.images[0].n_channels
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

    def fit(self, X: Any, y: Any = None, *, clean: Any = None, **extras: Any) -> Self:
        """Estimate whatever was left unset.

        Parameters
        ----------
        X : array-like, DataArray, or a list of them
            Noisy images. NaN and masked pixels are no data.
        y : array-like, optional
            Labels for a supervised likelihood, with −1 for unlabelled. Otherwise ignored.
        clean : array-like, optional
            The truth. A prior that can learn from examples does so, and a `Segmenter` records its
            misclassification rate in `history_`.
        **extras : array-like
            For a `Segmenter`, `pinned` and `guide`.
        """
        with threads(self.n_jobs):
            self._fit(self._read(X, extras), y, clean)
        return self

    def transform(self, X: Any, **extras: Any) -> Any:
        """Apply the fitted model to images of any size. The result has X's container."""
        batch = self._accept(X, extras)
        with threads(self.n_jobs):
            states = [self._solve(self._prepared(i), self.plan_).state for i in batch.images]
            return self._output(batch, states)

    def fit_transform(self, X: Any, y: Any = None, *, clean: Any = None, **extras: Any) -> Any:
        """Return `fit(X).transform(X)`, without solving the first image twice."""
        batch = self._read(X, extras)
        with threads(self.n_jobs):
            first, others = self._fit(batch, y, clean)
            return self._output(batch, [first, *(self._solve(i, self.plan_).state for i in others)])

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
