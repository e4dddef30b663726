"""What a group's fit spends its patience on."""

from types import SimpleNamespace

import pytest

from gridsocl.engine.base.budget import Budget
from gridsocl.engine.pooling.growth import Growth, Planner, factor_for


class TwoSecondGrowths(Planner):
    def _seconds(self, growth):
        return 2.0

    def fits_in_memory(self, growth):
        return True


@pytest.mark.parametrize(
    ("error", "spent", "goes_on"),
    [
        (0.08, 7, True),  # One growth should reach the aim.
        (0.08, 9, False),  # There is no time for it.
        (0.2, 7, True),  # The aim would take four, but one should reach 0.1.
        (0.2, 9, False),
    ],
)
def test_a_default_fit_tries_for_twice_an_aim_that_is_out_of_reach(error, spent, goes_on):
    budget = Budget(None, 600, "people", spent, aim=0.05, fallback=0.25, patience=10)
    planner = TwoSecondGrowths(SimpleNamespace(people=None), None, budget)
    assert bool(planner.next_growth(lambda target: Growth(), 0.05, error)) == goes_on
    assert budget.has_settled != goes_on


def test_a_fit_that_settles_grows_only_as_its_looser_tolerance_needs():
    budget = Budget(None, 600, "people", spent=9, aim=0.05, fallback=0.25, patience=10)
    planner = TwoSecondGrowths(SimpleNamespace(people=None), None, budget)
    growth = planner.next_growth(lambda target: Growth(factor_for(0.26, target)), 0.05, 0.26)
    assert growth == Growth(populations=2)


def test_populations_still_grow_when_there_is_no_room_for_more_points():
    class NoRoomForPoints(TwoSecondGrowths):
        def fits_in_memory(self, growth):
            return max(growth.people.values()) == 1

    planner = NoRoomForPoints(SimpleNamespace(people=None), None, Budget(0.1, 600, "people"))
    growth = planner.next_growth(lambda target: Growth(people={0: 2}), 0.1, 0.2)
    assert growth == Growth(populations=2, people={0: 1})
