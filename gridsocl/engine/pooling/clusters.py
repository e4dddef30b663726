"""A proposal for populations that is a product of small mixtures.

A *population* is one value of all that a group shares. Its posterior has a shape of its own for
each parameter's location and scale, or for those of two parameters that act alike. Those shapes are
nearly independent. One mixture over every coordinate would need a component for each combination of
their parts, and so leaves holes where two rare parts meet.

So the coordinates z are put in *clusters* of those that depend on each other most. Each cluster c
has its own mixture q_c, for what a linear regression on the clusters before it leaves:

    q(z) = Π_c q_c(z_c - slopes_c @ z_before)

The clusters are drawn from the same Sobol points, each in its own random order (Owen 1998).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.placing import (
    Mixture,
    effective_size,
    flattened,
    mean_and_covariance,
    mixture_for,
    normalised,
    standardised,
)

_MOST_COORDINATES = 4  # in a cluster: enough for two parameters' locations and scales
_BY_CHANCE = 10.0  # over the effective points: a smaller dependence may be noise
_LARGEST_SIZE = 3.0  # sds, beyond which a point counts no more toward a dependence
_LINEAR_SHARE = 0.3  # of a plain correlation counts, as the regressions take out most of it

# A cluster's mixture has a *core* fitted to its points, one *broad* component over that, and
# *scouts*, which are fitted to a flatter density so as to reach ridges and minor modes. The last
# two have small shares, since any one of the clusters may take them.
_COMPONENTS_PER_COORDINATE = 1.5
_BROAD_SHARE = 0.05
_BROAD_WIDTH = 1.6
_SCOUT_SHARE = 0.12

_SEED_RANGE = 1 << 40  # of each cluster's own seed, so that no two are likely to be the same


class _Cluster(NamedTuple):
    own: list[int]  # its coordinates
    before: list[int]  # those of the earlier clusters
    slopes: Array  # [own, before]
    mixture: Mixture


@dataclass(frozen=True)
class ClusteredProposal:
    """A product over `clusters`, which draws and gives densities as a `Mixture` does."""

    clusters: list[_Cluster]

    @classmethod
    def fitted(cls, z: Array, log_weight: Array) -> "ClusteredProposal":
        """To weighted points `z[dimension, point]`."""
        _, covariance = mean_and_covariance(z, normalised(log_weight))
        clusters = []
        before: list[int] = []
        for own in _clustered(z, log_weight):
            across = covariance[np.ix_(before, own)]
            slopes = np.linalg.solve(covariance[np.ix_(before, before)], across).T
            mixture = _mixture(z[own] - slopes @ z[before], log_weight)
            clusters.append(_Cluster(own, before, slopes, mixture))
            before = before + own
        return cls(clusters)

    def draw(self, count: int, seed: int, replicates: int) -> tuple[Array, Array]:
        """As `Mixture.draw`."""
        rng = np.random.default_rng(seed)
        positions = np.arange(replicates * count).reshape(replicates, count)
        z = np.empty((sum(len(cluster.own) for cluster in self.clusters), positions.size))
        log_density = np.zeros(positions.size)
        for own, before, slopes, mixture in self.clusters:
            residuals, logs = mixture.draw(count, int(rng.integers(_SEED_RANGE)), replicates)
            order = rng.permuted(positions, axis=1).ravel()
            z[own] = residuals[:, order] + slopes @ z[before]
            log_density += logs[order]
        return z, log_density

    def log_density(self, z: Array) -> Array:
        """As `Mixture.log_density`."""
        logs = [
            mixture.log_density(z[own] - slopes @ z[before])
            for own, before, slopes, mixture in self.clusters
        ]
        return np.sum(logs, axis=0)


def _mixture(x: Array, log_weight: Array) -> Mixture:
    """For one cluster's weighted points `x[coordinate, point]`."""
    components = int(_COMPONENTS_PER_COORDINATE * len(x))
    core = mixture_for(x, log_weight, components)
    centre, covariance = mean_and_covariance(x, normalised(log_weight))
    broad = Mixture.around(centre, _BROAD_WIDTH**2 * covariance)
    fitted = Mixture.joined([(1 - _BROAD_SHARE, core), (_BROAD_SHARE, broad)])
    # A weight is a density times a volume, and `flattened` takes a power of the density alone. The
    # cluster's own density is not known, so the fitted one stands in for it.
    log_volume = log_weight - fitted.log_density(x)
    scouts = mixture_for(x, flattened(log_volume, log_weight), components)
    return Mixture.joined([(1 - _SCOUT_SHARE, fitted), (_SCOUT_SHARE, scouts)])


def _clustered(z: Array, log_weight: Array) -> list[list[int]]:
    """The coordinates in clusters, the largest first. The most dependent pairs are joined first."""
    dependence = _dependence(z, log_weight)
    least = _BY_CHANCE / effective_size(normalised(log_weight))
    cluster_of = [[coordinate] for coordinate in range(len(z))]
    pairs = np.transpose(np.nonzero(np.triu(dependence > least, 1))).tolist()
    for first, second in sorted(pairs, key=lambda pair: -dependence[*pair]):
        joined = sorted({*cluster_of[first], *cluster_of[second]})
        if len(joined) <= _MOST_COORDINATES:
            for coordinate in joined:
                cluster_of[coordinate] = joined
    clusters = [own for coordinate, own in enumerate(cluster_of) if coordinate == own[0]]
    return sorted(clusters, key=len, reverse=True)


def _dependence(z: Array, log_weight: Array) -> Array:
    """[coordinate, coordinate]: the summed squared correlations of their values and their sizes."""
    values = np.clip(standardised(z, log_weight), -_LARGEST_SIZE, _LARGEST_SIZE)
    features = standardised(np.vstack([values, np.abs(values)]), log_weight)
    squares = np.square((features * normalised(log_weight)) @ features.T)
    squares[: len(z), : len(z)] *= _LINEAR_SHARE
    return squares.reshape(2, len(z), 2, len(z)).sum(axis=(0, 2))
