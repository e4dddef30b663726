"""Comparing learners by their evidence."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.analysis.result import Result
from gridsocl.analysis.selection import select
from gridsocl.cohort.data import as_subjects
from gridsocl.cohort.fits import attempt
from gridsocl.cohort.workers import run_jobs
from gridsocl.engine.solve import TIME_LIMIT
from gridsocl.errors import InputError
from gridsocl.inference import check_limits, log_evidence
from gridsocl.model import Model
from gridsocl.priors import widened
from gridsocl.trials import Trials

Rivals = Iterable[str | Model] | Mapping[str, Model]


class Comparison(Result):
    kind = "comparison"

    @property
    def log_evidence(self) -> pd.DataFrame:
        """By subject and learner."""
        return self.data["log_evidence"].sel(width=1, drop=True).to_pandas()

    def log_bayes_factors(self, against: str | None = None) -> pd.DataFrame:
        """Each subject's, against a learner: by default the one with most evidence in all."""
        table = self.log_evidence
        return table.sub(table[against or table.sum().idxmax()], axis=0)

    def sensitivity(self) -> pd.DataFrame:
        """`summary` for each width of the priors, with each learner's rank."""
        evidence = self.data["log_evidence"]
        total = evidence.sum("subject")
        table = self.data[["frequency", "exceedance", "protected_exceedance"]].assign(
            log_evidence=total,
            log_bayes_factor=total - total.max("learner"),
            best_for=(evidence == evidence.max("learner")).sum("subject"),
        )
        frame = table.to_dataframe(["width", "learner"])
        ranks = frame["frequency"].groupby("width").rank(method="min", ascending=False)
        return frame.assign(rank=ranks.astype(int))

    def summary(self) -> pd.DataFrame:
        return self.sensitivity().xs(1.0)

    def to_dict(self) -> dict[str, Any]:
        return {
            "learners": self.summary().to_dict("index"),
            "log_evidence": self.log_evidence.to_dict("index"),
            "omnibus_risk": float(self.data["omnibus_risk"].sel(width=1)),
            "sensitivity": self.sensitivity().reset_index().to_dict("records"),
        }

    def _sections(self) -> dict[str, pd.DataFrame]:
        risk = float(self.data["omnibus_risk"].sel(width=1))
        moved = self.sensitivity()[["rank", "frequency", "log_bayes_factor"]].unstack("width")
        return {
            "Log evidence": self.log_evidence.map("{:.2f}".format),
            f"Learners (the chance that all are equally frequent is {risk:.2g})": self.summary(),
            "With the priors narrowed and widened": moved,
        }


def as_models(learners: Rivals, data: Any) -> dict[str, Model]:
    """Names become models scaled to the data."""
    if isinstance(learners, Mapping):
        models = dict(learners)
    else:
        listed = [Model.from_data(data, m) if isinstance(m, str) else m for m in learners]
        models = {model.learner: model for model in listed}
        if len(models) < len(listed):
            raise InputError("Two models share a learner. Give them names, in a mapping.")
    if len(models) < 2:
        raise InputError("Name at least two learners.")
    return models


def _evidences(trials: Trials, models: list[Model], **limits: Any) -> list[float | str]:
    return [attempt(trials, model, log_evidence, **limits) for model in models]


def compare(
    cohort: Mapping[Any, Trials],
    learners: Rivals,
    *,
    widths: Sequence[float] = (0.5, 2),
    tolerance: float | None = None,
    time_limit: float = TIME_LIMIT,
    workers: int | None = None,
    client: Any = None,
) -> Comparison:
    """Log evidence, Bayes factors and random-effects selection among `learners`.

    All is repeated with the learners' priors at each of `widths` times their width. A subject whom
    any fit refuses is left out of all. Each log evidence is good to `tolerance`, by default 0.01.
    """
    subjects = as_subjects(cohort)
    models, widths = as_models(learners, subjects), sorted({1.0, *map(float, widths)})
    check_limits(tolerance, time_limit)
    if widths[0] <= 0:
        raise InputError("A width must be above 0.")
    variants = [
        model.replace(**{name: widened(model.priors[name], width) for name in model.free})
        for width in widths
        for model in models.values()
    ]
    work = partial(_evidences, models=variants, tolerance=tolerance, time_limit=time_limit)
    found = dict(run_jobs(work, list(subjects.values()), workers, client))
    evidence, failed = np.full((len(widths), len(subjects), len(models)), np.nan), {}
    for index, subject in enumerate(subjects):
        if reasons := [outcome for outcome in found[index] if isinstance(outcome, str)]:
            failed[subject] = reasons[0]
        else:
            evidence[:, index] = np.reshape(found[index], (len(widths), -1))
    kept = [subject not in failed for subject in subjects]
    if not any(kept):
        raise InputError(f"No subject was fitted by every learner. {next(iter(failed.values()))}")
    selections = [select(table[kept]) for table in evidence]
    fields: dict[str, Any] = {"log_evidence": (("width", "subject", "learner"), evidence[:, kept])}
    for name, values in zip(selections[0]._fields, zip(*selections, strict=True), strict=True):
        fields[name] = ("width", "learner")[: np.ndim(values)], np.array(values)
    coords = {
        "width": widths,
        "subject": [s for s in subjects if s not in failed],
        "learner": list(models),
    }
    attrs = {"models": json.dumps({name: json.loads(m.to_json()) for name, m in models.items()})}
    return Comparison(xr.Dataset(fields, coords, attrs | {"failed": json.dumps(failed)}))
