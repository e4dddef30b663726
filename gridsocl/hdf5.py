"""Datasets in HDF5 files, stamped with their kind and a checksum. docs/files.md has the layout."""

import hashlib
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gridsocl.errors import InputError
from gridsocl.files import PathName, atomic

FORMAT_VERSION = 2


def _checksum(dataset: xr.Dataset) -> str:
    attrs = {key: np.asarray(value).tolist() for key, value in dataset.attrs.items()}
    attrs.pop("checksum", None)
    digest = hashlib.sha256(json.dumps(attrs, sort_keys=True).encode())
    for name in sorted(map(str, dataset.variables)):
        values = dataset.variables[name].values
        digest.update(f"{name}{values.shape}".encode())
        is_text = values.dtype.kind in "OU"
        digest.update(json.dumps(values.tolist()).encode() if is_text else values.tobytes())
    return digest.hexdigest()


def write_netcdf(dataset: xr.Dataset, path: PathName, **options: Any) -> None:
    # HDF5 crashes the process when a disk fills, so the file is made in memory first.
    buffer = io.BytesIO()
    dataset.to_netcdf(buffer, engine="h5netcdf", **options)
    with atomic(path) as temporary:
        temporary.write_bytes(buffer.getbuffer())


def write(dataset: xr.Dataset, kind: str, path: PathName) -> None:
    stamped = dataset.drop_encoding().assign_attrs(
        gridsocl_kind=kind, format_version=FORMAT_VERSION
    )
    stamped.attrs["checksum"] = _checksum(stamped)
    # A grid is mostly zeros, away from its ridge.
    is_large = "probability" in stamped and stamped["probability"].size > 1 << 14
    write_netcdf(stamped, path, encoding={"probability": {"zlib": True}} if is_large else None)


def read(path: PathName) -> xr.Dataset:
    """Raises OSError, KeyError, ValueError or RuntimeError if the file is damaged."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    with xr.open_dataset(path, engine="h5netcdf", phony_dims="sort") as dataset:
        kind, version = dataset.attrs.get("gridsocl_kind"), dataset.attrs.get("format_version")
        if kind is None or version is None:
            raise InputError(f"{path} is an HDF5 file, but gridsocl did not write it.")
        if int(version) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, newer than this gridsocl reads "
                f"({FORMAT_VERSION}). Upgrade gridsocl."
            )
        dataset.load()
    if int(version) != 1 and dataset.attrs["checksum"] != _checksum(dataset):
        raise ValueError("its checksum does not match")
    return dataset


def arrays_of(dataset: xr.Dataset) -> dict[str, Any]:
    return {str(name): variable.values for name, variable in dataset.variables.items()}
