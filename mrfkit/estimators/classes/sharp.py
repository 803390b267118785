"""Estimating the classes' levels and the noise of a blurred image."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrfkit.core.blur import Psf
from mrfkit.core.component import Array
from mrfkit.core.contracts import offers
from mrfkit.core.image import Image, thin
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.core.statistics import neighbour_correlation, repetition
from mrfkit.estimators.classes.mixture import least_gap
from mrfkit.likelihoods import Clusters, Likelihood
from mrfkit.likelihoods.approximations.kinds import Approximation, approximate
from mrfkit.likelihoods.blur.blurred import Camera
from mrfkit.likelihoods.blur.classes import BlurredClasses
from mrfkit.likelihoods.forms import ClosedMStep
from mrfkit.priors import Outlines
from mrfkit.solvers.damped import RESTATED, Relaxation

#: The most rounds of EM, which end sooner once no level moves by this share of a step.
_ROUNDS, _STILL = 12, 3e-3
#: Doubtful labels would drive the levels apart. Twice the log-odds leaves them unbiased, on
#: generated shapes.
_SHARPNESS = 2
#: A line that starts too thick and dim stays so, but one that starts too thin recovers. So the
#: outer levels start further out by up to this share of a step, and the prior is a little weak.
_APART, _BETA = 0.8, 0.85
#: Beyond so many deviations a value is wild, and counts for less.
_WILD = 3


@dataclass(frozen=True, kw_only=True)
class _Mixed(Approximation):
    """The noise of `Clusters` under a blur, whose variance goes from one class's to the next's."""

    levels: Array
    variances: Array

    @classmethod
    def of(cls, noise: Clusters, levels: Array, correlation: float) -> _Mixed:
        shapes = np.asarray(noise.shapes, dtype=float).diagonal(axis1=1, axis2=2)
        order, variances = levels.argsort(axis=0), noise.width**2 * shapes * repetition(correlation)
        levels, variances = (np.take_along_axis(a, order, 0).T for a in (levels, variances))
        return cls(noise, levels=levels, variances=variances)

    def linear(self, y: Array, pilot: Array) -> tuple[Array, Array]:
        curves = zip(np.moveaxis(pilot, -1, 0), self.levels, self.variances, strict=True)
        variance, df = np.stack([np.interp(*curve) for curve in curves], -1), self.likelihood.df
        return y, np.maximum((df * variance + np.square(y - pilot)) / (df + _WILD**2), variance)


def fit_sharp_classes(
    image: Image, psf: Psf, given: Likelihood, fitted: Any, levels: Array, moves: Array
) -> BlurredClasses:
    """Fit by EM under `Outlines`, from a likelihood and levels that were `fitted` without the blur.

    A blur dims a thin object, so its true level is beyond what the image shows. `Clusters` is
    fitted to what the classes leave, and any other noise as `Restorer` would fit it.
    """
    is_shared = offers(given, ClosedMStep)
    noise = _Mixed.of(fitted, levels, 0) if is_shared else approximate(given.fit_noise(image), image)
    data = BlurredClasses(image, Camera.of(psf, noise, image), levels)
    if not (moves.any() or (is_shared and given.unset())):
        return data
    data = replace(data, levels=(levels := _apart(image, levels, moves)))
    blank = np.zeros((1 if len(levels) == 2 else len(levels), *image.shape), np.float32)
    evidence = Evidence(blank, image.valid, image.spacing, blurred=data)
    relaxation = Relaxation(Outlines(_BETA), evidence)
    for _ in range(_ROUNDS):
        relaxation.observe(data)
        for _ in range(RESTATED):
            relaxation.sweep()
        before, belief = levels, relaxation.beliefs(_SHARPNESS)
        levels, left = _refitted(data, belief, moves)
        if is_shared:
            rows = np.unravel_index(thin(np.flatnonzero(image.valid), 2**13), image.shape)
            weights = State(belief[0], belief=belief[:, *data.blur.frame][:, *rows])
            weights = weights.probabilities(len(levels))
            fitted = given.step(left[rows].astype(float), weights, 0 * levels, False, fitted, 1)[0]
            noise = _Mixed.of(fitted, levels, neighbour_correlation(left, image.valid - 1))
        data = replace(data, camera=replace(data.camera, noise=noise), levels=levels)
        if np.abs(levels - before).max() < _STILL * least_gap(levels):
            break
    return data


def _apart(image: Image, levels: Array, moves: Array) -> Array:
    """Move the first and the last level away from the next, the more so the rarer its class."""
    distances = np.square(image.some_pixels(2**12)[:, None] - levels).sum(axis=-1)
    counts, apart = 1 + np.bincount(distances.argmin(axis=1), minlength=len(levels)), levels.copy()
    if len(free := np.flatnonzero(moves)) > 1:
        for outer, inner in (free[:2], free[:-3:-1]):
            rarity = counts[inner] / (counts[inner] + counts[outer])
            apart[outer] += _APART * rarity * (levels[outer] - levels[inner])
    return apart


def _refitted(data: BlurredClasses, belief: Array, moves: Array) -> tuple[Array, Array]:
    """Regress the image on its blurred classes. Give their levels, and what those leave."""
    count, image = len(moves), data.image
    shares = data.blurred_planes(State(belief[0], belief=belief).probabilities(count)[moves])
    expected = data.blur(data.scene(belief))
    y, variance = data.around(expected)
    step = np.zeros(data.levels.shape)
    if moves.any():
        rows = np.unravel_index(thin(np.flatnonzero(image.valid), 2**16), image.shape)
        weighted = shares[:, *rows] / variance[rows].astype(float)
        gram = np.einsum("knc,jnc->ckj", *np.broadcast_arrays(weighted, shares[:, *rows]))
        # A class that has lost its pixels stays where it was.
        gram += 1e-6 * (gram.max() + 1e-30) * np.eye(len(shares))
        rise = np.einsum("knc,nc->ck", weighted, (y - expected)[rows])
        step[moves] = np.linalg.solve(gram, rise[..., None])[..., 0].T
        expected += sum(share * np.float32(s) for share, s in zip(shares, step[moves], strict=True))
    levels = np.maximum(data.levels + data.camera.unit * step, data.camera.noise.likelihood.least)
    return levels, image.values - data.plain(expected)
