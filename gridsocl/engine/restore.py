"""Rebuilds a fit's hidden sums from what a file stores."""

import numpy as np

from gridsocl.engine.arm_means import BlockMeans, SeenMeans
from gridsocl.engine.filtered import LADDER, Filtered
from gridsocl.engine.grid import Grid
from gridsocl.engine.jit import Array
from gridsocl.engine.likelihood import log_likelihood
from gridsocl.engine.methods import MAX_ARRAY, Enumerated, HiddenBlock, OverPaths
from gridsocl.engine.problem import NOTHING_HIDDEN, Problem
from gridsocl.engine.sampled import Sampled
from gridsocl.engine.sampling import Pilot
from gridsocl.engine.solve import EXACT_TOLERANCE, Solution

_LEAST_PATHS = 8192


def restore(
    problem: Problem, solution: Solution, seen: SeenMeans, index: int, finer: bool
) -> OverPaths | Filtered:
    """A hidden block's method. A single trial needs a `finer` one than the parameters do."""
    name, size, mean_nodes = solution.methods[index]
    run, axes = problem.run(problem.rows(index)), [mean.axis for mean in solution.means[index]]
    means = BlockMeans.on(axes, problem.payoff, run, seen.fits[index])
    block = HiddenBlock(index, run, problem.payoff, means, memory=0)
    if name == Filtered.name and finer:
        return Filtered(
            block, LADDER[LADDER.index(size) + (2 if size < 4 else 1)], max(mean_nodes, 3)
        )
    if name == Filtered.name:
        return Filtered(block, size, mean_nodes)
    if name == Enumerated.name and (listed := Enumerated.within(block, size, MAX_ARRAY)):
        return listed
    return Sampled(block, max(size, _LEAST_PATHS * finer), Pilot.of(solution.grid, solution.mass))


def log_likelihood_on(problem: Problem, solution: Solution, grid: Grid) -> Array:
    """log p(all that was seen | cell) on another grid, with the arm means integrated out."""
    seen = SeenMeans.of(problem, EXACT_TOLERANCE)
    total = log_likelihood(
        problem.complete_run(), NOTHING_HIDDEN, grid.learning, grid.policy
    ).ravel()
    for index in solution.methods:
        total += restore(problem, solution, seen, index, finer=False).log_likelihood(grid)
    return np.reshape(total + seen.log_evidence, grid.shape)
