"""Adapted points: Sobol draws on the latent scale from a mixture of Student's t densities."""

import math
from functools import cache
from typing import Final, NamedTuple

import numpy as np
from scipy import special

from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, helper, kernel
from gridsocl.engine.base.resampling import thin

_FREEDOM: Final = 7.0
_WIDE_SHARE = 0.05  # for a wide component, which bounds the weights
_FITTED_POINTS = 1500
_POINTS_PER_PARAMETER = 3  # effective points that a component needs for each of its parameters
_CHUNK: Final = 256


@cache
def _radii() -> Array:
    levels = (np.arange(4096) + 0.5) / 4096
    return np.sqrt(_FREEDOM / special.chdtri(_FREEDOM, levels))


@helper
def _log_terms(x: Array, first: int, mixture: "Mixture", work: Array, out: Array) -> None:
    """Fill `out[component, point]` with weighted log densities, `work[-1 - k]` with distances."""
    size, count = len(x), out.shape[1]
    constant = math.lgamma((_FREEDOM + size) / 2) - math.lgamma(_FREEDOM / 2)
    constant -= size / 2 * math.log(_FREEDOM * math.pi)
    for k in range(len(mixture.shares)):
        factor, distance = mixture.factors[k], work[len(work) - 1 - k, :count]
        base = constant + math.log(mixture.shares[k])
        vecmath.fill(distance, 1.0)
        for row in range(size):
            z, source, centre = work[row, :count], x[row, first:], mixture.centres[k, row]
            for i in range(count):
                z[i] = source[i] - centre
            for column in range(row):
                earlier, entry = work[column], factor[row, column]
                for i in range(count):
                    z[i] -= entry * earlier[i]
            inverse = 1 / factor[row, row]
            base += math.log(inverse)
            for i in range(count):
                z[i] *= inverse
                distance[i] += z[i] * z[i] * (1 / _FREEDOM)
        logs = out[k]
        for i in range(count):
            logs[i] = base - (_FREEDOM + size) / 2 * vecmath.log_normal(distance[i])


@helper
def _to_shares(terms: Array, log_density: Array, total: Array) -> None:
    """Turn log terms into each component's share of each point."""
    vecmath.copy(terms[0], log_density)
    for k in range(1, len(terms)):
        for i in range(terms.shape[1]):
            log_density[i] = max(log_density[i], terms[k, i])
    vecmath.fill(total, 0.0)
    for k in range(len(terms)):
        for i in range(terms.shape[1]):
            terms[k, i] = vecmath.exp_below(terms[k, i] - log_density[i])
            total[i] += terms[k, i]
    for k in range(len(terms)):
        for i in range(terms.shape[1]):
            terms[k, i] /= total[i]
    for i in range(terms.shape[1]):
        log_density[i] += vecmath.log_normal(total[i])


@kernel
def _draw(
    mixture: "Mixture", count: int, seed: int, sobol: Array, normals: Array, radii: Array
) -> tuple[Array, Array]:
    components, size = mixture.centres.shape
    x, log_density, z = np.empty((size, count)), np.empty(count), np.empty(size)
    shifts = np.empty(size + 2, np.int64)
    for row in range(size + 2):
        shifts[row] = sequences.mix(seed, row) % sequences.LEVELS
    for i in range(count):
        k, left = 0, ((sobol[0, i] ^ shifts[0]) + 0.5) / sequences.LEVELS - mixture.shares[0]
        while left > 0 and k < components - 1:
            k += 1
            left -= mixture.shares[k]
        radius = radii[(sobol[1, i] ^ shifts[1]) * len(radii) >> sequences.BITS]
        for row in range(size):
            z[row] = radius * normals[sobol[row + 2, i] ^ shifts[row + 2]]
            value = mixture.centres[k, row]
            for column in range(row + 1):
                value += mixture.factors[k, row, column] * z[column]
            x[row, i] = value
    chunk = min(count, _CHUNK)
    work, terms = np.empty((size + components, chunk)), np.empty((components, chunk))
    for first in range(0, count, chunk):
        _log_terms(x, first, mixture, work, terms)
        _to_shares(terms, log_density[first:], work[0])
    return x, log_density


@helper
def _cholesky(matrix: Array) -> None:
    for row in range(len(matrix)):
        for column in range(row + 1):
            left = matrix[row, column] - vecmath.dot(matrix[row, :column], matrix[column])
            is_diagonal = row == column
            matrix[row, column] = (
                math.sqrt(max(left, 1e-24)) if is_diagonal else left / matrix[column, column]
            )


