"""A group with six parameters beside CmdStan, on one core. One short chain is timed, and scaled."""

import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from cmdstanpy import CmdStanModel

import gridsocl as gs
from bench.timing import timed

_TIMED, _FULL = (150, 50), (500, 1000)  # warm-up and draws of a chain; the reference ran four


def run(out: Path, data: Path, reference: Path) -> None:
    reference /= "group"
    cohort = gs.read_cohort(data / "gershman2018_exp2.csv")
    model = gs.Model.from_data(cohort, "asymmetric+forgetting+trace")
    gs.fit_group(dict(list(cohort.items())[:3]), model, tolerance=0.25, workers=1)  # compiles
    ours, group = timed(lambda: gs.fit_group(cohort, model, workers=1))
    expected, found = json.loads((reference / "six.json").read_text()), group.summary()
    shares = [
        abs(found.loc[name, moment] - true[moment]) / (0.05 * true["sd"] + 3 * true["mcse"])
        for name, true in expected["group"].items()
        for moment in ("mean", "sd")
    ]
    print(f"{ours:.1f} s, error {group.error:.2g}; {max(shares):.2f} of the allowed gap at worst")

    people = list(cohort.values())
    rewards = np.concatenate([trials.reward for trials in people])
    inputs = {
        "N": len(people),
        "K": 2,
        "R": len(rewards),
        "start": np.cumsum([1, *map(len, people)]),
        "choice": np.concatenate([trials.choice_index + 1 for trials in people]),
        "first": np.concatenate([np.diff(t.block_index, prepend=-1) != 0 for t in people]) * 1,
        "reward": (rewards - expected["q0"]) / expected["reward_sd"],
    }
    with tempfile.TemporaryDirectory() as folder:
        program = CmdStanModel(stan_file=shutil.copy(reference / "six.stan", folder))
        lengths: dict[str, Any] = {"iter_warmup": _TIMED[0], "iter_sampling": _TIMED[1]}
        program.sample(inputs, chains=1, seed=1, show_progress=False, output_dir=folder, **lengths)
        log = next(Path(folder).rglob("*.csv")).read_text()
    warmup, sampling, _ = map(float, re.findall(r"([\d.]+) seconds", log))
    # Later warm-up is counted at the pace of sampling, which is the faster.
    theirs = 4 * (warmup + sampling / _TIMED[1] * (sum(_FULL) - _TIMED[0]))
    print(f"Stan: one short chain in {warmup + sampling:.0f} s")
    print(f"four full ones in {theirs:.0f} s, or {theirs / ours:.0f} times ours")
