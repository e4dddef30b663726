"""Simulation: the learner plays a problem's design, once for each of many simulated *runs*.

All that is random is drawn beforehand: what every arm would give on every turn, and uniform levels
for each row's context, choice and response time. Each is then taken where its cumulative
probability passes its level.

A *series* is one arm in one context, numbered context × arms + arm. A context has a *turn* on each
trial that may show it (`situations`). Each run is played in one *lane*, whose numbers are in
*slots* (`base.layout`). The learner has two compiled *steps* (`learner.source`):

- The *seen* step takes a whole row that is the same for every lane. Here those are a block's start,
  a missed trial and another's trial.
- The *open* step takes the learner's own trial in parts. CHOOSE writes each arm's chance. Each lane
  is then given its response, DRAW_TIME gives it a time, and LEARN updates its states.

*Earlier play* is the unseen trials before a block's first, whose count differs between runs. It has
rows for the largest count, whose COUNTDOWN falls to 1. A run with fewer sits out the first of them.

A choice, in the slot CHOSEN or in the results, is a series or one of two marks. NOT_STARTED means
that there is no choice to learn from: the trial was missed or late, or the run's earlier play has
yet to begin. NaN means a fault: the learner's chances were not probabilities.
"""

from typing import Any, Final, NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import vecmath
from gridsocl.engine.base.jit import Array, call_step, helper, inline, lean_kernel
from gridsocl.engine.base.tuning import LANES_IN_CACHE
from gridsocl.engine.learner import explain, whole_vectors
from gridsocl.engine.payoffs.followed import ChangingProcess
from gridsocl.engine.problem import Problem
from gridsocl.errors import InputError

_ONE_ROW: Final = 1  # for the seen step, which can take many
_MOST_LATENT = 8.0  # prior sds: a given mean on its prior's bound would be infinitely far out


class Luck(NamedTuple):
    """All that is random in some runs, but for what the learner does."""

    # [outcome, run, turn, arm]: the reward and then each further outcome, if the arm is chosen.
    # After the turns come the rows of earlier play, block by block.
    given: Array
    transitions: Array  # [run, block, series, next context], or empty if there are no stages
    earlier: Array  # [run, block]: how many trials were played before it


class Responses(NamedTuple):
    """What the runs did."""

    series: Array  # [run, trial]; NaN on a trial that was missed or ran past its deadline
    times: Array  # [run, trial]
    earlier_play: Array  # [run, (the series and then each outcome), row of earlier play]
    is_valid: Array  # [run]: False if the learner kept some states, because the new were invalid


class _SharedInputs(NamedTuple):
    """The design and the learner, which are the same in every run."""

    seen_step: int  # these two are addresses, for `call_step`
    open_step: int
    layout: at.Layout
    rows: Array
    turns: Array  # by row: that of its first possible context, in `Luck.given`
    blocks: Array  # by row


class _RunInputs(NamedTuple):
    """Each run's own parameters and luck."""

    values: Array  # [parameter slot, run]
    given: Array  # as in `Luck`, with rewards measured from `Assumptions.origin`
    transitions: Array
    choice_levels: Array  # [run, row]: uniform, or NaN on the earlier rows that a run sits out
    context_levels: Array  # [run, row]: uniform, or empty if there are no stages
    time_levels: Array  # the same, or empty if the learner has no response times


class _Played(NamedTuple):
    series: Array  # [run, row]: as in the slot CHOSEN, with its two marks
    times: Array  # [run, row], or empty if the learner has none
    is_valid: Array  # [run]


@helper
def _fill_row(design: _SharedInputs, runs: _RunInputs, t: int, run: int, out: Array) -> None:
    """Write to `out` a row of the design, with one run's values for the outcomes that it shows."""
    layout = design.layout
    given = runs.given[:, run, design.turns[t]]
    vecmath.copy(design.rows[t], out)
    if layout.forgone:
        for arm in range(layout.n_arms):
            if not np.isnan(out[layout.forgone + arm]):
                out[layout.forgone + arm] = given[0, arm]
    if out[at.KIND] == at.WATCHED and not np.isnan(out[at.REWARD]):
        out[at.REWARD] = given[0, int(out[at.CHOICE])]
        for outcome in range(1, len(given)):
            out[layout.outcomes + outcome - 1] = given[outcome, int(out[at.CHOICE])]


@inline
def _at_level(level: float, chances: Array) -> int:
    """The last possible position whose stretch of probability starts by `level`, or else -1."""
    found = -1
    left = level
    for position in range(len(chances)):
        found = position if (left >= 0) & (chances[position] > 0) else found
        left -= chances[position]
    return found


