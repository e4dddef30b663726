"""Posterior expectations on each trial of a block, and how to sum them over paths."""

from typing import NamedTuple

import numpy as np

from gridsocl.engine import rules
from gridsocl.engine.jit import Array, inline, kernel
from gridsocl.engine.likelihood import trial
from gridsocl.engine.problem import SEEN, Fillings, Run

NEGLIGIBLE = 1e-15


class Tally(NamedTuple):
    """Running sums of probability times a quantity. Row t is before trial t's update.

    The last row stands for the next trial. A final axis of two holds first and second moments,
    about `q0` for beliefs and rewards.
    """

    belief: Array  # [t, arm, 2]
    chance: Array  # [t, arm]: the learner's probability of choosing the arm
    chosen: Array  # [t, arm]: whether it did
    chosen_chance: Array  # [t]
    surprise: Array  # [t, 2]: the prediction error
    reward: Array  # [t, 2]
    histogram: Array  # [slot, bin] of hidden rewards
    bins: Array  # evenly spaced centres

    @classmethod
    def empty(cls, run: Run, bins: Array) -> "Tally":
        rows, arms = len(run.choice) + 1, run.n_arms
        shapes = (rows, arms, 2), (rows, arms), (rows, arms), (rows,), (rows, 2), (rows, 2)
        belief, chance, chosen, chosen_chance, surprise, reward = (np.zeros(s) for s in shapes)
        histogram = np.zeros((len(run.hidden), len(bins)))
        return cls(belief, chance, chosen, chosen_chance, surprise, reward, histogram, bins)


@inline
def add_moments(sums: Array, value: float, weight: float) -> None:
    sums[0] += weight * value
    sums[1] += weight * value * value


@inline
def add_reward(tally: Tally, run: Run, t: int, reward: float, belief: float, weight: float) -> None:
    add_moments(tally.reward[t], reward - run.q0, weight)
    add_moments(tally.surprise[t], reward - belief, weight)
    if run.slot[t] != SEEN:
        top = len(tally.bins) - 1
        position = min(max((reward - tally.bins[0]) / (tally.bins[1] - tally.bins[0]), 0.0), top)
        below = min(int(position), top - 1)
        tally.histogram[run.slot[t], below] += weight * (below + 1 - position)
        tally.histogram[run.slot[t], below + 1] += weight * (position - below)


@kernel
def tally_paths(
    run: Run, fillings: Fillings, learning: Array, policy: Array, weights: Array, tally: Tally
) -> Array:
    """Add `weights[path, row, lane]` to the tally. Returns p(path, next choice)."""
    lanes, end = policy.shape[1], len(run.choice)
    beliefs, chances = np.empty(run.n_arms), np.empty((run.n_arms + 1, lanes))
    following = np.zeros((len(weights), run.n_arms))
    for path in range(len(weights)):
        for row in range(len(learning)):
            by_lane, rates = weights[path, row], learning[row]
            weight, last = by_lane.sum(), rules.NO_ARM
            if weight < NEGLIGIBLE:
                continue
            beliefs[:] = run.q0
            for t in range(end + 1):
                choice, reward = trial(run, fillings, path, t) if t < end else (rules.NO_ARM, 0.0)
                rules.choice_probabilities(beliefs, last, policy, chances)
                for arm in range(run.n_arms):
                    chance = 0.0
                    for lane in range(lanes):
                        chance += by_lane[lane] * chances[arm, lane]
                    tally.chance[t, arm] += chance
                    tally.chosen_chance[t] += chance * (arm == choice)
                    following[path, arm] += chance * (t == end)
                    add_moments(tally.belief[t, arm], beliefs[arm] - run.q0, weight)
                if t < end:
                    tally.chosen[t, choice] += weight
                    add_reward(tally, run, t, reward, beliefs[choice], weight)
                    rules.learn(beliefs, choice, reward, run.q0, rates)
                    last = choice
    return following


@kernel
def next_chances(beliefs: Array, last: int, policy: Array, mass: Array) -> Array:
    """The next choice's probabilities, from each row's `beliefs` and `mass[row, lane]`."""
    n_arms = beliefs.shape[1]
    chances, total = np.empty((n_arms + 1, policy.shape[1])), np.zeros(n_arms)
    for row in range(len(beliefs)):
        rules.choice_probabilities(beliefs[row], last, policy, chances)
        for arm in range(n_arms):
            for lane in range(policy.shape[1]):
                total[arm] += mass[row, lane] * chances[arm, lane]
    return total
