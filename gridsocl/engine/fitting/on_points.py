"""Fits one learner by importance sampling, for more parameters than a grid can hold.

Points x are drawn from a proposal q on the *latent* scale, where each prior is a standard normal.
The weights likelihood(x) prior(x) / (n q(x)) of n points sum to an estimate of the evidence. A
sample is made of independent *replicates*, whose differences give its error (`placing.sampler`).

q is a mixture of Student's t densities, fitted to the weighted points of one sample and drawn from
in the next (Cappé, Douc, Guillin, Marin and Robert 2008). After a warm-up, samples are drawn until
the error is within the tolerance. Between them, one of two things is done:

    adapt    A few components are fitted afresh, and the sample grows as the error forecasts.
    refine   The components are kept and more are added, while the sample at most doubles. With many
             parameters, or a ridge or a funnel, a better proposal gains more than more points do.

A trial is *hidden* if the data lack its choice or an outcome, and a block with none is *seen*. The
likelihood sums over *branches*, the ways to fill in the hidden trials. Where those are too many to
list, each point's likelihood is an unbiased estimate from one run of the particle filter (Tran,
Scharth, Pitt and Kohn 2013). The weights then stay unbiased, and the replicates show the filter's
noise along with the sampler's.

`budget.tolerance` can loosen during a fit. If none was asked for and the default would take too
long, `budget.plan` or `budget.settle` changes it to a fallback.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import tuning
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.base.prior import values_at
from gridsocl.engine.fitting.assembly import assemble
from gridsocl.engine.fitting.influence import mean_influences
from gridsocl.engine.fitting.likelihood import Likelihood, check_possible, particles_for
from gridsocl.engine.fitting.scattering import scattered
from gridsocl.engine.fitting.solution import Solution
from gridsocl.engine.placing import (
    REPLICATES,
    Dimension,
    Sample,
    Sampler,
    growth_for,
    log_standard_normal,
    warm_up_points,
)

# Points in the first sample after warming up, and in the largest. A run of the filter costs more.
_FIRST_EXACT = 1 << 13
_FIRST_FILTERED = 1 << 11
_MOST_EXACT = 1 << 22
_MOST_FILTERED = 1 << 16
_MOST_FILTERED_FOR_MANY = 1 << 19  # with many parameters, a proposal is further from the posterior

_MOST_FEW_PARAMETERS = 4
_MOST_COMPONENTS = 8  # when adapting: a large sample supports a closer proposal than the warm-up's

# Refining.
_HOPED_GAIN = 3.0  # it shrinks the error of a sample by about this factor
_REFINING_ROUNDS = 6  # after these, no more of that gain is hoped for
_FAR_FROM_TOLERANCE = 3.0  # times it: such an error calls for a better proposal before more points

_TABLE_ERROR = 2e-4  # the draws come from tables of quantiles, which no replicate varies
_SECONDS_PER_COORDINATE = 3e-8  # to draw it, and to turn it into a parameter's value
_SECONDS_PER_ENTRY = 2e-10  # of the proposal's scale matrices, for its density at one point
# Particles hold the arms' means under a conjugate prior, and are then reweighted to the real one.
_MEAN_ROUNDING = 0.05  # in sds: those whose means are this close share that correction
_FILTERED_SAVING = 2  # a warm-up whose points each run the filter takes half as many


@dataclass
class _Round:
    """A sample, and what its points say of the arms' means in blocks with hidden trials."""

    sample: Sample
    values: Array  # [parameter, point]
    masses: list  # of the hidden trials' branches, as `Likelihood.exact` gives them; or empty
    runs: list  # what `Likelihood.sampled` gave for each replicate; or empty


