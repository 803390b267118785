"""Iterated conditional expectations."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mrfkit.core.component import check_choice
from mrfkit.core.contracts import methods_of, offers
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.priors import Prior
from mrfkit.priors.protocols import AdaptivelyCoupled, Coupled
from mrfkit.solvers.base import Solver
from mrfkit.solvers.kernels.sweep import Field
from mrfkit.solvers.kernels.synchronous import sweeps


class ICE(Solver):
    """Mean field: update each pixel's probabilities from those of its neighbours (Owen 1989).

    With m = 2p − 1 and h the log-odds of the pixel's own observation, equation (8) of Zhang
    (1993) is m ← tanh((h + β Σ m) / 2). It starts from the pointwise posterior.

    Parameters
    ----------
    update : {"synchronous", "in-place"}, default="synchronous"
        Update all pixels at once, or one by one in raster order. Synchronous sweeps are much
        faster and favour no direction, but can oscillate with four neighbours. In-place sweeps
        converge, but at a large β drift along the scan.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> noisy = np.tri(32) + np.random.default_rng(0).normal(0, 0.5, (32, 32))
    >>> Segmenter(solver=ICE()).fit(noisy).predict_proba(noisy)[-1, 4].round().tolist()
    [0.0, 1.0]
    """

    needs = methods_of(Coupled)
    is_overconfident = True

    def __init__(self, update: str = "synchronous") -> None:
        self.update = update

    def check(self) -> None:
        super().check()
        check_choice("update", self.update, ("synchronous", "in-place"))

    def serves(self, prior: Prior) -> bool:
        return super().serves(prior) or offers(prior, AdaptivelyCoupled)

    def iterate(self, prior: Any, problem: Evidence, start: State | None = None) -> Iterator[State]:
        adapt = prior.adaptive_couplings if offers(prior, AdaptivelyCoupled) else None
        couplings = (
            adapt(problem, np.zeros_like(problem.scores)) if adapt else prior.couplings(problem)
        )
        field = Field(problem, couplings, start, hard=False)
        if start is None:
            next(sweeps(field, couplings.switched_off(), 1))
        yield field.state()
        while True:
            if adapt:
                couplings = adapt(problem, field.layout.inside(field.belief))
            if self.update == "in-place":
                yield field.sweep(couplings)
            else:
                yield from sweeps(field, couplings, 1 if adapt else None)
