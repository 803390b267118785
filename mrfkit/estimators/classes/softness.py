"""Finding the width of soft edges, where no `psf` is given."""

import numpy as np
from scipy import ndimage

from mrfkit.core.blur import Psf
from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.estimators.classes.em import first_labels
from mrfkit.estimators.classes.sharp import misfit

#: The deviations of a Gaussian blur that are tried. Labels follow the noise, so that sharp edges
#: fit best with none, and a blur of 2 may show as 0.4.
_WIDTHS = (0, 0.4, 0.8, 1.6)
#: A fit starts from the first deviation, and stays between the others.
_FIRST, _NARROWEST, _WIDEST = 1.2, 0.3, 3.0


def seems_soft(image: Image, levels: Array, most: float) -> bool:
    """Tell whether blurred labels explain an image better than sharp ones, to a `most` misfit."""
    labels, y = first_labels(image, levels), image.values - levels[0].astype(image.values.dtype)
    sharp = np.equal.outer(labels, np.arange(len(levels))).astype(np.float32)
    left = []
    for width in _WIDTHS:
        shares = ndimage.gaussian_filter(sharp, width, axes=range(labels.ndim))
        shares /= np.maximum(shares.sum(axis=-1, keepdims=True), 1e-6)
        known = shares[image.valid].astype(float)
        left.append(y - shares @ np.linalg.lstsq(known.T @ known, known.T @ y[image.valid])[0])
    best = int(np.argmin([np.square(each[image.valid]).sum() for each in left]))
    return best > 0 and misfit(left[best], image.valid, levels) < most


def gaussian(width: float = _FIRST) -> Psf:
    """Make a kernel for a plane, whose shape is the same at every width."""
    radius = round(3 * _WIDEST)
    line = np.exp(-((np.arange(-radius, radius + 1) / width) ** 2) / 2)
    return Psf(np.outer(line, line)[..., None] / line.sum() ** 2, (radius, radius))


def width_of(psf: Psf) -> float:
    """Give the deviation of such a kernel."""
    middle, beside = psf.kernel[psf.centre[0], psf.centre[1] : psf.centre[1] + 2, 0]
    return float((2 * np.log(middle / beside)) ** -0.5)


def refocused(psf: Psf, expected: Array, left: Array) -> Psf:
    """Take a Gauss–Newton step. More variance in a blur adds half as much of the Laplacian."""
    slope = ndimage.laplace(expected.astype(float), axes=(0, 1)) * (left != 0) / 2
    size, variance = np.abs(slope).max() or 1.0, width_of(psf) ** 2
    step = np.vdot(slope / size, left / size) / (np.square(slope / size).sum() or 1.0)
    limits = max(variance / 2, _NARROWEST**2), min(2 * variance, _WIDEST**2)
    return gaussian(np.sqrt(np.clip(variance + step, *limits)))
