"""The driver: refines the grid and the hidden sums until the error is within the tolerance."""

import math
from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np

from gridsocl.engine.appraisal import Appraisal, combined_error
from gridsocl.engine.arm_means import ArmFit, BlockMeans, SeenMeans, check_reward
from gridsocl.engine.grid import Axis, Grid
from gridsocl.engine.jit import Array
from gridsocl.engine.likelihood import log_likelihood, seconds_per_cell
from gridsocl.engine.marginal import Marginal
from gridsocl.engine.methods import MAX_ARRAY, Enumerated, HiddenBlock
from gridsocl.engine.problem import NOTHING_HIDDEN, Problem, Run
from gridsocl.engine.refinement import Verdict, judge
from gridsocl.engine.rules import NO_ARM
from gridsocl.engine.strategy import Strategy
from gridsocl.errors import LimitError

EXACT_TOLERANCE, INEXACT_TOLERANCE = 1e-3, 1e-2
TIME_LIMIT = 120.0
_MAX_ROUNDS = 60


@dataclass(frozen=True, eq=False)
class Solution:
    grid: Grid
    mass: Array  # by flat cell
    means: list[list[Marginal]]  # [block][arm]
    log_evidence: float
    error: float
    methods: dict[int, tuple[str, int, int]]  # each hidden block's method and level
    beliefs: Array | None = None  # [row, arm] at the end of the last block, if all is seen

    def marginal(self, name: str) -> Marginal:
        return Marginal(self.grid.axes[name], self.grid.marginal(self.mass, name))

    def marginals(self) -> list[Marginal]:
        return [
            *map(self.marginal, self.grid.axes),
            *(arm for block in self.means for arm in block),
        ]


@dataclass(eq=False)
class Checkpoint:
    """What a solve leaves for the next, when that one only adds fully seen trials at the end."""

    grid: Grid | None = None
    trials: int = 0
    log_likelihood: Array = field(default_factory=lambda: np.zeros(0))
    beliefs: Array = field(default_factory=lambda: np.zeros(0))
    seen: SeenMeans | None = None

    def advance(self, run: Run, grid: Grid) -> Array:
        """The log likelihood of `run` by flat cell, computing only the trials that are new."""
        done = self.trials if grid is self.grid else 0
        state = self.beliefs.copy() if done else np.full((len(grid.learning), run.n_arms), run.q0)
        rest = run.after(done) if done else run
        last = int(run.choice[done - 1]) if done else NO_ARM
        new = log_likelihood(rest, NOTHING_HIDDEN, grid.learning, grid.policy, state, last).ravel()
        total = self.log_likelihood + new if done else new
        self.grid, self.trials, self.log_likelihood, self.beliefs = grid, len(run[0]), total, state
        return total


