"""The base of all priors."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from mrfkit.core.component import Array, Component
from mrfkit.core.contracts import offers
from mrfkit.core.image import Image
from mrfkit.core.problem import Evidence
from mrfkit.priors.protocols import Coupled

#: Coupling strengths to try: sums of the weights of a neighbourhood. Mean field begins to order
#: at 2, and pictures need more.
STRENGTHS = (0, 0.8, 1.6, 2.0, 2.3, 2.6, 3.0, 3.5, 4.2, 5.2, 6.6, 8.5, 12, 18, 30, 60)


class Prior(Component):
    """Which images are plausible.

    A subclass offers the method of one of the `protocols`, such as `couplings` for labels or
    `denoise` for grey levels. A parameter `beta` that is left as None is tuned. Couplings must be
    in proportion to it. Otherwise it is sought outwards from 1, or within its `parameter_bounds`.

    Attributes
    ----------
    models : {"labels", "grey levels"}
        What the prior describes, and so which estimator takes it.
    repels : bool
        Whether some of its couplings are negative, which `GraphCut` cannot serve.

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
    repels: ClassVar[bool] = False

    def fit(self, problem: Any, clean: Sequence[Image] | None = None) -> Self:
        """Return a copy that has learned from the noisy data, or from `clean` examples.

        The strength β is left to the estimator's tuning method.
        """
        return self

    def _warn_of_guide(self, evidence: Evidence) -> None:
        if evidence.guide is not None:
            message = f"guide has no effect, since {type(self).__name__} takes none. Use Potts."
            warnings.warn(message, stacklevel=1)

    def halo(self, ndim: int) -> int:
        """Say how many pixels around a tile have a noticeable influence on its result."""
        return 48 if ndim < 3 else 32

    @property
    def has_energy(self) -> bool:
        """Whether it gives each labelling one cost, through `couplings`."""
        return offers(self, Coupled)

    def cost(self, labels: Array, evidence: Evidence) -> float:
        """Add up the cost of a labelling, in which negative labels are no data."""
        if not self.has_energy:
            raise ValueError(f"{type(self).__name__} has no pairwise energy; use Potts.")
        return float(self.couplings(evidence).energy(labels))

    def candidates(self, problem: Any) -> list[list[Self]]:
        """List rows of copies, each of rising strength, for a search; none if β is given."""
        if "beta" not in self.unset():
            return []
        if self.has_energy and "beta" not in self.parameter_bounds:
            return [[self.with_strength(strength, problem) for strength in STRENGTHS]]
        return [self.rising_around(self.bounds_of("beta").usual(1.0))]

    def rising_around(self, beta: float, octaves: int = 20) -> list[Self]:
        """List copies whose β rises in steps of √2, for so many octaves around a usual value."""
        bounds, steps = self.bounds_of("beta"), range(-2 * octaves, 2 * octaves + 1)
        return [self.replace(beta=bounds.moved(beta, k * math.log(2) / 2)) for k in steps]

    def with_strength(self, strength: float, evidence: Evidence) -> Self:
        """Set β so that the weights of a whole neighbourhood add up to a coupling strength."""
        unit = self.replace(beta=1.0).couplings(replace(evidence, guide=None))
        unit.check_fits(evidence.shape)
        total = unit.weights[(np.abs(unit.offsets) < evidence.shape).all(axis=1)].sum()
        return self.replace(beta=float(strength / (total or 1)))
