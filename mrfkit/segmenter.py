"""The estimator for labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mrfkit.component import Array, check_count
from mrfkit.compute import threads
from mrfkit.containers import Batch, Output, Scene, pieces, ready, survey
from mrfkit.containers.labels import class_indices, label_array, labelled_pixels
from mrfkit.criteria import Criterion, Misclassification, Quality, StoppingRule, Tuning
from mrfkit.criteria.base import Plan, Run, run
from mrfkit.criteria.risk import own_risk, temperature
from mrfkit.defaults import JUDGE, LABELS, SAMPLER, Parts
from mrfkit.estimation.classes import checked_levels, fit_classes, refine_levels
from mrfkit.estimation.shading import Shading, find_shading
from mrfkit.estimator import FieldEstimator, unchanged
from mrfkit.filters import nearest_valid
from mrfkit.image import Image
from mrfkit.likelihoods import Likelihood
from mrfkit.priors import Prior
from mrfkit.problems import Evidence, Problem, State
from mrfkit.solvers import Solver


class Segmenter(FieldEstimator):
    """Label each pixel of a noisy image.

    A component left as None gets the best default for the others. A component's parameter left
    unset is estimated by `fit`; one that is given is never changed.

    Parameters
    ----------
    prior : Prior, optional
        By default `Shapes` under white noise, and otherwise `Potts`. It is `Potts` if a stopping
        rule or a tuning method is given.
    likelihood : Likelihood, optional
        `Clusters` by default.
    solver : Solver, optional
        By default `ICE`, or `OverlappingWindows` for `Shapes`.
    stopping : StoppingRule, optional
        `Convergence` by default.
    tuning : Tuning, optional
        How an unset β is chosen; `LeastRisk` by default. A given β switches it off.
    n_classes : int, optional
        2 by default, or the number of `levels`.
    levels : array-like of shape (n_classes,) or (n_classes, n_channels), optional
        The true value of each class, in the order of the labels. Estimated if unset, and then
        sorted from dark to bright.
    shading : bool, default=True
        Estimate each image's smooth shading, if it has any, and take it out. Given `levels` switch
        this off, as does a likelihood that is not a `Density`.
    exempt : sequence of labels, optional
        Classes that are not smoothed, such as roads: a pixel has one if its own data say so.
    axes, spacing, n_jobs, random_state, verbose
        As for `Restorer`.
    fill_missing : bool, default=False
        Infer the labels of NaN and masked pixels, instead of giving them −1.

    Attributes
    ----------
    prior_, likelihood_, solver_
        Fitted copies of the components.
    levels_ : ndarray of shape (n_classes,) or (n_classes, n_channels)
    classes_ : ndarray
        The labels: 0, 1, … or a `Classifier`'s own.
    schedule_ : list of (beta, sweeps)
        The stages that `transform` replays.
    n_iter_ : int
    stop_reason_ : str
    history_ : dict of ndarray
        The run on the first image, from its start (entry 0): "change", "d_bw", "boundary_ratio",
        "q", and "misclassification_rate" if `fit` was given `clean`.

    Notes
    -----
    `fit` and the methods that apply the model take two more arrays of the image's shape. `pinned`
    holds labels that are known, and −1 elsewhere. `guide` is an image of any number of channels,
    last, across whose edges labels change more freely.

    Examples
    --------
    >>> noisy = 300 + 100 * np.tri(64) + np.random.default_rng(0).normal(0, 80, (64, 64))
    >>> bool((Segmenter().fit_transform(noisy) == np.tri(64)).mean() > 0.98)
    True
    """

    _defaults = LABELS
    _extras: ClassVar = {"pinned": False, "guide": None}
    _budget = 2**18

    def __init__(
        self,
        prior: Prior | None = None,
        likelihood: Likelihood | None = None,
        solver: Solver | None = None,
        stopping: StoppingRule | None = None,
        tuning: Tuning | None = None,
        *,
        n_classes: int | None = None,
        levels: ArrayLike | None = None,
        shading: bool = True,
        exempt: Sequence[Any] | None = None,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        fill_missing: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            prior,
            likelihood,
            solver,
            stopping,
            tuning,
            axes=axes,
            spacing=spacing,
            fill_missing=fill_missing,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.n_classes = n_classes
        self.levels = levels
        self.shading = shading
        self.exempt = exempt

    def predict(self, X: Any, **extras: Any) -> Any:
        """Return integer labels, with −1 for no data. The same as `transform`."""
        return self.transform(X, **extras)

    def predict_proba(self, X: Any, **extras: Any) -> Any:
        """Return each class's posterior probability along a new last axis; NaN for no data."""
        batch = self._accept(X, extras)
        return self._apply(batch, Segmenter._probabilities, Output("probabilities", self.classes_))

    def sample(self, X: Any, n_samples: int = 1, *, thinning: int = 10, **extras: Any) -> list[Any]:
        """Draw labellings from the posterior with a Gibbs sampler, `thinning` sweeps apart."""
        check_count("n_samples", n_samples)
        check_count("thinning", thinning)
        batch, chains = self._accept(X, extras), []
        if not SAMPLER.serves(self.prior_):
            raise ValueError(f"{type(self.prior_).__name__} cannot be sampled; use Potts.")
        for image in map(self._corrected, batch.scenes):
            evidence, start = self._problem(image), self._solve(image, self.plan_).state
            evidence = evidence.filling() if self.fill_missing and image.valid.any() else evidence
            draws = SAMPLER.draws(self.prior_, evidence, start)
            states = islice(draws, 0, n_samples * thinning, thinning)
            chains.append(map(partial(self._result, image), states))
        return [batch.pack(results, self._output) for results in zip(*chains, strict=True)]

    def energy(self, X: Any, labels: Any, **extras: Any) -> float:
        """Return what the solvers minimise: −Σ log f(y | label), plus the prior's cost.

        Pixels without data, or labelled −1, count for nothing.
        """
        batch, total = self._accept(X, extras), 0.0
        for scene, given in zip(batch.scenes, batch.align(labels, "labels"), strict=True):
            image = self._corrected(scene)
            indices = np.where(image.valid, self._indices(given.read(), "labels"), -1)
            total += self.prior_.cost(indices, self._problem(image))
            pixels = image.values[indices >= 0].astype(float)
            logpdf = self.likelihood_.class_logpdf(pixels, self._levels)
            total -= np.take_along_axis(logpdf, indices[indices >= 0][None], axis=0).sum()
        return float(total)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-density of hidden pixels, predicted from the rest. `y` is ignored.

        The noise model for this is fitted to X afresh, so candidates can differ in their own.
        """
        if not (found := survey(self._accept(X).scenes)):
            return 0.0  # A band without data must not spoil a search.
        with threads(self.n_jobs):
            image, judge = self._sample(self._corrected_pieces(found)), self.likelihood_
            if judge.has_levels:
                judge, _ = fit_classes(image, JUDGE, len(self.classes_), self._levels)
            return -own_risk(image, judge, self._levels, self._problem(image), self._replay)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    # Fitting.

    @property
    def _levels(self) -> Array:
        return self.levels_.reshape(len(self.levels_), -1)

    def _learn(self, likelihood: Likelihood, batch: Batch, y: Any) -> Image:
        count = 2 if self.n_classes is None else self.n_classes
        check_count("n_classes", count, 2)
        found = survey(batch.scenes)
        self._shades = self.shading and self.levels is None and likelihood.allows_shading
        if not likelihood.has_levels:
            return self._learn_from_scores(likelihood, self._sample(pieces(found, "X")), batch, y)
        levels = checked_levels(self.levels, self.n_classes, batch.layout[1])
        count = count if levels is None else len(levels)
        self.classes_: Array = np.arange(count, dtype=np.int32)
        shadings = ready([self._shading(scene) for scene in found]) if self._shades else []
        for scene, shading in zip(found, shadings, strict=False):
            scene.notes["shading"] = shading
        #: The levels to which every shaded image is brought: those of the first.
        self._exposure = next((s.levels for s in shadings if s is not None), None)
        images, self.likelihood_ = self._corrected_pieces(found), likelihood
        if levels is None or likelihood.unset():
            # Many small tiles represent an image best.
            sample = self._sample(images, tile=48, rare=True)
            self.likelihood_, levels = fit_classes(sample, likelihood, count, levels)
        self.levels_: Array = levels[:, 0] if levels.shape[1] == 1 else levels
        return self._sample(images)

    def _learn_from_scores(self, scores: Likelihood, sample: Image, batch: Batch, y: Any) -> Image:
        labelled = labelled_pixels(batch, y) if scores.is_supervised and y is not None else None
        self.likelihood_ = scores.learn(sample, labelled)
        self.classes_ = self.likelihood_.classes_
        self.levels_ = np.arange(len(self.classes_), dtype=float)
        if self.levels is not None or self.n_classes not in (None, len(self.classes_)):
            raise ValueError(
                f"{type(scores).__name__} has {len(self.classes_)} classes of its own: "
                "leave n_classes and levels unset."
            )
        return sample

    def _fit_prior(
        self, parts: Parts, sample: Image, examples: list[Image] | None
    ) -> tuple[Prior, Problem]:
        for example in examples or []:
            label_array(example, "clean")
        prior, problem = super()._fit_prior(parts, sample, examples)
        # A prior that keeps thin strokes also measures their level better than EM under Potts did.
        for _ in range(3 if self.levels is None and self.likelihood_.allows_shading else 0):
            context = parts.solver.context(prior, problem)
            levels = refine_levels(sample, self.likelihood_, self._levels, context)
            if levels is None:
                break
            self.levels_ = levels.reshape(self.levels_.shape)
            prior, problem = super()._fit_prior(parts, sample, examples)
        return prior, problem

    def _examples(self, batch: Batch, clean: Any) -> Batch:
        return Batch(clean, batch.axes.replace("c", ""), self.spacing, "clean")

    def _criteria(self, image: Image, clean: Image | None) -> list[Criterion]:
        if not image.valid.any():
            return []
        return [Quality(), *([Misclassification(self._indices(clean, "clean"))] if clean else [])]

    # Shading.

    def _shading(self, scene: Scene) -> Any:
        if "shading" in scene.notes:
            return scene.notes["shading"]
        return scene.later(find_shading, scene.overview(), scene.shape, len(self.classes_))

    def _correction(self, scene: Scene) -> Any:
        def matched(shading: Shading | None) -> Any:
            if shading is None:
                return unchanged
            return shading.matched(
                self._levels if self._exposure is None else self._exposure
            ).remove

        if not self._shades:
            return unchanged
        shading = self._shading(scene)
        return matched(shading) if "shading" in scene.notes else scene.later(matched, shading)

    def _corrected(self, scene: Scene) -> Image:
        image: Image = ready([self._correction(scene)])[0](scene.read())
        return image

    def _corrected_pieces(self, found: dict[Scene, list[Image]]) -> list[Image]:
        corrections = ready([self._correction(scene) for scene in found])
        pairs = zip(found.items(), corrections, strict=True)
        return pieces(
            {scene: list(map(correct, images)) for (scene, images), correct in pairs}, "X"
        )

    # Applying.

    def _indices(self, labels: Image | Array, name: str) -> Array:
        return class_indices(label_array(labels, name), self.classes_, name)

    def _problem(self, image: Image) -> Evidence:
        evidence = Evidence.of(image, self.likelihood_, self._levels, self.seed_)
        if self.exempt is not None:
            exempt = class_indices(np.ravel(self.exempt), self.classes_, "exempt")
            evidence = evidence.exempting(exempt)
        if "pinned" in image.extras:
            evidence = evidence.pinned(self._indices(image.extras["pinned"], "pinned"))
        return evidence

    def _solve(self, image: Image, plan: Plan, criteria: Sequence[Criterion] = ()) -> Run:
        outcome = super()._solve(image, plan, criteria)
        if not self.fill_missing or image.valid.all() or not image.valid.any():
            return outcome
        # Holes start from the nearest label, since belief spreads only a pixel a sweep.
        start = State(outcome.state.estimate[nearest_valid(image.valid)])
        filled = run(plan.stages[-1:], self.solver_, self._problem(image).filling(), (), start)
        return replace(outcome, state=filled.state)

    def _replay(self, evidence: Evidence) -> State:
        return run(self.plan_.stages, self.solver_, evidence).state

    @property
    def _output(self) -> Output:
        if np.array_equal(self.classes_, np.arange(len(self.classes_))):
            return Output("labels", self.classes_.astype(np.int32))
        return Output("labels", self.classes_.astype(np.result_type(self.classes_, np.int8)))

    def _result(self, image: Image, state: State) -> Array:
        names = np.append(np.asarray(self._output.classes), np.int8(-1))
        is_plain = np.array_equal(names[:-1], np.arange(len(names) - 1))
        return (state.estimate.astype(names.dtype) if is_plain else names[state.estimate])[
            ..., None
        ]

    def _probabilities(self, scene: Scene) -> Any:
        def calibrate(glimpse: Image) -> float:
            if not glimpse.valid.any():
                return 1.0
            return temperature(self._replay, self._problem(self._sample([glimpse])))

        def finish(image: Image, state: State, temperature: float) -> Array:
            chances = np.moveaxis(state.probabilities(len(self.classes_)), 0, -1)
            if temperature != 1:
                chances = chances ** (1 / temperature)
                chances /= np.maximum(chances.sum(axis=-1, keepdims=True), 1e-30)
            return np.where(state.estimate[..., None] < 0, np.nan, chances).astype(np.float32)

        correct, output = self._correction(scene), Output("probabilities", self.classes_)
        # A solver that the user set up is left alone.
        is_default = self.solver is None and self.stopping is None
        if is_default and self.solver_.is_overconfident and self.prior_.has_energy:
            heat = scene.later(calibrate, self._glimpse(scene, correct))
            return self._solved(scene, correct, finish, output, heat)
        return self._solved(scene, correct, finish, output, 1.0)
