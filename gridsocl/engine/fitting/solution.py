"""What a fit finds: weighted parameter points, the marginals, the evidence and their error."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal


class Points(NamedTuple):
    """The first four fields of a `Solution`, which say where its points are."""

    axes: list[Marginal]
    mass: Array
    nodes: Array | None
    scattered: Array | None


@dataclass(eq=False)
class Solution:
    """One learner's posterior. On a grid its points are `nodes`, and otherwise `scattered`.

    Attributes
    ----------
    axes
        The marginal of each free parameter.
    mass : [point]
        Sums to one.
    nodes : [axis, point]
        Positions on the axes, or None.
    scattered : [axis, point]
        Values, or None.
    means : [situation][arm]
        The marginal of each arm's mean. A situation is one context in one block.
    log_evidence
        Of all that was seen.
    error
        Covers the log evidence in nats, and each mean and sd in sds.
    methods
        By situation, how any hidden trials of its block were summed: "enumerated" or "sampled".
    particles
        How many particles were run in all, or 0 if none were. A query needs about as many.
    has_settled
        Whether the fit settled for a looser tolerance than it aimed at.
    earlier : [block]
        The marginal of how many unseen trials the learner played before the block's first. It is
        empty if the model has no such play.
    """

    axes: list[Marginal]
    mass: Array
    nodes: Array | None
    scattered: Array | None
    means: list[list[Marginal]]
    log_evidence: float
    error: float
    methods: dict[int, str]
    particles: float = 0.0
    has_settled: bool = False
    earlier: list[Marginal] = field(default_factory=list)

    @cached_property
    def values(self) -> Array:
        """[axis, point]: the free parameters' values."""
        if self.scattered is not None:
            return self.scattered
        assert self.nodes is not None
        values = [axis.values[at] for axis, at in zip(self.axes, self.nodes, strict=True)]
        return np.reshape(values, self.nodes.shape)

    def nearest_nodes(self, axis: int) -> Array:
        """[point]: the position on one axis of the node that is nearest to each point."""
        if self.nodes is not None:
            return self.nodes[axis]
        values = self.axes[axis].values
        return np.searchsorted((values[1:] + values[:-1]) / 2, self.values[axis])

    def in_order(self) -> "Solution":
        """With a grid's cells sorted, and the empty ones dropped, as they come from a file."""
        if self.nodes is None or not self.axes:
            return self
        # One key sorts many times faster than a key for each axis, and so lets Ctrl-C in sooner.
        shape = [len(axis.values) for axis in self.axes]
        order = np.argsort(np.ravel_multi_index(tuple(self.nodes), shape))
        order = order[self.mass[order] > 0]
        return replace(self, mass=self.mass[order], nodes=self.nodes[:, order])
