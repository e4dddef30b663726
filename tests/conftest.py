import gc
from importlib import import_module

import matplotlib
import pytest
from hypothesis import HealthCheck, Phase, settings

from gridsocl.engine import tuning

solving = import_module("gridsocl.engine.fitting.solve")  # whose name its function hides

# Compiling makes millions of objects that last, which the collector would scan again and again.
gc.freeze()
gc.set_threshold(100_000, 20, 50)

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking would compile for minutes
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def force_method(monkeypatch):
    """Makes the engine sample branches that it could list, on a "grid" or at adapted "points"."""

    def force(where):
        monkeypatch.setattr(tuning, "MOST_EXACT_WORK", 0)
        if where == "points":
            monkeypatch.setattr(solving, "_MOST_WITH_SAMPLED_BRANCHES", -1)

    return force


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
