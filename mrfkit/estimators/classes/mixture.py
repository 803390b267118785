"""Mixtures of equal, round Gaussians: the classes as a histogram shows them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfkit.core.component import Array

#: So many draws stand in for all the points.
DRAWS = 4096
#: Points have about unit variance, and classes without noise still need some.
_LEAST_VARIANCE = 1e-10


@dataclass(frozen=True)
class Draws:
    """Weighted points. Far ones are drawn more often, so that a rare class is among them."""

    points: Array
    weights: Array

    @classmethod
    def of(cls, points: Array, count: int = DRAWS) -> Draws:
        if len(points) <= count:
            return cls(points.astype(float), np.full(len(points), 1 / len(points)))
        far = np.square(points - points.mean(axis=0), dtype=float).sum(axis=1)
        chance = 1 + far / (far.mean() or 1)
        marks = (np.arange(count) + np.random.default_rng(0).random(count)) * chance.sum() / count
        drawn = np.searchsorted(np.cumsum(chance)[:-1], marks)
        return cls(points[drawn].astype(float), 1 / chance[drawn] / (1 / chance[drawn]).sum())

    def fitted(self, starts: Array, rounds: int, is_soft: bool = False) -> list[Mixture]:
        """Fit from means of shape (starts, classes, channels): by EM if it `is_soft`.

        Otherwise each point belongs to one class. EM would give a class to the tail of a skewed
        histogram, since the classes of real images are no Gaussians.
        """
        points, weights, channels = self.points, self.weights, self.points.shape[1]
        norms = np.square(points).sum(axis=1)

        def distances(means: Array) -> Array:
            squares = norms - 2 * means @ points.T + np.square(means).sum(axis=-1)[..., None]
            return np.asarray(np.maximum(squares, 0))

        means, squared = starts, distances(starts)
        members = weights * (squared == squared.min(axis=1, keepdims=True))
        for _ in range(rounds):
            shares = members.sum(axis=2, keepdims=True) + 1e-12
            last, means = means, (members @ points + 1e-12 * means) / shares
            squared = distances(means)
            variance = (members * squared).sum(axis=(1, 2), keepdims=True) / channels
            variance += _LEAST_VARIANCE
            joint = is_soft * np.log(shares) - squared / (2 * variance)
            best = joint.max(axis=1, keepdims=True)
            odds = np.exp(np.maximum(joint - best, -50)) if is_soft else joint == best
            total = odds.sum(axis=1, keepdims=True)
            members = odds * (weights / total)
            if not is_soft and np.square(means - last).max() < 1e-4 * variance.min():
                break
        scores = (best + np.log(total) - channels / 2 * np.log(variance))[:, 0] @ weights
        return list(map(Mixture, means, shares[..., 0], variance.ravel(), scores, strict=True))

    def likeliest(self, count: int, rounds: int) -> list[Mixture]:
        """Run EM for so many classes from several starts, and list the results, likeliest first."""
        rng, points = np.random.default_rng(0), self.points
        centred = points - self.weights @ points
        along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
        order = np.argsort(along)
        below = np.cumsum(self.weights[order])[:-1]
        by_share = np.searchsorted(below, (np.arange(count) + 0.5) / count)
        low, high = along[order[np.searchsorted(below, [0.02, 0.98])]]
        by_value = np.searchsorted(along[order[:-1]], np.linspace(low, high, count))
        starts = [points[order[by_share]], points[order[by_value]]]
        starts += [_spread_out(points, count, rng) for _ in range(min(2 * count, 12))]
        return sorted(self.fitted(np.array(starts), rounds, is_soft=True), key=lambda m: -m.score)

    def optima(self, count: int) -> list[Mixture]:
        """List the distinct ways in which so many classes can share out the points."""
        distinct: list[Mixture] = []
        for found in self.fitted(np.array([m.means for m in self.likeliest(count, 8)]), 12):
            if not any(found.is_like(other) for other in distinct):
                distinct.append(found)
        return distinct


@dataclass(frozen=True)
class Mixture:
    """Each class's mean and share, their variance, and a point's mean log-likelihood."""

    means: Array
    shares: Array
    variance: float
    score: float

    @cached_property
    def separation(self) -> float:
        """The distance between the two closest classes, in deviations."""
        return least_gap(self.means) / self.variance**0.5 if len(self.means) > 1 else np.inf

    @property
    def is_exact(self) -> bool:
        """Whether every point is at a mean."""
        return self.variance < 100 * _LEAST_VARIANCE

    def is_like(self, other: Mixture) -> bool:
        """Tell whether each mean is within a deviation of one of the other's."""
        return bool(squared_distances(other.means, self.means).min(axis=1).max() < self.variance)

    def merged(self) -> Array:
        """Give one mean fewer, by joining the two classes that add least to the variance."""
        costs = squared_distances(self.means, self.means) / np.add.outer(*[1 / self.shares] * 2)
        np.fill_diagonal(costs, np.inf)
        pair = list(np.unravel_index(costs.argmin(), costs.shape))
        joined = np.average(self.means[pair], axis=0, weights=self.shares[pair])
        return np.vstack([np.delete(self.means, pair, axis=0), joined])


def squared_distances(points: Array, means: Array) -> Array:
    """Return the squared distance from each mean (rows) to each point (columns)."""
    return np.stack([np.square(points - mean).sum(axis=1) for mean in means])


def by_brightness(levels: Array) -> Array:
    """Order levels from dark to bright. Early channels count a little more, which settles ties."""
    return np.argsort(levels @ np.linspace(1.2, 0.8, levels.shape[1]), kind="stable")


def least_gap(levels: Array) -> float:
    """Return the distance between the two closest levels."""
    return float(np.sqrt(np.sort(squared_distances(levels, levels), axis=None)[len(levels)]))


def _spread_out(points: Array, count: int, rng: np.random.Generator) -> Array:
    means = [points[rng.integers(len(points))]]
    distances = np.full(len(points), np.inf)
    while len(means) < count:
        distances = np.minimum(distances, np.square(points - means[-1]).sum(axis=1))
        chance = distances**2 + 1e-30
        means.append(points[rng.choice(len(points), p=chance / chance.sum())])
    return np.array(means)
