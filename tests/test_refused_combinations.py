"""Each combination that docs/structure.md lists as refused is refused, with both parts named."""

import pytest
from scipy import stats

import gridsocl as gs

BINARY = {"reward_values": (0, 1)}
LISTED = {"reward_values": (-1, 0, 1)}
COMMON = {"common_outcomes": ["reward"]}
PLAIN = {"choice": "ABAB", "reward": [1, 0, 0, 1]}
STAGES = PLAIN | {"stage": [1, 2, 1, 2], "context": [None, "u", None, "v"]}
TIMED = PLAIN | {"rt": [0.9, 1.1, 0.8, 1.2]}
LAST_TWO = [False, False, True, True]
KNOWN = {"payoffs": [[0.3, 0.6]] * 4}
FORGONE = {"forgone": [0, 1, 1, 0]}
WATCHED = {"watched": LAST_TWO}


class Lapsing(gs.learners.PstRtRlddm1):
    def choose(self, state, trial):
        return 0.9 * super().choose(state, trial) + 0.05


# The words that the message must have, the trials, and the model.
REFUSED = [
    ("context earlier", PLAIN | {"context": "uvuv"}, {"earlier": 2}),
    ("stage forgone", STAGES | FORGONE, {}),
    ("stage watch", STAGES | WATCHED, {}),
    ("stage observer", STAGES | {"by_observer": LAST_TWO}, {}),
    ("stage payoffs", STAGES | KNOWN, {}),
    ("stage deadline", STAGES | TIMED | {"deadline": 2}, {}),
    ("stage offer", STAGES | {"offered": ["AB", "AB", "AC", "AB"]}, {}),
    ("values drift|chang", PLAIN, LISTED | {"payoffs": "drift"}),
    ("values reversal|chang", PLAIN, LISTED | {"payoffs": "reversal"}),
    ("values known", PLAIN | KNOWN, LISTED),
    ("values|categorical sigma", PLAIN, LISTED | {"sigma": stats.uniform(0.5, 1)}),
    ("values inference", PLAIN | WATCHED, LISTED | {"learner": "delta+inference"}),
    ("values mu", PLAIN, LISTED | {"mu": stats.uniform(-1, 2)}),
    ("same|common drift|chang", PLAIN, BINARY | COMMON | {"payoffs": "drift"}),
    ("same|common known", PLAIN | KNOWN, BINARY | COMMON),
    ("same|common sigma", PLAIN, COMMON | {"sigma": stats.uniform(0.5, 1)}),
    ("same|common inference", PLAIN | WATCHED, BINARY | COMMON | {"learner": "delta+inference"}),
    ("same|common mu", PLAIN, BINARY | COMMON | {"mu": stats.beta(2, 3)}),
    ("same|common forgone", PLAIN | FORGONE, BINARY | COMMON),
    ("diffusion", TIMED, BINARY | {"learner": Lapsing}),
    ("diffusion|times two", TIMED | {"arms": "ABC"}, BINARY | {"learner": "pstRT_rlddm1"}),
    (
        "diffusion|times two",
        TIMED | {"offered": ["AB", "B", "AB", "AB"]},
        BINARY | {"learner": "pstRT_rlddm1"},
    ),
]


@pytest.mark.parametrize(("words", "trials", "model"), REFUSED, ids=[row[0] for row in REFUSED])
def test_it_is_refused_by_name(words, trials, model):
    has_every_word = "(?is)" + "".join(f"(?=.*({word}))" for word in words.split())
    with pytest.raises(gs.InputError, match=has_every_word):
        gs.infer(gs.Trials(**trials), gs.Model(**model), workers=1)


def test_a_learner_with_times_is_not_averaged_with_one_without():
    with pytest.raises(gs.InputError, match="times"):
        gs.infer(gs.Trials(**TIMED), [gs.Model("pstRT_rlddm1", **BINARY), "delta"], workers=1)
