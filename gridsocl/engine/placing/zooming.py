"""Places the next grid, from what the last one measured.

Each axis is centred on the posterior and gets a zoom: how many times closer its nodes will be. Of
three rules, one applies to each axis.

    searching    The grid is not yet placed. Its spacing comes from the posterior's curvature.
    converging   The grid was placed, and missed its aims. A smooth integrand's log gap is about
                 proportional to the zoom, or to its square if it is Gaussian.
    jumping      The likelihood has jumps along the axis. Their error falls as 1 / zoom.

A grid is *placed* once no searching axis needs more than the largest zoom of one round. An axis
with jumps has no say in that. The first grid is a coarse *scan*. On one or two axes, a round's own
work costs about as much as its cells do, so a searching grid may *leap* to a far larger zoom.

Its *gap* is the change in its sums on dropping every other node (`sums`). Its *bends* are the
second differences of its log mass, and *unresolved* is the error that they or jumps may cause
(`bends`). Nodes are evenly spaced within a *stretch* of the centre, and spread out beyond (`axes`).

A grid is *planted* with *seeds*, which are its first cells, and *floods* from them by adding the
neighbours of each cell that matters. Its *box* is every combination of its axes' nodes (`cells`).

Nodes lie on the *latent* scale, where each prior is a standard normal. `sums.centre` and
`sums.spread` are the posterior's mean and sd on that scale. `sums.mean` and `sums.sd` are those of
the parameter, or of a stand-in if it has no sd.

With hidden trials, a cell's mass may be *sampled*: it is a particle filter's estimate. That comes
from short runs while the grid is flooded, and from longer ones after.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridsocl.engine.placing.axes import Placement, place_axes, rounded_placement
from gridsocl.engine.placing.bends import typical_bend, zoom_to_resolve
from gridsocl.engine.placing.cells import DROPPED, FORCED, choose_seeds
from gridsocl.engine.placing.grid import SEARCH_OUTSIDE, Grid

_MOST_ZOOM = 6.0  # in one round: a coarser grid says too little about where the next should be
_WORTH_A_FORECAST = 10_000  # cells: the grid after a smaller one is cheap to try
# Nodes spread out beyond this. Less takes more rounds on a ridge in the tail; more wastes cells.
_STRETCH_IN_SDS = 5.0
_WINDOW_MARGIN = 1.5  # prior sds past the last grid's cells, which a finer one seldom needs

# The least stretch, in nodes. A node is then at most a twelfth farther out than the one before.
# With jumps a narrow mode can be anywhere, so the nodes must spread out more slowly.
_LEAST_STRETCH = 12
_LEAST_STRETCH_WITH_JUMPS = 200
_LONG_STRETCH = 100  # beyond it, most of a whole axis' nodes would go unused

# Searching. By Poisson's summation formula, the gap in a Gaussian's total mass is about
# 2 exp(-pi^2 sd^2 / (2 spacing^2)). That in its sd is about ten times as much, at usual spacings.
_GAUSSIAN_GAP = 20
_SPACING_MARGIN = 0.9  # real posteriors are skewed
_CHEAP_SPACING_MARGIN = 0.68  # with two axes, twice the cells cost less than the round they spare
# With many axes, a grid that is only a step on the way can be this much coarser.
_SEARCH_SLACK = 1.5
_MANY_AXES = 3
_MOST_EXTRA_FOR_BENDS = 2.0  # a coarse grid overstates its bends

# Leaping.
_MOST_LEAP = 24.0  # a larger zoom is too uncertain
_LEAP_MARGIN = 0.9  # of the wanted spacing: the cells that it adds cost about what misses would
_SCAN_MARGIN = 0.4  # of its spacing in sds, as the scan understates how thin a curved ridge is
_MOST_SCAN_MARGIN = 0.8  # sds, as a posterior that is much narrower than the scan is less curved
_COARSEST_FOR_AN_SD = 2.5  # nodes that are more sds apart than this cannot measure a marginal's sd

# Converging. Each rule aims below the bound, since another round costs more than a few nodes do.
_GAP_MARGIN = 0.5
_BENDS_MARGIN = 1 / 3
_JUMPS_MARGIN = 0.7
_LARGEST_GAP = 0.5  # a larger one says only that the grid is too coarse
_MOST_ZOOM_FOR_GAP = 2.0  # which at least squares the gap
_MOST_ZOOM_FOR_BENDS = 2.0  # a ridge that is not yet resolved asks for more than it needs


class Aims(NamedTuple):
    """Bounds for the parts of the next grid's error, and allowances for sampled masses."""

    gap: float
    unresolved: float
    outside: float  # the share of the mass, or of any variance, that the cells may leave out
    # The part of a gap that may come from sampling. Only the converging rule subtracts it, so an
    # axis with jumps is zoomed for its whole gap.
    noise: float = 0.0
    # By axis, for what a gap does not show: kinks in queries (`kinks`), or steps in the tails
    # (`roughness`).
    least_zooms: Sequence[float] = ()
    are_cells_dear: bool = False  # whether each costs more than a round's own work does
    may_leap: bool = False  # whether the masses are smooth enough for their curvature to tell


