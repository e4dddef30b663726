"""Steady means on paths through hidden trials: a mixture of their posteriors on each path.

    p(m | all that was seen) = Σ_paths weight × p(m | the path's rewards)

A *path* is one way that the hidden trials may have gone. It carries each arm's conjugate
distribution, as a count and a total: those of the *proposal*, a conjugate prior that stands in for
the real one, plus those of the path's rewards (see `conjugate`). That is the posterior itself where
the proposal is exact. Otherwise, and for marginals and draws, the posterior is taken on quadrature
nodes, once for each *case* of paths with the same count and about the same total. A case holds the
count and average of the rewards alone, seen and hidden, without the proposal's part.

Totals and nodes are *in units*, as (value - offset) / unit, and results are on the user's scale.

If sigma is in doubt, each path has drawn a *precision*, 1 / sigma², for each arm. A reward then
adds that precision to the count, in place of 1.
"""

import math

import numpy as np

from gridsocl.engine.base import sequences
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal, mixture_moments
from gridsocl.engine.base.prior import Prior
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.payoffs import conjugate
from gridsocl.engine.payoffs.conjugate import Cases, MeanNodes, Proposal
from gridsocl.engine.payoffs.process import BlockMeans, Carried, PathMeans, share_of_best
from gridsocl.engine.payoffs.sigma import KNOWN_SIGMA, Precisions
from gridsocl.engine.rewards import mean_moments

_DRAW_FINENESS = 3.0  # draws fall evenly between nodes, which must then be closer
_EXTREME_SDS = 6.0  # the cases that reach furthest, by this many sds, set the nodes' range
_EXTREME_CASES = 3  # on each side
_BEST_ARM_DRAWS_BY_ROUNDING = 1000  # over `rounding`, so that finer cases also get more draws
_FEWEST_BEST_ARM_DRAWS = 1 << 13  # independent ones would give a standard error of 0.006 at most


