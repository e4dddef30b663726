"""Checks that trials hold what a model needs, and hands them to the engine."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridsocl import engine
from gridsocl.data import CONTEXT_INPUTS, HIDDEN, MAX_ARMS, Trials, name_rows
from gridsocl.errors import InputError
from gridsocl.model.outcomes import Outcome
from gridsocl.model.rewards import RewardModel
from gridsocl.model.rule import Rule

# By index, with NaN for HIDDEN, which is -1. A lookup is quicker than `where`, for a live observer.
_CHOICES_AS_FLOATS = np.append(np.arange(MAX_ARMS), np.nan)


def as_arrays(
    trials: Trials,
    rule: Rule,
    rewards: RewardModel,
    outcomes: Mapping[str, Outcome],
    implied: Mapping[str, np.ndarray],
) -> engine.TrialArrays:
    """`implied` has the inputs that do not come from the trials."""
    _check_rewards(trials, rewards.family)
    contexts = trials.engine_contexts()
    values = {name: _outcome(trials, name, outcome) for name, outcome in outcomes.items()}
    names = rule.graph.inputs
    if names:
        _check_outcomes_read(trials, rule, outcomes)
        implied = {**implied, **_own_inputs(trials, rule, contexts, values)}
        trials = trials.with_inputs(name for name in names if name not in implied)
    return engine.TrialArrays(
        choice=_CHOICES_AS_FLOATS[trials.choice_index],
        reward=trials.reward,
        block=trials.block_index,
        n_blocks=len(trials.blocks),
        missed=trials.missed,
        watched=trials.watched,
        offered=trials.offered,
        forgone=trials.forgone,
        schedule=schedule_of(trials, rewards.reward_values),
        inputs=tuple(implied[n] if n in implied else _input(trials, rule, n) for n in names),
        by_observer=trials.by_observer,
        contexts=contexts,
        outcomes=tuple(values.values()),
        feedback=trials.engine_feedback(),
        rt=trials.rt,
        deadline=trials.deadline,
    )


def _own_inputs(
    trials: Trials, rule: Rule, contexts: engine.Contexts | None, outcomes: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """What a learner reads as an input, and the trials hold elsewhere.

    The step takes an outcome, or a context that may be hidden, from the row or the lane itself.
    """
    found = dict(outcomes)
    for name, context in rule.graph.named_contexts.items():
        if context not in trials.contexts:
            raise InputError(
                f"The learner {rule.name} names the context {context!r}, and the trials have "
                f"{list(trials.contexts[:12])}."
            )
        found[name] = np.full(len(trials), float(trials.contexts.index(context)))
    if contexts:
        found[engine.CONTEXT_INPUT] = np.maximum(contexts.context, 0.0)
        found["stage"] = contexts.stage + 1.0
    elif rule.graph.has_table:
        if engine.CONTEXT_INPUT in trials.inputs:
            raise InputError("A table needs the trials' own `context`, and not an input so named.")
        found[engine.CONTEXT_INPUT] = np.zeros(len(trials))
    return found


def _outcome(trials: Trials, name: str, outcome: Outcome) -> np.ndarray:
    if name not in trials.outcomes:
        raise InputError(
            f"The model has the outcome {name!r}, and the trials do not. Pass it in `outcomes` "
            "(--outcome)."
        )
    values = trials.outcomes[name]
    if outcome.values and (other := ~np.isin(values, outcome.values) & (values == values)).any():
        raise InputError(
            f"The model has {name} {outcome}, which rules out its value on "
            f"{name_rows(trials.number[other], 'trial')}."
        )
    return values


def _check_outcomes_read(trials: Trials, rule: Rule, outcomes: Mapping[str, Outcome]) -> None:
    graph = rule.graph
    for name in graph.inputs:
        if name in trials.outcomes and name not in outcomes:
            raise InputError(
                f"The learner {rule.name} reads the outcome {name!r}, of which the model says "
                f"nothing. Use `Model.from_data`, or give `Model` its `outcomes`."
            )
    if not outcomes:
        return
    too_soon = graph.inputs_of([graph.choose, *graph.without_feedback])
    if early := [name for name in too_soon if name in outcomes]:
        raise InputError(
            f"The learner {rule.name} reads the outcome `trial.{early[0]}` in `choose` or "
            "`without_feedback`, where it is not known."
        )
    for name in graph.inputs_of(graph.watch):
        if trials.watched is not None and name in outcomes:
            is_partial = trials.watched & (
                np.isnan(trials.outcomes[name]) != np.isnan(trials.reward)
            )
            if is_partial.any():
                raise InputError(
                    f"A watched choice shows {name} and its reward, or neither. Only one is shown "
                    f"on {name_rows(trials.number[is_partial], 'trial')}."
                )


def check_combinations(trials: Trials, model: engine.Assumptions, rewards: RewardModel) -> None:
    """Refuse, by name, a model and trials whose features cannot go together."""
    if model.earlier.counts[-1]:
        if trials.contexts:
            raise InputError(
                "`earlier` cannot be combined with contexts, as it is not known which of them the "
                "earlier trials showed. Write those trials as unseen rows."
            )
        _check_steady_offers(trials)
    if rewards.outcome and trials.payoffs is not None:
        raise InputError(f"{rewards.kind} cannot be combined with known payoffs.{rewards.way_out}")
    if rewards.is_common and trials.forgone is not None:
        raise InputError(f"{rewards.kind} cannot be combined with forgone rewards.")
    if model.graph.is_timed:
        if trials.contexts and (lacks := trials.late & (trials.context_index == HIDDEN)).any():
            raise InputError(
                "A trial that ran past its deadline needs its context, which is empty on "
                f"{name_rows(trials.number[lacks], 'trial')}."
            )
        on_offer = len(trials.arms) if trials.offered is None else trials.offered.sum(axis=1)
        if (is_odd := (on_offer != 2) & (trials.own | trials.late)).any():
            raise InputError(
                "A diffusion is between two arms, and another number is on offer on "
                f"{name_rows(trials.number[is_odd], 'trial')}."
            )


def _check_steady_offers(trials: Trials) -> None:
    """Earlier play has its block's offers, so a block must have only one set of them."""
    if trials.offered is None:
        return
    block = trials.block_index[trials.own]
    offered = trials.offered[trials.own]
    _, firsts, which = np.unique(block, return_index=True, return_inverse=True)
    if (differs := (offered != offered[firsts[which]]).any(axis=1)).any():
        raise InputError(
            f"The offers change within a block, on "
            f"{name_rows(trials.number[trials.own][differs], 'trial')}, so it is not known what "
            "`earlier` trials offered. Make each set of offers a block, or write the earlier "
            "trials as unseen rows."
        )


