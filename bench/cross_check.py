"""Thousands of drawn cases, with every query set beside the tests' naive twin."""

import logging
import time
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from tests import cross_check
from tests.cross_check.cases import FAMILY

SEEDS_TO_LIST = 12


def _judged(seeds: range) -> list[dict[str, Any]]:
    logging.getLogger("gridsocl").setLevel(logging.ERROR)  # many cases have rows that go unused
    rows = []
    for seed in seeds:
        start = time.process_time()
        verdict = cross_check.judge(cross_check.draw(seed))
        ratios = verdict.ratios | dict.fromkeys(verdict.errors, float("inf"))
        text = str(verdict) if verdict.disagreements else ""
        rows.append({"seed": seed, "cpu": time.process_time() - start, "text": text} | ratios)
    return rows


def run(out: Path, first: int = 0, count: int = 2000, workers: int = -1) -> None:
    seeds = range(first, first + count)
    batches = [seeds[start : start + FAMILY] for start in range(0, count, FAMILY)]
    done = joblib.Parallel(workers)(joblib.delayed(_judged)(batch) for batch in batches)
    ratios = pd.DataFrame([row for rows in done for row in rows]).set_index("seed")
    texts = ratios.pop("text")
    seconds = ratios.pop("cpu").sum()
    ratios.to_csv(out / "cross_check.csv")
    failures = texts[texts != ""]
    (out / "cross_check.txt").write_text("\n\n".join(failures), encoding="utf-8")

    table = ratios.agg(["count", "median", "max"]).T.rename(columns={"max": "worst"})
    table["failing seeds"] = [
        " ".join(map(str, column[column > 1].nlargest(SEEDS_TO_LIST).index))
        for _, column in ratios.items()
    ]
    print("Each query's gap to the twin, over its allowance. A check that raised counts as inf.")
    print(table.astype({"count": int}).to_string(float_format="{:.2g}".format))
    print(f"{len(failures)} of {count} cases disagree, in {seconds:.0f} s of CPU.")
    if len(failures):
        print(f"They are written out in {out / 'cross_check.txt'}.")