class _Target:
    """The likelihood at latent points."""

    def __init__(
        self, likelihood: Likelihood, finite_moments: list[int], budget: Budget, is_exact: bool
    ) -> None:
        self.likelihood = likelihood
        self.priors = likelihood.model.free_priors
        self.finite_moments = finite_moments
        self.budget = budget
        self.is_exact = is_exact
        self.particles = tuning.FIRST_PARTICLES  # in each run of the filter
        self.sampler = Sampler.from_prior(len(self.priors))

    def tracked(self, points: Array, values: Array) -> Array:
        """What the error covers: each parameter, or a stand-in that has a finite sd.

        That is the signed root of a parameter with no sd, and the latent x of one with no mean.
        """
        if min(self.finite_moments, default=2) == 2:
            return values
        tracked = values.copy()
        for index, count in enumerate(self.finite_moments):
            if count == 1:
                tracked[index] = np.sign(values[index]) * np.sqrt(np.abs(values[index]))
            elif count == 0:
                tracked[index] = points[index]
        return tracked

    @property
    def seconds(self) -> float:
        """For one point."""
        of_likelihood = self.likelihood.seconds(math.inf if self.is_exact else self.particles)
        of_density = _SECONDS_PER_ENTRY * self.sampler.proposal.factors.size
        return of_likelihood + of_density + _SECONDS_PER_COORDINATE * len(self.priors)

    @property
    def has_many_parameters(self) -> bool:
        return len(self.priors) > _MOST_FEW_PARAMETERS

    @property
    def warm_up_points(self) -> int:
        """In one round. A later sample with fewer would make the proposal worse."""
        return warm_up_points(len(self.priors)) // (1 if self.is_exact else _FILTERED_SAVING)

    @property
    def most_points(self) -> int:
        """In one sample."""
        if self.is_exact:
            return _MOST_EXACT
        return _MOST_FILTERED_FOR_MANY if self.has_many_parameters else _MOST_FILTERED

    def warm_up(self) -> None:
        """Adapt the proposal, and find how many particles a run needs."""

        def log_likelihood(points: Array) -> Array:
            self.budget.spend(points.shape[1] * self.seconds)
            particles = math.inf if self.is_exact else self.particles
            values = values_at(self.priors, points)
            logs, variance = self.likelihood.estimate(values, particles, self.sampler.seed)
            check_possible(logs.max())
            self.particles = particles_for(variance, self.particles)
            return logs

        def tracked_at(points: Array) -> Array:
            return self.tracked(points, values_at(self.priors, points))

        self.sampler.warm_up(log_likelihood, tracked_at, self.warm_up_points)

    def go_past_most_points(self, error: float) -> None:
        """When a sample can grow no more: double the particles, or else settle, or else refuse."""
        budget = self.budget
        if not self.is_exact and self.particles < at.MAX_LANES:
            self.particles *= 2
        elif not budget.asked and not budget.has_settled:
            budget.settle()
        else:
            budget.refuse(f"it would take over {self.most_points:,} points.", in_reach=error)

    def sample(self, count: int) -> _Round:
        self.budget.spend(count * self.seconds)
        points, log_volume = self.sampler.draw(count)  # The volume is 1 / (n q(x)).
        log_weight = log_volume + log_standard_normal(points)
        values = values_at(self.priors, points)
        masses: list = []
        runs = []
        if self.is_exact:
            log_weight, masses = self.likelihood.exact(values, log_weight)
        else:
            runs = self._filter(values)
            log_weight += self.likelihood.of_seen_blocks(values)
            log_weight += np.concatenate([run.log_likelihood for run in runs])
        return _Round(Sample(points, log_volume, log_weight), values, masses, runs)

    def _filter(self, values: Array) -> list:
        """One run at each point. Replicates share no random numbers."""
        runs = []
        for replicate, part in enumerate(np.split(values, REPLICATES, axis=1)):
            seed = self.sampler.seed * REPLICATES + replicate
            particles = np.full(part.shape[1], self.particles)
            if self.likelihood.follows_random_means:  # Particles follow drawn paths of arms' means.
                self.likelihood.redraw_means(particles.sum(), seed)
            kept = tuning.SHAPE_SAMPLES // REPLICATES  # particles, to shape the arms' marginals
            runs.append(self.likelihood.sampled(part, particles, seed, _MEAN_ROUNDING, kept))
        return runs


