"""Fits on a grid, which is refined until its error is within the tolerance."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import tuning
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.fitting.likelihood import Likelihood, check_possible
from gridsocl.engine.fitting.passes import Passes
from gridsocl.engine.fitting.solution import Solution
from gridsocl.engine.placing import Grid, GridTooLargeError, refinements, standardised

_MAX_ROUNDS = 40
_SAMPLING_FLOOR = 3e-5  # from drawing normal rewards among 65,536 quantiles
_BENEFIT_OF_DOUBT = 5.0  # nats below the typical likelihood
_MOST_GROWTH = 10  # of one pass over those before it


def assemble(
    likelihood: Likelihood,
    points: tuple[list[Marginal], Array, Array | None, Array | None],
    hidden_means: dict[int, list[Marginal]],
    log_total: float,
    error: float,
    branches: float = 0.0,
) -> Solution:
    seen, blocks = likelihood.seen, likelihood.problem.hidden_blocks
    means = [hidden_means.get(block, row) for block, row in enumerate(seen.marginals)]
    counts = likelihood.filter.counts if blocks else []
    methods = {
        block: "enumerated" if not branches or count <= tuning.FEWEST_BRANCHES // 2 else "sampled"
        for block, count in zip(blocks, counts, strict=True)
    }
    evidence = float(log_total + seen.log_evidence)
    return Solution(*points, means, evidence, float(error + seen.error), methods, branches)


def _check_ends(grid: Grid, budget: Budget, target: float) -> None:
    if grid.is_placed and grid.at_ends > target > grid.unresolved:
        ends = [prior.shape.reach for prior in grid.priors]
        if (np.abs(grid.spans()) > 0.7 * np.abs(ends)).any():  # else a window is yet to widen
            budget.refuse("the posterior runs on to where a prior cannot be computed.")


def solve_exactly(
    likelihood: Likelihood, moments: list[int], budget: Budget, may_give_up: bool
) -> Solution:
    """With every branch visited, so that the only error is the grid's."""
    problem, model, seconds = likelihood.problem, likelihood.model, likelihood.exact_seconds
    target = max(budget.tolerance - likelihood.seen.error, budget.tolerance / 4)
    layout = problem.step.layout
    masses: list[tuple[float, Array]] = []

    def flood(grid: Grid) -> None:
        def log_mass(values: Array, log_prior: Array) -> Array:
            is_large = len(grid) * budget.tolerance > tuning.CELLS_LIKE_POINTS
            if may_give_up and (is_large or budget.spent > budget.patience):
                raise GridTooLargeError
            if len(grid) > tuning.MAX_CELLS:
                budget.refuse(f"the grid would pass {tuning.MAX_CELLS:,} cells.")
            budget.spend(seconds * len(log_prior))
            return likelihood.exact(values, log_prior, masses)

        masses.clear()
        if not problem.hidden_blocks:
            lanes, slots = at.scratch_lanes(layout), layout.parameters + np.array(model.free)
            lanes[layout.parameters : layout.states, : tuning.LANES_IN_CACHE] = model.constants
            most = int(tuning.SECONDS_PER_CALL / 4 / seconds)
            grid.flood_seen(problem.step.seen, lanes, slots, problem.rows, most)
            budget.spend(seconds * grid.span[0])
        grid.flood(log_mass, seconds)

    scan = Grid.scan(model.free_priors, moments)
    for grid, error in refinements(scan, flood, target, model.gap_share):
        if not math.isfinite(grid.log_total):
            likelihood.checked(grid.logs[: len(grid)], grid.points()[0])
            check_possible(grid.log_total)
        if error <= target:
            axes, nodes = grid.marginals()
            means = likelihood.filter.exact_marginals(masses) if masses else {}
            points = axes, grid.mass, nodes, None
            return assemble(likelihood, points, means, grid.log_total, error)
        _check_ends(grid, budget, target / 2)
    budget.refuse("the grid does not converge.")


