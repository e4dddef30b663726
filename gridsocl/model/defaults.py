"""Model settings taken from the rewards, so that recoding them as a * r + b changes nothing."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridsocl.data import Trials
from gridsocl.errors import InputError
from gridsocl.model.change import Paid, paid_by_arm, supported_change
from gridsocl.model.priors import Distribution, as_prior

LEAST_SIGMA = 0.02  # of the rewards' sd, for arms that always pay the same


def settings_from_data(data: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Complete the `given` arguments of `Model` from one learner's trials or a whole cohort's."""
    given = {name: value for name, value in given.items() if value is not None}
    everyone = (
        [data]
        if isinstance(data, Trials)
        else [*(data.values() if isinstance(data, Mapping) else data)]
    )
    if not all(isinstance(trials, Trials) for trials in everyone):
        raise InputError("A model is scaled to Trials, or to a cohort of them.")
    paid = paid_by_arm(everyone)
    found = {} if "reward_values" in given else _from_rewards(everyone, paid, given)
    settings = found | given
    if not any(trials.payoffs is not None for trials in everyone):
        settings |= supported_change(paid, settings, may_set_sigma="sigma" not in given)
    return settings


def _from_rewards(everyone: list[Trials], paid: Paid, given: dict[str, Any]) -> dict[str, Any]:
    forgone = (trials.forgone.ravel() for trials in everyone if trials.forgone is not None)
    rewards = np.concatenate([[], *(trials.reward for trials in everyone), *forgone])
    rewards = rewards[~np.isnan(rewards)]
    low, high = (float(rewards.min()), float(rewards.max())) if len(rewards) else (0, 0)
    if low < high:
        if (
            len(rewards) > 2
            and "sigma" not in given
            and ((rewards == low) | (rewards == high)).all()
        ):
            return {"reward_values": (low, high)}
        centre, sd = float(rewards.mean()), float(rewards.std())
        mu = Distribution(
            "norm", (), centre, max(1.5 * sd, (high - centre) / 4, (centre - low) / 4)
        )
        sigma = max(_within_arm_sd(paid, fallback=sd / 2), LEAST_SIGMA * sd)
        return {"q0": centre, "reward_scale": sd, "sigma": sigma, "mu": mu}
    if "sigma" in given and "mu" in given:
        return _implied_scale(given["mu"], given["sigma"])
    seen = f"Every reward seen is {low:g}" if len(rewards) else "No reward is seen"
    raise InputError(
        f"{seen}, so the data give no scale. Give the two values that a reward takes "
        "(--reward-values), or sigma and a prior on mu (--sigma, --prior mu=...), or a preset."
    )


def _within_arm_sd(paid: Paid, fallback: float) -> float:
    if paid.scheduled is not None and len(paid.reward):
        return math.sqrt(np.nanmean(np.square(paid.reward - paid.scheduled)))
    freedom = len(paid.reward) - np.count_nonzero(np.bincount(paid.series))
    return math.sqrt(np.square(paid.residuals()).sum() / freedom) if freedom else fallback


def _implied_scale(mu: Any, sigma: float) -> dict[str, Any]:
    priors = [as_prior("mu", p) for p in (mu.values() if isinstance(mu, Mapping) else [mu])]
    if any(isinstance(p, Distribution) and p.for_engine.shape.finite_moments < 2 for p in priors):
        raise InputError("With no reward seen, the prior on mu needs a finite variance.")
    pairs = [(p, 0) if isinstance(p, float) else p.moments() for p in priors]
    means, variances = np.array(pairs).T
    scale = math.sqrt(means.var() + variances.mean() + sigma**2)
    return {
        "q0": float(f"{means.mean():.12g}") * (abs(means.mean()) > 1e-12 * scale),
        "reward_scale": scale,
    }
