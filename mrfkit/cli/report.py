"""What was estimated, as plain data and as text."""

import math
from typing import Any

import click
import numpy as np

_FITTED = ("levels", "likelihood", "prior", "solver")
_BRIEF = 12


def estimates(model: Any) -> dict[str, Any]:
    """Describe a fitted estimator in the types of JSON."""
    names = (*_FITTED, "n_iter", "stop_reason")
    return {
        name: _plain(getattr(model, f"{name}_")) for name in names if hasattr(model, f"{name}_")
    }


def as_text(found: dict[str, Any]) -> list[str]:
    lines = [f"{name}: {_brief(found[name])}" for name in _FITTED if name in found]
    return [f"[{found['variable']}]", *lines] if found.get("variable") else lines


def printable(text: str) -> str:
    """Show the bytes of a file name that are not UTF-8 as a replacement character."""
    return click.format_filename(text)


def tell(text: str, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def _plain(value: Any) -> Any:
    if hasattr(value, "get_params"):
        params = value.get_params(deep=False)
        return {"name": type(value).__name__} | {key: _plain(v) for key, v in params.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else type(value).__name__


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        params = {key: v for key, v in value.items() if key != "name" and v is not None}
        shown = (
            f"{k}={_brief(v)}" for k, v in params.items() if np.ndim(v) < 2 and np.size(v) <= _BRIEF
        )
        return f"{value['name']}({', '.join(shown)})"
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
