"""Fits a group: people's proposals and the populations' are adapted in turn."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from gridsocl.engine.base import tuning
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Curve, moments
from gridsocl.engine.base.resampling import drawn, thin
from gridsocl.engine.base.threads import in_threads
from gridsocl.engine.hidden import power_of_two
from gridsocl.engine.placing import REPLICATES as RUNS
from gridsocl.engine.placing import (
    Mixture,
    Sampler,
    effective_size,
    influences,
    log_standard_normal,
    standardised,
    toward_tails,
)
from gridsocl.engine.pooling.hierarchy import Hierarchy
from gridsocl.engine.pooling.people import REPLICATES, Person, Populations, errors

# Takes (person, coefficients, branches, seed) for several people. For each it gives the log
# likelihoods, the relative variance of one branch, and the seconds that the work stands for.
Evaluate = Callable[[list[tuple[int, Array, float, int]]], Iterable[tuple[Array, float, float]]]

_STANDARD_ERRORS = 2.6  # fewer than for one fit: the largest of many estimates is already too large
_POINTS_AT_ONCE = 1 << 21
_MOST_POPULATIONS = 1 << 16  # that are drawn for the sake of people's own sds


@dataclass
class Pooled:
    populations: Populations  # with the scales as they are, not floored
    draws: Populations
    people_draws: list[Array]  # [quantity, draw]
    people: list[Array]  # [quantity, (mean, sd, low, high)]
    left_out: Array  # each person's log likelihood, given the others
    log_evidence: float
    evidence_error: float
    error: float
    has_settled: bool


class Pooling:
    def __init__(
        self,
        hierarchy: Hierarchy,
        values_at: Sequence[Callable[[Array], Array]],
        evaluate: Evaluate,
        quantities: Callable[[Array, Array], Array],
        budget: Budget,
    ) -> None:
        """`quantities` gives, from effects and scales, all that the error must cover."""
        self.hierarchy, self._evaluate, self._quantities, self.budget = (
            hierarchy,
            evaluate,
            quantities,
            budget,
        )
        self._size = size = hierarchy.loadings.shape[1]
        start = Mixture.around(np.zeros(size), np.eye(size))
        count = 1024 if size < 5 else 2048 if size < 9 else 4096
        self.people = [
            Person(*pair, start, count) for pair in zip(hierarchy.loadings, values_at, strict=True)
        ]
        self._round, self._each_point = 0, 0.0
        self._each_pair = 1e-9 * tuning.NANOSECONDS_PER_REWEIGHTING * (math.ceil(size / 4) + 1)

    def _each(
        self, work: Callable[[int], Any], label: str, who: Sequence[int] | None = None
    ) -> list:
        return list(in_threads(work, range(len(self.people)) if who is None else who, label))

    def _draw_people(self, who: Sequence[int]) -> None:
        self._round += 1
        seconds, step = 0.0, max(_POINTS_AT_ONCE // max(self.people[i].count for i in who), 1)
        for first in range(0, len(who), step):
            batch = who[first : first + step]
            seeds = {i: self._round * 1_000_003 + i for i in batch}

            def draw(i: int, seeds: dict = seeds) -> tuple[Array, Array]:
                return self.people[i].proposal.draw(
                    self.people[i].count // REPLICATES, seeds[i], REPLICATES
                )

            points = list(in_threads(draw, batch))
            jobs = [
                (i, x, self.people[i].branches, seeds[i] % (1 << 26))
                for i, (x, _) in zip(batch, points, strict=True)
            ]
            for i, (x, log_density), (logs, spread, cost) in zip(
                batch, points, self._evaluate(jobs), strict=True
            ):
                person = self.people[i]
                person.take_points(x, logs - log_density - math.log(person.count))
                person.branches, seconds = max(person.branches, 2 * spread), seconds + cost
        count = sum(self.people[i].count for i in who)
        self._each_point = seconds / count + 4e-8 * self._size
        self.budget.spend(count * self._each_point)

    def _find_mode(self) -> Mixture:
        """A few rounds of people's points under one population, which then moves to their mode."""
        hierarchy, everyone = self.hierarchy, range(len(self.people))
        mode, covariance = np.zeros(hierarchy.size), None
        means, scales = (
            np.zeros((len(self.people), self._size)),
            np.ones((len(self.people), self._size)),
        )
        for attempt in range(14):
            self._draw_people(everyone)
            before = mode
            if attempt:
                x, logs = (
                    np.array([getattr(p, name) for p in self.people])
                    for name in ("x", "log_weight")
                )
                mode, covariance = hierarchy.laplace(x, logs, mode, max(0.3 / attempt, 0.06))
                effects, _ = hierarchy.split(mode)
                count, loadings = len(effects), hierarchy.loadings
                self._doubt = hierarchy.effect_sd * np.sqrt(
                    np.einsum("pce,ef,pcf->pc", loadings, covariance[:count, :count], loadings)
                )
                wider = hierarchy.split(mode + 0.5 * np.sqrt(np.diag(covariance)))[1]
                means, scales = (
                    loadings @ effects,
                    np.hypot(np.hypot(wider, self._doubt), 0.2 / attempt),
                )

            def refit(i: int, means: Array = means, scales: Array = scales) -> bool:
                person = self.people[i]
                return person.refit(
                    person.log_weights_under(means[i], scales[i]),
                    Mixture.around(means[i], np.diag(scales[i] ** 2)),
                )

            is_rough = any(self._each(refit, "placing people"))
            if covariance is not None:
                is_still = (np.abs(mode - before) < np.sqrt(np.diag(covariance)) + 0.1).all()
                if (is_still or self._size < 4) and not is_rough:
                    break
        assert covariance is not None
        return Mixture(np.ones(1), mode[None], 1.05 * np.linalg.cholesky(covariance)[None])

    def _weigh_populations(self, proposal: Mixture, count: int) -> None:
        self._round += 1
        self._u, log_density = proposal.draw(count // RUNS, self._round, RUNS)
        effects, self._scales = self.hierarchy.split(self._u)
        # Few of a person's points are close to a very narrow population, so its weight would spike.
        self._floor = (
            0.4
            * self._doubt.mean(axis=0)[:, None]
            * math.sqrt(min(self.budget.tolerance / 0.05, 1))
        )
        floored = Populations(effects, np.maximum(self._scales, self._floor), np.ones(count))
        self.budget.spend(count * sum(person.count for person in self.people) * self._each_pair)
        self._logs, self._noise = zip(
            *self._each(lambda i: self.people[i].likelihoods(floored), "pooling"), strict=True
        )
        self._log_weight = (
            sum(self._logs) + log_standard_normal(self._u) - log_density - math.log(count)
        )
        self.populations = floored._replace(weight=special.softmax(self._log_weight))
        self._tracked = self._quantities(effects, self._scales)

    def _refit_populations(self, wide: Mixture) -> tuple[Mixture, bool]:
        sampler = Sampler(wide)
        is_rough = not sampler.aim(self._u, toward_tails(self._log_weight, self._tracked), None, 4)
        return sampler.proposal, is_rough

    def _thinned(self, count: int) -> tuple[Array, Populations]:
        """With more of the rare populations that make an sd, which need people's points too."""
        gain = 1 + np.square(standardised(self._tracked, self._log_weight)).max(axis=0)
        wanted = self.populations.weight * gain
        kept, weight = thin(wanted, wanted.sum() / count, 0.5)
        return kept, self.populations.take(kept, weight)

    def _refit_people(self, who: Sequence[int], weights: dict[int, Array] | None = None) -> None:
        kept, some = self._thinned(192)

        def refit(i: int) -> None:
            person, means = self.people[i], self.people[i].loadings @ some.effects
            centre = means @ some.weight
            spread = np.sqrt(
                (np.square(means - centre[:, None]) + np.square(some.scales)) @ some.weight
            )
            weight = (
                weights[i] if weights else person.shrunken(some, self._logs[i][kept])[0].sum(axis=0)
            )
            person.refit(np.log(weight), Mixture.around(centre, np.diag(spread**2)), to_tails=True)

        self._each(refit, "placing people", who)

    def _errors(self) -> tuple[float, Array, float, float]:
        """Of the populations; each person's points, as variances; the floor; the evidence."""
        weight, replicates = self.populations.weight, RUNS
        z = standardised(self._tracked, self._log_weight)
        terms = influences(z) * weight[:, None]
        spreads = (
            terms.reshape(replicates, -1, terms.shape[1]).sum(axis=1).std(axis=0, ddof=1)
            * replicates**0.5
        )
        variances = np.square(np.array(self._noise) @ terms.astype(np.float32)).astype(float)
        is_floored = float(((self._scales < self._floor) @ weight).max())
        evidence = tuning.STANDARD_ERRORS * math.sqrt(spreads[0] ** 2 + variances[:, 0].sum())
        worst = 1 + variances[:, 1:].sum(axis=0).argmax()
        # With few people, few pairs of halves stand behind the estimate.
        inflation = 1 + 4 / len(self.people)
        return (
            spreads[1:].max(),
            variances[:, worst] * inflation,
            is_floored * self.budget.tolerance / 2,
            evidence,
        )

    def _adapt(self) -> tuple[Mixture, Mixture]:
        """A proposal for the populations, and the wide one inside it, from few points."""
        everyone, proposal, before = range(len(self.people)), self._find_mode(), 0.0
        wide = proposal._replace(factors=1.5 * proposal.factors)
        enough = 100 + 8 * self.hierarchy.size**2  # effective points, to fit a good proposal to
        count = 1024
        self._draw_people(everyone)
        for attempt in range(12):
            self._weigh_populations(proposal, count)
            proposal, is_rough = self._refit_populations(wide)
            effective = effective_size(self.populations.weight)
            is_best = effective / count > 0.25 or (
                effective > enough and effective / count < 1.3 * before
            )
            if not is_rough and (is_best or effective > enough / 8 or attempt % 3 == 2):
                self._refit_people(everyone)
                if is_best and effective > enough / 2:
                    break
                self._draw_people(everyone)
            before, count = (
                effective / count,
                min(2 * count, 8192) if effective < enough and attempt else count,
            )
        return proposal, wide

    def fit(self) -> Pooled:
        budget, (proposal, wide) = self.budget, self._adapt()
        count, who = 4096, list(range(len(self.people)))
        self._grow(who, [4] * len(who))
        while True:
            started = budget.spent
            if who:
                self._draw_people(who)
            self._weigh_populations(proposal, count)
            of_populations, variances, floor, evidence_error = self._errors()
            error = _STANDARD_ERRORS * math.sqrt(of_populations**2 + variances.sum())
            if error + floor > budget.tolerance:
                # Both kinds of point must grow, so the next round takes four times this one.
                is_long = 4 * (budget.spent - started) + budget.spent > budget.patience
                budget.has_settled |= is_long and not budget.asked
                if budget.asked or budget.has_settled:
                    budget.plan(error, budget.spent - started, floor)
            if error + floor <= budget.tolerance:
                pooled = self._finish(error + floor, evidence_error)
                is_patient = budget.asked or 4 * budget.spent < budget.patience
                if pooled.error > (budget.tolerance if is_patient else budget.fallback):
                    if count < _MOST_POPULATIONS:
                        proposal, who, count = self._refit_populations(wide)[0], [], 4 * count
                        continue
                    if budget.asked:
                        budget.refuse(f"some people's sds are good only to {pooled.error:.2g}.")
                return pooled
            allowed = ((budget.tolerance - floor) / _STANDARD_ERRORS) ** 2 / 2
            proposal, who = self._refit_populations(wide)[0], []
            count *= 2 if of_populations**2 > allowed else 1
            if variances.sum() > allowed:
                who = list(range(len(self.people)))
                self._refit_people(who)
                self._grow(who, [4 if part > 5 * variances.mean() else 2 for part in variances])

    def _grow(self, who: Sequence[int], factors: Sequence[int]) -> None:
        for i, factor in zip(who, factors, strict=True):
            self.people[i].count *= factor
        if sum(person.count for person in self.people) * (self._size + 1) > tuning.MAX_GROUP_POINTS:
            if self.budget.asked or self.budget.has_settled:
                self.budget.refuse(f"{self.budget.work} need too much memory.")
            self.budget.has_settled = True
            for i, factor in zip(who, factors, strict=True):
                self.people[i].count //= factor

    def _finish(self, error: float, evidence_error: float) -> Pooled:
        """People's own moments can need more of their points than the population did."""
        everyone, budget, weight = range(len(self.people)), self.budget, self.populations.weight
        log_shares = special.log_softmax(self._log_weight)
        left_out = np.array([-special.logsumexp(log_shares - logs) for logs in self._logs])
        size = max(int(tuning.GROUP_DRAWS * (0.05 / budget.tolerance) ** 2), tuning.GROUP_DRAWS)
        picks = np.random.default_rng(0).permutation(drawn(weight, size))
        some, who = self.populations.take(picks, np.ones(size)), list(everyone)
        found: dict[int, tuple[float, float, Array, Array]] = {}
        draws: dict[int, Array] = {}
        # A person's long tail comes from rare, wide populations, which equal draws may well miss.
        gain = 1 + standardised(self._scales, self._log_weight).max(axis=0, initial=0) ** 4
        members, shares = thin(weight * gain, weight @ gain / (8 * size), 0.5)
        tailed = self.populations.take(members, shares / gain[members])

        def shrink(i: int, is_first: bool) -> tuple[float, float, Array, Array]:
            person, under = self.people[i], some if is_first else tailed
            logs = self._logs[i][picks] if is_first else person.likelihoods(under)[0]
            halves, coefficients = person.shrunken(under, logs, is_first * tuning.GROUP_DRAWS, i)
            if is_first:
                draws[i] = person.values_at(coefficients)
            share, values = halves.mean(axis=0), person.values_at(person.x.astype(float))
            table = np.array([describe(row, share) for row in values])
            return *errors(values, halves), table, share.astype(np.float32)

        target = budget.asked or max(budget.aim, error)
        for attempt in range(6):
            pairs = (2 * len(members) if attempt else size) * sum(self.people[i].count for i in who)
            budget.spend(pairs * self._each_pair)
            work = partial(shrink, is_first=not attempt)
            found |= zip(who, self._each(work, "shrinking", who), strict=True)
            gaps = {i: math.hypot(_STANDARD_ERRORS * a, b) for i, (a, b, *_) in found.items()}
            needs = {i: (_STANDARD_ERRORS * found[i][0] / (0.7 * target)) ** 2 for i in who}
            who = [i for i in who if gaps[i] > target and (needs[i] > 1 or not attempt)]
            short = [i for i in who if needs[i] > 1]
            if not who or attempt == 5 or (not budget.asked and budget.spent > 2 * budget.patience):
                break
            if short:
                self._refit_people(short, {i: found[i][3] + 1e-30 for i in short})
                self._grow(short, [int(power_of_two(min(needs[i], 4))) for i in short])
                self._draw_people(short)
        error = max(error, *gaps.values())
        kept = slice(tuning.GROUP_DRAWS)
        return Pooled(
            self.populations._replace(scales=self._scales),
            Populations(some.effects[:, kept], self._scales[:, picks[kept]], some.weight[kept]),
            [draws[i] for i in everyone],
            [found[i][2] for i in everyone],
            left_out,
            float(special.logsumexp(self._log_weight)),
            evidence_error,
            error,
            error > budget.aim and not budget.asked,
        )


def describe(values: Array, weight: Array) -> list[float]:
    """The mean, sd and shortest 94% interval of weighted values."""
    kept, shares = thin(weight, weight.sum() / 4000, 0.5)
    low, high = Curve.of_sample(values[kept], shares).shortest_interval(0.94)
    # Points only approach a bound of 0, but an interval that runs to the last one means it.
    return [*moments(values, weight), 0.0 if 0 < low < 2e-3 * high else low, high]
