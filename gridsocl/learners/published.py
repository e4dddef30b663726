"""Published models of particular tasks, with hBayesDM's names for their parameters.

Each takes its task's outcomes on the scale that its authors used, so none follows `q0` or the
rewards' scale. A loss is a further outcome, of either sign. Most default priors span the ranges
that hBayesDM allows (Ahn, Haines and Zhang 2017).
"""

from typing import Any

import numpy as np
from scipy import special, stats

from gridsocl.engine import diffusion, shared, softmax, table
from gridsocl.learners.base import RATE, Learner
from gridsocl.learners.classic import SoftmaxLearner

_WEIGHT: Any = stats.norm(0, 2)
_SENSITIVITY: Any = stats.lognorm(1)


def _up_to(highest: float) -> Any:
    return stats.uniform(0, highest)


def _of_choice(trial: Any, values: Any) -> Any:
    return (trial.chosen * values).sum()


class _IowaGambler(SoftmaxLearner):
    """A base for the Iowa gambling task. The reward is the gain, and `loss` a further outcome."""

    payscale = 100.0

    def net(self, trial: Any) -> Any:
        """The gain less the loss, in units of `payscale`."""
        return (trial.reward - abs(trial.loss)) / self.payscale


class IgtPvlDelta(_IowaGambler):
    """Prospect valence learning with the delta rule, for the Iowa gambling task (Ahn et al. 2008).

    Parameters
    ----------
    A
        The learning rate. Uniform on (0, 1).
    alpha
        The power that turns a net outcome into a utility. Uniform on (0, 2).
    cons
        Consistency: the inverse temperature is 3^cons − 1. Uniform on (0, 5).
    lam
        Loss aversion. Uniform on (0, 10).
    """

    A = RATE
    alpha = _up_to(2)
    cons = _up_to(5)
    lam = _up_to(10)

    def start(self) -> dict[str, Any]:
        """Each deck's expected utility starts at 0."""
        return {"q": 0.0}

    def preferences(self, state: Any, trial: Any) -> Any:
        """`values`, times 3^cons − 1."""
        return (3**self.cons - 1) * self.values(state)

    def utility(self, trial: Any) -> Any:
        """Of the trial's net outcome."""
        net = self.net(trial)
        return np.where(net >= 0, 1, -self.lam) * abs(net) ** self.alpha

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """The chosen deck's value moves toward the utility."""
        return {"q": state.q + trial.chosen * self.A * (self.utility(trial) - state.q)}

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`utility`, and the `prediction_error` in it."""
        utility = self.utility(trial)
        return {"utility": utility, "prediction_error": utility - _of_choice(trial, state.q)}


class IgtVpp(IgtPvlDelta):
    """Value plus perseveration, for the Iowa gambling task (Worthy, Pang and Byrne 2013).

    Parameters
    ----------
    A, alpha, cons, lam
        As in `IgtPvlDelta`.
    epP, epN
        What a deck's perseveration gains after a net gain, and after a net loss. Standard normal.
    K
        The share of every deck's perseveration that lasts a trial. Uniform on (0, 1).
    w
        The weight of value, against perseveration. Uniform on (0, 1).
    """

    epP: Any = stats.norm(0, 1)
    epN: Any = stats.norm(0, 1)
    K = RATE
    w = RATE

    def start(self) -> dict[str, Any]:
        """Adds `perseveration`, at 0."""
        return super().start() | {"perseveration": 0.0}

    def values(self, state: Any) -> Any:
        """A mixture of value and perseveration."""
        return self.w * state.q + (1 - self.w) * state.perseveration

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Every perseveration decays, and then the chosen deck's gains."""
        gain = np.where(self.net(trial) >= 0, self.epP, self.epN)
        perseveration = self.K * state.perseveration + trial.chosen * gain
        return super().learn(state, trial) | {"perseveration": perseveration}


