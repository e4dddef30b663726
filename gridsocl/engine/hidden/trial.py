"""One trial of the particle filter.

On a hidden trial the learner gives each option a chance, every particle gets children with a choice
and its outcomes filled in, and each child learns from its own. Branches split while all their
children fit (`splitting`), and are sampled from then on (`sampling`).

Particles are the columns of `lanes[slot, lane]`, and a `row` is the trial, with NaN for what was
hidden. A *series* is one arm in one context, and an *option* is a series that the row may have
chosen. A particle's count and total of rewards for a series are its conjugate distribution for that
mean. `hidden_trial` adds a seen reward to them only if its series was hidden, since particles are
given all the others beforehand.

*Further* outcomes are those other than the reward. A *forgone* reward is what an arm that was not
chosen was shown to pay. In a task with *stages*, a choice leads by chance to the next row's context
(`transitions`). Only then can a context be hidden, and `data.checks` refuses stages with forgone
rewards. So a row that has forgone rewards is in one known context.

The learner's *open step* is called twice. To WEIGH, it fills each option's chance, from the slot
FIRST_CHANCE on. To LEARN, it updates each particle's states from its own CHOSEN and PAID.

A *twisted* filter leans toward what suits the later choices, and its weights undo that. `tilts`
shift the draw of each arm's hidden reward, and resampling favours the particles by their LOG_TWIST.
Each draw leaves a TWIST_SCORE and a TWIST_INFORMATION, from which `twisting` learns better tilts.

In *earlier play*, the unseen rows before a block's first trial, each particle plays only the last
few. On the others its CHOSEN is NOT_STARTED. Such rows have no forgone rewards or stages.

A *run* is the particles of one parameter point. Where every branch is listed, all runs have the
same counts and totals, so only the first run's lanes, the `lanes_with_means`, keep them.

A fit calls only `hidden_trial`. The kernels after it serve a *forward pass*, which takes the trials
one at a time and so cannot know later rewards (`queries.forward`).
"""

import math

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import (
    Array,
    call_step,
    helper,
    inline,
    lean_kernel,
    select,
    shared_kernel,
)
from gridsocl.engine.hidden.options import (
    draws_from_family,
    first_series,
    known_option,
    n_options,
    weigh_reward,
)
from gridsocl.engine.hidden.outcomes import add_value, is_hidden, weigh_value
from gridsocl.engine.hidden.particles import (
    COLUMN,
    DIMENSIONS_USED,
    IS_SAMPLING,
    VALUE_SLOT,
    Runs,
    Task,
    has_stages,
    lanes_in_use,
    lanes_with_means,
    normalise,
    precision_slot,
    resample_if_uneven,
    reward_is_outcome,
    weigh_scores,
)
from gridsocl.engine.hidden.sampling import sample
from gridsocl.engine.hidden.splitting import split
from gridsocl.engine.hidden.transitions import (
    add_transition,
    is_transition_hidden,
    weigh_transition,
)
from gridsocl.engine.learner import score_rows, whole_vectors


@helper
def _update_means(task: Task, runs: Runs, row: Array) -> None:
    """Add each particle's reward to the arm that it chose, and forgone ones to the others."""
    layout = task.layout
    family = task.family
    choice = row[at.CHOICE]
    chosen = runs.lanes[at.CHOSEN]
    paid = runs.lanes[at.PAID_IN_UNITS]
    for option in range(n_options(task, row)):
        arm = option % layout.n_arms
        if arm != choice and not math.isnan(choice):
            continue  # Its forgone reward has a known series, so it is among the seen rewards.
        n_forgone = 0.0
        forgone = 0.0
        if layout.forgone and not math.isnan(row[layout.forgone + arm]):
            n_forgone = 1.0
            forgone = (row[layout.forgone + arm] - family.offset) / family.unit
        series = first_series(task, row) + option
        counts = runs.lanes[layout.counts + series]
        totals = runs.lanes[layout.totals + series]
        precisions = runs.lanes[precision_slot(task, series)]
        position = float(series)
        for i in range(lanes_with_means(task, runs)):
            is_chosen = chosen[i] == position
            counts[i] += precisions[i] * select(is_chosen, 1.0, n_forgone)
            totals[i] += precisions[i] * select(is_chosen, paid[i], forgone)


@inline
def _take_reward(task: Task, runs: Runs, row: Array) -> None:
    """For a reward that has a family: fill PAID, and update the means unless the fit has."""
    family = task.family
    paid = runs.lanes[at.PAID, : lanes_in_use(runs)]
    units = runs.lanes[at.PAID_IN_UNITS, : len(paid)]
    if draws_from_family(task, row):
        for i in range(len(paid)):
            paid[i] = family.as_reward(units[i])
    else:
        vecmath.fill(paid, row[at.REWARD])
        vecmath.fill(units, (row[at.REWARD] - family.offset) / family.unit)
    is_counted = not (math.isnan(known_option(row)) or math.isnan(row[at.REWARD]))
    if not (is_counted or row[at.NO_FEEDBACK]):
        _update_means(task, runs, row)


@helper
def _take_outcome(task: Task, runs: Runs, row: Array, outcome: int) -> None:
    """For one of `Task.outcomes`: fill its slot, and update its statistics unless the fit has."""
    layout = task.layout
    lanes = runs.lanes
    values = lanes[task.outcomes[outcome, VALUE_SLOT], : lanes_in_use(runs)]
    is_series_known = not math.isnan(known_option(row))
    if not is_hidden(task, outcome, row):
        vecmath.fill(values, row[task.outcomes[outcome, COLUMN]])
        if is_series_known or row[at.NO_FEEDBACK]:
            return
    is_reward = outcome < task.first_further
    adds_forgone = is_reward and layout.forgone > 0 and not is_series_known
    first = first_series(task, row)
    for i in range(lanes_with_means(task, runs)):
        chosen = int(lanes[at.CHOSEN, i])
        if chosen != at.NOT_STARTED:
            add_value(task, lanes, outcome, chosen, values[i], i)
        if adds_forgone:
            for arm in range(layout.n_arms):
                if first + arm != chosen and not math.isnan(row[layout.forgone + arm]):
                    add_value(task, lanes, outcome, first + arm, row[layout.forgone + arm], i)


