"""Parameter and model recovery, on the user's own design."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.analysis import imitation
from gridsocl.analysis.group_fit import GroupFit
from gridsocl.analysis.imitation import Design, Run, Source
from gridsocl.analysis.recovered import LIKE_ONE_PERSON, ParameterRecovery, runs_dataset
from gridsocl.analysis.repeats import without_repeats
from gridsocl.analysis.result import Result
from gridsocl.analysis.rivals import Rivals, as_models
from gridsocl.analysis.study_recovery import recover_studies, usual_studies
from gridsocl.cohort import CohortFit, in_order
from gridsocl.errors import GridsoclError, InputError
from gridsocl.model import Model
from gridsocl.posterior import STATISTICS, infer_part, log_evidence_of_part

_TOLERANCE = 0.05  # sds: far below the scatter of a few hundred runs
_RUNS = 200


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

    def sections(self) -> dict[str, pd.DataFrame]:
        return {"How often each learner was selected, when each was true": self.summary()}


def _check_runs(runs: int) -> None:
    if runs < 2:
        raise InputError("Recovery needs at least two runs.")


def _recover_person(run: Run, model: Model) -> np.ndarray:
    """[parameter, field]."""
    truth = run.truths[:, 0]
    try:
        truth, trials = run.played()
        posterior = infer_part(trials, model, tolerance=_TOLERANCE)
        found = posterior.summary().loc[list(model.free)].to_numpy()
    except GridsoclError:
        found = np.full((len(model.free), len(STATISTICS)), np.nan)
    return np.column_stack([truth, found])


@without_repeats()
def recover_parameters(
    design: Design,
    model: Model | None = None,
    runs: int | None = None,
    *,
    studies: int | None = None,
    effects: Mapping[str, float] | None = None,
    source: Source = "data",
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
) -> ParameterRecovery:
    """Simulate learners on your trials' design, and fit them as your own were fitted.

    Parameters
    ----------
    design, model
        One learner's trials, a cohort, its fits, or a group fit; and the model, if they hold none.
        For a group fit, whole studies of new people are refitted with its model, population,
        formula, sessions and correlations. Otherwise each simulated learner is fitted alone.
    runs, seed
        How many learners to simulate: by default 200. Whole studies round it up.
    studies
        For a group fit, how many to simulate, in place of `runs`. By default it is 20, or as few as
        8 of a large design. With no effects, sessions or correlations, 200 people are enough.
    effects
        For a group fit, the true sizes of some rows of its `effects()`, to find the power at those.
        The others are drawn from the posterior.
    source
        "data" draws the learners from the posterior. "prior" draws them from the model's priors,
        and fits each alone, as does a `model` that is not the group's.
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
    if runs is not None:
        _check_runs(runs)
    where = {"workers": workers, "client": client}
    if isinstance(design, GroupFit | CohortFit):
        model = model or design.model
    model = model or Model.from_data(imitation.everyone(design))
    if isinstance(design, GroupFit) and source == "data" and model == design.model:
        count = usual_studies(design, runs) if studies is None else studies
        return recover_studies(design, count, effects or {}, seed, **where)
    if studies is not None or effects:
        raise InputError("`studies` and `effects` are for a group fit, recovered as it was fitted.")
    runs = runs or _RUNS
    people = imitation.people_like(design, model, source, where)
    jobs = imitation.runs_on(people, model, runs, [seed])
    tables = in_order(partial(_recover_person, model=model), jobs, **where, label="recovering")
    origin = "that person's posterior" if source == "data" else "the priors"
    method = (
        f"Parameter recovery simulated {runs:,} learners, each on all the trials of one person and "
        f"with one set of parameters from {origin}. Each was fitted alone."
    )
    attrs = {"model": model.to_json(), "source": source, "method": method}
    if len(imitation.everyone(design)) == 1:
        attrs["units"] = LIKE_ONE_PERSON
    return ParameterRecovery(runs_dataset(np.array(tables), list(model.free), attrs))


def _evidences(run: Run, models: list[Model]) -> list[float]:
    try:
        _, trials = run.played()
        return [log_evidence_of_part(trials, model) for model in models]
    except GridsoclError:
        return [np.nan] * len(models)


@without_repeats()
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
        jobs += imitation.runs_on(people, model, runs, [seed, index])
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
