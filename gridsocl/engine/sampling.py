"""Fills in hidden trials at scrambled Sobol points, with importance weights and fixed seeds."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc

from gridsocl.engine import rules
from gridsocl.engine.arm_means import MeanTable, condition
from gridsocl.engine.grid import Grid
from gridsocl.engine.jit import Array, inline, kernel
from gridsocl.engine.paths import Paths, log_sum, sum_chunks
from gridsocl.engine.payoffs import Payoff, TwoValued
from gridsocl.engine.problem import SEEN, Fillings, Run

REPLICATES = 8
MAX_HIDDEN = 10_000  # two Sobol dimensions each
_BITS = 30
ADAPT_FROM = 2048  # fewer paths say too little about where the posterior is


@lru_cache(maxsize=4)
def _net(dimensions: int, size: int) -> Array:
    points = qmc.Sobol(dimensions, bits=_BITS, rng=0).random(size)
    return (points * 2**_BITS).astype(np.uint32)


def sobol_replicates(dimensions: int, size: int, seed: int, replicates: int = REPLICATES) -> Array:
    """`size` points in the unit cube: one net under independent digital shifts."""
    shifts = np.random.default_rng(seed).integers(2**_BITS, size=(replicates, 1, dimensions))
    points = _net(dimensions, size // replicates) ^ shifts.astype(np.uint32)
    return (points.reshape(size, dimensions) + 0.5) / 2**_BITS


@dataclass(frozen=True, eq=False)
class Pilot:
    """A few cells that stand for the learner's posterior while a proposal is tuned."""

    learning: Array
    policy: Array
    mass: Array

    @classmethod
    def of(cls, grid: Grid, mass: Array) -> "Pilot":
        mass = mass.reshape(len(grid.learning), -1)
        by_row, by_lane = mass.sum(axis=1), mass.sum(axis=0)
        rows = np.searchsorted(np.cumsum(by_row), (np.arange(5) + 0.5) / 5)
        lanes = np.searchsorted(np.cumsum(by_lane), (np.arange(16) + 0.5) / 16)
        thinned = mass[np.ix_(rows, lanes)] / np.outer(by_row[rows], by_lane[lanes])
        policy = np.ascontiguousarray(grid.policy[:, lanes])
        return cls(grid.learning[rows], policy, thinned / thinned.sum())

    @property
    def typical(self) -> tuple[Array, Array]:
        cumulative = np.cumsum(self.mass[2])
        lane = np.searchsorted(cumulative, cumulative[-1] / 2)
        return self.learning[2], self.policy[:, [lane]].copy()


class Tilts(NamedTuple):
    """How the proposal leans toward what the later choices reveal."""

    choice: Array  # factors on [slot, arm]
    mean: Array  # factors on [arm, node]
    reward: Array  # by [slot, arm]: a shift in sigmas, or in log odds


class Forecast(NamedTuple):
    """A rough conjugate view of each arm, which only steers the proposal."""

    mean: Array
    variance: Array
    noise_variance: Array


@inline
def pick(weights: Array, uniform: float) -> int:
    """The index at which the running sum of `weights` passes that share of their total."""
    left = 0.0
    for index in range(len(weights)):
        left += uniform * weights[index]
    for index in range(len(weights) - 1):
        left -= weights[index]
        if left < 0:
            return index
    return len(weights) - 1


@kernel
def _draw_choices(
    run: Run, forecast: Forecast, learning: Array, policy: Array, tilt: Array, uniforms: Array
) -> tuple[Array, Array]:
    """Choices for the hidden trials and their log proposal. `run.reward` is inf where hidden."""
    choices, log_proposal = np.empty(uniforms.shape, np.int8), np.zeros(len(uniforms))
    beliefs, odds = np.empty(run.n_arms), np.empty(run.n_arms)
    chances = np.empty((run.n_arms + 1, 1))
    for path in range(len(uniforms)):
        beliefs[:] = run.q0
        mean, variance, last = forecast.mean.copy(), forecast.variance.copy(), rules.NO_ARM
        for t in range(len(run.choice)):
            choice, reward, slot = run.choice[t], run.reward[t], run.slot[t]
            if choice == rules.NO_ARM:
                rules.choice_probabilities(beliefs, last, policy, chances)
                for arm in range(run.n_arms):
                    odds[arm] = math.log((chances[arm, 0] + 0.02 / run.n_arms) * tilt[slot, arm])
                    if reward < np.inf:
                        spread = variance[arm] + forecast.noise_variance[arm]
                        odds[arm] -= ((reward - mean[arm]) ** 2 / spread + math.log(spread)) / 2
                top = odds.max()
                for arm in range(run.n_arms):
                    # The flattened share guards against a forecast that is too sure.
                    odds[arm] = math.exp(odds[arm] - top) + 0.02 * math.exp((odds[arm] - top) / 4)
                choice = pick(odds, uniforms[path, slot])
                log_proposal[path] += math.log(odds[choice] / odds.sum())
                if reward < np.inf:
                    gain = variance[choice] / (variance[choice] + forecast.noise_variance[choice])
                    mean[choice] += gain * (reward - mean[choice])
                    variance[choice] *= 1 - gain
            if slot != SEEN:
                choices[path, slot] = choice
            paid = reward if reward < np.inf else mean[choice]
            rules.learn(beliefs, choice, paid, run.q0, learning)
            last = choice
    return choices, log_proposal