class _Pilot:
    """Runs of `room` branches, which is just enough to see where the posterior is."""

    def __init__(self, likelihood: Likelihood, budget: Budget, room: int) -> None:
        self.likelihood, self.budget, self.room = likelihood, budget, room
        self.spread, self.floor = np.zeros(0), -math.inf
        # Hundreds of hidden trials gather much spread in small steps, with no collapse.
        self.collapsed = np.clip(likelihood.problem.is_hidden.sum() / 2 - 100, room / 4, 0.9 * room)
        self.seconds = likelihood.seen_seconds + room * likelihood.filter.seconds

    def __call__(self, values: Array, log_prior: Array) -> Array:
        likelihood, rooms = self.likelihood, np.full(len(log_prior), self.room)
        self.budget.spend(len(rooms) * self.seconds)
        found = likelihood.sampled(values, rooms, len(self.spread), 0.4)
        self.spread = np.concatenate([self.spread, found.spread])
        logs = likelihood.of_seen_blocks(values) + found.log_likelihood
        return log_prior + self._hopeful(logs, found.spread)

    def _hopeful(self, logs: Array, spread: Array) -> Array:
        return np.where(spread > self.collapsed, np.maximum(logs, self.floor), logs)

    def widen(self, grid: Grid) -> None:
        """A run whose branches collapsed may have missed a rare heavy one, so flood on past it."""
        log_prior = grid.points()[1]
        logs = grid.logs[: len(grid)] - log_prior
        self.floor = float((grid.mass * np.maximum(logs, -1e300)).sum()) - _BENEFIT_OF_DOUBT
        if (self.spread > self.collapsed).any():
            grid.reopen(log_prior + self._hopeful(logs, self.spread))
            grid.flood(self, self.seconds)
            grid.measure()


def sample_until(
    passes: Passes,
    budget: Budget,
    wanted: Array,
    judge: Callable[[], tuple[float, float] | None],
    neighbours: Array,
) -> float | None:
    """Add passes until the error is within the tolerance, and return it.

    `judge` gives the standard error and the error that is not from sampling, or None to stop.
    """
    seconds = passes.likelihood.filter.seconds
    while True:
        budget.spend(seconds * wanted.sum())
        precision = math.sqrt(budget.tolerance) * 0.6
        passes.add(wanted, precision)
        if not (errors := judge()):
            return None
        fixed = errors[1] + _SAMPLING_FLOOR + precision**2 / 10
        error, others = fixed + tuning.STANDARD_ERRORS * errors[0], passes.likelihood.seen.error
        if error + others <= budget.tolerance:
            return error
        shares, hoped = passes.shares(neighbours)
        so_far = passes.branches * seconds
        needed = budget.plan(tuning.STANDARD_ERRORS * hoped, so_far, fixed + others) / so_far
        # Sobol points often beat the square-root law, so a long way is taken in steps.
        more = 1.15 * needed - min((hoped / errors[0]) ** 2, 1)
        growth = max(more, 0.3) if more < _MOST_GROWTH else min(more / 5, _MOST_GROWTH)
        growth = min(growth, max((budget.limit - budget.spent) / so_far, 0.3))
        wanted = shares * passes.branches * growth
        budget.has_settled |= not budget.asked and budget.spent + so_far * growth > budget.limit
        if error + others <= budget.tolerance:
            return error


def solve_sampled(
    likelihood: Likelihood, moments: list[int], budget: Budget, with_means: bool
) -> Solution:
    """Cheap pilot runs place the grid, and longer ones go where they matter."""
    grid, room = Grid.scan(likelihood.model.free_priors, moments), tuning.FEWEST_BRANCHES
    gap, outside = min(1.5 * budget.tolerance, 0.03), budget.tolerance / 40
    for attempt in range(_MAX_ROUNDS):
        pilot = _Pilot(likelihood, budget, room)
        grid.flood(pilot, pilot.seconds)
        grid.measure()
        check_possible(grid.log_total)
        variance = float((grid.mass * pilot.spread).sum())
        is_rough = variance > room / 2 and room < at.MAX_LANES
        if is_rough:
            budget.plan(math.sqrt(variance), likelihood.filter.seconds)
            room = min(4 * room, at.MAX_LANES)
        elif not attempt and variance < 0.03:
            room //= 4
        if variance > 1:  # the branches will cost more than the cells, however many those are
            gap = min(gap, budget.tolerance**3)
        is_coarse = variance < 0.1 and grid.gap * likelihood.model.gap_share > gap and attempt < 3
        if is_rough or is_coarse or not grid.is_placed:
            grid.is_placed &= not is_rough
            grid = grid.refined(gap, budget.tolerance if variance < 1 else math.inf, outside)
            continue
        if variance > 0.03:
            pilot.widen(grid)
        need = np.sqrt(grid.mass * (1 + np.square(grid.tracked()).max(axis=0)))
        passes, noise = (
            Passes(likelihood, *grid.points(), 1000 * (attempt + 1), pilot.spread),
            [0.0],
        )
        wanted = max(room, 8) * (0.5 + 2 * need / need.mean())
        wanted *= min(1, 0.3 + variance)
        judge = partial(_judge, grid, passes, budget, with_means, noise)
        if (error := sample_until(passes, budget, wanted, judge, grid.neighbours)) is not None:
            axes, nodes = grid.marginals()
            points = axes, grid.mass, nodes, None
            means = passes.marginals() if with_means else {}
            return assemble(likelihood, points, means, grid.log_total, error, passes.branches)
        _check_ends(grid, budget, budget.tolerance / 4)
        if grid.tails > budget.tolerance / 10:
            outside, room = outside / 30, min(2 * room, at.MAX_LANES)
        grid = grid.refined(
            budget.tolerance / 3,
            budget.tolerance / 5 if variance < 1 else math.inf,
            outside,
            noise[0],
        )
    budget.refuse("the grid does not converge.")


