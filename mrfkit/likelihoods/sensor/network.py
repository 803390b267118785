"""The network that reads a plane's noise from a description of its blocks.

It learns which blocks and bands to trust, and how much of their power is the scene's. The estimate
itself is a weighted fit of one model to all of them:

    noise power in block b and band k = spectrum[k] (1 + slope t + curvature t²),

where t is the block's brightness. So it is as precise as an average where the noise is plain to
see, and follows the image's units exactly. Training runs this same code on JAX's arrays.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

#: Arrays of NumPy or of JAX, perhaps with a first axis of separate planes.
Tensor = Any
#: Blocks compare themselves with those of like brightness, in so many overlapping groups.
_GROUPS = 4
#: What a plane may or may not show.
TRAITS = ("noisy", "coloured", "uneven", "impulsive")


class Reading(NamedTuple):
    """The noise of a plane, in the units of its description."""

    #: The power in each band, at the mean brightness.
    spectrum: Tensor
    #: The coefficients 1, slope and curvature.
    curve: Tensor
    #: The least value that the curve is taken to have.
    least: Tensor
    impulses: Tensor
    #: The log-odds of each of the `TRAITS`.
    traits: Tensor


def read(
    weights: Mapping[str, Tensor],
    features: Tensor,
    log_powers: Tensor,
    brightness: Tensor,
    ranks: Tensor,
    xp: Any = np,
) -> Reading:
    """Estimate the noise from the arrays of a `Description`."""
    blocks, plane = _encoded(weights, features, ranks, xp)
    count = log_powers.shape[-1]
    noise, trust = log_powers + blocks[..., :count], 8 * xp.tanh(blocks[..., count:] / 8)
    traits, stiffness, share = plane[..., :4], xp.exp(plane[..., 4:6].clip(-14, 8)), plane[..., 6]
    # A trait that is all but ruled out has no part in the estimate, so simple noise stays simple.
    noisy, coloured, uneven, impulsive = (
        (0.5 + 0.75 * xp.tanh(traits[..., k, None] / 2)).clip(0, 1) for k in range(len(TRAITS))
    )
    trust = xp.exp(trust)
    trust = trust / trust.sum(axis=(-2, -1), keepdims=True)
    levels = _mean(noise - _mean(noise, trust, -2)[..., None, :], trust, -1)
    curve, least = _curve(levels, trust.sum(axis=-1), brightness, stiffness, xp)
    curve = xp.concatenate([curve[..., :1], uneven * curve[..., 1:]], axis=-1)
    noise = noise - xp.log(profile(curve, least, brightness, xp))[..., None]
    spectrum = _mean(noise, trust, -2)
    white = _mean(spectrum, trust.sum(axis=-2), -1)[..., None]
    spectrum = noisy * xp.exp(white + coloured * (spectrum - white))
    return Reading(
        spectrum, curve, least, impulsive[..., 0] * xp.exp(share.clip(-9, 4.2) - 5), traits
    )


def profile(curve: Tensor, least: Tensor, brightness: Tensor, xp: Any = np) -> Tensor:
    """Give the variance at each brightness, relative to that at the mean."""
    return xp.maximum((_design(brightness, xp) @ curve[..., None])[..., 0], least)


def _design(brightness: Tensor, xp: Any) -> Tensor:
    # A variance may span many orders of magnitude.
    return brightness[..., None] ** xp.arange(3, dtype=xp.float64)


def _mean(values: Tensor, weights: Tensor, axis: int) -> Tensor:
    return (values * weights).sum(axis=axis) / weights.sum(axis=axis)


def _curve(
    levels: Tensor, trust: Tensor, brightness: Tensor, stiffness: Tensor, xp: Any
) -> tuple[Tensor, Tensor]:
    """Fit a parabola whose logarithm is near the blocks' levels, by steps of Gauss and Newton."""
    levels = levels.clip(-12, 12) * xp.ones(1, dtype=xp.float64)
    design, seen = _design(brightness, xp), xp.exp(levels)
    ridge = xp.concatenate([0 * stiffness[..., :1], stiffness], axis=-1)[..., None] * xp.eye(3)
    fitted = seen
    for _ in range(3):
        weighted = (design * (trust / fitted**2)[..., None]).mT
        wanted = fitted * (1 + levels - xp.log(fitted))
        curve = xp.linalg.solve(weighted @ design + ridge, weighted @ wanted[..., None])
        fitted = xp.maximum((design @ curve)[..., 0], seen / 4)
    least = xp.amin(seen, axis=-1, keepdims=True) / 2
    centre = xp.maximum(curve[..., 0, :], least)
    curve = xp.concatenate([centre, curve[..., 1:, 0]], axis=-1)
    return curve / centre, least / centre


def _encoded(weights: Mapping[str, Tensor], features: Tensor, ranks: Tensor, xp: Any) -> Tensor:
    """Give outputs for each block and for the plane, by attention over the set of blocks."""

    def layer(name: str, values: Tensor) -> Tensor:
        return values @ weights[name] + weights[f"{name}.bias"]

    def hidden(name: str, values: Tensor) -> Tensor:
        return layer(name, values).clip(0, None)

    def pooled(name: str, state: Tensor) -> tuple[Tensor, Tensor]:
        """Average the blocks in several ways. Also give the first way's weights."""
        attention = xp.exp(8 * xp.tanh(layer(f"{name}.attention", state) / 8))
        means = (attention / attention.sum(axis=-2, keepdims=True)).mT @ state
        summary = xp.concatenate(
            [means.reshape(*state.shape[:-2], -1), state.mean(axis=-2)], axis=-1
        )
        return hidden(f"{name}.summary", summary), attention[..., :1]

    places = (_GROUPS - 1) * ranks
    groups = xp.stack([(1 - abs(places - g)).clip(1e-3, None) for g in range(_GROUPS)], axis=-1)
    state = layer("embed", hidden("input", features))
    for r in range(sum(name.endswith(".update") for name in weights)):
        summary, attention = pooled(f"{r}", state)
        members = groups * attention
        peers = (members / members.sum(axis=-2, keepdims=True)).mT @ state
        context = layer(f"{r}.peers", peers) + layer(f"{r}.plane", summary)[..., None, :]
        mixed = (layer(f"{r}.own", state) + groups @ context).clip(0, None)
        state = state + layer(f"{r}.update", mixed)
    return layer("blocks", state), layer("plane", pooled("last", state)[0])
