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


@pytest.mark.parametrize("first_reward", [3, 5, 6])
def test_a_choice_that_few_particles_expect_takes_no_score_from_its_reward(first_reward):
    """Only a very low hidden reward explains the switch. Nothing is known of the second arm."""
    trials = gs.Trials("AAB", [first_reward, None, 0], "AB")
    fit = gs.infer(trials, gs.Model(alpha=0.3, beta=30, mu="norm(0, 1)", sigma=1, q0=0))
    hidden = stats.norm(first_reward / 2, np.sqrt(1.5))
    rewards, step = np.linspace(-15, 15, 30_001, retstep=True)
    q = 0.7 * 0.3 * first_reward + 0.3 * rewards
    chance_of_switch = hidden.pdf(rewards) @ special.expit(-30 * q) * step
    assert fit.scores("choice")[-1] == pytest.approx(np.log(chance_of_switch), abs=A_FEW_HUNDREDTHS)
    of_reward = stats.norm.logpdf(0, 0, np.sqrt(2))
    assert fit.scores("reward")[-1] == pytest.approx(of_reward, abs=A_FEW_HUNDREDTHS)
