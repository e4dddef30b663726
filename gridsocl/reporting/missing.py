"""Counts the trials that were missed or hidden, and says so where they are many."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from gridsocl.data import Trials, count_trials
from gridsocl.model import Model
from gridsocl.reporting.wording import MOST_NAMED, counted, probability, subjects

_LARGE_SHARE = 0.1  # of someone's trials; the methods count fewer too

Marks = Callable[[Trials], np.ndarray | None]


def count_marked(everyone: Iterable[Trials], marks: Marks) -> int:
    masks = [(trials, marks(trials)) for trials in everyone]
    return sum(count_trials(trials, mask) for trials, mask in masks if mask is not None)


def hidden_rows(trials: Trials, model: Model) -> np.ndarray:
    outcomes = [trials.outcome_hidden(name) for name in ("reward", *model.outcomes)]
    return np.any([trials.choice_hidden, trials.context_hidden, *outcomes], axis=0)


def _if_many(cohort: Mapping[str, Trials], marks: Marks) -> str:
    """Such as `13 of 60 trials (22%)`. It is empty if nobody has a large share."""
    counts = {subject: count_marked([trials], marks) for subject, trials in cohort.items()}
    totals = {subject: count_trials(trials, ~trials.others) for subject, trials in cohort.items()}
    shares = {subject: count / max(totals[subject], 1) for subject, count in counts.items()}
    worst_first = sorted(shares, key=lambda subject: -shares[subject])
    many = [f"{s} ({shares[s]:.0%})" for s in worst_first if shares[s] >= _LARGE_SHARE]
    if not many:
        return ""
    count = sum(counts.values())
    total = sum(totals.values())
    share = "100%" if count == total else probability(count / total)
    text = f"{count:,} of {counted(total, 'trial')} ({share})"
    if len(cohort) > 1:
        text += f", and on {_LARGE_SHARE:.0%} or more for {subjects(many, MOST_NAMED)}"
    return text


def many_missing(cohort: Mapping[str, Trials], model: Model) -> Iterator[str]:
    """Whole sentences. Another's trials, which were only watched, are not counted."""
    if missed := _if_many(cohort, lambda trials: trials.missed):
        is_scored = model.rule.graph.is_timed and count_marked(cohort.values(), lambda t: t.late)
        but = ", except by the chance of running past a deadline" if is_scored else ""
        yield f"A response was missed on {missed}. Missed responses were not scored{but}."
    if hidden := _if_many(cohort, lambda trials: hidden_rows(trials, model) & ~trials.others):
        yield (
            f"A choice, an outcome or a context was hidden on {hidden}. The fits average over "
            "what it may have been."
        )
