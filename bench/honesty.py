"""The stated error against the true one, on learners drawn from the default priors."""

from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import stats

import gridsocl as gs
from bench import jumps, references
from bench.cases import GAUSSIAN, drawn


def _gap(posterior: gs.Posterior, evidence_gap: float, moments: np.ndarray) -> float:
    found = posterior.summary().loc[list(posterior.model.free), ["mean", "sd"]].to_numpy()
    gaps = np.abs(found - moments) / moments[:, 1:]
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


def _beside_sobol(learner: Any, trials: gs.Trials, model: gs.Model, points: int) -> dict[str, Any]:
    """A ratio is of what lies beyond three of the reference's standard errors."""
    posterior = gs.infer(trials, model)
    evidence, moments, noise = jumps.reference(learner, trials, model, points)
    if 3 * noise > posterior.error:
        evidence, moments, noise = jumps.reference(learner, trials, model, 8 * points)
    true = _gap(posterior, posterior.log_evidence_of_choices - evidence, moments)
    found = {"parameters": len(model.free), "noise": noise, "stated": posterior.error, "true": true}
    return found | {"ratio": max(true - 3 * noise, 0) / posterior.error}


def with_jumps(seed: int, most_trials: int = 150, points: int = 1 << 18) -> dict[str, Any]:
    """A threshold or an epsilon-greedy learner, with one to four parameters."""
    learner = (jumps.Aspiration, jumps.Reset, jumps.Greedy)[seed % 3]
    trials, model = jumps.drawn(seed, learner, 1 + seed % 4, most_trials)
    return _beside_sobol(learner, trials, model, points)


def long_tail(seed: int) -> dict[str, Any]:
    """A smooth learner with two to four parameters, few trials, and a wide prior on beta."""
    wide = stats.lognorm(np.random.default_rng(seed).uniform(1.25, 2.5), scale=3)
    trials, model = jumps.drawn(seed, jumps.Forgetful, 2 + seed % 3, 60, beta=wide)
    return _beside_sobol(jumps.Forgetful, trials, model, 1 << 18)


def run(out: Path) -> None:
    counts: dict[Any, int] = {seen: 600, with_jumps: 60, long_tail: 23}
    for check, count in (counts | {one_hidden: 100, hidden: 40}).items():
        table = pd.DataFrame(
            joblib.Parallel(-1)(joblib.delayed(check)(seed) for seed in range(1000, 1000 + count))
        )
        table.to_csv(out / f"honesty_{check.__name__}.csv")
        print(
            f"{check.__name__}: {(table['ratio'] > 1).sum()} of {count} are beyond the stated error"
        )
        print(table.quantile([0.5, 0.99, 1]).to_string(float_format="{:.2g}".format), flush=True)
