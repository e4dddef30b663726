"""Comparing learners person by person: by their evidence, or by AIC or BIC."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.analysis import criteria, rivals
from gridsocl.analysis.criteria import CRITERIA, EVIDENCE, Maxima
from gridsocl.analysis.result import Result
from gridsocl.analysis.rivals import AS_GIVEN, Rivals
from gridsocl.analysis.selection import as_prior_count
from gridsocl.analysis.work import Work
from gridsocl.cohort import attempt
from gridsocl.data import Trials, as_subjects, name_rows
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import log_evidences

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Evidence = list[float] | str  # one person's log evidence for each learner, or why there is none
_REPEAT_TOLERANCE = 0.05  # nats for each person, where other priors move the evidence by about 1
_SELECTED = ["frequency", "exceedance", "protected_exceedance"]
_SUMS = ["log_evidence", "log_bayes_factor", "gap", "log_likelihood", "aic", "bic"]


def _with_decimals(table: pd.DataFrame) -> pd.DataFrame:
    """Sums over people are large, and significant digits would hide their differences."""
    return table.assign(**{n: table[n].map("{:.1f}".format) for n in _SUMS if n in table})


class Comparison(Result):
    """Learners compared person by person. Made by `compare`.

    `data["log_evidence"]` is over (priors, subject, learner). It is NaN for a subject who could
    not be fitted under one of the other priors. If they were asked for, `log_likelihood`, `aic` and
    `bic` are over (subject, learner).
    """

    kind = "comparison"

    @property
    def criterion(self) -> str:
        """What `summary` selects by: "evidence", "aic" or "bic"."""
        return str(self.data.attrs.get("criterion", EVIDENCE))

    @property
    def prior_count(self) -> float:
        """Each learner's count in the prior on their frequencies."""
        return float(self.data.attrs.get("prior_count", 1))

    @property
    def has_maxima(self) -> bool:
        """Whether the maximum likelihoods were found, which `maxima` and `criteria` need."""
        return "log_likelihood" in self.data

    @property
    def _is_of_one(self) -> bool:
        return self.data.sizes["subject"] == 1

    @property
    def _first_place(self) -> str:
        """What the winner is called. For one person, no learner is more frequent than another."""
        return "the leader" if self._is_of_one else "the most frequent"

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
        """The comparison by the evidence, under each set of priors.

        Returns
        -------
        DataFrame
            `summary` by priors and learner, with the number of `people` fitted under those priors.
        """
        evidence = self.data["log_evidence"]
        total = evidence.sum("subject", min_count=1)
        sums = {"log_evidence": total, "log_bayes_factor": total - total.max("learner")}
        table = _ranked(self.data[_SELECTED].assign(sums), evidence)
        return table.assign(people=evidence.count("subject").to_series())

    def _check_maxima(self) -> None:
        if not self.has_maxima:
            raise InputError(
                "This comparison has no maximum likelihoods. Pass `maximum_likelihood=True` to "
                "`compare` (--maximum-likelihood)."
            )

    @cached_property
    def _scores(self) -> xr.DataArray:
        """Over (criterion, subject, learner): the log evidence, or what stands in for it."""
        self._check_maxima()
        evidence = self.data["log_evidence"].sel(priors=AS_GIVEN, drop=True)
        scores = [evidence, self.data["aic"] / -2, self.data["bic"] / -2]
        return xr.concat(scores, pd.Index(list(CRITERIA), name="criterion"))

    @cached_property
    def _selections(self) -> xr.Dataset:
        return criteria.selections(self._scores, self.prior_count)

    def criteria(self) -> pd.DataFrame:
        """The comparison by the evidence, by AIC and by BIC.

        Returns
        -------
        DataFrame
            By criterion and learner, as in `summary`. The `gap` is to the best learner, summed over
            people, in nats: a log Bayes factor, or minus half of a difference in AIC or BIC. The
            `share` is the frequency without its prior counts: the mean over these people of the
            probability that each is that learner.
        """
        total = self._scores.sum("subject")
        gap = total - total.max("learner")
        people = self.data.sizes["subject"]
        all_counts = people + self.prior_count * self.data.sizes["learner"]
        share = (self._selections["frequency"] * all_counts - self.prior_count) / people
        columns = self._selections[_SELECTED].assign(share=share.clip(0), gap=gap)
        return _ranked(columns, self._scores)

    def maxima(self) -> pd.DataFrame:
        """Each subject's maximum likelihood under each learner, and the criteria.

        Returns
        -------
        DataFrame
            By subject and learner: the `log_likelihood` of the choices given the rewards, `aic`,
            `bic`, and their `n_parameters` and `n_choices`. `choice_evidence` is the log evidence
            of those same data, without the rewards' own.
        """
        self._check_maxima()
        evidence = self.data["log_evidence"].sel(priors=AS_GIVEN, drop=True)
        table = self.data[["log_likelihood", "aic", "bic", "n_parameters", "n_choices"]]
        table = table.assign(choice_evidence=evidence - self.data["reward_evidence"])
        return table.to_dataframe(["subject", "learner"])

    def estimates(self) -> pd.DataFrame:
        """The parameters at each maximum.

        Returns
        -------
        DataFrame
            By subject, learner and parameter: the `estimate`, and whether it is `at_bound`, or
            near an end of its prior's support. At an infinite end its size is arbitrary.
        """
        self._check_maxima()
        dims = ["subject", "learner", "parameter"]
        return self.data[["estimate", "at_bound"]].to_dataframe(dims).dropna()

    def summary(self) -> pd.DataFrame:
        """The comparison by the `criterion`, under the priors as given.

        Returns
        -------
        DataFrame
            By learner: its `frequency` in the population, the chance that it is the most frequent
            (`exceedance`, also `protected_` against all being equally so), its summed
            `log_evidence`, its `log_bayes_factor` against the best, the number of people that it
            is `best_for`, and its `rank` by frequency. With maxima, its `share` as in `criteria`
            follows, and the sums of `log_likelihood`, `aic` and `bic`.
        """
        table = self.sensitivity().loc[AS_GIVEN].drop(columns="people")
        if not self.has_maxima:
            return table
        selected = self.criteria().loc[self.criterion].drop(columns="gap")
        sums = self.data[["log_likelihood", "aic", "bic"]].sum("subject")
        return table.assign(**selected, **sums.to_dataframe())

    def remarks(self) -> list[str]:
        """What the other priors were, what changes the winner, and who was left out."""
        described = json.loads(self.data.attrs.get("priors", "{}"))
        found = [f'The priors "{label}" are {text}.' for label, text in described.items()]
        winners = _winners(self.data)
        for label, winner in winners[winners != winners[AS_GIVEN]].items():
            found.append(
                f'The ranking rests on the priors: under "{label}", {winner} is '
                f"{self._first_place} in place of {winners[AS_GIVEN]}."
            )
        for label, reasons in json.loads(self.data.attrs.get("failed_under", "{}")).items():
            found.append(
                f'The priors "{label}" leave out {name_rows(reasons, "subject")}. '
                f"{next(iter(reasons.values()))}"
            )
        return found + (self._remarks_on_maxima() if self.has_maxima else [])

    def _remarks_on_maxima(self) -> list[str]:
        found = [
            "A likelihood is of the choices given the rewards, with anything hidden summed out. It "
            "was maximised within the bounds of the priors. The evidence covers the rewards too."
        ]
        is_at_bound = self.data["at_bound"].any("parameter")
        if count := int(is_at_bound.sum()):
            found.append(
                f"In {count:,} of {is_at_bound.size:,} fits the maximum lies at an end of some "
                "parameter's range, where AIC and BIC are rough. Other bounds would change them."
            )
        winners = _winners(self._selections)
        if winners.nunique() > 1:
            each = ", ".join(f"{winner} by {CRITERIA[str(c)]}" for c, winner in winners.items())
            found.append(f"The ranking rests on the criterion: {self._first_place} is {each}.")
        return found

    @property
    def _omnibus_risk(self) -> float:
        if self.has_maxima:
            return float(self._selections["omnibus_risk"].sel(criterion=self.criterion))
        return float(self.data["omnibus_risk"].sel(priors=AS_GIVEN))

    def to_dict(self) -> dict[str, Any]:
        """The tables as plain values for JSON, with the chance that all are equally frequent."""
        found = {
            "criterion": self.criterion,
            "prior_count": self.prior_count,
            "learners": self.summary().to_dict("index"),
            "log_evidence": self.log_evidence.to_dict("index"),
            "omnibus_risk": self._omnibus_risk,
            "sensitivity": self.sensitivity().reset_index().to_dict("records"),
            "remarks": self.remarks(),
        }
        for table in (self.criteria, self.maxima, self.estimates) if self.has_maxima else ():
            found[table.__name__] = table().reset_index().to_dict("records")
        return found

    def sections(self) -> dict[str, pd.DataFrame]:
        found = {"Log evidence": self.log_evidence.map("{:.2f}".format)}
        if self.has_maxima:
            peaks = self.data["log_likelihood"].to_pandas()
            found["Maximum log likelihood"] = peaks.map("{:.2f}".format)
        title = f"Learners by {CRITERIA[self.criterion]}"
        if not self._is_of_one:
            title += (
                f", under a prior count of {self.prior_count:.3g} for each (the chance that all "
                f"are equally frequent is {self._omnibus_risk:.2g})"
            )
        found[title] = _with_decimals(self.summary())
        if self.has_maxima:
            found["By each criterion"] = _with_decimals(self.criteria())
        if self.data.sizes["priors"] > 1:
            columns = ["rank", "frequency", "protected_exceedance", "log_bayes_factor", "people"]
            found["The evidence under other priors"] = _with_decimals(self.sensitivity()[columns])
        return found

    def plot(self) -> "Figure":
        """Each subject's scores, and the selection under each set of priors and each criterion.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from gridsocl.plots import comparison  # matplotlib is slow to import

        rows = self.sensitivity().rename(lambda label: f"evidence, priors {label}", level="priors")
        if not self.has_maxima:
            return comparison.plot_comparison(self.log_evidence, "log Bayes factor", rows)
        others = self.criteria().drop(EVIDENCE).rename(CRITERIA, level="criterion")
        scores = pd.DataFrame(self._scores.sel(criterion=self.criterion).to_pandas())
        name = (
            "log Bayes factor" if self.criterion == EVIDENCE else f"−{self.criterion.upper()} / 2"
        )
        return comparison.plot_comparison(scores, name, pd.concat([rows, others]))


def _winners(selections: xr.Dataset) -> pd.Series:
    return pd.DataFrame(selections["frequency"].to_pandas()).dropna().idxmax(axis=1)


def _ranked(columns: xr.Dataset, scores: xr.DataArray) -> pd.DataFrame:
    """A table of `columns[table, learner]`, with what `scores[table, subject, learner]` add."""
    first = scores.dims[0]
    best_for = (scores == scores.max("learner")).sum("subject")
    frame = columns.assign(best_for=best_for).to_dataframe([first, "learner"])
    ranks = frame["frequency"].groupby(first).rank(method="min", ascending=False)
    return frame.assign(rank=ranks.fillna(1).astype(int))  # with nobody fitted, all are tied


class _Person(NamedTuple):
    evidences: list[Evidence]  # under each set of priors
    maxima: Maxima | None


def _compared(
    trials: Trials,
    variants: list[list[Model] | str],
    with_maxima: bool,
    tolerance: float | None,
    time_limit: float,
) -> _Person | str:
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

    given: Any = variants[0]
    maxima = None
    if with_maxima:  # These come first, since they refuse at once if they will at all.
        maxima = attempt(trials, given[0], lambda *_: criteria.maxima_of(trials, given, time_limit))
        if isinstance(maxima, str):
            return maxima
    as_given = fit(given, tolerance)
    if isinstance(as_given, str):
        return as_given
    repeats = [fit(models, tolerance or _REPEAT_TOLERANCE) for models in variants[1:]]
    return _Person([as_given, *repeats], maxima)


def _with_priors(models: dict[str, Model], priors: rivals.Priors) -> list[Model] | str:
    try:
        return [model.replace(**priors[learner]) for learner, model in models.items()]
    except InputError as error:
        return str(error)


def _dataset(
    labels: list[str], people: dict[str, _Person], learners: list[str], prior_count: float
) -> xr.Dataset:
    """The evidence under each set of priors, which has one of the `labels`, and its selection."""
    logs = np.full((len(labels), len(people), len(learners)), np.nan)
    failed_under: dict[str, dict[str, str]] = {}
    for row, (subject, person) in enumerate(people.items()):
        for variant, outcome in enumerate(person.evidences):
            if isinstance(outcome, str):
                failed_under.setdefault(labels[variant], {})[subject] = outcome
            else:
                logs[variant, row] = outcome
    evidence = xr.DataArray(logs, {"priors": labels, "subject": list(people), "learner": learners})
    data = criteria.selections(evidence, prior_count).assign(log_evidence=evidence)
    return data.assign_attrs(failed_under=json.dumps(failed_under), prior_count=prior_count)


def compare(
    cohort: Mapping[Any, Trials],
    learners: Rivals,
    *,
    criterion: str = EVIDENCE,
    prior_count: float | str = 1,
    maximum_likelihood: bool = False,
    widths: Sequence[float] = (2,),
    **work: Any,
) -> Comparison:
    """Compare learners by each person's evidence, with Bayes factors and random-effects selection.

    Parameters
    ----------
    cohort
        The trials. A subject who cannot be fitted under one learner is left out under all.
    learners
        Names, classes or models; or a mapping from your own names to those.
    criterion
        What the summary selects by: "evidence", "aic" or "bic".
    prior_count
        Each learner's count in the Dirichlet prior on their frequencies. "1/K" is one in all.
    maximum_likelihood
        Whether to find each maximum too, with AIC and BIC. Either of those as the `criterion`
        implies it. A subject with more hidden trials than can be summed exactly is then left out.
    widths
        The comparison is repeated with priors this many times as wide, and once with priors
        near 0 on the rates and weights that some learner lacks. With `[]`, nothing is repeated.
    **work
        `tolerance`, `time_limit`, `workers` and `client`, as in `fit_cohort`. By default each log
        evidence aims for 0.01, and 0.05 in the repeats.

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
    criterion = criteria.as_criterion(criterion)
    count = as_prior_count(prior_count, len(models))
    others = rivals.other_priors(models, widths)
    variants = [list(models.values()), *(_with_priors(models, each) for each in others.values())]
    with_maxima = maximum_likelihood or criterion != EVIDENCE
    task = partial(_compared, variants=variants, with_maxima=with_maxima)
    people, failed = Work(**work).on_subjects(task, subjects)

    data = _dataset([AS_GIVEN, *others], people, list(models), count)
    if with_maxima:
        data = criteria.with_maxima(data, [person.maxima for person in people.values()], models)
    priors = json.dumps({label: rivals.described(each) for label, each in others.items()})
    attrs = rivals.models_attribute(models, failed) | {"priors": priors, "criterion": criterion}
    return Comparison(data.assign_attrs(attrs))


def stored_comparison(data: xr.Dataset) -> Comparison:
    """Formats 1 and 2 varied only the priors' width, and labelled the repeats by it."""
    if "width" in data.dims:
        labels = [rivals.width_label(width) for width in data["width"].values.tolist()]
        data = data.rename(width="priors").assign_coords(priors=labels)
    return Comparison(data)
