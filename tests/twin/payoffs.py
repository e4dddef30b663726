"""Each kind of payoff as hidden Markov chains, whose states are values of the arms' means.

Arms that are independent get a chain each. Arms that swap their means share one. A chain is a
source, as `ledgers` describes. Its summary of a history is p(the payments, the state).
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse, special

from tests.twin import nodes

TINY = 1e-300  # keeps an impossible history from dividing 0 by 0
MEAN_NODES = 101
SIGMA_NODES = 21
# Gauss-Legendre nodes for each free mean of a shared chain, by how many are free. Seven nodes are
# exact for polynomials of degree 13, which covers a few two-valued rewards under a Beta prior.
SWAPPING_NODES = {2: 36, 3: 12, 4: 7}


@dataclass
class Chain:
    arms: list[int]
    start: np.ndarray  # [state]
    means: np.ndarray  # [state, the chain's arm]
    sigma: Any  # the rewards' sd: a number, one for each state, or None
    transition: Any = None  # [from, to], or None if the state stays put
    schedule: np.ndarray | None = None  # [row], which stands in for `means` if those are known
    n_sigmas: int = 1  # this many states in a row have the same mean
    values: tuple | None = None  # the two that rewards take, unless they are Gaussian

    def mean(self, arm, row):
        """An arm's mean in each state."""
        if self.schedule is not None:
            return self.schedule[[row]]
        return self.means[:, self.arms.index(arm)]

    def forward(self, mass):
        return mass if self.transition is None else mass @ self.transition

    def backward(self, message):
        return message if self.transition is None else message @ self.transition.T

    def observe(self, mass, paid, row):
        for arm, rewards in zip(self.arms, paid.T[..., None], strict=True):
            if not np.isnan(rewards).all():
                densities = density(rewards, self.mean(arm, row), self.sigma, self.values)
                mass = mass * np.where(np.isnan(rewards), 1, densities)
        return mass

    def evidence(self, mass):
        return mass.sum(axis=1)

    def posterior(self, mass):
        return mass / (mass.sum(axis=1, keepdims=True) + TINY)

    def next_moments(self, mass, arm, row):
        mass = self.forward(self.posterior(mass))
        means = self.mean(arm, row)
        squares = means**2 + reward_variance(means, self.sigma, self.values)
        return (mass * means).sum(axis=1), (mass * squares).sum(axis=1)

    def reward_cdf(self, summary, mass, arm, row, value):
        return (mass * special.ndtr((value - self.mean(arm, row)) / self.sigma)).sum(axis=1)


def mean_prior(model, label):
    return model.mu[label] if isinstance(model.mu, Mapping) else model.mu


def chains_of(trials, model, fineness):
    return [replace(each, values=model.reward_values) for each in _chains(trials, model, fineness)]


def _chains(trials, model, fineness):
    arms = range(len(trials.arms))
    priors = [mean_prior(model, label) for label in trials.arms]
    if trials.payoffs is not None:
        schedule = _known_means(trials.payoffs, model.reward_values)
        return [_steady(arm, 0.0, model, fineness, schedule[:, arm]) for arm in arms]
    if model.payoffs == "steady":
        return [_steady(arm, priors[arm], model, fineness) for arm in arms]
    if model.payoffs == "drift":
        return [_drifting(arm, priors[arm], model, fineness) for arm in arms]
    return [_swapping(len(arms), priors[0], model, fineness)]


def sigma_prior(model):
    return getattr(model, "sigma_prior", None) or model.sigma


def _known_means(payoffs, values):
    """For two-valued rewards, numbers within [0, 1] are chances."""
    if values and np.nanmin(payoffs) >= 0 and np.nanmax(payoffs) <= 1:
        return values[0] + payoffs * (values[1] - values[0])
    return payoffs


def _steady(arm, prior, model, fineness, schedule=None):
    """The states are pairs of a mean and a reward sd."""
    means, mean_mass = nodes.prior_nodes(prior, round(MEAN_NODES * fineness))
    if model.reward_values:
        return Chain([arm], mean_mass, means[:, None], None, schedule=schedule)
    sigmas, sigma_mass = nodes.prior_nodes(sigma_prior(model), round(SIGMA_NODES * fineness))
    start = np.outer(mean_mass, sigma_mass).ravel()
    paired = np.repeat(means, len(sigmas))[:, None]
    sigma = np.tile(sigmas, len(means))
    return Chain([arm], start, paired, sigma, schedule=schedule, n_sigmas=len(sigmas))


def _drifting(arm, prior, model, fineness):
    """x' = sqrt(1 - rate^2) x + rate * noise, with x standard normal and the mean F^-1(Phi(x))."""
    rate = model.change_rate
    spacing = min(0.12, 0.8 * rate) / fineness
    x = np.linspace(-nodes.REACH, nodes.REACH, round(2 * nodes.REACH / spacing))
    start = np.exp(-(x**2) / 2)
    transition = np.exp(-(((x - np.sqrt(1 - rate**2) * x[:, None]) / rate) ** 2) / 2)
    transition /= transition.sum(axis=1, keepdims=True)
    means = nodes.from_normal_scale(prior, x)[:, None]
    return Chain([arm], start / start.sum(), means, model.sigma, transition)


