"""Placing parameter points: a grid for a few parameters, and adapted points for more."""

from gridsocl.engine.placing.grid import Grid
from gridsocl.engine.placing.mixture import Mixture, effective_size, tempered
from gridsocl.engine.placing.refining import GridTooLargeError, integrate_on_grid, refinements
from gridsocl.engine.placing.tails import finite_moments

__all__ = [
    "Grid",
    "GridTooLargeError",
    "Mixture",
    "effective_size",
    "finite_moments",
    "integrate_on_grid",
    "refinements",
    "tempered",
]
