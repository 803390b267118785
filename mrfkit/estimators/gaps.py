"""Restoring the bands that a pixel has, where it lacks others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from mrfkit.core.component import Array
from mrfkit.core.filters import smooth_fill
from mrfkit.core.image import Image, thin
from mrfkit.core.state import State
from mrfkit.estimators.application import Application

#: Short steps are mostly noise, which bands need not share. Long ones are mostly the scene.
_LAGS = (1, 16)


@dataclass(frozen=True)
class Bands:
    """Which bands have any data, and how each of those follows from the others."""

    is_live: Array
    #: At each of the `_LAGS`, column c predicts the steps of band c from those of the others.
    slopes: Array | None = None
    means: Array | None = None

    @classmethod
    def of(cls, images: Sequence[Image]) -> Self:
        is_live = np.zeros(images[0].n_channels, bool)
        for image in images:
            is_live |= image.valid.any() or ~np.isnan(_given(image)).all(
                tuple(range(image.valid.ndim))
            )
        return cls(is_live)

    def live(self, image: Image) -> Image:
        """Leave out the dead bands, if the image still has them."""
        if image.n_channels == self.is_live.sum():
            return image
        return Image.of(_given(image)[..., self.is_live], image.spacing, {}, image.origin)

    def related_as_in(self, sample: Image) -> Self:
        """Regress each band on the others."""
        if sample.n_channels == 1:
            return replace(self, slopes=np.zeros((len(_LAGS), 1, 1)), means=np.zeros(1))
        means = sample.some_pixels(2**14).mean(axis=0, dtype=float)
        return replace(self, slopes=np.array([_slopes(sample, lag) for lag in _LAGS]), means=means)

    def completed(self, image: Image) -> Image:
        """Give the live bands, with the detail of the others in each one's gaps."""
        image = self.live(image)
        if image.partial is None:
            return image
        assert self.slopes is not None and self.means is not None
        values = _given(image)
        known = ~np.isnan(values)
        gappy = np.flatnonzero(~known.all(axis=tuple(range(image.valid.ndim)))).tolist()
        values = np.where(known, values, self.means.astype(values.dtype))

        def filled(plane: Array, c: int) -> Array:
            return smooth_fill(Image(plane[..., None], known[..., c], image.spacing))[..., 0]

        for c in gappy:
            values[..., c] = filled(values[..., c], c)
        low, high = values.min(), values.max()
        for c in gappy:
            fine, coarse = ((values - self.means) @ slopes[:, c] for slopes in self.slopes)
            detail = fine + ndimage.gaussian_filter(coarse - fine, 1)
            guess = (detail + filled(values[..., c] - detail, c)).clip(low, high)
            np.copyto(values[..., c], guess, where=~known[..., c])
        return Image(values, np.asarray(known.any(axis=-1)), image.spacing, origin=image.origin)


@dataclass(frozen=True, kw_only=True)
class Restoration(Application):
    """Restores images whose bands may each have their own gaps. `pose` must complete them."""

    bands: Bands

    def result(self, image: Image, state: State) -> Array:
        is_live = self.bands.is_live
        if image.partial is None and is_live.all():
            return super().result(image, state)
        result = _given(image)
        known = ~np.isnan(result[..., is_live])
        restored = np.maximum(state.estimate, self.least)
        result[..., is_live] = np.where(known.any() if self.fills else known, restored, np.nan)
        return result


def _slopes(sample: Image, lag: int) -> Array:
    both = np.argwhere(sample.valid[..., lag:] & sample.valid[..., :-lag])
    *rows, columns = thin(both, 2**14).T
    steps = sample.values[*rows, columns + lag].astype(float) - sample.values[*rows, columns]
    sizes = np.abs(steps).max(axis=0, initial=0) + 1e-150
    gram = (steps / sizes).T @ (steps / sizes)
    # Bands may be flat, or copies of each other.
    precision = np.linalg.inv(gram + np.diag(1e-3 * gram.diagonal() + 1e-9))
    slopes = np.eye(len(gram)) - precision / precision.diagonal()
    return np.asarray(slopes * sizes / sizes[:, None])


def _given(image: Image) -> Array:
    """Copy all the values that an image has, with NaN for the others."""
    values = image.with_nan()
    return (
        values
        if image.partial is None
        else np.where(np.isnan(image.partial), values, image.partial)
    )
