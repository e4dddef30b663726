"""Answers about single trials: given all the data, given only the past, or simulated."""

from gridsocl.engine.queries.draws import (
    draw_by_turn,
    draw_means,
    draw_posterior,
    draw_precisions,
    draw_transitions,
    draw_truths,
    solution_of_draws,
)
from gridsocl.engine.queries.forward import MOST_SCORE_VARIANCE, Forward
from gridsocl.engine.queries.joint import mass_on_nodes, means_by_group
from gridsocl.engine.queries.one_run import final_states
from gridsocl.engine.queries.playing import Luck, earlier_means, play_design
from gridsocl.engine.queries.replay import tally_paths
from gridsocl.engine.queries.smoothing import Smoother
from gridsocl.engine.queries.weighted_paths import Prediction, WeightedPaths