@kernel
def _improve(x: Array, weight: Array, mixture: "Mixture", overall: Array, rounds: int) -> None:
    """EM. Each covariance leans a little toward a shrunken `overall` one, so none collapses."""
    (components, size), count = mixture.centres.shape, len(weight)
    work, terms = np.empty((size + components, count)), np.empty((components, count))
    spare, lean = np.empty((2, count)), (size + 2) * vecmath.dot(weight, weight)
    for _ in range(rounds):
        _log_terms(x, 0, mixture, work, terms)
        _to_shares(terms, spare[0], spare[1])
        for k in range(components):
            pull, distance = spare[0], work[len(work) - 1 - k]
            share = vecmath.dot(weight, terms[k])
            for i in range(count):
                pull[i] = weight[i] * terms[k, i] * (1 + size / _FREEDOM) / distance[i]
            for row in range(size):
                centre = vecmath.dot(pull, x[row]) / max(vecmath.total(pull), 1e-300)
                mixture.centres[k, row] = centre
                for i in range(count):
                    work[row, i] = x[row, i] - centre
                    spare[1, i] = work[row, i] * pull[i]
                for column in range(row + 1):
                    spread = vecmath.dot(spare[1], work[column]) + lean * overall[row, column] / 2
                    mixture.factors[k, row, column] = spread / (share + lean)
            _cholesky(mixture.factors[k])
            mixture.shares[k] = (share + 0.02) / (1 + 0.02 * components)


@kernel
def _first_guess(x: Array, weight: Array, components: int) -> tuple["Mixture", Array, Array]:
    """Centres far apart, so that a second mode gets one. Also the mean and covariance of all."""
    size, count = x.shape
    mean, overall, gaps = np.empty(size), np.zeros((size, size)), np.empty((size + 1, count))
    for row in range(size):
        mean[row] = vecmath.dot(weight, x[row])
        for i in range(count):
            gaps[row, i] = x[row, i] - mean[row]
            gaps[size, i] = gaps[row, i] * weight[i]
        for column in range(row + 1):
            overall[row, column] = vecmath.dot(gaps[size], gaps[column])
        overall[row, row] = overall[row, row] * 1.001 + 1e-20
    centres, factors = np.empty((components, size)), np.empty((components, size, size))
    distance, level = np.full(count, 1e9), 0.5
    for k in range(components):
        level = (level + 0.618) % 1
        left, pick = level * vecmath.dot(weight, distance), 0
        while pick < count - 1 and left > weight[pick] * distance[pick]:
            left -= weight[pick] * distance[pick]
            pick += 1
        vecmath.fill(gaps[size], 0.0)
        for row in range(size):
            centres[k, row] = x[row, pick]
            vecmath.copy(overall[row], factors[k, row])
            for i in range(count):
                gaps[size, i] += (x[row, i] - x[row, pick]) ** 2 / overall[row, row]
        for i in range(count):
            distance[i] = min(distance[i], gaps[size, i] ** 2)
        _cholesky(factors[k])
    return Mixture(np.full(components, 1 / components), centres, factors), mean, overall


class Mixture(NamedTuple):
    shares: Array
    centres: Array  # [component, dimension]
    factors: Array  # lower Cholesky factors

    @classmethod
    def around(cls, centre: Array, spread: Array) -> "Mixture":
        return cls(np.ones(1), np.array([centre], float), np.diag(spread)[None].astype(float))

    @classmethod
    def fitted(cls, x: Array, weight: Array, wide: "Mixture | None", most: int = 5) -> "Mixture":
        """To weighted points `x[dimension, point]`, keeping a share for the `wide` one."""
        size = len(x)
        kept, weight = thin(weight / weight.sum(), 1 / max(_FITTED_POINTS, 12 * size**2), 0.5)
        x, weight = x.take(kept, axis=1), weight / weight.sum()
        needed = _POINTS_PER_PARAMETER * (size + 1) * (size + 2) / 2 + 20
        components = int(min(max(effective_size(weight) / needed, 1), most))
        core, mean, overall = _first_guess(x, weight, components)
        _improve(x, weight, core, overall, 8 if components > 1 else 3)
        broad = min(0.03 * size, 0.4)  # more dimensions have more tails that a fit can miss
        factor = np.linalg.cholesky(overall)  # which reads the lower triangle only
        parts = [
            core,
            cls(np.ones(1), mean[None], (1 + 1.1 / size**0.5) * factor[None]),
            *([wide] if wide else []),
        ]
        shares = [1 - broad - _WIDE_SHARE * bool(wide), broad, _WIDE_SHARE]
        return cls(
            np.concatenate(
                [part.shares * share for part, share in zip(parts, shares, strict=False)]
            ),
            np.concatenate([part.centres for part in parts]),
            np.concatenate([part.factors for part in parts]),
        )

    def draw(self, count: int, seed: int, replicates: int = 1) -> tuple[Array, Array]:
        """Replicates of `count` points, a power of two, end to end; and their log density."""
        tables = sequences.sobol(), sequences.normal_quantiles(), _radii()
        each = min(count, sequences.LEVELS)
        runs = range(replicates * count // each)
        parts = [_draw(self, each, seed * 100_003 + run, *tables) for run in runs]
        return np.hstack([x for x, _ in parts]), np.concatenate([logs for _, logs in parts])


def effective_size(weight: Array) -> float:
    return float(weight.sum() ** 2 / np.square(weight).sum())


def tempered(log_weight: Array, least: float) -> tuple[Array, bool]:
    """Weights flattened until `least` are effective, and whether they needed it."""
    logs = np.maximum(log_weight - log_weight.max(), -1e12)
    power = 1.0
    while effective_size(weight := np.exp(power * logs)) < least and power > 1e-13:
        power *= 0.7 if power > 0.1 else 0.4
    return weight, power < 1
