"""How well are real people's hidden rewards and choices filled in? Run it with the data folder."""

import logging
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from scipy import stats

import gridsocl as gs

logging.getLogger("gridsocl").setLevel(logging.ERROR)  # these learners pass over some rows
data = Path(sys.argv[1])
najar = gs.read_cohort(
    data / "najar2020_exp1.csv",
    subject="expid",
    block="state",
    choice="cgb",
    reward="out",
    watched={"id": "dem"},
)
palminteri = gs.read_cohort(data / "palminteri2017_complete.csv", block="pair", forgone="forgone")
gershman = gs.read_cohort(data / "gershman2018_exp2.csv")

USUAL = ["delta", "asymmetric", "delta+sticky", "wsls", "random"]
# The cohort, a learner that suits its task, how many people, what is hidden, and what share of it.
CASES: dict[str, tuple] = {
    "Najar, 20% of rewards": (najar, "symmetric+sticky", 24, "rewards", 0.2),
    "Najar, all rewards": (najar, "symmetric+sticky", 10, "rewards", 1.0),
    "Najar, 20% of choices": (najar, "symmetric+sticky", 24, "choices", 0.2),
    "Palminteri, 20% of rewards": (palminteri, "confirmation", 10, "rewards", 0.2),
    "Gershman, 20% of rewards": (gershman, "ucb", 10, "rewards", 0.2),
    "Gershman, 80% of rewards": (gershman, "ucb", 8, "rewards", 0.8),
}


def gain_over(check: gs.HoldoutCheck, other: gs.HoldoutCheck) -> str:
    """In the first score, with a standard error over people. Both hid the same values."""
    score = check.scores()["score"][0]
    ours, theirs = (
        each.scores().query("score == @score", local_dict={"score": score}).groupby("subject")
        for each in (check, other)
    )
    gaps = (ours["model"].mean() - theirs["model"].mean()) * (-1 if score == "CRPS" else 1)
    return f"{gaps.mean():.3f} ± {gaps.sem():.3f} in the {score}"


def run(title: str, case: tuple, **bandit: Any) -> dict[str, gs.HoldoutCheck]:
    cohort, suited, people, hide, share = case
    sample = dict(list(cohort.items())[:people])
    delta = gs.Model.from_data(cohort, **bandit)
    models: dict[str, Any] = {
        "delta alone": delta,
        "six learners": [delta, *USUAL[1:], suited],
        "no learning": delta.with_learner("random"),
    }
    checks = {
        name: gs.holdout_check(sample, model, hide, share, tolerance=0.2)
        for name, model in models.items()
    }
    several = checks["six learners"]
    print(f"\n{title}; left out: {[check.failed for check in checks.values()]}")
    print(pd.concat({name: check.summary() for name, check in checks.items()}).round(3).to_string())
    print("six learners over delta alone:", gain_over(several, checks["delta alone"]))
    print("six learners over no learning:", gain_over(several, checks["no learning"]))
    print("mean probabilities:", several.data["probability"].to_pandas().mean().round(2).to_dict())
    print(pd.concat({n: checks[n].calibration() for n in list(models)[:2]}).round(2).to_string())
    return checks


figure, axes = plt.subplots(2, 3, figsize=(12.5, 8.4), layout="constrained")
for (title, case), ax in zip(CASES.items(), axes.flat, strict=True):
    checks = run(title, case)
    part = case[3].removesuffix("s")
    for shade, name in enumerate(["six learners", "delta alone"]):
        gs.plots.plot_calibration(checks[name], part, ax, shade, name).set_title(title)
figure.savefig("hidden_values.png", dpi=80)

# Najar's arms win 30% or 70% of the time. This prior on their means has the same mean and sd.
narrow = stats.beta(2.625, 2.625, loc=-1, scale=2)
run("Najar, all rewards, with a narrower prior", CASES["Najar, all rewards"], mu=narrow)
