"""Whether a contrast is calibrated when the two cohorts come from one population."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd

import gridsocl as gs

MODEL, POPULATION = gs.Model(reward_values=(0, 1)), gs.Population()


def null_probabilities(paired: bool, seed: int, people: int = 12) -> np.ndarray:
    """P(difference > 0) for alpha and beta. When paired, a person's parameters vary a little."""
    rng = np.random.default_rng([paired, seed])
    latent = rng.normal(0, 0.5, 2) + 0.4 * rng.normal(size=(1 if paired else 2, people, 2))
    latent = latent + 0.2 * rng.normal(size=(2, people, 2))
    alpha, beta = (
        POPULATION.value(MODEL.priors[name], latent[..., i]) for i, name in enumerate(MODEL.free)
    )
    first, second = (
        {
            s: gs.simulate(
                MODEL, 30, blocks=3, alpha=alpha[side, s], beta=beta[side, s], seed=rng
            ).trials
            for s in range(people)
        }
        for side in range(2)
    )
    return (
        gs.contrast(first, second, MODEL, paired=paired, workers=1)
        .summary()["p_positive"]
        .to_numpy()
    )


def run(out: Path, studies: int = 100) -> None:
    rows = {}
    for design, paired in (("between", False), ("within", True)):
        jobs = (joblib.delayed(null_probabilities)(paired, seed) for seed in range(studies))
        distance = np.abs(np.array(joblib.Parallel(-1)(jobs)) - 0.5)
        for name, column in zip(MODEL.free, distance.T, strict=True):
            rows[design, name] = {
                "50% covers 0": (column < 0.25).mean(),
                "94% covers 0": (column < 0.47).mean(),
            }
    table = pd.DataFrame(rows).T
    table.to_csv(out / "contrasts.csv")
    print(table.round(3).to_string())
