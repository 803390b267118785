"""Sensors. Each takes a scene from 0 to 1, and gives an observation and its mean."""

import io

import numpy as np
from PIL import Image
from scipy import fft, ndimage, special

from simulation.scenes import between, blur, field


def _normal(rng, shape):
    return rng.standard_normal(shape, np.float32)


def _kernel(rng):
    """Draw what correlates neighbours: optics, resampling, a slow amplifier or a reconstruction."""
    point, kind = np.pad(np.ones((1, 1), np.float32), 6), rng.integers(8)
    width = between(rng, 0.3, 1.9 if kind < 2 else 1.4)
    if kind < 3:
        kernel = blur(point, width * (between(rng, 0.7, 1.3, 2) if kind == 2 else 1))
        return kernel + (rng.random() < 0.3) * rng.uniform(0, 0.4) * kernel.max() * point
    if kind == 3:
        return np.rot90(blur(point, (0, 1.3 * width)), rng.integers(2))
    if kind == 4:
        line = np.clip(rng.uniform(1, 2) - np.abs(np.arange(-6, 7) - rng.uniform(0, 0.5)), 0, 1)
        return np.outer(line, line)
    if kind == 5:
        line = np.sinc(np.arange(-6, 7) * rng.uniform(0.45, 0.95)) * np.hanning(15)[1:-1]
        return np.outer(line, line)
    sharp = blur(point, min(width, 0.9))
    if kind == 6:
        return sharp + rng.uniform(0.3, 1.5) * blur(point, rng.uniform(1.5, 2.5))
    return sharp - rng.uniform(0.3, 0.8) * blur(sharp, rng.uniform(1, 2))


def _filtered(values, kernel):
    waves = fft.rfft2(np.float32(kernel), values.shape[:2])[..., None]
    result = fft.irfft2(fft.rfft2(values, axes=(0, 1)) * waves, values.shape[:2], axes=(0, 1))
    return np.roll(result, (-6, -6), (0, 1))


def _correlated(rng, shape):
    kernel = _kernel(rng)
    return _filtered(_normal(rng, shape), kernel / np.linalg.norm(kernel))


def stored(rng, values, chance):
    """Perhaps clip and round to eight bits."""
    return np.rint(255 * values.clip(0, 1)) / 255 if rng.random() < chance else values


def _jpeg(values, quality, subsampling=2):
    file, codes = io.BytesIO(), np.uint8(np.rint(255 * values.clip(0, 1)))
    picture = Image.fromarray(codes[..., 0] if codes.shape[-1] == 1 else codes)
    picture.save(file, "JPEG", quality=int(quality), subsampling=int(subsampling))
    return np.float32(Image.open(file)).reshape(values.shape) / 255


def _deviations(rng, x, low=2, high=70):
    unequal = between(rng, 0.4, 2.5, x.shape[-1]) if rng.random() < 0.2 else 1
    return np.float32(between(rng, low, high) * unequal / 255)


def perfect(rng, x):
    """Add nothing. What storing a clean picture does to it counts as the picture."""
    x = _jpeg(x, rng.uniform(55, 98)) if rng.random() < 0.25 else stored(rng, x, 0.7)
    return x, x


def white(rng, x):
    noise = _normal(rng, x.shape)
    if rng.random() < 0.08:
        noise *= np.sqrt(rng.gamma(shape := between(rng, 1, 5), 1 / shape, x.shape))
    elif rng.random() < 0.04:
        noise = np.float32(rng.uniform(-(3**0.5), 3**0.5, x.shape))
    if rng.random() < 0.05:
        noise = noise + between(rng, 0.5, 5) * noise[..., :1]
        noise /= noise.std()
    if rng.random() < 0.05:
        # Coils and lenses are more sensitive in some places.
        noise *= np.exp(rng.uniform(0, 0.3) * field(rng, 30))[..., None]
    low = 2 if rng.random() < 0.5 else 8
    return x + _deviations(rng, x, low) * noise, x


