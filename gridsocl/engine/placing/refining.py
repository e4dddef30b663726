"""Refines a grid until its error is within a tolerance, where the likelihood has no noise.

    error = max(gap_share * gap, steps) + unresolved + tails

The parts are those of `grid`. The *gap* is the change on dropping every other node. Its share turns
it into the error of the grid that has them all, and depends on how smooth the integrand is.
*Unresolved* is what sharp bends or jumps may cost, and *tails* is what may lie outside the cells.
*Steps* is what low steps in a long tail may cost (`roughness`). They bend the log mass too little
to count as unresolved, and can cancel in a gap.

A grid is *planted* with its first cells. To *flood* it is to find and score all the cells that
matter, leaving out at most the share `outside`. It is *placed* once its spacing is the one that the
posterior asks for. A *zoom* is how many times closer the next grid's nodes are on an axis. A *leap*
zooms straight to a placed grid by the masses' curvature, which is no guide where there are steps.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from gridsocl.engine.placing.axes import Dimension
from gridsocl.engine.placing.grid import Grid
from gridsocl.engine.placing.roughness import roughness_of_tails, zooms_for_steps
from gridsocl.engine.placing.zooming import Aims, next_grid

MOST_ROUNDS = 40  # far more than any fit has needed: it only ends one that cannot converge
_LOOSEST_GAP = 0.1  # a grid with a larger gap may not have found the posterior's shape
# A smaller share of the gap stops on a coarser grid, at more risk of understating its error.
# With no kink in the likelihood or the priors, the trapezoid rule converges exponentially.
_SMOOTH_GAP_SHARE = 0.3
_SMOOTH_PRIORS = {"uniform", "norm", "halfnorm", "lognorm", "beta", "gamma", "expon", "truncnorm"}
_KINKED_GAP_SHARE = 0.5  # with three or more axes, where the gap is the largest of many

# A smooth integrand converges within a few placed grids. One that does not has ridges so thin that
# they act as steps, as far out in a long tail, and its gap is then counted in full.
_ROUNDS_IF_SMOOTH = 3

# Shares of the tolerance. The three parts are seldom all at their bounds.
_GAP_AIM = 0.5
_UNRESOLVED_AIM = 0.5
_OUTSIDE_AIM = 0.2
_BLAME_TAILS_BELOW = 0.5  # a round whose other parts come to less failed by its tails
_WIDENING = 4  # how many times less is left out, after a round that failed by its tails


def gap_share_for(dimensions: Sequence[Dimension], is_smooth: bool) -> float:
    """A grid's error as a share of its gap. `is_smooth` is whether the likelihood has no kink."""
    if is_smooth and all(each.prior.shape.name in _SMOOTH_PRIORS for each in dimensions):
        return _SMOOTH_GAP_SHARE
    return _KINKED_GAP_SHARE if len(dimensions) > 2 else 1.0


def aims_for(tolerance: float, gap_share: float) -> Aims:
    """The parts of a grid's error that should bring it within a tolerance."""
    gap = min(_GAP_AIM * tolerance / gap_share, _LOOSEST_GAP)
    return Aims(gap, _UNRESOLVED_AIM * tolerance, _OUTSIDE_AIM * tolerance)


def refinements(
    grid: Grid,
    flood: Callable[[Grid], None],
    tolerance: float,
    gap_share: float,
    has_steps: bool = False,
    are_cells_dear: bool = False,
) -> Iterator[tuple[Grid, float]]:
    """Ever finer measured grids, each with its error. They end after `MOST_ROUNDS`.

    Parameters
    ----------
    grid
        The first, which is planted but not flooded.
    flood
        Floods a grid. It can raise `GridTooLargeError`, as placing one can.
    tolerance
        The error that the grids aim at.
    gap_share
        From `gap_share_for`.
    has_steps
        Whether to look for steps.
    are_cells_dear
        Whether a round's cells cost far more than its own work, so that spare ones are a waste.
    """
    outside = aims_for(tolerance, gap_share).outside
    placed_rounds = 0
    for _ in range(MOST_ROUNDS):
        flood(grid)
        grid.measure()
        if grid.is_placed:
            placed_rounds += 1
        if placed_rounds > _ROUNDS_IF_SMOOTH:
            gap_share = 1.0
        of_spacing = gap_share * grid.gap
        least_zooms: Sequence[float] = ()
        if has_steps and grid.is_placed:
            roughness = roughness_of_tails(grid.nodes.T, grid.sums.mass, grid.standardised())
            of_steps = roughness.max(axis=1)
            of_spacing = max(of_spacing, of_steps.max())
            # Much of a coarse grid's roughness is smooth, and falls faster than a step's would.
            least_zooms = [math.sqrt(zoom) for zoom in zooms_for_steps(of_steps, tolerance)]
        inside = of_spacing + grid.unresolved
        yield grid, inside + grid.tails
        if grid.is_placed and inside < _BLAME_TAILS_BELOW * tolerance:
            outside /= _WIDENING
        aims = aims_for(tolerance, gap_share)._replace(
            outside=outside,
            least_zooms=least_zooms,
            are_cells_dear=are_cells_dear,
            may_leap=not has_steps,
        )
        grid = next_grid(grid, aims)
