import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from gridsocl.engine import strategy
from gridsocl.engine.methods import Enumerated

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def force_method(monkeypatch):
    """Makes the engine start with one method, where it would have chosen for itself."""

    def force(name):
        monkeypatch.setattr(Enumerated, "within", lambda *_: None)

        def only(self):
            self._forecast |= dict.fromkeys(self._next.keys() - {name}, float("inf"))
            return self._next[name]

        monkeypatch.setattr(strategy.Strategy, "_inexact", only)

    return force


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
