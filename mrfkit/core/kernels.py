"""Compiling kernels, and the small ones that several packages share."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

from mrfkit.core.component import Array

#: Hot loops index with this and take no slices: a signed index is tested for wrap-around and a
#: slice counts references, and either one can keep a loop from being vectorised.
index: Any = np.uint64


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's cache on disk, which only costs time if it cannot be read or written."""

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):
            return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except OSError, EOFError, UnpicklingError:
            # The index is written first, and could now point to the code of an older release.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use. Kernels assume finite input."""
    options = {"nogil": True, "fastmath": True, "error_model": "numpy", "forceinline": True}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No folder is writable, as in a read-only container.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def argmax(planes: Array) -> Array:
    """Give `planes.argmax(axis=0)` in a narrow type, without NumPy's transposed copy."""
    best, top = np.zeros(planes.shape[1:], np.min_scalar_type(-len(planes))), planes[0].copy()
    for k in range(1, len(planes)):
        np.maximum(best, (planes[k] > top) * best.dtype.type(k), out=best)
        np.maximum(top, planes[k], out=top)
    return best


@kernel
def fast_exp(x: np.float32) -> np.float32:
    """Return exp(x) for x <= 0 to float32 precision, in a form that LLVM vectorises."""
    f = np.float32
    power = max(x, f(-60)) * f(1.4426950408889634)
    whole = np.rint(power)
    r = (power - whole) * f(0.6931471805599453)
    tail = f(1 / 6) + r * (f(1 / 24) + r * (f(1 / 120) + r * f(1 / 720)))
    series = f(1) + r * (f(1) + r * (f(0.5) + r * tail))
    return f(series * np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32))


@kernel
def half_tanh(log_odds: np.float32) -> np.float32:
    """Return tanh(log_odds / 2), which is 2p − 1, by a rational fit that is exact to float32."""
    f = np.float32
    x = min(max(log_odds, f(-16)), f(16))
    s = x * x
    top = f(0.0168046746) + s * (f(1.11584194e-4) + s * (f(1.70934667e-7) + s * f(2.97052469e-11)))
    bottom = f(0.116942669) + s * (f(1.63506325e-3) + s * (f(5.32782547e-6) + s * f(3.32571906e-9)))
    return f(x * (f(0.5) + s * top) / (f(1) + s * bottom))
