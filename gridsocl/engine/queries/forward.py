"""What is known after each trial from the past alone, in one forward pass.

The lanes hold all the points and their branches as one population. When the posterior has moved
too far from where the points were placed, they are placed again by a rough fit of the past.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import tuning, vecmath
from gridsocl.engine.base.jit import Array, lean_kernel
from gridsocl.engine.base.prior import Prior
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.fitting import Likelihood, Solution, solve
from gridsocl.engine.hidden import Runs, Tools, hidden_trial, normalise, seen_reward, take_scores
from gridsocl.engine.learner import explain
from gridsocl.engine.means import SeenMeans
from gridsocl.engine.payoffs import CERTAIN, ArmMean, Cases, MeanFits, fit_means
from gridsocl.engine.problem import Problem
from gridsocl.engine.queries.smoothing import Smoother, advance, best_of, choose, sobol_levels
from gridsocl.errors import InputError

_ROUGH, _FINE = 0.04, 5e-4  # tolerances for placing the points
_BEST_DRAWS = 8192
_stand_in = lru_cache(maxsize=64)(
    lambda prior, rewards: ArmMean(prior, rewards, (0, 0), np.zeros(0), 0)
)


class Scores(NamedTuple):
    """Log probabilities, given the past: of all that a trial showed, and of its choice."""

    total: float
    choice: float


@lean_kernel
def _weighted_moments(weight: Array, rows: Array, out: Array) -> None:
    for k in range(len(rows)):
        values, variance = rows[k], 0.0
        mean = vecmath.dot(weight, values)
        for i in range(len(weight)):
            variance += weight[i] * (values[i] - mean) ** 2
        out[0, k], out[1, k] = mean, math.sqrt(variance)


@lean_kernel
def _weighted_means(weight: Array, rows: Array, out: Array) -> None:
    for k in range(len(rows)):
        out[k] = vecmath.dot(weight, rows[k])


class Forward:
    """`history(n)` is the problem of the first n trials, of which `length` have been taken."""

    def __init__(self, history: Callable[[int], Problem], length: int, time_limit: float) -> None:
        self._history, self.length, self._time_limit = history, length, time_limit
        empty = self.problem = history(0)
        self.model, self.step, self.tools = empty.model, empty.step, Tools.of(empty)
        self._lanes, self._runs = (
            at.new_lanes(self.step.layout.slots),
            Runs.of(np.zeros(1, np.int64)),
        )
        self._priors = [_stand_in(prior, self.model.rewards) for prior in empty.mean_priors]
        self._stand_ins = np.array([(mean.centre, mean.weight) for mean in self._priors])
        self._is_steady = self.model.change is None and empty.trials.schedule is None
        self._block, self._is_stale, self._is_branched = -1, True, False

    def _place(self) -> None:
        problem = self._history(self.length)
        is_cheap = (
            problem.is_hidden.sum() <= 5
            and len(self.model.free) <= 2
            and not (problem.hidden_blocks and self.model.change)
        )
        is_cheap &= (
            self.tools.is_binary or not np.isnan(problem.trials.reward[problem.is_hidden]).any()
        )
        tolerance = _FINE if is_cheap else _ROUGH
        self.solution: Solution = solve(
            Likelihood(problem, tolerance), tolerance, self._time_limit, is_cheap
        )
        self._placed_mass = self._mass = self.solution.mass
        self._is_stale, self._block = False, -1

    def enter(self, block: int) -> None:
        """Make `block` the one that the lanes are in."""
        if self._is_stale:
            self._place()
        if block == self._block:
            return
        problem, layout, lanes = self._history(self.length), self.step.layout, self._lanes
        smoother = Smoother(problem, replace(self.solution, mass=self._mass))
        self._block, self._is_branched = block, block in problem.hidden_blocks
        paths = smoother.paths(block, most=at.MAX_LANES * 7 // 8)
        self._count = size = min(len(paths.point), at.MAX_LANES)
        paths = type(paths)(*(field[..., :size] for field in paths))
        lanes[layout.counts : layout.label, :size] = 0
        smoother.last_lanes(block, paths, lanes)
        lanes[layout.label, :size], lanes[at.WEIGHT, :size] = paths.point, paths.weight
        counts, sums = (
            lanes[layout.counts : layout.sums, :size],
            lanes[layout.sums : layout.label, :size],
        )
        if self._is_steady:
            if self._is_branched:
                centres = [mean.centre for mean in smoother.likelihood.seen.conditionals(block)]
                sums += counts * (centres - self._stand_ins[:, 0])[:, None]
            _, arm, paid = (
                part[problem.trials.block[problem.observations[0]] == block]
                for part in problem.observations
            )
            counts += np.bincount(arm, minlength=layout.n_arms)[:, None]
            sums += np.bincount(arm, paid - self._stand_ins[arm, 0], layout.n_arms)[:, None]
        else:
            self._take_changing_means(problem)
        self._runs.progress[:] = 0, self._is_branched
        if (corrections := self._corrections()) is not None:
            lanes[at.WEIGHT, :size] /= corrections
        normalise(lanes, self._runs, size)
        self._settle()

    def _take_changing_means(self, problem: Problem) -> float:
        """Returns the log evidence that they stand for."""
        known = (
            self.solution if self._is_branched and self.model.change else SeenMeans(problem, 1e-3)
        )
        means = known.means if isinstance(known, Solution) else known.marginals
        self._changing, self._changing_evidence = means[self._block], known.log_evidence
        return known.log_evidence

    def _cases(self, arm: int, lanes: slice | Array, precision: float) -> Cases:
        layout = self.step.layout
        counts, sums = (
            self._lanes[layout.counts + arm, lanes],
            self._lanes[layout.sums + arm, lanes],
        )
        if len(counts) == 1:
            return Cases(counts.copy(), sums.copy(), np.zeros(1, int))
        return self._priors[arm].cases(counts, sums, precision)

    def _fits(self, arm: int, cases: Cases) -> MeanFits:
        mean = self._priors[arm]
        averages = mean.centre + cases.totals / np.maximum(cases.counts, 1)
        return fit_means(mean.prior, self.model.rewards, cases.counts, averages, 1e-4)

    def _corrections(self) -> Array | None:
        """From the stand-ins to the real priors, by lane. It also finds each mean's moments."""
        distinct, found = slice(self._count if self._is_branched else 1), None
        self._real: dict[int, Array] = {}
        for arm, mean in enumerate(self._priors if self._is_steady else ()):
            if mean.is_conjugate:
                continue
            cases = self._cases(arm, distinct, 0.1)
            facts, (counts, totals) = self._fits(arm, cases).facts, cases[:2]
            if self.tools.is_binary:
                wins, losses = mean.centre * mean.weight, (1 - mean.centre) * mean.weight
                won = totals + counts * mean.centre
                assumed = special.betaln(wins + won, losses + counts - won) - special.betaln(
                    wins, losses
                )
            else:
                shrink = mean.weight / (mean.weight + counts)
                assumed = (np.log(shrink) - shrink * totals**2 / np.maximum(counts, 1)) / 2
            factors = np.exp(np.clip(facts[:, 0] - assumed, -300, 300))[cases.of_branch]
            found, self._real[arm] = (
                factors * (1 if found is None else found),
                facts[cases.of_branch, 1:3].T,
            )
        return found

    def _settle(self) -> float:
        """Sets the real weights, and returns the log of what they summed to."""
        weight, total = self._lanes[at.WEIGHT, : self._count], 1.0
        corrections = self._corrections()
        if corrections is not None:
            weight = weight * corrections
            total = weight.sum()
            weight /= total
        self.weight, self._log_total = weight, self._runs.log_likelihood[0] + math.log(total)
        return self._log_total

    def chances(self, row: Array) -> Array:
        """The probability of each choice on `row`, which is yet to be taken."""
        layout, found = self.step.layout, np.empty(self.step.layout.n_arms)
        choose(self.step.open, self._lanes, self._count, row)
        _weighted_means(self.weight, self._lanes[at.FIRST_CHANCE : layout.parameters], found)
        if math.isnan(found[0]):
            lane = np.isnan(self._lanes[at.FIRST_CHANCE, : self._count]).argmax()
            rows = np.vstack([self._history(self.length).block_rows(self._block), row])
            raise InputError(
                explain(self.step, rows, self._lanes[layout.parameters : layout.states, lane])
            )
        return found

    def take(self, row: Array, schedule: Array | None = None) -> Scores:
        """Add the next trial, which is in the block that was entered last."""
        kind, choice, before = row[at.KIND], row[at.CHOICE], self._log_total
        lanes, runs, is_own = self._lanes, self._runs, kind in (at.SEEN, at.HIDDEN)
        of_choice = 0.0
        if is_own and choice == choice:
            of_choice = math.log(max(self.chances(row)[int(choice)], 1e-300))
        self.length += 1
        if self.model.change and (self._is_branched or kind == at.HIDDEN):
            return self._refit(of_choice)
        if schedule is not None:
            self._stand_ins[:] = [(mean, CERTAIN) for mean in self.model.rewards.in_units(schedule)]
        if kind == at.HIDDEN:
            runs.seeds[0], self._is_branched = self.length, True
            self._count = hidden_trial(
                self.tools,
                lanes,
                self._stand_ins,
                np.zeros(0),
                row,
                runs,
                self._count,
                at.MAX_LANES,
                False,
            )
        else:
            advance(self.step.seen, lanes, self._count, row[None])
            take_scores(lanes, runs, self._count)
        gain = 0.0
        if self.model.change:
            gain = -self._changing_evidence + self._take_changing_means(self._history(self.length))
        elif choice == choice:
            self._take_rewards(row)
        if schedule is not None:
            self._take_changing_means(self._history(self.length))
        total = self._settle() - before + gain
        self._check_drift(total)
        return Scores(total if kind != at.MISSED else 0.0, of_choice)

    def _take_rewards(self, row: Array) -> None:
        layout, choice = self.step.layout, int(row[at.CHOICE])
        paid = row[layout.forgone :].tolist() if layout.forgone else [math.nan] * layout.n_arms
        paid[choice] = row[at.REWARD]
        for arm, reward in enumerate(paid):
            if reward == reward:
                seen_reward(self.tools, self._lanes, self._stand_ins, arm, reward, self._count)
        normalise(self._lanes, self._runs, self._count)

    def _refit(self, of_choice: float) -> Scores:
        """Branches follow whole paths of changing means, so each new trial needs new ones."""
        block = self._block
        before = (
            solve(Likelihood(self._history(self.length - 1)), _ROUGH, self._time_limit, False)
            if not self._is_branched
            else self.solution
        )
        self._is_stale = True
        self.enter(block)
        return Scores(self.solution.log_evidence - before.log_evidence, of_choice)

    def _check_drift(self, score: float) -> None:
        labels = self._lanes[self.step.layout.label, : self._count].astype(np.intp)
        self._mass = np.bincount(labels, self.weight, len(self._placed_mass))
        floor = 1 / at.MAX_LANES if self._runs.progress[1] or self.solution.branches else 1e-12
        drift = float((np.square(self._mass) / (self._placed_mass + floor)).sum())
        allowed = tuning.OBSERVER_DRIFT * (2 if self._runs.progress[1] else 1)
        if not (drift < allowed and math.isfinite(score)):
            block, self._is_stale = self._block, True
            self.enter(block)

    def _moments(self, first: int, stop: int) -> Array:
        found = np.empty((2, stop - first))
        _weighted_moments(self.weight, self._lanes[first:stop], found)
        return found

    def parameters(self) -> list[tuple[float, float]]:
        """The free parameters' means and sds. A moment that the prior lacks is not given."""
        means, sds = self._moments(self.step.layout.parameters, self.step.layout.states)
        counts = [prior.shape.finite_moments for prior in self.model.free_priors]
        return [
            (means[i] if count else math.nan, sds[i] if count == 2 else math.nan)
            for i, count in zip(self.model.free, counts, strict=True)
        ]

    def states(self) -> Array:
        """[state, (mean, sd), arm]."""
        layout = self.step.layout
        return (
            self._moments(layout.states, layout.counts).reshape(2, -1, layout.n_arms).swapaxes(0, 1)
        )

    def means(self, given_choice: bool = False) -> Array:
        """[(mean, sd), arm]. `given_choice`: if the arm is chosen on the last `chances` row."""
        if not self._is_steady:
            return np.array([(mean.mean, mean.sd) for mean in self._changing]).T
        layout, rewards, found = (
            self.step.layout,
            self.model.rewards,
            np.empty((2, self.step.layout.n_arms)),
        )
        distinct = slice(self._count) if self._is_branched else 0
        for arm, prior in enumerate(self._priors):
            if arm in self._real:
                mean, sd = self._real[arm][:, distinct]
            else:
                doubt = 1 / (prior.weight + self._lanes[layout.counts + arm, distinct])
                units = prior.centre + self._lanes[layout.sums + arm, distinct] * doubt
                noise = units * (1 - units) / (1 + doubt) if rewards.is_binary else 1
                mean, sd = rewards.from_units(units), rewards.unit * np.sqrt(doubt * noise)
            if self._is_branched:
                weight = self.weight
                if given_choice:
                    weight = weight * self._lanes[at.FIRST_CHANCE + arm, distinct] + 1e-300
                    weight /= weight.sum()
                centre = (weight * mean).sum()
                mean, sd = centre, math.sqrt((weight * (sd**2 + (mean - centre) ** 2)).sum())
            is_long = isinstance(prior.prior, Prior) and prior.prior.shape.finite_moments < 2
            is_open = is_long and not self._lanes[layout.counts + arm, : self._count].all()
            found[:, arm] = mean, math.inf if is_open else sd
        return found

    def best(self) -> Array:
        """The probability that each arm has the highest mean."""
        layout, n_arms = self.step.layout, self.step.layout.n_arms
        if not self._is_steady:
            problem = self._history(self.length)
            return Smoother(
                problem,
                replace(self.solution, mass=self._mass, means=[self._changing] * problem.n_blocks),
            ).best(self._block)
        if not self._is_branched:
            fits = [self._fits(arm, self._cases(arm, slice(1), 1)) for arm in range(n_arms)]
            return best_of([fit.marginals()[0].curve for fit in fits])
        picks, values = drawn(self.weight, _BEST_DRAWS), np.empty((n_arms, _BEST_DRAWS))
        picks = picks[np.lexsort(self._lanes[layout.counts : layout.label, picks])]
        for arm in range(n_arms):
            cases = self._cases(arm, picks, 0.2)
            _, nodes, mass, *_ = self._fits(arm, cases)
            below = (np.cumsum(mass, axis=1) - mass / 2 + np.arange(len(mass))[:, None]).ravel()
            levels = cases.of_branch + (
                sobol_levels(arm, _BEST_DRAWS) if mass.shape[1] > 1 else 0.5
            )
            values[arm] = np.interp(levels, below, nodes.ravel())
        is_best = values == values.max(axis=0)
        return (is_best / is_best.sum(axis=0)).mean(axis=1)
