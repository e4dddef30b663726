"""Other labs' files: coverage of true payoffs, and hiding against dropping."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gridsocl as gs
from bench.timing import timed


def coverage(path: Path, fits: gs.CohortFit) -> float:
    truth = (
        pd.read_csv(path).groupby(["subject", "block"])[["mu1", "mu2"]].first().to_numpy().ravel()
    )
    means = fits.summary().query("parameter.str.startswith('mu')")
    return float(((means["hdi_low"] <= truth) & (truth <= means["hdi_high"])).mean())


def hide_or_drop(cohort: gs.Cohort, full: gs.CohortFit) -> pd.DataFrame:
    """Median moves of the posterior mean from the full-data fit, in that fit's sds."""

    def learner(fits: gs.CohortFit) -> pd.DataFrame:
        return (
            fits.summary()
            .query("parameter in ('alpha', 'beta')")
            .set_index(["parameter", "subject"])
        )

    rows, before = {}, learner(full)
    for share in (0.1, 0.25, 0.5):
        hidden = {s: gs.censor(trials, rewards=share, seed=int(s)) for s, trials in cohort.items()}
        dropped = {s: trials[~trials.reward_hidden] for s, trials in hidden.items()}
        for how, data in (("summed out", hidden), ("dropped", dropped)):
            seconds, fits = timed(partial(gs.fit_cohort, data, full.model, tolerance=0.05))
            moves = ((learner(fits)["mean"] - before["mean"]) / before["sd"]).dropna()
            sizes, signs = (
                moves.abs().groupby("parameter").median(),
                moves.groupby("parameter").median(),
            )
            rows[share, how] = {
                **sizes,
                **signs.add_prefix("signed "),
                "refused": len(fits.failed),
                "seconds": seconds,
            }
    return pd.DataFrame(rows).T


def unchosen_coverage(path: Path) -> float:
    """Of the payoffs that the Bahrami file holds for the arms that were not chosen."""
    fits = gs.fit_cohort(gs.read_cohort(path, blank="missed"))
    print(fits.model)
    table, inside = pd.read_csv(path, dtype={"user": str}), []
    for subject, fit in fits.items():
        paid, found = table[table["user"] == subject].filter(like="reward_").values, fit.means()
        covers = (found["reward_low"].values <= paid) & (paid <= found["reward_high"].values)
        inside.append(covers[fit.trials.choice_index[:, None] != np.arange(4)])
    return float(np.concatenate(inside).mean())


def run(out: Path, data: Path) -> None:
    print(f"Bahrami, unchosen payoffs: {unchosen_coverage(data / 'bahrami2020_4arm.csv'):.1%}")
    gershman = gs.read_cohort(data / "gershman2018_exp2.csv")
    fits = gs.fit_cohort(gershman)
    print(f"Gershman, true means: {coverage(data / 'gershman2018_exp2.csv', fits):.1%}")
    table = hide_or_drop(gershman, fits)
    table.to_csv(out / "hide_or_drop.csv")
    print(table.round(2).to_string())
