"""The hierarchical fit of a group."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from gridsocl import engine
from gridsocl.analysis.formulas import Formulas, by_parameter, variables
from gridsocl.analysis.group_fit import GroupFit
from gridsocl.analysis.group_model import GroupModel
from gridsocl.analysis.populations import Population
from gridsocl.analysis.result import LEVELS
from gridsocl.analysis.sessions import split
from gridsocl.cohort import CohortFit, attempt, joined
from gridsocl.data import Trials, as_subjects, parameter_in
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import STATISTICS, as_model, trials_record


def group_result(group: GroupModel, pooled: engine.Pooled, failed: dict[str, str]) -> GroupFit:
    """The engine's result with its labels. `failed` says why any subjects were left out."""
    data = _about_the_people(group, pooled).assign(_about_the_group(group, pooled))
    return GroupFit(data.assign_attrs(group_attributes(group, pooled, failed)))


def group_attributes(
    group: GroupModel, pooled: engine.Pooled, failed: dict[str, str]
) -> dict[str, Any]:
    """What a stored result says of the model, and of how the fit went."""
    facts = {
        "population": asdict(group.population),
        "failed": failed,
        "formulas": group.formulas,
        "coding": {n: text for terms in group.terms.values() for n, text in terms.coding.items()},
        "predictors": [session.predictors for own in group.sessions.values() for session in own],
    }
    texts = {name: json.dumps(value) for name, value in facts.items()}
    return texts | {"model": group.model.to_json(), "has_settled": int(pooled.has_settled)}


def _about_the_group(group: GroupModel, pooled: engine.Pooled) -> xr.Dataset:
    populations = pooled.populations
    values = group.quantities(populations.effects, populations.scales)
    drawn = group.quantities(pooled.draws.effects, pooled.draws.scales, with_cells=True)
    cells = [name for name in drawn if name not in values]
    table = [engine.describe(row, populations.weight) for row in values.values()]
    curves = [engine.Curve.of_sample(row, populations.weight) for row in values.values()]
    fields: dict[str, Any] = {
        "group": (("quantity", "statistic"), table),
        "quantiles": (("quantity", "level"), [curve.quantile(LEVELS) for curve in curves]),
        "draws": (("draw", "quantity"), np.transpose([drawn[name] for name in values])),
        "log_evidence": pooled.log_evidence,
        "evidence_error": pooled.evidence_error,
        "error": pooled.error,
    }
    coords: dict[str, Any] = {"quantity": list(values), "statistic": list(STATISTICS)}
    coords["level"] = LEVELS
    if cells:
        fields["cell_draws"] = ("draw", "cell"), np.transpose([drawn[name] for name in cells])
        coords["cell"] = cells
    return xr.Dataset(fields, coords)


def _about_the_people(group: GroupModel, pooled: engine.Pooled) -> xr.Dataset:
    """Their posteriors and their trials, in the order in which they were given."""
    labels = sorted(
        {label for member in group.members.values() for label in member.labels},
        key=lambda label: (group.model.free.index(parameter_in(label)), label),
    )
    place = {subject: index for index, subject in enumerate(group.members)}
    order = [place[subject] for subject in group.sessions]
    tables = np.full((len(order), len(labels), len(STATISTICS)), np.nan)
    draws = np.full((len(pooled.draws.weight), len(order), len(labels)), np.nan, np.float32)
    records = []
    names = []
    for owner, (subject, sessions) in enumerate(group.sessions.items()):
        member = group.members[subject]
        columns = np.array([labels.index(label) for label in member.labels])
        tables[owner, columns] = pooled.people[place[subject]]
        draws[:, owner, columns] = pooled.people_draws[place[subject]].T
        for session, used, condition in zip(sessions, member.used, member.conditions, strict=True):
            links = {
                "rows": (("trial",), session.rows),
                "columns": (("free",), columns[used]),
                "owner": ((), np.array(owner)),
            }
            records.append(trials_record(session.trials) | links)
            names.append(subject + condition)
    fields = joined(records, "session") | {
        "subjects": (("subject", "parameter", "statistic"), tables),
        "subject_draws": (("draw", "subject", "parameter"), draws),
        "left_out": ("subject", pooled.left_out[order]),
        "left_out_error": ("subject", pooled.left_out_error[order]),
        "means_without": (("subject", "quantity"), pooled.means_without[order]),
    }
    coords = {"subject": list(group.sessions), "parameter": labels, "session": names}
    return xr.Dataset(fields, coords)


def _check(trials: Trials, model: Model) -> None:
    model.check(trials)
    if not model.change_rate:
        engine.Likelihood(model.problem(trials))


def usable(
    cohort: Mapping[Any, Any], model: Model | None
) -> tuple[dict[str, Trials], Model, dict[str, str]]:
    """The subjects whom the model can take, the model, and why the others were left out."""
    if isinstance(cohort, CohortFit):
        if model and model != cohort.model:
            raise InputError("These fits were made with another model. Pass the trials instead.")
        return {name: fit.trials for name, fit in cohort.items()}, cohort.model, cohort.failed
    subjects = as_subjects(cohort)
    model = as_model(model, subjects)
    taken = {}
    failed = {}
    for name, trials in subjects.items():
        if why := attempt(trials, model, _check):
            failed[name] = why
        else:
            taken[name] = trials.with_inputs(model.inputs)
    return taken, model, failed


def check_group(subjects: Mapping[str, Any], model: Model, failed: dict[str, str]) -> None:
    """Refuse what is not a group, with the first reason why a subject was left out."""
    if not model.free:
        raise InputError(
            f"A group needs a free parameter, and the learner {model.learner!r} has none. Add one, "
            "such as '+lapse', or use `compare`."
        )
    if len(subjects) < 2:
        reasons = "".join(f" {subject}: {why}" for subject, why in list(failed.items())[:1])
        raise InputError(f"A group needs two usable subjects.{reasons}")


def fit_group(
    cohort: Mapping[Any, Any],
    model: Model | None = None,
    population: Population | None = None,
    *,
    formula: Formulas = None,
    participants: Any = None,
    tolerance: float | None = None,
    time_limit: float = engine.GROUP_TIME_LIMIT,
    workers: int | None = None,
    client: Any = None,
) -> GroupFit:
    """Fit a hierarchical model, in which predictors can move each parameter's location.

    Parameters
    ----------
    cohort, model
        The trials, or their fits. By default the model is scaled to the cohort.
    population
        The prior over populations.
    formula
        Such as "~ group * condition + age" for every parameter, "alpha + beta ~ group" for some, a
        list of those, or a mapping from parameter. A predictor is a column of the trial table, of
        `participants`, or an input. An effect within people varies from person to person.
    participants
        A table or file with a row for each subject.
    tolerance, time_limit
        By default it aims for 0.05, and settles for 0.25 if that would be slow.
    workers, client
        As in `fit_cohort`.

    Returns
    -------
    GroupFit

    Examples
    --------
    >>> list(gs.fit_group(cohort).summary().index)
    ['alpha_at_location', 'beta_at_location', 'scale_alpha', 'scale_beta']
    """
    subjects, model, failed = usable(cohort, model)
    check_group(subjects, model, failed)
    formulas = by_parameter(formula, model.free)
    sessions = split(subjects, cohort, variables(formulas), participants)
    group = GroupModel(sessions, model, population or Population(), formulas)
    return group_result(group, group.pool(tolerance, time_limit, workers, client), failed)
