"""What the report says of given numbers. Results are made by hand, so that nothing is fitted."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridsocl as gs
from gridsocl.analysis import Comparison, GroupComparison, GroupFit, ParameterRecovery, criteria
from gridsocl.analysis.recovered import runs_dataset
from gridsocl.data import count_trials, trial_numbers
from gridsocl.plots.choices import plot_choices
from gridsocl.posterior.multimodality import modes_remarks
from gridsocl.reporting import study as steps
from gridsocl.reporting.equations import equations
from gridsocl.reporting.findings import findings
from gridsocl.reporting.methods import methods
from gridsocl.reporting.sections import _side_by_side
from gridsocl.reporting.study import Options, Study
from gridsocl.reporting.wording import remark_in_words

MODELS = [gs.Model(name, reward_values=(0, 1)) for name in ("delta", "sticky")]
NAMES = ["delta", "sticky"]
TRIALS = gs.Trials("AB", [0, 1])


def study_of(results, models=MODELS):
    pooling = dict.fromkeys(("formula", "session", "correlated"))
    options = Options(pooling, None, {}, {}, {}, {}, {})
    return Study({"a": TRIALS, "b": TRIALS}, models, options, results)


def person_by_person(*leads, failed="{}"):
    """For each set of priors, each person's log Bayes factor for sticky."""
    logs = np.stack([0 * np.abs(leads), leads], axis=-1).astype(float)
    priors = ["as given", "near 0"][: len(leads)]
    coords = {"priors": priors, "subject": range(len(leads[0])), "learner": NAMES}
    evidence = xr.DataArray(logs, coords)
    data = criteria.selections(evidence, 1).assign(log_evidence=evidence)
    return {steps.RIVALS: Comparison(data.assign_attrs(failed=failed))}


def as_populations(leads):
    fields = {
        "log_evidence": ("learner", [0.0, sum(leads)]),
        "evidence_error": ("learner", [0.1, 0.1]),
        "left_out": (("learner", "subject"), [np.zeros(len(leads)), leads]),
        "left_out_error": (("learner", "subject"), np.full((2, len(leads)), 0.01)),
    }
    return {steps.POPULATIONS: GroupComparison(xr.Dataset(fields, {"learner": NAMES}))}


@pytest.mark.parametrize(
    ("results", "leader", "headline"),
    [
        (person_by_person([5] * 12), "sticky", "sticky did clearly better than delta"),
        (person_by_person([0] * 12), "delta", "do not show a clear winner"),
        (person_by_person([50, 50]), "sticky", "do not show a clear winner"),
        (person_by_person([4]), "sticky", "did clearly better"),
        (person_by_person([2]), "sticky", "do not show a clear winner"),
        (person_by_person([5] * 12, [-5] * 12), "sticky", "though the ranking rests on the priors"),
        (person_by_person([5] * 12) | as_populations([-2, -3] * 6), "sticky", "do not agree"),
        (person_by_person([-0.1] * 12) | as_populations([2, 3] * 6), "sticky", "do not agree"),
        (as_populations([40] + [0] * 11), "sticky", "do not show a clear winner"),
        ({}, "delta", "could not be compared"),
    ],
)
def test_a_winner_is_named_only_as_surely_as_the_numbers_allow(results, leader, headline):
    study = study_of(results)
    assert study.model.learner == leader
    assert headline in findings(study)["Which learner"][0]


def test_the_findings_name_who_is_missing_and_who_is_no_better_than_chance():
    study = study_of(person_by_person([5] * 12, failed='{"z": "There is no usable trial."}'))
    study.results[steps.CHANCE] = pd.Series({"a": 9.0, "b": 1.0, "c": -2.0})
    study.refused[steps.GROUP] = "It is too large."
    found = findings(study)
    left_out = "Left out of every analysis: subject z. There is no usable trial."
    assert found["What is missing"] == [left_out, '"The group" was not done. It is too large.']
    assert left_out in methods(study)[0]
    (text,) = found["Against chance"]
    for part in ("1 of 3 people", "a little better for subject b", "no better for subject c"):
        assert part in text


def test_an_effect_has_a_direction_only_if_its_interval_excludes_zero():
    means = {"alpha_at_location": 0.5, "beta_at_location": 3.0, "beta:drug[T.yes]": -1.0}
    means |= {"beta:age": 0.05, "beta:drug[T.yes]:age": 0.0}
    mean = np.array([*means.values()])[:, None]
    without = np.vstack([mean.T, mean.T + np.array([0.2, 0, 0, 0, 0])])
    fields = {
        "group": (("quantity", "statistic"), mean * [1, 0, 1, 1] + [0, 0.1, -0.2, 0.2]),
        "quantiles": (("quantity", "level"), mean + np.linspace(-0.3, 0.3, 100)),
        "means_without": (("subject", "quantity"), without),
        "subjects": (("subject", "parameter", "statistic"), np.ones((2, 2, 4))),
        "draws": 0,
    }
    coords = {"quantity": list(means), "statistic": ["mean", "sd", "hdi_low", "hdi_high"]}
    coords |= {"subject": ["a", "odd"], "parameter": ["alpha", "beta"]}
    attrs = {"model": MODELS[0].to_json(), "population": "{}"}
    attrs["coding"] = json.dumps(
        {"drug": "a factor, with yes against no; the main effect is at no"}
    )
    found = findings(study_of({steps.GROUP: GroupFit(xr.Dataset(fields, coords, attrs))}))
    clear, unclear, count, units = found["Effects"]
    assert "beta was lower where drug is yes than where it is no, with the predictors" in clear
    assert "−1 (−1.2 to −0.8)" in clear and "over 99%" in clear
    assert "effect of age on beta is 0.05" in unclear and "drug = yes × age" in unclear
    assert "1 of 3 effects" in count
    assert "one unit of a score" in units and "latent scale" in units
    (influence,) = found["How people differ"]
    assert "typical alpha" in influence and influence.endswith("subject odd.")


