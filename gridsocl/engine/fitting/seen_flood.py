"""Floods a grid in one kernel call, for trials with nothing hidden.

To *flood* is to score a *wave* of cells, add the neighbours of those that matter as the next wave,
and repeat (`placing.cells`). A cell's log mass is its log prior mass plus the choices' log
likelihood, which the learner's compiled *step* gives for many cells at once, one in each *lane*.

This does what `Grid.flood` does, which finishes whatever is left. A small fit has dozens of waves,
and the Python around them would be most of its time.
"""

from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, lean_kernel
from gridsocl.engine.base.tuning import LANES_IN_CACHE
from gridsocl.engine.learner import score_rows
from gridsocl.engine.placing import Axes, Cells, Grid, absorb, expand
from gridsocl.engine.problem import Problem

_REACH: Final = 1  # nodes that a wave advances; `Grid.flood` takes more only to save Python calls


class SeenScorer(NamedTuple):
    """What it takes to score the choices at a cell."""

    step: int  # its address
    lanes: Array  # [slot, lane], with the fixed parameters in place
    slots: Array  # by axis: the lanes' slot for its parameter
    rows: Array  # [row, column]: the trials, as `Problem` lays them out

    @classmethod
    def of(cls, problem: Problem) -> "SeenScorer":
        """It takes this thread's lanes, so it lasts until they are used for another problem."""
        layout = problem.step.layout
        lanes = at.scratch_lanes(layout)
        lanes[layout.parameters : layout.states, :LANES_IN_CACHE] = problem.model.constants
        slots = np.array([layout.parameters + index for index in problem.model.free])
        return cls(problem.step.seen, lanes, slots, problem.rows)

    def flood(self, grid: Grid, most: int) -> None:
        """Begin to flood a freshly planted grid, while it has room and at most `most` cells."""
        scored, count, log_total = _flood(
            self, grid.axes, grid.cells, grid.count, grid.log_mass_so_far, grid.log_outside, most
        )
        grid.scored = scored
        grid.count = count
        grid.log_mass_so_far = log_total


@lean_kernel
def _flood(
    scorer: SeenScorer,
    axes: Axes,
    out: Cells,
    count: int,
    log_total: float,
    log_outside: float,
    most: int,
) -> tuple[int, int, float]:
    """Returns how many cells of `out` are scored, how many there are, and their log total.

    It starts from `count` seeds. `log_outside` is the log of the share that may be left out.
    """
    scored = 0
    while scored < count <= most:
        # Each cell of the wave may add two neighbours on each axis, which must all have room.
        if count + 2 * len(scorer.slots) * (count - scored) >= len(out.nodes):
            break
        first = scored
        scored = count
        _score(scorer, axes, out.nodes[first:scored], out.log_mass[first:scored])
        log_total = absorb(out, first, scored, log_total)
        count = expand(axes, out, first, scored, count, log_total + log_outside, _REACH)
    return scored, count, log_total


@helper
def _score(scorer: SeenScorer, axes: Axes, nodes: Array, out: Array) -> None:
    """Fill `out` with the log masses of the cells at `nodes[cell, axis]`."""
    lanes = scorer.lanes
    for first in range(0, len(nodes), LANES_IN_CACHE):
        count = min(len(nodes) - first, LANES_IN_CACHE)
        own_nodes = nodes[first : first + count]
        log_mass = out[first : first + count]
        vecmath.fill(log_mass, 0.0)
        for axis in range(nodes.shape[1]):
            parameter = lanes[scorer.slots[axis]]
            for lane in range(count):
                node = np.uint32(own_nodes[lane, axis])  # An unsigned index is not tested for sign.
                parameter[lane] = axes.value[node]
                log_mass[lane] += axes.log_prior[node]
        score_rows(scorer.step, lanes, count, scorer.rows)
        for lane in range(count):
            log_mass[lane] += lanes[at.TOTAL, lane]
