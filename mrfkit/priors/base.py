"""The base of all priors."""

from collections.abc import Sequence
from typing import ClassVar, Self

from mrfkit.component import Array, Component
from mrfkit.image import Image
from mrfkit.problems import Evidence, Problem


class Prior(Component):
    """Which images are plausible.

    A prior offers whatever methods its solvers name in `Solver.needs`.

    Attributes
    ----------
    models : {"labels", "grey levels"}
        What the prior describes, and so which estimator takes it.

    Examples
    --------
    >>> from mrfkit.lattice import Couplings
    >>> import numpy as np
    >>> class Rows(Prior):
    ...     def couplings(self, evidence):
    ...         return Couplings(np.array([[0, -1], [0, 1]]), np.array([2.0, 2.0]))
    >>> from mrfkit import Segmenter
    >>> Segmenter(prior=Rows()).fit_transform(np.array([[0, 0, 0], [9, 9, 9]]))[:, 0].tolist()
    [0, 1]
    """

    models: ClassVar[str] = "labels"

    def fit(self, problem: Problem, clean: Sequence[Image] | None = None) -> Self:
        """Return a copy that has learned from the noisy data, or from `clean` examples.

        The strength β is left to the estimator's tuning method.
        """
        return self

    @property
    def has_energy(self) -> bool:
        """Whether it gives each labelling one cost, through `couplings`."""
        return hasattr(self, "couplings")

    def cost(self, labels: Array, evidence: Evidence) -> float:
        """Add up the cost of a labelling, in which negative labels are no data."""
        if not self.has_energy:
            raise ValueError(f"{type(self).__name__} has no pairwise energy; use Potts.")
        return float(self.couplings(evidence).energy(labels))

    def candidates(self, problem: Problem) -> list[list[Self]]:
        """List rows of copies, each of rising strength, for a search; none if β is given."""
        return []
