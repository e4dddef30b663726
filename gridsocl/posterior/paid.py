"""What the arms paid, and paid on average, on each trial: under one learner, or a mixture."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from gridsocl import engine
from gridsocl.data import Trials
from gridsocl.engine import Curve, Marginal, Smoother
from gridsocl.posterior.mixtures import mixed_moments

_FIELDS = ["mean", "sd", "hdi_low", "hdi_high"]


class HiddenReward(NamedTuple):
    """The posterior of one trial's reward, as weighted values, and of the mean that paid it."""

    trial: int  # its position
    values: np.ndarray
    weight: np.ndarray
    paying_mean: list[tuple[float, Marginal]]  # a mixture


def _under_one_learner(trials: Trials, smoother: Smoother) -> Iterator[HiddenReward]:
    hidden = trials.reward_hidden
    problem = smoother.problem
    for block in np.unique(trials.block_index[hidden]).tolist():
        paths = smoother.paths(block)
        members = problem.trials_of(block)
        filled = members[problem.is_hidden[members]]
        wanted = np.flatnonzero(hidden[filled])
        for slot, parts in zip(wanted, smoother.paying_means(block, wanted), strict=True):
            values = problem.model.origin + paths.fillings[1, problem.n_earlier + slot]
            yield HiddenReward(int(filled[slot]), values, paths.weight, parts)


def hidden_rewards(
    trials: Trials, weights: np.ndarray, smoothers: Sequence[Smoother]
) -> Iterator[HiddenReward]:
    """Each in turn, a block at a time, mixed over the learners' fits."""
    if len(smoothers) == 1:  # which spares copying its paths for every trial
        yield from _under_one_learner(trials, smoothers[0])
        return
    for found in zip(*(_under_one_learner(trials, each) for each in smoothers), strict=True):
        pairs = list(zip(weights.tolist(), found, strict=True))
        yield HiddenReward(
            found[0].trial,
            np.concatenate([each.values for each in found]),
            np.concatenate([weight * each.weight for weight, each in pairs]),
            [(weight * share, part) for weight, each in pairs for share, part in each.paying_mean],
        )


def rewards_table(
    trials: Trials, weights: np.ndarray, smoothers: Sequence[Smoother], mass: float
) -> xr.Dataset:
    """As `Posterior.rewards` gives it."""
    family = smoothers[0].problem.bandit.family
    names = _FIELDS + [f"expected_{name}" for name in _FIELDS]
    table = np.empty((len(names), len(trials)))
    for reward in hidden_rewards(trials, weights, smoothers):
        of_reward = _describe_reward(reward, family, mass)
        table[:, reward.trial] = *of_reward, *describe_mixture(reward.paying_mean, mass)
    rows = np.flatnonzero(trials.reward_hidden)
    fields = {name: ("trial", column[rows]) for name, column in zip(names, table, strict=True)}
    return xr.Dataset(fields, trials.coordinates(rows)).drop_vars("arm")


def _describe_reward(
    reward: HiddenReward, family: engine.RewardFamily, mass: float
) -> tuple[float, ...]:
    marginal = Marginal.of_sample(reward.values, reward.weight)
    if not family.is_discrete:
        return marginal.mean, marginal.sd, *marginal.curve.shortest_interval(mass)
    units, which = np.unique(np.rint(family.in_units(reward.values)), return_inverse=True)
    values = np.where(units == 1, family.one, family.from_units(units))
    chances = np.bincount(which, reward.weight) / reward.weight.sum()
    likeliest = np.argsort(-chances, kind="stable")
    inside = values[likeliest[: np.searchsorted(np.cumsum(chances[likeliest]), mass) + 1]]
    return marginal.mean, marginal.sd, inside.min(), inside.max()


def describe_mixture(parts: Sequence[tuple[float, Marginal]], mass: float) -> tuple[float, ...]:
    """The mean, sd and shortest interval of weighted marginals."""
    shares, means, sds = np.transpose([(share, part.mean, part.sd) for share, part in parts])
    mean, sd = map(float, mixed_moments(shares, means, sds))
    if sd == 0:
        return mean, sd, mean, mean
    curve = Curve.mixture([(share, part.curve) for share, part in parts])
    return mean, sd, *curve.shortest_interval(mass)


def means_table(
    trials: Trials, weights: np.ndarray, smoothers: Sequence[Smoother], mass: float
) -> xr.Dataset:
    """As `Posterior.means` gives it."""
    levels = [(1 - mass) / 2, (1 + mass) / 2]
    names = ["mean", "sd", "low", "high"]
    if not smoothers[0].problem.bandit.family.values():
        names += ["reward_low", "reward_high"]
    table = np.empty((6, len(trials), len(trials.arms)))
    for block in np.unique(trials.block_index).tolist():
        moments = []
        means = []
        rewards = []
        for weight, smoother in zip(weights.tolist(), smoothers, strict=True):
            of_mean, of_reward = engine.draw_by_trial(smoother, block)
            moments.append(_moments_of_means(smoother, block, of_mean))
            means.append((weight, of_mean))
            rewards.append((weight, of_reward))
        rows = trials.block_index == block
        table[:2, rows] = mixed_moments(weights, *np.swapaxes(moments, 0, 1))
        table[2:4, rows] = np.quantile(_mixed_draws(means), levels, axis=2)
        table[4:, rows] = np.quantile(_mixed_draws(rewards), levels, axis=2)
    fields = {name: (("trial", "arm"), values) for name, values in zip(names, table, strict=False)}
    return xr.Dataset(fields, trials.coordinates())


def _moments_of_means(smoother: Smoother, block: int, draws: np.ndarray) -> np.ndarray:
    """[(mean, sd), trial, arm]. The fit has them exactly for steady means, in one row."""
    if smoother.problem.process.is_steady:
        exact = [(mean.mean, mean.sd) for mean in smoother.solution.means[block]]
        return np.transpose(exact)[:, None]
    return np.array([draws.mean(axis=2), draws.std(axis=2)])


def _mixed_draws(parts: list[tuple[float, np.ndarray]]) -> np.ndarray:
    """Each learner gives its share of the draws [trial, arm, draw], evenly spaced by rank."""
    if len(parts) == 1:
        return parts[0][1]
    total = max(draws.shape[2] for _, draws in parts)
    kept = []
    for weight, draws in parts:
        count = round(weight * total)
        ranks = (np.arange(count) + 0.5) * draws.shape[2] / max(count, 1)
        kept.append(np.sort(draws, axis=2)[..., ranks.astype(int)])
    return np.concatenate(kept, axis=2)
