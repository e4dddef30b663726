"""The population, and its Laplace approximation.

A person's coefficients are independent normals, around `loadings[person] @ effects`. A population
is one point of a standard normal prior: the effects over their prior sd, and then latent scales.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, kernel

_STEP = 1e-3


@kernel
def _pulls(x: Array, log_weight: Array, means: Array, scales: Array) -> tuple[float, Array, Array]:
    """The log likelihood, and each person's first two moments in sds of the population."""
    people, size, count = x.shape
    first, second, total = np.empty((people, size)), np.empty((people, size)), 0.0
    weight, z = np.empty(count), np.empty((size + 1, count))
    for person in range(people):
        vecmath.copy(log_weight[person], weight)
        for j in range(size):
            source, mean, inverse, row = x[person, j], means[person, j], 1 / scales[j], z[j]
            total += math.log(inverse)
            for i in range(count):
                row[i] = (source[i] - mean) * inverse
                weight[i] -= row[i] * row[i] / 2
        total += vecmath.normalise_logs(weight)
        for j in range(size):
            row, product = z[j], z[size]
            for i in range(count):
                product[i] = weight[i] * row[i]
            first[person, j], second[person, j] = vecmath.total(product), vecmath.dot(product, row)
    return total, first, second


@dataclass(frozen=True)
class Hierarchy:
    loadings: Array  # [person, coefficient, effect]
    effect_sd: float
    scale_sd: float

    @property
    def size(self) -> int:
        return sum(self.loadings.shape[1:])

    def split(self, u: Array) -> tuple[Array, Array]:
        """The effects and the scales at `u[dimension, ...]`."""
        count = self.loadings.shape[2]
        tail = special.log_ndtr(-u[count:]) - math.log(2)
        return self.effect_sd * u[:count], -self.scale_sd * special.ndtri_exp(tail)

    def laplace(
        self, x: Array, log_weight: Array, start: Array, floor: float
    ) -> tuple[Array, Array]:
        """The mode and a covariance, from points `x[person, coefficient, point]`.

        `floor` is added to the scales in squares: few points are close to a narrow population.
        """
        count = self.loadings.shape[2]

        def misfit(u: Array) -> tuple[float, Array]:
            effects, scales = self.split(u)
            floored = np.hypot(scales, floor)
            total, first, second = _pulls(x, log_weight, self.loadings @ effects, floored)
            slope = self.scale_sd / 2 * np.exp(((scales / self.scale_sd) ** 2 - u[count:] ** 2) / 2)
            of_effects = self.effect_sd * np.einsum("pc,pce->e", first / floored, self.loadings)
            of_scales = (second - 1).sum(axis=0) * scales / floored**2 * slope
            return u @ u / 2 - total, u - np.concatenate([of_effects, of_scales])

        bounds, options = [(-12, 12)] * self.size, {"maxiter": 60, "ftol": 0, "gtol": 0.05}
        mode = optimize.minimize(
            misfit, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x
        slope = misfit(mode)[1]
        hessian = (
            np.array([misfit(mode + step)[1] - slope for step in _STEP * np.eye(self.size)]) / _STEP
        )
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        return mode, (
            vectors / np.maximum(values, 0.8)
        ) @ vectors.T  # no wider than the prior, nearly
