"""One trial of the particle filter.

On a hidden trial the learner gives each arm a chance, every particle gets children with a choice
and a reward filled in, and each child learns from its own. Branches split while all their children
fit (`splitting`), and are sampled from then on (`sampling`).
"""

import math

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, call_step, helper, lean_kernel, select
from gridsocl.engine.hidden.particles import (
    DIMENSIONS_USED,
    IS_SAMPLING,
    Runs,
    Task,
    lanes_in_use,
    lanes_with_means,
    normalise,
    precision_slot,
    resample_if_uneven,
    weigh_reward,
)
from gridsocl.engine.hidden.sampling import sample
from gridsocl.engine.hidden.splitting import split
from gridsocl.engine.learner import whole_vectors


@helper
def _update_means(task: Task, runs: Runs, row: Array) -> None:
    """Add each particle's reward to the arm that it chose, and forgone ones to the others."""
    layout = task.layout
    family = task.family
    choice = row[at.CHOICE]
    chosen = runs.lanes[at.CHOSEN]
    paid = runs.lanes[at.PAID_IN_UNITS]
    for arm in range(layout.n_arms):
        if arm != choice and not math.isnan(choice):
            continue  # its forgone reward has a known arm, so it is counted with the seen rewards
        n_forgone = 0.0
        forgone = 0.0
        if layout.forgone and not math.isnan(row[layout.forgone + arm]):
            n_forgone = 1.0
            forgone = (row[layout.forgone + arm] - family.offset) / family.unit
        counts = runs.lanes[layout.counts + arm]
        totals = runs.lanes[layout.totals + arm]
        precisions = runs.lanes[precision_slot(task, arm)]
        position = float(arm)
        for i in range(lanes_with_means(task, runs)):
            is_chosen = chosen[i] == position
            counts[i] += precisions[i] * select(is_chosen, 1.0, n_forgone)
            totals[i] += precisions[i] * select(is_chosen, paid[i], forgone)


@lean_kernel
def hidden_trial(task: Task, runs: Runs, row: Array, tilts: Array) -> None:
    """Take the particles through `row`. `tilts` has a twist for each arm's reward, or is empty."""
    family = task.family
    lanes = runs.lanes
    reward = row[at.REWARD]
    call_step(task.open_step, lanes, whole_vectors(lanes_in_use(runs)), row, at.CHOOSE)
    can_list = task.n_values > 0 or not math.isnan(reward)
    has_split = can_list and not runs.progress[IS_SAMPLING] and split(task, runs, row)
    if not has_split:
        sample(task, runs, row, tilts)
    size = lanes_in_use(runs)
    if has_split and len(tilts):  # nothing was drawn, so there is nothing to learn a twist from
        vecmath.fill(lanes[at.TWIST_SCORE, :size], 0.0)
        vecmath.fill(lanes[at.TWIST_INFORMATION, :size], 0.0)

    paid = lanes[at.PAID, :size]
    units = lanes[at.PAID_IN_UNITS, :size]
    if math.isnan(reward):
        for i in range(size):
            paid[i] = family.as_reward(units[i])
    else:
        vecmath.fill(paid, reward)
        vecmath.fill(units, (reward - family.offset) / family.unit)
    _update_means(task, runs, row)
    call_step(task.open_step, lanes, whole_vectors(size), row, at.LEARN)


@lean_kernel
def seen_reward(task: Task, runs: Runs, arm: int, reward: float) -> None:
    """Take in a reward whose arm is known. A fit does this once for all particles, beforehand."""
    size = lanes_in_use(runs)
    weigh_reward(task, runs.lanes, arm, reward, runs.lanes[at.WEIGHT, :size])
    normalise(runs)
    units = (reward - task.family.offset) / task.family.unit
    counts = runs.lanes[task.layout.counts + arm]
    totals = runs.lanes[task.layout.totals + arm]
    precisions = runs.lanes[precision_slot(task, arm)]
    for i in range(size):
        counts[i] += precisions[i]
        totals[i] += precisions[i] * units


@lean_kernel
def keep_even(task: Task, runs: Runs) -> None:
    """Resample to the limit if need be, before particles draw something outside a hidden trial."""
    resample_if_uneven(task, runs, not runs.has_one_point)
    runs.progress[IS_SAMPLING] = 1
    runs.progress[DIMENSIONS_USED] += 1  # so that the next resampling has its own offset
