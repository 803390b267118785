"""Iterated conditional modes."""

from collections.abc import Iterator

from mrfkit.core.contracts import methods_of
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.priors.protocols import Coupled
from mrfkit.solvers.base import Solver
from mrfkit.solvers.conditionals import conditional
from mrfkit.solvers.kernels.sweep import Field


class ICM(Solver):
    """Give each pixel in turn its most probable label, given its neighbours (Besag 1986).

    This is equation (6) of Zhang (1993), in raster order. The posterior never decreases, so it
    ends at a local maximum. Its probabilities are each pixel's given the labels of its neighbours.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> from mrfkit.likelihoods import Gaussian
    >>> from mrfkit.priors import Ising
    >>> model = Segmenter(prior=Ising(1), likelihood=Gaussian(1), solver=ICM(), levels=(0, 1))
    >>> model.fit_transform([[0, 0, 1, 0, 0]]).tolist()
    [[0, 0, 0, 0, 0]]
    """

    needs = methods_of(Coupled)
    tolerance = 0.0

    def iterate(
        self, prior: Coupled, problem: Evidence, start: State | None = None
    ) -> Iterator[State]:
        couplings = prior.couplings(problem)
        field = Field(problem, couplings, start, hard=True)
        if start is None:
            field.sweep(couplings.switched_off())
        yield conditional(problem, couplings, field.state())
        while True:
            yield conditional(problem, couplings, field.sweep(couplings))
