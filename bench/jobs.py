"""Everyday jobs, warm and on one core. Release 0.1 can run this file too, for the ratios."""

import json
import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gridsocl as gs

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
LEARNERS = ["delta", "asymmetric", "sticky", "wsls", "random"]


def _play(size: int, hidden: int, seed: int) -> tuple[gs.Trials, gs.Model]:
    """A delta learner with Gaussian rewards, played here so that every release gets the same."""
    rng = np.random.default_rng(seed)
    alpha, beta, mu = rng.uniform(0.1, 0.7), rng.uniform(0.7, 2.5), rng.normal(0, 0.7, 2)
    q, choice, reward = np.zeros(2), np.zeros(size, int), rng.normal(size=size)
    for t in range(size):
        arm = choice[t] = rng.logistic() < beta * (q[1] - q[0])
        reward[t] += mu[int(arm)]
        q[int(arm)] += alpha * (reward[t] - q[int(arm)])
    reward[rng.choice(size, hidden, replace=False)] = np.nan
    trials = gs.Trials(choice, reward, [0, 1])
    return trials, gs.Model.from_data(trials)


def _follow(trials: gs.Trials, model: gs.Model) -> None:
    observer = gs.Observer(model, trials.arms)
    for choice, reward in zip(trials.choice, trials.reward, strict=True):
        observer.update(choice, reward)
        observer.predict()


def _jobs(data: Path) -> dict[str, list[Callable[[], Any]]]:
    gershman = gs.read_cohort(data / "gershman2018_exp2.csv")
    bahrami = gs.read_cohort(data / "bahrami2020_4arm.csv", blank="missed")
    fits, thirty = gs.fit_cohort(gershman, workers=1), dict(list(bahrami.items())[:30])
    sticky, four = (gs.Model.from_data(gershman, name) for name in ("sticky", "asymmetric+sticky"))
    seen, some = ([_play(n, hidden, s) for s in range(5)] for n, hidden in ((200, 0), (60, 9)))
    references = {
        path.stem: (gs.read_trials(path, blank="unseen"), gs.Model.paper())
        for path in sorted(REFERENCE.glob("[cf][al]*.csv"))
    }

    def each(work: Callable[..., Any], cases: list) -> list[Callable[[], Any]]:
        return [lambda case=case: work(*case) for case in cases]  # type: ignore[misc]

    def summary(trials: gs.Trials, model: gs.Model) -> Any:
        return gs.infer(trials, model).summary()

    return {
        "summary, 200 seen": each(summary, seen),
        "summary, 60 with 9 hidden": each(summary, some),
        "summary, four parameters": each(summary, [(t, four) for t in [*gershman.values()][:3]]),
        "Bahrami summary": [lambda: gs.fit_cohort(bahrami, workers=1).summary()],
        "Gershman regressors": [lambda: gs.fit_cohort(gershman, workers=1).regressors(gershman)],
        "predictive check": [lambda: gs.predictive_check(fits, workers=1)],
        "group": [lambda: gs.fit_group(gershman, sticky, workers=1)],
        "compare": [lambda: gs.compare(thirty, LEARNERS, workers=1)],
        "observer, 200 seen": each(_follow, seen[:3]),
        "observer, 60 with 9 hidden": each(_follow, some[:1]),
        "scores": each(lambda *case: gs.infer(*case).scores(), some[:1]),
        "1,000 with 50 hidden": each(lambda *c: gs.infer(*c).regressors(), [_play(1000, 50, 0)]),
        **{name: each(summary, [case]) for name, case in references.items()},
    }


def _warm_seconds(work: Callable[[], Any]) -> float:
    times = timeit.repeat(work, number=1, repeat=2)
    while sum(times[1:]) < 0.3:
        times.append(timeit.timeit(work, number=1))
    return float(np.median(times[1:]))


def run(out: Path, data: Path, before: Path | None = None) -> None:
    times = {}
    for name, python in {"now": sys.executable, "before": before}.items():
        if python:
            done = subprocess.run([python, __file__, data], stdout=subprocess.PIPE, check=True)
            times[name] = json.loads(done.stdout)
    table = pd.DataFrame(times)
    table["ratio"] = table.get("before", np.nan) / table["now"]
    table.to_csv(out / "jobs.csv")
    print(table.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    jobs = _jobs(Path(sys.argv[1]))
    print(json.dumps({n: np.median([*map(_warm_seconds, cases)]) for n, cases in jobs.items()}))
