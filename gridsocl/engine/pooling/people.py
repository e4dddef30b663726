"""One person's points: drawn once with their likelihoods, and reweighted for every population."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.placing import Mixture, Sampler, standardised, toward_tails
from gridsocl.engine.pooling.weights import Chunks, Normals, chunk_sums, draw_points, point_weights

REPLICATES = 2


class Populations(NamedTuple):
    """Weighted points of the posterior over populations."""

    effects: Array  # [effect, point]
    scales: Array  # [coefficient, point]
    weight: Array

    def take(self, points: Array, weight: Array) -> "Populations":
        return Populations(self.effects[:, points], self.scales[:, points], weight / weight.sum())


@dataclass(eq=False)
class Person:
    loadings: Array  # [coefficient, effect]
    values_at: Callable[[Array], Array]  # coefficients to parameters, as [quantity, point]
    proposal: Mixture
    count: int = 1024
    branches: float = tuning.FEWEST_BRANCHES

    def take_points(self, x: Array, log_weight: Array) -> None:
        """`log_weight` is the likelihood over the proposal's density and the count."""
        self.x, self.log_scale = x.astype(np.float32), float(log_weight.max())
        self.log_weight = (log_weight - self.log_scale).astype(np.float32)

    def log_weights_under(self, mean: Array, scale: Array) -> Array:
        z = (self.x - mean[:, None]) / scale[:, None]
        return (
            self.log_weight
            - np.square(z).sum(axis=0) / 2
            - np.log(scale * math.sqrt(math.tau)).sum()
        )

    def refit(self, log_weight: Array, wide: Mixture, to_tails: bool = False) -> bool:
        """Fit the proposal to weights on the points. Returns whether they were too uneven."""
        x = self.x.astype(float)
        if to_tails:
            log_weight = toward_tails(log_weight, self.values_at(x))
        sampler = Sampler(wide)
        is_rough = not sampler.aim(x, log_weight, None, 4 if to_tails else 2)
        self.proposal = sampler.proposal
        return is_rough

    def _normals(self, populations: Populations) -> tuple[Normals, float]:
        means, scales = (self.loadings @ populations.effects).T, populations.scales.T
        offset = float(self.log_weights_under(means.mean(axis=0), scales.mean(axis=0)).max())
        return Normals.of(means, scales, offset), offset + self.log_scale

    def likelihoods(self, populations: Populations) -> tuple[Array, Array]:
        """The log likelihood of each population, and its noise: half the gap between two halves."""
        normals, offset = self._normals(populations)
        sums = chunk_sums(Chunks.of(self.x, self.log_weight), normals)
        first, second = sums.reshape(REPLICATES, -1, sums.shape[1]).sum(axis=1, dtype=float)
        return np.log(first + second) + offset, ((first - second) / (first + second)).astype(
            np.float32
        )

    def shrunken(
        self, populations: Populations, logs: Array, draws: int = 0, seed: int = 0
    ) -> tuple[Array, Array]:
        """Weights on the points, from each half of the populations, whose likelihoods are `logs`.

        Also the coefficients drawn for the first `draws` populations.
        """
        (normals, offset), points = self._normals(populations), Chunks.of(self.x, self.log_weight)
        gain = (np.log(populations.weight) + offset - logs) / math.log(2)
        normals = normals._replace(height=normals.height + gain.astype(np.float32))
        halves, sums = point_weights(points, normals)
        halves = halves.reshape(2, -1).astype(float)
        picks = draw_points(points, normals, sums, draws, seed)
        return halves / halves.sum(axis=1, keepdims=True), self.x[:, picks].astype(float)


def errors(values: Array, halves: Array) -> tuple[float, float]:
    """In a person's own means and sds: from their points, and from the populations."""
    weight = halves.mean(axis=0)
    z = standardised(values, np.log(weight))
    pulls = np.vstack([z, (z * z - 1) / 2])
    of_points = math.sqrt((np.square(pulls) @ np.square(weight)).max())
    return of_points, float(np.abs(pulls @ (halves[0] - halves[1])).max() / 2)
