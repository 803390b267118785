"""A first guess at the classes, for EM to start from."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import ndimage

from mrfkit.core.component import Array
from mrfkit.core.image import Image, thin
from mrfkit.core.lattice import neighbours, pairs
from mrfkit.core.statistics import binary_unit, robust_spread

# Classes stand out of a histogram if the least and the mean gap between levels are this many
# deviations. Splitting mere noise gives about 2.7.
_LEAST_GAP, _MEAN_GAP = 2.5, 3.3
#: How many times the range of the usual values a wild one lies outside it.
WILD = 12
# Squares of this still fit a float32.
_FAR = 1e18
_WIDTHS = (0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6)


def first_classes(image: Image, n_classes: int, levels: Array | None) -> tuple[Array, Array, bool]:
    """Return levels, a label for each valid pixel, and whether noise hid the classes.

    The classes are sought in the values themselves, then in a blurred copy, and if blurring finds
    nothing, among lone extreme values as well.
    """
    centre, (values, unit) = image.pixels()[0].astype(float), despiked(image)
    basis = _whitening(values, image.valid)
    values = np.tensordot(basis.astype(np.float32), values, (0, 0))
    basis /= unit

    def classify(points: Array) -> tuple[Array, Array, bool]:
        means = seed_levels(points, n_classes) if levels is None else (levels - centre) @ basis
        labels = nearest(points, means)
        deviation = np.sqrt(np.mean((points - means[labels]) ** 2, dtype=float))
        apart = (
            least_gap(means) > _LEAST_GAP * deviation and mean_gap(means) > _MEAN_GAP * deviation
        )
        return (
            means @ np.linalg.pinv(basis) + centre if levels is None else levels,
            labels,
            bool(apart),
        )

    points = values[:, image.valid].T
    found, labels, apart = classify(points)
    low, high = np.quantile(thin(points, 2**13), [0.03, 0.97], axis=0)
    is_wild = np.abs(points - high).max() > WILD * (high - low).max() > 0
    if apart and not is_wild:
        return found, labels, False
    # A wild patch is a class only if the other pixels do not hold all the classes themselves.
    near = np.clip(values.T, low, high).T * image.valid if apart else values
    if (blurred := _blurred(near, image)) is not None:
        other, other_labels, is_clear = classify(blurred)
        usual = near[:, image.valid].T
        if not is_clear and np.var(usual - blurred) < 0.1 * np.var(usual):
            # Correlated noise predicts itself, and so has asked for too little blur.
            wider = _blurred(near, image, (1.6,), np.inf)
            other, other_labels, _ = classify(blurred if wider is None else wider)
        if not apart or (is_clear and _scatter(usual, other_labels) < _scatter(usual, labels)):
            return other, other_labels, True
    if apart:
        return found, labels, False
    return *classify((image.pixels() - centre) @ basis)[:2], False


def _scatter(points: Array, labels: Array) -> float:
    return sum(
        float(points[labels == k].var(axis=0).sum() * np.sum(labels == k))
        for k in np.unique(labels)
    )


def _whitening(values: Array, valid: Array) -> Array:
    """Find channels in which steps between neighbours, mostly noise, are independent and even."""
    steps = np.diff(values, axis=-1)[:, valid[..., 1:] & valid[..., :-1]].astype(float)
    scatter = steps @ steps.T / max(steps.shape[1], 1)
    unit = np.sqrt(np.where(scatter.diagonal() > 0, scatter.diagonal(), 1))
    strengths, directions = np.linalg.eigh(scatter / np.outer(unit, unit))
    # Channels that repeat others, or are constant, are dropped.
    real = strengths >= 1e-6 * strengths[-1]
    return np.asarray(directions[:, real] / np.sqrt(strengths[real] + 1e-3) / unit[:, None])


def _blurred(
    values: Array, image: Image, choices: Sequence[float] = _WIDTHS, slack: float = 1
) -> Array | None:
    """Blur as much as best predicts each pixel from the others; None if the mean does as well."""
    raw, mask = values[:, image.valid], image.valid.astype(np.float32)
    best, least = None, slack * raw.var(axis=1, dtype=float).mean()
    for width in choices:
        widths = width * min(image.spacing) / np.array(image.spacing)
        blur = partial(
            ndimage.gaussian_filter,
            sigma=widths,
            mode="constant",
            axes=range(-mask.ndim, 0),
            truncate=3,
        )
        total, weight = blur(values)[:, image.valid], blur(mask)[image.valid]
        own = blur(np.ones((1,) * mask.ndim, np.float32)).item()
        error = np.mean(
            np.square((total - own * raw) / np.maximum(weight - own, 1e-4) - raw), dtype=float
        )
        if error < least:
            best, least = (total / weight).T, error
        elif best is not None:
            break
    return best


def despiked(image: Image) -> tuple[Array, float]:
    """Return the channels, first, without outliers and relative to the first valid pixel.

    They are in a unit that comes with them.
    """
    first = image.pixels()[0]
    unit = binary_unit(robust_spread(image.some_pixels(2**10).astype(float) - first))
    planes = np.moveaxis((image.values - first) / np.float64(unit), -1, 0)
    planes = planes.clip(-_FAR, _FAR).astype(np.float32)
    return np.stack([_despiked(plane, image.valid) for plane in planes]) * image.valid, unit


def _despiked(values: Array, valid: Array) -> Array:
    """Remove extreme values that stand alone. Extreme values that keep company are a class."""
    some = thin(values[valid], 2**13)
    centre, spread = np.median(some), robust_spread(some)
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
        raw, survivors = np.sort(signed[extreme]), np.sort(kept)
        alike, all_told = (
            np.searchsorted(v, 2 * survivors, "right") - np.searchsorted(v, survivors)
            for v in (survivors, raw)
        )
        company = survivors[(2 * alike >= all_told) & (alike >= 6)]
        signed[extreme] = np.minimum(
            kept, company.max(initial=np.quantile(sign * (some - centre), 0.95))
        )
        values = centre + sign * signed
    return values


def seed_levels(points: Array, n_classes: int) -> Array:
    """Fit a mixture of equal round Gaussians from several starts, and return the best means."""
    rng = np.random.default_rng(0)
    centre, unit = points.mean(axis=0), float(points.var(axis=0, dtype=float).mean()) ** 0.5 or 1.0
    points = (points - centre) / unit
    # Far points are drawn more often and weighted less, so that a rare class is in the draw.
    chance = 1 + (points**2).mean(axis=1, dtype=float)
    drawn = np.searchsorted(
        np.cumsum(chance), (np.arange(1024) + rng.random(1024)) * chance.sum() / 1024
    )
    points, weights = points[drawn], 1 / chance[drawn]
    weights /= weights.sum()

    along = points @ np.linalg.eigh(points.T @ points)[1][:, -1]
    order = np.argsort(along)
    quantiles = np.searchsorted(np.cumsum(weights[order]), (np.arange(n_classes) + 0.5) / n_classes)
    ends = along[order[np.searchsorted(np.cumsum(weights[order]), [0.02, 0.98])]]
    even = np.searchsorted(along[order], np.linspace(ends[0], ends[1], n_classes)).clip(
        max=len(order) - 1
    )
    starts = [points[order[quantiles]], points[order[even]]]
    starts += [_spread_out(points, n_classes, rng) for _ in range(min(2 * n_classes, 12))]
    return np.asarray(_round_mixture(points, weights, np.array(starts)) * unit + centre)


def squared_distances(points: Array, means: Array) -> Array:
    """Return the squared distance from each mean (rows) to each point (columns)."""
    return np.stack([np.square(points - mean).sum(axis=1) for mean in means])


def nearest(points: Array, means: Array) -> Array:
    """Label each point by its nearest mean."""
    if points.shape[1] > 1:
        return np.asarray(squared_distances(points, means).argmin(axis=0))
    order = np.argsort(means[:, 0])
    rank = np.zeros(len(points), np.intp)
    for boundary in (means[order[1:], 0] + means[order[:-1], 0]) / 2:
        rank += points[:, 0] > boundary
    return order.take(rank)


def by_brightness(levels: Array) -> Array:
    """Order levels from dark to bright. Early channels count a little more, which settles ties."""
    return np.argsort(levels @ np.linspace(1.2, 0.8, levels.shape[1]), kind="stable")


def least_gap(levels: Array) -> float:
    """Return the distance between the two closest levels."""
    return float(np.sqrt(np.sort(squared_distances(levels, levels), axis=None)[len(levels)]))


def mean_gap(levels: Array) -> float:
    """Return the mean step from one level to the next."""
    return float(np.linalg.norm(np.ptp(levels, axis=0)) / (len(levels) - 1))


def _spread_out(points: Array, count: int, rng: np.random.Generator) -> Array:
    means = points[rng.integers(len(points), size=1)]
    while len(means) < count:
        chance = squared_distances(points, means).min(axis=0) ** 2 + 1e-30
        means = np.vstack([means, points[rng.choice(len(points), p=chance / chance.sum())]])
    return np.asarray(means)


def _round_mixture(points: Array, weights: Array, means: Array) -> Array:
    """Run EM from all the starts in `means` (starts, classes, channels), and keep the likeliest."""
    norms, channels = (points**2).sum(axis=1), points.shape[1]

    def distances(means: Array) -> Array:
        return np.asarray(
            np.maximum(norms - 2 * means @ points.T + (means**2).sum(-1)[..., None], 0)
        )

    squared = distances(means)
    members = weights * (squared == squared.min(axis=1, keepdims=True))
    for _ in range(12):
        shares = members.sum(axis=2, keepdims=True) + 1e-12
        means = members @ points / shares
        squared = distances(means)
        variance = (members * squared).sum(axis=(1, 2), keepdims=True) / channels + 1e-8
        joint = np.log(shares) - channels / 2 * np.log(variance) - squared / (2 * variance)
        best = joint.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(joint - best, -50))
        total = odds.sum(axis=1, keepdims=True)
        members = odds * (weights / total)
    return np.asarray(means[((best + np.log(total)) @ weights).argmax()])
