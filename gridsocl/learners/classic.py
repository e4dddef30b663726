"""Learners that move a belief toward each reward, and two baselines."""

from typing import Any

import numpy as np

from gridsocl.engine import is_learned_from, softmax
from gridsocl.learners.base import BETA, RATE, WEIGHT, Learner


class SoftmaxLearner(Learner):
    """Holds a belief `q` about each arm, and chooses by a softmax. Add-ons extend `preferences`."""

    beta: Any

    def start(self) -> dict[str, Any]:
        return {"q": self.q0}

    def values(self, state: Any) -> Any:
        return state.q

    def preferences(self, state: Any, trial: Any) -> Any:
        return self.beta * self.values(state)

    def choose(self, state: Any, trial: Any) -> Any:
        return softmax(self.preferences(state, trial))


class RateLearner(SoftmaxLearner):
    """Moves beliefs by a `rate` times their error. Add-ons extend `outcomes`."""

    def outcomes(self, trial: Any) -> tuple[Any, Any]:
        """Which arms are learned about, and what they paid."""
        return trial.chosen, trial.reward

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        raise NotImplementedError("a `RateLearner` needs a `rate` method")

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        learns, paid = self.outcomes(trial)
        error = paid - state.q
        return {"q": state.q + learns * self.rate(state, trial, error) * error}

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        _, paid = self.outcomes(trial)
        error = paid - state.q
        declared = super().regressors(state, trial)
        if is_learned_from(error, "q"):
            return declared | {"prediction_error": (trial.chosen * error).sum()}
        return declared


class Delta(RateLearner):
    """The delta rule, with one learning rate."""

    alpha = RATE
    beta = BETA

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        return self.alpha


class Asymmetric(RateLearner):
    """One rate for good news, and another for bad."""

    alpha_pos = RATE
    alpha_neg = RATE
    beta = BETA

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        return np.where(error > 0, self.alpha_pos, self.alpha_neg)


class Confirmation(RateLearner):
    """One rate for news that confirms the choice, and another for the rest."""

    alpha_confirm = RATE
    alpha_disconfirm = RATE
    beta = BETA

    def outcomes(self, trial: Any) -> tuple[Any, Any]:
        paid = np.where(trial.chosen, trial.reward, trial.forgone)
        return trial.chosen + trial.forgone_shown, paid

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        confirms = (2 * trial.chosen - 1) * error > 0
        return np.where(confirms, self.alpha_confirm, self.alpha_disconfirm)


class PearceHall(RateLearner):
    """The rate follows how surprising an arm has been."""

    kappa = RATE
    eta = RATE
    beta = BETA

    def start(self) -> dict[str, Any]:
        return super().start() | {"attention": 1.0}

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        return self.kappa * state.attention

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        learns, paid = self.outcomes(trial)
        surprise = np.minimum(np.abs(paid - state.q) / (2 * self.reward_scale), 1)
        attention = state.attention + learns * self.eta * (surprise - state.attention)
        return super().learn(state, trial) | {"attention": attention}


class Random(SoftmaxLearner):
    """Learns nothing, and may lean toward the first arm."""

    bias = WEIGHT

    def preferences(self, state: Any, trial: Any) -> Any:
        return self.bias * (trial.arm == 0)


class WinStayLoseShift(SoftmaxLearner):
    """Stays after a reward above q0 and shifts after one below it, with lapses."""

    lapse = RATE

    def preferences(self, state: Any, trial: Any) -> Any:
        best = np.where(trial.offered, state.q, state.q.min()).max()
        return np.where(state.q == best, 0, -np.inf)

    def choose(self, state: Any, trial: Any) -> Any:
        guess = trial.offered / trial.offered.sum()
        return (1 - self.lapse) * super().choose(state, trial) + self.lapse * guess

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        return {"q": np.where(trial.chosen, trial.reward, self.q0)}
