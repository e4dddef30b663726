"""Adaptive importance sampling, for one person's parameters and for populations.

Points x_i are drawn from a proposal q on the latent scale, where the prior is a standard normal.
Their weights w_i = likelihood(x_i) prior(x_i) / (n q(x_i)) sum to an unbiased estimate of the
evidence, and weighted averages estimate the posterior's moments. The proposal is a mixture, which
is fitted to the weighted points of one round and drawn from in the next (population Monte Carlo).

An estimate goes wrong where q is far below the posterior, and no error estimate can see a region
that no point reached. So the proposal has four parts:

    core       fitted to the posterior, with more weight in the tails that make an sd
    broad      one wider component over the core
    scouts     fitted to a flatter density, so that they spread along ridges and into minor modes
    defensive  fixed and wide, which bounds the weights (Hesterberg 1995)

Three methods move it, each through the next: `adapt` adds the tails' weight to a posterior,
`follow` fits the scouts, and `aim` fits the core and joins the parts. While too few points are
effective, their weights are *tempered*, or raised to a power below one, so the proposal moves only
part way. A proposal has *arrived* when that is no longer needed.

Those fit a few components afresh, which is quick and forgets a bad start. A funnel or a curved
ridge needs tens of them. So a proposal that has arrived can `refine` its core instead, which then
grows from round to round (`mixture_growth`), while more scouts run ahead of it, down a funnel's
narrow *neck* (`necks`).
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import MIDWAY, thin
from gridsocl.engine.placing.influence import (
    log_standard_normal,
    normalised,
    standardised,
    toward_tails,
)
from gridsocl.engine.placing.mixture import Mixture
from gridsocl.engine.placing.mixture_fit import fit_by_em, mean_and_covariance
from gridsocl.engine.placing.mixture_growth import Guides, grown
from gridsocl.engine.placing.necks import down_the_neck
from gridsocl.engine.placing.sampled_error import SampledError, sampled_error

# A sample is made of independent *replicates*, each a randomly shifted run of Sobol points, whose
# spread gives its error. Fewer would widen Student's bound on it, and shorter runs are less even.
REPLICATES = 16

# The proposal's parts. The core has the rest, so each share costs the bulk that many of its points.
# In return, where a part covers the posterior, a weight is at most 1 / share times what it would be
# under that part alone.
_DEFENSIVE_SHARE = 0.05
_SCOUT_SHARE = 0.25
_BROAD_SHARE = 0.1
_SCOUT_POWER = 0.4  # of the density: a ridge that is 10 nats down is 4 down for the scouts

# Fitting a mixture.
_USUAL_COMPONENTS = 5  # the most in a core, unless the caller says otherwise
_FITTED_POINTS = 1500  # more make the fit slower and the proposal no better
_POINTS_PER_PARAMETER = 3  # effective points that a component needs for each of its parameters
_SPARE_POINTS = 20  # and beyond those, which matters in one or two dimensions
_FITTED_PER_NEEDED = 8  # a fit may pass `_FITTED_POINTS` to keep what this many components need
_MOST_EFFECTIVE_SHARE = 1 / 6  # of the points: asking for more would keep a proposal from moving
_EM_ROUNDS = 8  # more take longer, and with fewer the components stay as wide as they all start
_EM_ROUNDS_FOR_ONE = 3  # a lone component starts almost where it ends

# Beyond so many dimensions no sample can fit a whole scale matrix, and scouts would find nothing.
# The core is then one component, whose matrix is corrected from round to round.
_MOST_FREE_DIMENSIONS = 26
_POINTS_PER_DIMENSION = 4  # effective points that a correction needs
_THINNED_PER_DIMENSION = 100  # more make it slower and no better

# Refining.
_REFINED_SCOUT_SHARE = 0.18  # half for the tails, and half for a neck
_CLIPPED_PER_ROOT = 0.5  # times the root of the count: so many of the heaviest weights are levelled
_MOST_GUIDES = 12_000  # points that a round gives to fit to
_GUIDES_SHARE = 0.3  # and the most of a sample, so that fitting costs less than drawing
_GUIDING_ROUNDS = 3  # the latest ones, whose points are all used
# The most components that are fitted afresh. After that, a round at most doubles a core's.
_FIRST_REFINED_COMPONENTS = 5
_MOST_REFINED_COMPONENTS = 40  # their density then costs about as much as a likelihood
# Effective points for each component. It needs few, as it starts from its fit in the last round.
_REFINED_PER_DIMENSION = 8

# Tempering. The power falls by finer steps near one, where it matters more.
_FINE_COOLING = 0.7
_COARSE_COOLING = 0.4
_FINE_ABOVE = 0.1
_LEAST_LOG_WEIGHT = -1e12  # finite, so that the least power makes all the weights about equal
_LEAST_POWER = 1e-13

# Warming up.
_FEWEST_WARM_UP_POINTS = 1024
_WARM_UP_PER_NEEDED = 32  # enough for a few components, when a tenth of the points are effective
_SLOW_ROUNDS = 10  # after these, rounds have twice the points
_PATIENT_ROUNDS = 20  # and after these, a round counts as an arrival in any case
_MOST_ROUNDS = 40
_SCOUTING_ROUNDS = 5  # after reaching the posterior: scouts follow a ridge a few sds in each
_SCOUTED_EFFICIENCY = 0.3  # an effective share that shows the flatter density to be covered

_MOST_GROWTH = 8  # from one sample to the next, as a better proposal may make up the rest


@dataclass(frozen=True)
class Sample:
    """Points with their importance weights, as `REPLICATES` replicates end to end.

    Attributes
    ----------
    points : [dimension, point]
    log_volume : [point]
        The log of 1 / (n q): the volume that each point stands for.
    log_weight : [point]
        The log of that volume times the prior and the likelihood, or an unbiased estimate of it.
    """

    points: Array
    log_volume: Array
    log_weight: Array

    @cached_property
    def mass(self) -> Array:
        """The weights, scaled to sum to one."""
        return normalised(self.log_weight)

    @property
    def log_total(self) -> float:
        """The log of the likelihood's integral over the prior."""
        heaviest = self.log_weight.argmax()
        return float(self.log_weight[heaviest] - math.log(self.mass[heaviest]))

    def error(self, values: Array, others: Array | None = None) -> SampledError:
        """The error of the log total, and of each mean and sd of `values[quantity, point]`.

        `others[point, statistic]` holds the influence functions of any further statistics.
        """
        # These are the replicates' sums of `influences`, without its table of every point's.
        mass = self.mass.reshape(REPLICATES, -1)
        z = standardised(values, self.log_weight).reshape(len(values), *mass.shape)
        of_total = mass.sum(axis=1, keepdims=True)
        of_means = np.einsum("qrp,rp->rq", z, mass)
        of_sds = (np.einsum("qrp,qrp,rp->rq", z, z, mass) - of_total) / 2
        of_others = [] if others is None else [self._by_replicate(others)]
        return sampled_error(np.hstack([of_total, of_means, of_sds, *of_others]))

    def error_of(self, influence: Array) -> SampledError:
        """The error of statistics with the influence functions `influence[point, statistic]`."""
        return sampled_error(self._by_replicate(influence))

    def _by_replicate(self, influence: Array) -> Array:
        mass = self.mass.reshape(REPLICATES, -1)
        return np.einsum("rp,rps->rs", mass, influence.reshape(*mass.shape, -1))


