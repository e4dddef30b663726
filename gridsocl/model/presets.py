"""Model settings for one of hBayesDM's tasks, and what its learner takes for granted."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from gridsocl import learners
from gridsocl.data import HIDDEN, Trials, row_before
from gridsocl.errors import InputError
from gridsocl.model.defaults import settings_from_data
from gridsocl.presets import LONGEST_SECONDS, STATES, task_of

_BY_CHANCE = 1e-6  # so that a cohort of a thousand is wrongly refused once in a thousand times


def preset_settings(name: str, data: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Complete the `given` arguments of `Model`. `transitions` may be a single chance."""
    task = task_of(name)
    settings = {**task.settings, **given}
    chance = settings.get("transitions")
    if data is None:
        if isinstance(chance, int | float):
            settings["transitions"] = matched_transitions(chance, task.arms, STATES)
        return {**task.usual, **settings}
    if isinstance(data, Trials):
        data = [data]
    everyone = list(data.values() if isinstance(data, Mapping) else data)
    if isinstance(chance, int | float):
        settings["transitions"] = transitions_for(chance, everyone)
    return settings_from_data(everyone, settings)


@cache
def _base_of(built_in: str) -> str:
    return learners.parts_of(built_in)[0]


def check_assumptions(built_in: str, everyone: Sequence[Trials]) -> None:
    """Refuse trials that a published learner would fit without complaint, and wrongly."""
    base = _base_of(built_in)
    if base == "ts_par7" and everyone:
        if any(trials.context_stages != (0, 1, 1) for trials in everyone):
            raise InputError("The learner ts_par7 needs two stages, with two states in the second.")
        if any(trials.has_feedback[trials.stage_index == 0].any() for trials in everyone):
            raise InputError("The learner ts_par7 needs a first stage with no reward.")
        transitions_for(learners.TsPar7.common, everyone)
    if base == "pstRT_rlddm1":
        times = np.concatenate([[], *(t.rt[t.rt > 0] for t in everyone if t.rt is not None)])
        if len(times) and np.median(times) > LONGEST_SECONDS:
            raise InputError(
                f"The learner {base} takes times in seconds, and their median is "
                f"{np.median(times):g}."
            )


def matched_transitions(chance: float, arms: Iterable[Any], states: Sequence[str]) -> dict:
    """The n-th arm leads to the n-th state with this chance, and to the others equally often."""
    arms = list(arms)
    if not 0 <= chance <= 1:
        raise InputError(f"The chance of a transition lies between 0 and 1, not {chance:g}.")
    if len(arms) != len(states):
        raise InputError(
            f"One chance for the transitions needs a state for each arm, but there are {len(arms)} "
            f"arms and {len(states)} states. Give each chance."
        )
    rare = round((1 - chance) / (len(states) - 1), 12)
    return {
        arm: {state: chance if state == usual else rare for state in states}
        for arm, usual in zip(arms, states, strict=True)
    }


def transitions_for(chance: float, everyone: Sequence[Trials]) -> dict:
    """`matched_transitions` for these trials, unless someone's plainly went the other way."""
    first = everyone[0]
    if first.stage_index is None or first.context_stages[-1] != 1:
        raise InputError("One chance for the transitions needs trials with two stages.")
    states = first.contexts[first.context_stages.index(1) :]
    transitions = matched_transitions(chance, first.arms, states)
    if reversed_ := sum(_is_reversed(chance, trials) for trials in everyone):
        raise InputError(
            f"The arms {', '.join(first.arms)} should lead to the states {', '.join(states)}, in "
            f"that order, with chance {chance:g}. For {reversed_} of {len(everyone)} people they "
            "mostly lead elsewhere. Recode those people's first choices; or, if it is everyone, "
            "list the arms in the states' order with `arms` (--arms)."
        )
    return transitions


def _is_reversed(chance: float, trials: Trials) -> bool:
    if trials.stage_index is None or trials.context_index is None:
        return False
    arm = trials.choice_index[row_before(trials.block_index)]
    is_seen = (trials.stage_index == 1) & (trials.context_index != HIDDEN) & (arm != HIDDEN)
    state = trials.context_index - trials.context_stages.index(1)
    usual = np.count_nonzero((state == arm) & is_seen)
    total = np.count_nonzero(is_seen)
    return bool(
        usual < total / len(trials.arms) and special.bdtr(usual, total, chance) < _BY_CHANCE
    )