def coloured(rng, x):
    noise = _correlated(rng, x.shape)
    if rng.random() < 0.3:
        noise = 0.7 * (noise + noise.mean(axis=-1, keepdims=True))
    # Where such noise is all there is to see, it is taken for a texture.
    return x + np.minimum(_deviations(rng, x, 3, 45), 2 * x.std() + 1e-6) * noise, x


def _on_black(rng, x):
    """Perhaps leave the darker part of a scene without any light."""
    return x * (blur(x, 1) > np.quantile(x, rng.uniform(0.2, 0.9))) if rng.random() < 0.15 else x


def counts(rng, x):
    """Count photons, with the noise of multiplying and of reading them."""
    x = _on_black(rng, x ** np.float32(rng.choice([1, 1, 2])))
    gain = (x.mean() + 1e-3) / between(rng, 0.05, 400)
    y = np.float32(rng.poisson(x / gain))
    if rng.random() < 0.3:
        y = rng.standard_gamma(y * (shape := between(rng, 1, 10)), dtype=np.float32) / shape
    if rng.random() < 0.6:
        y += between(rng, 0.03, 2) * max(x.mean() / gain, 1) ** 0.3 * _normal(rng, x.shape)
    y = np.float32(gain * y)
    if rng.random() < 0.25:
        kernel = _kernel(rng)
        y, x = (_filtered(a, kernel / kernel.sum()) for a in (y, x))
    if rng.random() < 0.12:
        return np.sqrt(y.clip(0) + 3 / 8 * gain), np.sqrt(x.clip(0) + gain / 8)
    return y, x


def speckle(rng, x):
    """Multiply by speckle, and give the power, the amplitude or decibels."""
    x = np.exp(rng.uniform(1, 6) * (x - 1)) if rng.random() < 0.6 else x + 0.01
    looks = rng.choice([1, 1, 2, 4, 8, 16, 50])
    if looks < 8 and rng.random() < 0.5:
        waves = blur(_normal(rng, (*x.shape, 2 * looks)), rng.uniform(0.4, 1))
        factor = np.square(waves).mean(axis=-1)
    else:
        factor = rng.standard_gamma(looks, x.shape, np.float32)
    factor, form = factor / factor.mean() + 1e-9, rng.choice(4)
    if form == 0:
        return np.log(x * factor) / 6, (np.log(x) + np.log(factor).mean()) / 6
    x, power = _on_black(rng, x), 0.5 if form == 1 else 1
    return (x * factor) ** power, x**power * np.mean(factor**power)


def magnitude(rng, x):
    """Give the magnitude of a complex signal, as in MRI."""
    x, sigma = (x - rng.uniform(0, 1) * np.median(x)).clip(0), between(rng, 3, 40) / 255
    shape = (*x.shape[:2], 2 * x.shape[2])
    real, imaginary = np.split(
        _correlated(rng, shape) if rng.random() < 0.3 else _normal(rng, shape), 2, -1
    )
    t = (x / sigma) ** 2 / 4
    mean = sigma * np.sqrt(np.pi / 2) * ((1 + 2 * t) * special.i0e(t) + 2 * t * special.i1e(t))
    return np.hypot(x + sigma * real, sigma * imaginary), mean


def compressed(rng, x):
    """Save a noisy picture as a JPEG."""
    y = x + _deviations(rng, x, 5, 40) * _normal(rng, x.shape)
    return _jpeg(y, rng.uniform(55, 97), rng.choice([0, 2, 2])), x


