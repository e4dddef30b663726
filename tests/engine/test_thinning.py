"""The points that a sampled fit keeps stand for all of those that it drew."""

import numpy as np
import pytest
from scipy import special, stats
from scipy.stats import qmc

import gridsocl as gs
from gridsocl.engine.fitting import scattered


@pytest.mark.parametrize("n_dimensions", [1, 2, 3])
@pytest.mark.parametrize("doublings", [14, 16])
def test_thinned_sobol_points_keep_their_moments(n_dimensions, doublings):
    """Independent picks would be off by 0.01 sds, and some in the order of drawing by more."""
    trials = gs.Trials("A", [1], "AB")
    prior = (
        gs.Model(reward_values=(0, 1), alpha=stats.uniform()).problem(trials).model.free_priors[0]
    )
    for seed in range(5):
        values = qmc.Sobol(n_dimensions, rng=seed).random_base2(doublings).T
        mass = np.full(values.shape[1], 2.0**-doublings)
        kept = scattered([prior] * n_dimensions, special.ndtri(values), values, mass)
        z = (kept.scattered - 0.5) * np.sqrt(12)
        assert np.abs(z @ kept.mass).max() < 0.003
        assert np.abs((z * kept.mass) @ z.T - np.eye(n_dimensions)).max() < 0.005
