"""Equally likely draws from a fit's posterior, and the posterior that such draws stand for."""

from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import sequences
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.fitting import Likelihood, Solution, scattered
from gridsocl.engine.problem import Problem
from gridsocl.engine.queries.smoothing import Smoother, draws_of_means
from gridsocl.engine.rewards import noise_at, rewards_from

_DRAWS_BY_TRIAL = 1 << 14  # which give a mean to 0.01 sds, and an interval's ends to 0.02
_FEWEST_DRAWS_BY_TRIAL = 1 << 11
_MOST_NUMBERS = 1 << 24  # trials times arms times draws
_ROUNDING = 0.02  # in sds of a mean


class BlockDraws(NamedTuple):
    fillings: Array  # [(choice, reward), hidden trial, draw]
    means: Array  # [trial, arm, draw]; steady ones have one row
    earlier: Array  # [draw]: how many trials the learner played before the block


def draw_posterior(
    smoother: Smoother, size: int, rng: np.random.Generator
) -> tuple[Array, list[BlockDraws]]:
    """Joint draws of the free parameters, as [parameter, draw], and of each block."""
    solution = smoother.solution
    points = rng.permutation(drawn(solution.mass, size, rng.random()))
    blocks = []
    for block in range(smoother.problem.n_blocks):
        paths = smoother.paths_at(block, points, rng)
        fillings = paths.fillings[:, smoother.problem.n_earlier :]
        means = smoother.means_on(block, paths, None, rng)
        blocks.append(BlockDraws(fillings, means, paths.earlier))
    return smoother.between_nodes(points, rng.random((len(solution.axes), size))), blocks


def draw_by_trial(smoother: Smoother, block: int) -> tuple[Array, Array]:
    """Draws of each arm's mean, and of a reward from it, as [trial, arm, draw].

    They are right for one arm and trial at a time. Steady means have one row.
    """
    problem = smoother.problem
    family = problem.bandit.family
    rng = np.random.default_rng(0)
    size = _FEWEST_DRAWS_BY_TRIAL
    n_rows = 1 if problem.process.is_steady else len(problem.block_rows(block))
    most = draws_of_means(problem) if problem.process.is_random else _DRAWS_BY_TRIAL
    while size < most and 2 * size * n_rows * problem.n_arms <= _MOST_NUMBERS:
        size *= 2
    paths = smoother.paths(block)
    paths = paths.take(drawn(paths.weight, size))
    of_mean, of_reward = sequences.sobol_levels(2, size)
    noise = noise_at(family, of_reward)
    if problem.process.is_steady:
        marginals = smoother.solution.means[block]
        means = np.array([[marginal.curve.quantile(of_mean) for marginal in marginals]])
    else:
        means = smoother.means_on(block, paths, None, rng)
    if problem.bandit.sigma is None:
        return means, rewards_from(family, noise, family.in_units(means), 1.0)

    seen = smoother.seen_means(block)
    carried = paths.carried
    if block not in problem.hidden_blocks:
        carried = seen.carried(size, rng)
    paying_means = means
    if problem.process.is_steady:  # a mean is less sure where sigma is larger, so draw them jointly
        levels = np.tile(of_mean, (problem.n_arms, 1))
        paying_means = seen.given(carried, _ROUNDING).draw(np.arange(size), levels)[None]
    return means, rewards_from(family, noise, family.in_units(paying_means), carried.precisions)


def draw_means(problem: Problem, rng: np.random.Generator) -> Array:
    """One draw of the means given the seen rewards, as [trial, arm]."""
    seen = problem.seen_means()
    units = np.empty((len(problem.row_of), problem.n_arms))
    for block in np.unique(problem.trials.block).tolist():
        path = seen.block(block).paths(1, int(rng.integers(1 << 20)))
        first = 0 if problem.process.is_steady else problem.n_earlier
        units[problem.trials_of(block)] = path[first:, :, 0]
    return problem.bandit.family.from_units(units)


def draw_precisions(problem: Problem, size: int, rng: np.random.Generator) -> Array:
    """Draws of τ given the seen rewards, as [draw, trial, arm]."""
    seen = problem.seen_means()
    by_block = np.empty((size, problem.n_blocks, problem.n_arms))
    for block in range(problem.n_blocks):
        means = seen.block(block)
        for arm in range(problem.n_arms):
            by_block[:, block, arm] = means.precisions(arm).at_levels(rng.random(size))
    return by_block[:, problem.trials.block]


def solution_of_draws(problem: Problem, values: Array, branches: float) -> Solution:
    """The posterior that equally likely draws `values[parameter, draw]` stand for."""
    priors = problem.model.free_priors
    likelihood = Likelihood(problem)
    latent = np.array([prior.latent(row) for prior, row in zip(priors, values, strict=True)])
    points = scattered(priors, latent, values, np.full(values.shape[1], 1 / values.shape[1]))
    methods = dict.fromkeys(problem.hidden_blocks, "sampled")
    means = list(likelihood.seen.marginals)
    solution = Solution(*points, means, 0.0, 0.0, methods, branches if methods else 0.0)
    smoother = Smoother(problem, solution, likelihood)
    for block in problem.hidden_blocks:
        paths = smoother.paths(block)
        given = smoother.means_of(block, paths)
        solution.means[block] = [given.marginal(arm, paths.weight) for arm in range(problem.n_arms)]
        if problem.n_earlier:
            solution.earlier.append(problem.model.earlier.marginal(paths.earlier, paths.weight))
    return solution
