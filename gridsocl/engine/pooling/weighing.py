"""A sample of populations, weighed by everyone's data, and the errors of what it gives.

A *population* is one value of all that the group shares, such as its *effects*, or regression
weights, and its *scales*, the sds between people or sessions. It is drawn as a vector u, whose
prior is standard normal. A person's *points* are an importance sample of their own parameters.

Of n populations u_k from a proposal q, each weighs W_k = prior(u_k) / (n q(u_k)) times the product
over people of their likelihoods L_ik. Each L_ik is an independent, unbiased estimate from person
i's points (`reweighting`), so the sum of the W_k is unbiased for the evidence Z. This is importance
sampling squared (Tran, Scharth, Pitt and Kohn 2013). The one bias is from the *cut*: the L_ik are
taken with very small scales replaced by a stand-in (`densities.Cut`). `group` allows for that.

Leaving out person i divides each weight by L_ik. The sum is then Z_-i, the evidence of the others,
and Z / Z_-i is the probability of person i's data given theirs (Gelfand, Dey and Chang 1992). The
estimate L_ik cancels exactly, so an unusual person needs no points where the others alone would put
the population.

A statistic's error has independent *sources*: the populations and each person's points. Each is
drawn in independent parts, called *replicates* for populations and *folds* for points. If one fold
holds a share s of L_ik, it makes a relative change of s - 1 / FOLDS in W_k: its *noise*.

To save time, the populations may be split into a few equal *strata*, which lie end to end. Each is
weighed only by its own part of everyone's points, with its own folds (`pairing`). So
`sampled_error` compares replicates or folds only within one stratum of one source, and its
`by_stratum` has a row for each stratum of each source in turn. A stratum's points may be split
again. The part that one population takes is its *set*: one in `pairing.sets` of all the points.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridsocl.engine.base.jit import Array
from gridsocl.engine.placing import (
    REPLICATES,
    Sample,
    SampledError,
    influences,
    log_standard_normal,
    log_sum_and_shares,
    sampled_error,
    standardised,
)
from gridsocl.engine.pooling.densities import Cut, Densities
from gridsocl.engine.pooling.pairing import Pairing
from gridsocl.engine.pooling.people import People
from gridsocl.engine.pooling.person import Batch, Weighed
from gridsocl.engine.pooling.priors import Populations
from gridsocl.engine.pooling.reweighting import FOLDS

# The statistics of an error, in the order of `influences`.
LOG_EVIDENCE = 0
MOMENTS = slice(1, None)  # every quantity's mean, and then every quantity's sd

_EXTREME = 2.0  # sds of a population
_MOST_BANDS = 32  # people's noise is summed in so many bands, or `left_out` would cost people^2


@dataclass(frozen=True)
class Draw:
    """Populations as they come from the proposal.

    Attributes
    ----------
    u : [dimension, population]
    log_volume : [population]
        The log of 1 / (n q(u)).
    populations
        Their values at u.
    cut
        The limits below which people's likelihoods take a stand-in for a scale.
    densities
        Of the populations as they are weighed, after the cut.
    pairing
        Of them with people's points.
    """

    u: Array
    log_volume: Array
    populations: Populations
    cut: Cut
    densities: Densities
    pairing: Pairing


class Weighing:
    """Everyone's likelihood of each population in a `draw`.

    Attributes
    ----------
    populations
        As they were drawn.
    densities
        Of the populations as they are weighed, after the cut.
    values : [quantity, population]
        What is reported of the group. The error covers each quantity's posterior mean and sd.
    log_likelihoods : [person, population]
    weighed
        Each person's, whose log likelihood is their row of `log_likelihoods`.
    """

    def __init__(
        self,
        draw: Draw,
        quantities: Callable[[Populations], Array],
        people: People,
    ) -> None:
        self.draw = draw
        self.people = people
        self.populations = draw.populations
        self.densities = draw.densities
        self.values = quantities(self.populations)
        self.count = len(draw.log_volume)
        self.log_likelihoods = np.empty((len(people), self.count))
        self.weighed: dict[int, Weighed] = {}
        self._noise = np.empty((len(people), FOLDS, self.count), np.float16)
        self._batches = self.batches(np.arange(self.count))
        self._order = np.argsort(np.concatenate([mine for mine, _ in self._batches]))
        self.update(people.everyone)

    def batches(self, which: Array) -> list[tuple[Array, Batch]]:
        """Some of the populations, set by set: their positions in `which`, and their batch."""
        return [
            (mine, Batch(self.densities.take(which[mine]), point_set))
            for mine, point_set in self.draw.pairing.grouped(which)
        ]

    def update(self, who: Sequence[int]) -> None:
        """Weigh the populations again, after these people have drawn new points."""
        self.people.each(self._reweight, who, "pooling")
        log_prior_weight = self.draw.log_volume + log_standard_normal(self.draw.u)
        log_weight = log_prior_weight + self.log_likelihoods.sum(axis=0)
        self.sample = Sample(self.draw.u, self.draw.log_volume, log_weight)
        self.left_out = LeftOut(log_weight, self.log_likelihoods)

    def _reweight(self, index: int) -> None:
        """Keep what one person's data say, in no more precision than it needs."""
        found = Weighed.joined([self.people[index].weigh(batch) for _, batch in self._batches])
        found = found.take(self._order)
        self.log_likelihoods[index] = found.log_likelihood
        self._noise[index] = found.noise
        single = Weighed(*(values.astype(np.float32) for values in found))
        self.weighed[index] = single._replace(
            log_likelihood=self.log_likelihoods[index], noise=self._noise[index]
        )

    @cached_property
    def with_extremes(self) -> Array:
        """`values`, and then the parameters of someone far below the rest and far above.

        Callers draw or keep more of the populations that are far out in any of these rows. The
        added rows serve people's own posterior sds, which can rest on the rare populations that
        leave room for an extreme value. They are for the first session of the first *unit*: a
        person, or one of their visits (*sessions*), with its own points.
        """
        unit = self.people.units[0]
        # The loadings are the unit's design matrix, so these are the means of its points'
        # coordinates, as [coordinate, population], on the latent scale where people are normal.
        means = unit.loadings @ self.populations.effects
        # A population may mix ordinary people, its component 0, with more widely spread outliers.
        step = _EXTREME * np.sqrt(self.densities.spread.variances[:, 0])
        # `unit.values` turns coordinates into the parameters of each of the unit's sessions.
        return np.vstack([self.values, unit.values(means - step)[0], unit.values(means + step)[0]])

    @property
    def cut_mass(self) -> float:
        """The largest posterior probability that a scale is below its cut."""
        is_cut = self.populations.scales < self.draw.cut.limits[:, None]
        return float((is_cut @ self.sample.mass).max())

    def level_variances(self, weight: Array) -> Array:
        """[person]: as `noise_variances`, but from draws of their *level* rather than from points.

        A level is a person's departure from the group. Only someone with many sessions has it drawn
        (`nested`), afresh for each population. So in an error, that noise is in the replicates.
        """
        return np.array([self.weighed[i].level_noise @ weight for i in self.people.everyone])

    def _squared_noise(self) -> Iterator[Array]:
        """[population], for each person in turn: the sum of their folds' squared noise."""
        return (np.square(noise, dtype=np.float32).sum(axis=0) for noise in self._noise)

    def noise_variances(self, weight: Array) -> Array:
        """[person]: the relative variance of L_ik, averaged over populations with `weight`."""
        return np.array([each @ weight for each in self._squared_noise()]) * FOLDS / (FOLDS - 1)

    def noise_with_all_points(self) -> Array:
        """[population]: the relative variance of its weight, if it took every set of points."""
        return sum(self._squared_noise()) * FOLDS / (FOLDS - 1) / self.draw.pairing.sets

    def error(self) -> SampledError:
        """Of the log evidence, and of each quantity's mean and sd. `sources` splits it up."""
        # To first order, a relative change in W_k moves a statistic by that times terms[k].
        influence = influences(standardised(self.values, self.sample.log_weight))
        terms = (influence * self.sample.mass[:, None]).astype(np.float32)
        return self._error(terms, [self._through(noise, terms) for noise in self._noise])

    def left_out_error(self) -> SampledError:
        """Of each person's log Z / Z_-i. Its sources after the first are bands of people.

        d log(Z / Z_-i) = sum_k (k's mass - k's mass without i) × the relative change in W_k
        """
        others = self.left_out.weights.T
        terms = self.sample.mass.astype(np.float32)[:, None] - others
        bands = min(len(self.people), _MOST_BANDS)
        of_people = [
            self._through(self._noise[band::bands].sum(axis=0, dtype=np.float32), terms)
            for band in range(bands)
        ]
        for index, noise in enumerate(self._noise):  # a person's own noise is not in their Z_-i
            own = self._through(noise, others[:, index : index + 1])
            of_people[index % bands][:, index] += own[:, 0]
        return self._error(terms, of_people)

    def sources(self, error: SampledError) -> Array:
        """[source, statistic]: the variance from the populations, then from each person or band."""
        statistics = error.by_stratum.shape[1]
        return error.by_stratum.reshape(-1, self.draw.pairing.strata, statistics).sum(axis=1)

    def _through(self, noise: Array, terms: Array) -> Array:
        """[stratum and fold, statistic]: how `noise[fold, population]` moves `terms`' sums."""
        strata = self.draw.pairing.strata
        by_stratum = noise.astype(np.float32).reshape(FOLDS, strata, -1).swapaxes(0, 1)
        return (by_stratum @ terms.reshape(strata, -1, terms.shape[1])).reshape(strata * FOLDS, -1)

    def _error(self, terms: Array, of_people: list[Array]) -> SampledError:
        """Of the sums of `terms[population, statistic]`, with what `_through` gave for people."""
        strata = self.draw.pairing.strata
        of_populations = terms.reshape(REPLICATES, -1, terms.shape[1]).sum(axis=1, dtype=float)
        sizes = [REPLICATES // strata] * strata  # the replicates in each stratum of the populations
        sizes += [FOLDS] * (strata * len(of_people))  # and the folds in each of everyone's points
        return sampled_error(np.vstack([of_populations, *of_people]), np.array(sizes))


class LeftOut:
    """The posterior without each person in turn.

    Attributes
    ----------
    weights : [person, population]
        Each row sums to one.
    log_evidences : [person]
        log Z_-i.
    """

    def __init__(self, log_weight: Array, log_likelihoods: Array) -> None:
        self._log_weight = log_weight
        self._log_likelihoods = log_likelihoods
        self.weights = np.empty(log_likelihoods.shape, np.float32)
        self.log_evidences = np.empty(len(log_likelihoods))
        for person in range(len(log_likelihoods)):
            self.log_evidences[person], self.weights[person] = log_sum_and_shares(
                self.log_weights(person)
            )

    def log_weights(self, person: int) -> Array:
        """[population]: the log importance weights without `person`."""
        return self._log_weight - self._log_likelihoods[person]

    @cached_property
    def roughness(self) -> Array:
        """[person]: one over the effective sample size."""
        return np.einsum("pk,pk->p", self.weights, self.weights)
