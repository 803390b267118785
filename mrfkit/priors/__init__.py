"""Which images are plausible."""

from mrfkit.priors.base import Prior
from mrfkit.priors.flexible import FlexibleIsing
from mrfkit.priors.nshp import NSHP
from mrfkit.priors.potts import Ising, Potts

__all__ = ["NSHP", "FlexibleIsing", "Ising", "Potts", "Prior"]
