"""Inference under `Experts`."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import ndimage

from mrfkit.component import Array
from mrfkit.experts.tiling import restore_planes, restore_volume
from mrfkit.image import smooth_fill, thin
from mrfkit.likelihoods.stabiliser import Stabiliser
from mrfkit.problems import Observation, State
from mrfkit.solvers.base import Solver

_ROUNDS = 4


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
        image = problem.image
        if image.n_channels == 1:
            return self.replace(basis_=np.eye(1))
        values, stabiliser = problem.likelihood.gaussianised(image.values, lambda: _rough(problem))
        both = image.valid[..., 1:] & image.valid[..., :-1]
        steps = thin(np.moveaxis(np.diff(stabiliser.forward(values)), 0, -1)[both], 2**16)
        steps = np.clip(steps, -20, 20).astype(float)
        return self.replace(basis_=np.linalg.eigh(steps.T @ steps)[1])

    def iterate(
        self, prior: Any, problem: Observation, start: State | None = None
    ) -> Iterator[State]:
        image = problem.image
        yield State(image.values)
        if not image.valid.any():
            return
        has_holes = not image.valid.all()
        rounds = 1 if problem.likelihood.is_gaussian and not has_holes else _ROUNDS
        estimate = image.values if rounds == 1 else _rough(problem)
        for done in range(1, rounds + 1):
            values, stabiliser = problem.likelihood.gaussianised(image.values, estimate.view)
            if has_holes:
                values = np.where(image.valid[..., None], values, estimate)
            # Treating the noise as stronger at first carries edges into the holes.
            strength = (
                _contrast(values, stabiliser) ** (1 - done / rounds)
                if has_holes and problem.likelihood.is_gaussian
                else 1
            )
            estimate = self._restore(prior, values, stabiliser, strength)
            if not problem.likelihood.is_gaussian:
                estimate = estimate.clip(image.values.min(), image.values.max())
            yield State(estimate)

    def _restore(self, prior: Any, values: Array, stabiliser: Stabiliser, strength: float) -> Array:
        shared = np.eye(len(self.basis_)) if stabiliser.shared is None else stabiliser.shared
        deviations = strength * np.sqrt(
            np.maximum(np.diag(self.basis_.T @ shared @ self.basis_), 0.01)
        )
        channels = stabiliser.forward(values)
        _mix(channels, (self.basis_ / deviations).T)
        stacks = channels.reshape(len(channels), *(1, 1, *channels.shape[1:])[-3:])
        # The strongest component comes last. In a plane, its edges guide the others.
        for stack in stacks[::-1][: 1 if stacks.shape[1] == 1 else None]:
            stack[:] = restore_volume(prior.experts(), stack, stabiliser.correlation)
        if stacks.shape[1] == 1 and len(stacks) > 1:
            guided, others = prior.guided_experts(), stacks[:-1, 0]
            guides = np.broadcast_to(stacks[-1], others.shape)
            others[:] = restore_planes(
                guided, others, guided.sensitivities(stabiliser.correlation), guides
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
    if problem.additive.density is None:
        return np.asarray(ndimage.gaussian_filter(filled, 1.5, axes=axes))
    return np.asarray(
        ndimage.median_filter(ndimage.median_filter(filled, 3, axes=axes), 3, axes=axes)
    )


def _contrast(values: Array, stabiliser: Stabiliser) -> float:
    """Measure the image's spread in units of the noise, as a strength to start inpainting from."""
    some = stabiliser.forward(thin(values.reshape(-1, values.shape[-1]), 2**14))
    return max(float(some.std(axis=1).mean()) / 2, 1)
