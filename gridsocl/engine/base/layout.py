"""Where things are, in a row of trials and in the lanes.

A *row* is one trial, or a block's start, as numbers in columns. A *lane* is one parameter point on
one way that the hidden trials may have gone, as numbers in *slots*. That way is a *branch*, or a
*particle* if it was sampled, and the lanes of one point are a *run*. A *step* is the learner's
compiled code, which takes many lanes through a row. The *open* step is the one in which each lane
has its own choice and reward. *Earlier play* is the unseen trials before a block's first.

Lanes lie in an array of [slot, lane] whose slots are always `STRIDE` apart, so a step's addresses
are constants. Every slot has one meaning. Memory that is never touched costs nothing, so there is
no need to share them.
"""

import mmap
import threading
from itertools import accumulate
from typing import Final, NamedTuple

import numpy as np

from gridsocl.engine.base.jit import Array

MAX_LANES: Final = 1 << 16
STRIDE: Final = MAX_LANES + 80  # not a power of two, at which slots would evict each other in cache

# A row's columns. Offers, inputs, forgone rewards and further outcomes follow. What was hidden is
# NaN. A *series* is one arm in one context, and its number is context × arms + arm.
# A context here is a position among those that a lane holds, which `situations` calls its place. It
# is the user's own number for it only if there are stages or tables.
KIND: Final = 0
CHOICE: Final = 1  # an arm
REWARD: Final = 2
COUNTDOWN: Final = 3  # on the rows of earlier play, ..., 3, 2, 1; on any other, 0
CONTEXT: Final = 4  # the first that the row may be in
N_POSSIBLE: Final = 5  # how many contexts from there it may be in, which is 1 if that was seen
LED_FROM: Final = 6  # the series whose choice led to this row's context; NaN if hidden
NO_FEEDBACK: Final = 7  # 1 if the choice brought no outcome, by design
TIME: Final = 8  # the response time
DEADLINE: Final = 9  # infinite if there is none
WIDENING: Final = 10  # sds that are added to a hidden reward's proposal (`hidden.far_rewards`)
FIRST_EXTRA: Final = 11

NOT_LED_TO: Final = -1.0  # in LED_FROM, on a first stage or a missed row

# Kinds of row.
START: Final = 0  # of a block, which sets the learner's states
SEEN: Final = 1  # the learner's own trial, with its choice and outcomes known
WATCHED: Final = 2  # another's trial, which the learner saw
HIDDEN: Final = 3  # the learner's own trial, with its choice, context or an outcome unknown
MISSED: Final = 4  # the learner made no choice
BY_OBSERVER: Final = 5  # the observer's own trial, which the learner takes no part in
LATE: Final = 6  # the learner had not chosen by the deadline

# What the open step is asked to do.
CHOOSE: Final = 0  # write each arm's chance, from FIRST_CHANCE on
LEARN: Final = 1  # update the states, from CHOSEN and PAID
WEIGH: Final = 2  # CHOOSE, jointly with the row's response time or with meeting its deadline
DRAW_TIME: Final = 3  # write DRAWN_TIME

# In place of a choice, on a row of earlier play from before a lane's learner began.
NOT_STARTED: Final = -1.0

# Slots that a step reads or writes. The log probability of the choices is TOTAL - log(PRODUCT).
TOTAL: Final = 0
PRODUCT: Final = 1
CHOSEN: Final = 2  # the series that this lane chose, or NOT_STARTED
PAID: Final = 3  # the reward that it got

# Slots that a particle keeps from trial to trial.
WEIGHT: Final = 4  # which the open step sets to 0 if the learner becomes invalid
LOG_TWIST: Final = 5  # resampling picks it by WEIGHT × exp(this); see `hidden.twisting`
PATH: Final = 6  # which of the drawn paths of changing means it follows
POINT: Final = 7  # in an observer's pass (`queries.Forward`): which parameter point it has
EARLIER: Final = 8  # how many trials its learner played before the block
PREVIOUS: Final = 9  # the series that it chose on the stage before

# Slots that are filled within one trial.
ONE: Final = 10  # always 1, which is every reward's precision when sigma is known
GATHERED: Final = 11  # values on their way from parents to children
NOISE: Final = 12  # a Sobol coordinate, uniform or normal
CHANCE_SUM: Final = 13  # over the options that a hidden choice may have been
TWISTED_WEIGHT: Final = 14  # WEIGHT × exp(LOG_TWIST)
PAID_IN_UNITS: Final = 15  # PAID, as the reward family measures it
CHOSEN_COUNT: Final = 16  # the chosen arm's conjugate distribution, precision and tilt
CHOSEN_TOTAL: Final = 17
CHOSEN_PRECISION: Final = 18
CHOSEN_TILT: Final = 19  # as `RewardFamily.tilt_parameter` gives it
TWIST_SCORE: Final = 20  # as in `TwistedDraw`
TWIST_INFORMATION: Final = 21
BEST_FIT: Final = 22  # the highest of a branch's `option_fits`
CHILD_FIT: Final = 23  # the probability of a child's outcomes
ROUNDED_TOTAL: Final = 24  # an arm's total of rewards, in multiples of `RewardFamily.total_step`
FROM_PEAK: Final = 25  # TOTAL, less the highest in the particle's run
LEVEL_LEFT: Final = 26  # of the noise that picks a hidden choice, after the options so far
RADIUS: Final = 27  # the uniform level of the radius, in a Student draw by the polar method
CHOSEN_ARM: Final = 28  # in a replay: CHOSEN, without its context
DRAWN_TIME: Final = 29  # in a simulation: the response time whose quantile is in NOISE
IN_OWN_CONTEXT: Final = 30  # in a replay: a state's value in the context that the lane reached
DITHER_OFFSET: Final = 31  # of the lane's run, for ROUNDED_TOTAL
FAVOUR: Final = 32  # exp(LOG_TWIST), while that is hedged

