"""Fits a group, by importance sampling of populations and of each person's parameters.

A *population* is one value of the group's effects and scales (`hierarchy`). A person's *points* are
values of their own coefficients, at which their learner has been run. Reweighting those gives the
person's likelihood under any population, so a fit has these steps:

1. `modes` finds where the posterior over populations has its mass.
2. The proposals for populations (`regions`) and for people (`people`) adapt in turn, on few points.
3. A large sample is weighed (`weighing`), and each person's posterior is taken (`shrinking`).
4. While an error is too large, whatever made most of it gets more points (`growth`), and step 3 is
   repeated. The errors are those of the group's quantities, of the people's scores when they are
   left out, and of the people's own posteriors, in that order.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.placing import warm_up_points
from gridsocl.engine.pooling.growth import FAIR_PART, Growth, Planner, factor_for, shared_out
from gridsocl.engine.pooling.hierarchy import Hierarchy, Populations
from gridsocl.engine.pooling.modes import find_modes
from gridsocl.engine.pooling.people import Evaluate, People
from gridsocl.engine.pooling.regions import Regions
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

# Adapting.
_MOST_ROUNDS = 12
_FEWEST_ADAPTING_POPULATIONS = 1024
_MOST_ADAPTING_POPULATIONS = 8192
_SAVING_FROM_MODES = 4  # a sampler that starts at a mode adapts on this many times fewer points
_MOST_ADAPTING_NOISE = 0.5  # the relative variance of a population's weight
_MOST_ADAPTING_GROWTH = 4  # of people's points
_SCOUTING_ROUNDS = 3  # after reaching the posterior, unless the scouts finish sooner

# The first large sample.
_ROUGH_TOLERANCE = 0.2  # from here on, the sample that ended the adapting may be large enough
_FIRST_POPULATIONS = 8192
_FIRST_GROWTH = 4  # of each person's points
_FIRST_THINNED = 2048  # populations, for a person's own posterior
_FEWEST_THINNED = 512  # at a looser tolerance
_THINNING_GROWTH = 4  # which halves the error from thinning
_DRAWS = 2000  # equally weighted, for the result

# Scales below a cut are weighed as one, since few points lie in so narrow a population (`Draw`).
_CUT = 0.8  # sds of a location: below this, the data can hardly tell scales apart
_MOST_CUT = 0.3  # sds of the scales' prior, over which it is nearly flat
_CUT_ERROR = 0.015  # sds: allowed for the cut, if all the mass were below it
# Of many people's errors that lie just over the tolerance, some are estimated to be just under it.
_SAFE_PART = 0.8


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
        points = _FIRST_GROWTH * self.people[0].count  # which adapting may reach by itself
        self._adapt()
        first = Growth(
            max(_FIRST_POPULATIONS // self.weighing.count, 2),
            dict.fromkeys(self.people.everyone, max(points // self.people[0].count, 1)),
        )
        if self.budget.tolerance < _ROUGH_TOLERANCE and self._planner.fits_in_memory(first):
            self._grow(first)
        while growth := self._review():
            self._grow(growth)
        return self._result()

    @property
    def _fineness(self) -> float:
        """A tolerance below the default makes the cut smaller, and its error with its square."""
        return min(self.budget.tolerance / _TOLERANCE, 1)

    def _weigh(self, count: int, sets: int) -> None:
        """Draw `count` fresh populations, and weigh them by everyone's points."""
        self.budget.spend(self.people.seconds_to_reweight(self.people.everyone, count / sets))
        # Each overstates the doubt at a scale of 0: one by the scale, the other by correlations.
        doubt = np.minimum(self.regions.location_sds, self.people.resolution)
        cut = np.minimum(_CUT * doubt, _MOST_CUT * self.hierarchy.scale_sd)
        draw = Draw(*self.regions.draw(count), sets, cut * math.sqrt(self._fineness))
        self.weighing = Weighing(self.hierarchy, draw, self._quantities, self.people)
        self._planner = Planner(self.weighing, self.regions, self.budget)
        self._shrunken = {}

    def _adapt(self) -> None:
        """Adapt both kinds of proposal in turn, until the populations' stops improving."""
        everyone = self.people.everyone
        most = _MOST_ADAPTING_POPULATIONS
        count = warm_up_points(self.hierarchy.dimensions) // _SAVING_FROM_MODES
        count = min(max(count, _FEWEST_ADAPTING_POPULATIONS), most)
        most_points = _MOST_ADAPTING_GROWTH * self.people[0].count
        arrivals = 0
        for attempt in range(_MOST_ROUNDS):
            self._weigh(count, sets=1)
            noise = self.weighing.noise_variances(self.regions.wanted(self.weighing)).sum()
            progress = self.regions.adapt(self.weighing)
            if noise > _MOST_ADAPTING_NOISE and self.people[0].count < most_points:
                # Noise in the weights would mislead the proposal, so people come first. In the
                # first round their points are only aimed better, and later they double too.
                self._grow_people(dict.fromkeys(everyone, 2 if attempt else 1))
            elif progress.has_arrived:
                arrivals += 1
                if progress.has_scouted or arrivals == _SCOUTING_ROUNDS:
                    return
            elif attempt:
                count = min(2 * count, most)
        self._weigh(count, sets=1)  # the last round may have given people new points

    def _review(self) -> Growth | None:
        """What needs more points, or None if the fit is done. It keeps the errors for `_result`."""
        weighing = self.weighing
        error = weighing.error()
        cut_error = _CUT_ERROR * self._fineness * weighing.cut_mass
        self._evidence_error = float(error.bounds[0]) + cut_error
        self._group_error = float(error.bounds[1:].max()) + cut_error
        if self._group_error > self.budget.tolerance:
            parts = error.bounds_of(weighing.sources(error))[:, 1:]
            growth = shared_out(parts, self.budget.tolerance - cut_error)
            if self._planner.goes_on(growth, self._group_error):
                return growth

        left_out = weighing.left_out_error()
        self._left_out_error = left_out.bounds + cut_error
        aim = _LEFT_OUT_NATS * (self.budget.asked or self.budget.aim)
        if left_out.bound > aim:
            growth = shared_out(left_out.bounds_of(weighing.sources(left_out)), aim)
            # These sources are bands of people and not people, so everyone grows alike.
            growth.people = dict.fromkeys(self.people.everyone, 2) if growth.people else {}
            if self._planner.is_affordable(growth, _LEFT_OUT_PATIENCE * self.budget.patience):
                return growth

        target = max(self.budget.asked or self.budget.aim, self._group_error)
        self._shrink(target)
        short = {i: each for i, each in self._shrunken.items() if each.error > target}
        if not short:
            return None
        growth = Growth()
        for i, each in short.items():
            if each.of_points > FAIR_PART * target:
                growth.people[i] = factor_for(each.of_points, target)
            else:
                growth.populations = 2  # such an error often rests on one heavy population
        worst = max(each.error for each in short.values())
        return growth if self._planner.goes_on(growth, worst) else None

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
            count *= _THINNING_GROWTH

    def _grow(self, growth: Growth) -> None:
        """Draw what `growth` asks for, and weigh the populations again."""
        weighing = self.weighing
        sets = self._planner.sets(growth)
        if growth.people:
            self._grow_people(growth.people)
        if self._planner.needs_new_populations(growth):
            self.regions.adapt(weighing)
            self._weigh(weighing.count * growth.populations, sets)
        else:
            who = sorted(growth.people)
            paired = weighing.count / weighing.draw.sets
            self.budget.spend(self.people.seconds_to_reweight(who, paired))
            weighing.update(who)

    def _grow_people(self, factors: dict[int, int]) -> None:
        """Aim their proposals anew, and draw more points."""
        who = sorted(factors)
        self.people.aim(who, self.regions.for_people(self.weighing))
        for i in who:
            self.people[i].count *= factors[i]
            self._shrunken.pop(i, None)
        self.people.draw(who)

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
