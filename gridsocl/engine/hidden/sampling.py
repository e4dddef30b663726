"""A hidden trial, sampled: each particle has one child.

This is the fully adapted step of Pitt and Shephard (1999). A particle is first weighed by the
probability of what the trial showed, summed over its possible children, and the particles are
resampled. Each then draws a hidden choice from its posterior given the trial's seen rewards, and a
hidden reward from its conjugate proposal. With `tilts`, the reward is twisted toward the values
that suit later choices, and the weight makes up for it (see `twisting`).
"""

import math

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, helper, select
from gridsocl.engine.hidden.particles import (
    IS_SAMPLING,
    Runs,
    Task,
    draw_noise,
    has_started,
    inherit,
    lanes_in_use,
    normalise,
    precision_slot,
    resample_if_uneven,
    weigh_seen_rewards,
)


@helper
def weigh_and_resample(task: Task, runs: Runs, choice: float, is_twisted: bool) -> bool:
    """Weigh each particle by its chance of the `choice`, or of any if that is NaN, and resample.

    Returns whether it resampled. If the choice is NaN, the particles are ready for `draw_choices`.
    """
    size = lanes_in_use(runs)
    is_choice_hidden = math.isnan(choice)
    if is_choice_hidden:
        sums = runs.lanes[at.CHANCE_SUM, :size]
        vecmath.fill(sums, 0.0)
        for arm in range(task.layout.n_arms):
            of_arm = runs.lanes[at.FIRST_CHANCE + arm]
            for i in range(size):
                sums[i] += of_arm[i]
    chances = runs.lanes[at.CHANCE_SUM if is_choice_hidden else at.FIRST_CHANCE + int(choice)]
    weight = runs.lanes[at.WEIGHT]
    for i in range(size):
        weight[i] *= chances[i]
    normalise(runs)
    is_kept_in_tails = not runs.has_one_point  # An observer's particles are, by their LOG_TWIST.
    has_resampled = resample_if_uneven(task, runs, is_twisted or is_kept_in_tails)
    runs.progress[IS_SAMPLING] = 1
    if is_choice_hidden and has_resampled:
        inherit(runs, at.CHANCE_SUM)
        for arm in range(task.layout.n_arms):
            inherit(runs, at.FIRST_CHANCE + arm)
    return has_resampled


@helper
def draw_choices(task: Task, runs: Runs) -> None:
    """The choice is the number of arms whose chances, added up, stay below the noise's level."""
    size = lanes_in_use(runs)
    chosen = runs.lanes[at.CHOSEN]
    noise = runs.lanes[at.NOISE]
    sums = runs.lanes[at.CHANCE_SUM]
    left = runs.lanes[at.LEVEL_LEFT]
    draw_noise(task, runs, False)
    for i in range(size):
        left[i] = noise[i] * sums[i]
        chosen[i] = 0.0
    for arm in range(task.layout.n_arms - 1):
        chances = runs.lanes[at.FIRST_CHANCE + arm]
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
def _copy_where_chosen(runs: Runs, arm: int, source: int, target: int) -> None:
    chosen = runs.lanes[at.CHOSEN]
    values = runs.lanes[source]
    out = runs.lanes[target]
    position = float(arm)
    for i in range(lanes_in_use(runs)):
        out[i] = select(chosen[i] == position, values[i], out[i])


@helper
def _slots_of_chosen_arm(task: Task, runs: Runs, choice: float) -> tuple[int, int, int]:
    """Where each particle has the count, total and precision of the arm that it chose."""
    layout = task.layout
    if not math.isnan(choice):
        arm = int(choice)
        return layout.counts + arm, layout.totals + arm, precision_slot(task, arm)
    for arm in range(layout.n_arms):
        _copy_where_chosen(runs, arm, layout.counts + arm, at.CHOSEN_COUNT)
        _copy_where_chosen(runs, arm, layout.totals + arm, at.CHOSEN_TOTAL)
        if task.draws_sigma:
            _copy_where_chosen(runs, arm, layout.precisions + arm, at.CHOSEN_PRECISION)
    return at.CHOSEN_COUNT, at.CHOSEN_TOTAL, at.CHOSEN_PRECISION if task.draws_sigma else at.ONE


@helper
def _set_tilts(task: Task, runs: Runs, choice: float, tilts: Array) -> None:
    chosen = runs.lanes[at.CHOSEN]
    out = runs.lanes[at.CHOSEN_TILT]
    for arm in range(task.layout.n_arms):
        if arm == choice or math.isnan(choice):
            position = float(arm)
            tilt = task.family.tilt_parameter(tilts[arm])
            for i in range(lanes_in_use(runs)):
                out[i] = select(chosen[i] == position, tilt, out[i])


@helper
def _draw_rewards(task: Task, runs: Runs, choice: float, tilts: Array) -> None:
    family = task.family
    lanes = runs.lanes
    count_slot, total_slot, precision_at = _slots_of_chosen_arm(task, runs, choice)
    counts = lanes[count_slot]
    totals = lanes[total_slot]
    precisions = lanes[precision_at]
    noise = lanes[at.NOISE]
    paid = lanes[at.PAID_IN_UNITS]
    draw_noise(task, runs, family.draws_from_normal())
    if not len(tilts):
        for i in range(lanes_in_use(runs)):
            paid[i] = family.draw(noise[i], counts[i], totals[i], precisions[i])
        return
    _set_tilts(task, runs, choice, tilts)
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
    """Give each of the limit of particles one child, with its CHOSEN and PAID_IN_UNITS."""
    choice = row[at.CHOICE]
    is_choice_hidden = math.isnan(choice)
    if is_choice_hidden:
        for arm in range(task.layout.n_arms):
            chances = runs.lanes[at.FIRST_CHANCE + arm, : lanes_in_use(runs)]
            weigh_seen_rewards(task, runs.lanes, row, arm, chances)
    weigh_and_resample(task, runs, choice, len(tilts) > 0)
    if is_choice_hidden:
        draw_choices(task, runs)
        if row[at.COUNTDOWN]:  # as it is only in earlier play
            _hold_back(runs, row)
    else:
        vecmath.fill(runs.lanes[at.CHOSEN, : lanes_in_use(runs)], choice)
    if math.isnan(row[at.REWARD]):
        _draw_rewards(task, runs, choice, tilts)