def _judge(
    grid: Grid, passes: Passes, budget: Budget, with_means: bool, noise: list[float]
) -> tuple[float, float] | None:
    grid.logs[: len(grid)] = passes.log_mass
    grid.measure()
    standard_error = passes.standard_error(grid.tracked(), with_means)
    noise[0] = 2.5 * standard_error + 1e-12  # a gap is as noisy as the sum itself
    rough = np.sqrt((grid.roughness() ** 2 - 4 * passes.variances_of_sds).max(axis=1, initial=0))
    smooth = max(grid.gap - noise[0], 0) * passes.likelihood.model.gap_share / 2
    fixed = max(smooth, rough.max()) + grid.tails
    if fixed >= 0.6 * budget.tolerance and not budget.asked:
        budget.has_settled |= budget.spent > budget.patience / 2  # a finer grid starts afresh
    # A step's error only halves with the spacing.
    grid.least_zooms = np.clip(rough / (0.35 * budget.tolerance), 1, 3).tolist()
    return (standard_error, fixed) if fixed < 0.6 * budget.tolerance else None


def solve_on_cells(
    likelihood: Likelihood, axes: list[Marginal], budget: Budget, is_exact: bool
) -> Solution:
    """On every cell of given axes, with their `prior_mass`. The error leaves out the axes' own."""
    shape = [len(axis.values) for axis in axes]
    nodes = np.indices(shape, np.int32).reshape(len(axes), math.prod(shape))
    values, log_prior = np.empty(nodes.shape), np.zeros(nodes.shape[1])
    for index, axis in enumerate(axes):
        values[index] = axis.values[nodes[index]]
        log_prior += np.log(np.maximum(axis.prior_mass, 1e-300))[nodes[index]]
    if is_exact:
        budget.spend(likelihood.exact_seconds * len(log_prior))
        masses: list[tuple[float, Array]] = []
        logs, error, branches = likelihood.exact(values, log_prior, masses), 1e-12, 0.0
        check_possible(logs.max())
        means = likelihood.filter.exact_marginals(masses) if masses else {}
    else:
        passes = Passes(likelihood, values, log_prior, seed=0)

        def judge() -> tuple[float, float]:
            check_possible(passes.log_mass.max())
            return passes.standard_error(standardised(values, passes.log_mass), True), 0.0

        wanted = np.full(
            len(log_prior), max(2 * tuning.FEWEST_BRANCHES, (1 << 14) / len(log_prior))
        )
        error = sample_until(passes, budget, wanted, judge, np.zeros((len(wanted), 0), int)) or 0.0
        logs, means, branches = passes.log_mass, passes.marginals(), passes.branches
    mass = np.exp(logs - logs.max())
    log_total, mass = logs.max() + math.log(mass.sum()), mass / mass.sum()
    found = [
        Marginal.of(axis.values, np.bincount(row, mass), axis.prior_mass, axis.bounds)
        for axis, row in zip(axes, nodes, strict=True)
    ]
    return assemble(likelihood, (found, mass, nodes, None), means, log_total, error, branches)
