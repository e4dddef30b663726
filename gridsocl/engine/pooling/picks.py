"""Fewer populations that stand for a weighing's, with more of the rare ones that make an sd.

A *weighing* is an importance sample of *populations*, or values of all that a group shares. Each
person's posterior costs a sum for each population, so it is taken under a thinned sample.

With m a population's posterior mass, and z the most sds that any quantity lies from its mean there,
the *wanted* weight is m times a gain that grows with z^2 (`toward_tails`). A population is kept
with a chance in proportion to that, or for certain if it is heavy (Fearnhead and Clifford 2003).
Its weight then undoes both the chance and the gain.
"""

from dataclasses import dataclass

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import MIDWAY, thin
from gridsocl.engine.placing import REPLICATES, normalised, toward_tails
from gridsocl.engine.pooling.person import Batch
from gridsocl.engine.pooling.weighing import Weighing

_NEGLIGIBLE = 1e-3  # of the mean weight: such populations are thinned even when all are asked for
_TINY = 1e-300  # keeps a population with no mass from dividing by zero


@dataclass(frozen=True)
class Picks:
    """Some of a weighing's populations.

    Attributes
    ----------
    which, weight : [pick]
        Their positions, and weights that sum to one.
    replicate : [pick]
        The independent replicate of the sample that each belongs to, from which errors come.
    batches
        As `Weighing.batches` gives them.
    """

    which: Array
    weight: Array
    replicate: Array
    batches: list[tuple[Array, Batch]]

    @classmethod
    def of(cls, weighing: Weighing, which: Array, weight: Array) -> "Picks":
        """From positions, and weights that need not sum to one."""
        replicate = which * REPLICATES // weighing.count
        return cls(which, weight / weight.sum(), replicate, weighing.batches(which))


def thinned(weighing: Weighing, count: int, log_weight: Array, values: Array) -> Picks:
    """About `count` distinct ones, for the sds of `values[quantity, population]`."""
    mass = normalised(log_weight)
    wanted = normalised(toward_tails(log_weight, values))
    threshold = 1 / count if count < weighing.count else _NEGLIGIBLE / count
    # Thinning is systematic, so any stretch of this order keeps its share to within one pick. A
    # distant mode of one replicate is such a stretch.
    remoteness = wanted / np.maximum(mass, _TINY)
    order = np.lexsort((remoteness, np.arange(weighing.count) * REPLICATES // weighing.count))
    kept, weight = thin(wanted[order], threshold, offset=MIDWAY)
    kept = order[kept]
    return Picks.of(weighing, kept, weight * mass[kept] / wanted[kept])
