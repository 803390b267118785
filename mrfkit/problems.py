"""What a solver is given (`Evidence` or `Observation`) and what it gives back (`State`)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mrfkit.component import Array
from mrfkit.compute import each
from mrfkit.image import Image
from mrfkit.likelihoods import Likelihood

#: The log-odds of a certainty. No neighbourhood outweighs it, and sums of it stay finite.
CERTAIN = 1e6
_CHUNK = 2**16


@dataclass(frozen=True)
class Intensities:
    """What Zhang's criteria need to know, in units of the step from one level to the next."""

    levels: Array
    mean: float
    variance: float

    @classmethod
    def measure(cls, y: Array, levels: Array, likelihood: Likelihood) -> "Intensities":
        mean, variance = likelihood.mean_and_variance(y, levels)
        step = (levels[-1] - levels[0]) / (len(levels) - 1)
        size = float(step @ step) or 1.0
        position = (np.vstack([levels, mean]) - levels[0]) @ step / size
        return cls(position[:-1], float(position[-1]), variance / size)

    @property
    def deviation(self) -> float:
        """σ, rounded so that a change of units cannot move it across a whole number."""
        return round(float(np.sqrt(self.variance)), 5)


@dataclass(frozen=True)
class Evidence:
    """What each pixel's own observation says of its label.

    Attributes
    ----------
    scores : ndarray of float32, of shape (planes, *shape)
        For two classes one plane, the log-odds of class 1. For more, a log-likelihood a class.
    active : ndarray of bool
        The pixels to label. The others have no influence.
    spacing : tuple of float
        The size of a pixel along each axis.
    seed : int
        For a solver that draws random numbers.
    """

    scores: Array
    active: Array
    spacing: tuple[float, ...]
    seed: int = 0
    measure: Callable[[], Intensities] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, image: Image, likelihood: Likelihood, levels: Array, seed: int = 0) -> "Evidence":
        """Evaluate a likelihood, in pieces that stay in the cache."""
        pixels = image.values.reshape(-1, image.n_channels)
        scores = np.empty((1 if len(levels) == 2 else len(levels), len(pixels)), np.float32)

        def fill(start: int) -> None:
            relative = likelihood.class_scores(pixels[start : start + _CHUNK], levels)
            np.clip(relative, -CERTAIN, CERTAIN, out=scores[:, start : start + _CHUNK])

        each(fill, range(0, len(pixels), _CHUNK))
        scores = scores.reshape(-1, *image.shape)
        if not image.valid.all():
            scores *= image.valid
        return cls(
            scores,
            np.ascontiguousarray(image.valid),
            image.spacing,
            seed,
            lambda: Intensities.measure(image.pixels(), levels, likelihood),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.active.shape

    @property
    def n_classes(self) -> int:
        return max(2, len(self.scores))

    @property
    def log_likelihood(self) -> Array:
        """The scores with one plane a class, up to a constant at each pixel."""
        if len(self.scores) > 1:
            return self.scores
        return np.asarray(np.minimum(np.concatenate([-self.scores, self.scores]), 0))

    @cached_property
    def n_active(self) -> int:
        return int(np.count_nonzero(self.active))

    @cached_property
    def intensities(self) -> Intensities:
        if self.measure is None:
            raise ValueError("d_bw and q need evidence that was made from an image.")
        return self.measure()


@dataclass(frozen=True)
class Observation:
    """A noisy image of grey levels, and the likelihood that describes its noise."""

    image: Image
    likelihood: Likelihood
    seed: int = 0


@dataclass(frozen=True)
class State:
    """A solver's estimate after an iteration. The next iteration may reuse its arrays.

    Attributes
    ----------
    estimate : ndarray
        Labels, with −1 at inactive pixels, or grey levels of shape (*shape, n_channels).
    change : float
        The largest change at any pixel: in a probability, for labels.
    belief : ndarray of shape (planes, *shape), optional
        For two classes one plane, 2p − 1. For more, the probability of each class. It may be a
        function that computes this; read it through `beliefs` or `probabilities`.
    """

    estimate: Array
    change: float = np.inf
    belief: Array | Callable[[], Array] | None = None

    def beliefs(self, n_classes: int) -> Array:
        """Return `belief`, or certainty in the labels if the solver gave none."""
        if self.belief is not None:
            return self.belief() if callable(self.belief) else self.belief
        one_hot = np.equal.outer(np.arange(n_classes), self.estimate).astype(np.float32)
        return one_hot[1:] - one_hot[:1] if n_classes == 2 else one_hot

    def probabilities(self, n_classes: int) -> Array:
        """Return the beliefs with one plane a class."""
        belief = self.beliefs(n_classes)
        return (
            np.clip(np.concatenate([1 - belief, 1 + belief]) / 2, 0, 1)
            if n_classes == 2
            else belief
        )


Problem = Evidence | Observation
