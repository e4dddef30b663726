"""A choice that only rare hidden trials explain leaves the particles' weights very uneven."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gridsocl as gs
from gridsocl.engine.queries import forward
from tests import twin
from tests.cross_check.queries import A_FEW_HUNDREDTHS

# The fifth and the last choice each have a chance of under 0.007.
TRIALS = gs.Trials(
    choice=["B", None, "C", "A", "B", "B", "B", "C"],
    reward=[None, None, None, 1, 1, -1, 1, None],
    arms="ABC",
    missed=[False, True, False, False, False, False, False, False],
    watched=[False, False, True, False, False, True, False, False],
    feedback=[False, True, True, True, True, True, True, False],
)
MODEL = gs.Model(
    "prl_ewa",
    beta=5.74,
    phi="Uniform(0.02, 0.6)",
    rho=0.485,
    q0=0.25,
    reward_scale=1,
    reward_values=(-1, 1),
    mu="beta(2, 3, loc=-1, scale=2)",
    payoffs="reversal",
    change_rate=0.1,
    earlier=[0, 2],
)


@pytest.fixture(scope="module")
def true():
    return twin.solve(TRIALS, MODEL)


def test_the_observers_paths_are_drawn_again_without_bias(true):
    chance_of_two = true.blocks[0].earlier.between(2, 2)
    sd = 2 * np.sqrt(chance_of_two * (1 - chance_of_two))
    found = gs.observer_regressors(TRIALS, MODEL)["observer_earlier"].iloc[-1]
    assert found == pytest.approx(2 * chance_of_two, abs=A_FEW_HUNDREDTHS * sd)


@pytest.mark.parametrize("always_collapses", [False, True])
def test_its_scores_stay_right(true, always_collapses, monkeypatch):
    if always_collapses:
        monkeypatch.setattr(forward, "_COLLAPSED_SIZE", np.inf)
    fit = gs.infer(TRIALS, MODEL, tolerance=0.25)  # Scores do not rest on the fit.
    for part in (None, "choice", "reward"):
        assert_allclose(fit.scores(part), true.scores(part), atol=A_FEW_HUNDREDTHS)
    assert fit.scores("reward")[-1] == 0  # That trial gave no feedback.


GREEDY = gs.Model(alpha=0.3, beta=30, mu="norm(0, 1)", sigma=1, q0=0)


def switch_after(first_reward):
    """For the choices A, A, B: values of the hidden second reward, and each one's mass with B."""
    rewards, step = np.linspace(-15, 15, 30_001, retstep=True)
    predicted = stats.norm(first_reward / 2, np.sqrt(1.5))
    q = 0.7 * 0.3 * first_reward + 0.3 * rewards
    return rewards, predicted.pdf(rewards) * special.expit(-30 * q) * step


@pytest.mark.parametrize(
    ("first_reward", "last_reward"), [(3, 0), (5, 0), (6, 0), (12, 0), (5, None)]
)
def test_a_choice_that_few_particles_expect_gets_its_own_score(first_reward, last_reward):
    fit = gs.infer(gs.Trials("AAB", [first_reward, None, last_reward], "AB"), GREEDY)
    _, mass = switch_after(first_reward)
    of_reward = 0 if last_reward is None else stats.norm.logpdf(last_reward, 0, np.sqrt(2))
    assert fit.scores("choice")[-1] == pytest.approx(np.log(mass.sum()), abs=A_FEW_HUNDREDTHS)
    assert fit.scores("reward")[-1] == pytest.approx(of_reward, abs=A_FEW_HUNDREDTHS)


@pytest.mark.parametrize("first_reward", [3, 5, 6, 12])
def test_paths_reach_a_hidden_reward_far_from_its_prediction(first_reward):
    trials = gs.Trials("AAB", [first_reward, None, 0], "AB")
    rewards, mass = switch_after(first_reward)
    hidden = np.average(rewards, weights=mass)
    sd = np.sqrt(np.average((rewards - hidden) ** 2, weights=mass))
    found = gs.infer(trials, GREEDY).rewards()["mean"].item()
    assert found == pytest.approx(hidden, abs=A_FEW_HUNDREDTHS * sd)
    mean = gs.observer_regressors(trials, GREEDY)["observer_mu[A]"].iloc[-1]
    assert mean == pytest.approx((first_reward + hidden) / 3, abs=A_FEW_HUNDREDTHS * sd)
