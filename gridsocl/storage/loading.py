"""`load`. A file names only a key of `_READERS`, and nothing in it is run."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from gridsocl import analysis, hdf5
from gridsocl.cohort import CohortFit, averaged_cohort_from
from gridsocl.errors import GridsoclError, InputError
from gridsocl.files import PathName
from gridsocl.model import Model
from gridsocl.posterior import (
    Posterior,
    averages_from,
    observer_from,
    posterior_from,
    separated,
)
from gridsocl.storage import format_1, format_2

_DAMAGE = OSError, KeyError, IndexError, ValueError, TypeError, AttributeError, RuntimeError


def _posterior(arrays: dict[str, Any], dataset: xr.Dataset) -> Posterior:
    model = Model.from_json(dataset.attrs["model"])
    if dataset.attrs["format_version"] == 1:
        arrays = format_1.posterior_arrays(arrays, model)
    return posterior_from(arrays, model)


def _cohort(dataset: xr.Dataset) -> CohortFit:
    stored = hdf5.arrays_of(dataset)
    numbers = [
        name for name in ("log_evidence", "error", "branches", "has_settled") if name in stored
    ]
    subjects = stored["subject"].tolist()
    records = separated(stored, len(subjects), numbers)
    fits = {
        subject: _posterior(arrays, dataset)
        for subject, arrays in zip(subjects, records, strict=True)
    }
    failed = zip(stored["failed_subject"].tolist(), stored["failure"].tolist(), strict=True)
    return CohortFit(Model.from_json(dataset.attrs["model"]), fits, dict(failed))


def _network(dataset: xr.Dataset) -> Any:
    from gridsocl.asteroids.network import network_from

    return network_from(dataset)


_READERS: dict[str, Callable[[xr.Dataset], Any]] = {
    "posterior": lambda dataset: _posterior(hdf5.arrays_of(dataset), dataset),
    "averaged_posterior": lambda dataset: averages_from(dataset)[""],
    "averaged_cohort": averaged_cohort_from,
    "observer": observer_from,
    "cohort": _cohort,
    "network": _network,
    **{result.kind: result for result in analysis.Result.__subclasses__()},
    "comparison": analysis.stored_comparison,
}


def load(path: PathName) -> Any:
    """Open whatever a `save` method wrote, with this release or an earlier one.

    Parameters
    ----------
    path
        An HDF5 file. It needs none of the code that defined its learner.

    Returns
    -------
    A fit of one person or a cohort, an `Observer`, the result of an analysis, or a network.

    Examples
    --------
    >>> posterior.save("posterior.h5")
    >>> gs.load("posterior.h5") == posterior
    True
    """
    damaged = f"{path} is truncated, damaged or not a gridsocl file"
    try:
        dataset = hdf5.read(path)
    except GridsoclError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{damaged}: {error}") from None
    try:
        if dataset.attrs["format_version"] == 1:
            dataset = format_1.with_current_models(dataset)
        elif dataset.attrs["format_version"] == 2:
            dataset = format_2.with_current_model(format_2.with_free_names(dataset))
        return _READERS[dataset.attrs["gridsocl_kind"]](dataset)
    except _DAMAGE as error:
        raise InputError(f"{damaged}: {error}") from None
