"""gridsocl beside PyMC's slice sampler, nutpie and a SciPy point estimate, on one core."""

import itertools
import json
import logging
from pathlib import Path
from typing import Any

import numba
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from scipy import optimize

import gridsocl as gs
from bench import pymc_model
from bench.cases import drawn
from bench.timing import timed, warm_median

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
MODEL = gs.Model.paper()
PEERS = {
    "far-complete": ("slice", "nutpie", "scipy"),
    "far-10-choices": ("slice",),
    "far-10-rewards": ("slice", "nutpie"),
    "close-10-choices": ("slice",),
    "close-5-and-5": ("slice",),
}
_DRAWN = 7  # data sets with and without hidden trials


def _moments(posterior: Any) -> np.ndarray:
    mu = posterior["mu"].to_numpy()
    draws = [
        posterior["alpha"].to_numpy(),
        posterior["beta"].to_numpy(),
        mu[..., 0, 0],
        mu[..., 0, 1],
    ]
    return np.array([(values.mean(), values.std()) for values in draws])


def _gap(found: np.ndarray, expected: np.ndarray) -> float:
    """The largest error in a mean or sd, in sds."""
    return float(
        (
            np.abs(found - expected[: len(found), : found.shape[1]]) / expected[: len(found), 1:]
        ).max()
    )


def run_slice(trials: gs.Trials, model: gs.Model = MODEL) -> tuple[float, np.ndarray]:
    with pymc_model.one_learner(trials, model) as built:
        steps = [pm.Slice(built.continuous_value_vars)]
        steps += (
            [pm.CategoricalGibbsMetropolis([built["choice"]])]
            if "choice" in built.named_vars and len(trials.arms) > 2
            else []
        )
        binary = [
            built[n] for n in ("choice", "hidden")[len(trials.arms) > 2 :] if n in built.named_vars
        ]
        steps += [pm.BinaryGibbsMetropolis(binary)] if binary else []
        options = {"step": steps, "cores": 1, "random_seed": 0, "progressbar": False}
        options |= {"initvals": pymc_model.starting_point(trials, model)}
        pm.sample(2, tune=2, chains=1, compute_convergence_checks=False, **options)  # compiles
        found = pm.sample(1000, tune=1000, chains=4, compute_convergence_checks=False, **options)
    return found.posterior.attrs["sampling_time"], _moments(found.posterior)


def run_nutpie(compiled: Any, draws: int = 1000, seed: int = 0) -> tuple[float, Any]:
    options = {"cores": 1, "seed": seed, "progress_bar": False}
    nutpie.sample(compiled, draws=2, tune=20, chains=1, **options)
    seconds, found = timed(
        lambda: nutpie.sample(compiled, draws=draws, tune=1000, chains=4, **options)
    )
    return seconds, found.posterior


@numba.njit
def _misfit(parameters: np.ndarray, choice: np.ndarray, reward: np.ndarray) -> float:
    q, total = np.zeros(2), 0.0
    for t in range(len(choice)):
        total += np.logaddexp(0, parameters[1] * (q[1 - choice[t]] - q[choice[t]]))
        q[choice[t]] += parameters[0] * (reward[t] - q[choice[t]])
    return total


def run_scipy(trials: gs.Trials) -> tuple[float, np.ndarray]:
    starts, data = np.random.default_rng(0).random((10, 2)), (trials.choice_index, trials.reward)

    def fit() -> np.ndarray:
        found = [optimize.minimize(_misfit, x, data, bounds=[(0, 1), (0, 10)]) for x in starts]
        return min(found, key=lambda result: result.fun).x[:, None]

    return warm_median(fit)


def _one_case(name: str) -> list[tuple]:
    trials = gs.read_trials(REFERENCE / f"{name}.csv")
    reference = json.loads((REFERENCE / f"{name}.json").read_text())["parameters"]
    expected = np.array([(p["mean"], p["sd"]) for p in reference.values()])
    ours, summary = warm_median(lambda: gs.infer(trials, MODEL, workers=1).summary())
    our_error, rows = _gap(summary.to_numpy()[:, :2], expected), []
    for peer in PEERS[name]:
        if peer == "nutpie":
            compiled = nutpie.compile_pymc_model(pymc_model.one_learner(trials, MODEL))
            seconds, posterior = run_nutpie(compiled)
            found = _moments(posterior)
        else:
            seconds, found = (run_slice if peer == "slice" else run_scipy)(trials)
        rows.append((name, ours, our_error, peer, seconds, _gap(found, expected)))
    return rows


def _drawn_case(seed: int, is_censored: bool) -> tuple:
    """Beside nutpie, which is the faster peer, unless a hidden value is discrete.

    Our error is the stated one, and the peer's is its gap to us.
    """
    trials, model = drawn(seed, is_censored, 4, 100)
    ours, fit = warm_median(lambda: (p := gs.infer(trials, model, workers=1), p.summary())[0], 0.3)
    built = pymc_model.one_learner(trials, model)
    if built.discrete_value_vars:
        peer, (seconds, found) = "slice", run_slice(trials, model)
    else:
        peer, (seconds, posterior) = "nutpie", run_nutpie(nutpie.compile_pymc_model(built))
        found = _moments(posterior)
    name = "drawn, " + ("hidden" if is_censored else "seen")
    return name, ours, fit.error, peer, seconds, _gap(found, fit.statistics()[:4, :2])


def _group(data: Path) -> tuple:
    cohort = gs.read_cohort(data / "hbayesdm_bandit2arm.txt")
    reference = json.loads((data / "hbayesdm_bandit2arm_fit.json").read_text())["group"]
    expected = np.array([(p["mean"], p["sd"]) for p in reference.values()])
    model, population = gs.Population.hbayesdm()
    ours, summary = warm_median(
        lambda: gs.fit_group(cohort, model, population, workers=1).summary(), 2
    )
    seconds, posterior = run_nutpie(
        nutpie.compile_pymc_model(pymc_model.hbayesdm_group(cohort)), 3000
    )
    draws = np.concatenate([posterior["at_location"], posterior["scale"]], axis=2).reshape(-1, 4)
    theirs = np.column_stack([draws.mean(axis=0), draws.std(axis=0)])
    our_error = _gap(summary.to_numpy()[:, :2], expected)
    return "hBayesDM group", ours, our_error, "nutpie", seconds, _gap(theirs, expected)


def _report(rows: list[tuple], out: Path) -> pd.DataFrame:
    columns = ["work", "seconds", "error", "peer", "peer_seconds", "peer_error"]
    table = pd.DataFrame(rows, columns=columns)
    table["ratio"] = table["peer_seconds"] / table["seconds"]
    table.to_csv(out / "peers.csv", index=False)
    return table


def run(out: Path, data: Path | None = None) -> None:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    rows = []
    for name in PEERS:
        rows += _one_case(name)
        _report(rows, out)
    for is_censored, seed in itertools.product((False, True), range(7000, 7000 + _DRAWN)):
        rows.append(_drawn_case(seed, is_censored))
        _report(rows, out)
    if data:
        rows.append(_group(data))
    table = _report(rows, out)
    print(table.to_string(index=False, float_format="{:.4g}".format))
    by_kind = table[table["work"].str.startswith("drawn")].drop(columns="peer").groupby("work")
    print(by_kind.agg(["min", "median", "max"]).T.to_string(float_format="{:.3g}".format))
