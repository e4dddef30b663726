"""Hiding what some trials showed."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gridsocl.data import HIDDEN, Trials
from gridsocl.errors import InputError
from gridsocl.posterior.playing import Seed

Selection = int | float | Iterable[int]


def censor(
    trials: Trials,
    *,
    choices: Selection = 0,
    rewards: Selection = 0,
    both: Selection = 0,
    outcomes: Mapping[str, Selection] | None = None,
    contexts: Selection = 0,
    times: Selection = 0,
    seed: Seed = 0,
) -> Trials:
    """A copy with some of the learner's choices, some rewards, or both, hidden.

    Parameters
    ----------
    trials
        What to hide from.
    choices, rewards, both
        A list of trial numbers, a count, or a fraction as a float. Counts and fractions pick at
        random among the trials that are still fully seen. `both` hides any further outcomes and
        the response time too.
    outcomes, contexts, times
        The same for each further outcome by name, for the contexts that a choice led to, and for
        response times. These pick among all the trials that still show theirs.
    seed
        For those picks.

    Returns
    -------
    Trials

    Examples
    --------
    >>> gs.censor(gs.Trials("ABB", [0, 1, 1]), choices=[2]).choice
    ['A', None, 'B']
    """
    rng = np.random.default_rng(seed)
    fed = trials.own & trials.has_feedback
    masks = {"choice": trials.choice_hidden, "reward": trials.reward_hidden}
    masks |= {name: trials.outcome_hidden(name) for name in trials.outcomes}
    masks |= {"context": trials.context_hidden, "rt": _time_hidden(trials)}

    def pick(wanted: Selection, possible: np.ndarray, is_taken: np.ndarray) -> np.ndarray:
        if isinstance(wanted, Iterable):
            numbers = list(wanted)
            if absent := set(numbers) - set(trials.number.tolist()):
                raise InputError(f"There is no trial {min(absent)} to hide.")
            return np.flatnonzero(np.isin(trials.number, numbers) & possible)
        seen = np.flatnonzero(possible & ~is_taken)
        count = round(wanted * possible.sum()) if isinstance(wanted, float) else wanted
        if not 0 <= count <= len(seen):
            raise InputError(f"Cannot hide {count} trials: {len(seen)} are fully seen.")
        return rng.choice(seen, count, replace=False)

    everything = ["choice", "reward", *trials.outcomes, "rt"]
    requests = [(choices, ["choice"]), (rewards, ["reward"]), (both, everything)]
    for wanted, names in sorted(requests, key=lambda request: np.isscalar(request[0])):
        rows = pick(
            wanted, trials.own if "choice" in names else fed, masks["choice"] | masks["reward"]
        )
        for name in names:
            masks[name][rows] = True
    if not isinstance(outcomes or {}, Mapping):
        raise InputError("`outcomes` maps each outcome's name to what is hidden of it.")
    if unknown := set(outcomes or ()) - set(trials.outcomes):
        raise InputError(f"The trials have no outcome {min(unknown)!r} to hide.")
    later = trials.own & (False if trials.stage_index is None else trials.stage_index > 0)
    others = {name: (wanted, fed) for name, wanted in (outcomes or {}).items()}
    others |= {"context": (contexts, later), "rt": (times, trials.own)}
    for name, (wanted, possible) in others.items():
        if isinstance(wanted, Iterable) or wanted:
            if name == "context" and not possible.any():
                raise InputError("Only a context that a choice led to can be hidden.")
            masks[name][pick(wanted, possible, masks[name])] = True
    return hidden_as(trials, masks)


def _time_hidden(trials: Trials) -> np.ndarray:
    return trials.own & (True if trials.rt is None else np.isnan(trials.rt))


def hidden_like(trials: Trials, design: Trials) -> Trials:
    """A copy of a replay of the `design`, with what was hidden there hidden again."""
    masks = {name: design.outcome_hidden(name) for name in ("reward", *trials.outcomes)}
    masks |= {"choice": design.choice_hidden, "context": design.context_hidden}
    return hidden_as(trials, masks | {"rt": _time_hidden(design)})


def hidden_as(trials: Trials, masks: Mapping[str, np.ndarray]) -> Trials:
    """A copy with the marked trials' "choice", "reward", "context", "rt" or an outcome hidden."""

    def hidden(name: str, values: Any, blank: float) -> Any:
        return (
            np.where(masks[name], blank, values) if name in masks and values is not None else values
        )

    choice = hidden("choice", trials.choice_index, HIDDEN)
    forgone = trials.forgone
    if forgone is not None:
        # Which arms have a forgone reward would give the choice away.
        on_offer = np.ones(forgone.shape, bool) if trials.offered is None else trials.offered
        is_pair = on_offer & (on_offer.sum(axis=1, keepdims=True) == 2)
        other = np.where(is_pair, np.fmax.reduce(forgone, axis=1, keepdims=True), np.nan)
        forgone = np.where((choice != trials.choice_index)[:, None], other, forgone)
    return trials.replace(
        choice_index=choice,
        reward=hidden("reward", trials.reward, np.nan),
        forgone=forgone,
        outcomes={name: hidden(name, values, np.nan) for name, values in trials.outcomes.items()},
        context_index=hidden("context", trials.context_index, HIDDEN),
        rt=hidden("rt", trials.rt, np.nan),
    )
