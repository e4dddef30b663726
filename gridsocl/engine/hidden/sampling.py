"""A hidden trial, sampled: each particle has one child.

This is the fully adapted step of Pitt and Shephard (1999). A particle is first weighed by the
probability of what the trial showed, summed over its possible children, and the particles are
resampled. Each then draws its option from its posterior given what the trial showed, and each
hidden outcome from its prediction. With `tilts`, the reward is twisted toward the values
that suit later choices, and the weight makes up for it (see `twisting`).

A *row* is one trial, with NaN for what was hidden. A *series* is one arm in one context, and a
row's *options* are all the series of each context that it may be in. Its CHOICE is only an arm, so
the option is *known* only if the context was seen too.

Particles are the columns of `lanes[slot, lane]`, and a *run* is those of one parameter point. The
slots from FIRST_CHANCE on have each option's chance. They arrive as the learner's, and `sample`
multiplies in that of what the row showed. A particle predicts a series' reward from a conjugate
distribution for its mean, held as a *count* and a *total* of rewards, and from their *precision*.
Those rewards are *in units*: (reward - family.offset) / family.unit.

Each draw of noise takes the next dimension of a Sobol sequence, and DIMENSIONS_USED counts those.
That count also seeds the random offset of a resampling's picks.

*Earlier play* is an unknown count of unseen trials before a block's first. Each particle has its
own count, and plays only that many of the last of those rows. On the others it has *not started*.
"""

import math
from typing import Final

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, select
from gridsocl.engine.hidden.options import (
    draws_from_family,
    first_series,
    known_option,
    n_options,
    weigh_option,
)
from gridsocl.engine.hidden.outcomes import draw_values, is_hidden
from gridsocl.engine.hidden.particles import (
    DIMENSIONS_USED,
    IS_SAMPLING,
    PARTICLES,
    Runs,
    Task,
    draw_noise,
    has_started,
    inherit,
    lanes_in_use,
    normalise,
    precision_slot,
    resample_if_uneven,
)
from gridsocl.engine.hidden.transitions import is_transition_hidden

_MOST_LOG_TWIST: Final = 600.0  # its exp is then finite


@helper
def _hedge_twist(runs: Runs) -> None:
    """Raise LOG_TWIST, so that half of a twisted resampling's picks go by the weights alone.

    That is a defensive mixture (Hesterberg 1995), as in `placing.sampler`.
    A far draw is favoured by tens of nats. Near ones would all be lost, though they may matter too.
    """
    count = runs.progress[PARTICLES]
    for run in range(len(runs.seeds)):
        own = slice(run * count, (run + 1) * count)
        log_twist = runs.lanes[at.LOG_TWIST, own]
        favour = runs.lanes[at.FAVOUR, own]
        for i in range(count):
            favour[i] = vecmath.exp_unchecked(min(log_twist[i], _MOST_LOG_TWIST))
        average = vecmath.dot(favour, runs.lanes[at.WEIGHT, own])
        for i in range(count):
            log_twist[i] = vecmath.log_unchecked(1 + favour[i] / average)


@helper
def weigh_and_resample(
    task: Task, runs: Runs, choice: float, option_count: int, is_twisted: bool
) -> bool:
    """Weigh each particle by its chance of the `choice` among the options, and resample.

    Each run ends with `runs.limit` particles. If it had as many, even weights need no resampling.
    Returns whether it resampled. A choice of NaN is any, and leaves them ready for `draw_choices`.
    A twisted resampling favours particles by exp(LOG_TWIST), and their new weights undo that.
    Every call sets IS_SAMPLING, so no particle splits into all its children again in this block.
    """
    size = lanes_in_use(runs)
    is_choice_hidden = math.isnan(choice)
    if is_choice_hidden:
        sums = runs.lanes[at.CHANCE_SUM, :size]
        vecmath.fill(sums, 0.0)
        for option in range(option_count):
            of_option = runs.lanes[at.FIRST_CHANCE + option]
            for i in range(size):
                sums[i] += of_option[i]
    chances = runs.lanes[at.CHANCE_SUM if is_choice_hidden else at.FIRST_CHANCE + int(choice)]
    weight = runs.lanes[at.WEIGHT]
    for i in range(size):
        weight[i] *= chances[i]
    normalise(runs)
    # A forward pass (`queries.forward`) is a single run whose particles differ in their parameters.
    # It is always twisted, to keep particles in the parameters' tails.
    is_forward_pass = not runs.has_one_point
    if task.is_widened:
        _hedge_twist(runs)
    has_resampled = resample_if_uneven(task, runs, is_twisted or is_forward_pass)
    runs.progress[IS_SAMPLING] = 1
    if is_choice_hidden and has_resampled:
        inherit(runs, at.CHANCE_SUM)
        for option in range(option_count):
            inherit(runs, at.FIRST_CHANCE + option)
    return has_resampled


