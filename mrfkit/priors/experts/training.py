"""Adapting a field of experts through its own steps, to clean images with simulated noise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.threads import each
from mrfkit.priors.experts.steps import Weights, descend, gradient

_CROP, _CROPS, _TASKS = 64, 3, 2
#: From weights and a seed to a loss and its gradient.
Judge = Callable[[Weights, tuple[int, ...]], tuple[float, list[Array]]]


def _centred(weights: Weights) -> Weights:
    """Keep the filters blind to a constant, so that an image's zero cannot matter."""
    weights.matrices[:, 0] -= weights.matrices[:, 0].mean(axis=1, keepdims=True)
    weights.matrices[:, 4] -= weights.matrices[:, 4].mean(axis=2, keepdims=True)
    return weights


def _slope(
    planes: Sequence[Array], sigmas: tuple[float, float], weights: Weights, seed: tuple[int, ...]
) -> tuple[float, list[Array]]:
    """Return the mean log squared error on a few noisy crops, and its gradient."""
    rng, crops = np.random.default_rng(seed), []
    side = min(_CROP, *(min(p.shape) for p in planes))
    for choice in rng.integers(len(planes), size=_CROPS):
        top, left = rng.integers(np.subtract(planes[choice].shape, side - 1))
        crop = np.rot90(planes[choice][top : top + side, left : left + side], int(rng.integers(4)))
        sigma = rng.triangular(np.log(sigmas[0]), np.log(sigmas) @ [0.35, 0.65], np.log(sigmas[1]))
        crops.append((crop[:: rng.choice([-1, 1])] - crop.mean()) / np.exp(sigma))
    clean = np.array(crops, np.float32)
    y = clean + rng.standard_normal(clean.shape, np.float32)

    tape: list[tuple[Array, ...]] = []
    sensitivities = weights.sensitivities(np.ones((1, 1)))
    errors = descend(weights, y, sensitivities, tape) - clean
    # Flat crops can be restored almost perfectly, and must not outweigh the rest.
    squared = np.square(errors).mean(axis=(1, 2), keepdims=True) + np.float32(0.1)
    slope = 2 * errors / squared / errors.size
    return float(np.log(squared).mean()), gradient(weights, y, sensitivities, tape, slope)[:-1]


def orthogonalised(matrices: Any) -> Any:
    """Bring all singular values near 1, by Newton–Schulz steps."""
    x = matrices / ((matrices**2).sum(axis=(-2, -1), keepdims=True) ** 0.5 + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


def train(
    weights: Weights,
    planes: Sequence[Array],
    sigmas: tuple[float, float],
    n_steps: int,
    rate: float,
    seed: int = 0,
) -> Iterator[tuple[float, Weights]]:
    """Yield the loss and the weights after each step, for white noise within the range `sigmas`."""
    return optimised(weights, partial(_slope, planes, sigmas), n_steps, rate, seed)


def optimised(
    weights: Weights, judge: Judge, n_steps: int, rate: float, seed: int = 0
) -> Iterator[tuple[float, Weights]]:
    """Yield the loss and the weights after each step.

    Matrices follow their orthogonalised momentum (Muon) and the rest its sign-like Adam step.
    """
    weights = replace(
        weights,
        matrices=weights.matrices.copy(),
        vectors=weights.vectors.copy(),
        step_sizes=weights.step_sizes.copy(),
    )
    momenta, powers = ([np.zeros_like(part) for part in weights.learned] for _ in range(2))
    for step in range(n_steps):
        keys = [(seed, step, task) for task in range(_TASKS)]
        losses, slopes = zip(*each(partial(judge, weights), keys), strict=True)
        size = rate * min((step + 1) / 30, 1 - step / n_steps)
        for part, momentum, power, *shares in zip(
            weights.learned, momenta, powers, *slopes, strict=True
        ):
            slope = np.sum(shares, axis=0)
            momentum += 0.07 * (slope - momentum)
            if part is weights.matrices:
                part -= size * orthogonalised(momentum + 0.07 * (slope - momentum))
            else:
                power += max(0.01, 1 / (step + 1)) * (slope**2 - power)
                part -= 0.4 * size * momentum / (np.sqrt(power) + 1e-12)
        yield float(np.mean(losses)), _centred(weights)
