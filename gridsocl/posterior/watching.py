"""What an observer knows after each trial, having seen only the past."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl import engine
from gridsocl.data import Trials
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior.candidates import Candidates, Learners, PriorWeights
from gridsocl.posterior.passes import Passes

_LEAST_CHANCE = 1e-300  # keeps a score finite


class _Step(NamedTuple):
    """One trial, as the observer met it."""

    chances: np.ndarray  # of each choice, beforehand
    score: float  # the log probability of all that it showed
    choice_score: float  # of its choice, or 0 if that was hidden or another's
    passes: Passes  # which have now taken it


def _shows_a_reward(trials: Trials) -> np.ndarray:
    if trials.forgone is None:
        return ~np.isnan(trials.reward)
    return ~np.isnan(trials.reward) | ~np.isnan(trials.forgone).all(axis=1)


def _follow(trials: Trials, candidates: Candidates) -> Iterator[_Step]:
    problems = {name: model.problem(trials) for name, model in candidates.models.items()}

    @lru_cache(maxsize=2 * len(problems))
    def history(name: str, length: int) -> engine.Problem:
        return problems[name].first(length)

    passes = Passes(candidates, history, 0, engine.tuning.TIME_LIMIT)
    is_own = trials.own
    is_scored = is_own & ~trials.choice_hidden
    shows_something = is_scored | _shows_a_reward(trials)
    for trial, block in enumerate(trials.block_index.tolist()):
        rows = {name: each.rows[each.row_of[trial]] for name, each in problems.items()}
        passes.enter(block)
        chances = passes.chances(rows, is_checked=is_own[trial])
        choice_score = 0.0
        if is_scored[trial]:
            choice_score = np.log(max(chances[trials.choice_index[trial]], _LEAST_CHANCE))
        score = passes.take(problems, trial)
        yield _Step(chances, score if shows_something[trial] else 0.0, choice_score, passes)


def scores(trials: Trials, model: Model | Candidates) -> np.ndarray:
    """[(all that was shown, the choice), trial]: log probabilities given the past."""
    steps = _follow(trials, Candidates.of(model, trials))
    return np.reshape([(step.score, step.choice_score) for step in steps], (-1, 2)).T


def labelled_scores(trials: Trials, scores: np.ndarray, part: str | None) -> xr.DataArray:
    """One `part` of what `scores` found, over trial."""
    if part not in (None, "choice", "reward"):
        raise InputError(f"`part` is 'choice' or 'reward', not {part!r}.")
    total, choice = scores
    values = {None: total, "choice": choice, "reward": total - choice}[part]
    coords = {name: value for name, value in trials.coordinates().items() if name != "arm"}
    return xr.DataArray(values, coords, "trial", "log_score")


def observer_columns(trials: Trials, model: Model | Candidates) -> dict[str, np.ndarray]:
    if not len(trials):
        raise InputError("There are no trials to observe.")
    singles = []
    by_arms = []
    for step in _follow(trials, Candidates.of(model, trials)):
        single, by_arm = step.passes.beliefs()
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


def observer_regressors(
    trials: Trials, model: Model | Learners | Candidates, *, prior_weights: PriorWeights = None
) -> pd.DataFrame:
    """What an observer believes after each trial, having seen only the past.

    Parameters
    ----------
    trials
        What the observer saw.
    model
        What the observer assumes: a model, or several learners as in `infer`.
    prior_weights
        As in `infer`.

    Returns
    -------
    DataFrame
        One row for each trial. `observer_p_choose[arm]` is the prediction made before it, and
        `observer_choice_surprise` is minus the log of that for the arm chosen. The rest is after
        the trial: each parameter, state and arm mean with its sd, and `observer_p_best[arm]`.
        With several learners, `observer_p_learner[name]` replaces the parameters and states.
        With earlier play, `observer_earlier` is the number of trials before this block.

    Examples
    --------
    >>> table = gs.observer_regressors(gs.Trials("AAB", [1, 1, 0]), gs.Model(reward_values=(0, 1)))
    >>> table["observer_mu[A]"].round(2).tolist()
    [0.67, 0.75, 0.75]
    """
    if not isinstance(trials, Trials):
        raise InputError("`observer_regressors` takes one learner's Trials.")
    candidates = Candidates.of(model, trials, prior_weights)
    return pd.DataFrame(trials.columns() | observer_columns(trials, candidates))
