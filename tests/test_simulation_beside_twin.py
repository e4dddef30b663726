"""How often `simulate` plays each history of a tiny block, beside the twin's probability of it."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gridsocl as gs
from tests import twin
from tests.twin import design

BLOCKS = 6000
FALSE_ALARM = 1e-6
BINARY = {"reward_values": (0, 1)}
LEADS = {"A": {"u": 0.8, "v": 0.2}, "B": {"u": 0.35, "v": 0.65}}
TWO_STEP = {"a1": 0.8, "a2": 0.7, "beta1": 5, "beta2": 3, "pi": 0.5, "w": 0.6, "lam": 0.5}
RACE = {"a": 1.6, "tau": 0.3, "v": 2.5, "alpha": 0.7}
LOSSES = {"Arew": 0.6, "Apun": 0.8, "R": 2, "P": 1.5}
DRIFT = {"payoffs": "drift", "change_rate": 0.6}

# A block's design, and the model that plays it.
TASKS = {
    "drift by context, and no feedback": (
        {"context": list("uvuu"), "feedback": [True, True, True, False]},
        gs.Model(alpha=0.7, beta=4, **BINARY, **DRIFT),
    ),
    "a listed reward": (
        {"context": list("uvu")},
        gs.Model(alpha=0.7, beta=2, reward_values=(-1, 0, 1)),
    ),
    "a listed loss": (
        {"outcomes": {"loss": [None] * 2}},
        gs.Model("bandit4arm_4par", outcomes={"loss": [-2, -1, 0]}, **BINARY, **LOSSES),
    ),
    "a Gaussian loss": (
        {"outcomes": {"loss": [None] * 2}},
        gs.Model(
            "bandit4arm_4par",
            outcomes={"loss": gs.Outcome(mu=stats.norm(-1, 1.2), sigma=0.8)},
            **BINARY,
            **LOSSES,
        ),
    ),
    "two stages that drift": (
        {"stage": [1, 2] * 2, "context": ["s", None] * 2, "contexts": [["s"], ["u", "v"]]},
        gs.Model("ts_par7", transitions=LEADS, **BINARY, **TWO_STEP, **DRIFT),
    ),
    "times": ({"deadline": [1.2, 0.9]}, gs.Model("pstRT_rlddm1", **BINARY, **RACE)),
}


def _hidden(columns, n_blocks=1, **more):
    """Blocks of that design, with all that the learner did and got hidden."""
    size = len(next(iter(columns.get("outcomes", columns).values())))
    tiled = {
        name: {key: each * n_blocks for key, each in column.items()}
        if name == "outcomes"
        else column * (1 if name == "contexts" else n_blocks)
        for name, column in columns.items()
    }
    blank = [None] * size * n_blocks
    block = np.arange(n_blocks).repeat(size)
    return gs.Trials(blank, blank, "AB", block=block, blank="unseen", **tiled, **more)


def _by_history(rows, weight, model):
    """The weighted sum of a score, and of its square, for each history of listed values.

    `rows` has each row's context, choice and outcomes. The score is a smooth function of the
    Gaussian ones, and 1 if there are none.
    """
    listed = []
    score = np.ones(len(weight))
    for context, choice, outcomes in rows:
        listed += [context, choice]
        for name, values in outcomes.items():
            if name == "reward" or model.outcomes[name].values:
                listed.append(np.nan_to_num(values, nan=np.inf))
            else:
                score = score * special.expit(values)
    sums = pd.DataFrame({"score": weight * score, "square": weight * score**2})
    return sums.groupby([1.0 * each for each in listed]).sum()


def _expected(trials, model):
    levels = twin.solve(trials, model).levels[0][1:]
    last = levels[-1]

    def whole(values):
        return values.repeat(last.n_paths // len(values))

    rows = [
        (whole(each.context), whole(each.choice), {n: whole(v) for n, v in each.outcomes.items()})
        for each in levels
    ]
    return _by_history(rows, last.joint[:, 0], model)


def _counted(played, model, is_counted=True):
    size = len(played) // BLOCKS
    context = np.zeros(len(played)) if played.context_index is None else played.context_index
    outcomes = design.outcomes(played)
    rows = [
        (
            context[row::size],
            played.choice_index[row::size],
            {name: column[row::size] for name, column in outcomes.items()},
        )
        for row in range(size)
    ]
    return _by_history(rows, np.full(BLOCKS, 1 / BLOCKS) * is_counted, model)["score"]


def _assert_alike(found, true):
    """Pearson's test, on the histories that should come up five times or more."""
    assert set(found.index[found > 0]) <= set(true.index[true["score"] > 0])
    true = true[true["score"] ** 2 / true["square"] * BLOCKS >= 5]
    gaps = found.reindex(true.index, fill_value=0) - true["score"]
    assert len(true) >= 4
    assert (BLOCKS * gaps**2 / true["square"]).sum() < stats.chi2.isf(FALSE_ALARM, len(true))


@pytest.mark.parametrize("name", TASKS)
def test_each_history_is_played_as_often_as_the_twin_says(name):
    columns, model = TASKS[name]
    played = gs.simulate(model, _hidden(columns, BLOCKS)).trials
    is_in_time = ~played.late.reshape(BLOCKS, -1).any(axis=1)
    _assert_alike(_counted(played, model, is_in_time), _expected(_hidden(columns), model))


def test_quick_and_late_responses_are_played_as_often_as_the_twin_says():
    columns, model = TASKS["times"]
    played = gs.simulate(model, _hidden(columns, BLOCKS)).trials
    is_quick = (played.rt.reshape(BLOCKS, 2) < 0.7).all(axis=1)
    true = _expected(_hidden({"deadline": [0.7, 0.7]}), model)
    _assert_alike(_counted(played, model, is_quick), true)

    is_first_late = (played.late.reshape(BLOCKS, 2) == [True, False]).all(axis=1)
    true = _expected(_hidden(columns, missed=[True, False]), model)
    _assert_alike(_counted(played, model, is_first_late), true)