def camera(rng, x):
    """Sample through a colour mosaic, and develop the picture as a camera does."""
    sites = np.tile(np.eye(3, dtype=np.float32)[[[0, 1], [1, 2]]], (len(x) // 2, len(x) // 2, 1))
    balance = np.float32([rng.uniform(1.3, 2.4), 1, rng.uniform(1.3, 2.4)])
    saturation, shot, toe = (
        rng.uniform(1, 1.7),
        between(rng, 2e-4, 1.5e-2),
        between(rng, 0.003, 0.05),
    )
    read, chroma_width = shot * between(rng, 1e-3, 0.03), between(rng, 0.7, 3.5)
    softness, sharpening = rng.uniform(0.3, 1), rng.uniform(0, 1.2) * (rng.random() < 0.6)
    knee, shoulder = between(rng, 0.003, 0.03) * (rng.random() < 0.4), rng.uniform(0, 0.7)
    is_plain = rng.random() < 0.2
    if is_plain:
        # A raw file, developed with no noise reduction.
        softness, chroma_width, knee, shot = rng.uniform(0, 0.5), 0, 0, 2 * shot
    sharpness = rng.uniform(0, 1) if rng.random() < 0.15 else 1
    low, high = toe ** (1 / 2.2), (1 + toe) ** (1 / 2.2)

    def saturated(values, factor):
        grey = values.mean(axis=-1, keepdims=True)
        return grey + factor * (values - grey)

    def spread(values, k):
        line = np.float32([0.5, 1, 0.5])
        for axis in (0, 1):
            values = ndimage.convolve1d(values, line, axis, mode="mirror")
        return values / k

    def developed(raw):
        # Colour differences are smooth, and the mosaic's own samples give the detail.
        rough = spread(raw * sites, np.float32([1, 2, 1]))
        linear = rough + sharpness * ((raw - rough) * sites).sum(axis=-1, keepdims=True)
        tones = ((saturated(linear, saturation).clip(0, 1) + toe) ** (1 / 2.2) - low) / (high - low)
        tones += shoulder * tones * (1 - tones) * (2 * tones - 0.6)
        grey = tones.mean(axis=-1, keepdims=True)
        chroma, grey = blur(tones - grey, chroma_width), blur(grey, softness)
        detail = grey - blur(grey, 1.3)
        # The camera's own smoothing spares strong detail.
        grey += detail * (sharpening - 0.7 * knee**2 / (knee**2 + detail**2 + 1e-12))
        return np.float32(grey + chroma).clip(0, 1)

    raw = saturated((x * (high - low) + low) ** 2.2 - toe, 1 / saturation).clip(0)
    noise = np.sqrt(shot * balance * raw + read * balance**2) * _normal(rng, (*x.shape[:2], 1))
    y, x = developed(np.float32(raw + noise)), developed(np.float32(raw))
    if rng.random() < 0.85 and not is_plain:
        # Noise reduction works on several scales, does least on the coarse ones, and spares edges.
        edges = blur(np.abs(x - blur(x, 1.5)).mean(axis=-1, keepdims=True), 1.5)
        kept = 1 - rng.uniform(0.2, 0.7) / (1 + (edges / between(rng, 0.01, 0.1)) ** 2)
        coarse = blur(y - x, between(rng, 1, 3))
        y = np.float32(x + coarse + kept * (y - x - coarse))
    if rng.random() < (0.2 if is_plain else 0.9):
        y = _jpeg(y, rng.uniform(65, 98), rng.choice([1, 2, 2]))
    # Clipping and the curve of tones shift the mean, which is no noise.
    return y, x + blur((y - x)[::4, ::4], 4).repeat(4, 0).repeat(4, 1)


def with_impulses(rng, y):
    """Replace some pixels by extremes or by anything. Return them and their share."""
    share, (low, high), kind = between(rng, 3e-4, 0.4), np.quantile(y, [0, 1]), rng.integers(4)
    high += rng.choice([0, between(rng, 0.1, 5), between(rng, 1, 3e3)], p=[0.45, 0.4, 0.15]) * (
        high - low
    )
    low -= (rng.random() < 0.3) * rng.uniform(0, 0.5) * (high - low)
    is_hit = rng.random(y.shape) < share
    count = is_hit.sum()
    y = y.copy()
    y[is_hit] = [
        high,
        rng.choice([low, high], count),
        rng.uniform(low, high, count),
        y[is_hit] + (high - low) * between(rng, 0.2, 1, count),
    ][kind]
    return y, share


SENSORS = {
    perfect: 25,
    white: 25,
    coloured: 10,
    counts: 17,
    speckle: 6,
    magnitude: 3,
    compressed: 5,
    camera: 20,
}
