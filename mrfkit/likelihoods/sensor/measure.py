"""Measuring the Gaussian noise of planes, and their share of impulses, with the network."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Image, thin
from mrfkit.core.threads import each, single_blas
from mrfkit.likelihoods.sensor import bands, network
from mrfkit.likelihoods.sensor.bands import SIDE
from mrfkit.likelihoods.sensor.features import Description
from mrfkit.likelihoods.sensor.level import whole_blocks

#: So many blocks give the deviation of white noise to a few thousandths. Many channels share
#: three times as many, down to the least.
_MOST, _LEAST = 768, 96
#: A block that is narrower than this shows nothing of the noise.
_NARROWEST = 3


@cache
def _weights() -> dict[str, Array]:
    with np.load(Path(network.__file__).with_suffix(".npz")) as archive:
        return {name: array.astype(np.float32) for name, array in archive.items()}


class PlaneNoise(NamedTuple):
    """The noise of one channel or component."""

    #: The variance is a parabola in the true value less `mean`, and no less than `least`.
    variance: float
    slope: float
    curvature: float
    least: float
    mean: float
    #: The range of true values in which it was seen.
    darkest: float
    brightest: float
    #: The share of pixels that are replaced by wild values.
    impulses: float
    #: The autocorrelation, with lag zero at the centre.
    correlation: Array


@dataclass(frozen=True)
class Blocks:
    """Blocks of an image, of shape (n, height, width, n_channels)."""

    values: Array
    #: Whether they are the image's own, and not folded or mirrored, which spoils correlation.
    are_whole: bool
    #: Whether the last channel helps to tell the others' scene.
    is_guided: bool = False

    @classmethod
    def of(cls, image: Image) -> Blocks:
        """Cut blocks that are not flat. A signal, or what lies between dense holes, is folded."""
        count, n_pixels = image.n_channels, np.count_nonzero(image.valid)
        # Blocks that overlap tell little more than those that just cover the image.
        limit = int(np.clip(min(3 * _MOST // count, 1.25 * n_pixels / SIDE**2), _LEAST, _MOST))
        size = np.minimum((1, *image.shape)[-2:], SIDE)
        # A masked background may be most of the image.
        blocks = np.moveaxis(whole_blocks(image, SIDE, 4 * limit).reshape(-1, count, *size), 1, -1)
        are_whole = bool(min(size) == SIDE)
        if min(size) < _NARROWEST or len(blocks) < min(n_pixels / size.prod(), _LEAST) / 2:
            side, are_whole = min(math.isqrt(n_pixels), SIDE), False
            blocks = image.pixels()[: n_pixels - n_pixels % side**2].reshape(-1, side, side, count)
        is_varied = np.ptp(blocks, axis=(1, 2)).any(axis=-1) & (blocks.shape[1] >= _NARROWEST)
        if not is_varied.any():
            return cls(bands.filled(blocks[:1, :1, :1].astype(float)), False)
        return cls(bands.filled(thin(blocks[is_varied], limit).astype(float)), are_whole)

    @cached_property
    def noise(self) -> list[PlaneNoise]:
        """The noise of each channel."""
        planes = list(np.ascontiguousarray(np.moveaxis(self.values, -1, 0)))

        def measure(blocks: Array) -> PlaneNoise:
            guides = planes[-1] if self.is_guided and blocks is not planes[-1] else None
            return _measured(blocks, guides, self.are_whole)

        with single_blas:
            return each(measure, planes)


def _measured(blocks: Array, guides: Array | None, are_whole: bool) -> PlaneNoise:
    is_varied, white = np.ptp(blocks, axis=(1, 2)) > 0, np.ones((1, 1))
    if not is_varied.any():
        mean = float(blocks.mean())
        return PlaneNoise(0, 0, 0, 0, mean, mean, mean, 0, white)
    seen = Description.of(blocks[is_varied], None if guides is None else guides[is_varied])
    found = network.read(_weights(), seen.features, seen.log_powers, seen.brightness, seen.ranks)
    spectrum = found.spectrum.astype(float)
    lags = bands.autocovariance(spectrum)
    variance = float(lags.max()) * seen.unit**2
    darkest, brightest = seen.centre + seen.reach * np.quantile(seen.brightness, [0, 1]).astype(
        float
    )
    return PlaneNoise(
        variance,
        slope=variance / seen.reach * float(found.curve[1]),
        curvature=variance / seen.reach**2 * float(found.curve[2]),
        least=variance * min(float(found.least[0]), 1),
        mean=seen.centre,
        darkest=darkest,
        brightest=brightest,
        impulses=float(found.impulses),
        correlation=lags / lags.max() if are_whole and variance else white,
    )
