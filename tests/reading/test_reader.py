import numpy as np
import pandas as pd
import pytest

import gridsocl as gs
from gridsocl.reading import tables

CLEAN = "trial,choice,reward\n1,Früh,1.5\n2,Spät,-2\n3,,0.25\n4,Früh,\n5,Spät,3\n6,Spät,1\n"
EXPECTED = gs.Trials(["Früh", "Spät", None, "Früh", "Spät", "Spät"], [1.5, -2, 0.25, None, 3, 1])
SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode(),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "empty column": CLEAN.replace(",", ",,").encode(),
    "decomposed accents": CLEAN.replace("6,Spät", "6,Spa\u0308t").encode(),
    "title": f"Choice and reward, by trial\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n3", "\n\n,,\n3").encode() + b",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n").replace("reward,", "reward").encode(),
    "case and padding": CLEAN.replace("choice", " CHOICE ").replace("5,Spät", "5, SPÄT ").encode(),
    "repeated header": CLEAN.replace("\n4", "\ntrial,choice,reward\n4").encode(),
    "not available": CLEAN.replace(",,", ",NA,").replace("Früh,\n", "Früh,n/a\n").encode(),
}


@pytest.fixture
def file(tmp_path):
    def write(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("kind", SAVED)
def test_files_as_people_save_them(kind, file):
    assert gs.read_trials(file(SAVED[kind])) == EXPECTED


def test_workbooks_frames_and_dicts(tmp_path):
    frame = EXPECTED.to_frame()
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    for source in (tmp_path / "t.xlsx", frame, frame.to_dict("list"), frame.set_index("trial")):
        assert gs.read_trials(source) == EXPECTED


def test_ids_stay_text_and_numbers_are_one_arm(file):
    path = file("subjID,choice,outcome\n007,1,-1\n7,1.0,1\nNA,0,1\nNA,-1,-1\n")
    cohort = gs.read_cohort(path)
    assert list(cohort) == ["007", "7", "NA"] and cohort["7"].arms == ("-1", "0", "1")
    assert cohort["007"].reward.tolist() == [-1]
    assert list(gs.read_cohort(path, where={"subjID": "7"}, arms=[0, 1])) == ["7"]


def test_blocks_may_interleave_and_combine(file):
    path = file(
        "run,state,who,choice,reward\n1,a,me,1,0\n1,b,me,2,1\n1,a,me,2,1\n2,a,me,1,0\n2,a,dem,1,0\n"
    )
    trials = gs.read_trials(path, block=["run", "state"], where={"who": "me"})
    assert trials.blocks == ("1/a", "1/b", "2/a") and trials.block_index.tolist() == [0, 1, 0, 2]
    assert len(gs.read_trials(path).blocks) == 2
    assert len(gs.read_trials(path, block="none").blocks) == 1


def test_a_session_is_part_of_the_blocks_and_stays_in_the_table(file):
    path = file("session,block,choice,reward\na,1,A,0\na,2,B,1\nb,1,A,1\n")
    cohort = gs.read_cohort(path, session="session")
    assert cohort["t"].blocks == ("a/1", "a/2", "b/1") and list(cohort.table["session"]) == [*"aab"]
    for block in ("none", "session"):
        assert gs.read_trials(path, session="session", block=block).blocks == ("a", "b")


def test_files_name_their_subjects(file):
    events = "onset\tresponse\toutcome\n1\tleft\t1\n2\tn/a\tn/a\n3\tright\t0\n"
    names = [
        "sub-01_run-1_events.tsv",
        "sub-01_run-2_events.tsv",
        "sub-02_run-1_events.tsv",
        "ann.tsv",
    ]
    cohort = gs.read_cohort([file(events, name) for name in names], blank="missed")
    assert {subject: len(t.blocks) for subject, t in cohort.items()} == {"01": 2, "02": 1, "ann": 1}


def test_rewards_as_words(file):
    trials = gs.read_trials(
        file("choice,reward\nA,Win\nB,LOSS\n"), reward_values={"win": 1, "Loss": -1}
    )
    assert trials.reward.tolist() == [1, -1]


def test_a_blank_trial_in_a_two_column_file_is_kept(file):
    trials = gs.read_trials(file("choice,reward\nA,1\n\n,\nB,0\n"), blank="unseen")
    assert trials.choice == ["A", None, "B"]


def test_rows_that_are_not_trials_are_left_out(file):
    assert (
        len(
            gs.read_trials(
                file("block,choice,reward,key\n,,,space\n1,A,1,\n1,B,0,\n"), choice="choice"
            )
        )
        == 2
    )


@pytest.mark.parametrize("code", ["timeout", "999", "0"])
def test_a_marked_miss_loses_its_reward_and_real_rewards_stay(code, file):
    path = file(f"choice,reward\n1,0\n{code},0\n2,1\n")
    trials = gs.read_trials(path, missing=[code], blank="missed")
    assert trials.arms == ("1", "2") and trials.missed.tolist() == [False, True, False]
    np.testing.assert_array_equal(trials.reward, [0, np.nan, 1])
    assert gs.read_trials(path, arms=[1, 2], blank="missed") == trials


def test_a_reward_code_is_hidden_when_named(file):
    path = file("choice,reward\n1,0\n1,-999\n2,1\n")
    assert gs.read_trials(path, missing=-999).reward_hidden.tolist() == [False, True, False]
    assert gs.read_trials(path, missing=[]).reward[1] == -999


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("choice,reward\n", "no trials"),
        ("choice,reward\nA,1\nB,0\nA.,1\n", "row 4 the choice 'A.' may or may not be 'A'"),
        ("trial,choice,reward\n1,A,1\n2,B,3\nTotal,,4\n", "row 4 there is a total"),
        ("a,b\n1,2\n", r"choice column was not found.*a, b.*--choice"),
        ("choice,action,reward\n1,2,3\n", "could be 'choice' or 'action'"),
        ("choice,reward,reward\n1,2,3\n", "Several columns"),
        ("run,block,choice,reward\n1,1,A,0\n1,2,B,0\n2,1,A,0\n", "could be 'run' or 'block'"),
        ("trial,choice,reward\n1,A,1\n2,,\n3,B,0\n", r"row 3 there is neither.*--blank"),
        ("choice,reward\nA,1\nno response,1\nB,0\n", "row 3 the choice marks no response, yet"),
        ("choice,reward\n1,1\n999,0\n2,0\n", "row 3 the choice '999' looks like a code"),
        ("choice,reward\n1,1\n0,\n2,0\n", "row 3 the choice '0' looks like a code"),
        ("choice,reward\n1,1\nslow,0\n2,0\n", "row 3 the choice 'slow' looks like a code"),
        ("choice,reward\n1,1\n2,999\n2,0\n", "row 3 the reward 999 looks like a code"),
        ("choice,reward\n1,1\n2,inf\n", "row 3 the reward 'inf' is not a finite"),
        ("choice,reward\n1,1\n2,Win\n", "row 3 the reward 'Win'"),
        ("choice,reward\n1,1\n2,1,5\n", "Row 3 has more cells"),
        ('choice,reward\n1,"1,000"\n2,5\n', "row 2 the comma"),
        ("trial,choice,reward\n1,A,1\n1,B,0\n", "row 3 the trial number repeats"),
        ("trial,choice,reward\n2,A,1\n1,B,0\n", "row 3 the trial number repeats or goes back"),
        ("subject,choice,reward\n1,A,1\n,B,0\n", "row 3 the subject is empty"),
        ("subject,choice,reward\n1,A,1\n2,B,0\n", "2 subjects"),
    ],
)
def test_messages_name_the_cause(text, message, file):
    with pytest.raises(gs.InputError, match=f"(?s){message}"):
        gs.read_trials(file(text))


def test_limits(file, monkeypatch):
    with pytest.raises(gs.InputError, match="limit is 64"):
        gs.read_trials(pd.DataFrame({"choice": range(100), "reward": 0}))
    monkeypatch.setattr(tables, "MAX_ROWS", 10)
    with pytest.raises(gs.InputError, match="limit is 10"):
        gs.read_trials(file("choice,reward\n" + "A,1\nB,0\n" * 50))
