"""Means that are fixed but for reversals, in which the best arm swaps its mean with another's.

A block has a few *levels* of mean, drawn from the prior. A level's *rank* is 0 for the highest, 1
for the next, and so on. An *arrangement* gives each arm a rank. Given the levels, `arrangements`
sums exactly over the arrangement on each trial. The levels are integrated over weighted *points* z,
on a grid or by importance sampling:

    p(rewards) = ∫ p(rewards | levels(z)) Normal(z) dz

The map from z to the levels gives them in falling order, by the recursion for order statistics
(Devroye 1986, chapter 5): with n levels left, the next has Φ(x) = Φ(the last x) × Φ(z)^(1 / n).
Here x is a level on the latent scale, where its prior is a standard normal, and Φ(x) starts at 1.
That leaves a smooth integrand, with one copy of each mode. `process` says what each method is for.
"""

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal, moments, share_between_nodes, smoothed
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.base.threads import in_threads, slices
from gridsocl.engine.payoffs.arrangements import (
    Chain,
    arm_moments,
    arrangements_of,
    draw_arrangements,
    filter_arrangements,
)
from gridsocl.engine.payoffs.bandit import Bandit, Observations, Payouts
from gridsocl.engine.payoffs.followed import LAST_TRIAL, ChangingBlock, ChangingProcess
from gridsocl.engine.payoffs.process import (
    ROUGH_TOLERANCE,
    BlockMeans,
    RoughEvidence,
    share_of_best,
)
from gridsocl.engine.placing import (
    Mixture,
    integrate_by_sampling,
    integrate_on_grid,
    log_standard_normal,
    mixture_for,
    spatial_order,
)
from gridsocl.errors import InputError

_MOST_ARMS = 6  # which have 720 arrangements
_MOST_LEVELS_ON_GRID = 3  # beyond it the sampler is quicker
_SHARE_OF_TOLERANCE = 0.5  # of a fit's, as the levels can cost as much as the learner
_MOST_STATES = 1 << 22  # points times arrangements, which is 32 MB
_SECONDS_PER_MOVE = 2e-10  # for one point, from one arrangement to a neighbour

# A marginal's shape is a smoothed histogram of fresh points, for each level that the arm may have.
_SHAPE_POINTS = 1 << 11
_SHAPE_NODES_PER_SD = 3  # of the narrowest level
_MOST_SHAPE_NODES = 512
_BANDWIDTH = 0.3  # of a level's sd: it evens out the points, and widens the level by under 1%
_LEAST_SHAPE_WEIGHT = 1e-9  # a lighter point does not widen the nodes' range

_PATH_SECONDS = 0.1  # paths share their levels where each having its own would take longer
_FEWEST_PATH_POINTS = 512  # resampling from n points is biased by about 1 / n
_ROUGH_POINTS = 128  # which give a block's evidence to a tenth of a nat
_PROPOSAL_COMPONENTS = 3  # the posterior is seldom more than one curved ridge
_PRIOR_SHARE = 0.05  # of the proposal, which bounds the weights

# New trials may reuse the old points until 1 + χ² between the two posteriors passes this, or until
# they are this unlikely, in nats, as when they call for a level that falls between the points.
_MOST_DIVERGENCE = 1.6
_MOST_SURPRISE = 8.0

_TINY = 1e-300  # is added to a mass that may have underflowed, before a log or a division
_HIGHEST_LOG_CHANCE = -1e-300  # of Φ(x), since x is infinite at a log of 0


