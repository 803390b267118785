"""The prior on labels for blurred images."""

import math
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from mrfkit.core.component import Array
from mrfkit.core.lattice import Couplings
from mrfkit.priors.potts import Potts

# The weights and the widths of the attraction and of the repulsion, and the square of the distance
# at which both end. Small changes did no better on generated shapes under blurs of 0.7 to 2.5.
_NEAR, _FAR, _SQUARED_RADIUS = (8.0, 1.0), (3.0, 2.0), 13


class Outlines(Potts):
    """Outlines are smooth: near pixels tend to share a label, and further ones slightly not to.

    `Potts` counts the length of an outline, and so rounds corners and erases thin lines. Here a
    pair at the distance r costs β times a narrow Gaussian of r less a wide one. The second takes
    back most of what the first charges for length, and leaves the charge for bending.

    Parameters
    ----------
    beta : float or None, default=1.0
        The strength. Tuned if None.
    compatibility, bias, contrast
        As for `Potts`.

    References
    ----------
    S. Esedoḡlu, S. Ruuth and R. Tsai (2008). Threshold dynamics for high order geometric motions.
    Interfaces and Free Boundaries 10, 263–282.

    Examples
    --------
    >>> from scipy import ndimage
    >>> from mrfkit import Segmenter
    >>> lines = np.indices((96, 96)).sum(axis=0) % 16 < 3
    >>> image = np.random.default_rng(0).normal(ndimage.gaussian_filter(1.0 * lines, 1.5), 0.05)
    >>> labels = Segmenter(Outlines(), psf=1.5, levels=(0, 1)).fit_transform(image)
    >>> bool((labels == lines).mean() > 0.98)
    True
    """

    order, stencil, repels = 2, None, True

    def __init__(
        self,
        beta: float | None = 1.0,
        *,
        compatibility: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        contrast: float | None = None,
    ) -> None:
        self.beta = beta
        self.compatibility = compatibility
        self.bias = bias
        self.contrast = contrast

    def _pairs(self, beta: Array, spacing: tuple[float, ...]) -> Couplings:
        reach = math.isqrt(_SQUARED_RADIUS)
        offsets = np.array(list(product(range(-reach, reach + 1), repeat=len(spacing))))
        squares = np.square(offsets * np.divide(spacing, min(spacing))).sum(axis=1)
        offsets, squares = (a[squares <= _SQUARED_RADIUS] for a in (offsets, squares))
        near, far = (total * special.softmax(-squares / 2 / w**2) for total, w in (_NEAR, _FAR))
        return Couplings(offsets[squares > 0], beta * (near - far)[squares > 0])
