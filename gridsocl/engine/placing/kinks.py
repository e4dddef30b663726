"""Closer nodes along the parameters in which what a learner computes has a kink.

A grid's error is measured on the likelihood. A state or a regressor is summed over the same cells,
and it may have a kink that the likelihood hardly feels. At a kink the trapezoid rule converges only
as the square of the spacing:

    error of the quantity's mean, in its sds  ≈  c (spacing / the parameter's sd)^2.

Nothing measures that error, so the spacing is set from the tolerance, as far as that is cheap.
"""

import math

from gridsocl.engine.placing.grid import Grid

_ERROR_AT_A_KINK = 0.3  # c, for a quantity that is flat on one side of a kink in the tail
_MOST_SECONDS = 0.02  # of the cost model
_MOST_CELLS = 1 << 16  # they are all stored with the result
_LEAST_ZOOM = 1.25  # a smaller one is not worth another grid


def affordable_cells(seconds_per_cell: float) -> float:
    """How large a grid may grow for the sake of its queries."""
    return min(_MOST_SECONDS / seconds_per_cell, _MOST_CELLS)


def zooms_for_kinks(grid: Grid, tolerance: float, seconds_per_cell: float) -> list[float]:
    """By axis, how many times closer a measured grid's nodes should be. Empty if it will do."""
    kinked_axes = [axis for axis, each in enumerate(grid.dimensions) if each.has_kinks]
    if not kinked_axes:
        return []
    affordable = (affordable_cells(seconds_per_cell) / grid.count) ** (1 / len(kinked_axes))
    spacing_in_sds = math.sqrt(tolerance / _ERROR_AT_A_KINK)
    zooms = [1.0] * len(grid.dimensions)
    for axis in kinked_axes:
        spacing = grid.placements[axis].spacing_at(grid.sums.centre[axis])
        wanted = spacing / grid.sums.spread[axis] / spacing_in_sds
        zooms[axis] = max(min(wanted, affordable), 1.0)
    return zooms if max(zooms) > _LEAST_ZOOM else []
