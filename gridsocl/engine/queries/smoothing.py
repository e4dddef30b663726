"""What a fit says about single trials, given all the data. It all comes from weighted paths."""

from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse, special

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import sequences, tuning
from gridsocl.engine.base.jit import Array, call_step, lean_kernel
from gridsocl.engine.base.marginal import Curve, Marginal
from gridsocl.engine.base.resampling import drawn, thin
from gridsocl.engine.fitting import Likelihood, Solution, scattered
from gridsocl.engine.hidden import Paths
from gridsocl.engine.learner import score_rows, whole_vectors
from gridsocl.engine.payoffs import ArmMean, Cases
from gridsocl.engine.problem import Problem
from gridsocl.engine.queries.replay import Tally, tally_paths, trace_state

_FINENESS = 3.0  # of the means' nodes beside a fit's, since draws are taken between them
_PRECISION = 0.02
_MEAN_PATHS = 4096
_RAKINGS = 30
_TRACED_VALUES = 1 << 26


@lean_kernel
def advance(seen: int, lanes: Array, count: int, rows: Array) -> None:
    score_rows(seen, lanes, count, rows)


@lean_kernel
def choose(open_step: int, lanes: Array, count: int, row: Array) -> None:
    call_step(open_step, lanes, whole_vectors(count), row, at.CHOOSE)


def sobol_levels(dimension: int, count: int) -> Array:
    return (np.resize(sequences.sobol()[dimension], count) + 0.5) / sequences.LEVELS