def check_forgone(trials: Trials) -> None:
    """Refuse a hidden choice on which each offer has a forgone reward, unless they are equal.

    Equal ones say what "the other offer" paid. Of different ones, one is the reward itself, and the
    filter would leave it out and favour the arm whose value is the least likely.

    `Model.check` and `check_rows` call this on new data. It is not in `check_combinations`, which
    queries run too, so that a stored result with such trials still answers them.
    """
    if trials.forgone is None:
        return
    is_offered = True if trials.offered is None else trials.offered
    # Either end is NaN if an offer has none.
    highest = trials.forgone.max(axis=1, where=is_offered, initial=-np.inf)
    lowest = trials.forgone.min(axis=1, where=is_offered, initial=np.inf)
    if (is_whole := highest > lowest).any():
        raise InputError(
            f"On {name_rows(trials.number[is_whole], 'trial')} the choice is hidden, and every arm "
            "on offer has its own forgone reward, so one of them was not forgone. Give the choice "
            "if the reward tells it, or leave those forgone rewards empty."
        )


_ROWS = {
    "forgone": "learns from forgone rewards",
    "watched": "learns from watched choices",
    "rt": "explains response times",
}


def check_rows(everyone: list[Trials], rule: Rule) -> None:
    """Refuse a learner that needs rows which nobody has, and say which rows it passes over."""
    for trials in everyone:
        check_forgone(trials)
    for rows in rule.needs:
        if all(getattr(trials, rows) is None for trials in everyone):
            raise InputError(
                f"The learner {rule.name!r} needs --{rows} (`{rows}=` in Python): it "
                f"{_ROWS[rows]}, and these trials have none."
            )
    if unused := _unused_rows(everyone, rule.graph):
        logging.getLogger("gridsocl").warning(
            "The learner %r does not learn from the %s.", rule.name, " or the ".join(unused)
        )


