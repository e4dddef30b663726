"""Default fits beside references that are easy to miss: second modes, guessers and a thin ridge."""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import gridsocl as gs

FOLDER = Path(__file__).parents[1] / "tests" / "reference" / "pitfalls_groups"


class TwoRates(gs.Learner):
    """The sum of two traces of reward. They are so alike that their rates can almost swap."""

    first = stats.uniform(0, 1)
    second = stats.uniform(0, 1)
    beta = stats.uniform(0, 10)

    def start(self) -> dict[str, Any]:
        return {"q": 0, "u": 0}

    def choose(self, state: Any, trial: Any) -> Any:
        return gs.softmax(self.beta * (state.q + state.u))

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        target = np.where(trial.chosen, trial.reward, 0)
        rate = np.where(trial.chosen, self.second, 0.6 * self.second)
        return {
            "q": (1 - self.first) * state.q + self.first * target,
            "u": (1 - rate) * state.u + rate * target,
        }


def read(name: str) -> tuple[dict[str, gs.Trials], gs.Model, dict[str, Any]]:
    """A case's people, its model, and its reference figures."""
    case = json.loads((FOLDER / f"{name}.json").read_text())
    table = pd.read_csv(FOLDER / f"{name}.csv.gz")
    people = {
        str(subject): gs.Trials(rows["choice"], rows["reward"], [0, 1])
        for subject, rows in table.groupby("subject")
    }
    learner = TwoRates if case["learner"] == "TwoRates" else case["learner"]
    return people, gs.Model(learner, **case["model"]), case


def worst_ratio(fit: Any, case: dict[str, Any]) -> float:
    """The largest gap from the reference, over the stated error plus the reference's own."""

    def gap(table: pd.DataFrame, figures: dict) -> float:
        true = pd.DataFrame(figures).T
        return float(
            (table.loc[true.index, true.columns] - true).div(true["sd"], axis=0).abs().max().max()
        )

    if "group" in case:
        pairs = [
            (gap(fit.summary(), case["group"]), fit.error),
            (abs(fit.log_evidence - case["log_evidence"]), fit.evidence_error),
        ]
        if "first_person" in case:
            pairs.append((gap(fit.subjects().loc["0"], case["first_person"]), fit.error))
    else:
        pairs = [
            (gap(fit.summary(), case["parameters"]), fit.error),
            (abs(fit.log_evidence_of_choices - case["log_evidence_of_choices"]), fit.error),
        ]
    return max(found / (stated + case["reference_error"]) for found, stated in pairs)


def run() -> None:
    for path in sorted(FOLDER.glob("*.json")):
        people, model, case = read(path.stem)
        start = time.process_time()
        fit = gs.fit_group(people, model) if "group" in case else gs.infer(people["0"], model)
        print(
            f"{path.stem:14} {time.process_time() - start:5.1f} s, error {fit.error:.3f}, "
            f"{worst_ratio(fit, case):.2f} of the allowed gap"
        )
