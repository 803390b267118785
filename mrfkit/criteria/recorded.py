"""The criteria that fill `history_`."""

from mrfkit.core.component import Array
from mrfkit.criteria.base import Criterion
from mrfkit.criteria.measures import boundary_share, combined, level_error, misclassification_rate
from mrfkit.solvers.loop import Record


class BoundaryRatio(Criterion):
    """BR, as `boundary_ratio` computes it.

    Examples
    --------
    >>> BoundaryRatio().name
    'boundary_ratio'
    """

    name = "boundary_ratio"

    def measure(self, record: Record) -> float:
        return boundary_share(record.state.estimate, record.problem.n_active)


class LevelError(Criterion):
    """The error in the mean level, as `d_bw` computes it.

    Examples
    --------
    >>> LevelError().name
    'd_bw'
    """

    name = "d_bw"

    def measure(self, record: Record) -> float:
        return level_error(
            record.state.estimate, record.problem.n_active, record.problem.intensities
        )


class Quality(Criterion):
    """Zhang's combination of BR and d_bw, as `q` computes it.

    Examples
    --------
    >>> Quality().name
    'q'
    """

    name = "q"

    def measure(self, record: Record) -> float:
        return combined(record[BoundaryRatio()], record[LevelError()], record.problem.intensities)


class Misclassification(Criterion):
    """The share of labels that differ from the truth.

    Parameters
    ----------
    truth : ndarray of int

    Examples
    --------
    >>> import numpy as np
    >>> from mrfkit.solvers import State
    >>> Record(State(np.array([1, 1])), None)[Misclassification(np.array([0, 1]))]
    0.5
    """

    name = "misclassification_rate"

    def __init__(self, truth: Array) -> None:
        self.truth = truth

    def measure(self, record: Record) -> float:
        return misclassification_rate(self.truth, record.state.estimate)
