"""The display of residuals."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import optimize

from mrfkit.containers import Batch
from mrfkit.core.component import Array
from mrfkit.core.contracts import offers
from mrfkit.core.image import thin
from mrfkit.core.lattice import pairs
from mrfkit.core.statistics import robust_spread
from mrfkit.likelihoods import Cauchy, Density, Gaussian, Laplacian
from mrfkit.plots.base import Display, middle
from mrfkit.priors.protocols import Autoregressive


class ResidualDisplay(Display):
    """A histogram of residuals, with densities fitted to them by maximum likelihood.

    Parameters
    ----------
    residuals : ndarray
        NaN is left out.
    densities : sequence of Density, optional
        An unset scale is fitted. By default `Gaussian`, `Laplacian` and `Cauchy`.
    name : str, default="Residual"

    Attributes
    ----------
    ax_ : Axes
    figure_ : Figure
    densities_ : list of Density
    lines_ : list of Line2D

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> noisy = np.random.default_rng(0).normal(10 * np.tri(64), 3)
    >>> display = ResidualDisplay.from_estimator(Segmenter().fit(noisy), noisy)
    >>> round(display.densities_[0].scale)
    3
    """

    def __init__(
        self, residuals: Array, densities: Sequence[Density] | None = None, name: str = "Residual"
    ) -> None:
        self.residuals = residuals
        self.densities = densities
        self.name = name

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, densities: Sequence[Density] | None = None, ax: Any = None
    ) -> Self:
        """Show what a fitted estimator leaves of X: X less its result, or less each label's level.

        Under an `NSHP` prior it is the innovation of X instead, as in Chang et al. (2001).
        """
        batch, is_labels = Batch.as_read_by(estimator, X), hasattr(estimator, "predict")
        values = middle(batch.scenes[0])
        if offers(getattr(estimator, "prior_", None), Autoregressive):
            offsets, theta, mean, _ = estimator.prior_.recursion()
            residuals = values - mean
            for offset, weight in zip(offsets, theta, strict=True):
                (here, there), shifted = (
                    pairs(offset, values.shape[:2]),
                    np.full_like(values, np.nan),
                )
                shifted[here] = values[there] - mean
                residuals -= weight * shifted if weight else 0
            return cls(residuals, densities, "Innovation").plot(ax)
        result = middle(batch.align(estimator.transform(X), "result", not is_labels)[0])
        if is_labels:
            labels, result = result[..., 0], np.full_like(values, np.nan)
            for label in np.unique(labels[labels >= 0]):
                members = (labels == label) & ~np.isnan(values[..., 0])
                result[members] = np.median(values[members], axis=0) if members.any() else np.nan
        return cls(values - result, densities).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the histogram and the densities, on a logarithmic scale that shows the tails."""
        known = np.asarray(self.residuals, float)[~np.isnan(self.residuals)]
        if not known.size:
            raise ValueError("There are no residuals to show: the middle of the image has no data.")
        ax, reach = self._axes(ax), 1.3 * np.quantile(np.abs(known), 0.998) or 1.0
        counts, edges = np.histogram(known, 101, (-reach, reach))
        heights, r = counts / (known.size * np.diff(edges)), np.linspace(-reach, reach, 801)
        ax.stairs(heights, edges, fill=True, color="0.8", label="Histogram")
        wanted = self.densities or [Gaussian(), Laplacian(), Cauchy()]
        self.densities_, self.lines_ = [_fitted(d, thin(known, 2**15)) for d in wanted], []
        for density in self.densities_:
            label = f"{type(density).__name__}, scale {density.width:.3g}"
            # A user's class may have left out its constant.
            log_density = density.finite_logpdf(r, np.zeros(1)) - density.log_total()
            self.lines_ += ax.plot(r, np.exp(log_density), label=label)
        ax.set(
            yscale="log", ylim=(heights[counts > 0].min() / 2, 2 * heights.max()), ylabel="Density"
        )
        ax.set_xlabel(self.name, parse_math=False)
        ax.legend(loc="lower center")
        return self


def _fitted(density: Density, residuals: Array) -> Density:
    spread = robust_spread(residuals) or 1.0
    shaped = density.replace(**density.guess(spread))

    def cost(step: float) -> float:
        scaled = shaped.replace(scale=spread * np.exp(step))
        return -float(scaled.finite_logpdf(residuals, np.zeros(1)).mean())

    if density.scale is not None:
        return shaped
    return shaped.replace(
        scale=float(spread * np.exp(optimize.minimize_scalar(cost, bounds=(-7, 7)).x))
    )
