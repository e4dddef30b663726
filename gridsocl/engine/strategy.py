"""Which method sums out a block, and what to try when its error is too large."""

import math
from functools import partial

import numpy as np

from gridsocl.engine.filtered import LADDER, Filtered
from gridsocl.engine.grid import Grid
from gridsocl.engine.jit import Array
from gridsocl.engine.methods import MAX_ARRAY, Enumerated, HiddenBlock, Method
from gridsocl.engine.payoffs import TwoValued
from gridsocl.engine.refinement import Verdict
from gridsocl.engine.sampled import Sampled, SampledSparsely
from gridsocl.engine.sampling import ADAPT_FROM, MAX_HIDDEN, Pilot
from gridsocl.errors import LimitError

_FEW_HIDDEN = 16  # with more, importance weights grow heavy tails
_MANY_MEANS = 8  # nodes; from here on they are added only when they are the larger error
_SAMPLING_RATE = 0.6  # error falls about as paths ** -rate
_HOPE = 4  # forecasts are rough, so work is refused only if this share of one is too much


class Strategy:
    """One block's next step in each method. It takes whichever is forecast to finish sooner."""

    def __init__(self, block: HiddenBlock, problem_size: int, is_strict: bool) -> None:
        """`problem_size` counts the trials in all hidden blocks, which share the time."""
        self.block, run = block, block.run
        trials, work = len(run.choice), 1 << (23 if is_strict else 20)
        self._n_blocks = problem_size / trials
        self._branch_limit = max(1, min(work // trials, max(4 * work // problem_size, 1024)))
        seen = [((run.choice == arm) & ~np.isnan(run.reward)).sum() for arm in range(run.n_arms)]
        self._has_broad_means = min(seen) < 2 and bool(np.isnan(run.reward).any())
        paths = 1 << int(np.clip(math.log2(12_000 / problem_size), 8, 11))
        self._next: dict[str, Method] = {Sampled.name: Sampled(block, paths, None)}
        if run.n_arms == 2:
            self._next[Filtered.name] = Filtered(block, 2, 6 if self._has_broad_means else 2)
        self._forecast: dict[str, float] = {}
        margin = math.ceil(trials * math.log(run.n_arms)) + 20
        self.method = Enumerated.within(block, margin, self._branch_limit) or self._inexact()

    def _inexact(self) -> Method:
        hidden = len(self.block.run.hidden)
        if Filtered.name in self._next and (hidden > _FEW_HIDDEN or not self._has_broad_means):
            return self._next[Filtered.name]
        if hidden > MAX_HIDDEN:
            raise LimitError(
                f"A block has {hidden:,} hidden trials, and with more than two arms the limit is "
                f"{MAX_HIDDEN:,}. Use fewer trials."
            )
        return self._next[Sampled.name]

    def improve(self, gaps: Array, target: float, grid: Grid, verdict: Verdict) -> float:
        """Move to a better method, and forecast the seconds it needs to reach `target`."""
        method = self.method
        if isinstance(method, Enumerated):
            pruned = method.paths.log_dropped > -np.inf
            margin = 8 * method.level[0]
            wider = pruned and Enumerated.within(self.block, margin, self._branch_limit)
            self.method = wider or self._inexact()
            return self.method.seconds(grid)
        sampled = partial(
            self._sampled, grid=grid, verdict=verdict, own=method.log_likelihood(grid)
        )
        hidden = len(self.block.run.hidden)
        if isinstance(method, Filtered):
            self._climb(method, gaps, target, grid)
        else:
            size, excess = method.level[0], method.error(gaps).max() / target
            needed = size * max(excess ** (1 / _SAMPLING_RATE), 2)
            # Errors from before the proposal adapted say little about what it will need.
            needed = min(needed, 8 * ADAPT_FROM) if size < ADAPT_FROM else needed
            size = min(1 << math.ceil(math.log2(needed)), 16 * size)
            self._next[Sampled.name], fits = sampled(size), size * (hidden + 4) <= MAX_ARRAY
            self._forecast[Sampled.name] = (
                _seconds(sampled(int(needed)), grid) if fits else math.inf
            )

        if Sampled.name not in self._forecast:
            guess = _seconds(sampled(1 << (15 if hidden <= _FEW_HIDDEN else 18)), grid)
            guess *= self._n_blocks ** (0.5 / _SAMPLING_RATE)  # the blocks share the tolerance
            self._next[Sampled.name] = sampled(ADAPT_FROM)
            self._forecast[Sampled.name] = guess if hidden <= MAX_HIDDEN else math.inf
        if Filtered.name in self._next.keys() - self._forecast.keys():
            typical = Filtered(self.block, 8, 15 if self._has_broad_means else 4)
            self._forecast[Filtered.name] = _seconds(typical, grid)
        self.method = self._next[min(self._next, key=self._forecast.__getitem__)]
        return self._forecast[self.method.name] / _HOPE

    def _sampled(self, size: int, grid: Grid, verdict: Verdict, own: Array) -> Method:
        if size > ADAPT_FROM and verdict.gaps.max(initial=0) < 0.005:
            return SampledSparsely(self.block, size, grid, verdict, own)
        return Sampled(self.block, size, Pilot.of(grid, verdict.mass))

    def _climb(self, method: Filtered, gaps: Array, target: float, grid: Grid) -> None:
        to_rivals, between = (part.max(axis=1) for part in Filtered.errors_by_source(gaps))
        errors = to_rivals + between
        steps = (errors >= min(target / 2, errors.max())) * (1 + (between > target / 2))
        # Belief nodes move with the means, so their error shows in the means' rivals too.
        if errors[0] > errors[1] and method.level[1] >= _MANY_MEANS:
            steps[1] = 0
        rungs = np.minimum([LADDER.index(size) for size in method.level] + steps, len(LADDER) - 3)
        better = Filtered(self.block, LADDER[rungs[0]], LADDER[rungs[1]])
        self._next[Filtered.name] = better
        cost = _seconds(better, grid)
        # What the rivals leave between them is about what the next level will still lack. With
        # two-valued rewards beliefs take finitely many values, and that gap closes much faster.
        if not isinstance(self.block.payoff, TwoValued):
            cost *= max(between.sum() / target, 1) ** 0.6
        self._forecast[Filtered.name] = math.inf if better.level == method.level else cost


def _seconds(method: Method, grid: Grid) -> float:
    return method.seconds(grid) + method.appraisal_seconds(grid)
