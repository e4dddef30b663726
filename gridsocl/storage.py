"""HDF5 files. docs/files.md describes the layout."""

from importlib import import_module
from pathlib import Path
from typing import Any

import xarray as xr

from gridsocl.errors import GridsoclError, InputError
from gridsocl.files import PathName, atomic
from gridsocl.model import Model
from gridsocl.posterior import Posterior
from gridsocl.records import posterior_record, solution_from, trials_from

FORMAT_VERSION = 1

# What turns each kind of dataset back into an object. A file names only a key of this table.
_READERS = {
    "posterior": ("gridsocl.storage", "posterior_from"),
    "observer": ("gridsocl.observer", "observer_from"),
    "cohort": ("gridsocl.cohort.storage", "cohort_from"),
    "group": ("gridsocl.analysis.group", "GroupFit"),
    "contrast": ("gridsocl.analysis.contrast", "Contrast"),
    "comparison": ("gridsocl.analysis.comparison", "Comparison"),
    "parameter_recovery": ("gridsocl.analysis.recovery", "ParameterRecovery"),
    "model_recovery": ("gridsocl.analysis.recovery", "ModelRecovery"),
    "predictive_check": ("gridsocl.analysis.predictive", "PredictiveCheck"),
    "network": ("gridsocl.asteroids.network", "network_from"),
}


def write(dataset: xr.Dataset, kind: str, path: PathName) -> None:
    stamped = dataset.assign_attrs(gridsocl_kind=kind, format_version=FORMAT_VERSION)
    # Checksums turn a damaged byte into an error rather than a different number.
    summed = [name for name, v in stamped.variables.items() if v.dtype.kind in "if" and v.size > 1]
    encoding = {name: {"fletcher32": True} for name in summed}
    with atomic(path) as temporary:
        stamped.drop_encoding().to_netcdf(temporary, engine="h5netcdf", encoding=encoding)


def load(path: PathName) -> Any:
    """Open whatever a `save` method wrote: a posterior, a cohort, an observer or a result."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with xr.open_dataset(path, engine="h5netcdf", phony_dims="sort") as dataset:
            kind, version = dataset.attrs.get("gridsocl_kind"), dataset.attrs.get("format_version")
            if kind is None or version is None:
                raise InputError(f"{path} is an HDF5 file, but gridsocl did not write it.")
            if int(version) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, newer than this gridsocl reads "
                    f"({FORMAT_VERSION}). Upgrade gridsocl."
                )
            module, reader = _READERS[kind]
            return getattr(import_module(module), reader)(dataset.load())
    except GridsoclError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is truncated, damaged or not a gridsocl file: {error}") from None


def arrays_of(dataset: xr.Dataset) -> dict[str, Any]:
    return {str(name): variable.values for name, variable in dataset.variables.items()}


def save_posterior(posterior: Posterior, path: PathName) -> None:
    attrs = {"model": posterior.model.to_json()}
    write(xr.Dataset(posterior_record(posterior), attrs=attrs), "posterior", path)


def posterior_from(dataset: xr.Dataset) -> Posterior:
    arrays, model = arrays_of(dataset), Model.from_json(dataset.attrs["model"])
    return Posterior(trials_from(arrays), model, solution_from(arrays, model))
