"""Displays of images."""

from typing import Any, Self

import numpy as np

from mrfkit.containers import Batch
from mrfkit.core.component import Array
from mrfkit.plots.base import Display, aspect, middle

_NO_DATA = "#7fa6c9"


class ComparisonDisplay(Display):
    """An image before and after, side by side.

    Parameters
    ----------
    before, after : ndarray of shape (height, width, n_channels)
        NaN is no data. Three channels are shown as colour, and any other number as their mean.
    is_labels : bool, default=False
        Whether `after` holds labels. Grey levels share the scale of `before`.
    aspect : float or "auto", default=1
        A pixel's height over its width.

    Attributes
    ----------
    ax_ : ndarray of two Axes
    figure_ : Figure
    images_ : list of AxesImage

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> noisy = np.random.default_rng(0).normal(np.tri(64), 0.5)
    >>> display = ComparisonDisplay.from_estimator(Segmenter().fit(noisy), noisy)
    >>> [ax.get_title() for ax in display.ax_]
    ['Before', 'After']
    """

    def __init__(
        self, before: Array, after: Array, is_labels: bool = False, aspect: float | str = 1.0
    ) -> None:
        self.before = before
        self.after = after
        self.is_labels = is_labels
        self.aspect = aspect

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, ax: Any = None, **extras: Any) -> Self:
        """Show the first image of X, and what a fitted estimator or pipeline makes of it.

        Of a volume this is the middle plane, and of a large image the middle 1024 pixels.
        """
        batch, is_labels = Batch.as_read_by(estimator, X), hasattr(estimator, "predict")
        after = middle(batch.align(estimator.transform(X, **extras), "result", not is_labels)[0])
        after = np.where(after < 0, np.nan, after) if is_labels else after
        first = batch.scenes[0]
        return cls(middle(first), after, is_labels, aspect(first)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on two Axes, or in the place of one."""
        ax = self._axes(ax, (9, 4.6))
        if np.size(ax) == 1:
            halves = ax.get_subplotspec().subgridspec(1, 2)
            ax.remove()
            ax = halves.subplots()
        self.ax_ = np.ravel(ax)
        greys = _limits(self.before if self.is_labels else self.after)
        labels = 0, np.nanmax(self.after, initial=1)
        self.images_ = [
            _show(self.ax_[0], "Before", self.before, greys, self.aspect),
            _show(
                self.ax_[1], "After", self.after, labels if self.is_labels else greys, self.aspect
            ),
        ]
        return self


class UncertaintyDisplay(Display):
    """The probability that each pixel's label is wrong.

    Parameters
    ----------
    uncertainty : ndarray of shape (height, width)
    aspect : float or "auto", default=1
        A pixel's height over its width.

    Attributes
    ----------
    ax_ : Axes
    figure_ : Figure
    image_ : AxesImage

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> noisy = np.random.default_rng(0).normal(np.tri(64), 1)
    >>> doubt = UncertaintyDisplay.from_estimator(Segmenter().fit(noisy), noisy).uncertainty
    >>> bool(doubt.diagonal().mean() > 10 * doubt[60, 3])
    True
    """

    def __init__(self, uncertainty: Array, aspect: float | str = 1.0) -> None:
        self.uncertainty = uncertainty
        self.aspect = aspect

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, ax: Any = None, **extras: Any) -> Self:
        """Show 1 − the greatest of `predict_proba`, on the part that `ComparisonDisplay` shows."""
        if not hasattr(estimator, "predict_proba"):
            raise ValueError(f"{type(estimator).__name__} has no predict_proba to show.")
        batch = Batch.as_read_by(estimator, X)
        chances = middle(batch.align(estimator.predict_proba(X, **extras), "result", None)[0])
        return cls(1 - chances.max(axis=-1), aspect(batch.scenes[0])).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the map and its colour bar."""
        ax = self._axes(ax)
        limits = 0, float(np.nanmax(self.uncertainty, initial=0.5))
        values = self.uncertainty[..., None]
        self.image_ = _show(ax, "Uncertainty", values, limits, self.aspect, "magma")
        self.figure_.colorbar(self.image_, ax=ax, label="Probability of a wrong label")
        return self


def _limits(values: Array) -> tuple[float, float]:
    """Choose a scale that a few hot pixels do not set."""
    known = values[~np.isnan(values)]
    low, high = np.quantile(known, [0.002, 0.998]) if known.size else (0, 1)
    return (low, high) if high > low else (known.min(), max(known.max(), known.min() + 1))


def _show(ax: Any, title: str, values: Array, limits: Any, aspect: Any, cmap: str = "gray") -> Any:
    ax.set(title=title, xticks=[], yticks=[], facecolor=_NO_DATA)
    if values.shape[-1] != 3:
        return ax.imshow(values.mean(axis=-1), cmap, clim=limits, aspect=aspect)
    colour = np.clip((values - limits[0]) / (limits[1] - limits[0]), 0, 1)
    return ax.imshow(np.dstack([np.nan_to_num(colour), ~np.isnan(colour[..., 0])]), aspect=aspect)
