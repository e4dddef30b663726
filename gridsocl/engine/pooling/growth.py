"""Decides what gets more points when a group's error is too large, and whether that is affordable.

An error has two sources: the sample of populations, and each person's sample of points. Either
shrinks as one over the root of its size. Reweighting is most of the cost, which is about

    populations × everyone's points / saving

A population need not take all of a person's points. They are cut into equal *sets*, and it takes
just one. A `Pairer` decides into how many for each population, from a forecast of its noise, and
the *saving* is the harmonic mean of those numbers (`pairing`, `noise`).

A *population* is one value of all that the group shares, and a *point* is one value of a person's
own parameters. A person's *blame* is the variance that their points add to the statistics that are
near or over the tolerance. A population's *noise* is the relative variance that everyone's points
give its weight. More sets save time, but add to that noise in proportion.

A fit first *adapts* its proposals on small samples. The last of those forecasts the size of the
*first large sample*. Each large sample's errors then ask for a `Growth`, until none is too large.
People's own posteriors are taken under a *thinned* part of the populations. A person with many
sessions also keeps a drawn *level*, or departure from the group, for each population.

With no tolerance from the user, a fit tries for its *aim* while its *patience* lasts, and then
*settles* for a looser one (`base.budget`).
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.pooling.noise import NoiseForecast, Pairer
from gridsocl.engine.pooling.regions import Regions
from gridsocl.engine.pooling.reweighting import CHUNK, FOLDS
from gridsocl.engine.pooling.shrinking import Shrunken
from gridsocl.engine.pooling.weighing import MOMENTS, Weighing

# The factors by which a sample grows. Its size must stay a power of two.
SMALL_GROWTH = 2
_LARGE_GROWTH = 4

# The first large sample. A forecast picks from these sizes, but the populations at least double.
_FIRST_POPULATIONS = 4096, 8192
_FIRST_POINTS = 4, 8  # times those that a person started with
# This size is taken only if it should end the fit. If not, a smaller one mends the proposals first.
_FIRST_POINTS_TO_END = 16
_FEWEST_TO_FORECAST_END = 200  # people: with fewer, one person's heavy weight upsets the forecast
# An error is forecast to fall as this power of the size. It is over 1/2, as the proposals improve
# too. A higher one picks the smaller size more often, at the risk of needing another sample.
_FIRST_RATE = 0.75
# The parts of the tolerance that each source is forecast to stay within. Their squares sum to one.
_FIRST_PART_OF_POPULATIONS = 0.6
_FIRST_PART_OF_POINTS = 0.8

# Sharing out the growth.
FAIR_PART = 0.65  # of the tolerance: two sources of error of this size just stay within it
_NEARLY_OVER = 0.9  # of the squared tolerance: a statistic with more variance asks for points too
_MOST_FOR_DOUBLING = 3  # times too much variance; a better proposal makes up the rest
_LEAST_BLAME = 0.2  # of the average person's: someone with less keeps their points
_GREAT_BLAME = 4  # and someone with more gets the large growth

# Memory.
_MOST_POPULATIONS = 1 << 19
_MOST_NUMBERS = 1 << 27  # in everyone's points, and again in their likelihoods of the populations
_NUMBERS_PER_DIMENSION = 8  # of a population: its coordinates, quantities and their influences
_NUMBERS_PER_LEVEL = 0.5  # for each coordinate of a drawn level, which is kept in single precision

# Time.
_SECOND_BEST = 2  # times the aim
_SHRINKING_SHARE = 0.5  # of the populations, that people's own posteriors usually take
_USUAL_GROWTH = 4  # of the cost, from one sample to the next

_FEWEST_IN_A_SET = 512  # populations: with fewer, laying out the points costs more than the sums
_FREE_SETS = 8  # beyond so many, the sets may grow only as fast as the populations do
_MOST_SETS = 32  # so that each still has some of the thinned populations


@dataclass
class Growth:
    """By what factor the populations, and each of some people's points, should grow.

    Everyone in `people` has their proposal aimed anew and draws fresh points, even at factor 1.
    """

    populations: int = 1
    people: dict[int, int] = field(default_factory=dict)


def factor_for(error: float, tolerance: float) -> int:
    """The growth that one source of error needs. A larger one waits for a better proposal."""
    times_too_much = (error / (FAIR_PART * tolerance)) ** 2
    return SMALL_GROWTH if times_too_much < _MOST_FOR_DOUBLING else _LARGE_GROWTH


def _forecast(error: float, growth: float) -> float:
    """What adapting's last `error` should become, in a first large sample."""
    return error / growth**_FIRST_RATE


