"""Runs of the particle filter on fixed cells, pooled into each cell's mass and its error.

A pass makes two or more independent runs in every cell. Each run's likelihood is unbiased, so their
noise averages out over the cells as well as within them. A cell's mass is the average of its runs
within a pass, and then of the passes, weighted by their sizes. The differences between a cell's
runs give the error: each cell of each pass is one stratum of `placing.sampled_error`.

With v_c the relative variance of one particle's weight in cell c, n_c its particles, m_c its mass
and f_c its influence on a statistic, that statistic's variance is about

    sum_c  m_c^2 f_c^2 v_c / n_c,

which is least for n_c in proportion to m_c |f_c| sqrt(v_c). That is Neyman's (1934) allocation.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.fitting.assembly import FEWEST_PARTICLES_IN_A_RUN
from gridsocl.engine.fitting.cell_twists import CellTwists
from gridsocl.engine.fitting.influence import mean_influences
from gridsocl.engine.fitting.likelihood import Likelihood
from gridsocl.engine.hidden import Sampled, Twists, power_of_two
from gridsocl.engine.placing import SampledError, influences, sampled_error

# Cutting a cell's particles into runs.
_RUNS_IN_A_CELL = 3.5  # at most, before sizes are rounded up: long runs gain from Sobol points
_USUAL_PARTICLES = 2048  # a longer run falls out of the cache, so a cell gets more runs instead
_PARTICLES_PER_VARIANCE = 64  # unless its weights are so variable that a run would be noisy
_LEAST_RUNS = 64  # in a pass, so that the error has degrees of freedom even with one cell

# Early passes are dropped if the later ones have this share of the particles, and alone would have
# at most this share of the variance.
_LEAST_KEPT = 0.6
_MOST_VARIANCE_KEPT = 0.5

# Sharing out particles.
_LEAST_VARIANCE = 0.05  # is added to each cell's, which few particles can underestimate
_LEAST_URGENCY = 0.1  # of a statistic beside the worst, which it may soon be
# Neyman's powers are 1 and 1/2. These are lower, as a pilot's masses and variances are noisy.
_FIRST_POWER_OF_MASS = 0.7
_FIRST_POWER_OF_VARIANCE = 0.25
_SMOOTHING_ROUNDS = 2  # each spreads a cell's need one node further, and blurs the allocation more
_KEPT_NEED = 0.7  # of a cell's own, in each round of smoothing
_SPARE_SHARE = 0.06  # is spread evenly, in case a cell was misjudged

_TINY = 1e-300
_LOG_OF_NO_MASS = -1e300  # kept finite so that differences are numbers


class _Pass(NamedTuple):
    """Two or more independent runs in every cell, with a cell's runs side by side."""

    repeats: Array  # by cell: its runs
    particles: Array  # by cell, over all its runs
    log_mass: Array  # by run: its part of the cell's mass
    runs: Sampled


