"""Small robust measures of residuals and labels."""

import math

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import thin
from mrfkit.core.lattice import neighbours, pairs


def robust_spread(values: Array) -> float:
    """Measure a spread that outliers leave alone, and that is zero only for constant values."""
    distance = np.abs(values - np.median(values))
    return float(1.4826 * np.median(distance) or distance.mean())


def binary_unit(size: float) -> float:
    """Give a power of two near a size. Dividing by it is exact, and lets float32 hold any units."""
    return math.ldexp(1.0, math.frexp(size)[1])


def neighbour_correlation(residuals: Array, labels: Array) -> float:
    """Correlate residuals (*shape, channels) between adjacent pixels of one label; 0 at least."""
    limit = (
        3 * np.quantile(np.abs(thin(residuals[labels >= 0], 4096)), 0.8, axis=0).astype(float)
        + 1e-200
    )
    clipped = np.clip(residuals / limit, -1, 1).astype(np.float32)
    product = power = 0.0
    for offset in np.eye(labels.ndim, dtype=int):
        here, there = pairs(offset, labels.shape)
        alike = ((labels[here] == labels[there]) & (labels[here] >= 0))[..., None]
        a, b = (clipped[here] * alike).ravel(), (clipped[there] * alike).ravel()
        product += float(np.einsum("i,i", a, b))
        power += float(np.einsum("i,i", a, a) + np.einsum("i,i", b, b)) / 2
    return max(product / power, 0.0) if power else 0.0


def repetition(correlation: float) -> float:
    """Count the pixels of a plane that tell as much as one would, if its noise were its own.

    Only the eight nearest count, so it is at most 9. What is alike over longer distances is more
    often the scene's own texture than noise, and smoothing would not remove it.
    """
    return (1 + 2 * correlation) ** 2


def lone_share(labels: Array) -> float:
    """Return the share of labelled pixels that have no neighbour of their own label."""
    company = np.zeros(labels.shape, bool)
    for offset in neighbours(3, labels.ndim)[0]:
        if np.abs(offset).max() == 1:
            here, there = pairs(offset, labels.shape)
            company[here] |= labels[here] == labels[there]
    return float(np.mean(~company[labels >= 0]))


def principal_axes(channels: Array, valid: Array) -> tuple[Array, Array]:
    """Find the directions in which channels (n_channels, ...) change together, in units of noise.

    Return them as columns, weakest first, and from 0 to 1 how far each shows the same scene as the
    strongest. Unrelated channels stay apart, since a mixture would have the edges of them all.
    """
    fine, coarse = (_steps(channels, valid, length) for length in (1, 4))
    gram, scene = (steps @ steps.T + 1e-9 * np.eye(len(steps)) for steps in (fine, coarse))
    # White noise adds 2/4 to a squared step between means of four. Take off all but its doubt.
    count = coarse.shape[1]
    np.fill_diagonal(scene, np.maximum(scene.diagonal() - count / 2, 5 * count**0.5 + 1e-9))
    likeness = np.maximum(*(abs(g) / np.outer(*[g.diagonal() ** 0.5] * 2) for g in (gram, scene)))
    # Unrelated pictures reach a correlation of 0.3 by chance, and colours are seldom under 0.6.
    kinship = np.clip((likeness - 0.3) / 0.3, 0, 1)
    basis = np.linalg.eigh(gram * kinship)[1]
    return basis, (basis[:, -1] ** 2 @ kinship @ basis**2).round(2)


def _steps(channels: Array, valid: Array, length: int) -> Array:
    """Give the channels' steps between two runs of pixels along the last axis."""
    count = valid.shape[-1] // (2 * length)
    runs = channels[..., : 2 * length * count].reshape(len(channels), -1, 2, length)
    is_whole = valid[..., : 2 * length * count].reshape(-1, 2 * length).all(axis=1)
    steps = runs[:, thin(np.flatnonzero(is_whole), 2**15)].mean(axis=-1, dtype=float) @ [1, -1]
    # A few strong edges must not decide. Shortening a step keeps its direction.
    return np.asarray(steps * 20 / np.maximum(np.abs(steps).max(axis=0), 20))
