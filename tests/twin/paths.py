"""The tree of all the ways that a block may have gone.

A path fills in every hidden choice and reward up to some row. Each row gives every path the same
number of children, which lie next to each other. Nothing is merged, dropped or sampled.

Earlier play is written out as unseen rows, once for each number of them. The ends of all those
paths are the block's root.
"""

import itertools
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from tests.twin import payoffs


@dataclass
class Level:
    """All of a block's paths after one of its rows. The root, before any row, has no such row."""

    state: dict[str, np.ndarray]  # the learner's, each over [arm, path, cell]
    likelihood: np.ndarray  # [path, cell]: p(the path's choices), times its rewards' widths
    filtered: list[np.ndarray]  # for each chain, [path, state]: p(the path's rewards, the state)
    earlier: np.ndarray  # [path]: how many trials it played before the block's first row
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


def design_row(trials, block):
    """The row whose offers, inputs and payoffs a block's earlier trials had, if there is one."""
    is_in_block = trials.block_index == block
    rows = [
        *np.flatnonzero(is_in_block & trials.own),
        *np.flatnonzero(is_in_block & ~trials.missed),
    ]
    return rows[0] if rows else None


class Tree:
    """Grows the paths of any block of these trials."""

    def __init__(self, trials, model, player, fineness, rewards):
        self.trials = trials
        self.model = model
        self.player = player
        self.chains = payoffs.chains_of(trials, model, fineness)
        self.reward_nodes, self.reward_width = rewards

    def levels(self, block):
        """The root, and then the paths after each row of the block."""
        levels = [self._root(block)]
        for row in np.flatnonzero(self.trials.block_index == block):
            levels.append(self._grow(levels[-1], self._shown(row)))
        return levels

    def _root(self, block):
        """The means are stationary, so each path's may stand a step before its first trial."""
        starts = [chain.start[None] for chain in self.chains]
        ends = [Level(self.player.start(), np.ones((1, 1)), starts, np.zeros(1))]
        prior = self.model.earlier or {0: 1.0}
        for _ in range(max(prior)):
            ends.append(self._grow(ends[-1], self._unseen(block)))
        ends = [ends[count] for count in prior]

        def joined(arrays):
            """Each is over [..., path, cell or state], where a length of 1 stands for all."""
            width = max(array.shape[-1] for array in arrays)
            shapes = [(*arrays[0].shape[:-2], end.n_paths, width) for end in ends]
            return np.concatenate(list(map(np.broadcast_to, arrays, shapes)), axis=-2)

        return Level(
            {name: joined([end.state[name] for end in ends]) for name in ends[0].state},
            joined([end.likelihood * p for end, p in zip(ends, prior.values(), strict=True)]),
            [joined(masses) for masses in zip(*(end.filtered for end in ends), strict=True)],
            np.repeat(list(prior), [end.n_paths for end in ends]),
        )

    def _shown(self, row):
        """A row of the table, with every choice and reward that it allows."""
        trials = self.trials
        offered = offers(trials, row)
        is_watched = trials.watched is not None and trials.watched[row]
        return SimpleNamespace(
            row=row,
            offered=offered,
            inputs=inputs(trials, row),
            choices=np.flatnonzero(offered)
            if trials.choice_hidden[row]
            else [trials.choice_index[row]],
            rewards=self.reward_nodes if trials.reward_hidden[row] else [trials.reward[row]],
            width=self.reward_width if trials.reward_hidden[row] else 1.0,
            forgone=np.nan if trials.forgone is None else trials.forgone[row][:, None],
            is_own=trials.own[row],
            is_watched=is_watched and not trials.missed[row],
        )

    def _unseen(self, block):
        """The same for an earlier trial."""
        trials = self.trials
        row = design_row(trials, block)
        if row is None:
            row = np.flatnonzero(trials.block_index == block)[0]
            offered = np.ones(len(trials.arms), bool)
            given = inputs(trials, row)
            given |= {name: 0 * given[name] for name in given if not name.startswith("implied_")}
        else:
            offered = offers(trials, row)
            given = inputs(trials, row)
        return SimpleNamespace(
            row=row,
            offered=offered,
            inputs=given,
            choices=np.flatnonzero(offered),
            rewards=self.reward_nodes,
            width=self.reward_width,
            forgone=np.nan,
            is_own=True,
            is_watched=False,
        )

    def _grow(self, parent, shown):
        trials = self.trials
        row = shown.row
        fillings = list(itertools.product(shown.choices, shown.rewards))
        choice, reward = map(np.array, zip(*fillings * parent.n_paths, strict=True))

        def inherited(array, axis):
            return array if array.shape[axis] == 1 else array.repeat(len(fillings), axis)

        situation = self.player.situation(shown.offered, shown.inputs)
        chances = inherited(self.player.choose(parent.state, situation), 1)
        before = {name: inherited(values, 1) for name, values in parent.state.items()}
        likelihood = parent.likelihood.repeat(len(fillings), 0)
        chosen = choice == np.arange(len(trials.arms))[:, None]  # [arm, path]
        if shown.is_own:
            likelihood = likelihood * (chances * chosen[..., None]).sum(axis=0)
        likelihood = likelihood * np.resize(shown.width, (len(reward), 1))

        paid = np.where(
            chosen, reward, shown.forgone
        )  # [arm, path], and NaN where nothing was paid
        trial = situation | self._outcome(chosen, reward, paid)
        state = before
        if shown.is_own or shown.is_watched:
            state = self.player.update(before, trial, shown.is_watched)

        emitted = [self._emission(chain, paid, row) for chain in self.chains]
        filtered = []
        for chain, mass, emission in zip(self.chains, parent.filtered, emitted, strict=True):
            filtered.append(chain.forward(mass).repeat(len(fillings), 0) * emission)
        earlier = parent.earlier.repeat(len(fillings))
        return Level(
            state,
            likelihood,
            filtered,
            earlier,
            row,
            before,
            chances,
            choice,
            reward,
            emitted,
            trial,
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
            densities = np.where(np.isnan(rewards)[:, None], 1, densities)
            # Paths that were all paid alike share one row, which saves memory.
            emission = emission * (densities if len(rewards) == 1 else densities[position])
        return emission
