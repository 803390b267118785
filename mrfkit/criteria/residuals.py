"""The noise in evidence for labels, as seen through a pilot labelling."""

from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import thin
from mrfkit.core.problem import CERTAIN, Evidence
from mrfkit.core.state import State
from mrfkit.core.statistics import lone_share, neighbour_correlation
from mrfkit.criteria.stopping import Convergence
from mrfkit.priors import Potts
from mrfkit.solvers import ICE
from mrfkit.solvers.loop import Stage, run


def _pilot(strength: float, evidence: Evidence) -> State:
    prior = Potts(order=None).suited(
        strength, evidence, strength > 5 and evidence.shares is not None
    )
    return run([Stage(prior, Convergence(1e-3, int(3 * strength) + 1))], ICE(), evidence).state


def _margins(evidence: Evidence, where: Array, limit: int) -> Array:
    """Give the lead of the best class over the next, at up to `limit` of the chosen pixels."""
    ranked = np.sort(thin(evidence.log_likelihood[:, where].T, limit), axis=1)
    return np.asarray(ranked[:, -1] - ranked[:, -2])


class Residuals:
    """What is left of the evidence once a pilot labelling has explained what it can."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        unpinned = np.abs(evidence.scores).max(axis=0) < CERTAIN
        self.observed = evidence.active & (unpinned | (unpinned.mean() < 0.5))
        self.scores = evidence.scores - (len(evidence.scores) > 1) * evidence.scores.mean(axis=0)

    def correlation(self) -> float:
        """Correlate neighbours' noise. NaN if the scores take a few values and nothing is left.

        The pilot is weakly coupled, since lost detail would pass for correlation.
        """
        if self.evidence.correlation is not None:
            return self.evidence.correlation
        count, observed = self.evidence.n_classes, self.observed.ravel()
        belief = _pilot(3, self.evidence).probabilities(count).reshape(count, -1) * observed
        flat = self.scores.reshape(len(self.scores), -1) * observed
        left = flat - np.linalg.lstsq(belief @ belief.T, belief @ flat.T)[0].T @ belief
        if np.square(left).sum() <= 0.01 * np.square(flat).sum():
            return np.nan
        return neighbour_correlation(left.T.reshape(*self.evidence.shape, -1), self.observed - 1)

    @cached_property
    def _pointwise(self) -> tuple[Array, float]:
        """The pointwise labels, and a generous bound on the share of them that are wrong."""
        labels = State.of(self.evidence.scores, self.observed).estimate
        margins = _margins(self.evidence, self.observed, 2**16)
        ties = np.mean(margins <= 0.15 * np.median(margins))
        return labels, 1.0 if ties > 0.03 else float(8 * ties + 16 * lone_share(labels))

    def erases(self, solve: Callable[[], State]) -> bool:
        """Tell whether a solver changes more labels than noise can have spoiled.

        Noise that flips labels also leaves near ties or lone pixels. Without those, the
        changes are lost detail.
        """
        labels, bound = self._pointwise
        return bound < 1 and bool(np.mean((solve().estimate != labels)[self.observed]) > bound)

    def of_strong_pilot(self) -> tuple[Array, Array]:
        """Return each class's mean scores and the residuals, once the noise is smoothed away."""
        pilots = [cache(partial(_pilot, strength, self.evidence)) for strength in (12, 5, 2, 0)]
        pilot = next((each for each in pilots[:-1] if not self.erases(each)), pilots[-1])
        labels = np.where(self.observed, pilot().estimate, -1)
        means = _class_means(self.scores, labels, self.evidence.n_classes)
        return means, (self.scores - means.T.take(labels, axis=1)) * self.observed


def _class_means(scores: Array, labels: Array, n_classes: int) -> Array:
    """Average the scores (planes, *shape) over each class, giving (classes, planes)."""
    members = np.equal.outer(np.arange(n_classes), labels.ravel()).astype(np.float32)
    flat, counts = scores.reshape(len(scores), -1), members.sum(axis=1, keepdims=True)
    # A class that the pilot lost is known by the pixels that speak for it.
    own = np.concatenate([-flat, flat]) if len(flat) == 1 else flat
    members = np.where(counts > 0, members, (own == own.max(axis=0)) & (labels.ravel() >= 0))
    return np.asarray(members @ flat.T / np.maximum(members.sum(axis=1, keepdims=True), 1))


def doubt(evidence: Evidence, repetition: float = 1) -> float:
    """Give the mean odds of each pixel's second-best class against its best."""
    return float(np.exp(-_margins(evidence, evidence.active, 2**14) / repetition).mean())
