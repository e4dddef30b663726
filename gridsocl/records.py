"""Trials and solutions as named plain arrays: the content of the file format."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from gridsocl.engine.grid import Axis, Grid
from gridsocl.engine.jit import Array
from gridsocl.engine.marginal import Marginal
from gridsocl.engine.prior import Link
from gridsocl.engine.solve import Solution
from gridsocl.model import Model
from gridsocl.trials import Trials

if TYPE_CHECKING:
    from gridsocl.posterior import Posterior

Record = dict[str, tuple[tuple[str, ...], Array]]  # name: (dimensions, values)
_METHODS = ("seen", "enumerated", "sampled", "filtered")
_NODE_FIELDS = ("x", "step", "log_prior")


def trials_record(trials: Trials) -> Record:
    by_trial: dict[str, Array] = {
        "trial": trials.number,
        "choice_index": trials.choice_index,
        "reward": trials.reward,
        "block_index": trials.block_index,
        "missed": trials.missed.astype(np.int8),
    }
    labels: Record = {
        "arm": (("arm",), np.array(trials.arms)),
        "block": (("block",), np.array(trials.blocks)),
    }
    return labels | {name: (("trial",), values) for name, values in by_trial.items()}


def trials_from(arrays: Mapping[str, Array]) -> Trials:
    return Trials.from_arrays(
        arms=tuple(map(str, arrays["arm"])),
        blocks=tuple(map(str, arrays["block"])),
        choice_index=arrays["choice_index"].astype(np.intp),
        reward=arrays["reward"].copy(),
        block_index=arrays["block_index"].astype(np.intp),
        missed=arrays["missed"].astype(bool),
        number=arrays["trial"].copy(),
    )


def posterior_record(posterior: "Posterior") -> Record:
    solution = posterior.solution
    grid, record = solution.grid, trials_record(posterior.trials)
    record["probability"] = tuple(grid.axes), solution.mass.reshape(grid.shape)
    record["log_evidence"] = (), np.array(solution.log_evidence)
    record["error"] = (), np.array(solution.error)
    for name, axis in grid.axes.items():
        record[name] = (name,), axis.values
        record |= {f"{name}_{field}": ((name,), getattr(axis, field)) for field in _NODE_FIELDS}
        record[f"{name}_link"] = ("bound",), np.array([axis.link.lower, axis.link.upper])

    means = [mean for block in solution.means for mean in block]
    shape = len(solution.means), len(posterior.trials.arms)
    columns = {f"mu_{field}": [getattr(m.axis, field) for m in means] for field in _NODE_FIELDS}
    columns |= {"mu": [m.axis.values for m in means], "mu_probability": [m.mass for m in means]}
    for name, rows in columns.items():
        table = np.full((len(rows), max(map(len, rows))), np.nan)
        for target, row in zip(table, rows, strict=True):
            target[: len(row)] = row
        record[name] = ("block", "arm", "mu_node"), table.reshape(*shape, -1)
    links = np.array([(mean.axis.link.lower, mean.axis.link.upper) for mean in means])
    record["mu_link"] = ("block", "arm", "bound"), links.reshape(*shape, 2)

    methods = np.zeros((shape[0], 3), np.int64)
    for block, (name, *level) in solution.methods.items():
        methods[block] = _METHODS.index(name), *level
    record["method"] = ("block", "method_field"), methods
    return record


def solution_from(arrays: Mapping[str, Array], model: Model) -> Solution:
    def axis(name: str, at: tuple = (), size: int | None = None) -> Axis:
        x, step, log_prior = (arrays[f"{name}_{field}"][at][:size].copy() for field in _NODE_FIELDS)
        link = Link(*arrays[f"{name}_link"][at].tolist())
        return Axis(link, x, arrays[name][at][:size].copy(), step, log_prior)

    masses = arrays["mu_probability"]
    sizes = np.isfinite(masses).sum(axis=2)
    means = [
        [
            Marginal(axis("mu", (block, arm), size), masses[block, arm, :size].copy())
            for arm, size in enumerate(row)
        ]
        for block, row in enumerate(sizes)
    ]
    methods = {
        block: (_METHODS[kind], size, nodes)
        for block, (kind, size, nodes) in enumerate(arrays["method"].tolist())
        if kind
    }
    grid = Grid({name: axis(name) for name in model.engine_priors})
    evidence, error = float(arrays["log_evidence"]), float(arrays["error"])
    return Solution(grid, arrays["probability"].flatten(), means, evidence, error, methods)


def same_record(first: "Posterior", second: "Posterior") -> bool:
    ours, theirs = posterior_record(first), posterior_record(second)
    return ours.keys() == theirs.keys() and all(
        np.array_equal(values, theirs[name][1], equal_nan=values.dtype.kind == "f")
        for name, (_, values) in ours.items()
    )
