import json
from pathlib import Path

import numpy as np

import gridsocl as gs
from tests import brute_force

INPUTS = Path(__file__).parent / "reading" / "inputs"
REFERENCE = Path(__file__).parent / "reference"


def reference_case(name):
    expected = json.loads((REFERENCE / f"{name}.json").read_text())
    return gs.read_trials(
        REFERENCE / f"{name}.csv", blank="unseen", arms=expected.get("arms")
    ), expected


_ANSWERS = {}


def twin(trials, model, size=40, **constants):
    """The brute-force answer for trials with none missed."""
    key = trials.to_frame().to_csv(), trials.arms, model, size
    _ANSWERS[key] = _ANSWERS.get(key) or brute_force.solve(
        [None if arm < 0 else int(arm) for arm in trials.choice_index],
        [None if np.isnan(reward) else reward for reward in trials.reward],
        len(trials.arms),
        dict(model.priors) | constants,
        model.mu,
        model.q0,
        model.sigma,
        model.reward_values,
        trials.block_index.tolist(),
        size,
    )
    return _ANSWERS[key]


def moments(posterior):
    return posterior.summary()[["mean", "sd"]].to_numpy()


def gap(posterior, expected, log_evidence):
    """The error as `Posterior.error` defines it."""
    expected = np.asarray(expected)
    free = expected[:, 1] > 1e-12
    gaps = np.abs(moments(posterior) - expected)[free] / expected[free, 1:]
    return max(gaps.max(initial=0), abs(posterior.log_evidence - log_evidence))


def gap_between(posterior, other):
    return gap(posterior, moments(other), other.log_evidence)


def round_trip(result, tmp_path):
    result.save(tmp_path / "r.h5")
    loaded = gs.load(tmp_path / "r.h5")
    assert loaded == result and repr(loaded) == repr(result)
    loaded.plot().savefig(tmp_path / "r.png", dpi=30)