class GivenRewards(PathMeans):
    """`PathMeans` says what each method is asked for."""

    def __init__(
        self,
        seen: BlockMeans,
        proposals: list[Proposal],
        carried: Carried,
        rounding: float,
        seen_counts: Array,
    ) -> None:
        """`seen` has the means given the seen rewards alone, which number `seen_counts[arm]`.

        Paths whose means lie within about `rounding` sds of each other may share a case.
        """
        self.bandit = seen.bandit
        self._seen = seen
        self._proposals = proposals
        self._carried = carried
        self._rounding = rounding
        self._seen_counts = seen_counts
        self._grouped: dict[int, tuple[Cases, Array]] = {}
        self._placed: dict[tuple[int, float], MeanNodes] = {}
        self._corrected: dict[int, Array] = {}

    def _cases(self, arm: int) -> tuple[Cases, Array]:
        """The distinct cases, and the case of each path."""
        if arm not in self._grouped:
            self._grouped[arm] = conjugate.group_into_cases(
                self.bandit.family, self._proposals[arm], *self._conjugate(arm), self._rounding
            )
        return self._grouped[arm]

    def _conjugate(self, arm: int) -> tuple[Array, Array]:
        """Each path's count and total."""
        counts = np.ascontiguousarray(self._carried.counts[arm])
        return counts, np.ascontiguousarray(self._carried.totals[arm])

    def _nodes(self, arm: int, fineness: float = 1.0) -> MeanNodes:
        if (arm, fineness) not in self._placed:
            cases = self._cases(arm)[0]
            self._placed[arm, fineness] = MeanNodes.covering(
                self.bandit, arm, self._extremes(arm, cases), cases.counts.max(), fineness
            )
        return self._placed[arm, fineness]

    def _extremes(self, arm: int, cases: Cases) -> Cases:
        """The few cases that reach lowest and highest, and the one with the fewest rewards."""
        if len(cases.counts) <= 2 * _EXTREME_CASES + 1:
            return cases
        proposal = self._proposals[arm]
        counts = proposal.count + cases.counts
        totals = proposal.total + cases.counts * cases.averages
        means, variances = mean_moments(self.bandit.family, counts, totals)
        reach = _EXTREME_SDS * np.sqrt(variances)
        lowest = (means - reach).argsort()[:_EXTREME_CASES]
        highest = (means + reach).argsort()[-_EXTREME_CASES:]
        picks = np.concatenate([lowest, highest, [cases.counts.argmin()]])
        return Cases(cases.counts[picks], cases.averages[picks])

    def _corrections(self, arm: int) -> Array:
        """[(log correction, mean, variance), path], under the real prior.

        The correction is the rewards' evidence under that prior, over that under the proposal.
        """
        if arm not in self._corrected:
            cases, case_of = self._cases(arm)
            by_case = conjugate.corrections(
                self.bandit.family, self._nodes(arm), self._proposals[arm], cases
            )
            self._corrected[arm] = by_case.take(case_of, axis=1)
        return self._corrected[arm]

    def log_corrections(self) -> Array | float:
        arms = [arm for arm, proposal in enumerate(self._proposals) if not proposal.is_exact]
        return sum((self._corrections(arm)[0] for arm in arms), 0.0)

    def _finite_moments(self, arm: int) -> int:
        """2 if the posterior has a variance, 1 if it has only a mean, and else 0."""
        prior = self.bandit.priors[arm]
        # Only a seen reward cuts off the prior's long tail, as hidden ones are summed out.
        is_open = isinstance(prior, Prior) and not self._seen_counts[arm]
        return prior.shape.finite_moments if is_open else 2  # type: ignore[union-attr]

    def moments(self, arm: int, weight: Array) -> tuple[float, float]:
        if self._finite_moments(arm) < 2:
            # The sums below are finite even where a moment does not exist, so ask `marginal`.
            return super().moments(arm, weight)
        family = self.bandit.family
        if self._proposals[arm].is_exact:
            means, variances = mean_moments(family, *self._conjugate(arm))
        else:
            _, means, variances = self._corrections(arm)
        mean, variance = mixture_moments(means, variances, weight)
        return family.from_units(mean), family.unit * math.sqrt(max(variance, 0))

    def marginal(self, arm: int, weight: Array) -> Marginal:
        prior = self.bandit.priors[arm]
        if not isinstance(prior, Prior):
            return Marginal.fixed(prior)
        cases, case_of = self._cases(arm)
        # `bandit.sigma` is None if sigma is known. Only then is a count the number of rewards.
        if self.bandit.sigma is None and cases.counts.max() < self._seen_counts[arm] + 0.5:
            return self._seen.marginal(arm, weight)  # No path gives this arm another reward.
        nodes = self._nodes(arm)
        shares = np.bincount(case_of, weight, len(cases.counts))
        mass = conjugate.mixture(self.bandit.family, nodes, cases, shares / shares.sum())
        values = self.bandit.family.from_units(nodes.means).clip(*prior.bounds)
        marginal = Marginal.of(values, mass, np.exp(nodes.log_prior), prior.bounds)
        return marginal.with_moments(self._finite_moments(arm))

    def draw(self, picks: Array, uniforms: Array) -> Array:
        family = self.bandit.family
        means = np.empty(uniforms.shape)
        for arm, prior in enumerate(self.bandit.priors):
            if not isinstance(prior, Prior):
                means[arm] = prior
                continue
            cases, case_of = self._cases(arm)
            nodes = self._nodes(arm, _DRAW_FINENESS)
            picked = case_of[picks]
            order = np.argsort(picked, kind="stable")
            positions = conjugate.quantile_positions(
                family, nodes, cases, picked[order], uniforms[arm, order]
            )
            units = np.interp(positions, np.arange(len(nodes.means)), nodes.means)
            means[arm, order] = family.from_units(units)
        return means

    def best(self, weight: Array, arms: Array) -> Array:
        wanted = 1 << math.ceil(math.log2(_BEST_ARM_DRAWS_BY_ROUNDING / self._rounding))
        size = min(max(wanted, _FEWEST_BEST_ARM_DRAWS), sequences.LEVELS)
        picks = drawn(weight, size)
        # Like paths go together, so that each kind meets an even spread of Sobol points.
        picks = picks[np.lexsort([self._cases(arm)[1][picks] for arm in arms])]
        means = self.draw(picks, sequences.sobol_levels(self.bandit.n_arms, size))
        return share_of_best(means[arms], np.ones(size))

    def ahead(self) -> PathMeans:
        """Steady means are the same one trial later."""
        return self

    def precisions(self, arm: int, weight: Array) -> Precisions:
        if self.bandit.sigma is None:
            return KNOWN_SIGMA
        return Precisions(self._carried.precisions[arm], weight / weight.sum())
