"""Refuses at once a reward that a fit would, since a live observer cannot take it back later."""

import numpy as np

from gridsocl import engine
from gridsocl.data import HIDDEN

_USUAL_GAP = 4.0  # in sigmas: a reward this near to those that passed needs no check
_ONLY_ROW = np.zeros(1, int)


class RewardCheck:
    """Keeps a summary of each steady arm's rewards. A changing arm's are checked one by one."""

    def __init__(self, bandit: engine.Bandit, is_steady: bool) -> None:
        self._bandit = bandit
        self._is_steady = is_steady
        self._summaries: dict[tuple, np.ndarray] = {}  # by block and context, and arm

    def _summary_with(self, situation: tuple[int, int], arm: int, reward: float) -> np.ndarray:
        """Of the rewards that are known to share their mean with this one."""
        family = self._bandit.family
        earlier = self._summaries.get((situation, arm))
        if earlier is None:
            earlier = engine.no_rewards(1)
        return engine.with_rewards(family, earlier, _ONLY_ROW, np.array([family.in_units(reward)]))

    def check(self, situation: tuple[int, int], arm: int, reward: float) -> None:
        """Raise `InputError` if the arm, or with a hidden choice any arm, cannot pay this."""
        family = self._bandit.family
        if (situation, arm) in self._summaries and not family.values():
            average = self._summaries[situation, arm][0, engine.AVERAGE]
            if abs(family.in_units(reward) - average) < _USUAL_GAP:
                return
        arms = list(range(len(self._bandit.priors))) if arm == HIDDEN else [arm]
        summary = self._summary_with(situation, arm, reward)
        engine.check_possible_for_some_arm(self._bandit, arms, summary)

    def add(self, situation: tuple[int, int], arm: int, reward: float) -> None:
        """Keep a reward that has passed."""
        if self._is_steady and arm != HIDDEN:
            self._summaries[situation, arm] = self._summary_with(situation, arm, reward)
