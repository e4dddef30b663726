"""How many trials a learner played before a block's first row: the prior, and a posterior.

The count n is summed out with the trials that it stands for:

    p(seen) = Σ_n P(n) p(seen | n wholly hidden trials came first)

`problem` lays those trials out, and each of the filter's particles carries its own n.
"""

from dataclasses import dataclass

import numpy as np

from gridsocl.engine.base.curve import Curve
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal


class CountMarginal(Marginal):
    """The posterior of a whole number. There is nothing between its nodes."""

    @property
    def curve(self) -> Curve:
        """A step at each node."""
        up_to = np.cumsum(self.mass)
        cdf = np.column_stack([np.append(0.0, up_to[:-1]), up_to]).ravel() / up_to[-1]
        return Curve(np.repeat(self.values, 2), cdf, self.bounds)

    @property
    def widths(self) -> Array:
        """One for each node, so that its density is its probability."""
        return np.ones(len(self.values))

    @property
    def mode(self) -> float:
        """The likeliest count."""
        return float(self.values[self.mass.argmax()])


@dataclass(frozen=True, eq=False)
class EarlierPlay:
    """The prior: each count that is possible, in ascending order and as a float, and its chance."""

    counts: Array
    chances: Array

    @classmethod
    def none(cls) -> "EarlierPlay":
        """No earlier trials, for certain."""
        return cls(np.zeros(1), np.ones(1))

    def marginal(self, counts: Array, weight: Array) -> Marginal:
        """The posterior, from weighted paths with these `counts`."""
        mass = np.bincount(np.searchsorted(self.counts, counts), weight, len(self.counts))
        bounds = float(self.counts[0]), float(self.counts[-1])
        return CountMarginal.of(self.counts, mass / mass.sum(), self.chances, bounds)
