"""Other labs' files: coverage of true means, hiding against dropping, and whole workflows."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gridsocl as gs
from bench.timing import timed

LEARNERS = ["delta", "asymmetric", "sticky", "wsls", "random"]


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


def workflow(cohort: gs.Cohort) -> gs.CohortFit:
    def step(name: str, *arguments: Any, **options: Any) -> Any:
        seconds, result = timed(partial(getattr(gs, name), *arguments, **options))
        print(f"  {name}: {seconds:.1f} s, {len(result.failed)} failed", flush=True)
        return result

    fits = step("fit_cohort", cohort)
    step("fit_group", fits)
    halves = [
        {s: t[np.arange(len(t)) * 2 // len(t) == half] for s, t in cohort.items()}
        for half in (0, 1)
    ]
    step("contrast", *halves, fits.model, paired=True)
    print(step("compare", cohort, LEARNERS).summary().round(3).to_string())
    step("recover_parameters", cohort, fits.model)
    step("recover_models", cohort, LEARNERS, runs=20)
    step("predictive_check", fits)
    return fits


def run(out: Path, data: Path | None) -> None:
    if data is None:
        raise SystemExit("Name the folder of data with --data.")
    print("Gershman")
    gershman = gs.read_cohort(data / "gershman2018_exp2.csv")
    fits = workflow(gershman)
    print(f"true means in 94% intervals: {coverage(data / 'gershman2018_exp2.csv', fits):.1%}")
    table = hide_or_drop(gershman, fits)
    table.to_csv(out / "hide_or_drop.csv")
    print(table.round(2).to_string(), "\nBahrami")
    workflow(gs.read_cohort(data / "bahrami2020_4arm.csv", blank="missed"))

    columns = {"subject": "expid", "block": "state", "choice": "cgb", "reward": "out"}
    shown = gs.read_cohort(data / "najar2020_exp1.csv", where={"id": "dem"}, **columns)  # type: ignore[arg-type]
    seconds, fits = timed(partial(gs.fit_cohort, shown, gs.Model(reward_values=(-1, 1))))
    means = fits.summary().query("parameter in ('alpha', 'beta')").groupby("parameter")["mean"]
    print(f"Najar's demonstrators: {fits!r} in {seconds:.0f} s\n{means.describe().round(3)}")
