import json
from pathlib import Path

import numpy as np

import gridsocl as gs

INPUTS = Path(__file__).parent / "reading" / "inputs"
REFERENCE = Path(__file__).parent / "reference"


def reference_case(name):
    expected = json.loads((REFERENCE / f"{name}.json").read_text())
    return gs.read_trials(
        REFERENCE / f"{name}.csv", blank="unseen", arms=expected.get("arms")
    ), expected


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
