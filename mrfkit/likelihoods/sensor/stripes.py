"""Stripes: an offset of each row, which is independent of the next row's.

That tells them from the stripes of a scene, which have a period or are wider than a pixel, and so
leave some frequencies or most rows alone. Columns are the rows of the transposed planes.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal

from mrfkit.core.component import Array
from mrfkit.core.image import Image, thin
from mrfkit.core.threads import each

#: An offset is measured over this length of its row, and so may drift along it.
LENGTH = 128
# The rows of a window, to measure stripes in and to remove them from.
_TALL, _SHORT = 64, (8, 16, 32)
#: Fewer rows or columns than this show too little.
_LEAST = 32


def deviations(image: Image) -> Array:
    """Measure the offsets of the rows and of the columns, in each channel."""
    views = [
        view for plane in np.moveaxis(image.values, -1, 0) for view in _views(plane, image.valid)
    ]
    return np.reshape(each(lambda view: _deviation(*view), views), (-1, 2))


def removed(image: Image, deviations: Array) -> Image:
    """Take out offsets that have these deviations, of shape (n_channels, 2)."""
    if not deviations.any():
        return image
    channels = np.array(np.moveaxis(image.values, -1, 0), order="C")
    starts = (0, 0, *image.origin)[:-3:-1]

    def remove(c: int) -> None:
        views = _views(channels[c], image.valid)
        for (planes, valid), deviation, start in zip(views, deviations[c], starts, strict=True):
            planes -= _offsets(planes, valid, deviation, start) if deviation else 0

    each(remove, range(len(channels)))
    return replace(image, values=np.ascontiguousarray(np.moveaxis(channels, 0, -1)))


def _views(channel: Array, valid: Array) -> list[tuple[Array, Array]]:
    """Give a channel and its mask as planes (n, height, width), and then as transposed ones."""
    planes, known = (a.reshape(-1, *(1, *a.shape)[-2:]) for a in (channel, valid))
    return [(planes, known), (planes.mT, known.mT)]


def _deviation(planes: Array, valid: Array) -> float:
    """Measure the offsets in planes (n, height, width), by what two halves of a row share."""
    if min(planes.shape[1:]) < _LEAST:
        return 0.0
    height, half = min(_TALL, planes.shape[1]), min(LENGTH, planes.shape[2]) // 2
    windows, known = (
        sliding_window_view(a, (height, 2 * half), (1, 2))[:, :: height // 2, ::half]
        for a in (planes, valid)
    )
    places = tuple(thin(np.argwhere(np.ones(windows.shape[:3], bool)), 128).T)
    halves, known = (a[places].reshape(-1, height, 2, half) for a in (windows, known))
    counts = known.sum(axis=-1)
    profiles = (halves * known).sum(axis=-1, dtype=float) / np.maximum(counts, 1)
    # An empty column may part the windows of a sample, whose rows are unrelated.
    is_usable = (counts > half / 4).all(axis=(1, 2)) & known.any(axis=1).all(axis=(1, 2))
    is_usable &= (np.ptp(profiles, axis=1) > 0).all(axis=-1)
    profiles, halves, known = (a[is_usable] for a in (profiles, halves, known))
    if not len(profiles):
        return 0.0
    taper = signal.windows.hann(height + 2)[1:-1, None]
    centred = profiles - profiles.mean(axis=1, keepdims=True)
    waves = fft.dct(centred * taper / np.sqrt(np.mean(taper**2)), axis=1, norm="ortho")
    # Offsets that are white show equally in all of these.
    views = [
        np.diff(profiles, axis=1) / 2**0.5,
        # They also cross the plainest columns, which the strokes of print do not.
        _plainest(np.diff(halves, axis=1), known[:, 1:] & known[:, :-1]) / 2**0.5,
        *np.array_split(waves[:, height // 8 :], 3, axis=1),
    ]
    return float(min(map(_shared_variance, views)) ** 0.5)


def _plainest(steps: Array, is_live: Array) -> Array:
    """Average the rows of windows (n, height, 2, width) over their plainest columns."""
    steps, counts = np.where(is_live, steps, 0).astype(float), is_live.sum(axis=1, keepdims=True)
    roughness = np.where(counts, np.abs(steps).sum(axis=1, keepdims=True) / counts.clip(1), np.inf)
    is_live = is_live & (roughness.argsort().argsort() < steps.shape[-1] / 4)
    return np.asarray((steps * is_live).sum(axis=-1) / is_live.sum(axis=-1).clip(1))


def _shared_variance(pairs: Array) -> float:
    """Give the robust covariance of pairs, shrunk to zero where chance could show as much."""
    together, apart = ((np.median(np.abs(pairs @ [1, sign])) / 0.6745) ** 2 / 2 for sign in (1, -1))
    # Windows overlap, and a median is less sure than a mean. This is about three standard errors.
    chance = 10 * apart / np.sqrt(pairs.size / 2)
    shared = float(together - apart) / 2
    return shared - float(chance) ** 2 / shared if shared > chance else 0.0


def _offsets(planes: Array, valid: Array, deviation: float, start: int) -> Array:
    """Estimate each pixel's offset. The planes' first column is that one of a larger image."""
    height, width = planes.shape[1:]
    result = np.zeros_like(planes)
    if height < 3:
        return result
    steps = np.diff(planes, axis=1) / planes.dtype.type(deviation)
    # Padding and saturated areas show no stripes, and must get none.
    is_live = valid[:, 1:] & valid[:, :-1] & (steps != 0)
    hop = LENGTH // 2
    for centre in range(-(start % hop), width + hop - 1, hop):
        # Windows at the border move inwards, so that all are equally long.
        left = max(min(centre - hop, width - LENGTH), 0)
        seen, near = slice(left, left + LENGTH), slice(max(centre - hop, 0), centre + hop)
        profile = np.cumsum(_typical(steps[..., seen], is_live[..., seen]), axis=1)
        weight = 1 - np.abs(np.arange(width)[near] - centre) / hop
        result[..., near] += _white_part(np.pad(profile, [(0, 0), (1, 0)]))[..., None] * weight
    is_live = np.pad(is_live, [(0, 0), (1, 1), (0, 0)])
    return np.asarray(deviation * result * (is_live[:, 1:] | is_live[:, :-1]))


def _typical(steps: Array, is_live: Array) -> Array:
    """Average each row, without what is far from its median."""
    counts = is_live.sum(axis=-1, keepdims=True)

    def median(values: Array) -> Array:
        ordered = np.sort(np.where(is_live, values, np.inf), axis=-1)
        middle = np.take_along_axis(ordered, np.maximum(counts - 1, 0) // 2, axis=-1)
        return np.where(counts > 0, middle, 0)

    centre = median(steps)
    # The nearer this is to a mean, the better the errors of successive rows cancel.
    gaps = np.abs(steps - centre)
    is_near = is_live & (gaps <= 5 * median(gaps))
    return np.asarray((steps * is_near).sum(-1, dtype=float) / np.maximum(is_near.sum(-1), 1))


def _white_part(profiles: Array) -> Array:
    """Give the white noise of unit variance in profiles, by shrinking sliding cosine transforms."""
    found, weights = np.zeros((2, *profiles.shape))
    for size in _SHORT:
        padded = np.pad(profiles, [(0, 0), (size - 1, size - 1)], "symmetric")
        waves = fft.dct(sliding_window_view(padded, size, axis=1), norm="ortho")
        # What is three deviations strong is as likely the scene's.
        kept = 1 - 1 / (1 + np.square(np.minimum(np.abs(waves) / 3, 1e3)) ** 4)
        kept[..., 0] = 1
        # Windows with an edge spread it over many waves, and count for less.
        trust = kept.mean(axis=-1, keepdims=True) ** -2 / size
        parts = fft.idct(waves * (1 - kept), norm="ortho") * trust
        rows = np.arange(profiles.shape[1])[:, None] + np.arange(size)
        found += parts[:, rows, np.arange(size)[::-1]].sum(axis=-1)
        weights += trust[:, rows, 0].sum(axis=-1)
    return np.asarray(found / weights)