@helper
def draw_choices(task: Task, runs: Runs, first: int, option_count: int) -> None:
    """Fill CHOSEN with one of `option_count` series from `first`.

    It passes each option whose chance, added to those before, stays below the noise's level.
    """
    size = lanes_in_use(runs)
    chosen = runs.lanes[at.CHOSEN]
    noise = runs.lanes[at.NOISE]
    sums = runs.lanes[at.CHANCE_SUM]
    left = runs.lanes[at.LEVEL_LEFT]
    draw_noise(task, runs, False)
    for i in range(size):
        left[i] = noise[i] * sums[i]
        chosen[i] = first
    for option in range(option_count - 1):
        chances = runs.lanes[at.FIRST_CHANCE + option]
        for i in range(size):
            left[i] -= chances[i]
            chosen[i] += select(left[i] > 0, 1.0, 0.0)


@helper
def _hold_back(runs: Runs, row: Array) -> None:
    """Take back the choices of the learners who have not started."""
    chosen = runs.lanes[at.CHOSEN]
    for i in range(lanes_in_use(runs)):
        chosen[i] = select(has_started(runs.lanes, i, row), chosen[i], at.NOT_STARTED)


@helper
def _copy_where_chosen(runs: Runs, series: int, source: int, target: int) -> None:
    chosen = runs.lanes[at.CHOSEN]
    values = runs.lanes[source]
    out = runs.lanes[target]
    position = float(series)
    for i in range(lanes_in_use(runs)):
        out[i] = select(chosen[i] == position, values[i], out[i])


@helper
def _slots_of_chosen_arm(task: Task, runs: Runs, row: Array) -> tuple[int, int, int]:
    """Where each particle has the count, total and precision of the series that it chose."""
    layout = task.layout
    first = first_series(task, row)
    if not math.isnan(known_option(row)):
        series = first + int(row[at.CHOICE])
        return layout.counts + series, layout.totals + series, precision_slot(task, series)
    for series in range(first, first + n_options(task, row)):
        _copy_where_chosen(runs, series, layout.counts + series, at.CHOSEN_COUNT)
        _copy_where_chosen(runs, series, layout.totals + series, at.CHOSEN_TOTAL)
        if task.draws_sigma:
            _copy_where_chosen(runs, series, layout.precisions + series, at.CHOSEN_PRECISION)
    return at.CHOSEN_COUNT, at.CHOSEN_TOTAL, at.CHOSEN_PRECISION if task.draws_sigma else at.ONE


@helper
def _set_tilts(task: Task, runs: Runs, row: Array, tilts: Array) -> None:
    """Fill CHOSEN_TILT from `tilts[arm]`, for the arm that each particle chose."""
    chosen = runs.lanes[at.CHOSEN]
    out = runs.lanes[at.CHOSEN_TILT]
    for option in range(n_options(task, row)):
        arm = option % task.layout.n_arms
        if arm == row[at.CHOICE] or math.isnan(row[at.CHOICE]):
            position = float(first_series(task, row) + option)
            tilt = task.family.tilt_parameter(tilts[arm])
            for i in range(lanes_in_use(runs)):
                out[i] = select(chosen[i] == position, tilt, out[i])