@pytest.mark.parametrize(
    ("runs", "verdict"),
    [(100, "cannot recover how people differ in beta ("), (10, "Too few simulated fits (10)")],
)
def test_recovery_is_judged_only_on_enough_runs(runs, verdict):
    true, noise = np.random.default_rng(0).normal(size=(2, runs, 2))
    mean = np.column_stack([true[:, 0] + 0.1 * noise[:, 0], noise[:, 1]])
    table = np.stack([true, mean, np.ones_like(true), mean - 9, mean + 9], axis=-1)
    recovery = ParameterRecovery(runs_dataset(table, ["alpha", "beta"], {}))
    study = study_of({steps.RECOVERY: recovery})
    assert verdict in findings(study)["What can be recovered"][0]


def test_the_stages_of_a_trial_count_once():
    trials = gs.Trials(
        "AABBAB",
        [None, None, 1, 0, None, 1],
        block=[1, 2, 1, 2, 1, 1],
        stage=[1, 1, 2, 2, 1, 2],
        context=["s", "s", "x", "y", "s", "x"],
    )
    assert trial_numbers(trials).tolist() == [1, 2, 1, 2, 3, 3]
    assert count_trials(trials) == 3
    assert count_trials(trials, np.array([1, 0, 1, 0, 0, 0], bool)) == 1
    assert count_trials(trials, np.array([0, 1, 1, 0, 0, 0], bool)) == 2


def test_equations_are_the_textbooks_and_keep_their_brackets():
    assert equations(MODELS[0].rule.graph).lines == {
        "At the start of a block": ["q ← q0"],
        "To choose": ["P(choice) = softmax(beta · q)"],
        "After an outcome": ["q ← q + chosen · alpha · (reward − q)"],
    }

    class Own(gs.learners.Delta):
        def learn(self, state, trial):
            return {"q": state.q - (trial.reward - self.alpha) / (2 * (1 + self.beta) ** 2)}

    lines = equations(gs.Model(Own).rule.graph).lines
    assert lines["After an outcome"] == ["q ← q − (reward − alpha) / (2 · (1 + beta)^2)"]


def test_the_figure_marks_each_kind_of_trial():
    trials = gs.Trials([*"AB", None, None], [1, 0, 1, None], blank="missed")
    fit = gs.infer(trials, MODELS[0].replace(alpha=0.5, beta=1))
    choices, beliefs = plot_choices(fit, fit.regressor_columns()).axes
    marks = {line.get_label(): line.get_xdata().tolist() for line in choices.lines}
    assert marks == {
        "a higher reward": [1],
        "a lower reward": [2],
        "choice hidden": [3],
        "missed": [4],
    }
    assert beliefs.lines[0].get_ydata()[0] == pytest.approx(0.75)


def test_each_estimate_stands_under_its_own_parameter_and_beside_its_own_subject():
    names = [["z", "a"], ["stickiness", "beta", "mu[A]"]]
    index = pd.MultiIndex.from_product(names, names=["subject", "parameter"])
    table = pd.DataFrame({"mean": np.arange(6.0), "hdi_low": 0.0, "hdi_high": 9.0}, index)
    wide = _side_by_side(table[table.index.isin(["stickiness", "beta"], "parameter")])
    assert list(wide.index) == ["z", "a"] and list(wide) == ["stickiness", "beta"]
    assert wide.map(lambda text: text[0]).to_numpy().tolist() == [["0", "1"], ["3", "4"]]


def test_the_page_sends_nobody_to_a_method():
    table = pd.DataFrame(
        {"mass": 0.5, "mean": [0.1, 0.9], "sd": 0.01},
        pd.MultiIndex.from_product([[1, 2], ["alpha_at_location"]], names=["mode", "parameter"]),
    )
    (remark,) = modes_remarks(table)
    assert remark_in_words(remark, ["alpha"]).endswith("around typical alpha = 0.9.")


def test_a_remark_keeps_a_subjects_name():
    remark = "An sd of beta is not given for subject scale_alpha."
    assert remark_in_words(remark, ["alpha", "beta"]) == remark


def test_a_comparison_prints_large_sums_to_a_tenth():
    printed = repr(person_by_person([-1000.1, -1479.3])[steps.RIVALS])
    assert printed.count("-2479.4") == 2  # the log evidence, and the log Bayes factor


def test_the_methods_say_which_settings_came_from_the_rewards():
    cohort = {"a": gs.Trials("ABAB", [1.0, 4.0, 2.5, 7.0])}

    def told(**settings):
        study = study_of({}, [gs.Model.from_data(cohort, **settings)])
        study.cohort = cohort
        return " ".join(methods(study))

    assert (
        "set to 3.625, which equals the mean of the rewards seen" in told()
        and "2.219, the sd of" in told()
    )
    assert "the mean of the rewards" not in told(q0=0)
    assert "these data. It can move the estimates, and --q0 changes it" in told()
    assert "but set to 0." in told(q0=0)
    assert "assumed to drift" in told(payoffs="drift")
    assert "assumed to be steady" in told(payoffs="steady")


def test_a_lead_that_rests_on_one_person_says_why_it_is_not_clear():
    *_, verdict = findings(study_of(as_populations([40] + [0] * 11)))["Which learner"]
    assert "another sample of people could put a rival ahead" in verdict
