import numpy as np
import pytest
from numpy.testing import assert_allclose

import gridsocl as gs
from gridsocl.engine.queries import forward
from tests import twin

MODEL = gs.Model.paper()


@pytest.mark.parametrize(("size", "hidden", "tolerance"), [(600, 0, 1e-3), (40, 40, 0.015)])
def test_it_keeps_up_with_infer_and_refits_little(size, hidden, tolerance, monkeypatch):
    trials = gs.censor(
        gs.simulate(MODEL, size, mu=[0, 1], alpha=0.2, beta=1.5).trials, rewards=hidden
    )
    refitted, original = [], forward.solve
    monkeypatch.setattr(
        forward, "solve", lambda *a: refitted.append(len(a[0].problem.rows)) or original(*a)
    )
    model = gs.Model(mu="norm(0, 1)")
    observer = gs.Observer(model, "AB")
    for choice, reward in zip(trials.choice, trials.reward, strict=True):
        observer.update(choice, reward)
        prediction = observer.predict()
    assert sum(refitted) < 15 * len(trials) and len(refitted) < size / 4
    batch = gs.infer(trials, model)
    assert observer.posterior == batch
    for name, expected in batch.predict().items():
        assert_allclose(prediction[name], expected, atol=tolerance * (1 if name == "choice" else 3))


@pytest.mark.parametrize(
    ("settings", "reward"),
    [
        ({"reward_values": (0, 1), "mu": "beta(2, 3)"}, [0, None, 1, 1, None, 0]),
        ({"mu": "Uniform(-2, 2)"}, [-1, None, 1, 0.5, 2, 0]),
    ],
)
def test_the_observer_knows_only_the_past(settings, reward):
    trials, model = (
        gs.Trials(["A", "B", None, "B", "B", "A"], reward),
        gs.Model(beta="halfnorm(scale=2)", **settings),
    )
    table, before = gs.observer_regressors(trials, model), None
    for stop in range(1, len(trials) + 1):
        true, row = twin.solve(trials[:stop], model), table.iloc[stop - 1]
        (block,) = true.blocks
        names = [
            f"observer_{name}"
            for name in ("alpha", "beta", "mu[A]", "mu[B]", "q[A]", "q[B]", "p_best[B]")
        ]
        assert_allclose(
            row[names].astype(float),
            [*true.moments[:, 0], *block.state("q")[0], true.best_arm()[0, 1]],
            atol=0.012,
        )
        assert_allclose(
            row[["observer_beta_sd", "observer_mu_sd[A]"]].astype(float),
            true.moments[1:3, 1],
            atol=0.012,
        )
        if before:
            assert row["observer_p_choose[A]"] == pytest.approx(true.forecasts[-1, 0], abs=0.005)
            surprise = (
                row[["observer_choice_surprise", "observer_reward_surprise"]].astype(float).sum()
            )
            assert surprise == pytest.approx(before.log_evidence - true.log_evidence, abs=0.01)
        before = true
    assert gs.observer_regressors(trials[:4], model).equals(table[:4])


def test_scores_split_into_choices_and_rewards():
    posterior = gs.infer(gs.Trials("AAB", [1, 1, 0]), gs.Model(reward_values=(0, 1)))
    assert_allclose(posterior.scores("reward"), np.log([1 / 2, 2 / 3, 1 / 2]), atol=1e-6)
    true = twin.solve(posterior.trials, posterior.model).scores("choice")
    assert_allclose(posterior.scores("choice"), true, atol=1e-3)
    assert posterior.log_evidence_of_choices == pytest.approx(true.sum(), abs=posterior.error)


@pytest.mark.parametrize("trial", [("C", 1), ("A", np.inf), ("A", "x"), ("A", 500), (None, 500)])
def test_a_rejected_update_changes_nothing(trial):
    observer = gs.Observer(MODEL, "AB")
    observer.update("A", 1)
    before = observer.posterior
    with pytest.raises(gs.InputError):
        observer.update(*trial, block="new")
    assert observer.posterior is before and observer.trials == gs.Trials("A", [1], "AB")


def test_it_saves_and_resumes(tmp_path):
    observer = gs.Observer(MODEL, "AB", tolerance=0.005)
    observer.save(tmp_path / "o.h5")
    assert gs.load(tmp_path / "o.h5").predict()["choice"].values == pytest.approx(0.5)
    observer.update("A", 1)
    observer.update(None, None, blank="missed")
    observer.update(None, 2)
    observer.save(tmp_path / "o.h5")
    resumed = gs.load(tmp_path / "o.h5")
    for each in (observer, resumed):
        each.update("B", 2)
    assert resumed.posterior == observer.posterior and resumed.tolerance == 0.005
