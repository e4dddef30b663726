"""Times the jobs of `job_list`, warm and on one core, and beside another release if one is given.

Each release runs this file in a process of its own. They take turns at every run of a case, so that
a change in the machine's pace falls on both.
"""

import json
import math
import os
import re
import runpy
import subprocess
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gridsocl as gs

_SECONDS_OF_REPEATS = 0.3  # a quick case is run again for this long, and counts by its median
# A first run may load compiled code for longer than that, so it is repeated unless it is slow.
_FEWEST_RUNS = 3
_SLOW_SECONDS = 2.0

# Another release's interpreter would import its own `bench`, or none.
_jobs = runpy.run_path(str(Path(__file__).with_name("job_list.py")))["jobs"]
_timing = runpy.run_path(str(Path(__file__).with_name("timing.py")))
_cpu_without_compiling = _timing["cpu_without_compiling"]


def _error_of(case: Callable[[], Any]) -> float:
    """Run a case for the error that it states, which is infinite for a refusal."""
    try:
        result = case()
    except gs.LimitError:
        return math.inf
    return result if isinstance(result, float) else math.nan


def _run_once(process: subprocess.Popen, name: str, case: int) -> list[float]:
    """The seconds and the stated error of one case, in one release's process."""
    assert process.stdin and process.stdout
    print(json.dumps([name, case]), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def _measure(processes: dict[str, subprocess.Popen], name: str, n_cases: int) -> pd.Series:
    """By release: the median and worst time over the job's cases, and the largest error."""
    by_case = []
    for case in range(n_cases):
        runs: list[list[list[float]]] = []  # [repeat, release, (seconds, error)]
        spent = 0.0  # by this release, which is the first
        while spent < (_SLOW_SECONDS if len(runs) < _FEWEST_RUNS else _SECONDS_OF_REPEATS):
            runs.append([_run_once(process, name, case) for process in processes.values()])
            own_seconds, _ = runs[-1][0]
            spent += own_seconds
        by_case.append(np.median(runs, axis=0))
    seconds, errors = np.transpose(by_case)
    table = {"median": np.median(seconds, 1), "worst": seconds.max(1), "error": errors.max(1)}
    return pd.DataFrame(table, index=list(processes)).stack()


def run(out: Path, data: Path, before: Path | None = None, first: int = 0, only: str = "") -> None:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    pythons = {"now": sys.executable} | ({"before": str(before)} if before else {})
    processes = {
        release: subprocess.Popen([python, "-P", __file__, data, str(first)], **pipes)
        for release, python in pythons.items()
    }
    makers = _jobs(data, first)
    rows = {}
    for name in filter(re.compile(only).search, makers):
        row = _measure(processes, name, len(makers[name]()))
        if before:
            for statistic in ("median", "worst"):
                row["ratio", statistic] = row["before", statistic] / row["now", statistic]
        rows[name] = row
    for process in processes.values():
        process.communicate()
    table = pd.DataFrame(rows).T
    table.to_csv(out / "jobs.csv")
    print(table.to_string(float_format="{:.3g}".format))


def _serve(data: Path, first: int) -> None:
    """Answer each request of `_run_once`."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    makers = _jobs(data, first)
    cases_of = lru_cache(maxsize=1)(lambda name: makers[name]())
    for name, case in map(json.loads, sys.stdin):
        work = partial(_error_of, cases_of(name)[case])
        print(json.dumps(_cpu_without_compiling(work)), flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), int(sys.argv[2]))
