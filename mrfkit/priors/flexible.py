"""Zhang's Algorithm 1: a neighbourhood that widens where a pixel is undecided."""

from collections.abc import Sequence

import numpy as np

from mrfkit.core.component import Array, check_positive
from mrfkit.core.lattice import Couplings, closeness, neighbours
from mrfkit.core.problem import Evidence
from mrfkit.priors.base import Prior


class FlexibleIsing(Prior):
    """An Ising prior whose order and β follow each pixel's current probability.

    It has no fixed energy, so only `ICE` serves it.

    Parameters
    ----------
    betas : three floats, default=(1.0, 0.7, 0.5)
        β for the first, second and third order.
    margins : two floats, default=(0.15, 0.01)
        A pixel uses the second order if its probability is within `margins[0]` of 1/2, and the
        third if within `margins[1]`. With more classes, the margin is half the lead of the best.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> noisy = np.tri(32) + np.random.default_rng(0).normal(0, 0.5, (32, 32))
    >>> labels = Segmenter(prior=FlexibleIsing()).fit_transform(noisy)
    >>> bool((labels == np.tri(32)).mean() > 0.95)
    True
    """

    def __init__(
        self, betas: Sequence[float] = (1.0, 0.7, 0.5), margins: Sequence[float] = (0.15, 0.01)
    ) -> None:
        self.betas = betas
        self.margins = margins

    def check(self) -> None:
        super().check()
        if np.shape(self.betas) != (3,) or np.shape(self.margins) != (2,):
            raise ValueError("FlexibleIsing needs three betas and two margins.")
        for name, values in (("betas", self.betas), ("margins", self.margins)):
            for value in values:
                check_positive(name, value, zero=True, optional=False)

    def adaptive_couplings(self, evidence: Evidence, belief: Array) -> Couplings:
        """Give the couplings for the next sweep, from the beliefs after the last."""
        self._warn_of_guide(evidence)
        offsets, orders = neighbours(3, len(evidence.shape))
        lead = np.abs(belief[0]) if len(belief) == 1 else np.ptp(np.sort(belief, axis=0)[-2:], 0)
        choice = (lead < 2 * self.margins[0]).astype(np.intp) + (lead < 2 * self.margins[1])
        table = ((orders[:, None] <= [1, 2, 3]) * np.asarray(self.betas)).astype(np.float32)
        return Couplings(offsets, closeness(offsets, evidence.spacing), table.take(choice, axis=1))
