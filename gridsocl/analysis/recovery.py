"""Parameter and model recovery, on the user's own design."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl import engine
from gridsocl.analysis.comparison import Rivals, as_models
from gridsocl.analysis.group import fit_group, usable
from gridsocl.analysis.group_fit import GroupFit
from gridsocl.analysis.result import Result
from gridsocl.cohort import CohortFit, in_order
from gridsocl.data import Trials
from gridsocl.errors import GridsoclError, InputError
from gridsocl.model import Model
from gridsocl.posterior import STATISTICS, hidden_as, infer_part, log_evidence_of_part, play

Design = Trials | Mapping[Any, Any] | GroupFit
Source = Literal["data", "prior"]
Run = tuple[Trials, np.ndarray, list[int]]  # a design, true values for it, and a seed
_ROUGH = 0.2  # a tolerance for a fit that only supplies true values


class ParameterRecovery(Result):
    kind = "parameter_recovery"

    def summary(self) -> pd.DataFrame:
        """True against recovered: rank correlation, bias, RMSE and the intervals' coverage."""
        data = self.data.dropna("run")
        true, mean = (pd.DataFrame(data[name].to_pandas()) for name in ("true", "mean"))
        covered = (data["hdi_low"] <= data["true"]) & (data["true"] <= data["hdi_high"])
        return pd.DataFrame(
            {
                "rank_correlation": mean.rank().corrwith(true.rank()),
                "bias": (mean - true).mean(),
                "rmse": np.sqrt(np.square(mean - true).mean()),
                "coverage_94": covered.mean("run").to_pandas(),
                "refused": self.data.sizes["run"] - data.sizes["run"],
            }
        )

    def tradeoffs(self) -> pd.DataFrame:
        """Rank correlations between the parameters' errors. A large one is a trade-off."""
        data = self.data.dropna("run")
        return pd.DataFrame((data["mean"] - data["true"]).to_pandas()).corr("spearman")

    def sections(self) -> dict[str, pd.DataFrame]:
        whom = (
            "people like those in the data"
            if self.data.attrs.get("source") == "data"
            else "draws from the priors"
        )
        title = f"Recovery of {self.data.sizes['run']} {whom}"
        return {
            title: self.summary(),
            "Trade-offs: the correlation of the errors": self.tradeoffs(),
        }


class ModelRecovery(Result):
    kind = "model_recovery"

    def summary(self) -> pd.DataFrame:
        """The confusion matrix: for each true learner, how often each had the most evidence."""
        return self.data["confusion"].to_pandas()


def _everyone(design: Design) -> list[Trials]:
    if isinstance(design, GroupFit):
        return [trials for trials, _ in design.sessions()]
    members = [design] if isinstance(design, Trials) else design.values()
    return [getattr(member, "trials", member) for member in members]


def _people(
    design: Design, model: Model, source: Source, work: dict[str, Any]
) -> list[tuple[Trials, np.ndarray]]:
    """Each person's trials, with draws [parameter, draw] of people like them."""
    if source not in ("data", "prior"):
        raise InputError(f"`source` is 'data' or 'prior', not {source!r}.")
    if isinstance(design, GroupFit) and design.model == model and source == "data":
        return list(design.sessions())
    subjects, _, failed = usable(dict(enumerate(_everyone(design))), model)
    if not subjects:
        raise InputError(f"No subject can be used. {next(iter(failed.values()))}")
    if source == "prior" or not model.free:
        x = np.random.default_rng(0).standard_normal((len(model.free), 20_000))
        values = [
            prior.value(row) for prior, row in zip(model.assumptions.free_priors, x, strict=True)
        ]
        return [(trials, np.reshape(values, x.shape)) for trials in subjects.values()]
    if len(subjects) > 1:
        return list(
            fit_group(
                subjects, model, tolerance=None if len(subjects) < 5 else _ROUGH, **work
            ).sessions()
        )
    (trials,) = subjects.values()
    draws = infer_part(trials, model).draws()
    return [(trials, np.array([draws[name].values.ravel() for name in model.free]))]


def _runs(people: list[tuple[Trials, np.ndarray]], count: int, seed: list[int]) -> list[Run]:
    if count < 2:
        raise InputError("Recovery needs at least two runs.")
    rng = np.random.default_rng(seed)
    picks = [people[index] for index in np.resize(rng.permutation(len(people)), count)]
    return [
        (trials, draws[:, rng.integers(draws.shape[1])], [*seed, run])
        for run, (trials, draws) in enumerate(picks)
    ]


def _imitation(run: Run, model: Model) -> Trials:
    """A learner on the design's blocks, misses and hidden trials, with payoffs like those seen."""
    design, truth, seed = run
    rng = np.random.default_rng(seed)
    means = engine.Likelihood(model.problem(design)).seen.draw(rng)
    (played,) = play(model, design, truth[:, None], means[None], rng)
    return hidden_as(played, design.choice_hidden, design.reward_hidden)


def _recover(run: Run, model: Model) -> np.ndarray:
    try:
        found = (
            infer_part(_imitation(run, model), model, tolerance=0.05)
            .summary()
            .loc[list(model.free)]
            .to_numpy()
        )
    except GridsoclError:
        found = np.full((len(model.free), len(STATISTICS)), np.nan)
    return np.column_stack([run[1], found])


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
    runs, seed
        How many learners to simulate.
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
    model = model or (
        design.model
        if isinstance(design, GroupFit | CohortFit)
        else Model.from_data(_everyone(design))
    )
    jobs = _runs(
        _people(design, model, source, {"workers": workers, "client": client}), runs, [seed]
    )
    table = np.array(in_order(partial(_recover, model=model), jobs, workers, client, "recovering"))
    fields = {
        name: (("run", "parameter"), table[..., i]) for i, name in enumerate(["true", *STATISTICS])
    }
    coords = {"run": range(runs), "parameter": list(model.free)}
    return ParameterRecovery(
        xr.Dataset(fields, coords, {"model": model.to_json(), "source": source})
    )


def _evidences(job: tuple[Run, Model], models: list[Model]) -> list[float]:
    try:
        trials = _imitation(*job)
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
        As in `recover_parameters`.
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
    models, where = as_models(learners, _everyone(design)), {"workers": workers, "client": client}
    jobs = [
        (run, model)
        for index, model in enumerate(models.values())
        for run in _runs(_people(design, model, source, where), runs, [seed, index])
    ]
    found = in_order(
        partial(_evidences, models=list(models.values())), jobs, workers, client, "recovering"
    )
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
