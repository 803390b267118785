"""Classes that each have a spread of their own: the default likelihood of `Segmenter`."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, special

from mrfkit.core.component import Array
from mrfkit.core.contracts import closed_form_of
from mrfkit.core.image import thin
from mrfkit.likelihoods.densities import StudentT
from mrfkit.likelihoods.density import closed_form

_DFS = np.array([1.0, 1.5, 2, 3, 5, 8, 15, 30, 100, 300])


class Clusters(StudentT):
    """A multivariate Student density for each class, around its level.

    Classes may differ in spread, channels may be correlated, and the tails are as heavy as the
    data ask for. On plain Gaussian noise it comes out as `Gaussian`, near enough.

    Parameters
    ----------
    scale : float, optional
        The noise's spread, pooled over classes and channels.
    df : float, optional
        Degrees of freedom.
    shapes : array-like of shape (n_classes, n_channels, n_channels), optional
        Each class's scatter matrix, divided by scale². Whatever is unset is estimated.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> noisy = 10 * np.tri(64) + np.random.default_rng(0).normal(0, 2, (64, 64))
    >>> round(Segmenter(likelihood=Clusters()).fit(noisy).likelihood_.scale)
    2
    """

    def __init__(
        self, scale: float | None = None, df: float | None = None, shapes: ArrayLike | None = None
    ) -> None:
        self.scale = scale
        self.df = df
        self.shapes = shapes

    def guess(self, spread: float) -> dict[str, float]:
        return {name: value for name, value in super().guess(spread).items() if name != "shapes"}

    def _distances(self, y: Array, levels: Array) -> tuple[Array, Array]:
        """Return the squared Mahalanobis distance to each class, and the log of its volume."""
        count, channels = levels.shape
        shapes = np.asarray(np.eye(channels) if self.shapes is None else self.shapes, dtype=float)
        if self.shapes is not None and shapes.shape != (count, channels, channels):
            raise ValueError(f"shapes must have shape {(count, channels, channels)}.")
        roots = self.width * np.linalg.cholesky(
            np.broadcast_to(shapes, (count, channels, channels))
        )
        volumes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        if channels > 1:
            whitened = (
                (y - level) @ linalg.inv(r).T for level, r in zip(levels, roots, strict=True)
            )
            return np.stack([np.einsum("nc,nc->n", z, z) for z in whitened]), volumes
        z = (y.T - levels) / roots[:, 0]
        # Without this, a wide dark class would claim pixels brighter than a narrow bright one.
        for outer, side in ((levels.argmin(), np.minimum), (levels.argmax(), np.maximum)):
            z[outer] -= side(z[outer], 0) * (1 - roots[outer, 0, 0] / roots.max())
        return z * z, volumes

    def _rank(self, channels: int) -> int:
        """Count the channels that are not constant and do not repeat others."""
        if self.shapes is None or channels == 1:
            return channels
        shape = np.mean(np.asarray(self.shapes, dtype=float), axis=0)
        unit = np.sqrt(np.maximum(shape.diagonal(), 5e-3 * shape.diagonal().mean()))
        return max(int(np.sum(np.linalg.eigvalsh(shape / np.outer(unit, unit)) > 4e-3)), 1)

    @closed_form
    def class_logpdf(self, y: Array, levels: Array) -> Array:
        distances, volumes = self._distances(y, levels)
        return _student(distances, self.df or np.nan, self._rank(levels.shape[1])) - volumes

    @closed_form_of("logpdf", "standard_logpdf", "class_logpdf")
    def step(
        self,
        y: Array,
        weights: Array,
        levels: Array,
        move_levels: bool,
        last: Self | None,
        whiteness: float,
    ) -> tuple[Self, Array]:
        """Take an M-step from the fit `last`, given class `weights` of shape (classes, n).

        With a `whiteness` of 0 the residuals are blurred edges and stains rather than noise. Then
        tails stay light and classes share a spread, or the widest would claim every pixel in doubt.
        """
        channels = y.shape[1]
        df, influence = self.df or 30.0, weights
        if last is not None:
            distances = last._distances(y, levels)[0]
            # Pixels far from every class are outliers, and have no say at all.
            span = np.ptp(levels, axis=0) @ np.ptp(levels, axis=0) / last.width**2
            influence = weights = weights * (distances.min(axis=0) < 100 * channels + span)
            if whiteness > 0.5:
                df = self.df or _likeliest_df(distances, weights, last._rank(channels))
                influence = weights * (df + last._rank(channels)) / (df + distances)
        mass = influence.sum(axis=1)
        if move_levels:
            levels = (
                levels
                + (influence @ (y - y[0]) + mass[:, None] * (y[0] - levels))
                / (mass + 1e-9)[:, None]
            )
        scatter = np.stack(
            [((y - level).T * w) @ (y - level) for level, w in zip(levels, influence, strict=True)]
        )
        pooled = scatter.sum(axis=0) / mass.sum()
        # Noise-free classes, and channels that repeat each other, still need some spread.
        floor = 1e-6 * np.diag(pooled).mean() + 1e-6 * np.var(levels, axis=0).mean() or 1.0
        ridge = np.diag(1e-3 * np.diag(pooled) + floor)
        # A small class borrows its shape from the others.
        borrowed = 10 * channels + 0.02 * mass[:, None, None]
        scatter = (scatter + borrowed * pooled) / (mass[:, None, None] + borrowed)
        # Among many colours, a class's own shape helps even then.
        scatter = (
            ridge
            + pooled
            + max(whiteness, 0.5 * (channels > 1 and len(levels) > 2)) * (scatter - pooled)
        )
        variance = np.diag(pooled + ridge).mean()
        fitted = self.replace(
            scale=self.scale or float(np.sqrt(variance)),
            df=float(df),
            shapes=scatter / variance if self.shapes is None else self.shapes,
        )
        return fitted, levels


def _student(distances: Array, df: float, channels: int) -> Array:
    norm = special.gammaln((df + channels) / 2) - special.gammaln(df / 2)
    norm -= channels / 2 * np.log(df * np.pi)
    return np.asarray(norm - (df + channels) / 2 * np.log1p(distances / df))


def _likeliest_df(distances: Array, weights: Array, channels: int) -> float:
    """Choose the degrees of freedom, each at its own best scale."""
    chosen = thin(np.arange(distances.shape[1]), 2**12)
    distances, weights = distances[:, chosen].ravel(), weights[:, chosen].ravel()
    keep = weights > 0.01
    distances, weights = distances[keep] + 1e-6, weights[keep] / weights[keep].sum()
    fits = []
    for df in _DFS:
        size = 1.0
        for _ in range(3):
            influence = weights / (df + distances / size)
            size = influence @ distances / (channels * influence.sum())
        fits.append(
            weights @ _student(distances / size, df, channels) - channels / 2 * np.log(size)
        )
    return float(_DFS[np.argmax(fits)])
