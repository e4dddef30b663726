"""The stated error against the true one, on learners drawn from the default priors."""

from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

import gridsocl as gs
from bench import references
from bench.cases import GAUSSIAN, drawn


def _gap(posterior: gs.Posterior, evidence_gap: float, moments: np.ndarray) -> float:
    gaps = np.abs(posterior.statistics()[:2, :2] - moments) / moments[:, 1:]
    return float(max(gaps.max(), abs(evidence_gap)))


def seen(seed: int, most_trials: int = 200) -> dict[str, Any]:
    trials, model = drawn(seed, False, 4, most_trials)
    posterior, (evidence, moments) = gs.infer(trials, model), references.dense_grid(trials, model)
    true = _gap(posterior, posterior.log_evidence_of_choices - evidence, moments)
    return {"stated": posterior.error, "true": true, "ratio": true / posterior.error}


def one_hidden(seed: int) -> dict[str, Any]:
    """A sampled fit beside a reference with no noise. The learner is greedy, which is hardest."""
    rng = np.random.default_rng(seed)
    beta = GAUSSIAN.priors["beta"].ppf(rng.uniform(0.7, 1))
    played = gs.simulate(GAUSSIAN, 25, arms=range(rng.integers(2, 5)), beta=beta, seed=rng)
    trials = gs.censor(played.trials, rewards=1, seed=seed)
    posterior = gs.infer(trials, GAUSSIAN)
    true = _gap(posterior, 0, references.one_hidden_reward(trials, GAUSSIAN))
    return {"stated": posterior.error, "true": true, "ratio": true / posterior.error}


def hidden(seed: int, most_trials: int = 60, paths: int = 1 << 17) -> dict[str, Any]:
    """The reference is noisy, so a ratio is of what lies beyond three of its standard errors.

    A fit at a tolerance of 0.1 is judged too, since its error stands clear of that noise.
    """
    trials, model = drawn(seed, True, 4, most_trials)
    evidence, moments, noise = references.particle_filter(trials, model, paths)
    found = {"noise": noise}
    for kind, tolerance in (("", None), ("loose ", 0.1)):
        posterior = gs.infer(trials, model, tolerance=tolerance)
        true = _gap(posterior, posterior.log_evidence - evidence, moments)
        found |= {f"{kind}stated": posterior.error, f"{kind}true": true}
        found[f"{kind}ratio"] = max(true - 3 * noise, 0) / posterior.error
    return found


def run(out: Path) -> None:
    for check, count in ((seen, 600), (one_hidden, 100), (hidden, 40)):
        table = pd.DataFrame(
            joblib.Parallel(-1)(joblib.delayed(check)(seed) for seed in range(1000, 1000 + count))
        )
        table.to_csv(out / f"honesty_{check.__name__}.csv")
        print(
            f"{check.__name__}: {(table['ratio'] > 1).sum()} of {count} are beyond the stated error"
        )
        print(table.quantile([0.5, 0.99, 1]).to_string(float_format="{:.2g}".format), flush=True)
