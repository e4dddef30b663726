"""Posterior predictive checks: do learners drawn from the fits behave as the people did?"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from gridsocl import engine
from gridsocl.analysis.group_fit import GroupFit
from gridsocl.analysis.result import Result
from gridsocl.cohort import CohortFit, fit_cohort, in_order
from gridsocl.data import HIDDEN, Trials
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import Posterior, World, play_arrays

_MOST_NUMBERS = 1 << 22  # draws times trials and arms, at a time


class PredictiveCheck(Result):
    """The data's statistics beside those of replicates. Made by `predictive_check`.

    In `data`, each is `_observed`, and `_predicted` over draws. `best` is the share of choices of
    the best arm at each step of a block. `stay` is the share of repeats after a loss and after a
    win: a reward above the subject's mean in that block.
    """

    kind = "predictive_check"

    def summary(self) -> pd.DataFrame:
        """Each statistic in the data and in the replicates.

        Returns
        -------
        DataFrame
            By statistic: what was `observed`, the replicates' mean as `predicted`, and their
            central 94% interval from `low` to `high`.
        """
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

    def sections(self) -> dict[str, pd.DataFrame]:
        table = self.summary()
        outside = table.index[
            (table["observed"] < table["low"]) | (table["observed"] > table["high"])
        ]
        verdict = f"outside for {', '.join(outside)}" if len(outside) else "inside for all"
        return {f"The data against the model's 94% intervals: {verdict}": table}


def _sums(values: np.ndarray, group: np.ndarray, size: int) -> np.ndarray:
    """[run, group], from `values[run, trial]`."""
    members = sparse.csc_array(
        (np.ones(len(group)), group, np.arange(len(group) + 1)), (size, len(group))
    )
    return (members @ values.T).T


def _counts(
    real: Trials, choice: np.ndarray, reward: np.ndarray, best: np.ndarray, steps: int
) -> np.ndarray:
    """Hits and chances as [run, 2, each step, then loss and win], on what was really seen."""
    order = np.argsort(real.block_index, kind="stable")
    order = order[~real.others[order]]
    block, choice, reward = real.block_index[order], choice[:, order], reward[:, order]
    is_seen, is_paid = real.choice_index[order] != HIDDEN, ~np.isnan(real.reward[order])
    is_free = is_seen if real.offered is None else is_seen & (real.offered[order].sum(axis=1) > 1)
    step = np.arange(len(block)) - np.searchsorted(block, block)
    counts = np.zeros((len(choice), 2, steps + 2))
    counts[:, 0, :steps] = _sums((choice == best[:, order]) & is_free, step, steps)
    counts[:, 1, :steps] = np.bincount(step, is_free, steps)

    size = len(real.blocks)
    usual = _sums(np.where(is_paid, reward, 0), block, size)
    usual /= np.maximum(np.bincount(block, is_paid, size), 1)
    pairs = np.flatnonzero(is_seen[:-1] & is_paid[:-1] & is_free[1:] & (step[1:] > 0))
    before, won = choice[:, pairs], reward[:, pairs] > usual[:, block[pairs]]
    could_stay = True if real.offered is None else real.offered[order][pairs + 1, before]
    for row, events in enumerate((before == choice[:, pairs + 1], could_stay)):
        counts[:, row, steps:] = np.count_nonzero([events & ~won, events & won], axis=2).T
    return counts


def _replicate(job: tuple[Posterior, int], draws: int, steps: int, seed: int) -> np.ndarray:
    """The counts of the real trials, then those of each replicate."""
    fit, index = job
    real = fit.trials
    rng = np.random.default_rng([seed, index])
    problem = fit.model.problem(real)
    smoother = engine.Smoother(problem, fit.solution)
    size = max(_MOST_NUMBERS // (len(real) * len(real.arms) + 1), 1)
    counts = []
    for first in range(0, draws, size):
        drawn = engine.draw_posterior(smoother, min(size, draws - first), rng)
        world = World(drawn.means_by_turn(problem), earlier=drawn.earlier.T)
        played = play_arrays(fit.model, real, drawn.values, world, rng)
        choice = played.choice
        paid = played.paid
        means = played.means
        # Each draw has its own best arm. One picked by the real rewards would flatter the data.
        best = (means if real.offered is None else np.where(real.offered, means, -np.inf)).argmax(
            axis=2
        )
        reward = np.take_along_axis(paid, choice[..., None], axis=2)[..., 0]
        made, got = (np.broadcast_to(x, choice.shape) for x in (real.choice_index, real.reward))
        counts.append(
            [_counts(real, made, got, best, steps), _counts(real, choice, reward, best, steps)]
        )
    observed, predicted = np.concatenate(counts, axis=1)
    return np.concatenate([observed.mean(axis=0, keepdims=True), predicted])


def predictive_check(
    cohort: Mapping[Any, Any] | Posterior | GroupFit,
    model: Model | None = None,
    draws: int = 100,
    *,
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
) -> PredictiveCheck:
    """Learning curves and stay probabilities, beside those of learners drawn from the posterior.

    Parameters
    ----------
    cohort, model
        Trials and a model; or their fits, a group fit, or one posterior.
    draws, seed
        How often each subject is replayed, with parameters and arm means from their posterior.
    workers, client
        As in `fit_cohort`.

    Returns
    -------
    PredictiveCheck

    Examples
    --------
    >>> list(gs.predictive_check(cohort, draws=20).summary().index)
    ['best arm', 'stay after loss', 'stay after win']
    """
    found: Any = cohort.fits if isinstance(cohort, GroupFit) else cohort
    if not isinstance(found, Posterior | CohortFit):
        found = fit_cohort(found, model, workers=workers, client=client)
    elif model and model != found.model:
        raise InputError("These fits were made with another model. Pass the trials instead.")
    fits = [found] if isinstance(found, Posterior) else list(found.values())
    if not fits or draws < 1:
        raise InputError("A check needs a fitted subject, and at least one draw.")
    own = (fit.trials.block_index[~fit.trials.others] for fit in fits)
    steps = max(np.bincount(blocks, minlength=1).max() for blocks in own)
    replicate = partial(_replicate, draws=draws, steps=steps, seed=seed)
    totals: Any = sum(
        in_order(replicate, [(fit, i) for i, fit in enumerate(fits)], workers, client, "replaying")
    )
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
