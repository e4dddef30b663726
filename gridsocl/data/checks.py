"""The checks on each part of a task. Each gives the fields that it has tidied, by name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridsocl.data.codes import HIDDEN, Refuse
from gridsocl.data.contexts import CONTEXT_INPUTS, check_order
from gridsocl.errors import InputError

# A learner reads these as `trial.<name>`, or a table has such a column, so no outcome can.
_TAKEN_NAMES = {"reward", "choice", "chosen", "offered", "forgone", "arm", "n_arms", "context"}
_TAKEN_NAMES |= {"stage", "reward_shown", "forgone_shown", "in_context", "set_size", "rt"}
MAX_OUTCOMES = 8

Unchecked = Any  # `Trials` with its parts in place, which imports this file


def checked_parts(trials: Unchecked, refuse: Refuse) -> dict[str, Any]:
    """Run every check."""
    parts = _offers_and_others(trials, refuse) | _outcomes(trials, refuse) | _times(trials, refuse)
    if trials.contexts:
        _check_contexts(trials.replace(**parts), refuse)
    return parts


def _offers_and_others(trials: Unchecked, refuse: Refuse) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    missed = trials.missed
    is_chosen = trials.choice_index[:, None] == np.arange(len(trials.arms))
    on_offer = np.ones(is_chosen.shape, bool)
    if trials.offered is not None:
        on_offer = (trials.offered != 0) | (missed & ~trials.offered.any(axis=1))[:, None]
        refuse(~on_offer.any(axis=1), "no arm is on offer")
        refuse((is_chosen & ~on_offer).any(axis=1), "the choice is not among the arms on offer")
        parts["offered"] = None if on_offer.all() else on_offer
    if (forgone := trials.forgone) is not None:
        if forgone.ndim == 1:
            reason = "there is one forgone reward, but not two arms on offer. Give one for each arm"
            refuse(~np.isnan(forgone) & (on_offer.sum(axis=1) != 2) & ~missed, reason)
            forgone = np.where(on_offer, forgone[:, None], np.nan)
        parts["forgone"] = np.where(is_chosen | missed[:, None], np.nan, forgone)
    if (watched := trials.watched) is not None:
        refuse(watched & (trials.choice_index == HIDDEN) & ~missed, "a watched choice is hidden")
        parts["watched"] = watched if watched.any() else None
    if (by_observer := trials.by_observer) is not None:
        is_partial = (trials.choice_index == HIDDEN) | np.isnan(trials.reward)
        reason = "the observer's own trial lacks its choice or its reward"
        refuse(by_observer & is_partial & ~missed, reason)
        if watched is not None:
            refuse(by_observer & watched, "a trial is both watched and the observer's own")
        parts["by_observer"] = by_observer if by_observer.any() else None
    if trials.payoffs is not None:
        refuse((np.isnan(trials.payoffs) & on_offer).any(axis=1) & ~missed, "a payoff is empty")
    return parts


def _outcomes(trials: Unchecked, refuse: Refuse) -> dict[str, Any]:
    if len(trials.outcomes) > MAX_OUTCOMES:
        raise InputError(f"There are {len(trials.outcomes)} outcomes; the limit is {MAX_OUTCOMES}.")
    for name in trials.outcomes:
        if name in _TAKEN_NAMES or name in trials.inputs or not name.isidentifier():
            raise InputError(
                f"An outcome cannot be called {name!r}. It needs a name of its own that a learner "
                "can read as `trial.<name>`, such as `loss`."
            )
    outcomes = {name: np.where(trials.missed, np.nan, v) for name, v in trials.outcomes.items()}
    if trials.feedback is None:
        return {"outcomes": outcomes}
    shown = [trials.reward, *outcomes.values()]
    if trials.forgone is not None:
        shown += list(trials.forgone.reshape(len(trials), -1).T)
    is_shown = ~np.isnan(shown).all(axis=0) & ~trials.missed
    refuse(is_shown & ~trials.feedback, "a trial without feedback has an outcome. Leave it empty")
    return {"outcomes": outcomes, "feedback": None if trials.feedback.all() else trials.feedback}


def _times(trials: Unchecked, refuse: Refuse) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    deadline: Any = np.inf
    if trials.deadline is not None:
        deadline = np.where(np.isnan(trials.deadline) | trials.others, np.inf, trials.deadline)
        refuse(deadline <= 0, "the deadline is not above 0")
        parts["deadline"] = deadline if (deadline < np.inf).any() else None
    if trials.rt is not None:
        refuse(
            trials.missed & (trials.rt > 0) & (trials.rt < deadline) & (deadline < np.inf),
            "there is no choice, but a response time before the deadline. If time ran out, leave "
            "that empty. If the learner answered out of sight, say 'unseen' with `blank` (--blank)",
        )
        parts["rt"] = rt = np.where(trials.own, trials.rt, np.nan)
        refuse(rt <= 0, "the response time is not above 0. Leave it empty if it is missing")
        refuse(rt > deadline, "a choice has a response time past the deadline")
    return parts


def _check_contexts(trials: Unchecked, refuse: Refuse) -> None:
    is_first = True if trials.stage_index is None else trials.stage_index == 0
    refuse(
        (trials.context_index == HIDDEN) & is_first & ~trials.missed,
        "the context is empty. Only one that a choice led to can be hidden",
    )
    for name in CONTEXT_INPUTS:
        if name in trials.inputs:
            raise InputError(f"With contexts, `trial.{name}` is their own. Rename that input.")
    if trials.stage_index is None:
        return
    check_order(trials.stage_index, trials.block_index, trials.missed, refuse)
    for name in ("forgone", "watched", "by_observer", "payoffs", "deadline"):
        if getattr(trials, name) is not None:
            raise InputError(f"Stages cannot be combined with `{name}`.")
    if trials.offered is not None:
        refuse(
            _differs_within(trials.offered, trials.stage_index, ~trials.missed),
            "the offers differ from others of the same stage. Stages cannot be combined with "
            "that: number the arms within each context",
        )


def _differs_within(
    rows: NDArray[np.bool_], group: NDArray[np.intp], is_used: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Whether each row that is used differs from the first such of its group."""
    groups, firsts = np.unique(group[is_used], return_index=True)
    usual = np.zeros((group.max(initial=0) + 1, rows.shape[1]), bool)
    usual[groups] = rows[is_used][firsts]
    return (rows != usual[group]).any(axis=1) & is_used