def next_grid(grid: Grid, aims: Aims) -> Grid:
    """A grid that should meet the `aims`, or a step toward one, planted from a measured one."""
    zooms, is_placed = _leap(grid, aims) or _step(grid, aims)
    placements = [_placement(grid, axis, zoom) for axis, zoom in enumerate(zooms)]
    axes = place_axes(grid.dimensions, placements, grid.sums.mean.tolist(), grid.sums.sd.tolist())
    outside = aims.outside if is_placed else SEARCH_OUTSIDE
    # Even the first placed grid may yet find another mode.
    finer = Grid(grid.dimensions, placements, axes, outside, may_find_modes=not grid.is_placed)
    finer.is_placed = is_placed

    _carry_over(grid, aims, out=finer)
    return finer


def _step(grid: Grid, aims: Aims) -> tuple[list[float], bool]:
    """Each axis' zoom by its own rule, and whether the next grid is then placed."""
    zooms = []
    is_placed = True
    for axis, dimension in enumerate(grid.dimensions):
        if dimension.has_jumps:
            zooms.append(_zoom_for_jumps(grid, axis, aims))
        elif grid.is_placed:
            zooms.append(_zoom_to_converge(grid, axis, aims))
        else:
            zoom = max(_spacing_in_sds(grid, axis)) / _wanted_spacing(grid, aims)
            is_placed &= zoom <= _MOST_ZOOM
            zooms.append(_raised_for_bends(grid, axis, aims, zoom))
    for axis, least in enumerate(aims.least_zooms):
        zooms[axis] = max(zooms[axis], least)
    slack = _SEARCH_SLACK if not is_placed and len(zooms) >= _MANY_AXES else 1
    return [min(zoom / slack, _MOST_ZOOM) for zoom in zooms], is_placed


def _leap(grid: Grid, aims: Aims) -> tuple[list[float], bool] | None:
    """Each axis' zoom straight to a placed grid, and True; or None if there can be no such leap."""
    is_small = len(grid.dimensions) < _MANY_AXES and not grid.jumping_axes
    if grid.is_placed or not (aims.may_leap and is_small):
        return None
    if grid.is_scan and aims.are_cells_dear:  # A miss would cost more than a small step does.
        return None
    wanted = _wanted_spacing(grid, aims)
    if not aims.are_cells_dear:
        wanted *= _LEAP_MARGIN
    zooms = []
    for axis in range(len(grid.dimensions)):
        of_ridges, of_marginal = _spacing_in_sds(grid, axis)
        if grid.is_scan:
            of_ridges += min(_SCAN_MARGIN * of_ridges, _MOST_SCAN_MARGIN)
        zoom = max(of_ridges, min(of_marginal, _COARSEST_FOR_AN_SD)) / wanted
        if not zoom <= _MOST_LEAP:
            return None
        zooms.append(min(_raised_for_bends(grid, axis, aims, zoom), _MOST_LEAP))
    return zooms, True


def _carry_over(grid: Grid, aims: Aims, out: Grid) -> None:
    """Plant the grid `out` with the peaks of the last, and with its cells that will matter.

    Each old cell gets a mark. A DROPPED one is not planted, and a FORCED one has its neighbours
    added however light it looks. After a large grid, this also sets `out.expected_count`.
    """
    log_floor = grid.sums.log_total + min(out.log_outside, math.log(aims.outside))
    marks, moved_to = choose_seeds(
        grid.axes, grid.cells, grid.neighbours, log_floor, grid.is_scan, out.axes
    )
    if aims.noise:  # The short runs that flood the next grid may miss what long ones found here.
        marks[marks != DROPPED] = FORCED
    out.plant(grid.nodes, marks, moved_to)
    if grid.count > _WORTH_A_FORECAST:
        # Each old cell becomes as many new ones as its nodes are wider than the nearest new nodes.
        # The axes keep no widths, but `log_cover` is a width times a slowly changing density.
        new_per_old = np.exp(grid.axes.log_cover - out.axes.log_cover[moved_to])
        out.expected_count = float(new_per_old[grid.nodes[marks != DROPPED]].prod(axis=1).sum())


