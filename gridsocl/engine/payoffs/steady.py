"""Means that stay put within a block. Each is independent of the others, given its rewards.

    p(m | the arm's rewards) ∝ prior(m) Π_r p(r | m)

The rewards enter by their *summary*, a row of sufficient statistics (see `bandit`). `quadrature`
integrates this for any prior, and a conjugate prior also has a closed form.

On *hidden* trials, whose choice or reward the data lack, each particle of the filter adds rewards
of its own. So that it can do so in closed form, it takes a *proposal* for the prior: a conjugate
one, as a count and a total of imagined rewards. This file chooses the proposal, and `conjugate`
corrects the particle's weight to the real prior. Where sigma, a reward's sd, is in doubt, a
particle also draws a precision τ = 1 / sigma² for each arm, and each reward then counts τ times.

Rewards are in the reward family's *units*. On the *latent* scale, a prior is a standard normal.
`process` says what each method is asked for.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.base.prior import Prior
from gridsocl.engine.payoffs import quadrature
from gridsocl.engine.payoffs.bandit import (
    AVERAGE,
    COUNT,
    Bandit,
    Observations,
    Payouts,
    no_rewards,
    with_rewards,
)
from gridsocl.engine.payoffs.conjugate import (
    Cases,
    MeanNodes,
    Proposal,
    conjugate_posteriors,
    corrections,
)
from gridsocl.engine.payoffs.given_rewards import GivenRewards
from gridsocl.engine.payoffs.process import (
    ArmStart,
    BlockMeans,
    Carried,
    PathMeans,
    PayoffProcess,
    SeenMeans,
)
from gridsocl.engine.payoffs.sigma import Precisions
from gridsocl.engine.rewards import RewardFamily

_TIGHTEST = 1e-11  # for one mean; rounding errors are not far below
_EXACT_MATCH = 1e-9  # the tolerance on a prior's moments, which set a conjugate proposal
_CENTRAL = 1.3  # latent: a prior with no sd is matched on its central 80%
# Latent. A proposal whose tail is lighter than the prior's has weights of infinite variance, and
# then misses that tail without its error showing it. So it must reach as far, out to here.
_TAIL = 4.0


@dataclass(frozen=True)
class Steady(PayoffProcess):
    is_steady = True

    def describe(self) -> str:
        """A printed model does not know its trials, which may bring their own means."""
        return "steady or known payoffs"

    def start(self, bandit: Bandit, tolerance: float) -> BlockMeans:
        return SteadyBlock(bandit, no_rewards(bandit.n_arms), tolerance / bandit.n_arms, {})

    def simulate(
        self, bandit: Bandit, block: Array, n_blocks: int, rng: np.random.Generator
    ) -> Array:
        means = np.empty((n_blocks, bandit.n_arms))
        for arm, prior in enumerate(bandit.priors):
            if isinstance(prior, Prior):
                means[:, arm] = prior.value(rng.standard_normal(n_blocks))
            else:
                means[:, arm] = prior
        return means[block]

    def fit(self, bandit: Bandit, seen: Observations, tolerance: float) -> SeenMeans:
        """All the means with one prior go through one call, since blocks can be many and short."""
        n_arms = bandit.n_arms
        size = seen.n_blocks * n_arms
        rows = seen.block[seen.trial] * n_arms + seen.arm  # each reward's summary, of [block, arm]
        summaries = with_rewards(bandit.family, no_rewards(size), rows, seen.reward)
        each_tolerance = max(tolerance / size, _TIGHTEST)
        groups = [slice(None)]  # of the summaries that share a prior
        if any(prior is not bandit.priors[0] for prior in bandit.priors):
            groups = [slice(arm, None, n_arms) for arm in range(n_arms)]
        found: list = [None] * size
        for group in groups:
            first_arm = group.start or 0
            found[group] = _fit_arms(bandit, first_arm, summaries[group].copy(), each_tolerance)

        def block(index: int) -> BlockMeans:
            own = slice(index * n_arms, (index + 1) * n_arms)
            return SteadyBlock(bandit, summaries[own], each_tolerance, dict(enumerate(found[own])))

        marginals = [fit.marginal for fit in found]
        return SeenMeans(
            sum(fit.log_evidence for fit in found),
            sum(fit.error for fit in found),
            [marginals[first : first + n_arms] for first in range(0, size, n_arms)],
            block,
        )


class _ArmFit(NamedTuple):
    """The posterior of one arm's mean in one block."""

    marginal: Marginal
    log_evidence: float
    error: float
    fits: quadrature.MeanFits  # of all the means that were fitted with this one
    row: int  # this one's, among those


