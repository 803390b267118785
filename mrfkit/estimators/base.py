"""What `Segmenter` and `Restorer` share: validate, compose, fit, apply."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from mrfkit.containers import Batch, Scene, Survey
from mrfkit.containers.operation import settle_now
from mrfkit.containers.scene import WHOLE
from mrfkit.core.blur import Psf, checked_psf
from mrfkit.core.component import Array, check_types
from mrfkit.core.contracts import withdraw_stale_forms
from mrfkit.core.image import Image
from mrfkit.core.sampling import sample_of
from mrfkit.core.state import State
from mrfkit.core.threads import threads
from mrfkit.criteria import Criterion, StoppingRule, Tuning
from mrfkit.estimators.application import Application, Correction, Settings, unchanged
from mrfkit.estimators.defaults import KINDS, Defaults, Parts
from mrfkit.estimators.inputs import ImageTransformer
from mrfkit.likelihoods.base import DataTerm
from mrfkit.priors import Prior
from mrfkit.solvers import Solver
from mrfkit.solvers.loop import FINISHED, Exhausted, Plan, Stage

#: So many pixels stand in for an image that is too large to watch a run on.
_WATCHED = 2**16


@dataclass(frozen=True)
class Prepared:
    """The images of a `fit` as the likelihood sees them, and a sample to fit the rest on."""

    survey: Survey
    sample: Image
    #: What was taken out of each.
    corrections: Mapping[Scene, Correction] = field(default_factory=dict)


@dataclass(frozen=True)
class Findings:
    """What `fit` found out about its own images, which `fit_transform` need not find again."""

    corrections: Mapping[Scene, Correction]
    #: For the image that it solved, what turns the last state into the output.
    results: Mapping[Scene, Callable[[], Array]] = field(default_factory=dict)


class FieldEstimator(ImageTransformer):
    """The template of both estimators, which fill in what labels and grey levels do differently."""

    _defaults: ClassVar[Defaults]
    #: `fit` learns from about this many pixels of a plane at most.
    _budget: ClassVar[int] = 2**19
    #: Whether a pixel that lacks some channels is still of use.
    _takes_gaps: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        withdraw_stale_forms(cls)

    def __init__(
        self,
        prior: Prior | None = None,
        likelihood: DataTerm | None = None,
        solver: Solver | None = None,
        stopping: StoppingRule | None = None,
        tuning: Tuning | None = None,
        *,
        psf: ArrayLike | None = None,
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
        self.psf = psf
        self.axes = axes
        self.spacing = spacing
        self.fill_missing = fill_missing
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, *, clean: Any = None) -> Self:
        """Estimate whatever was left unset, from a bounded sample.

        Parameters
        ----------
        X : array-like, Dask array, DataArray, or a list of them
            Noisy images. NaN and masked pixels are no data.
        y : ignored
        clean : array-like, optional
            Examples without noise, for a prior that can learn from them.
        """
        self._fit(self._read(X), y, clean)
        return self

    def transform(self, X: Any) -> Any:
        """Apply the fitted model to images of any size. The result has X's container."""
        return self._apply(self._accept(X), self._application())

    def fit_transform(self, X: Any, y: Any = None, *, clean: Any = None, **extras: Any) -> Any:
        """Return `fit(X).transform(X)`."""
        extras = {name: array for name, array in extras.items() if array is not None}
        examples = {} if clean is None else {"clean": clean}
        return self.fit(X, y, **examples, **extras).transform(X, **extras)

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

        If no part but the likelihood is changed, `fit` may still prefer another prior for its data.
        """
        if self.psf is not None:
            checked_psf(self.psf)
        parts = self._defaults.compose(self._given, self.psf is not None)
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
        return hasattr(self, "history_")  # It is set last.

    @property
    def _given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in KINDS}

    # What a subclass fills in.

    @abstractmethod
    def _fit_likelihood(self, parts: Parts, survey: Survey, batch: Batch, y: Any) -> Prepared:
        """Set `likelihood_` and its like."""

    @abstractmethod
    def _fit_prior(
        self, parts: Parts, sample: Image, clean: list[Image] | None
    ) -> tuple[Parts, Any]:
        """Return the parts with a fitted prior, and the problem that the sample poses."""

    @abstractmethod
    def _application(self) -> Application:
        """Give the fitted model as functions of images."""

    def _examples(self, batch: Batch, clean: Any) -> Batch:
        """Read the `clean` argument of `fit`."""
        return Batch(clean, self.axes, self.spacing, "clean")

    def _criteria(self, image: Image, clean: Image | None) -> list[Criterion]:
        """List what `history_` records."""
        return []

    def _review(self, state: State, problem: Any) -> None:
        """Warn of what the result for the first image shows."""

    # Fitting.

    def _fit(self, batch: Batch, y: Any, clean: Any) -> Findings:
        parts = self.components()
        truths = [] if clean is None else self._examples(batch, clean).scenes
        examples = Survey.of(truths).images("clean") if truths else None
        psf = Psf.of(self.psf, batch.axes, batch.layout[1])
        if self.psf is not None and psf is None:  # A kernel of one pixel.
            parts = self._defaults.compose(self._given)
        self.__dict__.pop("history_", None)
        self.psf_ = psf
        self._remember(batch)
        self.seed_ = int(check_random_state(self.random_state).randint(2**31 - 1))
        with threads(self.n_jobs):
            survey = Survey.of(batch.scenes, self._takes_gaps)
            prepared = self._fit_likelihood(parts, survey, batch, y)
            parts, problem = self._fit_prior(parts, prepared.sample, examples)
            self.solver_ = parts.solver.fit(parts.prior, problem)
            self.plan_ = _tuned(parts, self.solver_, problem)
            self.prior_ = self.plan_.stages[-1].prior
            first, truth = batch.scenes[0], truths[0] if truths else None
            results = self._watch(first, truth, prepared, problem)
        if "stopping" in parts.custom and self.stop_reason_ == FINISHED:
            _warn_of("stopping", parts, f"{type(self.solver_).__name__} ends by itself first")
        return Findings(prepared.corrections, results)

    def _watch(
        self, scene: Scene, truth: Scene | None, prepared: Prepared, problem: Any
    ) -> dict[Scene, Callable[[], Array]]:
        """Record a run on the first image, or on a part of the sample if that would be long."""
        application, sample = self._application(), prepared.sample
        survey, corrections = prepared.survey, prepared.corrections
        truth = truth if truth and truth.shape == scene.shape else None
        is_whole = truth is not None or not (scene.is_lazy or scene.size > WHOLE)
        if is_whole:
            own = application.knowing(corrections[scene]) if scene in corrections else application
            settings = settle_now(scene, own)
            image = survey.whole(scene) or settings.correct(scene.read())
        else:
            image, settings = sample_of([sample], _WATCHED), Settings(unchanged, self.plan_)
        problem = problem if image is sample else application.pose(image)
        criteria = self._criteria(image, truth.read() if truth else None)
        outcome = application.run(problem, settings, criteria)
        self._review(outcome.state, problem)
        self.history_ = {name: np.array(values) for name, values in outcome.history.items()}
        reason = settings.plan.reason or outcome.reason
        self.n_iter_, self.stop_reason_ = outcome.n_iter, str(reason)
        self.converged_ = not isinstance(reason, Exhausted)
        if scene.is_lazy or not is_whole:
            return {}
        state = application.filled(image, problem, outcome.state, settings)
        return {scene: partial(application.result, image, state)}

    def _sample(self, images: Sequence[Image], side: int = 181, **wishes: bool) -> Image:
        return sample_of(images, self._sample_size, side, gap=2 * self._reach, **wishes)

    @property
    def _reach(self) -> int:
        """How far a blur carries light."""
        return self.psf_.reach if self.psf_ else 0

    @property
    def _sample_size(self) -> int:
        # A voxel has more neighbours than a pixel, and so costs and tells more.
        return self._budget // (4 if self.ndim_ == 3 else 1)

    # Applying.

    def _fit_apply(self, batch: Batch, y: Any, clean: Any) -> Any:
        findings, application = self._fit(batch, y, clean), self._application()
        special = {scene: application.knowing(each) for scene, each in findings.corrections.items()}
        with threads(self.n_jobs):
            done = {scene: result() for scene, result in findings.results.items()}
            del findings  # It holds the solver's arrays.
            return batch.apply(application, special, done)

    def _apply(self, batch: Batch, application: Application) -> Any:
        with threads(self.n_jobs):
            return batch.apply(application)

    def _shared_fields(self) -> dict[str, Any]:
        """Give the fields of an `Application` that labels and grey levels have in common."""
        return {
            "solver": self.solver_,
            "plan": self.plan_,
            "halo": self.solver_.halo(self.prior_, self.ndim_) + self._reach,
            "margin": self._reach,
            "fills": self.fill_missing,
            "verbose": bool(self.verbose),
        }


def _tuned(parts: Parts, solver: Solver, problem: Any) -> Plan:
    """Choose β, if the prior has left it open."""
    stage = Stage(parts.prior, parts.stopping)
    if not parts.prior.candidates(problem):
        _warn_of("tuning", parts, f"{type(parts.prior).__name__} has no unset beta to choose")
        return Plan([stage])
    if not parts.tuning.uses_stopping:
        _warn_of("stopping", parts, f"{type(parts.tuning).__name__} has a rule of its own")
    return parts.tuning.search(stage, solver, problem)


def _warn_of(name: str, parts: Parts, cause: str) -> None:
    """Tell the user that a part has no effect, unless it is just the default."""
    if name in parts.custom:
        part = type(getattr(parts, name)).__name__
        warnings.warn(f"{name}={part}(...) has no effect, since {cause}.", stacklevel=2)
