"""Picks the way to fit a problem."""

import math
from collections.abc import Mapping

import numpy as np

from gridsocl.engine.base import tuning
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.base.prior import Prior
from gridsocl.engine.fitting.likelihood import Likelihood
from gridsocl.engine.fitting.on_grid import (
    GridTooLargeError,
    solve_exactly,
    solve_on_cells,
    solve_sampled,
)
from gridsocl.engine.fitting.on_points import solve_on_points
from gridsocl.engine.fitting.solution import Solution
from gridsocl.engine.placing import finite_moments
from gridsocl.engine.problem import Problem
from gridsocl.errors import InputError

_USUAL_CELLS = 1, 60, 1500, 30_000, 400_000  # by the number of free parameters


def solve(
    likelihood: Likelihood,
    tolerance: float | None = None,
    time_limit: float = tuning.TIME_LIMIT,
    with_moments: bool = True,
) -> Solution:
    """Without `with_moments` only the evidence and the bulk must be right, which is quicker."""
    problem = likelihood.problem
    budget, size = Budget(tolerance, time_limit, problem.describe()), len(problem.model.free)
    counts = [0] * size
    if with_moments:
        counts = finite_moments(
            problem.model.free_priors, lambda at: likelihood.estimate(at, 64, 0)[0]
        )
    is_exact = likelihood.is_listed
    is_loose = tolerance or not with_moments
    if is_exact and problem.hidden_blocks and (tolerance or 1) >= tuning.SAMPLED_TOLERANCE:
        cells = _USUAL_CELLS[size] if size <= tuning.MAX_FREE_ON_GRID else 50_000
        is_exact = cells * likelihood.filter.exact_seconds < (0.05 if is_loose else tuning.PATIENCE)
        is_exact |= max(likelihood.filter.counts) <= tuning.FEWEST_BRANCHES
    solution = None
    # For the evidence alone, points overtake the grid one parameter sooner.
    is_rough = not with_moments and (tolerance or 1) >= tuning.SAMPLED_TOLERANCE
    if is_exact and size <= tuning.MAX_FREE_ON_GRID - is_rough:
        usual = tuning.EXACT_TOLERANCE if with_moments else tuning.SAMPLED_TOLERANCE
        budget.aim = max(usual, 2 * likelihood.seen.error)
        try:
            may_give_up = size > 2 and (tolerance or 1) >= tuning.SAMPLED_TOLERANCE
            solution = (
                solve_exactly(likelihood, counts, budget, may_give_up)
                if size
                else solve_on_cells(likelihood, [], budget, is_exact)
            )
        except GridTooLargeError:
            budget.aim = tuning.SAMPLED_TOLERANCE
    elif size <= tuning.MAX_FREE_ON_SAMPLED_GRID and not likelihood.seen.changing:
        solution = (
            solve_sampled(likelihood, counts, budget, with_moments)
            if size
            else solve_on_cells(likelihood, [], budget, is_exact)
        )
    elif size > tuning.MAX_FREE_ON_GRID:
        budget.aim = tuning.SETTLED_TOLERANCE
    solution = solution or solve_on_points(likelihood, counts, budget, is_exact, with_moments)
    if tolerance and solution.error > tolerance:
        budget.refuse(f"the changing payoffs are summed only to {solution.error:.2g}.")
    solution.has_settled = budget.has_settled and solution.error > budget.aim
    if with_moments:
        _mark_missing_moments(problem, solution, counts)
    return solution


def _mark_missing_moments(problem: Problem, solution: Solution, counts: list[int]) -> None:
    solution.axes = [axis.with_moments(n) for axis, n in zip(solution.axes, counts, strict=True)]
    for arm, prior in enumerate(problem.mean_priors):
        if isinstance(prior, Prior) and prior.shape.finite_moments < 2:
            # Only a reward that is known to be the arm's own cuts off a long tail.
            trial, paid_by, _ = problem.observations
            is_cut = set(problem.trials.block[trial[paid_by == arm]].tolist())
            for block, means in enumerate(solution.means):
                if block not in is_cut or problem.model.change:
                    means[arm] = means[arm].with_moments(prior.shape.finite_moments)


def solve_on_nodes(
    problem: Problem,
    own: Mapping[int, tuple[Array, Array]],
    best: Solution,
    tolerance: float | None,
    time_limit: float,
) -> Solution:
    """The trapezoid rule on a user's nodes and prior densities. Its error is its gap to `best`."""
    axes = list(best.axes)
    for index, (values, density) in own.items():
        step = np.gradient(values)
        step[[0, -1]] /= 2
        axes[index] = axes[index]._replace(values=values, prior_mass=density * step)
    if (size := math.prod(len(axis.values) for axis in axes)) > 4 * tuning.MAX_CELLS:
        raise InputError(f"The grid has {size:,} cells, and the limit is {4 * tuning.MAX_CELLS:,}.")
    budget = Budget(tolerance, time_limit, problem.describe())
    found = solve_on_cells(Likelihood(problem), axes, budget, not best.branches)
    gaps = [abs(found.log_evidence - best.log_evidence)]

    def compared(ours: Marginal, theirs: Marginal) -> Marginal:
        if 0 < theirs.sd < math.inf:
            gaps.extend(
                abs(gap) / theirs.sd for gap in (ours.mean - theirs.mean, ours.sd - theirs.sd)
            )
        return ours.with_moments(math.isfinite(theirs.mean) + math.isfinite(theirs.sd))

    found.axes = list(map(compared, found.axes, best.axes))
    found.means = [list(map(compared, *pair)) for pair in zip(found.means, best.means, strict=True)]
    found.error = best.error + max(gaps)
    return found
