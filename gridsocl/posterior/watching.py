"""What an observer knows after each trial, having seen only the past."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd

from gridsocl import engine
from gridsocl.data import HIDDEN, Trials
from gridsocl.errors import InputError
from gridsocl.model import Model


def _follow(
    trials: Trials, model: Model
) -> Iterator[tuple[engine.Forward, np.ndarray, np.ndarray | None]]:
    """Yields the observer before each trial, with that trial's row and its known payoffs."""
    whole = model.problem(trials)
    history = lru_cache(maxsize=2)(whole.first)
    forward, schedule = engine.Forward(history, 0, engine.tuning.TIME_LIMIT), whole.trials.schedule
    for trial, block in enumerate(trials.block_index.tolist()):
        forward.enter(block)
        yield (
            forward,
            whole.rows[whole.row_of[trial]],
            None if schedule is None else schedule[trial],
        )


def scores(trials: Trials, model: Model, log_evidence: float) -> np.ndarray:
    """[(total, choice), trial]. The fit's evidence is the better sum, so the gap is shared out."""
    found = np.reshape(
        [forward.take(row, known) for forward, row, known in _follow(trials, model)], (-1, 2)
    ).T
    is_shown = ~np.isnan(trials.reward) | (trials.choice_index != HIDDEN)
    found[
        :, ~is_shown & (True if trials.forgone is None else np.isnan(trials.forgone).all(axis=1))
    ] = 0
    is_noisy = np.logical_or.accumulate(trials.choice_hidden | trials.reward_hidden) & is_shown
    shares = is_noisy if is_noisy.any() else is_shown
    extra = shares * np.nan_to_num(log_evidence - found[0].sum()) / max(shares.sum(), 1)
    return found + np.array([extra, extra * (trials.own & ~trials.choice_hidden)])


def beliefs_now(
    forward: engine.Forward, model: Model
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """The observer's means and sds: of single numbers, and of those with a value for each arm."""
    single: dict[str, float] = {}
    by_arm: dict[str, np.ndarray] = {}
    for name, (mean, sd) in zip(model.free, forward.parameters(), strict=True):
        single |= {name: mean, f"{name}_sd": sd}
    for index, (name, (mean, sd)) in enumerate(
        zip(model.rule.graph.states, forward.states(), strict=True)
    ):
        by_arm |= {name: mean + model.assumptions.origin_of(index), f"{name}_sd": sd}
    by_arm["mu"], by_arm["mu_sd"] = forward.means()
    return single, by_arm | {"p_best": forward.best()}


def observer_columns(trials: Trials, model: Model) -> dict[str, np.ndarray]:
    rows = []
    for forward, row, schedule in _follow(trials, model):
        chances = forward.chances(row)
        total, choice = forward.take(row, schedule)
        single, by_arm = beliefs_now(forward, model)
        rows.append(
            (
                {"choice_surprise": -choice, "reward_surprise": choice - total} | single,
                {"p_choose": chances} | by_arm,
            )
        )
    if not rows:
        raise InputError("There are no trials to observe.")
    numbers, vectors = (
        {name: np.array([row[i][name] for row in rows]) for name in rows[0][i]} for i in (0, 1)
    )
    numbers["choice_surprise"][~trials.own | trials.choice_hidden] = np.nan
    numbers["reward_surprise"][np.isnan(trials.reward)] = np.nan
    return {
        f"observer_{name}": values
        for name, values in (numbers | trials.columns_by_arm(vectors)).items()
    }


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
