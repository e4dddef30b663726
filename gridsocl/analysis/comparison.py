"""Comparing learners by their evidence."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.analysis.formulas import Formulas, by_parameter
from gridsocl.analysis.group import fit_group, usable
from gridsocl.analysis.populations import Population
from gridsocl.analysis.result import Result
from gridsocl.analysis.selection import select
from gridsocl.cohort import attempt, in_order
from gridsocl.data import Cohort, Trials, as_subjects
from gridsocl.engine import tuning
from gridsocl.errors import InputError
from gridsocl.model import Distribution, Model
from gridsocl.posterior import check_limits, log_evidences

Rivals = Iterable[Any] | Mapping[str, Any]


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

    def sections(self) -> dict[str, pd.DataFrame]:
        risk = float(self.data["omnibus_risk"].sel(width=1))
        moved = self.sensitivity()[["rank", "frequency", "log_bayes_factor"]].unstack("width")
        return {
            "Log evidence": self.log_evidence.map("{:.2f}".format),
            "Learners, under a prior of one count for each "
            f"(the chance that all are equally frequent is {risk:.2g})": self.summary(),
            "With the priors narrowed and widened": moved,
        }


class GroupComparison(Result):
    """Learners as populations: each one's group evidence, and its score on left-out people."""

    kind = "group_comparison"

    def summary(self) -> pd.DataFrame:
        """`left_out_gap` is against the best learner, with its standard error over people."""
        scores, evidence = self.data["left_out"], self.data["log_evidence"]
        gaps = scores - scores.isel(learner=int(scores.sum("subject").values.argmax()), drop=True)
        root = self.data.sizes["subject"] ** 0.5
        table = self.data[["log_evidence", "evidence_error"]].assign(
            log_bayes_factor=evidence - evidence.max(),
            left_out=scores.sum("subject"),
            left_out_se=scores.std("subject", ddof=1) * root,
            left_out_gap=gaps.sum("subject"),
            left_out_gap_se=gaps.std("subject", ddof=1) * root,
        )
        return table.to_dataframe()

    def sections(self) -> dict[str, pd.DataFrame]:
        return {"Learners as populations": self.summary().map("{:.2f}".format)}


def as_models(learners: Rivals, data: Any) -> dict[str, Model]:
    """Names and classes become models scaled to the data."""
    given = list(learners.values() if isinstance(learners, Mapping) else learners)
    # The bandit is worked out once, since every learner shares it.
    shared = (
        None if all(isinstance(each, Model) for each in given) else Model.from_data(data, "random")
    )
    listed = [each if isinstance(each, Model) else shared.with_learner(each) for each in given]  # type: ignore[union-attr]
    names = learners if isinstance(learners, Mapping) else [model.learner for model in listed]
    models = dict(zip(names, listed, strict=True))
    if len(models) < len(listed):
        raise InputError("Two models share a learner. Give them names, in a mapping.")
    if len(models) < 2:
        raise InputError("Name at least two learners.")
    for model in listed:
        model.check_rows(data)
    return models


def _widened(model: Model, width: float) -> Model:
    priors = model.distributions.items()
    return model.replace(
        **{name: p.widened(width) for name, p in priors if isinstance(p, Distribution)}
    )


def _evidences(trials: Trials, models: list[Model], **limits: Any) -> list[float] | str:
    return attempt(trials, models[0], lambda *_: log_evidences(trials, models, **limits))


def _models_attribute(models: dict[str, Model], failed: dict[str, str]) -> dict[str, str]:
    texts = {name: json.loads(model.to_json()) for name, model in models.items()}
    return {"models": json.dumps(texts), "failed": json.dumps(failed)}


def compare(
    cohort: Mapping[Any, Trials],
    learners: Rivals,
    *,
    widths: Sequence[float] = (0.5, 2),
    tolerance: float | None = None,
    time_limit: float = tuning.TIME_LIMIT,
    workers: int | None = None,
    client: Any = None,
) -> Comparison:
    """Each person's evidence for each learner, Bayes factors, and random-effects selection.

    Parameters
    ----------
    cohort
        A subject whom any fit refuses is left out of all.
    learners
        Names, classes or models; or a mapping from your own names to those.
    widths
        All is repeated with the learners' priors this many times as wide.
    tolerance, time_limit, workers, client
        As in `fit_cohort`. By default each log evidence aims for 0.01.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> gs.compare(cohort, ["delta", "random"]).summary()["frequency"].idxmax()
    'delta'
    """
    subjects = as_subjects(cohort)
    models, widths = as_models(learners, subjects), sorted({1.0, *map(float, widths)})
    check_limits(tolerance, time_limit)
    if widths[0] <= 0:
        raise InputError("A width must be above 0.")
    variants = [_widened(model, width) for width in widths for model in models.values()]
    work = partial(_evidences, models=variants, tolerance=tolerance, time_limit=time_limit)
    found = in_order(work, list(subjects.values()), workers, client)
    evidence, failed = np.full((len(widths), len(subjects), len(models)), np.nan), {}
    for index, (subject, outcome) in enumerate(zip(subjects, found, strict=True)):
        if isinstance(outcome, str):
            failed[subject] = outcome
        else:
            evidence[:, index] = np.reshape(outcome, (len(widths), -1))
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
    return Comparison(xr.Dataset(fields, coords, _models_attribute(models, failed)))


def compare_groups(
    cohort: Mapping[Any, Trials],
    learners: Rivals,
    population: Population | None = None,
    *,
    formula: Formulas = None,
    **options: Any,
) -> GroupComparison:
    """Compare learners as populations, which does not punish a parameter that is small in everyone.

    Parameters
    ----------
    cohort, learners
        As in `compare`.
    population, formula, **options
        As in `fit_group`. A formula applies to the learners that have its parameters.

    Returns
    -------
    GroupComparison

    Examples
    --------
    >>> gs.compare_groups(cohort, ["delta", "random"]).summary()["left_out"].idxmax()
    'delta'
    """
    models, failed = as_models(learners, as_subjects(cohort)), {}  # type: ignore[var-annotated]
    for model in models.values():
        failed |= usable(cohort, model)[2]
    kept = {
        subject: trials for subject, trials in as_subjects(cohort).items() if subject not in failed
    }
    everyone = cohort.only(kept) if isinstance(cohort, Cohort) else kept
    formulas = by_parameter(
        formula, tuple({name: 0 for model in models.values() for name in model.free})
    )
    groups = [
        fit_group(
            everyone,
            model,
            population,
            formula={n: f for n, f in formulas.items() if n in model.free},
            **options,
        )
        for model in models.values()
    ]
    fields = {
        "log_evidence": ("learner", [group.log_evidence for group in groups]),
        "evidence_error": ("learner", [group.evidence_error for group in groups]),
        "left_out": (("learner", "subject"), [group.left_out().to_numpy() for group in groups]),
    }
    coords = {"learner": list(models), "subject": list(kept)}
    return GroupComparison(xr.Dataset(fields, coords, _models_attribute(models, failed)))
