"""Coarse-to-fine solving."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from mrfkit.core.component import check_count
from mrfkit.core.contracts import methods_of
from mrfkit.core.filters import block_sums
from mrfkit.core.lattice import Couplings
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.priors import Prior
from mrfkit.priors.protocols import Coupled
from mrfkit.solvers.base import Solver
from mrfkit.solvers.ice import ICE


@dataclass(frozen=True)
class _Coarse:
    """A prior on blocks of pixels, under which a straight boundary costs what it did."""

    fine: Coupled
    side: int

    def couplings(self, evidence: Evidence) -> Couplings:
        couplings = self.fine.couplings(evidence)
        ndim = sum(n > 1 for n in evidence.shape)
        bias = None if couplings.bias is None else couplings.bias * self.side**ndim
        return replace(couplings, weights=couplings.weights * self.side ** (ndim - 1.0), bias=bias)


class CoarseToFine(Solver):
    """Solve on blocks of pixels first, and start each finer level from the last.

    Blocks pool their evidence, which takes a local solver past the minima that strong noise sets.

    Parameters
    ----------
    solver : Solver, optional
        Any solver of pairwise priors; `ICE` by default.
    n_levels : int, default=2
        How many times to halve the lattice.
    n_iter : int, default=20
        Iterations at each coarse level, unless the solver ends by itself. The finest level is left
        to the stopping rule.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> from mrfkit.priors import Ising
    >>> from mrfkit.solvers import ICM
    >>> noisy = np.tri(64) + np.random.default_rng(0).normal(0, 2, (64, 64))
    >>> labels = Segmenter(Ising(0.5), solver=CoarseToFine(ICM())).fit_transform(noisy)
    >>> bool((labels == np.tri(64)).mean() > 0.9)
    True
    """

    needs = methods_of(Coupled)

    def __init__(self, solver: Solver | None = None, n_levels: int = 2, n_iter: int = 20) -> None:
        self.solver = solver
        self.n_levels = n_levels
        self.n_iter = n_iter

    @property
    def _inner(self) -> Solver:
        return ICE() if self.solver is None else self.solver

    @property
    def tolerance(self) -> float | None:  # type: ignore[override]
        return self._inner.tolerance

    def check(self) -> None:
        super().check()
        if not isinstance(self._inner, Solver):
            raise ValueError(f"solver must be a Solver, got {self.solver!r}.")
        self._inner.check()
        check_count("n_levels", self.n_levels, 0)
        check_count("n_iter", self.n_iter)

    def serves(self, prior: Prior) -> bool:
        return super().serves(prior) and self._inner.serves(prior)

    def iterate(
        self, prior: Coupled, problem: Evidence, start: State | None = None
    ) -> Iterator[State]:
        shape = np.array(problem.shape)
        for level in range(self.n_levels if start is None else 0, 0, -1):
            side = 2**level
            scores = np.stack([block_sums(plane, side) for plane in problem.scores])
            coarse = Evidence(
                scores, block_sums(problem.active, side) > 0, problem.spacing, problem.seed
            )
            states = self._inner.iterate(_Coarse(prior, side), coarse, start)
            *_, last = islice(states, None if self.tolerance is None else self.n_iter + 1)
            finer = np.ix_(*(np.arange(-(-n // (side // 2))) // 2 for n in shape))
            start = State(last.estimate[finer])
        return self._inner.iterate(prior, problem, start)
