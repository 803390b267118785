"""A noise's spectrum, as its power in a few bands of a block's cosine transform."""

import numpy as np
from scipy import fft

from mrfkit.core.component import Array

SIDE = 16
#: Along each axis. Bands are narrow at low frequencies, where spectra change fastest.
_EDGES = np.array([0, 1, 2, 4, 7, 11, SIDE])
_LINE = np.searchsorted(_EDGES, np.arange(SIDE), side="right") - 1
# The first band would be the block's mean.
_MEMBERS = np.kron(*[np.eye(len(_EDGES) - 1, dtype=np.float32)[_LINE]] * 2)[:, 1:]
#: How many of the transform's coefficients each band has.
SIZES = _MEMBERS.sum(axis=0)
_COSINES = fft.dct(np.eye(SIDE, dtype=np.float32), norm="ortho")
#: How much a covariance at each lag, to either side, adds to the power of each wave.
_OF_LAGS = np.array([np.correlate(wave, wave, "full")[SIDE - 1 :] for wave in _COSINES.T])
_OF_LAGS[:, 1:] *= 2


def filled(blocks: Array) -> Array:
    """Mirror blocks of shape (n, height, width, ...) to the full size."""
    margins = [(0, SIDE - n if axis in (1, 2) else 0) for axis, n in enumerate(blocks.shape)]
    return np.pad(blocks, margins, "symmetric")


def transform(blocks: Array) -> Array:
    """Give the cosine transforms of blocks of shape (..., SIDE, SIDE)."""
    return np.asarray(_COSINES.T @ blocks @ _COSINES)


def inverse(waves: Array) -> Array:
    """Undo `transform`."""
    return np.asarray(_COSINES @ waves @ _COSINES.T)


def powers(waves: Array) -> Array:
    """Give each block's mean square in each band. Under white noise, that is its variance."""
    return np.asarray(np.square(waves).reshape(len(waves), -1) @ (_MEMBERS / SIZES))


def autocovariance(power: Array) -> Array:
    """Turn the bands' powers into covariances, with lag zero at the centre."""
    if (power == power[0]).all():
        return power[:1, None]
    # A block is short, so its waves show too little of long correlations. Make up for that.
    density = power
    for _ in range(3):
        shown = (_OF_LAGS @ _lags_of(density) @ _OF_LAGS.T).ravel() @ (_MEMBERS / SIZES)
        density = density * power / np.maximum(shown, power / 2)
    return np.pad(_lags_of(density), (SIDE - 1, 0), "reflect")


def _lags_of(density: Array) -> Array:
    """Give the covariances at lags from zero up, for a spectral density in each band."""
    count = len(_EDGES) - 1
    # Waves longer than a block cannot be told from the scene, and count as their neighbours do.
    grid = np.log(np.r_[np.sqrt(density[0] * density[count - 1]), density]).reshape(count, count)
    centres = (_EDGES[:-1] + _EDGES[1:] - 1) / 2
    spread = np.array([np.interp(np.arange(SIDE + 1), centres, row) for row in np.eye(count)])
    return np.asarray(fft.idctn(np.exp(spread.T @ grid @ spread), type=1)[:SIDE, :SIDE])
