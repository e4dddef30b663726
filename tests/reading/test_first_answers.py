"""The first answer to a question is right, or else it leaves the table as it is."""

import numpy as np
import pandas as pd
import pytest

import gridsocl as gs
from bench.lab_tables import drawn_case
from bench.reader import is_among
from gridsocl.reading import OpenQuestions
from gridsocl.reading.asking import EVEN
from gridsocl.reading.said import as_said, merged
from tests.reading.test_misreadings import played
from tests.reading.test_questions import questions_in

# Each drawn table holds a column or an arm that invites a wrong answer.
TEMPTING = {
    "two equal halves": (30043, ()),
    "an unshown outcome that looks forced": (30073, ()),
    "an unshown outcome that looks like a cue": (10090, ()),
    "being correct, which has one arm of its own": (30076, ()),
    "a real arm that happens never to pay": (10176, ()),
    "levels that differ by chance": (11084, ()),
    "one person's schedule, which looks like practice": (30013, ("people",)),
    "a schedule that looks like people": (30026, ("forced",)),
    "being correct, among misses": (30013, ("missed",)),
    "switches, among misses": (30035, ("missed",)),
    "reversals, for a learner who sees both outcomes": (30023, ("forgone",)),
    "an unshown outcome that carries each person's level": (10015, ("levels",)),
    "practice that looks forced": (10005, ("practice",)),
    "the other arm's outcome, which looks like a loss": (10013, ("forgone",)),
    "forced trials that look like practice": (50006, ("forced",)),
    "errors, which look forced": (50260, ()),
    "long blocks that look like people": (30000, ("blocks", "cues")),
    "errors that never pay, which look missed": (90299, ()),
    "errors among four arms, which look forced": (90027, ("forced",)),
}


@pytest.mark.parametrize("name", TEMPTING)
def test_no_first_answer_is_a_wrong_change(name):
    case = drawn_case(*TEMPTING[name])
    right = merged(as_said(case.given), as_said(case.right))
    right.setdefault("block", ["block"])
    try:
        gs.read_cohort(case.table, **case.given)
        questions = []
    except OpenQuestions as error:
        questions = error.questions
    for question in questions:
        first = question.answers[0].options
        if "ignore" in first or "arms" in first or first.get("centre") == "none":
            assert EVEN in question.seen and len(question.answers) > 1
        else:
            assert is_among(first, right)


def test_an_even_question_about_an_arm_has_whole_answers():
    table = played(120).replace({"choice": {"A": 1, "B": 2}})
    table.loc[::4, ["choice", "reward"]] = 3, 0
    (question,) = questions_in(table)
    assert list(question) == ["--arms 1 2 3", "--missing 3 --blank missed"]
    assert [gs.read_trials(table, **each).missed.sum() for each in question.values()] == [0, 30]


def test_scattered_misses_are_no_phase():
    case = drawn_case(10005, ("missed",))
    (question,) = questions_in(case.table, **case.given)
    assert f"--missed {case.right['missed'][0]}" in question


def test_sides_are_found_beside_a_forgone_column_for_each():
    case = drawn_case(10001, ("practice", "sides"))
    table = case.table.assign(other_1=np.nan, other_2=np.nan)
    questions = questions_in(table, forgone=["other_1", "other_2"], **case.given)
    assert any(f"--sides {' '.join(case.right['sides'])}" in question for question in questions)


def test_a_two_step_file_is_offered_its_preset():
    table = pd.DataFrame({"level1_choice": [1, 2, 1], "level2_choice": [2, 3, 3], "reward": 1})
    (question,) = questions_in(table.assign(subjID=1))
    assert next(iter(question)) == "--preset ts_par7"
    assert len(gs.read_trials(table, **question["--preset ts_par7"])) == 6
    assert "--preset ts_par7" not in questions_in(table)[0]
