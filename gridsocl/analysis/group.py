"""The hierarchical fit of a group."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import linalg

from gridsocl import engine
from gridsocl.analysis.design import Terms
from gridsocl.analysis.formulas import Formulas, by_parameter, variables
from gridsocl.analysis.group_fit import GroupFit
from gridsocl.analysis.populations import Population
from gridsocl.analysis.result import LEVELS
from gridsocl.analysis.sessions import Session, predictor_table, split
from gridsocl.cohort import CohortFit, attempt, check_workers, connected, in_order, joined
from gridsocl.data import Trials, as_subjects
from gridsocl.engine import tuning
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import STATISTICS, as_model, check_limits, trials_record


@dataclass
class _Person:
    """One subject's sessions. Their distinct parameter values are called quantities."""

    model: Model
    population: Population
    sessions: list[Trials]
    labels: list[str]  # of the quantities
    parameters: list[str]  # the one that each quantity is a value of
    mixing: np.ndarray  # [quantity, coefficient]
    used: np.ndarray  # [session, parameter]: its quantity

    def values_at(self, coefficients: np.ndarray) -> np.ndarray:
        latent, priors = self.mixing @ coefficients, self.model.distributions
        return np.array(
            [
                self.population.value(priors[n], x)
                for n, x in zip(self.parameters, latent, strict=True)
            ]
        )

    def likelihoods(self) -> list[engine.Likelihood]:
        return [engine.Likelihood(self.model.problem(trials)) for trials in self.sessions]


def _evaluate(
    job: tuple[_Person, list | None, np.ndarray, float, int],
) -> tuple[np.ndarray, float, float]:
    person, likelihoods, coefficients, branches, seed = job
    values, logs, spread, seconds = (
        person.values_at(coefficients),
        np.zeros(coefficients.shape[1]),
        0.0,
        0.0,
    )
    for index, likelihood in enumerate(likelihoods or person.likelihoods()):
        found, noise = likelihood.estimate(values[person.used[index]], branches, seed + index)
        logs, spread, seconds = (
            logs + found,
            spread + noise,
            seconds + likelihood.seconds(branches) * len(logs),
        )
    if not logs.max() > -np.inf:
        raise InputError("The learner gives one subject's choices no chance at all. Add lapses.")
    return logs, spread, seconds


