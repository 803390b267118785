"""Restoring a volume with a network for planes, as far as its slices are alike.

Three estimates are blended, by how thick the slices are in pixels. Thick ones are restored each
alone. Those of about a pixel are restored through all three families of planes. Thin ones, such as
the frames of a steady movie, are restored through the cosine transforms of slabs of them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from mrfkit.core.component import Array

#: Restores each of a stack of planes.
Restore = Callable[[Array], Array]

_LAGS = np.array([1, 2, 4, 8, 16])
# The next three are fitted to the best blends for simulated volumes and panned Kodak pictures.
#: Between these thicknesses the weight passes to slices alone, and to slabs.
_THICK, _THIN = (1.3, 5.0), (0.7, 1 / 24)
#: A slab is as deep as so many pixels, and has at most so many slices.
_SLAB, _MAX_SLICES = 2.5, 32
#: The share of the residual that a second round gets back, and the noise that it then has in all.
_FED_BACK, _LEFT = np.float32(0.3), np.float32(0.38)
#: A squared step that chance alone could show, in units of the noise's variance.
_FAINT = 0.02


@dataclass(frozen=True)
class Slices:
    """The axis across which a volume is sliced, and the thickness of a slice in pixels."""

    axis: int = 0
    thickness: float = 1.0

    @classmethod
    def of(cls, volume: Array, valid: Array, spacing: tuple[float, ...], lags: Array) -> Slices:
        """Find the distances across and within slices over which a volume changes as much.

        Noise adds the same to both, but for its autocorrelation `lags` within a slice. Where the
        volume shows too little, the `spacing` decides.
        """
        # Slices lie across the axis whose spacing is unlike the others'.
        oddness = np.abs(np.log(np.divide(spacing, np.median(spacing))))
        axis = int(oddness.argmax())
        row = np.pad(lags[len(lags) // 2, lags.shape[1] // 2 :], (0, _LAGS[-1]))
        curves = {
            a: _variogram(volume, valid, a) + _FAINT * np.sqrt(_LAGS * spacing[a] / min(spacing))
            for a in range(3)
            if volume.shape[a] > 1
        }
        across = curves.pop(axis, None)
        if across is None or not curves:
            return cls(axis)
        within = np.mean(list(curves.values()), axis=0) + 2 * row[_LAGS]
        if across[0] > within[0]:
            return cls(axis, _lag_of(across[0], within))
        return cls(axis, 1 / _lag_of(within[0], across))

    def restore(self, restore: Restore, volume: Array, is_draft: bool) -> Array:
        """Restore a volume under noise of unit variance, which may be correlated within slices."""
        volume = np.moveaxis(volume, self.axis, 0)
        depth = int(np.clip(round(_SLAB / self.thickness), 1, min(_MAX_SLICES, len(volume))))
        alone, slabs = self._weight(_THICK), self._weight(_THIN)
        # Planes across the slices need room for a clique.
        if min(volume.shape) < 8 or 1 in (alone, slabs):
            return np.moveaxis(_in_slabs(restore, volume, depth), 0, self.axis)
        each = restore(volume)
        result = _three_ways(restore, volume, each)
        if not is_draft:
            # A second round lets each family of planes build on what the other two found.
            again = (result + _FED_BACK * (volume - result)) / _LEFT
            result = _three_ways(restore, again, restore(again)) * _LEFT
        result *= 1 - alone - slabs
        result += alone * each if alone else 0
        result += slabs * _in_slabs(restore, volume, depth) if slabs else 0
        return np.moveaxis(result, 0, self.axis)

    def _weight(self, ends: tuple[float, float]) -> float:
        return float(np.clip(np.log(self.thickness / ends[0]) / np.log(ends[1] / ends[0]), 0, 1))


def _variogram(volume: Array, valid: Array, axis: int) -> Array:
    """Give the mean squared step at each lag. One too long for the volume counts as the last."""
    values, known, found = np.moveaxis(volume, axis, 0), np.moveaxis(valid, axis, 0), [0.0]
    for lag in _LAGS:
        steps = (values[lag:] - values[:-lag])[known[lag:] & known[:-lag]]
        # A few wild values must not decide.
        found.append(float(np.minimum(steps**2, 1e4).mean()) if len(steps) else 0.0)
    return np.maximum.accumulate(found[1:])


def _lag_of(step: float, variogram: Array) -> float:
    """Give the lag at which a variogram reaches a value, or twice the last if it does not."""
    return float(2 ** np.interp(step, variogram, np.log2(_LAGS), right=np.log2(2 * _LAGS[-1])))


def _three_ways(restore: Restore, volume: Array, slices: Array) -> Array:
    across = (np.moveaxis(restore(np.moveaxis(volume, a, 0)), 0, a) for a in (1, 2))
    return np.asarray(sum(across, slices) / 3)


def _in_slabs(restore: Restore, volume: Array, depth: int) -> Array:
    """Restore the cosine transforms of overlapping slabs, whose means hold most of the image."""
    if depth == 1:
        return restore(volume)
    total, count = np.zeros_like(volume), np.zeros(len(volume), np.float32)
    for top in sorted({*range(0, len(volume) - depth, depth // 2), len(volume) - depth}):
        slab = slice(top, top + depth)
        waves = restore(fft.dct(volume[slab], axis=0, norm="ortho"))
        total[slab] += fft.idct(waves, axis=0, norm="ortho")
        count[slab] += 1
    total /= count[:, None, None]
    return total