class IgtOrl(_IowaGambler):
    """Outcome-representation learning, for the Iowa gambling task (Haines, Vassileva and Ahn 2018).

    Parameters
    ----------
    Arew, Apun
        The chosen deck's learning rates after a net gain, and after a net loss. The other decks
        take the other rate. Uniform on (0, 1).
    K
        Perseveration is divided by 3^K on each trial. Uniform on (0, 5).
    betaF, betaP
        The weights of win frequency and of perseveration. Normal with mean 0 and sd 2.
    """

    Arew = RATE
    Apun = RATE
    K = _up_to(5)
    betaF = _WEIGHT
    betaP = _WEIGHT

    def start(self) -> dict[str, Any]:
        """Each deck's value, win `frequency` and `perseveration` start at 0."""
        return {"q": 0.0, "frequency": 0.0, "perseveration": 0.0}

    def preferences(self, state: Any, trial: Any) -> Any:
        """The weighted sum of the three."""
        return state.q + self.betaF * state.frequency + self.betaP * state.perseveration

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """The other decks share the opposite of the outcome's sign."""
        net = self.net(trial)
        own_rate = np.where(net >= 0, self.Arew, self.Apun)
        other_rate = np.where(net >= 0, self.Apun, self.Arew)
        rate = np.where(trial.chosen, own_rate, other_rate)
        sign = np.where(trial.chosen, np.sign(net), -np.sign(net) / (trial.n_arms - 1))
        return {
            "q": state.q + trial.chosen * own_rate * (net - state.q),
            "frequency": state.frequency + rate * (sign - state.frequency),
            "perseveration": np.where(trial.chosen, 1, state.perseveration) * 3**-self.K,
        }

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`prediction_error`: the net outcome less the chosen deck's value."""
        return {"prediction_error": self.net(trial) - _of_choice(trial, state.q)}


class Bandit4arm4par(SoftmaxLearner):
    """Learns gains and losses apart (Seymour et al. 2012). The reward is the gain.

    Parameters
    ----------
    Arew, Apun
        The learning rates for gains and for losses. Uniform on (0, 1).
    R, P
        The sensitivities to them. Uniform on (0, 30).
    """

    Arew = RATE
    Apun = RATE
    R = _up_to(30)
    P = _up_to(30)

    belief = "q_gain"

    def start(self) -> dict[str, Any]:
        """Both values start at 0."""
        return {"q_gain": 0.0, "q_loss": 0.0}

    def preferences(self, state: Any, trial: Any) -> Any:
        """Their sum."""
        return state.q_gain + state.q_loss

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """The other arms' values move toward 0."""
        gain_error, loss_error = self._errors(state, trial)
        return {
            "q_gain": state.q_gain + self.Arew * gain_error,
            "q_loss": state.q_loss + self.Apun * loss_error,
        }

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """The chosen arm's `gain_error` and `loss_error`."""
        of_gain, of_loss = self._errors(state, trial)
        return {"gain_error": _of_choice(trial, of_gain), "loss_error": _of_choice(trial, of_loss)}

    def _errors(self, state: Any, trial: Any) -> tuple[Any, Any]:
        gain = trial.chosen * trial.reward * self.R
        loss = trial.chosen * -abs(trial.loss) * self.P
        return gain - state.q_gain, loss - state.q_loss


class PrlEwa(SoftmaxLearner):
    """Experience-weighted attraction, for reversal learning (den Ouden et al. 2013).

    Parameters
    ----------
    phi
        The share of past rewards that is kept. Uniform on (0, 1).
    rho
        The share of past experience that is kept. Uniform on (0, 1).
    beta
        The inverse temperature. Uniform on (0, 10).
    """

    phi = RATE
    rho = RATE
    beta = _up_to(10)

    def start(self) -> dict[str, Any]:
        """Values and `experience` start at 0."""
        return {"q": 0.0, "experience": 0.0}

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Only the reward's sign counts."""
        experience = self.rho * state.experience + 1
        q = (self.phi * state.experience * state.q + np.sign(trial.reward)) / experience
        return {
            "q": np.where(trial.chosen, q, state.q),
            "experience": np.where(trial.chosen, experience, state.experience),
        }


