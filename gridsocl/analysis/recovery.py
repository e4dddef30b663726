"""Parameter and model recovery, on the user's own design."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridsocl.analysis.comparison import Rivals, as_models
from gridsocl.analysis.result import Result
from gridsocl.cohort.data import as_subjects
from gridsocl.cohort.workers import run_jobs
from gridsocl.errors import GridsoclError, InputError
from gridsocl.inference import infer, log_evidence
from gridsocl.model import Model
from gridsocl.posterior import STATISTICS
from gridsocl.simulation import simulate
from gridsocl.trials import HIDDEN, Trials

Design = Trials | Mapping[Any, Trials]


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


class ModelRecovery(Result):
    kind = "model_recovery"

    def summary(self) -> pd.DataFrame:
        """The confusion matrix: for each true learner, how often each had the most evidence."""
        return self.data["confusion"].to_pandas()


def _imitation(design: Trials, model: Model, seed: list[int]) -> tuple[Trials, dict[str, float]]:
    """A learner from the prior, on the design's blocks, payoffs, misses and hidden trials."""
    rng = np.random.default_rng(seed)
    drawn = simulate(model, design, seed=rng).parameters
    means = np.reshape([drawn[name] for name in design.mean_names()], (len(design.blocks), -1))
    seen = (design.choice_index != HIDDEN) & ~np.isnan(design.reward)
    cell = (design.block_index * len(design.arms) + design.choice_index)[seen]
    counts = np.bincount(cell, minlength=means.size).reshape(means.shape)
    totals = np.bincount(cell, design.reward[seen], means.size).reshape(means.shape)
    # A drawn mean counts as one more reward, which fills in an arm that was never seen to pay.
    means = (
        (totals + means) / (counts + 1)
        if model.reward_values
        else np.where(counts, totals / np.maximum(counts, 1), means)
    )
    played = simulate(model, design, mu=means, seed=rng)
    choice = np.where(design.choice_index == HIDDEN, HIDDEN, played.trials.choice_index)
    reward = np.where(np.isnan(design.reward), np.nan, played.trials.reward)
    return design.replace(choice_index=choice, reward=reward), played.parameters


def _designs(design: Design, runs: int) -> tuple[list[Trials], list[Trials]]:
    """Everyone in the design, and the one that each run copies."""
    if runs < 2:
        raise InputError("Recovery needs at least two runs.")
    everyone = [design] if isinstance(design, Trials) else list(as_subjects(design).values())
    return everyone, [everyone[run % len(everyone)] for run in range(runs)]


def _recover(job: tuple[Trials, list[int]], model: Model) -> np.ndarray:
    trials, truth = _imitation(job[0], model, job[1])
    try:
        found = infer(trials, model).summary().loc[list(model.free)].to_numpy()
    except GridsoclError:
        found = np.full((len(model.free), len(STATISTICS)), np.nan)
    return np.column_stack([[truth[name] for name in model.free], found])


def recover_parameters(
    design: Design,
    model: Model | None = None,
    runs: int = 200,
    *,
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
) -> ParameterRecovery:
    """Simulate learners from the model's priors on your trials' design, and fit each."""
    everyone, designs = _designs(design, runs)
    model = model or Model.from_data(everyone)
    jobs = [(trials, [seed, run]) for run, trials in enumerate(designs)]
    found = dict(run_jobs(partial(_recover, model=model), jobs, workers, client, "recovering"))
    table = np.array([found[run] for run in range(runs)])
    names = ["true", *STATISTICS]
    fields = {name: (("run", "parameter"), table[..., i]) for i, name in enumerate(names)}
    coords = {"run": range(runs), "parameter": list(model.free)}
    return ParameterRecovery(xr.Dataset(fields, coords, {"model": model.to_json()}))


def _evidences(job: tuple[Trials, Model, list[int]], models: list[Model]) -> list[float]:
    trials = _imitation(*job)[0]
    try:
        return [log_evidence(trials, model) for model in models]
    except GridsoclError:
        return [np.nan] * len(models)


def recover_models(
    design: Design,
    learners: Rivals,
    runs: int = 100,
    *,
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
) -> ModelRecovery:
    """Simulate `runs` of each learner on your trials' design, and see which the evidence picks."""
    everyone, designs = _designs(design, runs)
    models = as_models(learners, everyone)
    jobs = [
        (trials, model, [seed, m, run])
        for m, model in enumerate(models.values())
        for run, trials in enumerate(designs)
    ]
    work = partial(_evidences, models=list(models.values()))
    found = dict(run_jobs(work, jobs, workers, client, "recovering"))
    evidence = np.reshape([found[job] for job in range(len(jobs))], (len(models), runs, -1))
    wins = (evidence == evidence.max(axis=2, keepdims=True)).sum(axis=1)
    fields = {
        "log_evidence": (("true", "run", "selected"), evidence),
        "confusion": (("true", "selected"), wins / np.maximum(wins.sum(axis=1, keepdims=True), 1)),
        "refused": ("true", np.isnan(evidence[..., 0]).sum(axis=1)),
    }
    return ModelRecovery(xr.Dataset(fields, {"true": list(models), "selected": list(models)}))
