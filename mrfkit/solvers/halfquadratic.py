"""Inference under `Experts`."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from mrfkit.component import Array
from mrfkit.experts.steps import STRIDE
from mrfkit.experts.tiling import is_solid, restore_planes, restore_volume
from mrfkit.filters import median_of_nine, smooth_fill
from mrfkit.image import thin
from mrfkit.likelihoods.stabiliser import Stabiliser
from mrfkit.problems import Observation, State
from mrfkit.solvers.base import Solver

# The cliques' stride in each round. A round at twice the usual one takes a quarter of the time.
_ONCE, _INPAINTING = (STRIDE,), (STRIDE,) * 4
_SCORING = (2 * STRIDE, 2 * STRIDE, STRIDE, STRIDE)


class HalfQuadratic(Solver):
    """Alternate between each clique's latent state and the image, for a learned number of steps.

    The noise is first made Gaussian with unit variance. Unless its tails are heavy, that is
    one transform. Otherwise each observation is replaced by a Gaussian one around the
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
        image = problem.image
        values, stabiliser, _ = _first_round(problem)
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
        return self.replace(basis_=basis, contrast_=contrast, solid_=solid)

    def halo(self, prior: Any, ndim: int) -> int:
        return 24 if ndim < 3 else 16

    def iterate(
        self, prior: Any, problem: Observation, start: State | None = None
    ) -> Iterator[State]:
        image = problem.image
        yield State(image.values)
        likelihood, is_inpainting = problem.likelihood, problem.fills and not image.valid.all()
        if not image.valid.any() or (likelihood.is_exact_ and not is_inpainting):
            return
        is_scored = likelihood.gains_from_scoring
        strides = _INPAINTING if is_inpainting else _SCORING if is_scored else _ONCE
        values, stabiliser, estimate = _first_round(problem)
        for done, stride in enumerate(strides, 1):
            if done > 1 and is_scored:
                values, stabiliser = likelihood.gaussianised(image.values, estimate)
            if not image.valid.all():
                values = np.where(image.valid[..., None], values, estimate)
            # Treating the noise as stronger at first carries edges into the holes.
            strength = 1 if is_scored else self.contrast_ ** (1 - done / len(strides))
            estimate = self._restore(prior, values, stabiliser, strength, stride)
            if is_scored:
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


def _first_round(problem: Observation) -> tuple[Array, Stabiliser, Array]:
    """Give observations with Gaussian noise, what evens it out, and an estimate without holes."""
    values, filled = problem.image.values, smooth_fill(problem.image)
    if (stabiliser := problem.likelihood.stabiliser(values)) is not None:
        return values, stabiliser, filled
    rough = median_of_nine(median_of_nine(filled))
    return *problem.likelihood.gaussianised(values, rough), rough


def _deviations(basis: Array, stabiliser: Stabiliser) -> Array:
    """Give the noise's deviation in each component."""
    shared = np.eye(len(basis)) if stabiliser.shared is None else stabiliser.shared
    return np.asarray(np.sqrt(np.maximum(np.diag(basis.T @ shared @ basis), 0.01)))
