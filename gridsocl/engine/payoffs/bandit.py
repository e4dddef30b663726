"""What is assumed of the arms, what was seen of them, and sufficient statistics for their means.

Rewards and means are in the reward family's *units*: (reward - offset) / unit, where the unit is a
Gaussian's sigma, or the gap between the lowest and highest of a few values. Their *own scale* is
the user's. A family splits a reward's log density into the part with the mean m, and the rest:

    log p(r | m) = log_fit(r, m) + log_base(r).
"""

from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array, lean_kernel
from gridsocl.engine.base.prior import Prior, PriorOrFixed
from gridsocl.engine.rewards import RewardFamily


@dataclass(frozen=True)
class Bandit:
    """The priors are on the rewards' own scale."""

    family: RewardFamily
    priors: tuple[PriorOrFixed, ...]  # of each arm's mean
    sigma: Prior | None = None  # of each arm's sigma in each block; None if that is one unit

    @property
    def n_arms(self) -> int:
        return len(self.priors)


class Payouts(NamedTuple):
    """Some consecutive trials of one block, as [trial, arm]."""

    rewards: Array  # NaN where the reward, or the arm that paid it, was not seen
    schedule: Array | None = None  # the means, if they are known

    @classmethod
    def blank(cls, n_arms: int) -> "Payouts":
        """One trial on which nothing is seen."""
        return cls(np.full((1, n_arms), np.nan))


class Observations(NamedTuple):
    """Every seen reward whose arm is known, over all the blocks."""

    trial: Array  # [reward]
    arm: Array  # [reward]
    reward: Array  # [reward]
    block: Array  # [trial]
    n_blocks: int
    schedule: Array | None = None  # [trial, arm]: the means, if they are known

    @classmethod
    def of(cls, tables: list[Array], family: RewardFamily) -> "Observations":
        """From each block's rewards on their own scale, as [trial, arm] with NaN if not seen."""
        table = np.concatenate(tables)
        trial, arm = np.nonzero(~np.isnan(table))
        block = np.repeat(np.arange(len(tables)), [len(part) for part in tables])
        return cls(trial, arm, family.in_units(table[trial, arm]), block, len(tables))

    def of_block(self, block: int, n_arms: int) -> Payouts:
        trials = np.flatnonzero(self.block == block)
        inside = self.block[self.trial] == block
        rewards = np.full((len(trials), n_arms), np.nan)
        rewards[np.searchsorted(trials, self.trial[inside]), self.arm[inside]] = self.reward[inside]
        return Payouts(rewards, None if self.schedule is None else self.schedule[trials])


# A summary is a row of sufficient statistics for some rewards r with one mean m:
#     Σ log p(r | m) = COUNT × log_fit(AVERAGE, m) + SCATTER + LOG_BASE
COUNT: Final = 0
AVERAGE: Final = 1
SCATTER: Final = 2  # for Gaussian rewards, minus half the sum of squares about the average
LOG_BASE: Final = 3
SUMMARY_SIZE: Final = 4


@lean_kernel
def _add_rewards(
    family: RewardFamily, before: Array, rows: Array, rewards: Array, out: Array
) -> None:
    """Add each `rewards[i]` to the summary `out[rows[i]]`. It starts as a copy of `before`.

    SCATTER gains what keeps a summary's equation true at m = the new average. It is then true at
    every m, since `log_fit` is linear in the reward, apart from terms without m.
    """
    for i in range(len(rewards)):
        summary = out[rows[i]]
        summary[COUNT] += 1
        # As in Welford's method, this leaves equal rewards with exactly their own value.
        summary[AVERAGE] += (rewards[i] - summary[AVERAGE]) / summary[COUNT]
    for i in range(len(rewards)):
        summary = out[rows[i]]
        summary[SCATTER] += family.log_fit(rewards[i], summary[AVERAGE])
        summary[LOG_BASE] += family.log_base(rewards[i])
    for row in range(len(out)):
        if out[row, COUNT] > before[row, COUNT]:
            average = out[row, AVERAGE]
            of_earlier = before[row, COUNT] * family.log_fit(before[row, AVERAGE], average)
            out[row, SCATTER] += of_earlier - out[row, COUNT] * family.log_fit(average, average)


def no_rewards(size: int) -> Array:
    """`size` summaries of nothing."""
    return np.zeros((size, SUMMARY_SIZE))


def with_rewards(family: RewardFamily, summaries: Array, rows: Array, rewards: Array) -> Array:
    """A copy of the summaries, with each of `rewards` added to its one of `rows`."""
    updated = summaries.copy()
    _add_rewards(family, summaries, np.ascontiguousarray(rows), rewards, updated)
    return updated


def summaries_of(counts: Array, averages: Array) -> Array:
    """Summaries that hold only what bears on the mean at a known sigma."""
    summaries = no_rewards(len(counts))
    summaries[:, COUNT] = counts
    summaries[:, AVERAGE] = averages
    return summaries
