"""Regenerates the stored PyMC runs that the tests compare with."""

import itertools
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import gridsocl as gs
from bench.cases import CENSORING, hide

CORPUS = Path(__file__).parents[1] / "tests" / "pymc_corpus.json"
LEVELS = (0.1, 0.5, 0.9)
_OTHER_PRIORS: dict[str, Any] = {"alpha": stats.beta(2, 3), "beta": stats.gamma(3, scale=0.5)}
_BINARY: dict[str, Any] = {"reward_values": (0, 1), "beta": stats.halfnorm(scale=3)}
# The model, the true means, the true beta, and the number of blocks.
SETTINGS = {
    "far": (gs.Model.paper(), [-9, 9], 0.08, 1),
    "close": (gs.Model.paper(), [-0.5, 0.7], 1.0, 1),
    "three arms": (gs.Model.paper(), [-1, 0, 1], 0.7, 1),
    "blocks": (gs.Model.paper(mu=stats.norm(0, 2)), [1, -0.5], 0.8, 2),
    "other priors": (
        gs.Model(mu=stats.norm(1, 2), sigma=0.7, q0=1, **_OTHER_PRIORS),
        [0.5, 1.5],
        1.5,
        1,
    ),
    "binary": (gs.Model(**_BINARY), [0.3, 0.75], 3.0, 1),
    "binary, three arms": (gs.Model(**_BINARY), [0.2, 0.5, 0.8], 2.5, 1),
    "binary, blocks": (gs.Model(mu=stats.beta(2, 2), **_BINARY), [0.7, 0.3], 3.0, 2),
    "wins and losses": (
        gs.Model(reward_values=(-1, 1), beta=stats.lognorm(0.7)),
        [-0.4, 0.4],
        1.2,
        1,
    ),
}


def draw_case(setting: str, censoring: str, seed: int) -> tuple[gs.Trials, gs.Model]:
    (model, mu, beta, blocks), rng = SETTINGS[setting], np.random.default_rng(seed)
    played = gs.simulate(model, 24 // blocks, blocks=blocks, mu=mu, alpha=0.35, beta=beta, seed=rng)
    return hide(played.trials, censoring, (1 + rng.choice(24, 5, replace=False)).tolist()), model


def sample(trials: gs.Trials, model: gs.Model, seed: int, length: int = 500) -> dict[str, Any]:
    """Each parameter's quantiles, with the standard error of the probability below each."""
    import arviz
    import pymc as pm
    import xarray as xr

    from bench.pymc_model import one_learner, starting_point

    def ess(draws: np.ndarray, method: str) -> float:
        return float(
            arviz.ess(xr.Dataset({"x": (("chain", "draw"), draws * 1.0)}), method=method)["x"]
        )

    with one_learner(trials, model) as built:
        # Gibbs steps for hidden choices rule out NUTS from nutpie, so those runs take slices.
        how: dict[str, Any] = {"nuts_sampler": "nutpie", "target_accept": 0.97, "tune": 1000}
        if built.discrete_value_vars:
            how = {"step": pm.Slice(built.continuous_value_vars), "tune": 100}
            how["initvals"] = starting_point(trials, model)
        quiet = {"progressbar": False, "compute_convergence_checks": False}
        found = pm.sample(length, chains=4, cores=1, random_seed=seed, **how, **quiet)
    draws = {name: found.posterior[name].to_numpy() for name in ("alpha", "beta")}
    draws |= {
        n: found.posterior["mu"].to_numpy()[..., b, a] for n, (b, a) in trials.mean_names().items()
    }
    parameters = {}
    for name, values in draws.items():
        quantiles = np.quantile(values, LEVELS)
        errors = [
            np.sqrt(p * (1 - p) / ess(values <= q, "mean"))
            for p, q in zip(LEVELS, quantiles, strict=True)
        ]
        parameters[name] = {"quantiles": quantiles.tolist(), "errors": np.round(errors, 5).tolist()}
    rhats = arviz.rhat(
        xr.Dataset({name: (("chain", "draw"), values) for name, values in draws.items()})
    )
    rhat, least = (
        max(float(rhats[name]) for name in draws),
        min(ess(v, "bulk") for v in draws.values()),
    )
    return {
        "seed": seed,
        "sampler": how.get("nuts_sampler", "slice and Gibbs"),
        "draws": 4 * length,
        "converged": rhat < 1.01 and least > 400,
        "rhat": round(rhat, 4),
        "ess": round(least),
        "arms": trials.arms,
        "choice": trials.choice,
        "reward": [None if np.isnan(reward) else reward for reward in trials.reward],
        "block": [trials.blocks[index] for index in trials.block_index],
        "parameters": parameters,
    }


def run(out: Path) -> None:
    runs = []
    for seed, (censoring, setting) in enumerate(itertools.product(CENSORING, SETTINGS)):
        result = sample(*draw_case(setting, censoring, seed), seed)
        if not result["converged"] and result["rhat"] < 1.1:
            result = sample(*draw_case(setting, censoring, seed), seed, length=1200)
        runs.append({"setting": setting, "censoring": censoring} | result)
        print(setting, censoring, "R-hat", result["rhat"], "ESS", result["ess"], flush=True)
    corpus = {
        "versions": {
            name: version(name) for name in ("pymc", "nutpie", "pytensor", "arviz", "numpy")
        },
        "levels": LEVELS,
        "not_converged": [f"{r['setting']}; {r['censoring']}" for r in runs if not r["converged"]],
        "runs": [r for r in runs if r["converged"]],
    }
    CORPUS.write_text(json.dumps(corpus).replace('{"setting"', '\n{"setting"') + "\n")
    print(f"kept {len(corpus['runs'])} of {len(runs)}")
