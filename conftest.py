import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot

matplotlib.use("agg")
settings.register_profile("mrfkit", max_examples=25, deadline=None, derandomize=True, database=None)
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
