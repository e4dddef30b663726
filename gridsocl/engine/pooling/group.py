"""Fits a group, by importance sampling of populations and of each person's parameters.

1. `modes` finds where the posterior over populations has its mass.
2. The proposals for populations (`regions`) and for people (`people`) adapt in turn, on few points.
3. A large sample is weighed (`weighing`), and each person's posterior is taken (`shrinking`).
4. While an error is too large, whatever made most of it gets more points, and step 3 is repeated.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.placing import REPLICATES, warm_up_points
from gridsocl.engine.pooling.hierarchy import Hierarchy, Populations
from gridsocl.engine.pooling.modes import find_modes
from gridsocl.engine.pooling.people import Evaluate, People
from gridsocl.engine.pooling.regions import Regions
from gridsocl.engine.pooling.reweighting import CHUNK, FOLDS
from gridsocl.engine.pooling.shrinking import Shrunken, joint_draws, shrunken, thinned
from gridsocl.engine.pooling.weighing import Draw, Weighing

# Tolerances, in posterior sds, and time, in seconds of the cost model.
_TOLERANCE = 0.05
_SETTLED_TOLERANCE = 0.25
_LEFT_OUT_NATS = 3.0  # times the tolerance: the aim for `left_out`, for which nothing is refused
_PATIENCE = 10.0
_PATIENCE_PER_PERSON = 0.1
_LEFT_OUT_PATIENCE = 0.4  # the part of the patience within which `left_out` alone gets more points
GROUP_TIME_LIMIT = 600.0

# Limits.
MOST_COEFFICIENTS = 12  # of one person: a level for each parameter, and its changes
MOST_EFFECTS = 160  # of the group, over all parameters
_MOST_POPULATIONS = 1 << 19
_MOST_NUMBERS = 1 << 27  # in everyone's points, and again in their likelihoods of the populations

# Adapting.
_MOST_ROUNDS = 12
_MOST_ADAPTING_POPULATIONS = 8192
_MOST_ADAPTING_NOISE = 0.5  # the relative variance of a population's weight
_MOST_ADAPTING_GROWTH = 4  # of people's points
_SCOUTING_ROUNDS = 3  # after reaching the posterior, unless the scouts finish sooner

# The first large sample.
_ROUGH_TOLERANCE = 0.2  # from here on, the sample that ended the adapting may be large enough
_FIRST_POPULATIONS = 8192
_FIRST_GROWTH = 4  # of each person's points
_FIRST_THINNED = 2048  # populations, for a person's own posterior
_FEWEST_THINNED = 512  # at a looser tolerance
_DRAWS = 2000

_MOST_NOISE = 0.4  # the relative variance of a population's weight, up to which sets are used
_CUT = 0.8  # sds of a location: below this, the data can hardly tell scales apart
_MOST_CUT = 0.3  # sds of the scales' prior, over which it is nearly flat
_CUT_ERROR = 0.015  # sds: allowed for the cut, if all the mass were below it
# Of many people's errors that lie just over the tolerance, some are estimated to be just under it.
_SAFE_PART = 0.8
_FAIR_PART = 0.65  # of the tolerance: two sources of error of this size just stay within it


@dataclass(frozen=True)
class Pooled:
    """A group's posterior.

    Attributes
    ----------
    populations, draws
        Weighted, and equally weighted.
    people : list of [quantity, statistic]
        Each person's posterior, as `describe` gives it.
    people_draws : list of [quantity, draw]
        Jointly with `draws`.
    left_out, left_out_error : [person]
        The log likelihood of each person's data given the others', and its error in nats.
    means_without : [person, quantity]
        The posterior mean of each of the group's quantities, without that person.
    error
        The largest in a mean or sd, of the group or of a person, in sds.
    has_settled
        Whether the error is over the default aim, to save time.
    """

    populations: Populations
    draws: Populations
    people: list[Array]
    people_draws: list[Array]
    left_out: Array
    left_out_error: Array
    means_without: Array
    log_evidence: float
    evidence_error: float
    error: float
    has_settled: bool


@dataclass
class _Growth:
    """By what factor the populations, and each of some people's points, should grow."""

    populations: int = 1
    people: dict[int, int] = field(default_factory=dict)


