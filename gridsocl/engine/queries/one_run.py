"""A quick look at a learner with no free parameter: one run of the filter, with no stated error."""

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.fitting import Likelihood
from gridsocl.engine.hidden import PathSampler
from gridsocl.engine.problem import Problem
from gridsocl.engine.queries.replay import tally_paths


def final_states(problem: Problem, particles: int) -> Array:
    """[state, arm]: the posterior means at the end of the problem's only block."""
    values = problem.model.with_constants(np.zeros((0, 1)))
    if problem.hidden_blocks:
        n_paths = np.array([particles / 2])  # the most that a sampler keeps of so many particles
        sampler = PathSampler(Likelihood(problem).filter, 0, values, n_paths, seed=0)
        paths = sampler.weighted(particles)
        means = np.average(paths.states, axis=1, weights=paths.weight)
    else:
        no_fillings = np.zeros((2, 0, 1))  # [(choice, reward), hidden row, path], for one path
        tally = tally_paths(problem.step, problem.rows, values, no_fillings, np.ones(1))
        means = tally.states[-1, :, 0]  # after the last row, and the first moment
    by_state = means.reshape(-1, problem.n_arms)
    # The engine holds each state less an origin, which keeps more digits, so that is added back.
    return by_state + [[problem.model.origin_of(state)] for state in range(len(by_state))]