@helper
def _widen_noise(task: Task, runs: Runs, sd: float) -> None:
    """Give the normal NOISE this sd, so that it can reach a far reward (see `far_rewards`).

    The weights undo that. Resampling favours the far draws until LOG_TWIST has faded (`blocks`).
    """
    noise = runs.lanes[at.NOISE]
    weight = runs.lanes[at.WEIGHT]
    log_twist = runs.lanes[at.LOG_TWIST]
    log_sd = math.log(sd)
    for i in range(lanes_in_use(runs)):
        widened = sd * noise[i]
        log_gain = task.tempering * ((widened**2 - noise[i] ** 2) / 2 - log_sd)
        noise[i] = widened
        weight[i] *= vecmath.exp_unchecked(-log_gain)
        log_twist[i] += log_gain


@helper
def _draw_rewards(task: Task, runs: Runs, row: Array, tilts: Array) -> None:
    """Fill PAID_IN_UNITS from each particle's prediction, which any `tilts` twist.

    A twisted draw corrects WEIGHT, and adds to LOG_TWIST how much it should help later choices.
    It also leaves its score for the tilt, and the Fisher information, for `twisting` to fit tilts.
    """
    family = task.family
    lanes = runs.lanes
    count_slot, total_slot, precision_at = _slots_of_chosen_arm(task, runs, row)
    counts = lanes[count_slot]
    totals = lanes[total_slot]
    precisions = lanes[precision_at]
    noise = lanes[at.NOISE]
    paid = lanes[at.PAID_IN_UNITS]
    draw_noise(task, runs, family.draws_from_normal())
    if row[at.WIDENING]:
        _widen_noise(task, runs, 1 + row[at.WIDENING])
    if not len(tilts):
        for i in range(lanes_in_use(runs)):
            paid[i] = family.draw(noise[i], counts[i], totals[i], precisions[i])
        return
    _set_tilts(task, runs, row, tilts)
    for i in range(lanes_in_use(runs)):
        tilt = lanes[at.CHOSEN_TILT, i]
        drawn = family.draw_twisted(noise[i], counts[i], totals[i], precisions[i], tilt)
        paid[i] = drawn.reward
        is_paid = lanes[at.CHOSEN, i] != at.NOT_STARTED
        lanes[at.WEIGHT, i] *= select(is_paid, drawn.weight, 1.0)
        lanes[at.LOG_TWIST, i] += select(is_paid, drawn.log_gain, 0.0)
        lanes[at.TWIST_SCORE, i] = drawn.score
        lanes[at.TWIST_INFORMATION, i] = drawn.information


@helper
def sample(task: Task, runs: Runs, row: Array, tilts: Array) -> None:
    """Bring each run to its limit of particles, and give each one a choice and its outcomes."""
    choice = known_option(row)
    first = first_series(task, row)
    option_count = n_options(task, row)
    # A known option's seen outcomes, and a seen transition between contexts, are weighed elsewhere:
    # a fit gives them to all particles beforehand. A transition from a hidden choice is weighed
    # here even if this row's option is known, since each particle has its own previous choice.
    needs_weighing = math.isnan(choice) or is_transition_hidden(task, row)
    dimensions_before = runs.progress[DIMENSIONS_USED]
    for option in range(option_count):
        if needs_weighing and (option == choice or math.isnan(choice)):
            chances = runs.lanes[at.FIRST_CHANCE + option, : lanes_in_use(runs)]
            weigh_option(task, runs.lanes, row, option, chances)
    weigh_and_resample(task, runs, choice, option_count, len(tilts) > 0)
    if math.isnan(choice):
        draw_choices(task, runs, first, option_count)
        if row[at.COUNTDOWN]:  # the rows of earlier play that remain, or 0 after it
            _hold_back(runs, row)
    else:
        vecmath.fill(runs.lanes[at.CHOSEN, : lanes_in_use(runs)], first + choice)
    if draws_from_family(task, row):
        _draw_rewards(task, runs, row, tilts)
    for outcome in range(len(task.outcomes)):
        if is_hidden(task, outcome, row):
            draw_values(task, runs, outcome)
    if runs.progress[DIMENSIONS_USED] == dimensions_before:
        runs.progress[DIMENSIONS_USED] += 1  # so that the next resampling has its own offset
