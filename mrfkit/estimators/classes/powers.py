"""Estimating the classes of counts or radar power, whose histogram may show nothing of them."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.core.state import State
from mrfkit.criteria import FixedIterations
from mrfkit.estimators.classes.seeding import by_brightness, nearest, seed_levels
from mrfkit.likelihoods.evidence import evidence_of
from mrfkit.priors import Potts
from mrfkit.solvers import ICE
from mrfkit.solvers.loop import Stage, run

#: The start is from a blur that leaves noise of this share of the mean, which is near Gaussian.
_LEFT = 0.25
#: One look reaches so many times its mean once in 10¹⁰ pixels.
_BRIGHTEST = 23
_ROUNDS, _STRENGTH, _SWEEPS = 8, 6.0, 5


def fit_power_classes(image: Image, law: Any, n_classes: int) -> Array:
    """Find the levels by EM under a Potts prior, for a fitted law whose mean is the true value."""
    image = _without_point_targets(image)
    noise, y = law.approximation(image), image.pixels().astype(float)
    share = noise.variance(np.asarray(noise.mean)) / noise.mean**2 * noise.repetition
    evened = noise.stabiliser.forward(_blurred(image, share / _LEFT**2)).T
    labels = np.full(image.shape, -1)
    labels[image.valid] = nearest(evened, seed_levels(evened, n_classes))
    state, levels = State(labels), np.tile(y.mean(axis=0), (n_classes, 1))
    for _ in range(_ROUNDS):
        weights = state.probabilities(n_classes)[:, image.valid].astype(float)
        # A class that has lost its pixels stays where it was.
        levels = (weights @ y + 1e-3 * levels) / (weights.sum(axis=1, keepdims=True) + 1e-3)
        evidence = evidence_of(image, law, levels)
        evidence = replace(evidence, scores=evidence.scores / noise.repetition, guide=None)
        stage = Stage(Potts(order=None).suited(_STRENGTH, evidence), FixedIterations(_SWEEPS))
        state = run([stage], ICE(), evidence, start=state).state
    return np.asarray(levels[by_brightness(levels)])


def _without_point_targets(image: Image) -> Image:
    """Dim lone pixels that are far brighter than their neighbours, or one would take a class."""
    values, axes = image.values * image.valid[..., None], range(image.valid.ndim)
    # A pixel on a line has two neighbours like it.
    company = ndimage.rank_filter(values, -3 if len(axes) > 1 else -2, 3, axes=axes)
    usual = np.median(values[values > 0])
    return replace(image, values=np.minimum(image.values, _BRIGHTEST * (company + usual)))


def _blurred(image: Image, count: float) -> Array:
    """List the valid pixels of a Gaussian blur that averages about so many."""
    axes = [axis for axis, n in enumerate(image.shape) if n > 1] or [0]
    width = max(count, 1) ** (1 / len(axes)) / np.sqrt(4 * np.pi)
    weight = image.valid[..., None].astype(float)
    total, support = (
        ndimage.gaussian_filter(a, min(width, max(image.shape)), axes=axes)[image.valid]
        for a in (image.values * weight, weight)
    )
    return np.asarray(total / support)