class Passes:
    """The passes so far, on the cells at `values[parameter, cell]`.

    Parameters
    ----------
    likelihood
        What is estimated.
    values, log_prior
        The cells' parameters and log prior masses.
    variance : [cell]
        A first estimate of the relative variance of one particle's weight.
    seed
        The passes take the seeds after it.

    Attributes
    ----------
    log_mass : [cell]
        The pooled estimate, after `add`.
    """

    def __init__(
        self, likelihood: Likelihood, values: Array, log_prior: Array, variance: Array, seed: int
    ) -> None:
        self.likelihood = likelihood
        self._values = values
        self._log_known = log_prior + likelihood.of_seen_blocks(values)
        self._variance = variance
        self._seed = seed
        self._twists = CellTwists(likelihood, values, variance)
        self._passes: list[_Pass] = []

    @property
    def particles(self) -> float:
        """How many are behind the estimate."""
        return float(sum(each.particles.sum() for each in self._passes))

    def add(self, wanted: Array, rounding: float) -> None:
        """Run about `wanted[cell]` more particles, twisted toward what suits later choices.

        Particles assume a conjugate prior on an arm's mean, and are then reweighted to the real
        one. A run may round that mean by `rounding` sds, so that particles can share the work.
        """
        self._twists.learn(wanted, self._variance, self._seed)
        self._seed += 1
        size = self._run_sizes(wanted)
        repeats = np.maximum(np.rint(wanted / size), 2).astype(int)
        cell = np.repeat(np.arange(len(wanted)), repeats)
        twists = Twists(self._twists.tables, self._twists.kind[cell])
        runs = self.likelihood.sampled(
            self._values.take(cell, axis=1),
            size[cell],
            self._seed,
            rounding,
            tuning.SHAPE_SAMPLES,
            twists,
        )
        self._variance = np.bincount(cell, runs.variance) / repeats
        log_mass = (self._log_known - np.log(repeats))[cell] + runs.log_likelihood
        self._passes.append(_Pass(repeats, repeats * size, log_mass, runs))
        self._pool()

    def drop_outdone(self, error: SampledError) -> bool:
        """Drop early passes that add more noise than they take away. Returns whether it did.

        An early pass gives few particles to a cell that it does not yet know to matter. One lucky
        run there can outweigh all that later passes find, and diluting it would take many of them.
        Choosing passes by their results is not unbiased, and the stated error does not count that.
        """
        by_pass = error.by_stratum.reshape(len(self._passes), len(self._log_known), -1).sum(axis=1)
        sizes = np.array([each.particles.sum() for each in self._passes])
        # These are for the passes from each one on.
        shares = np.cumsum(sizes[::-1])[::-1] / sizes.sum()
        variances = np.cumsum(by_pass[::-1], axis=0)[::-1].max(axis=1) / np.square(shares)
        first = int(variances[shares >= _LEAST_KEPT].argmin())
        if not first or variances[first] > _MOST_VARIANCE_KEPT * variances[0]:
            return False
        del self._passes[:first]
        self._pool()
        return True

    def _run_sizes(self, wanted: Array) -> Array:
        """The particles in each of a cell's runs: a power of two."""
        for_variance = power_of_two(_PARTICLES_PER_VARIANCE * self._variance)
        most = np.clip(for_variance, _USUAL_PARTICLES, at.MAX_LANES)
        most = np.minimum(most, power_of_two(wanted.sum() / _LEAST_RUNS))
        size = np.minimum(power_of_two(wanted / _RUNS_IN_A_CELL), most)
        return np.maximum(size, FEWEST_PARTICLES_IN_A_RUN)

    def _pool(self) -> None:
        """Set each cell's `log_mass`, and the cell and the share of the posterior of each run."""
        total = self.particles
        log_mass = np.concatenate(
            [each.log_mass + math.log(each.particles.sum() / total) for each in self._passes]
        )
        cells = np.arange(len(self._log_known))
        self._cell = np.concatenate([np.repeat(cells, each.repeats) for each in self._passes])
        peak = max(log_mass.max(), _LOG_OF_NO_MASS)
        mass = np.exp(log_mass - peak) + _TINY
        self.log_mass = peak + np.log(np.bincount(self._cell, mass))
        self._share = mass / mass.sum()
        vars(self).pop("_mean_influences", None)

    @cached_property
    def _mean_influences(self) -> tuple[Array, Array]:
        """The pooled moments of the arms' means, and each run's influence on a mean or an sd."""
        moments = np.concatenate([each.runs.moments for each in self._passes])
        return mean_influences(moments, self._share)

    def error(self, z: Array, with_means: bool) -> SampledError:
        """Of the log total, the means and the sds of `z[axis, cell]`, then of the arms' means."""
        influence = np.ascontiguousarray(influences(z)).take(self._cell, axis=0)
        if with_means:
            influence = np.hstack([influence, self._mean_influences[1]])
        strata = np.concatenate([each.repeats for each in self._passes])
        influence *= self._share[:, None]
        return sampled_error(influence, strata)

    def first_need(self, mass: Array, z: Array, neighbours: Array) -> Array:
        """By cell: how much it needs particles, going by a pilot's rough `mass`.

        A cell that is z sds from the mean matters to an sd about 1 + z^2 times as much as its mass.
        The other arguments are as for `allocate`.
        """
        importance = mass * (1 + np.square(z).max(axis=0))
        variance = self._variance + _LEAST_VARIANCE
        need = importance**_FIRST_POWER_OF_MASS * variance**_FIRST_POWER_OF_VARIANCE
        return _smoothed(need, neighbours.reshape(len(need), -1))

    def allocate(self, z: Array, variance: Array, neighbours: Array | None) -> tuple[Array, Array]:
        """Share out more particles.

        Parameters
        ----------
        z : [axis, cell]
            As for `error`.
        variance : [statistic]
            What `error` found.
        neighbours : [cell, axis, side]
            The cells beside each, with -1 for none.

        Returns
        -------
        shares : [cell]
        hoped : [statistic]
            The variance that the particles so far would have given, if they had been shared so.
        """
        squared_influence = np.square(influences(z))
        n_own = squared_influence.shape[1]  # The statistics after these are of the arms' means.
        of_cells = variance[:n_own]
        of_means = variance[n_own:]
        mass = np.bincount(self._cell, self._share)
        noise = np.square(mass) * (self._variance + _LEAST_VARIANCE)

        # One allocation serves all the statistics, each in proportion to its variance so far.
        urgency = np.maximum(of_cells / max(of_cells.max(), _TINY), _LEAST_URGENCY)
        # The arms' means need particles where the mass is, as the log total does.
        urgency[0] = max(urgency[0], of_means.max(initial=0) / max(variance.max(), _TINY))
        need = np.sqrt(noise * np.einsum("cs,s->c", squared_influence, urgency))
        if neighbours is not None:
            need = _smoothed(need, neighbours.reshape(len(need), -1))
        shares = (1 - _SPARE_SHARE) * need / need.sum() + _SPARE_SHARE / len(need)

        def forecast(particles: Array) -> Array:
            return np.einsum("c,cs->s", noise / particles, squared_influence) + _TINY

        # The formula is trusted for how a variance would change, and not for its size.
        so_far = np.sum([each.particles for each in self._passes], axis=0)
        change = forecast(shares * self.particles) / forecast(so_far)
        return shares, variance * np.append(change, np.full(len(of_means), change[0]))

    def marginals(self) -> dict[int, list[Marginal]]:
        """Of the hidden blocks' means. The moments use every pass, and the shapes the last."""
        last = self._passes[-1].runs
        share = self._share[-len(last.log_likelihood) :] / np.bincount(last.sample_of)
        moments = self._mean_influences[0]
        return self.likelihood.filter.sampled_marginals(
            moments, last.samples, share[last.sample_of]
        )


def _smoothed(need: Array, neighbours: Array) -> Array:
    """A cell whose rare heavy particles were missed looks light, but its neighbours may not."""
    for _ in range(_SMOOTHING_ROUNDS):
        beside = np.append(need, 0.0)[neighbours]
        average = (need + beside.sum(axis=1)) / (1 + beside.shape[1])
        need = np.maximum(average, _KEPT_NEED * need)
    return need
