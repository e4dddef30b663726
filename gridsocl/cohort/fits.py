"""Fitting every subject of a cohort with one model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gridsocl.cohort.data import Cohort, as_subjects
from gridsocl.cohort.journal import Journal
from gridsocl.cohort.workers import run_jobs
from gridsocl.engine.solve import TIME_LIMIT, Solution
from gridsocl.errors import InputError, LimitError
from gridsocl.files import PathName
from gridsocl.inference import check_limits, infer
from gridsocl.model import Model
from gridsocl.posterior import STATISTICS, Posterior
from gridsocl.trials import HIDDEN, Trials, label

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class CohortFit(Mapping[str, Posterior]):
    """A mapping from subject to `Posterior`. `failed` gives the reason for each one left out."""

    def __init__(self, model: Model, fits: dict[str, Posterior], failed: dict[str, str]) -> None:
        self.model, self._fits, self.failed = model, fits, failed

    def __getitem__(self, subject: str) -> Posterior:
        return self._fits[label(subject)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def __repr__(self) -> str:
        failed = f"; failed: {', '.join(self.failed)}" if self.failed else ""
        return f"<CohortFit: {len(self)} subjects{failed}>"

    def summary(self, mass: float = 0.94) -> pd.DataFrame:
        """A tidy table with one row for each subject and parameter."""
        rows = [
            (subject, name, *numbers, name in fit.at_prior, fit.log_evidence, fit.error)
            for subject, fit in self.items()
            for name, numbers in zip(fit.parameters, fit.statistics(mass).tolist(), strict=True)
        ]
        columns = ["subject", "parameter", *STATISTICS, "at_prior", "log_evidence", "error"]
        return pd.DataFrame(rows, columns=columns)

    def regressors(
        self, cohort: Cohort | None = None, *, workers: int | None = None, client: Any = None
    ) -> pd.DataFrame:
        """Everyone's `Posterior.regressors`. Given the `cohort`, they join its input rows."""
        found = dict(run_jobs(_regressors, list(self.values()), workers, client, "regressors"))
        tables = {subject: found[index] for index, subject in enumerate(self)}
        if cohort is None:
            return pd.concat(tables, names=["subject", None]).reset_index(0).reset_index(drop=True)
        if other := [subject for subject, fit in self.items() if cohort.get(subject) != fit.trials]:
            raise InputError(f"The cohort does not hold the trials fitted for {other[0]!r}.")
        return cohort.join({subject: table.loc[:, "missed":] for subject, table in tables.items()})

    def plot(self) -> "Figure":
        """A forest plot of each of the learner's free parameters."""
        from gridsocl.plots.cohort import plot_forests

        return plot_forests(self)

    def save(self, path: PathName) -> None:
        """Write one HDF5 file that `load` reads."""
        from gridsocl.cohort.storage import save_cohort

        save_cohort(self, path)


def _regressors(fit: Posterior) -> pd.DataFrame:
    # A copy, so that the cohort does not go on holding every subject's working arrays.
    return Posterior(fit.trials, fit.model, fit.solution).regressors()


def attempt(trials: Trials, model: Model, task: Callable[..., Any], **limits: Any) -> Any:
    """What `task` returns for one subject or, as text, the reason why it cannot."""
    if (trials.choice_index == HIDDEN).all() and np.isnan(trials.reward).all():
        return "There is no usable trial."
    try:
        return task(trials, model, **limits)
    except LimitError as error:
        return f"Learner {model.learner!r}: {error}"
    except InputError as error:
        return str(error)


def _solve(trials: Trials, model: Model, **limits: Any) -> Solution:
    return infer(trials, model, **limits).solution


def fit_cohort(
    cohort: Mapping[Any, Trials],
    model: Model | None = None,
    *,
    tolerance: float | None = None,
    time_limit: float = TIME_LIMIT,
    workers: int | None = None,
    client: Any = None,
    resume: PathName | None = None,
) -> CohortFit:
    """`infer` for each subject, by default with `Model.from_data` on the cohort as a whole.

    It runs on all cores, on `workers` processes, or on a Dask `client` or scheduler address.
    `resume` names a file that keeps each finished fit, so that a second run skips them.
    """
    subjects = as_subjects(cohort)
    model = model or Model.from_data(subjects)
    check_limits(tolerance, time_limit)
    work = partial(attempt, model=model, task=_solve, tolerance=tolerance, time_limit=time_limit)
    failed = {}
    with ExitStack() as stack:
        journal = (
            stack.enter_context(closing(Journal(resume, model, tolerance))) if resume else None
        )
        fits = {name: journal.find(t) if journal else None for name, t in subjects.items()}
        pending = [name for name, fit in fits.items() if fit is None]
        for index, outcome in run_jobs(work, [subjects[n] for n in pending], workers, client):
            name = pending[index]
            if isinstance(outcome, str):
                failed[name] = outcome
                continue
            fits[name] = fit = Posterior(subjects[name], model, outcome)
            if journal:
                journal.add(fit)
    finished = {name: fit for name, fit in fits.items() if fit is not None}
    return CohortFit(model, finished, {name: failed[name] for name in subjects if name in failed})
