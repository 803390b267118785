"""The pairwise prior on labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mrfkit.core.component import Array, check_choice, check_count, check_positive
from mrfkit.core.image import Image, thin
from mrfkit.core.lattice import SQUARED_RADIUS, Couplings, closeness, neighbours, pairs
from mrfkit.core.problem import Evidence
from mrfkit.core.statistics import binary_unit, robust_spread
from mrfkit.priors.base import STRENGTHS, Prior
from mrfkit.priors.metropolis import metropolis


class Potts(Prior):
    """Neighbours tend to share a label: each pair that differs costs β.

    Parameters
    ----------
    beta : float or sequence of float, optional
        The strength, or one for each order up to `order`. Tuned if unset.
    order : {1, 2, 3} or None, default=2
        Neighbours lie within a squared distance of 1, 2 or 4: 4, 8 or 12 of them in a plane, and
        6, 18 or 32 in a volume. With None, the neighbourhood is tuned along with β.
    stencil : array-like, optional
        Replaces `order`: a factor on β for each neighbour, in a symmetric array with sides of odd
        length. The centre is ignored.
    compatibility : array-like of shape (n_classes, n_classes), optional
        A factor on β for each pair of classes: symmetric, non-negative, zero on the diagonal.
    bias : array-like of shape (n_classes,), optional
        What each class gains at every pixel. When β is tuned on a classifier's output, this
        offsets the class frequencies in it, which smoothing would count many times over.
    contrast : float, optional
        With a `guide` image, a pair whose guide values are d apart costs exp(−d² / 2 contrast²)
        times as much. By default it is the root mean square of d.

    Examples
    --------
    >>> Potts(beta=2, order=1).energy(np.array([[0, 0], [0, 1]]))
    4.0
    """

    def __init__(
        self,
        beta: float | Sequence[float] | None = None,
        order: int | None = 2,
        stencil: ArrayLike | None = None,
        *,
        compatibility: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        contrast: float | None = None,
    ) -> None:
        self.beta = beta
        self.order = order
        self.stencil = stencil
        self.compatibility = compatibility
        self.bias = bias
        self.contrast = contrast

    def check(self) -> None:
        super().check()
        check_choice("order", self.order, (*SQUARED_RADIUS, None))
        check_positive("contrast", self.contrast)
        if self.bias is not None and not np.isfinite(np.asarray(self.bias, dtype=float)).all():
            raise ValueError(f"bias must be finite, got {self.bias}.")
        if self.compatibility is not None:
            costs = np.asarray(self.compatibility, dtype=float)
            is_square = costs.ndim == 2 and len(costs) == costs.shape[1]
            if not (is_square and np.allclose(costs, costs.T)) or costs.diagonal().any():
                raise ValueError(
                    "compatibility must be a symmetric matrix of costs, 0 on the diagonal."
                )
            if not (np.isfinite(costs) & (costs >= 0)).all():
                raise ValueError("compatibility must hold finite non-negative costs.")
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
        costs, bias = (
            None if a is None else np.asarray(a, dtype=float)
            for a in (self.compatibility, self.bias)
        )
        pairs = self._pairs(np.asarray(self.beta, dtype=float), spacing)
        return replace(pairs, costs=costs, bias=bias)

    def _pairs(self, beta: Array, spacing: tuple[float, ...]) -> Couplings:
        if self.stencil is None:
            offsets, orders = neighbours(self.order or 2, len(spacing))
            weights = np.broadcast_to(beta, self.order or 2)[orders - 1]
            return Couplings(offsets, weights * closeness(offsets, spacing))
        stencil = np.array(self.stencil, dtype=float)
        if stencil.ndim != len(spacing):
            raise ValueError(f"stencil has {stencil.ndim} dimensions, the image {len(spacing)}.")
        stencil.flat[stencil.size // 2] = 0
        offsets = np.argwhere(stencil) - np.array(stencil.shape) // 2
        return Couplings(offsets, beta * stencil[stencil > 0])

    def couplings(self, evidence: Evidence) -> Couplings:
        """Give the neighbours of a pixel, and the cost of disagreeing with each."""
        couplings, count = self._neighbourhood(evidence.spacing), evidence.n_classes
        for name, array in (("compatibility", couplings.costs), ("bias", couplings.bias)):
            if array is not None and set(array.shape) != {count}:
                raise ValueError(f"{name} has shape {array.shape}, but there are {count} classes.")
        if evidence.guide is None:
            return couplings
        unit = binary_unit(contrast := self.contrast or _usual_step(evidence))
        gains = _squared_steps(evidence.guide / unit, couplings.offsets)
        gains /= -2 * (contrast / unit) ** 2
        return replace(couplings, gains=np.exp(gains, out=gains))

    def fit(self, problem: Evidence, clean: Sequence[Image] | None = None) -> Self:
        if problem.guide is None or self.contrast is not None:
            return self
        return self.replace(contrast=_usual_step(problem))

    def candidates(self, problem: Evidence) -> list[list[Self]]:
        if self.beta is not None:
            return []
        is_free = self.order is None and self.stencil is None and problem.shares is not None
        widths = (False, True) if is_free else (False,)
        return [[self.suited(each, problem, wide) for each in STRENGTHS] for wide in widths]

    def suited(self, strength: float, evidence: Evidence, wide: bool = False) -> Self:
        """Set β for a coupling strength, and whatever else is unset to go with it.

        A classifier errs in patches, which only a `wide` neighbourhood outvotes.
        """
        shaped, is_flat = self, len(evidence.shape) < 3
        if self.order is None and self.stencil is None and (wide or not is_flat):
            # In a volume the nearest six count most, but alone they let ICE oscillate.
            shaped = self.replace(
                stencil=_bell((2 if is_flat else 1) if wide else 0.6, evidence.spacing)
            )
        if self.bias is None and evidence.shares is not None:
            shaped = shaped.replace(
                bias=-min(strength / 10, 0.5) * np.log(evidence.shares * len(evidence.shares))
            )
        return shaped.with_strength(strength, evidence)

    def energy(self, labels: ArrayLike, spacing: Sequence[float] | None = None) -> float:
        """Add up the cost of the pairs that differ, less the bias. Negative labels are no data."""
        labels = np.asarray(labels, dtype=int)
        return self._couplings_of(labels, spacing).energy(labels)

    def _couplings_of(self, labels: Array, spacing: Sequence[float] | None = None) -> Couplings:
        """Give the couplings for an image of which nothing is observed."""
        given = (np.shape(a)[0] for a in (self.compatibility, self.bias) if a is not None)
        count = next(given, max(labels.max(initial=0) + 1, 2))
        scores = np.broadcast_to(np.float32(0), (1 if count == 2 else count, *labels.shape))
        return self.couplings(Evidence(scores, labels >= 0, tuple(spacing or (1.0,) * labels.ndim)))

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
        couplings = self._couplings_of(labels)
        if couplings.costs is not None or couplings.bias is not None:
            raise ValueError(
                "sample takes no compatibility or bias; use Segmenter.sample on flat evidence."
            )
        return metropolis(labels, couplings, n_classes if shares is None else None, n_sweeps, rng)


def _bell(width: float, spacing: tuple[float, ...]) -> Array:
    """Make a Gaussian stencil, cut at two widths."""
    steps = np.arange(-int(2 * width + 0.5), int(2 * width + 0.5) + 1)
    squared = sum(
        np.square(axis * size / min(spacing))
        for axis, size in zip(np.ix_(*[steps] * len(spacing)), spacing, strict=True)
    )
    return np.asarray(np.exp(-squared / (2 * width**2)) * (squared <= 4 * width**2 + 1))


def _squared_steps(guide: Array, offsets: Array) -> Array:
    """Square the distance from each pixel's guide value to each neighbour's."""
    squares = np.zeros((len(offsets), *guide.shape[:-1]), np.float32)
    for plane, offset in zip(squares, offsets, strict=True):
        here, there = pairs(offset, plane.shape)
        plane[here] = np.square(guide[here] - guide[there]).sum(axis=-1)
    return squares


def _usual_step(evidence: Evidence) -> float:
    assert evidence.guide is not None
    unit = binary_unit(robust_spread(thin(evidence.guide.ravel(), 2**12)))
    guide = np.where(evidence.active[..., None], evidence.guide / unit, np.nan)
    squares = _squared_steps(guide, np.eye(len(evidence.shape), dtype=int))
    mean = np.nansum(squares, dtype=float) / max(np.isfinite(squares).sum(), 1)
    return unit * float(np.sqrt(mean)) or 1.0


class Ising(Potts):
    """`Potts` under its name for two classes: equation (5) of Zhang (1993).

    P(x = 1 | neighbours) = exp(βb) / (exp(βb) + exp(βw)), for b black and w white neighbours.
    The parameters are those of `Potts`.

    Examples
    --------
    >>> Ising(beta=0.5, stencil=[[0, 0, 0], [1, 0, 1], [0, 0, 0]]).energy([[0, 1], [1, 1]])
    0.5
    """
