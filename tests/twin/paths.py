"""The tree of all the ways that a block may have gone.

A path fills in every hidden choice and reward up to some row. Each row gives every path the same
number of children, which lie next to each other. Nothing is merged, dropped or sampled.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from tests.twin import payoffs


@dataclass
class Level:
    """All of a block's paths after one of its rows. The root, before any row, has no such row."""

    state: dict[str, np.ndarray]  # the learner's, each over [arm, path, cell]
    likelihood: np.ndarray  # [path, cell]: p(the path's choices), times its rewards' widths
    filtered: list[np.ndarray]  # for each chain, [path, state]: p(the path's rewards, the state)
    row: int | None = None
    before: dict[str, np.ndarray] | None = None  # the learner's state when it chose
    chances: np.ndarray | None = None  # [arm, path, cell]: how it would choose
    choice: np.ndarray | None = None  # [path]
    reward: np.ndarray | None = None  # [path]
    emitted: list[np.ndarray] | None = None  # for each chain, p(the row's rewards | the state)
    trial: dict[str, np.ndarray] | None = None  # what the learner could read of the row

    @property
    def n_paths(self):
        return len(self.likelihood)


def offers(trials, row):
    return np.ones(len(trials.arms), bool) if trials.offered is None else trials.offered[row]


def inputs(trials, row):
    return {name: column[row] for name, column in trials.inputs.items()}


class Tree:
    """Grows the paths of any block of these trials."""

    def __init__(self, trials, model, player, fineness):
        self.trials = trials
        self.model = model
        self.player = player
        self.chains = payoffs.chains_of(trials, model, fineness)
        self.reward_nodes, self.reward_width = payoffs.reward_nodes(trials, model, fineness)

    def levels(self, block):
        """The root, and then the paths after each row of the block."""
        starts = [chain.start[None] for chain in self.chains]
        levels = [Level(self.player.start(), np.ones((1, 1)), starts)]
        for row in np.flatnonzero(self.trials.block_index == block):
            levels.append(self._grow(levels[-1], row))
        return levels

    def _fillings(self, row):
        """Every pair of a choice and a reward that the row allows."""
        trials = self.trials
        choices, rewards = [trials.choice_index[row]], [trials.reward[row]]
        if trials.choice_hidden[row]:
            choices = np.flatnonzero(offers(trials, row))
        if trials.reward_hidden[row]:
            rewards = self.reward_nodes
        return list(itertools.product(choices, rewards))

    def _grow(self, parent, row):
        trials = self.trials
        fillings = self._fillings(row)
        choice, reward = map(np.array, zip(*fillings * parent.n_paths, strict=True))

        def inherited(array, axis):
            return array if array.shape[axis] == 1 else array.repeat(len(fillings), axis)

        situation = self.player.situation(offers(trials, row), inputs(trials, row))
        chances = inherited(self.player.choose(parent.state, situation), 1)
        before = {name: inherited(values, 1) for name, values in parent.state.items()}
        likelihood = parent.likelihood.repeat(len(fillings), 0)
        chosen = choice == np.arange(len(trials.arms))[:, None]  # [arm, path]
        if trials.own[row]:
            likelihood = likelihood * (chances * chosen[..., None]).sum(axis=0)
        if trials.reward_hidden[row]:
            likelihood = likelihood * self.reward_width

        forgone = np.nan if trials.forgone is None else trials.forgone[row][:, None]
        paid = np.where(chosen, reward, forgone)  # [arm, path], and NaN where nothing was paid
        trial = situation | self._outcome(chosen, reward, paid)
        state = before
        if not trials.missed[row]:
            state = self.player.update(before, trial, is_watched=not trials.own[row])

        emitted = [self._emission(chain, paid, row) for chain in self.chains]
        filtered = []
        for chain, mass, emission in zip(self.chains, parent.filtered, emitted, strict=True):
            moved = mass if parent.row is None else chain.forward(mass)
            filtered.append(moved.repeat(len(fillings), 0) * emission)
        return Level(
            state, likelihood, filtered, row, before, chances, choice, reward, emitted, trial
        )

    def _outcome(self, chosen, reward, paid):
        """What the learner can read after a choice. A reward that was not shown reads as q0."""
        is_shown = ~chosen & ~np.isnan(paid)
        return {
            "chosen": 1.0 * chosen[..., None],
            "reward": np.nan_to_num(reward, nan=self.model.q0)[:, None],
            "reward_shown": 1.0 * ~np.isnan(reward)[:, None],
            "forgone": np.where(is_shown, paid, self.model.q0)[..., None],
            "forgone_shown": 1.0 * is_shown[..., None],
        }

    def _emission(self, chain, paid, row):
        emission = np.ones((1, 1))
        for arm in chain.arms:
            rewards, position = np.unique(paid[arm], return_inverse=True)
            densities = payoffs.density(
                rewards[:, None], chain.mean(arm, row), chain.sigma, self.model.reward_values
            )
            emission = emission * np.where(np.isnan(rewards)[:, None], 1, densities)[position]
        return emission