class PrlFictitious(SoftmaxLearner):
    """Takes the other of two arms to have paid the opposite (Gläscher, Hampton and O'Doherty 2009).

    Parameters
    ----------
    eta
        The learning rate. Uniform on (0, 1).
    alpha
        The first arm's lead in value at which the learner is indifferent. Standard normal.
    beta
        The inverse temperature. Uniform on (0, 10).
    """

    eta = RATE
    alpha: Any = stats.norm(0, 1)
    beta = _up_to(10)

    def start(self) -> dict[str, Any]:
        """Values start at 0."""
        return {"q": 0.0}

    def preferences(self, state: Any, trial: Any) -> Any:
        """beta times each value, with alpha taken from the first."""
        return self.beta * (state.q - self.alpha * np.array([1, 0]))

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Only the reward's sign counts."""
        paid = np.where(trial.chosen, 1, -1) * np.sign(trial.reward)
        return {"q": state.q + self.eta * (paid - state.q)}

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`prediction_error`: the reward's sign less the chosen arm's value."""
        return {"prediction_error": np.sign(trial.reward) - _of_choice(trial, state.q)}


class HmmReversal(SoftmaxLearner):
    """Infers which of two arms is the good one, knowing that they swap (Hampton et al. 2006).

    A reward above 0 is a win.

    Parameters
    ----------
    hazard
        The chance of a swap on each trial. Uniform on (0, 0.5).
    c
        The good arm's chance of a win, and the other's of a loss. Uniform on (0.5, 1).
    beta
        The inverse temperature. Uniform on (0, 20).
    """

    hazard = _up_to(0.5)
    c: Any = stats.uniform(0.5, 0.5)
    beta = _up_to(20)

    def start(self) -> dict[str, Any]:
        """`q` is the belief that each arm is the good one."""
        return {"q": np.array([0.5, 0.5])}

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Bayes' rule, and then the chance of a swap."""
        joint = state.q * np.where(trial.chosen == (trial.reward > 0), self.c, 1 - self.c)
        q = joint / joint.sum()
        return {"q": q + self.hazard * (1 - 2 * q)}


class GngM3(SoftmaxLearner):
    """Go and no-go, with a bias to go and a Pavlovian one (Guitart-Masip et al. 2012).

    The context is the cue. The first arm is no-go and the second is go, as 0 and 1 are.

    Parameters
    ----------
    xi
        The probability of a lapse. Uniform on (0, 1).
    ep
        The learning rate. Uniform on (0, 1).
    b
        The bias to go. Normal with mean 0 and sd 2.
    pi
        The weight of the cue's value on going. Normal with mean 0 and sd 2.
    rho
        The sensitivity to outcomes. Lognormal with median 1.
    """

    xi = RATE
    ep = RATE
    b = _WEIGHT
    pi = _WEIGHT
    rho = _SENSITIVITY

    def start(self) -> dict[str, Any]:
        """The actions' values `q`, and the cue's own `v`, start at 0."""
        return {"q": 0.0, "v": 0.0}

    def preferences(self, state: Any, trial: Any) -> Any:
        """Going gains both biases."""
        return state.q + np.array([0, 1]) * (self.b + self.pi * state.v)

    def choose(self, state: Any, trial: Any) -> Any:
        """A softmax, with lapses."""
        return (1 - self.xi) * super().choose(state, trial) + self.xi / 2

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Both move toward rho times the outcome."""
        felt = self.rho * trial.reward
        return {
            "q": state.q + trial.chosen * self.ep * (felt - state.q),
            "v": state.v + self.ep * (felt - state.v),
        }

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`prediction_error`: rho times the outcome, less the chosen action's value."""
        return {"prediction_error": self.rho * trial.reward - _of_choice(trial, state.q)}


