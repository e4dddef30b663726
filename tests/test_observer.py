import numpy as np
import pytest

import gridsocl as gs
from gridsocl.engine import solve
from tests.helpers import gap_between

MODEL = gs.Model.paper()


def test_it_keeps_up_with_infer_and_replays_little(monkeypatch):
    trials, scored = gs.simulate(MODEL, 600, mu=[0, 1], alpha=0.2, beta=1.5).trials, []
    original = solve.log_likelihood
    monkeypatch.setattr(
        solve,
        "log_likelihood",
        lambda run, *rest: scored.append(len(run.choice)) or original(run, *rest),
    )
    observer = gs.Observer(MODEL, "AB")
    for choice, reward in zip(trials.choice, trials.reward, strict=True):
        observer.update(choice, reward)
        prediction = observer.predict()
    assert sum(scored) < 10 * len(trials)  # replaying every time would be 300 times
    batch = gs.infer(trials, MODEL)
    assert gap_between(observer.posterior, batch) <= 0.001
    np.testing.assert_allclose(prediction["choice"], batch.predict()["choice"], atol=1e-3)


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
