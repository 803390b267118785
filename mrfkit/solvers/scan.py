"""One raster scan of the recursive filter.

A row can start once the row above is a few pixels ahead. So a strip of rows advances together as
a slanted front, and every step of the filter is a vector operation over those rows.
"""

from dataclasses import dataclass

import numpy as np

from mrfkit.component import Array
from mrfkit.compute import kernel

_LANES = 64
#: The table's columns are evenly spaced in t / (KNEE + |t|), where t = y / √(w + spread²).
KNEE, COLUMNS = 4.0, 192


@dataclass(frozen=True)
class MomentTable:
    """E g, Var g / w, E d, Var d and Cov(g, d) / w, for a prediction error y = g + d + noise.

    Rows are evenly spaced in the log of w, the variance of g. The means are stored divided by
    √(w + spread²), which makes them vary slowly from row to row.
    """

    values: Array
    nodes: Array
    log_first: float
    log_step: float
    spread: float


class Window:
    """The pixels in the filter's state, as (row, column) offsets from the current one."""

    def __init__(self, offsets: Array, theta: Array, memory: int) -> None:
        offsets, theta = offsets[theta != 0], theta[theta != 0]
        depth, reach = np.abs(offsets).max(axis=0, initial=0)
        self.length = length = int(max(memory, 2 * reach + 1 if depth else reach + 1))
        self.depth, self.ahead = int(depth), int(reach)
        # Slot `up * length + age` holds the pixel `up` rows above, that entered `age` steps ago.
        up = -offsets[:, 0]
        self.slots = up * length + np.where(up > 0, reach, 0) - offsets[:, 1]
        self.theta = theta

    def scan(self, y: Array, noise: Array, table: MomentTable, vague: float) -> Array:
        """Filter a plane of zero mean. Negative `noise` variances mark pixels with no data."""
        out = np.zeros(y.shape)
        shape = self.depth, self.ahead, self.length
        lookup = table.values, table.nodes, table.log_first, table.log_step, table.spread
        _scan(y, noise, out, *shape, self.slots, self.theta, *lookup, vague)
        return out


@kernel
def _scan(
    y: Array,
    noise: Array,
    out: Array,
    depth: int,
    ahead: int,
    length: int,
    slots: Array,
    theta: Array,
    table: Array,
    nodes: Array,
    log_first: float,
    log_step: float,
    spread: float,
    vague: float,
) -> None:
    height, width = y.shape
    size, slant = (depth + 1) * length, length + ahead
    stored = np.full((height, width), vague)
    lanes = min(_LANES, height)
    cross, moments = np.zeros((size, lanes)), np.zeros((5, lanes))
    # The state is a ring for each row of the window: slots are renamed, never moved.
    ring = np.empty(size, np.int64)
    for top in range(0, height, lanes):
        rows = min(lanes, height - top)
        mean, cov = np.zeros((size, lanes)), np.zeros((size, size, lanes))
        for i in range(size):
            cov[i, i] = vague
        for step in range(width + ahead + length + slant * (rows - 1)):
            for i in range(size):
                ring[i] = i - i % length + (i - step) % length
            new = ring[0]
            # A lane is live from `ahead` pixels before its row starts until its state has emptied.
            low = max(0, (step - width - ahead - length) // slant + 1)
            high = min(rows, step // slant + 1)
            live = range(np.uint64(low), np.uint64(high))

            # The oldest pixel of each row leaves the window, and the next one takes its slot.
            for up in range(depth + 1):
                slot = ring[up * length]
                for lane in range(low, high):
                    row = top + lane - up
                    enters = step - slant * lane - (0 if up else ahead)
                    if row >= 0 and length <= enters < width + length:
                        out[row, enters - length] = mean[slot, lane]
                        stored[row, enters - length] = cov[slot, slot, lane]
                    known = up > 0 and row >= 0 and 0 <= enters < width
                    mean[slot, lane] = out[row, enters] if known else 0.0
                    cov[slot, slot, lane] = stored[row, enters] if known else vague
                for i in range(size):
                    if i != slot:
                        a, b = max(i, slot), min(i, slot)
                        for k in live:
                            cov[a, b, k] = 0.0

            # Predict, leaving the innovation out. Only the lower triangle of `cov` is kept.
            for i in range(size):
                for k in live:
                    cross[i, k] = 0.0
                for j in range(len(slots) if i != new else 0):
                    a, b, weight = max(i, ring[slots[j]]), min(i, ring[slots[j]]), theta[j]
                    for k in live:
                        cross[i, k] += weight * cov[a, b, k]
            for j in range(len(slots)):
                a, weight = ring[slots[j]], theta[j]
                for k in live:
                    mean[new, k] += weight * mean[a, k]
                    cross[new, k] += weight * cross[a, k]

            for lane in range(low, high):
                row, column = top + lane, step - slant * lane - ahead
                predicted, w = mean[new, lane], max(cross[new, lane], 0.0)
                if 0 <= column < width and noise[row, column] >= 0:
                    w = max(w + noise[row, column], 1e-12)
                    unit = np.sqrt(w + spread * spread)
                    t = (y[row, column] - predicted) / unit
                    place = (np.log(w) - log_first) / log_step
                    place = min(max(place, 0.0), len(table) - 1.000001)
                    i, j = int(place), int((t / (KNEE + abs(t)) + 1) * (COLUMNS // 2)) - 1
                    j = min(max(j, 0), len(nodes) - 2)
                    down, across = place - i, (t - nodes[j]) / (nodes[j + 1] - nodes[j])
                    for m in range(5):
                        # Past the table's end the means go on in a line, and the rest stay put.
                        part = across if m in (0, 2) else min(max(across, 0.0), 1.0)
                        left = table[i, j, m] + down * (table[i + 1, j, m] - table[i, j, m])
                        right = table[i, j + 1, m] + down * (
                            table[i + 1, j + 1, m] - table[i, j + 1, m]
                        )
                        moments[m, lane] = left + part * (right - left)
                    moments[0, lane] *= unit / w
                    moments[1, lane] = (moments[1, lane] - 1) / w
                    moments[2, lane] *= unit
                else:
                    # With no data, a faint pull to the mean keeps even an unstable model bounded.
                    w += 100 * vague
                    moments[0, lane], moments[1, lane] = -predicted / w, -1 / w
                    moments[2, lane], moments[3, lane], moments[4, lane] = 0.0, spread * spread, 0.0

            for i in range(size):
                for k in live:
                    mean[i, k] += cross[i, k] * moments[0, k]
                for j in range(i + 1):
                    if i == new or j == new:
                        a = j if i == new else i
                        for k in live:
                            gain = 1 + moments[4, k] + moments[1, k] * cross[new, k]
                            cov[i, j, k] = cross[a, k] * gain
                    else:
                        for k in live:
                            cov[i, j, k] += moments[1, k] * cross[i, k] * cross[j, k]
            for k in live:
                mean[new, k] += moments[2, k]
                cov[new, new, k] += moments[3, k] + moments[4, k] * cross[new, k]
