"""A quick look at a learner with no free parameter: one run of the filter, with no stated error."""

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.fitting import Likelihood
from gridsocl.engine.hidden import PathSampler
from gridsocl.engine.problem import Problem


def final_states(problem: Problem, particles: int) -> Array:
    """[state, arm]: posterior means at the end of the only block, which has hidden trials."""
    values = problem.model.with_constants(np.zeros((0, 1)))
    n_paths = np.array([particles / 2])  # the most that the sampler keeps of so many particles
    paths = PathSampler(Likelihood(problem).filter, 0, values, n_paths, seed=0).weighted(particles)
    means = np.average(paths.states, axis=1, weights=paths.weight).reshape(-1, problem.n_arms)
    return means + [[problem.model.origin_of(state)] for state in range(len(means))]
