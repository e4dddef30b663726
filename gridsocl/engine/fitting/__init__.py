"""Fitting one learner: points and branches are added until the error is within the tolerance."""

from gridsocl.engine.fitting.influence import (
    influences,
    log_standard_normal,
    standardised,
    toward_tails,
)
from gridsocl.engine.fitting.likelihood import Likelihood
from gridsocl.engine.fitting.on_points import scattered
from gridsocl.engine.fitting.solution import Solution
from gridsocl.engine.fitting.solve import solve, solve_on_nodes

__all__ = [
    "Likelihood",
    "Solution",
    "influences",
    "log_standard_normal",
    "scattered",
    "solve",
    "solve_on_nodes",
    "standardised",
    "toward_tails",
]
