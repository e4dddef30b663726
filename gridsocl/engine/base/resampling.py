"""Three ways to turn weighted points into fewer or more even ones, all without bias.

Each lays the weights end to end along a line, and picks one point in every unit of its length. The
`offset` says where in the unit, and there is no bias when it is uniform between 0 and 1.
"""

from typing import Final

import numpy as np

from gridsocl.engine.base import sequences, vecmath
from gridsocl.engine.base.jit import Array, helper, kernel, lean_kernel

MIDWAY: Final = 0.5  # an `offset` that is fixed, so that no seed is needed
_GOLDEN: Final = 0.6180339887498949  # steps of this size, modulo one, spread evenly
_STRATA_IN_STEP: Final = 16  # more would spread the picks more evenly, and resonate for longer


@lean_kernel
def resample(weight: Array, offset: float, first: int, out: Array) -> None:
    """Systematic resampling. It must not allocate, so it fills `out`.

    Each entry is `first` plus a position in `weight`. `offset` is uniform between 0 and 1.
    """
    size = len(out)
    copies_per_weight = size / vecmath.total(weight)
    for i in range(size):
        out[i] = first
    # Each point marks where its copies start, which needs no branch that could be mispredicted.
    reached = offset
    for i in range(len(weight)):
        start = int(reached) if reached < size else size
        if start < size:
            out[start] = first + i
        reached += weight[i] * copies_per_weight
    # A running maximum then carries each mark forward to the next.
    latest = out[0]
    for i in range(size):
        latest = max(latest, out[i])
        out[i] = latest


@helper
def _place(stratum: int, offset: float) -> float:
    """Where to pick in each unit of weight.

    Points often come in a pattern that repeats, such as a Sobol sequence's. Any steady rule falls
    in step with some such pattern, and then favours one kind of point. So this one keeps restarting
    from a hashed phase.
    """
    restarts = stratum // _STRATA_IN_STEP
    phase = sequences.uniform(0, restarts) if restarts else 0.0
    within = offset + phase + stratum * _GOLDEN
    return stratum + (within - np.floor(within))


@helper
def draw_into(weight: Array, offset: float, out: Array) -> None:
    """`drawn` for a kernel that must not allocate, and so fills `out`."""
    unit = vecmath.total(weight) / len(out)
    position = 0
    reached = weight[0]
    for stratum in range(len(out)):
        target = _place(stratum, offset) * unit
        while reached <= target and position < len(weight) - 1:
            position += 1
            reached += weight[position]
        out[stratum] = position


@kernel
def drawn(weight: Array, size: int, offset: float = MIDWAY) -> Array:
    """Stratified resampling: `size` positions in `weight`, in proportion to it and in order."""
    picks = np.empty(size, np.int64)
    draw_into(weight, offset, picks)
    return picks


@kernel
def thin(weight: Array, threshold: float, offset: float) -> tuple[Array, Array]:
    """The positions kept and their new weights (Fearnhead and Clifford 2003).

    A point lighter than `threshold` is picked in proportion to its weight, and gets `threshold` for
    each pick. One that spans two strata may be picked in both. A heavier one is kept as it is.
    """
    kept = np.empty(len(weight), np.int64)
    kept_weight = np.empty(len(weight))
    count = 0
    reached = 0.0  # the light points' weight so far, in thresholds
    stratum = 0
    target = offset
    for i in range(len(weight)):
        if weight[i] >= threshold:
            new_weight = weight[i]
        else:
            new_weight = 0.0
            reached += weight[i] / threshold
            while target < reached:
                new_weight += threshold
                stratum += 1
                target = _place(stratum, offset)
        if new_weight > 0:
            kept[count] = i
            kept_weight[count] = new_weight
            count += 1
    return kept[:count], kept_weight[:count]