def _fit_arms(bandit: Bandit, arm: int, summaries: Array, tolerance: float) -> Sequence[_ArmFit]:
    """A fit for each of `summaries`, all under the prior of `arm`."""
    prior = bandit.priors[arm]
    fits = quadrature.fit_means(bandit, prior, summaries, tolerance)
    quadrature.check_fit(bandit.family, summaries, fits.facts[:, quadrature.SHORTFALL])
    marginals = fits.marginals()
    # An arm with no rewards keeps its prior, whose sd or mean may not exist, though a sum over
    # nodes gives a number. `finite_moments` counts how many of those two exist.
    if isinstance(prior, Prior) and prior.shape.finite_moments < 2:
        for row in np.flatnonzero(summaries[:, COUNT] == 0):
            marginals[row] = marginals[row].with_moments(prior.shape.finite_moments)
    return [
        _ArmFit(marginals[row], facts[quadrature.LOG_EVIDENCE], facts[quadrature.GAP], fits, row)
        for row, facts in enumerate(fits.facts.tolist())
    ]


@lru_cache(maxsize=64)
def _match_to_prior(family: RewardFamily, prior: Prior) -> Proposal:
    """The proposal with about the prior's mean and sd.

    It is widened to reach as far as the prior's tails, unless rewards have only a few values, which
    bound the mean. A prior with no sd is matched by its median, and by half its central width.
    """
    if prior.shape.finite_moments == 2:
        bandit = Bandit(family, (prior,))
        marginal = _fit_arms(bandit, 0, no_rewards(1), _EXACT_MATCH)[0].marginal
        mean = family.in_units(marginal.mean)
        sd = marginal.sd / family.unit
        if not (family.values() or family.is_conjugate(prior)):
            tails = family.in_units(prior.value(np.array([-_TAIL, _TAIL])))
            sd = max(sd, np.abs(tails - mean).max() / _TAIL)
    else:
        low, mean, high = family.in_units(prior.value(np.array([-_CENTRAL, 0, _CENTRAL])))
        sd = (high - low) / 2
    count = float(family.matching_count(mean, sd, prior, 0))
    return Proposal(count, float(count * mean), bool(family.is_conjugate(prior)))


@lru_cache(maxsize=64)
def _conjugate_priors(bandit: Bandit) -> Array | None:
    """[arm, (count, total)], if every arm's prior is the conjugate one and sigma is known."""
    family = bandit.family
    priors = [p for p in bandit.priors if isinstance(p, Prior) and family.is_conjugate(p)]
    if bandit.sigma or len(priors) < bandit.n_arms:
        return None
    return np.array([_match_to_prior(family, prior)[:2] for prior in priors])


