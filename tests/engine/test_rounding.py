"""A sampled fit's stated error covers the rounding of its arms' totals."""

import numpy as np
from scipy import stats

import gridsocl as gs
from tests import twin
from tests.helpers import gap


def test_runs_of_four_branches_do_not_round_alike(force_method):
    """Four steps of the dither come to nearly a whole number, so each run needs its own offset."""
    force_method("grid")
    model = gs.Model(mu=stats.uniform(-2, 4), alpha=0.4, beta=stats.halfnorm(scale=1.5))
    rng = np.random.default_rng(0)
    for rewards in rng.normal(0.5, 1, (10, 5)).round(2):
        trials = gs.Trials(["A", None, "B", None, "B"], rewards, "AB")
        posterior = gs.infer(trials, model)
        true = twin.solve(trials, model)
        assert gap(posterior, true.moments, true.log_evidence) <= posterior.error
