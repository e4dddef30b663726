"""Runs each step of a study, and writes down what was really done."""

import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import pandas as pd

from gridsocl import analysis
from gridsocl.cohort import CohortFit, fit_cohort
from gridsocl.data import Cohort, Trials, as_subjects
from gridsocl.errors import GridsoclError, InputError
from gridsocl.files import PathName, atomic, check_destination
from gridsocl.model import Model
from gridsocl.posterior import as_model
from gridsocl.reporting.page import Picture, Section, Table, brief, render

_DRAWS = 200


class _Study:
    """Each step fills a section, and adds to `methods` only once it has been done."""

    def __init__(
        self,
        cohort: Any,
        model: Model,
        rivals: list[Any],
        runs: int,
        group: dict,
        limits: dict,
        where: dict,
    ) -> None:
        self.cohort, self.model, self.rivals, self.runs = cohort, model, rivals, runs
        self._group, self._limits, self._where = group, limits, where
        self.fits: CohortFit | None = None
        self.pooled: analysis.GroupFit | None = None
        self.methods: list[str] = []

    def data(self, section: Section) -> None:
        size = sum(map(len, self.cohort.values()))
        section.points = getattr(
            self.cohort, "notes", [f"{len(self.cohort)} people and {size:,} trials were given."]
        )

    def priors(self, section: Section) -> None:
        section.text = [f"The learner is {self.model.learner}."]
        section.points = self.model.statements()

    def people(self, section: Section) -> None:
        fits = fit_cohort(self.cohort, self.model, **self._limits, **self._where)
        section.points = [
            f"Subject {subject} was not fitted. {why}" for subject, why in fits.failed.items()
        ]
        if not fits:
            raise InputError("No subject could be fitted.")
        self.fits, first, rows = fits, next(iter(fits.values())), {}
        section.text = list(analysis.against_chance(fits))
        for subject, fit in fits.items():
            cells = {
                name: f"{brief(mean)} [{brief(low)}, {brief(high)}]"
                for name, (mean, _, low, high) in zip(
                    fit.parameters, fit.statistics().tolist(), strict=True
                )
                if name in self.model.free or len(fits) == 1
            }
            rows[subject] = (
                {"trials": len(fit.trials)}
                | cells
                | {"log evidence": f"{fit.log_evidence:.2f}", "error": f"{fit.error:.1g}"}
            )
            section.points += [
                f"Subject {subject}: {remark}" for remark in fit.remarks(self.model.free)
            ][: len(section.points) < 12]
        table = pd.DataFrame.from_dict(rows, "index").rename_axis("subject")
        section.tables["Posterior means, with 94% highest-density intervals"] = Table.of(
            table if len(fits) > 1 else table.T
        )
        if self.model.free or len(fits) == 1:
            section.pictures.append(Picture.of((fits if len(fits) > 1 else first).plot()))
        self._describe_fits(fits)

    def _describe_fits(self, fits: CohortFit) -> None:
        ways = {
            "on an adaptive grid"
            if f.solution.nodes is not None
            else "at adapted quasi-random points"
            for f in fits.values()
        }
        hidden = sum(
            int((fit.trials.choice_hidden | fit.trials.reward_hidden).sum())
            for fit in fits.values()
        )
        missed, summed = (
            sum(int(f.trials.missed.sum()) for f in fits.values()),
            {m for f in fits.values() for m in f.methods.values()},
        )
        people = (
            "One person's posterior was"
            if len(fits) == 1
            else f"The posteriors of {len(fits):,} people were"
        )
        self.methods.append(
            f"{people} computed {' or '.join(sorted(ways))}, with the learner {self.model.learner} "
            f"({'; '.join(self.model.statements())}). The largest numerical error in a mean, sd or "
            f"log evidence was {max(fit.error for fit in fits.values()):.1g} posterior sds or nats."
        )
        if hidden:
            self.methods.append(
                f"The {hidden:,} trials with a hidden choice or reward were summed out "
                f"({' and '.join(sorted(summed))})."
            )
        self.methods += [f"The {missed:,} missed trials changed no belief."] * bool(missed)
        self.methods += [f"{len(fits.failed)} people could not be fitted."] * bool(fits.failed)

    def group(self, section: Section) -> None:
        self.pooled = pooled = analysis.fit_group(
            self.cohort, self.model, **self._group, **self._limits, **self._where
        )
        section.show(pooled)
        effects = pooled.effects().index
        self.methods.append(
            f"A hierarchical model of {pooled.data.sizes['subject']:,} people gave each parameter "
            f"a normal population on its prior's latent scale ({self._group['population']})"
            f"{', with the effects ' + ', '.join(effects) if len(effects) else ''}. It was "
            f"computed by adaptive importance sampling, to a numerical error of {pooled.error:.2g} "
            "sds."
        )

    def comparison(self, section: Section) -> None:
        if not self.rivals:
            raise InputError("No rival learner was named. Repeat --learner, or pass `rivals`.")
        learners = [
            self.model,
            *(r if isinstance(r, Model) else self.model.with_learner(r) for r in self.rivals),
        ]
        section.show(analysis.compare(self.cohort, learners, **self._limits, **self._where))
        del section.tables["Log evidence"]
        self.methods.append(
            f"The learners {', '.join(model.learner for model in learners)} were compared by each "
            "person's "
            "log evidence and by random-effects selection (Stephan et al. 2009; Rigoux et al. "
            "2014) with a prior count of one for each, also under priors half and twice as wide."
        )
        if self.pooled is not None:
            section.show(
                analysis.compare_groups(
                    self.cohort, learners, **self._group, **self._limits, **self._where
                )
            )
            self.methods.append(
                "They were also compared as populations, by group evidence and by leaving out one "
                "person at a time."
            )

    def _fitted(self) -> Any:
        if self.fits is None:
            raise InputError("It needs the people's fits.")
        return self.fits

    def check(self, section: Section) -> None:
        section.show(analysis.predictive_check(self._fitted(), draws=_DRAWS, **self._where))
        self.methods.append(
            f"A predictive check replayed each person {_DRAWS} times from their own posterior."
        )

    def recovery(self, section: Section) -> None:
        if not self.model.free:
            raise InputError("The learner has no free parameter.")
        design = self.pooled if self.pooled is not None else self._fitted()
        section.show(analysis.recover_parameters(design, self.model, self.runs, **self._where))
        self.methods.append(
            f"Parameter recovery used {self.runs} simulated learners like those in the data, on "
            "the same design."
        )

    def write_up(self, section: Section) -> None:
        stack = ", ".join(f"{name} {version(name.lower())}" for name in ("NumPy", "SciPy", "Numba"))
        stack = f"Python {platform.python_version()}, {stack}"
        opening = f"The analysis used gridsocl {version('gridsocl')} ({stack})."
        section.text = [" ".join([opening, *self.methods])]


