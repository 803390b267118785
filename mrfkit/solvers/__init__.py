"""Inference: one algorithm a file."""

from mrfkit.core.problem import Evidence, Observation
from mrfkit.core.state import State
from mrfkit.solvers.annealing import Annealing
from mrfkit.solvers.base import Solver
from mrfkit.solvers.conditionals import mean_field
from mrfkit.solvers.damped import DampedICE
from mrfkit.solvers.gibbs import Gibbs
from mrfkit.solvers.graphcut import GraphCut
from mrfkit.solvers.halfquadratic import HalfQuadratic
from mrfkit.solvers.ice import ICE
from mrfkit.solvers.icm import ICM
from mrfkit.solvers.multiscale import CoarseToFine
from mrfkit.solvers.overlap import OverlappingWindows
from mrfkit.solvers.recursive import RecursiveFilter
from mrfkit.solvers.reweighted import Reweighted

__all__ = [
    "ICE",
    "ICM",
    "Annealing",
    "CoarseToFine",
    "DampedICE",
    "Evidence",
    "Gibbs",
    "GraphCut",
    "HalfQuadratic",
    "Observation",
    "OverlappingWindows",
    "RecursiveFilter",
    "Reweighted",
    "Solver",
    "State",
    "mean_field",
]
