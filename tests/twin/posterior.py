"""Weighs every path in every cell of parameters, and answers the queries by summing.

p(cell, one path in each block, the data)
    = p(cell) * product over blocks of p(the path's choices | cell) p(its rewards | its choices)
"""

from functools import cached_property
from types import SimpleNamespace

import numpy as np
from scipy import special

import gridsocl as gs
from tests.twin import jumps, nodes, paths, payoffs
from tests.twin.learner import Player, Rivals, by_arm
from tests.twin.nodes import Count, Marginal

PARAMETER_NODES = {0: 1, 1: 81, 2: 35, 3: 19, 4: 15}  # along each axis, by how many are free
TINY = 1e-300  # keeps an impossible path from dividing 0 by 0


def solve(trials, model, learner=None, fineness=1.0):
    """The twin's posterior.

    `model` is a `gs.Model`, or anything with its public settings. `learner` is the class, if the
    model's is not built in. `fineness` multiplies the number of nodes along every axis.
    """
    learner = learner or gs.learners.named(model.learner)
    rewards = payoffs.reward_nodes(trials, model, fineness, jumps.in_rewards(model, [learner]))
    player, theta, prior = _on_cells(trials, model, learner, fineness, rewards[0])
    tree = paths.Tree(trials, model, player, fineness, rewards)
    levels = [tree.levels(block) for block in range(len(trials.blocks))]
    return Twin(tree, levels, theta, prior)


def solve_averaged(trials, models, learners, chances, fineness=1.0):
    """The same for several learners with these prior chances, and the first model's bandit."""
    cuts = jumps.in_rewards(models[0], learners)
    rewards = payoffs.reward_nodes(trials, models[0], fineness, cuts)
    pairs = zip(models, learners, strict=True)
    found = [_on_cells(trials, *pair, fineness, rewards[0]) for pair in pairs]
    players, _, priors = zip(*found, strict=True)
    tree = paths.Tree(trials, models[0], Rivals(players, list(map(len, priors))), fineness, rewards)
    levels = [tree.levels(block) for block in range(len(trials.blocks))]
    return AveragedTwin(tree, levels, {}, np.concatenate(list(map(np.multiply, priors, chances))))


def _on_cells(trials, model, learner, fineness, hidden_rewards):
    """The learner in every cell of its parameters, their values, and the cells' prior masses."""
    free = [name for name, prior in model.priors.items() if not nodes.is_fixed(prior)]
    size = round(PARAMETER_NODES[len(free)] * fineness)
    scale = model.reward_scale or (np.ptp(model.reward_values) / 2 if model.reward_values else 1.0)
    cuts = jumps.in_starts(trials, model, learner, scale, hidden_rewards)
    axes = {n: nodes.prior_nodes(prior, size, cuts.get(n, ())) for n, prior in model.priors.items()}
    cells = np.meshgrid(*(values for values, _ in axes.values()), indexing="ij")
    prior = np.prod(np.meshgrid(*(mass for _, mass in axes.values()), indexing="ij"), axis=0)
    theta = {name: values.ravel() for name, values in zip(axes, cells, strict=True)}

    settings = {name: theta[name][None] if name in free else axes[name][0][0] for name in axes}
    settings.setdefault("q0", model.q0)
    if f"q0[{trials.arms[0]}]" in settings:
        settings["q0"] = by_arm(
            [settings.pop(f"q0[{arm}]") for arm in trials.arms], len(trials.arms)
        )
    player = Player(learner, len(trials.arms), reward_scale=scale, **settings)
    return player, theta, np.ravel(prior)


def moments(values, weight):
    """The mean and sd of `values` over [..., path, cell], under `weight` over [path, cell]."""
    values = np.broadcast_to(values, np.shape(values)[:-2] + weight.shape)
    mean = np.tensordot(values, weight, 2)
    return mean, np.sqrt(np.tensordot((values - mean[..., None, None]) ** 2, weight, 2))


