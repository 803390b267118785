"""Each pixel's probabilities given its neighbours, for solvers to build on."""

from mrfkit.core.component import Array
from mrfkit.core.lattice import Couplings
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.solvers.kernels.sweep import Field
from mrfkit.solvers.kernels.synchronous import sweeps


def mean_field(evidence: Evidence, couplings: Couplings, state: State) -> Array:
    """Give each pixel's probabilities, a plane a class, given its neighbours' in `state`.

    This is one synchronous sweep of `ICE`, for other solvers to build on.

    Examples
    --------
    >>> import numpy as np
    >>> evidence = Evidence(np.zeros((1, 1, 2), np.float32), np.ones((1, 2), bool), (1, 1))
    >>> couplings, state = Couplings.of({(0, 1): np.log(3)}), State(np.array([[1, 0]]))
    >>> mean_field(evidence, couplings, state)[1].round(3).tolist()
    [[0.25, 0.75]]
    """
    return _swept(evidence, couplings, state).probabilities(evidence.n_classes)


def conditional(evidence: Evidence, couplings: Couplings, state: State) -> State:
    """Give labels the probabilities that each pixel has, given its neighbours' labels."""

    def belief() -> Array:
        return _swept(evidence, couplings, State(state.estimate)).beliefs(evidence.n_classes)

    return State(state.estimate, state.change, belief)


def _swept(evidence: Evidence, couplings: Couplings, state: State) -> State:
    return next(sweeps(Field(evidence, couplings, state, hard=False), couplings, 1))
