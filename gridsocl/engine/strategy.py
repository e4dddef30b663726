"""Which method sums out a block, and what to try when its error is too large."""

import math

import numpy as np

from gridsocl.engine.filtered import LADDER, Filtered
from gridsocl.engine.grid import Grid
from gridsocl.engine.jit import Array
from gridsocl.engine.methods import MAX_ARRAY, Enumerated, HiddenBlock, Method, Sampled
from gridsocl.engine.sampling import MAX_HIDDEN, Pilot
from gridsocl.errors import LimitError

_FEW_HIDDEN = 16  # with more, importance weights grow heavy tails
_SAMPLING_RATE = 0.6  # error falls about as paths ** -rate


class Strategy:
    """One block's next step in each method. It takes whichever is forecast to finish sooner."""

    def __init__(self, block: HiddenBlock, problem_size: int, is_strict: bool) -> None:
        """`problem_size` counts the trials in all hidden blocks, which share the time."""
        self.block, run = block, block.run
        trials, work = len(run.choice), 1 << (23 if is_strict else 20)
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

    def improve(self, gaps: Array, target: float, grid: Grid, mass: Array) -> float:
        """Move to a better method, and forecast the seconds it needs to reach `target`."""
        method = self.method
        if isinstance(method, Enumerated):
            pruned = method.paths.log_dropped > -np.inf
            wider = pruned and Enumerated.within(
                self.block, 8 * method.level[0], self._branch_limit
            )
            self.method = wider or self._inexact()
            return self.method.seconds(grid) if pruned else math.inf
        if isinstance(method, Filtered):
            self._climb(method, gaps, target, grid)
        else:
            self._sample_more(method, gaps, target, grid, mass)
        for name in self._next.keys() - self._forecast.keys():
            self._forecast[name] = self._untried_seconds(name, grid)
        best = min(self._next, key=self._forecast.__getitem__)
        self.method = self._next[best]
        return self._forecast[best]

    def _untried_seconds(self, name: str, grid: Grid) -> float:
        if name == Filtered.name:
            return _seconds(Filtered(self.block, 8, 20 if self._has_broad_means else 4), grid)
        hidden = len(self.block.run.hidden)
        paths = 1 << (15 if hidden <= _FEW_HIDDEN else 19)
        return (
            _seconds(Sampled(self.block, paths, None), grid) if hidden <= MAX_HIDDEN else math.inf
        )

    def _sample_more(
        self, method: Method, gaps: Array, target: float, grid: Grid, mass: Array
    ) -> None:
        size, excess = method.level[0], method.error(gaps).max() / target
        needed = size * max(excess ** (1 / _SAMPLING_RATE), 2)
        # A few paths overstate the need, since they come before the proposal has adapted.
        hoped = int(max(needed / (32 if size < 2048 else 3), 2 * size))
        size = min(1 << math.ceil(math.log2(needed)), 8 * size)
        self._next[Sampled.name] = Sampled(self.block, size, Pilot.of(grid, mass))
        too_large = size * (len(self.block.run.hidden) + 8) > MAX_ARRAY
        cost = _seconds(Sampled(self.block, hoped, None), grid)
        self._forecast[Sampled.name] = math.inf if too_large else cost

    def _climb(self, method: Filtered, gaps: Array, target: float, grid: Grid) -> None:
        to_rivals, between = (part.max(axis=1) for part in Filtered.errors_by_source(gaps))
        errors = to_rivals + between
        steps = (errors >= min(target / 2, errors.max())) * (1 + (between > target / 2))
        rungs = np.minimum([LADDER.index(size) for size in method.level] + steps, len(LADDER) - 3)
        better = Filtered(self.block, LADDER[rungs[0]], LADDER[rungs[1]])
        self._next[Filtered.name] = better
        is_stuck = better.level == method.level
        self._forecast[Filtered.name] = math.inf if is_stuck else _seconds(better, grid)


def _seconds(method: Method, grid: Grid) -> float:
    return method.seconds(grid) + method.appraisal_seconds(grid)
