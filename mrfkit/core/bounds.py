"""The interval that a parameter lies in, and a way to search it without leaving it."""

import math
from dataclasses import dataclass
from numbers import Real

from scipy import special


@dataclass(frozen=True)
class Bounds:
    """An open interval. Either end may be infinite."""

    low: float = 0.0
    high: float = math.inf

    @property
    def has_both_signs(self) -> bool:
        return self.low < 0 < self.high

    def check(self, name: str, value: object) -> None:
        """Refuse anything but a number inside."""
        if not (isinstance(value, Real) and self.low < float(value) < self.high):
            wanted = f"a number between {self.low:g} and {self.high:g}"
            told = "a finite positive number" if self == Bounds() else wanted
            raise ValueError(f"{name} must be {told}, got {value!r}.")

    def usual(self, size: float) -> float:
        """Give the middle, or a point that is `size` from the one finite end."""
        if math.isfinite(self.low):
            return (self.low + self.high) / 2 if math.isfinite(self.high) else self.low + size
        return self.high - size if math.isfinite(self.high) else 0.0

    def moved(self, start: float, step: float, unit: float = 1.0) -> float:
        """Go up from a point inside by any real `step`, and stay inside.

        A step multiplies the distance from a finite end. With no such end it is in `unit`s near
        the start, and grows as fast further out.
        """
        below, above = start - self.low, self.high - start
        if math.isfinite(below) and math.isfinite(above):
            return self.low + (below + above) * float(special.expit(math.log(below / above) + step))
        if math.isfinite(below):
            return self.low + below * math.exp(step)
        if math.isfinite(above):
            return self.high - above * math.exp(-step)
        return start + unit * math.sinh(step)
