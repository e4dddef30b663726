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
        return (
            np.minimum(np.maximum(above - below, -self.reach), self.reach) if self.bounds else value
        )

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
        return np.zeros(x.shape)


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

    @cached_property
    def span(self) -> Array:
        """The least and the greatest value that the prior finds plausible."""
        if self.is_fixed:
            return np.full(2, self.source)
        return self.link.value(np.array([self.placement.start, self.placement.stop]))

    @cached_property
    def arguments(self) -> dict[str, float]:
        """The distribution's shapes, then `loc` and `scale`."""
        shapes = (self.source.dist.shapes or "").replace(",", " ").split()
        defaults = dict.fromkeys(shapes, math.nan) | {"loc": 0.0, "scale": 1.0}
        return defaults | dict(zip(defaults, self.source.args, strict=False)) | self.source.kwds

    def log_density(self, values: Array) -> Array:
        """The log density, taken as zero density where rounding has put a node on a pole."""
        *shapes, loc, scale = self.arguments.values()
        if self.source.dist.name == "uniform":
            return np.full(len(values), -math.log(scale))
        # The hook that subclasses define: the checks in `logpdf` cost a third of a small fit.
        with np.errstate(all="ignore"):
            standard = (values - loc) / scale
            density = self.source.dist._logpdf(
                standard, *(np.full(len(values), s, float) for s in shapes)
            )
        return np.where(density < np.inf, density - math.log(scale), -np.inf)
