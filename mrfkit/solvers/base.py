"""The base of all solvers."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from mrfkit.core.component import Array, Component
from mrfkit.core.state import State
from mrfkit.priors import Prior


class Solver(Component, ABC):
    """An algorithm that infers the image.

    A subclass overrides `iterate`. Stopping, history and progress are done for it.

    Attributes
    ----------
    needs : tuple of str
        The methods that it calls on a prior, as in one of `priors.protocols`.
    tolerance : float or None
        The change below which it has converged, for the default stopping rule. A solver that ends
        by itself has none.
    is_overconfident : bool
        Whether its probabilities want calibrating.
    serves_blur : bool
        Whether it takes the problem's `blurred` into account. If not, it is refused under a `psf`.

    Examples
    --------
    >>> import numpy as np
    >>> from mrfkit import Segmenter
    >>> class Pointwise(Solver):
    ...     def iterate(self, prior, problem, start=None):
    ...         yield State(np.where(problem.active, problem.log_likelihood.argmax(axis=0), -1))
    >>> Segmenter(solver=Pointwise()).fit_transform([[1, 1, 8, 9]]).tolist()
    [[0, 0, 1, 1]]
    """

    needs: ClassVar[tuple[str, ...]] = ()
    tolerance: ClassVar[float | None] = 1e-4
    is_overconfident: ClassVar[bool] = False
    serves_blur: ClassVar[bool] = False

    @abstractmethod
    def iterate(self, prior: Any, problem: Any, start: State | None = None) -> Iterator[State]:
        """Yield the starting state, then the state after each iteration.

        `problem` is an `Evidence` for labels and an `Observation` for grey levels. `start` is a
        state to go on from, and is not to be written to.
        """

    def fit(self, prior: Any, problem: Any) -> Self:
        """Return a copy that holds whatever can be computed once for every image."""
        return self

    def halo(self, prior: Any, ndim: int) -> int:
        """Say how many pixels around a tile have a noticeable influence on its result."""
        return int(prior.halo(ndim))

    def context(self, prior: Any, problem: Any) -> Array | None:
        """Give what the other pixels say of each label, if it is known exactly."""
        return None

    def serves(self, prior: Prior) -> bool:
        """Tell whether the prior offers what this solver needs."""
        return not self._lacking(prior)

    def _lacking(self, prior: Prior) -> list[str]:
        return [name for name in self.needs if getattr(prior, name, None) is None]

    def require(self, prior: Prior, is_blurred: bool = False) -> None:
        """Refuse a prior or a blur that this solver cannot serve, naming the solvers that can."""
        name, kind = type(self).__name__, type(prior).__name__
        able = (s for s in built_in() if s.serves(prior) and s.serves_blur >= is_blurred)
        if not self.serves(prior):
            lacking = ", ".join(self._lacking(prior))
            cause = f"The solver {name} cannot serve the prior {kind}, which has no {lacking}."
        elif is_blurred and not self.serves_blur:
            cause = f"The solver {name} cannot serve a psf, under the prior {kind}."
        else:
            return
        others = ", ".join(type(other).__name__ for other in able)
        advice = ", so leave the prior to the default" * (is_blurred and not others)
        raise ValueError(f"{cause} Solvers that can: {others or 'none'}{advice}.")


def built_in() -> list[Solver]:
    """Make one of each of mrfkit's own solvers."""
    package = sys.modules["mrfkit.solvers"]
    kinds = (getattr(package, name) for name in sorted(package.__all__))
    return [kind() for kind in kinds if Solver in getattr(kind, "__bases__", ())]
