"""Measuring a point spread function."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from mrfkit.core.component import Array

#: Light is kept where it is so many deviations above the ground, after a blur of each width. Wide
#: blurs find the faint cones of a widefield microscope.
_SEEN, _WIDTHS = 3, (1, 2, 4)
#: Noise alone reaches about five deviations somewhere in a large image.
_CLEAR = 7
#: A last axis this short holds colours.
_CHANNELS = 4


def psf_from_bead(image: ArrayLike) -> Array:
    """Make a kernel for `psf` from the image of one bead.

    The background is taken off, what does not stand out of its noise or lies apart from the bead
    is set to zero, and the bead's middle is moved to the centre, to a fraction of a pixel.

    Parameters
    ----------
    image : array-like
        One channel with up to three axes of space, at the pixel size of the images to restore. The
        bead should be well under the resolution and not saturated, and its light should end within
        the image.

    Returns
    -------
    ndarray
        The kernel, which sums to 1 and has odd sides. It is cut to the bead's light.

    Examples
    --------
    >>> y, x = np.indices((64, 64))
    >>> bead = 900 * np.exp(-((y - 29.6) ** 2 + (x - 35.2) ** 2) / (2 * 1.5**2))
    >>> kernel = psf_from_bead(np.random.default_rng(0).poisson(100 + bead))
    >>> bool(kernel.argmax() == kernel.size // 2), round(float(kernel.max()), 2)
    (True, 0.07)
    """
    values = np.asanyarray(image)
    if values.dtype.kind not in "iuf" or not 1 <= values.ndim <= 3 or values.size < 3:
        raise ValueError(
            f"A bead's image must hold numbers on one to three axes, got shape {values.shape}."
        )
    values = np.ma.filled(values.astype(float), np.nan)
    if not np.isfinite(values).all():
        raise ValueError("The bead's image contains NaN or infinity. Crop it to the bead.")
    if values.ndim == 3 and values.shape[-1] <= _CHANNELS:
        raise ValueError(f"A bead's image must have one channel, but has shape {values.shape}.")
    for axis in range(values.ndim)[-2:]:  # The background may slope.
        first, last = (np.median(values.take(end, axis)) for end in (0, -1))
        ramp = np.linspace(0, last - first, values.shape[axis])
        values -= ramp.reshape(-1, *[1] * (values.ndim - 1 - axis))
    # A hot pixel has no bright neighbours.
    steady = ndimage.gaussian_filter(ndimage.median_filter(values, footprint=_cross(values)), 1)
    peak = np.unravel_index(steady.argmax(), values.shape)
    if steady.max() + steady.min() < 2 * np.median(steady):
        raise ValueError("No bead stands out of this image: it must be bright on a dark ground.")
    steps = np.diff(values, axis=int(np.argmax(values.shape)))
    noise = float(np.median(np.abs(steps)) / 0.95 or np.abs(steps).mean())
    # Haze may fill most of a stack, so the background is that of its darkest parts.
    smooth = ndimage.gaussian_filter(values, _WIDTHS[1])
    is_dark = smooth <= np.quantile(smooth, 0.05) + 4 * noise * _gain(values, _WIDTHS[1])
    light = values - values[is_dark].mean()
    return _centred(light * _lit(light, peak, noise), peak)


def _cross(values: Array) -> Array:
    return np.asarray(ndimage.generate_binary_structure(values.ndim, 1))


def _gain(values: Array, width: float) -> float:
    """Give the share of white noise's deviation that a Gaussian blur leaves."""
    return float((2 * np.sqrt(np.pi) * width) ** (-sum(n > 1 for n in values.shape) / 2))


def _lit(light: Array, peak: tuple[np.intp, ...], noise: float) -> Array:
    """Find the pixels around a peak whose light stands out of the noise."""
    is_lit = np.zeros(light.shape, bool)
    for width in _WIDTHS:
        # What has been found must not spread over the ground.
        smooth = ndimage.gaussian_filter(light * ~is_lit, width, mode="constant")
        least = noise * _gain(light, width)
        if not (is_lit.any() or smooth[peak] > _CLEAR * least):
            raise ValueError("No bead stands out of the background of this image.")
        pieces, _ = ndimage.label(is_lit | (smooth > _SEEN * least))
        is_lit = pieces == pieces[peak]
    return is_lit


def _centred(light: Array, peak: tuple[np.intp, ...]) -> Array:
    """Make a kernel whose centre is the middle of the upper three quarters of a peak."""
    near = tuple(slice(max(p - 1, 0), p + 2) for p in peak)
    core = np.maximum(light - light[near].max() / 4, 0)
    pieces, _ = ndimage.label(core)
    middle = np.array(ndimage.center_of_mass(core * (pieces == pieces[near].max())))
    whole = np.rint(middle).astype(int)
    reach = np.abs(np.argwhere(light) - whole).max(axis=0)
    padded = np.pad(light, np.c_[reach, reach])
    kernel = padded[tuple(slice(w, w + 2 * r + 1) for w, r in zip(whole, reach, strict=True))]
    kernel = ndimage.shift(kernel, whole - middle, mode="grid-constant")
    return np.asarray(kernel / kernel.sum())
