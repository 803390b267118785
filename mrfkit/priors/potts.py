"""The pairwise prior on labels."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mrfkit.component import Array, check_choice, check_count, check_positive
from mrfkit.lattice import SQUARED_RADIUS, Couplings, closeness, neighbours, pairs
from mrfkit.priors.base import Prior
from mrfkit.priors.sampling import metropolis
from mrfkit.problems import Evidence, Problem

# The total pull of a neighbourhood. Mean field begins to order at 2, and pictures need more.
_PULLS = (0, 0.8, 1.6, 2.0, 2.3, 2.6, 3.0, 3.5, 4.2, 5.2, 6.6, 8.5, 12, 18, 30, 60)


class Potts(Prior):
    """Neighbours tend to share a label: each pair that differs costs β.

    Parameters
    ----------
    beta : float or sequence of float, optional
        The strength, or one for each order up to `order`. Tuned if unset.
    order : {1, 2, 3}, default=2
        Neighbours lie within a squared distance of 1, 2 or 4. In a plane there are 4, 8 or 12.
    stencil : array-like, optional
        Replaces `order`: a factor on β for each neighbour, in a symmetric array with sides of odd
        length. The centre is ignored.

    Examples
    --------
    >>> Potts(beta=2, order=1).energy(np.array([[0, 0], [0, 1]]))
    4.0
    """

    def __init__(
        self,
        beta: float | Sequence[float] | None = None,
        order: int = 2,
        stencil: ArrayLike | None = None,
    ) -> None:
        self.beta = beta
        self.order = order
        self.stencil = stencil

    def check(self) -> None:
        check_choice("order", self.order, tuple(SQUARED_RADIUS))
        for beta in np.ravel(np.array(self.beta, dtype=object)):
            check_positive("beta", beta, zero=True)
        if np.array(self.beta).shape not in ((), (self.order,)):
            raise ValueError(f"beta must be one number, or one for each of {self.order} orders.")
        if self.stencil is not None:
            stencil = np.asarray(self.stencil, dtype=float)
            if not all(n % 2 for n in stencil.shape) or not np.allclose(stencil, np.flip(stencil)):
                raise ValueError("stencil must have odd sides and be symmetric about its centre.")
            if not (np.isfinite(stencil) & (stencil >= 0)).all():
                raise ValueError("stencil must hold finite non-negative weights.")
            if not np.isscalar(self.beta) and self.beta is not None:
                raise ValueError("With a stencil, beta must be one number.")

    def _neighbourhood(self, spacing: tuple[float, ...]) -> Couplings:
        if self.beta is None:
            raise ValueError("beta is unset: give it, or use the prior_ of a fitted Segmenter.")
        beta = np.asarray(self.beta, dtype=float)
        if self.stencil is None:
            offsets, orders = neighbours(self.order, len(spacing))
            weights = np.broadcast_to(beta, self.order)[orders - 1]
            return Couplings(offsets, weights * closeness(offsets, spacing))
        stencil = np.array(self.stencil, dtype=float)
        if stencil.ndim != len(spacing):
            raise ValueError(f"stencil has {stencil.ndim} dimensions, the image {len(spacing)}.")
        stencil.flat[stencil.size // 2] = 0
        offsets = np.argwhere(stencil) - np.array(stencil.shape) // 2
        return Couplings(offsets, beta * stencil[stencil > 0])

    def couplings(self, evidence: Evidence) -> Couplings:
        """Give the neighbours of a pixel, and the cost of disagreeing with each."""
        return self._neighbourhood(evidence.spacing)

    def with_pull(self, pull: float, evidence: Evidence) -> Self:
        """Set β so that the weights of a whole neighbourhood add up to `pull`."""
        unit = self.replace(beta=1.0)._neighbourhood(evidence.spacing)
        total = unit.weights[(np.abs(unit.offsets) < evidence.shape).all(axis=1)].sum()
        return self.replace(beta=float(pull / (total or 1)))

    def candidates(self, problem: Problem) -> list[Self]:
        assert isinstance(problem, Evidence)
        return [self.with_pull(pull, problem) for pull in _PULLS] if self.beta is None else []

    def energy(self, labels: ArrayLike, spacing: Sequence[float] | None = None) -> float:
        """Add up the cost of the pairs that differ. Negative labels are no data."""
        labels = np.asarray(labels)
        couplings = self._neighbourhood(tuple(spacing or (1.0,) * labels.ndim))
        total = 0.0
        for offset, weight in zip(couplings.offsets, couplings.weights, strict=True):
            here, there = (labels[window] for window in pairs(offset, labels.shape))
            total += weight * np.count_nonzero((here != there) & (here >= 0) & (there >= 0))
        return float(total / 2)

    def sample(
        self,
        shape: tuple[int, ...],
        *,
        n_classes: int = 2,
        shares: Sequence[float] | None = None,
        n_sweeps: int = 100,
        random_state: Any = None,
    ) -> Array:
        """Draw labels from the prior.

        Parameters
        ----------
        shape : tuple of int
            The lattice.
        n_classes : int, default=2
            The number of classes, unless `shares` is given.
        shares : sequence of float, optional
            The share of each class. If given, pairs of pixels exchange labels, which keeps the
            shares (Cross and Jain 1983). Otherwise pixels change one at a time.
        n_sweeps : int, default=100
            Proposals for each pixel, from a random start.
        random_state : int or numpy.random.Generator, optional

        Examples
        --------
        Zhang's Example 2. Cross and Jain's parameters 3, 2, 1 are twice β.

        >>> prior = Ising(beta=(1.5, 1.0, 0.5), order=3)
        >>> print(prior.sample((64, 64), shares=(0.5, 0.5), n_sweeps=10, random_state=0).mean())
        0.5
        """
        self.check()
        check_count("n_classes", n_classes, 2)
        check_count("n_sweeps", n_sweeps, 0)
        rng = np.random.default_rng(random_state)
        if shares is None:
            labels = rng.integers(n_classes, size=shape)
        elif min(shares) < 0 or not np.isclose(sum(shares), 1):
            raise ValueError(f"shares must be non-negative and add up to 1, got {shares}.")
        else:
            ranks = (rng.permutation(int(np.prod(shape))) + 0.5) / np.prod(shape)
            labels = np.searchsorted(np.cumsum(shares)[:-1], ranks).reshape(shape)
        couplings = self._neighbourhood((1.0,) * labels.ndim)
        return metropolis(labels, couplings, n_classes if shares is None else None, n_sweeps, rng)


class Ising(Potts):
    """`Potts` under its name for two classes: equation (5) of Zhang (1993).

    P(x = 1 | neighbours) = exp(βb) / (exp(βb) + exp(βw)), for b black and w white neighbours.
    The parameters are those of `Potts`.

    Examples
    --------
    >>> Ising(beta=0.5, stencil=[[0, 0, 0], [1, 0, 1], [0, 0, 0]]).energy([[0, 1], [1, 1]])
    0.5
    """
