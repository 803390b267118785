"""A bounded part of any amount of data, which is the same whether or not it is lazy."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mrfkit.containers.scene import WHOLE, Scene, ready
from mrfkit.image import Image, Window
from mrfkit.sampling import Tiling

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


def survey(scenes: Sequence[Scene]) -> dict[Scene, list[Image]]:
    """Read all the scenes, or windows of some of them, and keep what has data."""
    limit = max(WHOLE // scenes[0].n_channels, 2 * _ENOUGH)
    total = sum(scene.size for scene in scenes)
    found: dict[Scene, list[Image]] = {}
    n_valid = 0
    for places in _rounds(scenes, limit, total):
        images = ready([scene.window(window) for scene, window in places])
        for (scene, _), image in zip(places, images, strict=True):
            if image.valid.any():
                found.setdefault(scene, []).append(image)
                n_valid += int(np.count_nonzero(image.valid))
        # Where data are scarce, look further.
        n_read = sum(image.valid.size for images in found.values() for image in images)
        if n_valid >= min(_ENOUGH, limit // 8) or n_read >= limit:
            break
    return found


def pieces(found: dict[Scene, list[Image]], name: str) -> list[Image]:
    """List the images of a survey, and refuse one that has none."""
    if not found:
        raise ValueError(f"{name} has no data: every pixel is NaN or masked.")
    return [image for images in found.values() for image in images]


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
