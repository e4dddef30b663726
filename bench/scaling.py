"""Time and peak memory as the work grows; the live observer, groups and two cores."""

import multiprocessing
import resource
import tempfile
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special

import gridsocl as gs
from bench.cases import BINARY, GAUSSIAN
from bench.timing import timed, warm_median

MODEL = gs.Model.paper()


def _play(trials: int, arms: int = 2, seed: int = 0) -> gs.Trials:
    return gs.simulate(
        MODEL, trials, mu=np.linspace(0, 1, arms), alpha=0.3, beta=1, seed=seed
    ).trials


def _cohort(size: int) -> dict[int, gs.Trials]:
    return {subject: _play(200, seed=subject) for subject in range(size)}


def _fit(trials: gs.Trials) -> Callable[[], Any]:
    return lambda: gs.infer(trials, MODEL, workers=1).summary()


CURVES: dict[str, tuple[tuple[int, ...], Callable[[int], Callable[[], Any]]]] = {
    "trials": ((200, 2000, 20_000, 100_000), lambda n: _fit(_play(n))),
    "hidden rewards (35% of trials)": (
        (14, 70, 210, 700),
        lambda n: _fit(gs.censor(_play(round(n / 0.35)), rewards=n)),
    ),
    "arms (200 trials)": ((2, 4, 12, 40, 64), lambda n: _fit(_play(200, n))),
    "participants (200 trials)": (
        (10, 100, 1000),
        lambda n: partial(gs.fit_cohort, _cohort(n), MODEL, workers=1),
    ),
}


def _peak_megabytes(work: Callable[[], Any]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _whole_cohort(size: int) -> tuple[float, float]:
    """Seconds to fit, summarise and save on one core, and the process's peak gigabytes."""
    cohort = _cohort(size)
    gs.infer(cohort[0], MODEL).summary()

    def work() -> None:
        fits = gs.fit_cohort(cohort, MODEL, workers=1)
        fits.summary()
        with tempfile.TemporaryDirectory() as folder:
            fits.save(Path(folder, "cohort.h5"))

    return timed(work)[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _group(size: int) -> tuple[float, float, float]:
    """Seconds for a group with four parameters on one core, its error, and the peak gigabytes."""
    rng, model = np.random.default_rng(0), gs.Model("asymmetric+sticky", reward_values=(0, 1))
    cohort = {}
    for subject in range(size):
        x = (-0.2, -0.7, 0, 0.4) + 0.4 * rng.normal(size=4)
        levels = zip(model.free, special.ndtr(x), strict=True)
        truth = {name: model.priors[name].ppf(level) for name, level in levels}
        cohort[subject] = gs.simulate(model, 25, blocks=4, seed=rng, **truth).trials
    gs.fit_group(dict(list(cohort.items())[:3]), model, tolerance=0.25, workers=1)
    seconds, group = timed(partial(gs.fit_group, cohort, model, workers=1))
    return seconds, group.error, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _follow(trials: gs.Trials, model: gs.Model = MODEL) -> list[float]:
    """The seconds of each update with its prediction."""
    observer = gs.Observer(model, trials.arms)

    def step(choice: Any, reward: float) -> None:
        observer.update(choice, reward)
        observer.predict()

    return [timed(partial(step, *t))[0] for t in zip(trials.choice, trials.reward, strict=True)]


def _observer_of_choices() -> None:
    for arms in (2, 3, 4):
        rows = []
        for seed, model in enumerate([BINARY, GAUSSIAN] * 3):
            trials = gs.censor(
                gs.simulate(model, 40, arms=range(arms), seed=seed).trials, rewards=40
            )
            _follow(trials[:4], model)
            fit, steps = timed(partial(gs.infer, trials, model))[0], _follow(trials, model)
            rows.append((sum(steps) / fit, max(steps)))
        (usual, _), (worst, slowest) = np.quantile(rows, [0.5, 1], axis=0)
        print(f"{arms} arms: {usual:.1f} fits, {worst:.1f} at worst; slowest step {slowest:.2f} s")


def run(out: Path) -> None:
    rows = []
    figure, axes = plt.subplots(2, 4, figsize=(12, 5.2), sharex="col", layout="constrained")
    for (name, (sizes, make)), (top, bottom) in zip(CURVES.items(), axes.T, strict=True):
        measured = [(warm_median(work, 0.3)[0], _peak_megabytes(work)) for work in map(make, sizes)]
        rows += [(name, size, *numbers) for size, numbers in zip(sizes, measured, strict=True)]
        seconds, megabytes = np.transpose(measured)
        top.loglog(sizes, seconds, "o-", label="measured")
        top.loglog(
            sizes, seconds[0] * np.divide(sizes, sizes[0]), "--", color="grey", label="linear"
        )
        bottom.loglog(sizes, megabytes, "o-")
        bottom.set(xlabel=name, ylim=(0.3, 1000))
        bottom.set_xticks(sizes, [f"{size:,}" for size in sizes], fontsize=8)
        bottom.set_xticks([], minor=True)
    axes[0, 0].set_ylabel("seconds")
    axes[1, 0].set_ylabel("peak working memory (MB)")
    axes[0, 0].legend(frameon=False)
    figure.savefig(out / "scaling.png", dpi=85)
    table = pd.DataFrame(rows, columns=["against", "size", "seconds", "megabytes"])
    table.to_csv(out / "scaling.csv", index=False)
    print(table.to_string(index=False, float_format="{:.3g}".format))

    _observer_of_choices()
    _follow(_play(5))
    short, long = (sum(_follow(_play(size))) for size in (1000, 10_000))
    print(f"observer: 1,000 updates {short:.1f} s, 10,000 {long:.1f} s ({long / short:.1f}x)")
    for work, sizes in ((_whole_cohort, (1000, 10_000)), (_group, (100, 1000))):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(work.__name__, dict(zip(sizes, process.map(work, sizes), strict=True)))
    censored = {name: gs.censor(t, rewards=10, seed=name) for name, t in _cohort(100).items()}
    long_fit = gs.censor(
        gs.simulate(BINARY, 60, arms=range(4), alpha=0.3, beta=5).trials, rewards=60
    )
    fits: dict[str, Callable[..., Any]] = {
        "100 with hidden rewards": partial(gs.fit_cohort, censored, MODEL),
        "4,000 seen": partial(gs.fit_cohort, _cohort(4000), MODEL),
        "one long fit": partial(gs.infer, long_fit, BINARY, tolerance=0.004),
    }
    for name, fit in fits.items():
        seconds = [timed(partial(fit, workers=workers))[0] for workers in (2, *(1, 2) * 2)]
        one, two = np.median(seconds[1::2]), np.median(seconds[2::2])
        print(
            f"{name}: {one:.1f} s on one core, {one / two:.2f}x on two (first: {seconds[0]:.1f} s)"
        )
