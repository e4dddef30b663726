"""Averages over learners, against mixtures of the twin's posteriors that are worked out here."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import gridsocl as gs
from gridsocl.cli import main
from gridsocl.posterior import averaging
from tests import twin

DELTA = gs.Model(reward_values=(0, 1))
MODELS = {"delta": DELTA, "wsls": DELTA.with_learner("wsls"), "coin": DELTA.with_learner("random")}
PRIOR = np.array([0.5, 0.3, 0.2])
TRIALS = gs.Trials(["A", "A", "B", None, "B", "B", "A", "A"], [1, None, 1, 1, None, 0, None, 1])


def weights_of(twins):
    return special.softmax(np.log(PRIOR) + [each.log_evidence for each in twins])


def mixture(weights, marginals):
    """The mean and sd."""
    first = weights @ [each.mean for each in marginals]
    second = weights @ [each.mean**2 + each.sd**2 for each in marginals]
    return first, np.sqrt(second - first**2)


@pytest.fixture(scope="module")
def twins():
    return [twin.solve(TRIALS, model) for model in MODELS.values()]


@pytest.fixture(scope="module")
def average():
    return gs.infer(TRIALS, MODELS, prior_weights=10 * PRIOR)


def test_the_summary_is_within_its_stated_error(average, twins):
    weights = weights_of(twins)
    assert weights.min() > 0.05 and average.error < 3e-3
    allowed = average.error + 1e-4  # for the twin's own nodes
    assert_allclose(average.probabilities, weights, atol=allowed)
    evidence = special.logsumexp([each.log_evidence for each in twins], b=PRIOR)
    assert average.log_evidence == pytest.approx(evidence, abs=allowed)
    for name, row in average.summary().iterrows():
        mean, sd = mixture(weights, [each.marginals[name] for each in twins])
        assert_allclose(row[["mean", "sd"]], [mean, sd], atol=allowed * sd)


def test_hidden_values_and_predictions_are_mixtures(average, twins):
    weights = weights_of(twins)
    choices = weights @ [each.rows[3].choice for each in twins]
    assert_allclose(average.choices().sel(trial=4), choices, atol=3e-3)
    assert_allclose(average.best_arm(), weights @ [each.best_arm()[0] for each in twins], atol=3e-3)
    for trial in (2, 5, 7):
        found = average.rewards().sel(trial=trial)
        rows = [each.rows[trial - 1] for each in twins]
        true = (
            *mixture(weights, [r.reward for r in rows]),
            *mixture(weights, [r.paying_mean() for r in rows]),
        )
        names = "mean", "sd", "expected_mean", "expected_sd"
        assert_allclose([found[name] for name in names], true, atol=3e-3)

    nexts = [each.blocks[0].predict(np.ones(2, bool), {}) for each in twins]
    chance = weights @ [each.choice for each in nexts]
    found = average.predict()
    assert_allclose(found["choice"], chance, atol=2e-3)
    paid = weights @ [each.choice * each.reward_mean for each in nexts] / chance
    assert_allclose(found["reward_mean"], paid, atol=2e-3)


def test_intervals_come_from_the_mixture():
    """Under `random` the hidden rewards say nothing of B, and under `delta` B must pay well."""
    trials = gs.Trials("A" + "B" * 7, [1] + [None] * 7)
    models = [DELTA.replace(alpha=0.6, beta=12), "random"]
    odds = np.exp(np.diff([gs.log_evidence(trials, m) for m in (models[0], MODELS["coin"])]))
    average = gs.infer(trials, models, prior_weights=[odds[0], 1])
    assert_allclose(average.probabilities, 0.5, atol=0.01)

    def below(value):
        return (average.given("delta").cdf("mu[B]", value) + value) / 2  # a uniform under `random`

    low, high = average.summary(0.8).loc["mu[B]", ["hdi_low", "hdi_high"]]
    assert below(high) - below(low) == pytest.approx(0.8, abs=0.005)
    central = average.means(0.8).sel(trial=1, arm="B")
    assert_allclose([below(float(central[end])) for end in ("low", "high")], [0.1, 0.9], atol=0.005)
    ends = [float(fit.means(0.8)["low"][0, 1]) for fit in average.fits.values()]
    assert abs(np.mean(ends) - central["low"]) > 0.03


def test_the_observer_weighs_the_learners_by_the_past_alone(average, twins):
    table = average.observer_regressors()
    observer = gs.Observer(MODELS, "AB", prior_weights=dict(zip(MODELS, PRIOR, strict=True)))
    for trial, (choice, reward) in enumerate(zip(TRIALS.choice, TRIALS.reward, strict=True)):
        before = weights_of([each.prefixes[trial] for each in twins])
        forecast = before @ [each.forecasts[trial, 0] for each in twins]
        assert table["observer_p_choose[A]"][trial] == pytest.approx(forecast, abs=0.005)
        assert float(observer.predict()["choice"][0]) == pytest.approx(forecast, abs=0.005)
        observer.update(choice, reward)

        after = [each.prefixes[trial + 1] for each in twins]
        weights = weights_of(after)
        names = [*(f"p_learner[{name}]" for name in MODELS), "mu[B]", "mu_sd[B]", "p_best[B]"]
        best = weights @ [each.best_arm()[0, 1] for each in after]
        true = [*weights, *mixture(weights, [each.marginals["mu[B]"] for each in after]), best]
        assert_allclose(observer.beliefs()[names], true, atol=0.006)
        assert_allclose([table[f"observer_{name}"][trial] for name in names], true, atol=0.006)
    assert float(average.scores().sum()) == pytest.approx(average.log_evidence, abs=0.01)
    assert observer.posterior == average


def test_a_saved_observer_resumes_with_its_weights(twins, tmp_path):
    observer = gs.Observer(MODELS, "AB", prior_weights=PRIOR)
    for choice, reward in zip(TRIALS.choice[:-1], TRIALS.reward, strict=False):
        observer.update(choice, reward)
    observer.save(tmp_path / "o.h5")
    resumed = gs.load(tmp_path / "o.h5")
    resumed.predict()
    resumed.update("A", 1)
    assert resumed.model == MODELS
    assert_allclose(resumed.beliefs().filter(like="p_learner"), weights_of(twins), atol=0.006)


def test_a_list_of_one_is_that_learner():
    alone = gs.infer(TRIALS, DELTA)
    average = gs.infer(TRIALS, [DELTA])
    assert average.given("delta") == alone and average.error == pytest.approx(alone.error)
    assert_allclose(average.summary(), alone.summary()[2:], atol=1e-6)
    assert average.rewards().equals(alone.rewards()) and average.means().equals(alone.means())


def test_a_negligible_learner_is_not_refined_until_it_is_asked_for(monkeypatch):
    trials = gs.simulate(DELTA, 200, mu=[0.3, 0.7], alpha=0.3, beta=6).trials
    fitted = []
    original = averaging.infer_part

    def counted(trials, model, **limits):
        fitted.append(model.learner)
        return original(trials, model, **limits)

    monkeypatch.setattr(averaging, "infer_part", counted)
    average = gs.infer(trials, [DELTA, "wsls"], tolerance=1e-5)
    assert sorted(fitted) == ["delta", "delta", "wsls"] and average.error <= 1e-5
    assert average.given("wsls").error <= 1e-3 < average.fits["wsls"].error


def test_a_learner_that_the_trials_rule_out_gets_no_weight(tmp_path):
    trials = gs.Trials("ABB", [1, 1, 0])  # It shifts after a win.
    models = {"strict": MODELS["wsls"].replace(lapse=0), "delta": DELTA}
    average = gs.infer(trials, models)
    assert average.probabilities.tolist() == [0, 1] and "no chance" in repr(average)
    alone = gs.infer(trials, DELTA).log_evidence
    assert average.log_evidence == pytest.approx(alone - np.log(2), abs=2e-3)
    assert float(average.scores().sum()) == pytest.approx(alone - np.log(2), abs=5e-3)
    assert average.observer_regressors()["observer_p_learner[strict]"].tolist()[1:] == [0, 0]
    average.save(tmp_path / "a.h5")
    assert gs.load(tmp_path / "a.h5") == average

    observer = gs.Observer(models, "AB")
    for choice, reward in zip(trials.choice, trials.reward, strict=True):
        observer.update(choice, reward)
        found = observer.predict()["choice"]
    assert_allclose(found, average.predict()["choice"], atol=2e-3)
    observer.save(tmp_path / "o.h5")
    assert gs.load(tmp_path / "o.h5").beliefs()["p_learner[delta]"] == 1
    with pytest.raises(gs.InputError, match="no chance"):
        gs.infer(trials, [models["strict"]])


@pytest.mark.parametrize(
    ("learners", "settings", "message"),
    [
        ([], {}, "at least one learner"),
        (["delta", DELTA], {}, "share a learner"),
        ([DELTA, gs.Model("wsls")], {}, "differ in `reward_family`"),
        ([DELTA, MODELS["wsls"].replace(mu="beta(2, 2)")], {}, "differ in `mu`"),
        ([DELTA, MODELS["wsls"].replace(payoffs="drift")], {}, "differ in `payoffs`"),
        (MODELS, {"prior_weights": [1, 1]}, "a number above 0 for each"),
        (MODELS, {"prior_weights": [1, 1, 0]}, "a number above 0 for each"),
        (MODELS, {"prior_weights": {"delta": 1}}, "a number above 0 for each"),
        (DELTA, {"prior_weights": [1]}, "for a list"),
        (MODELS, {"grid": {"alpha": [0.1, 0.5, 0.9]}}, "for one learner"),
    ],
)
def test_refusals(learners, settings, message):
    with pytest.raises(gs.InputError, match=message):
        gs.infer(TRIALS, learners, **settings)


def test_a_live_observer_needs_a_bandit():
    with pytest.raises(gs.InputError, match="Give one of them as a Model"):
        gs.Observer(["delta", "wsls"], "AB")


def test_it_is_stored_shown_and_drawn(average, tmp_path):
    average.save(tmp_path / "a.h5")
    stored = gs.load(tmp_path / "a.h5")
    assert stored == average == pickle.loads(pickle.dumps(average))
    assert repr(stored) == repr(average) and "coin" in repr(average) and "mu[B]" in repr(average)
    assert len(average.plot().axes) == 3
    named = gs.infer(TRIALS, {"<b>$a/b$": DELTA, "other": "random"})
    assert "<b>" not in named._repr_html_()
    named.save(tmp_path / "a.h5")
    assert gs.load(tmp_path / "a.h5") == named


def test_the_command_line_averages_each_subject(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cohort = {
        name: gs.simulate(MODELS[name], 80, mu=[0.3, 0.7], **truth).trials
        for name, truth in (("delta", {"alpha": 0.2, "beta": 8}), ("coin", {}))
    }
    tables = [trials.to_frame().assign(subject=name) for name, trials in cohort.items()]
    pd.concat(tables).to_csv("t.csv", index=False)
    outputs = "--out a.h5 --csv s.csv --plot p.png --observer-regressors o.csv"
    assert main(f"fit t.csv --learner delta --learner random {outputs}".split()) == 0
    printed = capsys.readouterr().out
    stored = gs.load("a.h5")
    assert stored.probabilities.idxmax(axis=1).to_dict() == {"delta": "delta", "coin": "random"}
    last = pd.read_csv("o.csv").groupby("subject")["observer_p_learner[delta]"].last()
    assert_allclose(last[list(stored)], stored.probabilities["delta"], atol=0.01)
    assert "p_learner[random]" in pd.read_csv("s.csv")
    assert main(["show", "a.h5"]) == 0 and capsys.readouterr().out == printed
    assert main(["show", "a.h5", "--subject", "coin", "--json"]) == 0
    (fit,) = json.loads(capsys.readouterr().out)["fits"]
    assert fit["learners"]["random"]["probability"] == stored["coin"].probabilities["random"]
    assert main(["show", "a.h5", "--regressors", "r.csv"]) == 1
