"""Where a lazy result is computed: on local threads or on a cluster, with a progress bar."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from tqdm import tqdm

from mrfkit.cli.report import printable
from mrfkit.containers.lazy import is_lazy
from mrfkit.core import extras
from mrfkit.core.atomic import Checked

_BAR = {"disable": None, "bar_format": "{l_bar}{bar}| {elapsed}<{remaining}", "smoothing": 0}


def status(text: str) -> Any:
    """Show a line on a terminal for the time of a `with` block."""
    return tqdm(desc=printable(text), bar_format="{desc}", leave=False, disable=None)


@dataclass(frozen=True)
class Workers:
    """A `distributed` client, or else a number of threads."""

    client: Any
    n_threads: int

    def spooled(self, array: Any, stem: Path, title: str) -> Any:
        """Compute a lazy array into one file a chunk, and give an array that reads those.

        Chunks then finish in any order, and a lost one is simply done again, whereas most formats
        want one writer that goes from top to bottom.
        """
        if not is_lazy(array):
            return array
        import dask
        import dask.array as da

        def path(block_id: tuple[int, ...]) -> str:
            return f"{stem.absolute()}-{'-'.join(map(str, block_id))}.npy"

        blocks = np.ndenumerate(array.to_delayed())
        self._compute([dask.delayed(_save)(path(i), block) for i, block in blocks], title)
        return da.map_blocks(
            lambda block_id: np.load(path(block_id), mmap_mode="r"),
            chunks=array.chunks,
            meta=array._meta,
            dtype=array.dtype,
        )

    def _compute(self, tasks: list[Any], title: str) -> None:
        import dask
        from dask.callbacks import Callback

        if self.client is None:
            keys = {task.key for task in tasks}
            # Leaving the pool waits for its threads, so that none writes after a Ctrl-C.
            with (
                ThreadPoolExecutor(self.n_threads) as pool,
                tqdm(desc=printable(title), total=len(keys), **_BAR) as bar,
                Callback(posttask=lambda key, *_: bar.update(key in keys)),
            ):
                dask.compute(*tasks, scheduler=pool)
            return
        from distributed import as_completed

        futures = self.client.compute(tasks)
        try:
            for future in tqdm(as_completed(futures), printable(title), len(futures), **_BAR):
                future.result()
        finally:
            self.client.cancel(futures)


def _save(path: str, block: Any) -> None:
    with Checked(Path(path)) as file:
        np.save(file, block)


@contextmanager
def workers(cluster: str | None, jobs: int | None) -> Iterator[Workers]:
    """Start or join a cluster, if one is named."""
    if cluster is None:
        yield Workers(None, jobs or joblib.cpu_count())
        return
    extras.require("cluster", "--cluster")
    from distributed import Client

    # Even with no dashboard the scheduler serves its status, which only this machine should see.
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = {"threads_per_worker": jobs or 1, "scheduler_kwargs": quiet}
    where: Any = {"n_workers": int(cluster), **local} if cluster.isdigit() else {"address": cluster}
    if where.get("n_workers") == 0:
        raise ValueError("--cluster needs at least one process.")
    with Client(**where) as client:
        yield Workers(client, 1)
