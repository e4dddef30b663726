"""The posterior of each arm's mean outcome, with the same methods as a payoff process's means.

An *outcome* is a number that a choice brings. Each arm has its own unknown distribution of it,
unless the outcome is *common*, when all the arms share one. A *block* is a stretch of trials with
its own such distributions. On a *hidden* trial, the choice or the reward was not seen.

The *statistics* are those of the outcome's conjugate distribution (see `kinds`). Each *path*, which
is one way that the hidden trials may have gone, has its own, and the posterior is their mixture:

    p(mean | all that was seen) = Σ_paths weight × p(mean | the path's statistics).

Moments are in closed form. Marginals come from draws, as the mean of an outcome with a few listed
values has no standard distribution. What is drawn is the *truths*, or the parameters of an arm's
outcome: each value's chance, or a mean and an sd. `payoffs.process` says what each method is for.

*Payouts* are some trials' rewards, with NaN for those not seen. They and the means that particles
use are *in units*, as (value - offset) / unit. The statistics are of values on the user's scale.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal, moments
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.outcomes.kinds import Outcome
from gridsocl.engine.payoffs import (
    KNOWN_SIGMA,
    ArmStart,
    Bandit,
    BlockMeans,
    Carried,
    PathMeans,
    PayoffProcess,
    Payouts,
    Precisions,
    Proposal,
    certain,
    share_of_best,
)

_DRAWS = 1 << 14  # which give an interval's ends to 0.02 sds, and a probability to 0.004
_KEPT_MARGINALS = 4096  # which take a few megabytes
_ROUNDING_ERROR = 1e-12  # a closed form has no other
_ONE_PATH = np.ones(1)


class OutcomeMeans(PathMeans):
    """On some paths, from `statistics[field, arm, path]`. One path stands for any number."""

    def __init__(self, outcome: Outcome, statistics: Array) -> None:
        self.outcome = outcome
        self.statistics = statistics

    def _weight(self, weight: Array) -> Array:
        return _ONE_PATH if self.statistics.shape[2] == 1 else weight / weight.sum()

    def _mixed(self, arm: int, weight: Array) -> tuple[float, float, float]:
        """Over all the paths: the mean's mean and variance, and the variance of a new value."""
        weight = self._weight(weight)
        means, of_mean, of_value = self.outcome.moments(self.statistics[:, arm])
        mean, sd_between = moments(means, weight)
        variances = sd_between**2 + np.einsum("vp,p->v", [of_mean, of_value], weight)
        return mean, float(variances[0]), float(variances[1])

    def moments(self, arm: int, weight: Array) -> tuple[float, float]:
        mean, variance, _ = self._mixed(arm, weight)
        return mean, math.sqrt(variance)

    def reward_moments(self, arm: int, weight: Array) -> tuple[float, float]:
        mean, _, variance = self._mixed(arm, weight)
        return mean, variance

    def truths(self, picks: Array, rng: np.random.Generator) -> Array:
        """[truth, arm, draw] on the paths `picks`. All arms share a common outcome's draw."""
        # Clipping lets a single path stand for every pick.
        statistics = self.statistics.take(picks, axis=2, mode="clip")
        if not self.outcome.is_common:
            return self.outcome.draw_truths(statistics, rng)
        return self.outcome.draw_truths(statistics[:, :1], rng).repeat(statistics.shape[1], axis=1)

    def marginal(self, arm: int, weight: Array) -> Marginal:
        statistics = self.statistics[:, arm].take(drawn(self._weight(weight), _DRAWS), axis=1)
        truths = self.outcome.draw_truths(statistics, np.random.default_rng(0))
        shape = Marginal.of_sample(self.outcome.mean_of(truths), np.ones(_DRAWS))
        mean, sd = self.moments(arm, weight)
        listed = self.outcome.listed
        bounds = (listed[0], listed[-1]) if listed else shape.bounds
        return shape._replace(bounds=bounds, mean=mean, sd=sd)

    def draw(self, picks: Array, uniforms: Array) -> Array:
        # One uniform number cannot place a draw of several chances, so they only seed it.
        rng = np.random.default_rng(uniforms[:, :1].copy().view(np.uint64).ravel())
        return self.outcome.mean_of(self.truths(picks, rng))

    def best(self, weight: Array, arms: Array) -> Array:
        truths = self.truths(drawn(self._weight(weight), _DRAWS), np.random.default_rng(0))
        return share_of_best(self.outcome.mean_of(truths)[arms], np.ones(_DRAWS))

    def ahead(self) -> PathMeans:
        """The means one trial later, which are the same since they are steady."""
        return self

    def precisions(self, arm: int, weight: Array | None = None) -> Precisions:
        """A placeholder. Any doubt about an outcome's sd is held in its statistics instead."""
        return KNOWN_SIGMA