class _RefiningForecast:
    """The error to plan by while the proposal is refined.

    One heavy weight, or a proposal that is still rough, would make the latest error too gloomy. So
    it goes by the least *spread* so far. That is a round's error times the root of its seconds,
    which more points alone would leave the same.
    """

    def __init__(self) -> None:
        self._least_spread = math.inf

    def hoped_error(self, error: float, seconds: float, attempt: int) -> float:
        """Record a round, and return the error that as much work should give once it is refined."""
        self._least_spread = min(self._least_spread, error * math.sqrt(seconds))
        gain = _HOPED_GAIN if attempt < _REFINING_ROUNDS else 1.0
        return self._least_spread / math.sqrt(seconds) / gain


def solve_on_points(
    likelihood: Likelihood,
    dimensions: Sequence[Dimension],
    budget: Budget,
    is_exact: bool,
    with_means: bool,
    fewest_points: int,
) -> Solution:
    """Fit by adaptive importance sampling.

    Parameters
    ----------
    likelihood, budget
        What to fit, and how well.
    dimensions
        One for each free parameter.
    is_exact
        Whether the branches are listed, and not sampled.
    with_means
        Whether the error must cover the arms' means.
    fewest_points
        In the sample: a power of two, or 0.

    Returns
    -------
    Solution
    """
    is_loose = budget.tolerance >= tuning.SAMPLED_TOLERANCE
    if is_loose:
        likelihood = likelihood.rounded()
    target = _Target(likelihood, [each.moments for each in dimensions], budget, is_exact)
    target.warm_up()
    count = max(_FIRST_EXACT if is_exact else _FIRST_FILTERED, target.warm_up_points, fewest_points)
    fixed_error = likelihood.seen.error  # from summing out the means, given the seen rewards
    least_error = _TABLE_ERROR + likelihood.rounding_error
    forecast = _RefiningForecast()
    is_refining = target.has_many_parameters
    for attempt in itertools.count():
        latest = target.sample(count)
        sample = latest.sample
        tracked = target.tracked(sample.points, latest.values)
        error = _sampling_error(latest, tracked, with_means) + least_error
        seconds = count * target.seconds
        if error + fixed_error <= budget.tolerance:
            break
        # If two samples miss a loose tolerance, the posterior has a ridge or a funnel.
        is_refining |= is_loose and is_exact and attempt > 0
        planned_error = forecast.hoped_error(error, seconds, attempt) if is_refining else error
        needed_seconds = budget.plan(planned_error, seconds, fixed_error)  # It may also refuse.
        if error + fixed_error <= budget.tolerance:  # The plan may have loosened the tolerance.
            break

        if is_refining:
            target.sampler.refine(sample, tracked)
            # A rough proposal gains more from refining than from points, so while the error is far
            # off, the sample doubles only on every other round.
            is_far = error > _FAR_FROM_TOLERANCE * budget.tolerance
            growth = 1 if is_far and attempt % 2 else 2
        else:
            target.sampler.adapt(sample, tracked, _MOST_COMPONENTS)
            growth = growth_for(needed_seconds / seconds)
        if count < target.most_points:
            count = min(count * growth, target.most_points)
        else:
            target.go_past_most_points(error + fixed_error)
    means = _arm_means(likelihood, latest) if is_exact or with_means else {}
    points = scattered(dimensions, sample.points, latest.values, sample.mass)
    particles = 0.0 if is_exact else count * target.particles
    return assemble(likelihood, points, means, sample.log_total, error, particles)


def _sampling_error(latest: _Round, tracked: Array, with_means: bool) -> float:
    """A bound for the evidence, the `tracked` quantities and, if wanted, any sampled arm means."""
    of_means = None
    if latest.runs and with_means:
        of_means = mean_influences(_moments(latest), latest.sample.mass)[1]
    return latest.sample.error(tracked, of_means).bound


def _moments(latest: _Round) -> Array:
    return np.concatenate([run.moments for run in latest.runs])


def _arm_means(likelihood: Likelihood, latest: _Round) -> dict[int, list[Marginal]]:
    """The marginals of the arms' means, for each block with hidden trials."""
    if latest.masses:
        return likelihood.filter.exact_marginals(latest.masses)
    if not latest.runs:
        return {}
    mass = latest.sample.mass
    pooled = mean_influences(_moments(latest), mass)[0]
    kept = np.concatenate([run.samples for run in latest.runs])
    return likelihood.filter.sampled_marginals(
        pooled, kept, np.repeat(mass, len(kept) // len(mass))
    )
