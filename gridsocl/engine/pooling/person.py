"""One person's likelihood of each population, and their posterior under it.

A *population* is one value of all that a group shares. A *unit* is a person, or one of their
sessions, with its own importance-sampled points, which come in independent *folds* (`reweighting`).
A point's *coordinates* are its session's parameters on the latent scale. For a person of several
sessions, they are first the sessions' mean, and then the contrasts between the sessions.

A point's weight is its likelihood over its proposal. A population gives the coordinates a normal
*density*, and the sum of weight times density over the points is the unit's likelihood. The
*effects* are the group's regression weights, and a unit's *loadings* turn them into that density's
mean. Its *spread* holds its covariance.

A person's *level* is their departure from the group, around which their sessions vary
(`hierarchy`). It is a vector, and in an array's shape "level" runs over its entries.

To save time, a population may be summed over just one *set* of a unit's points (`pairing`). The
*saving* is how many times fewer terms the sums then have.

`Person` says what a group's fit asks of each person. `WholePerson` answers from one unit's points,
and `nested.NestedPerson` from a unit for each session. With outliers, a person's likelihood is

    L = (1 - share) L_ordinary + share L_outlier

and each term's part of that sum is the person's *responsibility* for its component.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.placing import Mixture, log_sum_and_shares
from gridsocl.engine.pooling.densities import Densities, Spread
from gridsocl.engine.pooling.pairing import PointSet
from gridsocl.engine.pooling.reweighting import FOLDS, Points, Sums
from gridsocl.engine.pooling.units import Unit


class Batch(NamedTuple):
    """Populations that are paired with the same set of each unit's points."""

    densities: Densities
    point_set: PointSet = PointSet()

    def points_of(self, unit: Unit) -> Points:
        """Those that these populations are paired with."""
        return unit.points.part(self.point_set.of)


class Weighed(NamedTuple):
    """What a person's data say under each of some populations.

    Attributes
    ----------
    log_likelihood : [population]
    noise : [fold, population]
        The relative change that each fold of the person's points makes to their likelihood.
    responsibility : [component, population]
    levels : [level, population]
        A draw from the posterior of a nested person's level. A whole person's has no rows.
    wide_levels, wide_weight : [level, population], [population]
        Another draw, which favours far levels, and the weight that undoes that. Such levels are
        rare, but count for much in the posterior sd of the person's parameters.
    wide_scores : [level, population]
        That draw, standardised by a normal approximation to the level's posterior. The proposal
        for levels is fitted on this scale (`nested`).
    level_noise : [population]
        The relative variance of the likelihood that comes from drawing levels.
    """

    log_likelihood: Array
    noise: Array
    responsibility: Array
    levels: Array
    wide_levels: Array
    wide_weight: Array
    wide_scores: Array
    level_noise: Array

    @classmethod
    def joined(cls, parts: "list[Weighed]") -> "Weighed":
        """Of all the parts' populations, in order."""
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def take(self, which: Array) -> "Weighed":
        """Of some of the populations."""
        return Weighed(*(values.take(which, axis=-1) for values in self))


