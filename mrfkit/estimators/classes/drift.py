"""Levels that drift across an image, as under a bias field, uneven light or a stain.

A point is f + (1 + γ·f) level + noise, for a smooth field f. With γ = 0 the drift adds, and with
γ = 1 / mean it multiplies; since γ is fitted, the image's zero does not matter.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np
from scipy import special

from mrfkit.core.component import Array
from mrfkit.core.kernels import kernel
from mrfkit.core.lattice import pairs
from mrfkit.estimators.classes.length import code_length
from mrfkit.estimators.classes.mixture import Draws, Mixture
from mrfkit.estimators.classes.points import Points

#: Light may fall to a quarter, or rise fourfold.
_GAINS = 0.25, 4.0
#: In nats a point, for each halving of the field's pitch. Drift that changes next to no label must
#: lose to none.
_HALVING = 0.002
#: The weight of the entropy of the classes' shares. Without it a stain would cost only its outline,
#: and be as cheap to call ink as paper.
_AREA = 0.15
#: Rounds at each pitch. Points that change class slow the field down, which momentum makes up for.
_ROUNDS, _MOMENTUM = 4, np.float32(0.35)
#: Enough draws to follow the levels from round to round.
_FEW = 512


@dataclass(frozen=True)
class Fit:
    """Classes, and their drift over some points.

    Attributes
    ----------
    pitch : float
        The distance between the field's closest knots, in pixels. It is infinite for no field.
    is_chosen : bool
        False if the pitch follows from the objects' thickness, and so costs nothing to state.
    """

    points: Points
    mixture: Mixture
    field: Array
    gamma: Array
    pitch: float = np.inf
    is_chosen: bool = True

    @classmethod
    def start(
        cls, points: Points, count: int, field: Array | None = None, pitch: float = np.inf
    ) -> Fit:
        """Find the best way in which so many classes fit what a field leaves."""
        field = np.zeros_like(points.values) if field is None else field
        optima = Draws.of(points.listed(points.values - field), _FEW).optima(count)
        gamma = np.zeros(field.shape[-1], np.float32)
        return best_of([cls(points, mixture, field, gamma, pitch) for mixture in optima])

    @cached_property
    def _assigned(self) -> tuple[Array, Array, Array]:
        values, means = self.points.values, self.mixture.means.astype(np.float32)
        flat = (a.reshape(-1, values.shape[-1]) for a in (values, self.field))
        gain, even, labels = _assign(next(flat), next(flat), self.gamma, means)
        space = values.shape[:-1]
        return gain.reshape(*space, 1), even.reshape(values.shape), labels.reshape(space)

    @property
    def gain(self) -> Array:
        return self._assigned[0]

    @property
    def even(self) -> Array:
        """The points, without the drift."""
        return self._assigned[1]

    @property
    def labels(self) -> Array:
        """Each point's nearest class."""
        return self._assigned[2]

    @cached_property
    def levels(self) -> Array:
        """The level of each point's class."""
        return self.mixture.means.astype(np.float32).take(self.labels, axis=0)

    @cached_property
    def length(self) -> float:
        """The objective, which is least for the best fit."""
        length = code_length(self.points, self.points.values, self.labels, self.levels)
        length += _HALVING * self.is_chosen * np.log2(max(2 * self.points.extent / self.pitch, 1))
        return float(length + _AREA * special.entr(self.mixture.shares).sum())

    @property
    def thickness(self) -> float:
        """The usual length, in pixels, of a run of any class but the commonest."""
        is_object = (self.labels != self.mixture.shares.argmax()) & self.points.valid
        runs = [np.zeros(0)]
        for axis in np.flatnonzero(np.array(is_object.shape) > 1):
            ends = np.diff(np.moveaxis(is_object, axis, -1), prepend=False, append=False)
            runs.append(self.points.steps[axis] * np.diff(np.flatnonzero(ends))[::2])
        lengths = np.sort(np.concatenate(runs))
        # The longest fifth run along strokes, and not across them.
        return float(lengths[: 4 * len(lengths) // 5 + 1].mean()) if len(lengths) else np.inf

    def plain(self, deviation: float) -> Array:
        """Mark the valid points that are on no slope, as far as this noise lets one tell."""
        values, is_plain = self.even[..., -1], self.points.valid.copy()
        near = self.points.offsets(0)
        for offset in np.unique([*near, *2 * near, *self.points.offsets(4)], axis=0):
            here, there = pairs(offset, values.shape)
            steps = values[there] - values[here]
            ahead, behind = np.zeros((2, *values.shape), np.int8)
            ahead[here] = behind[there] = np.sign(steps) * (abs(steps) > 2 * deviation)
            is_plain &= ahead * behind <= 0
        return is_plain

    def refined(self, pitch: float) -> Fit:
        """Alternate between the classes and a field with knots so many pixels apart."""
        fit, points, step = self, self.points, np.zeros_like(self.field)
        valid, shape = points.valid.ravel(), points.values.shape
        for _ in range(_ROUNDS):
            even, field = (a.reshape(len(valid), -1) for a in (fit.even, fit.field))
            means, residuals, trust, products = _residuals(
                even, fit.gain.ravel(), fit.labels.ravel(), valid, fit.mixture.means
            )
            step *= _MOMENTUM
            step += points.smooth(residuals.reshape(shape), pitch, trust.reshape(shape[:-1]))
            # A step of least squares for γ.
            sizes = np.square(means, dtype=np.float32).sum(axis=1).take(fit.labels.ravel()) * valid
            ridge = 1e-4 * points.count * np.eye(shape[-1])
            gamma = np.linalg.solve((field.T * sizes) @ field + ridge, products @ field)
            fit = Fit(
                points,
                replace(fit.mixture, means=means),
                fit.field + step,
                (fit.gamma + gamma).astype(np.float32),
                pitch,
            )
        # The levels are to be those of the mean light.
        field = fit.field - (mean := points.listed(fit.field).mean(axis=0))
        gain = np.clip(1 + mean @ fit.gamma, *_GAINS)
        mixture = replace(fit.mixture, means=mean + gain * fit.mixture.means)
        return Fit(points, mixture, field, fit.gamma / gain, pitch).polished(_FEW, 2)

    def polished(self, n_draws: int, rounds: int) -> Fit:
        """Fit the classes again."""
        draws = Draws.of(self.points.listed(self.even), n_draws)
        return replace(self, mixture=draws.fitted(self.mixture.means[None], rounds)[0])


def best_of(fits: list[Fit]) -> Fit:
    """Choose the fit with the shortest code. A lone one need not be measured."""
    return min(fits, key=attrgetter("length")) if len(fits) > 1 else fits[0]


@kernel
def _assign(values: Array, field: Array, gamma: Array, means: Array) -> tuple[Array, Array, Array]:
    """Give each point's gain, its value without the drift, and its nearest class."""
    gains, even = np.empty(len(values), np.float32), np.empty_like(values)
    labels = np.zeros(len(values), np.intp)
    for n in range(len(values)):
        gain, least = np.float32(1), np.float32(np.inf)
        for c in range(len(gamma)):
            gain += gamma[c] * field[n, c]
        gains[n] = min(max(float(gain), _GAINS[0]), _GAINS[1])
        for c in range(len(gamma)):
            even[n, c] = (values[n, c] - field[n, c]) / gains[n]
        for k in range(len(means)):
            square = np.float32(0)
            for c in range(len(gamma)):
                square += (even[n, c] - means[k, c]) ** 2
            if square < least:
                labels[n], least = k, square
    return gains, even, labels


@kernel
def _residuals(
    even: Array, gains: Array, labels: Array, valid: Array, last: Array
) -> tuple[Array, Array, Array, Array]:
    """Give the classes' means; and each point's residual, its weight, and residual · level.

    The weights are those of Student's density, so that plain classes count, and edges do not.
    """
    means, counts, spreads = 1e-9 * last, np.full(len(last), 1e-9), np.zeros(len(last))
    for n in range(len(even)):
        counts[labels[n]] += valid[n]
        for c in range(even.shape[1]):
            means[labels[n], c] += even[n, c] * valid[n]
    for k in range(len(means)):
        for c in range(even.shape[1]):
            means[k, c] /= counts[k]
    residuals = np.empty_like(even)
    trust, products = np.zeros(len(even), np.float32), np.zeros(len(even), np.float32)
    for n in range(len(even)):
        for c in range(even.shape[1]):
            residuals[n, c] = (even[n, c] - means[labels[n], c]) * gains[n] * valid[n]
            trust[n] += residuals[n, c] ** 2
            products[n] += residuals[n, c] * means[labels[n], c]
        spreads[labels[n]] += np.sqrt(trust[n])
    # A class without noise must not silence the others.
    least = 0.1 * spreads.sum() / counts.sum() + 1e-6
    for k in range(len(means)):
        spreads[k] = (2 * max(spreads[k] / counts[k], least)) ** 2
    for n in range(len(even)):
        trust[n] = valid[n] / (spreads[labels[n]] + trust[n])
    return means, residuals, trust, products
