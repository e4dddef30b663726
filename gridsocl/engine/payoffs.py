"""The two kinds of reward. Both are exponential families, so a count and a sum say it all."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridsocl.engine.jit import Array


@dataclass(frozen=True)
class Gaussian:
    sigma: float

    @property
    def noise(self) -> float:
        return self.sigma

    def log_density(self, reward: Any, mu: Any) -> Any:
        return -0.5 * ((reward - mu) / self.sigma) ** 2 - math.log(self.sigma * math.tau**0.5)

    def slope(self, mu: Array, origin: float) -> Array:
        """How `log_density(r, mu) - log_density(r, origin)` grows with r."""
        return (mu - origin) / self.sigma**2

    def variance(self, mu: Array) -> Array:
        return np.full_like(mu, self.sigma**2)


@dataclass(frozen=True)
class TwoValued:
    """Pays `low` or `high`, with mean mu."""

    low: float
    high: float

    @property
    def noise(self) -> float:
        return (self.high - self.low) / 2

    def chance(self, mu: Any) -> Any:
        """The probability of `high`, kept off 0 and 1 so that its logs are finite."""
        return np.clip((mu - self.low) / (self.high - self.low), 1e-16, 1 - 1e-16)

    def log_density(self, reward: Any, mu: Any) -> Any:
        won, chance = (reward - self.low) / (self.high - self.low), self.chance(mu)
        return won * np.log(chance) + (1 - won) * np.log1p(-chance)

    def slope(self, mu: Array, origin: float) -> Array:
        rise = self.log_density(self.low + 1, mu) - self.log_density(self.low, mu)
        return rise - (self.log_density(self.low + 1, origin) - self.log_density(self.low, origin))

    def variance(self, mu: Array) -> Array:
        return (mu - self.low) * (self.high - mu)


Payoff = Gaussian | TwoValued
