"""A table's seen rewards whose arms are known, from which the default model is worked out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridsocl.data import HIDDEN, Trials


class SeenRewards(NamedTuple):
    """In the order of the subjects and their trials."""

    reward: np.ndarray
    series: np.ndarray  # a number for each subject, situation and arm
    scheduled: np.ndarray | None  # the known mean behind each reward, if everyone has those
    everyone: list[Trials]

    @classmethod
    def of(cls, everyone: list[Trials], outcome: str | None = None) -> "SeenRewards":
        """Given the name of a further `outcome`, its values take the rewards' place."""
        rewards = [np.zeros(0)]
        series = [np.zeros(0, int)]
        scheduled = []
        first_series = 0
        for trials in everyone:
            table, situation = reward_table(trials, outcome)
            turn, arm = (table == table).nonzero()
            rewards.append(table[turn, arm])
            series.append(first_series + situation[turn] * len(trials.arms) + arm)
            if trials.payoffs is not None:  # Each turn is then a trial.
                scheduled.append(trials.payoffs[turn, arm])
            first_series += (situation.max(initial=0) + 1) * len(trials.arms)
        is_known = scheduled and len(scheduled) == len(everyone) and not outcome
        means = np.concatenate(scheduled) if is_known else None
        return cls(np.concatenate(rewards), np.concatenate(series), means, everyone)

    def residuals(self) -> np.ndarray:
        """From the known means, or else from each series' own average."""
        if self.scheduled is not None:
            return self.reward - self.scheduled
        averages = np.bincount(self.series, self.reward) / np.maximum(np.bincount(self.series), 1)
        return self.reward - averages[self.series]


def all_rewards(everyone: Sequence[Trials]) -> np.ndarray:
    """Every reward that was seen, with the forgone ones and those of hidden choices."""
    forgone = [trials.forgone.ravel() for trials in everyone if trials.forgone is not None]
    rewards = np.concatenate([[], *(trials.reward for trials in everyone), *forgone])
    return rewards[~np.isnan(rewards)]


def reward_table(trials: Trials, outcome: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """[turn, arm], with NaN where the arm's reward was not seen; and each turn's situation."""
    is_chosen = trials.choice_index[:, None] == np.arange(len(trials.arms))
    others = np.nan if trials.forgone is None or outcome else trials.forgone
    values = trials.outcomes[outcome] if outcome else trials.reward
    table = np.where(is_chosen, values[:, None], others)
    table[trials.choice_index == HIDDEN] = np.nan
    trial, situation = trials.turns()
    if trials.context_index is not None and trials.stage_index is not None:
        was_reached = trials.situations()[situation, 1] == trials.context_index[trial]
        table = np.where(was_reached[:, None], table[trial], np.nan)
    return table, situation
