"""Simulation-based calibration: where the truth falls in the posterior should be uniform."""

from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import gridsocl as gs
from bench.cases import CENSORING, hide

# The paper's model with closer arms: at +-10 nearly every hidden choice is certain.
MODEL = gs.Model(mu=stats.uniform(-2, 4))
_TRIALS, _HIDDEN = 12, 3


def ranks(censoring: str, seed: int, draws: int = 100) -> list[tuple[str, float]]:
    """The posterior probability below the truth, for one data set drawn from the prior."""
    rng = np.random.default_rng([CENSORING.index(censoring), seed])
    played = gs.simulate(MODEL, _TRIALS, seed=rng)
    trials = hide(
        played.trials, censoring, (1 + rng.choice(_TRIALS, _HIDDEN, replace=False)).tolist()
    )
    posterior = gs.infer(trials, MODEL)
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


def run(out: Path, data_sets: int = 2000) -> None:
    jobs = (
        joblib.delayed(_ranks_or_refusal)(kind, seed)
        for kind in CENSORING
        for seed in range(data_sets)
    )
    rows = [row for found in joblib.Parallel(-1)(jobs) for row in found]
    table = pd.DataFrame(rows, columns=["censoring", "quantity", "rank"])
    print(f"refused: {table['rank'].isna().sum()} of {data_sets * len(CENSORING)}")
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
        key = CENSORING[row], quantities[column]
        ax.set(title=key[1] if row == 0 else "", ylabel=f"hidden: {key[0]}" if column == 0 else "")
        ax.set_frame_on(key in groups.groups)
        if key in groups.groups:
            ax.axhspan(*stats.binom.interval(0.99, data_sets, 1 / 20), color="lightgrey")
            ax.hist(groups.get_group(key), 20, (0, 1), histtype="step", color="#0072B2", lw=1.5)
    figure.supxlabel("posterior probability below the truth (grey: 99% of bins under uniformity)")
    figure.savefig(out / "calibration.png", dpi=90)