def report(
    cohort: Cohort | Mapping[Any, Trials] | Trials,
    path: PathName,
    model: Model | None = None,
    *,
    rivals: Iterable[Any] = (),
    population: analysis.Population | None = None,
    formula: Any = None,
    participants: Any = None,
    runs: int = 100,
    workers: int | None = None,
    client: Any = None,
    **limits: float,
) -> dict[str, str]:
    """Write one HTML page with the data, model, fits, group, rivals, checks and methods.

    Parameters
    ----------
    cohort, path, model
        The trials, the page to write, and the model, which by default is scaled to the trials.
    rivals
        Other learners to compare with it: names, classes or models.
    population, formula, participants
        As in `fit_group`.
    runs
        For parameter recovery.
    workers, client, **limits
        As in `fit_cohort`, with `tolerance` and `time_limit`.

    Returns
    -------
    dict
        The steps that could not be done, and why. The page says so too, and has all the others.

    Examples
    --------
    >>> list(gs.report(cohort, "report.html", runs=10))
    ['Rival learners']
    """
    check_destination(path)
    everyone = (
        cohort
        if isinstance(cohort, Cohort)
        else as_subjects({"1": cohort} if isinstance(cohort, Trials) else cohort)
    )
    group = {
        "population": population or analysis.Population(),
        "formula": formula,
        "participants": participants,
    }
    study = _Study(
        everyone,
        as_model(model, everyone),
        list(rivals),
        runs,
        group,
        limits,
        {"workers": workers, "client": client},
    )
    steps = {
        "What was read": study.data,
        "The model": study.priors,
        "Each person": study.people,
        "The group": study.group,
        "Rival learners": study.comparison,
        "Predictive check": study.check,
        "Recovery": study.recovery,
        "Methods": study.write_up,
    }
    sections = [Section(title) for title in steps]
    for section, step in zip(sections, steps.values(), strict=True):
        try:
            step(section)
        except GridsoclError as error:
            section.skipped = str(error)
    with atomic(path) as temporary:
        temporary.write_text(render(f"gridsocl report: {study.model.learner}", sections), "utf-8")
    return {section.title: section.skipped for section in sections if section.skipped}
