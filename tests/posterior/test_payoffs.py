"""Payoffs that change and a sigma in doubt, against independent references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gridsocl as gs
from gridsocl.engine.payoffs import reversal
from gridsocl.engine.queries import forward


def of_rewards(posterior):
    return posterior.log_evidence - posterior.log_evidence_of_choices


@pytest.mark.parametrize("payoffs", ["reversal", "drift"])
def test_the_observer_reads_changing_means_from_the_choices(payoffs):
    """Learners are simulated, and weighted by the chance that they choose B eight times."""
    rng, size, rate = np.random.default_rng(0), 200_000, 0.1
    x, q, weight = rng.normal(size=(2, size)), np.full((2, size), 0.5), np.ones(size)

    def step(x):
        if payoffs == "drift":
            return np.sqrt(1 - rate**2) * x + rate * rng.normal(size=x.shape)
        return np.where(rng.random(size) < rate, x[::-1], x)

    for _ in range(8):
        x = step(x)
        weight *= special.expit(6 * (q[1] - q[0]))
        q[1] += 0.5 * ((rng.random(size) < special.ndtr(x[1])) - q[1])
    true = np.average(special.ndtr(x[1]), weights=weight)
    next_weight = weight * special.expit(6 * (q[1] - q[0]))
    true_next = np.average(special.ndtr(step(x)[1]), weights=next_weight)
    assert true > 0.7

    model = gs.Model(reward_values=(0, 1), payoffs=payoffs, change_rate=rate, alpha=0.5, beta=6)
    trials, observer = gs.Trials("B" * 8, [None] * 8, "AB"), gs.Observer(model, "AB")
    for _ in range(8):
        observer.update("B", None)
        prediction = observer.predict()
    found = observer.beliefs()["mu[B]"], gs.observer_regressors(trials, model)["observer_mu[B]"][7]
    assert_allclose(found, true, atol=0.012)
    assert float(prediction["reward_mean"][1]) == pytest.approx(true_next, abs=0.012)


@pytest.mark.parametrize("arms", [2, 3])
def test_following_reversals_takes_linear_work(arms, monkeypatch):
    """Each refit costs its trials, so they may add up to only a fixed multiple of the whole."""
    model = gs.Model(reward_values=(0, 1), payoffs="reversal")
    trials = gs.simulate(model, 400, arms=arms, alpha=0.4, beta=4).trials
    posterior, refitted = gs.infer(trials, model), []
    solve, integrate = forward.solve, reversal.integrate_on_grid

    def counted_solve(likelihood, *rest):
        refitted.append(len(likelihood.problem.rows))
        return solve(likelihood, *rest)

    def counted_integral(log_likelihood, *rest, **options):
        refitted.append(len(log_likelihood.__self__.rewards))
        return integrate(log_likelihood, *rest, **options)

    monkeypatch.setattr(forward, "solve", counted_solve)
    monkeypatch.setattr(reversal, "integrate_on_grid", counted_integral)
    total = float(posterior.scores().sum())
    assert sum(refitted) < 25 * len(trials)  # a refit on each trial would be 200 times
    assert total == pytest.approx(posterior.log_evidence, abs=0.02)


def jumping(size):
    reward = np.random.default_rng(1).normal(0, 0.5, 40) + np.repeat([0, size], 20)
    return gs.Trials("A" * 40, reward, "AB")


@pytest.mark.parametrize("size", [0, 8, 25])
def test_drift_follows_a_jump(size):
    trials = jumping(size)
    model = gs.Model(mu=stats.norm(0, 10), sigma=0.5, payoffs="drift", change_rate=0.03, beta=0.1)
    lags = np.abs(np.subtract.outer(np.arange(40), np.arange(40)))
    covariance = 100 * (1 - 0.03**2) ** (lags / 2) + 0.25 * np.eye(40)
    true = stats.multivariate_normal(cov=covariance).logpdf(trials.reward)
    assert of_rewards(gs.infer(trials, model)) == pytest.approx(true, abs=1e-6)


@pytest.mark.parametrize("size", [0, 8])
def test_drift_on_nodes_states_its_error_after_a_jump(size):
    """The reference is a dense filter in logs, with no band and no floor."""
    trials, prior, rate = jumping(size), stats.uniform(-10, 20), 0.05
    x, step = np.linspace(-6, 6, 801, retstep=True)
    moves = stats.norm.logpdf(x[:, None], np.sqrt(1 - rate**2) * x, rate) + np.log(step)
    logs = stats.norm.logpdf(x) + np.log(step)
    for reward in trials.reward:
        logs = special.logsumexp(moves + logs, axis=1)
        logs += stats.norm.logpdf(reward, prior.ppf(special.ndtr(x)), 0.5)
    model = gs.Model(mu=prior, sigma=0.5, payoffs="drift", change_rate=rate, beta=0.1)
    posterior = gs.infer(trials, model)
    assert abs(of_rewards(posterior) - special.logsumexp(logs)) <= posterior.error <= 1e-3


def test_reversing_arms_keep_their_own_means():
    choice = np.arange(60) % 3
    reward = np.array([5, 10, 0])[choice] + np.random.default_rng(2).normal(0, 0.5, 60)
    model = gs.Model(mu=stats.norm(5, 6), sigma=0.5, payoffs="reversal", change_rate=1e-4, beta=0.1)
    means = gs.infer(gs.Trials(choice, reward), model).summary()["mean"][-3:]
    assert_allclose(means, [reward[choice == arm].mean() for arm in range(3)], atol=0.01)
    with pytest.raises(gs.InputError, match=r"limited to 6 arms.*one-good-arm"):
        gs.infer(gs.Trials(range(7), range(7)), model)


def test_draws_pair_hidden_rewards_with_the_means_that_paid_them():
    """With so small a sigma, a hidden reward all but equals its arm's mean on that trial."""
    model = gs.Model(
        mu="Uniform(-3, 3)", sigma=0.1, payoffs="drift", change_rate=0.4, alpha=1, beta=3
    )
    posterior = gs.infer(gs.Trials("ABAAAB", [0, 1, 0.5, None, None, 1]), model, tolerance=0.05)
    rewards, means = posterior.rewards(), posterior.means().sel(arm="A", trial=[4, 5])
    assert_allclose(rewards["expected_mean"], rewards["mean"], atol=0.03)
    assert_allclose(means["mean"], rewards["mean"], atol=0.05)


