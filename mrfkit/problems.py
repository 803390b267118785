"""What a solver is given (`Evidence` or `Observation`) and what it gives back (`State`)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from mrfkit.component import Array
from mrfkit.compute import argmax, each
from mrfkit.filters import nearest_valid, smooth_fill
from mrfkit.image import Image
from mrfkit.likelihoods import Likelihood
from mrfkit.likelihoods.base import CERTAIN, Additive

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
    scores : ndarray of float32, of shape (planes, ...)
        For two classes one plane, the log-odds of class 1. For more, a log-likelihood a class.
    active : ndarray of bool
        The pixels to label. The others have no influence.
    spacing : tuple of float
        The size of a pixel along each axis.
    seed : int
        For a solver that draws random numbers.
    guide : ndarray of shape (..., n_channels), optional
        An image whose edges are where labels are likely to change.
    shares : ndarray of shape (n_classes,), optional
        Class frequencies that are already in the scores, as in a classifier's output.
    origin : tuple of int
        Where the first pixel lies, if this is a tile of a larger image.
    """

    scores: Array
    active: Array
    spacing: tuple[float, ...]
    seed: int = 0
    guide: Array | None = None
    shares: Array | None = None
    measure: Callable[[], Intensities] | None = field(default=None, repr=False)
    origin: tuple[int, ...] = ()

    @classmethod
    def of(cls, image: Image, likelihood: Likelihood, levels: Array, seed: int = 0) -> "Evidence":
        """Evaluate a likelihood, in pieces that stay in the cache."""
        pixels, present = image.values.reshape(-1, image.n_channels), image.valid.reshape(-1)
        scores = np.zeros((1 if len(levels) == 2 else len(levels), len(pixels)), np.float32)

        def fill(start: int) -> None:
            piece = slice(start, start + _CHUNK)
            if present[piece].any():
                score(scores[:, piece], pixels[piece])

        if present.any():
            score = likelihood.scorer(image.some_pixels(2048), levels, len(pixels))
            each(fill, range(0, len(pixels), _CHUNK))
        scores = scores.reshape(-1, *image.shape)
        if not image.valid.all():
            scores *= image.valid
        return cls(
            scores,
            np.ascontiguousarray(image.valid),
            image.spacing,
            seed,
            _without_holes(image.extras["guide"]) if "guide" in image.extras else None,
            getattr(likelihood, "shares_", None),
            lambda: Intensities.measure(image.pixels(), levels, likelihood),
            image.origin,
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

    def biased(self, bias: Array | None) -> Array:
        """Return the scores, with a constant added for each class."""
        if bias is None:
            return self.scores
        shift = (np.diff(bias) if len(self.scores) == 1 else bias).astype(np.float32)
        return np.asarray(self.scores + shift.reshape(-1, *(1,) * self.active.ndim))

    def pinned(self, labels: Array) -> "Evidence":
        """Make certain of the pixels whose `labels` are not negative."""
        certain = np.float32(CERTAIN) * State(labels).beliefs(self.n_classes)
        certain -= np.float32(CERTAIN * (len(certain) > 1))
        return replace(
            self,
            scores=np.where(labels >= 0, certain, self.scores),
            active=self.active | (labels >= 0),
        )

    def exempting(self, classes: Array) -> "Evidence":
        """Give these classes to just the pixels whose own scores say so."""
        best = argmax(self.log_likelihood)
        if self.n_classes == 2 and len(classes):
            return self.pinned(np.where(self.active, best, -1))
        barred = replace(
            self, scores=self.biased(-CERTAIN * np.isin(np.arange(self.n_classes), classes))
        )
        return barred.pinned(np.where(np.isin(best, classes) & self.active, best, -1))

    def pointwise(self) -> "State":
        """Give the posterior of each pixel on its own."""
        return State.of_scores(self.scores.copy(), self.active)

    def filling(self) -> "Evidence":
        """Ask for the labels of the pixels without data too."""
        return replace(self, active=np.ones_like(self.active))

    @cached_property
    def n_active(self) -> int:
        return int(np.count_nonzero(self.active))

    @cached_property
    def intensities(self) -> Intensities:
        if self.measure is None:
            raise ValueError("d_bw and q need evidence that was made from an image.")
        return self.measure()


def _without_holes(guide: Array) -> Array:
    known = np.asarray(~np.isnan(guide).any(axis=-1))
    return guide if known.all() else np.nan_to_num(guide[nearest_valid(known)])


@dataclass(frozen=True)
class Observation:
    """A noisy image of grey levels, and the likelihood that describes its noise."""

    image: Image
    likelihood: Likelihood
    seed: int = 0
    #: Whether pixels without data are wanted too.
    fills: bool = False

    @cached_property
    def deviation(self) -> float:
        """The noise's typical size."""
        additive = self.additive
        return (
            additive.density.width if additive.density else float(np.mean(additive.variance) ** 0.5)
        )

    @cached_property
    def additive(self) -> Additive:
        """The observations, as the true image plus noise."""

        def pilot() -> Array:
            filled = smooth_fill(self.image)
            return np.asarray(ndimage.gaussian_filter(filled, 1.5, axes=range(filled.ndim - 1)))

        return self.likelihood.as_additive(self.image.values, pilot)


@dataclass(frozen=True)
class State:
    """A solver's estimate after an iteration. The next iteration may reuse its arrays.

    Attributes
    ----------
    estimate : ndarray
        Labels, with −1 at inactive pixels, or grey levels of shape (..., n_channels).
    change : float
        The mean change since the last iteration: in a pixel's probabilities, for labels.
    belief : ndarray of shape (planes, ...), optional
        For two classes one plane, 2p − 1. For more, the probability of each class. It may be a
        function that computes this; read it through `beliefs` or `probabilities`.
    """

    estimate: Array
    change: float = np.inf
    belief: Array | Callable[[], Array] | None = None

    @classmethod
    def of(cls, belief: Array, active: Array, change: float = np.inf) -> "State":
        """Label each active pixel by its most probable class."""
        best = (belief[0] > 0).view(np.int8) if len(belief) == 1 else argmax(belief)
        return cls(best if active.all() else np.where(active, best, -1), change, belief)

    @classmethod
    def of_scores(cls, scores: Array, active: Array, change: float = np.inf) -> "State":
        """The same, from scores in the form of `Evidence.scores`, which are overwritten."""
        if len(scores) == 1:
            scores /= 2
            return cls.of(np.tanh(scores, out=scores), active, change)
        scores -= scores.max(axis=0)
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=0)
        return cls.of(scores, active, change)

    @classmethod
    def of_probabilities(
        cls, probabilities: Array, active: Array, change: float = np.inf
    ) -> "State":
        """The same, from a plane for each class."""
        planes = np.asarray(probabilities, np.float32)
        return cls.of(planes[1:] - planes[:1] if len(planes) == 2 else planes, active, change)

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
