"""Simulation: the learner plays a problem's design, once for each of many runs.

All that is random is drawn beforehand: what every arm would pay on every trial, and a uniform level
u for each choice. The choice is then the arm at which the cumulative probability passes u.
"""

from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, call_step, helper, inline, kernel
from gridsocl.engine.base.tuning import LANES_IN_CACHE
from gridsocl.engine.learner import Step, explain, whole_vectors
from gridsocl.engine.problem import Problem
from gridsocl.errors import InputError


class _Runs(NamedTuple):
    values: Array  # [parameter slot, run]
    payouts: Array  # [run, row, arm]: what each arm would pay
    levels: Array  # [run, row]: uniform numbers, which decide the choices


@helper
def _fill_row(design: Array, payouts: Array, first_forgone: int, out: Array) -> None:
    """Write to `out` a row of the design, with one run's payouts for the rewards that it shows."""
    vecmath.copy(design, out)
    if first_forgone:
        for arm in range(len(payouts)):
            if not np.isnan(design[first_forgone + arm]):
                out[first_forgone + arm] = payouts[arm]
    if design[at.KIND] == at.WATCHED and not np.isnan(design[at.REWARD]):
        out[at.REWARD] = payouts[int(design[at.CHOICE])]


@inline
def _arm_at(level: float, lanes: Array, lane: int, n_arms: int) -> int:
    """The last possible arm whose stretch of probability starts by `level`, or else -1."""
    chosen = -1
    left = level
    for arm in range(n_arms):
        chance = lanes[at.FIRST_CHANCE + arm, lane]
        if left >= 0 and chance > 0:
            chosen = arm
        left -= chance
    return chosen


@kernel
def _play_batches(
    seen: int, open_step: int, layout: at.Layout, lanes: Array, rows: Array, runs: _Runs, batch: int
) -> Array:
    choices = np.empty(runs.levels.shape)
    row = np.empty(rows.shape[1])
    for first in range(0, len(choices), batch):
        count = min(batch, len(choices) - first)
        size = whole_vectors(count)
        for slot in range(len(runs.values)):
            vecmath.copy(runs.values[slot, first : first + count], lanes[layout.parameters + slot])
        for t in range(len(rows)):
            _fill_row(rows[t], runs.payouts[first, t], layout.forgone, row)
            if row[at.KIND] != at.SEEN and row[at.KIND] != at.HIDDEN:
                vecmath.fill(choices[first : first + count, t], row[at.CHOICE])
                call_step(seen, lanes, size, row, 1)
                continue
            call_step(open_step, lanes, size, row, at.CHOOSE)
            for lane in range(count):
                run = first + lane
                chosen = _arm_at(runs.levels[run, t], lanes, lane, layout.n_arms)
                choices[run, t] = chosen if chosen >= 0 else np.nan
                lanes[at.CHOSEN, lane] = choices[run, t]
                lanes[at.PAID, lane] = runs.payouts[run, t, chosen]
            call_step(open_step, lanes, size, row, at.LEARN)
    return choices


def _play(step: Step, rows: Array, runs: _Runs) -> Array:
    """The choices as [run, row]. A choice is NaN where the learner's probabilities are."""
    # Forgone and watched rewards reach the learner through the row, which a batch would share.
    rows_differ = step.layout.forgone or (rows[:, at.KIND] == at.WATCHED).any()
    batch = 1 if rows_differ else LANES_IN_CACHE
    lanes = at.scratch_lanes(step.layout)
    return _play_batches(step.seen, step.open, step.layout, lanes, rows, runs, batch)


def play_design(problem: Problem, free: Array, paid: Array, rng: np.random.Generator) -> Array:
    """The choices [run, trial] of learners at `free[:, run]`.

    `paid[run, trial, arm]` is what each arm would pay. Missed and watched trials stay as they are.
    """
    n_runs, n_trials, n_arms = paid.shape
    payouts = np.zeros((n_runs, len(problem.rows), n_arms))
    payouts[:, problem.row_of] = paid - problem.model.origin
    levels = np.zeros((n_runs, len(problem.rows)))
    levels[:, problem.row_of] = rng.random((n_runs, n_trials))
    values = problem.model.with_constants(free)
    choices = _play(problem.step, problem.rows, _Runs(values, payouts, levels))[:, problem.row_of]
    has_failed = np.isnan(choices[:, ~problem.trials.missed]).any(axis=1)
    if has_failed.any():
        raise InputError(explain(problem.step, problem.rows, values[:, has_failed.argmax()]))
    return choices
