"""What pinned pixels say of the classes' levels."""

import warnings
from collections.abc import Sequence

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Image, thin
from mrfkit.core.statistics import robust_spread
from mrfkit.estimators.classes.mixture import by_brightness, least_gap, squared_distances
from mrfkit.exceptions import FitWarning

#: Fewer pinned pixels than this are exceptions, and no sample of a class.
_ENOUGH = 5


def informed(levels: Array, n_classes: int, images: Sequence[Image]) -> tuple[Array, Array]:
    """Move levels to their pinned pixels, where those are plainly elsewhere. Also tell which moved.

    Labels stay in order from dark to bright, so pins that would break the order move nothing.
    """
    unmoved = levels, np.zeros(len(levels), bool)
    if "pinned" not in images[0].extras:
        return unmoved
    pins = np.concatenate([i.extras["pinned"][..., 0][i.valid & _is_pinned(i)] for i in images])
    known = np.concatenate([i.values[i.valid & _is_pinned(i)] for i in images]).astype(float)
    samples = {k: known[pins == k] for k in range(n_classes) if np.sum(pins == k) >= _ENOUGH}
    if len(levels) < n_classes:
        if len(samples) < n_classes:
            return unmoved
        levels = np.array([sample.mean(axis=0) for sample in samples.values()])
    y = np.concatenate([image.some_pixels(2**14 // len(images) + 1) for image in images])
    steps = np.concatenate([thin(np.diff(i.pixels(), axis=0), 2**12) for i in images])
    variance = sum(robust_spread(step) ** 2 / 2 for step in steps.T)

    moved, is_moved = levels.copy(), np.full(n_classes, levels is not unmoved[0])
    for k, sample in samples.items():
        level = sample.mean(axis=0)
        if k in (0, n_classes - 1):
            # Pins on two levels mean that the boundary lies beyond the inner one.
            way = levels[1 if k == 0 else -2] - levels[k]
            way /= np.linalg.norm(way) or 1
            level += way * np.sqrt(max((sample @ way).var() - 2 * variance, 0))
        # Three standard errors, and a sixth of the gap, since people pin the plainest parts.
        slack = 3 * np.sqrt(variance / len(sample)) + least_gap(levels) / 6
        if np.linalg.norm(level - levels[k]) > slack:
            moved[k], is_moved[k] = level, True
    if not is_moved.any():
        return unmoved
    for _ in range(10):
        labels = squared_distances(y, moved).argmin(axis=0)
        for k in np.intersect1d(np.flatnonzero(~is_moved), labels).tolist():
            moved[k] = np.median(y[labels == k], axis=0)
    if (by_brightness(moved) == np.arange(n_classes)).all() and least_gap(moved) > 0:
        return moved, is_moved | np.isin(range(n_classes), list(samples))
    if len(samples) == n_classes:
        warnings.warn(
            "Labels go from dark to bright, but the pinned pixels do not, so they are taken for "
            "exceptions. For another order of the classes, give levels.",
            FitWarning,
            2,
        )
    return unmoved


def _is_pinned(image: Image) -> Array:
    return np.asarray(image.extras["pinned"][..., 0] >= 0)
