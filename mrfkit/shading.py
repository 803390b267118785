"""Smooth shading, such as an MRI bias field or uneven light on a page, estimated with the classes.

The model is y = level + f(x) (1 + γ level). With γ = 0 shading adds, and with γ = 1 / mean it
multiplies; since γ is fitted, the image's zero does not matter. Labels, levels and f are refined in
turn on a coarse sample of the image.
"""

from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
from scipy import fft, special

from mrfkit.component import Array
from mrfkit.image import Image, Sample, block_sums
from mrfkit.noise import noise_level
from mrfkit.seeding import nearest, seed_levels, separation, tamed

_POINTS = 2**17
#: The field lives on cells of about this many pixels across.
_CELL = 4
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

    def matched(self, levels: Array) -> "Shading":
        """Also undo a change of exposure, if `levels` look like the same classes."""
        own, other = self.levels - self.levels.mean(axis=0), levels - levels.mean(axis=0)
        ratio = np.sum(own * other) / np.sum(other**2)
        if not 0.4 < ratio < 2.5:
            return self
        shift = self.levels.mean(axis=0) - ratio * levels.mean(axis=0)
        return Shading(self.offset + self.gain * shift, self.gain * ratio, self.cell, levels)

    def remove(self, image: Image) -> Image:
        values = np.empty_like(image.values)
        for top in range(0, len(values), 64):
            rows = slice(top, top + 64)
            places = [np.arange(n) for n in image.shape]
            offset, gain = (
                _expand(a, [places[0][rows], *places[1:]], self.cell)
                for a in (self.offset, self.gain)
            )
            values[rows] = (image.values[rows] - offset) / gain
        return replace(image, values=values)


def _expand(cells: Array, places: list[Array], cell: tuple[float, ...]) -> Array:
    """Interpolate a grid of cells linearly, at the given positions along each axis."""
    for axis, (place, size) in enumerate(zip(places, cell, strict=True)):
        position = np.clip((place + 0.5) / size - 0.5, 0, cells.shape[axis] - 1)
        low = position.astype(int)
        left, right = cells.take(low, axis), cells.take(low + 1, axis, mode="clip")
        cells = left + (position - low).astype(cells.dtype).reshape(
            -1, *[1] * (cells.ndim - axis - 1)
        ) * (right - left)
    return cells


@dataclass(frozen=True)
class _Fit:
    field: Array
    gamma: Array
    levels: Array
    #: What is left of each point, once shading and its class's level are taken away.
    residual: Array
    separation: float
    entropy: float

    @property
    def error(self) -> float:
        return float(np.mean(self.residual**2)) + 1e-12

    def beats(self, other: "_Fit") -> bool:
        """Tell whether this fits closer, describes the image in fewer bits, and has real classes."""
        saving = np.log(other.error / self.error) / 2
        is_real = self.separation > min(4, other.separation)
        return bool(is_real and saving > 0 and saving + other.entropy - self.entropy > 0.03)


