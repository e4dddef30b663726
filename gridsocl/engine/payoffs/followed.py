"""Means that particles follow as drawn paths, because they change or are known for each trial.

A *path* is one way that the hidden trials may have gone, and a particle is one that is under way.
It carries each arm's mean m as the count and total of a conjugate distribution:

    E[m] = total / count,    Var[m] = 1 / count.

A mean that was drawn, or is known, has the count `CERTAIN`, and so no variance. Only a Kalman
filter's particles have any other count, and their m is normal. Over paths with weights w,

    mean = Σ w E[m],    variance = Σ w (E[m] - mean)² + Σ w Var[m].

What is carried is in the reward family's units. A mean changes on its *latent* scale, where its
prior is a standard normal. `process` says what each method is asked for.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from gridsocl.engine.base import sequences
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal, moments, share_between_nodes
from gridsocl.engine.base.prior import Prior, values_at
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.payoffs.bandit import Bandit, Payouts
from gridsocl.engine.payoffs.process import (
    BlockMeans,
    Carried,
    PathMeans,
    PayoffProcess,
    share_of_best,
)
from gridsocl.engine.payoffs.sigma import Precisions
from gridsocl.engine.rewards import CERTAIN
from gridsocl.errors import InputError

LAST_TRIAL = np.array([-1])  # as the `trials` of `BlockMeans.paths`
_BEST_ARM_DRAWS = 1 << 14  # a probability then has a standard error of 0.004 at most


def certain(means: Array, precisions: Array, latent: Array | None = None) -> Carried:
    """What particles carry when each knows its `means[arm, particle]`, in units."""
    return Carried(np.full(means.shape, CERTAIN), CERTAIN * means, precisions, latent)


class FollowedMeans(PathMeans):
    """The means on some paths, from what each carries. `block` has only the seen rewards."""

    def __init__(self, block: BlockMeans, carried: Carried) -> None:
        self.bandit = block.bandit
        self._block = block
        self._carried = carried

    def moments(self, arm: int, weight: Array) -> tuple[float, float]:
        family = self.bandit.family
        variances = 1 / self._carried.counts[arm]
        mean, sd_between = moments(self._carried.totals[arm] * variances, weight)
        variance = sd_between**2 + np.einsum("p,p", variances, weight) / weight.sum()
        return family.from_units(mean), family.unit * math.sqrt(variance)

    def draw(self, picks: Array, uniforms: Array) -> Array:
        counts = self._carried.counts[:, picks]
        means = self._carried.totals[:, picks] / counts
        if counts.min() < CERTAIN:
            means += special.ndtri(uniforms) / np.sqrt(counts)
        return self.bandit.family.from_units(means)

    def marginal(self, arm: int, weight: Array) -> Marginal:
        uniforms = sequences.sobol_levels(self.bandit.n_arms, len(weight))
        values = self.draw(np.arange(len(weight)), uniforms)[arm]
        before = self._block.marginals[arm]
        if len(before.values) == 1:  # A known mean has no nodes to share.
            return Marginal.of_sample(values, weight)
        # On the nodes of the fit without hidden trials, the prior is there to compare with.
        positions = np.interp(values, before.values, np.arange(len(before.values)))
        mean, sd = self.moments(arm, weight)
        mass = share_between_nodes(positions, weight, len(before.values))
        return before._replace(mass=mass, mean=mean, sd=sd)

    def best(self, weight: Array, arms: Array) -> Array:
        uniforms = sequences.sobol_levels(self.bandit.n_arms, _BEST_ARM_DRAWS)
        means = self.draw(drawn(weight, _BEST_ARM_DRAWS), uniforms)
        return share_of_best(means[arms], np.ones(_BEST_ARM_DRAWS))

    def ahead(self) -> PathMeans:
        blank = Payouts.blank(self.bandit.n_arms)
        later = self._block.advanced(self._carried, blank, np.random.default_rng(0))
        return FollowedMeans(self._block, later)

    def precisions(self, arm: int, weight: Array) -> Precisions:
        return Precisions(self._carried.precisions[arm], weight / weight.sum())


@dataclass(frozen=True)
class ChangingProcess(PayoffProcess):
    """A stationary Markov chain on the means' latent scale."""

    def first(self, n_arms: int, rng: np.random.Generator) -> Array:
        """The latent means on the first trial, as [arm, 1]."""
        return rng.standard_normal((n_arms, 1))

    @abstractmethod
    def step(self, latent: Array, rng: np.random.Generator) -> Array:
        """The latent means one trial later, as [arm, draw]."""

    def check(self, bandit: Bandit) -> None:
        if not all(isinstance(prior, Prior) for prior in bandit.priors):
            raise InputError("Payoffs that change need a distribution for mu.")
        if bandit.sigma is not None:
            raise InputError("Payoffs that change need a number for sigma, not a distribution.")

    def simulate(
        self, bandit: Bandit, block: Array, n_blocks: int, rng: np.random.Generator
    ) -> Array:
        latent = np.empty((bandit.n_arms, len(block)))
        for index in range(n_blocks):
            now = None
            for trial in np.flatnonzero(block == index):
                now = self.first(bandit.n_arms, rng) if now is None else self.step(now, rng)
                latent[:, trial] = now[:, 0]
        priors: Any = bandit.priors
        return np.ascontiguousarray(values_at(priors, latent).T)


class ChangingBlock(BlockMeans):
    """One block's changing means, given `rewards[1 + trial, arm]`, which are NaN if not seen.

    A subclass adds the forward filter (`after`) and the backward draws (`paths`).
    """

    def __init__(self, process: ChangingProcess, bandit: Bandit, tolerance: float) -> None:
        self.process = process
        self.bandit = bandit
        self.tolerance = tolerance
        # A block starts with a blank trial before its first, so that it always has a last one.
        self.rewards = Payouts.blank(bandit.n_arms).rewards

    @staticmethod
    def rows_of(trials: Array | None, n_rows: int) -> Array:
        """The positions in `rewards` of some trials, or of all. Trial -1 is the last row."""
        if trials is None:
            return np.arange(1, n_rows)
        return np.where(trials < 0, n_rows - 1, trials + 1)

    def carried(self, count: int, rng: np.random.Generator) -> Carried:
        (means,) = self.paths(count, int(rng.integers(1 << 30)), LAST_TRIAL)
        return certain(means, np.ones(means.shape))

    def _latent(self, carried: Carried) -> Array:
        """[arm, particle]. Until the first step it is not carried, and is found from the means."""
        if carried.latent is not None:
            return carried.latent
        values = self.bandit.family.from_units(carried.totals / carried.counts)
        pairs = zip(self.bandit.priors, values, strict=True)
        return np.array([prior.latent(row) for prior, row in pairs])  # type: ignore[union-attr]

    def advanced(self, carried: Carried, payouts: Payouts, rng: np.random.Generator) -> Carried:
        latent = self.process.step(self._latent(carried), rng)
        priors: Any = self.bandit.priors
        means = np.array(
            [prior.interpolated(row) for prior, row in zip(priors, latent, strict=True)]
        )
        return certain(self.bandit.family.in_units(means), carried.precisions, latent)

    def given(self, carried: Carried, rounding: float) -> PathMeans:
        return FollowedMeans(self, carried)
