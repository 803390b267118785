"""Bounded samples of images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Image, Window, thin
from mrfkit.core.tiling import Tiling

_GAP = 4


@dataclass(frozen=True)
class Sample:
    """Windows of a collection that hold a bounded number of pixels.

    `mosaic` lays them end to end with gaps of no data between. Those have no influence on their
    neighbours, so whatever learns from one image can learn from a collection.
    """

    windows: list[tuple[int, Window]]
    gap: int = _GAP

    @classmethod
    def of(
        cls,
        images: Sequence[Image],
        budget: int,
        side: int,
        rare: bool = False,
        varied: bool = False,
    ) -> Sample:
        """Take whole images if they fit the budget, or else tiles of about `side` pixels across.

        With `rare`, look through all tiles for values that the chosen ones lack. With `varied`,
        pass over flat ones, such as a masked background.
        """
        widest = np.max([image.shape for image in images], axis=0)[:-1].prod()
        if sum(image.shape[-1] for image in images) * widest <= budget:
            return cls.whole(images)
        tilings = [Tiling.of(image.shape, side**2) for image in images]
        places = [(i, number) for i, tiling in enumerate(tilings) for number in range(len(tiling))]
        tiles = [(i, tilings[i][number]) for i, number in thin(np.array(places), 2**12).tolist()]
        counts = np.array([_content(images[i], window, varied) for i, window in tiles])
        # Nearly empty tiles cost as much as full ones.
        usable = np.flatnonzero(counts >= counts.max() / (3 if varied else 8))
        size = max(images[i].valid[window].size for i, window in tiles)
        chosen = set(thin(usable, int(np.clip(budget // size, 1, 1024))))
        if rare and len(chosen) < len(usable):
            # A tile much darker or brighter than the chosen ones holds a rare class.
            lows, highs = np.transpose(
                [_extremes(images[tiles[t][0]], tiles[t][1]) for t in usable]
            )
            inside = np.isin(usable, list(chosen))
            low, high = lows[inside].min(), highs[inside].max()
            for beyond in (low - lows, highs - high):
                chosen |= {usable[beyond.argmax()]} if beyond.max() > (high - low) / 4 else set()
        return cls([tiles[i] for i in sorted(chosen)])

    @classmethod
    def whole(cls, images: Sequence[Image]) -> Sample:
        return cls([(i, (slice(None),) * image.valid.ndim) for i, image in enumerate(images)])

    def mosaic(self, arrays: Sequence[Array], fill: Array | float = 0) -> Array:
        """Cut the windows from one array an image, and join them side by side."""
        pieces = [arrays[i][window] for i, window in self.windows]
        if len(pieces) == 1:
            return pieces[0]
        axis = len(self.windows[0][1]) - 1
        lefts = np.cumsum([0, *(piece.shape[axis] + self.gap for piece in pieces)])
        shape = np.max([piece.shape for piece in pieces], axis=0).tolist()
        shape[axis] = lefts[-1] - self.gap
        joined = np.full(shape, fill, np.result_type(*pieces))
        for left, piece in zip(lefts, pieces, strict=False):
            from_left = joined[(slice(None),) * axis + (slice(left, None),)]
            from_left[tuple(map(slice, piece.shape))] = piece
        return joined

    def image(self, images: Sequence[Image]) -> Image:
        """Make one image of the windows. A sample of one whole image is that image itself."""
        first, window = self.windows[0]
        if len(self.windows) == 1 and images[first].valid[window].shape == images[first].shape:
            return images[first]
        ordinary = images[first].values[window][(0,) * len(window)]
        values = self.mosaic([image.values for image in images], ordinary)
        extras = {
            name: self.mosaic([i.extras[name] for i in images], np.nan) for name in images[0].extras
        }
        return Image(
            values, self.mosaic([image.valid for image in images]), images[0].spacing, extras
        )


def sample_of(
    images: Sequence[Image], budget: int, side: int = 181, *, gap: int = 0, **wishes: bool
) -> Image:
    """Join a `Sample` into one image. Tiles of the usual `side` hold 2¹⁵ pixels.

    They lie further apart by a `gap`, which a blur must not reach across.
    """
    return replace(Sample.of(images, budget, side, **wishes), gap=_GAP + gap).image(images)


def channels_side_by_side(image: Image) -> Image:
    """Join the channels into an image of one, so that a single law is fitted to all."""
    planes = [replace(image, values=image.values[..., [c]]) for c in range(image.n_channels)]
    return Sample.whole(planes).image(planes)


def _content(image: Image, window: Window, varied: bool) -> float:
    """Count a tile's pixels with data. With `varied`, one that repeats the last barely counts."""
    valid, values = image.valid[window], image.values[window][..., 0]
    if not varied:
        return float(np.count_nonzero(valid))
    changes = np.count_nonzero((values[..., 1:] != values[..., :-1]) & valid[..., 1:])
    return changes + 1e-3 * np.count_nonzero(valid)


def _extremes(image: Image, window: Window) -> Array:
    """Return a tile's darkest and brightest values, short of a few outliers."""
    values = np.sort(image.values[window][image.valid[window]][::3].sum(axis=-1))
    return values[[len(values) // 20, -1 - len(values) // 20]]
