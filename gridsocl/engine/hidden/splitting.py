"""A hidden trial, summed exactly: each branch splits into a child for every option and outcome.

    a child's weight = its parent's × P(choice | learner) × P(context and outcomes | earlier ones)

The last factor is that of `options`, times the chance of each hidden outcome's value. That
factor does not depend on the parameters, so every run has the same children. Rows for unseen trials
may come before a block, and a branch's learner plays only the last so many. Until it has *started*,
the branch has one child, which is the same as itself.

A *branch* is one way that the hidden trials may have gone so far, and a column of
`lanes[slot, lane]`. A *run* is the branches of one parameter point. An *option* is an arm in a
context that the row may be in, and its *fit* is its factor from `options`. A *filling* is one set
of values for the row's hidden outcomes.
"""

from typing import Final

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, inline
from gridsocl.engine.hidden.options import draws_from_family, first_series, n_options, weigh_option
from gridsocl.engine.hidden.outcomes import is_hidden, listed_chance
from gridsocl.engine.hidden.particles import (
    N_VALUES,
    PARTICLES,
    VALUE_SLOT,
    Runs,
    Task,
    has_started,
    lanes_in_use,
    lanes_with_means,
    normalise,
)

# A child is dropped if its rewards are this unlikely beside a sibling's. That is 12 sds, and no
# run of choices makes up for it.
_NEGLIGIBLE: Final = 1e-35
_TOO_MANY: Final = at.MAX_LANES + 1  # fillings, at which their count stops so as not to overflow


@helper
def _n_fillings(task: Task, row: Array) -> int:
    """How many ways there are to fill in the row's hidden outcomes, or 0 if they have no list."""
    count = task.n_values if draws_from_family(task, row) else 1
    for outcome in range(len(task.outcomes)):
        if is_hidden(task, outcome, row):
            count = min(count * task.outcomes[outcome, N_VALUES], _TOO_MANY)
    return count


@helper
def _weigh_options(task: Task, runs: Runs, row: Array) -> None:
    """For the first run, fill `option_fits` and BEST_FIT."""
    best = runs.lanes[at.BEST_FIT, : runs.progress[PARTICLES]]
    vecmath.fill(best, 0.0)
    for option in range(n_options(task, row)):
        fits = runs.lanes[task.layout.option_fits + option, : len(best)]
        vecmath.fill(fits, 1.0)
        weigh_option(task, runs.lanes, row, option, fits)
        for i in range(len(best)):
            best[i] = max(best[i], fits[i])


@inline
def _fill_in(task: Task, runs: Runs, row: Array, filling: int, child: int) -> float:
    """Write a child's hidden outcomes, and return their probability.

    `filling` has a digit for each of them, which is the position of its value. The last is for a
    reward that `task.family` predicts. That digit is the reward itself, in the family's own units.
    """
    lanes = runs.lanes
    parent = runs.parents[child]
    series = int(lanes[at.CHOSEN, child])
    chance = 1.0
    digits_left = filling
    for outcome in range(len(task.outcomes)):
        if is_hidden(task, outcome, row):
            digits_left, digit = divmod(digits_left, task.outcomes[outcome, N_VALUES])
            lanes[task.outcomes[outcome, VALUE_SLOT], child] = task.outcome_values[outcome, digit]
            chance *= listed_chance(task, lanes, outcome, series, digit, parent)
    reward = digits_left
    lanes[at.PAID_IN_UNITS, child] = reward
    if draws_from_family(task, row):
        count = lanes[task.layout.counts + series, parent]
        total = lanes[task.layout.totals + series, parent]
        chance *= task.family.predictive(float(reward), count, total, 1.0)
    return chance


@helper
def _list_children(task: Task, runs: Runs, row: Array, n_fillings: int) -> int:
    """Write the first run's children, and return their number; or 0 if they pass the limit."""
    lanes = runs.lanes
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
        for option in range(n_options(task, row)):
            fit = lanes[task.layout.option_fits + option, parent]
            is_only_child = best == 0 and option == 0  # a branch with no chance keeps its place
            if not (fit > _NEGLIGIBLE * best or is_only_child):
                continue
            for filling in range(n_fillings):
                if n_children == runs.limit:
                    return 0
                runs.parents[n_children] = parent
                lanes[at.CHOSEN, n_children] = first_series(task, row) + option
                chance = _fill_in(task, runs, row, filling, n_children)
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
    """Give each branch every child, with its choice and outcomes. Returns whether they fit."""
    n_fillings = _n_fillings(task, row)
    if not n_fillings:
        return False
    _weigh_options(task, runs, row)
    n_children = _list_children(task, runs, row, n_fillings)
    if not n_children:
        return False
    lanes = runs.lanes
    n_parents = runs.progress[PARTICLES]
    first_chance = at.FIRST_CHANCE - first_series(task, row)  # plus a series, its chance's slot
    # The first run's lanes are the template for every run's, and are overwritten with themselves.
    for run in range(len(runs.seeds)):
        for child in range(np.uint32(n_children)):
            parent = np.uint32(run * n_parents + runs.parents[child])
            lane = np.uint32(run * n_children + child)
            series = lanes[at.CHOSEN, child]
            chance = 1.0
            if series != at.NOT_STARTED:
                chance = lanes[np.uint32(first_chance + np.int32(series)), parent]
            lanes[at.GATHERED, lane] = (
                lanes[at.WEIGHT, parent] * chance * lanes[at.CHILD_FIT, child]
            )
            runs.parents[lane] = parent
            lanes[at.CHOSEN, lane] = series
            lanes[at.PAID_IN_UNITS, lane] = lanes[at.PAID_IN_UNITS, child]
        for outcome in range(len(task.outcomes)):
            values = lanes[task.outcomes[outcome, VALUE_SLOT]]
            vecmath.copy(values[:n_children], values[run * n_children :])
    runs.progress[PARTICLES] = n_children
    vecmath.copy(lanes[at.GATHERED, : lanes_in_use(runs)], lanes[at.WEIGHT])
    normalise(runs)
    if n_children > n_parents:  # or else each branch has one child, which is already in its place
        layout = task.layout
        for slot in task.carried:
            # What is known of the means is alike in all runs, so the first's lanes may serve.
            is_of_means = layout.counts <= slot < layout.option_fits
            size = lanes_with_means(task, runs) if is_of_means else lanes_in_use(runs)
            _spread(runs.parents[:size], lanes[slot])
    return True
