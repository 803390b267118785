"""A function of one value, tabulated, so that any likelihood costs the same on a large image."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.kernels import index, kernel

_KNOTS, _TOLERANCE = 4096, 2e-4


@dataclass(frozen=True)
class Table:
    """The values (planes, knots) of a function at `low` + `step` × 0, 1, 2 and so on."""

    function: Callable[[Array], Array]
    low: float
    step: float
    values: Array
    #: For each interval, whether a line between its ends is close enough.
    is_smooth: Array

    @classmethod
    def of(cls, function: Callable[[Array], Array], some: Array) -> Table:
        """Tabulate a function from pixels (n, 1) to (planes, n), over the range of `some`."""
        low, high = np.quantile(some, [0.001, 0.999], method="nearest").astype(float)
        is_counts = high - low < _KNOTS and (some == np.rint(some)).all()
        step = 1.0 if is_counts or high == low else (high - low) / _KNOTS
        knots = low + step * np.arange(max(round((high - low) / step), 1) + 1)[:, None]
        values = function(knots)
        if is_counts:
            return cls(function, low, step, values.astype(np.float32), np.zeros(len(knots), bool))
        error = np.abs(function(knots[1:] - step / 2) - (values[:, 1:] + values[:, :-1]) / 2)
        is_smooth = np.r_[error.max(axis=0) < _TOLERANCE, False]
        return cls(function, low, step, values.astype(np.float32), is_smooth)

    def fill(self, out: Array, y: Array) -> None:
        """Evaluate at pixels (n, 1). Those that it does not serve get the function itself."""
        others = _look_up(out, y[:, 0], self.low, 1 / self.step, self.values, self.is_smooth)
        if len(others):
            out[:, others] = self.function(y[others])


@kernel
def _look_up(
    out: Array, y: Array, low: float, rate: float, values: Array, is_smooth: Array
) -> Array:
    others, count, last = np.empty(len(y), np.int64), 0, len(is_smooth) - 1
    for i in range(len(y)):
        place = (y[i] - low) * rate
        knot = index(min(max(place, 0.0), last))
        share = np.float32(place - knot)
        if share == 0 or (is_smooth[knot] and share > 0):
            following = index(min(knot + index(1), index(last)))
            for k in range(len(values)):
                out[k, i] = values[k, knot] + share * (values[k, following] - values[k, knot])
        else:
            others[count], count = i, count + 1
    return others[:count]
