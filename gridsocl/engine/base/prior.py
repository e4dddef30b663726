"""A prior as the engine needs it: the value at each point of a standard normal latent scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from gridsocl.engine.base.jit import Array

_LARGEST = 1e100  # so that squares stay finite


@dataclass(frozen=True, eq=False)
class Shape:
    """A distribution before its location and scale. Priors of one shape share what is cached."""

    name: str
    lower: float
    upper: float
    below: Callable[[Array], Array]  # the value with this probability below it
    above: Callable[[Array], Array]
    farthest: int = 37  # the latent distance up to which those two can be asked
    direct: Callable[[Array], Array] | None = None  # the value at a latent point, if it is simple

    def value(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            if self.direct:
                return self.direct(x)
            flat = np.ravel(x)
            tail, is_low, values = special.ndtr(-np.abs(flat)), flat < 0, np.empty(len(flat))
            for side, quantile in ((is_low, self.below), (~is_low, self.above)):
                if side.any():
                    values[side] = quantile(tail[side])
        inside = np.nextafter([self.lower, self.upper], [math.inf, -math.inf])
        return np.clip(values, *inside).reshape(np.shape(x))

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The latent range over which the values can be computed."""
        ends = []
        for sign in (-1, 1):
            values = self.value(sign * np.arange(self.farthest + 1.0))
            is_sound = (sign * np.diff(values) >= 0) & (np.abs(values[1:]) < _LARGEST)
            ends.append(float(sign * np.r_[is_sound, False].argmin()))
        return ends[0], ends[1]

    @cached_property
    def finite_moments(self) -> int:
        """2 if the variance is finite, 1 if only the mean is, else 0: from the tails' power."""
        powers = [math.inf]
        for end, bound in zip(self.reach, (self.lower, self.upper), strict=True):
            if math.isinf(bound):
                x = np.array([end - math.copysign(1, end), end])
                rise = np.diff(np.log(np.abs(self.value(x)) + 1e-300))[0]
                powers.append(-np.diff(special.log_ndtr(-np.abs(x)))[0] / max(rise, 1e-300))
        return sum(min(powers) > order + 0.01 for order in (1, 2))


@dataclass(frozen=True)
class Prior:
    shape: Shape
    loc: float = 0.0
    scale: float = 1.0

    @property
    def bounds(self) -> tuple[float, float]:
        return self.loc + self.scale * self.shape.lower, self.loc + self.scale * self.shape.upper

    def value(self, x: Any) -> Array:
        low, high = self.shape.reach
        return self.loc + self.scale * self.shape.value(np.minimum(np.maximum(x, low), high))

    def latent(self, values: Any) -> Array:
        """The inverse of `value`, near enough for placing points."""
        x = np.linspace(*self.shape.reach, 2401)
        return np.interp(values, self.value(x), x)


PriorOrFixed = Prior | float