class GroupModel:
    """The sessions, their design and the population, as the engine's `Hierarchy`."""

    def __init__(
        self,
        sessions: list[Session],
        model: Model,
        population: Population,
        formulas: dict[str, str],
    ) -> None:
        self.sessions, self.model, self.population, self.formulas = (
            sessions,
            model,
            population,
            formulas,
        )
        owners, table = [session.subject for session in sessions], predictor_table(sessions)
        self.terms = {name: Terms.of(formulas.get(name), table, owners) for name in model.free}
        self.members: dict[str, list[int]] = {}
        for index, subject in enumerate(owners):
            self.members.setdefault(subject, []).append(index)
        self.people = [self._person(members) for members in self.members.values()]
        loadings = [
            linalg.block_diag(
                *(np.linalg.pinv(t.own[members]) @ t.fixed[members] for t in self.terms.values())
            )
            for members in self.members.values()
        ]
        if len(loadings[0]) > tuning.MAX_COEFFICIENTS:
            raise InputError(
                f"Each person would have {len(loadings[0])} coefficients, one for each parameter "
                f"and each of its effects within people. The limit is {tuning.MAX_COEFFICIENTS}."
            )
        self.hierarchy = engine.Hierarchy(
            np.array(loadings), population.location_sd, population.scale_sd
        )

    def _person(self, members: list[int]) -> _Person:
        own = linalg.block_diag(*(terms.own[members] for terms in self.terms.values()))
        names = [(name, name + t.conditions[m]) for name, t in self.terms.items() for m in members]
        distinct = list(dict.fromkeys(names))
        used = np.reshape([distinct.index(name) for name in names], (-1, len(members))).T
        parameters, labels = map(list, zip(*distinct, strict=True))
        sessions, mixing = (
            [self.sessions[m].trials for m in members],
            own[[*map(names.index, distinct)]],
        )
        return _Person(self.model, self.population, sessions, labels, parameters, mixing, used)

    def quantities(
        self, effects: np.ndarray, scales: np.ndarray, with_cells: bool = False
    ) -> dict[str, np.ndarray]:
        """What is reported about the population, at each of its points."""
        others: dict[str, Any] = {}
        locations, spreads, first, own = {}, {}, 0, 0
        for name, terms in self.terms.items():
            mine, value = (
                effects[first : first + terms.fixed.shape[1]],
                partial(self.population.value, self.model.distributions[name]),
            )
            locations[f"{name}_at_location"], spreads[f"scale_{name}"] = value(mine[0]), scales[own]
            for cell, row in terms.cells.items() if with_cells else ():
                others[f"{name}_at_location{cell}"] = value(row @ mine)
            others |= {f"{name}:{effect}": row @ mine for effect, row in terms.effects.items()}
            changes = terms.spreads(scales[own : own + terms.own.shape[1]])
            others |= {f"scale_{name}:{change}": spread for change, spread in changes.items()}
            first, own = first + len(mine), own + terms.own.shape[1]
        return locations | spreads | others

    @engine.one_thread()
    def pool(
        self,
        tolerance: float | None = None,
        time_limit: float = tuning.GROUP_TIME_LIMIT,
        workers: int | None = None,
        client: Any = None,
        with_cells: bool = False,
    ) -> engine.Pooled:
        check_limits(tolerance, time_limit)
        check_workers(workers)
        work = (
            f"{len(self.people):,} people with {self.hierarchy.loadings.shape[1]} coefficients each"
        )
        patience = tuning.GROUP_PATIENCE[0] + tuning.GROUP_PATIENCE[1] * len(self.people)
        budget = engine.Budget(
            tolerance,
            time_limit,
            work,
            0,
            tuning.GROUP_TOLERANCE,
            tuning.GROUP_SETTLED_TOLERANCE,
            patience,
        )
        kept = [person.likelihoods() for person in self.people]
        self.log_evidence_of_rewards = sum(each.seen.log_evidence for mine in kept for each in mine)
        with engine.limit_threads(workers), connected(client) as cluster:

            def evaluate(jobs: list[tuple]) -> Iterable[Any]:
                tasks = [(self.people[i], None if cluster else kept[i], *rest) for i, *rest in jobs]
                if cluster:
                    return in_order(_evaluate, tasks, None, cluster, "evaluating people")
                return engine.in_threads(_evaluate, tasks, "evaluating people")

            def tracked(effects: np.ndarray, scales: np.ndarray) -> np.ndarray:
                return np.array(list(self.quantities(effects, scales, with_cells).values()))

            values_at = [person.values_at for person in self.people]
            return engine.Pooling(self.hierarchy, values_at, evaluate, tracked, budget).fit()

    def result(self, pooled: engine.Pooled, failed: dict[str, str]) -> GroupFit:
        effects, scales, weight = pooled.populations
        values = self.quantities(effects, scales)
        drawn = self.quantities(pooled.draws.effects, pooled.draws.scales, with_cells=True)
        cells = {name: drawn.pop(name) for name in list(drawn) if name not in values}
        labels = sorted(
            {n for person in self.people for n in person.labels},
            key=lambda n: (self.model.free.index(n.partition("[")[0]), n),
        )
        subjects = np.full((len(self.people), len(labels), len(STATISTICS)), np.nan)
        subject_draws = np.full((len(pooled.draws.weight), *subjects.shape[:2]), np.nan, np.float32)
        records, names = [], []
        for index, (person, members) in enumerate(
            zip(self.people, self.members.values(), strict=True)
        ):
            at = np.array([labels.index(name) for name in person.labels])
            subjects[index, at], subject_draws[:, index, at] = (
                pooled.people[index],
                pooled.people_draws[index].T,
            )
            for member, used in zip(members, person.used, strict=True):
                session = self.sessions[member]
                extra = {
                    "rows": (("trial",), session.rows),
                    "columns": (("free",), at[used]),
                    "owner": ((), np.array(index)),
                }
                records.append(trials_record(session.trials) | extra)
                conditions = dict.fromkeys(
                    terms.conditions[member] for terms in self.terms.values()
                )
                names.append(session.subject + "".join(conditions))
        fields = joined(records, "session") | {
            "group": (
                ("quantity", "statistic"),
                [engine.describe(v, weight) for v in values.values()],
            ),
            "quantiles": (
                ("quantity", "level"),
                [engine.Curve.of_sample(v, weight).quantile(LEVELS) for v in values.values()],
            ),
            "draws": (("draw", "quantity"), np.transpose(list(drawn.values()))),
            "subjects": (("subject", "parameter", "statistic"), subjects),
            "subject_draws": (("draw", "subject", "parameter"), subject_draws),
            "left_out": ("subject", pooled.left_out),
            "log_evidence": pooled.log_evidence + self.log_evidence_of_rewards,
            "evidence_error": pooled.evidence_error,
            "error": pooled.error,
        }
        coords = {"quantity": list(values), "statistic": list(STATISTICS), "level": LEVELS}
        coords |= {"subject": list(self.members), "parameter": labels, "session": names}
        if cells:
            fields["cell_draws"] = ("draw", "cell"), np.transpose(list(cells.values()))
            coords["cell"] = list(cells)
        return GroupFit(xr.Dataset(fields, coords, self.attributes(pooled, failed)))

    def attributes(self, pooled: engine.Pooled, failed: dict[str, str]) -> dict[str, Any]:
        texts: dict[str, Any] = {"population": asdict(self.population), "failed": failed}
        texts["formulas"] = self.formulas
        texts["coding"] = {n: text for t in self.terms.values() for n, text in t.coding.items()}
        texts["predictors"] = [session.predictors for session in self.sessions]
        found = {name: json.dumps(value) for name, value in texts.items()}
        return found | {"model": self.model.to_json(), "has_settled": int(pooled.has_settled)}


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
    failed = {
        name: why for name, trials in subjects.items() if (why := attempt(trials, model, _check))
    }
    return (
        {name: t.with_inputs(model.inputs) for name, t in subjects.items() if name not in failed},
        model,
        failed,
    )


def check_group(subjects: Mapping[str, Any], model: Model, failed: dict[str, str]) -> None:
    if len(subjects) < 2 or not model.free:
        reasons = "".join(f" {subject}: {why}" for subject, why in list(failed.items())[:1])
        raise InputError(f"A group needs two usable subjects and a free parameter.{reasons}")


def fit_group(
    cohort: Mapping[Any, Any],
    model: Model | None = None,
    population: Population | None = None,
    *,
    formula: Formulas = None,
    participants: Any = None,
    tolerance: float | None = None,
    time_limit: float = tuning.GROUP_TIME_LIMIT,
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
    return group.result(group.pool(tolerance, time_limit, workers, client), failed)
