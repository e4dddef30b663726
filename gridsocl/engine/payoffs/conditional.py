"""A steady arm mean, given the seen rewards and then those that a branch gives it.

While it filters, a branch predicts rewards from a conjugate stand-in: a normal or a beta
distribution, held as a mean and a count. Its weight is corrected to the real prior at the end.
"""

import math
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, kernel
from gridsocl.engine.base.marginal import Marginal, moments
from gridsocl.engine.base.prior import Prior, PriorOrFixed
from gridsocl.engine.payoffs.rewards import Rewards
from gridsocl.engine.payoffs.steady import fit_means
from gridsocl.errors import LimitError

CERTAIN = 1e30  # the count of a mean that is known
_MAX_NODES = 1 << 15
_UNITS, _LOG_MASS, _PER_REWARD, _PER_UNIT = range(4)


@helper
def condition(table: Array, count: float, total: float, mass: Array) -> float:
    """Fill `mass` with the posterior after more rewards, and return their log evidence.

    `total` is their sum, in units from the stand-in's mean.
    """
    base, per_reward, per_unit = table[_LOG_MASS], table[_PER_REWARD], table[_PER_UNIT]
    for i in range(len(mass)):
        mass[i] = base[i] + count * per_reward[i] + total * per_unit[i]
    return vecmath.normalise_logs(mass)


@helper
def correction(
    table: Array,
    is_binary: bool,
    centre: float,
    weight: float,
    count: float,
    total: float,
    mass: Array,
) -> tuple[float, float, float]:
    """The log of the real evidence over the stand-in's, and the mean's first two moments."""
    log_evidence, first, second = condition(table, count, total, mass), 0.0, 0.0
    for i in range(len(mass)):
        first += mass[i] * table[_UNITS, i]
        second += mass[i] * table[_UNITS, i] ** 2
    if weight >= CERTAIN:
        return 0.0, 0.0, 0.0
    if is_binary:
        wins, losses, won = centre * weight, (1 - centre) * weight, total + count * centre
        assumed = math.lgamma(wins + won) + math.lgamma(losses + count - won)
        assumed -= math.lgamma(wins) + math.lgamma(losses)
        assumed -= math.lgamma(weight + count) - math.lgamma(weight)
    else:
        assumed = (math.log(weight / (weight + count)) + total * total / (weight + count)) / 2
    return log_evidence - assumed, first, second


@kernel
def _corrections(
    table: Array, is_binary: bool, centre: float, weight: float, counts: Array, totals: Array
) -> Array:
    out, mass = np.empty((3, len(counts))), np.empty(table.shape[1])
    for i in range(len(counts)):
        found = correction(table, is_binary, centre, weight, counts[i], totals[i], mass)
        out[0, i], out[1, i], out[2, i] = found
    return out


@kernel
def _mixtures(table: Array, counts: Array, totals: Array, weights: Array) -> Array:
    mixed, mass = np.zeros((weights.shape[1], table.shape[1])), np.empty(table.shape[1])
    for i in range(len(counts)):
        condition(table, counts[i], totals[i], mass)
        for k in range(len(mixed)):
            weight, out = weights[i, k], mixed[k]
            for node in range(len(mass) * (weight > 0)):
                out[node] += weight * mass[node]
    return mixed


@kernel
def _positions(table: Array, counts: Array, totals: Array, order: Array, levels: Array) -> Array:
    """Quantiles, as positions among the nodes. Draws with equal rewards are adjacent in `order`."""
    mass, below, out = np.empty(table.shape[1]), np.empty(table.shape[1]), np.empty(len(order))
    count, total = -1.0, 0.0
    for i in order:
        if counts[i] != count or totals[i] != total:
            count, total = counts[i], totals[i]
            condition(table, count, total, mass)
            reached = 0.0
            for node in range(len(mass)):
                reached += mass[node]
                below[node] = reached
        low, high = 0, len(mass) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if below[middle] < levels[i] else (low, middle)
        out[i] = low + 0.5 - (below[low] - levels[i]) / max(mass[low], 1e-300)
    return out


class Cases(NamedTuple):
    """The distinct counts and totals among some branches, and which each branch has."""

    counts: Array
    totals: Array
    of_branch: Array


