"""Chooses how to fit one learner: on a grid where that is faster, and by the sampler otherwise.

Two questions decide it. Are the hidden trials' branches listed, or sampled (`_lists_branches`)? And
does the problem have more parameters than a grid can then hold (`_most_on_a_grid`)? A grid that
grows too large also gives way to the sampler.

A *branch* is one way to fill in a block's hidden trials. A fit is *exact* if it lists them all.
Otherwise a *run* of a particle filter samples them at each point. The *sampler* is adaptive
importance sampling (`on_points`). A parameter has *jumps* if the likelihood may be discontinuous in
it, and a *kink* if what the learner computes may have a corner (`jumps`). Both need closer nodes.

`budget.tolerance` is the one that the user `asked` for, or else `budget.aim`, which starts at
`SAMPLED_TOLERANCE`. If that aim would take too long, a fit that samples *settles* for the looser
`SETTLED_TOLERANCE`. A tolerance that was asked for is never loosened.

A fit's error includes `likelihood.seen.error`, which comes from summing out the arms' means given
the seen rewards. No choice of method lowers it.
"""

from collections.abc import Sequence

from gridsocl.engine.base import tuning
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.prior import Prior
from gridsocl.engine.fitting.jumps import jumping_parameters, kinked_parameters
from gridsocl.engine.fitting.likelihood import Likelihood
from gridsocl.engine.fitting.on_grid import solve_on_grid
from gridsocl.engine.fitting.on_nodes import solve_on_cells
from gridsocl.engine.fitting.on_points import solve_on_points
from gridsocl.engine.fitting.on_sampled_grid import solve_on_sampled_grid
from gridsocl.engine.fitting.solution import Solution
from gridsocl.engine.hidden import exceeded_reach
from gridsocl.engine.placing import Dimension, finite_moments
from gridsocl.engine.problem import Problem
from gridsocl.errors import LimitError

# The most parameters on a grid. Beyond each, the sampler is faster.
_MOST_ON_A_GRID = 4
_MOST_WITH_LOOSE_TOLERANCE = 3
_MOST_WITH_JUMPS = 2
_MOST_WITH_SAMPLED_BRANCHES = 2
_NO_GRID = -1  # not even with no free parameter
_NEVER_GIVEN_UP = 2  # a smooth grid of this many is faster at any size

# The points that a fit usually takes, to forecast what listing the branches would cost.
_USUAL_CELLS = 1, 60, 1500, 30_000  # by the number of parameters
_USUAL_POINTS = 50_000  # of the sampler, or of a grid with jumps
_SECONDS_OF_SAMPLING = 0.05  # about what a loose fit takes if its branches are sampled

# Which moments exist depends on how far the posterior falls between two points in its tail. That is
# many nats, so a rough likelihood will do.
_PARTICLES_FOR_TAILS = 64
# With more trials, a kink in the learner's rule shows in the likelihood, whose error is measured.
_MOST_TRIALS_WITH_UNFELT_KINKS = 25


def solve(
    likelihood: Likelihood,
    tolerance: float | None = None,
    time_limit: float = tuning.TIME_LIMIT,
    with_moments: bool = True,
    fewest_cells: int = 0,
) -> Solution:
    """Fit one learner.

    Parameters
    ----------
    likelihood
        What to fit.
    tolerance
        A bound on the error, which is met or refused. Without it the aim depends on the method.
    time_limit
        In seconds of the cost model.
    with_moments
        If False, only the evidence and the bulk of the posterior must be right, which is quicker.
    fewest_cells
        A power of two, for a caller who will weigh the fit by more trials. An exact grid with fewer
        is made finer, and the sampler draws at least as many points.

    Returns
    -------
    Solution
    """
    problem = likelihood.problem
    budget = Budget(tolerance, time_limit, problem.describe())
    dimensions = _dimensions(likelihood, budget, with_moments)
    solution = _fit(likelihood, dimensions, budget, with_moments, fewest_cells)
    if problem.hidden_blocks and likelihood.filter.task.is_widened:
        _check_reach(likelihood, solution)
    # An exact grid keeps part of the tolerance however large `seen.error` is, so the sum may miss.
    if tolerance and solution.error > tolerance:
        budget.refuse(f"the changing payoffs are summed only to {solution.error:.2g}.")
    # A fit that settled may have met its aim all the same.
    solution.has_settled = budget.has_settled and solution.error > budget.aim
    if with_moments:
        _mark_missing_moments(problem, solution, dimensions)
    return solution


def _fit(
    likelihood: Likelihood,
    dimensions: Sequence[Dimension],
    budget: Budget,
    with_moments: bool,
    fewest_cells: int,
) -> Solution:
    """Choose the method, and set the `budget`'s aim to suit it."""
    size = len(dimensions)
    has_jumps = any(each.has_jumps for each in dimensions)
    is_loose = budget.tolerance >= tuning.SAMPLED_TOLERANCE  # so the sampler could reach it
    is_exact = _lists_branches(likelihood, dimensions, budget, with_moments)

    if size <= _most_on_a_grid(likelihood, is_exact, has_jumps, is_loose):
        if not size:
            return solve_on_cells(likelihood, [], budget, is_exact)
        if not is_exact:
            return solve_on_sampled_grid(likelihood, dimensions, budget, with_moments)
        usual = tuning.EXACT_TOLERANCE if with_moments else tuning.SAMPLED_TOLERANCE
        budget.aim = max(usual, 2 * likelihood.seen.error)  # The grid gets at least half.
        if has_jumps:
            # The grid converges no faster than the sampler does. It is kept for a tight tolerance,
            # since the sampler's error has a least value that no number of points lowers.
            may_give_up = budget.tolerance >= tuning.EXACT_TOLERANCE
        else:
            may_give_up = is_loose and size > _NEVER_GIVEN_UP
        if solution := solve_on_grid(likelihood, dimensions, budget, may_give_up, fewest_cells):
            return solution
    elif size > _MOST_ON_A_GRID:  # With so many parameters, the aim is loose from the start.
        budget.aim = tuning.SETTLED_TOLERANCE
    return solve_on_points(likelihood, dimensions, budget, is_exact, with_moments, fewest_cells)


