"""Systematic resampling, and thinning that keeps the heavy points as they are."""

import numpy as np

from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, kernel, lean_kernel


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


@helper
def _place(stratum: int, offset: float) -> float:
    """Where to pick in each unit of weight. Even spacing would resonate with repeating weights."""
    return stratum + (offset + stratum * 0.6180339887498949) % 1


@kernel
def drawn(weight: Array, size: int, offset: float = 0.5) -> Array:
    """`size` positions in `weight`, in proportion to it and in order."""
    picks, unit = np.empty(size, np.int64), vecmath.total(weight) / size
    position, reached = 0, weight[0]
    for stratum in range(size):
        target = _place(stratum, offset) * unit
        while reached <= target and position < len(weight) - 1:
            position += 1
            reached += weight[position]
        picks[stratum] = position
    return picks


@kernel
def thin(weight: Array, threshold: float, offset: float) -> tuple[Array, Array]:
    """The positions kept and their weights, without bias (Fearnhead and Clifford 2003).

    A point lighter than `threshold` is kept with a chance in proportion to it, at that weight.
    """
    kept, weights, count = np.empty(len(weight), np.int64), np.empty(len(weight)), 0
    reached, taken, target = 0.0, 0, offset
    for i in range(len(weight)):
        share = weight[i]
        if share < threshold:
            reached, share = reached + share / threshold, 0.0
            while target < reached:
                taken, share = taken + 1, share + threshold
                target = _place(taken, offset)
        if share:
            kept[count], weights[count] = i, share
            count += 1
    return kept[:count], weights[:count]
