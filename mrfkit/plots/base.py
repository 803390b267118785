"""What the displays share: their axes, and the part of the data that they show."""

from typing import Any

import numpy as np

from mrfkit.containers import Scene
from mrfkit.core import extras
from mrfkit.core.component import Array

_SIDE = 1024


class Display:
    """A figure's data. `plot` draws them, and sets `ax_` and `figure_`."""

    def _axes(self, ax: Any, size: tuple[float, float] | None = None) -> Any:
        extras.require("plot", type(self).__name__)
        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(figsize=size, layout="constrained")
        self.ax_, self.figure_ = ax, np.ravel(ax)[0].figure
        return ax


def middle(scene: Scene) -> Array:
    """Read the middle plane, or the middle of a large one, as (y, x, channels) with NaN."""
    sides = (1, _SIDE, _SIDE)[-len(scene.shape) :]
    starts = [max((n - side + 1) // 2, 0) for n, side in zip(scene.shape, sides, strict=True)]
    image = scene.read(tuple(slice(a, a + side) for a, side in zip(starts, sides, strict=True)))
    return image.with_nan().reshape(*(1, *image.shape)[-2:], -1)


def aspect(scene: Scene) -> float | str:
    """Give a pixel's height over its width."""
    return scene.spacing[-2] / scene.spacing[-1] if len(scene.shape) > 1 else "auto"
