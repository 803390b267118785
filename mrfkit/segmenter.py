"""The estimator for labels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfkit.classes import fit_classes, refine_levels
from mrfkit.component import Array, check_count
from mrfkit.compute import threads
from mrfkit.containers import Batch
from mrfkit.criteria import Criterion, Misclassification, Quality, StoppingRule, Tuning
from mrfkit.criteria.base import Plan, Run, run
from mrfkit.criteria.residuals import favours_shapes
from mrfkit.criteria.risk import own_risk, temperature
from mrfkit.estimator import FieldEstimator
from mrfkit.image import Image, nearest_valid
from mrfkit.labels import class_indices, label_array, labelled_pixels
from mrfkit.likelihoods import Clusters, Likelihood
from mrfkit.priors import Potts, Prior, Shapes
from mrfkit.problems import Evidence, Problem, State
from mrfkit.shading import find_shading
from mrfkit.solvers import ICE, Gibbs, OverlappingWindows, Solver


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

    _models = "labels"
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

    def _defaults(self) -> dict[str, list[Any]]:
        # Steep costs between some classes make synchronous sweeps oscillate.
        ice = ICE() if getattr(self.prior, "compatibility", None) is None else ICE("in-place")
        return {
            "prior": [Potts(order=None), Shapes()],
            "likelihood": [Clusters()],
            "solver": [ice, OverlappingWindows()],
        }

    def _adjustable_priors(self) -> list[Any]:
        return [Potts()]

    @property
    def _levels(self) -> Array:
        return self.levels_.reshape(len(self.levels_), -1)

    def _given_levels(self, n_channels: int) -> Array | None:
        if self.levels is None:
            return None
        levels = np.array(self.levels, dtype=float, ndmin=1)
        levels = levels.reshape(len(levels), -1)
        if levels.shape != (self.n_classes or len(levels), n_channels) or len(levels) < 2:
            raise ValueError(
                f"levels needs a row for each of {self.n_classes or 'two or more'} classes and a "
                f"column for each of {n_channels} channel(s), got shape {np.shape(self.levels)}."
            )
        if not np.isfinite(levels).all() or len(np.unique(levels, axis=0)) < len(levels):
            raise ValueError(f"levels must be finite and distinct, got {self.levels}.")
        return levels

    def _learn(self, likelihood: Likelihood, batch: Batch, y: Any) -> list[Image]:
        check_count("n_classes", 2 if self.n_classes is None else self.n_classes, 2)
        self._shades = self.shading and self.levels is None and likelihood.allows_shading
        self._exposure: Array | None = None
        if not likelihood.has_levels:
            sample = self._sample(batch.images)
            labelled = (
                labelled_pixels(batch, y) if likelihood.is_supervised and y is not None else None
            )
            self.likelihood_ = likelihood.learn(sample, labelled)
            self.classes_: Array = self.likelihood_.classes_
            self.levels_: Array = np.arange(len(self.classes_), dtype=float)
            if self.levels is not None or self.n_classes not in (None, len(self.classes_)):
                raise ValueError(
                    f"{type(likelihood).__name__} has {len(self.classes_)} classes of its own: "
                    "leave n_classes and levels unset."
                )
            return batch.images
        levels = self._given_levels(batch.images[0].n_channels)
        self.classes_ = np.arange(
            (self.n_classes or 2) if levels is None else len(levels), dtype=np.int32
        )
        images = [self._prepared(image, learn=True) for image in batch.images]
        self.likelihood_ = likelihood
        if levels is None or likelihood.unset():
            # Many small tiles represent an image best.
            sample = self._sample(images, tile=48, rare=True)
            self.likelihood_, levels = fit_classes(sample, likelihood, len(self.classes_), levels)
        self.levels_ = levels[:, 0] if levels.shape[1] == 1 else levels
        return images

    def _fit_prior(
        self, parts: dict[str, Any], sample: Image, examples: list[Image] | None
    ) -> tuple[dict[str, Any], Problem]:
        is_free = all(
            getattr(self, name) is None for name in ("prior", "solver", "stopping", "tuning")
        )
        if is_free and favours_shapes(self._problem(sample)):
            parts = self._components(Shapes())
        fitted, problem = super()._fit_prior(parts, sample, examples)
        # A prior that keeps thin strokes also measures their level better than EM under Potts did.
        is_open = self.levels is None and self.likelihood_.allows_shading
        for _ in range(3 if is_open and hasattr(fitted["prior"], "context") else 0):
            levels = refine_levels(
                sample, self.likelihood_, self._levels, fitted["prior"].context(problem)
            )
            if levels is None:
                break
            self.levels_ = levels.reshape(self.levels_.shape)
            fitted, problem = super()._fit_prior(parts, sample, examples)
        return fitted, problem

    def _prepared(self, image: Image, learn: bool = False) -> Image:
        shading = find_shading(image, len(self.classes_)) if self._shades else None
        if shading is None:
            return image
        if learn and self._exposure is None:
            self._exposure = shading.levels
        return shading.matched(self._levels if self._exposure is None else self._exposure).remove(
            image
        )

    def _read(self, X: Any, extras: dict[str, Any]) -> Batch:
        batch = super()._read(X, {k: v for k, v in extras.items() if k not in ("pinned", "guide")})
        if extras.get("pinned") is not None:
            for image, pinned in zip(
                batch.images, batch.align(extras["pinned"], "pinned"), strict=True
            ):
                image.extras["pinned"] = label_array(pinned, "pinned")
        if extras.get("guide") is not None:
            for image, guide in zip(
                batch.images, batch.align(extras["guide"], "guide", None), strict=True
            ):
                image.extras["guide"] = guide.values[nearest_valid(guide.valid)]
        return batch

    def _problem(self, image: Image) -> Evidence:
        evidence = Evidence.of(image, self.likelihood_, self._levels, self.seed_)
        if self.exempt is not None:
            exempt = class_indices(np.ravel(self.exempt), self.classes_, "exempt")
            evidence = evidence.exempting(exempt)
        if "pinned" in image.extras:
            evidence = evidence.pinned(
                class_indices(image.extras["pinned"], self.classes_, "pinned")
            )
        return evidence

    def _examples(self, batch: Batch, clean: Any) -> list[Image]:
        axes = batch.axes.replace("c", "")
        examples = Batch(clean, axes, self.spacing, "clean").images
        for example in examples:
            label_array(example, "clean")
        return examples

    def _criteria(self, image: Image, clean: Image | None) -> list[Criterion]:
        if not image.valid.any():
            return []
        if clean is None or clean.shape != image.shape:
            return [Quality()]
        truth = class_indices(label_array(clean, "clean"), self.classes_, "clean")
        return [Quality(), Misclassification(truth)]

    def _solve(self, image: Image, plan: Plan, criteria: Sequence[Criterion] = ()) -> Run:
        outcome = super()._solve(image, plan, criteria)
        if not self.fill_missing or image.valid.all() or not image.valid.any():
            return outcome
        # Holes start from the nearest label, since belief spreads only a pixel a sweep.
        start = State(outcome.state.estimate[nearest_valid(image.valid)])
        whole = replace(self._problem(image), active=np.ones_like(image.valid))
        return replace(outcome, state=run(plan.stages[-1:], self.solver_, whole, (), start).state)

    def _output(self, batch: Batch, states: Sequence[State]) -> Any:
        if np.array_equal(self.classes_, np.arange(len(self.classes_))):
            return batch.pack([state.estimate.astype(np.int32) for state in states], missing=-1)
        names = np.append(self.classes_.astype(np.result_type(self.classes_, np.int8)), np.int8(-1))
        return batch.pack([names[state.estimate] for state in states], missing=-1)

    def predict(self, X: Any, **extras: Any) -> Any:
        """Return integer labels, with −1 for no data. The same as `transform`."""
        return self.transform(X, **extras)

    def predict_proba(self, X: Any, **extras: Any) -> Any:
        """Return each class's posterior probability along a new last axis; NaN for no data."""
        batch, results = self._accept(X, extras), []
        with threads(self.n_jobs):
            for image in map(self._prepared, batch.images):
                state = self._solve(image, self.plan_).state
                probabilities = np.moveaxis(state.probabilities(len(self.classes_)), 0, -1)
                if self._calibrates and image.valid.any():
                    probabilities = probabilities ** (
                        1 / temperature(self._replay, self._problem(self._sample([image])))
                    )
                    probabilities /= np.maximum(probabilities.sum(axis=-1, keepdims=True), 1e-30)
                results.append(np.where(state.estimate[..., None] < 0, np.nan, probabilities))
        return batch.pack(results, "k")

    @property
    def _calibrates(self) -> bool:
        """Mean field is too sure of itself, but a solver that the user set up is left alone."""
        return self.solver is None and self.stopping is None and hasattr(self.prior_, "couplings")

    def _replay(self, evidence: Evidence) -> State:
        return run(self.plan_.stages, self.solver_, evidence).state

    def sample(self, X: Any, n_samples: int = 1, *, thinning: int = 10, **extras: Any) -> list[Any]:
        """Draw labellings from the posterior with a Gibbs sampler, `thinning` sweeps apart."""
        check_count("n_samples", n_samples)
        check_count("thinning", thinning)
        batch, chains = self._accept(X, extras), []
        if not Gibbs().serves(self.prior_):
            raise ValueError(f"{type(self.prior_).__name__} cannot be sampled; use Potts.")
        for image in map(self._prepared, batch.images):
            draws = Gibbs().draws(
                self.prior_, self._problem(image), self._solve(image, self.plan_).state
            )
            chains.append(islice(draws, 0, n_samples * thinning, thinning))
        return [self._output(batch, states) for states in zip(*chains, strict=True)]

    def energy(self, X: Any, labels: Any, **extras: Any) -> float:
        """Return what the solvers minimise: −Σ log f(y | label), plus the prior's cost.

        Pixels without data, or labelled −1, count for nothing.
        """
        batch, total = self._accept(X, extras), 0.0
        if not hasattr(self.prior_, "couplings"):
            raise ValueError(f"{type(self.prior_).__name__} has no pairwise energy; use Potts.")
        for image, given in zip(
            map(self._prepared, batch.images), batch.align(labels, "labels"), strict=True
        ):
            indices = np.where(
                image.valid,
                class_indices(label_array(given, "labels"), self.classes_, "labels"),
                -1,
            )
            logpdf = self.likelihood_.class_logpdf(
                image.values[indices >= 0].astype(float), self._levels
            )
            total -= np.take_along_axis(logpdf, indices[indices >= 0][None], axis=0).sum()
            total += self.prior_.couplings(self._problem(image)).energy(indices)
        return float(total)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-density of hidden pixels, predicted from the rest. `y` is ignored.

        The noise model for this is fitted to X afresh, so candidates can differ in their own.
        """
        images = self._accept(X).images
        if not any(image.valid.any() for image in images):
            return 0.0  # A band without data must not spoil a search.
        with threads(self.n_jobs):
            image = self._sample([self._prepared(image) for image in images])
            judge = self.likelihood_
            if judge.has_levels:
                judge, _ = fit_classes(image, Clusters(), len(self.classes_), self._levels)
            return -own_risk(image, judge, self._levels, self._problem(image), self._replay)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags
