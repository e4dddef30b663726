"""Whether an effect that is not there is found, while the other parameter does change."""

import itertools
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

import gridsocl as gs

MODEL, POPULATION = gs.Model(reward_values=(0, 1)), gs.Population()
KINDS = "within", "between", "score", "interaction"


def null_probability(kind: str, still: str, seed: int, people: int = 12, **work: Any) -> float:
    """P(effect > 0) for the parameter `still`, when only the other one has that effect."""
    rng, tables = np.random.default_rng([KINDS.index(kind), still == "beta", people, seed]), []
    centre, moves = rng.normal((-0.5, -0.2), 0.3), np.array([name != still for name in MODEL.free])
    for person in range(people):
        group, score, level = person % 2, rng.normal(), centre + 0.4 * rng.normal(size=2)
        for side in range(2 if kind in ("within", "interaction") else 1):
            dose = {
                "within": side,
                "between": group,
                "score": score / 2,
                "interaction": side * group,
            }[kind]
            latent = level + 0.15 * rng.normal(size=2) + 0.8 * moves * (dose - 0.5)
            truth = {
                n: float(POPULATION.value(MODEL.distributions[n], x))
                for n, x in zip(MODEL.free, latent, strict=True)
            }
            table = gs.simulate(MODEL, 30, blocks=3, seed=rng, **truth).trials.to_frame()  # type: ignore[arg-type]
            tables.append(
                table.assign(subject=person, side="ab"[side], group="ab"[group], score=score)
            )
    study = pd.concat(tables)
    if kind in ("within", "between"):
        column = "side" if kind == "within" else "group"
        first, second = (
            gs.read_cohort(study, block="block", where={column: level}) for level in "ab"
        )
        result = gs.contrast(first, second, MODEL, paired=kind == "within", workers=1, **work)
        return float(result.summary().loc[still, "p_positive"])
    formula, cohort = (
        "score" if kind == "score" else "side * group",
        gs.read_cohort(study, block=["side", "block"]),
    )
    effects = gs.fit_group(cohort, MODEL, formula=formula, workers=1, **work).effects()
    return float(effects[effects.index.str.startswith(still)]["p_positive"].iloc[-1])


def _or_refusal(*study: Any) -> float:
    try:
        return null_probability(*study, tolerance=0.2)
    except gs.LimitError:
        return np.nan


def run(out: Path, studies: int = 100) -> None:
    rows = {}
    for people, kind in itertools.product((12, 60), KINDS):
        still = [MODEL.free[seed % 2] for seed in range(studies)]
        jobs = (
            joblib.delayed(_or_refusal)(kind, name, seed, people) for seed, name in enumerate(still)
        )
        distance = pd.Series(np.abs(np.array(joblib.Parallel(-1)(jobs)) - 0.5), still).dropna()
        covered = (distance < 0.47).groupby(level=0).mean().add_prefix("94% of ")
        rows[people, kind] = {"50%": (distance < 0.25).mean(), "94%": (distance < 0.47).mean()}
        rows[people, kind] |= covered.to_dict() | {"refused": studies - len(distance)}
        print(people, kind, rows[people, kind], flush=True)
    pd.DataFrame(rows).T.to_csv(out / "contrasts.csv")
