"""Learners that track how sure they are of each arm."""

from typing import Any

import numpy as np
from scipy import special, stats

from gridsocl.learners.base import BETA, RATE, scaled
from gridsocl.learners.classic import RateLearner


class KalmanFilter(RateLearner):
    """`q` is each arm's mean, and `variance` the doubt about it."""

    start_sd = scaled(1.0)
    noise_sd = scaled(0.5)

    def start(self) -> dict[str, Any]:
        return super().start() | {"variance": self.start_sd**2}

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        return state.variance / (state.variance + self.noise_sd**2)

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        gain = self.outcomes(trial)[0] * self.rate(state, trial, None)
        return super().learn(state, trial) | {"variance": (1 - gain) * state.variance}


class Kalman(KalmanFilter):
    """The Kalman filter, with a softmax."""

    beta = BETA


class Drift(KalmanFilter):
    """Expects the arms to wander, and to decay toward q0."""

    decay = RATE
    drift_sd = scaled(stats.lognorm(1, scale=0.2))

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        new = super().learn(state, trial)
        q = new["q"] + self.decay * (self.q0 - new["q"])
        return new | {
            "q": q,
            "variance": (1 - self.decay) ** 2 * new["variance"] + self.drift_sd**2,
        }


class Bonus(Kalman):
    """Values an arm more, or less, for being uncertain."""

    bonus = stats.norm(0, 1.5)

    def values(self, state: Any) -> Any:
        return super().values(state) + self.bonus * np.sqrt(state.variance)


class Probit(KalmanFilter):
    """Chooses between two arms by the normal CDF of the gap in `preferences`."""

    def preferences(self, state: Any, trial: Any) -> Any:
        return 0.0

    def choose(self, state: Any, trial: Any) -> Any:
        liking = self.preferences(state, trial) * trial.offered
        return special.ndtr(2 * liking - liking.sum()) * trial.offered


class UCB(Probit):
    """Explores toward the more uncertain of two arms."""

    w_value = scaled(stats.norm(0, 3), -1)
    w_uncertainty = scaled(stats.norm(0, 1.5), -1)

    def preferences(self, state: Any, trial: Any) -> Any:
        own = self.w_value * (state.q - self.q0) + self.w_uncertainty * np.sqrt(state.variance)
        return super().preferences(state, trial) + own


class Thompson(Probit):
    """Chooses more at random between two arms when both are uncertain."""

    w_thompson = stats.norm(0, 1.5)

    def preferences(self, state: Any, trial: Any) -> Any:
        doubt = np.sqrt((state.variance * trial.offered).sum())
        return super().preferences(state, trial) + self.w_thompson * (state.q - self.q0) / doubt


class Hybrid(Thompson, UCB):
    """Both kinds of exploration, between two arms."""
