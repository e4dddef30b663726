"""Each person's posterior, given everyone's data.

It is the average of the person's posterior under each weighed *population*, or value of all that
the group shares. So point j of person i has the mass

    sum_k W_k w_j Normal(x_j; population k) / L_ik,   over sum_k W_k

where W_k is population k's weight, w_j is the point's own, and L_ik is the sum of w_j times that
normal density over the points. To save time, each population is *paired* with just one *point set*,
which is an equal slice of every replicate in its stratum. Such a slice is an importance sample in
itself, so both sums are over it alone, with its weights scaled up (`pairing`).

A thinned sample of the populations is usually enough. The error comes from the replicates of the
populations, thinning included, and from the replicates of the person's own points. The parts are:

    replicate   one of the REPLICATES independent, equal parts of either sample, end to end
    stratum     some replicates of each sample, which are paired only with each other
    batch       populations that thinning kept, or *picked* (`picks`), and that take the same points

If sessions are told apart, each has such a posterior. They vary around the person's *level* m,
which has no points of its own. A *whole* person has one sample of points for all their sessions,
and m is drawn at each point. A *nested* person has one for each session, and m is drawn under each
population. That draw is *wide*: it favours the tails that make an sd, and has a weight that undoes
this. Either way, what has a sample is a *unit* (`hierarchy`). A level's parameters also depend on
the population's *effects*, which are its locations and regression slopes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Curve, moments
from gridsocl.engine.base.resampling import MIDWAY, thin
from gridsocl.engine.placing import (
    REPLICATES,
    influences,
    sampled_error,
    standardised,
)
from gridsocl.engine.pooling.picks import Picks, thinned
from gridsocl.engine.pooling.weighing import MOMENTS, Weighing

_THINNING_GROWTH = 4  # which halves the error from thinning
# Of many people's errors that lie just over the tolerance, some are estimated to be just under it.
_SAFE_PART = 0.8
# More populations are of little help while their error is under this part of the target, or of the
# error from the person's own points.
_LEAST_PART_OF_POPULATIONS = 0.5
_ONLY_UNIT = 0  # of a whole person
_MEAN = 0  # its column, in a table and in that table's errors
_SD = 1
_INTERVAL = 0.94  # the mass in a table's interval
_INTERVAL_POINTS = 4000  # sorting more would not move an interval's ends
_NEAR_ZERO = 2e-3  # of an interval's upper end
_AT_ZERO = 1e-4  # of the same: no printed digit tells a smaller bound from 0
_TINY = 1e-300  # keeps a log finite


# Turns effects[effect, draw] and a person's m[level, draw] into their parameters [quantity, draw].
# There is a draw for each population, or for each of a whole person's points.
LevelAt = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Shrunken:
    """Some posteriors of one person.

    Attributes
    ----------
    tables : list of [quantity, statistic]
        As `describe` gives them: each session's, and then any level's.
    errors : list of [quantity, (mean, sd)]
        Of each table, in sds.
    of_populations, of_points
        The largest errors that each source would make alone.
    of_points_in_means
        The same for the points, in the means alone.
    """

    tables: list[Array]
    errors: list[Array]
    of_populations: float
    of_points: float
    of_points_in_means: float

    @property
    def error(self) -> float:
        """The largest in a mean or sd."""
        return float(np.max([errors.max() for errors in self.errors]))

    def without_rough_sds(self, most: float) -> "Shrunken":
        """With NaN for each sd whose error is over `most`. The error then covers all the rest."""
        tables = [table.copy() for table in self.tables]
        errors = [own.copy() for own in self.errors]
        for table, own in zip(tables, errors, strict=True):
            is_rough = own[:, _SD] > most
            table[is_rough, _SD] = np.nan
            own[is_rough, _SD] = 0.0
        return replace(self, tables=tables, errors=errors)

    @classmethod
    def joined(cls, parts: "list[Shrunken]") -> "Shrunken":
        """All their tables, with the largest error from each source."""
        return cls(
            tables=[table for part in parts for table in part.tables],
            errors=[errors for part in parts for errors in part.errors],
            of_populations=max(part.of_populations for part in parts),
            of_points=max(part.of_points for part in parts),
            of_points_in_means=max(part.of_points_in_means for part in parts),
        )


class Shrinking:
    """People's posteriors under one `weighing`. `levels_at` has an entry for each person.

    Attributes
    ----------
    found
        By person, for those that were taken.
    """

    def __init__(self, weighing: Weighing, levels_at: Sequence[LevelAt], budget: Budget) -> None:
        self._weighing = weighing
        self._hierarchy = weighing.densities.hierarchy
        self._levels_at = levels_at
        self._budget = budget
        self.found: dict[int, Shrunken] = {}

    def complete(self, n_populations: int, target: float) -> None:
        """Add everyone who is missing to `found`.

        The populations are thinned to `n_populations`, or to more if the `target` error asks. One
        is kept more often if it is far out in a group quantity, or in the parameter value that lies
        two of its own sds from its location.
        """
        weighing = self._weighing
        people = weighing.people
        who = [i for i in people.everyone if i not in self.found]
        while who:
            log_weight = weighing.sample.log_weight
            picks = thinned(weighing, n_populations, log_weight, weighing.with_extremes)
            saving = weighing.draw.pairing.saving_for(picks.which)
            self._budget.spend(people.seconds_to_shrink(who, len(picks.which), saving))
            if self._hierarchy.is_nested:
                shrunken = people.each(partial(self._nested, n_populations), who, "shrinking")
            else:
                shrunken = people.each(partial(self._unit, picks, _ONLY_UNIT), who, "shrinking")
            self.found.update(zip(who, shrunken, strict=True))
            if n_populations >= weighing.count:
                return
            who = [i for i in who if _needs_more_populations(self.found[i], target)]
            n_populations *= _THINNING_GROWTH

    def _nested(self, n_populations: int, index: int) -> Shrunken:
        """A nested person's drawn level is part of each population, so they are thinned apart."""
        weighing = self._weighing
        weighed = weighing.weighed[index]
        # The level's posterior is then one weighted value for each population.
        values = self._levels_at[index](weighing.populations.effects, weighed.wide_levels)
        log_weight = weighing.sample.log_weight + np.log(weighed.wide_weight)
        picks = thinned(weighing, n_populations, log_weight, np.vstack([weighing.values, values]))
        units = range(len(weighing.people[index].units))
        sessions = Shrunken.joined([self._unit(picks, unit, index) for unit in units])

        sample = replace(weighing.sample, log_weight=log_weight)
        of_populations = _by_quantity(sample.error(values).bounds[MOMENTS])
        # The level rests on the sessions' points, but its error from them is not computed. The
        # sessions' largest stand in for it: that of a mean for its means, and of any for its sds.
        of_points = [sessions.of_points_in_means, sessions.of_points]
        errors = np.hypot(of_populations, of_points)
        table = np.array([describe(row, sample.mass) for row in values])
        level = replace(
            sessions, tables=[table], errors=[errors], of_populations=of_populations.max()
        )
        return Shrunken.joined([sessions, level])

    def _unit(self, picks: Picks, unit: int, index: int) -> Shrunken:
        """The posteriors that rest on one of person `index`'s units."""
        weighing = self._weighing
        person = weighing.people[index]
        pairing = weighing.draw.pairing
        n_points = person.count
        by_session = person.units[unit].values(person.units[unit].points.x.astype(float))
        has_level = self._hierarchy.has_sessions and not self._hierarchy.is_nested
        effects = np.zeros((self._hierarchy.effects, n_points if has_level else 0))
        levels = np.zeros((self._hierarchy.levels, effects.shape[1]))
        rng = np.random.default_rng(index)
        replicates = REPLICATES // pairing.strata  # of the populations, in each stratum
        points_in_stratum = n_points // pairing.strata
        masses = np.zeros((pairing.strata, replicates, points_in_stratum), np.float32)
        for mine, batch in picks.batches:
            # `given` stands for the terms w_j Normal(x_j; population k) / L_ik of the header's sum.
            given = person.given(unit, batch, weighing.weighed[index].take(picks.which[mine]))
            weight = picks.weight[mine]
            point_set = batch.point_set
            # A batch lies in one stratum, so a remainder is a position within that stratum.
            by_replicate = given.masses(weight, picks.replicate[mine] % replicates, replicates)
            own_masses = point_set.within(masses[point_set.stratum])
            own_masses += by_replicate.reshape(own_masses.shape)
            if has_level:
                # Each point picks a population by its term, and draws m given the two of them.
                points = point_set.of(np.arange(n_points))
                mass = by_replicate.sum(axis=0, dtype=float)
                drawn_effects, drawn_levels = given.draw_levels(batch.densities, weight, mass, rng)
                # Earlier batches may have these points, so this draw replaces theirs by its share.
                so_far = own_masses.sum(axis=0).ravel()
                is_taken = rng.random(len(points)) * so_far <= mass
                effects[:, points[is_taken]] = drawn_effects[:, is_taken]
                levels[:, points[is_taken]] = drawn_levels[:, is_taken]
        of_level = [self._levels_at[index](effects, levels)] if has_level else []
        return _summed_up(masses / masses.sum(dtype=float), by_session + of_level)


