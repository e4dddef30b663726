"""Everyone in a group, with the work that is done for many people at once, and what it costs.

A *population* is one value of all that the group shares. A *unit* is a whole person, or one session
of a *nested* person, and has its own sampled points. A person's *level* is their departure from the
group. A whole person's is integrated out, and a nested person's is drawn a few times for each
population (`hierarchy`, `nested`).

To *weigh* is to take a person's likelihood of each population, and to *shrink* is to take their
posterior under them. Both sum over a unit's points under each of a population's normal densities,
or *variants*. There is one for each component: ordinary people, and any outliers. Weighing has that
many for each draw of a level, and shrinking keeps just one draw. So they cost about

    populations × variants × points in each sum × seconds for one term

where the average sum takes a unit's points over the *saving* of their pairing with the populations
(`pairing`). Seconds are those of a fixed cost model.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.threads import in_threads
from gridsocl.engine.pooling.densities import Densities
from gridsocl.engine.pooling.hierarchy import Hierarchy
from gridsocl.engine.pooling.nested import NestedPerson
from gridsocl.engine.pooling.person import Person, WholePerson
from gridsocl.engine.pooling.reweighting import seconds_per_term
from gridsocl.engine.pooling.units import Units

Outcome = TypeVar("Outcome")

# The relative variance of a population's weight that drawn levels may make, over all people. More
# leaves the weights uneven, which takes more populations. Less takes more draws for each of them.
_MOST_LEVEL_NOISE = 0.6
_MOST_LEVEL_GROWTH = 4  # in one round, since the estimates of that noise are rough
_MOST_LEVEL_DRAWS = 256  # bounds one person's cost, however noisy their level is
_SECONDS_PER_LEVEL = 1.5e-7  # to lay out one session's density at a drawn level
_SECONDS_PER_SUMMARY = 3e-8  # for each coordinate of a point, to turn it into moments and errors


class People(list[Person]):
    """The people of a `hierarchy`, who hold its `units`. `who` lists people's positions."""

    def __init__(self, hierarchy: Hierarchy, units: Units, budget: Budget) -> None:
        if hierarchy.is_nested:
            super().__init__(
                NestedPerson([units[session] for session in own], hierarchy.designs[own], index)
                for index, own in enumerate(hierarchy.sessions_of)
            )
        else:
            super().__init__(WholePerson([unit]) for unit in units)
        self.units = units
        self.everyone = list(range(len(self)))
        self._hierarchy = hierarchy
        self._budget = budget

    def each(self, work: Callable[[int], Outcome], who: Sequence[int], label: str) -> list[Outcome]:
        """`work` for each person, spread over the cores."""
        return list(in_threads(work, who, label))

    def seconds_to_weigh(self, who: Sequence[int], populations: int, saving: float) -> float:
        """The cost of their likelihoods of so many populations."""
        return populations * sum(
            self[i].variants_per_component
            * self._seconds_per_variant(i, self[i].points_per_density(saving))
            for i in who
        )

    def seconds_to_shrink(self, who: Sequence[int], populations: int, saving: float) -> float:
        """The cost of their posteriors under so many populations."""
        # Sessions take a second pass over the points. It draws a whole person's level given each
        # point, or finds a nested session's likelihood under the level that was kept.
        passes = 2 if self._hierarchy.has_sessions else 1
        per_population = sum(self._seconds_per_variant(i, self[i].count / saving) for i in who)
        of_sums = passes * populations * per_population
        coordinates = sum(unit.count * len(unit.loadings) for i in who for unit in self[i].units)
        return of_sums + coordinates * _SECONDS_PER_SUMMARY

    def _seconds_per_variant(self, index: int, points: float) -> float:
        """For one density in each component, over so many `points` of each of a person's units."""
        hierarchy = self._hierarchy
        person = self[index]
        components = 2 if hierarchy.priors.outlier_share else 1
        if hierarchy.is_nested:
            seconds = points * seconds_per_term(hierarchy.coefficients)
            return components * len(person.units) * (seconds + _SECONDS_PER_LEVEL)
        # A density's exponent has a square, or form, for each coordinate and each correlated pair.
        forms = len(hierarchy.rotation) + len(hierarchy.priors.pairs)
        return components * points * seconds_per_term(forms)

    def seconds_to_draw(self, who: Sequence[int]) -> float:
        """The cost of `draw`, going by the last one."""
        return sum(unit.count * unit.seconds_per_point for i in who for unit in self[i].units)

    def draw(self, who: Sequence[int]) -> None:
        """Replace their points with fresh ones from their proposals."""
        self.units.draw([unit for i in who for unit in self[i].units])

    def aim(
        self, who: Sequence[int], densities: Densities, weight: Array, is_searching: bool = False
    ) -> list[bool]:
        """Move their proposals to where weighted populations put them. Returns who has arrived.

        Someone with too few effective points moves only part way. `is_searching` says that the fit
        is still looking for the populations' modes (see `Unit.aim`).
        """
        self._budget.spend(self.seconds_to_weigh(who, len(weight), 1))
        self._budget.spend(self.seconds_to_shrink(who, len(weight), 1))
        self.units.charge_for_fitting(sum(len(self[i].units) for i in who))
        return self.each(
            lambda i: self[i].aim(densities, weight, is_searching), who, "placing people"
        )

    def steady_levels(self, noise: Array) -> bool:
        """Draw more levels for those with most of the `noise[person]`, if it is too much in all.

        Returns whether anyone draws more.
        """
        noise = noise.copy()
        draws = np.array([person.variants_per_component for person in self])
        most = np.minimum(_MOST_LEVEL_GROWTH * draws, _MOST_LEVEL_DRAWS)
        has_grown = np.zeros(len(self), bool)
        while noise.sum() > _MOST_LEVEL_NOISE:
            can_grow = draws < most
            if not can_grow.any():
                break
            # Doubling someone's draws halves their noise. This takes the most off for each draw.
            worst = np.argmax(np.where(can_grow, noise / draws, -1))
            noise[worst] /= 2
            draws[worst] *= 2
            has_grown[worst] = True
        for person, count in zip(self, draws.tolist(), strict=True):
            if isinstance(person, NestedPerson):
                person.draws = count
        return bool(has_grown.any())
