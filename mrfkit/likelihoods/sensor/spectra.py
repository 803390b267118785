"""Reading a sensor's noise from the spectra of an image's plainest blocks."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, signal

from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.likelihoods.sensor.level import block_noise, noise_ceiling, small_blocks, whole_blocks

_SIDE, _LAGS = 16, 4
_FREQUENCY = np.hypot(*np.indices((_SIDE, _SIDE)))
_MIDDLE, _HIGH = (_FREQUENCY >= 3) & (_FREQUENCY < 8), _FREQUENCY >= 12
#: Noise is correlated if its middle band is this much stronger than its high one, and as even over
#: the image as noise is: texture varies from block to block.
_COLOURED, _EVEN = 2.2, 1.8
#: Variance depends on the signal if it changes by this factor. Texture can fake a smaller one.
_UNEVEN = 1.7
#: Blocks are textured if their level is this far above the ceiling that their finest detail sets.
_TEXTURED = 1.15
#: Correlated noise also has waves longer than a block, which cannot be told from the image.
_UNSEEN = 1.15


def clipping(pixels: Array) -> tuple[float, float]:
    """Return the extremes at which values pile up, or infinities."""
    values, counts = np.unique(pixels, return_counts=True)

    def piles(counts: Array) -> bool:
        return len(counts) > 16 and bool(
            counts[0] > max(2 * counts[1:4].max(), 1e-3 * pixels.size, 8)
        )

    return float(values[0]) if piles(counts) else -np.inf, float(values[-1]) if piles(
        counts[::-1]
    ) else np.inf


def channel_correlation(image: Image) -> Array:
    """Correlate the channels' finest detail in the plainest blocks, where it is noise."""
    count = image.n_channels
    blocks = (
        whole_blocks(image, 8).reshape(-1, count, 8, 8)
        if count > 1 and min((1, *image.shape)[-2:]) >= 8
        else np.empty(0)
    )
    if len(blocks) < 64:
        return np.eye(count)
    spectra = fft.dctn(blocks, axes=(2, 3), norm="ortho").reshape(len(blocks), count, -1)
    order = np.indices((8, 8)).sum(axis=0).ravel()
    plain = np.argsort(np.square(spectra[..., (order > 0) & (order < 6)]).sum(axis=(1, 2)))[
        : len(blocks) // 3
    ]
    fine = np.tanh(
        spectra[plain][..., order >= 6]
        / (4 * np.abs(spectra[plain][..., order >= 6]).mean(axis=(0, 2), keepdims=True) + 1e-300)
    )
    scatter = np.einsum("ncf,ndf->cd", fine, fine) + 1e-12 * np.eye(count)
    return np.asarray(scatter / np.sqrt(np.outer(scatter.diagonal(), scatter.diagonal())))


