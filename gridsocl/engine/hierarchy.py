"""A normal population over each latent coordinate, given every subject's likelihood on a grid.

A subject's marginal likelihood under many hyperparameter values is a matrix product. The
hyperparameters themselves are integrated at Sobol points under an adapted Student's t.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from gridsocl.engine import vecmath
from gridsocl.engine.jit import Array, kernel, wide_vectors
from gridsocl.engine.paths import log_sum
from gridsocl.engine.sampling import REPLICATES, sobol_replicates
from gridsocl.errors import LimitError

_FREEDOM = 6
_CHUNK = 1 << 22


@kernel
def normal_weights(x: Array, locations: Array, scales: Array) -> Array:
    """Weights [hyper, node] that integrate a smooth function on even nodes against a normal.

    A normal narrower than the step falls between the nodes. It is widened, and a Hermite term
    takes the added variance back out.
    """
    wide_vectors()
    step, weights = x[1] - x[0], np.empty((len(locations), len(x)), np.float32)
    for row in range(len(locations)):
        width = max(scales[row], 0.8 * step)
        narrowing = ((scales[row] / width) ** 2 - 1) / 2
        centre, slope, height = locations[row], 1 / width, step / (width * math.sqrt(2 * math.pi))
        for node in range(len(x)):
            square = ((x[node] - centre) * slope) ** 2
            density = height * vecmath.exp(max(-square / 2, -25.0)) * (square < 50)
            weights[row, node] = density * (1 + narrowing * (square - 1))
    return weights


class Hypers(NamedTuple):
    """As [point, axis]."""

    location: Array
    scale: Array


def _products(factors: list[Array], rows: int) -> Array:
    product = np.ones((rows, 1), np.float32)
    for factor in factors:
        product = (product[:, :, None] * factor[:, None, :]).reshape(rows, -1)
    return product


@dataclass(frozen=True, eq=False)
class Table:
    """One subject's likelihood on evenly spaced latent nodes, as `values * exp(log_scale)`."""

    nodes: list[Array]
    values: Array
    log_scale: float

    @classmethod
    def of(cls, nodes: list[Array], log_likelihood: Array) -> "Table":
        peak = float(log_likelihood.max())
        relative = log_likelihood - peak  # far-off cells are zeroed: subnormal floats are slow
        return cls(nodes, (np.exp(relative) * (relative > -40)).astype(np.float32), peak)

    @cached_property
    def _matrix(self) -> Array:
        return self.values.reshape(math.prod(self.values.shape[: (len(self.nodes) + 1) // 2]), -1)

    def _halves(self, hypers: Hypers) -> Iterator[tuple[slice, Array, Array]]:
        half, step = (len(self.nodes) + 1) // 2, max(1, _CHUNK // len(self._matrix))
        for start in range(0, len(hypers.location), step):
            rows = slice(start, start + step)
            weights = [
                normal_weights(x, hypers.location[rows, i].copy(), hypers.scale[rows, i].copy())
                for i, x in enumerate(self.nodes)
            ]
            size = len(weights[0])
            yield rows, _products(weights[:half], size), _products(weights[half:], size)

    def log_marginal(self, hypers: Hypers) -> Array:
        parts = [np.einsum("pn,pn->p", a @ self._matrix, b) for _, a, b in self._halves(hypers)]
        return np.log(np.maximum(np.concatenate(parts), 1e-36).astype(float)) + self.log_scale

    def shrunken(self, hypers: Hypers, weight: Array) -> list[Array]:
        """The subject's posterior mass along each axis."""
        prior = np.zeros(self._matrix.shape)
        for rows, a, b in self._halves(hypers):
            marginal = np.einsum("pn,pn->p", a @ self._matrix, b).astype(float)
            share = np.where(weight[rows] > 1e-12, weight[rows] / np.maximum(marginal, 1e-30), 0)
            prior += a.T @ (b * share[:, None].astype(np.float32))
        mass, axes = (prior * self._matrix).reshape(self.values.shape), range(len(self.nodes))
        sums = [np.maximum(mass.sum(axis=tuple(j for j in axes if j != i)), 0) for i in axes]
        return [row / row.sum() for row in sums]

    def profile(self, axis: int, centre: Hypers) -> Array:
        """The likelihood along one axis, with the others averaged over one population."""
        values = self.values.astype(float)
        for other in reversed(range(len(self.nodes))):
            if other != axis:
                at = centre.location[:, other].copy(), centre.scale[:, other].copy()
                values = np.tensordot(values, normal_weights(self.nodes[other], *at)[0], (other, 0))
        return values


@dataclass(frozen=True)
class Weighted:
    """Hyperparameter points, in `REPLICATES` runs, with their log importance weights."""

    hypers: Hypers
    log_weight: Array
    log_ratio: Array  # prior over proposal

    @property
    def log_evidence(self) -> float:
        return float(log_sum(self.log_weight)) - math.log(len(self.log_weight))

    @property
    def weight(self) -> Array:
        return np.exp(self.log_weight - log_sum(self.log_weight))

    def under(self, tables: list[Table]) -> "Weighted":
        log_weight = self.log_ratio + sum(table.log_marginal(self.hypers) for table in tables)
        return Weighted(self.hypers, log_weight, self.log_ratio)

    def statistics(self, rows: slice = slice(None)) -> Array:
        """The log evidence, then every hyperparameter's mean, then its sd."""
        part = Weighted(self.hypers, self.log_weight[rows], self.log_ratio)
        values = np.hstack(self.hypers)[rows]
        mean = part.weight @ values
        return np.r_[part.log_evidence, mean, np.sqrt(part.weight @ (values - mean) ** 2)]

    def gaps(self, statistics: Array) -> Array:
        own = self.statistics()
        sds = np.maximum(own[1 + len(own) // 2 :], 1e-12)
        return (statistics - own) / np.r_[1, sds, sds]

    @property
    def error(self) -> float:
        each = len(self.log_weight) // REPLICATES
        runs = [self.statistics(slice(r * each, (r + 1) * each)) for r in range(REPLICATES)]
        return float(3.5 * self.gaps(np.array(runs)).std(axis=0, ddof=1).max() / REPLICATES**0.5)


@dataclass
class Integrator:
    """Priors: location ~ Normal(0, `location_sd`) and scale ~ HalfNormal(`scale_sd`).

    The proposal lives on (location, inverse softplus of scale), in units of `knee`: a posterior
    that is clear of zero stays normal there, and one that reaches zero gets a light tail.
    """

    location_sd: float
    scale_sd: float
    centre: Array
    factor: Array  # a Cholesky factor of the proposal's scale matrix
    knee: Array

    @classmethod
    def around(cls, means: Array, location_sd: float, scale_sd: float) -> "Integrator":
        """Start from the subjects' own latent means, as [subject, axis]."""
        knee = np.full(means.shape[1], scale_sd / 2)
        centre = np.r_[means.mean(axis=0), np.clip(means.std(axis=0), knee, 3 * scale_sd) / knee]
        spread = np.r_[np.full(len(knee), location_sd / 2), np.full(len(knee), 1.5)]
        return cls(location_sd, scale_sd, centre, np.diag(spread), knee)

    def sample(self, tables: list[Table], size: int, seed: int = 0) -> Weighted:
        dimensions = len(self.centre)
        cube = sobol_replicates(dimensions + 1, size, seed)
        stretch = np.sqrt(_FREEDOM / special.chdtri(_FREEDOM, cube[:, -1:]))
        z = special.ndtri(cube[:, :-1]) * stretch
        location, raw = np.split(self.centre + z @ self.factor.T, 2, axis=1)
        scale = self.knee * np.logaddexp(0, raw)
        half = (_FREEDOM + dimensions) / 2
        log_proposal = (
            math.lgamma(half)
            - math.lgamma(_FREEDOM / 2)
            - dimensions / 2 * math.log(_FREEDOM * math.pi)
            - np.log(np.diag(self.factor)).sum()
            - half * np.log1p(np.square(z).sum(axis=1) / _FREEDOM)
        )
        log_prior = (
            -((location / self.location_sd) ** 2 + (scale / self.scale_sd) ** 2) / 2
            - math.log(math.pi * self.location_sd * self.scale_sd)
            + np.log(self.knee)
            + special.log_expit(raw)
        ).sum(axis=1)
        return Weighted(Hypers(location, scale), log_prior, log_prior - log_proposal).under(tables)

    def adapt(self, tables: list[Table]) -> Weighted:
        """Move the proposal onto the posterior, tempering the weights while they are degenerate."""
        size, settled = 256 << (len(self.centre) // 2), 0
        for attempt in range(1, 60):
            found, power = self.sample(tables, size, seed=attempt), 1.0
            while True:
                weight = np.exp(power * found.log_weight - log_sum(power * found.log_weight))
                if np.square(weight).sum() < 10 / size:
                    break
                power *= 0.7
            location, scale = found.hypers
            self.knee = np.sqrt(weight @ (scale - weight @ scale) ** 2) * 0.7
            units = np.maximum(scale / self.knee, 1e-12)
            points = np.hstack([location, units + np.log(-np.expm1(-units))])
            self.centre = weight @ points
            self.factor = np.linalg.cholesky(np.cov(points.T, aweights=weight, bias=True))
            settled += power == 1
            if settled == 2 or (attempt >= 12 and power > 0.4):
                return found
        raise LimitError("The group's posterior could not be located. Fix a parameter.")

    def integrate(
        self, tables: list[Table], tolerance: float, spend: Callable[[int], None]
    ) -> Weighted:
        """Add points until the error is within `tolerance`. `spend` may refuse a number of them."""
        size = 512 << (len(self.centre) // 2)
        while True:
            spend(size)
            found = self.sample(tables, size)
            if found.error <= tolerance:
                return found
            size *= 2 if found.error < 1.7 * tolerance else 4
