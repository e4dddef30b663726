"""How well each part of one learner's trials is predicted from the other parts.

Parts are whole blocks, so they are independent given the parameters θ. With L_k the likelihood of
part k, its held-out score is the log of its posterior predictive probability:

    score_k = log ∫ prior(θ) Π_j L_j(θ) dθ  -  log ∫ prior(θ) Π_{j≠k} L_j(θ) dθ

As in `Likelihood`'s methods, L_k leaves out the seen rewards' own probability, and so does a score.

One importance sample gives all of these integrals, so the work is that of one fit and not of one
for each part. Its proposal is adapted to a mixture of their posteriors, much as Silva and Zanella
(2022) sample a mixture of the leave-one-out posteriors. Reweighting the whole data's posterior
would not do: without an unusual part, the posterior lies where that has no points.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from gridsocl.engine.base import tuning
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.prior import values_at
from gridsocl.engine.fitting.likelihood import Likelihood, check_possible, particles_for
from gridsocl.engine.placing import (
    REPLICATES,
    Sample,
    Sampler,
    log_standard_normal,
    sampled_error,
    warm_up_points,
)

# In nats for each part. The parts' gaps between two learners scatter by 1 or more.
_TOLERANCE = 0.1
_SETTLED_TOLERANCE = 0.3

_WHOLE_SHARE = 0.3  # of the mixture is the whole data's posterior, which is in every score
_LEAST_NEED = 1e-6  # keeps the shares defined where all the posteriors are the same
_WARM_UP_SAVING = 2  # times fewer points in a round than a fit takes, which needs the tails too
_MOST_NUMBERS = 1 << 22  # parts times points, in a round
_MOST_COMPONENTS = 8  # of the proposal: more fit the mixture better, and cost more at each point
_SECONDS_PER_NUMBER = 3e-8  # to sum it, or to draw a coordinate


class HeldOut(NamedTuple):
    """Scores and their numerical errors, in nats."""

    scores: Array  # [part]
    errors: Array  # [part]
    total_error: float  # of the scores' sum


class _Parts:
    """The likelihoods at latent points."""

    def __init__(self, parts: Sequence[Likelihood], budget: Budget) -> None:
        self.parts = parts
        self.priors = parts[0].model.free_priors
        self.budget = budget
        self.particles = tuning.FIRST_PARTICLES  # in each run of the filter
        self.seed = 0

    @property
    def seconds(self) -> float:
        """For one point."""
        of_sums = _SECONDS_PER_NUMBER * (len(self.parts) + len(self.priors))
        return of_sums + sum(part.seconds(self.particles) for part in self.parts)

    def log_products(self, points: Array) -> Array:
        """[integral, point]: the log likelihood of all the parts, and then of all but each."""
        self.budget.spend(points.shape[1] * self.seconds)
        values = values_at(self.priors, points)
        logs, variances = zip(*(self._estimate(part, values) for part in self.parts), strict=True)
        self.particles = particles_for(sum(variances), self.particles)
        # Sums from both ends, since a part's -inf cannot be taken off the whole.
        nothing = np.zeros(points.shape[1])
        before = np.cumsum([nothing, *logs], axis=0)
        after = np.cumsum([nothing, *logs[:0:-1]], axis=0)[::-1]
        check_possible(before[-1].max())
        return np.vstack([before[-1], before[:-1] + after])

    def _estimate(self, part: Likelihood, values: Array) -> tuple[Array, float]:
        """As `Likelihood.estimate`. Replicates share no random numbers."""
        if not part.problem.hidden_blocks:
            return part.of_seen_blocks(values), 0.0
        found = []
        for replicate in np.split(values, REPLICATES, axis=1):
            self.seed += 1
            if part.follows_random_means:
                part.redraw_means(self.particles * replicate.shape[1], self.seed)
            found.append(part.estimate(replicate, self.particles, self.seed))
        logs, variances = zip(*found, strict=True)
        return np.concatenate(logs), float(np.mean(variances))


def _log_mixture(logs: Array, needs: Array) -> Array:
    """[point], from the posteriors' `logs[integral, point]`, and each part's need of points."""
    shares = np.append(_WHOLE_SHARE, (1 - _WHOLE_SHARE) * needs / needs.sum())
    return np.logaddexp.reduce(logs + np.log(shares)[:, None], axis=0)


def _to_follow(log_weights: Array) -> Array:
    """The mixture's log weights. A score errs by as much as its two posteriors differ."""
    log_masses = log_weights - special.logsumexp(log_weights, axis=1, keepdims=True)
    masses = np.exp(log_masses)
    distances = np.abs(masses[1:] - masses[0]).sum(axis=1)
    return _log_mixture(log_masses, np.square(distances) + _LEAST_NEED)


def _warmed_up(parts: _Parts, count: int) -> Sampler:
    def log_likelihood(points: Array) -> Array:
        # The integrals are not known yet, so each posterior is scaled by its peak.
        logs = parts.log_products(points)
        peaks = (logs + log_standard_normal(points)).max(axis=1, keepdims=True)
        return _log_mixture(logs - peaks, np.ones(len(logs) - 1))

    sampler = Sampler.from_prior(len(parts.priors))
    sampler.warm_up(log_likelihood, lambda x: x, count)
    return sampler


def _scored(log_sums: Array) -> HeldOut:
    """From each replicate's part of each integral, as [replicate, integral]."""
    log_totals = special.logsumexp(log_sums, axis=0)
    shares = np.exp(log_sums - log_totals)
    # By the delta method, a log ratio errs by the difference of its two sums' relative errors.
    terms = shares[:, :1] - shares[:, 1:]
    bounds = sampled_error(np.column_stack([terms, terms.sum(axis=1)])).bounds
    return HeldOut(log_totals[0] - log_totals[1:], bounds[:-1], float(bounds[-1]))


def held_out_scores(
    likelihoods: Sequence[Likelihood], tolerance: float | None, time_limit: float
) -> HeldOut:
    """Score each part, given all the others.

    Parameters
    ----------
    likelihoods
        Of two or more parts, under one model.
    tolerance
        A bound on each score's error, which is met or refused.
    time_limit
        In seconds of the cost model.

    Returns
    -------
    HeldOut
    """
    n_trials = sum(len(part.problem.row_of) for part in likelihoods)
    work = f"{n_trials:,} trials, held out in {len(likelihoods):,} parts,"
    budget = Budget(tolerance, time_limit, work, aim=_TOLERANCE, fallback=_SETTLED_TOLERANCE)
    parts = _Parts(likelihoods, budget)
    count = warm_up_points(len(parts.priors))
    sampler = _warmed_up(parts, count // _WARM_UP_SAVING)
    log_sums = np.full((REPLICATES, 1 + len(likelihoods)), -np.inf)
    seconds = 0.0
    while True:
        seconds += count * parts.seconds
        points, log_volume = sampler.draw(count)
        log_weights = parts.log_products(points) + log_volume + log_standard_normal(points)
        of_round = special.logsumexp(log_weights.reshape(-1, REPLICATES, count // REPLICATES), 2)
        # Every round is unbiased, so they are pooled in proportion to their sizes.
        log_sums = np.logaddexp(log_sums, of_round.T + math.log(count))
        found = _scored(log_sums)
        error = float(found.errors.max())
        if error > budget.tolerance:
            budget.plan(error, seconds)  # which may settle for this error, or refuse
        if error <= budget.tolerance:
            return found
        mixture = Sample(points, log_volume, _to_follow(log_weights))
        sampler.adapt(mixture, points, _MOST_COMPONENTS)
        if 2 * log_weights.size <= _MOST_NUMBERS:
            count *= 2
