"""What an observer knows after each trial, having seen only the past."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl import engine
from gridsocl.data import HIDDEN, Trials
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior.candidates import Candidates, Learners, PriorWeights
from gridsocl.posterior.passes import Passes, rows_of, situation_of

_LEAST_CHANCE = 1e-300  # keeps a score finite
# A likelier choice cannot make the particles' weights so uneven that a trial is scored by fits.
# A chance p adds less than 1 / p to their relative variance.
_LOG_UNLIKELY = -math.log(engine.MOST_SCORE_VARIANCE)
_CLEAR_CHANGE = 0.1  # nats: a smaller one may as well be the noise in an outcome's part


class _Step(NamedTuple):
    """One trial, as the observer met it."""

    chances: np.ndarray  # of each choice, beforehand
    score: float  # the log probability of all that it showed
    choice_score: float  # of its choice and time, or 0 if those were hidden or another's
    validity_score: float  # of one learner's staying valid, given all that it showed
    passes: Passes  # which have now taken it


def _shows_an_outcome(trials: Trials, model: Model) -> np.ndarray:
    """A transition counts as one."""
    shown = [trials.reward, *(trials.outcomes[name] for name in model.outcomes)]
    if trials.forgone is not None:
        shown += list(trials.forgone.T)
    found = ~np.isnan(np.column_stack(shown)).all(axis=1)
    if trials.stage_index is not None:
        found |= (trials.stage_index > 0) & trials.own & ~trials.context_hidden
    return found


def _shows_a_response(trials: Trials, model: Model) -> np.ndarray:
    """A choice of the learner's, or for one with times, a time or that it met a deadline or not."""
    found = trials.own & ~trials.choice_hidden
    if model.rule.graph.is_timed:
        if trials.rt is not None:
            found |= ~np.isnan(trials.rt)
        if trials.deadline is not None:
            found |= trials.deadline < np.inf
    return found


def _rescored(choice_score: float, score: float, passes: Passes) -> float:
    """A choice's score, with its part of any change that fits have made to the trial's `score`.

    If the choice made the particles' score rough, they have the same error in both. The outcomes'
    part then stays as they found it, and the choice takes the change.
    """
    change = score - passes.score_by_particles
    if not passes.carries_means or (choice_score < _LOG_UNLIKELY and abs(change) > _CLEAR_CHANGE):
        return choice_score + change if math.isfinite(change) else score
    return choice_score


def _follow(trials: Trials, candidates: Candidates) -> Iterator[_Step]:
    problems = {name: model.problem(trials) for name, model in candidates.models.items()}

    @lru_cache(maxsize=2 * len(problems))
    def history(name: str, length: int) -> engine.Problem:
        return problems[name].first(length)

    passes = Passes(candidates, history, 0, engine.tuning.TIME_LIMIT)
    is_own = trials.own
    is_timed = candidates.first.rule.graph.is_timed
    is_scored = _shows_a_response(trials, candidates.first)
    # That the learner got through a trial tells of it, if it might not have.
    shows_more = _shows_an_outcome(trials, candidates.first) | passes.can_be_invalid
    shows_something = is_scored | shows_more
    shows_only_a_response = is_scored & (trials.late | ~shows_more)
    for trial in range(len(trials)):
        rows = rows_of(problems, trial)
        passes.enter(problems, situation_of(problems, trial))
        chances = passes.chances(rows, is_checked=is_own[trial])
        choice_score = 0.0
        if is_scored[trial] and is_own[trial]:
            of_response = passes.chances(rows, False, with_time=True) if is_timed else chances
            choice = trials.choice_index[trial]
            chance = of_response.sum() if choice == HIDDEN else of_response[choice]
            choice_score = math.log(max(chance, _LEAST_CHANCE))
        score = passes.take(problems, trial)
        if shows_only_a_response[trial]:
            choice_score = score  # which is the more exact, if the response was very unlikely
        elif is_scored[trial]:
            choice_score = _rescored(choice_score, score, passes)
        at_start = passes.log_chance_of_start if trial == 0 else 0.0
        whole_score = at_start + score if shows_something[trial] else 0.0
        validity_score = at_start + passes.log_chance_of_staying_valid
        yield _Step(chances, whole_score, choice_score, validity_score, passes)


def scores(trials: Trials, model: Model | Candidates) -> np.ndarray:
    """[(all that was shown, the choice, validity), trial]: log probabilities given the past."""
    steps = _follow(trials, Candidates.of(model, trials))
    found = [(step.score, step.choice_score, step.validity_score) for step in steps]
    return np.reshape(found, (-1, 3)).T


def labelled_scores(trials: Trials, scores: np.ndarray, part: str | None) -> xr.DataArray:
    """One `part` of what `scores` found, over trial."""
    if part not in (None, "choice", "reward"):
        raise InputError(f"`part` is 'choice' or 'reward', not {part!r}.")
    total, choice, _ = scores
    values = {None: total, "choice": choice, "reward": total - choice}[part]
    coords = {name: value for name, value in trials.coordinates().items() if name != "arm"}
    return xr.DataArray(values, coords, "trial", "log_score")


def observer_columns(trials: Trials, model: Model | Candidates) -> dict[str, np.ndarray]:
    if not len(trials):
        raise InputError("There are no trials to observe.")
    singles = []
    by_arms = []
    candidates = Candidates.of(model, trials)
    for step in _follow(trials, candidates):
        single, by_arm = step.passes.beliefs()
        surprises = {
            "choice_surprise": -step.choice_score,
            "reward_surprise": step.choice_score - step.score,
        }
        singles.append(surprises | single)
        by_arms.append({"p_choose": step.chances} | by_arm)
    numbers = {name: np.array([row[name] for row in singles]) for name in singles[0]}
    vectors = {name: np.array([row[name] for row in by_arms]) for name in by_arms[0]}
    numbers["choice_surprise"][~_shows_a_response(trials, candidates.first)] = np.nan
    numbers["reward_surprise"][~_shows_an_outcome(trials, candidates.first)] = np.nan
    if trials.context_index is not None:
        is_unknown = trials.context_index == HIDDEN
        for name, values in vectors.items():
            values[is_unknown & trials.missed if name == "p_choose" else is_unknown] = np.nan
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
        With contexts, what is by arm is for the trial's own, and is NaN if that was hidden.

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