@dataclass(frozen=True)
class Reversal(ChangingProcess):
    """Every arm has a level of its own."""

    rates = 0.003, 0.03, 0.2  # the least that the data are tested for, the default, and the most
    has_independent_arms = False
    # The default model tries this process unasked on up to so many arms. More would be slow.
    most_arms_detected: ClassVar[int] = 4

    def describe(self) -> str:
        return f"payoffs reverse with chance {self.rate:.2g} a trial"

    def ranks(self, n_arms: int) -> tuple[int, ...]:
        """One arrangement, of which the others are reorderings."""
        return tuple(range(n_arms))

    def is_detected(self, n_arms: int) -> bool:
        return n_arms <= self.most_arms_detected

    def check(self, bandit: Bandit) -> None:
        super().check(bandit)
        if len(set(bandit.priors)) > 1:
            raise InputError("Payoffs that reverse need the same prior on mu for every arm.")
        if len(set(self.ranks(bandit.n_arms))) > _MOST_ARMS:
            raise InputError(
                f"Reversals are limited to {_MOST_ARMS} arms, not {bandit.n_arms}. If all but the "
                "best pay alike, the payoffs are 'one-good-arm'. Otherwise use 'drift'."
            )

    def tolerance(self, bandit: Bandit, asked: float | None) -> float:
        is_on_grid = len(set(self.ranks(bandit.n_arms))) <= _MOST_LEVELS_ON_GRID
        usual = tuning.EXACT_TOLERANCE if is_on_grid else tuning.SAMPLED_TOLERANCE
        return _SHARE_OF_TOLERANCE * (asked or usual)

    def first(self, n_arms: int, rng: np.random.Generator) -> Array:
        ranks = self.ranks(n_arms)
        falling = np.sort(rng.standard_normal(max(ranks) + 1))[::-1]
        return falling[rng.permutation(ranks), None]

    def step(self, latent: Array, rng: np.random.Generator) -> Array:
        n_arms, count = latent.shape
        swapping = np.flatnonzero(rng.random(count) < self.rate)
        if not len(swapping):
            return latent
        best = latent[:, swapping].argmax(axis=0)
        other = (best + rng.integers(1, n_arms, len(swapping))) % n_arms
        later = latent.copy()
        later[best, swapping] = latent[other, swapping]
        later[other, swapping] = latent[best, swapping]
        return later

    def start(self, bandit: Bandit, tolerance: float) -> BlockMeans:
        return ReversalBlock(self, bandit, tolerance)

    def rough_evidence(self, bandit: Bandit, seen: Observations) -> RoughEvidence:
        """Each block keeps a few points, and only their likelihoods are worked out again."""
        empty = ReversalBlock(self, bandit, ROUGH_TOLERANCE)
        blocks = [empty.after(seen.of_block(b, bandit.n_arms)) for b in range(seen.n_blocks)]
        functions = [block.rough_evidence() for block in blocks]
        return lambda rate, near: sum(function(rate, near) for function in functions)


@dataclass(frozen=True)
class OneGoodArm(Reversal):
    """There are two levels: one arm has the higher, and all the others the lower."""

    most_arms_detected = 0  # it is never tried unasked, as it would tie means that differ

    def describe(self) -> str:
        return f"one good arm, which moves with chance {self.rate:.2g} a trial"

    def ranks(self, n_arms: int) -> tuple[int, ...]:
        return (0,) + (1,) * (n_arms - 1)


def _falling(z: Array) -> Array:
    """The levels on the prior's latent scale, as [rank, point]."""
    left = np.arange(len(z), 0, -1)[:, None]
    log_chances = np.cumsum(special.log_ndtr(z) / left, axis=0)
    return special.ndtri_exp(np.minimum(log_chances, _HIGHEST_LOG_CHANCE))


class _Posterior(NamedTuple):
    """Weighted points for the levels."""

    z: Array  # [rank, point]
    mass: Array  # [point]
    placed_mass: Array  # what it was when the points were placed
    log_evidence: float
    error: float
    moments: Array | None  # as `ReversalBlock._moments`, if the integral worked them out


