"""One parameter's posterior: moments from its nodes, and intervals from between them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import interpolate, special

from gridsocl.engine import vecmath
from gridsocl.engine.grid import Axis
from gridsocl.engine.jit import Array, inline, kernel, lean_kernel
from gridsocl.engine.refinement import moments

_FINE_NODES = 800
_STENCIL = 6
_INTERVALS = 400  # candidates for the shortest
_DEPTH = 60.0  # nats below the peak at which a density counts as nothing


@kernel
def subdivide(x: Array, heights: Array, parts: int) -> tuple[Array, Array]:
    """Interpolate each row of log densities by local polynomials, at `parts` points a step."""
    size = (len(x) - 1) * parts + 1
    fine_x, fine = np.empty(size), np.empty((len(heights), size))
    width = min(_STENCIL, len(x))
    newton = np.empty(width)
    for row in range(len(heights)):
        for i in range(len(x) - 1):
            first = min(max(i + 1 - width // 2, 0), len(x) - width)
            for j in range(width):
                newton[j] = heights[row, first + j]
            for order in range(1, width):
                for j in range(width - 1, order - 1, -1):
                    newton[j] = (newton[j] - newton[j - 1]) / (x[first + j] - x[first + j - order])
            # A polynomial rings beside a cliff, so it is held near its two nodes.
            low = min(heights[row, i], heights[row, i + 1]) - 0.3
            high = max(heights[row, i], heights[row, i + 1]) + 0.3
            for part in range(parts + 1):
                at = x[i] + (x[i + 1] - x[i]) * part / parts
                height = 0.0
                for j in range(width - 1, -1, -1):
                    height = height * (at - x[first + j]) + newton[j]
                fine_x[i * parts + part] = at
                fine[row, i * parts + part] = min(max(height, low), high)
    return fine_x, fine


@kernel
def _interpolated_cdf(x: Array, density: Array, parts: int) -> tuple[Array, Array]:
    peak, heights = 0.0, np.empty((1, len(x)))
    for i in range(len(x)):
        peak = max(peak, density[i])
    for i in range(len(x)):
        heights[0, i] = vecmath.log(max(density[i] / peak, math.exp(-_DEPTH)))
    fine_x, fine = subdivide(x, heights, parts)
    cdf = np.empty(len(fine_x))
    for i in range(len(cdf)):
        fine[0, i] = vecmath.exp(fine[0, i])
    cdf[0] = 0.0
    for i in range(1, len(cdf)):
        cdf[i] = cdf[i - 1] + (fine[0, i] + fine[0, i - 1]) * (fine_x[i] - fine_x[i - 1])
    total = cdf[-1]
    for i in range(len(cdf)):
        cdf[i] /= total
    return fine_x, cdf


@inline
def _quantile_after(values: Array, cdf: Array, level: float, at: int) -> tuple[float, int]:
    """The quantile at `level`, and its step, searching upward from step `at`."""
    while at < len(cdf) - 2 and cdf[at + 1] <= level:
        at += 1
    share = min(max(level - cdf[at], 0.0) / max(cdf[at + 1] - cdf[at], 1e-300), 1.0)
    return values[at] + share * (values[at + 1] - values[at]), at


@lean_kernel
def _shortest_interval(values: Array, cdf: Array, mass: float) -> tuple[float, float]:
    best, shortest, low_at, high_at = (0.0, 0.0), 1e308, 0, 0
    for i in range(_INTERVALS + 1):
        share = i / _INTERVALS
        low, low_at = _quantile_after(values, cdf, share * (1 - mass), low_at)
        high, high_at = _quantile_after(values, cdf, share * (1 - mass) + mass, high_at)
        # On a flat density every interval ties, and the nudge picks the central one.
        length = (high - low) * (1 + 1e-3 * (share - 0.5) ** 2)
        if length < shortest:
            best, shortest = (low, high), length
    return best


def floored_log(density: Array) -> Array:
    return np.log(np.maximum(density / density.max(), np.exp(-_DEPTH)))


@dataclass(frozen=True, eq=False)
class Curve:
    """A distribution on the line, as its cumulative probability at closely spaced values."""

    values: Array
    cdf: Array

    @classmethod
    def from_masses(cls, edges: Array, masses: Array) -> "Curve":
        cdf = np.zeros(len(edges))
        np.cumsum(masses, out=cdf[1:])
        return cls(edges, cdf / cdf[-1])

    @classmethod
    def mixture(cls, parts: list[tuple[float, "Curve"]]) -> "Curve":
        values = np.unique(np.concatenate([curve.values for _, curve in parts]))
        values = np.unique([np.nextafter(values, -np.inf), values])  # a point is a step
        cdf = np.sum([share * curve.probability_below(values) for share, curve in parts], axis=0)
        return cls(values, cdf / cdf[-1])

    @classmethod
    def point(cls, value: float) -> "Curve":
        return cls(np.array([value, value]), np.array([0.0, 1.0]))

    def quantile(self, probability: Any) -> Any:
        return np.interp(probability, self.cdf, self.values)

    def probability_below(self, value: Any) -> Any:
        return np.interp(value, self.values, self.cdf, left=0.0)

    def density(self) -> tuple[Array, Array]:
        """The centres of the steps, and the density on each."""
        widths = np.diff(self.values)
        wide = widths > 1e-9 * np.abs(self.values[1:])  # narrower steps are mostly rounding
        return (self.values[1:] - widths / 2)[wide], np.diff(self.cdf)[wide] / widths[wide]

    def shortest_interval(self, mass: float) -> tuple[float, float]:
        return _shortest_interval(self.values, self.cdf, float(mass))

    def highest_density(self, mass: float) -> list[tuple[float, float]]:
        """The smallest set holding `mass`, as one interval for each mode that it reaches."""
        masses, widths = np.diff(self.cdf), np.diff(self.values)
        order = np.argsort(-masses / np.maximum(widths, 1e-300), kind="stable")
        inside = np.zeros(len(masses), bool)
        inside[order[: np.searchsorted(np.cumsum(masses[order]), mass) + 1]] = True
        ends = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2)
        ends = ends[np.diff(self.cdf[ends]).ravel() > 1e-3 * mass]
        low, high = self.shortest_interval(mass)
        # Ripples of numerical size are no modes: pieces must be clearly shorter than one interval.
        if len(ends) < 2 or widths[inside].sum() > 0.98 * (high - low):
            return [(low, high)]
        return [(float(start), float(stop)) for start, stop in self.values[ends]]


@dataclass(frozen=True, eq=False)
class Marginal:
    axis: Axis
    mass: Array

    @cached_property
    def moments(self) -> tuple[float, float]:
        return moments(self.axis.values, self.mass)

    def cdf_matrix(self, points: Array) -> Array:
        """[node, point]: turns any masses on these nodes into a CDF, by sinc interpolation."""
        axis, nodes = self.axis, np.arange(len(self.axis))
        if len(axis) == 1:
            return 1.0 * (points >= axis.values[:, None])
        x = axis.link.coordinate(np.clip(points, axis.values[0], axis.values[-1]))
        position = interpolate.CubicHermiteSpline(axis.x, nodes, 1 / axis.step)(x)
        return 0.5 + special.sici(np.pi * (position - nodes[:, None]))[0] / np.pi

    @property
    def curve(self) -> Curve:
        axis = self.axis
        if len(axis) == 1:
            return Curve.point(axis.values[0])
        parts = max(2, _FINE_NODES // len(axis))
        x, cdf = _interpolated_cdf(axis.x, self.mass / axis.step, parts)
        edges = axis.link.value(x)
        # Nodes only approach a bound, but an interval that runs to the last one means the bound.
        near = 1e-3 * self.moments[1]
        edges[0] = axis.link.lower if edges[0] - axis.link.lower < near else edges[0]
        edges[-1] = axis.link.upper if axis.link.upper - edges[-1] < near else edges[-1]
        return Curve(edges, cdf)

    @property
    def mode(self) -> float:
        axis = self.axis
        if len(axis) == 1:
            return float(axis.values[0])
        x, heights = subdivide(axis.x, np.log(np.maximum(self.mass, 1e-300) / axis.step)[None], 64)
        return float(axis.link.value(x[(heights[0] - axis.link.log_slope(x)).argmax()]))

    @property
    def distance_from_prior(self) -> float:
        """Total variation distance."""
        return 1 - float(np.minimum(self.mass, np.exp(self.axis.log_prior)).sum())
