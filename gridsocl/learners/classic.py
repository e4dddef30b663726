"""Learners that move a belief toward each reward, and two baselines."""

from typing import Any

import numpy as np

from gridsocl.engine import is_learned_from, softmax
from gridsocl.learners.base import BETA, RATE, WEIGHT, Learner


def _prediction_error(errors: Any, trial: Any) -> dict[str, Any]:
    return {"prediction_error": (trial.chosen * errors).sum()}


class SoftmaxLearner(Learner):
    """Holds a belief `q` about each arm, and chooses by a softmax.

    It is a base for others, which declare `beta` and extend `values` or `preferences`.
    """

    beta: Any

    def start(self) -> dict[str, Any]:
        """Every belief starts at q0."""
        return {"q": self.q0}

    def values(self, state: Any) -> Any:
        """What each arm is worth to the learner, in units of reward.

        Parameters
        ----------
        state
            As in `Learner.choose`.

        Returns
        -------
        A value for each arm; here, `q`.
        """
        return state.q

    def preferences(self, state: Any, trial: Any) -> Any:
        """What the softmax is taken of.

        Parameters
        ----------
        state, trial
            As in `Learner.choose`.

        Returns
        -------
        A log odds for each arm; here, beta times `values`.
        """
        return self.beta * self.values(state)

    def choose(self, state: Any, trial: Any) -> Any:
        """The softmax of `preferences`, among the arms on offer."""
        return softmax(self.preferences(state, trial))


class RateLearner(SoftmaxLearner):
    """Moves beliefs by a rate times their error: Q ← Q + rate (r − Q).

    It is a base for others, which write `rate` and may extend `outcomes`.
    """

    def outcomes(self, trial: Any) -> tuple[Any, Any]:
        """Which arms are learned about, and what they paid.

        Parameters
        ----------
        trial
            As in `Learner.learn`.

        Returns
        -------
        A pair: 1 or 0 for each arm, and the reward, as a number or for each arm.
        """
        return trial.chosen, trial.reward

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        """The share of its error by which a belief moves.

        Parameters
        ----------
        state, trial
            As in `Learner.learn`.
        error
            For each arm, what it paid minus its belief.

        Returns
        -------
        A number, or a value for each arm.
        """
        raise NotImplementedError("a `RateLearner` needs a `rate` method")

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Move the belief about each arm that `outcomes` marks."""
        learns, paid = self.outcomes(trial)
        error = paid - state.q
        return {"q": state.q + learns * self.rate(state, trial, error) * error}

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`prediction_error`: the reward minus the belief about the chosen arm.

        A subclass whose `learn` moves `q` by some other error gets none, until it declares its own.
        """
        _, paid = self.outcomes(trial)
        error = paid - state.q
        declared = super().regressors(state, trial)
        if is_learned_from(error, "q"):
            return declared | _prediction_error(error, trial)
        return declared


class Delta(RateLearner):
    """The delta rule, with one learning rate.

    Q ← Q + alpha (r − Q) for the chosen arm, and P(arm) ∝ exp(beta Q).

    Parameters
    ----------
    alpha
        The learning rate. Uniform on (0, 1).
    beta
        The inverse temperature, per unit of reward. Times the reward scale, it is lognormal with
        median 3.

    Examples
    --------
    >>> gs.Model("delta").free
    ('alpha', 'beta')
    """

    alpha = RATE
    beta = BETA

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        """Always alpha."""
        return self.alpha


class Asymmetric(RateLearner):
    """One rate for good news, and another for bad.

    Parameters
    ----------
    alpha_pos, alpha_neg
        The learning rates for a reward above the belief, and for any other. Uniform on (0,
        1).
    beta
        The inverse temperature, per unit of reward. Times the reward scale, it is lognormal with
        median 3.
    """

    alpha_pos = RATE
    alpha_neg = RATE
    beta = BETA

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        """alpha_pos for an error above 0, and else alpha_neg."""
        return np.where(error > 0, self.alpha_pos, self.alpha_neg)


