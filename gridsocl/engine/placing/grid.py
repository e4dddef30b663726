"""One grid on the latent scale: the trapezoid rule, on only the cells that matter.

On the *latent* scale each prior is a standard normal. A *cell* is one node on each axis, and its
mass is its prior mass times the likelihood. Each axis *tracks* its parameter, or a stand-in if that
has no sd. The error covers the log of the total mass, and each tracked quantity's mean and sd.

A grid lives for one round. It is planted with *seeds*, which are its first cells. `flood` scores
them and adds the neighbours of those that matter, in *waves*. `measure` then sums the cells and
judges the result. Its error has three parts:

    gap          the change when nodes are dropped (`sums`)
    unresolved   what sharp bends (`bends`) or jumps (`roughness`) may cost, which a gap can miss
    tails        what may lie outside the cells (`cells`), or past the axes' ends (`sums.at_ends`)

`zooming` then places the next grid.

A cell matters by its mass times its *gain*, which is 1 + z² at z sds from the mean. A narrow peak
can look too low to matter, so the last grid's peaks are also followed uphill. A cell's *mark* says
whether it is on such a climb, or is `WAITING`, and so gets neighbours only if it matters. Its
*climber* is the climbing cell that added it (`cells`).
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from gridsocl.engine.base.jit import Array, kernel
from gridsocl.engine.base.marginal import Marginal
from gridsocl.engine.placing.axes import Axes, Dimension, Placement, place_axes
from gridsocl.engine.placing.bends import Bends, survey_bends
from gridsocl.engine.placing.cells import (
    NO_CELL,
    WAITING,
    Cells,
    absorb,
    count_from_first_node,
    empty_cells,
    expand,
    find_neighbours,
    plant,
    points,
)
from gridsocl.engine.placing.roughness import error_from_jumps
from gridsocl.engine.placing.sums import Sums, sum_cells

# Takes the values [axis, cell] and the log prior masses of cells, and returns their log masses.
LogMass = Callable[[Array, Array], Array]

SEARCH_OUTSIDE = 1e-2  # the share that a grid may leave out while it only looks for the posterior

# The first grid, in prior sds. A smooth likelihood leads uphill from a coarse scan. One with jumps
# is like a random walk, so it gets about 1,640 nodes on one such axis, or 270 on each of two.
_SCAN_SPACING = 0.8
_SCAN_SPACING_OF_ONE = 0.15  # one axis is cheap to scan, and a narrow mode can lie between nodes
_SCAN_SPACING_OF_ONE_JUMPING = 0.005
_SCAN_SPACING_OF_MORE_JUMPING = 0.03
_SCAN_STRETCH = 100.0  # so large that the nodes are evenly spaced
_SCAN_REACH = 4.1  # along each axis
_SCAN_RADIUS = 4.5  # of the ball that cuts off the box's corners
_SCAN_WINDOW_OF_JUMPING = -8.0, 8.0  # later grids go farther if the posterior does
_DEPTH_WITH_JUMPS = 9.0  # nats more are searched, as one jump can lead out of a valley that deep

# The grid's own work, for the cost model.
_SECONDS_PER_WAVE = 2e-4  # the Python around it
_SECONDS_PER_CELL_AND_AXIS = 4e-8
_SECONDS_PER_CELL_AND_JUMPING_AXIS = 1.2e-7  # more, to measure the jumps
_SECONDS_PER_NODE = 1e-6

_MOST_REACH = 6  # nodes that one wave may advance
_LEAST_ROOM = 1 << 14  # cells: most small fits never have to grow it
_ROOM_PER_SEED = 4  # a finer grid has a few times the cells of the last
_CELLS_PER_CALL = 1 << 18  # so that Ctrl-C is heard
_CELLS_PER_EXPANSION = 1 << 14  # so that the room for all their neighbours stays small
_NO_MASS = -1e300  # its log, kept finite so that differences are numbers
# The *rim* is the outermost cells, and their *importance* is their mass, raised in an sd's tails.
_BEYOND_THE_RIM = 2  # times the rim's own importance, if that falls by a third at each node


class Grid:
    """The cells of one round.

    Parameters
    ----------
    dimensions, placements
        What each axis integrates over, and where its nodes are.
    axes
        Those nodes.
    outside
        The share of the mass, or of any variance, that the cells may leave out.
    may_find_modes
        Whether no grid before it was placed, so that it may yet find another mode.

    Attributes
    ----------
    count, scored
        How many cells there are, and how many have their mass. The others are the next wave.
    expected_count
        A rough forecast of the final count, or 0 for a small grid.
    log_mass_so_far
        The log of the total mass of the scored cells.
    log_outside
        The log of the share that decides where the flood stops.
    is_scan
        Whether it is a fit's first.
    is_placed
        Whether the spacing is the one that the posterior asked for, and not a step toward it.
    sums, bends, neighbours
        After `measure`: what `sum_cells`, `survey_bends` and `find_neighbours` give.
    gap, unresolved, tails, unresolved_by_axis
        After `measure`: the parts of the error, and the second for each axis.
    """

    def __init__(
        self,
        dimensions: Sequence[Dimension],
        placements: Sequence[Placement],
        axes: Axes,
        outside: float,
        may_find_modes: bool,
    ) -> None:
        self.dimensions = dimensions
        self.placements = placements
        self.axes = axes
        self.outside = outside
        self.jumping_axes = [axis for axis, each in enumerate(dimensions) if each.has_jumps]
        self.log_outside = math.log(outside)
        if may_find_modes and self.jumping_axes:
            self.log_outside -= _DEPTH_WITH_JUMPS
        self.is_scan = False
        self.is_placed = False
        self.expected_count = 0.0
        self.count = 0
        self.scored = 0
        self.log_mass_so_far = _NO_MASS

    @classmethod
    def scan(cls, dimensions: Sequence[Dimension]) -> "Grid":
        """Where every fit starts: even nodes over the bulk of the prior."""
        placements, axes, seeds = _scan(tuple(dimensions))
        grid = cls(dimensions, placements, axes, SEARCH_OUTSIDE, may_find_modes=True)
        grid.is_scan = True
        grid.plant(*seeds)
        return grid

    def plant(self, nodes: Array, marks: Array, moved_to: Array, room: int = 0) -> None:
        """Start from the seeds `nodes[seed, axis]`, with room for at least a few times as many.

        They may be another grid's: `moved_to[node]` is where each node lies on this one.
        """
        room = max(room or _ROOM_PER_SEED * len(nodes), _LEAST_ROOM - 1)
        self.cells = empty_cells(self.axes, 1 << room.bit_length())
        self.count = 0
        for first in range(0, len(nodes), _CELLS_PER_CALL):
            part = slice(first, first + _CELLS_PER_CALL)
            self.count = plant(self.cells, self.count, nodes[part], marks[part], moved_to)

    def _grow(self, room: int) -> None:
        old = self.cells
        used = slice(self.count)
        self.plant(old.nodes[used], old.mark[used], np.arange(len(self.axes.latent)), room)
        self.cells.log_mass[used] = old.log_mass[used]
        self.cells.climber[used] = old.climber[used]

    @property
    def nodes(self) -> Array:
        """[cell, axis]: positions in the arrays of `axes`."""
        return self.cells.nodes[: self.count]

    @property
    def log_mass(self) -> Array:
        """[cell]: the log of the prior mass times the likelihood."""
        return self.cells.log_mass[: self.count]

    def points(self) -> tuple[Array, Array]:
        """The parameters' values as [axis, cell], and the log of each cell's prior mass."""
        return points(self.axes, self.nodes)

    @property
    def seconds_to_place(self) -> float:
        """The cost model's time for the nodes."""
        return _SECONDS_PER_NODE * len(self.axes.latent)

    @property
    def seconds_per_cell(self) -> float:
        """The cost model's time to find and measure a cell, beside its likelihood."""
        of_jumps = _SECONDS_PER_CELL_AND_JUMPING_AXIS * len(self.jumping_axes)
        return _SECONDS_PER_CELL_AND_AXIS * len(self.dimensions) + of_jumps

    def seconds_for_wave(self, cells: float) -> float:
        """The same for a wave of cells."""
        return _SECONDS_PER_WAVE + self.seconds_per_cell * cells

    def flood(self, log_mass: LogMass, seconds_to_score: float = math.inf) -> None:
        """Score each wave and expand it, until no new cell matters.

        `seconds_to_score` is what `log_mass` takes for one cell. Late, small waves follow a tail.
        If they cost less than their calls do, they advance by several nodes at once.
        """
        waves = 0
        while self.scored < self.count:
            wave = range(self.scored, self.count)
            for first in wave[::_CELLS_PER_CALL]:
                part = slice(first, min(first + _CELLS_PER_CALL, wave.stop))
                self.cells.log_mass[part] = log_mass(*points(self.axes, self.cells.nodes[part]))
            self.scored = wave.stop
            self.log_mass_so_far = absorb(self.cells, wave.start, wave.stop, self.log_mass_so_far)
            is_small = len(wave) * seconds_to_score < _SECONDS_PER_WAVE
            self._expand(wave, min(max(waves, 1), _MOST_REACH) if is_small else 1)
            waves += 1

    def _expand(self, wave: range, reach: int) -> None:
        log_floor = self.log_mass_so_far + self.log_outside
        for first in wave[::_CELLS_PER_EXPANSION]:
            stop = min(first + _CELLS_PER_EXPANSION, wave.stop)
            room = self.count + 2 * reach * len(self.dimensions) * (stop - first)
            if room >= len(self.cells.nodes):
                self._grow(room)
            self.count = expand(self.axes, self.cells, first, stop, self.count, log_floor, reach)

    def reopen(self, log_mass: Array) -> None:
        """Let `flood` go on as if the measured cells had these higher log masses.

        A sampled likelihood can be too low by chance, and so stop a flood early. The raised masses
        are compared with the measured total, so that more cells matter.
        """
        self.log_mass[:] = log_mass
        self.log_mass_so_far = self.sums.log_total
        self.cells.climber[: self.count] = NO_CELL  # The earlier climbs are over.
        self._expand(range(self.count), 1)

    def measure(self) -> None:
        """Sum the flooded cells, and set the three parts of the error."""
        self.neighbours = np.empty((self.count, len(self.dimensions), 2), np.int32)
        for first in range(0, self.count, _CELLS_PER_CALL):
            stop = min(first + _CELLS_PER_CALL, self.count)
            find_neighbours(self.cells, first, stop, self.neighbours)
        self.sums, self.bends = _sums_and_bends(self.axes, self.cells, self.neighbours)
        self.unresolved_by_axis = self.bends.unresolved.tolist()
        if self.jumping_axes and math.isfinite(self.sums.log_total):
            z = self.standardised()
            for axis in self.jumping_axes:
                nodes = self.nodes[:, axis]
                self.unresolved_by_axis[axis] = error_from_jumps(nodes, self.sums.mass, z)
        self.gap = max(self.sums.gap.tolist())
        self.unresolved = max(self.unresolved_by_axis)
        # The cells that were left out hold far less than their bound, so half of it is counted.
        self.tails = self.outside / 2 + self.sums.at_ends + _BEYOND_THE_RIM * self.bends.rim

    def span(self, axis: int) -> tuple[float, float]:
        """The range of one axis' nodes that hold any mass, on the latent scale."""
        part = self.axes.part(axis)
        used = self.axes.latent[part][self.sums.marginal[part] > 0]
        return used[0], used[-1]

    def standardised(self) -> Array:
        """[axis, cell]: the tracked quantities, in sds from their means."""
        tracked = self.axes.tracked[self.nodes.T]
        return (tracked - self.sums.mean[:, None]) / self.sums.sd[:, None]

    def marginals(self) -> tuple[list[Marginal], Array]:
        """Each axis over the nodes in use, and the cells' positions on those as [axis, cell]."""
        positions = np.empty((len(self.dimensions), self.count), np.int32)
        marginals = []
        for axis, dimension in enumerate(self.dimensions):
            used = slice(*count_from_first_node(self.nodes, axis, positions[axis]))
            values = self.axes.value[used].copy()
            mass = self.sums.marginal[used].copy()
            prior_mass = np.exp(self.axes.log_prior[used])
            marginals.append(Marginal.of(values, mass, prior_mass, dimension.prior.bounds))
        return marginals, positions


