"""The threads that run compiled kernels.

Kernels are serial and release the GIL. numba's own parallel mode is unsafe under the threads and
forks of joblib and Dask, so Python threads run the kernels over bands instead.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import pairwise
from threading import Lock

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from mrfkit.core.component import Array

# Below this many array elements, waking a thread costs more than it saves.
_MIN_BAND = 200_000
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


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


def each[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over the threads. Work nested inside runs serially, since workers see no pool."""
    current, items = _pool.get(), list(items)
    if current is None or len(items) < 2:
        return [function(item) for item in items]
    return list(current[0].map(function, items))


def in_pieces(function: Callable[[slice], Array], size: int) -> Array:
    """Join the results for slices of a flat array, each small enough to stay in the cache."""
    return np.concatenate(each(function, (slice(i, i + 2**15) for i in range(0, size, 2**15))))


def in_bands[Result](
    function: Callable[[int, int], Result], n_rows: int, size: int
) -> list[Result]:
    """Call `function(first, last)` on bands of rows that hold `size` elements in all."""
    current = _pool.get()
    if current is None or size < 2 * _MIN_BAND:
        return [function(0, n_rows)]
    pool, count = current
    count = min(count, n_rows, size // _MIN_BAND)
    own, *others = pairwise(n_rows * band // count for band in range(count + 1))
    pending = [pool.submit(function, *band) for band in others]
    return [function(*own), *(future.result() for future in pending)]
