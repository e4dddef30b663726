"""One parameter's posterior: moments from its nodes, and intervals from between them."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, inline, kernel, lean_kernel

_FINE_NODES = 600
_STENCIL = 6
_INTERVALS = 400  # candidates for the shortest
_NOTHING = 1e-26  # of the peak


@cache
def _lagrange(width: int, parts: int) -> Array:
    """[step, node, part]: interpolation weights at `parts` points in each step of a stencil."""
    at = np.arange(width - 1)[:, None] + np.arange(parts) / parts
    nodes = np.arange(width)
    basis = [
        np.prod([(at - other) / (node - other) for other in nodes if other != node], axis=0)
        for node in nodes
    ]
    return np.ascontiguousarray(np.swapaxes(basis, 0, 1))


@helper
def _subdivide(heights: Array, weights: Array, slack: float, fine: Array) -> None:
    width, parts = weights.shape[1:]
    for i in range(len(heights) - 1):
        first = min(max(i + 1 - width // 2, 0), len(heights) - width)
        out = fine[i * parts : (i + 1) * parts]
        vecmath.fill(out, 0.0)
        for node in range(width):
            height, row = heights[first + node], weights[i - first, node]
            for part in range(parts):
                out[part] += height * row[part]
        # A polynomial rings beside a cliff, so it is held near its two nodes.
        low, high = min(heights[i], heights[i + 1]) - slack, max(heights[i], heights[i + 1]) + slack
        for part in range(parts):
            out[part] = min(max(out[part], low), high)
    fine[-1] = heights[-1]


@lean_kernel
def _interpolate(values: Array, mass: Array, weights: Array, out: Array) -> None:
    """Fill `out` with closely spaced values and the probability below each.

    Nodes are smooth functions of their position, so both are interpolated by position.
    """
    fine, cdf = out[0], out[1]
    floor = vecmath.largest(mass) * _NOTHING
    for i in range(len(mass)):
        fine[i] = vecmath.log_normal(max(mass[i], floor) / floor)
    _subdivide(fine[: len(mass)], weights, 0.3, cdf)
    _subdivide(values, weights, 0.0, fine)
    for i in range(len(cdf)):
        cdf[i] = vecmath.exp_below(cdf[i])
    before, below = cdf[0], 0.0
    cdf[0] = 0.0
    for i in range(1, len(cdf)):
        below += before + cdf[i]
        before, cdf[i], fine[i] = cdf[i], below, max(fine[i], fine[i - 1])
    vecmath.scale(cdf, 1 / below)


@inline
def _quantile_after(values: Array, cdf: Array, level: float, at: int) -> tuple[float, int]:
    """The quantile at `level`, and its step, searching upward from step `at`."""
    while at < len(cdf) - 2 and cdf[at + 1] <= level:
        at += 1
    share = min(max(level - cdf[at], 0.0) / max(cdf[at + 1] - cdf[at], 1e-300), 1.0)
    return values[at] + share * (values[at + 1] - values[at]), at


@lean_kernel
def _shortest_interval(values: Array, cdf: Array, mass: float) -> tuple[float, float]:
    best, shortest, low_at, high_at = (0.0, 0.0), math.inf, 0, 0
    for i in range(_INTERVALS + 1):
        share = i / _INTERVALS
        low, low_at = _quantile_after(values, cdf, share * (1 - mass), low_at)
        high, high_at = _quantile_after(values, cdf, share * (1 - mass) + mass, high_at)
        # On a flat density every interval ties, and the nudge picks the central one.
        length = (high - low) * (1 + 1e-2 * (share - 0.5) ** 2)
        if length < shortest:
            best, shortest = (low, high), length
    return best


@lean_kernel
def moments(values: Array, mass: Array) -> tuple[float, float]:
    total, variance = vecmath.total(mass), 0.0
    mean = vecmath.dot(values, mass) / total
    for i in range(len(mass)):
        variance += mass[i] * (values[i] - mean) ** 2
    return mean, math.sqrt(variance / total)


@lean_kernel
def _overlap(mass: Array, other: Array) -> float:
    shared = 0.0
    for i in range(len(mass)):
        shared += min(mass[i], other[i])
    return shared


@kernel
def share_between_nodes(position: Array, weight: Array, size: int) -> Array:
    """A histogram in which each point is split between the two nodes beside it."""
    mass = np.zeros(size)
    for i in range(len(position)):
        at = min(max(position[i], 0.0), size - 1.000001)
        mass[int(at)] += weight[i] * (1 - at % 1)
        mass[int(at) + 1] += weight[i] * (at % 1)
    vecmath.scale(mass, 1 / vecmath.total(mass))
    return mass


class Curve(NamedTuple):
    """A distribution on the line, as its cumulative probability at closely spaced values."""

    values: Array
    cdf: Array
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def of_sample(cls, values: Array, weight: Array) -> "Curve":
        order = np.argsort(values)
        return cls(values[order], (np.cumsum(weight[order]) - weight[order] / 2) / weight.sum())

    @classmethod
    def mixture(cls, parts: list[tuple[float, "Curve"]]) -> "Curve":
        values = np.unique(np.concatenate([curve.values for _, curve in parts]))
        values = np.unique([np.nextafter(values, -np.inf), values])  # a point is a step
        cdf = np.sum([share * curve.probability_below(values) for share, curve in parts], axis=0)
        lows, highs = zip(*(curve.bounds for _, curve in parts), strict=True)
        return cls(values, cdf / cdf[-1], (min(lows), max(highs)))

    def quantile(self, probability: Any) -> Any:
        return np.interp(probability, self.cdf, self.values)

    def probability_below(self, value: Any) -> Any:
        return np.interp(value, self.values, self.cdf, left=0.0)

    def density(self) -> tuple[Array, Array]:
        """The centres of the steps, and the density on each."""
        widths = np.diff(self.values)
        wide = widths > 1e-12 * np.abs(self.values[1:])  # narrower steps are mostly rounding
        return (self.values[1:] - widths / 2)[wide], np.diff(self.cdf)[wide] / widths[wide]

    def _to_bounds(self, low: float, high: float) -> tuple[float, float]:
        """Nodes only approach a bound, but an interval that runs to the last one means it."""
        (lower, upper), near = self.bounds, 2e-4 * (high - low)
        return lower if low - lower < near else low, upper if upper - high < near else high

    def shortest_interval(self, mass: float) -> tuple[float, float]:
        return self._to_bounds(*_shortest_interval(self.values, self.cdf, float(mass)))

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
        return [self._to_bounds(start, stop) for start, stop in self.values[ends].tolist()]


class Marginal(NamedTuple):
    """Posterior and prior mass at nodes. A moment that does not exist is inf, or NaN in sign."""

    values: Array
    mass: Array
    prior_mass: Array
    bounds: tuple[float, float]
    mean: float
    sd: float

    @classmethod
    def of(
        cls, values: Array, mass: Array, prior_mass: Array, bounds: tuple[float, float]
    ) -> "Marginal":
        return cls(values, mass, prior_mass, bounds, *moments(values, mass))

    @classmethod
    def of_sample(cls, values: Array, weight: Array) -> "Marginal":
        """The moments of weighted values, and their histogram."""
        mean, sd = moments(values, weight)
        if sd <= 1e-12 * abs(mean):
            return cls.fixed(mean)
        low, high = max(values.min(), mean - 8 * sd), min(values.max(), mean + 8 * sd)
        nodes = np.linspace(low, high, int(5 * (high - low) / sd) + 6)
        mass = share_between_nodes((values - low) / (nodes[1] - nodes[0]), weight, len(nodes))
        return cls(nodes, mass, np.zeros(len(nodes)), (-math.inf, math.inf), mean, sd)

    @classmethod
    def fixed(cls, value: float) -> "Marginal":
        return cls(np.array([value]), np.ones(1), np.ones(1), (value, value), value, 0.0)

    def with_moments(self, count: int) -> "Marginal":
        """The same, of which only the first `count` moments exist."""
        if count == 2:
            return self
        lower, upper = self.bounds
        infinite = upper if math.isfinite(lower) else lower if math.isfinite(upper) else math.nan
        return self._replace(mean=self.mean if count else infinite, sd=math.inf)

    @property
    def curve(self) -> Curve:
        size = len(self.values)
        if size == 1:
            return Curve(np.repeat(self.values, 2), np.array([0.0, 1.0]), self.bounds)
        parts = max(2, min(_FINE_NODES // size // 8 * 8, 64), 4 * (size < 300))
        out = np.empty((2, (size - 1) * parts + 1))
        _interpolate(self.values, self.mass, _lagrange(min(_STENCIL, size), parts), out)
        return Curve(out[0], out[1], self.bounds)

    @property
    def widths(self) -> Array:
        """The stretch of values that each node stands for."""
        if len(self.values) == 1:
            return np.ones(1)
        fine = self.curve.values
        parts = (len(fine) - 1) // (len(self.values) - 1)
        return np.maximum(np.gradient(fine)[::parts] * parts, 1e-300)

    @property
    def mode(self) -> float:
        if len(self.values) == 1:
            return float(self.values[0])
        curve = self.curve
        values, density = curve.density()
        # The outermost nodes hold too little mass for their density to be known.
        is_known = np.abs(curve.probability_below(values) - 0.5) < 0.5 - 1e-4
        return float(values[np.argmax(density * is_known)])

    @property
    def distance_from_prior(self) -> float:
        """Total variation distance."""
        return 1 - _overlap(self.mass, self.prior_mass)
