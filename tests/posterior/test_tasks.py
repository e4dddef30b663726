"""Offered arms, forgone rewards, watched trials and payoffs that change."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gridsocl as gs
from tests import twin
from tests.helpers import INPUTS

N = None
VALUES = {"alpha": 0.4, "beta": 3.0, "imitation": 0.3, "lapse": 0.1}
LEARNER = "counterfactual+value-shaping+lapse"
TRIALS = gs.Trials(
    ["A", N, "C", "B", N, "A", N, "C", N],
    [0, 1, N, N, N, 1, N, 1, 0],
    blank="unseen",
    missed=np.arange(9) == 6,
    offered=["AB", "BC", "C", "AB", "AC", "ABC", "AB", "BC", "AB"],
    forgone=[1, 0, N, N, 1, N, N, 0, N],
    watched=np.isin(np.arange(9), [3, 5]),
    block=[1, 1, 1, 2, 1, 1, 2, 2, 1],
)


@pytest.mark.parametrize("method", [None, "grid"])
def test_every_kind_of_trial_at_once(method, force_method, tmp_path):
    if method:
        force_method(method)
    posterior = gs.infer(TRIALS, gs.Model(LEARNER, reward_values=(0, 1), **VALUES))
    true = twin.solve(TRIALS, posterior.model)
    assert posterior.log_evidence == pytest.approx(
        true.log_evidence, abs=max(posterior.error, 1e-6)
    )
    assert_allclose(posterior.beliefs()["mean"], true.beliefs()[0], atol=5e-3)
    table = posterior.regressors()
    assert table["p_chosen"][2] == pytest.approx(1) and np.isnan(table["p_chosen"][3])
    assert float(posterior.choices()[1, 0]) == 0
    assert_allclose(posterior.scores().cumsum(), true.scores().cumsum(), atol=5e-3)
    posterior.save(tmp_path / "p.h5")
    assert gs.load(tmp_path / "p.h5") == posterior


def test_the_live_observer_takes_them_too():
    model = gs.Model(LEARNER, reward_values=(0, 1), imitation=0.3, lapse=0.1)
    observer, t = gs.Observer(model, TRIALS.arms), TRIALS
    for row in range(len(t)):
        task = {
            "offered": np.array(t.arms)[t.offered[row]],
            "forgone": t.forgone[row],
            "watched": t.watched[row],
        }
        blank = "missed" if t.missed[row] else "unseen"
        observer.update(
            t.choice[row], t.reward[row], block=t.blocks[t.block_index[row]], blank=blank, **task
        )
        live = observer.predict(offered="AC")
    assert observer.trials == TRIALS
    batch = gs.infer(TRIALS, model).predict(offered="AC")
    assert float(live["choice"][1]) == 0
    assert_allclose(live["choice"], batch["choice"], atol=5e-3)


def test_a_table_of_a_task_is_read_back():
    trials = gs.simulate(gs.Model.paper(), 30, arms="ABCD", offered=2, forgone=True).trials
    columns = {role: [f"{role}_{arm}" for arm in "ABCD"] for role in ("offered", "forgone")}
    assert gs.read_trials(trials.to_frame(), **columns) == trials
    assert (trials.offered.sum(axis=1) == 2).all() and (
        (trials.forgone == trials.forgone).sum(axis=1) == 1
    ).all()


def test_hiding_a_choice_does_not_leave_it_in_the_forgone_rewards():
    trials = gs.censor(gs.Trials("AB", [1, 0], forgone=[0, 0]), choices=[1])
    assert trials.forgone[0].tolist() == [0, 0]


@pytest.mark.parametrize("reward", [None, 5.0])
def test_a_hidden_choice_with_every_offers_own_forgone_reward_is_refused(reward):
    offered = ["AB", "AB"]
    whole = [[N, 0.0, N], [1.0, 5.0, N]]
    trials = gs.Trials(["A", N], [1, reward], "ABC", blank="unseen", offered=offered, forgone=whole)
    model = gs.Model.paper()
    with pytest.raises(gs.InputError, match="On trial 2 the choice is hidden, and every arm"):
        gs.infer(trials, model)
    with pytest.raises(gs.InputError, match="every arm on offer has its own forgone"):
        gs.Observer(model, "ABC").update(N, reward, offered="AB", forgone=whole[1])


def test_forgone_rewards_of_all_offers_but_one_give_the_choice_away():
    trials = gs.Trials([N], [N], "ABC", blank="unseen", forgone=[[1.0, N, 5.0]])
    assert float(gs.infer(trials, gs.Model.paper()).choices().sel(arm="B").item()) == pytest.approx(
        1
    )


def drift_evidence(trials, rate, prior_sd, sigma):
    """Each arm's rewards are jointly normal."""
    total = 0.0
    for arm in range(len(trials.arms)):
        at = np.flatnonzero(trials.choice_index == arm)
        covariance = prior_sd**2 * (1 - rate**2) ** (
            np.abs(at[:, None] - at) / 2
        ) + sigma**2 * np.eye(len(at))
        total += stats.multivariate_normal(cov=covariance).logpdf(trials.reward[at])
    return total


