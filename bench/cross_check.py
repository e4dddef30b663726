"""Thousands of drawn cases, with every query set beside the tests' naive twin."""

import json
import logging
import time
from pathlib import Path

import joblib
import pandas as pd

from tests import cross_check
from tests.cross_check.cases import FAMILY

SEEDS_TO_LIST = 12


def _judge(seeds: range, journal: Path) -> None:
    """Add a line of JSON to the journal for each case, as soon as it is judged."""
    logging.getLogger("gridsocl").setLevel(logging.ERROR)  # many cases have rows that go unused
    for seed in seeds:
        start = time.process_time()
        verdict = cross_check.judge(cross_check.draw(seed))
        ratios = verdict.ratios | dict.fromkeys(verdict.errors, float("inf"))
        text = str(verdict) if verdict.disagreements else ""
        row = {"seed": seed, "cpu": time.process_time() - start, "text": text} | ratios
        with journal.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")


def run(out: Path, first: int = 0, count: int = 2000, workers: int = -1) -> None:
    seeds = range(first, first + count)
    batches = [seeds[start : start + FAMILY] for start in range(0, count, FAMILY)]
    journal = out / "cross_check.jsonl"
    journal.write_text("", encoding="utf-8")
    joblib.Parallel(workers)(joblib.delayed(_judge)(batch, journal) for batch in batches)
    rows = map(json.loads, journal.read_text(encoding="utf-8").splitlines())
    ratios = pd.DataFrame(rows).set_index("seed").sort_index()
    texts = ratios.pop("text")
    seconds = ratios.pop("cpu").sum()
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
