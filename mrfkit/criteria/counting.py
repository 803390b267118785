"""The counts behind d_bw and BR, fast enough to take after every sweep."""

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.kernels import index, kernel


@kernel
def count_label(flat: Array, label: int) -> int:
    """Count the pixels of one label."""
    total = 0
    # Short runs are counted in narrow integers, of which a vector holds more.
    for start in range(0, len(flat), 2**14):
        run, count = flat[start : start + 2**14], np.uint16(0)
        for i in range(len(run)):
            count = np.uint16(count + np.uint16(run[i] == label))
        total += int(count)
    return total


@kernel
def count_boundary(labels: Array, has_holes: bool) -> int:
    """Count the pixels of a volume that have a first-order neighbour of another label."""
    depth, height, width = labels.shape
    flat, one, n_rows = labels.reshape(-1), index(1), depth * height
    # Columns count in bytes, of which a vector holds the most, and are emptied in time.
    marked, ends = np.zeros(width, np.uint8), np.empty(width + 2, labels.dtype)
    total = 0
    for row in range(n_rows):
        z, y, here = row // height, row % height, index(row * width)
        up, down = index((row - (y > 0)) * width), index((row + (y < height - 1)) * width)
        front = index((row - height * (z > 0)) * width)
        back = index((row + height * (z < depth - 1)) * width)
        for x in range(index(width)):
            ends[x + one] = flat[here + x]
        ends[0], ends[-1] = ends[1], ends[-2]
        if has_holes or depth > 1:
            for x in range(index(width)):
                label = flat[here + x]
                differs = _differs(label, ends[x], ends[x + one + one])
                differs |= _differs(label, flat[up + x], flat[down + x])
                differs |= _differs(label, flat[front + x], flat[back + x])
                marked[x] += differs & (label >= 0)
        else:
            for x in range(index(width)):
                label = flat[here + x]
                across = (label != ends[x]) | (label != ends[x + one + one])
                marked[x] += across | (label != flat[up + x]) | (label != flat[down + x])
        if row % 255 == 254 or row == n_rows - 1:
            total += int(marked.sum())
            marked[:] = 0
    return total


@kernel
def _differs(label: int, one: int, other: int) -> bool:
    return ((one != label) & (one >= 0)) | ((other != label) & (other >= 0))
