"""The causal autoregressive prior of Chang et al. (2001)."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mrfkit.core.component import Array, check_count
from mrfkit.core.filters import median_of_nine, nearest_valid
from mrfkit.core.image import Image, thin
from mrfkit.core.problem import Observation
from mrfkit.core.statistics import robust_spread
from mrfkit.likelihoods import Cauchy, Density
from mrfkit.likelihoods.sensor.level import noise_level
from mrfkit.priors.base import Prior


class NSHP(Prior):
    """Each pixel is a weighted sum of earlier ones plus an innovation d.

    x(p) − mean = Σ θ(s) (x(p + s) − mean) + d(p), over a non-symmetric half-plane of offsets s.
    The planes of a volume, and channels, are taken one by one under the same model.

    Parameters
    ----------
    order : int, default=1
        How many rows up and columns across the offsets reach. Order 1 has the paper's four.
    innovation : Density, optional
        The density of d, `Cauchy` by default. An unset scale is matched to the residuals by
        `Density.scale_for`.
    theta : array-like, optional
        A weight for each of `offsets`. Fitted by least squares if unset.
    mean : float, optional
        Estimated if unset.

    Examples
    --------
    >>> NSHP().offsets.tolist()
    [[-1, -1], [-1, 0], [-1, 1], [0, -1]]
    """

    models = "grey levels"

    def __init__(
        self,
        order: int = 1,
        innovation: Density | None = None,
        theta: ArrayLike | None = None,
        mean: float | None = None,
    ) -> None:
        self.order = order
        self.innovation = innovation
        self.theta = theta
        self.mean = mean

    @property
    def offsets(self) -> Array:
        """The (row, column) steps to the pixels that predict the current one, in raster order."""
        steps = product(range(-self.order, 1), range(-self.order, self.order + 1))
        return np.array([step for step in steps if step < (0, 0)])

    def check(self) -> None:
        super().check()
        check_count("order", self.order)
        if self.innovation is not None:
            if not isinstance(self.innovation, Density):
                raise ValueError(f"innovation must be a Density, got {self.innovation!r}.")
            self.innovation.check()
        if self.theta is not None:
            theta = np.asarray(self.theta, dtype=float)
            if theta.shape != (len(self.offsets),) or not np.isfinite(theta).all():
                raise ValueError(f"theta must be {len(self.offsets)} finite numbers.")
        if self.mean is not None and not np.isfinite(self.mean):
            raise ValueError(f"mean must be finite, got {self.mean}.")

    def recursion(self) -> tuple[Array, Array, float, Density]:
        """Give the offsets, θ, the mean and the innovation of a fitted prior."""
        if self.theta is None or self.mean is None or self.innovation is None:
            raise ValueError("NSHP is not identified yet: fit a Restorer first.")
        return self.offsets, np.asarray(self.theta, dtype=float), self.mean, self.innovation

    def fit(self, problem: Observation, clean: Sequence[Image] | None = None) -> Self:
        image, noise = (None, 0.0) if clean else _with_white_noise(problem)
        images = list(clean or []) if image is None else [image]
        pixels = np.concatenate([image.pixels() for image in images])
        # A few wild pixels would otherwise set the whole model.
        low, high = np.quantile(thin(pixels, 2**16), [0.005, 0.995])
        low, high = (
            (low - 2 * (high - low), high + 2 * (high - low)) if high > low else (-np.inf, np.inf)
        )
        mean = float(pixels.clip(low, high).mean(dtype=float)) if self.mean is None else self.mean

        reach = np.max([(1, *image.shape)[-2:] for image in images], axis=0)
        usable = (np.abs(self.offsets) < reach).all(axis=1)
        rows = np.concatenate([_regressors(image, self.offsets[usable]) for image in images])
        if not len(rows) and len(pixels) > 256:
            raise ValueError("NSHP cannot be identified: no pixel has data at all of its offsets.")
        rows = rows[((rows >= low) & (rows <= high)).all(axis=1)] - mean
        moments = rows.T @ rows / max(len(rows), 1) - noise * np.eye(rows.shape[1])
        # Taking the noise away leaves its sampling error, so no direction may fall below that.
        tiny = 1e-12 * max(float(np.trace(moments)), 0) or 1e-30
        floor = max(noise * (0.02 + 4 / np.sqrt(len(rows) + 1)), tiny)
        strengths, directions = np.linalg.eigh(moments)
        moments = directions * np.maximum(strengths, floor) @ directions.T

        theta = np.zeros(len(usable)) if self.theta is None else np.asarray(self.theta, dtype=float)
        if self.theta is None:
            theta[usable] = np.linalg.solve(moments[1:, 1:], moments[1:, 0])
        residual = np.r_[1, -theta[usable]]
        innovation = self.innovation or Cauchy()
        shaped = innovation.replace(**innovation.guess(1.0))
        if innovation.scale is None:
            deviation = float(np.sqrt(residual @ moments @ residual))
            shaped = shaped.replace(scale=shaped.scale_for(deviation))
        return self.replace(theta=theta, mean=mean, innovation=shaped)


def _with_white_noise(problem: Observation) -> tuple[Image, float]:
    """Return the image in a form whose noise has a variance, and that variance."""
    image = problem.image
    additive = problem.additive
    if additive.density is None:
        variance = np.broadcast_to(additive.variance, image.values.shape)[image.valid].mean()
        return replace(image, values=additive.values), float(variance)
    filled = image.values if image.valid.all() else image.values[nearest_valid(image.valid)]
    smooth = median_of_nine(median_of_nine(filled))
    limit = 3 * max(
        robust_spread(thin((filled - smooth)[image.valid], 2**14)), additive.density.width
    )
    clipped = replace(image, values=smooth + np.clip(filled - smooth, -limit, limit))
    return clipped, noise_level(clipped) ** 2


def _regressors(image: Image, offsets: Array) -> Array:
    """List each valid pixel beside its predictors, where those are all valid too."""
    planes = (-1, *(1, *image.shape)[-2:])
    reach = int(np.abs(offsets).max(initial=0))
    valid = np.pad(image.valid.reshape(planes), [(0, 0), (reach, reach), (reach, reach)])
    values = image.values.reshape(*planes, image.n_channels)
    z, y, x = np.unravel_index(thin(np.flatnonzero(valid), 2**19 // image.n_channels), valid.shape)
    whole = np.ones(len(z), bool)
    for dy, dx in offsets:
        whole &= valid[z, y + dy, x + dx]
    z, y, x = z[whole], y[whole] - reach, x[whole] - reach
    columns = [values[z, y + dy, x + dx].ravel() for dy, dx in [(0, 0), *offsets]]
    return np.stack(columns, axis=1, dtype=float)
