"""Systematic resampling, and thinning that keeps the heavy points as they are."""

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, kernel, lean_kernel


@lean_kernel
def resample(weight: Array, offset: float, first: int, picks: Array) -> None:
    """Fill `picks` with `first` plus positions in `weight`, in proportion to it."""
    size = len(picks)
    factor, reached = size / vecmath.total(weight), offset
    for i in range(size):
        picks[i] = first
    # Each point marks where its copies start, which needs no branch that could be mispredicted.
    for i in range(len(weight)):
        start = int(reached) if reached < size else size
        if start < size:
            picks[start] = first + i
        reached += weight[i] * factor
    latest = picks[0]
    for i in range(size):
        latest = max(latest, picks[i])
        picks[i] = latest


def drawn(weight: Array, size: int, offset: float = 0.5) -> Array:
    picks = np.empty(size, np.int32)
    resample(weight, offset, 0, picks)
    return picks


@kernel
def thin(weight: Array, threshold: float, offset: float) -> tuple[Array, Array]:
    """The positions kept and their weights, without bias (Fearnhead and Clifford 2003).

    A point lighter than `threshold` is kept with a chance in proportion to it, at that weight.
    """
    kept, weights, count = np.empty(len(weight), np.int64), np.empty(len(weight)), 0
    for i in range(len(weight)):
        is_heavy = weight[i] >= threshold
        offset += 0.0 if is_heavy else weight[i] / threshold
        if is_heavy or offset >= 1:
            offset -= not is_heavy
            kept[count], weights[count] = i, max(weight[i], threshold)
            count += 1
    return kept[:count], weights[:count]
