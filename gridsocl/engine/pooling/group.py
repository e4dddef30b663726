"""Fits a group, by importance sampling of populations and of each person's parameters.

A *population* is one value of all that the group shares, such as its *effects*, or regression
weights, and its *scales*, or sds between people and between sessions. It is drawn as a vector u of
their normal scores, whose prior is a standard normal (`priors`). A *location* is the group's mean
of one coefficient.

A person's *points* are values of their own coefficients, at which their learner has been run.
Reweighting those gives the person's likelihood under any population, so a fit has these steps:

1. `modes` finds where the posterior over populations has its mass, and `ridges` where it leads.
2. The proposals for populations (`regions`) and for people (`units`) adapt in turn, on few points.
3. A large sample is weighed (`weighing`), and each person's posterior is taken (`shrinking`).
4. While an error is too large, whatever made most of it gets more points (`growth`), and step 3 is
   repeated. The errors are those of the group's quantities, of the people's scores when they are
   left out, and of the people's own posteriors, in that order.

A person's *level* is their departure from the group, around which their sessions vary. They are
*nested* if each session has its own points, and their level is then drawn (`hierarchy`). A proposal
has *arrived* when it can be fitted to the posterior itself, and its *scouts* are the points that
explore a flatter density (`placing.sampler`). Points are cut into *sets*, and each population is
paired with one that is just large enough, which cuts the work by the factor `saving` (`pairing`).

With no tolerance from the user, a fit tries for its *aim* while its *patience* lasts, and then
*settles* for a looser *fallback* (`base.budget`). So `budget.tolerance` is the user's, which is
`budget.asked`, or else the aim and later the fallback.

Few of a person's points lie within a very narrow population, so its weight would be noisy. Each
scale therefore has a limit, or *cut*. In people's likelihoods, a scale below it is replaced by the
prior's root mean square below it (`densities.Cut`). The results keep the scale as it was drawn.
That is a small bias, for which `cut_error` is added to the group's errors.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.resampling import drawn
from gridsocl.engine.placing import warm_up_points
from gridsocl.engine.pooling.densities import Cut, Densities
from gridsocl.engine.pooling.growth import (
    SMALL_GROWTH,
    Growth,
    Planner,
    for_people,
    shared_out,
    times_to_reach,
)
from gridsocl.engine.pooling.hierarchy import Hierarchy
from gridsocl.engine.pooling.modes import find_modes
from gridsocl.engine.pooling.nested import NestedPerson
from gridsocl.engine.pooling.nested_modes import find_nested_modes
from gridsocl.engine.pooling.noise import Pairer
from gridsocl.engine.pooling.pairing import Pairing
from gridsocl.engine.pooling.people import People
from gridsocl.engine.pooling.picks import Picks
from gridsocl.engine.pooling.priors import Populations
from gridsocl.engine.pooling.regions import Regions
from gridsocl.engine.pooling.shrinking import LevelAt, Shrinking, joint_draws
from gridsocl.engine.pooling.units import Evaluate, Units, ValuesAt
from gridsocl.engine.pooling.weighing import LOG_EVIDENCE, MOMENTS, Draw, Weighing

# Tolerances, in posterior sds, and time, in seconds of the cost model.
_TOLERANCE = 0.05
_SETTLED_TOLERANCE = 0.25
_LEFT_OUT_NATS = 3.0  # times the tolerance: the aim for `left_out`, for which nothing is refused
_PATIENCE = 10.0  # how long a fit tries for its aim before it settles
_PATIENCE_EACH = 0.05  # more for each person, and again for each session
_MOST_PATIENCE = 0.5  # of the time limit, which leaves time to reach the fallback
_LEFT_OUT_PATIENCE = 0.4  # the part of the patience within which `left_out` alone gets more points
_SDS_PATIENCE = 4.0  # times the patience, for people's sds once all else is within the fallback
GROUP_TIME_LIMIT = 600.0

# Limits.
MOST_EFFECTS = 160  # of the group, over all parameters

# Adapting.
_MOST_ROUNDS = 12  # after these the fit goes on with the proposals that it has
# More populations in a round give a better fit of their proposal, and cost in proportion.
_FEWEST_ADAPTING_POPULATIONS = 1024
_MOST_ADAPTING_POPULATIONS = 8192
_SAVING_FROM_MODES = 4  # a sampler that starts at a mode adapts on this many times fewer points
_MOST_ADAPTING_NOISE = 0.5  # the relative variance of a population's weight
_MOST_ADAPTING_GROWTH = 4  # of people's points
_SCOUTING_ROUNDS = 3  # after reaching the posterior, unless the scouts finish sooner
_ADAPTING_PATIENCE = 0.5  # the part of the patience, after which there is no more scouting

# The first large sample.
_ROUGH_TOLERANCE = 0.2  # at this or a looser one, adapting's last sample may be large enough
_FIRST_THINNED = 2048  # populations, for a person's own posterior
_FEWEST_THINNED = 512  # at a looser tolerance
_DRAWS = 2000  # equally weighted, for the result

# The cut. A higher one gives steadier weights, and more bias.
_CUT = 0.8  # posterior sds of a location: below this, the data can hardly tell scales apart
# n sessions resolve a squared scale to 1 / sqrt(n), and so a scale near 0 only to n^(-1/4).
_SESSIONS_AT_CUT = 20
_MOST_CUT = -0.72  # the normal score of a half-normal at 0.3 sds, up to which it is nearly flat
_CUT_ERROR = 0.015  # sds: allowed for the cut, if all the mass were below it


@dataclass(frozen=True)
class Reported:
    """How the model's latent values become what is reported. The error covers all of these.

    Attributes
    ----------
    of_group
        Turns populations into [quantity, population].
    of_sessions
        For each session.
    of_people
        For each person's level, if sessions are told apart.
    """

    of_group: Callable[[Populations], Array]
    of_sessions: Sequence[ValuesAt]
    of_people: Sequence[LevelAt]


@dataclass(frozen=True)
class Own:
    """The posterior of a person's or a session's parameters.

    An sd in the table is NaN if it would have taken too long to make it precise.
    """

    table: Array  # [quantity, statistic], as `describe` gives it
    draws: Array  # [quantity, draw], jointly with the group's


@dataclass(frozen=True)
class Pooled:
    """A group's posterior.

    Attributes
    ----------
    populations, weight
        A weighted sample.
    draws : [dimension, draw]
        An equally weighted one, as points u.
    sessions, people
        Each one's posterior. They are the same, unless sessions are told apart. An sd that is
        too rough to give is NaN, and `error` does not cover it.
    outliers : [person]
        The probability of being one.
    left_out, left_out_error : [person]
        The log likelihood of each person's data given the others', and its error in nats.
    means_without : [person, quantity]
        The posterior mean of each of the group's quantities, without that person.
    error
        The largest in a mean or sd, of the group, a person or a session, in sds.
    has_settled
        Whether the error is over the default aim, to save time.
    """

    populations: Populations
    weight: Array
    draws: Array
    sessions: list[Own]
    people: list[Own]
    outliers: Array
    left_out: Array
    left_out_error: Array
    means_without: Array
    log_evidence: float
    evidence_error: float
    error: float
    has_settled: bool


def group_budget(hierarchy: Hierarchy, tolerance: float | None, time_limit: float) -> Budget:
    """The tolerances and time for a group. `tolerance` is the user's, if they gave one."""
    people = len(hierarchy.sessions_of)
    sessions = len(hierarchy.owners)
    kind = "sessions" if hierarchy.has_sessions else "people"
    patience = _PATIENCE + _PATIENCE_EACH * (people + sessions)
    return Budget(
        tolerance,
        time_limit,
        work=f"{sessions:,} {kind} with {hierarchy.coefficients} coefficients each",
        aim=_TOLERANCE,
        fallback=_SETTLED_TOLERANCE,
        patience=min(patience, _MOST_PATIENCE * time_limit),
    )


