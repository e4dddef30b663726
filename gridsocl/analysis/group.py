"""The hierarchical fit of a group."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.analysis.pooling import pool
from gridsocl.analysis.populations import Population
from gridsocl.analysis.result import LEVELS, Result, describe, weighted_curve
from gridsocl.cohort.fits import CohortFit, fit_cohort
from gridsocl.engine.blas import one_thread
from gridsocl.engine.grid import Axis
from gridsocl.engine.marginal import Curve, Marginal
from gridsocl.engine.prior import Link
from gridsocl.errors import InputError
from gridsocl.inference import check_limits
from gridsocl.model import Model
from gridsocl.posterior import STATISTICS


class GroupFit(Result):
    """`<name>_at_location` is the parameter of the median person; `scale_<name>` is latent."""

    kind = "group"

    @property
    def log_evidence(self) -> float:
        return float(self.data["log_evidence"])

    @property
    def error(self) -> float:
        return float(self.data["error"])

    def summary(self) -> pd.DataFrame:
        return self.data["group"].to_pandas().rename_axis(columns=None)

    def subjects(self) -> pd.DataFrame:
        """The shrunken posterior of each subject's parameters."""
        table = self.data["subjects"].stack(row=("subject", "parameter")).T.to_pandas()
        return table.rename_axis(columns=None)

    def to_dict(self) -> dict[str, Any]:
        moments = self.data["subjects"].sel(statistic=["mean", "sd"])
        return {
            "group": self.summary()[["mean", "sd"]].to_dict("index"),
            "subjects": {
                str(row["subject"].item()): row.to_pandas().to_dict("index") for row in moments
            },
            "log_evidence": self.log_evidence,
            "error": self.error,
        }

    def _sections(self) -> dict[str, pd.DataFrame]:
        size = self.data.sizes["subject"]
        title = f"Group of {size}: log evidence {self.log_evidence:.2f}, error {self.error:.1e}"
        subjects = "Subjects, shrunken (the error does not cover an unbounded parameter's sd)"
        return {title: self.summary(), subjects: self.subjects()}


def as_fits(cohort: Mapping[Any, Any], model: Model | None, **workers: Any) -> CohortFit:
    """A cohort's fits, made now unless they were passed."""
    if not isinstance(cohort, CohortFit):
        return fit_cohort(cohort, model, **workers)
    if model and model != cohort.model:
        raise InputError("These fits were made with another model. Pass the trials instead.")
    return cohort


@one_thread()
def fit_group(
    cohort: Mapping[Any, Any],
    model: Model | None = None,
    population: Population | None = None,
    *,
    tolerance: float | None = None,
    time_limit: float = 600,
    workers: int | None = None,
    client: Any = None,
) -> GroupFit:
    """Fit a hierarchical model to a cohort's trials or fits. `tolerance` is 0.05 by default."""
    check_limits(tolerance, time_limit)
    fits, population = (
        as_fits(cohort, model, workers=workers, client=client),
        population or Population(),
    )
    found = pool(fits, population, tolerance, time_limit, workers=workers, client=client)
    (location, scale), weight, priors = found.points.hypers, found.points.weight, fits.model.priors
    axes = {name: found.names.index(name) for name in fits.model.free}
    values = {
        f"{n}_at_location": population.value(priors[n], location[:, i]) for n, i in axes.items()
    }
    values |= {f"scale_{name}": scale[:, i] for name, i in axes.items()}

    subjects = np.empty((len(fits), len(axes), len(STATISTICS)))
    for column, (name, i) in enumerate(axes.items()):
        nodes = np.array([table.nodes[i] for table in found.tables])
        curves = [_latent_curve(x, mass[i]) for x, mass in zip(nodes, found.shrunken, strict=True)]
        at_nodes = population.value(priors[name], nodes)
        between = population.value(priors[name], np.array([curve.values for curve in curves]))
        for s, curve in enumerate(curves):
            subjects[s, column] = describe(
                at_nodes[s], found.shrunken[s][i], Curve(between[s], curve.cdf)
            )

    quantiles = [weighted_curve(v, weight).quantile(LEVELS) for v in values.values()]
    fields = {
        "group": (("quantity", "statistic"), [describe(v, weight) for v in values.values()]),
        "quantiles": (("quantity", "level"), quantiles),
        "subjects": (("subject", "parameter", "statistic"), subjects),
        "log_evidence": found.points.log_evidence,
        "error": found.error,
    }
    coords = {
        "quantity": list(values),
        "statistic": list(STATISTICS),
        "level": LEVELS,
        "subject": list(fits),
        "parameter": list(axes),
    }
    attrs = {"population": json.dumps(asdict(population)), "failed": json.dumps(fits.failed)}
    return GroupFit(xr.Dataset(fields, coords, attrs | {"model": fits.model.to_json()}))


def _latent_curve(x: np.ndarray, mass: np.ndarray) -> Curve:
    return Marginal(Axis(Link(), x, x, np.ones(len(x)), np.zeros(len(x))), mass).curve
