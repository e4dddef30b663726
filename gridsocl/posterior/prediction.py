"""The next trial: its row for the engine, and the prediction as a dataset."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from gridsocl import engine
from gridsocl.data import Trials
from gridsocl.errors import InputError
from gridsocl.model import Model

_BY_ARM = "choice", "reward_mean", "reward_sd"
_OVERALL = "next_reward_mean", "next_reward_sd"


def next_row(
    model: Model,
    trials: Trials,
    block: int,
    offered: Iterable[Any] | None,
    inputs: Mapping[str, Any] | None,
) -> np.ndarray:
    """The engine's row for `next_trial`."""
    lacking = [name for name in model.rule.graph.inputs_of_choice if name not in (inputs or {})]
    if lacking:
        raise InputError(f"The learner chooses by `trial.{lacking[0]}`. Give it in `inputs`.")
    return model.problem(next_trial(trials, block, offered, inputs)).rows[-1]


def next_trial(
    trials: Trials, block: int, offered: Iterable[Any] | None, inputs: Mapping[str, Any] | None
) -> Trials:
    """One unseen trial. By default its offers are all the arms that the block has offered."""
    arms = trials.arms
    known = {name: np.zeros((1, *values.shape[1:])) for name, values in trials.inputs.items()}
    given = {
        name: np.broadcast_to(value, known.get(name, np.zeros(1)).shape)
        for name, value in (inputs or {}).items()
    }
    trial = Trials(
        [None],
        [None],
        arms,
        blank="unseen",
        offered=None if offered is None else [offered],
        inputs=known | given,
    )
    mask = np.ones((1, len(arms)), bool) if trial.offered is None else trial.offered
    if trials.offered is None and not mask.all():
        raise InputError("These trials always offered every arm, so the next one must too.")
    if trials.offered is not None:
        if (
            offered is None
            and (past := trials.offered[(trials.block_index == block) & ~trials.missed]).any()
        ):
            mask = past.any(axis=0, keepdims=True)
        trial = trial.replace(offered=mask)
    if trials.forgone is not None:
        trial = trial.replace(forgone=np.full(mask.shape, np.nan))
    return trial


@lru_cache(maxsize=16)
def _template(arms: tuple[str, ...]) -> xr.Dataset:
    fields = dict.fromkeys(_BY_ARM, ("arm", np.zeros(len(arms)))) | dict.fromkeys(_OVERALL, 0.0)
    return xr.Dataset(fields, {"arm": list(arms)})


def prediction(arms: tuple[str, ...], by_arm: engine.Prediction) -> xr.Dataset:
    chances, means, variances = by_arm
    mean = (chances * means).sum()
    sd = math.sqrt((chances * (variances + (means - mean) ** 2))[chances > 0].sum())
    values = chances, means, np.sqrt(variances), np.array(mean), np.array(sd)
    # A copy takes a fifth of the time that building a dataset does, which a live loop feels.
    return _template(arms).copy(data=dict(zip(_BY_ARM + _OVERALL, values, strict=True)))
