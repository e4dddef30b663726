"""Answers about single trials: given all the data, given only the past, or simulated."""

from gridsocl.engine.queries.forward import Forward
from gridsocl.engine.queries.playing import play_design
from gridsocl.engine.queries.replay import tally_paths
from gridsocl.engine.queries.smoothing import Smoother, solution_of_draws

__all__ = [
    "Forward",
    "Smoother",
    "play_design",
    "solution_of_draws",
    "tally_paths",
]
