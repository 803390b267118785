"""Displays in scikit-learn's style. They need matplotlib, the extra "plot"."""

from mrfkit.plots.curves import BetaDisplay, HistoryDisplay
from mrfkit.plots.pictures import ComparisonDisplay, UncertaintyDisplay
from mrfkit.plots.residuals import ResidualDisplay

__all__ = [
    "BetaDisplay",
    "ComparisonDisplay",
    "HistoryDisplay",
    "ResidualDisplay",
    "UncertaintyDisplay",
]
