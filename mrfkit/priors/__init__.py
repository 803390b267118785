"""Which images are plausible."""

from mrfkit.core.lattice import Couplings
from mrfkit.priors.base import Prior
from mrfkit.priors.experts.prior import Experts
from mrfkit.priors.flexible import FlexibleIsing
from mrfkit.priors.nshp import NSHP
from mrfkit.priors.outlines import Outlines
from mrfkit.priors.pairwise import Pairwise
from mrfkit.priors.potts import Ising, Potts
from mrfkit.priors.shapes.prior import Shapes

__all__ = [
    "NSHP",
    "Couplings",
    "Experts",
    "FlexibleIsing",
    "Ising",
    "Outlines",
    "Pairwise",
    "Potts",
    "Prior",
    "Shapes",
]
