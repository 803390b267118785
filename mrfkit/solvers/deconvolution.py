"""The step towards blurred data: the scene that explains them and stays near a guess."""

import numpy as np

from mrfkit.core.blur import Blur
from mrfkit.core.component import Array
from mrfkit.solvers.kernels.dual import slope_and_bend

#: Conjugate gradients end once a squared slope is this share of the first, or after so many steps.
#: A photograph takes two, and a sparse volume all. More change a result by under 0.02 dB.
_TOLERANCE, _STEPS = 0.01, 12
#: Newton's method follows the pixels that reach or leave the floor along a step.
_NEWTON = 3


def nearest(
    blur: Blur, y: Array, variance: Array, guess: Array, spread: Array, floor: float, ratio: float
) -> Array:
    """Minimise Σ (y − blur(x))² / variance + Σ (x − guess)² / spread over scenes x ≥ floor.

    The minimum is max(guess + spread × blur.adjoint(u), floor) for some u on the frame, which
    conjugate gradients find. So borders, holes (of infinite variance) and the floor are all exact.
    `ratio` is about variance / spread. The data and the guess are overwritten.
    """
    weights, gains = np.reciprocal(np.sqrt(variance)), 1 / (blur.power / ratio + 1)
    variance[weights == 0] = 0
    free, least = guess, np.float32(max(floor, -1e30))
    way, last, first_size, last_size = np.zeros_like(y), np.zeros_like(y), 0.0, np.inf
    for _ in range(_STEPS):
        slope = y - blur(np.maximum(free, least))
        steepest = weights * blur.filtered(weights * slope, gains, blur.shape)
        size = _dot(slope, steepest)
        if not size > _TOLERANCE * (first_size := first_size or size):
            break
        way *= max(size - _dot(last, steepest), 0) / last_size
        way += steepest
        last, last_size, noise, back = slope, size, variance * way, blur.adjoint(way)
        rise, own, length = _dot(slope, way), _dot(noise, way), 0.0
        for _ in range(_NEWTON):
            flat = free.ravel(), back.ravel(), spread.ravel()
            spent, bend = slope_and_bend(*flat, least, np.float32(length))
            length += (rise - spent - length * own) / (bend + own)
        y -= length * noise
        back *= spread
        back *= length
        free += back
        del back, noise, steepest  # A volume's transforms need the room.
    return np.maximum(free, least, out=free)


def _dot(a: Array, b: Array) -> float:
    # BLAS would add in an order that depends on its threads.
    return float(np.einsum("i,i", a.ravel(), b.ravel()))