class Confirmation(RateLearner):
    """One rate for news that confirms the choice, and another for the rest.

    It needs forgone rewards. From Palminteri et al. (2017).

    Parameters
    ----------
    alpha_confirm, alpha_disconfirm
        The learning rates for good news of the chosen arm or bad news of another, and for the
        opposite. Uniform on (0, 1).
    beta
        The inverse temperature, per unit of reward. Times the reward scale, it is lognormal with
        median 3.
    """

    alpha_confirm = RATE
    alpha_disconfirm = RATE
    beta = BETA

    def outcomes(self, trial: Any) -> tuple[Any, Any]:
        """The chosen arm's reward, and the forgone ones that were shown."""
        paid = np.where(trial.chosen, trial.reward, trial.forgone)
        return trial.chosen + trial.forgone_shown, paid

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        """alpha_confirm where the error speaks for the choice, and else alpha_disconfirm."""
        confirms = (2 * trial.chosen - 1) * error > 0
        return np.where(confirms, self.alpha_confirm, self.alpha_disconfirm)


class PearceHall(RateLearner):
    """The rate follows how surprising an arm has been.

    The state `attention` starts at 1, and moves toward the size of each error, as a share of twice
    the reward scale and at most 1. From Pearce and Hall (1980).

    Parameters
    ----------
    kappa
        The learning rate at full attention. Uniform on (0, 1).
    eta
        The rate at which attention moves. Uniform on (0, 1).
    beta
        The inverse temperature, per unit of reward. Times the reward scale, it is lognormal with
        median 3.
    """

    kappa = RATE
    eta = RATE
    beta = BETA

    def start(self) -> dict[str, Any]:
        """Adds `attention`, at 1."""
        return super().start() | {"attention": 1.0}

    def rate(self, state: Any, trial: Any, error: Any) -> Any:
        """kappa times the arm's attention."""
        return self.kappa * state.attention

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Also moves the attention of each arm that is learned about."""
        learns, paid = self.outcomes(trial)
        surprise = np.minimum(np.abs(paid - state.q) / (2 * self.reward_scale), 1)
        attention = state.attention + learns * self.eta * (surprise - state.attention)
        return super().learn(state, trial) | {"attention": attention}


class Random(SoftmaxLearner):
    """Learns nothing, and may lean toward the first arm.

    Parameters
    ----------
    bias
        The log odds of the first arm against any other. Normal with mean 0 and sd 1.5.
    """

    bias = WEIGHT

    def preferences(self, state: Any, trial: Any) -> Any:
        """`bias` for the first arm, and 0 for the others."""
        return self.bias * (trial.arm == 0)

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`prediction_error`: the reward minus q0, unless a subclass learns from rewards."""
        declared = super().regressors(state, trial)
        if is_learned_from(trial.reward, "q"):
            return declared
        return declared | _prediction_error(trial.reward - state.q, trial)


class WinStayLoseShift(SoftmaxLearner):
    """Stays after a reward above q0 and shifts after one below it, with lapses.

    Parameters
    ----------
    lapse
        The probability of picking at random among the arms on offer. Uniform on (0, 1).
    """

    lapse = RATE

    def preferences(self, state: Any, trial: Any) -> Any:
        """0 for the offers with the highest `q`, and -inf for the others."""
        best = np.where(trial.offered, state.q, state.q.min()).max()
        return np.where(state.q == best, 0, -np.inf)

    def choose(self, state: Any, trial: Any) -> Any:
        """One of the preferred arms at random, unless the learner lapses."""
        guess = trial.offered / trial.offered.sum()
        return (1 - self.lapse) * super().choose(state, trial) + self.lapse * guess

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """`q` is the last reward for the arm that paid it, and q0 for the others."""
        return {"q": self._last_reward(trial)}

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`prediction_error`: the reward minus `q`, unless a subclass learns in another way."""
        declared = super().regressors(state, trial)
        if is_learned_from(self._last_reward(trial), "q"):
            return declared | _prediction_error(trial.reward - state.q, trial)
        return declared

    def _last_reward(self, trial: Any) -> Any:
        return np.where(trial.chosen, trial.reward, self.q0)
