"""The asteroid study's player, who counts wins and losses."""

from typing import Any

import numpy as np

from gridsocl.engine import is_learned_from, thompson
from gridsocl.learners.classic import SoftmaxLearner


class BetaThompson(SoftmaxLearner):
    """Thompson sampling on counts of wins and losses, for any number of arms.

    It draws each arm's chance of a win from Beta(1 + wins, 1 + losses), and takes the highest on
    offer. A reward above q0 is a win. It has no parameter. From Thompson (1933).

    Examples
    --------
    >>> model = gs.Model("beta-thompson", reward_values=(0, 1))
    >>> gs.infer(gs.Trials("A", [1], "AB"), model).predict()["choice"].to_numpy().round(3)
    array([0.667, 0.333])
    """

    def start(self) -> dict[str, Any]:
        """Adds `wins` and `losses`, at 0."""
        return super().start() | {"wins": 0.0, "losses": 0.0}

    def preferences(self, state: Any, trial: Any) -> Any:
        """The log of the chance that each arm's draw is the highest."""
        return np.log(thompson(state.wins, state.losses))

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Counts the win or loss. `q` averages the rewards with two of q0, as the Beta does."""
        is_win = 1.0 * (trial.reward > self.q0)
        wins = state.wins + trial.chosen * is_win
        losses = state.losses + trial.chosen * (1 - is_win)
        q = state.q + trial.chosen * (trial.reward - state.q) / (wins + losses + 2)
        return {"wins": wins, "losses": losses, "q": q}

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`prediction_error`: the reward minus `q`, unless a subclass learns in another way."""
        declared = super().regressors(state, trial)
        errors = trial.reward - state.q
        if is_learned_from(errors, "q"):
            return declared | {"prediction_error": (trial.chosen * errors).sum()}
        return declared
