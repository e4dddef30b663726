"""The queries about one block, and about each of its rows, as sums over its weighted paths."""

from functools import cached_property
from types import SimpleNamespace

import numpy as np

from tests.twin import design, payoffs
from tests.twin.arrays import in_context
from tests.twin.ledgers import Account
from tests.twin.nodes import Count, Marginal


def moments(values, weight):
    """The mean and sd of `values` over [..., path, cell], under `weight` over [path, cell]."""
    values = np.broadcast_to(values, np.shape(values)[:-2] + weight.shape)
    mean = np.tensordot(values, weight, 2)
    return mean, np.sqrt(np.tensordot((values - mean[..., None, None]) ** 2, weight, 2))


def _by_ancestor(array, level):
    return array.reshape(level.n_paths, -1, array.shape[1]).sum(axis=1)


class Block:
    """One block's whole paths, with their posterior `weight` over [path, cell]."""

    def __init__(self, tree, index, levels, weight):
        self.tree = tree
        self.index = index
        self.levels = levels
        self.last = levels[-1]
        self.weight = weight
        self.path_weight = weight.sum(axis=1)
        self.accounts = {
            key: Account([level.ledgers[key] for level in levels]) for key in self.last.ledgers
        }

    @cached_property
    def rows(self):
        return [Row(self, depth) for depth in range(1, len(self.levels))]

    @property
    def earlier(self):
        return Count(self.last.earlier, self.path_weight)

    def account(self, arm, context, outcome="reward"):
        sources = self.tree.outcomes[outcome].sources
        index = next(index for index, source in enumerate(sources) if arm in source.arms)
        return self.accounts[outcome, context, index]

    def _last_row(self, context):
        """The context's own, whose known payoffs stand."""
        rows = [level.row for level in self.levels[1:] if context in level.context]
        return rows[-1] if rows else self.last.row

    def last_mean(self, arm, context=0):
        return self.account(arm, context).mean(arm, self._last_row(context), self.path_weight)

    def mean_by_path(self, arm, context):
        return self.account(arm, context).mean_by_path(arm, self._last_row(context))

    def product_of_means(self, first, second):
        """Each is an arm and a context."""
        account = self.account(*first)
        if account is not self.account(*second):
            return self.path_weight @ (self.mean_by_path(*first) * self.mean_by_path(*second))
        means, mass = account.weighted_means(first[0], self.last.row, self.path_weight)
        return mass @ (means * account.source.mean(second[0], self.last.row))

    def best_arm(self, arms, context=0):
        """The chance that each arm is the best of `arms` on the last row."""
        chances = np.zeros(self.tree.player.n_arms)
        arms = arms or list(range(len(chances)))  # a block with no offers ranks them all
        sources = self.tree.outcomes["reward"].sources
        accounts = [self.accounts["reward", context, index] for index in range(len(sources))]
        is_possible = self.path_weight > 0
        histories = [account.history[is_possible] for account in accounts]
        distinct, position = np.unique(histories, axis=1, return_inverse=True)
        masses = [account.last[each] for account, each in zip(accounts, distinct, strict=True)]
        given = payoffs.chance_of_best(sources, masses, arms, self._last_row(context))
        chances[arms] = np.bincount(position, self.path_weight[is_possible]) @ given
        return chances

    def state(self, name, context=0):
        """The mean and sd of one of the learner's states after the last row, each over arms."""
        return moments(in_context(self.last.memory[name], np.array([[context]])), self.weight)

    def transitions(self):
        """The mean and sd of each chance, over [context, arm, next context]."""
        given_path = self.tree.transitions.moments(self.last.transitions)
        mean, square = (np.tensordot(self.path_weight, each, 1) for each in given_path)
        return mean, np.sqrt(np.maximum(square - mean**2, 0))

    def chances(self, setting, timing=design.UNTIMED):
        """p(the next choice, the timing, the path | one of the contexts), over [arm, path]."""
        memory, situation, arrival = self.tree.arrivals(self.last, setting)
        weight = self.weight.repeat(len(setting.contexts), 0) * arrival
        chances = self.tree.player.choose(memory, situation, timing)
        joint = (chances * weight).sum(axis=2) / weight.sum()
        return joint.reshape(len(joint), self.last.n_paths, -1).sum(axis=2)

    def predict(self, offered, inputs, context=0):
        """The next row. A reward that cannot come is NaN."""
        trials = self.tree.trials
        setting = design.next_setting(trials, self.index, offered, inputs, context)
        chances = self.chances(setting)
        sums = []  # E[chosen * reward] and E[chosen * reward^2], for each arm
        for arm, chance in enumerate(chances):
            account = self.account(arm, context)
            given = account.source.next_moments(account.summary, arm, self._last_row(context))
            sums.append(np.array(given) @ account.by_history(chance))
        first, second = np.transpose(sums)
        if context in design.unpaid(trials, self.index, self.last.row + 1):
            first = first * np.nan
        choice = chances.sum(axis=1)
        divisor = np.where(choice > 0, choice, np.nan)
        return SimpleNamespace(
            choice=choice,
            reward_mean=first / divisor,
            reward_sd=np.sqrt(second / divisor - (first / divisor) ** 2),
            next_reward_mean=sum(first),
            next_reward_sd=np.sqrt(sum(second) - sum(first) ** 2),
        )


class Row:
    """One trial in the light of all the data. `weight` is for the paths up to it."""

    def __init__(self, block, depth):
        self.block = block
        self.depth = depth
        self.level = block.levels[depth]
        self.weight = _by_ancestor(block.weight, self.level)
        self.chosen = self.level.choice == np.arange(len(self.level.chances))[:, None]

    def moments(self, values):
        return moments(values, self.weight)

    def probability(self, event):
        """Of an event over [..., path, cell]."""
        return (event * self.weight).sum(axis=(-2, -1))

    def of_chosen(self, values):
        """The chosen arm's share of values over [arm, path, cell]."""
        return (values * self.chosen[..., None]).sum(axis=0)

    @property
    def choice(self):
        return self.chosen @ self.weight.sum(axis=1)

    @property
    def context(self):
        return np.bincount(self.level.context, self.weight.sum(axis=1), self.block.tree.n_contexts)

    @property
    def reward(self):
        return self.outcome("reward")

    def outcome(self, name):
        return Marginal(self.level.outcomes[name], self.weight.sum(axis=1))

    def mean(self, arm, outcome="reward"):
        """An arm's, on a row whose context was seen."""
        account = self.block.account(arm, self.level.context[0], outcome)
        return account.mean(arm, self.level.row, self.block.path_weight, self.depth)

    def paying_mean(self, outcome="reward"):
        """The mean of the arm that was chosen, in the context that was reached."""
        level = self.level
        parts = []
        for context, arm in sorted(set(zip(level.context, level.choice, strict=True))):
            is_here = (level.context == context) & (level.choice == arm)
            weight = self.block.path_weight * is_here.repeat(
                self.block.last.n_paths // len(is_here)
            )
            account = self.block.account(arm, context, outcome)
            parts.append(account.weighted_means(arm, level.row, weight, self.depth))
        return Marginal(*np.concatenate(parts, axis=1))

    def reward_cdf(self, arm, value, outcome="reward"):
        """Of a fresh Gaussian outcome from an arm."""
        account = self.block.account(arm, self.level.context[0], outcome)
        mass = account.smoothed[self.depth]
        below = account.source.reward_cdf(account.summary, mass, arm, self.level.row, value)
        return account.by_history(self.block.path_weight) @ below
