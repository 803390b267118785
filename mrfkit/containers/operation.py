"""What an estimator asks of the containers, and how it is done for a scene in memory."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import DTypeLike

from mrfkit.containers.lazy import ready
from mrfkit.containers.scene import Scene
from mrfkit.containers.survey import scattered
from mrfkit.core.component import Array
from mrfkit.core.image import Image

#: A tile holds at most about this many values, short of its halo.
TILE = 2**22
#: The windows of a view are all of a scene, up to this many pixels.
VIEWED = 2**20


@dataclass(frozen=True)
class Output:
    """What a result holds along its last axis: channels, one label, or each class's probability."""

    kind: Literal["values", "labels", "probabilities"] = "values"
    classes: Array | None = None

    def layout(self, scene: Scene) -> tuple[int, DTypeLike]:
        """Give the length of the last axis, and the type."""
        if self.classes is None:
            return scene.n_channels, scene.dtype
        if self.kind == "labels":
            return 1, self.classes.dtype
        return len(self.classes), np.float32

    @property
    def missing(self) -> float:
        return -1 if self.kind == "labels" else np.nan


@dataclass(frozen=True)
class View:
    """What is seen of a whole scene before any of it is solved.

    Attributes
    ----------
    is_tiled : bool
        Whether it will be solved in several tiles.
    overview : Image, optional
        The scene, or a miniature of a large one.
    windows : tuple of Image
        The scene, or scattered windows of a large one.
    """

    shape: tuple[int, ...]
    is_tiled: bool
    overview: Image | None = None
    windows: tuple[Image, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Operation(Protocol):
    """Plain functions of images. The containers call them now, or in a Dask graph."""

    @property
    def output(self) -> Output:
        """What `solve` gives."""

    @property
    def halo(self) -> int:
        """By how many pixels tiles must overlap."""

    @property
    def margin(self) -> int:
        """How far beyond its input `solve` works, which takes memory too."""

    @property
    def fills(self) -> bool:
        """Whether `solve` gives values in holes too."""

    def needs(self, view: View) -> tuple[bool, bool]:
        """Say whether a view that is still empty needs an overview, and whether windows."""

    def settle(self, view: View) -> Any:
        """Find the settings that all the tiles of a scene must share."""

    def solve(self, image: Image, settings: Any) -> Array:
        """Give the result for a tile or a whole scene, of shape (*shape, n)."""


def settings_of(
    scene: Scene, operation: Operation, is_tiled: bool = False, whole: Image | None = None
) -> Any:
    """Read what an operation needs to see and settle it, `later`. The `whole` may be at hand."""
    empty = View(scene.shape, is_tiled)
    needs_overview, needs_windows = operation.needs(empty)
    if not (needs_overview or needs_windows):
        return operation.settle(empty)
    overview, windows = None, []
    if needs_overview:
        overview = whole if whole and scene.is_small else scene.overview()
    if needs_windows:
        places = next(scattered(scene, VIEWED, 64))
        windows = [whole] if whole and scene.size <= VIEWED else list(map(scene.window, places))

    def settle(overview: Image | None, *windows: Image) -> Any:
        return operation.settle(replace(empty, overview=overview, windows=windows))

    return scene.later(settle, overview, *windows)


def settle_now(scene: Scene, operation: Operation, whole: Image | None = None) -> Any:
    """Give the settings for a scene that will be solved whole."""
    return ready([settings_of(scene, operation, whole=None if scene.is_lazy else whole)])[0]


def at_once(scene: Scene, operation: Operation) -> Array:
    """Give the result for all of a scene, now."""
    image = scene.read()
    return operation.solve(image, settle_now(scene, operation, image))