def _wanted_spacing(grid: Grid, aims: Aims) -> float:
    """In sds: the spacing at which a Gaussian's gap would be within the aim."""
    is_cheap = len(grid.dimensions) < _MANY_AXES and not aims.are_cells_dear
    margin = _CHEAP_SPACING_MARGIN if is_cheap else _SPACING_MARGIN
    return margin * math.pi / math.sqrt(2 * math.log(_GAUSSIAN_GAP / aims.gap))


def _spacing_in_sds(grid: Grid, axis: int) -> tuple[float, float]:
    """An axis' spacing at the posterior's centre, in sds of its ridges and of its marginal."""
    spacing = grid.placements[axis].spacing_at(grid.sums.centre[axis])
    # A Gaussian's bend is (spacing / sd)^2, and the typical bend is that across the ridges.
    bend = typical_bend(grid.bends.by_cell, grid.neighbours, axis)
    in_ridge_sds = math.sqrt(max(bend, 0.0))
    in_marginal_sds = spacing / min(grid.sums.spread[axis], 1)  # The prior's sd is 1.
    return in_ridge_sds, in_marginal_sds


def _raised_for_bends(grid: Grid, axis: int, aims: Aims, zoom: float) -> float:
    """A searching axis' `zoom`, or somewhat more if its bends ask for that."""
    return max(zoom, min(_zoom_for_bends(grid, axis, aims), _MOST_EXTRA_FOR_BENDS * zoom))


def _zoom_for_bends(grid: Grid, axis: int, aims: Aims) -> float:
    """What brings the error from bends within its aim.

    `bends.importance` is the mass at each size of bend, with more weight on an sd's tails.
    """
    return zoom_to_resolve(grid.bends.importance[axis], _BENDS_MARGIN * aims.unresolved)


def _zoom_to_converge(grid: Grid, axis: int, aims: Aims) -> float:
    """What brings a placed grid's gap and bends within their aims. It is at least 1."""
    zoom = 1.0
    gap = min(grid.sums.gap[axis] - aims.noise, _LARGEST_GAP)
    if gap > aims.gap:
        # A gap is taken to be 2 exp(-c / spacing), which falls more slowly than a Gaussian's. After
        # a zoom it is then 2 (gap / 2)^zoom.
        needed = math.log(_GAP_MARGIN * aims.gap / 2) / math.log(gap / 2)
        zoom = min(needed, _MOST_ZOOM_FOR_GAP)
    return max(zoom, min(_zoom_for_bends(grid, axis, aims), _MOST_ZOOM_FOR_BENDS))


def _zoom_for_jumps(grid: Grid, axis: int, aims: Aims) -> float:
    """What brings the unresolved error and the gap, noise included, within their aims."""
    excess = max(grid.unresolved_by_axis[axis] / aims.unresolved, grid.sums.gap[axis] / aims.gap)
    return max(excess / _JUMPS_MARGIN, 1.0)


def _placement(grid: Grid, axis: int, zoom: float) -> Placement:
    """Where one axis has its nodes on the next grid."""
    placement = grid.placements[axis]
    has_jumps = grid.dimensions[axis].has_jumps
    if zoom != 1:
        centre = float(grid.sums.centre[axis])
        spacing = placement.spacing_at(centre) / zoom
        least_stretch = _LEAST_STRETCH_WITH_JUMPS if has_jumps else _LEAST_STRETCH
        stretch = max(_STRETCH_IN_SDS * grid.sums.spread[axis], least_stretch * spacing)
        if grid.is_placed and not has_jumps:
            # A ridge is as thin in the tail as at the peak, but the tail's nodes are further apart.
            # So the stretch grows with the zoom, which refines the tails more than the centre.
            stretch = max(stretch, placement.stretch * zoom)
        placement = rounded_placement(centre, stretch, spacing)
    is_long = placement.stretch > _LONG_STRETCH * placement.spacing
    if is_long or len(grid.dimensions) >= _MANY_AXES:
        # Cells are looked up by their position in the box, which whole axes would make too large.
        # So the axis has nodes only in a window around the last grid's cells.
        low, high = grid.span(axis)
        placement = placement._replace(window=(low - _WINDOW_MARGIN, high + _WINDOW_MARGIN))
    return placement
