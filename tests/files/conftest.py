import pytest


@pytest.fixture(autouse=True)
def in_a_folder(folder):
    """Every test here writes files."""


@pytest.fixture(params=["in memory", "lazy"])
def chunking(request, monkeypatch):
    """Run a test as for a small file, and as for a large one."""
    if request.param == "lazy":
        monkeypatch.setattr("mrfkit.files.lazy.CHUNK", 2**9)
