"""Where things are, in a row of trials and in the lanes.

A lane is one parameter point on one way that the hidden trials may have gone. Lanes lie in an array
of [slot, lane] whose rows are always `STRIDE` apart, so a step's addresses are constants.
"""

import threading
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array

MAX_LANES: Final = 1 << 16
STRIDE: Final = MAX_LANES + 72  # not a power of two, at which rows would evict each other

# A row's columns. Offers, inputs and forgone rewards follow. What was hidden is NaN.
KIND: Final = 0
CHOICE: Final = 1
REWARD: Final = 2
FIRST_EXTRA: Final = 3

# Kinds of row.
START: Final = 0
SEEN: Final = 1
WATCHED: Final = 2
HIDDEN: Final = 3
MISSED: Final = 4

# What the open step is asked to do.
CHOOSE: Final = 0
LEARN: Final = 1

# A lane's slots. The log probability of its choices is TOTAL - log(PRODUCT).
TOTAL: Final = 0
PRODUCT: Final = 1
CHOSEN: Final = 2
PAID: Final = 3
WEIGHT: Final = 4
SPARE: Final = 5
FIRST_CHANCE: Final = 6  # one for each arm. Then come the slots that `Layout` gives.


class Layout(NamedTuple):
    n_arms: int
    parameters: int  # the first slot of the parameters, which end with q0 and the reward scale
    states: int  # of the states, as [state, arm]
    counts: int  # of each arm's count of rewards on hidden trials
    sums: int  # of their sum
    label: int  # a number that follows its branch; then a spare slot for each arm
    slots: int
    offered: int  # the first column of the offers, or 0 if every arm is always on offer
    forgone: int  # of the forgone rewards, or 0


_local = threading.local()


def new_lanes(slots: int) -> Array:
    memory = np.zeros(slots * STRIDE + 8)
    start = -memory.ctypes.data // 8 % 8  # on a cache line
    return memory[start : start + slots * STRIDE].reshape(slots, STRIDE)


def scratch_lanes(layout: Layout) -> Array:
    """This thread's lanes. Fresh memory for each fit would cost more than a small fit does."""
    if len(getattr(_local, "lanes", ())) < layout.slots:
        _local.lanes = new_lanes(layout.slots)
    return _local.lanes