class TsPar7(SoftmaxLearner):
    """Mixes planning with habit, in the two-step task (Daw et al. 2011).

    The contexts are the first stage, and then the states that its first and its second arm mostly
    lead to. The learner takes them to do so with the chance `common`, which is 0.7.

    Parameters
    ----------
    a1, a2
        The learning rates of the two stages. Uniform on (0, 1).
    beta1, beta2
        Their inverse temperatures. Lognormal with median 1.
    pi
        The tendency to repeat the first choice. Uniform on (0, 5).
    w
        The weight of planning. Uniform on (0, 1).
    lam
        The eligibility trace, by which the reward reaches the first choice. Uniform on (0, 1).
    """

    a1 = RATE
    beta1 = _SENSITIVITY
    a2 = RATE
    beta2 = _SENSITIVITY
    pi = _up_to(5)
    w = RATE
    lam = RATE

    common = 0.7

    def start(self) -> dict[str, Any]:
        """Values start at 0. `first_choice` marks the latest, and so far none."""
        return {"q": table(0.0), "first_choice": shared(0.0)}

    def preferences(self, state: Any, trial: Any) -> Any:
        """A plan expects the best value of each state that an arm may lead to."""
        best = state.q.max(axis=1)
        to_first_state = np.array([self.common, 1 - self.common])
        planned = to_first_state * best[1] + (1 - to_first_state) * best[2]
        mixed = self.w * planned + (1 - self.w) * state.q[0]
        first = self.beta1 * mixed + self.pi * state.first_choice
        return np.where(trial.stage == 1, first, self.beta2 * state.q[trial.context])

    def without_feedback(self, state: Any, trial: Any) -> dict[str, Any]:
        """The first stage only marks its choice."""
        return {"first_choice": np.where(trial.stage == 1, trial.chosen, state.first_choice)}

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """After the second stage, both choices' values move."""
        second = _of_choice(trial, state.q[trial.context])
        new_second = second + self.a2 * (trial.reward - second)
        # The first moves toward the second's old value, and by the trace of the error that is left.
        error = second - state.q[0] + self.lam * (trial.reward - new_second)
        first = state.q[0] + state.first_choice * self.a1 * error
        q = np.where(trial.in_context * trial.chosen, new_second, state.q)
        return {"q": np.where(trial.contexts == 0, first, q)}

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`prediction_error`: the reward less the second choice's value."""
        return {"prediction_error": trial.reward - _of_choice(trial, state.q[trial.context])}


class HgfIbrb(SoftmaxLearner):
    """The three-level hierarchical Gaussian filter, on binary outcomes (Mathys et al. 2011).

    The reward is the input u, 0 or 1, which is the same whatever is chosen. The second arm is the
    prediction that it will be 1. A point is invalid where the filter overflows, or gives a variance
    that is not above 0. Past such a variance, the beliefs would jump wildly with the parameters.

    Parameters
    ----------
    kappa
        The coupling of the third level to the second. Uniform on (0, 2).
    om2, om3
        The log of each level's own volatility. Uniform on (-10, 0) and (-15, 0).
    zeta
        The inverse temperature. Uniform on (0, 2).
    """

    kappa = _up_to(2)
    om2: Any = stats.uniform(-10, 10)
    om3: Any = stats.uniform(-15, 15)
    zeta = _up_to(2)

    belief = "m2"

    def start(self) -> dict[str, Any]:
        """The means m and the variances s of the second and third levels."""
        return {"m2": 0.5, "m3": 1.0, "s2": 0.1, "s3": 1.0}

    def preferences(self, state: Any, trial: Any) -> Any:
        """zeta times m2, for the second arm."""
        return np.array([0, 1]) * self.zeta * state.m2[0]

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Each level moves by the precision-weighted error of the one below."""
        m2, m3, s2, s3 = state.m2[0], state.m3[0], state.s2[0], state.s3[0]
        expected = special.expit(m2)
        volatility = np.exp(self.kappa * m3 + self.om2)
        prior_s2 = s2 + volatility
        s2 = 1 / (1 / prior_s2 + expected * (1 - expected))
        step = s2 * (trial.reward - expected)
        share = volatility / prior_s2
        error = (s2 + step**2) / prior_s2 - 1
        information = self.kappa**2 / 2 * share * (share + (2 * share - 1) * error)
        s3 = 1 / (1 / (s3 + np.exp(self.om3)) + information)
        return {"m2": m2 + step, "m3": m3 + s3 * self.kappa / 2 * share * error, "s2": s2, "s3": s3}

    def is_valid(self, state: Any) -> Any:
        """The means are finite, and the third level's variance is above 0."""
        return np.isfinite(state.m2 + state.m3) & (state.s3 > 0)

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`prediction_error`: the input less its expected value."""
        return {"prediction_error": trial.reward - special.expit(state.m2[0])}


class PstRtRlddm1(Learner):
    """The delta rule, whose values drive a drift diffusion (Pedersen, Frank and Biele 2017).

    Parameters
    ----------
    a
        The gap between the boundaries. Uniform on (0.8, 4).
    tau
        The delay, in seconds. Uniform on (0, 1).
    v
        The drift for each unit of difference in value. Uniform on (0, 8).
    alpha
        The learning rate. Uniform on (0, 1).
    """

    a: Any = stats.uniform(0.8, 3.2)
    tau = _up_to(1)
    v = _up_to(8)
    alpha = RATE

    def start(self) -> dict[str, Any]:
        """Values start at 0."""
        return {"q": 0.0}

    def choose(self, state: Any, trial: Any) -> Any:
        """A diffusion that starts midway."""
        return diffusion(self.v * state.q, self.a, self.tau)

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """The chosen arm's value moves toward the reward."""
        return {"q": state.q + trial.chosen * self.alpha * (trial.reward - state.q)}

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`prediction_error`: the reward less the chosen arm's value."""
        return {"prediction_error": trial.reward - _of_choice(trial, state.q)}


