"""Arm means that stay put. Given every choice and reward, each is independent of all else."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, kernel
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.base.prior import Prior, PriorOrFixed, Shape
from gridsocl.engine.payoffs.rewards import Rewards, log_fit
from gridsocl.errors import InputError, LimitError

_NODES = 56
_MAX_NODES = 1 << 14
_RULED_OUT = -40.0  # nats below the best possible mean, which is about nine standard errors


class MeanFits(NamedTuple):
    """The posteriors of several means with one prior, as [mean, node]."""

    latent: Array
    values: Array
    mass: Array
    prior_mass: Array
    facts: Array  # [mean, (log evidence, mean, sd, gap, latent start, latent stop)]
    bounds: tuple[float, float]

    @property
    def log_evidence(self) -> Array:
        """Of rewards that all equal their average, in units, less the Gaussian's constant."""
        return self.facts[:, 0]

    def marginals(self) -> list[Marginal]:
        parts = zip(
            self.values, self.mass, self.prior_mass, self.facts[:, 1:3].tolist(), strict=True
        )
        return [Marginal(*nodes, self.bounds, *moments) for *nodes, moments in parts]  # type: ignore[call-arg,arg-type]


@cache
def _scan(shape: Shape) -> tuple[Array, Array]:
    x = np.arange(shape.reach[0], shape.reach[1] + 0.1, 0.25)[None]
    return x, shape.value(x)


@kernel
def _weigh(
    x: Array,
    values: Array,
    is_binary: bool,
    offset: float,
    unit: float,
    counts: Array,
    averages: Array,
    depth: float,
    has_variance: bool,
) -> tuple[Array, Array, Array]:
    size = x.shape[1]
    mass, prior_mass = np.empty((len(counts), size)), np.empty((len(counts), size))
    facts = np.empty((len(counts), 6))
    for k in range(len(counts)):
        at, value, share = x[min(k, len(x) - 1)], values[min(k, len(x) - 1)], mass[k]
        log_step = math.log((at[-1] - at[0]) / (size - 1) / math.sqrt(math.tau))
        for i in range(size):
            fit = log_fit(is_binary, averages[k], (value[i] - offset) / unit)
            share[i] = log_step - at[i] ** 2 / 2 + counts[k] * fit
            prior_mass[k, i] = vecmath.exp_below(log_step - at[i] ** 2 / 2)
        log_total = vecmath.normalise_logs(share)
        tracked = value if has_variance or counts[k] else at
        mean, variance = vecmath.dot(share, tracked), 0.0
        for i in range(size):
            variance += share[i] * (tracked[i] - mean) ** 2
        inverse, floor = 1 / math.sqrt(variance + 1e-300), math.exp(-depth)
        first, last, sign, level, tilt, bend = size, 0, 1.0, 0.0, 0.0, 0.0
        for i in range(size):
            z, sign = min(abs(tracked[i] - mean) * inverse, 1e100), -sign
            level += sign * share[i]
            tilt += sign * share[i] * math.copysign(z, tracked[i] - mean)
            bend += sign * share[i] * (z * z - 1) / 2
            if share[i] * (1 + z * z) > floor:
                first, last = min(first, i), i
        fact = facts[k]
        fact[0], fact[1], fact[2] = log_total, vecmath.dot(share, value), math.sqrt(variance)
        fact[3] = max(abs(level), abs(tilt), abs(bend)) + share[0] + share[-1] + floor
        fact[4], fact[5] = at[max(first - 1, 0)], at[min(last + 1, size - 1)]
    return mass, prior_mass, facts


def fit_means(
    prior: PriorOrFixed, rewards: Rewards, counts: Array, averages: Array, tolerance: float
) -> MeanFits:
    """The posteriors of means that were seen to pay `counts` rewards with `averages`, in units."""
    if not isinstance(prior, Prior):
        return _fixed(prior, rewards, counts, averages)
    shape, size = prior.shape, _NODES
    data = *rewards, counts, averages, 5 - math.log(tolerance), shape.finite_moments == 2
    x, values = _scan(shape)
    facts = _weigh(x, prior.loc + prior.scale * values, *data)[2]
    for _ in range(60):
        width = facts[:, 5:] - facts[:, 4:5]
        x = facts[:, 4:5] + width * _steps(size)
        values = prior.loc + prior.scale * shape.value(x)
        mass, prior_mass, facts = _weigh(x, values, *data)
        is_off = ~(facts[:, 3] <= tolerance)
        if not is_off.any():
            return MeanFits(x, values, mass, prior_mass, facts, prior.bounds)
        if ((facts[:, 5:] - facts[:, 4:5])[is_off] > 0.7 * width[is_off]).any():
            size *= 2
        if size > _MAX_NODES:
            break
    check_fit(rewards, counts, averages, facts[:, 0])
    raise LimitError(
        "The posterior of mu does not converge. Use a smoother prior, or raise the tolerance."
    )


@cache
def _steps(size: int) -> Array:
    return np.linspace(0, 1, size)


def _best_fit(rewards: Rewards, averages: Array, means: Array) -> Array:
    if not rewards.is_binary:
        return -0.5 * (averages - means) ** 2
    chance = np.minimum(np.maximum(means, 1e-16), 1 - 1e-16)
    return averages * np.log(chance) + (1 - averages) * np.log1p(-chance)


def _fixed(mean: float, rewards: Rewards, counts: Array, averages: Array) -> MeanFits:
    ones, facts = np.ones((len(counts), 1)), np.zeros((len(counts), 6))
    facts[:, 0], facts[:, 1] = counts * _best_fit(rewards, averages, rewards.in_units(mean)), mean
    return MeanFits(0 * ones, mean * ones, ones, ones, facts, (mean, mean))


def check_fit(rewards: Rewards, counts: Array, averages: Array, log_evidence: Array) -> None:
    """Refuse rewards that the prior all but rules out, as it was then made for another scale."""
    if log_evidence.min() >= _RULED_OUT:
        return
    shortfall = log_evidence - counts * _best_fit(rewards, averages, averages)
    if not shortfall.min() >= _RULED_OUT:
        worst = shortfall.argmin()
        raise InputError(
            "The prior on mu all but rules out the rewards: an arm paid "
            f"{rewards.from_units(averages[worst]):g} on average over {counts[worst]:g} trial(s). "
            "Widen the prior on mu, raise sigma, or use the default model, which takes its scale "
            "from the data."
        )
