"""The posterior of a steady mean m, given a summary of its rewards, by the trapezoid rule.

The nodes are evenly spaced in a latent x, where the prior is a standard normal: m = F⁻¹(Φ(x)). A
scan of the whole prior finds the window that holds the posterior. Nodes then fill that window, and
double until dropping every other one changes the evidence, mean and sd by less than the tolerance.
The rule converges exponentially on such smooth integrands (Trefethen and Weideman 2014), so that
gap is a generous bound on the error. Many means with one prior are fitted in one call.

A *summary* holds the count n, the average and the *scatter* of an arm's rewards (see `bandit`). For
Gaussian rewards, the scatter is minus half the sum of squares about the average. With the prior's
mass p_j on each node τ_j of a reward's precision (see `sigma`), the likelihood is

    p(rewards | m) = exp(LOG_BASE) Σ_j exp(log_weight_j + τ_j misfit(m)),
    log_weight_j = log p_j + (n / 2) log τ_j + τ_j (scatter + n log_fit(average, average)),
    misfit(m) = n (log_fit(average, m) - log_fit(average, average)).

`log_fit` is the part of a reward's log density that depends on the mean. The *best mean* is the
average, where the misfit is 0. A known sigma has the one node τ = 1.
"""

import math
import operator
from functools import cache
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, kernel
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.base.prior import Prior, PriorOrFixed, Shape
from gridsocl.engine.payoffs.bandit import AVERAGE, COUNT, LOG_BASE, SCATTER, Bandit
from gridsocl.engine.payoffs.sigma import KNOWN_SIGMA, Precisions, prior_precisions
from gridsocl.engine.rewards import RewardFamily
from gridsocl.errors import InputError, LimitError

_SCAN_STEP = 0.25  # latent, between the first scan's nodes
_RESOLVED_STEPS = 6  # of a scan: a window ends a step or two beyond its posterior on each side
_SCAN_ZOOM = 8  # so that a window of two steps is resolved by the next scan
_FIRST_NODES = 56  # enough for a Gaussian posterior to 1e-7
_MOST_NODES = 1 << 14  # a smooth prior never needs so many
_MOST_ROUNDS = 60  # each narrows the window by at least 30%, or doubles the nodes
_WINDOW_HAS_SETTLED = 0.7  # a window that keeps this share of its width needs more nodes instead
_OUTSIDE_SHARE = math.exp(-5)  # of the tolerance: the most that a node outside the window holds
_RULED_OUT = -40.0  # nats below the best possible mean, which is about nine standard errors
_MOST_AT_SIGMA_END = 1e-4  # of the posterior, on the first or last node of sigma
_NEGLIGIBLE_SIGMA: Final = 40.0  # nats below the best sigma, even at the best mean
_LEAST_VARIANCE: Final = 1e-300  # with all the mass on one node the sd is 0, which cannot divide
_MOST_SDS: Final = 1e100  # from the mean: the square stays finite, so that a mass of 0 cancels it
_HALF_LOG_TWO_PI: Final = math.log(2 * math.pi) / 2

# Columns of `MeanFits.facts`.
LOG_EVIDENCE: Final = 0
MEAN: Final = 1  # on the rewards' own scale
SD: Final = 2
GAP: Final = 3  # the error, in nats for the evidence and in sds for the mean and sd
WINDOW_START: Final = 4  # latent
WINDOW_STOP: Final = 5
SHORTFALL: Final = 6  # the log evidence, less what it would be at the best mean for each sigma
_N_FACTS: Final = 7


class MeanFits(NamedTuple):
    """The posteriors of several means with one prior. Each array is over [mean, node or fact]."""

    prior: PriorOrFixed
    latent: Array
    values: Array  # on the rewards' own scale
    mass: Array
    prior_mass: Array
    facts: Array
    precisions: Array  # the nodes of τ, which all the means share
    precision_mass: Array  # [mean, node of τ]

    def marginals(self) -> list[Marginal]:
        bounds = self.prior.bounds if isinstance(self.prior, Prior) else (self.prior, self.prior)
        moments = self.facts[:, MEAN : SD + 1].tolist()
        rows = zip(self.values, self.mass, self.prior_mass, moments, strict=True)
        return [Marginal(x, mass, prior, bounds, mean, sd) for x, mass, prior, (mean, sd) in rows]

    def precisions_of(self, row: int) -> Precisions:
        return Precisions(self.precisions, self.precision_mass[row])


