"""The Gibbs sampler of Geman and Geman (1984)."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice, repeat

import numpy as np

from mrfkit.core.component import check_count
from mrfkit.core.contracts import methods_of
from mrfkit.core.lattice import Couplings
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.priors.protocols import Coupled
from mrfkit.solvers.base import Solver
from mrfkit.solvers.kernels.draws import drawn
from mrfkit.solvers.kernels.sweep import Field


def chain(
    couplings: Couplings, evidence: Evidence, start: State | None, temperatures: Iterable[float]
) -> Iterator[State]:
    """Yield the start, then the labels after a sweep of draws at each temperature; at 0, of ICM."""
    field = Field(evidence, couplings, start, hard=True)
    if start is None:
        field.sweep(couplings.switched_off())
    yield field.state()
    # Tiles must not share their random numbers.
    rng = np.random.default_rng([evidence.seed, *(evidence.origin if any(evidence.origin) else ())])
    for temperature in temperatures:
        key = int(rng.integers(2**32))
        yield drawn(field, couplings, temperature, key) if temperature else field.sweep(couplings)


class Gibbs(Solver):
    """Estimate posterior probabilities by sampling, and label by the most probable class.

    Unlike mean field it is exact in the long run, but it is slow and its result is random.

    Parameters
    ----------
    n_sweeps : int, default=200
        Sweeps to average.
    burn_in : int, default=50
        Sweeps to discard first.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> from mrfkit.likelihoods import Gaussian
    >>> from mrfkit.priors import Ising
    >>> model = Segmenter(Ising(1), Gaussian(1), Gibbs(2000), levels=(0, 1)).fit([[0.5, 9]])
    >>> round(float(model.predict_proba([[0.5, 9]])[0, 0, 1]), 1)
    0.7
    """

    needs = methods_of(Coupled)
    tolerance = None

    def __init__(self, n_sweeps: int = 200, burn_in: int = 50) -> None:
        self.n_sweeps = n_sweeps
        self.burn_in = burn_in

    def check(self) -> None:
        super().check()
        check_count("n_sweeps", self.n_sweeps)
        check_count("burn_in", self.burn_in, 0)

    def draws(
        self, prior: Coupled, problem: Evidence, start: State | None = None
    ) -> Iterator[State]:
        """Yield a sample from the posterior after each sweep, without end."""
        return islice(
            chain(prior.couplings(problem), problem, start, repeat(1)), self.burn_in, None
        )

    def iterate(
        self, prior: Coupled, problem: Evidence, start: State | None = None
    ) -> Iterator[State]:
        total, draws = np.zeros_like(problem.scores), self.draws(prior, problem, start)
        for count, draw in enumerate(islice(draws, self.n_sweeps + 1), 1):
            total += draw.beliefs(problem.n_classes)
            labels = State.of(total, problem.active).estimate
            yield State(labels, draw.change, partial(np.divide, total, np.float32(count)))
