"""The mode of the learner's posterior density, between the nodes."""

import math

import numpy as np
from scipy import optimize
from scipy.interpolate import BarycentricInterpolator

from gridsocl.engine.grid import Grid
from gridsocl.engine.jit import Array

_WIDTH = 8


def joint_mode(grid: Grid, mass: Array) -> dict[str, float]:
    """Climb from the densest node, on polynomials through the nodes around each point."""
    axes = list(grid.axes.values())
    widths = np.ix_(*(axis.step * np.exp(axis.link.log_slope(axis.x)) for axis in axes))
    heights = np.log(np.maximum(mass.reshape(grid.shape), 1e-300) / math.prod(widths))
    heights = np.maximum(heights, heights.max() - 200)

    def depth(x: Array) -> float:
        firsts = [
            max(min(np.searchsorted(axis.x, at) - _WIDTH // 2, len(axis) - _WIDTH), 0)
            for axis, at in zip(axes, x, strict=True)
        ]
        patch = heights[tuple(slice(first, first + _WIDTH) for first in firsts)]
        for axis, at, first in zip(axes, x, firsts, strict=True):
            nodes = axis.x[first : first + _WIDTH]
            patch = BarycentricInterpolator(nodes, patch, rng=0)(at) if len(nodes) > 1 else patch[0]
        return -float(patch)

    peak = np.unravel_index(heights.argmax(), grid.shape)
    start = [axis.x[at] for axis, at in zip(axes, peak, strict=True)]
    near = [
        (axis.x[max(at - 4, 0)], axis.x[min(at + 4, len(axis) - 1)])
        for axis, at in zip(axes, peak, strict=True)
    ]
    found = optimize.minimize(depth, start, bounds=near).x if grid.size > 1 else np.array(start)
    return {n: float(a.link.value(x)) for (n, a), x in zip(grid.axes.items(), found, strict=True)}