@helper
def _weigh_sigmas(family: RewardFamily, summary: Array, nodes: Precisions, out: Array) -> float:
    """Fill `out` with each τ's log weight at the best mean, and return the log of their total."""
    count = summary[COUNT]
    best_fit = summary[SCATTER] + count * family.log_fit(summary[AVERAGE], summary[AVERAGE])
    for j in range(len(out)):
        precision = nodes.values[j]
        log_prior = vecmath.log_unchecked(nodes.mass[j])
        out[j] = log_prior + count / 2 * vecmath.log_unchecked(precision) + precision * best_fit
    peak = vecmath.largest(out)
    total = 0.0
    for j in range(len(out)):
        total += vecmath.exp_unchecked(out[j] - peak)
    return peak + math.log(total)


@helper
def _sum_over_sigmas(
    precisions: Array, log_weights: Array, misfit: Array, sums: Array, out: Array
) -> None:
    """Fill `out` with log Σ_j exp(log_weights[j] + τ_j misfit), for the misfit at each node.

    `sums` is room to work in. Each node's largest term is taken outside its sum.
    """
    if len(precisions) == 1:
        for i in range(len(out)):
            out[i] = log_weights[0] + precisions[0] * misfit[i]
        return
    least = vecmath.largest(log_weights) - _NEGLIGIBLE_SIGMA
    vecmath.fill(out, -math.inf)
    vecmath.fill(sums, 0.0)
    for j in range(len(precisions)):
        if log_weights[j] > least:
            for i in range(len(out)):
                out[i] = max(out[i], log_weights[j] + precisions[j] * misfit[i])
    for j in range(len(precisions)):
        if log_weights[j] > least:
            for i in range(len(out)):
                sums[i] += vecmath.exp_unchecked(
                    log_weights[j] + precisions[j] * misfit[i] - out[i]
                )
    for i in range(len(out)):
        out[i] += vecmath.log_unchecked(sums[i])


@helper
def _sigma_posterior(
    precisions: Array,
    log_weights: Array,
    misfit: Array,
    log_likelihood: Array,
    mass: Array,
    given_mean: Array,
    out: Array,
) -> float:
    """Fill `out` with the posterior of τ. Returns the change on dropping every other node of τ.

    It is Σ_i mass[i] p(τ | m_i, rewards), where `mass` is the posterior on the mean's nodes m_i.
    `given_mean` is room to work in.
    """
    if len(precisions) == 1:
        out[0] = 1.0
        return 0.0
    least = vecmath.largest(log_weights) - _NEGLIGIBLE_SIGMA
    gap = 0.0
    for j in range(len(precisions)):
        share = 0.0
        if log_weights[j] > least:
            for i in range(len(mass)):
                log_term = log_weights[j] + precisions[j] * misfit[i]
                given_mean[i] = vecmath.exp_unchecked(log_term - log_likelihood[i])
            share = vecmath.dot(mass, given_mean)
        out[j] = share
        gap = share - gap  # a sum with alternating signs
    return abs(gap)


@helper
def _measure(latent: Array, tracked: Array, mass: Array, floor: float, out: Array) -> None:
    """Fill in the facts `out` on the sd, the gap, and the window of the nodes above `floor`.

    `tracked` is each node's value, whose mean and sd the gap covers, and z is that in sds. A node
    counts toward the window by mass × (1 + z²), its share of the evidence and of the variance. The
    gap also takes in the two end nodes and the floor, which stand for what lies outside.
    """
    mean = vecmath.dot(mass, tracked)
    variance = vecmath.scatter(mass, tracked, mean)
    inverse_sd = 1 / math.sqrt(variance + _LEAST_VARIANCE)
    first = len(mass)
    last = 0
    # Sums with alternating signs are the changes on dropping every other node.
    evidence_gap = 0.0
    mean_gap = 0.0
    sd_gap = 0.0
    for i in range(len(mass)):
        z = min(max((tracked[i] - mean) * inverse_sd, -_MOST_SDS), _MOST_SDS)
        evidence_gap = mass[i] - evidence_gap
        mean_gap = mass[i] * z - mean_gap
        sd_gap = mass[i] * (z * z - 1) / 2 - sd_gap
        if mass[i] * (1 + z * z) > floor:
            first = min(first, i)
            last = i
    out[SD] = math.sqrt(variance)
    out[GAP] = max(abs(evidence_gap), abs(mean_gap), abs(sd_gap)) + mass[0] + mass[-1] + floor
    out[WINDOW_START] = latent[max(first - 1, 0)]
    out[WINDOW_STOP] = latent[min(last + 1, len(mass) - 1)]


