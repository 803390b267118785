"""Inference: one algorithm a file."""

from mrfkit.solvers.base import Solver
from mrfkit.solvers.ice import ICE
from mrfkit.solvers.icm import ICM
from mrfkit.solvers.recursive import RecursiveFilter

__all__ = ["ICE", "ICM", "RecursiveFilter", "Solver"]
