"""Grid posteriors for bandit learners, with unseen choices and rewards summed out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gridsocl import asteroids, plots
    from gridsocl.analysis.comparison import Comparison, compare
    from gridsocl.analysis.contrast import Contrast, contrast
    from gridsocl.analysis.group import GroupFit, fit_group
    from gridsocl.analysis.populations import Population
    from gridsocl.analysis.predictive import PredictiveCheck, predictive_check
    from gridsocl.analysis.recovery import (
        ModelRecovery,
        ParameterRecovery,
        recover_models,
        recover_parameters,
    )
    from gridsocl.cohort.data import Cohort
    from gridsocl.cohort.fits import CohortFit, fit_cohort
    from gridsocl.errors import GridsoclError, InputError, LimitError
    from gridsocl.files import write_csv
    from gridsocl.inference import infer, log_evidence
    from gridsocl.model import Model
    from gridsocl.observer import Observer
    from gridsocl.posterior import Posterior
    from gridsocl.reading.reader import read_cohort, read_trials
    from gridsocl.simulation import Simulation, censor, simulate
    from gridsocl.storage import load
    from gridsocl.trials import Trials

# Names load on first use, so that `gridsocl --help` imports nothing heavy.
_HOMES = {
    "analysis.comparison": "Comparison compare",
    "analysis.contrast": "Contrast contrast",
    "analysis.group": "GroupFit fit_group",
    "analysis.populations": "Population",
    "analysis.predictive": "PredictiveCheck predictive_check",
    "analysis.recovery": "ModelRecovery ParameterRecovery recover_models recover_parameters",
    "cohort.data": "Cohort",
    "cohort.fits": "CohortFit fit_cohort",
    "errors": "GridsoclError InputError LimitError",
    "files": "write_csv",
    "inference": "infer log_evidence",
    "model": "Model",
    "observer": "Observer",
    "posterior": "Posterior",
    "reading.reader": "read_cohort read_trials",
    "simulation": "Simulation censor simulate",
    "storage": "load",
    "trials": "Trials",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name in ("asteroids", "plots"):
        return import_module(f"gridsocl.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'gridsocl' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"gridsocl.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "asteroids", "plots"]