@lru_cache(maxsize=_KEPT_MARGINALS)
def _marginal_of(outcome: Outcome, statistics: tuple[float, ...]) -> Marginal:
    """Of one arm. Its draws take longer than a small fit, and a cohort's counts often recur."""
    return OutcomeMeans(outcome, np.reshape(statistics, (-1, 1, 1))).marginal(0, _ONE_PATH)


class _OwnPriorBlock(OutcomeMeans, BlockMeans):
    """The means given a block's seen rewards. They have one path, which stands for all."""

    def __init__(self, bandit: Bandit, outcome: Outcome, statistics: Array) -> None:
        super().__init__(outcome, statistics)
        self.bandit = bandit

    @property
    def log_evidence(self) -> float:
        return self.outcome.log_evidence(self.statistics[..., 0])

    @property
    def error(self) -> float:
        return _ROUNDING_ERROR

    @cached_property
    def marginals(self) -> list[Marginal]:  # type: ignore[override]
        return [
            _marginal_of(self.outcome, tuple(own)) for own in self.statistics[..., 0].T.tolist()
        ]

    def after(self, payouts: Payouts) -> Self:
        """The means once these further trials' rewards are seen too."""
        trials, arms = np.nonzero(~np.isnan(payouts.rewards))
        values = self.bandit.family.from_units(payouts.rewards[trials, arms])
        # `with_values` adds to [field, group, arm]. The single path serves as its only group, 0.
        one_group = self.statistics.swapaxes(1, 2)
        updated = self.outcome.with_values(one_group, np.zeros_like(arms), arms, values)
        return type(self)(self.bandit, self.outcome, updated.swapaxes(1, 2))

    def paths(self, count: int, seed: int, trials: Array | None = None) -> Array:
        """Paths of the means themselves, as [trial, arm, draw]. One row stands for all trials."""
        truths = self.truths(np.zeros(count, int), np.random.default_rng(seed))
        return self.bandit.family.in_units(self.outcome.mean_of(truths))[None]

    def arm_start(self, arm: int, strays: Array, most_hidden: int) -> ArmStart:
        """What a fit's particles know of the arm before a block.

        They predict from the statistics, so the `Proposal` only supplies a number near the mean.
        The fit measures their means from that number, so that the squares keep their digits.

        `strays` are rewards seen without their arms, and `most_hidden` is how many hidden trials
        may have chosen this arm. They set the grid on which weights are corrected from a conjugate
        prior to the real one. Here the real prior is conjugate, so both go unused.
        """
        mean = self.bandit.family.in_units(self.moments(arm, _ONE_PATH)[0])
        # The zeros are the seen rewards' count and total, which the statistics already hold.
        return ArmStart(Proposal.known(mean), 0.0, 0.0, KNOWN_SIGMA)

    def carried(self, count: int, rng: np.random.Generator) -> Carried:
        """What particles take into the first hidden trial: the statistics, and placeholders."""
        unused = np.ones((self.bandit.n_arms, count))
        return certain(unused, unused)._replace(statistics=self.statistics)

    def given(self, carried: Carried, rounding: float) -> PathMeans:
        """The means on paths whose particles ended with the `carried` statistics.

        `rounding` would let paths with similar means share work. Closed forms have no need of it.
        """
        assert carried.statistics is not None
        return OutcomeMeans(self.outcome, carried.statistics)


@dataclass(frozen=True, kw_only=True)
class OwnPrior(PayoffProcess):
    """The process of a reward that is an `Outcome`, whose prior takes the place of the bandit's."""

    outcome: Outcome

    is_steady = True

    def describe(self) -> str:
        return "steady payoffs" + (
            ", the same whatever is chosen" if self.outcome.is_common else ""
        )

    def start(self, bandit: Bandit, tolerance: float) -> BlockMeans:
        statistics = np.tile(self.outcome.prior[:, None, None], (1, bandit.n_arms, 1))
        return _OwnPriorBlock(bandit, self.outcome, statistics)

    def simulate(
        self, bandit: Bandit, block: Array, n_blocks: int, rng: np.random.Generator
    ) -> Array:
        """[trial, arm]: one draw from the prior for each block, given each trial's `block`."""
        units = self.start(bandit, 0.0).paths(n_blocks, int(rng.integers(1 << 30)))
        return bandit.family.from_units(units[0].T[block])
