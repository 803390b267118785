"""Smooth shading, such as an MRI bias field or uneven light on a page, estimated with the classes.

The model is y = level + f(x) (1 + γ level). With γ = 0 shading adds, and with γ = 1 / mean it
multiplies; since γ is fitted, the image's zero does not matter. Labels, levels and f are refined in
turn on a coarse sample of the image.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from operator import attrgetter

import numpy as np
from scipy import special

from mrfkit.core.component import Array
from mrfkit.core.filters import Coarse
from mrfkit.core.image import Image
from mrfkit.core.threads import each
from mrfkit.estimators.classes.points import Points, ever_smoother, without_edges
from mrfkit.estimators.classes.seeding import (
    by_brightness,
    least_gap,
    mean_gap,
    nearest,
    seed_levels,
)

_GAINS = 0.25, 4
#: Separations: what splitting mere noise gives, and those of real, clear and sharp classes.
_SPLIT, _REAL, _CLEAR, _SHARP = 2.8, 3.4, 4.0, 6.0
#: Wavelengths in cells. Noise is measured in the first band, and shading is sought in the others.
_BANDS = (4, 10, 20, 40, np.inf)


@dataclass(frozen=True)
class Shading:
    """Fields on a grid of cells, such that (y − offset) / gain is evenly lit."""

    offset: Array
    gain: Array
    cell: tuple[float, ...]
    #: The classes' levels after the correction, from dark to bright.
    levels: Array

    def matched(self, levels: Array) -> Shading:
        """Also undo a change of exposure, if `levels` look like the same classes."""
        if len(levels) != len(self.levels):
            return self
        own, other = self.levels - self.levels.mean(axis=0), levels - levels.mean(axis=0)
        ratio = np.sum(own * other) / np.sum(other**2)
        if not 0.4 < ratio < 2.5 or np.abs(own - ratio * other).max() > least_gap(self.levels) / 4:
            return self
        shift = self.levels.mean(axis=0) - ratio * levels.mean(axis=0)
        return Shading(self.offset + self.gain * shift, self.gain * ratio, self.cell, levels)

    def remove(self, image: Image) -> Image:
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


@dataclass(frozen=True)
class _Fit:
    field: Array
    gamma: Array
    levels: Array
    #: What is left of each point, once shading and its class's level are taken away.
    residual: Array
    labels: Array
    entropy: float

    @cached_property
    def error(self) -> float:
        return float(np.mean(self.residual**2)) + 1e-12

    @property
    def separation(self) -> float:
        """The mean step between levels, in deviations. A field that eats the classes lowers it."""
        return mean_gap(self.levels) / float(np.sqrt(self.error * self.levels.shape[1]))

    @property
    def closest(self) -> float:
        """The separation of the two closest classes."""
        return self.separation * least_gap(self.levels) / (mean_gap(self.levels) or 1)

    def improves(self, plain: _Fit, factor: float) -> bool:
        """Tell whether the classes are real, and all stand further apart than without shading."""
        is_apart = self.closest > max(0.9 * plain.closest, _SPLIT)
        return is_apart and self.separation > max(factor * plain.separation, _REAL)

    def is_briefer(self, other: _Fit) -> bool:
        """Tell whether this has clear classes, fits closer, and takes fewer bits to describe."""
        saving = np.log(other.error / self.error) / 2
        # A small saving comes from hollowing out large objects too, but that blurs the classes.
        least = 0.02 if self.separation > 0.95 * other.separation else 0.07
        is_shorter = saving + other.entropy - self.entropy > 0.03
        return bool(self.separation > _CLEAR and saving > least and is_shorter)


def _refine(points: Points, field: Array, n_classes: int, wavelength: float | None) -> _Fit:
    """Alternate between the classes and the field, which stays as it is without a wavelength."""
    y, f = points.y, points.at(field)
    gamma, levels = (
        np.zeros(y.shape[1], np.float32),
        seed_levels(y - f, n_classes).astype(np.float32),
    )
    before = None
    for done in count():
        gain = np.clip(1 + gamma * f, *_GAINS)
        even = (y - f) / gain
        labels = nearest(even, levels)
        counts = np.bincount(labels, minlength=n_classes)[:, None]
        sums = np.stack([np.bincount(labels, column, n_classes) for column in even.T], axis=1)
        levels = np.where(counts, sums / np.maximum(counts, 1), levels).astype(np.float32)
        level = levels.take(labels, axis=0)
        if done == 10 or (before is not None and np.mean(labels != before) < 2e-3):
            break
        before, slope = labels, 1 + gamma * level
        if wavelength is not None:
            field = points.smooth(y - level, wavelength, slope)
            field -= points.at(field).mean(axis=0)
            f = points.at(field)
            term = f * level
            gamma = (term * (y - level - f)).sum(axis=0) / (
                np.square(term).sum(axis=0) + 1e-4 * len(f)
            )
    return _Fit(
        field,
        gamma,
        levels,
        (even - level) * gain,
        labels,
        float(special.entr(counts / len(y)).sum()),
    )


def _wavelength(points: Points, residual: Array) -> float | None:
    """Find the shortest waves of shading, if any band has much more power than noise has."""
    noise, *bands = points.powers(residual, _BANDS)
    if len(noise) < 8:
        return None
    # Few waves can be strong by chance, so a band with few has to be stronger.
    excess = [b.mean() / max(noise.mean(), 1e-3) / (1 + 5 / len(b)) if len(b) else 0 for b in bands]
    if max(excess) < 3:
        return None
    return next(w for w, e in zip(_BANDS[1:], excess, strict=False) if e > 1.3)


def _best_fit(points: Points, plain: _Fit, wavelength: float) -> _Fit:
    """Fit broad shading first, and finer shading if that sets the classes further apart."""
    n_classes, broad = len(plain.levels), max(points.cells) / 2
    # Strong shading passes for a class, so also start from two guesses that need no labels.
    starts = plain.field, points.smooth(points.y, 2 * broad), without_edges(points)
    best = max((_refine(points, s, n_classes, broad) for s in starts), key=attrgetter("separation"))
    if wavelength >= broad:
        return best
    best = max(
        best, _refine(points, best.field, n_classes, wavelength), key=attrgetter("separation")
    )
    # So does a stain, if the true classes are thin strokes.
    strokes = _refine(points, points.smooth(points.y, _BANDS[2]), n_classes, wavelength)
    return strokes if strokes.is_briefer(best) else best


def find_shading(image: Image, shape: tuple[int, ...], n_classes: int) -> Shading | None:
    """Estimate the shading of an image of this shape from an overview; None if it has none."""
    found = None
    if image.valid.size < 256 or not image.valid.any():
        return None
    # Wrong labels look like shading, so average more pixels until the classes stand clear.
    for points in ever_smoother(image):
        if len(points.y) < 64 * n_classes or not points.y.any():
            break
        plain = _refine(
            points, np.zeros((*points.cells, image.n_channels), np.float32), n_classes, None
        )
        # Shading that mixes up the classes can hide among their detail. It must then prove itself.
        is_seen = (wavelength := _wavelength(points, plain.residual)) is not None
        if not is_seen and plain.separation > _CLEAR:
            break
        wavelength = wavelength or np.inf
        best = _best_fit(points, plain, wavelength)
        if n_classes > 2 and best.closest < _SPLIT:
            # The image may lack a class.
            fewer = _refine(points, plain.field, n_classes - 1, None)
            if (other := _best_fit(points, fewer, wavelength)).closest > _CLEAR:
                plain, best = fewer, other
        if best.improves(plain, 1.02 if is_seen else 1.3):
            found = points, best
        if not is_seen or max(best.separation, plain.separation) > (_REAL + _CLEAR) / 2:
            break
    if found is None:
        return None
    points, best = found
    gain, shift = np.clip(1 + best.gamma * best.field, *_GAINS), best.field
    if best.separation > _SHARP:
        # Ink also fades on even paper: let the contrast against the commonest class vary a little.
        ground = best.levels[np.bincount(best.labels).argmax()]
        contrast = (best.levels[best.labels] - ground) * points.at(gain)
        fading = gain * np.clip(
            points.smooth(best.residual, _BANDS[1], contrast, doubt=0.7), -0.3, 0.3
        )
        gain, shift = gain + fading, shift - fading * ground
    gain = gain.astype(float)
    offset = points.centre * (1 - gain) + points.unit * shift.astype(float)
    levels = points.centre + points.unit * best.levels[by_brightness(best.levels)].astype(float)
    return Shading(offset, gain, tuple(points.cell * np.divide(shape, image.shape)), levels)
