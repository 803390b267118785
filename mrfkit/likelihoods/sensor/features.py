"""What tells noise from texture in the blocks of a plane, whatever its units.

Noise is a floor under all blocks of one brightness. It has no edges, no direction and no phase
that its scales share, and it is nearly Gaussian. A texture fails some of that.
"""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from mrfkit.core.component import Array
from mrfkit.likelihoods.sensor import bands
from mrfkit.likelihoods.sensor.bands import SIDE

_RADIUS = np.hypot(*np.indices((SIDE, SIDE)))
_OCTAVES = np.array(
    [(low <= _RADIUS) & (high > _RADIUS) for low, high in pairwise([1.5, 3.5, 6.5, 11.5, 99])],
    np.float32,
)
# Averages cells of 4×4 pixels.
_CELLS = np.kron(*[np.eye(4, dtype=np.float32).repeat(4, axis=0) / 4] * 2)
#: Relative to a block's own variance, power below this is as good as none.
_TINY = np.float32(1e-5)
#: The network has learned from up to so many blocks, and trusts more no further.
MOST_LEARNED = 144


@dataclass(frozen=True)
class Description:
    """The blocks of a plane, for the network.

    Attributes
    ----------
    features : ndarray of shape (n_blocks, n_features)
    log_powers : ndarray of shape (n_blocks, n_bands)
        In units of `unit` squared.
    brightness : ndarray of shape (n_blocks,)
        Each block's mean less `centre`, in units of `reach`.
    ranks : ndarray of shape (n_blocks,)
        Of the brightness, from 0 to 1.
    """

    features: Array
    log_powers: Array
    brightness: Array
    ranks: Array
    unit: float
    centre: float
    reach: float

    @classmethod
    def of(cls, blocks: Array, guides: Array | None = None) -> Description:
        """Describe blocks, none of them flat. `guides` are the same ones of a stronger plane."""
        count, means = len(blocks), blocks.mean(axis=(1, 2))
        standard, sizes = _standardised(blocks)
        unit = float(np.median(sizes))
        waves = bands.transform(standard)
        shapes = np.log(bands.powers(waves) + _TINY)
        log_powers = shapes + 2 * np.log(sizes / unit)[:, None]
        floor = np.quantile(log_powers, 0.15, axis=0)
        levels = means if guides is None else guides.mean(axis=(1, 2))
        centre, reach = float(levels.mean()), float(np.hypot(levels.std(), 0.1 * unit))
        brightness, ranks = (levels - centre) / reach, (levels.argsort().argsort() + 0.5) / count
        low, high = blocks.min(), blocks.max()
        columns = [
            shapes.T / 3,
            np.arcsinh((log_powers - floor).T / 2),
            np.arcsinh([np.log(sizes / unit), brightness]),
            [2 * ranks - 1, np.full(count, np.log(min(count / MOST_LEARNED, 1)) / 3)],
            np.log([np.hypot(means.std(), unit) / sizes, (high - low) / sizes]) / 3,
            # Clipping, and a dark level that the noise cannot pass.
            np.sqrt([(blocks == end).mean(axis=(1, 2)) for end in (low, high)]),
            np.log1p([(means - low) / sizes, (high - means) / sizes]) / 2,
            _structure(standard, waves),
            _loneliness(standard),
            _likeness(waves, sizes, guides),
        ]
        features = np.concatenate(columns, dtype=np.float32).T.clip(-8, 8)
        arrays = (a.astype(np.float32) for a in (log_powers, brightness, ranks))
        return cls(features, next(arrays), next(arrays), next(arrays), unit, centre, reach)


def _standardised(blocks: Array) -> tuple[Array, Array]:
    centred = blocks - blocks.mean(axis=(1, 2), keepdims=True)
    # Squares of the data's own units could overflow.
    peaks = np.maximum(np.abs(centred).max(axis=(1, 2), keepdims=True), 1e-300)
    small = (centred / peaks).astype(np.float32)
    sizes = np.sqrt(np.square(small).mean(axis=(1, 2), keepdims=True) + 1e-12)
    return small / sizes, (sizes * peaks).ravel()


