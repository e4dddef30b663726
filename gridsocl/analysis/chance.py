"""Whether a learner explains the choices any better than a coin would."""

from collections.abc import Iterator

import numpy as np

from gridsocl.cohort import CohortFit
from gridsocl.data import name_rows
from gridsocl.errors import GridsoclError
from gridsocl.posterior import Posterior, log_evidence_of_part

_CLEAR = 3.0  # nats: a Bayes factor of 20
_TOLERANCE = 0.2  # nats, which is enough to compare a gain with 0 or with _CLEAR
_MOST_TRIED = 10  # people, who are enough to show rewards that are reversed for all


def _gain(fit: Posterior) -> float:
    """The log Bayes factor against random choice."""
    guesser = fit.model.with_learner("random", bias=0)
    return fit.log_evidence - log_evidence_of_part(fit.trials, guesser, _TOLERANCE)


def _gain_if_reversed(fit: Posterior) -> float:
    """Of the seen trials, with the rewards turned upside down."""
    trials = fit.trials[~(fit.trials.choice_hidden | fit.trials.reward_hidden)]
    middle = np.mean(fit.model.reward_values or fit.model.q0)
    forgone = None if trials.forgone is None else 2 * middle - trials.forgone
    flipped = trials.replace(reward=2 * middle - trials.reward, forgone=forgone, payoffs=None)
    if fit.model.reward_values:
        low, high = fit.model.reward_values
        flipped = flipped.replace(
            reward=np.where(trials.reward == low, high, trials.reward * 0 + low)
        )
    guesser = fit.model.with_learner("random", bias=0)
    try:
        learned = log_evidence_of_part(flipped, fit.model, _TOLERANCE)
        return learned - log_evidence_of_part(flipped, guesser, _TOLERANCE)
    except GridsoclError:
        return -np.inf


def against_chance(fits: CohortFit) -> Iterator[str]:
    """Remarks on the subjects whose choices the learner explains no better than chance."""
    try:
        poor = [subject for subject, fit in fits.items() if _gain(fit) <= 0]
    except GridsoclError:
        return
    if not poor:
        return
    whom = (
        ""
        if len(fits) == 1
        else f" for {len(poor)} of {len(fits)} people: {name_rows(poor, 'subject')}"
    )
    yield f"The learner fits no better than random choice{whom}."
    if 2 * len(poor) >= len(fits):
        gain = sum(_gain_if_reversed(fits[subject]) for subject in poor[:_MOST_TRIED])
        if gain > _CLEAR:
            yield "It fits clearly better with the rewards reversed. Check how they are coded."
        else:
            yield "Check the columns, and that the rewards are not coded the wrong way round."
