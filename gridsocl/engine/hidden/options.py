"""What a hidden row says of each option, which is one arm in one context that the row may be in.

    P(option, what the row showed | the past) = P(its context | the choice before)
                                                × P(its arm | the learner) × P(the outcomes | it)

The learner's step gives the middle factor, and this file the others. It leaves out a transition or
an outcome whose series is known, since a fit counts those once for all particles.

A *row* is one trial, with NaN for what was hidden. A *series* is one arm in one context, numbered
context × arms + arm. A row's options are consecutive series, counted from its `first_series`.
Particles are the columns of `lanes[slot, lane]`, and each `out` has an entry for each.
"""

import math

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, inline
from gridsocl.engine.hidden.outcomes import weigh_value
from gridsocl.engine.hidden.particles import COLUMN, Task, precision_slot, reward_is_outcome
from gridsocl.engine.hidden.transitions import is_transition_hidden, weigh_transition


@inline
def first_series(task: Task, row: Array) -> int:
    """That of the row's first option."""
    return int(row[at.CONTEXT]) * task.layout.n_arms


@inline
def n_options(task: Task, row: Array) -> int:
    return int(row[at.N_POSSIBLE]) * task.layout.n_arms


@inline
def known_option(row: Array) -> float:
    """The one that was chosen, or NaN if the arm or the context was hidden."""
    return row[at.CHOICE] if row[at.N_POSSIBLE] == 1 else math.nan


@inline
def draws_from_family(task: Task, row: Array) -> bool:
    """Whether the row has a hidden reward that its family predicts, and not `Task.outcomes`."""
    return math.isnan(row[at.REWARD]) and not (row[at.NO_FEEDBACK] or reward_is_outcome(task))


@helper
def weigh_reward(task: Task, lanes: Array, series: int, reward: float, out: Array) -> None:
    """Multiply `out` by each particle's probability of the series paying `reward`."""
    if reward_is_outcome(task):
        weigh_value(task, lanes, 0, series, reward, out)
        return
    family = task.family
    units = (reward - family.offset) / family.unit
    counts = lanes[task.layout.counts + series]
    totals = lanes[task.layout.totals + series]
    precisions = lanes[precision_slot(task, series)]
    for i in range(len(out)):
        out[i] *= family.predictive(units, counts[i], totals[i], precisions[i])


@helper
def _was_passed_over(layout: at.Layout, row: Array, arm: int) -> bool:
    """Whether the row shows the arm's *forgone* reward, what it would have paid if chosen.

    That rules the arm out, unless every offer has one. They are then copies of one number, which
    is what the other of two offers paid (`model.task.check_forgone`).
    """
    if not layout.forgone or math.isnan(row[layout.forgone + arm]):
        return False
    for other in range(layout.n_arms):
        is_offered = not layout.offered or row[layout.offered + other] > 0
        if is_offered and math.isnan(row[layout.forgone + other]):
            return True
    return False


@helper
def weigh_option(task: Task, lanes: Array, row: Array, option: int, out: Array) -> None:
    """Multiply `out` by the option's factors, or set it to 0 if the row rules the option out."""
    layout = task.layout
    series = first_series(task, row) + option
    chosen = option % layout.n_arms
    is_another_arm = row[at.CHOICE] != chosen and not math.isnan(row[at.CHOICE])
    is_offered = not layout.offered or row[layout.offered + chosen] > 0
    if is_another_arm or not is_offered or _was_passed_over(layout, row, chosen):
        vecmath.fill(out, 0.0)
        return
    if is_transition_hidden(task, row):
        weigh_transition(task, lanes, series // layout.n_arms, out)
    if not math.isnan(known_option(row)):
        return
    for arm in range(layout.n_arms):
        reward = math.nan
        if arm == chosen:
            reward = row[at.REWARD]
        elif layout.forgone:
            reward = row[layout.forgone + arm]
        if not math.isnan(reward):
            weigh_reward(task, lanes, series - chosen + arm, reward, out)
    for outcome in range(task.first_further, len(task.outcomes)):
        value = row[task.outcomes[outcome, COLUMN]]
        if not math.isnan(value):
            weigh_value(task, lanes, outcome, series, value, out)
