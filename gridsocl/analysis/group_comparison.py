"""Comparing learners as populations."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from gridsocl.analysis.formulas import Formulas, by_learner, check_same_design
from gridsocl.analysis.group import fit_group, usable
from gridsocl.analysis.group_fit import GroupFit
from gridsocl.analysis.populations import Population
from gridsocl.analysis.repeats import without_repeats
from gridsocl.analysis.result import Result
from gridsocl.analysis.rivals import Rivals, as_models, models_attribute
from gridsocl.data import Cohort, Trials, as_subjects, name_rows
from gridsocl.errors import InputError


class GroupComparison(Result):
    """Learners as populations: each one's group evidence, and its score on left-out people.

    Made by `compare_groups`. `data["left_out"]` has each person's score, over (learner, subject).
    """

    kind = "group_comparison"

    def summary(self) -> pd.DataFrame:
        """The evidence and the left-out score of each learner.

        Returns
        -------
        DataFrame
            By learner, in nats. `log_bayes_factor` and `left_out_gap` are against the best
            learner. An `_error` is numerical, and an `_se` is a standard error over people.
        """
        scores = self.data["left_out"]
        evidence = self.data["log_evidence"]
        best = int(scores.sum("subject").values.argmax())
        gaps = scores - scores.isel(learner=best, drop=True)
        root = self.data.sizes["subject"] ** 0.5
        table = self.data[["log_evidence", "evidence_error"]].assign(
            log_bayes_factor=evidence - evidence.max(),
            left_out=scores.sum("subject"),
            left_out_se=scores.std("subject", ddof=1) * root,
            left_out_gap=gaps.sum("subject"),
            left_out_gap_se=gaps.std("subject", ddof=1) * root,
        )
        frame = table.to_dataframe()
        if "left_out_error" in self.data:
            # People's errors come from the same populations, so they may add up and not cancel.
            error = self.data["left_out_error"].sum("subject").to_numpy()
            frame.insert(list(frame).index("left_out") + 1, "left_out_error", error)
        return frame

    def remarks(self) -> list[str]:
        """Each learner's design, and who alone moves its population by more than an sd."""
        found = []
        if session := self.data.attrs.get("session_column"):
            found.append(f"Each {session} has its own parameters, around its person's.")
        for learner, names in json.loads(self.data.attrs.get("correlated", "{}")).items():
            if names:
                found.append(f"Under {learner}, the correlations of {', '.join(names)} are fitted.")
        for learner, own in json.loads(self.data.attrs.get("formulas", "{}")).items():
            if own:
                formulas = "; ".join(f"{name} ~ {text}" for name, text in own.items())
                found.append(f"The design of {learner} is {formulas}.")
        for learner, subjects in json.loads(self.data.attrs.get("influential", "{}")).items():
            if subjects:
                found.append(
                    f"Under {learner}, one person alone moves an estimate for the group by more "
                    f"than its sd: {name_rows(subjects, 'subject')}."
                )
        return found

    def sections(self) -> dict[str, pd.DataFrame]:
        title = "Learners" if self.data.sizes["subject"] == 1 else "Learners as populations"
        return {title: self.summary().map("{:.2f}".format)}


def settings_by_learner(
    free: Mapping[str, tuple[str, ...]],
    population: Population,
    formula: Formulas,
    correlated: bool | Iterable[str],
) -> dict[str, dict[str, Any]]:
    """Each learner's own part of these arguments of `fit_group`, given its `free` parameters."""
    everyone = list(dict.fromkeys(name for names in free.values() for name in names))
    population.check(everyone)
    formulas = by_learner(formula, free)
    if isinstance(correlated, Iterable):
        named = [correlated] if isinstance(correlated, str) else list(correlated)
    else:
        named = everyone if correlated else []
    if unknown := [name for name in named if name not in everyone]:
        raise InputError(
            f"`correlated` names {unknown[0]!r}, which is not one of {', '.join(everyone)}."
        )
    linked = {learner: [name for name in names if name in named] for learner, names in free.items()}
    if named and max(map(len, linked.values())) < 2:
        raise InputError("No learner has two of the parameters that are to be correlated.")
    return {
        learner: {
            "population": population.for_parameters(names),
            "formula": formulas[learner],
            "correlated": linked[learner] if len(linked[learner]) > 1 else False,
        }
        for learner, names in free.items()
    }


def compare_groups(
    cohort: Mapping[Any, Trials],
    learners: Rivals,
    population: Population | None = None,
    *,
    formula: Formulas = None,
    correlated: bool | Iterable[str] = False,
    **options: Any,
) -> GroupComparison:
    """Compare learners as populations, which does not punish a parameter that is small in everyone.

    Parameters
    ----------
    cohort, learners
        As in `compare`.
    population, formula, correlated, **options
        As in `fit_group`. The first three can name the parameters of any learner, and each learner
        takes its own. A formula is refused if it gives one an effect that a rival cannot match.

    Returns
    -------
    GroupComparison

    Examples
    --------
    >>> gs.compare_groups(cohort, ["delta", "random"]).summary()["left_out"].idxmax()
    'delta'
    """
    return fit_rival_groups(cohort, learners, population, formula, correlated, **options)[0]


@without_repeats()
def fit_rival_groups(
    cohort: Mapping[Any, Trials],
    learners: Rivals,
    population: Population | None,
    formula: Formulas,
    correlated: bool | Iterable[str],
    **options: Any,
) -> tuple[GroupComparison, dict[str, GroupFit]]:
    """`compare_groups`, and the fits of those learners who lost no subject for a rival's sake."""
    subjects = as_subjects(cohort)
    models = as_models(learners, subjects)
    free = {learner: model.free for learner, model in models.items()}
    settings = settings_by_learner(free, population or Population(), formula, correlated)
    formulas = {learner: own["formula"] for learner, own in settings.items()}
    check_same_design(formulas, free)
    unusable = {learner: usable(cohort, model)[2] for learner, model in models.items()}
    failed = {subject: why for own in unusable.values() for subject, why in own.items()}
    whole = [learner for learner, own in unusable.items() if own.keys() == failed.keys()]
    kept = {subject: trials for subject, trials in subjects.items() if subject not in failed}
    everyone = cohort.only(kept) if isinstance(cohort, Cohort) else kept
    groups = [
        fit_group(cohort if learner in whole else everyone, model, **settings[learner], **options)
        for learner, model in models.items()
    ]
    fields = {
        "log_evidence": ("learner", [group.log_evidence for group in groups]),
        "evidence_error": ("learner", [group.evidence_error for group in groups]),
        "left_out": (("learner", "subject"), [group.left_out()[list(kept)] for group in groups]),
        "left_out_error": (
            ("learner", "subject"),
            [group.left_out_error()[list(kept)] for group in groups],
        ),
    }
    influential = {
        learner: group.influential().index.unique("subject").tolist()
        for learner, group in zip(models, groups, strict=True)
    }
    coords = {"learner": list(models), "subject": list(kept)}
    attrs = models_attribute(models, failed) | {
        "formulas": json.dumps(formulas),
        "influential": json.dumps(influential),
        "session_column": groups[0].session or "",
        "correlated": json.dumps({n: own["correlated"] for n, own in settings.items()}),
    }
    fits = {name: group for name, group in zip(models, groups, strict=True) if name in whole}
    return GroupComparison(xr.Dataset(fields, coords, attrs)), fits