def _unused_rows(everyone: list[Trials], graph: engine.Graph) -> list[str]:
    forgone = (trials.forgone for trials in everyone if trials.forgone is not None)
    watched = [trials.reward[trials.watched] for trials in everyone if trials.watched is not None]
    unused = []
    if not graph.reads_forgone and any(np.isfinite(paid).any() for paid in forgone):
        unused.append("forgone rewards")
    if not graph.watches and any(len(paid) for paid in watched):
        unused.append("watched trials")
    elif not graph.reads_watched_rewards and any(np.isfinite(paid).any() for paid in watched):
        unused.append("rewards of watched choices")
    outcomes = dict.fromkeys(name for trials in everyone for name in trials.outcomes)
    unused += [f"outcome {name!r}" for name in outcomes if name not in graph.inputs]
    return unused


def _check_rewards(trials: Trials, family: engine.RewardFamily) -> None:
    for paid in (trials.reward, trials.forgone):
        if paid is None:
            continue
        is_possible = family.can_pay(paid)
        if np.count_nonzero(is_possible) == paid.size:  # `all` is slower, which a live loop feels.
            continue
        if (other := ~is_possible & (paid == paid)).any():
            numbers = trials.number[other.reshape(len(other), -1).any(axis=1)]
            raise InputError(
                f"The model has {family.describe()}, which rules out those on "
                f"{name_rows(numbers, 'trial')}."
            )


def _input(trials: Trials, rule: Rule, name: str) -> np.ndarray:
    graph = rule.graph
    node = ("input", graph.inputs.index(name))
    place = next((f", in {graph.places[i]}," for i in graph.places if graph.nodes[i] == node), "")
    reads = f"The learner {rule.name}{place} reads `trial.{name}`"
    if name not in trials.inputs and name in CONTEXT_INPUTS:
        raise InputError(
            f"{reads}, but the trials have no contexts. Give them `{name}` (--{name})."
        )
    if name not in trials.inputs:
        has = f" They have {', '.join(trials.inputs)}." if trials.inputs else ""
        raise InputError(
            f"{reads}, but the trials have no such input. Pass it in `inputs`, or read it from a "
            f"column called {name}, or one for each arm such as {name}_{trials.arms[0]}.{has}"
        )
    values = trials.inputs[name]
    is_gap: Any = np.isnan(values)
    if values.ndim == 2:
        is_gap = (is_gap if trials.offered is None else is_gap & trials.offered).any(axis=1)
    needed = trials.own | trials.late if graph.is_timed else trials.own
    if trials.watched is not None and graph.watches:
        needed = needed | (trials.watched & ~trials.missed)
    if (is_gap := is_gap & needed).any():
        raise InputError(
            f"{reads}, which is empty or not a number on "
            f"{name_rows(trials.number[is_gap], 'trial')}."
        )
    return np.nan_to_num(values)


def schedule_of(trials: Trials, reward_values: tuple[float, ...] | None) -> np.ndarray | None:
    """Each arm's known mean. For two-valued rewards, a schedule within 0 and 1 gives chances."""
    if trials.payoffs is None:
        return None
    schedule = np.where(
        np.isnan(trials.payoffs), np.nanmean(trials.payoffs) if len(trials) else 0, trials.payoffs
    )
    if not reward_values or not len(trials):
        return schedule
    low, *_, high = reward_values
    if schedule.min() >= 0 and schedule.max() <= 1:
        return low + (high - low) * schedule
    if schedule.min() < low or schedule.max() > high:
        raise InputError(
            f"The payoffs must be chances of the higher reward, or means between {low:g} and "
            f"{high:g}."
        )
    return schedule
