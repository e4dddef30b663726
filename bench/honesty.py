"""Compares default fits of hard cases with much tighter runs."""

import itertools
import time
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

import gridsocl as gs
from bench.cases import CENSORING, HARDNESS, hard_case, true_error


def check(hardness: str, censoring: str, seed: int, size: int = 24) -> dict[str, Any]:
    trials, model = hard_case(hardness, censoring, seed, size)
    row: dict[str, Any] = {"hardness": hardness, "censoring": censoring, "seed": seed}
    started = time.perf_counter()
    try:
        posterior = gs.infer(trials, model, time_limit=10)
    except gs.LimitError:
        return row | {"refused": True, "seconds": time.perf_counter() - started}
    methods = set(posterior.methods.values()) - {"enumerated"}
    row |= {"refused": False, "seconds": time.perf_counter() - started, "stated": posterior.error}
    row |= {"method": min(methods, default="exact"), "tolerance": 0.01 if methods else 0.001}
    for tighter in (100, 10, 4) if not methods else (10, 4):
        try:
            best = gs.infer(trials, model, tolerance=row["tolerance"] / tighter, time_limit=4)
        except gs.LimitError:
            continue
        return row | {"tighter": tighter, "true": true_error(posterior, best)}
    return row | {"true": np.nan}


def run(out: Path, seeds: int = 8) -> None:
    cases = itertools.product(range(seeds), HARDNESS, CENSORING)
    jobs = (joblib.delayed(check)(hardness, censoring, seed) for seed, hardness, censoring in cases)
    table = pd.DataFrame(joblib.Parallel(-1)(jobs))
    table.to_csv(out / "honesty.csv", index=False)
    table["excess"] = table["true"] / table["tolerance"]
    summary = table.groupby("method").agg(
        cases=("seed", "size"),
        checked=("true", "count"),
        over_tolerance=("excess", lambda excess: (excess > 1).sum()),
        worst_over_tolerance=("excess", "max"),
        median_seconds=("seconds", "median"),
        most_seconds=("seconds", "max"),
    )
    print(summary.round(3).to_string(), f"\nrefused: {table['refused'].sum()} of {len(table)}")
