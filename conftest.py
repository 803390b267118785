import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot

# Two processes run the tests, and BLAS's idle threads would only take time from them.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# numba's cache has no lock, so each process that runs tests gets one of its own.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    caches = os.environ.get("NUMBA_CACHE_DIR", Path(__file__).parent / ".pytest_cache")
    os.environ["NUMBA_CACHE_DIR"] = str(Path(caches, worker))

matplotlib.use("agg")
settings.register_profile("mrfkit", max_examples=15, deadline=None, derandomize=True, database=None)
settings.load_profile("mrfkit")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Work in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
