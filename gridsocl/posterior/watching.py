"""What an observer knows after each trial, having seen only the past."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridsocl import engine
from gridsocl.data import Trials
from gridsocl.errors import InputError
from gridsocl.model import Model

_LEAST_CHANCE = 1e-300  # keeps a score finite


class _Step(NamedTuple):
    """One trial, as the observer met it."""

    chances: np.ndarray  # of each choice, beforehand
    score: float  # the log probability of all that it showed
    choice_score: float  # of its choice, or 0 if that was hidden or another's
    forward: engine.Forward  # which has now taken it


def _shows_a_reward(trials: Trials) -> np.ndarray:
    if trials.forgone is None:
        return ~np.isnan(trials.reward)
    return ~np.isnan(trials.reward) | ~np.isnan(trials.forgone).all(axis=1)


def _follow(trials: Trials, model: Model) -> Iterator[_Step]:
    whole = model.problem(trials)
    forward = engine.Forward(lru_cache(maxsize=2)(whole.first), 0, engine.tuning.TIME_LIMIT)
    is_scored = trials.own & ~trials.choice_hidden
    shows_something = is_scored | _shows_a_reward(trials)
    for trial, block in enumerate(trials.block_index.tolist()):
        row = whole.rows[whole.row_of[trial]]
        forward.enter(block)
        chances = forward.paths.chances(row)
        if trials.own[trial]:
            forward.check_chances(chances, row)
        choice_score = 0.0
        if is_scored[trial]:
            choice_score = np.log(max(chances[trials.choice_index[trial]], _LEAST_CHANCE))
        score = forward.take(row, whole.payouts(trial))
        yield _Step(chances, score if shows_something[trial] else 0.0, choice_score, forward)


def scores(trials: Trials, model: Model) -> np.ndarray:
    """[(all that was shown, the choice), trial]: log probabilities given the past."""
    found = [(step.score, step.choice_score) for step in _follow(trials, model)]
    return np.reshape(found, (-1, 2)).T


def beliefs_now(
    paths: engine.WeightedPaths, model: Model
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """The observer's means and sds: of single numbers, and of those with a value for each arm."""
    single: dict[str, float] = {}
    by_arm: dict[str, np.ndarray] = {}
    for name, (mean, sd) in zip(model.free, paths.parameter_moments().T, strict=True):
        single |= {name: mean, f"{name}_sd": sd}
    for name, (mean, sd) in zip(model.rule.graph.states, paths.state_moments(), strict=True):
        by_arm |= {name: mean, f"{name}_sd": sd}
    by_arm["mu"], by_arm["mu_sd"] = paths.mean_moments()
    return single, by_arm | {"p_best": paths.best()}


def observer_columns(trials: Trials, model: Model) -> dict[str, np.ndarray]:
    if not len(trials):
        raise InputError("There are no trials to observe.")
    singles = []
    by_arms = []
    for step in _follow(trials, model):
        single, by_arm = beliefs_now(step.forward.paths, model)
        surprises = {
            "choice_surprise": -step.choice_score,
            "reward_surprise": step.choice_score - step.score,
        }
        singles.append(surprises | single)
        by_arms.append({"p_choose": step.chances} | by_arm)
    numbers = {name: np.array([row[name] for row in singles]) for name in singles[0]}
    vectors = {name: np.array([row[name] for row in by_arms]) for name in by_arms[0]}
    numbers["choice_surprise"][~trials.own | trials.choice_hidden] = np.nan
    numbers["reward_surprise"][~_shows_a_reward(trials)] = np.nan
    columns = numbers | trials.columns_by_arm(vectors)
    return {f"observer_{name}": values for name, values in columns.items()}


def observer_regressors(trials: Trials, model: Model) -> pd.DataFrame:
    """What an observer believes after each trial, having seen only the past.

    Parameters
    ----------
    trials
        What the observer saw.
    model
        What the observer assumes.

    Returns
    -------
    DataFrame
        One row for each trial. `observer_p_choose[arm]` is the prediction made before it, and
        `observer_choice_surprise` is minus the log of that for the arm chosen. The rest is after
        the trial: each parameter, state and arm mean with its sd, and `observer_p_best[arm]`.

    Examples
    --------
    >>> table = gs.observer_regressors(gs.Trials("AAB", [1, 1, 0]), gs.Model(reward_values=(0, 1)))
    >>> table["observer_mu[A]"].round(2).tolist()
    [0.67, 0.75, 0.75]
    """
    return pd.DataFrame(trials.columns() | observer_columns(trials, model))
