"""Posterior predictive checks: do learners drawn from the fits behave as the people did?"""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.analysis.behaviour import STATISTICS
from gridsocl.analysis.group_fit import GroupFit
from gridsocl.analysis.kinds import Kinds, kinds_of
from gridsocl.analysis.own_statistics import Statistic, Statistics, as_statistics, own_tallies
from gridsocl.analysis.parts import Part, rejoined
from gridsocl.analysis.replays import Replayed, Replays
from gridsocl.analysis.result import Result
from gridsocl.analysis.splits import Labels, Splits, labels_of
from gridsocl.analysis.task import Task, is_best_arm_known
from gridsocl.cohort import CohortFit, fit_cohort, in_order
from gridsocl.data import Trials
from gridsocl.errors import InputError
from gridsocl.model import Model
from gridsocl.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROUNDING = 1e-12  # relative, of a statistic that is summed over many people
_ENDS = [0.03, 0.97]
_ALWAYS_LISTED = "best", "stay"  # any other statistic has a row only if the data show it
_POOLED = (
    "Where blocks, contexts or people met outcomes that were alike, their replays pool that "
    "evidence of what each arm pays."
)
_INTERACTION = "first stay, win by transition"
_MOST_NAMED = 8  # statistics that are outside, in a title


def outside_intervals(summary: pd.DataFrame) -> pd.DataFrame:
    """The rows of a check's summary whose observed value lies outside the replicates' interval."""
    is_below = summary["observed"] < summary["low"]
    is_above = summary["observed"] > summary["high"]
    return summary[is_below | is_above]


class PredictiveCheck(Result):
    """The data's statistics beside those of replicates. Made by `predictive_check`.

    In `data`, each is `_observed`, and `_predicted` over draws. `best` is the share of choices of
    the best arm at each step of a block. `stay` is the share of repeats after a loss and after a
    win: a reward above the subject's mean in that block and context. A task may also have
    `best_by_size`, `test`, `first_stay`, `follow`, `share`, `share_by_context`, `time` and `late`.
    The user's statistics are `own`. In a check that is split, all of these are over `split` too.
    """

    kind = "predictive_check"

    @property
    def by(self) -> list[str]:
        """The columns by which the check is split."""
        return list(json.loads(self.data.attrs.get("by", "[]")))

    def _statistics(self) -> Iterator[tuple[str, np.ndarray, bool]]:
        """Each one's name, its values, and whether it is listed even if the data do not show it.

        The values are over [run, split]. The first run is the data, and the rest are replicates.
        """
        for key, (dims, template) in STATISTICS.items():
            if f"{key}_observed" not in self.data:
                continue
            observed, predicted = (self.data[f"{key}_{part}"] for part in ("observed", "predicted"))
            if "step" in dims:
                observed = observed.mean("step")
                predicted = predicted.mean("step")
            values = np.concatenate([observed.to_numpy()[None], predicted.to_numpy()])
            if not self.by:
                values = values[:, None]
            labels = {dim: observed[dim].values.tolist() for dim in dims if dim != "step"}
            columns = np.moveaxis(values.reshape(*values.shape[:2], -1), 2, 0)
            for cell, column in zip(itertools.product(*labels.values()), columns, strict=True):
                name = template.format(**dict(zip(labels, cell, strict=True)))
                yield name, column, key in _ALWAYS_LISTED
            if key == "first_stay":
                effect_of_win = values[:, :, 1] - values[:, :, 0]
                yield _INTERACTION, effect_of_win[..., 0] - effect_of_win[..., 1], False

    def summary(self) -> pd.DataFrame:
        """Each statistic in the data and in the replicates.

        Returns
        -------
        DataFrame
            By statistic: what was `observed`, the replicates' mean as `predicted`, and their
            central 94% interval from `low` to `high`. A check that is split has these by split and
            statistic.
        """
        found = list(self._statistics())
        splits = self.data["split"].values.tolist() if self.by else [""]
        rows = []
        columns = []
        for position, split in enumerate(splits):
            for name, values, is_always_listed in found:
                if (is_always_listed and not self.by) or not np.isnan(values[0, position]):
                    rows.append((split, name))
                    columns.append(values[:, position])
        index = pd.MultiIndex.from_tuples(rows, names=["split", "statistic"])
        statistics = pd.DataFrame(np.reshape(columns, (-1, 1 + self.data.sizes["draw"])), index)
        replicates = statistics.iloc[:, 1:]
        ends = replicates.quantile(_ENDS, axis=1).to_numpy()
        # A share can lie exactly on an end, and rounding must not put it outside.
        observed = statistics[0].to_numpy()
        low, high = np.where(np.isclose(ends, observed, rtol=_ROUNDING, atol=0), observed, ends)
        table = pd.DataFrame({"observed": statistics[0], "predicted": replicates.mean(axis=1)})
        table = table.assign(low=low, high=high)
        return table if self.by else table.droplevel("split")

    def remarks(self) -> list[str]:
        """What the statistics mean in this task, and whether the best arm was inferred."""
        return list(json.loads(self.data.attrs.get("definitions", "[]")))

    def plot(self) -> "Figure":
        """A panel for each kind of statistic, with the data over the replicates' 94% intervals.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from gridsocl.plots import predictive  # matplotlib is slow to import

        return predictive.plot_predictive_check(self.data, self.summary())

    def sections(self) -> dict[str, pd.DataFrame]:
        table = self.summary()
        outside = outside_intervals(table).index
        names = [f"{row[1]} ({row[0]})" if self.by else row for row in outside]
        separator = "; " if any("," in name for name in names) else ", "
        verdict = f"outside for {separator.join(names)}" if names else "inside for all"
        if self.by and len(names) > _MOST_NAMED:
            verdict = f"outside for {len(names):,} of {len(table):,}"
        return {f"The data against the model's 94% intervals: {verdict}": table}


class _FittedPart(NamedTuple):
    """One fit to replay: a person, or one of their conditions or sessions."""

    number: int  # among everyone's, which seeds it
    session: Part
    fit: Posterior
    kinds: Kinds | None


class _Person(NamedTuple):
    """What one person's replays came to."""

    parts: list[Replayed]
    own: dict[str, np.ndarray]  # the tallies of the user's statistics
    splits: np.ndarray  # those that `own` has