def _needs_more_populations(shrunken: Shrunken, target: float) -> bool:
    """Whether the error is near or over the `target`, and less thinning would do much for it."""
    least = _LEAST_PART_OF_POPULATIONS * max(target, shrunken.of_points)
    return shrunken.error > _SAFE_PART * target and shrunken.of_populations > least


def _summed_up(masses: Array, values: list[Array]) -> Shrunken:
    """From `masses[stratum, replicate of the populations, point]`, of each [quantity, point].

    A stratum's populations are paired only with its own points, so `masses` has just those.
    `values` has every stratum's points, end to end.

    By the delta method, the error of a mean or sd is that of the sum of mass × influence over the
    points. That sum is split up twice, by the populations' replicates and by the points'. The
    scatter of each split's terms, within each stratum, gives that source's variance.
    """
    strata, replicates, _ = masses.shape
    mass = masses.sum(axis=1).ravel()
    influence = influences(standardised(np.vstack(values), np.log(mass + _TINY)))[:, MOMENTS]
    statistics = influence.shape[1]
    of_populations = masses @ influence.reshape(strata, -1, statistics)
    of_points = mass.reshape(REPLICATES, 1, -1) @ influence.reshape(REPLICATES, -1, statistics)
    sources = (of_populations, of_points)
    terms = np.vstack([source.reshape(REPLICATES, -1) for source in sources])
    sizes = np.full(len(sources) * strata, replicates)  # of each stratum of each source
    error = sampled_error(terms, sizes)
    variances = error.by_stratum.reshape(len(sources), strata, -1).sum(axis=1)
    populations_alone, points_alone = error.bounds_of(variances)  # each is [statistic]
    tables = [np.array([describe(row, mass) for row in own]) for own in values]
    ends = np.cumsum([len(own) for own in values])
    errors = np.split(_by_quantity(error.bounds), ends[:-1])
    return Shrunken(
        tables,
        errors,
        of_populations=populations_alone.max(),
        of_points=points_alone.max(),
        of_points_in_means=_by_quantity(points_alone)[:, _MEAN].max(),
    )


