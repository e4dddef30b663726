"""Runs a report's analyses, and keeps each one's result or the reason why it was refused."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from gridsocl import analysis
from gridsocl.cohort import CohortFit, fit_cohort
from gridsocl.data import Trials
from gridsocl.errors import GridsoclError, InputError
from gridsocl.model import Model
from gridsocl.reporting import verdicts

DRAWS = 200  # of a predictive check, which leave six beyond each end of a 94% interval
_RUNS = 100  # of recovery, where people are fitted alone

# The steps' titles.
RIVALS = "Rival learners"
POPULATIONS = "Rivals as populations"
HELD_OUT = "Rivals on held-out data"
PEOPLE = "Each person"
CHANCE = "The comparison with chance"
EXAMPLE = "One person, trial by trial"
GROUP = "The group"
CHECK = "Predictive check"
SPLIT_CHECK = "The check, split"
RECOVERY = "Recovery"
FITTING = RIVALS, POPULATIONS, HELD_OUT, PEOPLE, GROUP  # The others only use what these fitted.
_TITLES_FOR_ONE = {PEOPLE: "This person's fit", EXAMPLE: "Trial by trial"}
_TITLES_FOR_SESSIONS = {POPULATIONS: "Rivals, with parameters by session", GROUP: "The sessions"}


class Options(NamedTuple):
    """Those of `report`, by the analyses that take them."""

    pooling: dict[str, Any]  # the arguments of `fit_group` that describe the group
    held_out: str | None
    limits: dict[str, Any]
    selection: dict[str, Any]
    checking: dict[str, Any]
    recovering: dict[str, Any]
    where: dict[str, Any]


class Example(NamedTuple):
    """One person, with their `Posterior.regressor_columns`."""

    subject: str
    columns: dict[str, np.ndarray]


@dataclass
class Study:
    """Some trials and learners. `run` fills `results` and `refused`, by the steps' titles."""

    cohort: Mapping[str, Trials]
    models: list[Model]
    options: Options
    results: dict[str, Any] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    _groups: dict[str, analysis.GroupFit] = field(default_factory=dict, init=False)  # by learner

    @property
    def is_of_one(self) -> bool:
        return len(self.cohort) == 1

    @property
    def block_columns(self) -> list[str]:
        """Those of the table that told the blocks apart, if a table was read."""
        roles = getattr(self.cohort, "roles", {})
        return [name for name, role in roles.items() if role == "session" or "block" in role]

    def title_of(self, step: str) -> str:
        """As the page has it. One person's group, if it was fitted, is of their sessions."""
        titles = _TITLES_FOR_ONE | (_TITLES_FOR_SESSIONS if step in self.results else {})
        return titles.get(step, step) if self.is_of_one else step

    @property
    def verdicts(self) -> list[verdicts.Verdict]:
        """Of each comparison that was made."""
        judges: dict[str, Callable[[Any], verdicts.Verdict]] = {
            RIVALS: verdicts.person_by_person,
            POPULATIONS: verdicts.as_populations,
            HELD_OUT: verdicts.on_held_out_data,
        }
        return [judge(self.results[step]) for step, judge in judges.items() if step in self.results]

    @property
    def model(self) -> Model:
        """The one that is shown in detail: the leader, or without a comparison the first."""
        if not (found := self.verdicts):
            return self.models[0]
        leader = verdicts.deciding(found).leader
        return next(model for model in self.models if model.learner == leader)

    @property
    def left_out(self) -> dict[tuple[str, tuple[str, ...]], list[str]]:
        """The subjects who were left out, by the reason and the steps that it held for."""
        steps: dict[tuple[str, str], list[str]] = {}
        for step, result in self.results.items():
            for subject_and_reason in getattr(result, "failed", {}).items():
                steps.setdefault(subject_and_reason, []).append(step)
        found: dict[tuple[str, tuple[str, ...]], list[str]] = {}
        for (subject, reason), own in steps.items():
            found.setdefault((reason, tuple(own)), []).append(subject)
        return found

    def run(self) -> None:
        """On a terminal, a line names the step that is under way."""
        plan = self._plan()
        form = "{desc} (step {n} of {total})"
        with tqdm(total=len(plan), bar_format=form, leave=False, disable=None) as progress:
            for step, work in plan.items():
                progress.n += 1  # `update` would draw it beside the last step's title.
                progress.set_description_str(step)
                if step in (CHANCE, EXAMPLE) and PEOPLE not in self.results:
                    continue
                try:
                    self.results[step] = work()
                except GridsoclError as error:
                    self.refused[step] = str(error)

    def _plan(self) -> dict[str, Callable[[], Any]]:
        """The steps that apply. The comparisons come first, since the rest are for their leader."""
        options = self.options
        steps = [
            (RIVALS, self._compare, True),
            (POPULATIONS, self._compare_groups, self._wants_group and len(self.models) > 1),
            (HELD_OUT, self._compare_held_out, options.held_out),
            (PEOPLE, self._fit_people, True),
            (CHANCE, self._gains_over_chance, True),
            (EXAMPLE, self._example, True),
            (GROUP, self._fit_group, self._wants_group),
            (CHECK, self._check, True),
            (SPLIT_CHECK, self._split_check, options.checking.get("by")),
            (RECOVERY, self._recover, options.recovering.get("studies") != 0),
        ]
        return {step: work for step, work, applies in steps if applies}

    @property
    def _wants_group(self) -> bool:
        """One person is no group, unless an option asks for one. Its refusal then says why."""
        pooling = self.options.pooling
        is_asked = any(pooling[name] for name in ("formula", "session", "correlated"))
        return len(self.cohort) > 1 or is_asked or bool(pooling["population"].outliers)

    @property
    def _work(self) -> dict[str, Any]:
        return self.options.limits | self.options.where

    def _rivals(self) -> list[Model]:
        if len(self.models) < 2:
            raise InputError("No rival learner was named. Repeat --learner, or pass `rivals`.")
        return self.models

    def _compare(self) -> analysis.Comparison:
        return analysis.compare(self.cohort, self._rivals(), **self.options.selection, **self._work)

    def _compare_groups(self) -> analysis.GroupComparison:
        settings = self.options.pooling | self._work
        result, self._groups = analysis.fit_rival_groups(self.cohort, self._rivals(), **settings)
        return result

    def _compare_held_out(self) -> analysis.HeldOutComparison:
        by = str(self.options.held_out)
        return analysis.compare_held_out(self.cohort, self._rivals(), by, **self._work)

    def _fit_people(self) -> CohortFit:
        fits = fit_cohort(self.cohort, self.model, **self._work)
        if not fits:
            subject, reason = next(iter(fits.failed.items()))
            raise InputError(f"No subject could be fitted. Subject {subject}: {reason}")
        return fits

    def _gains_over_chance(self) -> pd.Series:
        fits = self.results[PEOPLE]
        return pd.Series({s: analysis.gain_over_chance(fit) for s, fit in fits.items()})

    def _example(self) -> Example:
        """The person in the middle by how well they are fitted, since the best would flatter."""
        fits = self.results[PEOPLE]
        subject = next(iter(fits))
        if CHANCE in self.results:
            in_order = self.results[CHANCE].sort_values(kind="stable").index
            subject = in_order[(len(in_order) - 1) // 2]
        return Example(subject, fits[subject].regressor_columns())

    def _fit_group(self) -> analysis.GroupFit:
        model = self.model
        if model.learner in self._groups:
            return self._groups[model.learner]
        # The settings may name the rivals' parameters too.
        pooling = self.options.pooling
        free = {each.learner: each.free for each in (*self.models, model)}
        named = {name: pooling[name] for name in ("population", "formula", "correlated")}
        own = pooling | analysis.settings_by_learner(free, **named)[model.learner]
        return analysis.fit_group(self.cohort, model, **own, **self._work)

    def _fitted(self) -> Any:
        """Lone fits all lean toward the prior, which adds up and can fail a true learner."""
        for step in (GROUP, PEOPLE):
            if step in self.results:
                return self.results[step]
        raise InputError("It needs the people's fits.")

    def _check(self) -> analysis.PredictiveCheck:
        own = self.options.checking.get("statistics")
        where = self.options.where
        return analysis.predictive_check(self._fitted(), draws=DRAWS, statistics=own, **where)

    def _split_check(self) -> analysis.PredictiveCheck:
        sources = {"table": self.cohort, "participants": self.options.pooling["participants"]}
        settings = self.options.checking | sources | self.options.where
        return analysis.predictive_check(self._fitted(), draws=DRAWS, **settings)

    def _recover(self) -> analysis.ParameterRecovery:
        if not self.model.free:
            raise InputError("The learner has no free parameter.")
        settings = self.options.recovering | self.options.where
        if GROUP not in self.results:
            if settings.get("studies") is not None or settings.get("effects"):
                raise InputError("Whole studies, and their power, need the group's fit.")
            if settings.get("runs") is None:
                settings["runs"] = _RUNS
        return analysis.recover_parameters(self._fitted(), **settings)
