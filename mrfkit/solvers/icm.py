"""Iterated conditional modes."""

from collections.abc import Iterator
from typing import Any

from mrfkit.problems import Evidence, State
from mrfkit.solvers.base import Solver
from mrfkit.solvers.sweep import Field
from mrfkit.solvers.synchronous import conditional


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

    needs = ("couplings",)
    tolerance = 0.0

    def iterate(self, prior: Any, problem: Evidence, start: State | None = None) -> Iterator[State]:
        couplings = prior.couplings(problem)
        field = Field(problem, couplings, start, hard=True)
        if start is None:
            field.sweep(couplings.switched_off())
        yield conditional(problem, couplings, field.state())
        while True:
            yield conditional(problem, couplings, field.sweep(couplings))
