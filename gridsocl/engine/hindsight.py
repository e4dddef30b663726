"""What all the data say about one block: its trials, and its arm means jointly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from gridsocl.engine.arm_means import SeenMeans, path_means
from gridsocl.engine.blas import one_thread
from gridsocl.engine.filtered import Filtered
from gridsocl.engine.grid import Grid
from gridsocl.engine.jit import Array
from gridsocl.engine.likelihood import whole_vectors
from gridsocl.engine.marginal import Curve, Marginal
from gridsocl.engine.methods import MAX_ARRAY, Enumerated, OverPaths
from gridsocl.engine.node_smoother import smooth_row
from gridsocl.engine.payoffs import TwoValued
from gridsocl.engine.problem import NOTHING_HIDDEN, Problem
from gridsocl.engine.restore import restore
from gridsocl.engine.solve import Solution
from gridsocl.engine.tally import Tally, tally_paths

_BINS_PER_SIGMA = 8
_FINE_NORMAL = np.arange(-6, 6.01, 1 / 3)  # even steps, which a density can be read from


class Components(NamedTuple):
    """Part of a mixture in which, within each component, the arm means are independent."""

    mean_mass: Array  # [component, arm, node]
    chosen: Array  # p(component, choice) as [component, slot, arm]; the last slot is the next trial


class Sums(NamedTuple):
    tally: Tally
    chosen_mean: Array  # p(choice, its mean) as [slot, arm, node], with the next trial last


@dataclass(frozen=True, eq=False)
class Hindsight:
    """Needs only what a file stores: the hidden sums are redone at the stored level or higher."""

    problem: Problem
    solution: Solution
    seen: Callable[[], SeenMeans]  # shared by the blocks, and fitted only if one is hidden
    index: int

    @property
    def means(self) -> list[Marginal]:
        return self.solution.means[self.index]

    @cached_property
    def method(self) -> OverPaths | Filtered | None:
        if self.index not in self.solution.methods:
            return None
        return restore(self.problem, self.solution, self.seen(), self.index, finer=True)

    def _empty_tally(self) -> Tally:
        run = self.problem.run(self.problem.rows(self.index))
        return Tally.empty(run, self._reward_bins() if len(run.hidden) else np.arange(2.0))

    @cached_property
    def sums(self) -> Sums:
        tally = self._empty_tally()
        parts = (np.einsum("csa,can->san", p.chosen, p.mean_mass) for p in self._components(tally))
        chosen_mean = np.maximum(reduce(np.add, parts), 0)
        # Cells that the filter skips or leaves unresolved hold a trace of the mass.
        totals = tally.chance.sum(axis=1)
        for sums in tally[:6]:
            sums.T[...] /= totals
        return Sums(tally, chosen_mean)

    @one_thread()
    def best(self) -> Array:
        """The probability that each arm has the highest mean."""
        curves, best = [mean.curve for mean in self.means], np.zeros(len(self.means))
        points = np.unique(
            [curve.quantile(special.ndtr(np.linspace(-5, 5, 161))) for curve in curves]
        )
        points = np.unique([np.nextafter(points, -np.inf), points])  # a fixed mean is a step
        for weight, cdf in self._mean_cdfs(points):
            middle = (cdf[..., 1:] + cdf[..., :-1]) / 2
            for arm in range(len(best)):
                others_lower = np.delete(middle, arm, axis=0).prod(axis=0)
                best[arm] += np.einsum("c,cp,cp->", weight, np.diff(cdf[arm]), others_lower)
        return np.maximum(best, 0) / np.maximum(best, 0).sum()

    def _mean_cdfs(self, points: Array) -> Iterator[tuple[Array, Array]]:
        """Components' weights, and their means' CDFs as [arm, component, point]."""
        if self.method is None:
            yield np.ones(1), np.array([[m.curve.probability_below(points)] for m in self.means])
            return
        to_cdf = [mean.cdf_matrix(points) for mean in self.means]
        for part in self._components(self._empty_tally()):
            cdf = [
                part.mean_mass[:, arm, : len(matrix)] @ matrix for arm, matrix in enumerate(to_cdf)
            ]
            yield part.chosen[:, -1].sum(axis=1), np.array(cdf)

    def _reward_bins(self) -> Array:
        payoff = self.problem.payoff
        if isinstance(payoff, TwoValued):
            return np.array([payoff.low, payoff.high])
        ends = np.array([mean.curve.quantile((1e-6, 1 - 1e-6)) for mean in self.means])
        start, stop = ends.min() - 6 * payoff.sigma, ends.max() + 6 * payoff.sigma
        step = max(payoff.sigma / _BINS_PER_SIGMA, (stop - start) / 8192)
        return np.arange(start, stop + step, step)

    def _components(self, tally: Tally) -> Iterator[Components]:
        method, grid, mass = self.method, self.solution.grid, self.solution.mass
        if method and method.name != Enumerated.name and method.seconds(grid) > 0.02:
            # The fit's error already covers the gap between this grid and every other node of it.
            grid, cells = grid.thinned(stride=2)
            mass = mass[cells] / mass[cells].sum()
        if method is None:
            run = self.problem.run(self.problem.rows(self.index))
            weights = mass.reshape(1, len(grid.learning), -1)
            following = tally_paths(run, NOTHING_HIDDEN, grid.learning, grid.policy, weights, tally)
            yield Components(padded([mean.mass for mean in self.means])[None], following[:, None])
        elif isinstance(method, Filtered):
            yield _smooth(method, grid, mass, tally)
        else:
            run, total = method.block.run, method.log_likelihood(grid)
            for chunk in method.chunks(grid):
                fillings = method.paths.fillings.take(chunk.paths)
                weights = chunk.posterior(mass, total).reshape(-1, *grid.log_prior.shape)
                following = tally_paths(run, fillings, grid.learning, grid.policy, weights, tally)
                chosen = np.eye(run.n_arms)[fillings.choice] * following.sum(axis=1)[:, None, None]
                chosen = np.concatenate([chosen, following[:, None]], axis=1)
                yield Components(path_means(method.block.means.table, fillings), chosen)

    def reward_curve(self, slot: int) -> Curve:
        """The posterior of a hidden Gaussian reward."""
        tally = self.sums.tally
        # Smoothing, with its own blur added back, removes sampling noise and keeps the variance.
        once = ndimage.gaussian_filter1d(tally.histogram[slot], 2.5)
        masses = np.maximum(2 * once - ndimage.gaussian_filter1d(once, 2.5), 0)
        step = tally.bins[1] - tally.bins[0]
        return Curve.from_masses(np.append(tally.bins, tally.bins[-1] + step) - step / 2, masses)

    def chosen_means(self, slot: int) -> list[tuple[float, Marginal]]:
        """For each arm, the probability that it was chosen and its mean's posterior if it was."""
        masses = self.sums.chosen_mean[slot]
        return [
            (row.sum() / masses.sum(), Marginal(mean.axis, row[: len(mean.axis)] / row.sum()))
            if row.sum() > 0
            else (0.0, mean)
            for mean, row in zip(self.means, masses, strict=True)
        ]

    @one_thread()
    def means_given_cell(self, arms: list[int], nodes: list[Array]) -> Array:
        """p(the `nodes` of these arms' means | cell, data), as [cell, node, ...]."""
        method, grid = self.method, self.solution.grid
        if method is None:
            factors = [self.means[arm].mass[None, at] for arm, at in zip(arms, nodes, strict=True)]
            return _outer(factors)
        if isinstance(method, Filtered):
            weights = method.mean_shares(grid).reshape(-1, grid.size)
            parts = iter([(weights, _pair_masses(method))])
        else:
            total, table = method.log_likelihood(grid), method.block.means.table
            parts = (
                (
                    chunk.posterior(np.ones(grid.size), total),
                    path_means(table, method.paths.fillings.take(chunk.paths)),
                )
                for chunk in method.chunks(grid)
            )
        joint = np.zeros((grid.size, *map(len, nodes)))
        for weights, masses in parts:
            factors = [masses[:, arm, at] for arm, at in zip(arms, nodes, strict=True)]
            joint += np.tensordot(weights, _outer(factors), (0, 0))
        return np.maximum(joint, 0)


