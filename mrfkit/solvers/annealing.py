"""Simulated annealing."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from mrfkit.core.component import check_choice, check_count, check_positive
from mrfkit.core.contracts import methods_of
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.priors.protocols import Coupled
from mrfkit.solvers.base import Solver
from mrfkit.solvers.conditionals import conditional
from mrfkit.solvers.gibbs import chain


class Annealing(Solver):
    """Seek the MAP labelling with a Gibbs sampler that cools (Geman and Geman 1984).

    After the last temperature, ICM settles into the nearest minimum. Its probabilities are each
    pixel's given the labels of its neighbours.

    Parameters
    ----------
    n_sweeps : int, default=200
    temperature : float, default=1.5
        The first temperature; at 1 the sampler draws from the posterior.
    cooling : {"linear", "logarithmic"}, default="linear"
        Fall evenly to zero, or as 1 / log(1 + k). The second is the paper's, and converges in
        theory, but is still warm after any practical number of sweeps.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> from mrfkit.priors import Ising
    >>> noisy = np.tri(32) + np.random.default_rng(0).normal(0, 0.5, (32, 32))
    >>> labels = Segmenter(Ising(0.8), solver=Annealing()).fit_transform(noisy)
    >>> bool((labels == np.tri(32)).mean() > 0.97)
    True
    """

    needs = methods_of(Coupled)
    tolerance = None

    def __init__(
        self, n_sweeps: int = 200, temperature: float = 1.5, cooling: str = "linear"
    ) -> None:
        self.n_sweeps = n_sweeps
        self.temperature = temperature
        self.cooling = cooling

    def check(self) -> None:
        super().check()
        check_count("n_sweeps", self.n_sweeps)
        check_positive("temperature", self.temperature, optional=False)
        check_choice("cooling", self.cooling, ("linear", "logarithmic"))

    def iterate(
        self, prior: Coupled, problem: Evidence, start: State | None = None
    ) -> Iterator[State]:
        k, couplings = np.arange(self.n_sweeps), prior.couplings(problem)
        cooled = 1 - k / self.n_sweeps if self.cooling == "linear" else 1 / np.log2(2 + k)
        temperatures = [*(self.temperature * cooled), *repeat(0, 100)]
        for done, state in enumerate(chain(couplings, problem, start, temperatures)):
            yield conditional(problem, couplings, state)
            if done > self.n_sweeps and state.change == 0:
                return
