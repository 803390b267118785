"""Inference under `Experts`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np
from scipy import ndimage

from mrfkit.component import Array
from mrfkit.experts.steps import STRIDE
from mrfkit.experts.tiling import is_solid, restore_planes, restore_volume
from mrfkit.filters import median_of_nine, smooth_fill
from mrfkit.image import Image, thin
from mrfkit.likelihoods import Likelihood
from mrfkit.likelihoods.stabiliser import Stabiliser
from mrfkit.problems import Observation, State
from mrfkit.sampling import Sample
from mrfkit.solvers.base import Solver

_SAMPLE = 2**14
# The cliques' stride in each round. A round at twice the usual one takes a quarter of the time.
_ONCE, _INPAINTING = (STRIDE,), (STRIDE,) * 4
_MILD, _SHARP = (2 * STRIDE, STRIDE), (2 * STRIDE, 2 * STRIDE, STRIDE, STRIDE)


class HalfQuadratic(Solver):
    """Alternate between each clique's latent state and the image, for a learned number of steps.

    The noise is first made Gaussian with unit variance. Under Gaussian and `Sensor` noise that is
    one transform. Under any other, each observation is replaced by a Gaussian one around the
    current estimate, which takes a few rounds. Channels are restored in their principal
    components, and a volume through its three families of planes.

    Examples
    --------
    >>> from mrfkit import Restorer
    >>> clean = 100 * np.tri(64)
    >>> noisy = np.random.default_rng(0).normal(clean, 20)
    >>> bool(np.std(Restorer(solver=HalfQuadratic()).fit_transform(noisy) - clean) < 5)
    True
    """

    needs = ("experts",)
    tolerance = None

    def fit(self, prior: Any, problem: Observation) -> Self:
        image, likelihood = problem.image, problem.likelihood
        if not likelihood.is_gaussian:
            image = Sample.of([image], _SAMPLE, 48, varied=True).image([image])
        rough = cache(lambda: _rough(replace(problem, image=image)))
        values, stabiliser = likelihood.gaussianised(image.values, rough)
        channels, basis = stabiliser.forward(values), np.eye(1)
        # Inpainting starts at a strength of half the image's spread, in units of the noise.
        contrast = max(float(thin(channels[:, image.valid].T, 2**14).std(axis=0).mean()) / 2, 1)
        if image.n_channels > 1:
            both = image.valid[..., 1:] & image.valid[..., :-1]
            steps = thin(np.moveaxis(np.diff(channels), 0, -1)[both], 2**16)
            steps = np.clip(steps, -20, 20).astype(float)
            basis = np.linalg.eigh(steps.T @ steps)[1]
        _mix(channels, (basis / _deviations(basis, stabiliser)).T)
        solid = [is_solid(channel, image.valid) for channel in channels]
        strides = _ONCE if likelihood.is_gaussian else _rounds(likelihood, image, rough())
        return self.replace(basis_=basis, contrast_=contrast, solid_=solid, strides_=strides)

    def halo(self, prior: Any, ndim: int) -> int:
        return 24 if ndim < 3 else 16

    def iterate(
        self, prior: Any, problem: Observation, start: State | None = None
    ) -> Iterator[State]:
        image = problem.image
        yield State(image.values)
        has_holes, is_gaussian = not image.valid.all(), problem.likelihood.is_gaussian
        is_inpainting = has_holes and problem.fills
        if not image.valid.any() or (problem.likelihood.is_exact_ and not is_inpainting):
            return
        strides = _INPAINTING if is_inpainting else self.strides_
        estimate = image.values if is_gaussian and not has_holes else _rough(problem)
        for done, stride in enumerate(strides, 1):
            values, stabiliser = problem.likelihood.gaussianised(image.values, estimate.view)
            if has_holes:
                values = np.where(image.valid[..., None], values, estimate)
            # Treating the noise as stronger at first carries edges into the holes.
            strength = self.contrast_ ** (1 - done / len(strides)) if is_gaussian else 1
            estimate = self._restore(prior, values, stabiliser, strength, stride)
            if not is_gaussian:
                estimate = estimate.clip(image.values.min(), image.values.max())
            yield State(estimate)

    def _restore(
        self, prior: Any, values: Array, stabiliser: Stabiliser, strength: float, stride: int
    ) -> Array:
        deviations = strength * _deviations(self.basis_, stabiliser)
        channels = stabiliser.forward(values)
        _mix(channels, (self.basis_ / deviations).T)
        stacks = channels.reshape(len(channels), *(1, 1, *channels.shape[1:])[-3:])
        # The strongest component comes last. In a plane, its edges guide the others.
        for c in range(len(stacks))[::-1][: 1 if stacks.shape[1] == 1 else None]:
            stacks[c] = restore_volume(
                prior.experts(), stacks[c], stabiliser.correlation, self.solid_[c], stride
            )
        if stacks.shape[1] == 1 and len(stacks) > 1:
            guided, others = prior.guided_experts(), stacks[:-1, 0]
            guides = np.broadcast_to(stacks[-1], others.shape)
            others[:] = restore_planes(
                guided, others, guided.sensitivities(stabiliser.correlation), stride, guides
            )
        _mix(channels, self.basis_ * deviations)
        return stabiliser.backward(channels, values.dtype)


def _mix(channels: Array, matrix: Array) -> None:
    """Multiply the channels by a matrix, in place and piece by piece."""
    flat = channels.reshape(len(channels), -1)
    for start in range(0, flat.shape[1], 2**16):
        flat[:, start : start + 2**16] = matrix @ flat[:, start : start + 2**16]


def _rough(problem: Observation) -> Array:
    """Make a first estimate that outliers and holes do not spoil."""
    image = problem.image
    filled, axes = smooth_fill(image), range(image.valid.ndim)[-2:]
    if problem.likelihood.is_gaussian:
        return filled
    # A median survives heavy tails, but is biased under skewed noise such as low counts.
    if not problem.likelihood.is_additive:
        return np.asarray(ndimage.gaussian_filter(filled, 1.5, axes=axes))
    return median_of_nine(median_of_nine(filled))


def _rounds(likelihood: Likelihood, image: Image, rough: Array) -> tuple[int, ...]:
    """Take the more rounds, the more an error in the estimate alters the Gaussian observations."""
    values, stabiliser = likelihood.gaussianised(image.values, rough.view)
    nudge = 0.5 * np.random.default_rng(0).choice([-1, 1], np.roll(rough.shape, 1))
    moved = stabiliser.backward(stabiliser.forward(rough) + nudge.astype(np.float32), float)
    other = likelihood.gaussianised(image.values, moved.view)[0]
    shift = (stabiliser.forward(other) - stabiliser.forward(values))[:, image.valid]
    response = np.sqrt(np.minimum(shift**2, 4).mean()) / 0.5
    if response > 0.55:
        return _SHARP
    # A blur is a fair estimate under skewed noise, and a quick round is biased there.
    return _MILD if response > 0.25 and likelihood.is_additive else _ONCE


def _deviations(basis: Array, stabiliser: Stabiliser) -> Array:
    """Give the noise's deviation in each component."""
    shared = np.eye(len(basis)) if stabiliser.shared is None else stabiliser.shared
    return np.asarray(np.sqrt(np.maximum(np.diag(basis.T @ shared @ basis), 0.01)))
