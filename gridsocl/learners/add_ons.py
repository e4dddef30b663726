"""Mechanisms that join any learner. Each is listed before it: `class Mine(Sticky, Delta)`."""

from typing import Any

import numpy as np

from gridsocl.learners.base import RATE, WEIGHT
from gridsocl.learners.classic import RateLearner, SoftmaxLearner


class Counterfactual(RateLearner):
    """Learns from the forgone rewards that were shown.

    It uses the learner's own rate, and needs trials with forgone rewards.
    """

    def outcomes(self, trial: Any) -> tuple[Any, Any]:
        """Adds each arm whose forgone reward was shown."""
        learns, paid = super().outcomes(trial)
        return np.maximum(learns, trial.forgone_shown), np.where(
            trial.forgone_shown, trial.forgone, paid
        )


class Symmetric(RateLearner):
    """Takes the other arms on offer to have paid the reward's mirror image about q0.

    It has no parameter. From Najar et al. (2020).
    """

    def outcomes(self, trial: Any) -> tuple[Any, Any]:
        """Adds the other arms on offer, as having paid 2 q0 − r."""
        learns, paid = super().outcomes(trial)
        return trial.offered, np.where(learns, paid, self.q0 - (trial.reward - self.q0))


class Forgetting(SoftmaxLearner):
    """Beliefs about the arms that were not chosen return toward q0.

    Parameters
    ----------
    forgetting
        The share of the way that they go on each trial. Uniform on (0, 1).
    """

    forgetting = RATE

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """After learning, moves each unchosen belief toward q0."""
        new = super().learn(state, trial)
        q = new.get("q", state.q)
        return new | {"q": q + (1 - trial.chosen) * self.forgetting * (self.q0 - q)}


class Sticky(SoftmaxLearner):
    """Tends to repeat the last choice, or to avoid it.

    Parameters
    ----------
    stickiness
        Added to the log odds of the arm that was chosen last. Normal with mean 0 and sd 1.5.

    Examples
    --------
    >>> gs.Model("delta+sticky").free
    ('alpha', 'beta', 'stickiness')
    """

    stickiness = WEIGHT

    def start(self) -> dict[str, Any]:
        """Adds `last_choice`, which marks no arm yet."""
        return super().start() | {"last_choice": 0.0}

    def preferences(self, state: Any, trial: Any) -> Any:
        """Adds `stickiness` for the arm that was chosen last."""
        return super().preferences(state, trial) + self.stickiness * state.last_choice

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Also marks the chosen arm in `last_choice`."""
        return super().learn(state, trial) | {"last_choice": trial.chosen}

    def without_feedback(self, state: Any, trial: Any) -> dict[str, Any]:
        """The same for a choice that brought no outcome."""
        return super().without_feedback(state, trial) | {"last_choice": trial.chosen}


class Trace(SoftmaxLearner):
    """Tends to repeat recent choices, which fade at a rate.

    From Wilson and Collins (2019).

    Parameters
    ----------
    trace_rate
        The rate at which the state `trace` moves toward 1 for the chosen arm, and toward 0
        for the others. Uniform on (0, 1).
    stickiness
        Times the trace, it is added to an arm's log odds. Normal with mean 0 and sd 1.5.
    """

    trace_rate = RATE
    stickiness = WEIGHT

    def start(self) -> dict[str, Any]:
        """Adds `trace`, at 0."""
        return super().start() | {"trace": 0.0}

    def preferences(self, state: Any, trial: Any) -> Any:
        """Adds `stickiness` times the trace."""
        return super().preferences(state, trial) + self.stickiness * state.trace

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Also moves the trace toward the choice."""
        moved = self._moved_trace(state, trial)
        return super().learn(state, trial) | moved

    def without_feedback(self, state: Any, trial: Any) -> dict[str, Any]:
        """The same for a choice that brought no outcome."""
        return super().without_feedback(state, trial) | self._moved_trace(state, trial)

    def _moved_trace(self, state: Any, trial: Any) -> dict[str, Any]:
        return {"trace": state.trace + self.trace_rate * (trial.chosen - state.trace)}


class Lapse(SoftmaxLearner):
    """Sometimes picks an arm at random.

    Parameters
    ----------
    lapse
        The probability of picking at random among the arms on offer. Uniform on (0, 1).
    """

    lapse = RATE

    def choose(self, state: Any, trial: Any) -> Any:
        """Mixes the learner's probabilities with equal ones."""
        guess = trial.offered / trial.offered.sum()
        return (1 - self.lapse) * super().choose(state, trial) + self.lapse * guess


class Bias(SoftmaxLearner):
    """Leans toward the first arm, or away from it.

    Parameters
    ----------
    bias
        Added to the first arm's log odds. Normal with mean 0 and sd 1.5.
    """

    bias = WEIGHT

    def preferences(self, state: Any, trial: Any) -> Any:
        """Adds `bias` for the first arm."""
        return super().preferences(state, trial) + self.bias * (trial.arm == 0)