def padded(rows: list[Array], fill: float = 0.0) -> Array:
    out = np.full((len(rows), max(map(len, rows))), fill)
    for target, row in zip(out, rows, strict=True):
        target[: len(row)] = row
    return out


def _outer(factors: list[Array]) -> Array:
    outer = factors[0]
    for factor in factors[1:]:
        outer = np.einsum("c...,cn->c...n", outer, factor)
    return outer


def _pair_masses(method: Filtered) -> Array:
    first, second = (rule.spread for rule in method.block.plan.mean_rules(method.level[1]))
    return np.stack([np.repeat(first, len(second), axis=0), np.tile(second, (len(first), 1))], 1)


def _smooth(method: Filtered, grid: Grid, mass: Array, tally: Tally) -> Components:
    plan, (beliefs, means) = method.block.plan, method.level
    rules = plan.mean_rules(means)
    branches = plan.branches(rules, (_FINE_NORMAL, np.exp(-(_FINE_NORMAL**2) / 2)), by_reward=True)
    joint = method.mean_shares(grid) * mass
    joint = joint.reshape(*joint.shape[:2], len(grid.learning), -1)
    tile = int(np.clip(MAX_ARRAY // (2 * beliefs**2 * (len(plan.run.choice) + 1)), 1, 64))
    chosen = np.zeros((*joint.shape[:2], len(plan.run.hidden) + 1, 2))
    for row, learning in enumerate(grid.learning):
        held = np.flatnonzero(joint[:, :, row].sum(axis=(0, 1)) > 1e-9)  # a ridge leaves most empty
        for first in range(0, len(held), tile):
            lanes = held[first : first + tile]
            policy = whole_vectors(grid.policy[:, lanes])
            shares = np.zeros((*joint.shape[:2], policy.shape[1]))
            shares[..., : len(lanes)] = joint[:, :, row, lanes]
            chosen += smooth_row(plan.run, branches, learning, policy, shares, beliefs, tally)
    return Components(_pair_masses(method), chosen.reshape(-1, *chosen.shape[2:]))
