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
from gridsocl.model.outcomes import Outcome, as_common
from gridsocl.model.priors import Distribution
from gridsocl.model.rewards import SETTINGS, RewardModel
from gridsocl.model.seen_rewards import SeenRewards, all_rewards

_MU_SD = 1.5  # in sds of the rewards
_MOST_PRIOR_SDS = 4.0  # the prior on mu is widened until no reward is further out

# Values are taken for a list if there are this few of them, and they come up this often on average.
# A reward is held to more, since only a Gaussian one can have any prior on its mean, or change.
_MOST_REWARD_VALUES = 6
_REPEATS_OF_REWARDS = 10
_MOST_OUTCOME_VALUES = 12
_REPEATS_OF_OUTCOMES = 4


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
    outcomes = _outcomes(everyone, given.get("outcomes", {}))
    settings = settings | {"outcomes": outcomes} if outcomes else settings
    may_list = not {"mu", "sigma", "reward_family", "reward_values"} & set(given)
    if settings.get("reward_family") == "categorical":
        return _listed(seen, settings) | {"mu": given.get("mu")}
    if "reward" in as_common(given.get("common_outcomes"), outcomes):
        if "reward_values" in settings or (may_list and _has_few_rewards(seen)):
            return _listed(seen, settings) if may_list else settings
        return {"sigma": pooled_sigma(seen, _reward_sd(seen))} | settings

    of_rewards: dict[str, Any] = {name: settings.get(name) for name in SETTINGS}
    rewards = RewardModel.of(**of_rewards)
    if rewards.outcome:
        return settings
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
        # Known payoffs and the add-on `inference` also need a family.
        has_watched = any(trials.watched is not None for trials in everyone)
        if may_list and not (has_schedule or has_watched) and _has_few_rewards(seen):
            return _listed(seen, settings | {"sigma": None})
    return settings


def _is_list(values: np.ndarray, most: int, repeats: int) -> bool:
    count = len(np.unique(values))
    return count <= most and len(values) >= repeats * count


def _has_few_rewards(seen: SeenRewards) -> bool:
    return _is_list(all_rewards(seen.everyone), _MOST_REWARD_VALUES, _REPEATS_OF_REWARDS)


def _listed(seen: SeenRewards, settings: dict[str, Any]) -> dict[str, Any]:
    """With the rewards as a list of values, whose own prior takes the place of that on mu."""
    if "reward_values" in settings:
        return settings
    return settings | {"reward_values": np.unique(all_rewards(seen.everyone)).tolist(), "mu": None}


def _outcomes(everyone: list[Trials], given: Mapping[str, Any]) -> dict[str, Any]:
    names = dict.fromkeys(name for trials in everyone for name in trials.outcomes)
    return {name: _from_outcome(everyone, name) for name in names if name not in given} | dict(
        given
    )


def _from_outcome(everyone: list[Trials], name: str) -> Outcome:
    having = [trials for trials in everyone if name in trials.outcomes]
    values = np.concatenate([trials.outcomes[name] for trials in having])
    values = values[~np.isnan(values)]
    takes_two_values = len(values) > 2 and len(np.unique(values)) == 2
    if len(values) and (
        takes_two_values or _is_list(values, _MOST_OUTCOME_VALUES, _REPEATS_OF_OUTCOMES)
    ):
        return Outcome(values.tolist())
    if len(np.unique(values)) < 2:
        raise InputError(f"Too little of the outcome {name!r} is seen. Give `outcomes` its prior.")
    sd = float(values.std())
    mu = Distribution("norm", (), float(values.mean()), _MU_SD * sd)
    return Outcome(mu=mu, sigma=pooled_sigma(SeenRewards.of(having, name), sd))


def _reward_sd(seen: SeenRewards) -> float:
    return float(all_rewards(seen.everyone).std())


def _from_rewards(seen: SeenRewards, given: dict[str, Any]) -> dict[str, Any]:
    rewards = all_rewards(seen.everyone)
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