class Solver:
    def __init__(
        self,
        problem: Problem,
        tolerance: float | None = None,
        time_limit: float = TIME_LIMIT,
        checkpoint: Checkpoint | None = None,
        evidence_only: bool = False,
    ) -> None:
        """With `evidence_only`, the grid leaves out far tails that matter only to an sd."""
        self._evidence_only = evidence_only
        self.problem, self._asked, self._time_limit = problem, tolerance, time_limit
        self._checkpoint, self._spent = checkpoint or Checkpoint(), 0.0
        self._grids = 0
        self._free = [name for name, prior in problem.priors.items() if not prior.is_fixed]
        self._seen = SeenMeans.of(problem, tolerance or EXACT_TOLERANCE, self._checkpoint.seen)
        self._checkpoint.seen, self._complete = self._seen, problem.complete_run()
        size = len(problem.choice) - len(self._complete.choice)
        is_strict = tolerance is not None and tolerance < INEXACT_TOLERANCE
        self.strategies = [
            Strategy(hidden_block(problem, index, self._seen.fits[index]), size, is_strict)
            for index in problem.hidden_blocks
        ]

    @property
    def tolerance(self) -> float:
        return self._asked or (EXACT_TOLERANCE if self._is_exact else INEXACT_TOLERANCE)

    @property
    def _is_exact(self) -> bool:
        return all(isinstance(s.method, Enumerated) for s in self.strategies)

    @property
    def _grid_share(self) -> float:
        """Of the tolerance. Hidden trials need the rest."""
        return (0.8 if self._is_exact else 0.4) if self.strategies else 1.0

    def solve(self) -> Solution:
        grid = self._checkpoint.grid or self._first_grid()
        if self.strategies:
            grid = self._scout(grid)
        for attempt in range(_MAX_ROUNDS):
            verdict, target = self.judge(grid), self.tolerance - self._seen.error
            if verdict.error > target * self._grid_share and sum(
                s.method.smooth(verdict) for s in self.strategies
            ):
                continue
            if verdict.error <= 0.1 or attempt >= 5:
                self._spend(sum(s.method.appraisal_seconds(grid) for s in self.strategies))
                appraisals = [Appraisal(s.method, grid, verdict) for s in self.strategies]
                hidden_error = combined_error(appraisals)
                if verdict.error + hidden_error <= target:
                    return self._solution(grid, verdict, appraisals, verdict.error + hidden_error)
                allowed = target - min(verdict.error, target * self._grid_share)
                if hidden_error > allowed:
                    self._improve_methods(appraisals, allowed / hidden_error, grid, verdict)
                if verdict.error <= target * self._grid_share:
                    continue
            grid = self._better_grid(grid, verdict, target * self._grid_share)
        self._refuse("the grid does not converge", _PRIOR_ADVICE)

    def _scout(self, grid: Grid) -> Grid:
        """Place the grid by cheap sketches of the hidden blocks."""
        methods = [strategy.method for strategy in self.strategies]
        for _ in range(8):
            # What must follow is forecast too, so a hopeless fit is refused before it starts.
            self._spend(
                sum(method.sketch_seconds(grid) for method in methods),
                sum(method.seconds(grid) + method.appraisal_seconds(grid) for method in methods),
            )
            verdict = self._verdict(grid, [method.sketch(grid) for method in methods])
            target = self.tolerance * self._grid_share
            if verdict.error <= target:
                break
            grid = self._better_grid(grid, verdict, target)
        return grid

    def solve_on(self, grid: Grid, best: Solution) -> Solution:
        """The posterior on a user's grid. Its error is its gap to `best`, which `solve` found."""
        verdict = self.judge(grid)
        appraisals = [Appraisal(s.method, grid, verdict) for s in self.strategies]
        found = self._solution(grid, verdict, appraisals, 0.0)
        gaps = [abs(found.log_evidence - best.log_evidence)]
        for ours, theirs in zip(best.marginals(), found.marginals(), strict=True):
            if len(ours.axis) > 1:
                gaps.extend(np.abs(np.subtract(ours.moments, theirs.moments)) / ours.moments[1])
        return replace(found, error=best.error + float(max(gaps)))

    def judge(self, grid: Grid) -> Verdict:
        methods = [strategy.method for strategy in self.strategies]
        self._spend(sum(method.seconds(grid) for method in methods if not method.has_summed(grid)))
        return self._verdict(grid, [method.log_likelihood(grid) for method in methods])

    def _verdict(self, grid: Grid, hidden_parts: list[Array]) -> Verdict:
        if grid is not self._checkpoint.grid:
            self._spend(grid.size * seconds_per_cell(self._complete))
        log_mass = grid.log_prior.ravel() + self._checkpoint.advance(self._complete, grid)
        for part in hidden_parts:
            log_mass += part
        axes = [grid.axes[name] for name in self._free]
        return judge(
            [replace(a, values=a.x) for a in axes] if self._evidence_only else axes, log_mass
        )

    def _first_grid(self) -> Grid:
        # A fine first grid saves a round where cells are cheaper than Python's overhead.
        priors = tuple(self.problem.priors.items())
        grid = Grid.over_priors(priors, (32, 48, 48, 24, 16)[len(self._free)])
        seconds = grid.size * seconds_per_cell(self._complete)
        seconds += sum(s.method.seconds(grid) for s in self.strategies)
        return Grid.over_priors(priors, 24) if len(self._free) == 2 and seconds > 8e-4 else grid

    def _better_grid(self, grid: Grid, verdict: Verdict, target: float) -> Grid:
        attempt, self._grids = self._grids, self._grids + 1
        # A long stride saves rounds but may overshoot, which costs more where cells are dear.
        growth = 1.8 if sum(s.method.seconds(grid) for s in self.strategies) > 0.01 else 4
        plans = {
            name: verdict.improved(i, target, attempt, growth) for i, name in enumerate(self._free)
        }
        if math.prod(size for _, size in plans.values()) > MAX_ARRAY:
            self._refuse(f"the grid would pass {MAX_ARRAY:,} cells", _PRIOR_ADVICE)
        placed = {name: Axis.placed(self.problem.priors[name], *plans[name]) for name in plans}
        for i, (name, axis) in enumerate(placed.items()):
            at_reach = np.abs(grid.axes[name].x[[0, -1]]) >= axis.link.reach * (1 - 1e-9)
            if verdict.gaps.max() < target and (at_reach * verdict.tails[i]).max() > target:
                self._refuse(f"the posterior of {name} has too heavy a tail", _PRIOR_ADVICE)
        return Grid(grid.axes | placed)

    def _improve_methods(
        self, appraisals: list[Appraisal], shrink: float, grid: Grid, verdict: Verdict
    ) -> None:
        """Improve the blocks with the largest errors, so that the whole falls by `shrink`."""
        errors = np.array([appraisal.error for appraisal in appraisals])
        target = shrink * math.sqrt(np.square(errors).sum() / (errors > errors.max() / 10).sum())
        forecast = sum(
            strategy.improve(appraisal.gaps, target, grid, verdict)
            for strategy, appraisal in zip(self.strategies, appraisals, strict=True)
            if appraisal.error > target
        )
        self._spend(0.0, forecast)

    def _spend(self, seconds: float, forecast: float = 0.0) -> None:
        self._spent += seconds
        if self._spent + forecast <= self._time_limit:
            return
        hidden, arms = self.problem.is_hidden.sum(), self.problem.n_arms
        cause = f"{len(self.problem.choice):,} trials with {len(self._free)} free parameters"
        if hidden:
            cause += f", {hidden:,} of them hidden among {arms} arms,"
        self._refuse(
            f"{cause} need more than {self._time_limit:g} s of work or too much memory",
            "Raise `tolerance` or `time_limit`, fix a parameter, or narrow the priors.",
        )

    def _refuse(self, cause: str, advice: str) -> NoReturn:
        raise LimitError(f"Cannot reach a tolerance of {self.tolerance:g}: {cause}. {advice}")

    def _solution(
        self, grid: Grid, verdict: Verdict, appraisals: list[Appraisal], error: float
    ) -> Solution:
        means = [[fit.marginal for fit in block] for block in self._seen.fits]
        methods = {}
        for appraisal in appraisals:
            method = appraisal.method
            means[method.block.index] = method.block.means.marginals(appraisal.mean_mass)
            methods[method.block.index] = method.name, *method.level
        log_evidence = verdict.log_total + self._seen.log_evidence
        beliefs, error = None if methods else self._checkpoint.beliefs, error + self._seen.error
        return Solution(grid, verdict.mass, means, log_evidence, error, methods, beliefs)


_PRIOR_ADVICE = "Use smooth priors with finite variances, fix a parameter, or raise `tolerance`."


def hidden_block(problem: Problem, index: int, seen: list[ArmFit]) -> HiddenBlock:
    run = problem.run(problem.rows(index))
    for reward in {f(run.reward[run.choice == NO_ARM], initial=np.nan) for f in _EXTREMES}:
        if not np.isnan(reward):
            check_reward(problem.mean_priors, problem.payoff, float(reward))
    memory = MAX_ARRAY // (2 * len(problem.hidden_blocks))
    return HiddenBlock(index, run, problem.payoff, BlockMeans.covering(problem, run, seen), memory)


_EXTREMES = np.fmin.reduce, np.fmax.reduce
