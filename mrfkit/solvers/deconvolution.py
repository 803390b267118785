"""Scenes that explain blurred data, under Gaussian priors."""

import numpy as np

from mrfkit.core.blur import Blur
from mrfkit.core.component import Array
from mrfkit.solvers.kernels.dual import slope_and_bend

#: Conjugate gradients end once a squared slope is this share of the first, or after so many steps.
#: A photograph takes one or two, and more change it by under 0.02 dB.
_TOLERANCE, _STEPS = 0.01, 12
#: Newton's method follows the pixels that reach or leave the floor along a step.
_NEWTON = 3
#: A first guess takes so many steps, for a scene that is alike over so many pixels.
_FIRST_STEPS, _LENGTH = 12, 10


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


def wiener(blur: Blur, y: Array, variance: Array) -> Array:
    """Give the likeliest scene whose power falls with the square of the frequency.

    Unlike a filter, this leaves open what lies beyond the frame and in holes.
    """
    known, space = np.isfinite(variance), tuple(range(y.ndim - 1))
    variance = np.where(known, variance, 0)
    mean = y.mean(space, float, where=known).astype(np.float32)
    errors = (y - mean) * known
    spectrum = 1 / (_LENGTH**-2 + blur.squared_frequencies)
    spectrum = spectrum * (np.square(errors).mean(space, where=known) / spectrum.mean())
    seen, typical = spectrum * blur.power, variance.mean(space, where=known)

    def filtered(u: Array, gains: Array) -> Array:
        return np.asarray(known * blur.filtered(u, gains, blur.shape))

    u, way, last = np.zeros_like(y), np.zeros_like(y), np.inf
    for _ in range(_FIRST_STEPS):
        steepest = filtered(errors, 1 / (seen + typical))
        if not (size := _dot(errors, steepest)) > 0:
            break
        way, last = steepest + size / last * way, size
        change = filtered(way, seen) + variance * way
        length = size / _dot(way, change)
        u += length * way
        errors -= length * change
    return np.asarray(mean + blur.filtered(u, spectrum * blur.transfer.conj(), blur.scene))


def _dot(a: Array, b: Array) -> float:
    # BLAS would add in an order that depends on its threads.
    return float(np.einsum("i,i", a.ravel(), b.ravel()))
