"""Simulation-based calibration: where the truth falls in the posterior should be uniform."""

from pathlib import Path
from typing import Any

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import gridsocl as gs
from bench.cases import BINARY, GAUSSIAN, hide


class Perseverer(gs.learners.Delta):
    """A learner of a user's own, which values an arm more for having been chosen often."""

    def start(self) -> dict[str, Any]:
        return {"q": self.q0, "habit": 0.0}

    def choose(self, state: Any, trial: Any) -> Any:
        return 0.95 * gs.softmax(self.beta * state.q + np.sqrt(state.habit)) + 0.05 / trial.n_arms

    def learn(self, state: Any, trial: Any) -> dict[str, Any]:
        return super().learn(state, trial) | {"habit": 0.8 * state.habit + trial.chosen}


# The model, its arms, the kind of censoring, and how many of the trials are hidden.
CASES = {
    "nothing hidden": (GAUSSIAN, "AB", "none", 0),
    "choices": (GAUSSIAN, "AB", "choices", 6),
    "every reward": (BINARY, "AB", "rewards", 24),
    "four arms, mixed": (GAUSSIAN, "ABCD", "mixed", 18),
    "own learner, mixed": (gs.Model(Perseverer, reward_values=(0, 1)), "ABCD", "mixed", 18),
}
_TRIALS = 24


def ranks(case: str, seed: int, draws: int = 100) -> list[tuple[str, float]]:
    """The posterior probability below the truth, for one data set drawn from the prior."""
    model, arms, censoring, count = CASES[case]
    rng = np.random.default_rng([list(CASES).index(case), seed])
    played = gs.simulate(model, _TRIALS, arms=arms, seed=rng)
    trials = hide(played.trials, censoring, (1 + rng.permutation(_TRIALS)[:count]).tolist())
    posterior = gs.infer(trials, model, tolerance=0.05, workers=1)
    rows = [
        (name, float(posterior.cdf(name, played.parameters[name])))
        for name in ("alpha", "beta", "mu[A]")
    ]
    hidden = np.flatnonzero(trials.choice_hidden | trials.reward_hidden)
    if not len(hidden):
        return rows
    sample = posterior.draws(draws, seed)
    truths = {"choice": played.trials.choice_index, "reward": played.trials.reward}
    for name, mask in (("choice", trials.choice_hidden), ("reward", trials.reward_hidden)):
        if mask.any():
            row = mask.argmax()
            drawn, true = sample[name].sel(hidden_trial=row + 1).to_numpy(), truths[name][row]
            # Ties are broken at random, which keeps a discrete value's rank uniform.
            rank = (drawn < true).sum() + rng.random() * ((drawn == true).sum() + 1)
            rows.append((f"hidden {name}", rank / (draws + 1)))
    return rows


def _ranks_or_refusal(censoring: str, seed: int) -> list[tuple[str, str, float]]:
    try:
        return [(censoring, *row) for row in ranks(censoring, seed)]
    except gs.LimitError:
        return [(censoring, "refused", np.nan)]


def run(out: Path, data_sets: int = 1000) -> None:
    jobs = (
        joblib.delayed(_ranks_or_refusal)(kind, seed) for kind in CASES for seed in range(data_sets)
    )
    rows = [row for found in joblib.Parallel(-1)(jobs) for row in found]
    table = pd.DataFrame(rows, columns=["censoring", "quantity", "rank"])
    print(f"refused: {table['rank'].isna().sum()} of {data_sets * len(CASES)}")
    groups = table.dropna().groupby(["censoring", "quantity"], sort=False)["rank"]
    summary = groups.agg(
        coverage_50=lambda rank: (abs(rank - 0.5) < 0.25).mean(),
        coverage_94=lambda rank: (abs(rank - 0.5) < 0.47).mean(),
        ks_p=lambda rank: stats.kstest(rank, "uniform").pvalue,
    )
    summary.to_csv(out / "calibration.csv")
    print(summary.round(3).to_string())

    quantities = ["alpha", "beta", "mu[A]", "hidden choice", "hidden reward"]
    figure, axes = plt.subplots(
        5, 5, figsize=(10, 7), sharex=True, sharey=True, layout="constrained"
    )
    for (row, column), ax in np.ndenumerate(axes):
        key = list(CASES)[row], quantities[column]
        ax.set(
            title=key[1] if row == 0 else "",
            ylabel=key[0].replace(", ", ",\n") if column == 0 else "",
        )
        ax.set_frame_on(key in groups.groups)
        if key in groups.groups:
            ax.axhspan(*stats.binom.interval(0.99, data_sets, 1 / 20), color="lightgrey")
            ax.hist(groups.get_group(key), 20, (0, 1), histtype="step", color="#0072B2", lw=1.5)
    figure.supxlabel("posterior probability below the truth (grey: 99% of bins under uniformity)")
    figure.savefig(out / "calibration.png", dpi=90)