class ArmMean:
    """Nodes that cover one arm's mean, however `most` further rewards may fall."""

    def __init__(
        self,
        prior: PriorOrFixed,
        rewards: Rewards,
        seen: tuple[float, float],
        strays: Array,
        most: int,
        fineness: float = 1.0,
    ) -> None:
        """`seen` is a count and an average. `strays` may be this arm's rewards, in units."""
        self.rewards, self.prior, (count, average) = rewards, prior, seen
        more = (
            np.unique([1, (len(strays) + 1) // 2, len(strays)]) if len(strays) else np.zeros(0, int)
        )
        ordered = np.sort(strays)
        sums = [np.cumsum(side)[more - 1] for side in (ordered, ordered[::-1])]
        counts = np.concatenate([[count], count + more, count + more])
        totals = count * average + np.concatenate([[0], *sums])
        fits = fit_means(prior, rewards, counts, totals / np.maximum(counts, 1), 1e-7)
        self.centre, sd = rewards.in_units(fits.facts[0, 1]), fits.facts[0, 2] / rewards.unit
        self.bounds, self.weight, self.is_conjugate = fits.bounds, CERTAIN, True
        self.values, self.prior_mass, log_prior = fits.values[0], np.ones(1), np.zeros(1)
        if isinstance(prior, Prior):
            if not count and prior.shape.finite_moments < 2:
                low, self.centre, high = rewards.in_units(prior.value(np.array([-1.3, 0, 1.3])))
                sd = (high - low) / 2
            x = self._nodes(prior, fits.latent, count + most, fineness)
            self.values, log_prior = prior.value(x), -x * x / 2
            self.prior_mass = np.exp(log_prior) * (x[1] - x[0]) / math.sqrt(math.tau)
            self._choose_stand_in(prior, count, sd)
        units = rewards.in_units(self.values)
        if rewards.is_binary:
            chance = np.clip(units, 1e-16, 1 - 1e-16)
            per_unit = np.log(chance) - np.log1p(-chance)
            per_reward = np.log1p(-chance) + self.centre * per_unit
        else:
            per_unit, per_reward = units - self.centre, -((units - self.centre) ** 2) / 2
        log_mass = log_prior + count * (per_reward + (average - self.centre) * per_unit)
        log_mass -= log_mass.max()
        log_mass -= np.log(np.exp(log_mass).sum())
        self.table = np.array([units - self.centre, log_mass, per_reward, per_unit])

    def _nodes(self, prior: Prior, latent: Array, most: float, fineness: float) -> Array:
        # The later choices can pull a mean a little beyond where its own rewards put it.
        margin, (low, high) = (latent[0, -1] - latent[0, 0]) / 10, prior.shape.reach
        start, stop = max(latent.min() - margin, low), min(latent.max() + margin, high)
        x = np.linspace(start, stop, 65)
        steady = self.rewards.in_units(prior.value(x))  # on a scale where rewards have an sd of 1
        if self.rewards.is_binary:
            steady = 2 * np.arcsin(np.sqrt(np.clip(steady, 0, 1)))
        # A long tail is not resolved far out, where hidden rewards all but never fall.
        near = np.abs(x - x[np.abs(x).argmin()]) < 3 + np.abs(latent[1:]).max(initial=0)
        steepest = np.diff(steady)[near[1:] | near[:-1]].max() * 64
        size = fineness * max(steepest * math.sqrt(most), (stop - start) / margin * 4)
        if size > _MAX_NODES * fineness:
            raise LimitError(
                "With hidden trials, the prior on mu is too wide beside sigma. Narrow it, or raise "
                "sigma."
            )
        return np.linspace(start, stop, math.ceil(size))

    def _choose_stand_in(self, prior: Prior, count: float, sd: float) -> None:
        name, rewards = prior.shape.name, self.rewards
        if rewards.is_binary:
            self.weight = max(self.centre * (1 - self.centre) / sd**2 - 1, 0.1)
            spans = np.allclose(rewards.in_units(np.array(prior.bounds)), (0, 1), 0, 1e-12)
            self.is_conjugate = name in ("uniform", "beta") and spans
        else:
            self.is_conjugate = name == "norm"
            # A bound narrows a posterior but not its far tail, which the stand-in must cover.
            widest = np.diff(rewards.in_units(prior.value(np.array([-1.0, 1]))))[0] / 2
            self.weight = min(1 / sd**2, count + 1 / widest**2)

    def cases(self, counts: Array, totals: Array, precision: float) -> Cases:
        """Totals that move the mean by less than `precision` of its sd count as the same."""
        step = 1.0 if self.rewards.is_binary else precision * np.sqrt(self.weight + counts)
        shift = counts * self.centre * self.rewards.is_binary
        steps = np.rint((totals + shift) / step)
        keys = (counts * (2 * np.abs(steps).max() + 1) + steps).astype(np.int64)
        keys -= keys.min()
        if keys.max() < 8 * len(keys):
            of_branch = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        else:
            of_branch = np.unique(keys, return_inverse=True)[1]
        sizes = np.bincount(of_branch)
        means = (np.bincount(of_branch, values) / sizes for values in (counts, totals))
        return Cases(*means, of_branch)  # type: ignore[call-arg]

    def corrections(self, cases: Cases) -> Array:
        """[(log correction, mean, second moment), case], in units from `centre`."""
        stand_in = self.rewards.is_binary, self.centre, self.weight
        return _corrections(self.table, *stand_in, cases.counts, cases.totals)

    def masses(self, cases: Cases, weights: Array) -> Array:
        """[mixture, node], from `weights[case, mixture]`."""
        return _mixtures(self.table, cases.counts, cases.totals, np.ascontiguousarray(weights))

    def marginal(self, cases: Cases, weight: Array) -> Marginal:
        """The mixture over branches with this `weight`."""
        shares = np.bincount(cases.of_branch, weight, len(cases.counts))
        mass = self.masses(cases, shares[:, None] / shares.sum())[0]
        return Marginal(
            self.values, mass, self.prior_mass, self.bounds, *moments(self.values, mass)
        )

    def draw(self, cases: Cases, levels: Array) -> Array:
        """For each branch, the quantile of the mean at its level."""
        at = cases.of_branch
        order = np.argsort(at, kind="stable")
        positions = _positions(self.table, cases.counts[at], cases.totals[at], order, levels)
        return np.interp(positions, np.arange(len(self.values)), self.values)
