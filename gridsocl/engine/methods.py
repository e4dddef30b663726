"""Ways to sum out a block's hidden trials: their interface, and enumeration.

Each gives the block's likelihood on a grid, and rival estimates whose gaps measure its error.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from gridsocl.engine.arm_means import BlockMeans, mix_over_paths
from gridsocl.engine.enumeration import enumerate_paths
from gridsocl.engine.filter_plan import FilterPlan
from gridsocl.engine.grid import Grid
from gridsocl.engine.jit import Array
from gridsocl.engine.likelihood import seconds_per_cell
from gridsocl.engine.paths import Chunk, Paths, log_sum, sum_chunks
from gridsocl.engine.payoffs import Payoff, TwoValued
from gridsocl.engine.problem import Run
from gridsocl.engine.refinement import Verdict
from gridsocl.engine.rules import NO_ARM

MAX_ARRAY = 1 << 25  # float64 entries in any one working array
_SKETCH_PATHS = 32


@dataclass(frozen=True, eq=False)
class HiddenBlock:
    index: int
    run: Run
    payoff: Payoff
    means: BlockMeans
    memory: int  # entries that this block may keep between passes

    @cached_property
    def plan(self) -> FilterPlan:
        return FilterPlan(self.run, self.payoff, self.means.table)

    @cached_property
    def log_beliefs(self) -> Array:
        """The log of how many values each arm's belief can take after each trial, as [arm, t]."""
        run = self.run
        if_hidden = 2 if isinstance(self.payoff, TwoValued) else np.inf
        rewards = np.where(np.isnan(run.reward), if_hidden, 1)
        is_chosen = run.choice == np.arange(run.n_arms)[:, None]
        ways = np.where(run.choice == NO_ARM, rewards + 1, np.where(is_chosen, rewards, 1))
        return np.log(ways).cumsum(axis=1)


class Estimate(NamedTuple):
    """The posterior as one way of summing out the block has it. Neither part is normalised."""

    mass: Array  # by flat cell
    mean_mass: Array  # [arm, node]


class Comparison(NamedTuple):
    grid: Grid
    own: Estimate
    rivals: list[Estimate]


class Method(ABC):
    """One method at one level of effort. The last grid's results are kept."""

    name: ClassVar[str]
    block: HiddenBlock
    level: tuple[int, int]
    _grid: Grid | None = None

    def has_summed(self, grid: Grid) -> bool:
        return grid is self._grid

    @abstractmethod
    def log_likelihood(self, grid: Grid) -> Array:
        """log p(choices, rewards of hidden choices | other rewards, cell), by flat cell."""

    def sketch(self, grid: Grid) -> Array:
        """A cheap stand-in for `log_likelihood`, good enough to place the grid by."""
        return self.log_likelihood(grid)

    def smooth(self, verdict: Verdict) -> bool:
        """If the method's own roughness may be what widened the grid's gaps, lessen it."""
        return False

    @abstractmethod
    def appraise(self, grid: Grid, verdict: Verdict) -> tuple[Array, Comparison]:
        """The posterior of the arm means as [arm, node], and the rival estimates."""

    @abstractmethod
    def error(self, gaps: Array) -> Array:
        """The error in each statistic, from its gaps as [rival, statistic]."""

    @abstractmethod
    def seconds(self, grid: Grid) -> float:
        """The modelled cost of `log_likelihood`."""

    def sketch_seconds(self, grid: Grid) -> float:
        return self.seconds(grid)

    def appraisal_seconds(self, grid: Grid) -> float:
        """The modelled cost of `appraise`: infinite if it would not fit in memory."""
        return self.seconds(grid)


class OverPaths(Method):
    @property
    @abstractmethod
    def paths(self) -> Paths: ...

    def chunks(self, grid: Grid) -> list[Chunk] | Iterator[Chunk]:
        if self.has_summed(grid) and self._chunks:
            return self._chunks
        return self.paths.chunks(self.block.run, grid.learning, grid.policy)

    def log_likelihood(self, grid: Grid) -> Array:
        if not self.has_summed(grid):
            chunks = self.chunks(grid)
            fits = len(self.paths) * grid.size <= self.block.memory
            self._chunks: list[Chunk] = list(chunks) if fits else []
            self._parts = sum_chunks(self._chunks or chunks, self.paths.replicates, grid.size)
            self._grid, self._total = grid, log_sum(self._parts)
        return self._total

    def sketch(self, grid: Grid) -> Array:
        if len(self.paths) <= _SKETCH_PATHS:
            return self.log_likelihood(grid)
        return self._few_paths.log_likelihood(self.block.run, grid)

    def sketch_seconds(self, grid: Grid) -> float:
        return self.seconds(grid) * min(_SKETCH_PATHS / len(self.paths), 1)

    @cached_property
    def _few_paths(self) -> Paths:
        log_weight = self.paths.log_weight
        return self.paths.resampled(np.exp(log_weight - log_weight.max()), _SKETCH_PATHS)

    def _mean_masses(self, grid: Grid, mass: Array) -> Array:
        """Each replicate's share of the means' posterior, as [replicate, arm, node]."""
        total, table = self.log_likelihood(grid), self.block.means.table
        mixed = np.zeros((self.paths.replicates, *table.values.shape))
        for chunk in self.chunks(grid):
            weights = chunk.path_posterior(mass, total)
            fillings = self.paths.fillings.take(chunk.paths)
            mixed[chunk.replicate] += mix_over_paths(table, fillings, weights)
        return mixed


class Enumerated(OverPaths):
    """Exact, but for branches pruned under a bound. The level is the pruning margin in nats."""

    name = "enumerated"

    def __init__(self, block: HiddenBlock, margin: int, paths: Paths) -> None:
        self.block, self.level, self._paths = block, (margin, 0), paths

    @classmethod
    def within(cls, block: HiddenBlock, margin: int, limit: int) -> "Enumerated | None":
        paths = enumerate_paths(block.run, block.payoff, block.means.table, margin, limit)
        return None if paths is None else cls(block, margin, paths)

    @property
    def paths(self) -> Paths:
        return self._paths

    def appraise(self, grid: Grid, verdict: Verdict) -> tuple[Array, Comparison]:
        mass = verdict.mass
        (means,) = self._mean_masses(grid, mass)
        bound = np.exp(np.minimum(self.paths.log_dropped - self.log_likelihood(grid), 300))
        halved = means * (np.arange(means.shape[1]) % 2 == 0)  # tests the means' own axes
        rivals = [Estimate(mass * (1 + bound), means), Estimate(mass, halved)]
        return means, Comparison(grid, Estimate(mass, means), rivals)

    def error(self, gaps: Array) -> Array:
        return np.abs(gaps).sum(axis=0)

    def seconds(self, grid: Grid) -> float:
        return len(self.paths) * grid.size * seconds_per_cell(self.block.run, self._own_trials)

    @cached_property
    def _own_trials(self) -> float:
        """How many trials a path has, on average, after it parts from the one before."""
        run, (choice, reward) = self.block.run, self.paths.fillings
        parts_at = ((choice[1:] != choice[:-1]) | (reward[1:] != reward[:-1])).argmax(axis=1)
        return float(np.mean([len(run.choice), *(len(run.choice) - run.hidden[parts_at])]))
