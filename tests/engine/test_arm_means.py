"""The arms' means given the seen rewards, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gridsocl as gs
from gridsocl.engine.payoffs.conjugate import Cases, MeanNodes, Proposal, corrections


def means_of(model, choices, rewards):
    problem = model.problem(gs.Trials(choices, rewards, [0, 1]))
    return problem.process.start(problem.bandit, 1e-3).after(problem.observations.of_block(0, 2))


def test_conjugate_means_are_exact_at_any_tolerance():
    rewards = np.array([4.0, 7.5, 6.0])
    means = means_of(gs.Model(mu="norm(3, 2)", sigma=1.5, q0=1), [0, 0, 0], rewards)
    joint = stats.multivariate_normal(np.full(3, 3), 4 + 2.25 * np.eye(3))
    precision = 1 / 4 + 3 / 2.25
    mean = (3 / 4 + rewards.sum() / 2.25) / precision
    assert_allclose(means.log_evidence, joint.logpdf(rewards), atol=1e-8)
    assert_allclose(means.moments(0, None), [mean, precision**-0.5], atol=1e-8)
    assert_allclose(means.moments(1, None), [3, 2], atol=1e-8)

    means = means_of(gs.Model(mu="beta(2, 3)", reward_values=(0, 1)), [1] * 3, [1, 1, 0])
    assert_allclose(means.log_evidence, special.betaln(4, 4) - special.betaln(2, 3), atol=1e-8)


@pytest.mark.parametrize("width", [10, 1e3, 1e6])
def test_nodes_resolve_a_mean_under_any_width_of_prior(width):
    model = gs.Model(mu=f"Uniform({-width}, {2 * width})", sigma=1, q0=0)
    bandit = model.problem(gs.Trials([0], [0.0], [0, 1])).bandit
    cases = Cases(np.array([4.0, 30.0]), np.array([2.0, 2.5]))
    nodes = MeanNodes.covering(bandit, 0, cases, 30)
    _, means, variances = corrections(bandit.family, nodes, Proposal(1.0, 0.0, False), cases)
    assert_allclose(means, cases.averages, atol=1e-7)
    assert_allclose(variances, 1 / cases.counts, rtol=1e-6)


def test_a_reversing_mean_has_a_smooth_density_up_to_its_bound():
    """With next to no reversals, the arms' means are independent Betas."""
    model = gs.Model(reward_values=(0, 1), payoffs="reversal", change_rate=1e-6)
    means = means_of(model, [0] * 12 + [1] * 12, [1] * 12 + [0] * 11 + [1])
    values, density = means.marginals[0].curve.density()
    shown = (values > 0.8) & (values < 1 - 1e-6)
    assert_allclose(density[shown], stats.beta(13, 1).pdf(values[shown]), rtol=0.1)
