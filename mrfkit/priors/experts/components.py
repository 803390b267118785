"""Restoring several channels, in their principal components."""

from dataclasses import dataclass

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Image, thin
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser
from mrfkit.priors.experts.planes import restore_planes, restorer_for
from mrfkit.priors.experts.steps import Weights
from mrfkit.priors.experts.volumes import Slices


@dataclass(frozen=True)
class Components:
    """A `basis` of the channels, weakest first, and in a volume how alike each one's slices are."""

    basis: Array
    slices: list[Slices]

    @classmethod
    def of(cls, image: Image, noise: Stabiliser) -> "Components":
        values, valid = image.values, image.valid
        if values.shape[-1] == 1 and valid.ndim < 3:
            return cls(np.eye(1), [])
        channels, basis = noise.forward(values), np.eye(1)
        if len(channels) > 1:
            both = valid[..., 1:] & valid[..., :-1]
            steps = thin(np.moveaxis(np.diff(channels), 0, -1)[both], 2**16)
            steps = np.clip(steps, -20, 20).astype(float)
            basis = np.linalg.eigh(steps.T @ steps)[1]
        _mix(channels, (basis / _deviations(basis, noise)).T)
        volumes = list(channels) if valid.ndim == 3 else []
        return cls(basis, [Slices.of(v, valid, image.spacing, noise.correlation) for v in volumes])

    def restore(
        self,
        channels: Array,
        noise: Stabiliser,
        deviation: float,
        weights: tuple[Weights, Weights],
        stride: int,
    ) -> Array:
        """Restore stabilised channels in place, under plain and guided `weights`."""
        (plain, guided), lags = weights, noise.correlation
        deviations = deviation * _deviations(self.basis, noise)
        _mix(channels, (self.basis / deviations).T)
        stacks = channels.reshape(len(channels), *(1, 1, *channels.shape[1:])[-3:])
        # The strongest component comes last. In a plane, its edges guide the others.
        is_plane = stacks.shape[1] == 1
        restore = restorer_for(plain, stacks.shape[2:], lags, stride)
        if is_plane:
            stacks[-1] = restore(stacks[-1])
        for c, slices in enumerate([] if is_plane else self.slices):
            # `restore` was made for planes across the first axis, if those are mere signals.
            is_cut = min(stacks.shape[1:]) > 1 or slices.axis == 0
            stacks[c] = (slices if is_cut else Slices()).restore(restore, stacks[c], lags.size == 1)
        if is_plane and len(stacks) > 1:
            others = stacks[:-1, 0]
            guides = np.broadcast_to(stacks[-1], others.shape)
            others[:] = restore_planes(guided, others, guided.sensitivities(lags), stride, guides)
        _mix(channels, self.basis * deviations)
        return channels


def _mix(channels: Array, matrix: Array) -> None:
    """Multiply the channels by a matrix, in place and piece by piece."""
    flat = channels.reshape(len(channels), -1)
    for start in range(0, flat.shape[1], 2**16):
        flat[:, start : start + 2**16] = matrix @ flat[:, start : start + 2**16]


def _deviations(basis: Array, noise: Stabiliser) -> Array:
    """Give the noise's deviation in each component."""
    shared = np.eye(len(basis)) if noise.shared is None else noise.shared
    return np.asarray(np.sqrt(np.maximum(np.diag(basis.T @ shared @ basis), 0.01)))