def _whole(parts: list[_FittedPart], trials: Iterable[Trials]) -> Trials:
    """One person's, from some trials for each of their parts."""
    sessions = [p.session._replace(trials=own) for p, own in zip(parts, trials, strict=True)]
    return sessions[0].trials if len(sessions) == 1 else next(iter(rejoined(sessions).values()))


def _replicate(
    job: tuple[list[_FittedPart], np.ndarray],
    task: Task,
    statistics: dict[str, Statistic],
    draws: int,
    seed: int,
) -> _Person:
    parts, split = job
    found = []
    for number, session, fit, kinds in parts:
        replays = Replays(fit, task, kinds, split[session.rows])
        found.append(replays.run(draws, np.random.default_rng([seed, number]), bool(statistics)))
    own = {}
    if statistics:
        by_part = [[part.fit.trials, *its.trials] for part, its in zip(parts, found, strict=True)]
        runs = [_whole(parts, trials) for trials in zip(*by_part, strict=True)]
        own = own_tallies(statistics, runs, split)
    return _Person([each._replace(trials=[]) for each in found], own, np.unique(split))


def _ratios(tallies: list[tuple[np.ndarray, np.ndarray]], n_splits: int) -> np.ndarray:
    """[run, split, ...], from some tallies and the splits that each has."""
    shape = tallies[0][0].shape
    totals = np.zeros((*shape[:2], n_splits, *shape[3:]))
    for tally, splits in tallies:
        totals[:, :, splits] += tally
    hits, chances = totals
    return hits / np.where(chances, chances, np.nan)


def _dataset(task: Task, people: list[_Person], splits: list[str]) -> xr.Dataset:
    ratios = {}
    parts = [part for person in people for part in person.parts]
    for key in STATISTICS:
        if tallies := [(part.tallies[key], part.splits) for part in parts if key in part.tallies]:
            ratios[key] = _ratios(tallies, len(splits))
    names = list(dict.fromkeys(name for person in people for name in person.own))
    if names:
        by_name = [[(p.own[name], p.splits) for p in people if name in p.own] for name in names]
        ratios["own"] = np.stack([_ratios(tallies, len(splits)) for tallies in by_name], axis=2)

    fields = {}
    for key, values in ratios.items():
        dims = "split", *STATISTICS[key][0]
        fields[f"{key}_observed"] = dims, values[0]
        fields[f"{key}_predicted"] = ("draw", *dims), values[1:]
    used = {dim for dims, _ in fields.values() for dim in dims}
    labels = task.coordinates() | {"split": splits, "name": names}
    return xr.Dataset(fields, {dim: own for dim, own in labels.items() if dim in used})


def _on_best_arm(is_known: list[bool], people: list[_Person]) -> list[str]:
    """A remark, unless everyone's best arm `is_known`."""
    unknown = [person for person, known in zip(people, is_known, strict=True) if not known]
    if not unknown:
        return []
    whom = f" for {len(unknown):,} of {len(people):,} people" if any(is_known) else ""
    remark = (
        f"The best arm was inferred from the outcomes{whom}, since the payoffs were not given. "
        "Each replay judges the data and itself by its own draw of them."
    )
    hits, chances = np.sum([part.agreement for person in unknown for part in person.parts], axis=0)
    if chances:
        remark += f" Two draws agree on it for {hits / chances:.0%} of the choices."
    return [remark]