@dataclass(frozen=True)
class Blocks:
    """Small and large blocks of one channel, as far as possible without clipped values."""

    small: Array
    large: Array

    @classmethod
    def of(cls, image: Image, channel: int, limits: tuple[float, float]) -> "Blocks":
        one = replace(image, values=image.values[..., channel : channel + 1])

        def unclipped(blocks: Array) -> Array:
            # A masked background may be most of the image, and says nothing of the rest.
            is_varied = np.ptp(blocks, axis=tuple(range(1, blocks.ndim))) > 0
            blocks = blocks[is_varied] if is_varied.any() else blocks
            if len(blocks) > 32 and blocks.shape[-1] > 2:
                # Blocks that are partly padding repeat their values much more than the rest.
                repeats = (np.diff(blocks) == 0).reshape(len(blocks), -1).mean(axis=1)
                blocks = blocks[repeats <= np.quantile(repeats, 0.3) * 3 + 0.1]
            clipped = ((blocks <= limits[0]) | (blocks >= limits[1])).mean(
                axis=tuple(range(1, blocks.ndim))
            )
            return (
                blocks[clipped <= max(0.04, np.quantile(clipped, 0.25))] if len(blocks) else blocks
            )

        large = (
            whole_blocks(one, _SIDE)
            if min((1, *image.shape)[-2:]) >= _SIDE
            else np.empty((0, _SIDE, _SIDE))
        )
        return cls(unclipped(small_blocks(one)), unclipped(large.reshape(-1, _SIDE, _SIDE)))

    def autocorrelation(self) -> Array | None:
        """Estimate the noise's autocorrelation, or return None if it is white."""
        if len(self.large) < 40:
            return None
        middle, high = _bands(self.large)
        groups = np.array_split(
            np.argsort(self.large.mean(axis=(1, 2))), min(len(middle) // 100 + 1, 4)
        )
        groups = [g for g in groups if np.quantile(middle[g], 0.05) > 0]
        even = [
            g for g in groups if np.quantile(middle[g], 0.4) < _EVEN * np.quantile(middle[g], 0.05)
        ]
        if 2 * len(even) < max(len(groups), 1):
            return None
        plain = np.concatenate([g[middle[g] <= np.quantile(middle[g], 0.6)] for g in even])
        if (
            np.median(middle[plain] / np.maximum(high[plain], 1e-6 * middle[plain] + 1e-300))
            < _COLOURED
        ):
            return None
        # Dense detail can be as even as noise, but leaves some small blocks that are plainly white.
        small = (
            fft.dctn(self.small.reshape(-1, *self.small.shape[-2:]), axes=(1, 2), norm="ortho") ** 2
        )
        order = np.indices(small.shape[1:]).sum(axis=0) / sum(small.shape[1:])
        coarse, fine = (
            small[:, band].mean(axis=1) for band in ((order > 0.07) & (order < 0.35), order >= 0.5)
        )
        if np.quantile(coarse[fine > 0] / fine[fine > 0], 0.1) < 1.3:
            return None
        # Noise is everywhere. An even texture beside a clear sky is not noise.
        if np.quantile(middle[middle > 0], 0.02) < 0.15 * np.median(middle[plain]):
            return None
        # The lowest frequencies are the image's. Noise is taken to be as strong there as next door.
        waves = fft.fft2(
            _tapered(self.large[plain]) / np.sqrt(middle[plain].clip(1e-300))[:, None, None]
        )
        power = np.median(np.abs(waves) ** 2, axis=0)
        radius = np.hypot(*np.meshgrid(*[fft.fftfreq(_SIDE, 1 / _SIDE)] * 2))
        power[radius < 1.5] = np.minimum(
            power[radius < 1.5], 1.5 * power[(radius > 1.5) & (radius < 2.5)].mean()
        )
        power[0, 0] = power[radius == 1].mean()
        lags = np.roll(fft.ifft2(power).real, (_LAGS, _LAGS), (0, 1))[
            : 2 * _LAGS + 1, : 2 * _LAGS + 1
        ]
        return np.asarray(np.clip(lags / lags[_LAGS, _LAGS], -1, 1))

    def profile(self, correlation: Array, mean: float) -> tuple[float, float, float]:
        """Return the variance at the value `mean`, its slope, and its least value."""
        blocks, measure = self.small, block_noise
        if correlation.size > 1 and len(self.large):
            blocks, gain = self.large, _middle_gain(correlation)

            def measure(blocks: Array) -> float:
                # The lower quartile of the band's mean power is about 0.87 of its expectation.
                power = np.quantile(_bands(blocks)[0], 0.25) / 0.87
                return float(_UNSEEN * np.sqrt(power / gain))

        def is_noise(blocks: Array) -> bool:
            return correlation.size > 1 or measure(blocks) < _TEXTURED * noise_ceiling(blocks)

        # Where even the plainest blocks are textured, the noise is weaker than the weakest of them.
        overall = (measure(blocks) if is_noise(blocks) else 0.8 * noise_ceiling(blocks)) ** 2
        if len(blocks) < 200 or not overall:
            return overall, 0.0, overall
        means = blocks.mean(axis=tuple(range(1, blocks.ndim)))
        order = np.argsort(means)
        # Bright pixels are often few, and tell the most of the slope.
        cuts = np.array([0.1, 0.25, 0.4, 0.55, 0.7, 0.82, 0.92, 0.97]) * len(order)
        bins = [b for b in np.split(order, cuts.astype(int)) if len(b) >= 16]
        bins = [b for b in bins if is_noise(blocks[b])]
        if sum(map(len, bins)) < len(blocks) / 2:
            return overall, 0.0, overall
        x, v = np.array([(np.median(means[b]) - mean, measure(blocks[b]) ** 2) for b in bins]).T
        v, weights = np.maximum(v, 1e-3 * overall), np.sqrt([len(b) for b in bins])
        design, line = np.c_[np.ones(len(x)), x / (np.ptp(x) or 1)], v
        for _ in range(4):
            # Texture only ever adds, so bins above the line count for less.
            trust = weights / line / np.maximum(v / line, 1) ** 2
            fit = np.linalg.lstsq(design * trust[:, None], v * trust)[0]
            line = np.maximum(design @ fit, v.min() / 2)
        if fit[0] <= 0 or line.max() < _UNEVEN * line.min():
            return overall, 0.0, overall
        return float(fit[0]), float(fit[1] / (np.ptp(x) or 1)), float(0.7 * line.min())


def _bands(blocks: Array) -> tuple[Array, Array]:
    """Return each large block's mean power in the middle band, and in the high one."""
    power = fft.dctn(blocks, axes=(1, 2), norm="ortho") ** 2
    return power[:, _MIDDLE].mean(axis=1), power[:, _HIGH].mean(axis=1)


def _tapered(blocks: Array) -> Array:
    design = np.c_[np.ones(_SIDE**2), np.indices((_SIDE, _SIDE)).reshape(2, -1).T]
    flat = blocks.reshape(len(blocks), -1)
    level = (flat - flat @ design @ np.linalg.pinv(design)).reshape(blocks.shape)
    taper = signal.windows.tukey(_SIDE + 2, 0.5)[1:-1]
    return np.asarray(level * np.outer(taper, taper))


def _middle_gain(correlation: Array) -> float:
    """Return the power in the middle band of noise with unit variance and this autocorrelation."""
    waves = [
        np.cos(np.pi * np.outer(np.arange(_SIDE) / _SIDE, np.arange(n) - n // 2))
        for n in correlation.shape
    ]
    return max(float((waves[0] @ correlation @ waves[1].T)[_MIDDLE].mean()), 1e-3)
