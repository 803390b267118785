"""Evening out noise that grows with the signal, so that bright classes are no broader than dark."""

from dataclasses import dataclass, replace

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.likelihoods import Sensor
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser


@dataclass(frozen=True)
class Evening:
    """A rising curve for each channel, which keeps the median and the size of small steps there."""

    noise: Stabiliser
    offset: Array
    scale: Array

    @classmethod
    def of(cls, sample: Image) -> Evening | None:
        """Measure the noise as `Restorer` does. None if it does not grow."""
        noise = Sensor(limits=(-np.inf, np.inf)).fit_variance(sample)
        # No sensor is noisier in the dark. What seems so is the texture of ink.
        deviations = np.maximum.accumulate(noise.deviations, axis=1)
        if noise.is_noiseless or (deviations[:, 0] == deviations[:, -1]).all():
            return None
        noise = replace(noise, deviations=deviations, is_biased=False)
        median = np.median(sample.some_pixels(2**12), axis=0).astype(float)
        scale = np.array(list(map(np.interp, median, noise.knots, deviations, strict=True)))
        return cls(noise, median - scale * noise.forward(median[None])[:, 0], scale)

    def forward(self, values: Array) -> Array:
        """Even out values with channels last."""
        evened = np.moveaxis(self.noise.forward(values), 0, -1) * self.scale.astype(values.dtype)
        return np.asarray(np.add(evened, self.offset.astype(values.dtype), order="C"))

    def backward(self, values: Array) -> Array:
        """Undo `forward`."""
        return self.noise.backward(((values - self.offset) / self.scale).T, float)

    def apply(self, image: Image) -> Image:
        return replace(image, values=self.forward(image.values))


@dataclass(frozen=True)
class Unevening:
    """The way back from an `Evening`."""

    evening: Evening

    def apply(self, image: Image) -> Image:
        values = self.evening.backward(image.values.reshape(-1, image.n_channels))
        return replace(image, values=values.reshape(image.values.shape).astype(image.values.dtype))