class Pooling:
    """One fit of a group.

    Parameters
    ----------
    hierarchy
        The model. Each person is seeded by their place in it.
    reported
        What the result gives.
    evaluate
        Runs the learner on sessions.
    budget
        From `group_budget`.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        reported: Reported,
        evaluate: Evaluate,
        budget: Budget,
    ) -> None:
        self.hierarchy = hierarchy
        self.budget = budget
        units = Units(hierarchy, reported.of_sessions, evaluate, budget)
        self.people = People(hierarchy, units, budget)
        self._reported = reported

    def fit(self, needs_left_out: bool) -> Pooled:
        """Returns the posterior, or raises `LimitError` if the tolerance is out of reach.

        `needs_left_out` says whether people's scores when they are left out are worth more points.
        """
        search = find_nested_modes if self.hierarchy.is_nested else find_modes
        modes = search(self.hierarchy, self.people, self.budget)
        self.regions = Regions(self.hierarchy, modes, self.people.units, self.budget)
        first_points = self.people[0].count
        self._adapt()
        if self.budget.tolerance < _ROUGH_TOLERANCE:
            first = self._planner.first_growth(first_points)
            if self._planner.fits_in_memory(first):
                self._grow(first)
        while growth := self._review(needs_left_out):
            self._grow(growth)
        return self._result()

    @property
    def _fineness(self) -> float:
        """The tolerance as a part of the default, up to 1.

        The cut's error goes as its limits squared. So the limits are scaled by the root of this,
        and the error by this.
        """
        return min(self.budget.tolerance / _TOLERANCE, 1)

    def _cut(self) -> Cut:
        """The limits below which the data can hardly tell each scale from 0.

        If a person's or session's own data leave a variance v, a scale s acts on their likelihood
        about as s^2 + v. The limit is sqrt(v / n), the sd of the mean of n of them when the scale
        is 0. That is cautious, as they resolve s^2 only to about v / sqrt(n).
        """
        hierarchy = self.hierarchy
        # Both estimates of that sd are too large, so the smaller is taken. The posterior's includes
        # the spread between people. `resolution` uses only marginal variances v, so it ignores that
        # people whose ridges point different ways pin each other down.
        by_coordinate = np.minimum(self.regions.location_sds, self.people.units.resolution)
        if hierarchy.is_nested:  # The levels are drawn, so their scales need no cut.
            # Only sessions beyond each person's first tell of the scales within people. With n of
            # them, the sd falls as n^(-1/2) but the limit should as n^(-1/4), so it is widened.
            spare_sessions = len(hierarchy.owners) - len(self.people)
            widening = max(spare_sessions / _SESSIONS_AT_CUT, 1) ** 0.25
            by_scale = np.concatenate([np.zeros(hierarchy.levels), widening * by_coordinate])
        else:
            # A person's coordinates are their sessions' mean and then the contrasts between them.
            # The mean's line up with the scales between people, and the first contrast's with any
            # scales between sessions.
            by_scale = by_coordinate[: len(hierarchy.priors.scales)]
        most = hierarchy.priors.scales_at(np.full(len(by_scale), _MOST_CUT))
        limits = np.minimum(_CUT * by_scale, most) * math.sqrt(self._fineness)
        return Cut.at(limits, hierarchy.priors)

    def _weigh(self, count: int, pairer: Pairer | None = None) -> None:
        """Draw `count` fresh populations, and weigh them by everyone's points.

        Each takes all of those, unless there is a `pairer` to say which.
        """
        u, log_volume = self.regions.draw(count)
        cut = self._cut()
        populations = self.hierarchy.priors.at(u)
        densities = Densities(self.hierarchy, u, cut.applied(populations))
        pairing = pairer.pairing(densities) if pairer else Pairing.with_all_points(count)
        self.budget.spend(self.people.seconds_to_weigh(self.people.everyone, count, pairing.saving))
        draw = Draw(u, log_volume, populations, cut, densities, pairing)
        self.weighing = Weighing(draw, self._reported.of_group, self.people)
        self._planner = Planner(self.weighing, self.regions, self.budget)
        self._shrinking = Shrinking(self.weighing, self._reported.of_people, self.budget)

    def _adapt(self) -> None:
        """Adapt the people's proposals and the populations' in turn.

        It ends when the populations' has arrived at the posterior, and its scouts have covered the
        flatter density around that, or have had their rounds.
        """
        everyone = self.people.everyone
        most = _MOST_ADAPTING_POPULATIONS
        count = warm_up_points(self.hierarchy.priors.dimensions) // _SAVING_FROM_MODES
        count = min(max(count, _FEWEST_ADAPTING_POPULATIONS), most)
        most_points = _MOST_ADAPTING_GROWTH * self.people[0].count
        arrivals = 0
        for attempt in range(_MOST_ROUNDS):
            self._weigh(count)
            # The noise is averaged over where the next populations will be drawn.
            noise = self.weighing.noise_variances(self.regions.wanted(self.weighing)).sum()
            draws_more = self._adapt_levels()
            progress = self.regions.adapt(self.weighing)
            if noise > _MOST_ADAPTING_NOISE and self.people[0].count < most_points:
                # Noise in the weights would mislead the proposal, so people come first. In the
                # first round their points are only aimed better, and later they double too.
                self._grow_people(dict.fromkeys(everyone, SMALL_GROWTH if attempt else 1))
            elif progress.has_arrived:
                arrivals += 1
                is_late = self.budget.spent > _ADAPTING_PATIENCE * self.budget.patience
                if progress.has_scouted or is_late or arrivals == _SCOUTING_ROUNDS:
                    return
            elif attempt and not draws_more:
                count = min(SMALL_GROWTH * count, most)
        self._weigh(count)  # the last round may have given people new points

    def _adapt_levels(self) -> bool:
        """Improve how nested people's levels are drawn. Returns whether anyone draws more."""
        if not self.hierarchy.is_nested:
            return False
        weighing = self.weighing
        for index, person in enumerate(cast(list[NestedPerson], self.people)):
            weighed = weighing.weighed[index]
            level_at = self._reported.of_people[index]
            # The wide levels are draws that favour the tails, on which an sd rests.
            values = level_at(weighing.populations.effects, weighed.wide_levels)
            person.aim_levels(weighed, weighing.sample.mass, values)
        return self.people.steady_levels(weighing.level_variances(self.regions.wanted(weighing)))

    def _review(self, needs_left_out: bool) -> Growth | None:
        """What needs more points, or None if the fit is done. It keeps the errors for `_result`.

        Each kind of error is judged in turn, and the first that is too large and can be afforded
        decides what grows. Each has its own goal:

        1. The group's quantities must meet the present tolerance, which may settle here.
        2. The left-out scores try for a multiple of the tolerance as it was before any settling.
        3. People's posteriors try for that first tolerance, or for the group's error if it is more.
        """
        weighing = self.weighing
        error = weighing.error()
        cut_error = _CUT_ERROR * self._fineness * weighing.cut_mass
        self._evidence_error = float(error.bounds[LOG_EVIDENCE]) + cut_error
        self._group_error = float(error.bounds[MOMENTS].max()) + cut_error
        self._refuse_if_nan(self._group_error)
        if self._group_error > self.budget.tolerance:
            parts = error.bounds_of(weighing.sources(error))[:, MOMENTS]
            growth = self._planner.next_growth(
                lambda target: shared_out(parts, target - cut_error),
                self.budget.tolerance,
                self._group_error,
            )
            if growth:
                return growth

        first_tolerance = self.budget.asked or self.budget.aim
        left_out_error = weighing.left_out_error()
        self._left_out_error = left_out_error.bounds + cut_error
        left_out_goal = _LEFT_OUT_NATS * first_tolerance
        if needs_left_out and left_out_error.bound > left_out_goal:
            parts = left_out_error.bounds_of(weighing.sources(left_out_error))
            growth = shared_out(parts, left_out_goal)
            # `Weighing.left_out_error` lumps people into a few bands to save time. So it cannot say
            # who is to blame, and all grow alike.
            if growth.people:
                growth.people = dict.fromkeys(self.people.everyone, SMALL_GROWTH)
            if self._planner.is_affordable(growth, _LEFT_OUT_PATIENCE * self.budget.patience):
                return growth

        target = max(first_tolerance, self._group_error)
        count = max(int(_FIRST_THINNED * min(_TOLERANCE / target, 1) ** 2), _FEWEST_THINNED)
        self._shrinking.complete(count, target)
        shrunken = self._shrinking.found
        self._people_error = float(np.max([each.error for each in shrunken.values()]))
        self._refuse_if_nan(self._people_error)
        return self._grow_or_blank_sds(target) if self._people_error > target else None

    def _refuse_if_nan(self, error: float) -> None:
        """Such an error would pass every comparison with a tolerance."""
        if math.isnan(error):
            self.budget.refuse(f"{self.budget.work} give a quantity that cannot be computed.")

    def _grow_or_blank_sds(self, target: float) -> Growth | None:
        """What people's posteriors need for the `target`, or None if the fit should end without it.

        If someone chooses almost at random, their sd of beta can rest on a tail with next to no
        mass, where a rate near 0 lets beta be huge. That is no reason to refuse the group, nor to
        give a doubtful number. So there are three cases:

        1. No error is too rough to show, or there is time to mend it. The `Planner` decides.
        2. Only rough sds are over the tolerance. They become NaN in the people's kept tables,
           `_people_error` becomes that of the rest, and the fit ends.
        3. Something else is over it too. The `Planner` grows or refuses, by that error.
        """
        budget = self.budget
        last_tolerance = budget.asked or budget.fallback
        roughest_shown = max(last_tolerance, budget.fallback)
        # An early error may rest on one heavy weight, so only the time limit is heeded at first.
        allowed = _SDS_PATIENCE * budget.patience if budget.spent > budget.patience else math.inf
        times = times_to_reach(self._people_error, roughest_shown)
        shrunken = self._shrinking.found
        growth_for = partial(for_people, shrunken)
        is_affordable = self._people_error <= roughest_shown or self._planner.is_affordable(
            growth_for(roughest_shown), min(allowed, budget.limit), times
        )
        if is_affordable:
            return self._planner.next_growth(growth_for, target, self._people_error)
        blanked = {i: each.without_rough_sds(roughest_shown) for i, each in shrunken.items()}
        error = max(each.error for each in blanked.values())
        if error > last_tolerance:
            return self._planner.next_growth(growth_for, target, error)
        self._shrinking.found = blanked
        self._people_error = error
        return None

    def _grow(self, growth: Growth) -> None:
        """Draw what `growth` asks for, and weigh the populations again."""
        weighing = self.weighing
        pairer = self._planner.pairer(growth)
        if growth.people:
            self._grow_people(growth.people)
        if self._planner.needs_new_populations(growth):
            self._adapt_levels()
            self.regions.adapt(weighing)
            self._weigh(weighing.count * growth.populations, pairer)
        else:
            who = sorted(growth.people)
            self.budget.spend(
                self.people.seconds_to_weigh(who, weighing.count, weighing.draw.pairing.saving)
            )
            weighing.update(who)

    def _grow_people(self, factors: dict[int, int]) -> None:
        """Aim their proposals anew, and draw more points."""
        who = sorted(factors)
        self.people.aim(who, *self.regions.for_people(self.weighing))
        for i in who:
            for unit in self.people[i].units:
                unit.count *= factors[i]
            self._shrinking.found.pop(i, None)
        self.people.draw(who)

    def _result(self) -> Pooled:
        weighing = self.weighing
        people = self.people
        mass = weighing.sample.mass
        which = np.random.default_rng(0).permutation(drawn(mass, _DRAWS))
        effects = weighing.populations.effects[:, which]
        picks = Picks.of(weighing, which, np.ones(_DRAWS))
        saving = weighing.draw.pairing.saving_for(which)
        self.budget.spend(people.seconds_to_shrink(people.everyone, _DRAWS, saving))
        own_draws = people.each(partial(joint_draws, weighing, picks), people.everyone, "drawing")
        sessions: list[Own] = []
        of_people: list[Own] = []
        for i, (of_sessions, drawn_levels) in enumerate(own_draws):
            tables = self._shrinking.found[i].tables
            sessions += map(Own, tables, of_sessions)
            if self.hierarchy.has_sessions:
                values = self._reported.of_people[i](effects, drawn_levels)
                of_people.append(Own(tables[-1], values))
        error = max(self._group_error, self._people_error)
        # Under each population, the probability that a person is not an outlier.
        ordinary = [weighing.weighed[i].responsibility[0] for i in people.everyone]
        return Pooled(
            populations=weighing.populations,
            weight=mass,
            draws=weighing.draw.u[:, which],
            sessions=sessions,
            people=of_people or sessions,
            outliers=np.array([(1 - each) @ mass for each in ordinary]),
            left_out=weighing.sample.log_total - weighing.left_out.log_evidences,
            left_out_error=self._left_out_error,
            means_without=np.array([weighing.values @ row for row in weighing.left_out.weights]),
            log_evidence=weighing.sample.log_total,
            evidence_error=self._evidence_error,
            error=error,
            has_settled=error > self.budget.aim and not self.budget.asked,
        )