def group_budget(hierarchy: Hierarchy, tolerance: float | None, time_limit: float) -> Budget:
    """The tolerances and time for a group. `tolerance` is the user's, if they gave one."""
    people = len(hierarchy.loadings)
    return Budget(
        tolerance,
        time_limit,
        work=f"{people:,} people with {hierarchy.coefficients} coefficients each",
        aim=_TOLERANCE,
        fallback=_SETTLED_TOLERANCE,
        patience=min(_PATIENCE + _PATIENCE_PER_PERSON * people, time_limit / 2),
    )


class Pooling:
    """One fit of a group.

    Parameters
    ----------
    hierarchy
        The model. Each person is seeded by their place in it.
    values_at
        For each person: turns coefficients into their parameters, as [quantity, point].
    evaluate
        Runs people's learners.
    quantities
        Turns effects and scales into all that the error must cover, as [quantity, population].
    budget
        From `group_budget`.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        values_at: Sequence[Callable[[Array], Array]],
        evaluate: Evaluate,
        quantities: Callable[[Array, Array], Array],
        budget: Budget,
    ) -> None:
        self.hierarchy = hierarchy
        self.budget = budget
        self.people = People(hierarchy, values_at, evaluate, budget)
        self._quantities = quantities
        self._shrunken: dict[int, Shrunken] = {}

    def fit(self) -> Pooled:
        """Returns the posterior, or raises `LimitError` if the tolerance is out of reach."""
        self.regions = Regions(self.hierarchy, find_modes(self.hierarchy, self.people, self.budget))
        points = _FIRST_GROWTH * self.people[0].count
        self._adapt()
        first = _Growth(
            max(_FIRST_POPULATIONS // self.weighing.count, 2),
            dict.fromkeys(self.people.everyone, max(points // self.people[0].count, 1)),
        )
        if self.budget.tolerance < _ROUGH_TOLERANCE and self._fits_in_memory(first):
            self._grow(first)
        while growth := self._review():
            self._grow(growth)
        return self._result()

    @property
    def _fineness(self) -> float:
        """A tolerance below the default makes the cut smaller, and its error with its square."""
        return min(self.budget.tolerance / _TOLERANCE, 1)

    def _weigh(self, count: int, sets: int) -> None:
        self.budget.spend(self.people.seconds_to_reweight(self.people.everyone, count / sets))
        # Each overstates the doubt at a scale of 0: one by the scale, the other by correlations.
        doubt = np.minimum(self.regions.location_sds, self.people.resolution)
        cut = np.minimum(_CUT * doubt, _MOST_CUT * self.hierarchy.scale_sd)
        draw = Draw(*self.regions.draw(count), sets, cut * math.sqrt(self._fineness))
        self.weighing = Weighing(self.hierarchy, draw, self._quantities, self.people)
        self._shrunken = {}

    def _adapt(self) -> None:
        """Adapt both kinds of proposal in turn, until the populations' stops improving."""
        everyone = self.people.everyone
        most = _MOST_ADAPTING_POPULATIONS
        count = min(max(warm_up_points(self.hierarchy.dimensions) // 4, 1024), most)
        most_points = _MOST_ADAPTING_GROWTH * self.people[0].count
        arrivals = 0
        for attempt in range(_MOST_ROUNDS):
            self._weigh(count, sets=1)
            noise = self.weighing.noise_variances(self.regions.wanted(self.weighing)).sum()
            progress = self.regions.adapt(self.weighing)
            if noise > _MOST_ADAPTING_NOISE and self.people[0].count < most_points:
                # Noise in the weights would mislead the proposal, so people come first.
                self._grow_people(dict.fromkeys(everyone, 2 if attempt else 1))
            elif progress.has_arrived:
                arrivals += 1
                if progress.has_scouted or arrivals == _SCOUTING_ROUNDS:
                    return
            elif attempt:
                count = min(2 * count, most)
        self._weigh(count, sets=1)  # the last round may have given people new points

    def _review(self) -> _Growth | None:
        """What needs more points, or None if the fit is done."""
        weighing = self.weighing
        error = weighing.error()
        cut_error = _CUT_ERROR * self._fineness * weighing.cut_mass
        self._evidence_error = float(error.bounds[0]) + cut_error
        self._group_error = float(error.bounds[1:].max()) + cut_error
        if self._group_error > self.budget.tolerance:
            parts = error.bounds_of(weighing.sources(error))[:, 1:]
            growth = _shared_out(parts, self.budget.tolerance - cut_error)
            if self._goes_on(growth, self._group_error):
                return growth

        left_out = weighing.left_out_error()
        self._left_out_error = left_out.bounds + cut_error
        aim = _LEFT_OUT_NATS * (self.budget.asked or self.budget.aim)
        if left_out.bound > aim:
            growth = _shared_out(left_out.bounds_of(weighing.sources(left_out)), aim)
            growth.people = dict.fromkeys(self.people.everyone, 2) if growth.people else {}
            if self._is_affordable(growth, _LEFT_OUT_PATIENCE * self.budget.patience):
                return growth

        target = max(self.budget.asked or self.budget.aim, self._group_error)
        self._shrink(target)
        short = {i: each for i, each in self._shrunken.items() if each.error > target}
        if not short:
            return None
        growth = _Growth()
        for i, each in short.items():
            if each.of_points > _FAIR_PART * target:
                growth.people[i] = _factor(each.of_points, target)
            else:
                growth.populations = 2  # such an error often rests on one heavy population
        worst = max(each.error for each in short.values())
        return growth if self._goes_on(growth, worst) else None

    def _shrink(self, target: float) -> None:
        """Take the posteriors that are missing. Thin the populations less for those who need it."""
        weighing = self.weighing
        who = [i for i in self.people.everyone if i not in self._shrunken]
        count = max(int(_FIRST_THINNED * min(_TOLERANCE / target, 1) ** 2), _FEWEST_THINNED)
        while who:
            kept, weight = thinned(weighing, count)
            self.budget.spend(self.people.seconds_to_reweight(who, len(kept) / weighing.draw.sets))
            found = self.people.each(
                partial(shrunken, weighing, kept=kept, weight=weight), who, "shrinking"
            )
            self._shrunken.update(zip(who, found, strict=True))
            if count >= weighing.count:
                return
            who = [
                i
                for i, each in zip(who, found, strict=True)
                if each.error > _SAFE_PART * target and each.of_populations > target / 2
            ]
            count *= 4

    def _goes_on(self, growth: _Growth, error: float) -> bool:
        """Whether to grow, to mend an `error` that is over the aim. It may settle or refuse."""
        budget = self.budget
        if not budget.asked:
            # One growth about halves an error, and each further one costs four times as much.
            rounds = max((error / budget.aim / 2) ** 2, 1)
            if self._is_affordable(growth, budget.patience, rounds):
                return True
            budget.has_settled = True
            if error <= budget.tolerance:
                return False
        if not self._fits_in_memory(growth):
            budget.refuse(
                f"{budget.work} need too much memory. About {1.3 * error:.2g} is in reach."
            )
        budget.plan(error, self._seconds(growth) / 4)
        return True

    def _is_affordable(self, growth: _Growth, seconds: float, times: float = 1) -> bool:
        """Whether the fit would stay within `seconds`, after `times` the cost of `growth`."""
        is_quick = self.budget.spent + times * self._seconds(growth) < seconds
        return is_quick and self._fits_in_memory(growth)

    def _fits_in_memory(self, growth: _Growth) -> bool:
        points = sum(each.count * growth.people.get(i, 1) for i, each in enumerate(self.people))
        populations = self.weighing.count * growth.populations
        return (
            points * (self.hierarchy.coefficients + 1) <= _MOST_NUMBERS
            and populations <= _MOST_POPULATIONS
            and populations * (len(self.people) + 8 * self.hierarchy.dimensions) <= _MOST_NUMBERS
        )

    def _seconds(self, growth: _Growth) -> float:
        """What a growth would cost, with the people's own posteriors after it."""
        people = self.people
        paired = 1.5 * self.weighing.count * growth.populations / self._sets(growth)
        seconds = sum(factor * people.seconds_to_draw([i]) for i, factor in growth.people.items())
        for i in people.everyone if self._is_wholesale(growth) else growth.people:
            seconds += growth.people.get(i, 1) * people.seconds_to_reweight([i], paired)
        return seconds

    def _grow(self, growth: _Growth) -> None:
        weighing = self.weighing
        sets = self._sets(growth)
        if growth.people:
            self._grow_people(growth.people)
        if self._is_wholesale(growth):
            self.regions.adapt(weighing)
            self._weigh(weighing.count * growth.populations, sets)
        else:
            who = sorted(growth.people)
            paired = weighing.count / weighing.draw.sets
            self.budget.spend(self.people.seconds_to_reweight(who, paired))
            weighing.update(who)

    def _is_wholesale(self, growth: _Growth) -> bool:
        """Whether to draw fresh populations. It costs little more, if most people have changed."""
        return growth.populations > 1 or 2 * len(growth.people) > len(self.people)

    def _grow_people(self, factors: dict[int, int]) -> None:
        """Aim their proposals anew, and draw more points."""
        who = sorted(factors)
        self.people.aim(who, self.regions.for_people(self.weighing))
        for i in who:
            self.people[i].count *= factors[i]
            self._shrunken.pop(i, None)
        self.people.draw(who)

    def _sets(self, growth: _Growth) -> int:
        """The most sets that will keep the populations' weights precise after `growth`."""
        weighing = self.weighing
        if not self._is_wholesale(growth):
            return weighing.draw.sets
        factors = np.array([growth.people.get(i, 1) for i in self.people.everyone])
        noise = weighing.noise_variances(self.regions.wanted(weighing))
        noise_of_one_set = (noise / factors).sum() / weighing.draw.sets
        fewest = (factors * [person.count for person in self.people]).min()
        most = min(REPLICATES // FOLDS, fewest // (FOLDS * CHUNK))
        sets = 1
        while 2 * sets <= most and 2 * sets * noise_of_one_set < _MOST_NOISE:
            sets *= 2
        return sets

    def _result(self) -> Pooled:
        weighing = self.weighing
        people = self.people
        populations = replace(weighing.populations, scales=weighing.scales)
        picks = np.random.default_rng(0).permutation(drawn(populations.weight, _DRAWS))
        self.budget.spend(people.seconds_to_reweight(people.everyone, _DRAWS / weighing.draw.sets))
        draws = people.each(lambda i: joint_draws(weighing, i, picks), people.everyone, "drawing")
        error = max(self._group_error, *(each.error for each in self._shrunken.values()))
        return Pooled(
            populations=populations,
            draws=populations.take(picks, np.ones(_DRAWS)),
            people=[self._shrunken[i].table for i in people.everyone],
            people_draws=draws,
            left_out=weighing.sample.log_total - weighing.left_out.log_evidences,
            left_out_error=self._left_out_error,
            means_without=np.array([weighing.values @ row for row in weighing.left_out.weights]),
            log_evidence=weighing.sample.log_total,
            evidence_error=self._evidence_error,
            error=error,
            has_settled=error > self.budget.aim and not self.budget.asked,
        )


def _factor(error: float, tolerance: float) -> int:
    """The growth that one source of error needs. A larger one waits for a better proposal."""
    return 2 if (error / (_FAIR_PART * tolerance)) ** 2 < 3 else 4


def _shared_out(parts: Array, tolerance: float) -> _Growth:
    """From `parts[source, statistic]`, the errors from the populations and from each person."""
    variances = np.square(parts[:, np.square(parts).sum(axis=0) > tolerance**2 * 0.9])
    of_populations = math.sqrt(variances[0].max())
    of_people = math.sqrt(variances[1:].sum(axis=0).max())
    growth = _Growth()
    if of_populations > _FAIR_PART * tolerance:
        growth.populations = _factor(of_populations, tolerance)
    if of_people > _FAIR_PART * tolerance:
        blame = variances[1:].sum(axis=1)
        for i in np.flatnonzero(blame > 0.2 * blame.mean()).tolist():
            growth.people[i] = 4 if blame[i] > 4 * blame.mean() else 2
    return growth
