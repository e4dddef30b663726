"""Mechanisms that join any learner. Each is listed before it: `class Mine(Sticky, Delta)`."""

from typing import Any

import numpy as np

from gridsocl.learners.base import RATE, WEIGHT
from gridsocl.learners.classic import RateLearner, SoftmaxLearner


class Counterfactual(RateLearner):
    """Learns from the forgone rewards that were shown."""

    def outcomes(self, trial: Any) -> tuple[Any, Any]:
        learns, paid = super().outcomes(trial)
        return np.maximum(learns, trial.forgone_shown), np.where(
            trial.forgone_shown, trial.forgone, paid
        )


class Symmetric(RateLearner):
    """Takes the other arms on offer to have paid the reward's mirror image about q0."""

    def outcomes(self, trial: Any) -> tuple[Any, Any]:
        learns, paid = super().outcomes(trial)
        return trial.offered, np.where(learns, paid, self.q0 - (trial.reward - self.q0))


class Forgetting(SoftmaxLearner):
    """Beliefs about the arms that were not chosen return toward q0."""

    forgetting = RATE

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        new = super().learn(state, trial)
        q = new.get("q", state.q)
        return new | {"q": q + (1 - trial.chosen) * self.forgetting * (self.q0 - q)}


class Sticky(SoftmaxLearner):
    """Tends to repeat the last choice, or to avoid it."""

    stickiness = WEIGHT

    def start(self) -> dict[str, Any]:
        return super().start() | {"last_choice": 0.0}

    def preferences(self, state: Any, trial: Any) -> Any:
        return super().preferences(state, trial) + self.stickiness * state.last_choice

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        return super().learn(state, trial) | {"last_choice": trial.chosen}


class Trace(SoftmaxLearner):
    """Tends to repeat recent choices, which fade at a rate."""

    trace_rate = RATE
    stickiness = WEIGHT

    def start(self) -> dict[str, Any]:
        return super().start() | {"trace": 0.0}

    def preferences(self, state: Any, trial: Any) -> Any:
        return super().preferences(state, trial) + self.stickiness * state.trace

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        trace = state.trace + self.trace_rate * (trial.chosen - state.trace)
        return super().learn(state, trial) | {"trace": trace}


class Lapse(SoftmaxLearner):
    """Sometimes picks an arm at random."""

    lapse = RATE

    def choose(self, state: Any, trial: Any) -> Any:
        guess = trial.offered / trial.offered.sum()
        return (1 - self.lapse) * super().choose(state, trial) + self.lapse * guess


class Bias(SoftmaxLearner):
    """Leans toward the first arm, or away from it."""

    bias = WEIGHT

    def preferences(self, state: Any, trial: Any) -> Any:
        return super().preferences(state, trial) + self.bias * (trial.arm == 0)
