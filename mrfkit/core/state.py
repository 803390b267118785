"""What a solver gives back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.kernels import argmax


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
    scene : callable, optional
        Under a blur, it gives the mean values of all the pixels whose light reaches the frame, in
        the units of the problem's `blurred`.
    """

    estimate: Array
    change: float = np.inf
    belief: Array | Callable[[], Array] | None = None
    scene: Callable[[], Array] | None = None

    @classmethod
    def of(cls, belief: Array, active: Array, change: float = np.inf) -> State:
        """Label each active pixel by its most probable class."""
        best = (belief[0] > 0).view(np.int8) if len(belief) == 1 else argmax(belief)
        return cls(best if active.all() else np.where(active, best, -1), change, belief)

    @classmethod
    def of_scores(cls, scores: Array, active: Array, change: float = np.inf) -> State:
        """The same, from scores in the form of `Evidence.scores`, which are overwritten."""
        if len(scores) == 1:
            scores /= 2
            return cls.of(np.tanh(scores, out=scores), active, change)
        scores -= scores.max(axis=0)
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=0)
        return cls.of(scores, active, change)

    @classmethod
    def of_probabilities(cls, probabilities: Array, active: Array, change: float = np.inf) -> State:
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
