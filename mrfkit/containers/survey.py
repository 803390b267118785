"""A bounded part of any amount of data, which is the same whether or not it is lazy."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from mrfkit.containers.lazy import ready
from mrfkit.containers.scene import LARGEST, WHOLE, Scene
from mrfkit.core.image import Image, Window
from mrfkit.core.tiling import Tiling

_WINDOWS, _SCENES = 128, 16
# So many pixels with data are enough to learn from.
_ENOUGH = 2**17


def scattered(scene: Scene, limit: int, count: int = _WINDOWS) -> Iterator[list[Window]]:
    """Yield the whole if it has at most `limit` pixels, or else rounds of scattered windows.

    A round holds a quarter of `limit`, and all the rounds together cover the scene.
    """
    grid = Tiling.of(scene.shape, scene.size if scene.size <= limit else limit // (4 * count))
    order = np.random.default_rng(0).permutation(len(grid))
    for start in range(0, len(grid), count):
        yield [grid[i] for i in np.sort(order[start : start + count])]


@dataclass(frozen=True)
class Survey:
    """All of some scenes, or windows of some of them: those that have data."""

    found: Mapping[Scene, list[Image]]

    @classmethod
    def of(cls, scenes: Sequence[Scene], partly: bool = False) -> Survey:
        """Read the scenes. With `partly`, data in only some channels count too."""
        limit = max(WHOLE // scenes[0].n_channels, 2 * _ENOUGH)
        total = sum(scene.size for scene in scenes)
        found: dict[Scene, list[Image]] = {}
        n_valid = 0
        for places in _rounds(scenes, limit, total):
            images = ready([scene.window(window) for scene, window in places])
            for (scene, _), image in zip(places, images, strict=True):
                if image.valid.any() or (partly and image.partial is not None):
                    found.setdefault(scene, []).append(image)
                    n_valid += int(np.count_nonzero(image.valid))
            # Where data are scarce, look further.
            n_read = sum(image.valid.size for images in found.values() for image in images)
            if n_valid >= min(_ENOUGH, limit // 8) or n_read >= limit:
                break
        _check_size([image for images in found.values() for image in images], scenes[0].name)
        return cls(found)

    def images(self, name: str = "X") -> list[Image]:
        """List what was read, and refuse to if that is nothing."""
        if not self.found:
            raise ValueError(f"{name} has no data: every pixel is NaN or masked.")
        return [image for images in self.found.values() for image in images]

    def whole(self, scene: Scene) -> Image | None:
        """Give a scene, if it was read whole."""
        return next((i for i in self.found.get(scene, ()) if i.shape == scene.shape), None)

    def from_overviews[T](self, function: Callable[[Image, tuple[int, ...]], T]) -> dict[Scene, T]:
        """Call a function with the overview and the shape of each scene."""

        def overview(scene: Scene) -> Any:
            is_at_hand = scene.is_small and not scene.is_lazy
            return (self.whole(scene) if is_at_hand else None) or scene.overview()

        results = ready([s.later(function, overview(s), s.shape) for s in self.found])
        return dict(zip(self.found, results, strict=True))

    def mapped(self, functions: Mapping[Scene, Callable[[Image], Image]]) -> Survey:
        """Put the images of some scenes through a function of each scene's own."""
        changed = {scene: list(map(f, self.found[scene])) for scene, f in functions.items()}
        return Survey({**self.found, **changed})


def _check_size(images: list[Image], name: str) -> None:
    """Refuse values that are all but zero. A part of an image may be so, but not all of it."""
    size = 0.0
    # Nearly always the first pixel will do.
    for values in chain((i.values.flat[:1] for i in images), (i.values for i in images)):
        size = max(size, float(values.max()), -float(values.min()))
        if size >= 1 / LARGEST:
            return
    if size:
        raise ValueError(
            f"{name} has values of size {size:.3g} at most, under the limit of {1 / LARGEST:g}. "
            "Rescale it."
        )


def _rounds(
    scenes: Sequence[Scene], limit: int, total: int
) -> Iterator[list[tuple[Scene, Window | None]]]:
    if total <= limit:
        yield [(scene, None) for scene in scenes]
        return
    count = min(len(scenes), max(_SCENES, math.ceil(len(scenes) * limit / (4 * total))))
    order = np.random.default_rng(0).permutation(len(scenes))
    for start in range(0, len(scenes), count):
        group = [scenes[i] for i in np.sort(order[start : start + count])]
        turns = [scattered(scene, limit // count, max(_WINDOWS // count, 4)) for scene in group]
        while places := [
            (scene, window)
            for scene, turn in zip(group, turns, strict=True)
            for window in next(turn, [])
        ]:
            yield list(places)
