"""A hidden trial, summed exactly: each branch splits into a child for every choice and reward.

    a child's weight = its parent's × P(choice | learner) × P(the trial's rewards | earlier ones)

A seen reward whose arm is known is left out of the last factor, since a fit counts it apart. That
factor does not depend on the parameters, so every run has the same children. A branch whose learner
has not started its earlier play has one child, which is the same as itself.
"""

import math
from typing import Final

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, inline
from gridsocl.engine.hidden.particles import (
    PARTICLES,
    Runs,
    Task,
    has_started,
    lanes_in_use,
    lanes_with_means,
    normalise,
    weigh_seen_rewards,
)

# A child is dropped if its rewards are this unlikely beside a sibling's. That is 12 sds, and no
# run of choices makes up for it.
_NEGLIGIBLE: Final = 1e-35


@helper
def _weigh_choices(task: Task, runs: Runs, row: Array) -> None:
    """For the first run, fill `reward_fits` and BEST_FIT. An arm that was not chosen gets 0."""
    layout = task.layout
    choice = row[at.CHOICE]
    best = runs.lanes[at.BEST_FIT, : runs.progress[PARTICLES]]
    vecmath.fill(best, 0.0)
    for arm in range(layout.n_arms):
        fits = runs.lanes[layout.reward_fits + arm, : len(best)]
        if math.isnan(choice):
            vecmath.fill(fits, row[layout.offered + arm] if layout.offered else 1.0)
            weigh_seen_rewards(task, runs.lanes, row, arm, fits)
        else:
            vecmath.fill(fits, 1.0 if arm == choice else 0.0)
        for i in range(len(best)):
            best[i] = max(best[i], fits[i])


@helper
def _list_children(task: Task, runs: Runs, row: Array) -> int:
    """Write the first run's children, and return their number; or 0 if they pass the limit."""
    layout = task.layout
    lanes = runs.lanes
    is_reward_hidden = math.isnan(row[at.REWARD])
    children_per_arm = task.n_values if is_reward_hidden else 1
    n_children = 0
    for parent in range(runs.progress[PARTICLES]):
        if not has_started(lanes, parent, row):
            if n_children == runs.limit:
                return 0
            runs.parents[n_children] = parent
            lanes[at.CHOSEN, n_children] = at.NOT_STARTED
            lanes[at.PAID_IN_UNITS, n_children] = 0.0
            lanes[at.CHILD_FIT, n_children] = 1.0
            n_children += 1
            continue
        best = lanes[at.BEST_FIT, parent]
        for arm in range(layout.n_arms):
            fit = lanes[layout.reward_fits + arm, parent]
            is_only_child = best == 0 and arm == 0  # a branch with no chance keeps its place
            if not (fit > _NEGLIGIBLE * best or is_only_child):
                continue
            count = lanes[layout.counts + arm, parent]
            total = lanes[layout.totals + arm, parent]
            for value in range(children_per_arm):
                if n_children == runs.limit:
                    return 0
                runs.parents[n_children] = parent
                lanes[at.CHOSEN, n_children] = arm
                lanes[at.PAID_IN_UNITS, n_children] = value
                lanes[at.CHILD_FIT, n_children] = fit
                if is_reward_hidden:
                    chance = task.family.predictive(float(value), count, total, 1.0)
                    lanes[at.CHILD_FIT, n_children] = fit * chance
                n_children += 1
    return n_children


@inline
def _spread(parents: Array, out: Array) -> None:
    """Give each child its parent's value in `out`. No child lies before its parent."""
    for child in range(len(parents) - 1, -1, -1):
        out[np.uint32(child)] = out[np.uint32(parents[np.uint32(child)])]


@helper
def split(task: Task, runs: Runs, row: Array) -> bool:
    """Give each branch every child, with its CHOSEN and PAID_IN_UNITS. Returns whether they fit."""
    _weigh_choices(task, runs, row)
    n_children = _list_children(task, runs, row)
    if not n_children:
        return False
    lanes = runs.lanes
    n_parents = runs.progress[PARTICLES]
    # The first run's lanes are the template for every run's, and are overwritten with themselves.
    for run in range(len(runs.seeds)):
        for child in range(np.uint32(n_children)):
            parent = np.uint32(run * n_parents + runs.parents[child])
            lane = np.uint32(run * n_children + child)
            arm = lanes[at.CHOSEN, child]
            chance = 1.0
            if arm != at.NOT_STARTED:
                chance = lanes[np.uint32(at.FIRST_CHANCE + np.int32(arm)), parent]
            lanes[at.GATHERED, lane] = (
                lanes[at.WEIGHT, parent] * chance * lanes[at.CHILD_FIT, child]
            )
            runs.parents[lane] = parent
            lanes[at.CHOSEN, lane] = arm
            lanes[at.PAID_IN_UNITS, lane] = lanes[at.PAID_IN_UNITS, child]
    runs.progress[PARTICLES] = n_children
    vecmath.copy(lanes[at.GATHERED, : lanes_in_use(runs)], lanes[at.WEIGHT])
    normalise(runs)
    if n_children > n_parents:  # or else each branch has one child, which is already in its place
        layout = task.layout
        for slot in range(layout.parameters, layout.states):
            _spread(runs.parents[: lanes_in_use(runs)], lanes[slot])
        for slot in task.carried:
            is_of_means = layout.counts <= slot < layout.precisions
            size = lanes_with_means(task, runs) if is_of_means else lanes_in_use(runs)
            _spread(runs.parents[:size], lanes[slot])
    return True
