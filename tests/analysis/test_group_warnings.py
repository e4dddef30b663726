"""What a comparison of groups, or a report, says while it works."""

import numpy as np
import pytest

import gridsocl as gs
from gridsocl.analysis.group_model import GroupModel
from gridsocl.engine.pooling.shrinking import Shrinking


def test_unused_rows_are_named_once_for_each_learner_and_comparison(caplog):
    forgone = [[None, 1], [0, None], [None, 1], [0, None]]
    trials = gs.Trials([0, 1, 0, 1], [0, 1, 1, 1], [0, 1], forgone=forgone)
    models = {
        "slow": gs.Model(reward_values=(0, 1), alpha=0.2),
        "other": gs.Model("counterfactual", reward_values=(0, 1), beta=2),
    }
    for _ in range(2):
        caplog.clear()
        gs.compare_groups({"a": trials, "b": trials}, models, tolerance=0.5, workers=1)
        said = [message for message in caplog.messages if "does not learn" in message]
        assert said == ["The learner 'delta' does not learn from the forgone rewards."]


def test_a_persons_error_that_cannot_be_computed_is_no_success(monkeypatch):
    of_unit = Shrinking._unit

    def spoilt_for_the_second(self, picks, unit, index):
        found = of_unit(self, picks, unit, index)
        found.errors[0][:] *= np.nan if index == 1 else 1
        return found

    monkeypatch.setattr(Shrinking, "_unit", spoilt_for_the_second)
    trials = gs.Trials([0, 1, 1, 1], [0, 1, 1, 0], [0, 1])
    model = gs.Model(reward_values=(0, 1), alpha=0.2)
    with pytest.raises(gs.LimitError, match="cannot be computed"):
        gs.fit_group({"a": trials, "b": trials}, model, tolerance=0.5, workers=1)


def test_a_report_warns_once_and_fits_each_group_once(caplog, monkeypatch, tmp_path):
    trials = gs.Trials([0, 1], [0, 1], forgone=[[None, 1], [0, None]])
    model = gs.Model(reward_values=(0, 1), alpha=0.2)
    rival = gs.Model("counterfactual", reward_values=(0, 1), beta=2)
    pooled = []
    pool = GroupModel.pool

    def counted(group, *limits):
        pooled.append(group.model.learner)
        return pool(group, *limits)

    monkeypatch.setattr(GroupModel, "pool", counted)
    monkeypatch.setattr("gridsocl.reporting.steps.sections", lambda study: [])  # Drawing is slow.
    cohort = {"a": trials, "b": trials}
    assert not gs.report(
        cohort, tmp_path / "r.html", model, rivals=[rival], studies=0, tolerance=0.5
    )
    assert pooled == ["delta", "counterfactual"]
    assert sum("does not learn" in message for message in caplog.messages) == 1
