"""The group model.

    effects         ~ Normal(0, effect_sd)
    scales          ~ HalfNormal(scale_sd), one for each coefficient
    person i's x    ~ Normal(loadings[i] @ effects, scales), independently
    person i's data ~ the learner, with the parameters that the coefficients x give

A person's *coefficients* are on the parameters' latent scale: a level for each free parameter, and
any changes in it between their sessions. The *effects* are the group's regression weights, and
`loadings[i]` is person i's design matrix. The *scales* are the sds between people.

A *population* is one value of the effects and scales. The sampler sees it as a point u with a
standard normal prior: first effects / effect_sd, and then each scale's *normal score*, which is the
standard normal quantile at its prior probability.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from gridsocl.engine.base.jit import Array


@dataclass(frozen=True)
class Populations:
    """Weighted populations."""

    effects: Array  # [effect, population]
    scales: Array  # [coefficient, population]
    weight: Array  # [population], summing to one

    def take(self, which: Array, weight: Array) -> "Populations":
        """Some of them, with new weights."""
        return Populations(self.effects[:, which], self.scales[:, which], weight / weight.sum())


@dataclass(frozen=True)
class Hierarchy:
    """The design and the priors of a group model."""

    loadings: Array  # [person, coefficient, effect]
    effect_sd: float
    scale_sd: float

    @property
    def coefficients(self) -> int:
        """How many each person has."""
        return self.loadings.shape[1]

    @property
    def effects(self) -> int:
        """How many the group has."""
        return self.loadings.shape[2]

    @property
    def dimensions(self) -> int:
        """Of a population."""
        return self.effects + self.coefficients

    def split(self, u: Array) -> tuple[Array, Array]:
        """The effects and the scales at `u[dimension, ...]`."""
        log_tail = special.log_ndtr(-u[self.effects :]) - math.log(2)
        return self.effect_sd * u[: self.effects], -self.scale_sd * special.ndtri_exp(log_tail)

    def scale_slopes(self, u: Array, scales: Array) -> Array:
        """The derivative of each scale by its normal score: the ratio of their densities."""
        exponent = (np.square(scales / self.scale_sd) - np.square(u[self.effects :])) / 2
        return self.scale_sd / 2 * np.exp(exponent)

    def point_near(self, means: Array, scales: Array) -> Array:
        """A u with these `scales`, that puts everyone as near to `means` as the design can."""
        design = self.effect_sd * self.loadings.reshape(-1, self.effects)
        precision = design.T @ design + np.eye(self.effects)
        effects = np.linalg.solve(precision, design.T @ np.tile(means, len(self.loadings)))
        log_tail = math.log(2) + special.log_ndtr(-scales / self.scale_sd)
        return np.concatenate([effects, -special.ndtri_exp(log_tail)])

    def lone_sds(self, person: int) -> Array:
        """The prior sd of each of a person's coefficients, before anyone else is seen."""
        of_effects = self.effect_sd**2 * np.square(self.loadings[person]).sum(axis=1)
        return np.sqrt(of_effects + self.scale_sd**2)

    def location_sds(self, covariance: Array) -> Array:
        """The sd of the average person's mean of each coefficient, given the covariance of u."""
        average = self.effect_sd * self.loadings.mean(axis=0)
        of_effects = covariance[: self.effects, : self.effects]
        return np.sqrt(np.einsum("ce,ef,cf->c", average, of_effects, average))