@inline
def _fill_response(
    design: _SharedInputs, runs: _RunInputs, lanes: Array, t: int, run: int, lane: int
) -> None:
    """Write to `lanes` one run's response on row `t`: CHOSEN, PAID and any further outcomes."""
    layout = design.layout
    first = int(design.rows[t, at.CONTEXT])
    possible = 0  # which of the row's possible contexts is reached, counting from the `first`
    previous = lanes[at.CHOSEN, lane]  # the choice on the stage before, which leads to this one
    if design.rows[t, at.N_POSSIBLE] > 1 and previous >= 0:
        chances = runs.transitions[run, design.blocks[t], int(previous)]
        possible = _at_level(runs.context_levels[run, t], chances) - first
    first_chance = at.FIRST_CHANCE + possible * layout.n_arms
    arm = _at_level(
        runs.choice_levels[run, t], lanes[first_chance : first_chance + layout.n_arms, lane]
    )
    lanes[at.CHOSEN, lane] = (first + possible) * layout.n_arms + arm if arm >= 0 else np.nan
    if np.isnan(runs.choice_levels[run, t]):
        lanes[at.CHOSEN, lane] = at.NOT_STARTED
    turn = design.turns[t] + possible
    lanes[at.PAID, lane] = runs.given[0, run, turn, arm]
    for outcome in range(1, len(runs.given)):
        lanes[layout.further + outcome - 1, lane] = runs.given[outcome, run, turn, arm]


@lean_kernel
def _play_batches(
    design: _SharedInputs, lanes: Array, row: Array, runs: _RunInputs, batch: int, out: _Played
) -> None:
    """Fill `out`. `lanes` and `row` are room to work in."""
    series, times, is_valid = out
    for first in range(0, len(series), batch):
        count = min(batch, len(series) - first)
        some = slice(first, first + count)
        size = whole_vectors(count)
        for slot in range(len(runs.values)):
            vecmath.copy(runs.values[slot, some], lanes[design.layout.parameters + slot])
        vecmath.fill(lanes[at.TOTAL, :size], 0.0)
        vecmath.fill(lanes[at.WEIGHT, :size], 1.0)
        for t in range(len(design.rows)):
            _fill_row(design, runs, t, first, row)
            kind = row[at.KIND]
            if kind != at.SEEN and kind != at.HIDDEN and kind != at.LATE:
                others_series = row[at.CONTEXT] * design.layout.n_arms + row[at.CHOICE]
                vecmath.fill(
                    series[some, t], at.NOT_STARTED if kind == at.MISSED else others_series
                )
                call_step(design.seen_step, lanes, size, row, _ONE_ROW)
                continue
            call_step(design.open_step, lanes, size, row, at.CHOOSE)
            for lane in range(count):
                _fill_response(design, runs, lanes, t, first + lane, lane)
            if times.size:
                vecmath.copy(runs.time_levels[some, t], lanes[at.NOISE])
                call_step(design.open_step, lanes, size, row, at.DRAW_TIME)
                for lane in range(count):
                    times[first + lane, t] = lanes[at.DRAWN_TIME, lane]
                    if lanes[at.DRAWN_TIME, lane] > row[at.DEADLINE]:
                        lanes[at.CHOSEN, lane] = at.NOT_STARTED
            vecmath.copy(lanes[at.CHOSEN, :count], series[some, t])
            call_step(design.open_step, lanes, size, row, at.LEARN)
        # An invalid update sets WEIGHT to 0 in the open step, and TOTAL to -inf in the seen step.
        # Nothing else changes them, as the seen step is given none of the learner's choices here.
        for lane in range(count):
            is_valid[first + lane] = lanes[at.WEIGHT, lane] > 0 and lanes[at.TOTAL, lane] == 0


def _shared_inputs(problem: Problem) -> _SharedInputs:
    step = problem.step
    turns = np.zeros(len(problem.rows), np.intp)
    turns[problem.row_of] = problem.situations.turn
    earlier_rows = problem.earlier_rows.ravel()
    turns[earlier_rows] = len(problem.situations.turn_trial) + np.arange(len(earlier_rows))
    blocks = np.repeat(np.arange(problem.n_blocks), np.diff(problem.bounds))
    return _SharedInputs(
        seen_step=step.seen,
        open_step=step.open,
        layout=step.layout,
        rows=problem.rows,
        turns=turns,
        blocks=blocks,
    )