@kernel
def _weigh(
    family: RewardFamily,
    latent: Array,
    values: Array,
    summaries: Array,
    nodes: Precisions,
    floor: float,
    has_variance: bool,
) -> tuple[Array, Array, Array, Array]:
    """The `mass`, `prior_mass`, `facts` and `precision_mass` of `MeanFits`, on the given nodes.

    `latent` and `values` are [mean, node], or have one row that all the means share. `nodes` are
    those of τ. `has_variance` says whether the prior has one, and `floor` is for `_measure`.
    """
    size = latent.shape[1]
    mass = np.empty((len(summaries), size))
    prior_mass = np.empty((len(summaries), size))
    facts = np.empty((len(summaries), _N_FACTS))
    precision_mass = np.empty((len(summaries), len(nodes.values)))
    log_weights = np.empty(len(nodes.values))
    misfit = np.empty(size)  # at τ = 1: the log likelihood, less that of the best mean
    log_likelihood = np.empty(size)
    sums = np.empty(size)
    for row in range(len(summaries)):
        x = latent[min(row, len(latent) - 1)]
        value = values[min(row, len(latent) - 1)]
        count = summaries[row, COUNT]
        average = summaries[row, AVERAGE]
        best_fit = family.log_fit(average, average)
        for i in range(size):
            mean = (value[i] - family.offset) / family.unit
            misfit[i] = count * (family.log_fit(average, mean) - best_fit)
        at_best_mean = _weigh_sigmas(family, summaries[row], nodes, log_weights)
        _sum_over_sigmas(nodes.values, log_weights, misfit, sums, log_likelihood)
        log_step = 0.0  # a single node is a fixed mean, which has all of the prior
        if size > 1:
            log_step = math.log((x[-1] - x[0]) / (size - 1)) - _HALF_LOG_TWO_PI
        for i in range(size):
            log_prior = log_step - x[i] ** 2 / 2
            mass[row, i] = log_prior + log_likelihood[i]
            prior_mass[row, i] = vecmath.exp_unchecked(log_prior)
        log_total = vecmath.normalise_logs(mass[row])
        fact = facts[row]
        fact[LOG_EVIDENCE] = log_total + summaries[row, LOG_BASE]
        fact[SHORTFALL] = log_total - at_best_mean
        fact[MEAN] = vecmath.dot(mass[row], value)
        # With no reward to cut off a long tail, the mean has no sd, so x is tracked instead.
        _measure(x, value if has_variance or count > 0 else x, mass[row], floor, fact)
        sigma_gap = _sigma_posterior(
            nodes.values, log_weights, misfit, log_likelihood, mass[row], sums, precision_mass[row]
        )
        # Halving the spacing at least squares the rule's error.
        fact[GAP] = max(fact[GAP] if size > 1 else 0.0, sigma_gap**2)
    return mass, prior_mass, facts, precision_mass


@cache
def _scan(shape: Shape) -> tuple[Array, Array]:
    """Nodes over the whole prior, as [1, node]: latent, and as values before `loc` and `scale`."""
    latent = np.arange(shape.reach[0], shape.reach[1] + _SCAN_STEP / 2, _SCAN_STEP)[None]
    return latent, shape.value(latent)


@cache
def _fractions(size: int) -> Array:
    return np.linspace(0, 1, size)