def _dot(a: Array, b: Array) -> Array:
    """Average a product along the last axis."""
    return np.asarray(np.vecdot(a, b) / a.shape[-1])


def _structure(standard: Array, waves: Array) -> Array:
    """Measure how far each octave is from a stationary Gaussian field, and how they go together."""
    count = len(waves)
    parts = waves * _OCTAVES[:, None]
    octaves = np.concatenate([bands.inverse(parts), standard[None]]).reshape(5, count, -1)
    octaves /= np.sqrt(_dot(octaves, octaves) + _TINY)[..., None]
    squares = np.square(octaves)
    envelopes = np.log(squares @ _CELLS + np.float32(0.01))
    unevenness = envelopes.mean(axis=-1)
    envelopes -= unevenness[..., None]
    pairs = list(combinations(range(4), 2))
    energies = np.square(parts).reshape(4, count, -1)
    peaks = energies.max(axis=-1) / (energies.mean(axis=-1) + _TINY)
    return np.concatenate(
        [
            np.arcsinh(2 * _dot(squares, octaves)),
            2 * np.log(_dot(squares, squares) / 3 + 0.1),
            5 * (np.abs(octaves).mean(axis=-1) - 0.8),
            np.arcsinh(3 * unevenness),
            np.arcsinh([3 * _dot(envelopes[i], envelopes[j]) for i, j in pairs]),
            np.arcsinh([4 * _dot(squares[i], octaves[i + 1]) for i in range(3)]),
            np.arcsinh([4 * _dot(squares[i + 1], octaves[i]) for i in range(3)]),
            np.log1p(peaks) - 2,
            *(_direction(plane.reshape(standard.shape)) for plane in octaves[[1, 2, 4]]),
        ]
    )


def _direction(blocks: Array) -> Array:
    """Measure how well the gradients line up in each cell, and in the whole block."""
    down, across = (np.gradient(blocks, axis=a).reshape(len(blocks), -1) for a in (1, 2))
    yy, xx, xy = (product @ _CELLS for product in (down**2, across**2, down * across))
    in_cells = np.hypot(yy - xx, 2 * xy).sum(axis=1)
    in_all = np.hypot((yy - xx).sum(axis=1), 2 * xy.sum(axis=1))
    return np.asarray(4 * np.array([in_cells, in_all]) / ((yy + xx).sum(axis=1) + _TINY) - 1)


def _loneliness(standard: Array) -> Array:
    """Measure how many pixels repeat a neighbour, and how far the loneliest are from all four."""
    count = len(standard)
    down, across = np.abs(np.diff(standard, axis=1)), np.abs(np.diff(standard, axis=2))
    nearest = np.minimum(
        np.minimum(down[:, 1:, 1:-1], down[:, :-1, 1:-1]),
        np.minimum(across[:, 1:-1, 1:], across[:, 1:-1, :-1]),
    )
    ordered = np.sort(nearest.reshape(count, -1), axis=1)
    steps = np.sort(np.concatenate([down.reshape(count, -1), across.reshape(count, -1)], 1), axis=1)
    typical = steps.mean(axis=1)
    ranked = np.concatenate([ordered[:, [-1, -2, -4, -10, -40]], steps[:, [120, 240, 400, -1]]], 1)
    repeats = [(step == 0).mean(axis=(1, 2)) for step in (down, across)]
    return np.concatenate([np.log(ranked.T / typical + 0.05), 3 * np.array(repeats)])


def _likeness(waves: Array, sizes: Array, guides: Array | None) -> Array:
    """Measure how strong a guide is in each octave, and how much of the plane it explains."""
    if guides is None:
        return np.zeros((9, len(waves)))
    standard, their_sizes = _standardised(guides)
    theirs, masks = bands.transform(standard), _OCTAVES.reshape(4, -1)
    own, other, both = (
        masks @ product.reshape(len(waves), -1).T
        for product in (waves**2, theirs**2, waves * theirs)
    )
    own, other = own + _TINY, other + _TINY
    ratios = np.log(other / own) + 2 * np.log(their_sizes / sizes + 1e-6)
    return np.concatenate(
        [np.ones((1, len(waves))), ratios / 4, 2 * abs(both) / (own * other) ** 0.5]
    )
