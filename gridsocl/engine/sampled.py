"""Randomised quasi-Monte Carlo as a method for summing out a block."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from gridsocl.engine.arm_means import mix_over_paths
from gridsocl.engine.grid import Grid
from gridsocl.engine.jit import Array
from gridsocl.engine.likelihood import seconds_per_cell
from gridsocl.engine.methods import Comparison, Estimate, HiddenBlock, Method, OverPaths
from gridsocl.engine.paths import Paths, log_sum
from gridsocl.engine.refinement import Verdict
from gridsocl.engine.sampling import Pilot, Sampler


def _compare(grid: Grid, mass: Array, parts: Array, means: Array) -> tuple[Array, Comparison]:
    """`parts` and `means` are each replicate's share of the log likelihood and of the means."""
    whole, count = means.sum(axis=0), len(parts)
    # Each rival moves one replicate's worth from the mean, which keeps its gaps linear.
    rivals = [
        Estimate(mass * (1 + share - 1 / count), whole + part - whole / count)
        for share, part in zip(np.exp(parts - log_sum(parts)), means, strict=True)
    ]
    return whole, Comparison(grid, Estimate(mass, whole), rivals)


def _confidence_radius(gaps: Array) -> Array:
    """Half the width of a 99% interval, by Student's t."""
    count = len(gaps)
    return special.stdtrit(count - 1, 0.995) * np.sqrt(np.square(gaps).sum(0) * count / (count - 1))


class Sampled(OverPaths):
    """The level is the number of paths."""

    name = "sampled"

    def __init__(self, block: HiddenBlock, size: int, pilot: Pilot | None) -> None:
        self.block, self.level, self._pilot = block, (size, 0), pilot

    @cached_property
    def paths(self) -> Paths:
        block = self.block
        sampler = Sampler(block.run, block.payoff, block.means.table, seed=block.index)
        return sampler.paths(self.level[0], self._pilot)

    def appraise(self, grid: Grid, verdict: Verdict) -> tuple[Array, Comparison]:
        means = self._mean_masses(grid, verdict.mass)
        return _compare(grid, verdict.mass, self._parts, means)

    def error(self, gaps: Array) -> Array:
        return _confidence_radius(gaps)

    def seconds(self, grid: Grid) -> float:
        return self.level[0] * (grid.size * seconds_per_cell(self.block.run) + 5e-6)


class _Sums(NamedTuple):
    paths: Paths
    weights: Array  # each path's posterior, up to a factor
    parts: Array  # each replicate's log likelihood
    means: Array


class SampledSparsely(Method):
    """Many paths on every other node, which correct the weightiest few on the whole grid.

    The correction is small and smooth, so it interpolates well, and it outlasts a change of grid.
    """

    name = "sampled"

    def __init__(
        self, block: HiddenBlock, size: int, grid: Grid, verdict: Verdict, own: Array
    ) -> None:
        """`own` is the block's part of `verdict.log_mass`."""
        self.block, self.level, self._pilot = block, (size, 0), Pilot.of(grid, verdict.mass)
        self._n_few, self._gap = max(512, size // 32), verdict.gaps.max(initial=0)
        self._support, cells = grid.thinned(stride=2)
        self._log_rest = (verdict.log_mass - own)[cells] - verdict.log_total

    def smooth(self, verdict: Verdict) -> bool:
        if self._n_few >= self.level[0] or verdict.gaps.max(initial=0) <= 2 * self._gap:
            return False
        self._n_few, self._grid = 6 * self._n_few, None
        del self._few
        return True

    @cached_property
    def _many(self) -> _Sums:
        support, run, table = self._support, self.block.run, self.block.means.table
        paths = Sampled(self.block, self.level[0], self._pilot).paths
        parts = np.full((paths.replicates, support.size), -np.inf)
        means, weights = np.zeros((paths.replicates, *table.values.shape)), np.empty(len(paths))
        for chunk in paths.chunks(run, support.learning, support.policy):
            parts[chunk.replicate] = np.logaddexp(parts[chunk.replicate], chunk.log_sum)
            weights[chunk.paths] = chunk.path_posterior(np.ones(support.size), -self._log_rest)
            means[chunk.replicate] += mix_over_paths(
                table, paths.fillings.take(chunk.paths), weights[chunk.paths]
            )
        return _Sums(paths, weights, parts, means)

    @cached_property
    def _few(self) -> tuple[Paths, Array]:
        """The few paths, and their log correction on the support."""
        few = self._many.paths.resampled(self._many.weights, self._n_few)
        own = few.log_likelihood(self.block.run, self._support)
        return few, log_sum(self._many.parts) - own

    def log_likelihood(self, grid: Grid) -> Array:
        if not self.has_summed(grid):
            few, correction = self._few
            total = few.log_likelihood(self.block.run, grid) + self._between(correction, grid)
            self._grid, self._total = grid, total
        return self._total

    def _between(self, logs: Array, grid: Grid) -> Array:
        """Interpolate from the support's cells to the grid's. A spline would ring in the tails."""
        logs = logs.reshape(self._support.shape)
        for index, (known, wanted) in enumerate(
            zip(self._support.axes.values(), grid.axes.values(), strict=True)
        ):
            if len(known) > 1:
                at = np.clip(wanted.values, known.values[0], known.values[-1])
                x = np.clip(known.link.coordinate(at), known.x[0], known.x[-1])
                logs = PchipInterpolator(known.x, logs, axis=index)(x)
        return logs.ravel()

    def appraise(self, grid: Grid, verdict: Verdict) -> tuple[Array, Comparison]:
        _, _, parts, means = self._many
        return _compare(self._support, np.exp(self._log_rest + log_sum(parts)), parts, means)

    def error(self, gaps: Array) -> Array:
        return _confidence_radius(gaps)

    def seconds(self, grid: Grid) -> float:
        many = Sampled(self.block, self.level[0], None).seconds(self._support)
        few = Sampled(self.block, min(self._n_few, self.level[0]), None).seconds(grid)
        return few + 1.5 * many * ("_many" not in vars(self))

    def appraisal_seconds(self, grid: Grid) -> float:
        return 0.0
