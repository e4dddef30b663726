"""Migrates files of format 1, whose models named a learner and whose grids were whole boxes."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from gridsocl import learners
from gridsocl.errors import InputError
from gridsocl.model import Model, stored_prior

_AXES = "alpha", "alpha_pos", "alpha_neg", "forgetting", "beta", "stickiness", "bias", "lapse"
_ADD_ONS = {"forgetting": "forgetting", "stickiness": "sticky", "lapse": "lapse", "bias": "bias"}
_METHODS = np.array(["seen", "enumerated", "sampled", "filtered"])
_BRANCHES = 1 << 19  # for the queries on a block that was not enumerated


def _model(text: str, dataset: xr.Dataset) -> Model:
    settings = json.loads(text)
    mu = settings["mu"]
    settings["mu"] = (
        {a: stored_prior(p) for a, p in mu.items()} if isinstance(mu, dict) else stored_prior(mu)
    )
    settings |= {name: stored_prior(settings[name]) for name in _AXES if name in settings}
    try:
        learners.parts_of(settings["learner"])
    except InputError:
        settings = _own_learner(settings, dataset)
    return Model.paper(**settings)


def _own_learner(settings: dict[str, Any], dataset: xr.Dataset) -> dict[str, Any]:
    """A learner that a user added by name fixed some parameters, each stored as one node."""
    stored = {name: dataset.get(name, dataset.get(f"fit_{name}")) for name in _AXES}
    fixed = {
        n: float(v[0]) for n, v in stored.items() if v is not None and n not in settings and v.size
    }
    if not any(values is not None for values in stored.values()):
        raise InputError(
            f"it names the learner {settings['learner']!r}, but does not hold its rule"
        )
    settings, is_split = settings | fixed, bool({"alpha_pos", "alpha_neg"} & {*settings, *fixed})
    parts = [
        "asymmetric" if is_split else "delta",
        *(v for k, v in _ADD_ONS.items() if k in settings),
    ]
    zeros = dict.fromkeys(
        ("alpha_pos", "alpha_neg", "beta") if is_split else ("alpha", "beta"), 0.0
    )
    return zeros | settings | {"learner": "+".join(parts)}


def with_current_models(dataset: xr.Dataset) -> xr.Dataset:
    """An analysis only records its model, so there it stays as it was written."""
    if dataset.attrs["gridsocl_kind"] not in ("posterior", "cohort", "observer"):
        return dataset
    return dataset.assign_attrs(model=_model(dataset.attrs["model"], dataset).to_json())


def _padded(rows: Iterable[np.ndarray]) -> np.ndarray:
    rows = list(rows)
    table = np.full((len(rows), max(map(len, rows), default=0)), np.nan)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table


def _moments(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    mean = np.nansum(values * mass, axis=-1, keepdims=True)
    variance = np.nansum((values - mean) ** 2 * mass, axis=-1, keepdims=True)
    return np.concatenate([mean, np.sqrt(variance)], axis=-1)


def posterior_arrays(old: dict[str, Any], model: Model) -> dict[str, Any]:
    order = [name for name in _AXES if f"{name}_x" in old]
    free = [order.index(name) for name in model.free]
    mass = np.moveaxis(old["probability"], free, range(len(free)))
    mass = mass.reshape(mass.shape[: len(free)]) if free else mass.reshape(1)
    values = _padded(old[name] for name in model.free)
    marginals = _padded(
        np.moveaxis(mass, i, 0).reshape(mass.shape[i], -1).sum(axis=1) for i in range(len(free))
    )
    kinds = old["method"][:, 0]
    return old | {
        "axis": values,
        "axis_probability": marginals,
        "axis_prior": _padded(np.exp(old[f"{name}_log_prior"]) for name in model.free),
        "axis_moments": _moments(values, marginals),
        "mu_prior": np.exp(old["mu_log_prior"]),
        "mu_moments": _moments(old["mu"], old["mu_probability"]),
        "point_node": np.argwhere(mass > 0).T.astype(np.int32)[: len(free)],
        "probability": mass[mass > 0],
        "method": _METHODS[kinds],
        "branches": _BRANCHES * (kinds > 1).any(),
        "has_settled": False,
    }