@kernel
def _draw_means(
    table: MeanTable, counts: Array, totals: Array, tilt: Array, uniforms: Array
) -> tuple[Array, Array]:
    """A node for each arm's mean given its seen rewards, and the log weight of the path."""
    nodes, log_weight = np.empty(counts.shape, np.int64), np.zeros(len(counts))
    mass = np.empty(table.values.shape[1])
    for arm in range(counts.shape[1]):
        count, total, evidence = -1.0, 0.0, 0.0
        for path in range(len(counts)):
            if counts[path, arm] != count or totals[path, arm] != total:
                count, total = counts[path, arm], totals[path, arm]
                evidence = condition(table, arm, count, total, mass)
                running = 0.0
                for node in range(len(mass)):
                    running += mass[node] * tilt[arm, node]
                    mass[node] = running
            low, high = 0, len(mass) - 1
            while low < high:
                middle = (low + high) // 2
                if mass[middle] < uniforms[path, arm] * mass[-1]:
                    low = middle + 1
                else:
                    high = middle
            nodes[path, arm] = low
            log_weight[path] += evidence + math.log(mass[-1] / tilt[arm, low])
    return nodes, log_weight


@dataclass(frozen=True, eq=False)
class Sampler:
    run: Run
    payoff: Payoff
    table: MeanTable
    seed: int

    def paths(self, size: int, pilot: Pilot | None) -> Paths:
        shape = len(self.run.hidden), self.run.n_arms
        tilts = Tilts(np.ones(shape), np.ones(self.table.values.shape), np.zeros(shape))
        if pilot and size >= ADAPT_FROM:
            for attempt in range(1, 4 if size < 32_768 else 6):
                tilts = self._adapt(tilts, min(max(size // 16, 1024), 16_384), pilot, attempt)
        return self._draw(size, pilot, tilts, attempt=0)[0]

    def _draw(
        self, size: int, pilot: Pilot | None, tilts: Tilts, attempt: int
    ) -> tuple[Paths, Array, Array]:
        """Paths, with the node of each arm's mean and the surprise in each hidden reward."""
        run, table, payoff = self.run, self.table, self.payoff
        rewards = run.reward[run.hidden]
        unknown, unchosen = np.isnan(rewards), run.choice[run.hidden] == rules.NO_ARM
        # Sobol's first dimensions are its best, so they go to what matters most.
        replicates = REPLICATES if size < 16_384 else 4 * REPLICATES  # a steadier error
        widths = [run.n_arms * unknown.any(), unchosen.sum(), unknown.sum()]
        cube = sobol_replicates(int(sum(widths)), size, 8 * self.seed + attempt, replicates)
        for_means, for_choices, for_rewards = np.split(cube, np.cumsum(widths)[:2], axis=1)

        choices, log_weight = np.tile(run.choice[run.hidden].astype(np.int8), (size, 1)), 0.0
        if unchosen.any():
            uniforms = np.zeros(choices.shape)
            uniforms[:, unchosen] = for_choices
            learning, policy = pilot.typical if pilot else _INDIFFERENT
            marked = run._replace(reward=np.nan_to_num(run.reward, nan=np.inf))
            choices, log_proposal = _draw_choices(
                marked, self._forecast(), learning, policy, tilts.choice, uniforms
            )
            log_weight = payoff.log_density(rewards[~unknown], table.origin).sum() - log_proposal

        counts, totals = np.zeros((2, size, run.n_arms))
        for slot in np.flatnonzero(~unknown):
            counts[np.arange(size), choices[:, slot]] += 1
            totals[np.arange(size), choices[:, slot]] += rewards[slot] - table.origin
        uniforms = for_means.copy() if unknown.any() else np.full(counts.shape, 0.5)
        nodes, evidence = _draw_means(table, counts, totals, tilts.mean, uniforms)

        arms = choices[:, unknown].astype(np.intp)
        means = table.values[arms, np.take_along_axis(nodes, arms, axis=1)]
        filled = np.tile(rewards, (size, 1))
        filled[:, unknown], surprise, ratio = _draw_rewards(
            payoff, means, tilts.reward[np.flatnonzero(unknown), arms], for_rewards
        )
        log_weight = log_weight + evidence + ratio.sum(axis=1) - math.log(size)
        return Paths(Fillings(choices, filled), log_weight, replicates), nodes, surprise

    def _forecast(self) -> Forecast:
        values, mass = self.table.values, np.exp(self.table.log_mass)
        mass /= mass.sum(axis=1, keepdims=True)
        mean = (mass * values).sum(axis=1)
        variance = (mass * (values - mean[:, None]) ** 2).sum(axis=1)
        noise = (mass * self.payoff.variance(values)).sum(axis=1)
        return Forecast(mean, variance, np.maximum(noise, 0.05 * self.payoff.noise**2))

    def _adapt(self, tilts: Tilts, size: int, pilot: Pilot, attempt: int) -> Tilts:
        """Lean the proposal until its marginals match the weighted ones."""
        paths, nodes, surprise = self._draw(size, pilot, tilts, attempt)
        chunks = list(paths.chunks(self.run, pilot.learning, pilot.policy))
        block = log_sum(sum_chunks(chunks, paths.replicates, pilot.mass.size))
        weight = np.concatenate([c.path_posterior(pilot.mass.ravel(), block) for c in chunks])
        # With few effective paths the weighted marginals are noise, so shrink toward no change.
        trust = 1 / (1 + 30 * np.square(weight).sum())
        weight = trust * weight + (1 - trust) / size

        choice, n_arms = tilts.choice.copy(), self.run.n_arms
        for slot, arms in enumerate(paths.fillings.choice.T):
            choice[slot] *= _lean(arms, weight, n_arms)
        mean, reward = tilts.mean.copy(), tilts.reward.copy()
        if surprise.size:
            for arm, drawn in enumerate(nodes.T):
                edges = np.unique(np.quantile(drawn, np.linspace(0, 1, 9)[1:-1]))
                lean = _lean(np.searchsorted(edges, drawn), weight, len(edges) + 1)
                mean[arm] *= lean[np.searchsorted(edges, np.arange(mean.shape[1]))]
            unpaid = np.flatnonzero(np.isnan(self.run.reward[self.run.hidden]))
            for slot, values in zip(unpaid.tolist(), surprise.T, strict=True):
                by_arm = partial(np.bincount, paths.fillings.choice[:, slot], minlength=n_arms)
                drawn = by_arm(values) / (by_arm() + 1e-9)
                centred = values - drawn[paths.fillings.choice[:, slot]]
                reward[slot] += by_arm(weight * centred) / (by_arm(weight) + 0.02)
        return Tilts(choice, mean, reward)


_INDIFFERENT = np.zeros(len(rules.LEARNING)), np.zeros((len(rules.POLICY), 1))


def _lean(bins: Array, weight: Array, size: int) -> Array:
    drawn = np.bincount(bins, minlength=size) / len(bins)
    return np.maximum((np.bincount(bins, weight, size) + 0.01) / (drawn + 0.01), 0.3)


def _draw_rewards(
    payoff: Payoff, means: Array, shift: Array, uniforms: Array
) -> tuple[Array, Array, Array]:
    """Rewards, their departure from the mean in the units of `shift`, and log weights."""
    if isinstance(payoff, TwoValued):
        chance = payoff.chance(means)
        leaning = special.expit(special.logit(chance) + shift)
        won = uniforms < leaning
        ratio = np.where(won, chance, 1 - chance) / np.where(won, leaning, 1 - leaning)
        return np.where(won, payoff.high, payoff.low), 4 * (won - chance), np.log(ratio)
    z = special.ndtri(uniforms) + shift
    return means + payoff.sigma * z, z, shift * (shift / 2 - z)
