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
COUNTDOWN: Final = 3  # on the rows of earlier play, ..., 3, 2, 1; on any other, 0
FIRST_EXTRA: Final = 4

# Kinds of row.
START: Final = 0
SEEN: Final = 1
WATCHED: Final = 2
HIDDEN: Final = 3
MISSED: Final = 4
BY_OBSERVER: Final = 5  # the observer's own trial, which the learner takes no part in

# What the open step is asked to do.
CHOOSE: Final = 0
LEARN: Final = 1

# In place of a choice, on a row of earlier play from before a lane's learner began.
NOT_STARTED: Final = -1.0

# Slots that a step reads or writes. The log probability of the choices is TOTAL - log(PRODUCT).
TOTAL: Final = 0
PRODUCT: Final = 1
CHOSEN: Final = 2  # the position of the arm that this lane chose, or NOT_STARTED
PAID: Final = 3  # the reward that it got

# Slots that a particle keeps from trial to trial.
WEIGHT: Final = 4
LOG_TWIST: Final = 5  # how much more than its weight says it will matter later
PATH: Final = 6  # which of the drawn paths of changing means it follows
POINT: Final = 7  # for `Forward`: which parameter point it has
EARLIER: Final = 8  # how many trials its learner played before the block

# Slots that the particle filter fills within one hidden trial.
ONE: Final = 9  # always 1, which is every reward's precision when sigma is known
GATHERED: Final = 10  # values on their way from parents to children
NOISE: Final = 11  # a Sobol coordinate, uniform or normal
CHANCE_SUM: Final = 12  # over the arms that a hidden choice may have been
TWISTED_WEIGHT: Final = 13
PAID_IN_UNITS: Final = 14
CHOSEN_COUNT: Final = 15  # the chosen arm's conjugate distribution, precision and tilt
CHOSEN_TOTAL: Final = 16
CHOSEN_PRECISION: Final = 17
CHOSEN_TILT: Final = 18
TWIST_SCORE: Final = 19  # as in `TwistedDraw`
TWIST_INFORMATION: Final = 20
BEST_FIT: Final = 21  # the highest of a branch's `reward_fits`
CHILD_FIT: Final = 22  # the probability of a child's rewards
ROUNDED_TOTAL: Final = 23  # an arm's total of rewards, in steps
FROM_PEAK: Final = 24  # TOTAL, less the highest in the particle's run
LEVEL_LEFT: Final = 25  # of the noise that picks a hidden choice, after the arms so far

# What a step remembers from call to call, in `learner.beta_draws`. It is no lane's own.
POSITION: Final = 26  # of a lane at which a call starts, from which the step finds its memo
FIRST_MEMO: Final = 27
MEMO_SLOTS: Final = 20

# Each arm's chance: the learner's, and on a hidden choice then times that of the rewards seen.
FIRST_CHANCE: Final = FIRST_MEMO + MEMO_SLOTS  # then come the slots that `Layout` gives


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
    own_chances: int  # the learner's, kept while an arm is relabelled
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
            own_chances=counts + 5 * n_arms,
            means=counts + 6 * n_arms,
            variances=counts + 7 * n_arms,
            slots=counts + 8 * n_arms,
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
