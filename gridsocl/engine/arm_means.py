"""The arm means. Given every choice and reward, each is independent of all else."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridsocl.engine import vecmath
from gridsocl.engine.grid import Axis
from gridsocl.engine.jit import Array, inline, kernel
from gridsocl.engine.marginal import Marginal
from gridsocl.engine.payoffs import Gaussian, Payoff
from gridsocl.engine.prior import Placement, Prior
from gridsocl.engine.problem import SEEN, Fillings, Problem, Run
from gridsocl.engine.refinement import judge
from gridsocl.engine.rules import NO_ARM
from gridsocl.errors import InputError, LimitError

_NODES = 96
_MAX_NODES = 8192
_RULED_OUT = -40.0  # nats below the best possible mean, which is about nine standard errors
_NOTHING = -1e300


@dataclass(frozen=True)
class ArmFit:
    marginal: Marginal
    log_evidence: float  # of `count` rewards that all equal their mean
    error: float


def fit_arm(prior: Prior, payoff: Payoff, count: int, mean: float, tolerance: float) -> ArmFit:
    """The posterior of one arm's mean after `count` rewards that average `mean`."""
    axis = (
        Axis.fixed(prior.source)
        if prior.is_fixed
        else Axis.placed(prior, _first_guess(prior, payoff, count, mean), _NODES)
    )
    for attempt in range(40):
        log_mass = axis.log_prior + count * payoff.log_density(mean, axis.values)
        verdict = judge([] if prior.is_fixed else [axis], log_mass)
        if verdict.error <= tolerance or len(axis) > _MAX_NODES:
            break
        axis = Axis.placed(prior, *verdict.improved(0, tolerance, attempt))
    if verdict.log_total - count * payoff.log_density(mean, mean) < _RULED_OUT:
        raise InputError(
            f"The prior on mu all but rules out the rewards: an arm paid {mean:g} on average over "
            f"{count} trial(s). Widen the prior on mu, raise sigma, or use the default model, "
            "which takes its scale from the data."
        )
    if not verdict.error <= tolerance:
        raise LimitError(
            "The posterior of mu does not converge. Use a smooth prior with a finite variance, "
            "or raise the tolerance."
        )
    return ArmFit(Marginal(axis, verdict.mass), verdict.log_total, verdict.error)


def check_reward(priors: Iterable[Prior], payoff: Payoff, reward: float) -> None:
    """Refuse a reward that none of the arms with these priors could have paid."""
    is_gaussian = isinstance(payoff, Gaussian)
    for prior in dict.fromkeys(priors):
        low, high = prior.span
        if is_gaussian and low - 3 * payoff.noise <= reward <= high + 3 * payoff.noise:
            return
        try:
            fit_arm(prior, payoff, 1, reward, tolerance=0.1)
        except InputError as error:
            refusal = error
        else:
            return
    raise refusal


def _first_guess(prior: Prior, payoff: Payoff, count: int, mean: float) -> Placement:
    link, wide = prior.link, prior.placement
    if not count:
        return wide
    width = min(payoff.noise / math.sqrt(count), (link.upper - link.lower) / 4)
    middle = min(max(mean, link.lower + width), link.upper - width)
    low, centre, high = link.coordinate(middle + width * np.array([-0.5, 0, 0.5])).tolist()
    scale = min(2 * (high - low), wide.scale)
    start = max(min(wide.start, centre - 14 * scale), -link.reach)
    return Placement(centre, scale, start, min(max(wide.stop, centre + 14 * scale), link.reach))


