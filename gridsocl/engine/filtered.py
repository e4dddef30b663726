"""The two-arm filter as a method for summing out a block."""

import math
from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from gridsocl.engine.grid import Grid
from gridsocl.engine.jit import Array
from gridsocl.engine.likelihood import whole_vectors
from gridsocl.engine.methods import MAX_ARRAY, Comparison, Estimate, HiddenBlock, Method
from gridsocl.engine.node_filter import filter_rows
from gridsocl.engine.paths import log_sum
from gridsocl.engine.payoffs import TwoValued
from gridsocl.engine.refinement import Verdict
from gridsocl.engine.rules import NO_ARM

LADDER = (2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64)
_RIVAL_NODES = 12  # on each axis: an error needs less precision than an answer
_TILE = 128
standard_normal_rule = cache(hermegauss)


class Filtered(Method):
    """The level is the number of nodes for each belief and for each mean.

    Its rivals are the next two levels up in each, run on a thinned grid.
    """

    name = "filtered"
    _appraised: Grid | None = None

    def __init__(self, block: HiddenBlock, beliefs: int, means: int) -> None:
        self.block, self.level = block, (beliefs, means)

    def by_means(self, grid: Grid) -> Iterator[Array]:
        """log p(choices, mean nodes | cell) as [mean, mean, cell], some rows at a time."""
        plan, (beliefs, means) = self.block.plan, self.level
        rules, policy = plan.mean_rules(means), grid.policy
        branches = plan.branches(rules, standard_normal_rule(beliefs + 1))
        sizes = np.array([len(rule.nodes) for rule in rules])
        log_weight = np.add.outer(rules[0].log_weight, rules[1].log_weight) + plan.log_unit.sum()
        tiles = [
            whole_vectors(policy[:, lane : lane + _TILE])
            for lane in range(0, policy.shape[1], _TILE)
        ]
        step = max(1, int(0.05 * len(grid.learning) / self.seconds(grid)))
        for row in range(0, len(grid.learning), step):
            rows = grid.learning[row : row + step]
            parts = [filter_rows(plan.run, branches, rows, tile, sizes, beliefs) for tile in tiles]
            joint = np.moveaxis(
                np.concatenate(parts, axis=3)[..., : policy.shape[1]], 0, 2
            ).reshape(*sizes, -1)
            yield joint + log_weight[..., None]

    def log_likelihood(self, grid: Grid) -> Array:
        if not self.has_summed(grid):
            totals, firsts, seconds = [], [], []
            for joint in self.by_means(grid):
                peak = joint.max(axis=(0, 1))
                shares = np.exp(np.maximum(joint - peak, -200))
                total = shares.sum(axis=(0, 1))
                totals.append(peak + np.log(total))
                firsts.append(shares.sum(axis=1) / total)
                seconds.append(shares.sum(axis=0) / total)
            self._grid, self._total = grid, np.hstack(totals)
            self._shares = np.hstack(firsts), np.hstack(seconds)  # p(mean node | cell)
        return self._total

    def _estimate(self, mass: Array, cells: Array | slice = slice(None)) -> Estimate:
        fine = [
            np.einsum("i,im->m", np.einsum("ic,c->i", share[:, cells], mass), rule.spread)
            for share, rule in zip(
                self._shares, self.block.plan.mean_rules(self.level[1]), strict=True
            )
        ]
        return Estimate(mass, np.maximum(fine, 0))

    def _rivals(self) -> list["Filtered"]:
        beliefs, means = map(LADDER.index, self.level)
        steps = (1, 0), (2, 0), (0, 1), (0, 2)
        return [Filtered(self.block, LADDER[beliefs + i], LADDER[means + j]) for i, j in steps]

    def appraise(self, grid: Grid, verdict: Verdict) -> tuple[Array, Comparison]:
        if grid is not self._appraised:
            self._appraised, self._contest = grid, (*grid.thinned(_RIVAL_NODES), self._rivals())
        own, (thin, cells, methods) = self.log_likelihood(grid), self._contest
        log_mass = verdict.log_mass[cells] - log_sum(verdict.log_mass[cells])
        rivals = [
            rival._estimate(
                np.exp(np.minimum(log_mass + rival.log_likelihood(thin) - own[cells], 9))
            )
            for rival in methods
        ]
        comparison = Comparison(thin, self._estimate(np.exp(log_mass), cells), rivals)
        return self._estimate(verdict.mass).mean_mass, comparison

    @staticmethod
    def errors_by_source(gaps: Array) -> tuple[Array, Array]:
        """For belief nodes and mean nodes: the gap to the rivals, and the gap between them."""
        near, far = gaps[0::2], gaps[1::2]
        return 1.3 * np.maximum(np.abs(near), np.abs(far)), np.abs(far - near)

    def error(self, gaps: Array) -> Array:
        return np.sum(self.errors_by_source(gaps), axis=(0, 1))

    def seconds(self, grid: Grid) -> float:
        run, (beliefs, means) = self.block.run, self.level
        splits_in_two = isinstance(self.block.payoff, TwoValued) and run.choice.min() != NO_ARM
        carry = 0.2 if splits_in_two else 0.5  # as measured
        per_node = 2 * len(run.choice) + len(run.hidden) * (1 + carry * beliefs)
        per_cell = means**2 * (self._node_pairs * per_node + 3 * len(run.choice))
        per_row = means * len(run.hidden) * (1200 + 150 * beliefs**2)
        return 1e-9 * (grid.size * per_cell + len(grid.learning) * per_row)

    @cached_property
    def _node_pairs(self) -> float:
        """On an average trial. A belief that can take few values needs few nodes."""
        log_nodes = np.minimum(self.block.log_beliefs, math.log(self.level[0]))
        return float(np.exp(log_nodes[0] + log_nodes[1]).sum() / log_nodes.shape[1])

    def appraisal_seconds(self, grid: Grid) -> float:
        if grid is self._appraised:
            return 0.0
        if max(self.level) > LADDER[-3]:
            return math.inf
        beliefs, means = self.level
        if (
            max(8 * beliefs**2 * means * len(self.block.run.hidden), 4 * means * grid.size)
            > MAX_ARRAY
        ):
            return math.inf
        thin = grid.thinned(_RIVAL_NODES)[0]
        return sum(rival.seconds(thin) for rival in self._rivals())

    def mean_shares(self, grid: Grid) -> Array:
        """p(mean node, mean node | cell, data), as [mean, mean, cell]."""
        joint = np.concatenate(list(self.by_means(grid)), axis=2)
        return np.exp(joint - log_sum(joint.reshape(-1, grid.size)))
