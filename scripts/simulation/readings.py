"""Planes with known noise, described as `Sensor` describes them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from mrfkit.likelihoods.sensor import bands
from mrfkit.likelihoods.sensor.features import MOST_LEARNED, Description
from simulation import scenes, sensors

#: The sides of the planes, and how often each is drawn. The largest is cut without overlap.
SIDES = {scenes.SIDE: 0.72, 56: 0.09, 40: 0.04, 32: 0.03, 24: 0.02, 16: 0.1}


def _choice(rng, shares):
    weights = np.array(list(shares.values()))
    return list(shares)[rng.choice(len(shares), p=weights / weights.sum())]


def _blocks(plane, step=bands.SIDE):
    windows = sliding_window_view(plane, (bands.SIDE, bands.SIDE))
    return windows[::step, ::step].reshape(-1, bands.SIDE, bands.SIDE)


def _powers(blocks):
    return bands.powers(bands.transform(np.float32(blocks)))


def _spread(values, weights=None):
    """Say from 0 to 1 whether positive values differ by more than chance would make them."""
    logs = np.log(values + 1e-3 * values.mean() + 1e-20)
    variance = np.average((logs - np.average(logs, weights=weights)) ** 2, weights=weights)
    return float(np.clip((variance**0.5 - 0.05) / 0.1, 0, 1))


def _pooled(levels, brightness):
    """Give blocks of like brightness one level of noise, as far as they may differ by chance."""
    order = brightness.argsort()
    near = ndimage.uniform_filter1d(np.float64(levels[order]), 9)[order.argsort()]
    return near.clip(levels / 1.25, levels * 1.25)


def _cutter(rng, may_fold, side):
    """Draw a way to cut the blocks of a smaller image from a plane, or of the one in its corner."""
    top, left, shape = 0, 0, (side, side)
    if side is None:
        side = _choice(rng, SIDES if may_fold else SIDES | {16: 0.02})
        top, left = rng.integers(scenes.SIDE - side + 1, size=2)
        shape = rng.integers(3, side + 1, size=2)[[0, rng.integers(2)]]
        side -= rng.random() < 0.7 and side == bands.SIDE
    if side >= bands.SIDE:
        step = bands.SIDE if side == scenes.SIDE else bands.SIDE // 2
        return lambda plane: _blocks(plane[top : top + side, left : left + side], step)
    # Smaller images are mirrored to fill a block, and short signals are first folded.
    height, width = shape
    if may_fold and top and rng.random() < 0.25:
        return lambda plane: bands.filled(plane[top:].ravel()[: height * width].reshape(1, *shape))
    return lambda plane: bands.filled(plane[None, top : top + height, left : left + width])


def _example(rng, side, y, x, noise, guide=None, impulses=0.0):
    """Describe a plane y, whose mean is x, and give what is to be found. None if it is flat."""
    powers, brightness = (
        _powers(_blocks(noise)),
        _blocks(x if guide is None else guide).mean((1, 2)),
    )
    levels = powers @ bands.SIZES / bands.SIZES.sum()
    spectrum = (powers / (levels[:, None] + 0.1 * levels.mean() + 1e-20)).mean(axis=0) + 1e-12
    spectrum /= spectrum @ bands.SIZES / bands.SIZES.sum()
    groups = np.array([g.mean() for g in np.split(levels[brightness.argsort()], 4)])
    is_noisy = levels.mean() > 1e-12
    coloured, uneven = is_noisy * _spread(spectrum, bands.SIZES), is_noisy * _spread(groups)

    cut = _cutter(rng, not coloured, side)
    seen, clean, noise, guides = (None if a is None else cut(a) for a in (y, x, noise, guide))
    varied = np.flatnonzero(np.ptp(seen, axis=(1, 2)) > 0)
    if not len(varied):
        return None
    guides = None if guides is None else guides[varied].astype(float)
    described = Description.of(seen[varied].astype(float), guides)
    own = _powers(noise[varied]) @ bands.SIZES / bands.SIZES.sum()
    own = _pooled(own, (clean[varied] if guides is None else guides).mean((1, 2)))
    level = uneven * own + (1 - uneven) * levels.mean()

    def in_logs(power):
        return np.log(power / described.unit**2 + 1e-9)

    each = {
        "features": described.features,
        "log_powers": described.log_powers,
        "brightness": described.brightness,
        "ranks": described.ranks,
        "log_signal": in_logs(_powers(clean[varied])),
        "log_level": in_logs(level),
    }
    whole = {
        "log_spectrum": coloured * np.log(spectrum),
        "traits": [is_noisy, coloured, uneven, impulses > 0],
        "impulses": impulses,
        # A grey level of an eight-bit picture.
        "log_step": in_logs(255.0**-2),
    }
    # The network only averages over blocks, so repeating them gives all planes one size.
    again = np.resize(rng.permutation(len(varied)), MOST_LEARNED)
    each = {name: array[again] for name, array in each.items()}
    return {name: np.float16(array) for name, array in (each | whole).items()}


def _examples_of(rng, sensor, picture, side=None):
    """Observe a scene, and yield examples of a channel, or of principal components."""
    chance = 1 if sensor is sensors.camera else 0.6 if side or sensor is sensors.compressed else 0.2
    is_colour = rng.random() < chance
    picture = picture if is_colour else picture @ np.float32(rng.dirichlet([3, 3, 3]))[:, None]
    y, x = sensor(rng, picture)
    noise = y - x
    if sensor in (sensors.white, sensors.coloured, sensors.counts):
        # `Sensor` has limits, so its noise is that before clipping.
        y = sensors.stored(rng, y, 0.25 * (noise.std() < 0.25))
    if rng.random() < 0.08:
        outside = scenes.field(rng, scenes.between(rng, 15, 60)) > rng.uniform(-0.7, 1.2)
        y, x = (np.where(outside[..., None], min(y.min(), 0), a) for a in (y, x))
    arrays = np.array([y, x, noise])
    if not side and rng.random() < 0.4:
        arrays = np.roll(arrays, rng.integers(8, size=2), (1, 2))
    if not side and sensor in (sensors.white, sensors.perfect) and rng.random() < 0.06:
        # Signals, and the pixels between scattered holes, are folded into blocks.
        count = scenes.SIDE // bands.SIDE
        folded = arrays.reshape(3, count, count, bands.SIDE, bands.SIDE, -1)
        arrays = folded.swapaxes(2, 3).reshape(arrays.shape)

    y, x, noise = arrays[..., rng.integers(arrays.shape[-1])]
    y, share = sensors.with_impulses(rng, y) if not side and rng.random() < 0.12 else (y, 0.0)
    yield _example(rng, side, y, x, noise, impulses=share)
    if is_colour:
        deviations = arrays[2].std(axis=(0, 1)) + 1e-9
        arrays = arrays * (deviations.mean() / deviations)
        steps = np.diff(arrays[0], axis=1).reshape(-1, 3)
        arrays = arrays @ np.linalg.eigh(steps.T @ steps)[1]
        yield _example(rng, side, *arrays[..., 2] * rng.choice([-1, 1]))
        yield _example(
            rng, side, *arrays[..., rng.integers(2)], guide=arrays[0, ..., 2] * rng.choice([-1, 1])
        )


def _views(rng, photographs):
    """Yield a sensor and a scene, and perhaps the side of the part to look at."""
    sensor = _choice(rng, sensors.SENSORS)
    is_close = rng.random() < (0.8 if sensor is sensors.camera else 0.05)
    picture = scenes.scene(rng, photographs, scenes.CLOSE_KINDS if is_close else scenes.KINDS)
    # Seen twice, a scene teaches what belongs to the sensor.
    for each in (sensor, _choice(rng, sensors.SENSORS | {sensors.camera: 3})):
        yield each, scenes.varied(rng, picture)
    # Icons and Gaussian fields look like strong noise, and are mostly clean.
    if not is_close and rng.random() < 0.35:
        side = int(rng.choice([8, 12, 16, 16, 24, 32, 40]))
        yield (
            _choice(rng, {sensors.perfect: 7, sensors.white: 1}),
            scenes.icon(rng, picture, side),
            side,
        )
    if rng.random() < 0.12:
        yield (
            rng.choice([sensors.perfect, sensors.white]),
            np.float32(scenes.grain(rng, photographs)),
        )


def examples(rng, photographs):
    while True:
        for view in _views(rng, photographs):
            for found in filter(None, _examples_of(rng, *view)):
                if all(np.isfinite(array).all() for array in found.values()):
                    yield found
