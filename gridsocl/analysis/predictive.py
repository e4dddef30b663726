"""Posterior predictive checks: do learners drawn from the fits behave as the people did?"""

import itertools
import json
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.analysis.behaviour import STATISTICS
from gridsocl.analysis.group_fit import GroupFit
from gridsocl.analysis.kinds import Kinds, kinds_of
from gridsocl.analysis.replays import Replays, Tallies
from gridsocl.analysis.result import Result
from gridsocl.analysis.task import Task
from gridsocl.cohort import CohortFit, fit_cohort, in_order
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ENDS = [0.03, 0.97]
_ALWAYS_LISTED = "best", "stay"  # any other statistic has a row only if the data show it
_POOLED = (
    "Where blocks, contexts or people met outcomes that were alike, their replays pool that "
    "evidence of what each arm pays."
)
_INTERACTION = "first stay, win by transition"


class PredictiveCheck(Result):
    """The data's statistics beside those of replicates. Made by `predictive_check`.

    In `data`, each is `_observed`, and `_predicted` over draws. `best` is the share of choices of
    the best arm at each step of a block. `stay` is the share of repeats after a loss and after a
    win: a reward above the subject's mean in that block and context. A task may also have
    `best_by_size`, `test`, `first_stay`, `follow`, `share`, `share_by_context`, `time` and `late`.
    """

    kind = "predictive_check"

    def _statistics(self) -> pd.DataFrame:
        """A column for each. The first row is the data, and the others are the replicates."""
        columns = {}
        for key, (dims, template) in STATISTICS.items():
            if f"{key}_observed" not in self.data:
                continue
            observed, predicted = (self.data[f"{key}_{part}"] for part in ("observed", "predicted"))
            if "step" in dims:
                observed = observed.mean("step")
                predicted = predicted.mean("step")
            values = np.concatenate([observed.to_numpy()[None], predicted.to_numpy()])
            cells = itertools.product(*(observed[dim].values.tolist() for dim in observed.dims))
            for cell, column in zip(cells, values.reshape(len(values), -1).T, strict=True):
                if key in _ALWAYS_LISTED or not np.isnan(column[0]):
                    columns[template.format(**dict(zip(dims, cell, strict=False)))] = column
            if key == "first_stay" and not np.isnan(values[0]).any():
                effect_of_win = values[:, 1] - values[:, 0]
                columns[_INTERACTION] = effect_of_win[:, 0] - effect_of_win[:, 1]
        return pd.DataFrame(columns, range(1 + self.data.sizes["draw"]))

    def summary(self) -> pd.DataFrame:
        """Each statistic in the data and in the replicates.

        Returns
        -------
        DataFrame
            By statistic: what was `observed`, the replicates' mean as `predicted`, and their
            central 94% interval from `low` to `high`.
        """
        statistics = self._statistics()
        replicates = statistics.iloc[1:]
        low, high = replicates.quantile(_ENDS).to_numpy()
        table = {"observed": statistics.iloc[0], "predicted": replicates.mean()}
        return pd.DataFrame(table).assign(low=low, high=high).rename_axis("statistic")

    def remarks(self) -> list[str]:
        """What the statistics mean in this task, where that is not as in a plain bandit."""
        return list(json.loads(self.data.attrs.get("definitions", "[]")))

    def plot(self) -> "Figure":
        """A panel for each kind of statistic, with the data over the replicates' 94% intervals.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from gridsocl.plots import predictive  # matplotlib is slow to import

        return predictive.plot_predictive_check(self.data)

    def sections(self) -> dict[str, pd.DataFrame]:
        table = self.summary()
        outside = table.index[
            (table["observed"] < table["low"]) | (table["observed"] > table["high"])
        ]
        separator = "; " if any("," in name for name in outside) else ", "
        verdict = f"outside for {separator.join(outside)}" if len(outside) else "inside for all"
        return {f"The data against the model's 94% intervals: {verdict}": table}


def _replicate(
    job: tuple[int, Posterior, Kinds | None], task: Task, draws: int, seed: int
) -> Tallies:
    index, fit, kinds = job
    return Replays(fit, task, kinds).tallies(draws, np.random.default_rng([seed, index]))


def _dataset(task: Task, people: list[Tallies], definitions: list[str]) -> xr.Dataset:
    fields = {}
    used: set[str] = set()
    for key, (dims, _) in STATISTICS.items():
        if tallies := [own[key] for own in people if key in own]:
            hits, chances = sum(tallies[1:], tallies[0])
            ratios = hits / np.where(chances, chances, np.nan)
            fields[f"{key}_observed"] = dims, ratios[0]
            fields[f"{key}_predicted"] = ("draw", *dims), ratios[1:]
            used.update(dims)
    coords = {dim: labels for dim, labels in task.coordinates().items() if dim in used}
    attrs = {
        "definitions": json.dumps(definitions),
        "step": "presentation" if task.has_cues else "trial in block",
    }
    return xr.Dataset(fields, coords, attrs)


def predictive_check(
    cohort: Mapping[Any, Any] | Posterior | GroupFit,
    model: Model | None = None,
    draws: int = 100,
    *,
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
) -> PredictiveCheck:
    """The task's usual statistics, beside those of learners drawn from the posterior.

    They are the learning curve and staying after wins and losses; and, where the task has such
    things, choices by cue, staying by transition, each arm's share and quantiles of the times.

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
    everyone = [fit.trials for fit in fits]
    task = Task.of(found.model, everyone)
    replicate = partial(_replicate, task=task, draws=draws, seed=seed)
    kinds = kinds_of(found.model, everyone)
    jobs = list(zip(range(len(fits)), fits, kinds, strict=True))
    tallies = in_order(replicate, jobs, workers, client, "replaying")
    definitions = task.definitions() + [_POOLED] * any(kinds)
    return PredictiveCheck(_dataset(task, tallies, definitions))
