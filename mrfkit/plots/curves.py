"""Displays of criteria and scores."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.utils.validation import check_is_fitted

from mrfkit.core.component import Array
from mrfkit.criteria import BoundaryRatio, LevelError, Quality, Slowdown
from mrfkit.plots.base import Display


class HistoryDisplay(Display):
    """The criteria over the iterations, and where each would stop the run.

    Parameters
    ----------
    history : dict of ndarray
        As an estimator's `history_`.
    stops : dict of int
        For some of the criteria, the iteration to mark.
    reason : str
        Why the run ended where it did.

    Attributes
    ----------
    ax_ : Axes
    figure_ : Figure
    lines_ : dict of Line2D

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> from mrfkit.priors import Ising
    >>> noisy = np.random.default_rng(0).normal(np.tri(64), 1)
    >>> sorted(HistoryDisplay.from_estimator(Segmenter(Ising(0.5)).fit(noisy)).stops)
    ['boundary_ratio', 'd_bw', 'q']
    """

    def __init__(self, history: Mapping[str, Array], stops: Mapping[str, int], reason: str) -> None:
        self.history = history
        self.stops = stops
        self.reason = reason

    @classmethod
    def from_estimator(cls, estimator: Any, *, jump: int = 2, ax: Any = None) -> Self:
        """Show `history_`, with the points at which `Slowdown` with this `jump` would stop."""
        check_is_fitted(estimator)
        history, stops = estimator.history_, {}
        for criterion in (LevelError(), BoundaryRatio(), Quality()):
            values, rule = history.get(criterion.name, ()), Slowdown(criterion, jump=jump)
            starts = ({criterion.name: list(values[: n + 1])} for n in range(len(values)))
            with suppress(StopIteration):
                stops[criterion.name] = next(
                    n for n, h in enumerate(starts) if rule.reason(h, None)
                )
        return cls(history, stops, estimator.stop_reason_).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw a line for each criterion, on a logarithmic scale."""
        ax, self.lines_ = self._axes(ax), {}
        for name, values in self.history.items():
            shown = np.where(np.isfinite(values) & (values > 0), values, np.nan)
            if np.isnan(shown).all():
                continue
            (line,) = ax.semilogy(shown, ".-" if len(shown) < 30 else "-", label=name)
            self.lines_[name] = line
            if (stop := self.stops.get(name)) is not None:
                ax.plot(stop, shown[stop], "o", color=line.get_color(), mec="black")
        if not self.lines_:
            ax.text(
                0.5, 0.5, "This solver records no criteria", ha="center", transform=ax.transAxes
            )
        if self.stops:
            ax.plot([], [], "o", color="white", mec="black", label="stops falling")
        ax.axvline(len(self.history["change"]) - 1, color="grey", ls="--", label=self.reason)
        ax.set(xlabel="Iteration", ylabel="Criterion")
        ax.xaxis.get_major_locator().set_params(integer=True)
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
        return self


class BetaDisplay(Display):
    """The score against the prior's strength β.

    Parameters
    ----------
    betas, scores : array-like of float
    used : float, optional
        The estimator's own β, to mark.

    Attributes
    ----------
    ax_ : Axes
    figure_ : Figure
    line_ : Line2D

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> noisy = np.random.default_rng(0).normal(np.tri(64), 1)
    >>> display = BetaDisplay.from_estimator(Segmenter(), noisy, betas=[0.1, 0.5])
    >>> int(display.scores.argmax())
    1
    """

    def __init__(self, betas: ArrayLike, scores: ArrayLike, used: float | None = None) -> None:
        self.betas = np.asarray(betas, dtype=float)
        self.scores = np.asarray(scores, dtype=float)
        self.used = used

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        betas: ArrayLike | None = None,
        scoring: Any = None,
        ax: Any = None,
    ) -> Self:
        """Fit and score a copy at each β: by default, within a factor of 4 of the tuned one."""

        def fitted(beta: float | None) -> Any:
            return clone(estimator).set_params(prior__beta=beta).fit(X, y)

        if betas is None:
            betas = (fitted(None).prior_.beta or 0.1) * 2 ** np.linspace(-2, 2, 9)
        score = check_scoring(estimator, scoring)
        scores = [score(fitted(float(beta)), X, y) for beta in np.ravel(betas)]
        used = getattr(getattr(estimator, "prior_", None), "beta", None)
        return cls(betas, scores, used if isinstance(used, int | float) else None).plot(ax)

    @classmethod
    def from_search(cls, search: Any, *, param: str = "prior__beta", ax: Any = None) -> Self:
        """Show a fitted `GridSearchCV`: at each β, the best score over its other parameters."""
        results = search.cv_results_
        tried = np.ma.filled(results[f"param_{param}"].astype(float), np.nan)
        betas = np.unique(tried[~np.isnan(tried)])
        return cls(betas, [results["mean_test_score"][tried == b].max() for b in betas]).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the curve, and mark its best point."""
        ax, order, best = self._axes(ax), np.argsort(self.betas), np.nanargmax(self.scores)
        (self.line_,) = ax.plot(self.betas[order], self.scores[order], ".-")
        label = f"best: β = {self.betas[best]:.3g}"
        ax.plot(self.betas[best], self.scores[best], "o", mec="black", label=label)
        if self.used is not None:
            ax.axvline(self.used, color="grey", ls="--", label=f"in use: β = {self.used:.3g}")
        ax.set(xlabel="β", ylabel="Score")
        ax.legend()
        return self
