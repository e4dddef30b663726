"""Fitting one learner: points and branches are added until the error is within the tolerance."""

from gridsocl.engine.fitting.likelihood import Likelihood
from gridsocl.engine.fitting.on_nodes import solve_on_nodes
from gridsocl.engine.fitting.scattering import scattered
from gridsocl.engine.fitting.solution import Solution
from gridsocl.engine.fitting.solve import solve

__all__ = [
    "Likelihood",
    "Solution",
    "scattered",
    "solve",
    "solve_on_nodes",
]
