"""Files of release 0.2. They stand for what users have stored, and are never regenerated."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gridsocl as gs
from gridsocl.storage import format_2

FOLDER = Path(__file__).parent / "format_2"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
POSTERIORS = [name for name in EXPECTED if name.startswith("posterior")]
ANALYSES = sorted(EXPECTED.keys() - {*POSTERIORS, "cohort"})


def load(name):
    return gs.load(FOLDER / f"{name}.h5")


def assert_summary_is_kept(result, name):
    """A summary may gain columns, and those that it had keep their numbers."""
    found = result.summary().select_dtypes("number").to_numpy(float)
    for column in np.array(EXPECTED[name]["summary"], float).T:
        assert any(np.allclose(column, ours, rtol=1e-6, equal_nan=True) for ours in found.T)


def test_every_file_is_tested():
    assert {path.stem for path in FOLDER.glob("*.h5")} == {*EXPECTED, "observer", "network"}


@pytest.mark.parametrize("name", POSTERIORS)
def test_a_posterior_keeps_its_numbers_and_answers_every_query(name, tmp_path):
    fit, expected = load(name), EXPECTED[name]
    assert_allclose(fit.summary(), expected["summary"], rtol=1e-6, atol=1e-9)
    assert (fit.log_evidence, fit.error) == (expected["log_evidence"], expected["error"])
    # Queries replay a sample of the paths, which is redrawn where the trials were hidden.
    table, slack = fit.regressors(), 0.05 if fit.methods else 0.002
    for column, values in expected["regressors"].items():
        assert_allclose(table[column], np.array(values, float), atol=slack)

    shape = len(fit.trials), len(fit.trials.arms)
    assert fit.beliefs()["mean"].shape == fit.choices().shape == fit.means()["mean"].shape == shape
    assert len(fit.rewards()["mean"]) == fit.trials.reward_hidden.sum()
    inputs = dict.fromkeys(fit.model.inputs, 1)
    assert float(fit.predict(inputs=inputs)["choice"].sum()) == pytest.approx(1)
    assert_allclose(fit.best_arm().sum("arm"), 1)
    assert fit.draws(8).sizes["chain"] == 4
    assert float(fit.joint(*fit.model.free[:2]).sum()) == pytest.approx(1)
    assert list(fit.map().index) == list(fit.quantile(0.5)["parameter"]) == fit.parameters
    assert fit.model.free[0] in repr(fit) and fit.model.free[0] in fit._repr_html_()
    assert fit.plot().axes
    fit.save(tmp_path / "again.h5")
    assert gs.load(tmp_path / "again.h5") == fit


@pytest.mark.parametrize("name", POSTERIORS)
def test_a_posterior_answers_from_the_past_alone(name):
    fit = load(name)
    assert np.isfinite(fit.scores()).all()
    assert len(fit.observer_regressors()) == len(fit.trials)


def test_a_built_in_learner_is_todays():
    assert load("posterior_seen").model.rule == gs.Model("delta").rule


def test_a_cohort():
    cohort = load("cohort")
    assert_summary_is_kept(cohort, "cohort")
    assert np.isfinite(cohort.regressors()["prediction_error"]).any()
    assert repr(cohort) and cohort.plot().axes


@pytest.mark.parametrize("name", ANALYSES)
def test_an_analysis(name):
    result = load(name)
    assert_summary_is_kept(result, name)
    assert repr(result) and result._repr_html_() and result.to_dict() and result.plot().axes
    if name in ("group", "group_formula"):
        assert np.isfinite(result.regressors()["prediction_error"]).any()


def test_an_observer_goes_on():
    observer = load("observer")
    size = len(observer)
    observer.update(observer.arms[0], None)
    assert len(observer.trials) == size + 1
    assert float(observer.predict()["choice"].sum()) == pytest.approx(1)
    assert np.isfinite(observer.beliefs()).all()


def test_a_network():
    assert np.isfinite(load("network")(np.ones((1, 3)))).all()


@pytest.mark.parametrize(
    ("states", "learn", "belief", "regressors"),
    [
        ("v", lambda p, s, t: {"v": s.v + t.chosen * p.alpha * (t.reward - s.v)}, "v", 2),
        ("q", lambda p, s, t: {"q": np.where(t.chosen, 0.7 * s.q + 0.3 * t.reward, s.q)}, "q", 2),
        ("q", lambda p, s, t: {"q": s.q + t.chosen * (np.tanh(t.reward) - s.q)}, "q", 1),
        ("nv", lambda p, s, t: {"n": s.n + t.chosen, "v": s.v + t.reward - s.v}, None, 1),
    ],
)
def test_a_stored_learner_keeps_a_prediction_error_only_if_it_has_one(
    states, learn, belief, regressors
):
    methods = {
        "start": lambda p: dict.fromkeys(states, p.q0),
        "choose": lambda p, s, t: gs.softmax(p.beta * s[states[-1]]),
        "learn": learn,
        "belief": None,
        "regressors": lambda p, s, t: {},
    }
    stored = json.loads(gs.Model(type("Mine", (gs.learners.Delta,), methods)).to_json())
    del stored["rule"]["graph"]["belief"], stored["rule"]["graph"]["regressors"]
    migrated = format_2.with_current_model(xr.Dataset(attrs={"model": json.dumps(stored)}))
    graph = gs.Model.from_json(migrated.attrs["model"]).rule.graph
    assert graph.belief == belief
    assert list(dict(graph.regressors)) == [f"{states[0]}_chosen", "prediction_error"][:regressors]