class ReversalBlock(ChangingBlock):
    """One block's means, given its seen rewards. The levels are integrated when first needed.

    The means are the same however the hidden trials went, so a `weight` over those ways is ignored.
    """

    process: Reversal

    def __init__(self, process: Reversal, bandit: Bandit, tolerance: float) -> None:
        super().__init__(process, bandit, tolerance)
        self._prior: Any = bandit.priors[0]
        self._arrangements = arrangements_of(process.ranks(bandit.n_arms))
        self._n_levels = int(self._arrangements.level_of.max()) + 1

    def _chain(self, rewards: Array) -> Chain:
        return Chain(self.bandit.family, self._arrangements, self.process.rate, rewards)

    def _levels(self, z: Array) -> Array:
        """[rank, point], in the reward family's units."""
        return self.bandit.family.in_units(self._prior.value(_falling(z)))

    def _drawn_levels(self, z: Array) -> Array:
        """`_levels`, near enough for draws."""
        return self.bandit.family.in_units(self._prior.interpolated(_falling(z)))

    def _seconds(self, chain: Chain) -> float:
        """The time that the filter takes for one point, by the cost model."""
        return _SECONDS_PER_MOVE * len(chain.rewards) * self._arrangements.level_of.size

    def _filter(self, chain: Chain, levels: Array) -> tuple[Array, Array]:
        """Each point's log likelihood, and the chance of each arrangement at the end."""
        n_arrangements = len(self._arrangements.level_of)

        def work(points: slice) -> tuple[Array, Array]:
            some = np.ascontiguousarray(levels[:, points])
            before = np.full((n_arrangements, some.shape[1]), 1 / n_arrangements)
            return filter_arrangements(chain, some, before)

        parts = list(in_threads(work, slices(levels.shape[1], self._seconds(chain))))
        return np.concatenate([logs for logs, _ in parts]), np.hstack([last for _, last in parts])

    def _log_likelihood(self, z: Array) -> Array:
        return self._filter(self._chain(self.rewards), self._levels(z))[0]

    def _measure(self, z: Array) -> tuple[Array, Array]:
        """The log likelihood, and what `_moments` has, in one pass of the filter."""
        levels = self._levels(z)
        logs, last = self._filter(self._chain(self.rewards), levels)
        return logs, arm_moments(self._arrangements, levels, last)

    @cached_property
    def _posterior(self) -> _Posterior:
        most_points = _MOST_STATES // len(self._arrangements.level_of)
        if self._n_levels <= _MOST_LEVELS_ON_GRID:
            found = integrate_on_grid(
                self._log_likelihood, self._n_levels, self.tolerance, most_points
            )
        else:
            found = integrate_by_sampling(
                self._log_likelihood, self._n_levels, self.tolerance, most_points, self._measure
            )
        return _Posterior(
            z=found.points,
            mass=found.mass,
            placed_mass=found.mass,
            log_evidence=found.log_total,
            error=found.error,
            moments=found.moments,
        )

    @cached_property
    def _placed_levels(self) -> Array:
        """[rank, point], in units."""
        return self._levels(self._posterior.z)

    @cached_property
    def _last(self) -> Array:
        """[arrangement, point]: its chance on the last trial."""
        return self._filter(self._chain(self.rewards), self._placed_levels)[1]

    @cached_property
    def _moments(self) -> Any:
        """[(mean, variance), arm, point]: of each arm's mean on the last trial, in units."""
        if self._posterior.moments is not None:
            return self._posterior.moments
        return arm_moments(self._arrangements, self._placed_levels, self._last)

    def after(self, payouts: Payouts) -> Self:
        if not len(payouts.rewards):
            return self
        later = copy.copy(self)
        for name in ("_posterior", "_placed_levels", "_last", "_moments", "_proposal", "marginals"):
            vars(later).pop(name, None)
        later.rewards = np.concatenate([self.rewards, payouts.rewards])
        if "_posterior" in vars(self) and len(payouts.rewards) == 1:
            later._reuse_points(self, payouts.rewards)
        return later

    def _reuse_points(self, earlier: "ReversalBlock", rewards: Array) -> None:
        """Take the earlier block's points through one more trial, if they still serve.

        `score` is the trial's log probability given the earlier ones. `divergence` is 1 + χ² of
        the new masses from those for which the points were placed.
        """
        before = earlier._posterior
        levels = earlier._placed_levels
        logs, last = filter_arrangements(self._chain(rewards), levels, earlier._last)
        mass = before.mass * np.exp(logs - logs.max())
        total = mass.sum() + _TINY
        score = math.log(total) + logs.max()
        mass /= total
        divergence = np.sum(mass**2 / (before.placed_mass + _TINY))
        n_seen = np.count_nonzero(~np.isnan(rewards))
        # A density depends on the rewards' scale, so surprise is judged in the family's units.
        log_unit = 0.0 if self.bandit.family.values() else math.log(self.bandit.family.unit)
        is_likely = not n_seen or score >= -n_seen * (_MOST_SURPRISE + log_unit)
        if divergence < _MOST_DIVERGENCE and is_likely:
            log_evidence = before.log_evidence + score
            self._posterior = before._replace(mass=mass, log_evidence=log_evidence, moments=None)
            self._placed_levels = levels
            self._last = last

    @property
    def log_evidence(self) -> float:
        return self._posterior.log_evidence

    @property
    def error(self) -> float:
        return self._posterior.error

    def moments(self, arm: int, weight: Array | None) -> tuple[float, float]:
        mass = self._posterior.mass
        means, variances = self._moments[:, arm]
        mean, sd_between = moments(means, mass)
        sd = math.sqrt(sd_between**2 + np.einsum("p,p", variances, mass))
        return self.bandit.family.from_units(mean), self.bandit.family.unit * sd

    def best(self, weight: Array, arms: Array) -> Array:
        by_arrangement = np.einsum("ap,p->a", self._last, self._posterior.mass)
        return share_of_best(-self._arrangements.level_of.T[arms], by_arrangement)

    @cached_property
    def _proposal(self) -> Mixture:
        """Fitted to the posterior, with a share for the prior, which bounds the weights."""
        posterior = self._posterior
        fitted = mixture_for(posterior.z, np.log(posterior.mass + _TINY), _PROPOSAL_COMPONENTS)
        prior = Mixture.around(np.zeros(self._n_levels), np.eye(self._n_levels))
        return Mixture.joined([(1 - _PRIOR_SHARE, fitted), (_PRIOR_SHARE, prior)])

    def _scattered(self, count: int, seed: int) -> tuple[Array, Array, Array, Array]:
        """Fresh points, since a grid's share few distinct levels.

        Returns their `z[rank, point]`; their log importance weights, whose exps sum to an estimate
        of the evidence; their log likelihoods; and the last trial's chances [arrangement, point].
        """
        z, log_density = self._proposal.draw(count, seed)
        logs, last = self._filter(self._chain(self.rewards), self._drawn_levels(z))
        return z, logs + log_standard_normal(z) - log_density - math.log(count), logs, last

    @cached_property
    def marginals(self) -> list[Marginal]:  # type: ignore[override]
        """Each arm's mean on the last trial, as a mixture over the levels that it may have.

        Only the shape comes from the fresh points. The mean and sd are the integral's own.
        """
        z, log_weight, _, last = self._scattered(_SHAPE_POINTS, 0)
        weight = special.softmax(log_weight)
        latent = _falling(z)
        narrowest = min(moments(row, weight)[1] for row in latent)
        reached = latent[:, weight > _LEAST_SHAPE_WEIGHT]
        low = reached.min() - narrowest
        high = reached.max() + narrowest
        size = min(math.ceil(_SHAPE_NODES_PER_SD * (high - low) / narrowest), _MOST_SHAPE_NODES)
        nodes, step = np.linspace(low, high, size, retstep=True)
        values = self._prior.value(nodes)
        prior_mass = step * np.exp(-(nodes**2) / 2) / math.sqrt(2 * math.pi)
        level_of = self._arrangements.level_of
        mass = np.zeros((size, self.bandit.n_arms))
        for rank, row in enumerate(latent):
            at_level = (level_of == rank).T @ last * weight + _TINY  # [arm, point]
            histograms = [share_between_nodes((row - low) / step, w, size) for w in at_level]
            centre, spread = moments(row, weight)
            lower, upper = self._prior.value(np.array([centre - spread, centre + spread]))
            bandwidth = _BANDWIDTH * (upper - lower) / 2
            shapes = smoothed(values, np.transpose(histograms), prior_mass, bandwidth)
            mass += shapes * at_level.sum(axis=1)
        found = []
        for arm in range(self.bandit.n_arms):
            mean, sd = self.moments(arm, None)
            own = mass[:, arm].copy()
            found.append(Marginal(values, own, prior_mass, self._prior.bounds, mean, sd))
        self._forget_last_trial()
        return found

    def _forget_last_trial(self) -> None:
        """Free `_last` and the moments. They are large, and a cohort's fits keep their blocks."""
        self._posterior = self._posterior._replace(moments=None)
        for name in ("_last", "_moments"):
            vars(self).pop(name, None)

    def paths(self, count: int, seed: int, trials: Array | None = None) -> Array:
        """[trial, arm, path], in units: levels are resampled, and then arrangements drawn."""
        rng = np.random.default_rng(seed)
        chain = self._chain(self.rewards)
        n_points = max(min(count, _PATH_SECONDS / self._seconds(chain)), _FEWEST_PATH_POINTS)
        z, log_weight, _, _ = self._scattered(1 << math.ceil(math.log2(n_points)), seed + 1)
        # With near points side by side, stratified resampling covers the posterior evenly.
        in_space = spatial_order(z)
        picks = drawn(special.softmax(log_weight[in_space]), count, rng.random())
        points, point_of = np.unique(picks, return_inverse=True)
        levels = self._drawn_levels(z[:, in_space[points]])
        rows = self.rows_of(trials, len(self.rewards))
        first = rows.min(initial=len(self.rewards) - 1)
        drawn_paths = draw_arrangements(chain, levels, point_of, len(self.rewards) - first, seed)
        order = rng.permutation(count)
        level_of = self._arrangements.level_of[drawn_paths[order][:, rows - first]]
        return levels[level_of.transpose(1, 2, 0), point_of[order]]

    def draw(self, picks: Array, uniforms: Array) -> Array:
        """The arms are tied, so they cannot be drawn as quantiles. `uniforms` only give a seed."""
        seed = int(uniforms.flat[0] * (1 << 30))
        return self.bandit.family.from_units(self.paths(len(picks), seed, LAST_TRIAL)[0])

    def rough_evidence(self) -> RoughEvidence:
        """By importance sampling, at a few points from this block's posterior.

        In each point's weight, the likelihood is replaced by that at the new rate and sigma.
        """
        z, log_weight, logs, _ = self._scattered(_ROUGH_POINTS, 0)
        family = self.bandit.family
        values = family.from_units(self._drawn_levels(z))
        rewards = family.from_units(self.rewards)

        def evidence(rate: float, near: Bandit) -> float:
            chain = Chain(near.family, self._arrangements, rate, near.family.in_units(rewards))
            terms = log_weight - logs + self._filter(chain, near.family.in_units(values))[0]
            return float(np.logaddexp.reduce(terms))

        return evidence
