"""Model settings taken from the rewards, so that recoding them as a * r + b changes nothing."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from gridsocl.errors import InputError
from gridsocl.learners import PARAMETERS, find_learner
from gridsocl.priors import check_prior
from gridsocl.trials import HIDDEN, Trials

_LEAST_SIGMA = 0.02  # of the rewards' sd, for arms that always pay the same


def settings_from_data(data: Any, learner: str, given: dict[str, Any]) -> dict[str, Any]:
    """Complete the `given` arguments of `Model` from one learner's trials or a whole cohort's."""
    given = {name: value for name, value in given.items() if value is not None}
    if "reward_values" in given:
        return given
    everyone = (
        [data]
        if isinstance(data, Trials)
        else [*(data.values() if isinstance(data, Mapping) else data)]
    )
    rewards = np.concatenate([[], *(trials.reward for trials in everyone)])
    rewards = rewards[~np.isnan(rewards)]
    distinct = np.unique(rewards)
    if len(distinct) == 2 and len(rewards) > 2 and "sigma" not in given:
        return {"reward_values": distinct.tolist()} | given

    found: dict[str, Any] = {}
    if len(distinct) > 1:
        centre, sd = float(rewards.mean()), float(rewards.std())
        found["sigma"] = max(_within_arm_sd(everyone, fallback=sd / 2), _LEAST_SIGMA * sd)
        found["mu"] = stats.norm(centre, max(1.5 * sd, np.abs(rewards - centre).max() / 4))
    elif "sigma" in given and "mu" in given:
        centre, sd = _implied_scale(given["mu"], given["sigma"])
    else:
        seen = f"Every reward seen is {distinct[0]:g}" if len(distinct) else "No reward is seen"
        raise InputError(
            f"{seen}, so the data give no scale. Give the two values that a reward takes "
            "(--reward-values), or sigma and a prior on mu (--sigma, --prior mu=...), or a preset."
        )
    priors = {name: PARAMETERS[name].default_prior(sd) for name in find_learner(learner).parameters}
    return priors | found | {"q0": centre} | given


def _within_arm_sd(everyone: list[Trials], fallback: float) -> float:
    squares, freedom = 0.0, 0
    for trials in everyone:
        seen = (trials.choice_index != HIDDEN) & ~np.isnan(trials.reward)
        cell = (trials.block_index * len(trials.arms) + trials.choice_index)[seen]
        count = np.bincount(cell)
        mean = np.bincount(cell, trials.reward[seen]) / np.maximum(count, 1)
        squares += np.square(trials.reward[seen] - mean[cell]).sum()
        freedom += len(cell) - int(np.count_nonzero(count))
    return math.sqrt(squares / freedom) if freedom else fallback


def _implied_scale(mu: Any, sigma: float) -> tuple[float, float]:
    priors = [check_prior("mu", p) for p in (mu.values() if isinstance(mu, Mapping) else [mu])]
    means, variances = np.array([(p, 0) if isinstance(p, float) else p.stats() for p in priors]).T
    if not np.isfinite(variances).all():
        raise InputError("The prior on mu needs a finite variance.")
    return float(means.mean()), math.sqrt(means.var() + variances.mean() + sigma**2)
