import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gridsocl as gs
from gridsocl.cli import main

DELTA = gs.Model(reward_values=(0, 1))
COIN = DELTA.with_learner("random", bias=0)


def test_two_valued_scores_against_the_closed_form():
    """Under `random`, a hidden reward follows Laplace's rule on its arm's seen rewards."""
    trials = gs.Trials("AABABBAAAB", [1, 1, 0, 1, 0, 1, 1, 0, 1, 0])
    check = gs.holdout_check(trials, COIN, share=0.3)
    table = check.scores().set_index(["score", "trial"])
    hidden = table.loc["Brier"].index.to_numpy() - 1
    assert len(hidden) == 3
    for trial in hidden:
        is_known = trials.choice_index == trials.choice_index[trial]
        is_known[hidden] = False
        won = trials.reward[trial]
        chances = np.array(
            [
                (trials.reward[is_known].sum() + 1) / (is_known.sum() + 2),
                (trials.reward.sum() - won + 1) / (9 + 2),
            ]
        )
        found = table.xs(trial + 1, level="trial")[["model", "base_rate"]]
        assert_allclose(found.loc["Brier"], (chances - won) ** 2, atol=1e-3)
        assert_allclose(found.loc["log score"], stats.bernoulli(chances).logpmf(won), atol=3e-3)
    summary = check.summary().loc["reward", "Brier"]
    gains = table.loc["Brier", "base_rate"] - table.loc["Brier", "model"]
    assert_allclose(summary[["gain", "gain_se"]], [gains.mean(), gains.sem()])


def test_gaussian_scores_against_the_closed_form():
    trials = gs.Trials("AAAAAA", [0.3, 1.2, -0.4, 2.9, 0.8, 0.1], "AB")
    check = gs.holdout_check(trials, gs.Model("random", mu="norm(0, 1)"), share=0.1)
    crps, _ = check.scores().itertuples()
    true = trials.reward[crps.trial - 1]
    others = np.delete(trials.reward, crps.trial - 1)
    sd = np.sqrt(1 + 1 / 6)
    z = (true - others.sum() / 6) / sd
    expected = sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    assert crps.model == pytest.approx(expected, abs=0.01)
    spread = np.abs(others - others[:, None]).mean()
    assert crps.base_rate == pytest.approx(np.abs(others - true).mean() - spread / 2)
    events = check.events()
    assert (events["happened"] == (events["predicted"] >= 2 * stats.norm.cdf(abs(z)) - 1)).all()


def test_choices_are_scored_among_their_offers_and_old_gaps_are_not_scored():
    offered = ["AB", "AB", "C", "AB", "AB"]
    trials = gs.Trials(["A", "A", "C", "B", None], [1, 1, 0, None, 1], offered=offered)
    table = gs.holdout_check(trials, COIN, "both", 1.0).scores().set_index(["part", "score"])
    choices = table.sort_index().loc["choice", "log score"]
    assert choices["trial"].tolist() == [1, 2]
    assert_allclose(choices[["model", "base_rate"]], np.log(0.5), atol=1e-3)
    assert set(table.loc["reward"]["trial"]) == {1, 2, 3}


@pytest.fixture(scope="module")
def drawn():
    """Each person is one of two learners, drawn from the priors that the fit then uses."""
    models = [DELTA.replace(alpha=0.5, beta=8), DELTA.with_learner("wsls")]
    picks = np.random.default_rng(0).integers(2, size=120)
    cohort = {s: gs.simulate(models[pick], 16, seed=s).trials for s, pick in enumerate(picks)}
    return cohort, models


def misfit(check):
    """The z score of the slope on the log odds: below 0 if the forecasts are too sure."""
    events = check.events()
    chance = events["predicted"].clip(1e-4, 1 - 1e-4)
    terms = (events["happened"] - chance) * np.log(chance / (1 - chance))
    totals = terms.groupby(events["subject"]).sum()
    return totals.mean() / totals.sem()


def test_true_learners_are_calibrated_and_a_wrong_one_is_not(drawn):
    cohort, models = drawn
    check = gs.holdout_check(cohort, models, share=0.25, tolerance=0.1, workers=1)
    table = check.calibration()
    assert abs(misfit(check)) < 3 and (check.summary()["gain"] > 0).all()
    assert table["predicted"].between(table["low"], table["high"]).sum() >= len(table) - 2
    assert misfit(gs.holdout_check(cohort, models[0], share=0.25, workers=1)) < -3


def test_what_is_hidden_follows_the_seed_and_the_subject_alone(drawn):
    def hidden(subjects, model, seed):
        cohort = {subject: drawn[0][subject] for subject in subjects}
        table = gs.holdout_check(cohort, model, seed=seed, workers=1).events()
        return table[table["subject"] == "1"]["trial"].tolist()

    assert hidden([0, 1], COIN, 0) == hidden([1], DELTA, 0) != hidden([1], COIN, 1)


@pytest.mark.parametrize(
    ("trials", "settings", "message"),
    [
        (gs.Trials("AB", [0, 1]), {"hide": "all"}, "`hide` is"),
        (gs.Trials("AB", [0, 1]), {"share": 20}, "at most 1"),
        (gs.Trials("AB", [None, 1]), {}, "Fewer than two"),
        (gs.Trials("AB", [0, 1], offered=["A", "B"]), {"hide": "choices"}, "nothing to score"),
    ],
)
def test_refusals(trials, settings, message):
    with pytest.raises(gs.InputError, match=message):
        gs.holdout_check(trials, COIN, **settings)


def test_the_command_line_stores_and_draws_it(drawn, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    drawn[0][0].to_frame().to_csv("t.csv", index=False)
    line = "holdout t.csv --learner wsls --learner random --hide both --out h.h5 --plot h.png"
    assert main(line.split()) == 0
    printed = capsys.readouterr().out
    assert "filled in by wsls, random" in printed and "too narrow" in printed
    assert repr(gs.load("h.h5")) + "\n" == printed and (tmp_path / "h.png").exists()
    assert main(["show", "h.h5", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert {row["part"] for row in found["calibration"]} == {"choice", "reward"}
    assert [row["values"] for row in found["holdout_check"]] == [3] * 4
