"""Runs each step of a study, and writes down what was really done."""

import platform
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import pandas as pd

from gridsocl import analysis
from gridsocl.cohort import CohortFit, fit_cohort
from gridsocl.data import Cohort, Trials, as_subjects, name_rows
from gridsocl.errors import GridsoclError, InputError
from gridsocl.files import PathName, atomic, check_destination
from gridsocl.model import Model
from gridsocl.posterior import Posterior, as_model
from gridsocl.reporting.methods import describe_task
from gridsocl.reporting.page import Picture, Section, Table, brief, render

_DRAWS = 200  # which leave six beyond each end of a 94% interval
_MOST_ROWS = 200  # of one person's table, beyond which the means are left out
_MOST_POINTS = 12  # remarks on single people, after which nobody reads on


@dataclass
class _Study:
    """Each step fills a section, and adds to `methods` only once it has been done."""

    cohort: Any
    model: Model
    rivals: list[Model]
    runs: int
    formula: Any
    pooling: dict[str, Any]  # the population and the participants
    limits: dict[str, Any]  # the tolerance and the time limit
    where: dict[str, Any]  # the workers and the client
    fits: CohortFit | None = None
    pooled: analysis.GroupFit | None = None
    methods: list[str] = field(default_factory=list)

    @property
    def _learners(self) -> list[Model]:
        return [self.model, *self.rivals]

    def _say_if_formula_is_unused(self, section: Section) -> None:
        if self.formula:
            section.text.append(
                "The formula has no part here: each person has one set of parameters for all their "
                "trials."
            )

    def data(self, section: Section) -> None:
        size = sum(map(len, self.cohort.values()))
        section.points = getattr(
            self.cohort, "notes", [f"{len(self.cohort)} people and {size:,} trials were given."]
        )

    def priors(self, section: Section) -> None:
        section.text = [f"The learner is {self.model.learner}."]
        section.points = self.model.statements()

    def people(self, section: Section) -> None:
        fits = fit_cohort(self.cohort, self.model, **self.limits, **self.where)
        section.points = [
            f"Subject {subject} was not fitted. {why}" for subject, why in fits.failed.items()
        ]
        if not fits:
            raise InputError("No subject could be fitted.")
        self.fits = fits
        section.text = list(analysis.against_chance(fits))
        self._say_if_formula_is_unused(section)
        rows = {subject: self._row(fit, len(fits) == 1) for subject, fit in fits.items()}
        for subject, fit in fits.items():
            remarks = fit.remarks(self.model.free)
            if remarks and len(section.points) < _MOST_POINTS:
                section.points.append(f"Subject {subject}: {' '.join(remarks)}")
        table = pd.DataFrame.from_dict(rows, "index").rename_axis("subject")
        section.tables["Posterior means, with 94% highest-density intervals"] = Table.of(
            table if len(fits) > 1 else table.T
        )
        if self.model.free or len(fits) == 1:
            drawn = fits if len(fits) > 1 else next(iter(fits.values()))
            section.pictures.append(Picture.of(drawn.plot()))
        self._describe_fits(fits)

    def _row(self, fit: Posterior, with_means: bool) -> dict[str, Any]:
        row: dict[str, Any] = {"trials": len(fit.trials)}
        with_means &= len(fit.parameters) <= _MOST_ROWS
        for name, (mean, _, low, high) in zip(
            fit.parameters, fit.statistics().tolist(), strict=True
        ):
            if with_means or name in self.model.free:
                row[name] = f"{brief(mean)} [{brief(low)}, {brief(high)}]"
        return row | {"log evidence": f"{fit.log_evidence:.2f}", "error": f"{fit.error:.1g}"}

    def _describe_fits(self, fits: CohortFit) -> None:
        ways = {
            "on an adaptive grid"
            if f.solution.nodes is not None
            else "at adapted quasi-random points"
            for f in fits.values()
        }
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
        self.methods += describe_task(self.model, list(fits.values()))
        if fits.failed:
            self.methods.append(f"{len(fits.failed)} people could not be fitted.")

    def group(self, section: Section) -> None:
        # The formula's left side may name the rivals' parameters too.
        free = {model.learner: model.free for model in self._learners[::-1]}
        formula = analysis.by_learner(self.formula, free)[self.model.learner]
        self.pooled = pooled = analysis.fit_group(
            self.cohort, self.model, formula=formula, **self.pooling, **self.limits, **self.where
        )
        section.show(pooled)
        self.methods.append(
            f"A hierarchical model of {pooled.data.sizes['subject']:,} people gave each parameter "
            f"a normal population on its prior's latent scale ({self.pooling['population']}). It "
            "was computed by adaptive importance sampling, to a numerical error of "
            f"{pooled.error:.2g} sds."
        )
        if influential := pooled.influential().index.unique("subject").tolist():
            remark = (
                "A group quantity moves by more than its posterior sd without any one of these: "
                f"{name_rows(influential, 'subject')}."
            )
            section.points.append(remark)
            self.methods.append(remark)
        if formula:
            design = "; ".join(f"{name} ~ {text}" for name, text in formula.items())
            self.methods.append(
                f"Its design was {design}, with the effects' prior on the gap between two levels "
                "of a factor, or on one sd of a score."
            )
            self.methods += [f"The predictor {n} was {text}." for n, text in pooled.coding.items()]

    def comparison(self, section: Section) -> None:
        if not self.rivals:
            raise InputError("No rival learner was named. Repeat --learner, or pass `rivals`.")
        result = analysis.compare(self.cohort, self._learners, **self.limits, **self.where)
        self._say_if_formula_is_unused(section)
        section.show(result)
        del section.tables["Log evidence"]
        others = " and ".join(f'"{label}"' for label in result.data["priors"].values.tolist()[1:])
        self.methods.append(
            f"The learners {', '.join(model.learner for model in self._learners)} were compared by "
            "each person's log evidence and by random-effects selection (Stephan et al. 2009; "
            "Rigoux et al. 2014) with a prior count of one for each. That was repeated under the "
            f"priors {others}."
        )
        self.methods += result.remarks()

    def group_comparison(self, section: Section) -> None:
        settings = self.pooling | self.limits | self.where
        result = analysis.compare_groups(
            self.cohort, self._learners, formula=self.formula, **settings
        )
        section.show(result)
        self.methods.append(
            "The learners were also compared as populations, by group evidence and by leaving out "
            f"one person at a time{', each with the same predictors' if self.formula else ''}."
        )

    def _fitted(self) -> Any:
        if self.fits is None:
            raise InputError("It needs the people's fits.")
        return self.fits

    def check(self, section: Section) -> None:
        # Lone fits all lean toward the prior, which adds up and can fail a true learner.
        fits = self._fitted() if self.pooled is None else self.pooled
        result = analysis.predictive_check(fits, draws=_DRAWS, **self.where)
        section.show(result)
        if self.pooled is None:
            self._say_if_formula_is_unused(section)
        source = "their own posterior" if self.pooled is None else "their posterior in the group"
        self.methods.append(
            f"A predictive check replayed each person {_DRAWS} times from {source}."
        )
        self.methods += result.remarks()

    def recovery(self, section: Section) -> None:
        if not self.model.free:
            raise InputError("The learner has no free parameter.")
        design = self.pooled if self.pooled is not None else self._fitted()
        result = analysis.recover_parameters(design, self.model, self.runs, **self.where)
        if self.pooled is None:
            self._say_if_formula_is_unused(section)
        section.show(result)
        self.methods += result.remarks()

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
        As in `compare_groups`.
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
    model = as_model(model, everyone)
    study = _Study(
        cohort=everyone,
        model=model,
        rivals=[each if isinstance(each, Model) else model.with_learner(each) for each in rivals],
        runs=runs,
        formula=formula,
        pooling={"population": population or analysis.Population(), "participants": participants},
        limits=limits,
        where={"workers": workers, "client": client},
    )
    steps = {
        "What was read": study.data,
        "The model": study.priors,
        "Each person": study.people,
        "The group": study.group,
        "Rival learners": study.comparison,
        "Rivals as populations": study.group_comparison,
        "Predictive check": study.check,
        "Recovery": study.recovery,
        "Methods": study.write_up,
    }
    if not study.rivals:
        del steps["Rivals as populations"]
    sections = [Section(title) for title in steps]
    for section, step in zip(sections, steps.values(), strict=True):
        try:
            step(section)
        except GridsoclError as error:
            section.skipped = str(error)
    with atomic(path) as temporary:
        temporary.write_text(render(f"gridsocl report: {study.model.learner}", sections), "utf-8")
    return {section.title: section.skipped for section in sections if section.skipped}
