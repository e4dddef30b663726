"""The two kinds of reward. Both are measured in units: of sigma, or of the two values' gap."""

from typing import Any, NamedTuple

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import inline

LOG_ROOT_TAU = 0.9189385332046727


class Rewards(NamedTuple):
    """Two-valued rewards are 0 or 1 unit above `offset`. Gaussian ones have an sd of one unit."""

    is_binary: bool
    offset: float
    unit: float

    def in_units(self, values: Any) -> Any:
        return (values - self.offset) / self.unit

    def from_units(self, units: Any) -> Any:
        return self.offset + self.unit * units

    def variance(self, mean: Any, sd: Any) -> Any:
        """Of one reward, from an arm whose mean is known this well."""
        if self.is_binary:
            return (mean - self.offset) * (self.offset + self.unit - mean)
        return self.unit**2 + sd**2


@inline
def log_fit(is_binary: bool, average: float, mean: float) -> float:
    """The log likelihood for each reward, less a constant, of rewards with this `average`."""
    if is_binary:
        chance = min(max(mean, 1e-16), 1 - 1e-16)
        return average * vecmath.log_normal(chance) + (1 - average) * vecmath.log_normal(1 - chance)
    return -0.5 * (average - mean) ** 2
