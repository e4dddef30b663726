"""Refuses at once a reward that a fit would, since a live observer cannot take it back later."""

from collections import defaultdict

import numpy as np

from gridsocl import engine
from gridsocl.data import HIDDEN

_USUAL_GAP = 4.0  # in sigmas: a reward this near to those that passed needs no check

Situation = tuple[int, int]  # a block and a context


class _Passed:
    """One steady arm's rewards, in units. They are summarised only when a check needs it."""

    def __init__(self) -> None:
        self.count = 0
        self.total = 0.0
        self.latest: list[float] = []
        self.summary = engine.no_rewards(1)  # of those before the latest


class RewardCheck:
    """Keeps each steady arm's rewards. A changing arm's are checked one by one."""

    def __init__(self, bandit: engine.Bandit, is_steady: bool) -> None:
        self._bandit = bandit
        self._is_steady = is_steady
        self._passed: dict[tuple[Situation, int], _Passed] = defaultdict(_Passed)

    def _with(self, summary: np.ndarray, units: list[float]) -> np.ndarray:
        rows = np.zeros(len(units), int)
        return engine.with_rewards(self._bandit.family, summary, rows, np.array(units, float))

    def check(self, situation: Situation, arm: int, reward: float) -> None:
        """Raise `InputError` if the arm, or with a hidden choice any arm, cannot pay this."""
        family = self._bandit.family
        units = family.in_units(reward)
        passed = self._passed[situation, arm]
        is_usual = passed.count and abs(units - passed.total / passed.count) < _USUAL_GAP
        if is_usual and not family.values():
            return
        passed.summary = self._with(passed.summary, passed.latest)
        passed.latest = []
        arms = list(range(len(self._bandit.priors))) if arm == HIDDEN else [arm]
        engine.check_possible_for_some_arm(self._bandit, arms, self._with(passed.summary, [units]))

    def add(self, situation: Situation, arm: int, reward: float) -> None:
        """Keep a reward that has passed."""
        if self._is_steady and arm != HIDDEN:
            units = self._bandit.family.in_units(reward)
            passed = self._passed[situation, arm]
            passed.count += 1
            passed.total += units
            passed.latest.append(units)