def _by_quantity(bounds: Array) -> Array:
    """[quantity, (mean, sd)], from the errors of all the means and then of all the sds."""
    return bounds.reshape(2, -1).T


def joint_draws(weighing: Weighing, picks: Picks, index: int) -> tuple[list[Array], Array]:
    """Under each pick, a draw of each of person `index`'s sessions' parameters, and of their m."""
    person = weighing.people[index]
    rng = np.random.default_rng(index)
    x = np.empty((len(person.units), len(person.units[0].loadings), len(picks.which)))
    levels = np.empty((weighing.densities.hierarchy.levels, len(picks.which)))
    for mine, batch in picks.batches:
        weighed = weighing.weighed[index].take(picks.which[mine])
        drawn_points, drawn_levels = person.draw(batch, weighed, rng)
        x[..., mine] = drawn_points
        levels[:, mine] = drawn_levels
    by_unit = zip(person.units, x, strict=True)
    return [values for unit, own in by_unit for values in unit.values(own)], levels


def describe(values: Array, weight: Array) -> list[float]:
    """The mean, sd and shortest 94% interval of weighted values."""
    kept, shares = thin(weight, weight.sum() / _INTERVAL_POINTS, MIDWAY)
    low, high = Curve.of_sample(values[kept], shares).shortest_interval(_INTERVAL)
    # An interval that comes this near to 0 is taken to reach the prior's lower bound. That is not
    # known here, but the points crowd toward it.
    lowest = values.min()
    if low < _NEAR_ZERO * high and lowest >= 0:
        low = 0.0 if lowest < _AT_ZERO * high else lowest
    return [*moments(values, weight), low, high]
