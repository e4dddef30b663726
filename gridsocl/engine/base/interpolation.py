"""A cumulative probability between the nodes of a marginal, for quantiles and intervals.

A grid's nodes are about an sd apart, which is enough for sums but not for a quantile. The nodes'
values and log masses are both smooth functions of their position along the axis. So each is
interpolated by position, with a local Lagrange polynomial, and the fine masses are summed by the
trapezoid rule.
"""

from functools import cache
from typing import Final

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, lean_kernel

_STENCIL: Final = 6  # nodes under each polynomial: wider ones ring more, and gain little
_NOTHING: Final = 1e-26  # of the peak: a floor that keeps the log masses finite and near each other
_OVERSHOOT: Final = 0.3  # nats that a log mass may pass its two nodes by, as at a summit

# The parts that each step between nodes is cut into.
_FINE_VALUES = 600  # in all, if the bounds below allow
_MOST_PARTS = 64
_VECTOR = 8  # parts come in whole vectors where they can
_FEW_PARTS = 4
_FEWEST_PARTS = 2  # for an axis that has half the fine values already


def interpolate(values: Array, mass: Array) -> tuple[Array, Array]:
    """Closely spaced values and the probability below each, from two or more nodes.

    Each step between nodes is cut into the same number of parts.
    """
    size = len(values)
    least = _FEW_PARTS if 2 * size < _FINE_VALUES else _FEWEST_PARTS
    parts = max(min(_FINE_VALUES // size // _VECTOR * _VECTOR, _MOST_PARTS), least)
    fine_values = np.empty((size - 1) * parts + 1)
    cdf = np.empty(len(fine_values))
    weights = _lagrange(min(_STENCIL, size), parts)
    _interpolate(values, mass, weights, np.empty(size), fine_values, cdf)
    return fine_values, cdf


@cache
def _lagrange(width: int, parts: int) -> Array:
    """[step, node, part]: interpolation weights at `parts` points in each step of `width` nodes.

    Nodes of no weight fill a whole stencil, since a loop of a fixed length can be unrolled.
    """
    position = np.arange(width - 1)[:, None] + np.arange(parts) / parts
    nodes = np.arange(width)
    basis = [
        np.prod([(position - other) / (node - other) for other in nodes if other != node], axis=0)
        for node in nodes
    ]
    weights = np.zeros((width - 1, _STENCIL, parts))
    weights[:, :width] = np.swapaxes(basis, 0, 1)
    return weights


@lean_kernel
def _interpolate(
    values: Array, mass: Array, weights: Array, scratch: Array, out_values: Array, out_cdf: Array
) -> None:
    _subdivide(values, weights, 0.0, out_values)
    for i in range(1, len(out_values)):
        out_values[i] = max(out_values[i], out_values[i - 1])

    log_mass = scratch
    floor = vecmath.largest(mass) * _NOTHING
    for node in range(len(mass)):
        log_mass[node] = vecmath.log_unchecked(max(mass[node], floor) / floor)
    _subdivide(log_mass, weights, _OVERSHOOT, out_cdf)
    _accumulate(out_cdf)


@helper
def _subdivide(heights: Array, weights: Array, overshoot: float, out: Array) -> None:
    """Fill `out` with the `heights` and the points between them."""
    width = len(weights) + 1
    parts = weights.shape[2]
    last = len(heights) - 1
    for step in range(last):
        first = min(max(step + 1 - width // 2, 0), len(heights) - width)
        between = out[step * parts : (step + 1) * parts]
        own_weights = weights[step - first]
        # A polynomial rings beside a cliff, so it is held near its two nodes.
        low = min(heights[step], heights[step + 1]) - overshoot
        high = max(heights[step], heights[step + 1]) + overshoot
        for part in range(parts):
            height = 0.0
            for node in range(_STENCIL):
                height += heights[min(first + node, last)] * own_weights[node, part]
            between[part] = min(max(height, low), high)
    out[-1] = heights[-1]


@helper
def _accumulate(out: Array) -> None:
    """Turn the log densities in `out` into the probability below each."""
    for i in range(len(out)):
        out[i] = vecmath.exp_unchecked(out[i])
    previous = out[0]
    below = 0.0
    out[0] = 0.0
    for i in range(1, len(out)):
        below += previous + out[i]
        previous = out[i]
        out[i] = below
    vecmath.scale(out, 1 / below)
