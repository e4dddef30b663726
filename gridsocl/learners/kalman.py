"""Learners that track how sure they are of each arm."""

from typing import Any

import numpy as np
from scipy import special, stats

from gridsocl.learners.base import BETA, RATE, scaled
from gridsocl.learners.classic import RateLearner


class KalmanFilter(RateLearner):
    """`q` is each arm's mean, and `variance` the doubt about it.

    It is a base for others, which say how to choose.

    Parameters
    ----------
    start_sd
        The sd of the belief about an arm that has not been tried. It is fixed at the reward
        scale unless it is given a prior.
    noise_sd
        The sd that the learner takes rewards to have. It is fixed at half the reward scale.
    """

    start_sd = scaled(1.0)
    noise_sd = scaled(0.5)

    def start(self) -> dict[str, Any]:
        """Adds `variance`, at the square of `start_sd`."""
        return super().start() | {"variance": self.start_sd**2}

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        """The Kalman gain: variance / (variance + noise_sd²)."""
        return state.variance / (state.variance + self.noise_sd**2)

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Also shrinks the variance of each arm that is learned about, by its gain."""
        # This equals (1 - gain) × variance, which would round to 0 where the gain is nearly 1.
        shrunken = self.rate(state, trial, None) * self.noise_sd**2
        variance = np.where(self.outcomes(trial)[0], shrunken, state.variance)
        return super().learn(state, trial) | {"variance": variance}


class Kalman(KalmanFilter):
    """The Kalman filter, with a softmax.

    From Daw et al. (2006).

    Parameters
    ----------
    beta
        The inverse temperature, per unit of reward. Times the reward scale, it is lognormal with
        median 3.
    start_sd, noise_sd
        As in `KalmanFilter`.
    """

    beta = BETA


class Drift(KalmanFilter):
    """Expects the arms to wander, and to decay toward q0.

    From Daw et al. (2006), whose lambda is 1 − decay.

    Parameters
    ----------
    decay
        The share of the way to q0 that every belief goes on each trial. Uniform on (0, 1).
    drift_sd
        The sd of the step that an arm is expected to take. Lognormal, with a median of 0.2
        reward scales.
    """

    decay = RATE
    drift_sd = scaled(stats.lognorm(1, scale=0.2))

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """After learning, predicts every arm's mean and variance for the next trial."""
        new = super().learn(state, trial)
        q = new["q"] + self.decay * (self.q0 - new["q"])
        return new | {
            "q": q,
            "variance": (1 - self.decay) ** 2 * new["variance"] + self.drift_sd**2,
        }


class Bonus(Kalman):
    """Values an arm more, or less, for being uncertain.

    Parameters
    ----------
    bonus
        Times the sd of the belief, it is added to an arm's value. Normal with mean 0 and sd
        1.5.
    """

    bonus = stats.norm(0, 1.5)

    def values(self, state: Any) -> Any:
        """Adds `bonus` times the sd of each belief."""
        return super().values(state) + self.bonus * np.sqrt(state.variance)


class Probit(KalmanFilter):
    """Chooses between two arms by the normal CDF of the gap in `preferences`.

    It is a base for others, which add to `preferences`. Exactly two arms must be on offer.
    """

    def preferences(self, state: Any, trial: Any) -> Any:
        """No preference."""
        return 0.0

    def choose(self, state: Any, trial: Any) -> Any:
        """For each of the two offers, the normal CDF of its lead over the other."""
        liking = self.preferences(state, trial) * trial.offered
        # What the two share can be huge, and its rounding would keep their leads from cancelling.
        centred = (liking - liking.sum() / 2) * trial.offered
        return special.ndtr(2 * centred - centred.sum()) * trial.offered


class UCB(Probit):
    """Explores toward the more uncertain of two arms.

    From Gershman (2018).

    Parameters
    ----------
    w_value
        The weight of the gap in beliefs. Times the reward scale, it is normal with sd 3.
    w_uncertainty
        The weight of the gap in their sds. Times the reward scale, it is normal with sd 1.5.
    """

    w_value = scaled(stats.norm(0, 3), -1)
    w_uncertainty = scaled(stats.norm(0, 1.5), -1)

    def preferences(self, state: Any, trial: Any) -> Any:
        """Adds the weighted belief and the weighted sd."""
        own = self.w_value * (state.q - self.q0) + self.w_uncertainty * np.sqrt(state.variance)
        return super().preferences(state, trial) + own


class Thompson(Probit):
    """Chooses more at random between two arms when both are uncertain.

    From Gershman (2018).

    Parameters
    ----------
    w_thompson
        The weight of the gap in beliefs, divided by its sd. Normal with mean 0 and sd 1.5.
    """

    w_thompson = stats.norm(0, 1.5)

    def preferences(self, state: Any, trial: Any) -> Any:
        """Adds the weighted belief, divided by the sd of the gap between the two offers."""
        doubt = np.sqrt((state.variance * trial.offered).sum())
        return super().preferences(state, trial) + self.w_thompson * (state.q - self.q0) / doubt


class Hybrid(Thompson, UCB):
    """Both kinds of exploration, between two arms.

    From Gershman (2018).

    Parameters
    ----------
    w_value, w_uncertainty, w_thompson
        As in `UCB` and `Thompson`.
    """