class Twin:
    """The posterior, given the rows that `levels` reach in each block."""

    def __init__(self, tree, levels, theta, prior):
        self.tree = tree
        self.trials = tree.trials
        self.levels = levels
        self.theta = theta  # each parameter's value in each cell
        self.prior = prior
        self.states = list(levels[0][0].state)  # their names
        joints = [_joint(block[-1]) for block in levels]
        likelihoods = [joint.sum(axis=0) for joint in joints]
        unnormalised = prior * np.prod(np.broadcast_arrays(*likelihoods), axis=0)
        self.log_evidence = np.log(unnormalised.sum())
        self.mass = unnormalised / unnormalised.sum()  # [cell]
        self.blocks = [
            Block(tree, block, self.mass * (joint / (likelihood + TINY)))
            for block, joint, likelihood in zip(levels, joints, likelihoods, strict=True)
        ]

    @cached_property
    def prefixes(self):
        """The posteriors after no rows, one row, and so on up to all of them."""
        return [self._after(count) for count in range(len(self.trials))] + [self]

    def _after(self, count):
        levels = [
            [root, *(level for level in later if level.row < count)] for root, *later in self.levels
        ]
        return type(self)(self.tree, levels, self.theta, self.prior)

    def parameter(self, name):
        values, position = np.unique(self.theta[name], return_inverse=True)
        is_smooth = not (name.startswith("q0") and jumps.compares(type(self.tree.player.agent)))
        return Marginal(values, np.bincount(position, self.mass), is_smooth)

    @cached_property
    def earlier_names(self):
        """The name of each block's number of earlier trials, if the model has any."""
        names = [f"earlier[{block}]" for block in self.trials.blocks]
        return [] if not self.tree.model.earlier else names if len(names) > 1 else ["earlier"]

    @cached_property
    def marginals(self):
        """By name: the parameters, the earlier trials, and the means on their blocks' last rows."""
        found = {name: self.parameter(name) for name in self.theta}
        found |= {name: b.earlier for name, b in zip(self.earlier_names, self.blocks, strict=False)}
        for name, (block, arm) in self.trials.mean_names().items():
            found[name] = self.blocks[block].last_mean(arm)
        return found

    @property
    def moments(self):
        return np.array([(each.mean, each.sd) for each in self.marginals.values()])

    @cached_property
    def rows(self):
        """A `Row` for each trial, in the order of the table."""
        rows = (row for block in self.blocks for row in block.rows)
        return sorted(rows, key=lambda row: row.level.row)

    def beliefs(self, state="q"):
        """The mean and sd of a state after each trial, each over [trial, arm]."""
        return np.stack([row.moments(row.level.state[state]) for row in self.rows], axis=1)

    def best_arm(self):
        """Over [block, arm], among the arms that each block offered."""
        offered = self.trials.mean_names().values()
        return np.array(
            [
                block.best_arm([arm for owner, arm in offered if owner == index])
                for index, block in enumerate(self.blocks)
            ]
        )

    def covariance(self, first, second):
        """Of two parameters, a parameter and an arm's mean, or two arms' means in one block.

        The first may also be a block's earlier trials, beside a parameter or one of its means.
        """
        places = self.trials.mean_names()
        if first in self.earlier_names:
            block = self.blocks[self.earlier_names.index(first)]
            other = (
                block.mean_by_path(places[second][1])[:, None]
                if second in places
                else self.theta[second]
            )
            product = block.last.earlier @ (block.weight * other).sum(axis=1)
        elif second not in places:
            product = self.mass @ (self.theta[first] * self.theta[second])
        elif first not in places:
            block, arm = places[second]
            block = self.blocks[block]
            product = block.mean_by_path(arm) @ block.weight @ self.theta[first]
        else:
            block, arm = places[first]
            product = self.blocks[block].product_of_means(arm, places[second][1])
        return product - self.marginals[first].mean * self.marginals[second].mean

    @cached_property
    def forecasts(self):
        """Each trial's choice probabilities given the trials before it, over [trial, arm]."""
        trials = self.trials
        return np.array(
            [
                before.blocks[trials.block_index[row]]
                .chances(paths.offers(trials, row), paths.inputs(trials, row))
                .sum(axis=1)
                for row, before in enumerate(self.prefixes[:-1])
            ]
        )

    def scores(self, part=None):
        """log p(what a trial showed | the trials before it), from the evidence of each prefix."""
        whole = np.diff([prefix.log_evidence for prefix in self.prefixes])
        is_scored = self.trials.own & ~self.trials.choice_hidden
        forecast = self.forecasts[np.arange(len(whole)), self.trials.choice_index]
        choice = np.log(np.where(is_scored, forecast, 1))
        return {None: whole, "choice": choice, "reward": whole - choice}[part]