def _fitted(cohort: Any, model: Model | None, **where: Any) -> Any:
    """One posterior, or the fits of a cohort or a group."""
    if not isinstance(cohort, Posterior | CohortFit | GroupFit):
        return fit_cohort(cohort, model, **where)
    if model and model != cohort.model:
        raise InputError("These fits were made with another model. Pass the trials instead.")
    return cohort


def _parts_by_subject(fitted: Any) -> dict[str, list[_FittedPart]]:
    if isinstance(fitted, GroupFit):
        fits = list(fitted.fits.values())
        sessions = fitted.design()
    else:
        by_subject = {"1": fitted} if isinstance(fitted, Posterior) else fitted
        fits = list(by_subject.values())
        sessions = [Part(s, f.trials, np.arange(len(f.trials)), {}) for s, f in by_subject.items()]
    if not fits:
        raise InputError("A check needs a fitted subject.")
    kinds = kinds_of(fitted.model, [fit.trials for fit in fits])
    found: dict[str, list[_FittedPart]] = {}
    for part in map(_FittedPart, range(len(fits)), sessions, fits, kinds):
        found.setdefault(part.session.subject, []).append(part)
    return found


def _predictor(name: str, people: dict[str, list[_FittedPart]]) -> Labels | None:
    """Its labels, if a group was fitted with it."""
    found = {}
    for subject, parts in people.items():
        found[subject] = np.empty(sum(len(part.session.rows) for part in parts), object)
        for part in parts:
            if name not in part.session.predictors:
                return None
            found[subject][part.session.rows] = part.session.predictors[name]
    return found


def predictive_check(
    cohort: Mapping[Any, Any] | Posterior | GroupFit,
    model: Model | None = None,
    draws: int = 100,
    *,
    by: str | Iterable[str] = (),
    statistics: Statistics = None,
    table: Mapping[Any, Trials] | None = None,
    participants: Any = None,
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
) -> PredictiveCheck:
    """Check a fit: set the data's statistics beside those of learners drawn from the posterior.

    They are the learning curve and staying after wins and losses; and, where the task has such
    things, choices by cue, staying by transition, each arm's share and quantiles of the times.

    Parameters
    ----------
    cohort, model
        Trials and a model; or their fits, a group fit, or one posterior.
    draws, seed
        How often each subject is replayed, with parameters and arm means from their posterior.
    by
        A column, or several, by whose values every statistic is split. It can be one of the trial
        table or of `participants`, a group fit's predictor, or "subject", "block" or "context".
        A replay keeps each trial's value, so it should be part of the design and no response.
    statistics
        Your own as well: a function of one person's `Trials`, a list of those, or a mapping from
        name. Each returns a number, or a list or mapping of numbers. They are averaged over the
        people for whom they are finite. With `by`, it is given each split's trials in turn.
    table
        The cohort that was read, if `cohort` holds fits and `by` names a column of its table.
    participants
        A table or file with a row for each subject.
    workers, client
        As in `fit_cohort`.

    Returns
    -------
    PredictiveCheck

    Examples
    --------
    >>> list(gs.predictive_check(cohort, draws=20).summary().index)
    ['best arm', 'stay after loss', 'stay after win']
    >>> earned = {"earned": lambda trials: np.nanmean(trials.reward)}
    >>> gs.predictive_check(cohort, draws=5, by="subject", statistics=earned).summary().index[3]
    ('subject=0', 'earned')
    """
    if draws < 1:
        raise InputError("A check needs at least one draw.")
    own = as_statistics(statistics)
    names = [by] if isinstance(by, str) else list(dict.fromkeys(by or ()))
    fitted = _fitted(cohort, model, workers=workers, client=client)
    people = _parts_by_subject(fitted)
    subjects = {s: _whole(parts, [p.fit.trials for p in parts]) for s, parts in people.items()}
    sources = cohort if table is None else table, participants
    columns = {n: _predictor(n, people) or labels_of(n, subjects, *sources) for n in names}
    splits = Splits.of(columns, subjects)

    parts = [part for each in people.values() for part in each]
    task = Task.of(fitted.model, [part.fit.trials for part in parts])
    replicate = partial(_replicate, task=task, statistics=own, draws=draws, seed=seed)
    jobs = [(each, splits.by_trial[subject]) for subject, each in people.items()]
    found = in_order(replicate, jobs, workers, client, "replaying")

    is_known = [is_best_arm_known(task, fitted.model, trials) for trials in subjects.values()]
    definitions = task.definitions()
    if task.has_best:
        definitions += _on_best_arm(is_known, found)
    if any(part.kinds for part in parts):
        definitions.append(_POOLED)
    attrs = {
        "definitions": json.dumps(definitions),
        "step": "presentation" if task.has_cues else "trial in block",
        "best_arm": "known" if all(is_known) else "inferred",
        "by": json.dumps(names),
        "failed": json.dumps(getattr(fitted, "failed", {})),
    }
    data = _dataset(task, found, splits.names).assign_attrs(attrs)
    return PredictiveCheck(data if names else data.isel(split=0, drop=True))
