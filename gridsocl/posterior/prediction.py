"""The next trial: its row for the engine, and the prediction as a dataset."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from gridsocl import engine
from gridsocl.data import CONTEXT_INPUTS, HIDDEN, SET_SIZE, Trials, label
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior.trial_log import followed_by, trial_at

_BY_ARM = "choice", "reward_mean", "reward_sd"
_OVERALL = "next_reward_mean", "next_reward_sd"


def next_row(model: Model, trial: Trials) -> np.ndarray:
    """The engine's row for a `next_trial` that has no context."""
    return model.problem(trial).rows[-1]


def next_context(trials: Trials, block: int, context: Any) -> dict[str, Any]:
    """The `context_index` and `stage_index` of a trial that follows these in a block.

    A context of None is a hidden one, unless its stage has only one.
    """
    if not trials.contexts:
        if context is not None:
            raise InputError("There are no contexts. An observer takes them all as `contexts`.")
        return {}
    stage_of = np.array(trials.context_stages)
    stage = 0  # unless the context says that the trial broke off
    if trials.stage_index is not None and len(own := np.flatnonzero(trials.block_index == block)):
        stage = (trials.stage_index[own[-1]] + 1) % (stage_of[-1] + 1)
    candidates = np.flatnonzero(stage_of == stage)
    if context is not None:
        if label(context) not in trials.contexts:
            raise InputError(f"The context {context!r} is not among {list(trials.contexts[:12])}.")
        index = trials.contexts.index(label(context))
        if stage_of[index] not in (0, stage):
            raise InputError(f"The context {context!r} does not follow the last trial's stage.")
        stage = stage_of[index]
    else:
        index = candidates[0] if len(candidates) == 1 else HIDDEN
    stages = None if trials.stage_index is None else np.array([stage], np.intp)
    labels = {"contexts": trials.contexts, "context_stages": trials.context_stages}
    return labels | {"context_index": np.array([index], np.intp), "stage_index": stages}


def require_context(trial: Trials) -> None:
    """Refuse one trial if its context is hidden."""
    if trial.context_index is not None and trial.context_index[0] == HIDDEN:
        stage = 0 if trial.stage_index is None else trial.stage_index[0]
        names = trial.contexts_by_stage[stage][:12]
        raise InputError(f"Give the trial's `context`, which is one of {names}.")


def next_trial(
    model: Model,
    trials: Trials,
    block: int,
    offered: Iterable[Any] | None,
    inputs: Mapping[str, Any] | None,
    context: Any,
) -> Trials:
    """One unseen trial. By default its offers are all that the block has offered in its context."""
    arms = trials.arms
    inputs = dict(inputs or {})
    is_in_block = trials.block_index == block
    is_like = is_in_block & ~trials.missed
    if SET_SIZE in trials.inputs and is_in_block.any():
        sizes = trials.inputs[SET_SIZE][is_like if is_like.any() else is_in_block]
        inputs.setdefault(SET_SIZE, sizes[-1])
    own = CONTEXT_INPUTS if trials.contexts else ()
    needed = (name for name in model.rule.graph.inputs_of_choice if name in model.inputs)
    if lacking := [name for name in needed if name not in (*inputs, *own)]:
        raise InputError(f"The learner chooses by `trial.{lacking[0]}`. Give it in `inputs`.")
    known = {name: np.zeros((1, *values.shape[1:])) for name, values in trials.inputs.items()}
    given = {
        name: np.broadcast_to(value, known.get(name, np.zeros(1)).shape)
        for name, value in inputs.items()
    }
    trial = Trials(
        [None],
        [None],
        arms,
        blank="unseen",
        offered=None if offered is None else [offered],
        inputs=known | given,
        outcomes=dict.fromkeys(trials.outcomes, (None,)),
    )
    trial = trial.replace(**next_context(trials, block, context))
    require_context(trial)
    mask = np.ones((1, len(arms)), bool) if trial.offered is None else trial.offered
    if trials.offered is None and not mask.all():
        raise InputError("These trials always offered every arm, so the next one must too.")
    if trials.offered is not None:
        if trials.stage_index is not None:
            is_like &= trials.stage_index == trial.stage_index
        elif trials.contexts:
            is_like &= trials.context_index == trial.context_index
        if offered is None and is_like.any():
            mask = trials.offered[is_like].any(axis=0, keepdims=True)
        trial = trial.replace(offered=mask)
    if model.rule.graph.is_timed and mask.sum() != 2:
        raise InputError("A diffusion is between two arms. Say which are `offered`.")
    if trials.forgone is not None:
        trial = trial.replace(forgone=np.full(mask.shape, np.nan))
    if trials.contexts:
        trial = trial.replace(block_index=np.array([block]), blocks=trials.blocks)
    return trial


def appended(trials: Trials, trial: Trials) -> Trials:
    """The trials, and a `next_trial` after them. It has the last one's known payoffs."""
    new = trial_at(trial, 0)
    if trials.payoffs is not None:
        new["payoffs"] = trials.payoffs[-1]
    return followed_by(trials, new, trials.blocks[trial.block_index[0]])


@lru_cache(maxsize=16)
def _template(arms: tuple[str, ...]) -> xr.Dataset:
    fields = dict.fromkeys(_BY_ARM, ("arm", np.zeros(len(arms)))) | dict.fromkeys(_OVERALL, 0.0)
    return xr.Dataset(fields, {"arm": list(arms)})


def prediction(arms: tuple[str, ...], by_arm: engine.Prediction) -> xr.Dataset:
    chances, means, variances = by_arm
    # Arms are few, so plain numbers are quicker than arrays.
    parts = [part for part in zip(*(each.tolist() for each in by_arm), strict=True) if part[0] > 0]
    mean = sum(chance * own for chance, own, _ in parts)
    sd = math.sqrt(sum(chance * (variance + (own - mean) ** 2) for chance, own, variance in parts))
    values = chances, means, np.sqrt(variances), np.array(mean, float), np.array(sd)
    # A live loop feels the time that it takes to build a dataset. This is xarray's quickest copy.
    dataset = _template(arms).drop_encoding()
    variables = dataset.variables
    for name, own in zip(_BY_ARM + _OVERALL, values, strict=True):
        variables[name].data = own
    return dataset
