"""Telling Dask's arrays from others, without importing it."""

import sys
from typing import Any


def is_lazy(array: Any) -> bool:
    # Whoever holds a Dask array has imported Dask; nobody else should wait for it.
    return "dask.array" in sys.modules and isinstance(array, sys.modules["dask.array"].Array)


def ready(things: list[Any]) -> list[Any]:
    """Compute whichever of these are lazy, together."""
    dask = sys.modules.get("dask")
    return list(dask.compute(*things, traverse=False)) if dask else things
