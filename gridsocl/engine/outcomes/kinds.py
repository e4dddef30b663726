"""The two kinds of outcome: one from a list of values, and a Gaussian one.

Each is known from its *statistics*, which start as the prior's and gain each value's `features`.
Their first field is a count. Arrays of them are over [field, ...]. The probability of some values
is the ratio of the normalising constants after and before them (Gelman et al., Bayesian Data
Analysis, sections 3.3 and 3.4).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from gridsocl.engine.base.jit import Array

# A list's prior is worth this many values in all. It is uniform on the chance of one of two, and
# does not swamp the data when the list is long.
_IMAGINED_VALUES = 2.0
SIGMA_FREEDOM = 5.0  # of the prior on sigma: the least at which a value's sd can be estimated


@dataclass(frozen=True)
class Outcome(ABC):
    """A common outcome is the same whatever is chosen, so each of its values tells of every arm."""

    is_common: bool = field(default=False, kw_only=True)

    @property
    @abstractmethod
    def prior(self) -> Array:
        """The statistics before any value."""

    @property
    def listed(self) -> tuple[float, ...]:
        """Every possible value, if they are few."""
        return ()

    @abstractmethod
    def features(self, values: Array) -> Array:
        """[field, value]."""

    @abstractmethod
    def log_normaliser(self, statistics: Array) -> Array: ...

    @abstractmethod
    def moments(self, statistics: Array) -> tuple[Array, Array, Array]:
        """The mean, which is also that of one more value; its variance; and that value's."""

    @abstractmethod
    def draw_truths(self, statistics: Array, rng: np.random.Generator) -> Array:
        """A draw of what is unknown, as [part, ...]: each value's chance, or a mean and an sd."""

    @abstractmethod
    def mean_of(self, truths: Array) -> Array: ...

    @abstractmethod
    def draw_values(self, truths: Array, rng: np.random.Generator) -> Array: ...

    def with_values(self, statistics: Array, groups: Array, arms: Array, values: Array) -> Array:
        """A copy of `statistics[field, group, arm]`, with each value added to its group and arm."""
        updated = statistics.copy()
        features = self.features(values)
        where: Any = slice(None), groups, arms
        if self.is_common:
            where = where[:2]
            features = features[..., None]
        np.add.at(updated, where, features)
        return updated

    def log_evidence(self, statistics: Array) -> float:
        """Of the values that took the prior to `statistics[field, ..., arm]`."""
        if self.is_common:
            statistics = statistics[..., 0]
        return float(np.sum(self.log_normaliser(statistics) - self.log_normaliser(self.prior)))


@dataclass(frozen=True)
class Listed(Outcome):
    """The values' chances are Dirichlet. The statistics are a count, and then each value's."""

    values: tuple[float, ...]  # ascending

    @property
    def prior(self) -> Array:
        size = len(self.values)
        return _IMAGINED_VALUES * np.append(1.0, np.full(size, 1 / size))

    @property
    def listed(self) -> tuple[float, ...]:
        return self.values

    def features(self, values: Array) -> Array:
        nearest = np.abs(np.subtract.outer(self.values, values)).argmin(axis=0)
        return np.vstack([np.ones(len(values)), np.eye(len(self.values))[:, nearest]])

    def log_normaliser(self, statistics: Array) -> Array:
        return special.gammaln(statistics[1:]).sum(axis=0) - special.gammaln(statistics[0])

    def moments(self, statistics: Array) -> tuple[Array, Array, Array]:
        chances = statistics[1:] / statistics[0]
        mean = self.mean_of(chances)
        of_value = (chances * np.subtract.outer(self.values, mean) ** 2).sum(axis=0)
        return mean, of_value / (statistics[0] + 1), of_value

    def draw_truths(self, statistics: Array, rng: np.random.Generator) -> Array:
        weights = rng.standard_gamma(statistics[1:])
        return weights / weights.sum(axis=0)

    def mean_of(self, truths: Array) -> Array:
        return np.einsum("v,v...->...", self.values, truths)

    def draw_values(self, truths: Array, rng: np.random.Generator) -> Array:
        below = np.cumsum(truths[:-1], axis=0)
        return np.take(self.values, (below <= rng.random(truths.shape[1:])).sum(axis=0))


@dataclass(frozen=True)
class Continuous(Outcome):
    """Gaussian values, whose mean and sigma have a normal-inverse-χ² prior:

        σ² ~ scaled inverse χ²(SIGMA_FREEDOM, σ₀²)
        mean | σ ~ Normal(centre, mean_sd × σ / σ₀)

    where σ₀ is `sigma`. The statistics are a count, and the sums of the values and their squares
    about the centre.
    """

    centre: float
    mean_sd: float
    sigma: float

    @property
    def prior(self) -> Array:
        return np.array([(self.sigma / self.mean_sd) ** 2, 0.0, SIGMA_FREEDOM * self.sigma**2])

    @property
    def spare_freedom(self) -> float:
        """The degrees of freedom, less the count."""
        return SIGMA_FREEDOM - float(self.prior[0])

    def features(self, values: Array) -> Array:
        return (values - self.centre) ** np.arange(3)[:, None]

    def _freedom_and_scatter(self, statistics: Array) -> tuple[Array, Array]:
        count, total, squares = statistics
        return count + self.spare_freedom, squares - total**2 / count

    def log_normaliser(self, statistics: Array) -> Array:
        freedom, scatter = self._freedom_and_scatter(statistics)
        of_sigma = special.gammaln(freedom / 2) - freedom / 2 * np.log(math.pi * scatter)
        return of_sigma - np.log(statistics[0]) / 2

    def moments(self, statistics: Array) -> tuple[Array, Array, Array]:
        count, total, _ = statistics
        freedom, scatter = self._freedom_and_scatter(statistics)
        noise = scatter / (freedom - 2)
        return self.centre + total / count, noise / count, noise / count + noise

    def draw_truths(self, statistics: Array, rng: np.random.Generator) -> Array:
        count, total, _ = statistics
        freedom, scatter = self._freedom_and_scatter(statistics)
        sigma = np.sqrt(scatter / rng.chisquare(freedom))
        return np.array([rng.normal(self.centre + total / count, sigma / np.sqrt(count)), sigma])

    def mean_of(self, truths: Array) -> Array:
        return truths[0]

    def draw_values(self, truths: Array, rng: np.random.Generator) -> Array:
        return rng.normal(truths[0], truths[1])
