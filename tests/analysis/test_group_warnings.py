"""What a comparison of groups says while it works."""

import gridsocl as gs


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
