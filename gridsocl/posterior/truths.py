"""The means and chances that a user gives a simulation, laid out over a design's turns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gridsocl import engine
from gridsocl.data import Trials, label
from gridsocl.errors import InputError
from gridsocl.model import SUM_SLACK, Model


def true_means(model: Model, design: Trials, mu: Any, rng: np.random.Generator) -> np.ndarray:
    """[turn, arm]."""
    if mu is None and design.payoffs is not None:
        return model.schedule(design)
    if mu is None:
        bandit = model.bandit(design.arms)
        count = len(design.situations())
        return model.assumptions.process.simulate(bandit, design.turns()[1], count, rng)
    means = _by_turn("`mu`", design, mu)
    low, high = model.assumptions.family.mean_bounds()
    if ((means < low) | (means > high)).any():
        raise InputError(f"An arm's mean lies between {low:g} and {high:g}.")
    return means


def truths_of_reward(model: Model, design: Trials, mu: Any) -> np.ndarray:
    """From `mu`, for a reward with a prior of its own."""
    outcome = model.rewards.outcome
    assert outcome
    means = true_means(model, design, mu, np.random.default_rng(0))
    if len(outcome.listed) > 2:
        raise InputError(
            "A mean does not say how often each of several rewards is paid. In place of `mu`, give "
            "each one's chance, as in outcomes={'reward': {-1: 0.2, 0: 0.3, 1: 0.5}}."
        )
    if isinstance(outcome, engine.Continuous):
        return _checked("`mu`", outcome, [means, np.full(means.shape, outcome.sigma)])
    higher = model.assumptions.family.in_units(means)
    return _checked("`mu`", outcome, [1 - higher, higher])


def truths_of_outcome(name: str, outcome: engine.Outcome, design: Trials, given: Any) -> np.ndarray:
    """From one of `simulate`'s `outcomes`."""
    what = f"The outcome {name!r}"
    if isinstance(outcome, engine.Continuous):
        means = _by_turn(what, design, given)
        return _checked(what, outcome, [means, np.full(means.shape, outcome.sigma)])
    wanted = (
        f"{what} needs a mapping from its values {list(outcome.listed)} to their chances, which "
        "sum to 1. One value that is left out takes the rest."
    )
    if not (isinstance(given, Mapping) and given and set(given) <= set(outcome.listed)):
        raise InputError(wanted)
    named = {value: _by_turn(what, design, chance) for value, chance in given.items()}
    rest = 1 - np.sum(list(named.values()), axis=0)
    if_left_out = rest if len(named) == len(outcome.listed) - 1 else np.zeros(rest.shape)
    chances = np.array([named.get(value, if_left_out) for value in outcome.listed])
    if (chances < -SUM_SLACK).any() or (np.abs(chances.sum(axis=0) - 1) > SUM_SLACK).any():
        raise InputError(wanted)
    return _checked(what, outcome, chances)


def _checked(what: str, outcome: engine.Outcome, parts: Any) -> np.ndarray:
    """`parts[part, turn, arm]`, as [part, one run, turn, arm]."""
    truths = np.array(parts)
    if outcome.is_common and (truths != truths[..., :1]).any():
        raise InputError(f"{what} is the same whatever is chosen, so its arms cannot differ.")
    return truths[:, None]


def _by_turn(what: str, design: Trials, given: Any) -> np.ndarray:
    """[turn, arm], from any of the layouts that `simulate` takes for `mu`."""
    where = f", in each of the contexts {list(design.contexts[:12])}" if design.contexts else ""
    wanted = f"{what} needs a finite number for each of the arms {list(design.arms)}{where}."
    n_arms = len(design.arms)
    if isinstance(given, pd.DataFrame) and set(map(label, given.index)) <= set(design.contexts):
        given = given.to_dict("index")
    try:
        if isinstance(given, Mapping) and design.contexts and _has_contexts(given, design):
            given = _in_context_order(given, design)
        values = np.asarray(_in_arm_order(given, design), float)
    except (KeyError, TypeError, ValueError):
        raise InputError(wanted) from None
    trial, situation = design.turns()
    block, context = design.situations()[situation].T
    n_blocks = len(design.blocks)
    layouts: dict[tuple[int, ...], Any] = {(len(design), n_arms): trial, (n_blocks, n_arms): block}
    if design.contexts:  # Where two layouts have one shape, the later is taken.
        layouts[len(design.contexts), n_arms] = context
        layouts[n_blocks, len(design.contexts), n_arms] = block, context
    if not np.isfinite(values).all() or values.shape not in (*layouts, (n_arms,), ()):
        raise InputError(wanted)
    if values.shape in layouts:
        return values[layouts[values.shape]]
    return np.broadcast_to(values, (len(trial), n_arms))


def _in_arm_order(values: Any, design: Trials) -> Any:
    if not isinstance(values, Mapping):
        return values
    named = {label(arm): value for arm, value in values.items()}
    return [named[arm] for arm in design.arms]


def _in_context_order(given: Mapping[Any, Any], design: Trials) -> list[np.ndarray]:
    """A context that never gives feedback needs no values, and any will do for it."""
    named = {
        label(context): np.broadcast_to(_in_arm_order(values, design), len(design.arms))
        for context, values in given.items()
    }
    paying = {design.situations()[each, 1] for each, _ in design.mean_names().values()}
    stand_in = next(iter(named.values()))
    return [
        named[name] if index in paying else named.get(name, stand_in)
        for index, name in enumerate(design.contexts)
    ]


def _has_contexts(given: Mapping[Any, Any], design: Trials) -> bool:
    """Whether a mapping's keys are contexts. Where they could be the arms too, its values tell."""
    keys = set(map(label, given))
    if keys != set(design.arms):
        return True
    first = next(iter(given.values()))
    return keys <= set(design.contexts) and (isinstance(first, Mapping) or np.ndim(first) > 0)
