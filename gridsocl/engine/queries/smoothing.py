"""What a fit says about single trials, given all the data.

A fit keeps only its weighted parameter points. They are *scattered* by a sampler, or are a grid's
*cells*, each at one *node* of every parameter's axis. The smoother gives them paths through each
block's hidden trials (see `hidden.paths`), which are draws from the posterior. Answers about the
end of a block come from `ends`. Answers about each trial come from replaying the paths. What they
fill in is `fillings[field, hidden row, path]`, where field 0 is the series that was chosen.

Of n paths, a point is due n × its mass × its *gain*. The gain favours the tails, on which the sds
rest, and the paths' weights undo it. The points are then *thinned*: one that is due less than some
threshold is kept with a chance in proportion, and raised to it (Fearnhead and Clifford 2003).

Means are *steady* if they never change. The process `Steady` is the usual kind, whose prior is on
the means of a reward family. Means that change are drawn as whole histories, given the seen rewards
alone. Each particle *follows* one history, and its weight then takes in what the choices say of it.
If the learner may have played unseen before a block, `n_earlier` hidden rows come ahead of its own.

A *situation* is one context in one block. Its *place* is its position in the block, and it has a
*turn* on each trial that may show it. A *series* is one arm in one place (see `problem`). A *lane*
holds one path, as numbers in *slots* (`base.layout`). A mean in *units* is measured from the reward
family's offset, in its sigma or its two values' gap.
"""

import math
from functools import cached_property

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, kernel
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.base.resampling import MIDWAY, drawn, thin
from gridsocl.engine.fitting import Likelihood, Solution
from gridsocl.engine.hidden import Paths, PathSampler
from gridsocl.engine.payoffs import BlockMeans, PathMeans, Steady
from gridsocl.engine.placing import tail_gain
from gridsocl.engine.problem import Problem
from gridsocl.engine.queries.design import Design
from gridsocl.engine.queries.replay import Tally, tally_paths, trace_state
from gridsocl.engine.queries.weighted_paths import WeightedPaths, advance

# How many paths a block gets. Replaying them costs paths times rows, which is their "work".
#
#     paths = _USUAL_WORK / rows, within _FEWEST_PATHS and MOST_PATHS
#
# The usual work takes about 0.05 s, and the fewest paths give a moment to 0.01 sds.
MOST_PATHS = 1 << 18
_FEWEST_PATHS = 1 << 13
_USUAL_WORK = 2e7
# A sampled fit is only as exact as its particles, so more paths than those gain little:
#
#     paths ≤ max(the fit's particles, _FEWEST_SAMPLED_PATHS, _FREE_WORK / rows)
_FEWEST_SAMPLED_PATHS = 1 << 15
_FREE_WORK = 2e6  # too little to be worth saving

# How many points get paths through hidden trials. Each costs a run of the filter, and having fewer
# adds the noise of thinning.
_USUAL_POINTS_WITH_PATHS = 1 << 13
_SECONDS_FOR_MORE_POINTS = 0.02  # more get paths if their exact filter runs take no longer
# A sampled run's paths are biased by about one over its particles, so fewer and longer runs are
# better. A sampler's scattered points are thinned in spatial order, so this many give the moments.
_POINTS_WITH_SAMPLED_PATHS = 1 << 11
_FEWEST_PATHS_AT_A_POINT = 4.0  # a point that is due fewer is thinned, which saves its run
_LIGHTEST_KEPT = 0.1  # in paths: when points are few, even one this light is kept as it is
# A fit needs more particles than its queries do, as it must also settle the parameters' tails.
_PARTICLE_SHARE_FOR_MOMENTS = 1 / 2
_PARTICLE_SHARE_FOR_DRAWS = 1 / 4

# Changing means are drawn whole, which costs draws times rows times arms.
_FEWEST_DRAWS_OF_MEANS = 1 << 14  # which leave a mean with a standard error of 0.01 sds
_MOST_DRAWS_OF_MEANS = 1 << 16
_QUICK_MEANS = 1 << 22  # take about 0.1 s

MEAN_ROUNDING = 0.02  # in sds: paths whose means are this close share one posterior for them
_SURE = 1 - 1e-12  # a hidden choice with this probability counts as known

_SEED_OF_PATHS = 1  # fixed, so that a query always gives the same answer
_SEED_OF_MEANS = 0  # the same, for the paths of changing means
SEED_RANGE = 1 << 20  # of drawn seeds, which must fit in 64 bits after `PathSampler` shifts them