@shared_kernel
def fill_in_trial(task: Task, runs: Runs, row: Array, tilts: Array) -> None:
    """The first half of `hidden_trial`: the particles get children, who have yet to learn."""
    lanes = runs.lanes
    # LED_FROM is the series whose choice led to this row, or -1 if none did. It is NaN if that
    # choice was hidden, and then each particle has its own in PREVIOUS.
    if has_stages(task) and not math.isnan(row[at.LED_FROM]):
        vecmath.fill(lanes[at.PREVIOUS, : lanes_in_use(runs)], row[at.LED_FROM])
    call_step(task.open_step, lanes, whole_vectors(lanes_in_use(runs)), row, at.WEIGH)
    has_split = not runs.progress[IS_SAMPLING] and split(task, runs, row)
    if not has_split:
        sample(task, runs, row, tilts)
    size = lanes_in_use(runs)
    if has_split and len(tilts):  # nothing was drawn, so there is nothing to learn a twist from
        vecmath.fill(lanes[at.TWIST_SCORE, :size], 0.0)
        vecmath.fill(lanes[at.TWIST_INFORMATION, :size], 0.0)

    if not reward_is_outcome(task):
        _take_reward(task, runs, row)
    for outcome in range(len(task.outcomes)):
        _take_outcome(task, runs, row, outcome)
    if is_transition_hidden(task, row):
        for i in range(lanes_with_means(task, runs)):
            add_transition(task, lanes, int(lanes[at.CHOSEN, i]) // task.layout.n_arms, i)
    if has_stages(task):
        vecmath.copy(lanes[at.CHOSEN, :size], lanes[at.PREVIOUS])


@helper
def hidden_trial(task: Task, runs: Runs, row: Array, tilts: Array) -> None:
    """Take the particles through `row`. `tilts` has a twist for each arm's reward, or is empty."""
    fill_in_trial(task, runs, row, tilts)
    call_step(task.open_step, runs.lanes, whole_vectors(lanes_in_use(runs)), row, at.LEARN)


@lean_kernel
def learn_from_trial(task: Task, runs: Runs, row: Array) -> None:
    """The second half alone. A particle loses its weight if its learner is then invalid."""
    call_step(task.open_step, runs.lanes, whole_vectors(lanes_in_use(runs)), row, at.LEARN)


@lean_kernel
def seen_trial(task: Task, runs: Runs, rows: Array) -> None:
    """Take the particles through `rows` with nothing hidden, and leave them to be normalised."""
    score_rows(task.seen_step, runs.lanes, lanes_in_use(runs), rows)
    weigh_scores(runs)


@lean_kernel
def seen_reward(task: Task, runs: Runs, series: int, reward: float) -> None:
    """Take in a reward whose series is known. The weights are left to be normalised.

    A fit does this once for all particles, beforehand.
    """
    size = lanes_in_use(runs)
    weigh_reward(task, runs.lanes, series, reward, runs.lanes[at.WEIGHT, :size])
    if reward_is_outcome(task):
        for i in range(size):
            add_value(task, runs.lanes, 0, series, reward, i)
        return
    units = (reward - task.family.offset) / task.family.unit
    counts = runs.lanes[task.layout.counts + series]
    totals = runs.lanes[task.layout.totals + series]
    precisions = runs.lanes[precision_slot(task, series)]
    for i in range(size):
        counts[i] += precisions[i]
        totals[i] += precisions[i] * units


@lean_kernel
def seen_further(task: Task, runs: Runs, row: Array) -> None:
    """Take in the row's seen further outcomes, and the transition that led to it, and normalise.

    It overwrites PREVIOUS, so it comes before the row's `hidden_trial`.
    """
    lanes = runs.lanes
    weight = lanes[at.WEIGHT, : lanes_in_use(runs)]
    was_led_to = has_stages(task) and row[at.LED_FROM] >= 0  # by a choice that was seen
    if was_led_to and not is_transition_hidden(task, row):
        vecmath.fill(lanes[at.PREVIOUS, : len(weight)], row[at.LED_FROM])
        weigh_transition(task, lanes, int(row[at.CONTEXT]), weight)
        for i in range(len(weight)):
            add_transition(task, lanes, int(row[at.CONTEXT]), i)
    for outcome in range(task.first_further, len(task.outcomes)):
        value = row[task.outcomes[outcome, COLUMN]]
        if not (math.isnan(value) or math.isnan(known_option(row))):
            series = first_series(task, row) + int(row[at.CHOICE])
            weigh_value(task, lanes, outcome, series, value, weight)
            for i in range(len(weight)):
                add_value(task, lanes, outcome, series, value, i)
    normalise(runs)


@lean_kernel
def keep_even(task: Task, runs: Runs) -> None:
    """Resample to the limit if need be, before particles draw something outside a hidden trial."""
    is_twisted = not runs.has_one_point  # A forward pass sets LOG_TWIST to favour the tails.
    resample_if_uneven(task, runs, is_twisted)
    runs.progress[IS_SAMPLING] = 1
    runs.progress[DIMENSIONS_USED] += 1  # so that the next resampling has its own offset
