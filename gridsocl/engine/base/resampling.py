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
_STRETCH: Final = 16  # points that are passed over together, if no pick falls among them


@helper
def _carry_forward(out: Array) -> None:
    """Repeat each mark in `out` up to the next. Marks only rise, so that is a running maximum."""
    latest = 0
    for i in range(len(out)):
        latest = max(latest, out[i])
        out[i] = latest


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
    _carry_forward(out)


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
def _picks_below(position: float, offset: float, size: int) -> int:
    """How many of `size` picks lie below this position on the line, or at least `size` if all."""
    stratum = int(position) if position < size else size
    return stratum + (_place(stratum, offset) < position)


@helper
def draw_into(weight: Array, offset: float, out: Array) -> None:
    """`drawn` for a kernel that must not allocate, and so fills `out`."""
    size = len(out)
    picks_per_weight = size / vecmath.total(weight)
    for i in range(size):
        out[i] = 0
    # As in `resample`, each point marks where its copies start: after all the picks below it.
    reached = 0.0
    for first in range(0, len(weight), _STRETCH):
        stop = min(first + _STRETCH, len(weight))
        at_stop = reached + vecmath.total(weight[first:stop]) * picks_per_weight
        has_picks = _picks_below(reached, offset, size) < _picks_below(at_stop, offset, size)
        if has_picks:
            for i in range(first, stop):
                start = _picks_below(reached, offset, size)
                if start < size:
                    out[start] = i
                reached += weight[i] * picks_per_weight
        reached = at_stop
    _carry_forward(out)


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