@dataclass(frozen=True)
class SeenMeans:
    """What the fully seen trials alone say about the means."""

    fits: list[list[ArmFit]]  # [block][arm]
    log_evidence: float
    error: float
    by_data: dict[tuple, ArmFit]

    @classmethod
    def of(
        cls, problem: Problem, tolerance: float, earlier: "SeenMeans | None" = None
    ) -> "SeenMeans":
        seen, size = ~problem.is_hidden, problem.n_blocks * problem.n_arms
        cell, reward = (problem.block * problem.n_arms + problem.choice)[seen], problem.reward[seen]
        counts = np.bincount(cell, minlength=size)
        means = np.bincount(cell, reward, size) / np.maximum(counts, 1)
        known, fits = earlier.by_data if earlier else {}, []
        by_data: dict[tuple, ArmFit] = {}
        share = max(tolerance / (4 * size), 1e-11)
        for key in zip(itertools.cycle(problem.mean_priors), counts.tolist(), means.tolist()):
            fit = by_data.get(key) or known.get(key)
            if fit is None or fit.error > share:
                fit = fit_arm(key[0], problem.payoff, key[1], key[2], share)
            by_data[key] = fit
            fits.append(fit)
        log_evidence = sum(fit.log_evidence for fit in fits)
        if isinstance(problem.payoff, Gaussian):
            log_evidence -= np.square((reward - means[cell]) / problem.payoff.sigma).sum() / 2
        by_block = [
            fits[first : first + problem.n_arms] for first in range(0, size, problem.n_arms)
        ]
        return cls(by_block, float(log_evidence), sum(fit.error for fit in fits), by_data)


class MeanTable(NamedTuple):
    """One block's means as [arm, node], ready to take in rewards from hidden trials.

    A reward r adds `offset + (r - origin) * slope` to `log_mass`, and `log_density(r, origin)`.
    """

    values: Array
    log_mass: Array
    offset: Array
    slope: Array
    origin: float


@dataclass(frozen=True, eq=False)
class BlockMeans:
    axes: list[Axis]
    table: MeanTable

    @classmethod
    def covering(cls, problem: Problem, run: Run, seen: list[ArmFit]) -> "BlockMeans":
        """Axes fine and wide enough for any way of sharing the hidden trials among the arms."""
        payoff, known = problem.payoff, ~np.isnan(run.reward)
        stray = np.sort(run.reward[known & (run.choice == NO_ARM)])
        own = [run.reward[known & (run.choice == arm)] for arm in range(run.n_arms)]
        axes = [
            _covering_axis(prior, payoff, fit.marginal, rewards, stray, len(run.hidden))
            for prior, fit, rewards in zip(problem.mean_priors, seen, own, strict=True)
        ]
        return cls.on(axes, payoff, run, seen)

    @classmethod
    def on(cls, axes: list[Axis], payoff: Payoff, run: Run, seen: list[ArmFit]) -> "BlockMeans":
        own = [run.reward[(run.slot == SEEN) & (run.choice == arm)] for arm in range(run.n_arms)]
        origin = float(np.mean([fit.marginal.moments[0] for fit in seen]))
        values = np.full((len(axes), max(map(len, axes))), origin)
        log_mass = np.full(values.shape, _NOTHING)
        for arm, (axis, rewards) in enumerate(zip(axes, own, strict=True)):
            values[arm, : len(axis)] = axis.values
            mean = rewards.sum() / max(len(rewards), 1)
            fitted = len(rewards) * payoff.log_density(mean, axis.values) - seen[arm].log_evidence
            log_mass[arm, : len(axis)] = np.maximum(axis.log_prior + fitted, _NOTHING)
        offset = payoff.log_density(origin, values) - payoff.log_density(origin, origin)
        return cls(axes, MeanTable(values, log_mass, offset, payoff.slope(values, origin), origin))

    def marginals(self, mass: Array) -> list[Marginal]:
        return [
            Marginal(axis, row[: len(axis)] / row.sum())
            for axis, row in zip(self.axes, mass, strict=True)
        ]


