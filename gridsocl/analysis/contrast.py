"""Differences between two groups of people, or between two conditions within people."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import PchipInterpolator

from gridsocl.analysis.group import fit_group
from gridsocl.analysis.pooling import TOLERANCE, Pool, pool
from gridsocl.analysis.populations import Population
from gridsocl.analysis.result import LEVELS, Result, describe, weighted_curve
from gridsocl.cohort.data import as_subjects
from gridsocl.cohort.fits import CohortFit, fit_cohort
from gridsocl.engine.blas import one_thread
from gridsocl.engine.hierarchy import Hypers, Integrator, Table
from gridsocl.engine.marginal import floored_log
from gridsocl.errors import InputError, LimitError
from gridsocl.model import Model
from gridsocl.posterior import STATISTICS
from gridsocl.trials import Trials

Differences = dict[str, tuple[np.ndarray, np.ndarray]]  # values and weights, by parameter


class Contrast(Result):
    """The second minus the first, in each parameter of the median person."""

    kind = "contrast"

    def summary(self) -> pd.DataFrame:
        return self.data["difference"].to_pandas().rename_axis(columns=None)

    def _sections(self) -> dict[str, pd.DataFrame]:
        return {f"Second minus first, {self.data.attrs['design']}": self.summary()}


@one_thread()
def contrast(
    first: Mapping[Any, Trials],
    second: Mapping[Any, Trials],
    model: Model | None = None,
    population: Population | None = None,
    *,
    paired: bool,
    **work: Any,
) -> Contrast:
    """The posterior of the difference between two cohorts, under one model.

    With `paired=False` they are different people, each cohort with a population of its own. With
    `paired=True` they are the same people, whose changes follow a population. `work` is as in
    `fit_group`.
    """
    first, second = as_subjects(first), as_subjects(second)
    model = model or Model.from_data([*first.values(), *second.values()])
    find = _within if paired else _between
    differences, failed = find(first, second, model, population or Population(), work)
    rows = [[*describe(v, w), w[v > 0].sum()] for v, w in differences.values()]
    quantiles = [weighted_curve(v, w).quantile(LEVELS) for v, w in differences.values()]
    fields = {
        "difference": (("parameter", "statistic"), rows),
        "quantiles": (("parameter", "level"), quantiles),
    }
    coords = {
        "parameter": list(differences),
        "statistic": [*STATISTICS, "p_positive"],
        "level": LEVELS,
    }
    attrs = {"design": "within people" if paired else "between people", "model": model.to_json()}
    return Contrast(xr.Dataset(fields, coords, attrs | {"failed": json.dumps(failed)}))


def _between(
    first: dict, second: dict, model: Model, population: Population, work: dict[str, Any]
) -> tuple[Differences, dict[str, str]]:
    groups = [fit_group(cohort, model, population, **work) for cohort in (first, second)]
    differences = {}
    for name in model.free:
        a, b = (g.data["quantiles"].sel(quantity=f"{name}_at_location").to_numpy() for g in groups)
        differences[name] = (
            np.subtract.outer(b, a).ravel(),
            np.full(a.size * b.size, 1 / a.size / b.size),
        )
    return differences, groups[0].failed | groups[1].failed


def _within(
    first: dict, second: dict, model: Model, population: Population, work: dict[str, Any]
) -> tuple[Differences, dict[str, str]]:
    workers = {name: work[name] for name in ("workers", "client") if name in work}
    fits = [fit_cohort(cohort, model, **workers) for cohort in (first, second)]
    both = [subject for subject in fits[0] if subject in fits[1]]
    if len(both) < 2:
        raise InputError("A paired contrast needs two or more subjects who are in both cohorts.")
    failed = {s: "It is in one condition only." for s in (*first, *second) if s not in both}
    sessions = {f"{i} {subject}": fit[subject] for subject in both for i, fit in enumerate(fits)}
    found = pool(CohortFit(model, sessions, {}), population, **work)
    centre = Hypers(*(found.points.weight @ part for part in found.points.hypers))

    def spend(points: int) -> None:
        if points > 1 << 20:
            raise LimitError("The contrast cannot reach its tolerance. Raise `tolerance`.")

    differences = {}
    for name in model.free:
        axis = found.names.index(name)
        tables = [_change_table(found, 2 * s, axis, centre) for s in range(len(both))]
        integrator = Integrator.around(
            np.zeros((2, 1)), population.location_sd, population.scale_sd
        )
        integrator.adapt(tables)
        points = integrator.integrate(tables, (work.get("tolerance") or TOLERANCE) / 2, spend)
        half, middle = points.hypers.location[:, 0] / 2, centre.location[axis]
        low, high = (population.value(model.priors[name], middle + s * half) for s in (-1, 1))
        differences[name] = high - low, points.weight
    return differences, failed | fits[0].failed | fits[1].failed


def _change_table(found: Pool, index: int, axis: int, centre: Hypers) -> Table:
    """One person's likelihood of a latent change. Their level follows the pooled population."""
    pair, at = found.tables[index : index + 2], Hypers(centre.location[None], centre.scale[None])
    before, after = (table.nodes[axis] for table in pair)
    change = np.linspace(after[0] - before[-1], after[-1] - before[0], 161)
    start, stop = (before[0] + after[0]) / 2, (before[-1] + after[-1]) / 2
    mean, sd = centre.location[axis], centre.scale[axis]
    level = np.linspace(
        max(start, min(mean, stop) - 6 * sd), min(stop, max(mean, start) + 6 * sd), 161
    )
    logs = -(((level - mean) / sd) ** 2) / 2
    for table, sign in zip(pair, (-1, 1), strict=True):
        curve = PchipInterpolator(
            table.nodes[axis], floored_log(table.profile(axis, at)), extrapolate=False
        )
        logs = logs + np.nan_to_num(curve(level + sign * change[:, None] / 2), nan=-100)
    return Table.of([change], np.log(np.exp(logs - logs.max()).sum(axis=1) + 1e-300))
