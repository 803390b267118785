"""The figure of `--plot`."""

from pathlib import Path
from typing import Any

from mrfkit.core import extras
from mrfkit.core.atomic import Checked

_SUFFIXES = (".png", ".pdf", ".svg")
_DISPLAYS = {
    "comparison": "ComparisonDisplay",
    "uncertainty": "UncertaintyDisplay",
    "history": "HistoryDisplay",
    "beta": "BetaDisplay",
    "residuals": "ResidualDisplay",
}


def check(path: Path, kind: str, model: Any) -> None:
    """Refuse a figure that could not be drawn or saved, before the work starts."""
    extras.require("plot", "--plot")
    if path.suffix.lower() not in _SUFFIXES or path.is_dir():
        raise ValueError(f"--plot needs a file that ends in {', '.join(_SUFFIXES)}.")
    if kind == "uncertainty" and not hasattr(model, "predict_proba"):
        raise ValueError("Only labels have an uncertainty to plot.")


def draw(kind: str, model: Any, data: Any, title: str) -> Any:
    from matplotlib.figure import Figure

    from mrfkit import plots

    figure = Figure((10, 5) if kind == "comparison" else (7, 5), layout="constrained")
    arguments = () if kind == "history" else (data,)
    getattr(plots, _DISPLAYS[kind]).from_estimator(model, *arguments, ax=figure.add_subplot())
    figure.suptitle(title, parse_math=False)
    return figure


def save(figure: Any, path: Path) -> None:
    with Checked(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)
