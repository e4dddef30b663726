"""A hidden Gaussian reward that lay many sds from its arm's mean, beside a plain quadrature."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

import gridsocl as gs
from tests.cross_check.queries import A_FEW_HUNDREDTHS

REWARDS, REWARD_STEP = np.linspace(-35, 15, 2001, retstep=True)
MEANS, MEAN_STEP = np.linspace(-10, 10, 401, retstep=True)
LATENT, LATENT_STEP = np.linspace(-5, 5, 121, retstep=True)
MU_PRIORS = {"norm(0, 2)": stats.norm(0, 2), "Uniform(-10, 10)": stats.uniform(-10, 20)}
REFERENCE_ERROR = 3e-4


class Case(NamedTuple):
    choice: np.ndarray
    reward: np.ndarray  # with one NaN
    alpha: float
    beta: float

    def first(self, count):
        return self._replace(choice=self.choice[:count], reward=self.reward[:count])

    @property
    def trials(self):
        return gs.Trials(self.choice, self.reward, [0, 1])


def drawn(seed):
    """A greedy learner tries both arms, and later gets one unseen loss from the better."""
    rng = np.random.default_rng(seed)
    alpha = rng.uniform(0.2, 0.6)
    beta = rng.uniform(4, 10)
    means = np.array([rng.uniform(2, 3), 0.0])
    hidden = rng.integers(10, 20)
    q = np.zeros(2)
    choices = []
    rewards = []
    for trial in range(hidden + 20):
        arm = trial if trial < 2 else rng.choice(2, p=special.softmax(beta * q))
        reward = means[arm] + (-rng.uniform(10, 20) if trial == hidden else rng.normal())
        q[arm] += alpha * (reward - q[arm])
        choices.append(arm)
        rewards.append(np.nan if trial == hidden else reward)
    return Case(np.array(choices), np.array(rewards), alpha, beta)


def log_joint(case, mu, alphas, lapse=0.0):
    """Of all that was seen, as [alpha, the hidden reward]. Also the means given each reward."""
    logs = np.zeros((len(alphas), len(REWARDS)))
    q = np.zeros((2, *logs.shape))
    for arm, reward in zip(case.choice, case.reward, strict=True):
        greedy = special.log_expit(case.beta * (q[arm] - q[1 - arm]))
        logs += np.log(lapse / 2 + (1 - lapse) * np.exp(greedy)) if lapse else greedy
        q[arm] += np.c_[alphas] * ((REWARDS if np.isnan(reward) else reward) - q[arm])
    means = []
    for arm in (0, 1):
        on_means = MU_PRIORS[mu].logpdf(MEANS) + np.log(MEAN_STEP) + np.zeros((len(REWARDS), 1))
        for reward in case.reward[case.choice == arm]:
            on_means += stats.norm.logpdf(np.c_[REWARDS] if np.isnan(reward) else reward, MEANS)
        logs += special.logsumexp(on_means, axis=1)
        means.append(special.softmax(on_means, axis=1) @ MEANS)
    return logs + np.log(REWARD_STEP), np.array(means)


def mean_and_sd(values, mass):
    mean = mass @ values
    return mean, np.sqrt(mass @ (values - mean) ** 2)


@pytest.mark.parametrize("mu", MU_PRIORS)
@pytest.mark.parametrize("seed", range(3))
def test_a_fixed_learners_evidence_reward_and_means(seed, mu):
    case = drawn(seed)
    logs, means = log_joint(case, mu, [case.alpha])
    mass = special.softmax(logs[0])
    fit = gs.infer(case.trials, gs.Model(alpha=case.alpha, beta=case.beta, mu=mu, sigma=1, q0=0))
    allowed = fit.error + REFERENCE_ERROR
    assert fit.log_evidence == pytest.approx(special.logsumexp(logs), abs=allowed)
    reward, sd = mean_and_sd(REWARDS, mass)
    assert fit.rewards()["mean"].item() == pytest.approx(reward, abs=A_FEW_HUNDREDTHS * sd)
    found = fit.summary().loc["mu[0]"]
    assert found["mean"] == pytest.approx(means[0] @ mass, abs=allowed * found["sd"])


@pytest.mark.parametrize("seed", range(3, 7))
def test_a_rate_is_not_taken_for_zero_to_explain_the_switch(seed):
    case = drawn(seed)
    alphas = special.ndtr(LATENT)
    logs, _ = log_joint(case, "norm(0, 2)", alphas)
    logs += np.c_[stats.norm.logpdf(LATENT)] + np.log(LATENT_STEP)
    model = gs.Model(alpha="Uniform(0, 1)", beta=case.beta, mu="norm(0, 2)", sigma=1, q0=0)
    fit = gs.infer(case.trials, model)
    allowed = fit.error + REFERENCE_ERROR
    assert fit.log_evidence == pytest.approx(special.logsumexp(logs), abs=allowed)
    mean, sd = mean_and_sd(alphas, special.softmax(logs).sum(axis=1))
    assert fit.summary().loc["alpha", "mean"] == pytest.approx(mean, abs=allowed * sd)


@pytest.mark.parametrize("seed", range(7, 10))
def test_an_observer_comes_to_prefer_a_far_reward_to_a_run_of_lapses(seed):
    """Every near reward gives each later choice the same small chance, so no weight stands out."""
    case = drawn(seed)
    fixed = {"alpha": case.alpha, "beta": case.beta, "lapse": 0.02}
    fit = gs.infer(case.trials, gs.Model("lapse", mu="norm(0, 2)", sigma=1, q0=0, **fixed))
    lengths = np.arange(np.isnan(case.reward).argmax() + 1, len(case.choice) + 1)
    evidence = [
        special.logsumexp(log_joint(case.first(length), "norm(0, 2)", [case.alpha], 0.02)[0])
        for length in lengths
    ]
    assert fit.log_evidence == pytest.approx(evidence[-1], abs=fit.error + REFERENCE_ERROR)
    scores = fit.scores().to_numpy()[lengths[0] :]
    assert scores == pytest.approx(np.diff(evidence), abs=A_FEW_HUNDREDTHS)


def test_a_reward_beyond_any_draw_is_refused():
    trials = gs.Trials("AAB", [20, None, None], "AB")
    with pytest.raises(gs.LimitError, match="Only a hidden reward over 25 sds"):
        gs.infer(trials, gs.Model(alpha=0.3, beta=100, mu=20, sigma=1, q0=0))
