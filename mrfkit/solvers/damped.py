"""Mean field in damped steps, which also serves a blur."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mrfkit.core.component import Array, check_count
from mrfkit.core.contracts import methods_of
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.likelihoods.blur.classes import BlurredClasses
from mrfkit.priors.protocols import Coupled
from mrfkit.solvers.base import Solver
from mrfkit.solvers.kernels.sweep import Field

#: The share of its last move that the log-odds make again, and the longest step. Neither matters
#: much on generated shapes.
_MOMENTUM, _LONGEST = 0.6, 0.5
#: The observations are restated around the estimate once in so many sweeps.
RESTATED = 4


class DampedICE(Solver):
    """Mean field in small steps with momentum, for the labels of a blurred image.

    A blur makes pixels compete to explain the same light, so that the full steps of `ICE` would
    oscillate. Here the log-odds move only part of the way to what the neighbours and the data ask
    for. The labels of holes, and those beyond the frame, are inferred along with the others.

    Parameters
    ----------
    n_iter : int, default=24
        More sweeps sharpen the probabilities, but hardly change the labels.

    Examples
    --------
    >>> from scipy import ndimage
    >>> from mrfkit import Segmenter
    >>> image = np.random.default_rng(0).normal(ndimage.gaussian_filter(np.tri(64), 2), 0.2)
    >>> labels = Segmenter(solver=DampedICE(), psf=2).fit_transform(image)
    >>> bool((labels == np.tri(64)).mean() > 0.99)
    True
    """

    needs = methods_of(Coupled)
    tolerance = None
    serves_blur = True

    def __init__(self, n_iter: int = 24) -> None:
        self.n_iter = n_iter

    def check(self) -> None:
        super().check()
        check_count("n_iter", self.n_iter)

    def halo(self, prior: Coupled, ndim: int) -> int:
        # Belief spreads far less than a pixel a sweep.
        return 16

    def iterate(
        self, prior: Coupled, problem: Evidence, start: State | None = None
    ) -> Iterator[State]:
        relaxation = Relaxation(prior, problem)
        yield relaxation.state(np.inf)
        for done in range(self.n_iter):
            if problem.blurred and done % RESTATED == 0:
                relaxation.observe(problem.blurred)
            yield relaxation.state(relaxation.sweep())


class Relaxation:
    """The log-odds of all the pixels whose light reaches the frame, as they are moved."""

    def __init__(self, prior: Coupled, problem: Evidence) -> None:
        self._problem, self._data = problem, problem.blurred
        scene = _around(problem) if self._data else problem
        self._couplings = prior.couplings(scene)
        self._field = Field(scene, self._couplings, None, hard=False)
        self.odds = scene.scores + (self._data.first_scores() if self._data else 0)
        self._velocity = np.zeros_like(self.odds)
        self._believe()

    def _believe(self) -> None:
        self.belief = self.beliefs(1)
        self._field.layout.inside(self._field.belief)[:] = self.belief

    def beliefs(self, sharpness: float) -> Array:
        """Give the beliefs, with the log-odds multiplied by a factor."""
        scene = self._field.evidence
        belief = State.of_scores(sharpness * self.odds, scene.active).beliefs(scene.n_classes)
        return belief if scene.n_active == scene.active.size else belief * scene.active

    def observe(self, data: BlurredClasses) -> None:
        """Take these observations from now on, as Gaussian ones around the present estimate."""
        self._data, self._pull = data, data.pull_near(self.belief)

    def sweep(self) -> float:
        """Move all the log-odds once, and return the mean change in a pixel's probabilities."""
        wanted, step = self._field.totals(self._couplings), np.float32(_LONGEST)
        wanted -= self.odds
        if self._data:
            slopes, bends = self._pull(self.belief)
            wanted += slopes
            # A longer step would overshoot where the data are strong.
            step = np.minimum(2 / (1 + bends), step)
        wanted *= step
        self._velocity *= _MOMENTUM
        self._velocity += wanted
        self.odds += self._velocity
        before = self.belief
        self._believe()
        return float(np.abs(self.belief - before).mean()) / 2

    def state(self, change: float) -> State:
        """Give the labels in the frame."""
        if not self._data:
            return State.of(self.belief, self._problem.active, change)
        state = State.of(self.belief[:, *self._data.blur.frame], self._problem.active, change)
        return replace(state, scene=partial(self._data.scene, self.belief))


def _around(problem: Evidence) -> Evidence:
    blur = problem.blurred.blur
    return replace(
        problem,
        scores=np.pad(problem.scores, [(0, 0), *blur.psf.margins]),
        active=np.ones(blur.scene, bool),
        guide=None if problem.guide is None else blur.extended(problem.guide),
    )