class _Points:
    """A regular sample of an image, centred and with unit spread."""

    def __init__(self, image: Image) -> None:
        ndim = max(sum(n > 1 for n in image.shape), 1)
        self.stride = int(np.ceil((image.values.size / _POINTS) ** (1 / ndim)))
        self.side = max(round(_CELL / self.stride), 1)
        part = Sample.of([image], 2**15, 32).image([image])
        centre = part.pixels()[0]
        usual = tamed(part)[:, part.valid].T
        # Average a few pixels if the noise would hide the classes.
        noise = noise_level(
            replace(part, values=np.clip(part.values - centre, usual.min(0), usual.max(0)))
        )
        contrast = np.sqrt(max(usual.var(axis=0).mean() - noise**2, 0.02 * noise**2, 1e-300))
        width = int(np.clip(np.ceil((noise / (0.4 * contrast)) ** (2 / ndim) - 0.2), 1, 4))
        low, high = usual.min(axis=0), usual.max(axis=0)
        low, high = low - (high - low) / 2, high + (high - low) / 2

        grid = [
            np.arange((self.stride - width) // 2, n + (self.stride - width) // 2, self.stride)
            for n in image.shape
        ]
        total, count = 0.0, np.zeros([len(g) for g in grid], np.float32)
        for shift in product(*(range(min(width, n)) for n in image.shape)):
            at = np.ix_(
                *(
                    np.clip(g + s, 0, n - 1)
                    for g, s, n in zip(grid, shift, image.shape, strict=True)
                )
            )
            values = image.values[at] - centre
            ordinary = image.valid[at] & ((values >= low) & (values <= high)).all(axis=-1)
            total, count = total + values * ordinary[..., None], count + ordinary
        self.valid = count > 0
        y = np.asarray(total)[self.valid] / count[self.valid][:, None]
        middle = y.mean(axis=0, dtype=float) if len(y) else 0.0
        self.centre, self.unit = centre + middle, float(np.std(y - middle) or 1) if len(y) else 1.0
        self.y = ((y - middle) / self.unit).astype(np.float32)

        self.cells = block_sums(self.valid, self.side).shape
        self._cell_of = np.ravel_multi_index(
            tuple(i // self.side for i in np.nonzero(self.valid)), self.cells
        )
        self._frequency = np.sqrt(sum(np.ix_(*((np.arange(n) / (2 * n)) ** 2 for n in self.cells))))

    def _sums(self, values: Array) -> Array:
        size = int(np.prod(self.cells))
        sums = [np.bincount(self._cell_of, column, size) for column in values.T]
        return np.reshape(sums, (-1, *self.cells)).astype(np.float32)

    def _spectrum(self, values: Array) -> Array:
        return np.asarray(
            fft.dctn(self._sums(values), axes=range(1, 1 + len(self.cells)), norm="ortho")
        )

    def at_points(self, field: Array) -> Array:
        return field.reshape(-1, field.shape[-1]).take(self._cell_of, axis=0)

    def smooth(self, weighted: Array, weights: Array, wavelength: float) -> Array:
        """Average locally, keeping detail down to about this wavelength."""
        keep = np.exp(-0.5 * (1.5 * wavelength * self._frequency) ** 2).astype(np.float32)
        both = fft.idctn(
            keep * self._spectrum(np.hstack([weighted, weights])),
            axes=range(1, 1 + len(self.cells)),
            norm="ortho",
        )
        top, bottom = np.split(both, 2)
        return np.moveaxis(top / (np.abs(bottom) + 0.01 * bottom.max() + 1e-30), 0, -1)

    def wavelength(self, residual: Array) -> float | None:
        """Find the shortest waves in which the residual has much more power than noise has."""
        power = np.square(self._spectrum(residual)).sum(axis=0)
        noise, *bands = (
            power[(self._frequency <= 1 / short) & (self._frequency > 1 / long)]
            for short, long in pairwise(_BANDS)
        )
        if len(noise) < 8:
            return None
        # Few waves can be strong by chance, so a band with few has to be stronger.
        excess = [b.mean() / max(noise.mean(), 1e-3) / (1 + 5 / len(b)) if len(b) else 0 for b in bands]
        if max(excess) < 3:
            return None
        return next(w for w, e in zip(_BANDS[1:], excess, strict=False) if e > 1.3)

    def refine(self, field: Array, n_classes: int, n_rounds: int) -> _Fit:
        """Alternate between the classes and the field, from a first guess at the field."""
        f, gamma = self.at_points(field), np.zeros(self.y.shape[1], np.float32)
        levels = seed_levels(self.y - f, n_classes).astype(np.float32)
        wavelength, before = None, None
        for done in range(n_rounds + 1):
            gain = np.clip(1 + gamma * f, 0.25, 4)
            even = (self.y - f) / gain
            labels = nearest(even, levels)
            counts = np.bincount(labels, minlength=n_classes)[:, None]
            sums = np.stack([np.bincount(labels, column, n_classes) for column in even.T], axis=1)
            levels = np.where(counts, sums / np.maximum(counts, 1), levels).astype(np.float32)
            level = levels.take(labels, axis=0)
            residual = (even - level) * gain
            if done == n_rounds or (before is not None and np.mean(labels != before) < 1e-3):
                break
            before, slope = labels, 1 + gamma * level
            if done < 3:
                wavelength = self.wavelength(self.y - level) or wavelength
            if wavelength is None:
                return _Fit(0 * field, gamma, levels, self.y - level, 0.0, 0.0)
            # Smoothing the whole again drops finer detail; smoothing what is left restores slopes.
            field = self.smooth(slope * (self.y - level), slope**2, wavelength)
            field += self.smooth(
                slope * (self.y - level - slope * self.at_points(field)), slope**2, wavelength
            )
            field -= self.at_points(field).mean(axis=0)
            f = self.at_points(field)
            term = f * level
            gamma = (term * (self.y - level - f)).sum(axis=0) / (
                np.square(term).sum(axis=0) + 1e-4 * len(f)
            )
        return _Fit(field, gamma, levels, residual, separation(levels, residual), float(special.entr(counts / len(labels)).sum()))


def find_shading(image: Image, n_classes: int) -> Shading | None:
    """Estimate an image's shading, or return None if it has none to speak of."""
    if image.valid.size < 256 or not image.valid.any():
        return None
    points = _Points(image)
    if len(points.y) < 64 * n_classes or not points.y.any():
        return None
    flat = np.zeros((*points.cells, image.n_channels), np.float32)
    best = points.refine(flat, n_classes, 10)
    if not best.field.any():
        return None
    # Strong shading passes for a class. So start again without the broad, then the finer, trends.
    for wavelength in (max(points.cells), _BANDS[2]):
        trend = flat
        for _ in range(2):
            trend = trend + points.smooth(
                points.y - points.at_points(trend), np.ones_like(points.y), wavelength
            )
        other = points.refine(trend, n_classes, 10)
        if other.beats(best):
            best = other
    gain = np.clip(1 + best.gamma * best.field, 0.25, 4).astype(float)
    offset = points.centre * (1 - gain) + points.unit * best.field
    levels = points.centre + points.unit * best.levels[np.argsort(best.levels.sum(axis=1))].astype(
        float
    )
    return Shading(offset, gain, (points.stride * points.side,) * len(image.shape), levels)