@kernel
def _sums_and_bends(axes: Axes, cells: Cells, neighbours: Array) -> tuple[Sums, Bends]:
    """Both come from one call, since on a small grid the calls cost more than the work."""
    count = len(neighbours)
    sums = sum_cells(axes, cells.nodes[:count], cells.log_mass[:count])
    return sums, survey_bends(axes, cells, neighbours, sums)


@lru_cache(maxsize=64)
def _scan(dimensions: tuple[Dimension, ...]) -> tuple[list[Placement], Axes, tuple]:
    """The first grid's placements and axes, and its seeds as `Grid.plant` takes them."""
    is_alone = sum(each.has_jumps for each in dimensions) == 1
    spacing = _SCAN_SPACING_OF_ONE_JUMPING if is_alone else _SCAN_SPACING_OF_MORE_JUMPING
    fine = Placement(0.0, _SCAN_STRETCH, spacing, _SCAN_WINDOW_OF_JUMPING)
    smooth_spacing = _SCAN_SPACING_OF_ONE if len(dimensions) == 1 else _SCAN_SPACING
    coarse = Placement(0.0, _SCAN_STRETCH, smooth_spacing)
    placements = [fine if each.has_jumps else coarse for each in dimensions]
    # With no posterior yet, an infinite sd gives every node a gain of one.
    axes = place_axes(dimensions, placements, [0.0] * len(dimensions), [math.inf] * len(dimensions))

    ball = np.zeros((1, 0), np.int32)  # [cell, axis], which gains one axis at a time
    squared_radius = np.zeros(1)
    for axis in range(len(dimensions)):
        nodes = np.flatnonzero(np.abs(axes.latent[axes.part(axis)]) <= _SCAN_REACH)
        nodes += axes.starts[axis]
        squared = squared_radius[:, None] + axes.latent[nodes] ** 2
        cell, node = np.nonzero(squared < _SCAN_RADIUS**2)
        ball = np.concatenate([ball[cell], nodes[node, None]], axis=1, dtype=np.int32)
        squared_radius = squared[cell, node]
    marks = np.full(len(ball), WAITING, np.int8)
    return placements, axes, (ball, marks, np.arange(len(axes.latent)))
