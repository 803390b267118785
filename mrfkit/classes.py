"""Estimating the classes' levels and the noise, by EM under a Potts prior."""

from dataclasses import replace
from itertools import islice

import numpy as np

from mrfkit.component import Array
from mrfkit.image import Image, thin
from mrfkit.likelihoods import Clusters, Likelihood
from mrfkit.priors import Potts
from mrfkit.problems import Evidence
from mrfkit.seeding import seed_levels, smoothed, squared_distances
from mrfkit.solvers import ICE

_PULL, _SWEEPS, _ROUNDS = 3.5, 12, 12


def fit_classes(
    image: Image, likelihood: Likelihood, n_classes: int, levels: Array | None
) -> tuple[Likelihood, Array]:
    """Estimate the likelihood's unset parameters, and the levels unless they are given.

    EM runs on `Clusters`, which is robust and has a closed M-step. Any other likelihood is then
    fitted once, by maximum likelihood, given what each pixel's neighbours say of it.
    """
    if levels is not None and not likelihood.unset():
        return likelihood, levels
    y, move = image.pixels().astype(float), levels is None
    points = smoothed(image)
    if levels is None:
        _require_distinct(y, n_classes)
        if len(np.unique(thin(points, 4096), axis=0)) < n_classes or np.ptp(points) == 0:
            points = y
        levels = seed_levels(points, n_classes)
    nearest = squared_distances(points, levels).argmin(axis=0)
    weights = np.equal.outer(np.arange(n_classes), nearest).astype(float)

    template = likelihood if isinstance(likelihood, Clusters) else Clusters()
    model, levels = _robust_start(template, y, weights, levels, move)
    state = None
    for _ in range(_ROUNDS):
        evidence = Evidence.of(image, model, levels)
        prior = Potts().with_pull(_PULL, evidence)
        state = next(islice(ICE().iterate(prior, evidence, state), _SWEEPS, None))
        weights = state.probabilities(n_classes)[:, image.valid]
        before, scale = levels, model.width
        model, levels = template.step(y, weights, levels, move, model)
        gap = np.sqrt(np.partition(squared_distances(levels, levels).ravel(), n_classes)[n_classes])
        if np.abs(levels - before).max() < 0.003 * gap and abs(model.width / scale - 1) < 0.01:
            break

    fitted: Likelihood = model
    if template is not likelihood:
        assert state is not None
        blank = replace(evidence, scores=np.zeros_like(evidence.scores))
        context = next(islice(ICE().iterate(prior, blank, state), 1, None)).probabilities(n_classes)
        fitted, levels = likelihood.fit_classes(
            y, np.log(context[:, image.valid] + 1e-9), levels, move
        )
    order = np.argsort(levels.sum(axis=1), kind="stable") if move else np.arange(n_classes)
    if fitted is model and template.shapes is None:
        fitted = model.replace(shapes=np.asarray(model.shapes)[order])
    return fitted, levels[order]


def _robust_start(
    template: Clusters, y: Array, weights: Array, levels: Array, move: bool
) -> tuple[Clusters, Array]:
    """Take a first M-step on residuals that are clipped, so that outliers do not set the scale."""
    expected = weights.T @ levels
    limit = 3 * np.quantile(np.abs(y - expected), 0.8, axis=0) + np.ptp(levels, axis=0)
    return template.step(
        expected + np.clip(y - expected, -limit, limit), weights, levels, move, None
    )


def _require_distinct(y: Array, n_classes: int) -> None:
    rest = y
    for found in range(n_classes):
        if not len(rest):
            raise ValueError(
                f"Cannot find {n_classes} classes in data with only {found} distinct value(s). "
                "Lower n_classes, or give levels."
            )
        rest = rest[(rest != rest[0]).any(axis=1)]