def _check_reach(likelihood: Likelihood, solution: Solution) -> None:
    """Refuse a fit whose heaviest point needs a hidden reward beyond any that the filter draws."""
    heaviest = solution.values[:, [solution.mass.argmax()]]
    if reach := exceeded_reach(likelihood.filter, likelihood.model.with_constants(heaviest)):
        raise LimitError(
            f"Only a hidden reward over {reach:.0f} sds from its arm's expected reward would "
            "explain the choices. Allow a lower beta or lapses, or raise sigma."
        )


def _most_on_a_grid(likelihood: Likelihood, is_exact: bool, has_jumps: bool, is_loose: bool) -> int:
    """The most free parameters for a grid. `is_loose` is whether the sampler would do."""
    if is_exact and has_jumps:
        return _MOST_WITH_JUMPS
    if is_exact:
        return _MOST_WITH_LOOSE_TOLERANCE if is_loose else _MOST_ON_A_GRID
    # If the arms' means change at random, all runs share drawn paths of them. Only the sampler
    # measures that error, by redrawing them for each replicate. And the runs' noise hides jumps.
    if likelihood.follows_random_means or has_jumps:
        return _NO_GRID
    return _MOST_WITH_SAMPLED_BRANCHES


def _lists_branches(
    likelihood: Likelihood, dimensions: Sequence[Dimension], budget: Budget, with_moments: bool
) -> bool:
    """Whether to visit every branch: if that can be done, and sampling would not be quicker."""
    if not likelihood.problem.hidden_blocks or not likelihood.is_listed:
        return likelihood.is_listed
    is_tight = budget.tolerance < tuning.SAMPLED_TOLERANCE
    # If no block has more branches than a first run has particles, sampling saves nothing.
    if is_tight or max(likelihood.filter.counts) <= tuning.FIRST_PARTICLES:
        return True
    is_usual = len(dimensions) < len(_USUAL_CELLS) and not any(d.has_jumps for d in dimensions)
    points = _USUAL_CELLS[len(dimensions)] if is_usual else _USUAL_POINTS
    # A default fit is more accurate if it is exact, which is worth a wait.
    is_default = with_moments and not budget.asked
    allowed = budget.seconds_before_settling if is_default else _SECONDS_OF_SAMPLING
    return points * likelihood.filter.exact_seconds < allowed


def _dimensions(likelihood: Likelihood, budget: Budget, with_moments: bool) -> list[Dimension]:
    """For each free parameter: its prior, the moments that must converge, its jumps and kinks."""
    model = likelihood.model

    def log_likelihood(values: Array) -> Array:
        budget.spend(values.shape[1] * likelihood.seconds(_PARTICLES_FOR_TAILS))
        return likelihood.estimate(values, _PARTICLES_FOR_TAILS, 0)[0]

    priors = model.free_priors
    moments = finite_moments(priors, log_likelihood) if with_moments else [0] * len(priors)
    jumping = jumping_parameters(model.graph, tuple(model.free))
    kinked = _with_unfelt_kinks(likelihood.problem) - jumping if with_moments else frozenset()
    return [
        Dimension(prior, count, index in jumping, index in kinked)
        for index, prior, count in zip(model.free, priors, moments, strict=True)
    ]


def _with_unfelt_kinks(problem: Problem) -> frozenset[int]:
    """The free parameters that may have a kink which the likelihood does not show.

    The graph lists the learner's operations: first its *rule*, which decides the choices, and then
    its *regressors*, which are only reported. The rule's kinks count only if the trials are few.
    """
    graph = problem.model.graph
    is_short = len(problem.is_hidden) <= _MOST_TRIALS_WITH_UNFELT_KINKS
    first_node = 0 if is_short else len(graph.rule_nodes)
    return kinked_parameters(graph, tuple(problem.model.free), first_node)


def _mark_missing_moments(
    problem: Problem, solution: Solution, dimensions: Sequence[Dimension]
) -> None:
    """Replace in `solution` the sums that stand for moments which do not exist."""
    solution.axes = [
        axis.with_moments(dimension.moments)
        for axis, dimension in zip(solution.axes, dimensions, strict=True)
    ]
    for arm, prior in enumerate(problem.bandit.priors):
        if isinstance(prior, Prior) and prior.shape.finite_moments < 2:
            # Only a reward that is known to be the arm's own cuts off a long tail. Even that fails
            # if the mean changes at random, since it may have moved into the tail again.
            seen = problem.observations
            # What the observations call a block is a situation: one context in one block. What
            # they call a trial is a trial within one situation (a *turn* in `situations`).
            cut_off = set(seen.block[seen.trial[seen.arm == arm]].tolist())
            for situation, means in enumerate(solution.means):
                if situation not in cut_off or problem.process.is_random:
                    means[arm] = means[arm].with_moments(prior.shape.finite_moments)
