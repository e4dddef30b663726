"""A mixture of multivariate Student's t densities, and quasi-random draws from it.

    q(x) = sum_k share_k t(x; centre_k, L_k L_k')

where L_k is a lower Cholesky factor. A draw from component k is centre_k + r L_k z, with z standard
normal and r^2 = freedom / chi-squared(freedom) (Kotz and Nadarajah 2004). The component, r and z
each take their own coordinates of a Sobol point. A random digital shift of those points makes each
run of draws an independent, unbiased replicate. That is randomised quasi-Monte Carlo (Lemieux
2009).
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Final, NamedTuple

import numpy as np
from scipy import special

from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, helper, inline, kernel

_LEAST_FREEDOM: Final = 7  # tails heavy enough to bound the weights, at little cost in the bulk
_RADII = 4096  # quantiles of r that are tabulated
_CHUNK: Final = 256  # points whose densities are computed together, in the first-level cache


class Mixture(NamedTuple):
    """A mixture of Student's t densities."""

    shares: Array  # [component], summing to one
    centres: Array  # [component, dimension]
    factors: Array  # [component, dimension, dimension]: lower Cholesky factors

    @classmethod
    def around(cls, centre: Array, covariance: Array) -> "Mixture":
        """One component, whose scale matrix is `covariance`."""
        return cls(np.ones(1), np.array([centre], float), np.linalg.cholesky(covariance)[None])

    @classmethod
    def joined(cls, parts: Sequence[tuple[float, "Mixture"]]) -> "Mixture":
        """The mixture of `parts`, each with a weight. The weights need not sum to one."""
        shares = np.concatenate([weight * part.shares for weight, part in parts])
        centres = np.concatenate([part.centres for _, part in parts])
        factors = np.concatenate([part.factors for _, part in parts])
        return cls(shares / shares.sum(), centres, factors)

    def draw(self, count: int, seed: int, replicates: int = 1) -> tuple[Array, Array]:
        """Draw independent replicates, and lay them end to end.

        Parameters
        ----------
        count
            The points in each replicate: a power of two.
        seed
            The same seed gives the same points.
        replicates
            How many replicates.

        Returns
        -------
        points : [dimension, point]
        log_density : [point]
        """
        tables = (sequences.sobol(), sequences.normal_quantiles(), _radii(self.centres.shape[1]))
        # A replicate that is longer than the Sobol table takes several runs.
        run_length = min(count, sequences.LEVELS)
        points = _draw(self, run_length, replicates * count // run_length, seed, *tables)
        return points, self.log_density(points)

    def log_density(self, points: Array) -> Array:
        """At `points[dimension, point]`."""
        return _log_density(self, points)


@inline
def freedom_in(dimensions: int) -> int:
    """The degrees of freedom. In many dimensions, heavy tails would leave the bulk few points."""
    return max(_LEAST_FREEDOM, dimensions)


@cache
def _radii(dimensions: int) -> Array:
    """Evenly spaced quantiles of r."""
    freedom = freedom_in(dimensions)
    levels = (np.arange(_RADII) + 0.5) / _RADII
    return np.sqrt(freedom / special.chdtri(freedom, levels))


@inline
def _level(sobol: Array, shifts: Array, coordinate: int, point: int) -> int:
    """One coordinate of a shifted Sobol point. Past the table's last, it is pseudo-random."""
    if coordinate < len(sobol):
        return sobol[coordinate, point] ^ (shifts[coordinate] % sequences.LEVELS)
    return sequences.mix(shifts[coordinate], point) % sequences.LEVELS


@kernel
def _draw(
    mixture: Mixture, count: int, runs: int, seed: int, sobol: Array, normals: Array, radii: Array
) -> Array:
    """`runs` runs of `count` points, as [dimension, point]."""
    components, dimensions = mixture.centres.shape
    points = np.empty((dimensions, runs * count))
    scaled_z = np.empty(dimensions)  # r z
    shifts = np.empty(dimensions + 2, np.int64)
    for run in range(runs):
        for coordinate in range(len(shifts)):
            shifts[coordinate] = sequences.mix(sequences.mix(seed, run), coordinate)
        for i in range(count):
            # Coordinate 0 picks the component, 1 gives r, and the rest give z.
            k = 0
            left = (_level(sobol, shifts, 0, i) + 0.5) / sequences.LEVELS
            while k < components - 1 and left > mixture.shares[k]:
                left -= mixture.shares[k]
                k += 1
            radius = radii[_level(sobol, shifts, 1, i) * len(radii) // sequences.LEVELS]
            for row in range(dimensions):
                scaled_z[row] = radius * normals[_level(sobol, shifts, row + 2, i)]
                value = mixture.centres[k, row]
                for column in range(row + 1):
                    value += mixture.factors[k, row, column] * scaled_z[column]
                points[row, run * count + i] = value
    return points


@helper
def component_terms(
    mixture: Mixture, points: Array, first: int, z: Array, out_spread: Array, out_log: Array
) -> None:
    """Evaluate each component at the points from `first` on. Both outputs are [component, point].

    `out_spread` gets 1 + (Mahalanobis distance)^2 / freedom, and `out_log` the log of the
    component's share times its density. `z` is scratch, as [dimension, point].
    """
    dimensions, count = z.shape
    freedom = freedom_in(dimensions)
    power = (freedom + dimensions) / 2
    log_constant = math.lgamma(power) - math.lgamma(freedom / 2)
    log_constant -= dimensions / 2 * math.log(freedom * math.pi)
    for k in range(len(mixture.shares)):
        factor = mixture.factors[k]
        spread = out_spread[k]
        log_height = log_constant + math.log(mixture.shares[k])
        vecmath.fill(spread, 1.0)
        for row in range(dimensions):  # forward substitution solves L z = x - centre
            solved = z[row]
            source = points[row, first:]
            centre = mixture.centres[k, row]
            for i in range(count):
                solved[i] = source[i] - centre
            for column in range(row):
                earlier = z[column]
                entry = factor[row, column]
                for i in range(count):
                    solved[i] -= entry * earlier[i]
            inverse = 1 / factor[row, row]
            log_height += math.log(inverse)
            for i in range(count):
                solved[i] *= inverse
                spread[i] += solved[i] * solved[i] * (1 / freedom)
        logs = out_log[k]
        for i in range(count):
            logs[i] = log_height - power * vecmath.log_unchecked(spread[i])


@helper
def sum_terms(log_terms: Array, out_peak: Array, out_sum: Array) -> None:
    """The sum over components of exp(`log_terms`), as exp(`out_peak`) times `out_sum`."""
    components, count = log_terms.shape
    vecmath.copy(log_terms[0], out_peak)
    for k in range(1, components):
        for i in range(count):
            out_peak[i] = max(out_peak[i], log_terms[k, i])
    vecmath.fill(out_sum, 0.0)
    for k in range(components):
        for i in range(count):
            out_sum[i] += vecmath.exp_unchecked(log_terms[k, i] - out_peak[i])


@kernel
def _log_density(mixture: Mixture, points: Array) -> Array:
    components, dimensions = mixture.centres.shape
    count = points.shape[1]
    chunk = min(count, _CHUNK)
    z = np.empty((dimensions, chunk))
    spread = np.empty((components, chunk))
    log_terms = np.empty((components, chunk))
    peak = np.empty(chunk)
    total = np.empty(chunk)
    log_density = np.empty(count)
    for start in range(0, count, chunk):
        first = min(start, count - chunk)  # The last chunk may overlap the one before.
        component_terms(mixture, points, first, z, spread, log_terms)
        sum_terms(log_terms, peak, total)
        out = log_density[first:]
        for i in range(chunk):
            out[i] = peak[i] + vecmath.log_unchecked(total[i])
    return log_density
