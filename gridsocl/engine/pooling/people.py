"""Each person's importance sampler, and the points that it drew last.

A point is a value of the person's coefficients (`hierarchy`), at which their learner is run.
A person starts from their lone posterior: what their own data say, before the others are seen.
Their proposal then moves to where the populations put them, but a share of it, the scouts, stays on
the lone posterior. Without those, everyone's points would shrink toward the first population that
was tried, and nothing would show that another fits better.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from gridsocl.engine.base import tuning
from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.threads import in_threads
from gridsocl.engine.placing import (
    Mixture,
    Sample,
    Sampler,
    effective_size,
    flattened,
    log_standard_normal,
    mixture_for,
    normalised,
    points_for_a_component,
    toward_tails,
)
from gridsocl.engine.pooling.hierarchy import Hierarchy, Populations
from gridsocl.engine.pooling.reweighting import Points, seconds_per_term

# Takes (person, coefficients, particles, seed) for several people. For each it gives the log
# likelihoods, the relative variance of one particle, and the seconds that the work stands for.
Evaluate = Callable[[list[tuple[int, Array, float, int]]], Iterable[tuple[Array, float, float]]]
Outcome = TypeVar("Outcome")

_POINTS_AT_ONCE = 1 << 21  # that are held in double precision, over all people
_SEEDS_EACH = 1009  # more than the rounds of any fit, so that no two draws share a seed
_FILTER_SEEDS = 1 << 26  # the filter multiplies its seed, which must not overflow
_MOST_LONE_ROUNDS = 12
_LONE_COMPONENTS = 3  # a guesser's lone posterior has two arms and the corner between them
_COVERING_COMPONENTS = 2  # points cover a lone posterior when they could fit this many
_COMPONENTS = 4
_LATER_SCOUT_SHARE = 0.12  # once the modes are found, scouts only guard the tails of an sd

# The cost model.
_SECONDS_PER_COORDINATE = 6e-8  # to draw it, and to turn it into a parameter's value
_SECONDS_PER_FIT = 3e-4  # of a proposal, for each coefficient


class Person:
    """One person's sampler and points.

    Attributes
    ----------
    count
        How many points the next draw takes.
    particles
        How many the filter runs at each point, if trials are hidden.
    points
        The latest draw.
    lone_variances : [coefficient]
        Of the lone posterior.
    """

    points: Points
    lone_variances: Array

    def __init__(self, hierarchy: Hierarchy, index: int, values_at: Callable[[Array], Array]):
        self.loadings = hierarchy.loadings[index]
        self.values_at = values_at
        self.count = _first_count(hierarchy.coefficients)
        self.particles = float(tuning.FEWEST_BRANCHES)
        self.seconds_per_point = 0.0
        self._prior_sds = hierarchy.lone_sds(index)
        prior = Mixture.around(np.zeros(hierarchy.coefficients), np.diag(self._prior_sds**2))
        self.sampler = Sampler(prior, seed=(index + 1) * _SEEDS_EACH)
        self._lone = prior

    def take(self, x: Array, log_volume: Array, log_likelihood: Array) -> None:
        """Keep a draw."""
        self.points = Points.of(x, log_volume + log_likelihood)
        self._log_volume = log_volume.astype(np.float32)

    def alone(self) -> Sample:
        """The points, weighted for the lone posterior, up to a constant."""
        x = self.points.x.astype(float)
        log_prior = log_standard_normal(x / self._prior_sds[:, None])
        return Sample(x, self._log_volume.astype(float), self.points.log_weight + log_prior)

    def aim_alone(self) -> bool:
        """Move the proposal toward the lone posterior, unless the points cover it already.

        Returns whether they do.
        """
        sample = self.alone()
        flatter = normalised(flattened(sample.log_volume, sample.log_weight))
        enough = _COVERING_COMPONENTS * points_for_a_component(len(sample.points))
        if min(effective_size(sample.mass), effective_size(flatter)) > enough:
            return True
        self.sampler.adapt(sample, sample.points, _LONE_COMPONENTS)
        return False

    def remember_alone(self) -> None:
        """Keep the lone posterior's variances, and a mixture that covers it when flattened."""
        sample = self.alone()
        gaps = sample.points - (sample.points @ sample.mass)[:, None]
        self.lone_variances = np.square(gaps) @ sample.mass + 1e-12
        with_tails = toward_tails(sample.log_weight, self.values_at(sample.points))
        flatter = flattened(sample.log_volume, with_tails)
        self._lone = mixture_for(sample.points, flatter, _LONE_COMPONENTS)

    def aim(self, populations: Populations, is_searching: bool) -> bool:
        """Move the proposal toward the posterior under `populations`. Returns if it arrived."""
        # The points' posterior weights, averaged over the populations.
        means = self.loadings @ populations.effects
        log_likelihoods, _ = self.points.likelihoods(means, populations.scales)
        log_gain = np.log(populations.weight) - log_likelihoods
        one_row = np.zeros(len(log_gain), int)
        (weight,) = self.points.weights(means, populations.scales, log_gain, one_row, 1)

        # The part of the proposal that bounds the weights is as wide as all the populations.
        centre = means @ populations.weight
        squares = np.square(means - centre[:, None]) + np.square(populations.scales)
        self.sampler.defensive = Mixture.around(centre, np.diag(squares @ populations.weight))
        x = self.points.x.astype(float)
        core = np.log(weight)
        if not is_searching:
            core = toward_tails(core, self.values_at(x))
            self.sampler.scout_share = _LATER_SCOUT_SHARE
        return self.sampler.aim(x, core, self._lone, _COMPONENTS)


