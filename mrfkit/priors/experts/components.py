"""Restoring several channels, in their principal components."""

from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.core.statistics import principal_axes
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser
from mrfkit.priors.experts.networks import Network
from mrfkit.priors.experts.planes import Plan, restore_planes
from mrfkit.priors.experts.steps import STRIDE
from mrfkit.priors.experts.volumes import Slices


@dataclass(frozen=True)
class Components:
    """A `basis` of the channels, weakest first, and in a volume how alike each one's slices are."""

    basis: Array
    #: From 0 to 1, how far the strongest component may guide each.
    kinship: Array
    slices: list[Slices]

    @classmethod
    def of(cls, image: Image, noise: Stabiliser) -> Components:
        values, valid = image.values, image.valid
        if valid.ndim < 3 and (noise.components or values.shape[-1] == 1):
            basis, kinship, *_ = noise.components or (np.eye(1), np.ones(1))
            return cls(basis, kinship, [])
        channels = noise.forward(values)
        basis, kinship, *_ = noise.components or principal_axes(channels, valid)
        _mix(channels, (basis / _deviations(basis, noise)).T)
        volumes = list(channels) if valid.ndim == 3 else []
        slices = [Slices.of(v, valid, image.spacing, noise.correlation) for v in volumes]
        return cls(basis, kinship, slices)

    def restore(
        self,
        channels: Array,
        noise: Stabiliser,
        deviation: float,
        networks: tuple[Network, Network],
        stride: int,
    ) -> Array:
        """Restore stabilised channels in place, with a plain network and a guided one."""
        count = len(channels)
        lags = noise.components.correlations if noise.components else [noise.correlation] * count
        deviations = deviation * _deviations(self.basis, noise)
        _mix(channels, (self.basis / deviations).T)
        stacks = channels.reshape(len(channels), *(1, 1, *channels.shape[1:])[-3:])
        shape = stacks.shape[2:]
        if stacks.shape[1] == 1:
            self._restore_plane(stacks[:, 0], lags, networks, stride)
        for c, slices in enumerate(self.slices if stacks.shape[1] > 1 else []):
            restore = partial(restore_planes, [Plan.of(networks[0], shape, lags[c])], stride=stride)
            # That is a plan for planes across the first axis, if those are mere signals.
            is_cut = min(stacks.shape[1:]) > 1 or slices.axis == 0
            stacks[c] = (slices if is_cut else Slices()).restore(
                restore, stacks[c], stride > STRIDE
            )
        _mix(channels, self.basis * deviations)
        return channels

    def _restore_plane(
        self, planes: Array, lags: list[Array], networks: tuple[Network, Network], stride: int
    ) -> None:
        """Restore the strongest component, which comes last, and let its edges guide the others."""
        first = Plan.of(networks[0], planes.shape[1:], lags[-1])
        planes[-1:] = restore_planes([first], planes[-1:], stride)

        # Enough planes at once to keep the threads busy, and few enough to spare memory.
        for batch in batched(range(len(planes) - 1), 1 + 2**20 // planes[0].size, strict=False):
            some = np.array(batch)
            noisy, planes[some] = planes[some], 0
            for is_guided, shares in enumerate((1 - self.kinship[some], self.kinship[some])):
                if not (used := shares > 0).any():
                    continue
                plans = [
                    Plan.of(networks[is_guided], planes.shape[1:], lags[c]) for c in some[used]
                ]
                guide = planes[-1] / first.unit if is_guided else None
                result = restore_planes(plans, noisy[used], stride, guide)
                result *= shares[used, None, None]
                planes[some[used]] += result


def _mix(channels: Array, matrix: Array) -> None:
    """Multiply the channels by a matrix, in place and piece by piece."""
    flat = channels.reshape(len(channels), -1)
    for start in range(0, flat.shape[1], 2**16):
        flat[:, start : start + 2**16] = matrix @ flat[:, start : start + 2**16]


def _deviations(basis: Array, noise: Stabiliser) -> Array:
    """Give the noise's deviation in each component."""
    shared = np.eye(len(basis)) if noise.shared is None else noise.shared
    return np.asarray(np.sqrt(np.maximum(np.diag(basis.T @ shared @ basis), 0.01)))
