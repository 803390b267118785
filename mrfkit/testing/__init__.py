"""The invariants that the built-in components keep, to try on your own.

Each check takes an instance, and raises an AssertionError that says what is wrong. They need no
test framework, draw only seeded numbers, and take about a second.
"""

from mrfkit.testing.criteria import check_criterion, check_stopping_rule
from mrfkit.testing.likelihoods import check_likelihood
from mrfkit.testing.models import check_prior, check_solver

__all__ = [
    "check_criterion",
    "check_likelihood",
    "check_prior",
    "check_solver",
    "check_stopping_rule",
]
