"""Floods a grid with short runs of the particle filter: just enough to see where the posterior is.

A run of n particles estimates a cell's likelihood with a relative variance of about v / n, where v
is that of one particle's weight. A noisy run may have missed a rare heavy particle. Its cell then
looks lighter than it is, so it gets the benefit of the doubt, and the flood goes on past it:

    doubt, in nats  ∝  (v / n) / (1 / c - 1 / the run's least effective sample size)

Noise that gathers in many small steps leaves little doubt. A run that *collapsed*, to c effective
particles or fewer, cannot see how much it missed, and its doubt has no bound.

To *flood* a grid is to score its cells and add the neighbours of those that matter, in waves.
"""

import math

import numpy as np

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.fitting.likelihood import Likelihood, check_possible
from gridsocl.engine.placing import Grid

# In sds of an arm's mean: particles whose means are this close share the work of correcting their
# weights to that mean's real prior. It is coarse, as a pilot needs no better.
_MEAN_ROUNDING = 0.4
# More doubt floods more cells that hold nothing. Less cuts off tails, which a second grid must add.
_DOUBT_PER_VARIANCE = 8.0
_COLLAPSED_SIZE = 1.5  # c, in effective particles
_SURE_SIZE = 10  # effective particles: with fewer, a run may be far off in its own variance
# Doubt raises a cell's log likelihood to no nearer the posterior's typical one than these. Most
# doubted cells hold nothing, so they are flooded more readily than they are given particles.
_NATS_BELOW_WHILE_FLOODING = 5.0
_NATS_BELOW_AFTERWARD = 12.0
_LOG_OF_NO_LIKELIHOOD = -1e100  # kept finite so that it can be weighted
_TINY = 1e-200  # gives a collapsed run a finite doubt, which outweighs even that


class Pilot:
    """One run at each cell of a grid.

    Parameters
    ----------
    likelihood, budget
        What to fit, and what pays for it.
    grid
        A freshly planted one.
    particles
        In each run: a power of two.

    Attributes
    ----------
    variance : [cell]
        The relative variance of one particle's weight.
    """

    def __init__(self, likelihood: Likelihood, budget: Budget, grid: Grid, particles: int) -> None:
        self.likelihood = likelihood
        self.budget = budget
        self.grid = grid
        self.particles = particles
        self.variance = np.zeros(0)
        self._seconds = likelihood.seen_seconds + particles * likelihood.filter.seconds
        self._log_likelihood = np.zeros(0)  # by cell, as its run found it
        self._peak_variance = np.zeros(0)  # by cell
        self._log_ceiling = -math.inf  # the log likelihood up to which doubt raises a cell

    def flood(self) -> float:
        """Flood and measure the grid. Returns the posterior mean of `variance`."""
        self.grid.flood(self._log_mass, self._seconds)
        self.grid.measure()
        check_possible(self.grid.sums.log_total)
        return float((self.grid.sums.mass * self.variance).sum())

    @property
    def is_variance_sure(self) -> bool:
        """Whether the posterior's runs kept enough effective particles to measure their noise."""
        peak_variance = (self.grid.sums.mass * self._peak_variance).sum()
        return bool(self.particles / (1 + peak_variance) > _SURE_SIZE)

    def widen(self) -> None:
        """Flood on with the benefit of the doubt, and measure the grid again."""
        grid = self.grid
        typical = (grid.sums.mass * np.maximum(self._log_likelihood, _LOG_OF_NO_LIKELIHOOD)).sum()
        self._log_ceiling = typical - _NATS_BELOW_WHILE_FLOODING
        grid.reopen(self._hopeful(grid.points()[1]))
        grid.flood(self._log_mass, self._seconds)
        self._log_ceiling = typical - _NATS_BELOW_AFTERWARD
        grid.log_mass[:] = self._hopeful(grid.points()[1])
        grid.measure()

    def _log_mass(self, values: Array, log_prior: Array) -> Array:
        """Run one wave of cells, and add what they found to what the waves before did."""
        cells = len(log_prior)
        self.budget.spend(cells * self._seconds + self.grid.seconds_for_wave(cells))
        seed = len(self.variance)  # which differs from wave to wave
        runs = self.likelihood.sampled(values, np.full(cells, self.particles), seed, _MEAN_ROUNDING)
        log_likelihood = self.likelihood.of_seen_blocks(values) + runs.log_likelihood
        self.variance = np.concatenate([self.variance, runs.variance])
        self._log_likelihood = np.concatenate([self._log_likelihood, log_likelihood])
        self._peak_variance = np.concatenate([self._peak_variance, runs.peak_variance])
        return self._hopeful(log_prior)

    def _hopeful(self, log_prior: Array) -> Array:
        """Log masses as raised by doubt. `log_prior` is of the latest wave, or of every cell."""
        latest = slice(-len(log_prior), None)
        found = self._log_likelihood[latest]
        # A run's peak variance is n / its least effective sample size, less 1.
        short_of_collapse = self.particles / _COLLAPSED_SIZE - 1 - self._peak_variance[latest]
        doubt = _DOUBT_PER_VARIANCE * self.variance[latest] / np.maximum(short_of_collapse, _TINY)
        raised = np.maximum(found, _LOG_OF_NO_LIKELIHOOD) + doubt
        return log_prior + np.maximum(found, np.minimum(raised, self._log_ceiling))
