"""How a group's populations are proposed, and paired with people's points."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gridsocl.engine.placing import REPLICATES, Mixture
from gridsocl.engine.pooling.clusters import ClusteredProposal
from gridsocl.engine.pooling.landscape import Landscape
from gridsocl.engine.pooling.noise import NoiseForecast, Pairer
from gridsocl.engine.pooling.pairing import Pairing, PointSet
from gridsocl.engine.pooling.reweighting import FOLDS
from gridsocl.engine.pooling.ridges import ridges_of


def bananas(rng, count):
    """Coordinates 0 and 3 are a banana, and so are 1 and 4. Coordinate 2 stands alone."""
    z = rng.normal(size=(5, count))
    z[3:] = 0.5 * z[3:] + 0.6 * z[:2] ** 2
    return z


def log_density_of_bananas(z):
    bent = stats.norm.logpdf(z[3:], 0.6 * z[:2] ** 2, 0.5)
    return stats.norm.logpdf(z[:3]).sum(axis=0) + bent.sum(axis=0)


def test_a_clustered_proposal_finds_what_belongs_together_and_is_a_true_density():
    sample = bananas(np.random.default_rng(0), 3000)
    proposal = ClusteredProposal.fitted(sample, np.zeros(3000))
    assert sorted(cluster.own for cluster in proposal.clusters) == [[0, 3], [1, 4], [2]]
    z, log_density = proposal.draw(4096, seed=1, replicates=REPLICATES)
    assert_allclose(proposal.log_density(z), log_density, atol=1e-9)
    weight = np.exp(log_density_of_bananas(z) - log_density)
    assert weight.mean() == pytest.approx(1, abs=0.02)
    assert_allclose(z @ weight / weight.sum(), [0, 0, 0, 0.6, 0.6], atol=0.03)


@pytest.mark.parametrize("count", [1, 100, 256, 300, 1000])
def test_a_mixture_gives_densities_at_any_number_of_points(count):
    x = np.random.default_rng(0).normal(size=(2, count))
    true = stats.multivariate_t(np.zeros(2), np.eye(2), df=7).logpdf(x.T)
    assert_allclose(Mixture.around(np.zeros(2), np.eye(2)).log_density(x), true, rtol=1e-7)


def landscape_of(bend):
    """Coordinate 1 is near 1. Coordinate 0 follows it, along a parabola with this bend."""

    def by_person(u):
        gap = (u[0] - bend * (u[1] - 1) ** 2) / 0.2
        along = (u[1] - 1) / 0.8
        gradient = np.array([-gap / 0.2, gap / 0.2 * 2 * bend * (u[1] - 1) - along / 0.8])
        # The landscape adds the prior, which is taken off here.
        return np.array([(u @ u - gap**2 - along**2) / 2]), (gradient + u)[None]

    return Landscape(by_person, people=1)


def test_a_curved_ridge_is_followed_and_a_straight_one_is_left_to_the_sampler():
    straight = landscape_of(bend=0.0)
    assert ridges_of(straight, straight.modes([np.zeros(2)])[0], range(1, 2)) is None
    curved = landscape_of(bend=0.3)
    ridges = ridges_of(curved, curved.modes([np.zeros(2)])[0], range(1, 2))
    ends = np.array([[0.3 * 2.8**2] * 2, [1 - 2.8, 1 + 2.8]])
    assert len(ridges.shares) == 2
    assert (ridges.log_density(ends) > -3).all()


@pytest.mark.parametrize("strata", [1, 2, 4])
@pytest.mark.parametrize("phases", [1, 4])
def test_sets_share_out_the_points_and_keep_the_folds_apart(strata, phases):
    positions = np.arange(1024)
    sets = [
        PointSet(strata, stratum, phases, phase).of(positions)
        for stratum in range(strata)
        for phase in range(phases)
    ]
    assert sorted(np.concatenate(sets)) == positions.tolist()
    fold_size = len(positions) // (strata * FOLDS)
    for own in sets:
        folds = own.reshape(FOLDS, -1) // fold_size % FOLDS
        assert (folds == np.arange(FOLDS)[:, None]).all()


def test_each_population_is_in_one_group_with_its_own_phases():
    phases = np.random.default_rng(0).choice([1, 2, 8], 2048)
    groups = Pairing(2, phases).grouped(np.arange(2048))
    assert sorted(np.concatenate([mine for mine, _ in groups])) == list(range(2048))
    for mine, point_set in groups:
        assert (phases[mine] == point_set.phases).all()
        assert (mine // 1024 == point_set.stratum).all()


def test_narrow_populations_are_forecast_to_be_noisy_and_get_more_points():
    rng = np.random.default_rng(0)

    def populations():
        u = rng.normal(size=(2, 4000))
        return SimpleNamespace(u=u, populations=SimpleNamespace(scales=np.exp(u[1:])))

    def true_noise(densities):
        return 0.01 / densities.populations.scales[0] ** 3

    first, second = populations(), populations()
    measured = true_noise(first) * rng.lognormal(0, 0.3, 4000)
    forecast = NoiseForecast.fitted(first, measured, np.ones(4000))
    assert_allclose(forecast.at(second), true_noise(second), rtol=0.2)
    sets = Pairer(forecast, most_sets=32).pairing(second).sets
    by_noise = sets[np.argsort(forecast.at(second))]
    assert (np.diff(by_noise) <= 0).all()
    assert by_noise[-1] == 1
    assert np.median(sets) >= 8
