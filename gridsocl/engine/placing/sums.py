"""The trapezoid rule's sums over a grid's cells, and how they change when nodes are dropped.

The statistics are the log total, and the mean and sd of what each axis *tracks*: its parameter,
or a stand-in if it has no sd. One with influence function f (see `influence`) changes, when an axis
loses every other node, by the alternating sum

    gap = sum over cells of (-1)^k mass f,    where k is the cell's node on that axis.

Axes are also halved together, as a chequerboard, with the sum of their k. That is what shows a thin
ridge that runs between the axes. On a smooth integrand the rule's error falls faster than any power
of the spacing (Trefethen and Weideman 2014), so the full grid's error is well below its gap.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, allocating_helper, helper
from gridsocl.engine.placing.axes import Axes

# So many nodes like the last one are taken to lie past the end of an axis. That covers a tail that
# falls by a tenth at each node. More would cover slower tails, but overstate the error of others.
_BEYOND_AN_END: Final = 10
_LEAST_SD: Final = 1 / 8  # of the spacing: one node cannot tell how narrow a peak is
_TINY_SD: Final = 1e-150  # so that z stays finite where neighbouring values are equal


class Sums(NamedTuple):
    """The posterior on a grid."""

    log_total: float
    mass: Array  # by cell, summing to one
    marginal: Array  # by node, summing to one on each axis
    centre: Array  # by axis: the latent mean
    spread: Array  # the latent sd
    mean: Array  # of the tracked quantity
    sd: Array
    gap: Array  # the largest, over the statistics and the halvings that the axis is part of
    at_ends: float  # the share of the mass or of a variance that may lie past the axes' ends


@allocating_helper
def sum_cells(axes: Axes, nodes: Array, log_mass: Array) -> Sums:
    """Sum over the cells at `nodes[cell, axis]`."""
    n_axes = nodes.shape[1]
    mass = np.empty(len(log_mass))
    vecmath.copy(log_mass, mass)
    log_total = vecmath.normalise_logs(mass)

    # Bit a of a cell's parity says whether its node on axis a is odd.
    by_parity = np.zeros((1 << n_axes, len(axes.latent)))
    for cell in range(len(nodes)):
        parity = 0
        for axis in range(n_axes):
            parity |= (nodes[cell, axis] & 1) << axis
        for axis in range(n_axes):
            by_parity[np.uint32(parity), np.uint32(nodes[cell, axis])] += mass[cell]
    marginal = np.zeros(len(axes.latent))
    for parity in range(len(by_parity)):
        for node in range(len(marginal)):
            marginal[node] += by_parity[parity, node]

    centre = np.zeros(n_axes)
    spread = np.zeros(n_axes)
    mean = np.zeros(n_axes)
    sd = np.zeros(n_axes)
    gap = np.zeros(n_axes)
    at_ends = 0.0
    influence = np.empty((len(by_parity), 3))
    for axis in range(n_axes):
        first = axes.starts[axis]
        stop = axes.starts[axis + 1]
        centre[axis], spread[axis] = _mean_and_sd(axes.latent[first:stop], marginal[first:stop])
        mean[axis], sd[axis] = _mean_and_sd(axes.tracked[first:stop], marginal[first:stop])
        for parity in range(len(by_parity)):
            part = by_parity[parity, first:stop]
            _sum_influences(axes.tracked[first:stop], part, mean[axis], sd[axis], influence[parity])
        _raise_gaps(influence, gap)
        for node in (first, stop - 1):
            if marginal[node] > 0:
                z = (axes.tracked[node] - mean[axis]) / sd[axis]
                at_ends += _BEYOND_AN_END * marginal[node] * (1 + z * z)
    return Sums(log_total, mass, marginal, centre, spread, mean, sd, gap, at_ends)


@helper
def _mean_and_sd(values: Array, mass: Array) -> tuple[float, float]:
    mean = vecmath.dot(values, mass)
    variance = vecmath.scatter(mass, values, mean)
    peak = 0
    for i in range(len(mass)):
        if mass[i] > mass[peak]:
            peak = i
    spacing = (values[min(peak + 1, len(mass) - 1)] - values[max(peak - 1, 0)]) / 2
    return mean, max(math.sqrt(variance), _LEAST_SD * spacing, _TINY_SD)


@helper
def _sum_influences(values: Array, mass: Array, mean: float, sd: float, out: Array) -> None:
    """Fill `out` with the sum of mass times influence: on the total, the mean and the sd."""
    vecmath.fill(out, 0.0)
    for i in range(len(mass)):
        if mass[i] > 0:  # An empty node's z may overflow.
            z = (values[i] - mean) / sd
            out[0] += mass[i]
            out[1] += mass[i] * z
            out[2] += mass[i] * (z * z - 1) / 2


@helper
def _raise_gaps(influence: Array, out: Array) -> None:
    """Raise each axis' gap in `out` to cover the sums `influence[parity, statistic]`."""
    for halved in range(1, len(influence)):  # Its bits say which axes are halved.
        for statistic in range(influence.shape[1]):
            change = 0.0
            for parity in range(len(influence)):
                sign = 1
                for axis in range(len(out)):
                    if (parity & halved) >> axis & 1:
                        sign = -sign
                change += sign * influence[parity, statistic]
            for axis in range(len(out)):
                if halved >> axis & 1:
                    out[axis] = max(out[axis], abs(change))