def _first_factors(sizes: tuple[int, ...], present: int, error: float, allowed: float) -> list[int]:
    """The growths from the `present` size to each of `sizes`, up to one that should be enough."""
    factors = []
    for size in sizes:
        factors.append(max(size // present, 1))
        if _forecast(error, size / present) < allowed:
            break
    return factors


def times_to_reach(error: float, tolerance: float) -> float:
    """About what it costs to reach the `tolerance`, as a multiple of the next growth's cost.

    A large growth about halves an error, and each next one costs fourfold.
    """
    return max((error / tolerance / 2) ** 2, 1)


def shared_out(parts: Array, tolerance: float) -> Growth:
    """From `parts[source, statistic]`, the errors from the populations and then from each person.

    At least one statistic's whole error must be over the `tolerance`.
    """
    is_over = np.square(parts).sum(axis=0) > _NEARLY_OVER * tolerance**2
    variances = np.square(parts[:, is_over])
    of_populations = math.sqrt(variances[0].max())
    of_people = math.sqrt(variances[1:].sum(axis=0).max())
    growth = Growth()
    if of_populations > FAIR_PART * tolerance:
        growth.populations = factor_for(of_populations, tolerance)
    if of_people > FAIR_PART * tolerance:
        blame = variances[1:].sum(axis=1)
        for i in np.flatnonzero(blame > _LEAST_BLAME * blame.mean()).tolist():
            is_great = blame[i] > _GREAT_BLAME * blame.mean()
            growth.people[i] = _LARGE_GROWTH if is_great else SMALL_GROWTH
        # Whoever has the fewest points limits everyone's sets. So if most people grow, all do.
        if 2 * len(growth.people) > len(blame):
            least = factor_for(of_people, tolerance)
            growth.people = {i: max(growth.people.get(i, least), least) for i in range(len(blame))}
    return growth


def for_people(shrunken: Mapping[int, Shrunken], target: float) -> Growth:
    """From people's own posteriors, of which at least one has an error over the `target`."""
    growth = Growth()
    for i, each in shrunken.items():
        if each.error <= target:
            continue
        if each.of_points > FAIR_PART * target:
            growth.people[i] = factor_for(each.of_points, target)
        else:  # Such an error often rests on one heavy population.
            growth.populations = SMALL_GROWTH
    return growth


class Planner:
    """Judges a growth of the latest `weighing`, whose populations `regions` proposed."""

    def __init__(self, weighing: Weighing, regions: Regions, budget: Budget) -> None:
        self._weighing = weighing
        self._people = weighing.people
        self._regions = regions
        self._budget = budget

    def first_growth(self, first_points: int) -> Growth:
        """From adapting's last sample to the first large one. People began with `first_points`."""
        weighing = self._weighing
        error = weighing.error()
        parts = error.bounds_of(weighing.sources(error))[:, MOMENTS] / self._budget.tolerance
        of_populations = parts[0].max()
        of_points = np.linalg.norm(parts[1:], axis=0).max()
        populations = _first_factors(
            _FIRST_POPULATIONS, weighing.count, of_populations, _FIRST_PART_OF_POPULATIONS
        )[-1]
        # Adapting may have grown the points already.
        times_first = self._people[0].count // first_points
        sizes: tuple[int, ...] = _FIRST_POINTS
        of_most_points = _forecast(of_points, _FIRST_POINTS_TO_END / times_first)
        should_end = of_most_points < _FIRST_PART_OF_POINTS
        if should_end and len(self._people.everyone) >= _FEWEST_TO_FORECAST_END:
            sizes += (_FIRST_POINTS_TO_END,)
        factors = _first_factors(sizes, times_first, of_points, _FIRST_PART_OF_POINTS)
        growths = [
            Growth(max(populations, SMALL_GROWTH), dict.fromkeys(self._people.everyone, points))
            for points in factors
        ]
        quick = [each for each in growths if self.is_affordable(each, self._budget.patience)]
        return quick[-1] if quick else growths[0]

    def next_growth(
        self, growth_for: Callable[[float], Growth], target: float, error: float
    ) -> Growth | None:
        """What to grow to mend an `error` that is over the `target`, or None to leave it.

        `growth_for` says what any target needs. With no tolerance from the user, it grows if an aim
        can be met within the patience. If not, it settles the budget, and stops if the error is
        within the looser tolerance. Any other error must be mended, so it grows by what that takes,
        or raises `LimitError` for want of memory or time.
        """
        budget = self._budget
        growth = growth_for(target)
        if not budget.asked:
            # Where the aim is out of reach, a second best is still worth the patience.
            unmet = [aim for aim in (budget.aim, _SECOND_BEST * budget.aim) if aim < error]
            nearest_aim = max(unmet, default=error)
            times = times_to_reach(error, nearest_aim)
            if self.is_affordable(growth, budget.patience, times):
                return growth
            budget.settle()
            if error <= budget.tolerance:
                return None
            growth = growth_for(budget.tolerance)
        if not self.fits_in_memory(growth):
            # Better aimed points, and more populations, can still do much for a heavy weight.
            growth = Growth(max(growth.populations, SMALL_GROWTH), dict.fromkeys(growth.people, 1))
        if not self.fits_in_memory(growth):
            budget.refuse(f"{budget.work} need too much memory.", error)
        # `plan` forecasts from the cost of the sample that gave the error, and refuses if too long.
        present_seconds = self._seconds(growth) / _USUAL_GROWTH
        budget.plan(error, present_seconds)
        return growth

    def is_affordable(self, growth: Growth, seconds: float, times: float = 1) -> bool:
        """Whether the fit would stay within `seconds`, after `times` the cost of `growth`."""
        is_quick = self._budget.spent + times * self._seconds(growth) < seconds
        return is_quick and self.fits_in_memory(growth)

    def fits_in_memory(self, growth: Growth) -> bool:
        """Whether the points, and the populations with all that is kept of them, would fit."""
        dimensions = len(self._weighing.draw.u)  # of a population
        # A *unit* is what has points of its own: a person, or each of their many sessions.
        coordinates = len(self._people.units[0].loadings)  # of a point
        points = sum(
            len(person.units) * person.count * growth.people.get(i, 1)
            for i, person in enumerate(self._people)
        )
        populations = self._weighing.count * growth.populations
        per_person = 1 + len(self._weighing.weighed[0].levels) * _NUMBERS_PER_LEVEL
        per_population = per_person * len(self._people) + _NUMBERS_PER_DIMENSION * dimensions
        return (
            points * (coordinates + 1) <= _MOST_NUMBERS
            and populations <= _MOST_POPULATIONS
            and populations * per_population <= _MOST_NUMBERS
        )

    def needs_new_populations(self, growth: Growth) -> bool:
        """Whether to draw them afresh. That costs little more, if most people have changed."""
        return growth.populations > 1 or 2 * len(growth.people) > len(self._people)

    @cached_property
    def _noise(self) -> tuple[NoiseForecast, Array]:
        """The forecast with the present points, and each person's share of the noise."""
        weighing = self._weighing
        wanted = self._regions.wanted(weighing)  # weights, for where the next populations are drawn
        by_person = weighing.noise_variances(wanted)
        forecast = NoiseForecast.fitted(
            weighing.densities, weighing.noise_with_all_points(), wanted
        )
        return forecast, by_person / by_person.sum()

    def pairer(self, growth: Growth) -> Pairer:
        """For the populations and points after a `growth`, which must not yet have been made."""
        weighing = self._weighing
        forecast, shares = self._noise
        factors = np.array([growth.people.get(i, 1) for i in self._people.everyone])
        fewest_points = (factors * [person.count for person in self._people]).min()
        populations = weighing.count * growth.populations
        # A set's points are summed in `FOLDS` independent parts, each of at least `CHUNK` points.
        most = min(fewest_points // (FOLDS * CHUNK), populations // _FEWEST_IN_A_SET, _MOST_SETS)
        # Doubling both points and sets leaves a weight's noise as it was, which is of no help
        # unless there are more populations too.
        most = min(most, max(weighing.draw.pairing.sets.max() * growth.populations, _FREE_SETS))
        return Pairer(forecast.times((shares / factors).sum()), int(most))

    def _seconds(self, growth: Growth) -> float:
        """What a growth would cost, with the people's own posteriors after it."""
        people = self._people
        saving = self._weighing.draw.pairing.saving
        if self.needs_new_populations(growth):
            saving = self.pairer(growth).saving
        populations = self._weighing.count * growth.populations
        thinned = int(_SHRINKING_SHARE * populations)
        seconds = sum(factor * people.seconds_to_draw([i]) for i, factor in growth.people.items())
        for i in people.everyone if self.needs_new_populations(growth) else growth.people:
            reweighting = people.seconds_to_weigh([i], populations, saving)
            reweighting += people.seconds_to_shrink([i], thinned, saving)
            seconds += growth.people.get(i, 1) * reweighting
        return seconds
