"""Learns how to twist the particle filter, for a few kinds of cell.

A *cell* is one parameter point of a grid. A *pilot* is a short first run of the filter in each, and
a *pass* is a round of longer runs. A *table* has a tilt for each row and arm (`hidden.twisting`).

A twisted filter (Guarniero, Johansen and Lee 2017) draws each hidden reward toward what the later
choices suggest, which evens out its weights. The greedier a learner, the more twisting it needs, so
no one table suits a whole grid. The cells are sorted by how variable their weights were in the
pilot, and cut into kinds of equal work. Each kind's table is learned from a sample of its cells,
starting from the table before.
"""

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.fitting.likelihood import Likelihood
from gridsocl.engine.hidden import learn_twist, power_of_two

_KINDS = 3  # more would each be learned from too few runs
_LEAST_SECONDS = 0.02  # a shorter pass would not repay the learning
_LEAST_VARIANCE = 1.0  # of one particle's weight: below it there is little to even out
_LEARNING_SHARE = 0.04  # of a pass's particles
_MOST_LEARNING_SHARE = 0.05  # the fewest runs are shortened if they would take more than about this
_PARTICLES_PER_VARIANCE = 4  # so that a learning run has a few effective particles
_FEWEST_PARTICLES = 64  # in a learning run
_MOST_PARTICLES = 4096
_FEWEST_RUNS = 40  # for one table
_MOST_RUNS = 400
_SEEDS_PER_PASS = 2 * _KINDS + 1  # any number from _KINDS up gives every table a seed of its own


class CellTwists:
    """The tables for the cells at `values[parameter, cell]`, with the pilot's `variance[cell]`.

    Attributes
    ----------
    tables
        One for each kind. None is no twisting.
    kind : [cell]
    """

    def __init__(self, likelihood: Likelihood, values: Array, variance: Array) -> None:
        self.likelihood = likelihood
        self.values = values
        self.tables: list[Array | None] = [None]
        self.kind = np.zeros(len(variance), int)
        self._first_variance = variance

    def learn(self, wanted: Array, variance: Array, seed: int) -> None:
        """Prepare for a pass of `wanted[cell]` particles, if twisting would repay the work."""
        particle_filter = self.likelihood.filter
        if (
            wanted.sum() * particle_filter.seconds <= _LEAST_SECONDS
            or not particle_filter.can_twist
        ):
            return
        if np.average(variance, weights=wanted) <= _LEAST_VARIANCE:
            return
        # Cells with equal variances are sorted by their values, so that their order cannot matter.
        order = np.lexsort((self.values.sum(axis=0), self._first_variance))
        work_before = np.cumsum(wanted[order]) - wanted[order] / 2
        kind = np.empty(len(wanted), int)
        kind[order] = _KINDS * work_before / wanted.sum()  # which the integer array rounds down
        tables: list[Array | None] = [None] * _KINDS
        for index in np.unique(kind).tolist():
            cells = np.flatnonzero(kind == index)
            own_seed = _SEEDS_PER_PASS * seed + index + 1
            tables[index] = self._table(cells, wanted[cells], variance[cells], own_seed)
        self.tables = tables
        self.kind = kind

    def _table(self, cells: Array, wanted: Array, variance: Array, seed: int) -> Array:
        """One kind's table, from short runs at its `cells`, drawn in proportion to their work."""
        typical = float(np.average(variance, weights=wanted))
        for_variance = power_of_two(_PARTICLES_PER_VARIANCE * typical)
        affordable = power_of_two(_MOST_LEARNING_SHARE * wanted.sum() / _FEWEST_RUNS)
        particles = int(np.clip(min(for_variance, affordable), _FEWEST_PARTICLES, _MOST_PARTICLES))
        runs = int(np.clip(_LEARNING_SHARE * wanted.sum() / particles, _FEWEST_RUNS, _MOST_RUNS))
        sample = cells[drawn(wanted, runs)]
        before = self.tables[self.kind[sample[runs // 2]]]  # what one of them had last
        values = self.likelihood.model.with_constants(self.values[:, sample])
        return learn_twist(self.likelihood.filter, values, particles, seed, before)
