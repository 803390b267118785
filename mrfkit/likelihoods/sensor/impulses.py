"""Impulses: pixels whose value has been replaced by one that says nothing of the scene."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from mrfkit.core.component import Array

_RING = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j])
_ROW = np.array([(0, j) for j in range(-4, 5) if j])
#: So many of the impulses may stay because they have company.
_MISSED = 1e-3


def mended(planes: Array, deviation: Callable[[Array], Array], share: float, span: float) -> Array:
    """Draw each pixel to its neighbours' median, by the probability that it is an impulse.

    A true pixel is near some of its neighbours, within the noise's `deviation` at their value and
    their own spread. An impulse lies anywhere in a `span` of values.
    """
    height, width = planes.shape[1:]
    around = _ROW if height == 1 else _ROW[:, ::-1] if width == 1 else _RING
    reach = np.abs(around).max(axis=0)
    padded = np.pad(planes, [(0, 0), *zip(reach, reach, strict=True)], "reflect")
    # Where impulses are common, a few like neighbours prove nothing.
    company = min(int(stats.binom.isf(_MISSED, len(around), share)), 3)
    result = planes.copy()
    rows = max(2**15 // width, 1)
    for n, top in np.ndindex(len(planes), -(-height // rows)):
        y = result[n, top * rows : (top + 1) * rows]
        shifted = (padded[n, top * rows + i :, j:][: len(y), :width] for i, j in around + reach)
        others = np.sort(np.stack(list(shifted), axis=-1)).astype(float)
        median = others[..., 3] / 2 + others[..., 4] / 2
        gap = np.sort(np.abs(others - y[..., None]))[..., company]
        scale = 0.5 * np.hypot(deviation(median), 2 * (others[..., 5] - others[..., 2]))
        # Student's t with six degrees of freedom, since scenes have heavy tails.
        density = 0.383 / scale * (1 + np.minimum(gap / scale, 1e9) ** 2 / 6) ** -3.5
        is_true = 1 / (1 + share / span / ((1 - share) * density))
        y[:] = median + is_true * (y - median)
    return result
