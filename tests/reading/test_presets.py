"""hBayesDM's files, and the command line's options for its tasks."""

import json

import numpy as np
import pandas as pd
import pytest

import gridsocl as gs
from gridsocl.cli import main
from gridsocl.presets import PRESETS
from tests.reading.test_structure import TWO_STEPS, table

GAINS = "subjID,choice,gain,loss | 1,3,50,0 | 1,1,100,-250 | 1,3,50,0"
DECKS = gs.Trials([3, 1, 3], [50, 100, 50], [1, 2, 3, 4], outcomes={"loss": [0, -250, 0]})
FILES = {
    "igt_orl": (GAINS, DECKS),
    "bandit4arm_4par": (GAINS, DECKS),
    "prl_ewa": ("block,choice,outcome | 1,2,25 | 2,2,-10", gs.Trials([2, 2], [1, -1], [1, 2])),
    "gng_m3": (
        "trialNum,cue,keyPressed,success,outcome,subjID | 1,3,1,1,0,1 | 2,1,0,0,-1,1",
        gs.Trials([1, 0], [0, -1], context=[3, 1]),
    ),
    "ts_par7": ("level1_choice,level2_choice,reward | 1,2,1 | 2,3,0 | 1,3,1", TWO_STEPS),
    "hgf_ibrb": ("subjID,trialNum,u,y | 1,1,1,0 | 1,2,1,1", gs.Trials([0, 1], [1, 1])),
    "pstRT_rlddm1": (
        "subjID,iter,cond,choice,RT,feedback | 1,1,1,2,2.5,0 | 1,1,2,1,0.5,1",
        gs.Trials([2, 1], [0, 1], context=[1, 2], rt=[2.5, 0.5]),
    ),
}


@pytest.mark.parametrize("preset", FILES)
def test_a_file_is_read_as_it_is(preset):
    text, expected = FILES[preset]
    assert gs.read_trials(table(text), preset=preset.upper()) == expected
    assert gs.read_trials(expected.to_frame(), preset=preset) == expected


def test_every_published_model_of_hbayesdm_has_a_preset():
    assert set(gs.learners.PUBLISHED) - set(PRESETS) == {"hmm_reversal", "rlwm"}


def test_an_option_overrides_the_preset():
    given = table("deck,won,paid,loss | C,50,0,7 | A,100,-250,7 | C,50,0,7")
    options = {"choice": "deck", "reward": "won", "outcome": "loss=paid", "arms": "ABCD"}
    assert gs.read_trials(given, preset="igt_vpp", **options) == DECKS.replace(arms=tuple("ABCD"))


@pytest.mark.parametrize(
    ("preset", "text", "message"),
    [
        ("gng_m3", "keyPressed,outcome | 1,0 | 0,1", "'cue'.*--context COLUMN"),
        ("gng_m3", "cue,keyPressed,outcome | 1,go,0 | 1,stop,1", "'go' is not one of the preset's"),
        ("igt_orl", "choice,gain | 1,50 | 2,100", "--outcome loss=COLUMN"),
        ("pstRT_rlddm1", "cond,choice,RT,feedback | 1,1,850,0 | 1,2,900,1", "--rt-unit ms"),
        ("igt", "choice,gain | 1,50 | 2,100", "no preset 'igt'"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(preset, text, message):
    with pytest.raises(gs.InputError, match=message):
        gs.read_trials(table(text), preset=preset, blank="missed")


def test_transitions_that_went_the_other_way_are_refused():
    given = table("level1_choice,level2_choice,reward" + " | 1,3,1 | 2,1,0" * 10)
    with pytest.raises(gs.InputError, match="mostly lead elsewhere"):
        gs.Model.preset("ts_par7", gs.read_cohort(given, preset="ts_par7"))
    swapped = gs.read_cohort(given, preset="ts_par7", arms=[2, 1])
    model = gs.Model.preset("ts_par7", swapped, payoffs="steady")
    assert model.transitions[""] == {"2": {"A": 0.7, "B": 0.3}, "1": {"A": 0.3, "B": 0.7}}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line):
        assert main(line.split()) == 0
        return capsys.readouterr().out

    return command


@pytest.mark.parametrize("preset", PRESETS)
def test_what_a_preset_simulates_is_read_back_under_it(preset, run):
    run(f"simulate --preset {preset} --subjects 2 --trials 60 --out t.csv")
    cohort = gs.read_cohort("t.csv", preset=preset)
    truth = pd.read_csv("t.csv").iloc[0]
    model = gs.Model.preset(preset, cohort)
    model = model.replace(**{name: truth[f"true_{name}"] for name in model.free})
    assert np.isfinite(gs.infer(cohort["1"], model).log_evidence)


def test_the_presets_pay_as_their_tasks_do():
    decks = PRESETS["igt_orl"].design
    losses = sum(loss * np.array(chances) for loss, chances in decks["outcomes"]["loss"].items())
    assert 10 * (decks["mu"] + losses) == pytest.approx([-250, -250, 250, 250])
    cues = PRESETS["gng_m3"].design["outcomes"]["reward"]
    assert np.subtract(cues[1], cues[-1]).argmax(axis=1).tolist() == [1, 0, 1, 0]


def test_two_steps_from_simulation_to_regressors(run):
    priors = (
        "--prior a1=0.5 --prior a2=0.5 --prior beta1=4 --prior beta2=4 --prior pi=0 --prior lam=1"
    )
    run(f"simulate --preset ts_par7 {priors} --trials 30 --out long.csv")
    trials = gs.read_trials("long.csv")
    second = trials.choice_index[1::2] + 2 * trials.context_index[1::2] - 1
    columns = {"level1_choice": trials.choice[::2], "level2_choice": second}
    pd.DataFrame(columns | {"reward": trials.reward[1::2]}).to_csv("wide.csv", index=False)

    fit = f"--preset ts_par7 {priors} --payoffs steady --json"
    long, wide = (
        json.loads(run(f"fit {name}.csv {fit} --regressors {name}-r.csv"))["fits"][0]["parameters"]
        for name in ("long", "wide")
    )
    assert long == wide
    by_stage = pd.read_csv("long-r.csv")["prediction_error"]
    by_trial = pd.read_csv("wide-r.csv")["prediction_error_stage2"]
    np.testing.assert_array_equal(by_trial, by_stage[1::2])
    # Values start at 0. A posterior mean is a weighted sum, so it has rounding.
    assert by_trial[0] == pytest.approx(trials.reward[1], abs=1e-14)


def test_simulated_cues_and_states_have_the_means_and_transitions_asked_for(run):
    run("simulate --contexts x y --mu 0 0 1 1 --reward-values 0 1 --out cues.csv")
    cues = gs.read_trials("cues.csv")
    assert cues.contexts == ("x", "y") and (cues.reward == cues.context_index).all()
    for transitions in ("1", "1:A=1 1:B=0 2:B=1"):
        run(f"simulate --transitions {transitions} --reward-values 0 1 --out steps.csv")
        steps = gs.read_trials("steps.csv")
        assert (steps.context_index[1::2] == steps.choice_index[::2] + 1).all()
