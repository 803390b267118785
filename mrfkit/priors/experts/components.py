"""Restoring several channels, in their principal components."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.core.statistics import principal_axes
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser
from mrfkit.priors.experts.networks import Network
from mrfkit.priors.experts.planes import Plan, restore_planes
from mrfkit.priors.experts.volumes import Slices


@dataclass(frozen=True)
class Components:
    """A `basis` of the channels, weakest first, and in a volume how alike each one's slices are."""

    basis: Array
    slices: list[Slices]

    @classmethod
    def of(cls, image: Image, noise: Stabiliser) -> Components:
        values, valid = image.values, image.valid
        if values.shape[-1] == 1 and valid.ndim < 3:
            return cls(np.eye(1), [])
        if noise.components is not None and valid.ndim < 3:
            return cls(noise.components[0], [])
        channels, both = noise.forward(values), valid[..., 1:] & valid[..., :-1]
        basis = (noise.components or [principal_axes(np.diff(channels)[:, both].T)])[0]
        _mix(channels, (basis / _deviations(basis, noise)).T)
        volumes = list(channels) if valid.ndim == 3 else []
        return cls(basis, [Slices.of(v, valid, image.spacing, noise.correlation) for v in volumes])

    def restore(
        self,
        channels: Array,
        noise: Stabiliser,
        deviation: float,
        networks: tuple[Network, Network],
        stride: int,
    ) -> Array:
        """Restore stabilised channels in place, with a plain network and a guided one."""
        plain, guided = networks
        lags = noise.components[1] if noise.components else [noise.correlation] * len(channels)
        deviations = deviation * _deviations(self.basis, noise)
        _mix(channels, (self.basis / deviations).T)
        stacks = channels.reshape(len(channels), *(1, 1, *channels.shape[1:])[-3:])
        shape = stacks.shape[2:]
        if stacks.shape[1] == 1:
            # The strongest component comes last. In a plane, its edges guide the others.
            first, others = Plan.of(plain, shape, lags[-1]), stacks[:-1, 0]
            stacks[-1] = restore_planes([first], stacks[-1], stride)
            if plans := [Plan.of(guided, shape, own) for own in lags[:-1]]:
                others[:] = restore_planes(plans, others, stride, stacks[-1, 0] / first.unit)
        for c, slices in enumerate(self.slices if stacks.shape[1] > 1 else []):
            restore = partial(restore_planes, [Plan.of(plain, shape, lags[c])], stride=stride)
            # That is a plan for planes across the first axis, if those are mere signals.
            is_cut = min(stacks.shape[1:]) > 1 or slices.axis == 0
            stacks[c] = (slices if is_cut else Slices()).restore(restore, stacks[c])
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
