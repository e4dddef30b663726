"""Priors as the engine needs them: a density on an unbounded coordinate."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from gridsocl.engine.jit import Array


@dataclass(frozen=True)
class Link:
    """Maps a support onto the real line: by logit with two bounds, by log with one."""

    lower: float = -math.inf
    upper: float = math.inf

    @cached_property
    def bounds(self) -> int:
        return math.isfinite(self.lower) + math.isfinite(self.upper)

    @property
    def reach(self) -> float:
        """The largest coordinate whose value can still be told from a bound or from infinity."""
        return (1e100, 100.0, 30.0)[self.bounds]

    def coordinate(self, value: Any) -> Any:
        with np.errstate(divide="ignore"):
            above = np.log(value - self.lower) if math.isfinite(self.lower) else 0.0
            below = np.log(self.upper - value) if math.isfinite(self.upper) else 0.0
        return np.clip(above - below, -self.reach, self.reach) if self.bounds else value

    def value(self, x: Array) -> Array:
        if self.bounds == 2:
            return self.lower + (self.upper - self.lower) * special.expit(x)
        if self.bounds == 1:
            return self.lower + np.exp(x) if math.isfinite(self.lower) else self.upper - np.exp(-x)
        return x

    def log_slope(self, x: Array) -> Array:
        """log(d value / d coordinate)."""
        if self.bounds == 2:
            return math.log(self.upper - self.lower) - x - 2 * np.log1p(np.exp(-x))
        if self.bounds == 1:
            return x if math.isfinite(self.lower) else -x
        return np.zeros_like(x)


@dataclass(frozen=True)
class Placement:
    """Where to put nodes on a coordinate: densest within `scale` of `centre`."""

    centre: float
    scale: float
    start: float
    stop: float


@dataclass(frozen=True, eq=False)
class Prior:
    """A frozen scipy.stats distribution, or a number that fixes the parameter."""

    source: Any

    @cached_property
    def is_fixed(self) -> bool:
        return isinstance(self.source, float)

    @cached_property
    def link(self) -> Link:
        return Link() if self.is_fixed else Link(*map(float, self.source.support()))

    @cached_property
    def placement(self) -> Placement:
        quantiles = self.source.ppf([1e-7, 0.16, 0.5, 0.84, 1 - 1e-7])
        start, low, centre, high, stop = map(float, self.link.coordinate(quantiles))
        return Placement(centre, high - low, start, stop)

    def log_density(self, values: Array) -> Array:
        """The log density, taken as zero density where rounding has put a node on a pole."""
        with np.errstate(all="ignore"):
            density = self.source.logpdf(values)
        return np.where(density < np.inf, density, -np.inf)
