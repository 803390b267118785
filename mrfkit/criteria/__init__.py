"""Judging a result: measures, stopping rules, tuning methods and scorers."""

from mrfkit.criteria.base import Criterion, StoppingRule, Tuning
from mrfkit.criteria.ladder import BetaLadder
from mrfkit.criteria.measures import (
    boundary_ratio,
    d_bw,
    misclassification_rate,
    psnr,
    q,
    snr_improvement,
)
from mrfkit.criteria.recorded import BoundaryRatio, LevelError, Misclassification, Quality
from mrfkit.criteria.search import LeastRisk
from mrfkit.criteria.selection import SameImage, accuracy_scorer, psnr_scorer
from mrfkit.criteria.stopping import Convergence, FixedIterations, Slowdown
from mrfkit.solvers.loop import Exhausted, Plan, Record, Stage, run

__all__ = [
    "BetaLadder",
    "BoundaryRatio",
    "Convergence",
    "Criterion",
    "Exhausted",
    "FixedIterations",
    "LeastRisk",
    "LevelError",
    "Misclassification",
    "Plan",
    "Quality",
    "Record",
    "SameImage",
    "Slowdown",
    "Stage",
    "StoppingRule",
    "Tuning",
    "accuracy_scorer",
    "boundary_ratio",
    "d_bw",
    "misclassification_rate",
    "psnr",
    "psnr_scorer",
    "q",
    "run",
    "snr_improvement",
]
