"""A choice that only rare hidden trials explain leaves the particles' weights very uneven."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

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
