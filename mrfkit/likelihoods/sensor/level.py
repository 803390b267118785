"""Measuring the strength of noise, with no model of the image."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, stats

from mrfkit.core.component import Array
from mrfkit.core.image import Image, thin

_MAX_BLOCKS = 8192


def noise_level(image: Image) -> float:
    """Estimate the noise's standard deviation, pooled over the channels.

    White noise spreads evenly and independently over the cosine transform of a block. So the low
    frequencies can pick the plainest blocks without biasing the high ones, which then hold little
    but noise.
    """
    return block_noise(small_blocks(image))


def small_blocks(image: Image, largest: int = 8) -> Array:
    """Cut the largest blocks, up to so many pixels across, of which the image has enough."""
    for side in largest >> np.arange(largest.bit_length() - 1):
        if len(blocks := whole_blocks(image, side)) >= 32:
            return blocks
    if image.valid.all():
        return blocks
    # Among scattered holes, runs of the pixels that remain have to do.
    row = image.pixels()[None]
    return whole_blocks(Image(row, np.ones(row.shape[:2], bool), (1.0, 1.0)), 8)


def by_frequency(blocks: Array) -> Array:
    """Give the power in each block's cosine waves, from the longest to the shortest."""
    axes = tuple(range(1, blocks.ndim))
    spectra = fft.dctn(blocks - blocks.mean(axes, keepdims=True), axes=axes, norm="ortho")
    order = np.argsort(np.indices(blocks.shape[1:]).sum(axis=0), axis=None, kind="stable")
    return np.asarray(spectra.reshape(len(blocks), -1)[:, order[1:]] ** 2)


def block_noise(blocks: Array) -> float:
    """Do the work of `noise_level` on blocks that are already cut."""
    if not blocks.size or blocks[0].size < 2:
        return 0.0
    axes = tuple(range(1, blocks.ndim))
    power = by_frequency(blocks)
    low, high = np.split(power, [power.shape[1] // 2], axis=1)
    # A block that is exactly flat is saturated or padded, and says nothing of the rest.
    varied = np.ptp(blocks, axis=axes) > 0
    # Nor is there noise where even the blocks that vary are mostly flat: that is a drawing.
    if (
        not varied.any()
        or np.median((np.diff(blocks[varied].reshape(varied.sum(), -1)) == 0).mean(axis=1)) > 0.7
    ):
        return 0.0
    plainest = np.argsort(low[varied].sum(axis=1), kind="stable")
    enough = max(len(plainest) // 4, 2000 // high.shape[1]) if low.size else None
    energy = high[varied][plainest[:enough]].sum(axis=1)
    return float(np.sqrt(np.median(energy) / stats.chi2.median(high.shape[1])))


def clipping(image: Image, even_black: bool = False) -> tuple[float, float]:
    """Return the extremes at which values pile up, or infinities. A black ground may count."""
    values, counts = np.unique(image.some_pixels(2**17), return_counts=True)

    def piles(counts: Array) -> bool:
        enough = max(2 * counts[1:4].max(initial=0), 1e-3 * counts.sum(), 8)
        return len(counts) > 16 and bool(counts[0] > enough)

    # Noise takes a true value below the limit at most half the time, or a little more where it is
    # correlated. If the least value mostly has company, there is simply little or no light.
    is_least = (image.values == values[0]) & image.valid[..., None]
    is_dark = (is_least[..., 1:, :] & is_least[..., :-1, :]).sum() > 0.6 * is_least.sum()
    low = values[0] if piles(counts) and (even_black or not is_dark) else -np.inf
    return float(low), float(values[-1] if piles(counts[::-1]) else np.inf)


def whole_blocks(image: Image, side: int, limit: int = 0) -> Array:
    """Cut half-overlapping blocks that have no missing pixel, one for each channel."""
    size = tuple(min(side, n) for n in image.shape)
    size = (1,) * (len(size) - 2) + size[-2:]
    grid = tuple(slice(None, None, max(1, n // 2)) for n in size)
    space = tuple(range(len(size)))
    whole = sliding_window_view(image.valid, size)[grid].all(axis=tuple(range(-len(size), 0)))
    chosen = thin(np.argwhere(whole), limit or max(64, _MAX_BLOCKS // image.n_channels))
    blocks = sliding_window_view(image.values, size, axis=space)[grid][tuple(chosen.T)]
    return np.asarray(blocks, dtype=float).reshape(-1, *size)
