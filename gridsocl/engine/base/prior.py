"""A prior as the engine needs it: the value at each point of a standard normal latent scale.

    value(x) = loc + scale * quantile(Phi(x))

If x is a standard normal, the value has the prior. So every fit integrates against the same
density, on a scale with no bounds, whatever the user's priors are.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Final

import numpy as np
from scipy import special

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, lean_kernel

_FARTHEST = 37  # latent: beyond it, the chance of the tail underflows
_LARGEST = 1e100  # value, so that squares stay finite
_POWER_MARGIN = 0.01  # a measured power is not exact, and a Cauchy's 1 must not pass for more
_TABLE_REACH = 8.0  # no draw goes further
_TABLE_NODES_PER_SD = 512
_INVERSE_NODES = 2401  # about 30 to a latent sd
_BELOW_ONE: Final = 1 - 2**-53
_TINY = 1e-300  # keeps a log's argument or a divisor above 0


@dataclass(frozen=True, eq=False)
class Shape:
    """A distribution before its location and scale. Priors of one shape share what is cached.

    Attributes
    ----------
    name
        Of its family.
    lower, upper
        The bounds of its support.
    below, above
        The value with a given probability below it, and with it above. Each is precise in its tail.
    farthest
        The latent distance up to which those two can be asked.
    direct
        The value at a latent point, if that has a simple form.
    """

    name: str
    lower: float
    upper: float
    below: Callable[[Array], Array]
    above: Callable[[Array], Array]
    farthest: int = _FARTHEST
    direct: Callable[[Array], Array] | None = None

    def value(self, x: Array) -> Array:
        """The values at latent points. Within its `reach`, none is on a bound."""
        with np.errstate(all="ignore"):
            if self.direct:
                return self.direct(x)
            flat = np.ravel(x)
            tail = special.ndtr(-np.abs(flat))
            is_low = flat < 0
            values = np.empty(len(flat))
            for side, quantile in ((is_low, self.below), (~is_low, self.above)):
                if side.any():
                    values[side] = quantile(tail[side])
        inside = np.nextafter([self.lower, self.upper], [math.inf, -math.inf])
        return np.clip(values, *inside).reshape(np.shape(x))

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The latent range over which the values can be computed."""
        return self._last_sound(-1), self._last_sound(1)

    def _last_sound(self, sign: int) -> float:
        """The last whole latent point on one side before the values turn back or grow too large."""
        values = self.value(sign * np.arange(self.farthest + 1.0))
        is_sound = (sign * np.diff(values) >= 0) & (np.abs(values[1:]) < _LARGEST)
        return float(sign * np.append(is_sound, False).argmin())

    @cached_property
    def finite_moments(self) -> int:
        """2 if the variance is finite, 1 if only the mean is, else 0.

        If the chance of passing v falls as v^-p, the moments of order below p exist.
        """
        power = math.inf
        for end, bound in zip(self.reach, (self.lower, self.upper), strict=True):
            if math.isinf(bound):
                x = np.array([end - math.copysign(1, end), end])
                log_size = np.log(np.abs(self.value(x)) + _TINY)
                log_tail = special.log_ndtr(-np.abs(x))
                rise = max(log_size[1] - log_size[0], _TINY)
                power = min(power, (log_tail[0] - log_tail[1]) / rise)
        return sum(bool(power > order + _POWER_MARGIN) for order in (1, 2))


@dataclass(frozen=True)
class Prior:
    """A `Shape`, multiplied by `scale` and moved by `loc`."""

    shape: Shape
    loc: float = 0.0
    scale: float = 1.0

    @property
    def bounds(self) -> tuple[float, float]:
        """The ends of its support."""
        return self.loc + self.scale * self.shape.lower, self.loc + self.scale * self.shape.upper

    @cached_property
    def median(self) -> float:
        """The value at the latent 0."""
        return float(self.value(np.zeros(1))[0])

    def value(self, x: Any) -> Array:
        """The values at latent points. Those beyond the shape's reach get the value at its end."""
        low, high = self.shape.reach
        return self.loc + self.scale * self.shape.value(np.minimum(np.maximum(x, low), high))

    def interpolated(self, x: Array) -> Array:
        """`value` to about six digits within ±8, and quickly however slow the quantiles are."""
        table = _table(self)
        position = np.clip((x + _TABLE_REACH) * _TABLE_NODES_PER_SD, 0, len(table) - 2)
        below = position.astype(np.intp)
        return table[below] + (position - below) * np.diff(table)[below]

    def latent(self, values: Any) -> Array:
        """The inverse of `value`, near enough for placing points."""
        x = np.linspace(*self.shape.reach, _INVERSE_NODES)
        return np.interp(values, self.value(x), x)


@lru_cache(maxsize=64)
def _table(prior: Prior) -> Array:
    return prior.value(np.arange(-_TABLE_REACH, _TABLE_REACH, 1 / _TABLE_NODES_PER_SD))


def values_at(priors: Sequence[Prior], latent: Array) -> Array:
    """Each prior's values at its own row of `latent[prior, point]`. There may be no priors."""
    rows = [prior.value(row) for prior, row in zip(priors, latent, strict=True)]
    return np.reshape(rows, latent.shape)


def uniform_value(x: Any) -> Array:
    """Phi(x), kept below 1. It is ten times as quick as SciPy's, and as exact to twelve digits."""
    latent = np.array(x, float, order="C")
    values = np.empty(latent.shape)
    _fill_with_phi(latent.reshape(-1), values.reshape(-1))
    return values


@lean_kernel
def _fill_with_phi(x: Array, out: Array) -> None:
    for i in range(len(x)):
        out[i] = min(vecmath.normal_cdf(x[i]), _BELOW_ONE)


PriorOrFixed = Prior | float
