"""The base of all priors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from mrfkit.component import Array, Component
from mrfkit.image import Image
from mrfkit.problems import Evidence, Problem

#: The total pull of a neighbourhood. Mean field begins to order at 2, and pictures need more.
PULLS = (0, 0.8, 1.6, 2.0, 2.3, 2.6, 3.0, 3.5, 4.2, 5.2, 6.6, 8.5, 12, 18, 30, 60)


class Prior(Component):
    """Which images are plausible.

    A prior offers whatever methods its solvers name in `Solver.needs`. If it has `couplings` that
    are proportional to a parameter `beta`, that is tuned when it is left as None.

    Attributes
    ----------
    models : {"labels", "grey levels"}
        What the prior describes, and so which estimator takes it.

    Examples
    --------
    >>> import numpy as np
    >>> from mrfkit.priors import Couplings
    >>> class Rows(Prior):
    ...     def couplings(self, evidence):
    ...         return Couplings.of({(0, 1): 2.0})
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
        if "beta" not in self.unset() or not self.has_energy:
            return []
        assert isinstance(problem, Evidence)
        return [[self.with_pull(pull, problem) for pull in PULLS]]

    def with_pull(self, pull: float, evidence: Evidence) -> Self:
        """Set β so that the weights of a whole neighbourhood add up to `pull`."""
        unit = self.replace(beta=1.0).couplings(replace(evidence, guide=None))
        unit.check_fits(evidence.shape)
        total = unit.weights[(np.abs(unit.offsets) < evidence.shape).all(axis=1)].sum()
        return self.replace(beta=float(pull / (total or 1)))
