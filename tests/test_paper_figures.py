from functools import partial

import pandas as pd
import pytest

import gridsocl as gs
from paper_figures import asteroids, observer, teachers


def test_the_observer_paper(tmp_path):
    observer.regenerate(tmp_path, sequences=2)
    assert len(list(tmp_path.glob("*.png"))) == 4
    table = pd.read_csv(tmp_path / "observer_table1.csv")
    assert table["mean"].tolist() == pytest.approx([1, 1, -9.2, -9.2], abs=0.01)


@pytest.mark.slow
def test_the_asteroid_paper(tmp_path, monkeypatch):
    quick = partial(gs.asteroids.IdealObserver, particles=128)
    monkeypatch.setattr(gs.asteroids.estimators, "IdealObserver", quick)
    asteroids.regenerate(tmp_path, seeds=1, participants=40, bandits=1000)
    assert len(list(tmp_path.glob("*.png"))) == 4
    table = pd.read_csv(tmp_path / "table2.csv")
    assert list(table)[:5] == ["measure", "solver", "estimator", "r", "rmse"]
    assert len(table.dropna()) == 3 * 3 * 4
    for name in ("table2", "table2_as_stated"):
        rows = pd.read_csv(tmp_path / f"{name}.csv").query("measure == 'reward'")
        r = rows.set_index(["estimator", "solver"])["r"]
        assert (r["choice-only"] > r["naive"]).all() and (r["choice-reward"] > r["naive"]).all()
        assert (r["ideal"] > r["naive"]).all()


@pytest.mark.slow
def test_teacher_bands_are_found_again_from_their_games():
    bands = {"novice": (0.5, 1.0), "expert": (0.0, 0.4)}
    task = gs.asteroids.Task(teacher_bands=bands)
    games = gs.asteroids.run(task.design(1000, zones=1000), gs.asteroids.thompson)
    found = teachers.derive_bands(games, task, zones=1000).set_index("teacher")
    for teacher, band in bands.items():
        assert found.loc[teacher, ["low", "high"]].tolist() == pytest.approx(band, abs=0.11)
