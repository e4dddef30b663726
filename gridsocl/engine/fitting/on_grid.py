"""Fits one learner on a grid, where the likelihood is exact and the only error is the grid's.

Any hidden trials are summed over all their *branches*, or ways to fill them in. The evidence is the
trapezoid rule's sum of prior mass times likelihood, over the cells that matter. To *flood* a grid
is to find those: cells are scored, and the neighbours of the heavy ones are added, in *waves*.

`placing.refinements` makes ever finer grids. This file floods them with the learner's likelihood,
charges their work to the budget, and decides when to stop. A grid is *placed* once its spacing is
the one that the posterior asks for. Its *gap* is the change when every other node is dropped, and
`gap_share` of that counts as error. A *zoom* is how many times closer an axis' nodes become.

A *query* is a later question about the learner's states or regressors, summed on the same cells. It
may have a *kink*, or corner, that the likelihood does not show, and then needs closer nodes.

`budget.tolerance` is the one that the user `asked` for, or else `budget.aim`. A fit here never
settles for the budget's fallback, but it raises that aim if its grid grows too large.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

from gridsocl.engine.base import tuning
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.fitting.assembly import assemble
from gridsocl.engine.fitting.likelihood import Likelihood, check_possible
from gridsocl.engine.fitting.seen_flood import SeenScorer
from gridsocl.engine.fitting.solution import Points, Solution
from gridsocl.engine.placing import (
    Dimension,
    Grid,
    GridTooLargeError,
    affordable_cells,
    aims_for,
    gap_share_for,
    next_grid,
    refinements,
    zooms_for_kinks,
)

_LEAST_SHARE = 0.25  # of the tolerance is the grid's, however much the arms' means take
_CELLS_LIKE_POINTS = 1500  # a grid of more than this / tolerance is slower than the sampler
_SECONDS_IN_ONE_CALL = tuning.SECONDS_PER_CALL / 4  # a longer flood is worth spreading over threads
_SECONDS_OF_A_DEAR_CELL = 6e-7  # about 850 trials of the delta rule on two arms
_SURE_SHARE = 0.5  # of a grid's expected cells, which it will have at the least
_MOST_AT_ENDS = 1 / 2  # of the grid's share of the tolerance; see `check_ends`
_NEAR_AN_END = 0.7  # of a prior's reach: cells that go further are taken to have met its end
# Single precision is checked on every wave, which only large waves of slow cells repay.
_FEWEST_AXES_TO_ROUND = 3
_LEAST_CELL_SECONDS_TO_ROUND = 2.5e-7


class _Flooder:
    """Floods grids with the exact likelihood, within a budget.

    Attributes
    ----------
    grid
        The one that is being flooded.
    scorer
        With nothing hidden and in double precision, it begins each flood in one kernel call, which
        saves the Python around each wave. `Grid.flood` finishes whatever it leaves.
    branch_masses
        The posterior mass of the hidden blocks' branches on the latest grid, in pieces.
    """

    def __init__(self, likelihood: Likelihood, budget: Budget, may_give_up: bool) -> None:
        self.likelihood = likelihood
        self.budget = budget
        self.may_give_up = may_give_up
        self.seconds_per_cell = likelihood.exact_seconds  # of its likelihood alone
        problem = likelihood.problem
        has_scorer = not (problem.hidden_blocks or likelihood.is_rounded)
        self.scorer = SeenScorer.of(problem) if has_scorer else None
        # If the learner is nearly greedy, each way to fill in the hidden trials has a cliff at
        # which it starts to fail. So steps are looked for in every fit with hidden trials.
        self.has_steps = bool(problem.hidden_blocks)
        self.branch_masses: list[tuple[float, Array]] = []

    def __call__(self, grid: Grid) -> None:
        self.grid = grid
        self.branch_masses = []
        self._charge(grid.seconds_to_place)
        expected = _SURE_SHARE * grid.expected_count
        if expected:
            self._check_size(expected, self._seconds_for(expected))
        if self.scorer:
            most = min(_SECONDS_IN_ONE_CALL, self.budget.left) / self.seconds_per_cell
            self.scorer.flood(grid, int(most))
            self._charge(self._seconds_for(grid.scored))
        grid.flood(self._log_mass, self.seconds_per_cell)

    def _seconds_for(self, cells: float) -> float:
        return self.seconds_per_cell * cells + self.grid.seconds_for_wave(cells)

    def _log_mass(self, values: Array, log_prior: Array) -> Array:
        self._charge(self._seconds_for(len(log_prior)))
        log_mass, branch_masses = self.likelihood.exact(values, log_prior)
        self.branch_masses += branch_masses
        return log_mass

    def _charge(self, seconds: float) -> None:
        self._check_size(self.grid.count, seconds)
        self.budget.spend(seconds)

    def _check_size(self, cells: float, seconds: float) -> None:
        """Stop at a grid of too many `cells`, or one that needs too many more `seconds`."""
        budget = self.budget
        if cells > tuning.MAX_CELLS:
            raise GridTooLargeError(f"the grid would pass {tuning.MAX_CELLS:,} cells.")
        if seconds > budget.left:
            raise GridTooLargeError(budget.too_long)
        if self.may_give_up:
            is_large = cells * budget.tolerance > _CELLS_LIKE_POINTS
            # This is as long as a fit would try for its aim, before taking a looser one.
            is_slow = budget.spent + seconds > budget.seconds_before_settling
            if is_large or is_slow:
                raise GridTooLargeError("the sampler would be faster.")


def solve_on_grid(
    likelihood: Likelihood,
    dimensions: Sequence[Dimension],
    budget: Budget,
    may_give_up: bool,
    fewest_cells: int,
) -> Solution | None:
    """Fit by the trapezoid rule.

    Parameters
    ----------
    likelihood, budget
        What to fit, and how well. If the grid stops short, the budget's `aim` is raised to the
        sampler's, and stays so for whatever the caller tries next.
    dimensions
        One for each free parameter.
    may_give_up
        Whether to stop at a grid that is slower than the sampler would be. A fit with no tolerance
        stops in any case at one that is past a limit. The last grid is then the answer, if it is as
        good as the sampler's would be.
    fewest_cells
        A grid that has fewer is made finer, as far as that is cheap.

    Returns
    -------
    Solution or None
        None if it gave up with no such answer.
    """
    is_loose = budget.tolerance >= tuning.SAMPLED_TOLERANCE
    is_long = likelihood.seen_seconds > _LEAST_CELL_SECONDS_TO_ROUND
    if is_loose and is_long and len(dimensions) >= _FEWEST_AXES_TO_ROUND:
        likelihood = likelihood.rounded()
    fixed_error = likelihood.seen.error + likelihood.rounding_error
    target = max(budget.tolerance - fixed_error, _LEAST_SHARE * budget.tolerance)
    flooder = _Flooder(likelihood, budget, may_give_up)
    gap_share = gap_share_for(dimensions, likelihood.model.graph.is_smooth)
    # Unless cells are dear, a grid is made finer than seems needed, which may save another grid.
    # With steps, those spare cells usually turn out to be needed.
    are_cells_dear = flooder.seconds_per_cell > _SECONDS_OF_A_DEAR_CELL and not flooder.has_steps
    scan = Grid.scan(dimensions)
    grids = refinements(scan, flooder, target, gap_share, flooder.has_steps, are_cells_dear)
    error = math.inf
    try:
        for grid, error in grids:
            branch_masses = flooder.branch_masses
            if not math.isfinite(grid.sums.log_total):
                likelihood.checked(grid.log_mass, grid.points()[0])
                check_possible(grid.sums.log_total)
            if error <= target:
                finer = _finer(grid, flooder, target, gap_share, fewest_cells)
                return finer or _solution(likelihood, grid, branch_masses, error)
            check_ends(grid, budget, _MOST_AT_ENDS * target)
    except GridTooLargeError as cause:
        if budget.asked and not may_give_up:
            # With jumps, each grid is a few times better than the last. Otherwise it is far better.
            is_near_best = math.isfinite(error) and grid.jumping_axes
            budget.refuse(str(cause), error if is_near_best else None)
        # Whatever answers now, this grid or the sampler, is held only to the sampler's aim. That
        # loosens `budget.tolerance`, unless one was asked for.
        budget.aim = max(budget.aim, tuning.SAMPLED_TOLERANCE)
        if error + fixed_error <= budget.tolerance:
            return _solution(likelihood, grid, branch_masses, error)
        return None
    budget.refuse("the grid does not converge.")


def _finer(
    grid: Grid, flooder: _Flooder, target: float, gap_share: float, fewest_cells: int
) -> Solution | None:
    """The fit on one more grid, if that meets the `target` as `grid` does.

    It is None unless the queries need closer nodes: at a kink, or to make up the `fewest_cells`.
    """
    seconds_per_cell = flooder.seconds_per_cell + grid.seconds_per_cell
    zooms = zooms_for_kinks(grid, target, seconds_per_cell)
    wanted_cells = min(fewest_cells, affordable_cells(seconds_per_cell))
    growth = wanted_cells / (grid.count * math.prod(zooms))  # beyond what the kinks' zooms give
    if growth > 1:
        n_axes = len(grid.dimensions)
        zooms = [zoom * growth ** (1 / n_axes) for zoom in zooms or [1.0] * n_axes]
    if not zooms:
        return None
    aims = aims_for(target, gap_share)
    # `outside` is the share of the mass that a flood may leave out. It must not rise again.
    aims = aims._replace(outside=min(aims.outside, grid.outside), least_zooms=zooms)
    with suppress(GridTooLargeError):
        grids = refinements(next_grid(grid, aims), flooder, target, gap_share, flooder.has_steps)
        finer, error = next(grids)
        if error <= target:
            return _solution(flooder.likelihood, finer, flooder.branch_masses, error)
    return None


def _solution(likelihood: Likelihood, grid: Grid, branch_masses: list, error: float) -> Solution:
    axes, nodes = grid.marginals()
    means = likelihood.filter.exact_marginals(branch_masses) if branch_masses else {}
    points = Points(axes, grid.sums.mass, nodes, None)
    with_rounding = error + likelihood.rounding_error
    return assemble(likelihood, points, means, grid.sums.log_total, with_rounding)


def check_ends(grid: Grid, budget: Budget, allowed: float) -> None:
    """Refuse a posterior of which more than `allowed` lies where a prior cannot be computed.

    `at_ends` is the share of the mass, or of a variance, that may lie past the axes' last nodes.
    Only a grid that is placed, and whose *unresolved* error from sharp bends or jumps is less than
    `allowed`, is trusted to tell.

    An axis may end at its prior's *reach*, which is the range on the latent scale where the prior
    can be computed. Or it may end sooner, at a window around the last grid's cells. That is no
    reason to refuse, as the next grid's window will be wider.
    """
    if not (grid.is_placed and grid.sums.at_ends > allowed > grid.unresolved):
        return
    for axis, dimension in enumerate(grid.dimensions):
        for reached, end in zip(grid.span(axis), dimension.prior.shape.reach, strict=True):
            if abs(reached) > _NEAR_AN_END * abs(end):
                budget.refuse("the posterior runs on to where a prior cannot be computed.")