class Rlwm(Learner):
    """Reinforcement learning beside a small working memory that fades (Collins and Frank 2012).

    The context is the stimulus, and rewards are 0 or 1. Every stimulus's memory fades on every
    trial. That is worked out when the stimulus next comes up, so the others cost nothing.

    Parameters
    ----------
    alpha
        The learning rate. Uniform on (0, 1).
    phi
        The rate at which memory fades. Uniform on (0, 1).
    rho
        The reliance on memory, for a block within its capacity. Uniform on (0, 1).
    K
        That capacity, in stimuli. Uniform on (1, 6).
    lapse
        The probability of picking at random. Uniform on (0, 1).
    """

    alpha = RATE
    phi = RATE
    rho = RATE
    K: Any = stats.uniform(1, 5)
    lapse = RATE

    beta = 50.0

    def start(self) -> dict[str, Any]:
        """`q` and `memory` are measured from their start, which is 1 / arms."""
        return {"q": 0.0, "memory": 0.0, "stored_at": 0.0, "clock": shared(0.0)}

    def recalled(self, state: Any) -> Any:
        """The present stimulus's memory, after fading on each trial since it was stored."""
        return state.memory * (1 - self.phi) ** (state.clock[0] - state.stored_at[0])

    def choose(self, state: Any, trial: Any) -> Any:
        """A mixture of the two softmaxes, with lapses."""
        reliance = self.rho * np.minimum(1, self.K / trial.set_size)
        from_memory = softmax(self.beta * self.recalled(state))
        mixed = reliance * from_memory + (1 - reliance) * softmax(self.beta * state.q)
        return (1 - self.lapse) * mixed + self.lapse * trial.offered / trial.offered.sum()

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        """Memory fades, and then stores the reward whole."""
        reward = trial.reward - 1 / trial.n_arms
        return {
            "q": state.q + trial.chosen * self.alpha * (reward - state.q),
            "memory": np.where(trial.chosen, reward, (1 - self.phi) * self.recalled(state)),
            "stored_at": state.clock + 1,
            "clock": state.clock + 1,
        }

    def regressors(self, state: Any, trial: Any) -> dict[str, Any]:
        """`prediction_error`: the reward less the chosen action's value."""
        return {"prediction_error": trial.reward - 1 / trial.n_arms - _of_choice(trial, state.q)}
