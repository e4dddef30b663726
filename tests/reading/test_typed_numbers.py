"""Numbers as other keyboards and programs write them."""

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gridsocl as gs


def table(arms, **columns):
    return pd.DataFrame({"choice": list(arms) * 2, "reward": [0, 1, 1, 0], **columns})


def test_full_width_numbers_are_read_in_an_input():
    stakes = ["０．５", "－２", "＋１ｅ２", "3"]
    trials = gs.read_trials(table("AB", stake=stakes)).with_inputs(["stake"])
    assert_array_equal(trials.inputs["stake"], [0.5, -2, 100, 3])


@pytest.mark.parametrize("arms", [("1-", "1"), ("1-", "2-"), ("0", "0.5−")])
def test_a_minus_after_an_arm_is_not_guessed_at(arms):
    with pytest.raises(gs.InputError, match="may or may not be '-"):
        gs.read_trials(table(arms))
    assert gs.read_trials(table(arms), arms=arms).arms == arms


@pytest.mark.parametrize("arms", [("1+", "1-"), ("CS+", "CS-"), ("A", "A-")])
def test_a_minus_in_a_word_is_part_of_it(arms):
    assert set(gs.read_trials(table(arms)).arms) == set(arms)
