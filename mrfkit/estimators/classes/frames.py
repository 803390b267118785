"""Frames, padding and zeroed backgrounds: pixels that hold no noise, and so no class."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from mrfkit.core.component import Array
from mrfkit.core.image import Image, thin

#: A frame covers at least this share of one side of the image.
_SIDE = 0.25
#: The edges of a frame are sought along so many rows and columns.
_LINES = 256


def frames_of(image: Image) -> list[Array]:
    """List the values that fill the borders of an image, and stop short of a noisy picture."""
    candidates: list[Array] = []
    for axis in np.flatnonzero(np.array(image.shape) > 1):
        for end in (0, -1):
            valid = np.atleast_1d(image.valid.take(end, axis))
            side = image.values.take(end, axis).reshape(*valid.shape, -1)[valid]
            values, counts = np.unique(thin(side, 1024), axis=0, return_counts=True)
            if counts.max(initial=0) > max(_SIDE * counts.sum(), 3):
                candidates.append(values[counts.argmax()])
    distinct = list(np.unique(candidates, axis=0)) if candidates else []
    return [value for value in distinct if _is_frame(image, value) and _holds_one(image, value)]


def without(frames: list[Array], image: Image, raw: Image | None = None) -> Image:
    """Mark as no data the pixels that hold a frame's value, in `raw` if that is given."""
    valid = image.valid
    for value in frames:
        valid = valid & ((raw or image).values != value).any(axis=-1)
    return replace(image, valid=valid) if frames else image


def _holds_one(image: Image, value: Array) -> bool:
    """Tell whether the rest is a picture, of one piece or two, and not objects on a flat ground."""
    pieces, _ = ndimage.label((image.values != value).any(axis=-1) | ~image.valid)
    sizes = np.bincount(pieces[image.valid])[1:]
    return bool(sizes.max() > 0.4 * sizes.sum())


def _is_frame(image: Image, value: Array) -> bool:
    jumps, seconds, steps, n_rest = [], [], [], 0
    for axis in np.flatnonzero(np.array(image.shape) > 3):
        values, valid = (np.moveaxis(a, axis, 0)[:, None] for a in (image.values, image.valid))
        lines = thin(np.argwhere(np.ones(valid.shape[1:], bool)), _LINES).T
        values, valid = values[:, *lines].astype(float), valid[:, *lines]
        is_frame = (values == value).all(axis=-1) & valid
        is_rest, sizes = valid & ~is_frame, np.abs(np.diff(values, axis=0)).sum(axis=-1)
        steps.append(sizes[is_rest[1:] & is_rest[:-1]])
        n_rest += int(is_rest[1:].sum())
        for way in (slice(None), slice(None, None, -1)):
            frame, rest = is_frame[way], is_rest[way]
            # Noise that is clipped beside a frame also has its value, but not all the way out.
            leaves = np.logical_and.accumulate(frame)[:-2] & rest[1:-1] & rest[2:]
            jumps.append(sizes[way][:-1][leaves])
            seconds.append(sizes[way][1:][leaves])
    if not sum(map(len, jumps)):
        return False
    jump, second, step = (np.concatenate(sizes) for sizes in (jumps, seconds, steps))
    # Scattered counts and strokes on clipped paper are no picture, and a drawing has no noise.
    if len(step) < 0.8 * n_rest or np.mean(step > 0) < 0.25:
        return False
    # Clipped values are left by steps no larger than the noise's, or on a soft edge than the next.
    noise = np.median(step) or step.mean()
    return bool(np.quantile(jump, 0.25) > 2 * noise and np.median(jump) > 1.5 * np.median(second))
