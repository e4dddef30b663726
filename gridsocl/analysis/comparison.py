"""Comparing learners by each person's evidence."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.analysis import rivals
from gridsocl.analysis.result import Result
from gridsocl.analysis.rivals import AS_GIVEN, Rivals
from gridsocl.analysis.selection import Selection, select
from gridsocl.cohort import attempt, in_order
from gridsocl.data import Trials, as_subjects, name_rows
from gridsocl.engine import tuning
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import check_limits, log_evidences

Evidence = list[float] | str  # one person's log evidence for each learner, or why there is none
_REPEAT_TOLERANCE = 0.05  # nats for each person, where other priors move the evidence by about 1


class Comparison(Result):
    """Learners compared person by person. Made by `compare`.

    `data["log_evidence"]` is over (priors, subject, learner). It is NaN for a subject who could
    not be fitted under one of the other priors.
    """

    kind = "comparison"

    @property
    def log_evidence(self) -> pd.DataFrame:
        """Each subject's log evidence for each learner, under the priors as given."""
        return self.data["log_evidence"].sel(priors=AS_GIVEN, drop=True).to_pandas()

    def log_bayes_factors(self, against: str | None = None) -> pd.DataFrame:
        """Each subject's log Bayes factor for each learner.

        Parameters
        ----------
        against
            The learner to compare with: by default the one with most evidence in all.

        Returns
        -------
        DataFrame
            By subject and learner.
        """
        table = self.log_evidence
        return table.sub(table[against or table.sum().idxmax()], axis=0)

    def sensitivity(self) -> pd.DataFrame:
        """The comparison under each set of priors.

        Returns
        -------
        DataFrame
            `summary` by priors and learner, with the number of `people` fitted under those priors.
        """
        evidence = self.data["log_evidence"]
        total = evidence.sum("subject", min_count=1)
        table = self.data[["frequency", "exceedance", "protected_exceedance"]].assign(
            log_evidence=total,
            log_bayes_factor=total - total.max("learner"),
            best_for=(evidence == evidence.max("learner")).sum("subject"),
        )
        frame = table.to_dataframe(["priors", "learner"])
        ranks = frame["frequency"].groupby("priors").rank(method="min", ascending=False)
        return frame.assign(
            rank=ranks.fillna(1).astype(int),  # with nobody fitted, all are tied
            people=evidence.count("subject").to_series(),
        )

    def summary(self) -> pd.DataFrame:
        """The comparison under the priors as given.

        Returns
        -------
        DataFrame
            By learner: its `frequency` in the population, the chance that it is the most frequent
            (`exceedance`, also `protected_` against all being equally so), its summed
            `log_evidence`, its `log_bayes_factor` against the best, the number of people that it
            is `best_for`, and its `rank` by frequency.
        """
        return self.sensitivity().xs(AS_GIVEN).drop(columns="people")

    def remarks(self) -> list[str]:
        """What the other priors were, whether they change the winner, and whom they left out."""
        described = json.loads(self.data.attrs.get("priors", "{}"))
        found = [f'The priors "{label}" are {text}.' for label, text in described.items()]
        frequency = pd.DataFrame(self.data["frequency"].to_pandas()).dropna()
        winners = frequency.idxmax(axis=1)
        for label, winner in winners[winners != winners[AS_GIVEN]].items():
            found.append(
                f'The ranking rests on the priors: under "{label}", {winner} is the most frequent '
                f"in place of {winners[AS_GIVEN]}."
            )
        for label, reasons in json.loads(self.data.attrs.get("failed_under", "{}")).items():
            found.append(
                f'The priors "{label}" leave out {name_rows(reasons, "subject")}. '
                f"{next(iter(reasons.values()))}"
            )
        return found

    @property
    def _omnibus_risk(self) -> float:
        return float(self.data["omnibus_risk"].sel(priors=AS_GIVEN))

    def to_dict(self) -> dict[str, Any]:
        """The tables as plain values for JSON, with the chance that all are equally frequent."""
        return {
            "learners": self.summary().to_dict("index"),
            "log_evidence": self.log_evidence.to_dict("index"),
            "omnibus_risk": self._omnibus_risk,
            "sensitivity": self.sensitivity().reset_index().to_dict("records"),
            "remarks": self.remarks(),
        }

    def sections(self) -> dict[str, pd.DataFrame]:
        found = {
            "Log evidence": self.log_evidence.map("{:.2f}".format),
            "Learners, under a prior of one count for each (the chance that all are equally "
            f"frequent is {self._omnibus_risk:.2g})": self.summary(),
        }
        if self.data.sizes["priors"] > 1:
            columns = ["rank", "frequency", "protected_exceedance", "log_bayes_factor", "people"]
            found["Under other priors"] = self.sensitivity()[columns]
        return found