class SteadyBlock(BlockMeans):
    """An arm is fitted when it is first asked about, and again only after another reward.

    A live observer, which follows the trials as they come, asks for the evidence and the moments
    after every reward. Under conjugate priors those need no fit.
    """

    def __init__(
        self, bandit: Bandit, summaries: Array, tolerance: float, fits: dict[int, _ArmFit]
    ) -> None:
        self.bandit = bandit
        self._summaries = summaries
        self._tolerance = tolerance
        self._fits = fits

    def _fit(self, arm: int) -> _ArmFit:
        if arm not in self._fits:
            summary = self._summaries[arm : arm + 1]
            self._fits[arm] = _fit_arms(self.bandit, arm, summary, self._tolerance)[0]
        return self._fits[arm]

    @cached_property
    def _closed_form(self) -> list[list[float]] | None:
        """For each arm: the log evidence, and the mean and variance in units."""
        priors = _conjugate_priors(self.bandit)
        if priors is None:
            return None
        found = np.empty((len(priors), 3))
        conjugate_posteriors(self.bandit.family, priors, self._summaries, found)
        return found.tolist()

    def moments(self, arm: int, weight: Array) -> tuple[float, float]:
        if not self._closed_form:
            return super().moments(arm, weight)
        _, mean, variance = self._closed_form[arm]
        return self.bandit.family.from_units(mean), self.bandit.family.unit * math.sqrt(variance)

    @property
    def log_evidence(self) -> float:
        if self._closed_form:
            return sum(log_evidence for log_evidence, _, _ in self._closed_form)
        return sum(self._fit(arm).log_evidence for arm in range(self.bandit.n_arms))

    @property
    def error(self) -> float:
        return sum(self._fit(arm).error for arm in range(self.bandit.n_arms))

    @property
    def marginals(self) -> list[Marginal]:
        return [self._fit(arm).marginal for arm in range(self.bandit.n_arms)]

    def marginal(self, arm: int, weight: Array) -> Marginal:
        return self._fit(arm).marginal

    def precisions(self, arm: int, weight: Array | None = None) -> Precisions:
        if self.bandit.sigma is None:
            return super().precisions(arm)
        fit = self._fit(arm)
        return fit.fits.precisions_of(fit.row)

    def after(self, payouts: Payouts) -> Self:
        trials, arms = (payouts.rewards == payouts.rewards).nonzero()  # those that are not NaN
        rewards = payouts.rewards[trials, arms]
        summaries = with_rewards(self.bandit.family, self._summaries, arms, rewards)
        paying = set(arms.tolist())
        unchanged = {arm: fit for arm, fit in self._fits.items() if arm not in paying}
        later = type(self)(self.bandit, summaries, self._tolerance, unchanged)
        if "proposals" in vars(self):  # particles that are under way go on with the same ones
            later.proposals = self.proposals
        return later

    def ahead(self) -> PathMeans:
        """Steady means are the same one trial later."""
        return self

    def paths(self, count: int, seed: int, trials: Array | None = None) -> Array:
        """Draws of the means in units, as [trial, arm, draw]. One row stands for all the trials."""
        levels = np.random.default_rng(seed).random((self.bandit.n_arms, count))
        return self.bandit.family.in_units(self.draw(np.zeros(count, int), levels))[None]

    @cached_property
    def proposals(self) -> list[Proposal]:
        return [self._proposal(arm) for arm in range(self.bandit.n_arms)]

    def _proposal(self, arm: int) -> Proposal:
        """The proposal that, with the seen rewards added, resembles their real posterior.

        So it is a match to that posterior, less the count and the total of those rewards. With no
        rewards, a conjugate prior or sigma in doubt, it is the match to the prior.
        """
        family = self.bandit.family
        prior = self.bandit.priors[arm]
        if not isinstance(prior, Prior):
            return Proposal.known(family.in_units(prior))
        seen, average = self._summaries[arm, [COUNT, AVERAGE]].tolist()
        # With sigma in doubt the seen rewards weigh differently on each particle.
        if not seen or family.is_conjugate(prior) or self.bandit.sigma:
            return _match_to_prior(family, prior)
        marginal = self._fit(arm).marginal
        mean = family.in_units(marginal.mean)
        count = family.matching_count(mean, marginal.sd / family.unit, prior, seen)
        return Proposal(float(count - seen), float(count * mean - seen * average), False)

    def arm_start(self, arm: int, strays: Array, most_hidden: int) -> ArmStart:
        """An inexact proposal also gets the nodes on which its correction c is summed.

        The arm may have paid the `strays`, which were seen without their arms, and may have paid on
        up to `most_hidden` hidden trials.
        """
        proposal = self.proposals[arm]
        seen, average = self._summaries[arm, [COUNT, AVERAGE]].tolist()
        precisions = self.precisions(arm).likely()
        start = ArmStart(proposal, seen, seen * average, precisions)
        if proposal.is_exact:
            return start
        extremes = _extreme_cases(seen, average, strays, precisions.values)
        most = precisions.values.max() * (seen + most_hidden)
        nodes = MeanNodes.covering(self.bandit, arm, extremes, most)
        # A particle ends with the correction for all its rewards, but the seen ones' evidence is
        # counted apart. So it starts with their correction undone: it draws τ in proportion to
        # p(τ | seen) / c(seen, τ), and its weight takes the sum of that over τ.
        at_start = Cases(seen * precisions.values, np.full(len(precisions.values), average))
        logs = (
            np.log(precisions.mass) - corrections(self.bandit.family, nodes, proposal, at_start)[0]
        )
        log_total = float(np.logaddexp.reduce(logs))
        return start._replace(
            precisions=precisions._replace(mass=np.exp(logs - log_total)),
            nodes=nodes,
            log_factor=log_total,
        )

    def carried(self, count: int, rng: np.random.Generator) -> Carried:
        """The counts, totals and drawn τ of `count` particles that know only the seen rewards."""
        arms = range(self.bandit.n_arms)
        precisions = np.array(
            [self.precisions(a).likely().at_levels(rng.random(count)) for a in arms]
        )
        prior_counts = np.array([[proposal.count] for proposal in self.proposals])
        prior_totals = np.array([[proposal.total] for proposal in self.proposals])
        weighted_counts = precisions * self._summaries[:, COUNT, None]
        totals = prior_totals + weighted_counts * self._summaries[:, AVERAGE, None]
        return Carried(prior_counts + weighted_counts, totals, precisions)

    def given(self, carried: Carried, rounding: float) -> PathMeans:
        return GivenRewards(self, self.proposals, carried, rounding, self._summaries[:, COUNT])


def _extreme_cases(seen: float, average: float, strays: Array, precisions: Array) -> Cases:
    """The counts and averages that pull a mean furthest, for placing its nodes.

    They are those of the `seen` rewards alone, and with the lowest or highest one, half or all of
    the strays. Each comes at the least and the greatest of the `precisions`.
    """
    counts = [seen]
    totals = [seen * average]
    ordered = sorted(strays.tolist())
    if ordered:
        for more in sorted({1, (len(strays) + 1) // 2, len(strays)}):
            for total in sorted({sum(ordered[:more]), sum(ordered[-more:])}):
                counts.append(seen + more)
                totals.append(seen * average + total)
    averages = [total / max(count, 1) for total, count in zip(totals, counts, strict=True)]
    ends = sorted({precisions.min(), precisions.max()})
    weighted_counts = [precision * count for precision in ends for count in counts]
    return Cases(np.array(weighted_counts), np.array(averages * len(ends)))