class Given(NamedTuple):
    """A unit's posterior under each population: its weighted points, times these densities.

    A *variant* is one of a population's densities. Here a whole person has one for each component.
    A nested person's session has just one, which is given the person's wide level.
    """

    points: Points
    means: Array  # [coordinate, 1, population], as here all the variants have the same mean
    spread: Spread
    log_gain: Array  # [variant, population], which makes each population's masses sum to one

    def masses(self, weight: Array, row: Array, rows: int) -> Array:
        """[row, point]: the posteriors times `weight[population]`, added by `row[population]`."""
        log_gain = self.log_gain + np.log(weight)
        return self.points.weights(self.means, self.spread, log_gain, row, rows)

    def draw_levels(
        self, densities: Densities, weight: Array, mass: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """For each of a whole person's points, whose `masses` are `mass`: effects, and a level.

        Both are drawn given the point, so they share its weight and its reach into the tails. It is
        only for a model in which sessions vary around the level.
        """
        log_gain = self.log_gain + np.log(weight)
        drawn_mass = mass * rng.random(len(mass))  # picks one of the terms that sum to each mass
        component, population = self.points.sources(self.means, self.spread, log_gain, drawn_mass)
        gaps = self.points.x - self.means[:, 0, population]
        levels = _levels_given(gaps, densities, component, population, rng)
        return densities.populations.effects[:, population], levels


class Person(ABC):
    """A person with their `units`."""

    def __init__(self, units: list[Unit]) -> None:
        self.units = units

    @property
    def count(self) -> int:
        """How many points each of their units has."""
        return self.units[0].count

    @property
    def variants_per_component(self) -> int:
        """How many densities `weigh` sums for each component: one, or one per draw of a level."""
        return 1

    def points_per_density(self, saving: float) -> int:
        """How many of a unit's points `weigh` sums under each density, given a `saving`."""
        return int(self.count / saving)

    @abstractmethod
    def weigh(self, batch: Batch) -> Weighed:
        """The person's likelihood of each population."""

    @abstractmethod
    def given(self, unit: int, batch: Batch, weighed: Weighed) -> Given:
        """The posterior of one of their units, given any `wide_levels`."""

    @abstractmethod
    def draw(
        self, batch: Batch, weighed: Weighed, rng: np.random.Generator
    ) -> tuple[list[Array], Array]:
        """One joint draw under each population: each unit's point, and the person's level."""

    def aim(self, densities: Densities, weight: Array, is_searching: bool) -> bool:
        """Move each unit's proposal to where the populations put it. Returns if all arrived.

        One with too few effective points moves only part way, and has not arrived. The populations
        count by their `weight`. While the fit `is_searching` for their modes, the proposals explore
        more, and afterward they favour the tails, on which a posterior sd rests (`Unit.aim`).
        """
        batch = Batch(densities)
        weighed = self.weigh(batch)
        weight = weight * weighed.wide_weight / (weight @ weighed.wide_weight)
        arrived = []
        for index, unit in enumerate(self.units):
            given = self.given(index, batch, weighed)
            (mass,) = given.masses(weight, np.zeros(len(weight), int), 1).astype(float)

            # The part of the proposal that bounds the weights is as wide as all the densities.
            centre = given.means[:, 0] @ weight
            squares = np.square(given.means - centre[:, None, None]) + given.spread.variances
            variances = (squares * weighed.responsibility).sum(axis=1) @ weight
            arrived.append(unit.aim(mass, Mixture.around(centre, np.diag(variances)), is_searching))
        return all(arrived)


class WholePerson(Person):
    """A person whose one unit holds all their sessions."""

    def _means(self, batch: Batch) -> Array:
        return (self.units[0].loadings @ batch.densities.populations.effects)[:, None]

    def weigh(self, batch: Batch) -> Weighed:
        densities = batch.densities
        sums = batch.points_of(self.units[0]).likelihoods(self._means(batch), densities.spread)
        log_likelihood, responsibility = log_sum_and_shares(sums.logs + densities.log_shares)
        noise = (sums.shares * responsibility).sum(axis=1) - 1 / FOLDS
        count = len(log_likelihood)
        none = np.empty((0, count))
        return Weighed(
            log_likelihood,
            noise,
            responsibility,
            levels=none,
            wide_levels=none,
            wide_weight=np.ones(count),
            wide_scores=none,
            level_noise=np.zeros(count),
        )

    def given(self, unit: int, batch: Batch, weighed: Weighed) -> Given:
        densities = batch.densities
        points = batch.points_of(self.units[unit])
        log_gain = densities.log_shares - weighed.log_likelihood
        return Given(points, self._means(batch), densities.spread, log_gain)

    def draw(
        self, batch: Batch, weighed: Weighed, rng: np.random.Generator
    ) -> tuple[list[Array], Array]:
        densities = batch.densities
        hierarchy = densities.hierarchy
        points, means, spread, _ = self.given(0, batch, weighed)
        component = one_of_each(weighed.responsibility, rng)
        if hierarchy.priors.outlier_share:
            spread = spread.of_components(component)
            sums = points.likelihoods(means, spread)
        else:  # With one component, the folds' shares follow from the noise, with no more sums.
            shares = weighed.noise[:, None].astype(float) + 1 / FOLDS
            sums = Sums(weighed.log_likelihood[None], shares)
        x = points.draw(means, spread, sums, rng)
        gaps = x - means[:, 0]
        if not hierarchy.has_sessions:  # Nothing varies around the level, so the gaps are it.
            return [x], gaps
        return [x], _levels_given(gaps, densities, component, np.arange(len(component)), rng)


def _levels_given(
    gaps: Array, densities: Densities, component: Array, population: Array, rng: np.random.Generator
) -> Array:
    """[level, point], for points with these `gaps` from the mean of their component's density."""
    # The first coordinates are the mean of `unit_size` sessions. It measures the level, with the
    # variance `within / unit_size`. The contrasts say nothing of the level.
    hierarchy = densities.hierarchy
    slope = gaps[: hierarchy.levels] * hierarchy.unit_size / densities.within[:, population]
    roots = densities.level_roots_given_mean[component, population]
    # The level's posterior is then normal, with the covariance R R' and the mean R R' slope.
    pull = np.vecmat(slope.T, roots)
    return np.matvec(roots, pull + rng.standard_normal(pull.shape)).T


def one_of_each(shares: Array, rng: np.random.Generator) -> Array:
    """[population]: a variant drawn by its `shares[variant, population]`."""
    return (shares[:-1].cumsum(axis=0) < rng.random(shares.shape[1])).sum(axis=0)
