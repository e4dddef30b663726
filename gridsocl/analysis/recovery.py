"""Parameter and model recovery, on the user's own design."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.analysis import imitation
from gridsocl.analysis.group import group_result
from gridsocl.analysis.group_fit import GroupFit
from gridsocl.analysis.group_model import GroupModel
from gridsocl.analysis.imitation import Design, Run, Source
from gridsocl.analysis.kinds import Kinds, kinds_of
from gridsocl.analysis.result import Result
from gridsocl.analysis.rivals import Rivals, as_models
from gridsocl.analysis.sessions import Session
from gridsocl.cohort import CohortFit, in_order
from gridsocl.errors import GridsoclError, InputError
from gridsocl.model import Model
from gridsocl.posterior import STATISTICS, infer_part, log_evidence_of_part

_TOLERANCE = 0.05  # sds: far below the scatter of a few hundred runs
_FIELDS = ["true", *STATISTICS]


class ParameterRecovery(Result):
    """Simulated learners' true and recovered parameters. Made by `recover_parameters`.

    `data` has `true`, `mean`, `sd`, `hdi_low` and `hdi_high`, over (run, parameter). All but
    `true` are NaN where a fit was refused, and `true` is too where a person lacks a condition.
    """

    kind = "parameter_recovery"

    def _table(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(self.data[name].where(self.data["mean"].notnull()).to_pandas())

    def _ranks(self, table: pd.DataFrame) -> pd.DataFrame:
        """Within each study: differences between their populations would flatter the design."""
        if "study" in self.data.coords:
            return table.groupby(self.data["study"].to_numpy()).rank()
        return table.rank()

    def summary(self) -> pd.DataFrame:
        """How well each parameter is recovered.

        Returns
        -------
        DataFrame
            By parameter: the rank correlation, bias and RMSE of the posterior mean, how often the
            94% HDI covers the truth, and the number of runs that were refused.
        """
        true = self._table("true")
        mean = self._table("mean")
        is_covered = (self._table("hdi_low") <= true) & (true <= self._table("hdi_high"))
        return pd.DataFrame(
            {
                "rank_correlation": self._ranks(mean).corrwith(self._ranks(true)),
                "bias": (mean - true).mean(),
                "rmse": np.sqrt(np.square(mean - true).mean()),
                "coverage_94": is_covered.sum() / true.count(),
                "refused": self.data["true"].count("run").to_pandas() - true.count(),
            }
        )

    def tradeoffs(self) -> pd.DataFrame:
        """Rank correlations between the parameters' errors. A large one is a trade-off.

        Returns
        -------
        DataFrame
            By parameter and parameter.
        """
        return (self._table("mean") - self._table("true")).corr("spearman")

    def remarks(self) -> list[str]:
        """What was simulated, and how it was fitted."""
        return [self.data.attrs["method"]] if "method" in self.data.attrs else []

    def sections(self) -> dict[str, pd.DataFrame]:
        is_from_data = self.data.attrs.get("source") == "data"
        whom = "people like those in the data" if is_from_data else "draws from the priors"
        return {
            f"Recovery of {self.data.sizes['run']} {whom}": self.summary(),
            "Trade-offs: the correlation of the errors": self.tradeoffs(),
        }


class ModelRecovery(Result):
    """Which learner the evidence picks, when each is the truth. Made by `recover_models`.

    `data["log_evidence"]` is over (true, run, selected).
    """

    kind = "model_recovery"

    def summary(self) -> pd.DataFrame:
        """The confusion matrix.

        Returns
        -------
        DataFrame
            For each true learner in the rows, how often each learner had the most evidence.
        """
        return self.data["confusion"].to_pandas()


def _check_runs(runs: int) -> None:
    if runs < 2:
        raise InputError("Recovery needs at least two runs.")


def _recover_person(run: Run, model: Model) -> np.ndarray:
    """[parameter, field]."""
    truth = run.truths[:, 0]
    try:
        truth, trials = run.played(model)
        posterior = infer_part(trials, model, tolerance=_TOLERANCE)
        found = posterior.summary().loc[list(model.free)].to_numpy()
    except GridsoclError:
        found = np.full((len(model.free), len(STATISTICS)), np.nan)
    return np.column_stack([truth, found])


class _Part(NamedTuple):
    """One session of a study that is simulated."""

    session: Session
    kinds: Kinds | None
    draws: np.ndarray  # [free parameter, draw]
    rng: np.random.Generator


def _simulated_person(
    model: Model, parts: list[_Part], tries: list[int]
) -> tuple[int, list[Session]]:
    """The first of the draws at which all their sessions stay valid, and those sessions."""
    for draw in tries:
        played = []
        for session, kinds, draws, rng in parts:
            trials = imitation.replayed(model, session.trials, kinds, draws[:, draw], rng)
            if trials is not None:
                played.append(session._replace(trials=trials))
        if len(played) == len(parts):
            return draw, played
    raise InputError(imitation.NEVER_VALID)


def _simulated_study(group: GroupFit, seed: list[int]) -> tuple[np.ndarray, list[Session]]:
    """The truths [subject, parameter], from one joint draw if it is valid, and all the sessions."""
    draws = group.data["subject_draws"].to_numpy()
    tries = np.random.default_rng(seed).integers(len(draws), size=imitation.MOST_TRIES).tolist()
    by_subject: dict[str, list[_Part]] = {}
    design = group.design()
    found = kinds_of(group.model, [session.trials for session in design])
    together = zip(design, found, group.sessions(), strict=True)
    for number, (session, kinds, (_, values)) in enumerate(together, 1):
        rng = np.random.default_rng([*seed, number])
        by_subject.setdefault(session.subject, []).append(_Part(session, kinds, values, rng))
    truths = []
    sessions = []
    for subject, parts in enumerate(by_subject.values()):
        draw, played = _simulated_person(group.model, parts, tries)
        truths.append(draws[draw, subject])
        sessions += played
    return np.array(truths), sessions


def _recover_study(seed: list[int], group: GroupFit) -> np.ndarray:
    """[subject, parameter, field]. The whole study is simulated, and the group is refitted."""
    truths, sessions = _simulated_study(group, seed)
    again = GroupModel(sessions, group.model, group.population, group.formulas)
    try:
        refitted = group_result(again, again.pool(tolerance=imitation.ROUGH), {})
        found = refitted.data["subjects"].reindex_like(group.data["subjects"]).to_numpy()
    except GridsoclError:
        found = np.full(group.data["subjects"].shape, np.nan)
    return np.dstack([truths, found])


def _recover_studies(group: GroupFit, runs: int, seed: int, where: dict) -> ParameterRecovery:
    if not group.design()[0].predictors:
        raise InputError("This group was stored without its predictors. Fit it again.")
    people = group.data.sizes["subject"]
    seeds = [[seed, study] for study in range(math.ceil(runs / people))]
    tables = in_order(partial(_recover_study, group=group), seeds, **where, label="recovering")
    times = "once" if len(seeds) == 1 else f"{len(seeds)} times"
    method = (
        f"Parameter recovery simulated the whole study {times}: all {people:,} people in all their "
        "conditions, with parameters from the group's posterior. Each simulated study was fitted "
        "with the same hierarchical model and formula, so the estimates are shrunken. People are "
        "ranked within their study."
    )
    attrs = {"model": group.model.to_json(), "source": "data", "method": method}
    data = _dataset(np.concatenate(tables), group.data["parameter"].values.tolist(), attrs)
    study = np.repeat(range(len(seeds)), people)
    return ParameterRecovery(data.assign_coords(study=("run", study)))


def _dataset(table: np.ndarray, parameters: list[str], attrs: dict[str, str]) -> xr.Dataset:
    fields = {name: (("run", "parameter"), table[..., i]) for i, name in enumerate(_FIELDS)}
    coords = {"run": range(len(table)), "parameter": parameters}
    return xr.Dataset(fields, coords, attrs)


def recover_parameters(
    design: Design,
    model: Model | None = None,
    runs: int = 200,
    *,
    source: Source = "data",
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
) -> ParameterRecovery:
    """Simulate learners on your trials' design, and fit each.

    Parameters
    ----------
    design, model
        One learner's trials, a cohort, its fits, or a group fit; and the model, if they hold none.
        A group fit with an effect within people is simulated and refitted whole, with its formula.
    runs, seed
        How many learners to simulate. Whole studies round it up.
    source
        "data" draws them from the people's shrunken posteriors, and "prior" from the priors.
    workers, client
        As in `fit_cohort`.

    Returns
    -------
    ParameterRecovery

    Examples
    --------
    >>> gs.recover_parameters(cohort, runs=12).tradeoffs().shape
    (2, 2)
    """
    _check_runs(runs)
    where = {"workers": workers, "client": client}
    if isinstance(design, GroupFit | CohortFit):
        model = model or design.model
    model = model or Model.from_data(imitation.everyone(design))
    if isinstance(design, GroupFit):
        is_as_fitted = source == "data" and model == design.model
        if is_as_fitted and imitation.has_conditions(design):
            return _recover_studies(design, runs, seed, where)
    people = imitation.people_like(design, model, source, where)
    jobs = imitation.runs_on(people, model, runs, [seed])
    tables = in_order(partial(_recover_person, model=model), jobs, **where, label="recovering")
    origin = "that person's posterior" if source == "data" else "the priors"
    method = (
        f"Parameter recovery simulated {runs:,} learners, each on all the trials of one person and "
        f"with one set of parameters from {origin}. Each was fitted alone."
    )
    attrs = {"model": model.to_json(), "source": source, "method": method}
    return ParameterRecovery(_dataset(np.array(tables), list(model.free), attrs))


def _evidences(job: tuple[Run, Model], models: list[Model]) -> list[float]:
    run, true_model = job
    try:
        _, trials = run.played(true_model)
        return [log_evidence_of_part(trials, model) for model in models]
    except GridsoclError:
        return [np.nan] * len(models)


def recover_models(
    design: Design,
    learners: Rivals,
    runs: int = 100,
    *,
    source: Source = "data",
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
) -> ModelRecovery:
    """Simulate each learner on your trials' design, and see which the evidence picks.

    Parameters
    ----------
    design, source, seed, workers, client
        As in `recover_parameters`. Each learner has one set of parameters for all conditions.
    learners
        As in `compare`.
    runs
        How many of each learner to simulate.

    Returns
    -------
    ModelRecovery

    Examples
    --------
    >>> gs.recover_models(cohort, ["delta", "wsls"], runs=4).summary().shape
    (2, 2)
    """
    _check_runs(runs)
    models = as_models(learners, imitation.everyone(design))
    where = {"workers": workers, "client": client}
    jobs = []
    for index, model in enumerate(models.values()):
        people = imitation.people_like(design, model, source, where)
        jobs += [(run, model) for run in imitation.runs_on(people, model, runs, [seed, index])]
    work = partial(_evidences, models=list(models.values()))
    found = in_order(work, jobs, **where, label="recovering")
    evidence = np.reshape(found, (len(models), runs, -1))
    wins = (evidence == evidence.max(axis=2, keepdims=True)).sum(axis=1)
    fields = {
        "log_evidence": (("true", "run", "selected"), evidence),
        "confusion": (("true", "selected"), wins / np.maximum(wins.sum(axis=1, keepdims=True), 1)),
        "refused": ("true", np.isnan(evidence[..., 0]).sum(axis=1)),
    }
    return ModelRecovery(
        xr.Dataset(fields, {"true": list(models), "selected": list(models)}, {"source": source})
    )
