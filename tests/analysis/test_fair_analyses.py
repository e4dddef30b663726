"""Rivals on one design, priors that matter, and recovery that replays whole people."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gridsocl as gs
from gridsocl.analysis import comparison, imitation, study_recovery
from gridsocl.analysis.formulas import by_learner, check_same_design
from gridsocl.cli import main
from tests.analysis.test_groups import Coin
from tests.helpers import round_trip

MODEL = gs.Model(reward_values=(0, 1))
FREE = {name: MODEL.with_learner(name).free for name in ("delta", "asymmetric", "sticky", "wsls")}


def check(formula, *learners):
    free = {name: FREE[name] for name in learners}
    check_same_design(by_learner(formula, free), free)


@pytest.mark.parametrize(
    ("formula", "rival", "missing"),
    [
        ("alpha_pos + alpha_neg ~ c", "asymmetric", "alpha"),
        ("alpha_pos + alpha_neg + beta ~ c", "asymmetric", "alpha"),
        ("alpha ~ c", "asymmetric", "alpha_pos or alpha_neg"),
        (["alpha ~ c", "alpha_pos + alpha_neg ~ c * age"], "asymmetric", "alpha"),
        ("stickiness ~ c", "sticky", "alpha or beta"),
        ("beta ~ c", "wsls", "lapse"),
    ],
)
def test_an_effect_for_one_rival_only_is_refused(formula, rival, missing):
    with pytest.raises(gs.InputError, match=f"Add {missing} to"):
        check(formula, "delta", rival)


@pytest.fixture(scope="module")
def study():
    """Delta learners whose rate depends on the condition. The last one lacks a condition."""
    tables = [
        gs.simulate(MODEL, 20, blocks=4, mu=[0.25, 0.75], alpha=alpha, beta=5, seed=[s, i])
        .trials.to_frame()
        .assign(subject=s, condition=condition)
        for s in range(6)
        for i, (condition, alpha) in enumerate([("slow", 0.08), ("fast", 0.8)])
    ]
    return pd.concat(tables[:-1], ignore_index=True)


@pytest.fixture(scope="module")
def cohort(study):
    return gs.read_cohort(study, block=["condition", "block"])


def test_on_one_design_the_true_learner_is_not_beaten(cohort):
    check("~ c", *FREE)
    check("beta ~ c", "delta", "asymmetric", "sticky")
    rivals = [MODEL.replace(beta=5), MODEL.with_learner("asymmetric", beta=5)]
    formula = "alpha + alpha_pos + alpha_neg ~ condition"
    result = gs.compare_groups(cohort, rivals, formula=formula, tolerance=0.3)
    assert result.summary().loc["delta", "log_bayes_factor"] > -2
    assert "The design of delta is alpha ~ condition." in repr(result)


def test_the_command_line_refuses_it_too(study, tmp_path, capsys):
    study.to_csv(tmp_path / "s.csv", index=False)
    arguments = "--block condition --block block --learner asymmetric --learner delta --formula"
    assert main(["compare", str(tmp_path / "s.csv"), *arguments.split(), "alpha_pos ~ condition"])
    assert "could win by its design alone" in capsys.readouterr().err


def test_recovery_replays_every_trial_of_every_person(cohort, tmp_path, monkeypatch):
    group = gs.fit_group(cohort, MODEL, formula="alpha ~ condition", tolerance=0.3)
    fitted, refit = [], study_recovery.refit
    monkeypatch.setattr(
        study_recovery, "refit", lambda g, t, **work: fitted.append(t) or refit(g, t, **work)
    )
    result = gs.recover_parameters(group, runs=10)
    assert [sum(map(len, trials)) for trials in fitted] == [880, 880]
    assert "whole study 2 times: all 6 people" in repr(result)
    means = result.data[["true", "mean"]].mean("run").to_dataframe()
    assert (means.loc["alpha[condition=slow]"] < 0.25).all()
    assert (means.loc["alpha[condition=fast]"] > 0.55).all()
    assert result.summary()["refused"].tolist() == [0, 0, 0]
    studies = [result.data.sel(run=runs, parameter="beta") for runs in (range(6), range(6, 12))]
    within = [stats.spearmanr(study["true"], study["mean"]).statistic for study in studies]
    assert result.summary().loc["beta", "rank_correlation"] == pytest.approx(np.mean(within))
    assert result.summary()["coverage_94"].mean() > 0.75
    round_trip(result, tmp_path)
    for source in ("data", "prior"):
        people = imitation.people_like(group, MODEL, source, {})
        assert [trials for trials, _ in people] == list(cohort.values())


class Habit(Coin):
    habit = stats.uniform(0, 1)

    def choose(self, state, trial):
        return self.habit * (trial.arm == 0) + (1 - self.habit) * super().choose(state, trial)


def test_an_unshared_rate_is_moved_toward_zero():
    """With the lean fixed at 0, the first arm's chance is (1 + habit) / 2."""
    choices = "A" * 58 + "B" * 42
    cohort = {s: gs.Trials(choices, [0, 1] * 50) for s in range(5)}
    rivals = {"coin": MODEL.with_learner(Coin, lean=0), "habit": MODEL.with_learner(Habit, lean=0)}
    result = gs.compare(cohort, rivals)
    for label, prior in (("as given", stats.uniform()), ("near 0", stats.beta(1, 10))):
        expected = np.log(prior.expect(lambda h: (1 + h) ** 58 * (1 - h) ** 42))
        own = result.data["log_evidence"].sel(priors=label, subject="0").to_numpy()
        assert own[1] - own[0] == pytest.approx(expected, abs=0.01)
    assert result.remarks()[0] == 'The priors "near 0" are habit ~ Beta(1, 10).'
    assert '"near 0", habit is the most frequent in place of coin' in repr(result)


@pytest.mark.parametrize("victims", [["1"], list("012345")])
def test_a_person_is_kept_when_only_a_varied_prior_fails(cohort, victims, tmp_path, monkeypatch):
    usual, solve = gs.compare(cohort, ["delta", "wsls"]), comparison.log_evidences

    def failing(trials, models, *limits):
        is_wide = any("Beta(0.5, 0.5)" in str(model) for model in models)
        if is_wide and any(trials is cohort[subject] for subject in victims):
            raise gs.LimitError("Too slow.")
        return solve(trials, models, *limits)

    monkeypatch.setattr(comparison, "log_evidences", failing)
    result = gs.compare(cohort, ["delta", "wsls"])
    assert not result.failed and result.summary().equals(usual.summary())
    people = result.sensitivity().xs("delta", level="learner")["people"]
    assert people.to_dict() == {"as given": 6, "near 0": 6, "width × 2": 6 - len(victims)}
    assert '"width × 2" leave out subject' in repr(result)
    round_trip(result, tmp_path)


def test_a_person_who_alone_moves_a_population_is_named():
    model = MODEL.with_learner(Coin)
    firsts = dict.fromkeys("abcdef", 30) | {"odd": 59}
    cohort = {s: gs.Trials("A" * n + "B" * (60 - n), [0, 1] * 30) for s, n in firsts.items()}
    result = gs.compare_groups(cohort, {"one": model, "same": model})
    assert result.remarks()[0].endswith("more than its sd: subject odd.")
    error = gs.fit_group(cohort, model).left_out_error().sum()
    assert result.summary().loc["one", "left_out_error"] == pytest.approx(error) and error > 0
