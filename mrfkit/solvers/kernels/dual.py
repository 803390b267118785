"""The line search of a deconvolution that keeps its result above a floor."""

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.kernels import kernel


@kernel
def slope_and_bend(
    free: Array, way: Array, spread: Array, floor: np.float32, length: np.float32
) -> tuple[float, float]:
    """Give Σ way × the change in max(free + length × spread × way, floor), and its derivative."""
    slope = bend = 0.0
    for i in range(len(free)):
        step = spread[i] * way[i]
        moved = free[i] + length * step
        slope += way[i] * (max(moved, floor) - max(free[i], floor))
        bend += way[i] * step * np.float32(moved >= floor)
    return slope, bend
