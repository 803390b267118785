"""Objects of one class that differ so much in brightness that a split would run between them."""

from dataclasses import replace
from functools import cache

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import thin
from mrfkit.core.statistics import robust_spread
from mrfkit.estimators.classes.drift import Fit
from mrfkit.estimators.classes.length import code_length
from mrfkit.estimators.classes.mixture import DRAWS, Draws

#: The contrasts to try for the faintest object, in deviations of the noise.
_CAPS = 6 * 1.6 ** np.arange(16)
#: Faint clutter, such as cytoplasm or ink from the back of a page, saves up to so many nats a point
#: if it counts as objects. Nor does a valley part it from the ground: at half its contrast it has
#: more than this share of the points that it has above.
_CLUTTER, _VALLEY = 0.13, 0.08
#: A valley is empty if, even with the feet of edges, it has under this share of the missed points.
_EMPTY = 0.25


def with_faint_objects(plain: Fit, drifting: Fit) -> Fit | None:
    """Limit the contrast of the points, if one of two fits then finds enough more objects."""
    points, lead = plain.points, plain.length - drifting.length
    noise = robust_spread(np.diff(points.listed(points.values)[:, -1], prepend=0)) / 2**0.5
    # Objects that were missed bend a field, so a small lead does not rule out the plain fit.
    fits = [plain] * bool(lead < _CLUTTER) + [drifting] * bool(lead > 0)
    found = [pair for fit in fits if noise for pair in _capped(fit, noise)]
    saving, best = max(found, key=lambda pair: pair[0], default=(0, None))
    return best if saving > _CLUTTER else None


def _capped(fit: Fit, noise: float) -> list[tuple[float, Fit]]:
    """List fits under each limit that has a valley below it, and how much shorter they are."""
    points, ground = fit.points, _mode(fit.points.listed(fit.even)[:, -1])
    contrast, caps = fit.even[..., -1] - ground, np.float32(noise * _CAPS)
    *others, farthest = np.sort(np.abs(fit.mixture.means[:, -1] - ground))
    caps = caps[(1.5 * caps < farthest) & (caps > max(others[1:], default=0))]
    if not len(caps):
        return []
    is_plain = fit.plain(noise)
    plain, found = abs(contrast[is_plain]), []
    # On this scale, faint objects and bright ones count alike.
    logs = np.arcsinh(contrast / np.float32(3 * noise))[..., None]

    def length(labels: Array) -> float:
        means = np.bincount(labels.ravel(), logs.ravel()) / (np.bincount(labels.ravel()) + 1e-9)
        return code_length(points, logs, labels, means.astype(np.float32)[labels][..., None])

    uncapped = cache(lambda: length(fit.labels))
    is_missed = fit.labels[is_plain] == np.abs(fit.mixture.means[:, -1] - ground).argmin()
    for cap in caps:
        in_valley, is_object = abs(plain / cap - 0.5) < 0.15, plain > 0.65 * cap
        if in_valley.sum() >= _VALLEY * is_object.sum():
            continue
        even = fit.even.copy()
        even[..., -1] = ground + contrast.clip(-cap, cap)
        capped = replace(points, values=(fit.field + fit.gain * even) * points.valid[..., None])
        mixture = Draws.of(points.listed(even), DRAWS // 4).optima(len(fit.mixture.means))[0]
        other = replace(fit, points=capped, mixture=mixture)
        saving = uncapped() - length(other.labels)
        # Clutter fades into the ground. Flat objects above an empty valley need no more proof.
        missed, sizes = np.sum(is_object & is_missed), points.listed(abs(contrast)) / cap
        is_empty = np.sum(abs(sizes - 0.5) < 0.15) < _EMPTY * missed
        found.append((saving + (missed > 30 and is_empty), other))
    return found


def _mode(values: Array) -> Array:
    """Give the middle of the shortest range that holds a third of the values."""
    values = np.sort(thin(values, DRAWS))
    third = len(values) // 3
    return np.asarray(
        values[np.argmin(values[third:] - values[: len(values) - third]) + third // 2]
    )
