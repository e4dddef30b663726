"""The particle filter's use of its random numbers."""

import numpy as np

import gridsocl as gs
from gridsocl import engine
from gridsocl.engine.hidden import DIMENSIONS_USED


def test_each_resampling_has_an_offset_of_its_own():
    """The row after a hidden first choice draws nothing, but its particles may be resampled."""
    n_trials = 5
    trials = gs.Trials(
        [None, 0] * n_trials,
        [None, 1] * n_trials,
        [0, 1],
        blank="unseen",
        context=["start", "x"] * n_trials,
        contexts=[["start"], ["x", "y"]],
        feedback=[False, True] * n_trials,
    )
    problem = gs.Model(reward_values=(0, 1), alpha=0.5, beta=2).problem(trials)
    particle_filter = engine.Likelihood(problem).filter
    runs = particle_filter.new_runs(np.zeros(1, np.int64), 1)
    particle_filter.run(0, problem.model.with_constants(np.zeros((0, 1))), runs)
    assert runs.progress[DIMENSIONS_USED] == 2 * n_trials  # A resampling's offset comes from it.
