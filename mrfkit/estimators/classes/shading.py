"""Taking the drift of the classes' levels out of an image."""

from dataclasses import dataclass, replace

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.filters import Coarse
from mrfkit.core.image import Image
from mrfkit.core.threads import each
from mrfkit.estimators.classes.drift import Fit
from mrfkit.estimators.classes.mixture import least_gap


@dataclass(frozen=True)
class Shading:
    """Fields on a grid of cells, such that (y − offset) / gain is evenly lit."""

    offset: Array
    gain: Array
    cell: tuple[float, ...]

    @classmethod
    def of(cls, fit: Fit, overview: Image, shape: tuple[int, ...]) -> Shading | None:
        """Give the shading of an image of this shape, from a fit to its overview, if it has any."""
        if fit.pitch == np.inf:
            return None
        points, gain = fit.points, fit.gain.astype(float)
        strides = points.steps * min(overview.spacing) / np.array(overview.spacing)
        offset = points.centre * (1 - gain) + fit.field @ points.axes
        return cls(offset, gain, tuple(strides * shape / overview.shape))

    def matched(self, own: Array, levels: Array) -> Shading:
        """Also undo a change of exposure, if the `own` levels look like the same classes."""
        if len(levels) != len(own) or len(own) < 2:
            return self
        mine, other = own - own.mean(axis=0), levels - levels.mean(axis=0)
        ratio = np.sum(mine * other) / np.sum(other**2)
        if not 0.4 < ratio < 2.5 or np.abs(mine - ratio * other).max() > least_gap(own) / 4:
            return self
        shift = own.mean(axis=0) - ratio * levels.mean(axis=0)
        return Shading(self.offset + self.gain * shift, self.gain * ratio, self.cell)

    def apply(self, image: Image) -> Image:
        """Correct the image, or any window of it."""
        values, (first, *others) = np.empty_like(image.values), image.origin
        fields = Coarse(self.offset, self.cell), Coarse(self.gain, self.cell)
        step = max(2**16 * len(values) // values.size, 1)

        def correct(top: int) -> None:
            band = image.values[top : top + step]
            offset, gain = (field.over((first + top, *others), band.shape[:-1]) for field in fields)
            values[top : top + step] = (band - offset) / gain

        each(correct, range(0, len(values), step))
        return replace(image, values=values)
