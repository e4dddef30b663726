"""How sharply the log mass bends from node to node, and what the trapezoid rule loses by it.

The change from dropping every other node (see `sums`) can vanish by chance where a thin ridge falls
between the nodes. Its curvature cannot. A cell's bend along an axis is the second difference

    b = 2 log m_k - log m_(k-1) - log m_(k+1),

which for a Gaussian is (spacing / sd)^2. By Poisson's summation formula, the rule's relative error
on that Gaussian is at most about 2 exp(-2 pi^2 / b) (Trefethen and Weideman 2014). Each cell is
charged that share of its *importance*, which is its mass times the largest *emphasis* of its nodes.
That is 1 + z^2 / 2, which bounds a node's influence on the total, a mean and an sd. Here z is in
sds from the mean of what the axis *tracks*: its parameter, or a stand-in if that has no sd.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, allocating_helper, helper, inline, lean_kernel
from gridsocl.engine.placing.axes import Axes
from gridsocl.engine.placing.cells import EXPANDED, NO_CELL, Cells
from gridsocl.engine.placing.sums import Sums

# Bends are gathered in classes, four to an octave.
_LEAST_BEND: Final = 0.5  # a gentler one costs under 1e-16
_MOST_BEND: Final = 1e3  # a sharper one is no less resolved
_CLASSES: Final = 48
_CREST_BEND: Final = 3.0  # from here a summit between two nodes can be well above both

_ERROR_FACTOR: Final = 3.0  # the Gaussian's 2, and half again for shapes that are not Gaussian
_LARGEST_SQUARE: Final = 1e200  # these two keep products finite
_LARGEST_HEIGHT: Final = 600.0
_NO_OVERLAP: Final = 1e-200

# The zooms that are tried. One below 1 lets an axis that is finer than it need be grow coarser.
_LEAST_ZOOM: Final = 0.7
_MOST_ZOOM: Final = 30.0
_ZOOM_STEP: Final = 1.06


class Bends(NamedTuple):
    """The bends of a grid's log mass."""

    by_cell: Array  # each cell's importance
    importance: Array  # [axis, class of bend]: its sum over the cells
    unresolved: Array  # by axis: the error that is to be feared from them
    rim: float  # the importance of the outermost cells, which were not expanded


@allocating_helper
def survey_bends(axes: Axes, cells: Cells, neighbours: Array, sums: Sums) -> Bends:
    """Measure the bends of the cells that have `neighbours[cell, axis, side]`."""
    count, n_axes, _ = neighbours.shape
    emphasis = np.empty(len(axes.latent))
    for axis in range(n_axes):
        for node in range(axes.starts[axis], axes.starts[axis + 1]):
            z = (axes.tracked[node] - sums.mean[axis]) / sums.sd[axis]
            emphasis[node] = 1 + min(z * z, _LARGEST_SQUARE) / 2

    log_likelihood = np.empty(count)
    by_cell = np.empty(count)
    for cell in range(count):
        log_prior = 0.0
        largest_emphasis = 1.0
        for axis in range(n_axes):
            own = np.uint32(cells.nodes[cell, axis])
            log_prior += axes.log_prior[own]
            largest_emphasis = max(largest_emphasis, emphasis[own])
        log_likelihood[cell] = cells.log_mass[cell] - log_prior
        by_cell[cell] = sums.mass[cell] * largest_emphasis

    by_class = np.zeros((n_axes, _CLASSES))
    rim = _gather(cells, neighbours, by_cell, log_likelihood, by_class)
    unresolved = np.empty(n_axes)
    for axis in range(n_axes):
        unresolved[axis] = _error_at_zoom(by_class[axis], 1.0)
    return Bends(by_cell, by_class, unresolved, rim)


@helper
def _gather(
    cells: Cells, neighbours: Array, by_cell: Array, log_likelihood: Array, out: Array
) -> float:
    """Add each cell's importance to `out[axis, class of bend]`. Returns that of the rim."""
    log_mass = cells.log_mass
    best = vecmath.largest(log_likelihood)
    rim = 0.0
    for cell in range(len(neighbours)):
        importance = by_cell[cell]
        if cells.mark[cell] != EXPANDED:
            rim += importance
            continue
        for axis in range(len(out)):
            below = neighbours[cell, axis, 0]
            above = neighbours[cell, axis, 1]
            if below == NO_CELL or above == NO_CELL:
                continue
            rise = log_mass[cell] - log_mass[np.uint32(below)]
            fall = log_mass[cell] - log_mass[np.uint32(above)]
            bend = min(rise + fall, _MOST_BEND)
            if not bend > _LEAST_BEND:
                continue
            to_summit = 1.0
            if bend > _CREST_BEND and min(rise, fall) >= 0:
                # The summit is between nodes. It is taken as twice as high as a parabola's, since
                # straighter walls raise it, but as no better than the best fit that was seen.
                height = min(abs(rise - fall), bend) ** 2 / bend / 4
                to_summit = math.exp(min(height, best - log_likelihood[cell], _LARGEST_HEIGHT))
            out[axis, _class_of(bend)] += importance * to_summit
    return rim


@inline
def _class_of(bend: float) -> int:
    """The exponent and two leading binary digits of a float: a logarithm that costs nothing."""
    bits = np.float64(bend / _LEAST_BEND).view(np.int64)
    # A float has 52 digits, of which this keeps two, and its exponent is offset by 1023.
    return (bits >> 50) - (1023 << 2)  # type: ignore[return-value]


@inline
def _top_of(bend_class: int) -> float:
    """The largest bend in a class."""
    return _LEAST_BEND * (1 << bend_class // 4) * (1 + (bend_class % 4 + 1) / 4)


@lean_kernel
def typical_bend(importance: Array, neighbours: Array, axis: int) -> float:
    """The bend of a Gaussian that is as wide as the ridges of `importance[cell]`.

    It comes from their *overlap* with themselves, which is the sum of the geometric means of cells
    that are n nodes apart. A Gaussian's is exp(-b n^2 / 8). Independent noise in the cells scales
    the overlaps at n = 1 and n = 2 alike, so it does not bias their ratio.
    """
    at_one = 0.0
    at_two = 0.0
    for cell in range(len(neighbours)):
        below = neighbours[cell, axis, 0]
        above = neighbours[cell, axis, 1]
        if above != NO_CELL:
            root_above = math.sqrt(importance[above])
            at_one += root_above * math.sqrt(importance[cell])
            if below != NO_CELL:
                at_two += root_above * math.sqrt(importance[below])
    if not at_two > _NO_OVERLAP:
        return math.inf
    return math.log(max(at_one, _NO_OVERLAP) / at_two) * 8 / (2**2 - 1**2)


@helper
def _error_at_zoom(importance: Array, zoom: float) -> float:
    """The error from one axis' `importance[class of bend]`, with `zoom` times the nodes."""
    error = 0.0
    for bend_class in range(len(importance)):
        if importance[bend_class] > 0:
            exponent = -2 * (math.pi * zoom) ** 2 / _top_of(bend_class)
            error += importance[bend_class] * _ERROR_FACTOR * vecmath.exp_unchecked(exponent)
    return error


@lean_kernel
def zoom_to_resolve(importance: Array, error: float) -> float:
    """How many times more nodes one axis needs, for its bends to cost no more than `error`."""
    zoom = _LEAST_ZOOM
    while _error_at_zoom(importance, zoom) > error and zoom < _MOST_ZOOM:
        zoom *= _ZOOM_STEP
    return zoom
