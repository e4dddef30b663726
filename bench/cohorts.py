"""Group fits beside a dense grid, on drawn cohorts with no guesser, one, and several."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import gridsocl as gs
from bench.group_reference import Reference, alpha_at, beta_at, dense_group

MODEL = gs.Model("delta", reward_values=(0, 1), beta="lognorm(1.25,scale=6)")
KINDS = {"no guesser": (0, 0), "one": (1, 1), "several": (2, 4)}
Person = tuple[np.ndarray, np.ndarray]  # choices and rewards


def _play(rng: np.random.Generator, alpha: float, beta: float, size: int) -> Person:
    means, q = rng.uniform(0.25, 0.75, 2), np.full(2, 0.5)
    choice, reward = np.zeros(size, int), np.zeros(size)
    for t in range(size):
        arm = choice[t] = int(rng.random() < special.expit(beta * (q[1] - q[0])))
        reward[t] = rng.random() < means[arm]
        q[arm] += alpha * (reward[t] - q[arm])
    return choice, reward


def drawn_cohort(seed: int, kind: str) -> list[Person]:
    """2 to 40 people with 20 to 400 trials. Scales run from almost none to wide."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    guessers = rng.integers(*KINDS[kind], endpoint=True)
    count = guessers + rng.choice([2, 4, 8, 12, 18, 25, 25, 36])
    size = rng.choice([20, 100, 200, 400, 400])
    location = rng.uniform([-0.8, -0.6], [0.6, 0.2])
    latent = rng.normal(location, np.exp(rng.uniform(np.log(0.02), np.log(0.6), 2)), (count, 2))
    beta = beta_at(latent[:, 1])
    beta[:guessers] = 0
    return [_play(rng, *pair, size) for pair in zip(alpha_at(latent[:, 0]), beta, strict=True)]


def compared(people: list[Person], true: Reference) -> dict[str, float]:
    """A default fit's stated errors, and its true errors over those."""
    cohort = {str(i): gs.Trials(*person, [0, 1]) for i, person in enumerate(people)}
    start = time.process_time()
    fit = gs.fit_group(cohort, MODEL, workers=1)
    seconds = time.process_time() - start
    ours = np.vstack([table[["mean", "sd"]] for table in (fit.summary(), fit.subjects())])
    theirs = np.vstack([true.group, true.people.reshape(-1, 2)])
    left_out = np.abs(fit.left_out() - true.left_out)
    shifts = np.abs(true.means_without - theirs[:4, 0]) / theirs[:4, 1]
    named = np.isin(list(cohort), fit.influential().index.get_level_values("subject"))
    return {
        "seconds": seconds,
        "error": fit.error,
        "moments / error": np.max(np.abs(ours - theirs) / theirs[:, 1:]) / fit.error,
        "evidence / error": abs(fit.log_evidence - true.log_evidence) / fit.evidence_error,
        "left_out gap": left_out.max(),
        "left_out / error": (left_out / fit.left_out_error()).max(),
        "influential": (shifts.max(axis=1) > 1).sum(),
        "misnamed": (named != (shifts.max(axis=1) > 1)).sum(),
    }


def run(out: Path, seeds: range = range(100, 114)) -> None:
    rows = {}
    for kind in KINDS:
        for seed in seeds:
            people = drawn_cohort(seed, kind)
            rows[kind, seed] = compared(people, dense_group(people))
    table = pd.DataFrame(rows).T.rename_axis(["guessers", "seed"])
    table.to_csv(out / "cohorts.csv")
    summary = table.groupby("guessers", sort=False).agg(["median", "max"]).T
    print(summary.to_string(float_format="{:.3g}".format))
