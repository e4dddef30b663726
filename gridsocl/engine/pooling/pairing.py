"""Which populations are paired with which of a unit's points.

A *unit* is a person or a session. Its likelihood of a *population*, or value of all that the group
shares, is a sum over its sampled points (`reweighting`). Where that sum is precise, it need not
take every point. The points are then cut into equal *sets*, and the population takes just one.

Populations and points each come in 16 independent replicates, whose differences give the error. So
both are first cut into up to four *strata*, and no replicate is in two of those. A stratum's
populations take only its own points, which make four independent *folds*. Those points may be cut
again, into *phases*, each of which takes an equal slice of all the stratum's replicates.

With 4 strata and 2 phases, for example, there are 8 sets. A stratum has 4 replicates of the
populations and 4 of the points, and a phase has half of every one of the latter.

Populations differ a thousandfold in the points that they need (`noise`), so each has its own number
of phases. Those with the same number take turns at them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.placing import REPLICATES
from gridsocl.engine.pooling.reweighting import FOLDS

MOST_STRATA = REPLICATES // FOLDS
_RUN = 16  # Sobol points in a row are spread evenly, where every second or fourth is not


class PointSet(NamedTuple):
    """One phase of one stratum. By default it is all of a unit's points."""

    strata: int = 1
    stratum: int = 0
    phases: int = 1
    phase: int = 0

    @property
    def sets(self) -> int:
        """How many such sets make up the points."""
        return self.strata * self.phases

    def within(self, values: Array) -> Array:
        """A view [..., replicate, point] of its part of its stratum's `values[..., point]`."""
        shape = *values.shape[:-1], REPLICATES // self.strata, self.phases, -1
        return values.reshape(shape)[..., self.phase, :]

    def of(self, values: Array) -> Array:
        """This set's part of `values[..., point]`, fold by fold."""
        leading = values.shape[:-1]
        of_stratum = values.reshape(*leading, self.strata, -1)[..., self.stratum, :]
        return self.within(of_stratum).reshape(*leading, -1)


@dataclass(frozen=True)
class Pairing:
    """So many `strata`, and `phases[population]`. All are powers of two."""

    strata: int
    phases: Array

    @classmethod
    def with_all_points(cls, count: int) -> "Pairing":
        """Each of `count` populations takes every point."""
        return cls(strata=1, phases=np.ones(count, int))

    @property
    def sets(self) -> Array:
        """[population]: it takes one part in so many of the points."""
        return self.strata * self.phases

    @property
    def saving(self) -> float:
        """How many times fewer terms the sums have than with every point."""
        return self.saving_for(slice(None))

    def saving_for(self, which: Array | slice) -> float:
        """The `saving` among some of the populations."""
        return float(1 / np.mean(1 / self.sets[which]))

    def grouped(self, which: Array) -> list[tuple[Array, PointSet]]:
        """Some of the populations, set by set: their positions in `which`, and their set."""
        stratum = which * self.strata // len(self.phases)
        phases = self.phases[which]
        # A replicate lists its populations mode by mode, so the phases take turns along it.
        phase = which // _RUN % phases
        # Each set gets its own key. With n phases, n + phase lies from n to 2 n - 1, and those
        # ranges do not overlap for different powers of two.
        keys = (phases + phase) * self.strata + stratum
        found = []
        for key in np.unique(keys).tolist():
            mine = np.flatnonzero(keys == key)
            first = mine[0]
            own = PointSet(self.strata, int(stratum[first]), int(phases[first]), int(phase[first]))
            found.append((mine, own))
        return found
