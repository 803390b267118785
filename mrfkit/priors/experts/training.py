"""Learning a field of experts through its own steps, on clean images with simulated noise."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage, signal

from mrfkit.core.component import Array
from mrfkit.core.threads import each
from mrfkit.priors.experts.steps import WIDTH, Weights, cosines, descend, gradient, hints_from

_CROP, _CROPS, _TASKS = 64, 3, 2


def untrained(dilations: Sequence[int]) -> Weights:
    """Start from shrinking the cosine transform of each clique."""
    rng, count, same = np.random.default_rng(0), len(dilations), np.eye(WIDTH)
    matrices = np.tile([cosines(), same, 0 * same, -2 * same, cosines().T], (count, 1, 1, 1))
    matrices += 0.005 * rng.standard_normal(matrices.shape)
    vectors = np.zeros((count, 2, WIDTH))
    vectors[:, 1], vectors[0, 1] = -0.2, 1.6
    step_sizes = np.full(count, 0.1, np.float32)
    return _centred(
        Weights(
            matrices.astype(np.float32), vectors.astype(np.float32), step_sizes, np.array(dilations)
        )
    )


def with_guide(weights: Weights) -> Weights:
    """Add the matrices through which a guide is seen, at zero."""
    return replace(weights, matrices=np.pad(weights.matrices, [(0, 0), (0, 1), (0, 0), (0, 0)]))


def _centred(weights: Weights) -> Weights:
    """Keep the filters blind to a constant, so that an image's zero cannot matter."""
    weights.matrices[:, 0] -= weights.matrices[:, 0].mean(axis=1, keepdims=True)
    weights.matrices[:, 4] -= weights.matrices[:, 4].mean(axis=2, keepdims=True)
    return weights


def _slope(
    weights: Weights,
    planes: Sequence[Array],
    sigmas: tuple[float, float],
    seed: tuple[int, ...],
    leader: Weights | None,
) -> tuple[float, list[Array]]:
    """Return the mean log squared error on a few noisy crops, and its gradient."""
    rng, side, crops = (
        np.random.default_rng(seed),
        min(_CROP, *(min(p.shape[:2]) for p in planes)),
        [],
    )
    for choice in rng.integers(len(planes), size=_CROPS):
        top, left = rng.integers(np.subtract(planes[choice].shape[:2], side - 1))
        crop = np.rot90(planes[choice][top : top + side, left : left + side], int(rng.integers(4)))
        sigma = rng.triangular(np.log(sigmas[0]), np.log(sigmas) @ [0.35, 0.65], np.log(sigmas[1]))
        crops.append((crop[:: rng.choice([-1, 1])] - crop.mean(axis=(0, 1))) / np.exp(sigma))
    clean = np.ascontiguousarray(np.moveaxis(np.array(crops, np.float32), -1, 0))
    blur = np.pad([[1.0]], 3)
    if rng.random() < 0.15:
        blur = rng.uniform(0, 0.15) * blur + ndimage.gaussian_filter(
            blur, rng.uniform(0.3, 1.1) * rng.uniform(0.6, 1.2, 2)
        )
    blur /= np.linalg.norm(blur)
    y = clean + ndimage.convolve(
        rng.standard_normal(clean.shape, np.float32), blur[None, None], mode="wrap"
    )

    tape: list[tuple[Array, ...]] = []
    correlation = signal.correlate2d(blur, blur)
    hints = None
    if leader is not None:
        hints = hints_from(descend(leader, y[0], leader.sensitivities(correlation)))
    sensitivities = weights.sensitivities(correlation)
    errors = descend(weights, y[-1], sensitivities, tape, hints) - clean[-1]
    # Flat crops can be restored almost perfectly, and must not outweigh the rest.
    squared = np.square(errors).mean(axis=(1, 2), keepdims=True) + np.float32(0.1)
    slope = 2 * errors / squared / errors.size
    return float(np.log(squared).mean()), gradient(
        weights, y[-1], sensitivities, tape, slope, hints
    )


def _orthogonalised(matrices: Array) -> Array:
    """Bring all singular values near 1, by Newton–Schulz steps."""
    x = matrices / (np.linalg.norm(matrices, axis=(-2, -1), keepdims=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return np.asarray(x)


def train(
    weights: Weights,
    planes: Sequence[Array],
    sigmas: tuple[float, float],
    n_steps: int,
    rate: float,
    seed: int = 0,
    leader: Weights | None = None,
) -> Iterator[tuple[float, Weights]]:
    """Yield the loss and the weights after each step, for noise within the range `sigmas`.

    `planes` have shape (height, width, 1). For guided weights they have two channels: a guide,
    which `leader` restores, and the one to learn.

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
        losses, slopes = zip(
            *each(
                lambda key: _slope(weights, planes, sigmas, key, leader),
                [(seed, step, task) for task in range(_TASKS)],
            ),
            strict=True,
        )
        size = rate * min((step + 1) / 30, 1 - step / n_steps)
        for part, momentum, power, *shares in zip(
            weights.learned, momenta, powers, *slopes, strict=True
        ):
            slope = np.sum(shares, axis=0)
            momentum += 0.07 * (slope - momentum)
            if part is weights.matrices:
                part -= size * _orthogonalised(momentum + 0.07 * (slope - momentum))
            else:
                power += max(0.01, 1 / (step + 1)) * (slope**2 - power)
                part -= 0.4 * size * momentum / (np.sqrt(power) + 1e-12)
        yield float(np.mean(losses)), _centred(weights)
