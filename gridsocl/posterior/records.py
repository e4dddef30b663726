"""Trials and solutions as named plain arrays: the content of the file format."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gridsocl.data import TASK_FIELDS, Trials
from gridsocl.engine import Array, CountMarginal, Marginal, Solution
from gridsocl.model import Distribution, Model

Record = dict[str, tuple[tuple[str, ...], Array]]  # name: (dimensions, values)
_MOST_DENSE = 1 << 23

# A parameter with one of these names, or any name that the solution uses, is stored under another.
_TAKEN = {"arm", "block", "trial", "choice_index", "block_index", "reward", "missed", *TASK_FIELDS}
_TAKEN |= {"probability", "point", "point_node"}
_ESCAPE = "parameter "  # no parameter's own name holds a space


def trials_record(trials: Trials) -> Record:
    record: Record = {
        "arm": (("arm",), np.array(trials.arms)),
        "block": (("block",), np.array(trials.blocks)),
    }
    for name, values in trials.arrays().items():
        stored = values.astype(np.int8) if values.dtype == bool else values
        record["trial" if name == "number" else name] = ("trial", "arm")[: values.ndim], stored
    return record


def trials_from(arrays: Mapping[str, Array]) -> Trials:
    kinds = {"choice_index": np.intp, "reward": float, "block_index": np.intp, "missed": bool}
    kinds |= dict(zip(TASK_FIELDS, (bool, float, bool, float, bool), strict=True))
    trials = Trials.from_arrays(
        arms=tuple(map(str, arrays["arm"])),
        blocks=tuple(map(str, arrays["block"])),
        number=arrays["trial"].copy(),
        inputs={k[6:]: v.astype(float) for k, v in arrays.items() if k.startswith("input_")},
        **{name: arrays[name].astype(kind) for name, kind in kinds.items() if name in arrays},
    )
    shapes = {(len(trials),), (len(trials), len(trials.arms))}
    is_sound = all(values.shape in shapes for values in trials.arrays().values())
    is_sound &= bool(np.isin(trials.choice_index, range(-1, len(trials.arms))).all())
    if not (is_sound and np.isin(trials.block_index, range(len(trials.blocks))).all()):
        raise ValueError("its trials do not fit together")
    return trials


def _marginals_record(
    name: str, dims: tuple[str, ...], shape: tuple, marginals: Sequence[Marginal]
) -> Record:
    size = max((len(marginal.values) for marginal in marginals), default=0)
    tables = np.full((3, len(marginals), size), np.nan)
    for row, marginal in enumerate(marginals):
        tables[:, row, : len(marginal.values)] = marginal[:3]
    record: Record = {
        key: ((*dims, f"{name}_node"), table.reshape(*shape, size))
        for key, table in zip((name, f"{name}_probability", f"{name}_prior"), tables, strict=True)
    }
    moments = np.reshape([(marginal.mean, marginal.sd) for marginal in marginals], (*shape, 2))
    return record | {f"{name}_moments": ((*dims, "moment"), moments)}


def _marginal_from(
    arrays: Mapping[str, Array], name: str, at: tuple, prior: Distribution | float
) -> Marginal:
    size = int(np.isfinite(arrays[f"{name}_probability"][at]).sum())
    parts = (
        arrays[key][at][:size].copy() for key in (name, f"{name}_probability", f"{name}_prior")
    )
    mean, sd = arrays[f"{name}_moments"][at].tolist()
    if not size:
        raise ValueError("a parameter has no nodes")
    bounds = (
        prior.for_engine.bounds if isinstance(prior, Distribution) and size > 1 else (mean, mean)
    )
    return Marginal(*parts, bounds, mean, sd)  # type: ignore[call-arg]


def _earlier_from(arrays: Mapping[str, Array], block: int) -> Marginal:
    counts, mass, prior_mass, _, mean, sd = _marginal_from(arrays, "earlier", (block,), 0.0)
    return CountMarginal(counts, mass, prior_mass, (float(counts[0]), float(counts[-1])), mean, sd)


def _stored_names(model: Model, record: Record, is_joined: bool) -> dict[str, str]:
    """Each parameter's name in a file: its own, unless that could mean something else there."""
    taken = _TAKEN.union(record, *(dims for dims, _ in record.values()))
    return {
        name: _ESCAPE + name if is_joined or name in taken or name.startswith("input_") else name
        for name in model.distributions
    }