@dataclass(frozen=True)
class Progress:
    """How far a proposal has come."""

    has_arrived: bool  # enough points were effective to fit the core to the posterior itself
    has_scouted: bool  # the scouts' weights were even, so no ridge leads out of the sample


class Sampler:
    """A proposal that adapts.

    Parameters
    ----------
    defensive
        The part of the proposal that never adapts. It is also the first proposal.
    seed
        Samplers with the same seed and history draw the same points.
    """

    def __init__(self, defensive: Mixture, seed: int = 0) -> None:
        self.defensive = defensive
        self.proposal = defensive
        self.scout_share = _SCOUT_SHARE
        self.seed = seed  # of the latest draw
        self._refined: Mixture | None = None  # the core, once it is kept from round to round
        self._guides: deque[Guides] = deque(maxlen=_GUIDING_ROUNDS)

    @classmethod
    def from_prior(cls, dimensions: int) -> "Sampler":
        """A sampler that starts from the standard normal prior."""
        return cls(Mixture.around(np.zeros(dimensions), np.eye(dimensions)))

    def draw(self, count: int, replicates: int = REPLICATES) -> tuple[Array, Array]:
        """Fresh points [dimension, point], `count` in all, and the log of 1 / (n q) at each."""
        self.seed += 1
        points, log_density = self.proposal.draw(count // replicates, self.seed, replicates)
        return points, -log_density - math.log(count)

    def sample(self, log_likelihood: Callable[[Array], Array], count: int) -> Sample:
        """Draw `count` points, a power of two, and weigh them."""
        points, log_volume = self.draw(count)
        log_weight = log_volume + log_standard_normal(points) + log_likelihood(points)
        return Sample(points, log_volume, log_weight)

    def aim(
        self, points: Array, log_weight: Array, scouts: Mixture | None, components: int
    ) -> bool:
        """Fit the proposal to weighted points.

        Parameters
        ----------
        points : [dimension, point]
        log_weight : [point]
            For the density that the core should follow.
        scouts
            A mixture that covers whatever else may turn out to matter.
        components
            The most that the core may have.

        Returns
        -------
        bool
            Whether enough points were effective. If not, the proposal has moved only part way.
        """
        dimensions = len(points)
        weight, power = tempered(log_weight, _enough(points))
        if dimensions > _MOST_FREE_DIMENSIONS:
            mean, covariance = _corrected(points, weight, self.proposal.factors[0])
            fitted = Mixture.around(mean, covariance)
        else:
            fitted, mean, covariance = _fit(points, weight, components)
        self._join(fitted, mean, covariance, scouts)
        return power == 1

    def _join(self, core: Mixture, mean: Array, covariance: Array, scouts: Mixture | None) -> None:
        """Make the proposal of its parts. The moments are those that the core was fitted to."""
        # In d dimensions a point lies about √d sds from the centre, so this moves it one sd out.
        widening = 1 + 1 / math.sqrt(len(mean))
        broad = Mixture.around(mean, widening**2 * covariance)
        parts = [(_BROAD_SHARE, broad), (_DEFENSIVE_SHARE, self.defensive)]
        if scouts is not None:
            parts.append((self.scout_share, scouts))
        core_share = 1 - sum(share for share, _ in parts)
        self.proposal = Mixture.joined([(core_share, core), *parts])

    def follow(self, sample: Sample, components: int) -> Progress:
        """`aim` at the density that `sample` is weighted for, with scouts on its flattened form."""
        if len(sample.points) > _MOST_FREE_DIMENSIONS:
            scouted = sample.log_weight
            scouts = None
        else:
            scouted = flattened(sample.log_volume, sample.log_weight)
            scouts = mixture_for(sample.points, scouted, components)
        has_arrived = self.aim(sample.points, sample.log_weight, scouts, components)
        efficiency = effective_size(normalised(scouted)) / len(scouted)
        return Progress(has_arrived, has_scouted=efficiency > _SCOUTED_EFFICIENCY)

    def adapt(self, sample: Sample, values: Array, components: int = _USUAL_COMPONENTS) -> Progress:
        """`follow` a posterior, with more weight where `values[quantity, point]` get their sds."""
        if not len(sample.points):
            return Progress(has_arrived=True, has_scouted=True)
        if effective_size(sample.mass) >= points_for_a_component(len(sample.points)):
            sample = replace(sample, log_weight=toward_tails(sample.log_weight, values))
        return self.follow(sample, components)

    def refine(self, sample: Sample, values: Array) -> None:
        """As `adapt`, for a proposal that has arrived. Its core is kept, and gains components."""
        dimensions, count = sample.points.shape
        with_tails = toward_tails(sample.log_weight, values)
        weight, _ = tempered(_levelled(with_tails), _enough(sample.points))
        weight[np.isinf(with_tails)] = 0  # Tempering can lift a point that has no likelihood.
        kept, weight = _thinned(weight, min(_GUIDES_SHARE * count, _MOST_GUIDES))
        log_density = with_tails[kept] - sample.log_volume[kept]
        # Each round counts for as many points as it has effective ones.
        latest = Guides(sample.points[:, kept], weight * effective_size(weight), log_density)
        self._guides.append(latest)
        guides = Guides(*map(np.hstack, zip(*self._guides, strict=True)))

        fresh, mean, covariance = _fit(latest.points, weight, _FIRST_REFINED_COMPONENTS)
        core = self._refined or fresh
        supported = int(effective_size(guides.weight) / (_REFINED_PER_DIMENSION * dimensions))
        components = min(2 * len(core.shares), supported, _MOST_REFINED_COMPONENTS)
        self._refined = grown(core, guides, components)
        flatter = flattened(sample.log_volume, with_tails)
        outward = mixture_for(sample.points, flatter, _FIRST_REFINED_COMPONENTS)
        scouts = Mixture.joined([(1.0, outward), (1.0, down_the_neck(guides))])
        self.scout_share = _REFINED_SCOUT_SHARE
        self._join(self._refined, mean, covariance, scouts)

    def warm_up(
        self,
        log_likelihood: Callable[[Array], Array],
        values_at: Callable[[Array], Array],
        count: int,
    ) -> None:
        """Adapt in rounds of `count` points, until the proposal has reached the posterior.

        `values_at` turns points into the quantities whose means and sds are wanted.
        """
        arrivals = 0
        for attempt in range(_MOST_ROUNDS):
            is_slow = attempt >= _SLOW_ROUNDS
            sample = self.sample(log_likelihood, 2 * count if is_slow else count)
            progress = self.adapt(sample, values_at(sample.points))
            if progress.has_arrived or attempt >= _PATIENT_ROUNDS:
                arrivals += 1
            if arrivals >= _SCOUTING_ROUNDS or (progress.has_arrived and progress.has_scouted):
                return


def effective_size(weight: Array) -> float:
    """The number of equally weighted points that `weight` is worth."""
    return float(weight.sum() ** 2 / np.square(weight).sum())


def points_for_a_component(dimensions: int) -> float:
    """The effective points that it takes to fit a share, a centre and a scale matrix."""
    if dimensions > _MOST_FREE_DIMENSIONS:
        return _POINTS_PER_DIMENSION * dimensions
    return _POINTS_PER_PARAMETER * (dimensions + 1) * (dimensions + 2) / 2 + _SPARE_POINTS


def flattened(log_volume: Array, log_weight: Array) -> Array:
    """The log weights of the scouts' density: a power of the density that `log_weight` is for."""
    return log_volume + _SCOUT_POWER * (log_weight - log_volume)


def _levelled(log_weight: Array) -> Array:
    """The heaviest few cut down to the next, so that no lucky point takes a component for itself.

    Source: Koblents and Míguez (2015), A population Monte Carlo scheme with transformed weights.
    """
    possible = log_weight[np.isfinite(log_weight)]
    rank = len(possible) - math.ceil(_CLIPPED_PER_ROOT * math.sqrt(len(possible)))
    return np.minimum(log_weight, np.partition(possible, rank)[rank])


def _thinned(weight: Array, size: float) -> tuple[Array, Array]:
    """The positions of at most about `size` points, and their weights, which sum to one."""
    kept, weight = thin(weight, weight.sum() / size, MIDWAY)
    return kept, weight / weight.sum()


def mixture_for(points: Array, log_weight: Array, components: int) -> Mixture:
    """A mixture of at most `components`, fitted to weighted `points[dimension, point]`."""
    weight, _ = tempered(log_weight, _enough(points))
    return _fit(points, weight, components)[0]


def _enough(points: Array) -> float:
    """The effective points to fit to."""
    return min(points_for_a_component(len(points)), _MOST_EFFECTIVE_SHARE * points.shape[1])


def tempered(log_weight: Array, enough: float) -> tuple[Array, float]:
    """The weights raised to a power that leaves `enough` of them effective, and that power."""
    logs = np.maximum(log_weight - log_weight.max(), _LEAST_LOG_WEIGHT)
    power = 1.0
    weight = np.exp(logs)
    while effective_size(weight) < enough and power > _LEAST_POWER:
        power *= _FINE_COOLING if power > _FINE_ABOVE else _COARSE_COOLING
        weight = np.exp(power * logs)
    return weight, power


def _fit(points: Array, weight: Array, most: int) -> tuple[Mixture, Array, Array]:
    """A mixture with as many components as the points support, and their mean and covariance."""
    dimensions = len(points)
    needed = points_for_a_component(dimensions)
    kept, weight = _thinned(weight, max(_FITTED_POINTS, _FITTED_PER_NEEDED * needed))
    points = points.take(kept, axis=1).astype(float, copy=False)
    components = int(min(max(effective_size(weight) / needed, 1), most))
    rounds = _EM_ROUNDS if components > 1 else _EM_ROUNDS_FOR_ONE
    mean, covariance = mean_and_covariance(points, weight)
    return fit_by_em(points, weight, covariance, components, rounds), mean, covariance


def _corrected(points: Array, weight: Array, factor: Array) -> tuple[Array, Array]:
    """The mean, and the covariance `factor @ factor.T` changed only where the points clearly say.

    In coordinates where that covariance is the identity, n effective points in d dimensions scatter
    its eigenvalues over (1 ± sqrt(d / n))^2 by chance (Marchenko and Pastur 1967). Those within
    this range of the typical one are replaced by their mean.
    """
    kept, weight = _thinned(weight, _THINNED_PER_DIMENSION * len(points))
    mean, covariance = mean_and_covariance(points.take(kept, axis=1), weight)
    whitening = np.linalg.inv(factor)
    variances, axes = np.linalg.eigh(whitening @ covariance @ whitening.T)
    relative_sds = np.sqrt(variances.clip(0) / variances.mean())
    is_chance = np.abs(relative_sds - 1) < math.sqrt(len(points) / effective_size(weight))
    if is_chance.any():
        variances[is_chance] = variances[is_chance].mean()
    directions = factor @ axes
    return mean, (directions * variances) @ directions.T


def growth_for(factor: float) -> int:
    """How many times more points to draw next, if `factor` times more seem to be needed.

    It is a power of two, and at least 2.
    """
    return 1 << math.ceil(math.log2(min(max(factor, 2), _MOST_GROWTH)))


def warm_up_points(dimensions: int) -> int:
    """The points in a round of warming up: a power of two, enough to fit a few components."""
    wanted = max(_WARM_UP_PER_NEEDED * points_for_a_component(dimensions), _FEWEST_WARM_UP_POINTS)
    return 1 << math.ceil(math.log2(wanted))
