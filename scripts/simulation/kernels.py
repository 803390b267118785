"""Point spread functions: of a lens in or out of focus, and of a shaken camera."""

import numpy as np
from scipy import ndimage

from simulation.scenes import between


def _grid(radius):
    return np.mgrid[-radius : radius + 1, -radius : radius + 1]


def gaussian(rng):
    widths = between(rng, 0.35, 2.8) * between(rng, 0.8, 1.25, (2, 1, 1))
    return np.exp(-np.square(_grid(int(4 * widths.max()) + 1) / widths).sum(axis=0) / 2)


def disc(rng):
    radius = rng.uniform(1, 6)
    return (radius + 0.5 - np.hypot(*_grid(int(radius) + 1))).clip(0, 1)


def shake(rng):
    """Follow a path whose velocity wanders."""
    radius = rng.integers(3, 13)
    velocity = rng.normal(0, rng.uniform(0, 2), 2) + rng.normal(0, 0.2, (200, 2)).cumsum(axis=0)
    path = velocity.cumsum(axis=0) - velocity.cumsum(axis=0).mean(axis=0)
    edges = np.arange(-radius - 2.5, radius + 3)
    visits = np.histogram2d(*(path * radius / abs(path).max()).T, [edges, edges])[0]
    return ndimage.gaussian_filter(visits, 0.5)


def kernel(rng):
    """Draw a kernel of any kind, which sums to 1."""
    weights = rng.choice([gaussian, disc, shake], p=[0.48, 0.1, 0.42])(rng)
    return weights / weights.sum()
