"""What a solver is given: `Evidence` of labels, or an `Observation` of grey levels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.core.kernels import argmax
from mrfkit.core.state import State

#: The log-odds of a certainty. No neighbourhood outweighs it, and sums of it stay finite.
CERTAIN = 1e6


@dataclass(frozen=True)
class Intensities:
    """What Zhang's criteria need to know, in units of the step from one level to the next."""

    levels: Array
    mean: float
    variance: float

    @classmethod
    def of(cls, levels: Array, mean: Array, variance: float) -> Intensities:
        """Convert from the image's units."""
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
    correlation : float, optional
        Between the noise of neighbours, if that has been measured.
    blurred : Blurred, optional
        Under a `psf`, the likelihood of the sharp scene. `scores` then hold only the pins.
    """

    scores: Array
    active: Array
    spacing: tuple[float, ...]
    seed: int = 0
    guide: Array | None = None
    shares: Array | None = None
    measure: Callable[[], Intensities] | None = field(default=None, repr=False)
    origin: tuple[int, ...] = ()
    correlation: float | None = None
    blurred: Any = None
    #: Priors, each with what it has said of these very scores. A changed copy starts with none.
    contexts: list[tuple[Any, Array]] = field(default_factory=list, init=False, repr=False)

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

    def pinned(self, labels: Array) -> Evidence:
        """Make certain of the pixels whose `labels` are not negative."""
        certain = np.float32(CERTAIN) * State(labels).beliefs(self.n_classes)
        certain -= np.float32(CERTAIN * (len(certain) > 1))
        return replace(
            self,
            scores=np.where(labels >= 0, certain, self.scores),
            active=self.active | (labels >= 0),
        )

    def exempting(self, classes: Array) -> Evidence:
        """Give these classes to just the pixels whose own scores say so."""
        best = argmax(self.log_likelihood)
        if self.n_classes == 2 and len(classes):
            return self.pinned(np.where(self.active, best, -1))
        barred = replace(
            self, scores=self.biased(-CERTAIN * np.isin(np.arange(self.n_classes), classes))
        )
        return barred.pinned(np.where(np.isin(best, classes) & self.active, best, -1))

    def pointwise(self) -> State:
        """Give the posterior of each pixel on its own."""
        return State.of_scores(self.scores.copy(), self.active)

    def filling(self) -> Evidence:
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


@dataclass(frozen=True)
class Additive:
    """Observations rewritten as `values` = x + N(0, `variance`) + a draw from a `Density`."""

    values: Array
    variance: Array | float
    density: Any = None


@dataclass(frozen=True)
class Observation:
    """A noisy image of grey levels, and what is known of its noise.

    Attributes
    ----------
    image : Image
        Its `values` have channels last, and `valid` is False where there is no data.
    approximation : Approximation
        How to restate the observations for a solver that cannot use the `likelihood` itself.
    seed : int
        For a solver that draws random numbers.
    fills : bool
        Whether pixels without data are wanted too.
    blurred : Blurred, optional
        Under a `psf`, the likelihood of the sharp scene.
    """

    image: Image
    approximation: Any
    seed: int = 0
    fills: bool = False
    blurred: Any = None

    @property
    def likelihood(self) -> Any:
        """The fitted likelihood."""
        return self.approximation.likelihood

    @cached_property
    def deviation(self) -> float:
        """The noise's typical size."""
        density, variance = self.additive.density, self.additive.variance
        return float(density.width if density else np.mean(variance) ** 0.5)

    @cached_property
    def additive(self) -> Additive:
        """The observations, as the true image plus noise."""
        additive: Additive = self.approximation.additive(self.image)
        return additive

    @cached_property
    def gaussian(self) -> Any:
        """The observations with Gaussian noise, and the transform that evens it out."""
        return self.approximation.gaussian(self.image)


Problem = Evidence | Observation
