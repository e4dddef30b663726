"""How often the default model's intervals cover an arm's mean when sigma must be estimated."""

from pathlib import Path

import numpy as np
import pandas as pd

import gridsocl as gs

# Each arm's sd, and the sd of the true means about zero.
TASKS = {
    "one sd, close means": ((1, 1), 0.5),
    "one sd, far means": ((1, 1), 3),
    "sds 1 and 4": ((1, 4), 3),
}
SIZES = 4, 8, 16, 40, 100


def _covers(size: int, sds: tuple[float, float], spread: float, seed: int) -> list[bool]:
    """The arms are chosen in turn, so that the learner has no part in it."""
    rng = np.random.default_rng([size, seed])
    means = rng.normal(0, spread, 2)
    choice = np.arange(size) % 2
    trials = gs.Trials(choice, rng.normal(means[choice], np.array(sds)[choice]))
    model = gs.Model.from_data(trials, "random", bias=0, payoffs="steady")
    table = gs.infer(trials, model).summary().loc[["mu[0]", "mu[1]"]]
    return list((table["hdi_low"] <= means) & (means <= table["hdi_high"]))


def run(out: Path, first: int = 0, count: int = 500) -> None:
    seeds = range(first, first + count)
    rows = {
        name: {size: np.mean([_covers(size, *task, seed) for seed in seeds]) for size in SIZES}
        for name, task in TASKS.items()
    }
    table = pd.DataFrame.from_dict(rows, "index").rename_axis(columns="rewards")
    table.to_csv(out / "sigma.csv")
    print("Coverage of the 94% intervals\n", table.to_string(float_format="{:.1%}".format))