def _covering_axis(
    prior: Prior, payoff: Payoff, seen: Marginal, own: Array, stray: Array, n_hidden: int
) -> Axis:
    if prior.is_fixed:
        return seen.axis
    link = prior.link
    low, high = seen.curve.quantile((1e-7, 1 - 1e-7))
    # The later choices can pull a mean a little beyond where its own rewards put it.
    low, high = low - (high - low) / 8, high + (high - low) / 8
    if len(stray):
        counts = len(own) + np.arange(1, len(stray) + 1)
        margin = 6 * payoff.noise / np.sqrt(counts)
        low = min(low, ((own.sum() + np.cumsum(stray)) / counts - margin).min())
        high = max(high, ((own.sum() + np.cumsum(stray[::-1])) / counts + margin).max())
    start, stop = link.coordinate(np.clip([low, high], link.lower, link.upper))
    start = max(start, min(seen.axis.x[0], -18.0)) if link.bounds else start
    stop = min(stop, max(seen.axis.x[-1], 18.0)) if link.bounds else stop
    first, centre, third = np.interp((0.16, 0.5, 0.84), np.cumsum(seen.mass), seen.axis.x)
    where = Placement(centre, min(4 * (third - first), prior.placement.scale), start, stop)
    needed = payoff.noise / math.sqrt(len(own) + n_hidden) * (1 if len(stray) else 3)
    size, most = _NODES, _MAX_NODES if len(stray) else 4 * _NODES
    while True:
        axis = Axis.placed(prior, where, size)
        near = axis.values[:-1] < (stray[-1] + needed if len(stray) else np.inf)
        near &= axis.values[1:] > (stray[0] - needed if len(stray) else -np.inf)
        coarseness = np.diff(axis.values)[near | (len(own) > 0)].max(initial=0) / needed
        if coarseness <= 1 or size >= most:
            return axis
        size = min(8 * math.ceil(size * min(1.05 * coarseness, 16) / 8), most)


@inline
def condition(table: MeanTable, arm: int, count: float, total: float, mass: Array) -> float:
    """Fill `mass` with an arm's posterior after more rewards, and return their log evidence."""
    peak = _NOTHING
    for node in range(len(mass)):
        mass[node] = (
            table.log_mass[arm, node]
            + count * table.offset[arm, node]
            + total * table.slope[arm, node]
        )
    for node in range(len(mass)):
        peak = max(peak, mass[node])
    for node in range(len(mass)):
        mass[node] = vecmath.exp(mass[node] - peak)
    norm = 0.0
    for node in range(len(mass)):
        norm += mass[node]
    for node in range(len(mass)):
        mass[node] *= 1 / norm
    return peak + math.log(norm)


@inline
def condition_on_path(
    table: MeanTable, fillings: Fillings, path: int, arm: int, mass: Array
) -> float:
    count = total = 0.0
    for slot in range(fillings.choice.shape[1]):
        if fillings.choice[path, slot] == arm:
            count += 1
            total += fillings.reward[path, slot] - table.origin
    return condition(table, arm, count, total, mass)


@kernel
def path_evidence(table: MeanTable, fillings: Fillings) -> Array:
    """The log evidence of each path's rewards, less their log density at the origin."""
    mass, evidence = np.empty(table.values.shape[1]), np.zeros(len(fillings.choice))
    for path in range(len(evidence)):
        for arm in range(len(table.values)):
            evidence[path] += condition_on_path(table, fillings, path, arm, mass)
    return evidence


@kernel
def path_means(table: MeanTable, fillings: Fillings) -> Array:
    """The means' posterior on each path, as [path, arm, node]."""
    n_arms, nodes = table.values.shape
    mass = np.empty((len(fillings.choice), n_arms, nodes))
    for path in range(len(mass)):
        for arm in range(n_arms):
            condition_on_path(table, fillings, path, arm, mass[path, arm])
    return mass


@kernel
def mix_over_paths(table: MeanTable, fillings: Fillings, weights: Array) -> Array:
    """The weighted sum of `path_means`, without holding it."""
    mass, mixed = np.empty(table.values.shape[1]), np.zeros(table.values.shape)
    for path in range(len(weights)):
        for arm in range(len(mixed)):
            condition_on_path(table, fillings, path, arm, mass)
            weight, out = weights[path], mixed[arm]
            for node in range(len(mass)):
                out[node] += weight * mass[node]
    return mixed