def _first_count(coefficients: int) -> int:
    """Enough points to fit a proposal to, whose parameters grow with the dimensions."""
    if coefficients <= 4:
        return 1024
    return 2048 if coefficients <= 8 else 4096


class People(list[Person]):
    """Everyone, with the work that is done for many at once. `who` lists their positions."""

    def __init__(
        self,
        hierarchy: Hierarchy,
        values_at: Sequence[Callable[[Array], Array]],
        evaluate: Evaluate,
        budget: Budget,
    ) -> None:
        super().__init__(Person(hierarchy, index, each) for index, each in enumerate(values_at))
        self.everyone = list(range(len(self)))
        self._coefficients = hierarchy.coefficients
        self._evaluate = evaluate
        self._budget = budget

    def each(self, work: Callable[[int], Outcome], who: Sequence[int], label: str) -> list[Outcome]:
        """`work` for each person, spread over the cores."""
        return list(in_threads(work, who, label))

    @property
    def resolution(self) -> Array:
        """[coefficient]: about the sd that it would have, if everyone shared one value of it."""
        return sum(1 / person.lone_variances for person in self) ** -0.5

    def seconds_to_reweight(self, who: Sequence[int], populations: float) -> float:
        """The cost of all their points under so many populations."""
        points = sum(self[i].count for i in who)
        return points * populations * seconds_per_term(self._coefficients)

    def seconds_to_draw(self, who: Sequence[int]) -> float:
        """The cost of `draw`, going by the last one."""
        return sum(self[i].count * self[i].seconds_per_point for i in who)

    def draw(self, who: Sequence[int]) -> None:
        """Replace their points with fresh ones from their proposals."""
        step = max(_POINTS_AT_ONCE // max((self[i].count for i in who), default=1), 1)
        for first in range(0, len(who), step):
            self._draw_batch(who[first : first + step])

    def _draw_batch(self, who: Sequence[int]) -> None:
        draws = list(in_threads(lambda i: self[i].sampler.draw(self[i].count), who))
        jobs = [
            (i, x, self[i].particles, self[i].sampler.seed % _FILTER_SEEDS)
            for i, (x, _) in zip(who, draws, strict=True)
        ]
        for i, (x, log_volume), found in zip(who, draws, self._evaluate(jobs), strict=True):
            log_likelihood, variance, seconds = found
            person = self[i]
            person.take(x, log_volume, log_likelihood)
            # This many bring the relative variance of a run of the filter down to a half.
            person.particles = max(person.particles, 2 * variance)
            person.seconds_per_point = seconds / person.count + _SECONDS_PER_COORDINATE * len(x)
            self._budget.spend(person.count * person.seconds_per_point)

    def place_alone(self) -> None:
        """Give everyone points from their lone posterior."""
        self.draw(self.everyone)
        who = self.everyone
        for _ in range(_MOST_LONE_ROUNDS):
            covered = self._fit(lambda i: self[i].aim_alone(), who)
            who = [i for i, is_covered in zip(who, covered, strict=True) if not is_covered]
            if not who:
                break
            self.draw(who)
        self._fit(lambda i: self[i].remember_alone(), self.everyone)

    def aim(
        self, who: Sequence[int], populations: Populations, is_searching: bool = False
    ) -> list[bool]:
        """Move their proposals to where `populations` put them. Returns who has arrived."""
        self._budget.spend(2 * self.seconds_to_reweight(who, len(populations.weight)))
        return self._fit(lambda i: self[i].aim(populations, is_searching), who)

    def _fit(self, work: Callable[[int], Outcome], who: Sequence[int]) -> list[Outcome]:
        self._budget.spend(len(who) * self._coefficients * _SECONDS_PER_FIT)
        return self.each(work, who, "placing people")
