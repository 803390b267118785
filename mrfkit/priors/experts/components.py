"""Restoring several channels, in their principal components."""

from dataclasses import dataclass

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import thin
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser
from mrfkit.priors.experts.planes import is_solid, restore_planes, restore_volume
from mrfkit.priors.experts.steps import Weights


@dataclass(frozen=True)
class Components:
    """A `basis` of the channels, weakest first, and whether each component is a solid volume."""

    basis: Array
    solid: list[bool]

    @classmethod
    def of(cls, values: Array, valid: Array, noise: Stabiliser) -> "Components":
        if values.shape[-1] == 1 and valid.ndim < 3:
            return cls(np.eye(1), [False])
        channels, basis = noise.forward(values), np.eye(1)
        if len(channels) > 1:
            both = valid[..., 1:] & valid[..., :-1]
            steps = thin(np.moveaxis(np.diff(channels), 0, -1)[both], 2**16)
            steps = np.clip(steps, -20, 20).astype(float)
            basis = np.linalg.eigh(steps.T @ steps)[1]
        _mix(channels, (basis / _deviations(basis, noise)).T)
        return cls(basis, [is_solid(channel, valid) for channel in channels])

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
        for c in [-1] if is_plane else range(len(stacks)):
            stacks[c] = restore_volume(plain, stacks[c], lags, self.solid[c], stride)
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
