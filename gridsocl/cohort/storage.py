"""A cohort in one HDF5 file: each of a posterior's arrays, laid end to end over subjects."""

from typing import Any

import numpy as np
import xarray as xr

from gridsocl import storage
from gridsocl.cohort.fits import CohortFit
from gridsocl.files import PathName
from gridsocl.model import Model
from gridsocl.posterior import STATISTICS, Posterior
from gridsocl.records import posterior_record, solution_from, trials_from

_PREFIX = "fit_"


def save_cohort(fits: CohortFit, path: PathName) -> None:
    names = list(fits.model.priors)
    summary = np.reshape(
        [fit.statistics()[: len(names)] for fit in fits.values()], (-1, len(names), 4)
    )
    fields: dict[str, Any] = {
        "summary": (("subject", "parameter", "statistic"), summary),
        "failure": ("failed_subject", np.array(list(fits.failed.values()), str)),
    }
    records = [posterior_record(fit) for fit in fits.values()]
    for name, (dims, _) in records[0].items() if records else ():
        parts = [record[name][1] for record in records]
        if not dims:
            fields[name] = "subject", np.array(parts)
            continue
        flat = np.concatenate([part.ravel() for part in parts])
        fields[f"{_PREFIX}{name}"] = f"{name}_item", flat, {"dimensions": " ".join(dims)}
        fields[f"shape_{name}"] = ("subject", f"rank_{len(dims)}"), [part.shape for part in parts]
    coords = {
        "subject": np.array(list(fits), str),
        "failed_subject": np.array(list(fits.failed), str),
        "parameter": names,
        "statistic": list(STATISTICS),
    }
    storage.write(xr.Dataset(fields, coords, {"model": fits.model.to_json()}), "cohort", path)


def cohort_from(dataset: xr.Dataset) -> CohortFit:
    stored, model = storage.arrays_of(dataset), Model.from_json(dataset.attrs["model"])
    pieces = {name: stored.get(name, []) for name in ("log_evidence", "error")}
    for name in (key.removeprefix(_PREFIX) for key in stored if key.startswith(_PREFIX)):
        shapes = stored[f"shape_{name}"]
        parts = np.split(stored[_PREFIX + name], np.cumsum(shapes.prod(axis=1))[:-1])
        pieces[name] = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    fits = {}
    for index, subject in enumerate(stored["subject"].tolist()):
        arrays = {name: parts[index] for name, parts in pieces.items()}
        fits[subject] = Posterior(trials_from(arrays), model, solution_from(arrays, model))
    failed = zip(stored["failed_subject"].tolist(), stored["failure"].tolist(), strict=True)
    return CohortFit(model, fits, dict(failed))
