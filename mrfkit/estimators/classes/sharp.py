"""Estimating the classes' levels and the noise of a blurred image, by EM under `Outlines`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrfkit.core.blur import Psf
from mrfkit.core.component import Array
from mrfkit.core.contracts import offers
from mrfkit.core.filters import median_of_nine
from mrfkit.core.image import Image, thin
from mrfkit.core.lattice import pairs
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.core.statistics import neighbour_correlation, repetition
from mrfkit.estimators.classes.em import whiteness
from mrfkit.estimators.classes.mixture import least_gap, squared_distances
from mrfkit.likelihoods import Clusters, Likelihood
from mrfkit.likelihoods.approximations.kinds import Approximation, approximate
from mrfkit.likelihoods.blur.blurred import Camera
from mrfkit.likelihoods.blur.classes import BlurredClasses
from mrfkit.likelihoods.forms import ClosedMStep
from mrfkit.priors import Outlines
from mrfkit.solvers.damped import RESTATED, Relaxation

#: Levels take so many rounds to settle, and the noise a third of them.
_ROUNDS = 12
#: Mean field's doubts would drive the levels apart. Twice its log-odds leaves them unbiased, on
#: generated shapes.
_SHARPNESS = 2
#: A line that starts too thick and dim stays so, but one that is made too thin recovers. So the
#: outer levels start further out by up to this share of a step, and the prior is a little weak.
_APART, _BETA = 0.8, 0.85
#: The share of pixels that are set aside to fit a blur.
_HIDDEN = 0.25
#: In steps between levels, a residual too small to tell against them.
_EXACT = 0.01
#: Beyond so many deviations a value is wild, and counts for less.
_WILD = 3

#: From a blur, its image of a scene, and what that leaves of the data, to a better blur.
Refocus = Callable[[Psf, Array, Array], Psf]


@dataclass(frozen=True, kw_only=True)
class _Mixed(Approximation):
    """The noise of `Clusters` under a blur, whose variance goes from one class's to the next's."""

    levels: Array
    variances: Array
    gains_from_scoring = False

    @classmethod
    def of(cls, noise: Clusters, levels: Array, correlation: float) -> _Mixed:
        shapes = np.asarray(noise.shapes, dtype=float).diagonal(axis1=1, axis2=2)
        order, variances = levels.argsort(axis=0), noise.width**2 * shapes * repetition(correlation)
        # Without noise, every edge that is not yet in its place would pass for wild.
        variances += (_WILD * _EXACT * least_gap(levels)) ** 2
        levels, variances = (np.take_along_axis(a, order, 0).T for a in (levels, variances))
        return cls(noise, levels=levels, variances=variances)

    def linear(self, y: Array, pilot: Array) -> tuple[Array, Array]:
        curves = zip(np.moveaxis(pilot, -1, 0), self.levels, self.variances, strict=True)
        variance, df = np.stack([np.interp(*curve) for curve in curves], -1), self.likelihood.df
        return y, np.maximum((df * variance + np.square(y - pilot)) / (df + _WILD**2), variance)


def misfit(left: Array, valid: Array, levels: Array) -> float:
    """Correlate what flat classes leave at adjacent pixels. A rare object that they miss counts."""
    left = (left * valid[..., None]).astype(float) / least_gap(levels)
    steps = np.eye(valid.ndim, dtype=int)[np.array(valid.shape) > 1]
    products = [np.vdot(*(left[side] for side in pairs(step, valid.shape))) for step in steps]
    return float(max(products, default=0) / (np.vdot(left, left) + _EXACT**2 * valid.sum()))


def fit_sharp_classes(
    image: Image,
    psf: Psf,
    given: Likelihood,
    fitted: Any,
    levels: Array,
    moves: Array,
    refocus: Refocus | None = None,
) -> tuple[Camera, Array, float]:
    """Go on from a likelihood and levels that were `fitted` without the blur.

    A blur dims a thin object, so its true level is beyond what the image shows. `Clusters` is
    fitted to what the classes leave, and any other noise as `Restorer` would fit it. Returns the
    camera, the levels and their `misfit`.
    """
    is_mixed = offers(given, ClosedMStep)
    noise = _Mixed.of(fitted, levels, 0) if is_mixed else approximate(given.fit_noise(image), image)
    data = BlurredClasses(image, Camera.of(psf, noise, image), levels)
    if not (moves.any() or (is_mixed and given.unset())):
        return data.camera, levels, 0.0
    # Labels follow the noise of their own pixels, so only others can tell how wide the blur is.
    hidden = image.valid & (np.random.default_rng(0).random(image.shape) < _HIDDEN * bool(refocus))
    seen = replace(image, valid=image.valid & ~hidden)
    blank = np.zeros((1 if len(levels) == 2 else len(levels), *image.shape), np.float32)
    evidence = Evidence(blank, image.valid, image.spacing, blurred=data)
    relaxation = Relaxation(Outlines(_BETA), evidence)
    if is_mixed:
        # The first levels may be far off, and what they leave must not be set aside as wild.
        smooth = replace(image, values=median_of_nine(image.values)).some_pixels(2**12)
        far = squared_distances(smooth.astype(float), levels).min(axis=0).mean() / levels.shape[1]
        fitted = fitted.replace(scale=given.scale or max(fitted.width, far**0.5))
        noise = _Mixed.of(fitted, levels, 0)
    levels = _apart(image, levels, moves)
    data = replace(data, camera=replace(data.camera, noise=noise), levels=levels)
    for _ in range(_ROUNDS if moves.any() else _ROUNDS // 3):
        relaxation.observe(replace(data, image=seen))
        for _ in range(RESTATED):
            relaxation.sweep()
        belief = relaxation.beliefs(_SHARPNESS)
        chances = State(belief[0], belief=belief).probabilities(len(levels))
        levels, expected = _refitted(data, chances, moves)
        left = image.values - expected.clip(*data.camera.limits)
        if is_mixed:
            rows = _some_rows(image, 2**13)
            weights, none = chances[:, *data.blur.frame][:, *rows], 0 * levels
            rho = neighbour_correlation(left, image.valid - 1)
            some = left[rows].astype(float)
            fitted = given.step(some, weights, none, False, fitted, whiteness(rho))[0]
            noise = _Mixed.of(fitted, levels, 0)
        psf = refocus(psf, expected, left * hidden[..., None]) if refocus else psf
        data = replace(data, camera=replace(data.camera, psf=psf, noise=noise), levels=levels)
    camera = replace(data.camera, noise=_Mixed.of(fitted, levels, rho) if is_mixed else noise)
    return camera, levels, misfit(left, image.valid, levels)


def _some_rows(image: Image, limit: int) -> Any:
    return np.unravel_index(thin(np.flatnonzero(image.valid), limit), image.shape)


def _apart(image: Image, levels: Array, moves: Array) -> Array:
    """Move the first and the last level away from the next, the more so the rarer its class."""
    distances = squared_distances(image.some_pixels(2**12).astype(float), levels)
    counts, apart = 1 + np.bincount(distances.argmin(axis=0), minlength=len(levels)), levels.copy()
    if len(free := np.flatnonzero(moves)) > 1:
        for outer, inner in (free[:2], free[:-3:-1]):
            rarity = counts[inner] / (counts[inner] + counts[outer])
            apart[outer] += _APART * rarity * (levels[outer] - levels[inner])
    return apart


def _refitted(data: BlurredClasses, chances: Array, moves: Array) -> tuple[Array, Array]:
    """Regress the image on its blurred classes. Give their levels, and the image that they make."""
    rows, levels = _some_rows(data.image, 2**16), data.scaled(data.levels)
    shares = data.blurred_planes(chances)
    y, variance = data.around(np.einsum("k...c,kc->...c", shares, levels))
    weights, some = 1 / variance[rows].astype(float), shares[:, *rows].astype(float)
    # The expected square of a pixel's light includes the doubt about its label.
    own = chances[:, *data.blur.frame][:, *rows].astype(float)
    step = np.zeros(levels.shape)
    for c, weight in enumerate(weights.T):
        share = some[..., min(c, some.shape[-1] - 1)]
        doubt = np.diag(own @ weight) - own * weight @ own.T
        gram = share * weight @ share.T + data.blur.psf.energy * doubt
        rise = share @ (weight * y[rows][:, c]) - gram @ levels[:, c]
        # A class that has lost its pixels stays where it was.
        gram += 1e-6 * (gram.max() + 1e-30) * np.eye(len(gram))
        step[moves, c] = np.linalg.solve(gram[np.ix_(moves, moves)], rise[moves])
    moved = np.maximum(data.levels + data.camera.unit * step, data.camera.noise.likelihood.least)
    expected = data.plain(np.einsum("k...c,kc->...c", shares, data.scaled(moved)))
    return np.where(moves[:, None], moved, data.levels), expected