class AveragedTwin(Twin):
    """Its cells are those of several learners, who share no parameter and no state."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.states = []
        ends = np.cumsum(self.tree.player.n_cells)
        self.probabilities = [part.sum() for part in np.split(self.mass, ends[:-1])]


def _joint(level):
    """p(path, the block's data | cell), over [path, cell]."""
    rewards = np.prod([mass.sum(axis=1) for mass in level.filtered], axis=0)
    return level.likelihood * rewards[:, None]


def _chain_of(chains, arm):
    return next(index for index, chain in enumerate(chains) if arm in chain.arms)


class Block:
    """One block's whole paths, with their posterior `weight` over [path, cell]."""

    def __init__(self, tree, levels, weight):
        self.tree = tree
        self.chains = tree.chains
        self.levels = levels
        self.last = levels[-1]
        self.weight = weight
        self.path_weight = weight.sum(axis=1)

    @cached_property
    def given_path(self):
        """Each chain's state on the last row given the path, over [path, state]."""
        return [mass / (mass.sum(axis=1, keepdims=True) + TINY) for mass in self.last.filtered]

    @cached_property
    def rows(self):
        """The backward pass, in which each path sums over its children."""
        messages = [
            (self.path_weight / (mass.sum(axis=1) + TINY))[:, None] * np.ones_like(mass)
            for mass in self.last.filtered
        ]
        rows = []
        weight = self.weight
        for level, parent in zip(self.levels[:0:-1], self.levels[-2::-1], strict=True):
            smoothed = [a * b for a, b in zip(level.filtered, messages, strict=True)]
            rows.append(Row(self.chains, level, weight, smoothed))
            weight = _by_parent(weight, parent)
            messages = [
                chain.backward(_by_parent(message * emission, parent))
                for chain, message, emission in zip(
                    self.chains, messages, level.emitted, strict=True
                )
            ]
        return rows[::-1]

    @property
    def earlier(self):
        return Count(self.last.earlier, self.path_weight)

    def _arm(self, arm):
        """An arm's mean in each state of its chain, and that state's mass given each path."""
        index = _chain_of(self.chains, arm)
        return self.chains[index].mean(arm, self.last.row), self.given_path[index]

    def last_mean(self, arm):
        means, mass = self._arm(arm)
        return Marginal(*np.broadcast_arrays(means, self.path_weight @ mass))

    def mean_by_path(self, arm):
        means, mass = self._arm(arm)
        return (mass * means).sum(axis=1)

    def product_of_means(self, first, second):
        if len(self.chains) > 1:
            return self.path_weight @ (self.mean_by_path(first) * self.mean_by_path(second))
        means, mass = self._arm(first)
        return self.path_weight @ mass @ (means * self._arm(second)[0])

    def best_arm(self, arms):
        """The chance that each arm is the best of `arms` on the last row."""
        chances = np.zeros(self.tree.player.n_arms)
        arms = arms or list(range(len(chances)))  # a block with no offers ranks them all
        is_possible = self.path_weight > 0
        masses = [mass[is_possible] for mass in self.given_path]
        given_path = payoffs.chance_of_best(self.chains, masses, arms, self.last.row)
        chances[arms] = self.path_weight[is_possible] @ given_path
        return chances

    def state(self, name):
        """The mean and sd of one of the learner's states after the last row, each over arms."""
        return moments(self.last.state[name], self.weight)

    def chances(self, offered, inputs):
        """p(the next choice, the path), over [arm, path]."""
        player = self.tree.player
        chances = player.choose(self.last.state, player.situation(offered, inputs))
        return (chances * self.weight).sum(axis=2)

    def predict(self, offered, inputs):
        """The next row. The reward of an arm that cannot be chosen is NaN."""
        chances = self.chances(offered, inputs)
        first, second = [], []  # E[chosen * reward] and E[chosen * reward^2], for each arm
        for arm, chance in enumerate(chances):
            chain = self.chains[_chain_of(self.chains, arm)]
            means, mass = self._arm(arm)
            mass = chain.forward(chance @ mass)
            variance = payoffs.reward_variance(means, chain.sigma, self.tree.model.reward_values)
            first.append((mass * means).sum())
            second.append((mass * (means**2 + variance)).sum())
        choice = chances.sum(axis=1)
        divisor = np.where(choice > 0, choice, np.nan)
        return SimpleNamespace(
            choice=choice,
            reward_mean=first / divisor,
            reward_sd=np.sqrt(second / divisor - (first / divisor) ** 2),
            next_reward_mean=sum(first),
            next_reward_sd=np.sqrt(sum(second) - sum(first) ** 2),
        )


def _by_parent(array, parent):
    return array.reshape(parent.n_paths, -1, array.shape[1]).sum(axis=1)


class Row:
    """One trial in the light of all the data.

    `weight` is over [path, cell] and each chain's `smoothed` is over [path, state], for the paths
    up to this row.
    """

    def __init__(self, chains, level, weight, smoothed):
        self.chains = chains
        self.level = level
        self.weight = weight
        self.smoothed = smoothed
        self.chosen = level.choice == np.arange(len(level.chances))[:, None]  # [arm, path]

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
    def reward(self):
        return Marginal(self.level.reward, self.weight.sum(axis=1))

    def _arm(self, arm):
        index = _chain_of(self.chains, arm)
        means = self.chains[index].mean(arm, self.level.row)
        return np.broadcast_to(means, self.smoothed[index].shape[1]), self.smoothed[index]

    def mean(self, arm):
        means, mass = self._arm(arm)
        return Marginal(means, mass.sum(axis=0))

    @property
    def paying_mean(self):
        """The mean of the arm that was chosen."""
        means, masses = zip(*map(self._arm, range(len(self.chosen))), strict=True)
        masses = [is_chosen @ mass for is_chosen, mass in zip(self.chosen, masses, strict=True)]
        return Marginal(np.concatenate(means), np.concatenate(masses))

    def reward_cdf(self, arm, value):
        """Of a fresh Gaussian reward from an arm."""
        means, mass = self._arm(arm)
        sigma = self.chains[_chain_of(self.chains, arm)].sigma
        return mass.sum(axis=0) @ special.ndtr((value - means) / sigma)