def _run_inputs(problem: Problem, free: Array, luck: Luck, rng: np.random.Generator) -> _RunInputs:
    shape = free.shape[1], len(problem.rows)
    # A block's first row reads turn 0, so there must be one even if there are no trials.
    given = np.zeros((*luck.given.shape[:2], max(luck.given.shape[2], 1), problem.n_arms))
    given[:, :, : luck.given.shape[2]] = luck.given
    given[0] -= problem.model.origin
    levels = np.zeros(shape)
    levels[:, problem.row_of] = rng.random((len(levels), len(problem.row_of)))
    if problem.n_earlier:
        rows = problem.earlier_rows
        has_started = luck.earlier[..., None] >= problem.rows[rows, at.COUNTDOWN]
        levels[:, rows] = np.where(has_started, rng.random(has_started.shape), np.nan)
    return _RunInputs(
        values=problem.model.with_constants(free),
        given=given,
        transitions=np.ascontiguousarray(luck.transitions),
        choice_levels=levels,
        context_levels=rng.random(shape if problem.has_stages else (0, 0)),
        time_levels=rng.random(shape if problem.model.graph.is_timed else (0, 0)),
    )


def play_design(problem: Problem, free: Array, luck: Luck, rng: np.random.Generator) -> Responses:
    """What learners at `free[:, run]` do. Others' trials and misses stay as they are.

    The problem's later stages must have their contexts hidden, as those are drawn afresh.
    """
    design = _shared_inputs(problem)
    runs = _run_inputs(problem, free, luck, rng)
    # Forgone and watched rewards reach the learner through the row, which a batch would share.
    rows_differ = design.layout.forgone or (problem.rows[:, at.KIND] == at.WATCHED).any()
    batch = 1 if rows_differ else LANES_IN_CACHE
    series = np.empty(runs.choice_levels.shape)
    times = np.empty(runs.time_levels.shape)
    is_valid = np.empty(len(series), bool)
    lanes = at.scratch_lanes(design.layout)
    row = np.empty(design.layout.columns)
    _play_batches(design, lanes, row, runs, batch, _Played(series, times, is_valid))
    has_failed = np.isnan(series).any(axis=1)
    if has_failed.any():
        raise InputError(explain(problem.step, problem.rows, runs.values[:, has_failed.argmax()]))

    rows = problem.earlier_rows.ravel()
    # Earlier play never comes with contexts, so its series are arms. NOT_STARTED is -1, so a row
    # that was sat out gets the last arm's outcomes, which mean nothing there.
    arms = series[None, :, rows, None].astype(np.intp)
    outcomes = np.take_along_axis(runs.given[:, :, design.turns[rows]], arms, axis=3)[..., 0]
    earlier_play = np.vstack([series[None, :, rows], outcomes]).swapaxes(0, 1)
    own = np.where(series == at.NOT_STARTED, np.nan, series)[:, problem.row_of]
    times = times[:, problem.row_of] if times.size else np.full(own.shape, np.nan)
    return Responses(own, times, earlier_play, is_valid)


def earlier_means(problem: Problem, means: Array, rng: np.random.Generator) -> Array:
    """The means in earlier play, as [run, block, earlier row, arm], given `means[run, trial, arm]`.

    If the trials bring their own means, earlier play keeps those with which its block opens. Other
    means that change are stepped back from the block's first trial, as their process is reversible.
    It steps on the *latent* scale, where each prior is a standard normal.
    """
    assert problem.openings
    found = np.zeros((len(means), problem.n_blocks, problem.n_earlier, problem.n_arms))
    if problem.openings.schedule is not None:
        return found + problem.openings.schedule[:, None]
    blocks, first_trials = np.unique(problem.trials.block, return_index=True)
    found[:, blocks] = means[:, first_trials, None]
    if isinstance(problem.process, ChangingProcess):
        priors: Any = problem.bandit.priors
        at_first = means[:, first_trials].reshape(-1, problem.n_arms).T
        latent = np.array([prior.latent(row) for prior, row in zip(priors, at_first, strict=True)])
        latent = np.clip(latent, -_MOST_LATENT, _MOST_LATENT)
        for row in reversed(range(problem.n_earlier)):
            latent = problem.process.step(latent, rng)
            on_row = np.array([prior.value(x) for prior, x in zip(priors, latent, strict=True)])
            found[:, blocks, row] = on_row.T.reshape(len(means), len(blocks), problem.n_arms)
    return found
