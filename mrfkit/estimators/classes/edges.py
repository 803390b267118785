"""Putting the boundary of every object half-way up its own edge.

An object that is brighter than the brightest class would cross that class's threshold at the foot
of its edge. So wherever the top of an edge is beyond the classes, the whole edge is scaled down to
end at their limit. The same goes for the dark side.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from mrfkit.core.component import Array
from mrfkit.core.filters import median_of_nine
from mrfkit.core.image import Image, Window, thin
from mrfkit.core.statistics import robust_spread
from mrfkit.core.threads import each
from mrfkit.core.tiling import Tiling, with_halo
from mrfkit.estimators.classes.evening import Evening

#: The widest half of an edge, in pixels.
_WIDEST = 10
#: In spans, for the rounding of an image without noise.
_LEAST_MARGIN = 0.02


@dataclass(frozen=True)
class Edges:
    """Limits along the line from the darkest class, at 0, to the brightest, at 1.

    Attributes
    ----------
    reach : tuple of int
        How far the top of an edge is from its middle, along each axis.
    tones : two ndarrays, optional
        Places on the line, and the light that they stand for, if the image was evened out.
    """

    origin: Array
    span: Array
    low: float
    high: float
    reach: tuple[int, ...]
    tones: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, sample: Image, levels: Array, evening: Evening | None) -> Edges | None:
        """Measure a sample's edges. None if next to nothing is beyond the classes."""
        if len(levels) < 2 or min((1, *sample.shape)[-2:]) < 3:
            return None
        edges = cls(levels[0], levels[-1] - levels[0], 0, 1, ())
        raw, places = edges._along(sample.values), np.sort(edges._along(levels))
        smooth = _smoothed(raw, sample.valid)
        # Noise must stay as it is. Medians three pixels apart have none of it in common.
        steps = (smooth[..., 3:] - smooth[..., :-3])[sample.valid[..., 3:] & sample.valid[..., :-3]]
        margin = 4 * robust_spread(thin(np.r_[0, steps], 2**14)) / 2**0.5 + _LEAST_MARGIN
        low, high = float(places[0] - margin), float(places[-1] + margin)
        if np.mean(((smooth < low) | (smooth > high))[sample.valid]) < 1e-3:
            return None
        labels = np.digitize(smooth, (places[1:] + places[:-1]) / 2)
        reach = tuple(_reach(raw, labels, sample.valid, axis) for axis in range(raw.ndim))
        if evening and sample.n_channels == 1:
            light = evening.noise.knots.T
            edges = replace(edges, tones=(edges._along(evening.forward(light)), light[:, 0]))
        return replace(edges, low=low, high=high, reach=reach)

    @property
    def halo(self) -> int:
        return max(self.reach) + 1

    def apply(self, image: Image) -> Image:
        values = np.empty_like(image.values)

        def level(tile: Window) -> None:
            outer, inside = with_halo(tile, self.halo)
            shift = self._shift(self._along(image.values[outer]), image.valid[outer])
            values[tile] = image.values[tile] + shift[inside][..., None] * self.span

        each(level, Tiling.of(image.shape, 2**17))
        return replace(image, values=values)

    def _along(self, values: Array) -> Array:
        size = np.abs(self.span).max()
        direction = self.span / size / np.square(self.span / size).sum() / size
        places = np.einsum("...c,c", values - self.origin, direction)
        return np.asarray(places.clip(-1e9, 1e9), np.float32)

    def _shift(self, raw: Array, valid: Array) -> Array:
        smooth, sizes = _smoothed(raw, valid), 2 * np.array(self.reach) + 1
        top = ndimage.maximum_filter(np.where(valid, smooth, -1e9), sizes)
        foot = ndimage.minimum_filter(np.where(valid, smooth, 1e9), sizes)
        new_top, new_foot = (a.clip(self.low, self.high) for a in (top, foot))
        slope = (new_top - new_foot) / np.maximum(top - foot, 1e-9)
        height = raw - foot
        if self.tones:
            # A blur is linear in the light, so that is where an edge has its middle.
            on = (top > self.high) & (foot < raw) & (raw < top)
            own, least, most = (np.interp(a[on], *self.tones) for a in (raw, foot, top))
            height[on] = (top - foot)[on] * (own - least) / np.maximum(most - least, 1e-300)
        shift = new_foot + slope * height - raw
        # What is too bright is only dimmed, and what is too dark only brightened.
        return np.where(np.where(shift < 0, top > self.high, foot < self.low), shift, 0)


def _smoothed(raw: Array, valid: Array) -> Array:
    return median_of_nine(np.where(valid, raw, np.float32(0.5))[..., None])[..., 0]


def _reach(raw: Array, labels: Array, valid: Array, axis: int) -> int:
    """Find how far to either side of a boundary the mean profile rises by a tenth a step."""
    raw, labels, valid = (np.moveaxis(a, axis, 0) for a in (raw, labels, valid))
    signs = np.sign(np.diff(labels, axis=0)) * (valid[1:] & valid[:-1])
    at, *rest = thin(np.argwhere(signs), 2**12).T
    steps = np.arange(_WIDEST)[:, None]
    ahead, behind = ((i.clip(0, len(raw) - 1), *rest) for i in (at + 1 + steps, at - steps))
    rises = np.where(valid[ahead] & valid[behind], raw[ahead] - raw[behind], 0) @ signs[at, *rest]
    return int(np.argmax(np.diff(rises, append=rises[-1]) <= 0.1 * np.abs(rises))) + 1
