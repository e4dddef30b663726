"""A second mode in the rate, which a coarse first grid sees as far too low, beside a dense grid."""

import numpy as np
import pytest
from scipy import special, stats

import gridsocl as gs


def drawn(seed):
    """Someone who follows a fast and a slow learner by turns, and a narrow prior on their beta."""
    rng = np.random.default_rng(seed)
    size = rng.integers(20, 300)
    beta = np.exp(rng.uniform(0, 2.5))
    means = rng.normal(0, 1.5, 2)
    rates = np.exp(rng.uniform(np.log(0.01), 0, 2))
    lapse = rng.choice([0, 0.02, 0.1])
    share_of_second = rng.random()
    q = np.zeros((2, 2))
    choices = []
    rewards = []
    for _ in range(size):
        if rng.random() < lapse:
            arm = rng.integers(2)
        else:
            arm = rng.choice(2, p=special.softmax(beta * q[int(rng.random() < share_of_second)]))
        rewards.append(means[arm] + rng.standard_t(3))
        choices.append(arm)
        q[:, arm] += rates * (rewards[-1] - q[:, arm])
    return choices, rewards, beta, rng.uniform(0.1, 0.6)


@pytest.mark.parametrize(
    ("seed", "is_beta_free"),
    [
        pytest.param(226, False, id="the main mode lies between two nodes"),
        pytest.param(902, False, id="a light mode does"),
        pytest.param(709, True, id="a light mode lies beyond the rim, and makes the sd"),
        pytest.param(1239, True, id="a light mode lies beyond the rim"),
    ],
)
def test_the_rates_mean_and_sd_count_every_mode(seed, is_beta_free):
    choices, rewards, beta, log_sd = drawn(seed)
    x = np.linspace(-7, 7, 1001)
    y = np.linspace(-14, 8, 111) if is_beta_free else np.zeros(1)
    alphas = special.ndtr(x)
    betas = beta * np.exp(log_sd * y)
    logs = -(x[:, None] ** 2 + y**2) / 2
    q = np.zeros((2, len(x)))
    for arm, reward in zip(choices, rewards, strict=True):
        logs += special.log_expit(np.outer(q[arm] - q[1 - arm], betas))
        q[arm] += alphas * (reward - q[arm])
    mass = special.softmax(logs).sum(axis=1)
    mean = mass @ alphas
    sd = np.sqrt(mass @ (alphas - mean) ** 2)

    prior = stats.lognorm(log_sd, scale=beta) if is_beta_free else beta
    model = gs.Model(alpha="Uniform(0, 1)", beta=prior, mu="norm(0, 9)", sigma=3, q0=0)
    fit = gs.infer(gs.Trials(choices, rewards, [0, 1]), model)
    found = fit.summary().loc["alpha", ["mean", "sd"]].tolist()
    assert found == pytest.approx([mean, sd], abs=fit.error * sd)
