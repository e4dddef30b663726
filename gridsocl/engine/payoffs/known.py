"""Means that are given for every trial, in a *schedule*. Only sigma can be in doubt.

An arm's rewards r_t, at the known means m_t, have the evidence

    p(rewards) = Σ_j p_j Π_t p(r_t | m_t, τ_j),

where τ_j = 1 / sigma² are nodes with the prior masses p_j, or the one known value (see `sigma`).
That is the sum which `quadrature` does for a steady mean that is fixed. So each arm's residuals
r_t - m_t are written as a *summary*, the sufficient statistics that it takes (see `bandit`), of
rewards about a fixed mean of 0. Rewards and means are in the reward family's units. `process` says
what each method is asked for.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gridsocl.engine.base.jit import Array, kernel
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.payoffs import quadrature
from gridsocl.engine.payoffs.bandit import COUNT, LOG_BASE, SCATTER, Bandit, Payouts, no_rewards
from gridsocl.engine.payoffs.followed import FollowedMeans, certain
from gridsocl.engine.payoffs.process import BlockMeans, Carried, PathMeans, PayoffProcess
from gridsocl.engine.payoffs.sigma import Precisions
from gridsocl.engine.rewards import RewardFamily
from gridsocl.errors import InputError


@dataclass(frozen=True)
class Known(PayoffProcess):
    def describe(self) -> str:
        return "known payoffs"

    def start(self, bandit: Bandit, tolerance: float) -> BlockMeans:
        return KnownBlock(bandit, np.zeros((0, bandit.n_arms)), no_rewards(bandit.n_arms))

    def simulate(
        self, bandit: Bandit, block: Array, n_blocks: int, rng: np.random.Generator
    ) -> Array:
        raise InputError("Known payoffs come with their trials, and cannot be drawn.")


@kernel
def _with_residuals(
    family: RewardFamily, summaries: Array, rewards: Array, means: Array
) -> tuple[Array, float]:
    """`summaries[arm]` with `rewards[trial, arm]` added, and the least `family.fit` among those.

    A summary stands for the log likelihood COUNT × log_fit(AVERAGE, m) + SCATTER + LOG_BASE. Here
    AVERAGE and m stay 0, so SCATTER takes each reward's log_fit to its known mean, less
    log_fit(0, 0). A fit of 0 means that the reward was impossible.
    """
    updated = summaries.copy()
    worst = 1.0
    for trial in range(len(rewards)):
        for arm in range(len(summaries)):
            reward = rewards[trial, arm]
            if not np.isnan(reward):
                updated[arm, COUNT] += 1
                updated[arm, SCATTER] += family.log_fit(reward, means[trial, arm])
                updated[arm, SCATTER] -= family.log_fit(0.0, 0.0)
                updated[arm, LOG_BASE] += family.log_base(reward)
                worst = min(worst, family.fit(reward, means[trial, arm]))
    return updated, worst


class KnownBlock(BlockMeans):
    """One block so far: its `schedule[trial, arm]`, and each arm's summary of residuals."""

    def __init__(self, bandit: Bandit, schedule: Array, summaries: Array) -> None:
        self.bandit = bandit
        self._schedule = schedule
        self._summaries = summaries
        self._last = schedule[-1] if len(schedule) else np.zeros(bandit.n_arms)

    @cached_property
    def _fits(self) -> quadrature.MeanFits:
        """Each arm's evidence and posterior of τ, at the fixed mean `offset`, which is 0 units."""
        return quadrature.fit_means(self.bandit, self.bandit.family.offset, self._summaries, 0.0)

    @property
    def log_evidence(self) -> float:
        return float(self._fits.facts[:, quadrature.LOG_EVIDENCE].sum())

    @property
    def error(self) -> float:
        return float(self._fits.facts[:, quadrature.GAP].sum())

    @property
    def marginals(self) -> list[Marginal]:
        return [Marginal.fixed(mean) for mean in self.bandit.family.from_units(self._last).tolist()]

    def precisions(self, arm: int, weight: Array | None = None) -> Precisions:
        return self._fits.precisions_of(arm)

    def after(self, payouts: Payouts) -> Self:
        if payouts.schedule is None:  # a trial to come is taken to pay as the last one did
            return self
        family = self.bandit.family
        summaries, worst = _with_residuals(
            family, self._summaries, payouts.rewards, payouts.schedule
        )
        # Only rewards with a few values can be impossible. A Gaussian's fit may just underflow.
        if family.values() and not worst:
            raise InputError("The schedule of payoffs rules out a reward that was paid.")
        return type(self)(self.bandit, np.vstack([self._schedule, payouts.schedule]), summaries)

    def paths(self, count: int, seed: int, trials: Array | None = None) -> Array:
        """One path stands for them all."""
        if trials is None:
            return self._schedule[..., None]
        # `_last` is appended so that trial -1 can be asked of a block with no trials yet.
        return np.vstack([self._schedule, self._last])[trials, :, None]

    def carried(self, count: int, rng: np.random.Generator) -> Carried:
        """What `count` particles hold, as [arm, particle]: the last means, and a draw of τ."""
        arms = range(self.bandit.n_arms)
        precisions = np.array(
            [self.precisions(a).likely().at_levels(rng.random(count)) for a in arms]
        )
        means = np.broadcast_to(self._last[:, None], precisions.shape)
        return certain(means, precisions)

    def advanced(self, carried: Carried, payouts: Payouts, rng: np.random.Generator) -> Carried:
        """What they hold on the one trial of `payouts`: its means, and the same τ."""
        if payouts.schedule is None:
            return carried
        means = np.broadcast_to(payouts.schedule.T, carried.totals.shape)
        return certain(means, carried.precisions)

    def given(self, carried: Carried, rounding: float) -> PathMeans:
        """The posterior of the means and τ, for particles that hold `carried`."""
        return FollowedMeans(self, carried)