def _evidences(
    trials: Trials, variants: list[list[Model] | str], tolerance: float | None, time_limit: float
) -> list[Evidence]:
    """Under each variant of the models. One that could not be made is the reason why, as text."""
    known: dict[Model, float] = {}  # a learner that a variant leaves alone is not fitted again

    def fit(models: list[Model] | str, aim: float | None) -> Evidence:
        if isinstance(models, str):
            return models
        new = [model for model in models if model not in known]
        found = attempt(trials, models[0], lambda *_: log_evidences(trials, new, aim, time_limit))
        if isinstance(found, str):
            return found
        known.update(zip(new, found, strict=True))
        return [known[model] for model in models]

    as_given = fit(variants[0], tolerance)
    if isinstance(as_given, str):
        return [as_given]
    return [as_given, *(fit(models, tolerance or _REPEAT_TOLERANCE) for models in variants[1:])]


def _with_priors(models: dict[str, Model], priors: rivals.Priors) -> list[Model] | str:
    try:
        return [model.replace(**priors[learner]) for learner, model in models.items()]
    except InputError as error:
        return str(error)


def _selection(evidence: np.ndarray) -> Selection:
    """Among the subjects who have an `evidence[subject, learner]`."""
    fitted = evidence[~np.isnan(evidence).any(axis=1)]
    if len(fitted):
        return select(fitted)
    unknown = np.full(evidence.shape[1], np.nan)
    return Selection(unknown, unknown, unknown, np.nan)


def _fields(labels: list[str], outcomes: dict[str, list[Evidence]], learners: int) -> dict:
    evidence = np.full((len(labels), len(outcomes), learners), np.nan)
    for subject, own in enumerate(outcomes.values()):
        for variant, outcome in enumerate(own):
            if not isinstance(outcome, str):
                evidence[variant, subject] = outcome
    selections = [_selection(table) for table in evidence]
    fields: dict[str, Any] = {"log_evidence": (("priors", "subject", "learner"), evidence)}
    for name in Selection._fields:
        values = np.array([getattr(selection, name) for selection in selections])
        fields[name] = ("priors", "learner")[: values.ndim], values
    return fields


def compare(
    cohort: Mapping[Any, Trials],
    learners: Rivals,
    *,
    widths: Sequence[float] = (2,),
    tolerance: float | None = None,
    time_limit: float = tuning.TIME_LIMIT,
    workers: int | None = None,
    client: Any = None,
) -> Comparison:
    """Each person's evidence for each learner, Bayes factors, and random-effects selection.

    Parameters
    ----------
    cohort
        A subject whom any learner refuses, under the priors as given, is left out of all.
    learners
        Names, classes or models; or a mapping from your own names to those.
    widths
        All is repeated with the learners' priors this many times as wide, and once with priors
        near 0 on the rates and weights that some learner lacks. With `[]`, nothing is repeated.
    tolerance, time_limit, workers, client
        As in `fit_cohort`. By default each log evidence aims for 0.01, and 0.05 in the repeats.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> gs.compare(cohort, ["delta", "random"]).summary()["frequency"].idxmax()
    'delta'
    """
    subjects = as_subjects(cohort)
    models = rivals.as_models(learners, subjects)
    check_limits(tolerance, time_limit)
    others = rivals.other_priors(models, widths)
    labels = [AS_GIVEN, *others]
    variants = [list(models.values()), *(_with_priors(models, each) for each in others.values())]
    work = partial(_evidences, variants=variants, tolerance=tolerance, time_limit=time_limit)
    found = in_order(work, list(subjects.values()), workers, client)

    outcomes = dict(zip(subjects, found, strict=True))
    failed = {subject: own[0] for subject, own in outcomes.items() if isinstance(own[0], str)}
    kept = {subject: own for subject, own in outcomes.items() if subject not in failed}
    if not kept:
        raise InputError(f"No subject was fitted by every learner. {next(iter(failed.values()))}")
    failed_under: dict[str, dict[str, str]] = {}
    for subject, own in kept.items():
        for label, outcome in zip(labels, own, strict=True):
            if isinstance(outcome, str):
                failed_under.setdefault(label, {})[subject] = outcome

    coords = {"priors": labels, "subject": list(kept), "learner": list(models)}
    attrs = rivals.models_attribute(models, failed) | {
        "priors": json.dumps({label: rivals.described(each) for label, each in others.items()}),
        "failed_under": json.dumps(failed_under),
    }
    return Comparison(xr.Dataset(_fields(labels, kept, len(models)), coords, attrs))


def stored_comparison(data: xr.Dataset) -> Comparison:
    """Formats 1 and 2 varied only the priors' width, and labelled the repeats by it."""
    if "width" in data.dims:
        labels = [rivals.width_label(width) for width in data["width"].values.tolist()]
        data = data.rename(width="priors").assign_coords(priors=labels)
    return Comparison(data)