# What a step remembers from call to call, in `learner.beta_draws`. It is no lane's own.
POSITION: Final = 33  # the index of a lane at which a call starts, by which the step finds its memo
FIRST_MEMO: Final = 34
MEMO_SLOTS: Final = 20  # which hold that file's whole table, end to end

# An *option* is one arm in one of the contexts that a row may be in. Each has a chance: the
# learner's, and on a hidden choice then times that of all that the row showed.
FIRST_CHANCE: Final = FIRST_MEMO + MEMO_SLOTS  # then come the slots that `Layout` gives


class Layout(NamedTuple):
    """Sizes, the first slot of each group, and the first column of each group in a row."""

    n_arms: int
    n_contexts: int  # whose states and means lie side by side in a lane
    n_series: int

    # Slots.
    further: int  # the value of each outcome but the reward
    present: int  # the present context's own states, as [state, arm], while a step runs
    parameters: int  # which end with q0 and the reward scale
    states: int  # as `learner.slots` places them
    counts: int  # by series, of the mean's conjugate distribution
    totals: int  # of the same, whose mean is total / count
    precisions: int  # of a reward, where sigma is in doubt
    latent: int  # for `Forward`: a changing mean on its prior's normal scale
    statistics: int  # as `outcomes.Statistics` places them
    option_fits: int  # by option: the probability of what a trial showed, if it was chosen
    own_chances: int  # by arm: the learner's, kept while `hidden.relabelling` swaps arms
    means: int  # by series: the mean's posterior mean at the end of a block
    variances: int  # and its variance
    slots: int  # how many there are in all

    # Columns.
    offered: int  # the first column of the offers, or 0 if every arm is always on offer
    inputs: int  # the other fields of a trial that the learner reads
    forgone: int  # what each arm would have paid, or 0 if none is shown
    outcomes: int  # each one but the reward
    columns: int  # how many there are in all


class TaskShape(NamedTuple):
    """All that a learner's compiled code depends on, but for the learner."""

    n_arms: int
    has_offers: bool = False
    widths: tuple[int, ...] = ()  # by input: 1 for one number a trial, and else `n_arms`
    has_forgone: bool = False
    n_contexts: int = 1  # as in `Layout`
    most_possible: int = 1  # the most contexts that a row may be in
    further: tuple[str, ...] = ()  # the names of the outcomes but the reward
    n_statistics: int = 0  # the slots in `Layout.statistics`
    may_lack_feedback: bool = False
    has_deadline: bool = False

    def layout(self, n_parameters: int, n_states: int, n_present: int) -> Layout:
        """Each argument counts slots. The parameters include q0 and the reward scale."""
        n_options = self.most_possible * self.n_arms
        n_series = self.n_contexts * self.n_arms
        sizes = {
            "further": len(self.further),
            "present": n_present,
            "parameters": n_parameters,
            "states": n_states,
            **dict.fromkeys(("counts", "totals", "precisions", "latent"), n_series),
            "statistics": self.n_statistics,
            "option_fits": n_options,
            "own_chances": self.n_arms,
            **dict.fromkeys(("means", "variances"), n_series),
            "slots": 0,
        }
        firsts = accumulate(sizes.values(), initial=FIRST_CHANCE + n_options)
        inputs = FIRST_EXTRA + self.has_offers * self.n_arms
        forgone = inputs + sum(self.widths)
        outcomes = forgone + self.has_forgone * self.n_arms
        return Layout(
            n_arms=self.n_arms,
            n_contexts=self.n_contexts,
            n_series=n_series,
            **dict(zip(sizes, firsts, strict=False)),
            offered=FIRST_EXTRA if self.has_offers else 0,
            inputs=inputs,
            forgone=forgone if self.has_forgone else 0,
            outcomes=outcomes,
            columns=outcomes + len(self.further),
        )


_local = threading.local()


def untouched_zeros(size: int, kind: type) -> Array:
    """Zeros that start on a page, and take up memory only where they are used."""
    # NumPy would ask for huge pages, so that touching one entry would clear megabytes.
    memory = mmap.mmap(-1, size * np.dtype(kind).itemsize, access=mmap.ACCESS_COPY)
    return np.frombuffer(memory, kind)


def new_lanes(slots: int, kind: type = np.float64) -> Array:
    """[slot, lane], which starts on a cache line. It is 0 but for the slot ONE."""
    lanes = untouched_zeros(slots * STRIDE, kind).reshape(slots, STRIDE)
    lanes[ONE] = 1
    return lanes


def scratch_lanes(layout: Layout, kind: type = np.float64) -> Array:
    """This thread's lanes. Fresh memory for each fit would cost more than a small fit does."""
    by_kind = vars(_local)
    if len(by_kind.get(kind.__name__, ())) < layout.slots:
        by_kind[kind.__name__] = new_lanes(layout.slots, kind)
    return by_kind[kind.__name__]
