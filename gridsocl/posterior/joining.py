"""Many records in one dataset, such as a cohort's: each array is laid end to end over them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_PREFIX = "fit_"
_UNUSED, _ABSENT = -1, -2  # in a shape: a dimension that the array lacks, and no array at all


def joined(records: Sequence[Mapping[str, tuple]], over: str) -> dict[str, Any]:
    """Fields for a dataset, whose dimension `over` has one entry for each record."""
    fields: dict[str, Any] = {}
    for name in dict.fromkeys(name for record in records for name in record):
        present = [record[name] for record in records if name in record]
        dims = max((dims for dims, _ in present), key=len)
        if not dims:
            fields[name] = over, np.array([values for _, values in present])
            continue
        shapes = [
            (*r[name][1].shape, *[_UNUSED] * len(dims))[: len(dims)]
            if name in r
            else (_ABSENT,) * len(dims)
            for r in records
        ]
        flat = np.concatenate([values.ravel() for _, values in present])
        fields[_PREFIX + name] = f"{name}_item", flat, {"dimensions": " ".join(dims)}
        fields[f"shape_{name}"] = (over, f"rank_{len(dims)}"), np.array(shapes)
    return fields


def separated(
    stored: Mapping[str, np.ndarray], count: int, numbers: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """The inverse of `joined`. `numbers` names the fields with one number for each record."""
    records = [{name: stored[name][index] for name in numbers} for index in range(count)]
    for name in (key.removeprefix(_PREFIX) for key in stored if key.startswith(_PREFIX)):
        shapes = stored[f"shape_{name}"]
        sizes = np.abs(shapes).prod(axis=1) * (shapes[:, 0] != _ABSENT)
        parts = np.split(stored[_PREFIX + name], np.cumsum(sizes)[:-1])
        for record, part, shape in zip(records, parts, shapes.tolist(), strict=True):
            if shape[0] != _ABSENT:
                record[name] = part.reshape([size for size in shape if size != _UNUSED])
    return records
