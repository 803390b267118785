"""The pairwise prior on grey levels."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mrfkit.core.component import check_positive
from mrfkit.core.image import Image
from mrfkit.core.problem import Observation
from mrfkit.likelihoods import Density, Laplacian
from mrfkit.priors.base import Prior


class Pairwise(Prior):
    """Adjacent pixels differ little: the energy is β Σ −log f(x_p − x_q) over first-order pairs.

    Parameters
    ----------
    potential : Density, optional
        f. `Gaussian` smooths evenly, `Laplacian` (the default) is total variation, and `Cauchy`
        keeps edges sharpest. An unset scale is the noise's deviation.
    beta : float, optional
        Tuned if unset.

    Examples
    --------
    >>> round(Pairwise(Laplacian(scale=0.5), beta=3).energy([[0, 0, 2]]), 6)
    12.0
    """

    models = "grey levels"

    def __init__(self, potential: Density | None = None, beta: float | None = None) -> None:
        self.potential = potential
        self.beta = beta

    def check(self) -> None:
        super().check()
        check_positive("beta", self.beta, zero=True)
        if self.potential is not None:
            if not isinstance(self.potential, Density):
                raise ValueError(f"potential must be a Density, got {self.potential!r}.")
            self.potential.check()

    def fit(self, problem: Observation, clean: Sequence[Image] | None = None) -> Self:
        potential = self.potential or Laplacian()
        return self.replace(potential=potential.replace(**potential.guess(problem.deviation)))

    def candidates(self, problem: Observation) -> list[list[Self]]:
        if self.beta is not None or self.potential is None:
            return []
        # At this β, a step of one deviation costs about as much as an error of one deviation.
        step = np.array([0, problem.deviation])
        unit = 0.5 / max(float(-np.diff(self.potential.finite_logpdf(step, step[:1]))[0]), 1e-6)
        return [self.rising_around(unit, octaves=5)]

    def pair_cost(self) -> tuple[Density, float]:
        """Give the potential and β of a fitted prior."""
        if self.potential is None or self.beta is None:
            raise ValueError("Pairwise needs its potential and beta: give them, or fit a Restorer.")
        return self.potential, self.beta

    def energy(self, image: ArrayLike) -> float:
        """Add up the cost of all pairs of an image without channels. NaN is no data."""
        (potential, beta), x = self.pair_cost(), np.asarray(image, dtype=float)
        steps = (np.diff(x, axis=axis) for axis in range(x.ndim))
        return -beta * float(sum(np.nansum(potential.logpdf(step, np.zeros(1))) for step in steps))
