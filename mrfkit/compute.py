"""Compiled kernels, and the threads that run them.

Kernels are serial and release the GIL. numba's own parallel mode is unsafe under the threads and
forks of joblib and Dask, so Python threads run the kernels over bands instead.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from pickle import UnpicklingError
from threading import Lock
from typing import Any, TypeVar, cast

import joblib
import numba
import numpy as np
from numba.core.caching import FunctionCache
from threadpoolctl import ThreadpoolController

from mrfkit.component import Array

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

#: Hot loops index with this and take no slices: a signed index is tested for wrap-around and a
#: slice counts references, and either one can keep a loop from being vectorised.
index: Any = np.uint64

# Below this many array elements, waking a thread costs more than it saves.
_MIN_BAND = 200_000
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's cache on disk, which only costs time if it cannot be read or written."""

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):
            return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except (OSError, EOFError, UnpicklingError):
            # The index is written first, and could now point to the code of an older release.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def kernel(function: Function) -> Function:
    """Compile on first use. Kernels assume finite input."""
    options = {"nogil": True, "fastmath": True, "error_model": "numpy", "forceinline": True}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No folder is writable, as in a read-only container.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Let `each` and `in_bands` use `n_jobs` threads; None means every core."""
    count = joblib.cpu_count() if n_jobs is None else joblib.effective_n_jobs(n_jobs)
    with ThreadPoolExecutor(count) as pool:
        token = _pool.set((pool, count) if count > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)


def thread_count() -> int:
    """Say how many threads `each` has here."""
    return 1 if (current := _pool.get()) is None else current[1]


class _SingleBlas:
    """Keeps BLAS to one thread while any thread is inside. Its setting is one for the process."""

    def __init__(self) -> None:
        self._lock, self._inside = Lock(), 0

    @cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


single_blas = _SingleBlas()


def each(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over the threads. Work nested inside runs serially, since workers see no pool."""
    current, items = _pool.get(), list(items)
    if current is None or len(items) < 2:
        return [function(item) for item in items]
    return list(current[0].map(function, items))


def in_pieces(function: Callable[[slice], Array], size: int) -> Array:
    """Join the results for slices of a flat array, each small enough to stay in the cache."""
    return np.concatenate(each(function, (slice(i, i + 2**15) for i in range(0, size, 2**15))))


def in_bands(function: Callable[[int, int], Result], n_rows: int, size: int) -> list[Result]:
    """Call `function(first, last)` on bands of rows that hold `size` elements in all."""
    current = _pool.get()
    if current is None or size < 2 * _MIN_BAND:
        return [function(0, n_rows)]
    pool, count = current
    count = min(count, n_rows, size // _MIN_BAND)
    own, *others = pairwise(n_rows * band // count for band in range(count + 1))
    pending = [pool.submit(function, *band) for band in others]
    return [function(*own), *(future.result() for future in pending)]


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
