"""The estimator for labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mrfkit.containers import Batch, Output, Survey
from mrfkit.containers.labels import label_array, labelled_pixels
from mrfkit.containers.operation import settle_now
from mrfkit.core.component import Array, check_count, is_same
from mrfkit.core.contracts import closed_form_of
from mrfkit.core.filters import nearest_valid
from mrfkit.core.image import Image
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.core.threads import threads
from mrfkit.criteria import Criterion, Misclassification, Quality, StoppingRule, Tuning
from mrfkit.criteria.risk import own_risk
from mrfkit.estimators.base import FieldEstimator, Prepared
from mrfkit.estimators.classes.appearance import Appearance, Study
from mrfkit.estimators.classes.em import (
    checked_count,
    checked_levels,
    fit_classes,
    refine_levels,
)
from mrfkit.estimators.classes.model import Fitter
from mrfkit.estimators.defaults import JUDGE, LABELS, SAMPLER, Parts, for_evidence
from mrfkit.estimators.inputs import refuse_weights
from mrfkit.estimators.labelling import Classes, Labelling, Posterior
from mrfkit.estimators.review import warn_of_guesses, warn_of_unused
from mrfkit.likelihoods import Density, Discriminative
from mrfkit.likelihoods.base import DataTerm
from mrfkit.likelihoods.blur.blurred import Blurred
from mrfkit.priors import Prior
from mrfkit.solvers import Solver

#: Under more correlation than this, neighbours know a pixel's noise, and would bias its level.
_WHITE = 0.1


class Segmenter(FieldEstimator):
    """Label each pixel of a noisy image.

    A component left as None gets the best default for the others. A component's parameter left
    unset is estimated by `fit`; one that is given is never changed.

    Parameters
    ----------
    prior : Prior, optional
        By default `Shapes` for a noisy picture, and otherwise `Potts`. It is also `Potts` for a
        solver, a stopping rule or a tuning method that `Shapes` cannot use. Under a blur it is
        `Outlines`.
    likelihood : Likelihood, optional
        `Clusters` by default. Only then are noise that grows with the signal and objects of
        unequal brightness evened out first.
    solver : Solver, optional
        By default `ICE`, `OverlappingWindows` for `Shapes`, or `DampedICE` under a blur.
    stopping : StoppingRule, optional
        `Convergence` by default.
    tuning : Tuning, optional
        How an unset β is chosen; `LeastRisk` by default. A given β switches it off.
    n_classes : int, optional
        2 by default, or the number of `levels`. At most 256. If the images show fewer, some
        labels stay unused, with a `FitWarning`.
    levels : array-like of shape (n_classes,) or (n_classes, n_channels), optional
        The true value of each class, in the order of the labels. Estimated if unset, and then
        sorted from dark to bright.
    psf : float, tuple of float or ndarray, optional
        The blur, as for `Restorer`. Without it, the width of soft edges is fitted in a plane whose
        classes are flat, if the prior, the likelihood and the solver are left to the defaults.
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
    psf_, camera_
        As for `Restorer`. The blur may have been found.
    classes_ : ndarray
        The labels: 0, 1, … or a `Classifier`'s own.
    appearance_ : Appearance
        What is taken out of an image before the likelihood sees it.
    n_fitted_ : int
        How many levels were estimated, and are not given, pinned, a frame's or unused.
    is_calibrated_ : bool
        Whether `predict_proba` tempers the solver's own probabilities.
    schedule_ : list of (beta, sweeps)
        The stages that `transform` replays.
    n_iter_ : int
    stop_reason_ : str
    converged_ : bool
        False if the run ended at its stopping rule's `max_iter`.
    history_ : dict of ndarray
        The run on the first image, from its start (entry 0): "change", "d_bw", "boundary_ratio",
        "q", and "misclassification_rate" if `fit` was given `clean`.

    Notes
    -----
    `fit` and the methods that apply the model take two more arrays of the image's shape. `pinned`
    holds labels that are known, and −1 elsewhere; in `fit` they also inform the levels.
    `guide` is an image of any number of channels,
    last, across whose edges labels change more freely.

    Examples
    --------
    >>> noisy = 300 + 100 * np.tri(64) + np.random.default_rng(0).normal(0, 80, (64, 64))
    >>> bool((Segmenter().fit_transform(noisy) == np.tri(64)).mean() > 0.98)
    True
    """

    _defaults = LABELS
    _budget = 2**18

    def __init__(
        self,
        prior: Prior | None = None,
        likelihood: DataTerm | None = None,
        solver: Solver | None = None,
        stopping: StoppingRule | None = None,
        tuning: Tuning | None = None,
        *,
        n_classes: int | None = None,
        levels: ArrayLike | None = None,
        shading: bool = True,
        exempt: Sequence[Any] | None = None,
        psf: ArrayLike | None = None,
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
            psf=psf,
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

    def fit(
        self, X: Any, y: Any = None, *, clean: Any = None, pinned: Any = None, guide: Any = None
    ) -> Self:
        """Estimate whatever was left unset, from a bounded sample.

        Parameters
        ----------
        X : array-like, Dask array, DataArray, or a list of them
            Noisy images. NaN and masked pixels are no data.
        y : array-like, optional
            Labels for a `Classifier`, with −1 for unlabelled. Otherwise ignored.
        clean : array-like, optional
            True labels. A prior that can learn from examples does so, and `history_` records the
            misclassification rate.
        pinned, guide : array-like, optional
            Known labels, and an image of likely edges.
        """
        self._fit(self._read(X, pinned=pinned, guide=guide), y, clean)
        return self

    def transform(self, X: Any, *, pinned: Any = None, guide: Any = None) -> Any:
        """Return integer labels in X's container, with −1 for no data."""
        return self._apply(self._accept(X, pinned=pinned, guide=guide), self._application())

    @closed_form_of("fit", "transform")
    def fit_transform(  # type: ignore[override]
        self, X: Any, y: Any = None, *, clean: Any = None, pinned: Any = None, guide: Any = None
    ) -> Any:
        """Return `fit(X).transform(X)`, without solving the first image twice."""
        return self._fit_apply(self._read(X, pinned=pinned, guide=guide), y, clean)

    def predict(self, X: Any, *, pinned: Any = None, guide: Any = None) -> Any:
        """The same as `transform`."""
        extras = {"pinned": pinned, "guide": guide}
        return self.transform(X, **{name: a for name, a in extras.items() if a is not None})

    def predict_proba(self, X: Any, *, pinned: Any = None, guide: Any = None) -> Any:
        """Return each class's posterior probability along a new last axis; NaN for no data."""
        batch = self._accept(X, pinned=pinned, guide=guide)
        budget = self._sample_size if self.is_calibrated_ else None
        posterior = Posterior(budget=budget, **vars(self._application()))
        return self._apply(batch, replace(posterior, output=Output("probabilities", self.classes_)))

    def sample(
        self,
        X: Any,
        n_samples: int = 1,
        *,
        thinning: int = 10,
        pinned: Any = None,
        guide: Any = None,
    ) -> list[Any]:
        """Draw labellings from the posterior with a Gibbs sampler, `thinning` sweeps apart."""
        check_count("n_samples", n_samples)
        check_count("thinning", thinning)
        batch, chains = self._accept(X, pinned=pinned, guide=guide), []
        if not SAMPLER.serves(self.prior_):
            raise ValueError(f"{type(self.prior_).__name__} cannot be sampled; use Potts.")
        if self.camera_:
            raise ValueError("Gibbs cannot sample under a blur. Use Potts, and no psf.")
        labelling = self._application()
        for scene in batch.scenes:
            image = scene.read()
            settings = settle_now(scene, labelling, image)
            evidence = labelling.pose(settings.correct(image))
            state = labelling.run(evidence, settings).state
            start = labelling.filled(image, evidence, state, settings)
            evidence = evidence.filling() if self.fill_missing and image.valid.any() else evidence
            draws = islice(SAMPLER.draws(self.prior_, evidence, start), 0, None, thinning)
            chains.append(map(partial(labelling.result, image), islice(draws, n_samples)))
        return [batch.pack(results, labelling.output) for results in zip(*chains, strict=True)]

    def energy(self, X: Any, labels: Any, *, pinned: Any = None, guide: Any = None) -> float:
        """Return what the solvers minimise: −Σ log f(y | label), plus the prior's cost.

        Pixels without data, or labelled −1, count for nothing. Under a blur f is given the blurred
        levels, and each pixel without a label, or beyond the frame, has the nearest one.
        """
        batch, total = self._accept(X, pinned=pinned, guide=guide), 0.0
        classes = self._classes
        for scene, given in zip(batch.scenes, batch.align(labels, "labels"), strict=True):
            survey = self._corrected(Survey({scene: [scene.read()]}))
            (image,) = survey.images()
            indices = np.where(image.valid, classes.indices(given.read(), "labels"), -1)
            total += self.prior_.cost(indices, classes.evidence(image))
            pixels = image.values[indices >= 0].astype(float)
            if self.camera_:
                data = Blurred(image, self.camera_)
                light = data.seen(classes.levels[indices[nearest_valid(indices >= 0)]])
                total -= self.likelihood_.finite_logpdf(pixels, light[indices >= 0]).sum()
                continue
            logpdf = self.likelihood_.class_logpdf(pixels, classes.levels)
            total -= np.take_along_axis(logpdf, indices[indices >= 0][None], axis=0).sum()
        return float(total)

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: None = None,
        *,
        pinned: Any = None,
        guide: Any = None,
    ) -> float:
        """Return the mean log-density of hidden pixels, predicted from the rest. `y` is ignored.

        The noise model for this is fitted to X afresh, so candidates can differ in their own.
        """
        refuse_weights(sample_weight)
        survey = Survey.of(self._accept(X, pinned=pinned, guide=guide).scenes)
        if not survey.found:
            return 0.0  # A band without data must not spoil a search.
        with threads(self.n_jobs):
            image, classes = self._sample(self._corrected(survey).images()), self._classes
            replay = self._application().replay
            judge, levels = classes.likelihood, classes.levels
            if not isinstance(judge, Discriminative):
                judge, _ = fit_classes(image, JUDGE, levels, np.zeros(len(levels), bool))
            return -own_risk(image, judge, levels, classes.evidence(image), replay)

    def components(self) -> Parts:
        checked_count(self.n_classes, self.levels)
        parts = super().components()
        if self.psf is not None and isinstance(parts.likelihood, Discriminative):
            name = type(parts.likelihood).__name__
            raise ValueError(f"{name} takes no psf, since its classes have no levels to blur.")
        if self.psf is not None and self.exempt is not None:
            raise ValueError("exempt cannot go with a psf, under which no pixel stands alone.")
        return parts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    # Fitting.

    def _fit_likelihood(self, parts: Parts, survey: Survey, batch: Batch, y: Any) -> Prepared:
        count, likelihood = checked_count(self.n_classes, self.levels), parts.likelihood
        self.appearance_, self.n_fitted_, self.camera_ = Appearance(count), 0, None
        if isinstance(likelihood, Discriminative):
            sample = self._sample(survey.images())
            self._learn_classes(likelihood, sample, batch, y)
            return Prepared(survey, sample)
        levels = checked_levels(self.levels, self.n_classes, self.n_channels_)
        fitter = Fitter(likelihood, self.psf_, self._sample, partial(_is_bright, batch))
        if levels is None:
            drifts, is_free = self.shading and likelihood.is_additive, is_same(likelihood, JUDGE)
            seeks_blur = is_free and parts.is_open and self.ndim_ == 2 and self.exempt is None
            study = Study.of(survey, count, bool(drifts), is_free)
            study, model = fitter.found(study, is_free, seeks_blur)
            survey, images, corrections = study.survey, study.images, study.corrections
            self.appearance_ = study.appearance
            warn_of_unused(model.used, count)
        else:
            model, corrections = fitter.given(images := survey.images(), levels), {}
        self.classes_: Array = np.arange(count, dtype=np.int32)
        self.likelihood_, self.n_fitted_ = model.likelihood, int(model.moves.sum())
        self.camera_, self.psf_ = model.camera, model.camera.psf if model.camera else None
        self._keep_levels(model.levels)
        return Prepared(survey, self._sample(images), corrections)

    def _keep_levels(self, evened: Array) -> None:
        levels = self.appearance_.plain(evened)
        self.levels_: Array = levels[:, 0] if levels.shape[1] == 1 else levels

    def _learn_classes(self, scores: Discriminative, sample: Image, batch: Batch, y: Any) -> None:
        labelled = labelled_pixels(batch, y) if scores.is_supervised and y is not None else None
        self.likelihood_ = scores.learn(sample, labelled)
        self.classes_ = self.likelihood_.classes_
        self.levels_ = np.arange(len(self.classes_), dtype=float)
        if self.levels is not None or self.n_classes not in (None, len(self.classes_)):
            raise ValueError(
                f"{type(scores).__name__} has {len(self.classes_)} classes of its own: "
                "leave n_classes and levels unset."
            )

    def _fit_prior(
        self, parts: Parts, sample: Image, clean: list[Image] | None
    ) -> tuple[Parts, Evidence]:
        for example in clean or []:
            label_array(example, "clean")
        parts, evidence = for_evidence(parts, self._classes.evidence(sample))
        prior = parts.prior.fit(evidence, clean)
        # A prior that keeps thin strokes also measures their level better than EM under Potts did.
        # Only a density is sure to be cheap enough to fit again.
        is_free = self.n_fitted_ == len(self.classes_) and isinstance(self.likelihood_, Density)
        for _ in range(3 if is_free and (evidence.correlation or 0) < _WHITE else 0):
            context = parts.solver.context(prior, evidence)
            levels = refine_levels(sample, self.likelihood_, self._classes.levels, context)
            if levels is None:
                break
            self._keep_levels(levels)
            evidence = replace(self._classes.evidence(sample), correlation=evidence.correlation)
            prior = parts.prior.fit(evidence, clean)
        # A solver that the user set up is left alone.
        is_usual = not parts.custom & {"solver", "stopping"}
        self.is_calibrated_ = is_usual and parts.solver.is_overconfident and prior.has_energy
        return replace(parts, prior=prior), evidence

    def _examples(self, batch: Batch, clean: Any) -> Batch:
        return Batch(clean, batch.axes.replace("c", ""), self.spacing, "clean")

    def _review(self, state: State, problem: Evidence) -> None:
        warn_of_guesses(state, problem)

    def _criteria(self, image: Image, clean: Image | None) -> list[Criterion]:
        if not image.valid.any():
            return []
        errors = [Misclassification(self._classes.indices(clean, "clean"))] if clean else []
        return [Quality(), *errors]

    # Applying.

    @property
    def _classes(self) -> Classes:
        levels = self.appearance_.evened(self.levels_.reshape(len(self.levels_), -1))
        return Classes(
            self.classes_, levels, self.likelihood_, self.exempt, self.seed_, self.camera_
        )

    def _application(self) -> Labelling:
        labels, appearance, fields = self.classes_, self.appearance_, self._shared_fields()
        is_plain = np.array_equal(labels, np.arange(len(labels)))
        labels = labels.astype(np.int32 if is_plain else np.result_type(labels, np.int8))
        fields["halo"] += appearance.halo
        return Labelling(
            pose=self._classes.evidence,
            output=Output("labels", labels),
            find_correction=appearance.find_correction if appearance.drifts else None,
            correct=appearance.correction(),
            **fields,
        )

    def _corrected(self, survey: Survey) -> Survey:
        appearance = self.appearance_
        if appearance.drifts:
            return survey.mapped(survey.from_overviews(appearance.find_correction))
        return survey.mapped(dict.fromkeys(survey.found, appearance.correction()))


def _is_bright(batch: Batch, levels: Array) -> bool:
    """Tell whether levels are in the upper half of an unsigned type's range."""
    dtype = batch.scenes[0].stack.dtype
    return bool(dtype.kind == "u" and levels.mean() > np.iinfo(dtype).max / 2)
