import pandas as pd
import pytest

from paper_figures import asteroids, observer


def test_the_observer_paper(tmp_path):
    observer.regenerate(tmp_path, sequences=2)
    assert len(list(tmp_path.glob("*.png"))) == 4
    table = pd.read_csv(tmp_path / "observer_table1.csv")
    assert table["mean"].tolist() == pytest.approx([1, 1, -9.2, -9.2], abs=0.01)


def test_the_asteroid_paper(tmp_path):
    asteroids.regenerate(tmp_path, seeds=1, participants=6, bandits=100)
    assert len(list(tmp_path.glob("*.png"))) == 4
    table = pd.read_csv(tmp_path / "table2.csv")
    assert list(table)[:5] == ["measure", "solver", "estimator", "r", "rmse"]
    assert len(table.dropna()) == 3 * 3 * 4