_INTERVAL_DRAWS = 1024  # stratified, they give an interval's ends to a few hundredths of an sd
_MORE_INTERVAL_DRAWS = 4096  # to cover hidden trials too, or more than a few parameters
_MOST_FEW_PARAMETERS = 2
_FEWEST_INTERVAL_DRAWS = 100
_MOST_TRACED = 1 << 26  # rows times arms times draws


def draws_of_means(problem: Problem) -> int:
    """How many paths of changing means a query draws: a power of two, as many as are quick."""
    quick = max(_QUICK_MEANS // max(len(problem.rows) * problem.n_arms, 1), _FEWEST_DRAWS_OF_MEANS)
    return min(1 << (quick.bit_length() - 1), _MOST_DRAWS_OF_MEANS)


@kernel
def _changes(trace: Array) -> tuple[Array, Array]:
    """[change, draw]: each `trace[row, arm]` that differs from the row before.

    Also returns, as [row, arm], the position of the arm's latest change.
    """
    n_rows, n_arms, size = trace.shape
    changes = np.empty((n_rows * n_arms, size), trace.dtype)
    latest = np.empty((n_rows, n_arms), np.int64)
    count = 0
    for row in range(n_rows):
        for arm in range(n_arms):
            draws = trace[row, arm]
            before = trace[max(row - 1, 0), arm]
            is_new = row == 0
            for i in range(size):
                is_new |= draws[i] != before[i]
            if is_new:
                vecmath.copy(draws, changes[count])
                latest[row, arm] = count
                count += 1
            else:
                latest[row, arm] = latest[row - 1, arm]
    return changes[:count], latest


def _quantiles_of(trace: Array, levels: tuple[float, float]) -> Array:
    """[level, row, arm], from `trace[row, arm, draw]`."""
    size = trace.shape[2]
    # Most states of most arms are as they were on the last row, and are not sorted again.
    new, latest = _changes(trace)
    new.sort()
    positions = np.clip(np.multiply(levels, size) - 0.5, 0, size - 1)
    below = np.minimum(positions.astype(int), size - 2)
    shares = positions - below
    found = (1 - shares) * new[:, below] + shares * new[:, below + 1]
    return found.T[:, latest]


class Smoother:
    def __init__(
        self, problem: Problem, solution: Solution, likelihood: Likelihood | None = None
    ) -> None:
        """`likelihood` is the problem's, if the caller already has it.

        Drawing paths may redraw the changing means in its filter.
        """
        self.problem = problem
        self.solution = solution
        self._likelihood = likelihood
        self._paths: dict[int, Paths] = {}
        self._ends: dict[int, WeightedPaths] = {}

    @property
    def likelihood(self) -> Likelihood:
        if self._likelihood is None:
            self._likelihood = Likelihood(self.problem)
        return self._likelihood

    def seen_means(self, block: int) -> list[BlockMeans]:
        """By place: a block's means given its seen rewards alone."""
        if block not in self.problem.hidden_blocks:
            return list(map(self.likelihood.seen.block, self.problem.situations.at[block].tolist()))
        return self.likelihood.filter.means[self.problem.hidden_blocks.index(block)]

    # Paths.

    def _sampler(
        self, block: int, points: Array, shares: Array, seed: int, is_traced: bool = True
    ) -> PathSampler:
        """For about `shares` paths at each of `points`. Their `point` is a position in `points`."""
        particle_filter = self.likelihood.filter
        # All particles follow one set of drawn changing means. The fit may have left another.
        if self.problem.process.is_random:
            particle_filter.redraw_means(draws_of_means(self.problem), _SEED_OF_MEANS)
        values = self.problem.model.with_constants(self.solution.values[:, points])
        return PathSampler(particle_filter, block, values, shares, seed, is_traced)

    @property
    def _work_per_path(self) -> float:
        """In rows of a task with two arms."""
        return len(self.problem.rows) * self.problem.n_arms / 2

    def paths(self, block: int) -> Paths:
        """The usual number of weighted paths through a block. They are drawn once, and kept."""
        if block not in self._paths:
            size = min(max(_USUAL_WORK / self._work_per_path, _FEWEST_PATHS), MOST_PATHS)
            is_all_sampled = self.solution.particles and self.solution.scattered is not None
            most_points = _POINTS_WITH_SAMPLED_PATHS if is_all_sampled else math.inf
            self._paths[block] = self._draw_paths(block, size, most_points, is_traced=True)
        return self._paths[block]

    def n_branches(self, block: int) -> float:
        """How many ways the block's hidden trials may have gone, or infinity if too many."""
        if block not in self.problem.hidden_blocks:
            return 1
        return self.likelihood.filter.counts[self.problem.hidden_blocks.index(block)]

    def new_paths(self, block: int, most: int) -> Paths:
        """At most about `most` weighted paths through a block, for a forward pass to go on from.

        They are not kept, and their `fillings` have only the last hidden row.
        """
        most_points = math.inf  # Later trials may favour any of them.
        all_fit = self.n_branches(block) * len(self.solution.mass) <= most
        # If every branch at every point would fit, lighter paths can be kept as they are.
        size = most / _LIGHTEST_KEPT if all_fit and block in self.problem.hidden_blocks else most
        return self._draw_paths(block, size, most_points, is_traced=False)

    def _draw_paths(self, block: int, size: float, most_points: float, is_traced: bool) -> Paths:
        """At most about `size`, whose weights sum to one.

        The last two arguments are for a block with hidden trials (see `PathSampler`).
        """
        gain = tail_gain(self.solution.values, self.solution.mass)
        due = self.solution.mass * gain  # each point's share of the paths
        if block in self.problem.hidden_blocks:
            paths = self._through_hidden(block, due, size, most_points, is_traced)
        else:
            lightest = 1.0 if len(due) > size else _LIGHTEST_KEPT
            points, shares = thin(due * size, lightest, MIDWAY)
            statistics = self.problem.seen_statistics[:, block]
            paths = Paths.with_nothing_hidden(points, shares, statistics)
        weight = paths.weight / gain[paths.point]
        return paths._replace(weight=weight / weight.sum())

    def _through_hidden(
        self, block: int, due: Array, size: float, most_points: float, is_traced: bool
    ) -> Paths:
        """Paths from runs of the filter, with each point's weight in proportion to its `due`."""
        particles = self.solution.particles
        if particles:
            free_paths = _FREE_WORK / self._work_per_path
            size = min(size, max(particles, _FEWEST_SAMPLED_PATHS, free_paths))
        affordable_points = _SECONDS_FOR_MORE_POINTS / self.likelihood.filter.exact_seconds
        n_points = min(max(affordable_points, _USUAL_POINTS_WITH_PATHS), most_points)
        fewest_at_a_point = max(size / n_points, _FEWEST_PATHS_AT_A_POINT)
        points, shares = thin(due * size, fewest_at_a_point, MIDWAY)
        sampler = self._sampler(block, points, shares, _SEED_OF_PATHS, is_traced)
        paths = sampler.weighted(_PARTICLE_SHARE_FOR_MOMENTS * particles)
        point_in_fit = points[paths.point]
        return paths._replace(point=point_in_fit)

    def paths_at(self, block: int, points: Array, rng: np.random.Generator) -> Paths:
        """One path at each of `points`, in their order."""
        if block not in self.problem.hidden_blocks:
            statistics = self.problem.seen_statistics[:, block]
            return Paths.with_nothing_hidden(points, np.ones(len(points)), statistics)
        distinct, counts = np.unique(points, return_counts=True)
        # Paths are picked by even steps along the points, as the points themselves may have been.
        # In the fit's order the two would keep step, and a path would depend on its point's rank.
        mixed = rng.permutation(len(distinct))
        distinct = distinct[mixed]
        shares = counts[mixed].astype(float)
        sampler = self._sampler(block, distinct, shares, int(rng.integers(SEED_RANGE)))
        paths = sampler.even(_PARTICLE_SHARE_FOR_DRAWS * self.solution.particles)
        # Group the paths by point, in random order within each, and deal them to the positions in
        # `points` that asked for that point.
        paths_by_point = np.lexsort((rng.random(len(points)), distinct[paths.point]))
        positions_by_point = np.argsort(points, kind="stable")
        order = np.empty(len(points), int)
        order[positions_by_point] = paths_by_point
        return paths.take(order)._replace(point=points)

    def values_of(self, paths: Paths) -> Array:
        """[parameter slot, path]."""
        return self.problem.model.with_constants(self.solution.values[:, paths.point])

    def states_of(self, block: int, paths: Paths) -> Array:
        """[slot, path], at the end of the block."""
        if block in self.problem.hidden_blocks:
            return paths.states
        step = self.problem.step
        layout = step.layout
        lanes = at.scratch_lanes(layout)
        values = self.values_of(paths)
        parts = []
        for first in range(0, len(paths.point), at.MAX_LANES):
            some = values[:, first : first + at.MAX_LANES]
            lanes[layout.parameters : layout.states, : some.shape[1]] = some
            advance(step.seen, lanes, some.shape[1], self.problem.block_rows(block))
            parts.append(lanes[layout.states : layout.counts, : some.shape[1]].copy())
        return np.hstack(parts)

    def means_of(self, block: int, paths: Paths) -> list[PathMeans]:
        """By place: the arms' means on their last turn."""
        if block not in self.problem.hidden_blocks:
            return list(self.seen_means(block))
        among_hidden = self.problem.hidden_blocks.index(block)
        return self.likelihood.filter.given(among_hidden, paths.held, MEAN_ROUNDING)

    def ends(self, block: int) -> WeightedPaths:
        """The posterior at the end of a block."""
        if block not in self._ends:
            paths = self.paths(block)
            self._ends[block] = WeightedPaths(
                problem=self.problem,
                weight=paths.weight,
                values=self.values_of(paths),
                states=self.states_of(block, paths),
                means=self.means_of(block, paths),
                statistics=paths.statistics,
                design=Design.of(self.problem, block),
                earlier=paths.earlier,
                previous=paths.fillings[0, -1] if paths.fillings.size else None,
            )
        return self._ends[block]

    # The learner on each trial.

    @cached_property
    def _replayed_together(self) -> list[tuple[int, Array]]:
        """Sets of rows, each with a block whose paths serve for it. All the seen blocks are one."""
        problem = self.problem
        if not problem.hidden_blocks:
            return [(0, np.arange(len(problem.rows)))]
        block_of = np.repeat(np.arange(problem.n_blocks), np.diff(problem.bounds))
        parts = [(block, np.flatnonzero(block_of == block)) for block in problem.hidden_blocks]
        seen = np.flatnonzero(~np.isin(block_of, problem.hidden_blocks))
        if len(seen):
            parts.append((int(block_of[seen[0]]), seen))
        return parts

    @cached_property
    def tally(self) -> Tally:
        """Over all the problem's rows."""
        problem = self.problem
        parts = self._replayed_together
        found = []
        for block, rows in parts:
            paths = self.paths(block)
            tally = tally_paths(
                problem.step,
                problem.rows[rows],
                values=self.values_of(paths),
                fillings=paths.fillings,
                weight=paths.weight,
                origin=problem.model.origin,
            )
            found.append(tally)
        order = np.argsort(np.concatenate([rows for _, rows in parts]))
        return Tally(*(np.concatenate(field)[order] for field in zip(*found, strict=True)))

    def between_nodes(self, points: Array, uniforms: Array) -> Array:
        """The points' values, each moved within its cell so that every marginal stays right."""
        solution = self.solution
        if solution.nodes is None:
            return solution.values[:, points]
        values = np.empty((len(solution.axes), len(points)))
        for index, axis in enumerate(solution.axes):
            nodes = solution.nodes[index, points]
            below = np.cumsum(axis.mass)[nodes] - axis.mass[nodes] * uniforms[index]
            values[index] = axis.curve.draws(below)
        return values

    def quantiles(self, state: int, levels: tuple[float, float]) -> Array:
        """Of one state after each row, as [level, row, arm], from stratified draws."""
        problem = self.problem
        n_free = len(self.solution.axes)
        found = np.empty((len(levels), len(problem.rows), problem.n_arms))
        for block, rows in self._replayed_together:
            paths = self.paths(block)
            needs_more = paths.fillings.size or n_free > _MOST_FEW_PARAMETERS
            size = _MORE_INTERVAL_DRAWS if needs_more else _INTERVAL_DRAWS
            affordable = _MOST_TRACED // (len(rows) * problem.n_arms)
            size = max(min(size, affordable), _FEWEST_INTERVAL_DRAWS)
            order = np.arange(len(paths.point))
            if n_free:
                order = np.lexsort(self.solution.values[::-1, paths.point])
            picks = order[drawn(paths.weight[order], size)]
            free = self.between_nodes(paths.point[picks], sequences.sobol_levels(n_free, size))
            values = problem.model.with_constants(free)
            fillings = paths.fillings[..., picks]
            trace = trace_state(problem.step, problem.rows[rows], values, fillings, state)
            found[:, rows] = _quantiles_of(trace, levels)
        return found

    # The arms on each trial.

    def has_means(self, situation: int) -> bool:
        """Whether the arms' means are reported there, which takes some feedback."""
        block, place = self.problem.situations.where(situation)
        return Design.of(self.problem, block).has_means(place)

    def means_on(
        self, situation: int, paths: Paths, turns: Array | None, rng: np.random.Generator
    ) -> Array:
        """A draw of the means on each path, as [turn, arm, path]. Steady ones have one row.

        The paths are of the situation's block. `turns` are among its own, or None for them all.
        """
        problem = self.problem
        block, place = problem.situations.where(situation)
        size = len(paths.point)
        is_hidden = block in problem.hidden_blocks
        if problem.process.is_steady:
            uniforms = rng.random((problem.n_arms, size))
            if not is_hidden and isinstance(problem.process, Steady):
                # The fit has these means' marginals already.
                pairs = zip(self.solution.means[situation], uniforms, strict=True)
                return np.array([[marginal.curve.draws(own) for marginal, own in pairs]])
            return self.means_of(block, paths)[place].draw(np.arange(size), uniforms)[None]
        if problem.n_earlier:
            own = np.arange(len(problem.trials_of(block))) if turns is None else turns
            turns = problem.n_earlier + own
        if is_hidden:
            among_hidden = problem.hidden_blocks.index(block)
            drawn_means = self.likelihood.filter.followed(among_hidden, place, turns)
            units = drawn_means[..., paths.followed]  # Each path followed one of those draws.
        else:
            units = self.seen_means(block)[place].paths(size, int(rng.integers(SEED_RANGE)), turns)
        return problem.bandit.family.from_units(np.broadcast_to(units, (*units.shape[:2], size)))

    def hidden_slots(self, trials: Array) -> Array:
        """Where some hidden trials of one block are in its `Paths.fillings`."""
        problem = self.problem
        is_in_block = problem.situations.block == problem.situations.block[trials[0]]
        hidden = np.flatnonzero(problem.is_hidden & is_in_block)
        return problem.n_earlier + np.searchsorted(hidden, trials)

    def places_reached(self, trial: int) -> Array:
        """The probability that a hidden trial was in each place."""
        paths = self.paths(int(self.problem.situations.block[trial]))
        (series,) = paths.fillings[0, self.hidden_slots(np.array([trial]))].astype(int)
        places = series // self.problem.n_arms
        return np.bincount(places, paths.weight, self.problem.situations.n_places)

    def paying_means(
        self, trials: Array, outcome: str | None = None
    ) -> list[list[tuple[float, Marginal]]]:
        """For each of one block's hidden `trials`: the chosen arm's mean reward or `outcome`.

        Each is a mixture over what was chosen, as a list of (probability, marginal).
        """
        problem = self.problem
        block = int(problem.situations.block[trials[0]])
        paths = self.paths(block)
        choices = paths.fillings[0, self.hidden_slots(trials)].astype(int)
        if outcome is None and not problem.process.is_steady:
            paying = self._changing_means(block, trials, choices)
            return [[(1.0, Marginal.of_sample(values, paths.weight))] for values in paying]

        def marginal(series: int, weight: Array) -> Marginal:
            place, arm = divmod(series, problem.n_arms)
            ends = self.ends(block)
            means = ends.means[place] if outcome is None else ends.further_means(outcome, place)
            return means.marginal(arm, weight)

        found = []
        unconditional: dict[int, Marginal] = {}  # which every trial with a known choice shares
        for chosen in choices:
            shares = np.bincount(chosen, paths.weight)
            likeliest = int(shares.argmax())
            if shares[likeliest] > _SURE:
                if likeliest not in unconditional:
                    unconditional[likeliest] = marginal(likeliest, paths.weight)
                found.append([(1.0, unconditional[likeliest])])
            else:
                possible = np.flatnonzero(shares > 1 - _SURE).tolist()
                found.append(
                    [(shares[s], marginal(s, paths.weight * (chosen == s))) for s in possible]
                )
        return found

    def _changing_means(self, block: int, trials: Array, choices: Array) -> Array:
        """[trial, path]: the mean of the series in `choices[trial, path]`."""
        situations = self.problem.situations
        places, arms = np.divmod(choices, self.problem.n_arms)
        found = np.empty(choices.shape)
        for place in np.unique(places).tolist():
            is_there = places == place
            some = is_there.any(axis=1)
            situation = int(situations.at[block, place])
            turns = np.searchsorted(situations.trials_of(situation), trials[some])
            means = self.means_on(situation, self.paths(block), turns, np.random.default_rng(0))
            paying = np.take_along_axis(means, arms[some, None], axis=1)[:, 0]
            found[is_there] = paying[is_there[some]]
        return found
