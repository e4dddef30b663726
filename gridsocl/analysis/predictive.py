"""Posterior predictive checks: do learners drawn from the fits behave as the people did?"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.analysis.group import as_fits
from gridsocl.analysis.result import Result
from gridsocl.cohort.workers import run_jobs
from gridsocl.errors import InputError
from gridsocl.learners import find_learner
from gridsocl.model import Model
from gridsocl.posterior import Posterior
from gridsocl.simulation import play_design
from gridsocl.trials import HIDDEN, Trials


class PredictiveCheck(Result):
    """`best` is the share of choices of the best arm at each step of a block. `stay` is the share
    of repeats after a loss and after a win: a reward above the subject's mean in that block."""

    kind = "predictive_check"

    def summary(self) -> pd.DataFrame:
        data = self.data
        names = ["best arm", "stay after loss", "stay after win"]
        observed = np.r_[data["best_observed"].mean(), data["stay_observed"]]
        predicted = np.column_stack([data["best_predicted"].mean("step"), data["stay_predicted"]])
        low, high = np.quantile(predicted, [0.03, 0.97], axis=0)
        table = {
            "observed": observed,
            "predicted": predicted.mean(axis=0),
            "low": low,
            "high": high,
        }
        return pd.DataFrame(table, pd.Index(names, name="statistic"))


def _counts(trials: Trials, real: Trials, best: np.ndarray, steps: int) -> np.ndarray:
    """Hits and chances, as [2, each step and then loss and win], on what the real trials show."""
    order = np.argsort(real.block_index, kind="stable")
    block, choice, reward = (
        real.block_index[order],
        trials.choice_index[order],
        trials.reward[order],
    )
    chose, paid = real.choice_index[order] != HIDDEN, ~np.isnan(real.reward[order])
    step = np.arange(len(block)) - np.searchsorted(block, block)
    totals = np.bincount(block[paid], reward[paid], len(best))
    usual = totals / np.maximum(np.bincount(block[paid], minlength=len(best)), 1)
    pairs = np.flatnonzero(chose[:-1] & paid[:-1] & chose[1:] & (step[1:] > 0))
    bins = np.r_[step[chose], steps + (reward[pairs] > usual[block[pairs]])]
    hits = np.r_[(choice == best[block])[chose], choice[pairs] == choice[pairs + 1]]
    return np.array([np.bincount(bins, hits, steps + 2), np.bincount(bins, minlength=steps + 2)])


def _replicate(job: tuple[Posterior, int], draws: int, steps: int, seed: int) -> np.ndarray:
    """The counts of the real trials, then those of each replicate."""
    fit, rng = (
        Posterior(job[0].trials, job[0].model, job[0].solution),
        np.random.default_rng([seed, job[1]]),
    )
    real, sample = fit.trials, fit.draws(draws, int(rng.integers(1 << 32)))
    means = sample["mu"].to_numpy().reshape(draws, len(real.blocks), -1)
    best = np.argmax([[mean.moments[0] for mean in block] for block in fit.solution.means], axis=1)
    drawn = {name: sample[name].to_numpy().ravel() for name in fit.model.priors}
    constants, counts = (
        find_learner(fit.model.learner).constants,
        [_counts(real, real, best, steps)],
    )
    for draw in range(draws):
        values = constants | {name: column[draw] for name, column in drawn.items()}
        counts.append(
            _counts(play_design(fit.model, real, values, means[draw], rng)[0], real, best, steps)
        )
    return np.array(counts)


def predictive_check(
    cohort: Mapping[Any, Any] | Posterior,
    model: Model | None = None,
    draws: int = 100,
    *,
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
) -> PredictiveCheck:
    """Learning curves and stay probabilities of a cohort, its fits or one posterior.

    Each draw replays every subject with parameters and arm means from their posterior.
    """
    work = {"workers": workers, "client": client}
    fits = (
        [cohort] if isinstance(cohort, Posterior) else list(as_fits(cohort, model, **work).values())
    )
    if not fits:
        raise InputError("No subject was fitted, so there is nothing to check.")
    steps = max(np.bincount(fit.trials.block_index).max() for fit in fits)
    jobs = [(fit, index) for index, fit in enumerate(fits)]
    replicate = partial(_replicate, draws=draws, steps=steps, seed=seed)
    totals = np.zeros((draws + 1, 2, steps + 2))
    for _, counts in run_jobs(replicate, jobs, workers, client, "replaying"):
        totals += counts
    shares = totals[:, 0] / np.where(totals[:, 1], totals[:, 1], np.nan)
    fields = {
        "best_observed": ("step", shares[0, :steps]),
        "best_predicted": (("draw", "step"), shares[1:, :steps]),
        "stay_observed": ("after", shares[0, steps:]),
        "stay_predicted": (("draw", "after"), shares[1:, steps:]),
    }
    return PredictiveCheck(
        xr.Dataset(fields, {"step": range(1, steps + 1), "after": ["loss", "win"]})
    )
