"""The objective by which fits are compared: the length of a code for the labels and the image.

Each label is coded given its neighbours, and then each value given its neighbours' values and the
levels that the labels stand for. Neighbours predict shading and texture, so those cost the same
under any labels. What labels can save is the cost of the edges that they lie on.
"""

import numpy as np
from scipy import special

from mrfkit.core.component import Array
from mrfkit.estimators.classes.points import Points

#: Neighbours are taken at each of these distances, in pixels, across which a soft edge is a step.
_DISTANCES = (4, 8)
#: This share of each side is left out, since a scan's margins would outweigh what is on the page.
_MARGIN = 0.08


def code_length(points: Points, values: Array, labels: Array, levels: Array) -> float:
    """Give the nats for each point, up to a constant. `levels` has the level at each point."""
    offsets = {tuple(map(tuple, points.offsets(distance))) for distance in _DISTANCES}
    inner = tuple(slice(int(_MARGIN * n), n - int(_MARGIN * n)) for n in points.valid.shape)
    arrays = [array[inner] for array in (points.valid, values, labels, levels)]
    return float(np.mean([_at(np.array(each), *arrays) for each in offsets]))


def _at(offsets: Array, valid: Array, values: Array, labels: Array, levels: Array) -> float:
    if not len(offsets):
        return 0.0
    corner = offsets.sum(axis=0)
    here, *before = (
        tuple(slice(c - s, n - s) for c, s, n in zip(corner, offset, valid.shape, strict=True))
        for offset in (0 * corner, *offsets)
    )
    is_known = np.logical_and.reduce([valid[window] for window in (here, *before)])
    if (count := np.count_nonzero(is_known)) == 0:
        return 0.0

    # A linear prediction, by least squares.
    columns = np.array(
        [levels[here], *(sum(a[w] for w in before) for a in (levels, values)), values[here]]
    )
    columns *= is_known[..., None]
    sums = columns.reshape(4, -1, values.shape[-1]).sum(axis=1, dtype=float)
    columns = columns.reshape(4, -1).astype(float)
    gram = (columns @ columns.T - sums @ sums.T / count) / count
    left = gram[3, 3] - gram[3, :3] @ np.linalg.lstsq(gram[:3, :3], gram[3, :3], 1e-9)[0]

    # The entropy of a label given those before it. Many classes share their statistics.
    base = min(int(labels.max()) + 1, 16)
    small = labels if base < 16 else labels % base
    keys = small[here] + sum(small[window] * base**n for n, window in enumerate(before, 1))
    shares = np.bincount(keys[is_known], minlength=base ** (len(before) + 1)) / count
    entropy = special.entr(shares).sum() - special.entr(shares.reshape(-1, base).sum(axis=1)).sum()
    return float(values.shape[-1] / 2 * np.log(max(left, 0) + 1e-9) + entropy)
