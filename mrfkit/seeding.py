"""A first guess at the classes, for EM to start from."""

import numpy as np
from scipy import ndimage, special

from mrfkit.component import Array
from mrfkit.image import Image
from mrfkit.lattice import neighbours, pairs
from mrfkit.noise import robust_spread

_WIDTHS = (0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6)


def smoothed(image: Image) -> Array:
    """List the valid pixels, with outliers and as much noise as is safe taken out.

    Strong noise hides the classes from a histogram. The blur is the one that best predicts each
    pixel from the others.
    """
    centre = image.pixels()[0]
    channels = [
        _tamed((plane - c).astype(np.float32), image.valid)
        for plane, c in zip(np.moveaxis(image.values, -1, 0), centre, strict=True)
    ]
    values, mask = np.stack(channels) * image.valid, image.valid.astype(np.float32)
    axes = tuple(range(-mask.ndim, 0))
    best, least = values[:, image.valid], np.inf
    for width in _WIDTHS:
        widths = width * min(image.spacing) / np.array(image.spacing)

        def blur(array: Array, widths: Array = widths) -> Array:
            return np.asarray(
                ndimage.gaussian_filter(array, widths, mode="constant", axes=axes, truncate=3)
            )

        total, weight = blur(values)[:, image.valid], blur(mask)[image.valid]
        own = blur(np.ones((1,) * mask.ndim, np.float32)).item()
        raw = values[:, image.valid]
        error = np.mean(
            np.square((total - own * raw) / np.maximum(weight - own, 1e-4) - raw), dtype=float
        )
        if error >= least:
            break
        best, least = total / weight, error
    return np.asarray(best.T + centre.astype(float))


def _tamed(values: Array, valid: Array) -> Array:
    """Remove extreme values that stand alone. Extreme values that keep company are a class."""
    centre, spread = np.median(values[valid]), robust_spread(values[valid])
    for sign in (1, -1):
        signed = sign * (values - centre)
        extreme = valid & (signed > 4 * spread)
        if not extreme.any():
            continue
        first, second = np.full((2, *values.shape), -np.inf, np.float32)
        padded = np.where(valid, signed, -np.inf)
        for offset in neighbours(2, values.ndim)[0]:
            here, there = pairs(offset, values.shape)
            np.maximum(second[here], np.minimum(first[here], padded[there]), out=second[here])
            np.maximum(first[here], padded[there], out=first[here])
        # A pixel on a line has two neighbours like it; in one dimension, one will do.
        support = second if np.count_nonzero(np.array(values.shape) > 1) > 1 else first
        kept = np.minimum(signed, np.maximum(support, 0))[extreme]
        # Outliers meet by chance too, so drop any range in which most values stood alone.
        raw, survivors = np.sort(signed[extreme])[::-1], np.sort(kept)[::-1]
        company = survivors[survivors >= raw[np.minimum(3 * np.arange(len(raw)) + 2, len(raw) - 1)]]
        signed[extreme] = np.minimum(kept, company.max(initial=4 * spread))
        values = centre + sign * signed
    return values


def seed_levels(points: Array, n_classes: int) -> Array:
    """Fit a mixture of equal round Gaussians from several starts, and return the best means."""
    rng = np.random.default_rng(0)
    centre, unit = points.mean(axis=0), points.std(axis=0)
    unit = np.where(unit > 0, unit, 1)
    points = (points - centre) / unit
    # Far points are drawn more often and weighted less, so that a rare class is in the draw.
    chance = 1 + (points**2).mean(axis=1)
    drawn = np.searchsorted(
        np.cumsum(chance), (np.arange(2048) + rng.random(2048)) * chance.sum() / 2048
    )
    points, weights = points[drawn], 1 / chance[drawn]
    weights /= weights.sum()

    along = points @ np.linalg.eigh(points.T @ points)[1][:, -1]
    order = np.argsort(along)
    quantiles = np.searchsorted(np.cumsum(weights[order]), (np.arange(n_classes) + 0.5) / n_classes)
    starts = [points[order[quantiles]]] + [_spread_out(points, n_classes, rng) for _ in range(5)]
    fits = [_round_mixture(points, weights, start) for start in starts]
    return np.asarray(max(fits, key=lambda fit: fit[0])[1] * unit + centre)


def squared_distances(points: Array, means: Array) -> Array:
    """Return the squared distance from each mean (rows) to each point (columns)."""
    return np.stack([np.square(points - mean).sum(axis=1) for mean in means])


def _spread_out(points: Array, count: int, rng: np.random.Generator) -> Array:
    means = points[rng.integers(len(points), size=1)]
    while len(means) < count:
        chance = squared_distances(points, means).min(axis=0) ** 2 + 1e-30
        means = np.vstack([means, points[rng.choice(len(points), p=chance / chance.sum())]])
    return np.asarray(means)


def _round_mixture(points: Array, weights: Array, means: Array) -> tuple[float, Array]:
    distances = squared_distances(points, means)
    members = weights * (distances == distances.min(axis=0))
    for _ in range(15):
        shares = members.sum(axis=1, keepdims=True) + 1e-12
        means = members @ points / shares
        distances = squared_distances(points, means)
        variance = (members * distances).sum() / points.shape[1] + 1e-8
        joint = np.log(shares) - distances / (2 * variance) - points.shape[1] / 2 * np.log(variance)
        members = weights * special.softmax(joint, axis=0)
    return float(weights @ np.logaddexp.reduce(joint)), means