@pytest.mark.parametrize("size", [4, 8])
def test_few_rewards_give_intervals_that_cover(size):
    rng, choice, covered = np.random.default_rng(size), np.arange(size) % 2, []
    for _ in range(300):
        means = rng.normal(0, 2, 2)
        trials = gs.Trials(choice, rng.normal(means[choice]))
        posterior = gs.infer(trials, gs.Model.from_data(trials, "random", bias=0))
        low, high = posterior.statistics()[-2:, 2:].T
        covered += list((low <= means) & (means <= high))
    assert 0.905 < np.mean(covered) < 0.985


def test_a_safe_arm_has_its_own_sigma():
    rng = np.random.default_rng(3)
    choice = rng.integers(2, size=40)
    choice[[10, 11]] = 0, 1
    trials = gs.Trials(choice, np.where(choice, rng.normal(5, 4, 40), 5))
    posterior = gs.infer(gs.censor(trials, rewards=[11, 12]))
    rewards = posterior.rewards()
    assert float(rewards["mean"][0]) == pytest.approx(5, abs=0.02)
    assert float(rewards["sd"][0]) < 0.1 and float(rewards["sd"][1]) > 2.5
    assert gs.Model.from_json(posterior.model.to_json()) == posterior.model
    assert posterior.model.replace(payoffs="drift").sigma_prior is None


def test_a_forgone_reward_rules_its_arm_out():
    trials = gs.Trials([None], [1], "ABC", forgone=[[None, 0, None]])
    posterior = gs.infer(trials, gs.Model("random", reward_values=(0, 1), bias=0))
    assert_allclose(posterior.choices()[0], [0.5, 0, 0.5], atol=1e-9)
    assert posterior.log_evidence == pytest.approx(np.log(2 / 3 / 4))


def test_simulate_takes_a_number_of_arms():
    model = gs.Model(reward_values=(0, 1))
    assert gs.simulate(model, 5, arms=3).trials.arms == ("A", "B", "C")
    for arms in (1, 2.5):
        with pytest.raises(gs.InputError, match="arms"):
            gs.simulate(model, 5, arms=arms)
