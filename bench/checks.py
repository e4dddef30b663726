"""How often the predictive check rejects the delta rule, under payoffs that change."""

import itertools
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

import gridsocl as gs


def _outside(payoffs: str, is_known: bool, learner: str, seed: int) -> pd.Series:
    """For a study of ten people with 120 trials each: whether each statistic is out of range."""
    rng, cohort = np.random.default_rng([is_known, seed]), {}
    model = gs.Model(learner, reward_values=(0, 1), payoffs=payoffs)
    for person in range(10):
        truth = {"alpha": rng.uniform(0.1, 0.7), "beta": rng.uniform(2, 8)}
        truth |= {"stickiness": 1.0} if learner == "sticky" else {}
        played = gs.simulate(model, 120, seed=rng, **truth)  # type: ignore[arg-type]
        known = np.asarray(played.means) if is_known else None
        cohort[person] = gs.Trials(played.trials.choice, played.trials.reward, "AB", payoffs=known)
    table = gs.predictive_check(cohort, workers=1).summary()
    return (table["observed"] < table["low"]) | (table["observed"] > table["high"])


def run(out: Path, studies: int = 50) -> None:
    rows = {}
    for case in itertools.product(("reversal", "drift"), (False, True), ("delta", "sticky")):
        found = joblib.Parallel(-1)(joblib.delayed(_outside)(*case, s) for s in range(studies))
        rows[case] = pd.DataFrame(found).mean()
    print(pd.DataFrame(rows).T.rename_axis(["payoffs", "schedule known", "true learner"]))
