"""A distribution on the line, as a piecewise linear cumulative probability, and its intervals."""

import math
from typing import Any, Final, NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array, inline, lean_kernel

_CANDIDATES: Final = 400  # for the shortest interval, whose length hardly changes near the best
_CENTRAL_NUDGE: Final = 1e-2  # picks the central interval on a flat density, where all tie
_NEAR_A_BOUND = 2e-4  # of an interval's length
_NARROWEST_STEP = 1e-12  # relative to its value: a narrower one is mostly rounding

# Ripples of numerical size are no modes.
_LEAST_PIECE = 1e-3  # of a set's mass, for a piece to be listed
_CLEARLY_SHORTER = 0.98  # of one interval's length, for several pieces to be reported

_TINY: Final = 1e-300  # stands in for a step with no width or no mass, which cannot divide


class Curve(NamedTuple):
    """A distribution's cumulative probability at closely spaced values.

    Attributes
    ----------
    values, cdf
        Both ascending. The probability is linear between them.
    bounds
        Of the support, which the values may only approach.
    """

    values: Array
    cdf: Array
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def of_sample(cls, values: Array, weight: Array) -> "Curve":
        """The curve through the middle of each weighted value's step."""
        order = np.argsort(values)
        return cls(values[order], (np.cumsum(weight[order]) - weight[order] / 2) / weight.sum())

    @classmethod
    def mixture(cls, parts: list[tuple[float, "Curve"]]) -> "Curve":
        """The mixture of curves, from pairs of a weight and a curve."""
        values = np.unique(np.concatenate([curve.values for _, curve in parts]))
        values = np.unique([np.nextafter(values, -np.inf), values])  # A point mass is a step.
        cdf = np.sum([share * curve.probability_below(values) for share, curve in parts], axis=0)
        lowers, uppers = zip(*(curve.bounds for _, curve in parts), strict=True)
        return cls(values, cdf / cdf[-1], (min(lowers), max(uppers)))

    def quantile(self, probability: Any) -> Any:
        """The value with this probability below it, for a number or an array."""
        return np.interp(probability, self.cdf, self.values)

    def draws(self, levels: Array) -> Array:
        """`quantile` at many levels between 0 and 1. It is quicker where they are in no order."""
        found = np.empty(len(levels))
        _quantiles(self.values, self.cdf, levels, found)
        return found

    def probability_below(self, value: Any) -> Any:
        """The cumulative probability, for a number or an array."""
        return np.interp(value, self.values, self.cdf, left=0.0)

    def density(self) -> tuple[Array, Array]:
        """The centres of the steps, and the density on each."""
        widths = np.diff(self.values)
        centres = self.values[1:] - widths / 2
        is_wide = widths > _NARROWEST_STEP * np.abs(self.values[1:])
        return centres[is_wide], np.diff(self.cdf)[is_wide] / widths[is_wide]

    def shortest_interval(self, mass: float) -> tuple[float, float]:
        """The ends of the shortest single interval that holds `mass`."""
        return self._to_bounds(*_shortest_interval(self.values, self.cdf, float(mass)))

    def highest_density(self, mass: float) -> list[tuple[float, float]]:
        """The smallest set that holds `mass`, as one interval for each mode that it reaches."""
        masses = np.diff(self.cdf)
        widths = np.diff(self.values)
        densest_first = np.argsort(-masses / np.maximum(widths, _TINY), kind="stable")
        count = np.searchsorted(np.cumsum(masses[densest_first]), mass) + 1
        is_inside = np.zeros(len(masses), bool)
        is_inside[densest_first[:count]] = True
        ends = np.flatnonzero(np.diff(is_inside, prepend=False, append=False)).reshape(-1, 2)
        ends = ends[np.diff(self.cdf[ends]).ravel() > _LEAST_PIECE * mass]
        low, high = self.shortest_interval(mass)
        if len(ends) < 2 or widths[is_inside].sum() > _CLEARLY_SHORTER * (high - low):
            return [(low, high)]
        return [self._to_bounds(start, stop) for start, stop in self.values[ends].tolist()]

    def _to_bounds(self, low: float, high: float) -> tuple[float, float]:
        """Nodes only approach a bound, but an interval that runs to the last one means it."""
        lower, upper = self.bounds
        near = _NEAR_A_BOUND * (high - low)
        if low - lower < near:
            low = lower
        if upper - high < near:
            high = upper
        return low, high


@lean_kernel
def _shortest_interval(values: Array, cdf: Array, mass: float) -> tuple[float, float]:
    best = 0.0, 0.0
    shortest = math.inf
    low_step = 0
    high_step = 0
    for candidate in range(_CANDIDATES + 1):
        share = candidate / _CANDIDATES  # of the mass outside the interval, which lies below it
        below = share * (1 - mass)
        low, low_step = _quantile_after(values, cdf, below, low_step)
        high, high_step = _quantile_after(values, cdf, below + mass, high_step)
        length = (high - low) * (1 + _CENTRAL_NUDGE * (share - 0.5) ** 2)
        if length < shortest:
            best = low, high
            shortest = length
    return best


@lean_kernel
def _quantiles(values: Array, cdf: Array, levels: Array, out: Array) -> None:
    for i in range(len(levels)):
        # This bisection has no branch that depends on the level, so none is mispredicted.
        step = 0
        n_steps = len(cdf) - 1  # from `step` on, among which the level lies
        while n_steps > 1:
            half = n_steps // 2
            step += half * (cdf[step + half] <= levels[i])
            n_steps -= half
        out[i], _ = _quantile_after(values, cdf, levels[i], step)


@inline
def _quantile_after(values: Array, cdf: Array, level: float, step: int) -> tuple[float, int]:
    """The quantile at `level`, and the step that it is in, searching upward from `step`."""
    while step < len(cdf) - 2 and cdf[step + 1] <= level:
        step += 1
    share = min(max(level - cdf[step], 0.0) / max(cdf[step + 1] - cdf[step], _TINY), 1.0)
    return values[step] + share * (values[step + 1] - values[step]), step