def _swapping(n_arms, prior, model, fineness):
    """The best mean takes nodes over the prior's range, and the others take nodes below it.

    The integrand is then smooth, though the chain's moves depend on which mean is the best.
    """
    are_tied = {"reversal": False, "one-good-arm": True}[model.payoffs]
    size = round(SWAPPING_NODES[2 if are_tied else n_arms] * fineness)
    node, is_best, swap = _swapping_states(n_arms, size, are_tied)
    share, weight = nodes.gauss_legendre(size)
    low, high = nodes.extent(prior, 1e-9)
    best = low + (high - low) * share[node[is_best]][:, None]
    width = np.where(is_best, high - low, best - low)
    means = low + width * share[node]
    masses = prior.pdf(means) * width * weight[node]
    if are_tied:
        start = masses[is_best] * masses[~is_best].reshape(len(means), -1)[:, 0]
    else:
        start = masses.prod(axis=1)
    stay = sparse.eye_array(len(means))
    transition = (1 - model.change_rate) * stay + model.change_rate * swap
    return Chain(list(range(n_arms)), start / start.sum(), means, model.sigma, transition)


@cache
def _swapping_states(n_arms, size, are_tied):
    """Each arm's node, whether it is the best, and the transition if a swap happens."""
    if are_tied:
        lower = [(node,) * (n_arms - 1) for node in range(size)]
    else:
        lower = list(itertools.product(range(size), repeat=n_arms - 1))
    states = [
        (best, (*others[:best], top, *others[best:]))
        for best in range(n_arms)
        for top in range(size)
        for others in lower
    ]
    position = {state: index for index, state in enumerate(states)}
    moves = []
    for index, (best, node) in enumerate(states):
        for other in set(range(n_arms)) - {best}:
            swapped = list(node)
            swapped[best], swapped[other] = node[other], node[best]
            moves.append((index, position[other, tuple(swapped)]))
    swap = sparse.csr_array((np.full(len(moves), 1 / (n_arms - 1)), tuple(np.transpose(moves))))
    is_best = np.array([best for best, _ in states])[:, None] == np.arange(n_arms)
    return np.array([node for _, node in states]), is_best, swap


def density(reward, mean, sigma, values):
    """p(reward | mean): a probability if rewards take two `values`, and else a Gaussian density."""
    if values:
        chance = (mean - values[0]) / (values[1] - values[0])
        return np.where(reward == values[1], chance, 1 - chance)
    return np.exp(-(((reward - mean) / sigma) ** 2) / 2) / (sigma * np.sqrt(2 * np.pi))


def reward_variance(mean, sigma, values):
    return (mean - values[0]) * (values[1] - mean) if values else sigma**2 + 0 * mean


def reward_nodes(trials, model, fineness, jumps):
    """The values that a hidden reward may take, and the width that each stands for.

    `jumps` are the rewards at which what is learned jumps.
    """
    if model.reward_values:
        return np.array(model.reward_values, float), 1.0
    if trials.payoffs is None:
        means = [nodes.extent(mean_prior(model, label), 1e-3) for label in trials.arms]
    else:
        means = trials.payoffs
    narrow = nodes.extent(sigma_prior(model), 0.1)[0]
    wide = nodes.extent(sigma_prior(model), 0.01)[1]
    width = 0.45 * narrow / fineness
    low = np.nanmin(means) - 5.5 * wide
    high = np.nanmax(means) + 5.5 * wide
    if jumps:
        return nodes.between_jumps(low, high, jumps, (high - low) / width)
    return np.arange(low, high, width), width


def chance_of_best(chains, masses, arms, row):
    """P(an arm has the highest mean among `arms`), over [path, those arms]. Ties are shared.

    `masses` holds each chain's distribution over [path, state].
    """
    if len(chains) == 1:
        means = np.transpose([chains[0].mean(arm, row) for arm in arms])
        is_top = means == means.max(axis=1, keepdims=True)
        return masses[0] @ (is_top / is_top.sum(axis=1, keepdims=True))
    values = {arm: chains[arm].mean(arm, row)[:: chains[arm].n_sigmas] for arm in arms}
    mass = {a: masses[a].reshape(len(masses[a]), len(values[a]), -1).sum(axis=2) for a in arms}
    chances = []
    for arm in arms:
        wins = mass[arm]
        for rival in set(arms) - {arm}:
            wins = wins * (mass[rival] @ _chance_below(values[rival], values[arm]))
        chances.append(wins.sum(axis=1))
    return np.transpose(chances / np.sum(chances, axis=0))


def _chance_below(first, second):
    """P(first < second) for each pair of nodes, if a node's mass is spread over its cell."""
    if len(first) > 1:
        edges = np.concatenate([first[:1], (first[:-1] + first[1:]) / 2, first[-1:]])
        widths = np.maximum(np.diff(edges), 1e-200)  # nodes at a prior's bound can round alike
        return ((second - edges[:-1, None]) / widths[:, None]).clip(0, 1)
    if len(second) > 1:
        return 1 - _chance_below(second, first).T
    return np.heaviside(second - first[:, None], 0.5)