def solution_record(solution: Solution, model: Model, is_joined: bool = True) -> Record:
    """Unless it `is_joined` with others, a grid's mass is laid out over the parameters."""
    solution, means = solution.in_order(), [mean for block in solution.means for mean in block]
    blocks, shape = len(solution.means), [len(axis.values) for axis in solution.axes]
    record = _marginals_record("axis", ("free_parameter",), (len(shape),), solution.axes)
    record |= _marginals_record("mu", ("block", "arm"), (blocks, len(means) // blocks), means)
    if solution.earlier:
        record |= _marginals_record("earlier", ("block",), (blocks,), solution.earlier)
    record["method"] = (
        ("block",),
        np.array([solution.methods.get(b, "seen") for b in range(blocks)]),
    )
    for name in ("log_evidence", "error", "branches", "has_settled"):
        record[name] = (), np.array(float(getattr(solution, name)))
    stored = _stored_names(model, record, is_joined)
    if solution.nodes is not None and not is_joined and shape and math.prod(shape) <= _MOST_DENSE:
        mass, axes = np.zeros(shape), dict(zip(model.free, solution.axes, strict=True))
        mass[tuple(solution.nodes)] = solution.mass
        for name, prior in model.distributions.items():
            nodes = axes[name].values if name in axes else np.array([prior])
            record[stored[name]] = (stored[name],), nodes
        sizes = [len(record[name][1]) for name in stored.values()]
        return record | {"probability": (tuple(stored.values()), mass.reshape(sizes))}
    record["probability"] = ("point",), solution.mass
    if solution.nodes is not None:
        record["point_node"] = ("free_parameter", "point"), solution.nodes.astype(np.int32)
    if solution.nodes is None or not is_joined:
        record |= {
            stored[name]: (("point",), row)
            for name, row in zip(model.free, solution.values, strict=True)
        }
    return record


def solution_from(arrays: Mapping[str, Array], model: Model) -> Solution:
    priors = [model.distributions[name] for name in model.free]
    arms, mass = [model.mean_distribution(str(arm)) for arm in arrays["arm"]], arrays["probability"]
    if len(arrays["axis"]) != len(priors) or arrays["mu"].shape[:2] != (
        len(arrays["block"]),
        len(arms),
    ):
        raise ValueError("its model does not match its posterior")
    axes = [_marginal_from(arrays, "axis", (index,), prior) for index, prior in enumerate(priors)]
    means = [
        [_marginal_from(arrays, "mu", (block, arm), prior) for arm, prior in enumerate(arms)]
        for block in range(len(arrays["block"]))
    ]
    values = {
        name: arrays.get(_ESCAPE + name, arrays.get(name, ())) for name in model.distributions
    }
    nodes = scattered = None
    if "point_node" in arrays:
        nodes = arrays["point_node"].copy()
    elif mass.shape == tuple(map(np.size, values.values())) and (
        mass.size == math.prod(len(axis.values) for axis in axes)
    ):
        mass = mass.reshape([len(axis.values) for axis in axes])
        nodes, mass = np.argwhere(mass > 0).T.astype(np.int32), mass[mass > 0]
    else:
        scattered = np.reshape([values[name] for name in model.free], (len(priors), len(mass)))
    methods = {b: str(name) for b, name in enumerate(arrays["method"]) if name != "seen"}
    evidence, error, branches = (
        float(arrays[name]) for name in ("log_evidence", "error", "branches")
    )
    facts = evidence, error, methods, branches, bool(arrays["has_settled"])
    earlier = [_earlier_from(arrays, block) for block in range(len(means)) if model.earlier]
    return Solution(axes, mass.copy(), nodes, scattered, means, *facts, earlier)


def same_record(ours: Record, theirs: Record) -> bool:
    return ours.keys() == theirs.keys() and all(
        np.array_equal(values, theirs[name][1], equal_nan=values.dtype.kind == "f")
        for name, (_, values) in ours.items()
    )
