"""Where things are, in a row of trials and in the lanes.

A lane is one parameter point on one way that the hidden trials may have gone. Lanes lie in an array
of [slot, lane] whose rows are always `STRIDE` apart, so a step's addresses are constants. Every
slot has one meaning. Memory that is never touched costs nothing, so there is no need to share them.
"""

import threading
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array

MAX_LANES: Final = 1 << 16
STRIDE: Final = MAX_LANES + 72  # not a power of two, at which rows would evict each other
_CACHE_LINE = 8  # numbers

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

# Slots that a step reads or writes. The log probability of the choices is TOTAL - log(PRODUCT).
TOTAL: Final = 0
PRODUCT: Final = 1
CHOSEN: Final = 2  # the position of the arm that this lane chose
PAID: Final = 3  # the reward that it got

# Slots that a particle keeps from trial to trial.
WEIGHT: Final = 4
LOG_TWIST: Final = 5  # how much more than its weight says it will matter later
PATH: Final = 6  # which of the drawn paths of changing means it follows
POINT: Final = 7  # for `Forward`: which parameter point it has

# Slots that the particle filter fills within one hidden trial.
ONE: Final = 8  # always 1, which is every reward's precision when sigma is known
GATHERED: Final = 9  # values on their way from parents to children
NOISE: Final = 10  # a Sobol coordinate, uniform or normal
CHANCE_SUM: Final = 11  # over the arms that a hidden choice may have been
TWISTED_WEIGHT: Final = 12
PAID_IN_UNITS: Final = 13
CHOSEN_COUNT: Final = 14  # the chosen arm's conjugate distribution, precision and tilt
CHOSEN_TOTAL: Final = 15
CHOSEN_PRECISION: Final = 16
CHOSEN_TILT: Final = 17
TWIST_SCORE: Final = 18  # as in `TwistedDraw`
TWIST_INFORMATION: Final = 19
BEST_FIT: Final = 20  # the highest of a branch's `reward_fits`
CHILD_FIT: Final = 21  # the probability of a child's rewards
ROUNDED_TOTAL: Final = 22  # an arm's total of rewards, in steps
FROM_PEAK: Final = 23  # TOTAL, less the highest in the particle's run
LEVEL_LEFT: Final = 24  # of the noise that picks a hidden choice, after the arms so far

# Each arm's chance: the learner's, and on a hidden choice then times that of the rewards seen.
FIRST_CHANCE: Final = 25  # then come the slots that `Layout` gives


class Layout(NamedTuple):
    """The first slot of each group. All but the parameters have a slot for each arm."""

    n_arms: int
    parameters: int  # which end with q0 and the reward scale
    states: int  # as [state, arm]
    counts: int  # of the mean's conjugate distribution
    totals: int
    precisions: int  # of a reward, where sigma is in doubt
    latent: int  # for `Forward`: a changing mean on its prior's normal scale
    reward_fits: int  # the probability of a trial's seen rewards, if the arm was chosen
    means: int  # the mean's posterior mean at the end of a block
    variances: int  # and its variance
    slots: int  # how many there are in all
    offered: int  # the first column of the offers, or 0 if every arm is always on offer
    forgone: int  # of the forgone rewards, or 0

    @classmethod
    def of(
        cls, n_arms: int, n_parameters: int, n_states: int, offered: int, forgone: int
    ) -> "Layout":
        """`n_parameters` counts q0 and the reward scale."""
        parameters = FIRST_CHANCE + n_arms
        states = parameters + n_parameters
        counts = states + n_states * n_arms
        return cls(
            n_arms=n_arms,
            parameters=parameters,
            states=states,
            counts=counts,
            totals=counts + n_arms,
            precisions=counts + 2 * n_arms,
            latent=counts + 3 * n_arms,
            reward_fits=counts + 4 * n_arms,
            means=counts + 5 * n_arms,
            variances=counts + 6 * n_arms,
            slots=counts + 7 * n_arms,
            offered=offered,
            forgone=forgone,
        )


_local = threading.local()


def new_lanes(slots: int) -> Array:
    memory = np.zeros(slots * STRIDE + _CACHE_LINE)
    start = -memory.ctypes.data // memory.itemsize % _CACHE_LINE
    lanes = memory[start : start + slots * STRIDE].reshape(slots, STRIDE)
    lanes[ONE] = 1
    return lanes


def scratch_lanes(layout: Layout) -> Array:
    """This thread's lanes. Fresh memory for each fit would cost more than a small fit does."""
    if len(getattr(_local, "lanes", ())) < layout.slots:
        _local.lanes = new_lanes(layout.slots)
    return _local.lanes