def test_drift_is_a_gaussian_process():
    model = gs.Model(mu=stats.norm(0, 3), payoffs="drift", change_rate=0.2)
    played = gs.simulate(model, 80, alpha=0.5, beta=0.5, seed=3)
    posterior = gs.infer(played.trials, model)
    of_rewards = posterior.log_evidence - posterior.log_evidence_of_choices
    assert of_rewards == pytest.approx(drift_evidence(played.trials, 0.2, 3, 1), abs=1e-3)
    steps, at = np.arange(80), np.flatnonzero(played.trials.choice_index == 0)
    covariance = 9 * 0.96 ** (np.abs(steps[:, None] - steps) / 2)
    smoothed = covariance[:, at] @ np.linalg.solve(
        covariance[at][:, at] + np.eye(len(at)), played.trials.reward[at]
    )
    means = posterior.means().sel(arm="A")
    assert (np.abs(means["mean"] - smoothed) < 0.08 * means["sd"]).all()
    assert posterior.summary().loc["mu[A]", "mean"] == pytest.approx(smoothed[-1], abs=1e-3)


def reversal_evidence(choice, reward, rate):
    """By every sequence of good arms, with the two levels on a fine lattice."""
    levels = (np.arange(400) + 0.5) / 400
    high, low = np.meshgrid(levels, levels, indexing="ij")
    prior, total = (np.sign(high - low) + 1) / high.size, 0.0
    for good in itertools.product((0, 1), repeat=len(choice)):
        moves = np.count_nonzero(np.diff(good))
        chances = [high if g == c else low for g, c in zip(good, choice, strict=True)]
        fit = np.prod([p if r else 1 - p for p, r in zip(chances, reward, strict=True)], axis=0)
        total += 0.5 * rate**moves * (1 - rate) ** (len(choice) - 1 - moves) * (prior * fit).sum()
    return np.log(total)


def test_reversals_with_a_hidden_reward():
    model = gs.Model(reward_values=(0, 1), payoffs="reversal", change_rate=0.2, alpha=0.5, beta=4)
    choice, logs = [0, 0, 1, 0, 1, 1], []
    for filling in (0, 1):
        reward = [1, 1, 0, filling, 1, 1]
        seen = gs.infer(gs.Trials(choice, reward), model)
        logs.append(reversal_evidence(choice, reward, 0.2) + seen.log_evidence_of_choices)
        assert seen.log_evidence == pytest.approx(logs[-1], abs=seen.error + 1e-4)
    hidden = gs.infer(gs.Trials(choice, [1, 1, 0, N, 1, 1]), model)
    assert hidden.log_evidence == pytest.approx(special.logsumexp(logs), abs=hidden.error)
    assert float(hidden.rewards()["mean"][0]) == pytest.approx(special.softmax(logs)[1], abs=0.02)
    assert_allclose(hidden.scores(), twin.solve(hidden.trials, model).scores(), atol=0.05)
    assert hidden.draws(40)["mu"].shape == (4, 10, 2) and float(hidden.best_arm()[1]) > 0.6


def test_a_known_schedule_sets_the_hidden_rewards():
    trials = gs.Trials("ABA", [1, -1, N], payoffs=[[0.8, 0.3], [0.8, 0.3], [0.1, 0.9]])
    posterior = gs.infer(trials, gs.Model("random", reward_values=(-1, 1), bias=0))
    assert posterior.log_evidence == pytest.approx(np.log(0.5**3 * 0.8 * 0.7))
    assert float(posterior.rewards()["mean"][0]) == pytest.approx(-0.8)
    assert posterior.best_arm().values.tolist() == [0, 1]
    assert_allclose(posterior.scores("reward"), np.log([0.8, 0.7, 1]), atol=1e-9)


@pytest.mark.parametrize("payoffs", ["steady", "drift", "reversal"])
@pytest.mark.parametrize("bandit", [{"reward_values": (0, 1)}, {"mu": "norm(0, 2)"}])
def test_the_default_takes_the_payoffs_that_the_rewards_support(payoffs, bandit):
    model = gs.Model(payoffs=payoffs, alpha=0.4, beta=1, **bandit)
    cohort = [gs.simulate(model, 150, seed=seed).trials for seed in range(20)]
    assert gs.Model.from_data(cohort).payoffs == payoffs


# With known payoffs, the share of the best arm lies on its interval's very end, which takes many
# draws to place.
@pytest.mark.parametrize(("options", "draws"), [({}, 4000), ({"payoffs": ["p1", "p2"]}, 30_000)])
def test_true_learners_under_reversal_pass_the_check(options, draws):
    cohort = gs.read_cohort(INPUTS / "reversal.csv", **options)
    table = gs.predictive_check(cohort, draws=draws).summary()
    assert ((table["low"] <= table["observed"]) & (table["observed"] <= table["high"])).all()


def test_a_statistic_on_its_intervals_end_is_not_put_outside_by_rounding():
    check = gs.predictive_check(gs.read_cohort(INPUTS / "reversal.csv"), draws=20)
    check.data["stay_observed"][:] = 0.1 + 0.2
    check.data["stay_predicted"][:] = 0.3
    row = check.summary().loc["stay after win"]
    assert row["low"] == row["observed"] == row["high"]


def test_sticky_learners_under_reversal_fail_it():
    model = gs.Model("sticky", reward_values=(0, 1), alpha=0.5, beta=3, stickiness=1.5)
    means = np.repeat([[0.85, 0.15], [0.15, 0.85]] * 2, 30, axis=0)
    cohort = {seed: gs.simulate(model, 120, mu=means, seed=seed).trials for seed in range(10)}
    row = gs.predictive_check(cohort).summary().loc["stay after loss"]
    assert row["observed"] > row["high"]
