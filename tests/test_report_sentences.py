"""The report gives each number its meaning, its source and its caveats."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import gridsocl as gs
from gridsocl.analysis import Comparison, ParameterRecovery, PredictiveCheck, criteria
from gridsocl.analysis.recovered import runs_dataset
from gridsocl.learners import catalogue
from gridsocl.reporting import sections, settings
from gridsocl.reporting import study as steps
from gridsocl.reporting.findings import findings
from gridsocl.reporting.meanings import directions, glossary, meanings
from gridsocl.reporting.methods import methods
from gridsocl.reporting.misfits import describe_check
from gridsocl.reporting.missing import many_missing
from gridsocl.reporting.page import Section, render
from gridsocl.reporting.recovery import describe_recovery
from tests.test_report import MODELS, TRIALS, as_populations, person_by_person, study_of

DELTA, STICKY = MODELS
BELOW = {"hdi_low": -2.0, "hdi_high": -0.6}
ABOVE = {"hdi_low": 0.6, "hdi_high": 2.0}


def of_one(results, models=MODELS):
    study = study_of(results, models)
    study.cohort = {"a": TRIALS}
    return study


@pytest.mark.parametrize("name", [*catalogue.BASES, *catalogue.PUBLISHED, *catalogue.ADD_ONS])
def test_each_built_in_parameter_has_one_meaning_and_each_signed_one_has_sides(name):
    model = gs.Model(name)
    found = meanings(model)
    assert sorted(n for names in found for n in names) == sorted(model.distributions)
    assert not re.search("Uniform|[Nn]ormal|fixed|As in", " ".join(found.values()))
    signed = [n for n in model.free if np.prod(np.sign(model.priors[n].support())) < 0]
    assert len(list(directions(model, dict.fromkeys(model.free, ABOVE), "x", "A"))) == len(signed)


def test_a_meaning_is_the_learners_own_and_a_users_learner_borrows_none():
    assert glossary(DELTA, ["alpha"])[0] == "alpha: The learning rate."
    assert glossary(gs.Model("igt_vpp"), ["alpha"]) == [
        "alpha: The power that turns a net outcome into a utility."
    ]

    class Own(gs.learners.Delta):
        pass

    assert glossary(gs.Model(Own), ["alpha"]) == [
        "For the meaning of alpha, see the equations of Own."
    ]


def test_a_sign_is_put_in_words_only_if_the_data_gave_it():
    def told(model, name, row, first_arms="A"):
        return " ".join(directions(model, {name: row}, "this person", first_arms))

    assert told(STICKY, "stickiness", BELOW).endswith("tended to switch from the last choice.")
    assert told(STICKY, "stickiness", ABOVE).endswith("tended to repeat the last choice.")
    assert not told(STICKY, "stickiness", {"hdi_low": -1, "hdi_high": 0.1})
    assert not told(STICKY.replace(stickiness=stats.halfnorm()), "stickiness", ABOVE)
    assert told(gs.Model("bias"), "bias", ABOVE).endswith("leaned toward the arm A.")
    assert told(gs.Model("prl_fictitious"), "alpha", ABOVE, "AB").endswith("from the first arm.")


def test_nats_are_defined_before_they_are_used():
    study = of_one(person_by_person([4]))
    for text in (" ".join(findings(study)["Which learner"]), " ".join(methods(study))):
        assert text.partition(" nats")[0].endswith("whose units are")


def test_one_persons_steps_are_not_titled_as_a_groups():
    study = of_one({steps.GROUP: None})
    assert study.title_of(steps.PEOPLE) == "This person's fit"
    assert study.title_of(steps.GROUP) == "The sessions"
    assert study_of({steps.GROUP: None}).title_of(steps.GROUP) == "The group"


def test_one_persons_comparison_says_nothing_of_frequencies():
    study = of_one(person_by_person([4], [-1]))
    page = render("", "", [sections._analysis(study, steps.RIVALS)]) + " ".join(methods(study))
    assert "delta is the leader in place of sticky" in page and "<th>Rank</th>" in page
    assert not re.search("frequen|random-effects|exceedance|[Ee]ach person|population", page)
    assert "the rewards as well as the choices" in page


def test_one_persons_comparison_leaves_a_learners_name_as_it_was_given():
    data = person_by_person([4], [-1])[steps.RIVALS].data
    result = Comparison(data.assign_coords(learner=["the most frequent arm", "sticky"]))
    study = of_one({steps.RIVALS: result}, [STICKY])
    (remark,) = sections._analysis(study, steps.RIVALS).points
    assert "the most frequent arm is the leader in place of sticky" in remark
    assert remark in " ".join(methods(study))


def test_a_comparisons_title_speaks_of_populations_only_for_several_people():
    assert list(as_populations([4])[steps.POPULATIONS].sections()) == ["Learners"]
    assert list(as_populations([4, 2])[steps.POPULATIONS].sections()) == ["Learners as populations"]


@pytest.mark.parametrize(
    ("leads", "headline", "ending"),
    [
        (([6], [3.5]), "did clearly better", "ahead of delta by 6.0 nats."),
        (([6], [2.7]), "a change of the priors can leave no", "2.7 nats, which is no clear"),
        (([6], [2.97]), "can leave no clear", "just under 3 nats, which is no clear lead."),
        (([6], [-0.2]), "the ranking rests on", "has, delta is ahead of sticky by 0.2 nats, wh"),
        (([6], [np.nan]), "did clearly better", "ahead of delta by 6.0 nats."),
        (([5] * 12, [0.1] * 12), "can leave no clear", "sticky leads with a protected exceed"),
    ],
)
def test_a_lead_is_called_clear_only_if_other_priors_leave_it_so(leads, headline, ending):
    first, *_, last = findings(study_of(person_by_person(*leads)))["Which learner"]
    assert headline in first and ending in last


def test_an_upset_gives_its_lead_and_how_far_the_first_leader_fell():
    coords = {"priors": ["as given", "near 0"], "subject": ["a"]}
    coords["learner"] = ["delta", "sticky", "wsls"]
    evidence = xr.DataArray([[[0, -1, -2]], [[-8.8, -0.2, 0]]], coords)
    result = Comparison(criteria.selections(evidence, 1).assign(log_evidence=evidence))
    assert findings(of_one({steps.RIVALS: result}))["Which learner"][-1].endswith(
        "wsls is ahead of sticky by 0.2 nats, which is no clear lead, and delta is 8.8 nats "
        "behind wsls."
    )


def test_rivals_that_score_the_rewards_differently_get_a_warning():
    models = [DELTA, STICKY.replace(payoffs="reversal", change_rate=0.1)]
    study = of_one(person_by_person([4]), models)
    assert "may not come from the choices" in findings(study)["Which learner"][-1]
    assert (
        "For sticky, the payoffs were not given, and were assumed to reverse" in methods(study)[1]
    )
    assert "chance of 0.1 on each trial" in methods(study)[1]


@pytest.mark.parametrize(
    ("observed", "high", "verdict"),
    [
        ([0.5, 0.5, 0.65], 0.6, "only weak evidence"),
        ([0.5, 0.35, 0.65], 0.6, "probably misses something"),
        ([0.5, 0.5, 0.75], 0.6, 'does not capture "c"'),
        ([0.25, 0.5, 0.65], 0.6, 'does not capture "a":'),
        ([0.4, 0.4, 0.9], 0.4, 'the same value for "c"'),
    ],
)
def test_a_failed_check_ends_in_a_verdict(observed, high, verdict, monkeypatch):
    table = pd.DataFrame({"observed": observed, "low": 0.4, "high": high}, list("abc"))
    monkeypatch.setattr(PredictiveCheck, "summary", lambda check: table)
    assert verdict in describe_check(PredictiveCheck(xr.Dataset()))


@pytest.mark.parametrize(
    ("bias", "runs", "text"),
    [
        (-0.4, 40, "0.5, mostly from bias: the estimates were too low by 0.4 on average. "),
        (0.2, 40, "0.36, partly from bias: the estimates were too high by 0.2 on average. "),
        (0.0, 40, "0.3. Its 94% interval held the truth 100%"),
        (-0.4, 10, "0.5. Its 94% interval held the truth 50%"),
    ],
)
def test_recovery_tells_bias_from_scatter(bias, runs, text):
    true = np.linspace(0, 1, runs)
    mean = true + bias + np.resize([0.3, -0.3], runs)
    table = np.stack([true, mean, np.ones(runs), mean - 0.6, mean + 0.6], axis=-1)
    results = {steps.RECOVERY: ParameterRecovery(runs_dataset(table[:, None], ["alpha"], {}))}
    of_group = " ".join(describe_recovery(study_of(results)))
    assert ("from bias" in of_group) == ("mostly" in text)
    alone = " ".join(describe_recovery(of_one(results | {steps.PEOPLE: {"a": None}})))
    assert f"For alpha, the typical error was {text}" in alone


def test_a_large_share_of_missed_or_hidden_trials_is_a_finding():
    def missing(count, blank="missed"):
        rest = 20 - count
        return gs.Trials(
            ["A"] * rest + [None] * count, [1] * rest + [None] * count, "AB", blank=blank
        )

    def told(**cohort):
        return " ".join(many_missing(cohort, DELTA))

    assert told(a=missing(5)).startswith("A response was missed on 5 of 20 trials (25%). ")
    assert not told(a=missing(1))
    in_group = told(a=missing(1), b=missing(3))
    assert "4 of 40 trials (10%), and on 10% or more for subject b (15%)." in in_group
    assert "hidden on 4 of 20 trials (20%)" in told(a=missing(4, "unseen"))


def test_known_payoffs_are_stated_in_place_of_what_the_model_would_assume():
    known = gs.Trials("AB", [0, 1], payoffs=[[0.2, 0.8]] * 2)
    assert settings.describe_payoffs(DELTA, [known]).startswith("The payoffs were known: ")
    assert "known for 1 of 2 people" in settings.describe_payoffs(DELTA, [known, TRIALS])
    assert not re.search("mu|payoffs", " ".join(settings.priors(DELTA, [known])))
    assert "mu ~ Uniform(0, 1)" in settings.priors(DELTA, [known, TRIALS])


def test_a_recoverys_title_says_whom_the_learners_were_like():
    def title(cohort, source):
        return next(iter(gs.recover_parameters(cohort, DELTA, runs=3, source=source).sections()))

    trials = gs.simulate(DELTA, 20, mu=[0.2, 0.8], alpha=0.3, beta=4).trials
    assert title({"a": trials}, "data") == "Recovery of 3 simulated learners like this one"
    assert title({"a": trials}, "prior") == "Recovery of 3 draws from the priors"
    two = {"a": trials, "b": trials}
    assert title(two, "data") == "Recovery of 3 people like those in the data"


def test_q0_is_set_beside_the_rewards_wherever_the_learner_uses_it():
    forgone = [gs.Trials("AB", [1.0, 2.0], forgone=[[None, 4.0], [9.0, None]])]
    (text,) = settings.describe_start(gs.Model.from_data(forgone), forgone)
    assert "set to 4, which equals the mean of the rewards seen in these data" in text
    (text,) = settings.describe_start(DELTA, [TRIALS])
    assert "set to 0.5, which lies halfway between the lowest and the highest reward" in text
    assert not list(settings.describe_start(DELTA.with_learner("hmm_reversal"), [TRIALS]))


def test_a_given_q0_is_not_said_to_have_come_from_the_data():
    balanced = [gs.Trials("ABAB", [-2.0, -1.0, 1.0, 2.0])]
    (text,) = settings.describe_start(gs.Model.from_data(balanced, q0=0), balanced)
    assert "set to 0, which equals the mean" in text


def test_a_fixed_value_has_its_source():
    (text,) = settings.describe_fixed(gs.Model("kalman", reward_scale=10, start_sd=3))
    assert "start_sd = 3 (chosen for this analysis)" in text
    assert "noise_sd = 5 (the learner's default of 0.5 × the reward scale)" in text


def test_the_arms_means_stand_aside_under_their_blocks_and_arms():
    trials = gs.Trials(["<a>", "b,c"] * 2, [1, 0, 0, 1], block=["x", "x", "y", "y"])
    section = Section("")
    sections._add_one_fit(section, gs.infer(trials, DELTA.replace(beta=1)), [])
    own, means = section.tables.values()
    assert [labels for labels, _ in own.rows] == [["alpha"]] and not own.is_folded
    assert means.is_folded and means.label_headings == ["Block", "Arm"]
    assert {tuple(labels): cells[0] for labels, cells in means.rows} == {
        ("x", "<a>"): "0.667",
        ("x", "b,c"): "0.333",
        ("y", "<a>"): "0.333",
        ("y", "b,c"): "0.667",
    }
    assert "<a>" not in render("", "", [section])
