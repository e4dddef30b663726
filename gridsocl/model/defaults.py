"""Model settings taken from the rewards, so that recoding them as a * r + b changes nothing."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gridsocl.data import Trials
from gridsocl.errors import InputError
from gridsocl.model.change import supported_change
from gridsocl.model.noise import default_sigma, mu_widening, pooled_sigma
from gridsocl.model.priors import Distribution
from gridsocl.model.rewards import SETTINGS, RewardModel
from gridsocl.model.seen_rewards import SeenRewards

_MU_SD = 1.5  # in sds of the rewards
_MOST_PRIOR_SDS = 4.0  # the prior on mu is widened until no reward is further out


def settings_from_data(data: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Complete the `given` arguments of `Model` from one learner's trials or a whole cohort's."""
    given = {name: value for name, value in given.items() if value is not None}
    if isinstance(data, Trials):
        data = [data]
    everyone = list(data.values() if isinstance(data, Mapping) else data)
    if not all(isinstance(trials, Trials) for trials in everyone):
        raise InputError("A model is scaled to Trials, or to a cohort of them.")
    seen = SeenRewards.of(everyone)
    settings = given if "reward_values" in given else _from_rewards(seen, given) | given
    rewards = RewardModel.of(**{name: settings.get(name) for name in SETTINGS})
    may_set_sigma = rewards.sigma is not None and "sigma" not in given
    if may_set_sigma:
        pooled = pooled_sigma(seen, _reward_sd(seen))
        settings = settings | {"sigma": pooled}
        rewards = replace(rewards, sigma=default_sigma(seen, _reward_sd(seen)))

    has_schedule = any(trials.payoffs is not None for trials in everyone)
    if (
        not has_schedule
        and "change_rate" not in given
        and (may_set_sigma or not rewards.sigma_prior)
    ):
        free_sigma = pooled if may_set_sigma else None
        settings = settings | supported_change(seen, rewards, given.get("payoffs"), free_sigma)
    # Only steady and known payoffs can carry doubt about sigma.
    if may_set_sigma and settings.get("payoffs", "steady") == "steady":
        settings["sigma"] = rewards.sigma
    return settings


def _all_rewards(seen: SeenRewards) -> np.ndarray:
    """Those of hidden choices too."""
    forgone = [trials.forgone.ravel() for trials in seen.everyone if trials.forgone is not None]
    rewards = np.concatenate([[], *(trials.reward for trials in seen.everyone), *forgone])
    return rewards[~np.isnan(rewards)]


def _reward_sd(seen: SeenRewards) -> float:
    return float(_all_rewards(seen).std())


def _from_rewards(seen: SeenRewards, given: dict[str, Any]) -> dict[str, Any]:
    rewards = _all_rewards(seen)
    low = float(rewards.min(initial=math.inf))
    high = float(rewards.max(initial=-math.inf))
    if not low < high:
        if "sigma" in given and "mu" in given:
            return _implied_scale(RewardModel.of(mu=given["mu"], sigma=given["sigma"]))
        what = f"Every reward seen is {low:g}" if len(rewards) else "No reward is seen"
        raise InputError(
            f"{what}, so the data give no scale. Give the two values that a reward takes "
            "(--reward-values), or sigma and a prior on mu (--sigma, --prior mu=...), or a preset."
        )
    family = given.get("reward_family")
    takes_two_values = len(rewards) > 2 and ((rewards == low) | (rewards == high)).all()
    if family == "two-valued" or (takes_two_values and "sigma" not in given and not family):
        return {"reward_values": (low, high)}
    centre = float(rewards.mean())
    sd = float(rewards.std())
    settings: dict[str, Any] = {"q0": centre, "reward_scale": sd}
    if family in (None, "gaussian"):
        mu_sd = max(_MU_SD * sd, max(high - centre, centre - low) / _MOST_PRIOR_SDS)
        if "sigma" not in given:
            mu_sd *= mu_widening(seen)
        settings["mu"] = Distribution("norm", (), centre, mu_sd)
    return settings


def _implied_scale(rewards: RewardModel) -> dict[str, Any]:
    priors = rewards.mu.values() if isinstance(rewards.mu, Mapping) else [rewards.mu]
    if any(isinstance(p, Distribution) and p.for_engine.shape.finite_moments < 2 for p in priors):
        raise InputError("With no reward seen, the prior on mu needs a finite variance.")
    means, variances = np.transpose(
        [(p, 0) if isinstance(p, float) else p.moments() for p in priors]
    )
    scale = math.sqrt(means.var() + variances.mean() + (rewards.typical_sigma or 0) ** 2)
    # The moments are sums over nodes, so a mean of 0 comes out as a rounding error.
    centre = float(f"{means.mean():.12g}") if abs(means.mean()) > 1e-12 * scale else 0.0
    return {"q0": centre, "reward_scale": scale}
