"""The chances with which a choice leads to each next context, where a model gives them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridsocl.data import Trials, label
from gridsocl.errors import InputError

SUM_SLACK = 1e-6  # by which chances that a user typed may miss a sum of one

# By context, arm and next context. The context ANY stands for every one that leads on.
Transitions = Mapping[str, Mapping[str, Mapping[str, float]]]
ANY = ""
_TRANSITIONS = (
    "`transitions` maps each arm to the chance of each next context, as in {1: {'A': 0.7, 'B': "
    "0.3}, 2: {'A': 0.3, 'B': 0.7}}, or each context to such a mapping."
)


def as_transitions(given: Any) -> Transitions | None:
    """Checked, with labels for keys. None means that they are inferred."""
    if given is None:
        return None
    try:
        is_by_arm = not isinstance(next(iter(next(iter(given.values())).values())), Mapping)
        found = {
            label(context): {label(arm): _chances(chances) for arm, chances in by_arm.items()}
            for context, by_arm in ({ANY: given} if is_by_arm else given).items()
        }
    except (AttributeError, StopIteration, TypeError, ValueError):
        raise InputError(_TRANSITIONS) from None
    for by_arm in found.values():
        for arm, chances in by_arm.items():
            is_whole = math.isclose(sum(chances.values()), 1, abs_tol=SUM_SLACK)
            if not is_whole or min(chances.values()) < 0:
                raise InputError(f"In `transitions`, the chances after {arm!r} must sum to 1.")
    return found


def _chances(given: Mapping[Any, Any]) -> dict[str, float]:
    return {label(context): float(chance) for context, chance in given.items()}


def describe_transitions(transitions: Transitions) -> str:
    parts = []
    for context, by_arm in transitions.items():
        for arm, chances in by_arm.items():
            leads = ", ".join(f"{name} ({chance:.3g})" for name, chance in chances.items())
            parts.append(f"{arm}{f' in {context}' if context else ''} leads to {leads}")
    return "; ".join(parts)


def transition_table(transitions: Transitions, trials: Trials) -> np.ndarray:
    """[context, arm, next context]. An arm that its stage never offers has no chances."""
    if trials.stage_index is None:
        raise InputError("The model has `transitions`, and these trials have no stages.")
    stage_of = dict(zip(trials.contexts, trials.context_stages, strict=True))
    table = np.zeros((len(stage_of), len(trials.arms), len(stage_of)))
    for index, (context, stage) in enumerate(stage_of.items()):
        if stage == trials.context_stages[-1]:
            break
        following = [name for name in stage_of if stage_of[name] == stage + 1]
        by_arm = transitions.get(context, transitions.get(ANY, {}))
        played = (trials.stage_index == stage) & ~trials.missed
        for position, arm in enumerate(trials.arms):
            is_offered = trials.offered is None or trials.offered[played, position].any()
            if arm not in by_arm and not is_offered:
                continue
            if arm not in by_arm or not set(by_arm[arm]) <= set(following):
                raise InputError(
                    f"`transitions` must say how often the arm {arm!r} in the context {context!r} "
                    f"leads to each of {following}, and to no other."
                )
            table[index, position] = [by_arm[arm].get(name, 0.0) for name in stage_of]
    return table
