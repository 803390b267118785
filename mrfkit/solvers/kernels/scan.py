"""One raster scan of the recursive filter.

A row can start once the row above is a few pixels ahead. So a strip of rows advances together as
a slanted front, and every step of the filter is a vector operation over those rows.
"""

from dataclasses import dataclass

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.kernels import index, kernel

_LANES = 128
#: The table's columns are evenly spaced in t / (KNEE + |t|), where t = y / √(w + spread²).
KNEE, COLUMNS = 4.0, 192


@dataclass(frozen=True)
class MomentTable:
    """E g, Var g / w, E d, Var d / w and Cov(g, d) / w, for a prediction error g + d + noise.

    Rows are evenly spaced in the bits of w, the variance of g, which is a cheap logarithm. The
    means are stored divided by √(w + spread²), which makes them vary slowly from row to row.
    """

    values: Array
    nodes: Array
    first_bits: int
    step_bits: int
    spread: float


def table_rows(least: float, most: float) -> Array:
    """Choose the values of w: 4 to an octave, or fewer over a very wide range."""
    first, last = np.floor(np.log2(least)), np.ceil(np.log2(most))
    step = 2**50 if last - first <= 20 else 2**51
    bits = np.exp2([first, last]).view(np.int64)
    return np.arange(bits[0], bits[1] + 1, step).view(float)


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
        lookup = table.values, table.nodes, table.first_bits, table.step_bits, table.spread
        # Under faint noise, variances are small differences of large numbers.
        theta = self.theta.astype(np.float32 if vague < 1e3 else np.float64)
        _scan(y, noise, out, *shape, self.slots, theta, lookup, vague)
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
    lookup: tuple[Array, Array, int, int, float],
    vague: float,
) -> None:
    height, width = y.shape
    size, slant = (depth + 1) * length, length + ahead
    stored = np.empty((height, width), np.float32)
    lanes = min(_LANES, height)
    cross, moments = np.zeros((size, lanes), theta.dtype), np.zeros((5, lanes), theta.dtype)
    seen, work = np.zeros((2, lanes)), np.zeros((5, lanes))
    # The state is a ring for each row of the window: slots are renamed, never moved.
    ring = np.empty(size, np.int64)
    for top in range(0, height, lanes):
        rows = min(lanes, height - top)
        mean, cov = np.zeros((size, lanes)), np.zeros((size, size, lanes), theta.dtype)
        for i in range(size):
            cov[i, i] = vague
        for step in range(width + ahead + length + slant * (rows - 1)):
            for i in range(size):
                ring[i] = i - i % length + (i - step) % length
            new = ring[0]
            # A lane is live from `ahead` pixels before its row starts until its state has emptied.
            low = max(0, (step - width - ahead - length) // slant + 1)
            high = min(rows, step // slant + 1)
            # Whole vectors are quicker than ragged ones, and idle lanes just see no data.
            low, high = low // 16 * 16, min(rows, (high + 15) // 16 * 16)
            live = range(index(low), index(high))

            # The oldest pixel of each row leaves the window, and the next one takes its slot.
            for up in range(depth + 1):
                slot = ring[up * length]
                for lane in range(low, high):
                    k, row = index(lane), top + lane - up
                    enters = step - slant * lane - (0 if up else ahead)
                    if row >= 0 and length <= enters < width + length:
                        out[index(row), index(enters - length)] = mean[slot, k]
                        stored[index(row), index(enters - length)] = cov[slot, slot, k]
                    known = up > 0 and row >= 0 and 0 <= enters < width
                    mean[slot, k] = out[index(row), index(enters)] if known else 0.0
                    cov[slot, slot, k] = stored[index(row), index(enters)] if known else vague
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
                row, column = index(top + lane), step - slant * lane - ahead
                inside = 0 <= column < width
                seen[0, index(lane)] = y[row, index(column)] if inside else 0.0
                seen[1, index(lane)] = noise[row, index(column)] if inside else -1.0
            _look_up(moments, work, seen, mean[new], cross[new], live, *lookup, vague)

            for i in range(size):
                for k in live:
                    mean[i, k] += cross[i, k] * moments[0, k]
                for j in range(i + 1):
                    if i == new or j == new:
                        a = j if i == new else i
                        for k in live:
                            gain = np.float32(1) + moments[4, k] + moments[1, k] * cross[new, k]
                            cov[i, j, k] = cross[a, k] * gain
                    else:
                        for k in live:
                            cov[i, j, k] += moments[1, k] * cross[i, k] * cross[j, k]
            for k in live:
                mean[new, k] += moments[2, k]
                cov[new, new, k] += moments[3, k] + moments[4, k] * cross[new, k]


@kernel
def _look_up(
    moments: Array,
    work: Array,
    seen: Array,
    predicted: Array,
    variance: Array,
    live: range,
    table: Array,
    nodes: Array,
    first_bits: int,
    step_bits: int,
    spread: float,
    vague: float,
) -> None:
    """Fill `moments` with E g / w, (Var g − w) / w², E d, Var d and Cov(g, d) / w."""
    w, unit, error, down, column = work[0], work[1], work[2], work[3], work[4]
    least = np.int64(first_bits).view(np.float64)
    for k in live:
        w[k] = max(variance[k] + seen[1, k], least)
        unit[k] = np.sqrt(w[k] + spread * spread)
        error[k] = (seen[0, k] - predicted[k]) / unit[k]
        place = (np.float64(w[k]).view(np.int64) - first_bits) / step_bits
        down[k] = min(max(place, 0.0), len(table) - 1.000001)
        place = (error[k] / (KNEE + abs(error[k])) + 1) * (COLUMNS // 2) - 1
        column[k] = min(max(place, 0.0), len(nodes) - 2.0)
    for k in live:
        # Clamped again as integers, so that not even a NaN can index outside the table.
        i, j = (
            min(index(down[k]), index(len(table) - 2)),
            min(index(column[k]), index(len(nodes) - 2)),
        )
        one = index(1)
        lower, across = down[k] - i, (error[k] - nodes[j]) / (nodes[j + one] - nodes[j])
        for m in range(5):
            left = table[i, j, m] + lower * (table[i + one, j, m] - table[i, j, m])
            right = table[i, j + one, m]
            right += lower * (table[i + one, j + one, m] - right)
            # Past the table's end the means go on in a line, and the rest stay put.
            part = across if m % 2 == 0 and m < 4 else min(max(across, 0.0), 1.0)
            moments[m, k] = left + part * (right - left)
    for k in live:
        # With no data, a faint pull to the mean keeps even an unstable model bounded.
        has_data = seen[1, k] >= 0
        inverse = 1 / (w[k] if has_data else variance[k] + 100 * vague)
        moments[0, k] = inverse * (moments[0, k] * unit[k] if has_data else -predicted[k])
        moments[1, k] = inverse * (moments[1, k] - 1 if has_data else -1.0)
        moments[2, k] = moments[2, k] * unit[k] if has_data else 0.0
        moments[3, k] = moments[3, k] * w[k] if has_data else spread * spread
        moments[4, k] = moments[4, k] if has_data else 0.0
