"""The estimator for labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfkit.classes import fit_classes
from mrfkit.component import Array, check_count
from mrfkit.compute import threads
from mrfkit.containers import Batch
from mrfkit.criteria import Criterion, Misclassification, Quality, StoppingRule, Tuning
from mrfkit.criteria.base import Plan, Run, run
from mrfkit.criteria.risk import predict_hidden, surprise
from mrfkit.estimator import FieldEstimator
from mrfkit.image import Image, Sample, nearest_valid
from mrfkit.likelihoods import Clusters, Likelihood
from mrfkit.priors import Potts, Prior
from mrfkit.problems import Evidence, State
from mrfkit.solvers import ICE, Solver


class Segmenter(FieldEstimator):
    """Label each pixel of a noisy image.

    A component left as None gets the best default for the others. A component's parameter left
    unset is estimated by `fit`; one that is given is never changed.

    Parameters
    ----------
    prior : Prior, optional
        `Potts` by default.
    likelihood : Likelihood, optional
        `Clusters` by default.
    solver : Solver, optional
        `ICE` by default.
    stopping : StoppingRule, optional
        `Convergence` by default.
    tuning : Tuning, optional
        How an unset β is chosen; `LeastRisk` by default. A given β switches it off.
    n_classes : int, optional
        2 by default, or the number of `levels`.
    levels : array-like of shape (n_classes,) or (n_classes, n_channels), optional
        The true value of each class, in the order of the labels. Estimated if unset, and then
        sorted from dark to bright.
    axes, spacing, n_jobs, random_state, verbose
        As for `Restorer`.
    fill_missing : bool, default=False
        Infer the labels of NaN and masked pixels, instead of giving them −1.

    Attributes
    ----------
    prior_, likelihood_, solver_
        Fitted copies of the components.
    levels_ : ndarray of shape (n_classes,) or (n_classes, n_channels)
    schedule_ : list of (beta, sweeps)
        The stages that `transform` replays.
    n_iter_ : int
    stop_reason_ : str
    history_ : dict of ndarray
        The run on the first image, from its start (entry 0): "change", "d_bw", "boundary_ratio",
        "q", and "misclassification_rate" if `fit` was given `clean`.

    Examples
    --------
    >>> noisy = 300 + 100 * np.tri(64) + np.random.default_rng(0).normal(0, 80, (64, 64))
    >>> bool((Segmenter().fit_transform(noisy) == np.tri(64)).mean() > 0.98)
    True
    """

    _models = "labels"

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

    def _defaults(self) -> dict[str, list[Any]]:
        return {"prior": [Potts()], "likelihood": [Clusters()], "solver": [ICE()]}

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

    def _fit_likelihood(self, likelihood: Likelihood, image: Image) -> None:
        check_count("n_classes", 2 if self.n_classes is None else self.n_classes, 2)
        levels = self._given_levels(image.n_channels)
        count = (self.n_classes or 2) if levels is None else len(levels)
        self.likelihood_, levels = fit_classes(image, likelihood, count, levels)
        self.levels_: Array = levels[:, 0] if image.n_channels == 1 else levels

    def _problem(self, image: Image) -> Evidence:
        return Evidence.of(image, self.likelihood_, self._levels, self.seed_)

    def _examples(self, batch: Batch, clean: Any) -> list[Image]:
        return batch.align(clean, "clean")

    def _criteria(self, image: Image, clean: Image | None) -> list[Criterion]:
        if not image.valid.any():
            return []
        if clean is None:
            return [Quality()]
        truth = np.where(clean.valid, clean.values[..., 0], -1)
        if not np.isin(truth, np.arange(-1, len(self.levels_))).all():
            raise ValueError(f"clean must hold labels from 0 to {len(self.levels_) - 1}, or -1.")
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
        return batch.pack([state.estimate.astype(np.int32) for state in states], missing=-1)

    def predict(self, X: Any) -> Any:
        """Return integer labels, with −1 for no data. The same as `transform`."""
        return self.transform(X)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's posterior probability along a new last axis; NaN for no data."""
        batch, results = self._accept(X), []
        with threads(self.n_jobs):
            for image in batch.images:
                state = self._solve(image, self.plan_).state
                probabilities = np.moveaxis(state.probabilities(len(self.levels_)), 0, -1)
                results.append(np.where(state.estimate[..., None] < 0, np.nan, probabilities))
        return batch.pack(results, "k")

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-density of hidden pixels, predicted from the rest. `y` is ignored.

        The noise model for this is fitted to X afresh, so candidates can differ in their own.
        """
        images = self._accept(X).images
        image = Sample.of(images, self._budget).image(images)
        with threads(self.n_jobs):
            where, predicted = predict_hidden(
                lambda evidence: run(self.plan_.stages, self.solver_, evidence).state,
                self._problem(image),
            )
        hidden = image.values.reshape(-1, image.n_channels)[where]
        if not len(hidden):
            raise ValueError("X has too few pixels with data to be scored.")
        judge, _ = fit_classes(image, Clusters(), len(self.levels_), self._levels)
        return -float(surprise(predicted, judge.class_logpdf(hidden, self._levels)).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags
