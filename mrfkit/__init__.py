"""Restore and segment noisy images with Markov random fields."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mrfkit.estimators.restorer import Restorer
    from mrfkit.estimators.segmenter import Segmenter

__all__ = ["Restorer", "Segmenter"]


def __getattr__(name: str) -> object:
    # scikit-learn takes a second to import, which `mrfkit --help` should not wait for.
    if name in __all__:
        return getattr(import_module(f"mrfkit.estimators.{name.lower()}"), name)
    raise AttributeError(f"module 'mrfkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
