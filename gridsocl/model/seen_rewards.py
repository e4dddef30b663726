"""A table's seen rewards whose arms are known, from which the default model is worked out."""

from typing import NamedTuple

import numpy as np

from gridsocl.data import HIDDEN, Trials


class SeenRewards(NamedTuple):
    """In the order of the subjects and their trials."""

    reward: np.ndarray
    series: np.ndarray  # a number for each subject, block and arm
    scheduled: np.ndarray | None  # the known mean behind each reward, if everyone has those
    everyone: list[Trials]

    @classmethod
    def of(cls, everyone: list[Trials]) -> "SeenRewards":
        rewards = [np.zeros(0)]
        series = [np.zeros(0, int)]
        scheduled = []
        first_series = 0
        for trials in everyone:
            table = reward_table(trials)
            trial, arm = (table == table).nonzero()
            rewards.append(table[trial, arm])
            series.append(first_series + trials.block_index[trial] * len(trials.arms) + arm)
            if trials.payoffs is not None:
                scheduled.append(trials.payoffs[trial, arm])
            first_series += len(trials.blocks) * len(trials.arms)
        is_known = scheduled and len(scheduled) == len(everyone)
        means = np.concatenate(scheduled) if is_known else None
        return cls(np.concatenate(rewards), np.concatenate(series), means, everyone)

    def residuals(self) -> np.ndarray:
        """From the known means, or else from each series' own average."""
        if self.scheduled is not None:
            return self.reward - self.scheduled
        averages = np.bincount(self.series, self.reward) / np.maximum(np.bincount(self.series), 1)
        return self.reward - averages[self.series]


def reward_table(trials: Trials) -> np.ndarray:
    """[trial, arm], with NaN where the arm's reward was not seen."""
    is_chosen = trials.choice_index[:, None] == np.arange(len(trials.arms))
    others = np.nan if trials.forgone is None else trials.forgone
    table = np.where(is_chosen, trials.reward[:, None], others)
    table[trials.choice_index == HIDDEN] = np.nan
    return table