class Smoother:
    def __init__(self, problem: Problem, solution: Solution) -> None:
        self.problem, self.solution, self.model = problem, solution, problem.model
        self._paths: dict[int, Paths] = {}
        self._cases: dict[int, list[tuple[ArmMean, Cases]]] = {}

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.problem)

    def _filtered(self, block: int, points: Array, shares: Array, seed: int, even: bool) -> Paths:
        found, values = (
            self.likelihood.filter,
            self.model.with_constants(self.solution.values[:, points]),
        )
        if self.likelihood.seen.changing and found.means_drawn[0] < _MEAN_PATHS:
            found.redraw_means(4 * _MEAN_PATHS, 0)
        branches = self.solution.branches / (4 if even else 2)
        paths = found.paths(block, values, shares, branches, seed, even)
        return paths._replace(point=points[paths.point])

    def paths(self, block: int, most: int | None = None) -> Paths:
        """At most about `most` paths through a block. They are kept if that is not given."""
        if most is None and block in self._paths:
            return self._paths[block]
        problem, mass = self.problem, self.solution.mass
        work = len(problem.rows) * max(problem.n_arms / 2, 1)
        size = most or min(max(tuning.REPLAY_WORK / work, 8192), tuning.MOST_PATHS)
        if block in problem.hidden_blocks:
            if self.solution.branches:
                size = min(size, max(self.solution.branches, 1 << 15, 2e6 / work))
            points, shares = thin(mass * size, max(size / 8192, 4.0), 0.5)
            paths = self._filtered(block, points, shares, 1, even=False)
        else:
            points, shares = thin(mass * size, 1.0 if len(mass) > size else 0.1, 0.5)
            paths = Paths(points, shares, np.zeros((2, 0, len(points))), np.zeros((0, len(points))))
        paths = paths._replace(weight=paths.weight / paths.weight.sum())
        if most is None:
            self._paths[block] = paths
        return paths

    def values_of(self, paths: Paths) -> Array:
        return self.model.with_constants(self.solution.values[:, paths.point])

    def _parts(self) -> list[tuple[int, Array]]:
        """A block that stands for each set of rows that is replayed at once, and those rows."""
        problem = self.problem
        block_of = np.repeat(np.arange(problem.n_blocks), np.diff(problem.bounds))
        parts = [(block, np.flatnonzero(block_of == block)) for block in problem.hidden_blocks]
        seen = np.flatnonzero(~np.isin(block_of, problem.hidden_blocks))
        return parts + ([(int(block_of[seen[0]]), seen)] if len(seen) else [])

    @cached_property
    def tally(self) -> Tally:
        """Over all the problem's rows."""
        problem, parts, found = self.problem, self._parts(), []
        for block, rows in parts:
            paths = self.paths(block)
            arrays = problem.rows[rows], self.values_of(paths), paths.fillings, paths.weight
            found.append(tally_paths(problem.step, *arrays, self.model.origin))
        order = np.argsort(np.concatenate([rows for _, rows in parts]))
        return Tally(*(np.concatenate(field)[order] for field in zip(*found, strict=True)))

    def between_nodes(self, points: Array, levels: Array) -> Array:
        """The points' values, each moved within its cell so that every marginal stays right."""
        solution = self.solution
        if solution.nodes is None:
            return solution.values[:, points]
        values = np.empty((len(solution.axes), len(points)))
        for index, (axis, nodes) in enumerate(
            zip(solution.axes, solution.nodes[:, points], strict=True)
        ):
            values[index] = axis.curve.quantile(
                np.cumsum(axis.mass)[nodes] - axis.mass[nodes] * levels[index]
            )
        return values

    def quantiles(self, state: int, levels: tuple[float, float]) -> Array:
        """Of one state after each row, as [2, row, arm], from stratified draws."""
        problem, solution = self.problem, self.solution
        out = np.empty((2, len(problem.rows), problem.n_arms))
        for block, rows in self._parts():
            paths = self.paths(block)
            size = tuning.INTERVAL_DRAWS * (
                4 if paths.fillings.size or len(solution.axes) > 2 else 1
            )
            size = max(min(size, _TRACED_VALUES // (len(rows) * problem.n_arms)), 100)
            order = (
                np.lexsort(solution.values[::-1, paths.point])
                if solution.axes
                else np.arange(len(paths.point))
            )
            picks = order[drawn(paths.weight[order], size)]
            offsets = (np.arange(size) * np.sqrt([2, 3, 5, 7, 11, 13, 17, 19])[:, None]) % 1
            values = self.model.with_constants(self.between_nodes(paths.point[picks], offsets))
            trace = trace_state(
                problem.step, problem.rows[rows], values, paths.fillings[..., picks], state
            )
            trace.sort(axis=2)
            for side, level in enumerate(levels):
                below, share = divmod(min(max(level * size - 0.5, 0), size - 1.001), 1)
                pair = trace[..., int(below) : int(below) + 2]
                out[side, rows] = (1 - share) * pair[..., 0] + share * pair[..., 1]
        return out

    def last_lanes(self, block: int, paths: Paths, lanes: Array) -> None:
        """Fill `lanes` with the paths' parameters and their states at the end of the block."""
        step, size = self.problem.step, len(paths.point)
        lanes[step.layout.parameters : step.layout.states, :size] = self.values_of(paths)
        if block in self.problem.hidden_blocks:
            lanes[step.layout.states : step.layout.label + 1, :size] = paths.last
        else:
            advance(step.seen, lanes, size, self.problem.block_rows(block))

    def next_chances(self, block: int, row: Array) -> Array:
        """[arm, path]: each path's weight, shared among the arms as it would choose on `row`."""
        step, paths = self.problem.step, self.paths(block)
        lanes, found = at.scratch_lanes(step.layout), []
        for first in range(0, len(paths.point), at.MAX_LANES):
            part = Paths(*(field[..., first : first + at.MAX_LANES] for field in paths))
            self.last_lanes(block, part, lanes)
            choose(step.open, lanes, len(part.point), row)
            found.append(
                lanes[at.FIRST_CHANCE : step.layout.parameters, : len(part.point)] * part.weight
            )
        return np.hstack(found)

    def _depends_on_paths(self, block: int) -> bool:
        return block in self.problem.hidden_blocks and self.problem.trials.schedule is None

    def _conditionals(self, block: int, paths: Paths) -> list[tuple[ArmMean, Cases]]:
        layout, means = (
            self.problem.step.layout,
            self.likelihood.seen.conditionals(block, _FINENESS),
        )
        counts, sums = (
            paths.last[layout.counts - layout.states :],
            paths.last[layout.sums - layout.states :],
        )
        return [
            (mean, mean.cases(counts[arm], sums[arm], _PRECISION)) for arm, mean in enumerate(means)
        ]

    def means_given(self, block: int, arm: int, weights: Array) -> list[Marginal]:
        """An arm's mean on the block's last trial, under each column of weights on the paths."""
        if self.model.change and self._depends_on_paths(block):
            values = self.mean_paths(block, self.paths(block), np.array([-1]))[0, arm]
            return [Marginal.of_sample(values, weight + 1e-300) for weight in weights.T]
        if not self._depends_on_paths(block):
            return [self.solution.means[block][arm]] * weights.shape[1]
        if block not in self._cases:
            self._cases[block] = self._conditionals(block, self.paths(block))
        mean, cases = self._cases[block][arm]
        return [mean.marginal(cases, weight + 1e-300) for weight in weights.T]

    def paying_means(
        self, block: int, steps: Array, wanted: Array
    ) -> list[list[tuple[float, Marginal]]]:
        """For the `wanted` of the block's hidden `steps`: the chosen arm's mean, as a mixture."""
        paths, found = self.paths(block), []
        changing = (
            None if self.likelihood.seen.is_steady else self.mean_paths(block, paths, steps[wanted])
        )
        whole: dict[int, Marginal] = {}
        for index, chosen in enumerate(paths.fillings[0, wanted].astype(int)):
            if changing is not None:
                values = changing[index, chosen, np.arange(len(chosen))]
                found.append([(1.0, Marginal.of_sample(values, paths.weight))])
                continue
            shares, parts = np.bincount(chosen, paths.weight), []
            for arm in np.flatnonzero(shares > 1e-12).tolist():
                is_sure = shares[arm] > 1 - 1e-12
                if not (is_sure and arm in whole):
                    (mean,) = self.means_given(
                        block, arm, (paths.weight * (chosen == arm))[:, None]
                    )
                    whole |= {arm: mean} if is_sure else {}
                parts.append((shares[arm], whole[arm] if is_sure else mean))
            found.append(parts)
        return found

    def mean_paths(
        self, block: int, paths: Paths, steps: Array | None = None, seed: int = 0
    ) -> Array:
        """Changing means to go with the paths, as [trial, arm, path]."""
        seen = self.likelihood.seen
        if self._depends_on_paths(block):
            labels = paths.last[-1].astype(int)
            units = seen.paths(block, *self.likelihood.filter.means_drawn, steps)[..., labels]
        else:
            units = seen.paths(block, len(paths.point), seed, steps)
        return self.model.rewards.from_units(
            np.broadcast_to(units, (*units.shape[:2], len(paths.point)))
        )

    def steady_means(self, block: int, paths: Paths, levels: Array) -> Array:
        """Quantiles `levels[arm, path]` of the means, given each path."""
        if self._depends_on_paths(block):
            pairs = zip(self._conditionals(block, paths), levels, strict=True)
            return np.array([mean.draw(cases, level) for (mean, cases), level in pairs])
        means = zip(self.solution.means[block], levels, strict=True)
        return np.array([mean.curve.quantile(level) for mean, level in means])

    def even_paths(self, block: int, size: int) -> Paths:
        paths = self.paths(block)
        # Like paths go together, so that each kind meets an even spread of Sobol points.
        layout = self.problem.step.layout
        order = np.lexsort([paths.point, *paths.last[layout.counts - layout.states : -1]])
        picks = order[drawn(paths.weight[order], size)]
        return Paths(*(field[..., picks] for field in paths))._replace(
            weight=np.full(size, 1 / size)
        )

    def means_by_trial(self, block: int) -> Array:
        """Equally likely draws of the means, as [trial, arm, draw]. Steady ones have one row."""
        if self.likelihood.seen.is_steady:
            levels = (np.arange(_MEAN_PATHS) + 0.5) / _MEAN_PATHS
            return np.array([[mean.curve.quantile(levels) for mean in self.solution.means[block]]])
        return self.mean_paths(block, self.even_paths(block, _MEAN_PATHS))

    def best(self, block: int) -> Array:
        """The probability that each arm has the highest mean on the block's last trial."""
        change, size = self.model.change, sequences.LEVELS
        if self.likelihood.seen.is_steady and self._depends_on_paths(block):
            levels = np.array([sobol_levels(arm, size) for arm in range(self.problem.n_arms)])
            means = self.steady_means(block, self.even_paths(block, size), levels)
        elif self._depends_on_paths(block) or (change and change.kind == "reversal"):
            means = self.mean_paths(block, self.even_paths(block, 4 * _MEAN_PATHS), np.array([-1]))[
                0
            ]
        else:
            found, offered = np.zeros(self.problem.n_arms), np.flatnonzero(self._on_offer(block))
            found[offered] = best_of([self.solution.means[block][arm].curve for arm in offered])
            return found
        means = np.where(self._on_offer(block)[:, None], means, -np.inf)
        is_best = means == means.max(axis=0)
        return (is_best / is_best.sum(axis=0)).mean(axis=1)

    def _on_offer(self, block: int) -> Array:
        offered: Any = self.problem.trials.offered
        rows = self.problem.trials_of(block)
        return (
            np.ones(self.problem.n_arms, bool)
            if offered is None or not len(rows)
            else offered[rows].any(axis=0)
        )

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, list[tuple[Array, Array]]]:
        """Values [parameter, draw], and each block's fillings and means [trial, arm, draw]."""
        points = rng.permutation(drawn(self.solution.mass, size, rng.random()))
        distinct, counts = np.unique(points, return_counts=True)
        found, empty = [], np.zeros((0, len(points)))
        for block in range(self.problem.n_blocks):
            seed = int(rng.integers(1 << 20))
            paths = Paths(points, np.ones(len(points)), np.zeros((2, *empty.shape)), empty)
            if block in self.problem.hidden_blocks:
                paths = self._filtered(block, distinct, counts.astype(float), seed, even=True)
                order = np.empty(len(points), int)
                order[np.argsort(points, kind="stable")] = np.lexsort(
                    (rng.random(len(points)), paths.point)
                )
                paths = Paths(*(field[..., order] for field in paths))
            if self.problem.model.change or self.problem.trials.schedule is not None:
                means = self.mean_paths(block, paths, seed=seed)
            else:
                means = self.steady_means(
                    block, paths, rng.random((self.problem.n_arms, len(points)))
                )[None]
            found.append((paths.fillings, means))
        return self.between_nodes(points, rng.random((len(self.model.free), size))), found

    def means_by_group(
        self, block: int, arms: list[int], nodes: list[Array], group: Array, size: int
    ) -> Array:
        """[group, node, ...]: the joint of some arms' means, within each group of points."""
        means = [self.solution.means[block][arm] for arm in arms]
        change = self.model.change
        if not self._depends_on_paths(block) and not (change and change.kind == "reversal"):
            joint = np.ones(size)
            for mean, kept in zip(means, nodes, strict=True):
                joint = np.multiply.outer(joint, mean.mass[kept])
            return joint
        paths = self.even_paths(block, tuning.MOST_PATHS if not change else 4 * _MEAN_PATHS)
        if change:
            values = self.mean_paths(block, paths, np.array([-1]))[0]
        else:
            levels = np.random.default_rng(0).random((self.problem.n_arms, len(paths.point)))
            values = self.steady_means(block, paths, levels)
        places = [
            np.searchsorted((mean.values[kept][1:] + mean.values[kept][:-1]) / 2, values[arm])
            for mean, kept, arm in zip(means, nodes, arms, strict=True)
        ]
        shape = [len(kept) for kept in nodes]
        cells = group[paths.point], np.ravel_multi_index(places, shape)
        joint = sparse.coo_array((paths.weight, cells), (size, int(np.prod(shape)))).toarray()
        joint = joint.reshape(size, *shape)
        margins = [np.bincount(group, self.solution.mass, size)]
        margins += [mean.mass[kept] for mean, kept in zip(means, nodes, strict=True)]
        joint += 1e-4 * reduce(np.multiply.outer, margins) + 1e-300  # cells too light to be drawn
        for _ in range(_RAKINGS):  # the draws give the dependence, and the fit the margins
            for axis, margin in reversed(list(enumerate(margins))):
                others = tuple(i for i in range(joint.ndim) if i != axis)
                factor = (margin + 1e-200) / joint.sum(axis=others)
                joint *= np.expand_dims(factor, others)
        joint = joint.reshape(size, -1)
        return (joint / joint.sum(axis=1, keepdims=True)).reshape(size, *shape)


def best_of(curves: list[Curve]) -> Array:
    """The probability that each of some independent values is the highest. Ties are shared."""
    levels = special.ndtr(x := np.linspace(-5, 5, 201))
    weight, found = np.exp(-x * x / 2), []
    for curve in curves:
        values, below = curve.quantile(levels), np.ones(len(x))
        for other in curves:
            if other is not curve:
                strictly = other.probability_below(np.nextafter(values, -np.inf))
                below *= (strictly + other.probability_below(values)) / 2
        found.append(below @ weight)
    return np.array(found) / sum(found)


def solution_of_draws(problem: Problem, values: Array, branches: float) -> Solution:
    """The posterior that equally likely draws `values[parameter, draw]` stand for."""
    priors, likelihood = problem.model.free_priors, Likelihood(problem)
    x = np.array([prior.latent(row) for prior, row in zip(priors, values, strict=True)])
    points = scattered(priors, x, values, np.full(values.shape[1], 1 / values.shape[1]))
    methods = dict.fromkeys(problem.hidden_blocks, "sampled")
    solution = Solution(
        *points, list(likelihood.seen.marginals), 0.0, 0.0, methods, branches * bool(methods)
    )
    smoother = Smoother(problem, solution)
    for block in problem.hidden_blocks:
        weight = smoother.paths(block).weight[:, None]
        solution.means[block] = [
            smoother.means_given(block, arm, weight)[0] for arm in range(problem.n_arms)
        ]
    return solution
