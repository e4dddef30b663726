"""Groups with sessions, correlations and outliers beside the naive twin, on drawn studies.

A ratio is a figure's gap to the twin, over the fit's stated error and three of the twin's own
standard errors, added in quadrature. Each study counts by its largest.
"""

import time
from pathlib import Path

import pandas as pd

import gridsocl as gs
from tests.analysis.drawn_groups import drawn_study, fitted, gaps
from tests.twin.groups import group_figures

_TIME_LIMIT = 60  # seconds, after which a fit counts as refused
# With few replicates the twin can miss its heavy weights, and so understate its own noise.
_REPLICATES = 48


def run(out: Path, first: int = 0, count: int = 30) -> None:
    rows = {}
    for seed in range(first, first + count):
        study = drawn_study(seed)
        started = time.process_time()
        try:
            fit = fitted(study, time_limit=_TIME_LIMIT)
        except gs.LimitError as refusal:
            print(f"{seed}: refused. {refusal}", flush=True)
            continue
        seconds = time.process_time() - started
        table = gaps(study, fit, group_figures(study, replicates=_REPLICATES))
        members = table.index.str.split().str[0]
        rows[seed] = {
            "seconds": seconds,
            "error": fit.error,
            "twin's noise": table["noise"][table.index.str.endswith((" mean", " sd"))].max(),
            **table["ratio"].groupby(members).max(),
        }
        print(f"{seed}: {table['ratio'].max():.2f}, in {table['ratio'].idxmax()}", flush=True)
    studies = pd.DataFrame(rows).T.rename_axis("seed")
    studies.to_csv(out / "sessions.csv")
    print(studies.agg(["count", "median", "max"]).T.to_string(float_format="{:.3g}".format))
