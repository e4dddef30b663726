"""What a fit finds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal


@dataclass(eq=False)
class Solution:
    """Weighted points. On a grid they are given by `nodes`, and otherwise by `scattered`."""

    axes: list[Marginal]  # of the free parameters
    mass: Array  # by point
    nodes: Array | None  # [axis, point]: positions on the axes
    scattered: Array | None  # [axis, point]: values
    means: list[list[Marginal]]  # [block][arm]
    log_evidence: float
    error: float
    methods: dict[int, str]  # how each block with hidden trials was summed
    branches: float = 0.0  # how many were sampled in all; a query needs about as many
    has_settled: bool = False  # for a looser tolerance than it aimed at

    @cached_property
    def values(self) -> Array:
        if self.scattered is not None:
            return self.scattered
        assert self.nodes is not None
        values = [axis.values[at] for axis, at in zip(self.axes, self.nodes, strict=True)]
        return np.reshape(values, self.nodes.shape)

    def nearest_nodes(self, axis: int) -> Array:
        if self.nodes is not None:
            return self.nodes[axis]
        values = self.axes[axis].values
        return np.searchsorted((values[1:] + values[:-1]) / 2, self.values[axis])

    def in_order(self) -> "Solution":
        """With a grid's cells sorted, and the empty ones dropped, as they come from a file."""
        if self.nodes is None or not self.axes:
            return self
        order = np.lexsort(self.nodes[::-1])
        order = order[self.mass[order] > 0]
        return replace(self, mass=self.mass[order], nodes=self.nodes[:, order])
