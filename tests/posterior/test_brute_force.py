"""The engine against its naive twin: the posterior and every query, by every method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import gridsocl as gs
from tests import brute_force
from tests.helpers import gap, twin

GAUSSIAN = {"mu": stats.uniform(-2, 4), "beta": stats.halfnorm(scale=1.5)}
BINARY = {"reward_values": (0, 1), "beta": stats.halfnorm(scale=3)}
N = None
CASES = {
    "complete": (GAUSSIAN, "ABBAB", [-1, 1.5, 0.7, 0.1, 2]),
    "choices": (GAUSSIAN, ["A", N, "B", N, "B"], [-1, 1.5, 0.7, 0.1, 2]),
    "rewards": (GAUSSIAN, "ABBBA", [N, 1.5, N, 0.1, 0.4]),
    "unseen": (GAUSSIAN, ["A", N, "B", N, "B"], [-1, N, 0.7, 0.3, 2]),
    "binary": (BINARY, ["A", N, "B", "B", N, "A", "A"], [0, N, N, 1, 1, N, 0]),
}


def check_everything(trials, model, size=28, **constants):
    posterior, true = gs.infer(trials, model), twin(trials, model, size, **constants)
    is_exact = not posterior.solution.branches
    tolerance = 0.001 if is_exact else 0.01
    assert posterior.error <= tolerance
    assert (
        gap(
            posterior,
            true.moments[: len(model.priors)].tolist()
            + true.moments[len(model.priors) + len(constants) :].tolist(),
            true.log_evidence,
        )
        <= tolerance
    )

    table, beliefs, rewards = (
        posterior.regressors(None),
        posterior.beliefs(None),
        posterior.rewards(),
    )
    close = lambda found, expected: assert_allclose(found, expected, atol=tolerance)  # noqa: E731
    for name, block in zip(trials.blocks, true.blocks, strict=True):
        rows = block.rows
        close(beliefs["mean"][rows], block.q[1:])
        close(beliefs["sd"][rows], np.sqrt(np.maximum(block.q2 - block.q**2, 0))[1:])
        close(posterior.choices()[rows], block.chosen)
        close(table.filter(like="q_before[").iloc[rows], block.q[:-1])
        close(table.filter(like="p_choose[").iloc[rows], block.p[:-1])
        close(table["p_chosen"][rows], block.p_chosen)
        close(table["prediction_error"][rows], block.error)
        close(table["q_chosen"][rows], block.reward - block.error)
        best = posterior.best_arm()
        close(best.sel(block=name) if len(trials.blocks) > 1 else best, block.best)
        following = posterior.predict(name)
        close(following["choice"], block.p[-1])
        close(following["reward_mean"] * following["choice"], block.next_mu @ true.means)
        close(following["next_reward_mean"], (block.next_mu @ true.means).sum())
        for step, row in enumerate(rows):
            if trials.reward_hidden[row]:
                found = rewards.sel(trial=trials.number[row])
                close(found["mean"], block.reward[step])
                close(found["sd"], np.sqrt(block.reward2[step] - block.reward[step] ** 2))
                expected = brute_force.mean_and_sd(true.means, block.paying_mu[step])
                close([found["expected_mean"], found["expected_sd"]], expected)
    return posterior, true


@pytest.mark.parametrize("case", CASES)
def test_default_method(case):
    settings, choice, reward = CASES[case]
    check_everything(gs.Trials(choice, reward, "AB", blank="unseen"), gs.Model(**settings))


@pytest.mark.parametrize("method", ["grid", "points"])
@pytest.mark.parametrize("case", list(CASES)[1:])
def test_each_inexact_method(case, method, force_method):
    force_method(method)
    settings, choice, reward = CASES[case]
    trials = gs.Trials(choice, reward, "AB", blank="unseen")
    posterior, true = check_everything(trials, gs.Model(**settings))
    assert posterior.solution.branches and (posterior.solution.nodes is None) == (
        method == "points"
    )

    (block,) = true.blocks
    joint = posterior.joint("alpha", "mu[A]")
    product = float((joint * joint["alpha"] * joint["mu[A]"]).sum())
    assert product == pytest.approx(block.mu_by_cell @ true.theta["alpha"], abs=0.005)

    draws, hidden = posterior.draws(4000), trials.choice_hidden | trials.reward_hidden
    noise = 4 / np.sqrt(4000)  # four standard errors, in sds
    assert_allclose(
        draws["choice"].mean(("chain", "draw")), block.chosen[hidden, 1], atol=noise / 2
    )
    assert_allclose(draws["reward"].mean(("chain", "draw")), block.reward[hidden], atol=noise * 1.5)
    assert_allclose(draws["mu"].mean(("chain", "draw")), true.moments[2:, 0], atol=noise)
    if case != "binary":
        for row, found in zip(
            np.flatnonzero(trials.reward_hidden),
            posterior.rewards().to_dataframe().iloc,
            strict=True,
        ):
            low, high = brute_force.shortest_interval(true.lattice, block.reward_mass[row])
            assert [found["hdi_low"], found["hdi_high"]] == pytest.approx([low, high], abs=0.08)


@pytest.mark.parametrize("method", [None, "grid"])
@pytest.mark.parametrize(
    "learner", ["asymmetric", "forgetting", "sticky", "lapse", "bias", "sticky+forgetting"]
)
def test_learners(learner, method, force_method):
    if method:
        force_method(method)
    priors = {"stickiness": stats.uniform(-2, 4)} if "sticky" in learner else {}
    model = gs.Model(learner, **BINARY, **priors, **{"alpha": 0.5} if "+" in learner else {})
    trials = gs.Trials(["A", N, N, "B", "B", "A"], [0, 1, N, N, 1, 0], "AB", blank="unseen")
    check_everything(trials, model, size=32 if learner == "bias" else 20)


def test_four_free_parameters():
    model = gs.Model("asymmetric+lapse", **BINARY)
    check_everything(gs.Trials(["A", "A", N, "B"], [0, 1, 0, 1]), model, size=16)


@pytest.mark.parametrize(
    ("learner", "constants"), [("wsls", {"alpha": 1, "forgetting": 1, "beta": 1e3}), ("random", {})]
)
def test_baselines(learner, constants):
    trials = gs.Trials(["A", N, "B", "B", "C"], [0, 1, N, N, 1], "ABC")
    check_everything(trials, gs.Model(learner, reward_values=(0, 1)), **constants)


def test_three_arms_in_interleaved_blocks():
    choice, reward = ["A", "C", N, "B", "C", N, "A"], [0.2, N, 1.1, -1, 0.5, 0.3, 1]
    trials = gs.Trials(choice, reward, "ABC", block=[1, 2, 1, 2, 2, 1, 1])
    check_everything(
        trials, gs.Model("forgetting", **GAUSSIAN, alpha=0.6, q0=0.3, sigma=0.8), size=24
    )


def test_one_step_scores_are_the_ratios_of_prefix_evidences():
    settings, choice, reward = CASES["binary"]
    trials, model = gs.Trials(choice, reward, "AB", blank="unseen"), gs.Model(**settings)
    true = [twin(trials[:stop], model).log_evidence for stop in range(1, len(trials) + 1)]
    assert_allclose(gs.infer(trials, model).scores().cumsum(), true, atol=1e-3)


def test_intervals_and_modes():
    settings, choice, reward = CASES["complete"]
    trials, model = gs.Trials(choice, reward), gs.Model(**settings)
    posterior, true = gs.infer(trials, model), twin(trials, model, size=300)
    summary = posterior.summary()
    for name in ("alpha", "beta"):
        values, inverse = np.unique(true.theta[name], return_inverse=True)
        mass = np.bincount(inverse, true.mass)
        interval = brute_force.shortest_interval(values, mass)
        assert summary.loc[name, ["hdi_low", "hdi_high"]].tolist() == pytest.approx(
            interval, abs=4e-3
        )
        median = np.interp(0.5, np.cumsum(mass) - mass / 2, values)
        assert float(posterior.quantile(0.5).sel(parameter=name)) == pytest.approx(median, abs=1e-3)

    q, chances = brute_force.replay(true.theta, trials.choice_index, trials.reward, 2, 0)
    density = chances[np.arange(5), :, trials.choice_index].prod(0) * settings["beta"].pdf(
        true.theta["beta"]
    )
    mode = [true.theta[name][density.argmax()] for name in ("alpha", "beta")]
    assert posterior.map().tolist() == pytest.approx([*mode, -0.45, 1.4], abs=0.03)
    order = np.argsort(q[-1, :, 1])
    bounds = np.interp([0.03, 0.97], np.cumsum(true.mass[order]), q[-1, order, 1])
    last = posterior.beliefs().isel(trial=-1, arm=1)
    assert [float(last["low"]), float(last["high"])] == pytest.approx(bounds, abs=0.02)


@settings(max_examples=15)
@given(st.data(), st.integers(2, 3), st.booleans(), st.integers(1, 5), st.integers(0, 999))
def test_generated_trials_and_models(data, n_arms, is_binary, length, seed):
    alpha = data.draw(st.sampled_from([stats.uniform(), stats.beta(2, 3), 0.4]))
    beta = data.draw(st.sampled_from([stats.halfnorm(), stats.gamma(3, scale=0.5), 2.0]))
    bandit = {"reward_values": (-1, 1)} if is_binary else {"mu": stats.norm(0.5, 1), "sigma": 1.3}
    model = gs.Model(alpha=alpha, beta=beta, q0=data.draw(st.sampled_from([0, 0.5])), **bandit)
    trials = gs.simulate(model, length, arms=range(n_arms), seed=seed).trials
    some = lambda most: data.draw(st.sets(st.integers(1, length), max_size=most))  # noqa: E731
    check_everything(
        gs.censor(trials, choices=some(2), rewards=some(3 if is_binary else 1)), model, 32
    )