def fit_means(bandit: Bandit, prior: PriorOrFixed, summaries: Array, tolerance: float) -> MeanFits:
    """The posterior of a mean with this prior, for each of `summaries`."""
    most_rewards = summaries[:, COUNT].max() if bandit.sigma else 0
    size = _FIRST_NODES
    floor = _OUTSIDE_SHARE * tolerance
    has_variance = not isinstance(prior, Prior) or prior.shape.finite_moments == 2

    def weigh(latent: Array, values: Array) -> MeanFits:
        # The nodes of sigma are spaced for a count of rewards. That count plus one doubles with
        # `size`, so that they close up along with the nodes of the mean.
        nodes = prior_precisions(bandit, (most_rewards + 1) * size / _FIRST_NODES - 1)
        mass, prior_mass, facts, precision_mass = _weigh(
            bandit.family, latent, values, summaries, nodes, floor, has_variance
        )
        return MeanFits(
            prior, latent, values, mass, prior_mass, facts, nodes.values, precision_mass
        )

    if not isinstance(prior, Prior):
        fits = weigh(np.zeros((len(summaries), 1)), np.full((len(summaries), 1), prior))
        _check_sigma(fits)
        return fits
    latent, unscaled = _scan(prior.shape)
    fits = weigh(latent, prior.loc + prior.scale * unscaled)
    for _ in range(_MOST_ROUNDS):
        start = fits.facts[:, WINDOW_START, None]
        width = fits.facts[:, WINDOW_STOP, None] - start
        latent = start + width * _fractions(size)
        fits = weigh(latent, prior.loc + prior.scale * prior.shape.value(latent))
        is_rough = ~(fits.facts[:, GAP] <= tolerance)
        if not is_rough.any():
            _check_sigma(fits)
            return fits
        new_width = fits.facts[:, WINDOW_STOP] - fits.facts[:, WINDOW_START]
        if (new_width > _WINDOW_HAS_SETTLED * width[:, 0])[is_rough].any():
            size *= 2
        if size > _MOST_NODES:
            break
    check_fit(bandit.family, summaries, fits.facts[:, SHORTFALL])
    _check_sigma(fits)
    raise LimitError(
        "The posterior of mu does not converge. Use a smoother prior, or raise the tolerance."
    )


class Windows(NamedTuple):
    """Evenly spaced nodes, and the stretch of them that holds each of some posteriors."""

    latent: Array
    values: Array
    starts: list[float]  # latent
    stops: list[float]


def find_windows(
    family: RewardFamily, prior: Prior, summaries: Array, tolerance: float, most_nodes: int
) -> Windows:
    """Where the mean lies for each of `summaries` at a known sigma, without fitting it.

    The scan is repeated on closer nodes, up to `most_nodes`, until it resolves the widest window.
    """
    floor = _OUTSIDE_SHARE * tolerance
    has_variance = prior.shape.finite_moments == 2
    latent, unscaled = _scan(prior.shape)
    step = _SCAN_STEP
    for _ in range(_MOST_ROUNDS):
        values = prior.loc + prior.scale * unscaled
        facts = _weigh(family, latent, values, summaries, KNOWN_SIGMA, floor, has_variance)[2]
        starts = facts[:, WINDOW_START].tolist()
        stops = facts[:, WINDOW_STOP].tolist()
        found = Windows(latent[0], values[0], starts, stops)
        widest = max(map(operator.sub, stops, starts))
        size = round((max(stops) - min(starts)) / step) * _SCAN_ZOOM + 1
        if widest >= _RESOLVED_STEPS * step or size > most_nodes:
            break
        step /= _SCAN_ZOOM
        latent = min(starts) + step * np.arange(size)[None]
        unscaled = prior.shape.value(latent)
    return found


def _check_sigma(fits: MeanFits) -> None:
    """Refuse a posterior of sigma that runs into the end of its nodes."""
    if len(fits.precisions) > 1 and fits.precision_mass[:, [0, -1]].max() > _MOST_AT_SIGMA_END:
        raise InputError(
            "The prior on sigma all but rules out the spread of an arm's rewards. Widen it, or for "
            "an arm that always pays the same, give it a lower bound, as in loguniform(0.1, 10)."
        )


def check_fit(family: RewardFamily, summaries: Array, shortfall: Array) -> None:
    """Refuse rewards that the prior all but rules out, as it was then made for another scale."""
    if not shortfall.min() >= _RULED_OUT:
        worst = summaries[shortfall.argmin()]
        raise InputError(
            "The prior on mu all but rules out the rewards: an arm paid "
            f"{family.from_units(worst[AVERAGE]):g} on average over {worst[COUNT]:g} trial(s). "
            "Widen the prior on mu, raise sigma, or use the default model, which takes its scale "
            "from the data."
        )


def check_possible_for_some_arm(bandit: Bandit, arms: list[int], summaries: Array) -> None:
    """`check_fit` for rewards that one of `arms` paid, whichever suits them best."""
    priors = {bandit.priors[arm] for arm in arms}
    rough = 0.1  # nats matter here, so this tolerance is ample
    shortfalls = [fit_means(bandit, p, summaries, rough).facts[:, SHORTFALL] for p in priors]
    check_fit(bandit.family, summaries, np.max(shortfalls, axis=0))
